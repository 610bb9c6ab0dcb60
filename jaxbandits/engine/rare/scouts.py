"""Scouts: bursts of noise all over a run, which look for ways to an event that the tilts miss.

A sweep of large bursts finds where the event can be made at all. Each that makes it is shrunk until
it barely does. Those whose runs the mixture would not play are then moved and turned, to need the
least luck, and new runs measure the chance of the ways that they have found.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.rare.playing import Played

# Shares of all runs: for the sweep, for random bursts, for both with their shrinking, and after.
_SWEEP, _RANDOM, _SEARCH, FOLLOW_UP = 1 / 4, 1 / 32, 3 / 8, 1 / 16
_LENGTHS = 4  # the ratio of one to the next, so that a tile has a cosine of 1/2 with any window
_MATTERS = 1e-3  # of the event's chance, shared among the rounds: the rarest way to be found
_SURELY = 3.0  # standard deviations by which a burst overshoots
_LEAST_SIZE, _HALVINGS = 2.0, 5
_GENERATIONS, _FINALISTS, _FINAL = 24, 4, 1 / 4
_FORGOTTEN = 1.0  # of a burst's luck in a generation, lest a fluke should end its search
_ALIKE = 1.25  # windows that need up to this multiple of a way's luck count as ways like it


class Bursts(NamedTuple):
    """Each shifts theta in the rounds after `start` up to `stop`.

    Attributes:
        push: The shift, in standard errors of the estimate from that many usual rounds.
    """

    start: np.ndarray
    stop: np.ndarray
    push: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Bursts":
        return Bursts(*(x[rows] for x in self))

    def scaled(self, factors: np.ndarray) -> "Bursts":
        return self._replace(push=self.push * factors[:, None])

    def joined(self, other: "Bursts") -> "Bursts":
        return Bursts(*map(np.concatenate, zip(self, other, strict=True)))


def tiles(horizon: int, overlap: bool, most: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The starts and stops of up to `most` windows, longest first, and how many there are in all.

    Those of each length cover every round. Noise with a bounded range cannot make up for part of a
    window by a larger shift, so for that they `overlap`.
    """
    starts, stops, count = [], [], 0
    for power in range(math.ceil(math.log(horizon, _LENGTHS)), -1, -1):
        length = min(_LENGTHS**power, horizon)
        stride = max(length // (1 + overlap), 1)
        places = -((length - horizon) // stride) + 1
        kept = np.linspace(0, places - 1, min(places, max(most - count, 0))).round().astype(int)
        starts.append(np.minimum(kept * stride, horizon - length))
        stops.append(starts[-1] + length)
        count += places
    return np.concatenate(starts), np.concatenate(stops), count


class Scouts:
    """`play` plays one new run for each burst, and `budget` is that of the whole search.

    Attributes:
        is_complete: Whether the budget paid for the whole sweep, and to shrink all that it found.
    """

    def __init__(
        self, play: Callable[[Bursts], Played], horizon: int, budget: int, rng: np.random.Generator
    ) -> None:
        self._play, self._horizon, self._budget, self._rng = play, horizon, budget, rng
        self.is_complete = False

    def sweep(self, log_chance: float, dim: int, is_gaussian: bool) -> None:
        """`log_chance` is a rough estimate, by which the bursts are sized."""
        axes = np.r_[np.eye(dim), -np.eye(dim)]
        most = int(self._budget * _SWEEP) // len(axes)
        start, stop, needed = tiles(self._horizon, not is_gaussian, most)
        # Any direction has a cosine of dim^-1/2 with some axis.
        rarest = math.sqrt(-2 * (log_chance + math.log(_MATTERS / self._horizon)))
        pushes = np.tile(2 * dim**0.5 * (rarest + _SURELY) * axes, (len(start), 1))
        swept = Bursts(start.repeat(len(axes)), stop.repeat(len(axes)), pushes)
        bursts = swept.joined(self._random(log_chance, dim))
        played = self._play(bursts)
        rows = self._rng.permutation(np.flatnonzero(played.happens))
        room = (int(self._budget * _SEARCH) - len(bursts.start)) // _HALVINGS
        self.is_complete = needed <= most and len(rows) <= room
        rows = rows[:room]
        self._shrink(bursts.at(rows), played.log_weights[rows], played.log_ratios[rows])

    def unseen(self, heavy: float) -> float:
        """The chance of the event in runs with a log weight above `heavy`, by the likeliest way."""
        rows = np.flatnonzero((self._log_weights > heavy) & (self._luck > 0))
        if not len(rows):
            return 0.0
        found, luck = self._found.at(rows), self._luck[rows]
        runs = int(self._budget * FOLLOW_UP)
        best, origins = self._improved(found, luck, heavy, int(runs * (1 - _FINAL)) // _GENERATIONS)
        each = int(runs * _FINAL) // len(origins)
        trials = best.at(np.arange(len(origins)).repeat(each))
        played = self._play(trials.scaled(self._rng.uniform(0.95, 1.3, len(trials.start))))
        chances = np.exp(-_luck_of(played, heavy)).reshape(-1, each).mean(axis=1)
        # The same way may be open in many windows, as when any one round can make the event.
        lengths = found.stop - found.start
        places = [
            len(set(found.start[(lengths == lengths[i]) & (luck <= _ALIKE * luck[i])]))
            for i in origins
        ]
        return float(max(chances * places))

    def _random(self, log_chance: float, dim: int) -> Bursts:
        """They spend as much luck as the event needs, for a way that a large burst overshoots."""
        rng, horizon, count = self._rng, self._horizon, int(self._budget * _RANDOM)
        length = np.minimum((horizon + 1.0) ** rng.random(count), horizon).astype(int)
        is_last = rng.random(count) < 0.25
        start = np.where(is_last, horizon - length, rng.integers(horizon - length + 1))
        sizes = np.sqrt(-2 * log_chance * rng.uniform(0.6, 1.6, count))
        pushes = _unit(rng.standard_normal((count, dim)))
        return Bursts(start, start + length, pushes).scaled(sizes)

    def _shrink(self, bursts: Bursts, log_weights: np.ndarray, luck: np.ndarray) -> None:
        """By bisection. Of each burst it keeps the smallest that made the event, with its run's."""
        high = np.linalg.norm(bursts.push, axis=1)
        low, bursts = np.minimum(high, _LEAST_SIZE), bursts._replace(push=_unit(bursts.push))
        for _ in range(_HALVINGS if len(high) else 0):
            middle = np.sqrt(low * high)
            played = self._play(bursts.scaled(middle))
            low, high = np.where(played.happens, (low, middle), (middle, high))
            log_weights = np.where(played.happens, played.log_weights, log_weights)
            luck = np.where(played.happens, played.log_ratios, luck)
        self._found, self._log_weights, self._luck = bursts.scaled(high), log_weights, luck

    def _improved(
        self, bursts: Bursts, luck: np.ndarray, heavy: float, runs: int
    ) -> tuple[Bursts, np.ndarray]:
        """The few that come to need least luck, in `runs` a generation, and the rows they began in.

        Each has its own search, since one that starts badly may be near the likeliest way.
        """
        origins = np.arange(len(luck))
        for count in np.geomspace(max(runs, _FINALISTS), _FINALISTS, _GENERATIONS).astype(int):
            kept = np.argsort(luck)[:count]
            bursts, luck, origins = bursts.at(kept), luck[kept] + _FORGOTTEN, origins[kept]
            if each := runs // len(kept):
                parents = np.arange(len(kept))
                bursts = bursts.joined(tried := self._varied(bursts.at(np.tile(parents, each))))
                luck = np.r_[luck, _luck_of(self._play(tried), heavy)]
                best = luck.reshape(each + 1, -1).argmin(axis=0) * len(kept) + parents
                bursts, luck = bursts.at(best), luck[best]
        kept = np.argsort(luck)[:_FINALISTS]
        return bursts.at(kept), origins[kept]

    def _varied(self, bursts: Bursts) -> Bursts:
        """Each has another size, and may have another start, stop or direction."""
        rng, (start, stop, push) = self._rng, bursts
        count, dim = push.shape
        steps = rng.standard_normal((2, count)) * np.maximum((stop - start) / 3, 1)
        moves = (steps * (rng.random((2, count)) < 0.4)).round().astype(int)
        start = np.clip(start + moves[0], 0, stop - 1)
        stop = np.clip(stop + moves[1], start + 1, self._horizon)
        turns = rng.standard_normal(push.shape) * rng.choice([0, 0.25, 0.6], (count, 1)) / dim**0.5
        sizes = np.linalg.norm(push, axis=1) * rng.uniform(0.7, 1.15, count)
        return Bursts(start, stop, _unit(_unit(push) + turns)).scaled(sizes)


def _luck_of(played: Played, heavy: float) -> np.ndarray:
    """What each run spent: the log of its own ratio. It is infinite unless it found such a way."""
    counts = played.happens & (played.log_weights > heavy) & (played.log_ratios > 0)
    return np.where(counts, played.log_ratios, np.inf)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
