"""Polytopes with a closed-form oracle, which list their vertices only for those who ask."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.oracle import oracle, unless_nan
from jaxbandits.actions.ties import best_by_priority
from jaxbandits.core import Action, ActionSet
from jaxbandits.core.checks import as_integer
from jaxbandits.core.draws import standard_normal
from jaxbandits.core.ridge import Ridge

MAX_DIM = 10**6
MAX_VERTICES = 2**16
_MAX_LISTED_ENTRIES = 2**25
_COMPARED_IN_PAIRS = 32  # up to this many coordinates, comparing all pairs beats sorting


class ByVertices(ActionSet):
    """A set with finitely many extreme points. A run's ties fall towards one random direction."""

    def tie(self, key: Array) -> Array:
        return standard_normal(key, (self.dim,))

    def optimistic(self, ridge: Ridge, radius: ArrayLike, tie: Array | None = None) -> Action:
        """Exact: an upper confidence bound is convex in the action, so a vertex attains its top."""
        vertices = self.vertices()
        return self._best_vertex(ridge.means(vertices) + radius * ridge.widths(vertices), tie)

    def _best_vertex(self, scores: Array, tie: Array | None) -> Action:
        return self.vertex(best_by_priority(scores, self.vertices() @ self._towards(tie)))

    def _towards(self, tie: Array | None) -> Array:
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


class Hypercube(ByVertices):
    """The box [-1, 1]^dim."""

    dim: int = eqx.field(static=True)

    def __init__(self, dim: int) -> None:
        self.dim = as_integer("dim", dim, 1, MAX_DIM)

    @oracle
    def argmax(self, direction: Array, tie: Array | None = None) -> Action:
        leaning = jnp.where(direction == 0, self._towards(tie), direction)
        return unless_nan(direction, jnp.where(leaning < 0, -1.0, 1.0))

    def nearest(self, point: Array) -> Action:
        return Action(jnp.clip(point, -1, 1))

    def vertices(self) -> Any:
        self._check_listable(2**self.dim)
        return np.array(list(itertools.product([1.0, -1.0], repeat=self.dim)))

    @property
    def box(self) -> Array:
        return jnp.stack([-jnp.ones(self.dim), jnp.ones(self.dim)])

    @property
    def has_standard_basis(self) -> bool:
        return True


class TopM(ByVertices):
    """The 0/1 vectors with exactly `m` ones: choose m of `dim` items."""

    dim: int = eqx.field(static=True)
    m: int = eqx.field(static=True)

    def __init__(self, dim: int, m: int) -> None:
        self.dim = as_integer("dim", dim, 1, MAX_DIM)
        self.m = as_integer("m", m, 1, self.dim)

    @oracle
    def argmax(self, direction: Array, tie: Array | None = None) -> Action:
        items, leaning = jnp.arange(self.dim), self._towards(tie)
        if self.m == 1:
            chosen = items == best_by_priority(direction, leaning)
        else:
            chosen = places(direction, leaning) < self.m
        return unless_nan(direction, chosen.astype(float))

    def vertices(self) -> Any:
        self._check_listable(math.comb(self.dim, self.m))
        return indicators(self.dim, itertools.combinations(range(self.dim), self.m))

    @property
    def box(self) -> Array:
        return jnp.stack([jnp.full(self.dim, float(self.m == self.dim)), jnp.ones(self.dim)])

    @property
    def max_norm(self) -> Any:
        return math.sqrt(self.m)

    @property
    def diameter(self) -> Any:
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

    def nearest(self, point: Array) -> Action:
        point = point - point.max()  # which changes nothing, and keeps the digits of a far point
        levels = (jnp.cumsum(jnp.sort(point, descending=True)) - 1) / jnp.arange(1, self.dim + 1)
        return Action(jnp.maximum(point - levels.max(), 0))


def places(values: Array, priorities: Array) -> Array:
    """Each item's place, from 0, when sorted by falling value, then priority, then position."""
    items = jnp.arange(len(values))
    if len(values) > _COMPARED_IN_PAIRS:
        keys = jax.lax.stop_gradient((-values, -priorities))
        order = jax.lax.sort((*keys, items), num_keys=3)[2]
        return jnp.zeros_like(items).at[order].set(items, unique_indices=True)
    ahead = items[None] < items[:, None]
    for key in priorities, values:
        ahead = (key[None] > key[:, None]) | ((key[None] == key[:, None]) & ahead)
    return ahead.sum(axis=1)


def indicators(dim: int, subsets: Iterable[tuple[int, ...]]) -> np.ndarray:
    members = np.array(list(subsets))
    rows = np.zeros((len(members), dim))
    np.put_along_axis(rows, members, 1.0, axis=1)
    return rows
