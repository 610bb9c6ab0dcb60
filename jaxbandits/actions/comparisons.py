"""Designs for comparing arms: how to spread plays so that the least certain difference is known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.actions.spanner import exploration_basis
from jaxbandits.core import Condition, Conditions
from jaxbandits.core.annotations import Array, Rows

LEAST_WEIGHT = 1e-5  # below which a design's weight counts for nothing
_SLACK, _MOST_STEPS = 1.005, 1000
_FLOOR = 1e-7  # the weight that each spanning arm is lent, so that V is never singular
_ROUNDINGS = 8  # by which a sum of arms may miss an arm that lies in their span


class Span(NamedTuple):
    """Listed arms, in the coordinates of some among them that span the rest.

    Attributes:
        features: A row for each arm, with zeros past the `rank`.
        members: The rows of the spanning arms, whose features are the unit vectors.
        is_first: Whether each arm differs from all before it.
    """

    features: Array
    members: Array
    rank: Array
    is_first: Array

    @classmethod
    def of(cls, arms: Rows) -> "Span":
        arms = jnp.asarray(arms, float)
        basis = exploration_basis(FiniteSet(arms))
        assert basis.members.index is not None
        features = arms @ basis.dual.T
        for _ in range(2):  # nearly parallel members magnify the rounding, which this takes out
            features += (arms - features @ basis.members.vector) @ basis.dual.T
        units = (jnp.arange(len(arms))[:, None] == basis.members.index[None]) & basis.used[None]
        features = jnp.where(units.any(axis=1, keepdims=True), units, features)
        return cls(features, basis.members.index, basis.rank, first_copies(arms))

    def resolves(self, arms: Rows) -> Conditions:
        """A spanner drops a slight direction, which may be the very one that tells the best arm."""
        arms = jnp.asarray(arms, float)
        lost = jnp.abs(arms - self.features @ arms[self.members])
        size = jnp.outer(1 + jnp.abs(self.features).sum(axis=1), jnp.abs(arms).max(axis=0))
        yield Condition(
            (lost <= _ROUNDINGS * jnp.finfo(arms.dtype).eps * size).all(),
            f"the arms are too nearly dependent for {arms.dtype} to tell them apart: write them in "
            "coordinates that set them further apart"
            + ", or use dtype='float64'"
            * (arms.dtype != jnp.float64),
        )

    @property
    def is_spare(self) -> Array:
        """For each coordinate, whether it lies past the rank."""
        return jnp.arange(len(self.members)) >= self.rank


def first_copies(arms: Rows) -> Array:
    """A repeated arm is no rival of itself, so only its first copy is a candidate."""
    return (arms[:, None] == arms[None]).all(axis=2).argmax(axis=1) == jnp.arange(len(arms))


def comparison_design(features: Rows, targets: Rows) -> tuple[Array, Array]:
    r"""The weights $w$ with the least $\max_y \|y\|^2_{V(w)^{-1}}$ over `targets`, and that value.

    It is a game against a mix of the targets, and both sides take multiplicative steps. For any
    mix, no design does better than value^2 / max(gains). So it ends once that is within 0.5%.
    """
    floor = jnp.sqrt(_FLOOR) * jnp.eye(features.shape[1])

    def judged(weights: Array, mix: Array) -> tuple[Array, Array, Array, Array]:
        rows = jnp.vstack([features * jnp.sqrt(weights)[:, None], floor])
        root = solve_triangular(jnp.linalg.qr(rows, mode="r"), jnp.eye(len(floor)))
        arms, whitened = features @ root, targets @ root
        gains = (arms @ (whitened.T @ (mix[:, None] * whitened)) * arms).sum(axis=1)
        # An arm that tells nothing of any target has a gain of 0, which may round to less.
        return weights, mix, jnp.square(whitened).sum(axis=1), jnp.maximum(gains, 0)

    def goes_on(game: tuple) -> Array:
        steps, (_, mix, variances, gains) = game
        is_far = variances.max() * gains.max() > _SLACK * (mix @ variances) ** 2
        return is_far & (steps < _MOST_STEPS)

    def step(game: tuple) -> tuple:
        steps, (weights, mix, variances, gains) = game
        return steps + 1, judged(_shares(weights * jnp.sqrt(gains)), _shares(mix * variances))

    # Scaling the targets changes no design, and keeps their fourth powers in range.
    size = jnp.abs(targets).max()
    targets = targets / jnp.where(size > 0, size, 1)
    start = judged(*(jnp.full(len(x), 1 / len(x)) for x in (features, targets)))
    weights, _, variances, _ = jax.lax.while_loop(goes_on, step, (0, start))[1]
    return weights, variances.max() * size**2


def _shares(weights: Array) -> Array:
    """None falls so low that it could not soon come back."""
    weights = jnp.maximum(weights / weights.sum(), _FLOOR / len(weights))
    return weights / weights.sum()
