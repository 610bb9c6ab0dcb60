"""Successive halving: the worse half is dropped, and those left get its runs."""

import math
from collections.abc import Callable, Iterator

import numpy as np

_MOST_RUNS = 2**17  # for one candidate in one heat


def race(
    score: Callable[[np.ndarray, int], np.ndarray], entrants: int, runs: int
) -> Iterator[tuple[int, float]]:
    """The leader and its value after each heat. All heats together play at most `runs` runs.

    `score` gives the values of some entrants on a number of new runs, which they share.
    """
    left, heats = np.arange(entrants), max(math.ceil(math.log2(entrants)), 1)
    totals, played = np.zeros(entrants), 0
    for _ in range(heats):
        each = min(max(runs // heats // len(left), 1), _MOST_RUNS)
        # Those left have all met the same runs, so their earlier heats still count.
        with np.errstate(over="ignore", invalid="ignore"):
            totals[left] += each * score(left, each)
        played += each
        left = left[np.argsort(-totals[left], kind="stable")][: math.ceil(len(left) / 2)]
        yield int(left[0]), totals[left[0]] / played
