"""Making the answer readable: zeros and round numbers, wherever its value hardly changes."""

from collections.abc import Iterator

import numpy as np

from jaxbandits.search.space import Space
from jaxbandits.search.trials import Trials

TOLERANCE = 0.005  # of the value, for all changes together
_MOST_TRIED_ALONE = 256
_MOST_RUNS = 2**15


def shrink(trials: Trials, found: np.ndarray, runs: int) -> None:
    """Lead `trials` to a simpler point, within `runs` runs in all.

    From the coarsest rounding to the finest, each number is first rounded alone. Then as many as
    the value can bear are rounded together, the most harmless first. Every trial is measured
    against `found` itself, on the same runs, so that small losses cannot add up.
    """
    point, is_simple = found.copy(), np.zeros(len(found), bool)
    levels = [*_roundings(trials.space, found)]
    for done, rounded in enumerate(levels):
        is_simple |= rounded == point
        open_ = np.flatnonzero(
            ~is_simple & (trials.space.low <= rounded) & (rounded <= trials.space.high)
        )
        groups = np.array_split(open_, min(len(open_), _MOST_TRIED_ALONE) or 1)
        each = min(runs // (len(levels) - done) // (2 * len(groups) + 2), _MOST_RUNS)
        if not len(open_) or not each:
            continue
        before = trials.runs_played
        alone = _values(trials, found, point, rounded, groups, each)[0]
        order = [groups[i] for i in np.argsort(-alone, kind="stable")]
        together = [np.concatenate(order[: i + 1]) for i in range(len(order))]
        values, least = _values(trials, found, point, rounded, together, each)
        if (good := np.flatnonzero((values >= least) & (values > -np.inf))).size:
            chosen = together[good[-1]]
            point[chosen], is_simple[chosen] = rounded[chosen], True
            trials.lead("shrink", point.copy(), values[good[-1]])
        runs -= trials.runs_played - before


def _values(
    trials: Trials,
    found: np.ndarray,
    point: np.ndarray,
    rounded: np.ndarray,
    changes: list,
    runs: int,
) -> tuple[np.ndarray, float]:
    """The value after each change to `point`, and the least that is as good as `found`'s."""
    points = np.tile(point, (len(changes), 1))
    for row, columns in zip(points, changes, strict=True):
        row[columns] = rounded[columns]
    value, *values = trials.score(np.vstack([found, points]), runs).value
    least = value - TOLERANCE * abs(value)
    is_broken = trials.objective.bound is not None and value > 1
    return np.array(values), max(least, (1 + value) / 2) if is_broken else least


def _roundings(space: Space, point: np.ndarray) -> Iterator[np.ndarray]:
    """Zero, the nearer end of the range, and then ever more digits."""
    yield np.zeros_like(point)
    yield np.where(space.unit(point) < 0.5, space.low, space.high)
    size = np.where(space.is_log, point, space.high - space.low)
    exponents = np.floor(np.log10(np.where(size > 0, size, 1))).astype(int)
    for digits, parts in (0, 1), (0, 2), (1, 1), (2, 1), (3, 1), (5, 1):
        pairs = zip(point.tolist(), exponents.tolist(), strict=True)
        yield np.array([round(parts * x, digits - exponent) / parts + 0.0 for x, exponent in pairs])
