"""G-optimal designs: how to spread plays over arms so that the worst-known arm is best known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.finite import FiniteSet, as_action_set, playable
from jaxbandits.actions.spanner import spanner
from jaxbandits.core import ActionSet
from jaxbandits.core.annotations import Array, ArrayInput, Rows
from jaxbandits.core.arrays import is_traced, symmetric_inverse

SLACK = 1.01


class Design(NamedTuple):
    """A distribution over arms, whose largest `leverage`, a' V^-1 a, is within 1% of the rank.

    By Kiefer and Wolfowitz, no distribution does better than the rank. `features` are the arms in
    a basis of their span, with zeros past the rank.
    """

    weights: Array
    leverage: Array
    rank: Array
    features: Array

    def moments(self, weights: Array) -> Array:
        """The sum of weight * z z' over the features, made invertible past the rank."""
        spare = jnp.arange(self.features.shape[1]) >= self.rank
        return self.features.T @ (weights[:, None] * self.features) + jnp.diag(spare)


class _Iterate(NamedTuple):
    weights: Array
    inverse: Array  # of the weights' moments
    leverages: Array

    def moved(self, features: Array, arm: Array, step: Array) -> "_Iterate":
        """With the share `step` of all weight moved to that arm, or if it is negative, from it."""
        direction = self.inverse @ features[arm]
        gain = step / (1 - step + step * self.leverages[arm])
        return _Iterate(
            (self.weights * (1 - step)).at[arm].add(step),
            (self.inverse - gain * jnp.outer(direction, direction)) / (1 - step),
            (self.leverages - gain * (features @ direction) ** 2) / (1 - step),
        )


def optimal_design(arms: ActionSet | ArrayInput) -> np.ndarray | Array:
    r"""The G-optimal weights: the shares of plays under which the worst-known arm is best known.

    They minimise the largest $a^\top V^{-1} a$, where $V = \sum_a \pi(a) a a^\top$. By Kiefer and
    Wolfowitz the minimum is the rank of the arms, and these weights come within one part in a
    million of it. On traced arms, as in a policy's `init`, it works in the caller's precision:
    float32 gives two parts in a thousand, and misses a direction below 0.0004 of the arms' size.

    Args:
        arms: An array of shape (arms, dim), of any rank, or an action set that can list its
            vertices. An arm that is not available gets no weight.

    Examples:
        >>> import jaxbandits as jb
        >>> jb.optimal_design([[1, 0], [0, 1], [0.5, 0.5]]).round(3).tolist()
        [0.5, 0.5, 0.0]
    """
    actions = as_action_set(arms)
    if is_traced(actions):
        return _polished(actions.vertices(), playable(actions))
    with jax.enable_x64(True), jax.core.eval_context():  # at once, even inside a traced function
        available = np.asarray(playable(actions))
        return np.array(_polished(_whitened(actions.vertices() * available[:, None]), available))


def rough_design(arms: Rows) -> Design:
    """Frank-Wolfe with exact line search, from a spanner, which keeps the support small."""
    arms = jax.lax.stop_gradient(jnp.asarray(arms))
    basis = spanner(FiniteSet(arms))
    features, rank = arms @ basis.dual.T, jnp.maximum(basis.rank, 1)

    def shift(iterate: _Iterate) -> _Iterate:
        step = _best_step(iterate.leverages.max(), rank)
        return iterate.moved(features, iterate.leverages.argmax(), step)

    even = jnp.zeros(len(arms)).at[basis.members.index].add(jnp.arange(len(basis.dual)) < rank)
    start = _Iterate(even / rank, jnp.eye(arms.shape[1]) * rank, rank * (features**2).sum(axis=1))
    found = jax.lax.while_loop(lambda x: x.leverages.max() > SLACK * rank, shift, start)
    return Design(found.weights, found.leverages.max(), basis.rank, features)


def _whitened(arms: Rows) -> np.ndarray:
    """A change of basis alters no design, and this one makes every direction equally large."""
    units = np.where(np.any(arms, axis=0), np.abs(arms).max(axis=0), 1)
    left, sizes, _ = np.linalg.svd(arms / units, full_matrices=False)
    return left * (sizes > max(arms.shape) * np.finfo(float).eps * sizes[0])


@jax.jit
def _polished(arms: Rows, available: Array) -> Array:
    """Frank-Wolfe alone slows down. Wolfe's steps away from a poor arm keep the rate linear."""
    design = rough_design(arms * available[:, None])
    features, rank = design.features, jnp.maximum(design.rank, 1)
    tolerance = jnp.finfo(features.dtype).eps ** 0.4

    def shift(iterate: _Iterate) -> _Iterate:
        weights, _, leverages = iterate
        highest, lowest = leverages.argmax(), jnp.where(weights > 0, leverages, jnp.inf).argmin()
        is_away = rank - leverages[lowest] > leverages[highest] - rank
        arm = jnp.where(is_away, lowest, highest)
        emptying = -weights[arm] / (1 - weights[arm])
        step = jnp.where(leverages[arm] > 1, _best_step(leverages[arm], rank), emptying)
        moved = iterate.moved(features, arm, jnp.maximum(step, emptying))
        return moved._replace(weights=moved.weights.at[arm].multiply(step > emptying))

    inverse = symmetric_inverse(design.moments(design.weights))
    start = _Iterate(design.weights, inverse, (features @ inverse * features).sum(axis=1))
    found = jax.lax.while_loop(lambda x: x.leverages.max() > (1 + tolerance) * rank, shift, start)
    weights = jnp.where(design.rank > 0, found.weights, available)
    return weights / weights.sum()


def _best_step(leverage: Array, rank: Array) -> Array:
    return jnp.minimum((leverage / rank - 1) / (leverage - 1), 0.5)  # with rank 1 it would be 1
