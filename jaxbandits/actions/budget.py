"""Splits of a budget over channels."""

import functools
import itertools
import math
from collections.abc import Iterator

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.oracle import oracle, unless_nan
from jaxbandits.actions.polytopes import MAX_VERTICES, ByVertices, sorted_positions
from jaxbandits.core import Action, Condition, Conditions
from jaxbandits.core.annotations import Array, ArrayInput, Number, Vector
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import as_coordinates, as_integer, as_number, expect_shape, finite
from jaxbandits.core.labels import labels_of, matched, set_axes

_MAX_CHANNELS = 256
_ROUNDING = 1e-12


class BudgetPolytope(ByVertices):
    """Spends between `low` and `high` on each of `dim` channels, which sum to at most `budget`.

    The limits are numbers, or one for each channel; `high` may be infinite. With `spend_all` the
    sum is exactly the budget. The arguments fix the vertices, so each new value recompiles.
    """

    budget: float = eqx.field(static=True)
    low: tuple[float, ...] = eqx.field(static=True)
    high: tuple[float, ...] = eqx.field(static=True)
    spend_all: bool = eqx.field(static=True)

    def __init__(
        self,
        dim: int,
        budget: float,
        low: ArrayInput = 0.0,
        high: ArrayInput = 1.0,
        spend_all: bool = False,
    ) -> None:
        if is_traced(budget, low, high):
            raise TypeError("budget, low and high fix the vertices, so they cannot be traced")
        dim = as_integer("dim", dim, 1, _MAX_CHANNELS)
        self.budget, self.spend_all = as_number("budget", budget), bool(spend_all)
        low, high = as_coordinates("low", low), as_coordinates("high", high)
        high = matched("high", high, channels := labels_of(low, high))
        self.low, self.high = _by_channel("low", low, dim), _by_channel("high", high, dim)
        set_axes(self, None, channels)

    def conditions(self) -> Conditions:
        yield from finite(budget=self.budget, low=self.low)
        yield Condition(np.less_equal(self.low, self.high).all(), "low must not exceed high")
        least, most, slack = sum(self.low), sum(self.high), _ROUNDING * abs(self.budget)
        yield Condition(least <= self.budget + slack, "low must not sum to more than budget", least)
        requirement = "high (1 by default) must sum to at least budget, or it cannot all be spent"
        yield Condition(most >= self.budget - slack, requirement, most, fatal=self.spend_all)

    @property
    def dim(self) -> int:
        return len(self.low)

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        """Fill the channels in order of their reward, for as long as that pays."""
        priorities, (spare, room) = self._priorities(tie), self._room()
        order = sorted_positions(direction, priorities)
        taken = jnp.where(order[None] < order[:, None], room[None], 0).sum(axis=1)
        pays = self.spend_all | (jnp.where(direction == 0, priorities, direction) > 0)
        spend = jnp.where(pays, jnp.clip(spare - taken, 0, room), 0)
        return unless_nan(direction, np.array(self.low) + spend)

    def vertices(self) -> np.ndarray:
        spare, room = self._room()
        if np.ptp(room) == 0 and room[0] > 0:
            self._check_listable(_count(self.dim, spare / room[0], self.spend_all))
        spends = _spends(spare, tuple(room), self.spend_all)
        self._check_listable(len(spends), "at least")
        return np.array(self.low)[None] + spends

    @property
    def max_norm(self) -> Number:
        """Exact while the vertices can be listed, and otherwise the enclosing box's."""
        spare, room = self._room()
        spends = _spends(spare, tuple(room), self.spend_all)
        if len(spends) >= self._most_listed:
            return super().max_norm
        return np.linalg.norm(np.array(self.low)[None] + spends, axis=1).max()

    def _room(self) -> tuple[float, np.ndarray]:
        """What is left above the lower limits: in all, and in each channel."""
        spare = max(self.budget - sum(self.low), 0.0)
        return spare, np.minimum(np.subtract(self.high, self.low), spare)


def _by_channel(name: str, value: ArrayInput, dim: int) -> tuple[float, ...]:
    limits = as_coordinates(name, value)
    if np.ndim(limits):
        expect_shape(name, limits, (dim,), "to match dim")
    return tuple(np.broadcast_to(limits, dim).tolist())


def _count(dim: int, fills: float, spend_all: bool) -> int:
    """The number of vertices, when the budget fills `fills` channels of equal room."""
    full = min(math.floor(fills + _ROUNDING), dim)
    partial = math.comb(dim, full) * (dim - full) if fills - full > _ROUNDING else 0
    if spend_all:
        return partial or math.comb(dim, full)
    return partial + sum(math.comb(dim, size) for size in range(full + 1))


@functools.lru_cache(8)
def _spends(spare: float, room: tuple[float, ...], spend_all: bool) -> np.ndarray:
    """The vertices, cut off at `MAX_VERTICES` + 1. Each fills some channels and part of another."""
    slack = _ROUNDING * spare
    open_channels = [int(i) for i in np.argsort(room)[::-1] if room[i] > slack]
    after = np.cumsum([room[i] for i in reversed(open_channels)])[::-1]

    def corners(start: int, left: float, full: tuple[int, ...]) -> Iterator[dict[int, float]]:
        filled = {i: room[i] for i in full}
        if left <= slack or not spend_all:
            yield filled
        if left <= slack:
            return
        yield from (
            filled | {i: left} for i in open_channels if room[i] > left + slack and i not in filled
        )
        for place in range(start, len(open_channels)):
            if spend_all and after[place] + room[open_channels[0]] < left:
                break  # the channels that remain cannot take the rest
            channel = open_channels[place]
            if room[channel] <= left + slack:
                yield from corners(place + 1, left - room[channel], (*full, channel))

    found = list(itertools.islice(corners(0, spare, ()), MAX_VERTICES + 1))
    spends = np.zeros((len(found), len(room)))
    for row, corner in zip(spends, found, strict=True):
        row[list(corner)] = list(corner.values())
    return spends
