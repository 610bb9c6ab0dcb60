"""The Euclidean unit ball, and its linear images."""

import math

import jax
import jax.numpy as jnp

from jaxbandits.actions.oracle import oracle
from jaxbandits.actions.polytopes import UnitBall
from jaxbandits.core import Action, ActionSet, Conditions, Ridge
from jaxbandits.core.annotations import Array, ArrayInput, Key, Number, Vector
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import as_array, finite
from jaxbandits.core.draws import standard_normal
from jaxbandits.core.labels import labels_of, set_axes

_BISECTIONS = 44


class Ball(UnitBall):
    """The vectors of Euclidean norm at most 1. Each run breaks ties by a random direction."""

    def tie(self, key: Key) -> Vector:
        return standard_normal(key, (self.dim,))

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        return Action(_towards(direction, tie))

    def optimistic(self, ridge: Ridge, radius: Number, tie: Array | None = None) -> Action:
        """Exact: play towards the point of the confidence set that is farthest from 0."""
        return Action(_towards(_farthest(ridge.estimate, radius**2 * ridge.inverse, tie), tie))

    def nearest(self, point: Vector) -> Action:
        inside = point @ point <= 1
        return Action(jnp.where(inside, point, unit(jnp.where(inside, 1.0, point))))

    @property
    def max_norm(self) -> Number:
        return 1.0

    @property
    def diameter(self) -> Number:
        return 2 * math.sqrt(self.dim)


class Ellipsoid(ActionSet):
    """The vectors `axes @ b` with `|b| <= 1`, for a matrix of shape (dim, k) and of any rank."""

    axes: Array

    def __init__(self, axes: ArrayInput) -> None:
        self.axes = as_array("axes", axes, ("dim", "k"))
        set_axes(self, None, labels_of(self.axes, axis=0))

    def conditions(self) -> Conditions:
        return finite(axes=self.axes)

    @property
    def dim(self) -> int:
        return len(self.axes)

    def tie(self, key: Key) -> Array:
        return standard_normal(key, self.axes.shape[1:])

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        return Action(self.axes @ _towards(direction @ self.axes, tie))

    def optimistic(self, ridge: Ridge, radius: Number, tie: Array | None = None) -> Action:
        """Exact: it is the ball's problem in the coordinates b."""
        seen = Ridge(self.axes.T @ ridge.inverse @ self.axes, ridge.estimate @ self.axes)
        return Action(self.axes @ Ball(len(seen.estimate)).optimistic(seen, radius, tie).vector)

    @property
    def box(self) -> Array:
        reach = jnp.linalg.norm(self.axes, axis=1)
        return jnp.stack([-reach, reach])

    @property
    def max_norm(self) -> Number:
        return namespace(self.axes).linalg.norm(self.axes, 2)

    @property
    def diameter(self) -> Array:
        """A bound: the smaller of the enclosing box's and the enclosing ball's."""
        return 2 * jnp.minimum(self.box[1].sum(), math.sqrt(self.dim) * self.max_norm)


def unit(vector: Array) -> Array:
    vector = vector / jnp.abs(vector).max()  # so that no square overflows or vanishes
    return vector / jnp.sqrt(vector @ vector)


def _towards(direction: Vector, tie: Vector | None) -> Vector:
    return unit(jnp.where((direction == 0).all(), 1.0 if tie is None else tie, direction))


def _farthest(centre: Array, shape: Array, tie: Array | None) -> Array:
    """The point farthest from 0 of the ellipsoid `centre` + `shape`^(1/2) u, with |u| <= 1.

    In the eigenvectors of `shape`, scaled so that its eigenvalues s are at most 1, the best u is
    c / (x + 1 - s), where c = sqrt(s) * centre and x >= 0 solves the secular equation |u| = 1.
    If c has no part along the longest axis there may be no root: the hard case. A nudge far below
    the tolerance restores one, and spends the spare radius along that axis, on the side that `tie`
    picks.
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
    gaps = jnp.where(is_longest, 0, gaps)
    phases = jnp.arange(1.0, len(c) + 1) if tie is None else tie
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
