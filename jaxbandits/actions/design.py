"""G-optimal designs: how to spread plays over arms so that the worst-known arm is best known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.actions.spanner import spanner
from jaxbandits.core.annotations import Array, Rows

_SLACK = 1.01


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


def optimal_design(arms: Rows) -> Design:
    """Frank-Wolfe with exact line search, from a spanner, which keeps the support small."""
    arms = jax.lax.stop_gradient(jnp.asarray(arms))
    basis = spanner(FiniteSet(arms))
    features, rank = arms @ basis.dual.T, jnp.maximum(basis.rank, 1)

    def shift(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, inverse, leverages = search
        arm, worst = leverages.argmax(), leverages.max()
        step = jnp.minimum((worst / rank - 1) / (worst - 1), 0.5)  # with rank 1 it would be 1
        direction = inverse @ features[arm]
        gain = step / (1 - step + step * worst)
        return (
            (weights * (1 - step)).at[arm].add(step),
            (inverse - gain * jnp.outer(direction, direction)) / (1 - step),
            (leverages - gain * (features @ direction) ** 2) / (1 - step),
        )

    even = jnp.zeros(len(arms)).at[basis.members.index].add(jnp.arange(len(basis.dual)) < rank)
    start = even / rank, jnp.eye(arms.shape[1]) * rank, rank * (features**2).sum(axis=1)
    weights, _, leverages = jax.lax.while_loop(lambda s: s[2].max() > _SLACK * rank, shift, start)
    return Design(weights, leverages.max(), basis.rank, features)
