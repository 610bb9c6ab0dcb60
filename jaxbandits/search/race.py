"""A race: entrants meet the same new runs in each heat, and the worst are dropped after it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

_MOST_RUNS = 2**17  # for one entrant in one heat


class Heat(NamedTuple):
    runs: int  # for each entrant that is left
    survivors: int  # the most that go on


def halving(entrants: int, runs: int) -> list[Heat]:
    """Each heat drops the worse half, and all play about as much: at most `runs` in all."""
    count, heats = max(math.ceil(math.log2(entrants)), 1), []
    for _ in range(count):
        each = min(max(runs // count // entrants, 1), _MOST_RUNS)
        heats.append(Heat(each, entrants := math.ceil(entrants / 2)))
    return heats


def race(
    score: Callable[[np.ndarray, int], np.ndarray],
    entrants: int,
    heats: list[Heat],
    is_beaten: Callable[[int, int], bool] = lambda entrant, leader: False,
) -> Iterator[tuple[int, float]]:
    """The leader and its value after each heat, until one entrant is left. Higher is better.

    `score` gives the values of some entrants on a number of new runs. An entrant that `is_beaten`
    by the leader is dropped whatever its rank.
    """
    left, totals, played = np.arange(entrants), np.zeros(entrants), 0
    for runs, survivors in heats:
        # Those left have all met the same runs, so their earlier heats still count.
        with np.errstate(over="ignore", invalid="ignore"):
            totals[left] += runs * score(left, runs)
        played += runs
        leader, *others = left[np.lexsort((left, -totals[left]))][:survivors].tolist()
        yield leader, totals[leader] / played
        left = np.sort([leader, *(x for x in others if not is_beaten(x, leader))])
        if len(left) == 1:
            return
