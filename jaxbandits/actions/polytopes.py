"""Polytopes with a closed-form oracle, which list their vertices only for those who ask."""

import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.oracle import best_by_priority, oracle, unless_nan
from jaxbandits.core import Action, ActionSet, Condition, Conditions, Ridge
from jaxbandits.core.annotations import Array, Key, Number, Vector
from jaxbandits.core.checks import as_integer
from jaxbandits.core.draws import standard_normal

MAX_DIM = 10**6
MAX_VERTICES = 2**16
_MAX_LISTED_ENTRIES = 2**25
_COMPARED_IN_PAIRS = 32  # up to this many coordinates, comparing all pairs beats sorting


class ByVertices(ActionSet):
    """A set with finitely many extreme points. Each run breaks ties by a random direction."""

    def tie(self, key: Key) -> Array:
        return standard_normal(key, (self.dim,))

    def optimistic(self, ridge: Ridge, radius: Number, tie: Array | None = None) -> Action:
        """Exact: an upper confidence bound is convex in the action, so a vertex attains its top."""
        vertices = self.vertices()
        return self._best_vertex(ridge.means(vertices) + radius * ridge.widths(vertices), tie)

    def _best_vertex(self, scores: Array, tie: Array | None) -> Action:
        return self.vertex(best_by_priority(scores, self.vertices() @ self._priorities(tie)))

    def _priorities(self, tie: Array | None) -> Array:
        return 1 / jnp.arange(1.0, self.dim + 1) if tie is None else tie

    @property
    def _most_listed(self) -> int:
        return min(MAX_VERTICES, _MAX_LISTED_ENTRIES // self.dim)

    def _check_listable(self, count: int, qualifier: str = "") -> None:
        if count > self._most_listed:
            shown = f"{count:,}" if count < 10**15 else f"about 10^{math.log10(count):.0f}"
            raise ValueError(
                f"actions: this {type(self).__name__} has {f'{qualifier} {shown}'.strip()} "
                f"vertices, and at most {self._most_listed:,} can be listed. Use a policy that "
                "needs only the linear oracle: LinTS, Greedy, EpsilonGreedy, ExploreThenCommit, "
                "FPL, BlockReduction, ResamplingFPL or CombUCB1"
            )


class UnitBall(ActionSet):
    """What the unit balls of the Euclidean norm and of the maximum norm have in common."""

    dim: int = eqx.field(static=True)

    def __init__(self, dim: int) -> None:
        self.dim = as_integer("dim", dim, 1, MAX_DIM)

    @property
    def box(self) -> Array:
        return jnp.stack([-jnp.ones(self.dim), jnp.ones(self.dim)])

    @property
    def has_standard_basis(self) -> bool:
        return True


class Hypercube(UnitBall, ByVertices):
    """The box [-1, 1]^dim."""

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        signs = jnp.where(direction == 0, self._priorities(tie), direction)
        return unless_nan(direction, jnp.where(signs < 0, -1.0, 1.0))

    def nearest(self, point: Vector) -> Action:
        return Action(jnp.clip(point, -1, 1))

    def vertices(self) -> np.ndarray:
        self._check_listable(2**self.dim)
        return np.array(list(itertools.product([1.0, -1.0], repeat=self.dim)))


class TopM(ByVertices):
    """The 0/1 vectors with exactly `m` ones: choose m of `dim` items."""

    dim: int = eqx.field(static=True)
    m: int = eqx.field(static=True)

    def __init__(self, dim: int, m: int) -> None:
        self.dim = as_integer("dim", dim, 1, MAX_DIM)
        self.m = as_integer("m", m, 1, self.dim)

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        items, priorities = jnp.arange(self.dim), self._priorities(tie)
        if self.m == 1:
            chosen = items == best_by_priority(direction, priorities)
        else:
            chosen = sorted_positions(direction, priorities) < self.m
        return unless_nan(direction, chosen.astype(float))

    def vertices(self) -> np.ndarray:
        self._check_listable(math.comb(self.dim, self.m))
        members = np.array(list(itertools.combinations(range(self.dim), self.m)))
        rows = np.zeros((len(members), self.dim))
        np.put_along_axis(rows, members, 1.0, axis=1)
        return rows

    @property
    def box(self) -> Array:
        return jnp.stack([jnp.full(self.dim, float(self.m == self.dim)), jnp.ones(self.dim)])

    @property
    def max_norm(self) -> Number:
        return math.sqrt(self.m)

    @property
    def diameter(self) -> Number:
        return 2.0 * min(self.m, self.dim - self.m)

    @property
    def binary(self) -> bool:
        return True

    @property
    def has_standard_basis(self) -> bool:
        return self.m == 1


class Simplex(TopM):
    """The probability vectors over `dim` items. The oracle returns a unit vector."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, 1)

    def conditions(self) -> Conditions:
        yield Condition(self.m == 1, "m must be 1 in a Simplex: for more, use TopM", self.m)

    def nearest(self, point: Vector) -> Action:
        point = point - point.max()  # the projection is the same, with less rounding
        levels = (jnp.cumsum(jnp.sort(point, descending=True)) - 1) / jnp.arange(1, self.dim + 1)
        return Action(jnp.maximum(point - levels.max(), 0))


def sorted_positions(values: Array, priorities: Array) -> Array:
    """Each item's position, from 0, when sorted by falling value, then priority, then index."""
    items = jnp.arange(len(values))
    if len(values) > _COMPARED_IN_PAIRS:
        keys = jax.lax.stop_gradient((-values, -priorities))
        order = jax.lax.sort((*keys, items), num_keys=3)[2]
        return jnp.zeros_like(items).at[order].set(items, unique_indices=True)
    ahead = items[None] < items[:, None]
    for key in priorities, values:
        ahead = (key[None] > key[:, None]) | ((key[None] == key[:, None]) & ahead)
    return ahead.sum(axis=1)
