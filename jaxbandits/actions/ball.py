"""The Euclidean unit ball, and its linear images."""

import math
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.oracle import oracle
from jaxbandits.actions.polytopes import MAX_DIM
from jaxbandits.core import Action, ActionSet
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import Condition, as_array, as_integer, finite
from jaxbandits.core.draws import standard_normal
from jaxbandits.core.ridge import Ridge

_BISECTIONS = 44


class Ball(ActionSet):
    """The vectors of Euclidean norm at most 1. A run's ties fall towards one random direction."""

    dim: int = eqx.field(static=True)

    def __init__(self, dim: int) -> None:
        self.dim = as_integer("dim", dim, 1, MAX_DIM)

    def tie(self, key: Array) -> Array:
        return standard_normal(key, (self.dim,))

    @oracle
    def argmax(self, direction: Array, tie: Array | None = None) -> Action:
        return Action(_towards(direction, tie))

    def optimistic(self, ridge: Ridge, radius: ArrayLike, tie: Array | None = None) -> Action:
        """Exact: play towards the point of the confidence set that is farthest from 0."""
        return Action(_towards(_farthest(ridge.estimate, radius**2 * ridge.inverse, tie), tie))

    def nearest(self, point: Array) -> Action:
        inside = point @ point <= 1
        return Action(jnp.where(inside, point, unit(jnp.where(inside, 1.0, point))))

    @property
    def box(self) -> Array:
        return jnp.stack([-jnp.ones(self.dim), jnp.ones(self.dim)])

    @property
    def max_norm(self) -> Any:
        return 1.0

    @property
    def diameter(self) -> Any:
        return 2 * math.sqrt(self.dim)

    @property
    def has_standard_basis(self) -> bool:
        return True


class Ellipsoid(ActionSet):
    """The vectors `axes @ b` with |b| <= 1, for a matrix of shape (dim, k) and of any rank."""

    axes: Array

    def __init__(self, axes: Any) -> None:
        self.axes = as_array("axes", axes, ("dim", "k"))

    def conditions(self) -> Iterable[Condition]:
        return finite(axes=self.axes)

    @property
    def dim(self) -> int:
        return len(self.axes)

    def tie(self, key: Array) -> Array:
        return standard_normal(key, self.axes.shape[1:])

    @oracle
    def argmax(self, direction: Array, tie: Array | None = None) -> Action:
        return Action(self.axes @ _towards(direction @ self.axes, tie))

    def optimistic(self, ridge: Ridge, radius: ArrayLike, tie: Array | None = None) -> Action:
        """Exact: it is the ball's problem in the coordinates b."""
        seen = Ridge(self.axes.T @ ridge.inverse @ self.axes, ridge.estimate @ self.axes)
        return Action(self.axes @ Ball(len(seen.estimate)).optimistic(seen, radius, tie).vector)

    @property
    def box(self) -> Array:
        reach = jnp.linalg.norm(self.axes, axis=1)
        return jnp.stack([-reach, reach])

    @property
    def max_norm(self) -> Any:
        return namespace(self.axes).linalg.norm(self.axes, 2)

    @property
    def diameter(self) -> Array:
        """A bound: the smaller of the enclosing box's and the enclosing ball's."""
        return 2 * jnp.minimum(self.box[1].sum(), math.sqrt(self.dim) * self.max_norm)


def unit(vector: Array) -> Array:
    vector = vector / jnp.abs(vector).max()  # so that no square overflows or vanishes
    return vector / jnp.sqrt(vector @ vector)


def _towards(direction: Array, tie: Array | None) -> Array:
    return unit(jnp.where((direction == 0).all(), 1.0 if tie is None else tie, direction))


def _farthest(centre: Array, shape: Array, tie: Array | None) -> Array:
    """The point farthest from 0 of the ellipsoid `centre` + `shape`^(1/2) u, with |u| <= 1.

    In the eigenvectors of `shape`, scaled so that its eigenvalues s are at most 1, the best u is
    c / (x + 1 - s), where c = sqrt(s) * centre and x >= 0 solves the secular equation |u| = 1.
    If c has no part along the longest axis there may be no root: the hard case. A nudge far below
    the tolerance restores one, and spends the spare radius along that axis, as ties fall.
    """
    spectrum, basis = jnp.linalg.eigh(shape, symmetrize_input=False)
    has_size = spectrum[-1] > 0
    longest = jnp.where(has_size, spectrum[-1], 1)
    s = jnp.maximum(spectrum / longest, 0)
    c, gaps = jnp.sqrt(s / longest) * (centre @ basis), 1 - s

    nudge = jnp.finfo(s.dtype).eps ** 0.75
    if tie is not None:
        c = c + nudge * (unit(tie) @ basis)
    # In the first rounds the longest axes tie, and the nudge lies in the span of past actions.
    # Another direction then decides, so that neither rounding nor the choice of basis does.
    is_longest = gaps < nudge / 32
    gaps, phases = (
        jnp.where(is_longest, 0, gaps),
        jnp.arange(1.0, len(c) + 1) if tie is None else tie,
    )
    other = unit(jnp.cos(phases * (1 + is_longest.sum()))) @ basis
    is_hard = jnp.where(is_longest, jnp.abs(c), 0).max() < nudge / 32
    c = jnp.where(is_hard & is_longest, nudge * other, c)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = jnp.sqrt(low) * jnp.sqrt(high)
        u = c / (middle + gaps)
        too_long = u @ u > 1
        return jnp.where(too_long, middle, low), jnp.where(too_long, high, middle)

    ends = (jnp.abs(c) - gaps).max(), jnp.sqrt(c @ c)
    _, root = jax.lax.fori_loop(0, _BISECTIONS, halve, ends)
    offset = basis @ (jnp.sqrt(s * longest) * c / (root + gaps))
    return centre + jnp.where(spectrum[-1] <= 0, 0, offset)
