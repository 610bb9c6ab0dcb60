"""The search itself: fill the box, climb from the best points, race the finalists, and shrink."""

import math
from typing import NamedTuple

import numpy as np

from jaxbandits.core import Policy
from jaxbandits.core.checks import as_integer
from jaxbandits.search.gradient import ascend
from jaxbandits.search.moves import spread
from jaxbandits.search.objective import Scores, joined
from jaxbandits.search.population import Population
from jaxbandits.search.refine import refine
from jaxbandits.search.shrink import shrink
from jaxbandits.search.space import Space
from jaxbandits.search.trials import MOST_RUNS, Trials

_FEWEST_RUNS = 64  # that a budget must pay for
_SHARES = {"fill": 0.1, "gradient": 0.05, "refine": 0.4, "race": 0.3, "shrink": 0.15}  # of the runs
_FEWEST_RUNS_EACH = 4
_STARTS, _FINALISTS, _MOST_RUNS_A_HEAT = 8, 32, 2**17
_RUNS_IF_EXACT = 16  # enough to be sure, at each stage, that a candidate's runs do all agree
_FILLS = 8  # it fills again while the environment or the theorem refuses nearly everything

# No default depends on the clock. A run's start takes as long as some hundred rounds.
_FEWEST_DEFAULT_RUNS, _MOST_DEFAULT_RUNS = 2**11, 2**21
_CANDIDATES_A_COORDINATE, _MOST_CANDIDATES, _MOST_NUMBERS = 1000, 60_000, 2 * 10**7
_MOST_CONFIRMING_RUNS, _FEWEST_CONFIRMING_RUNS = 2**14, 2**8


class Effort(NamedTuple):
    runs: int  # of the search, over all candidates
    candidates: int
    max_runs: int  # of the confirmation


def effort_for(
    population: Population, space: Space, budget: int | None, max_runs: int | None, has_bound: bool
) -> Effort:
    rounds = population.program.footprint.affordable_rounds
    usual = runs = min(max(rounds // population.horizon, _FEWEST_DEFAULT_RUNS), _MOST_DEFAULT_RUNS)
    if budget is not None:
        least, most = _FEWEST_RUNS * population.horizon, MOST_RUNS * population.horizon
        runs = as_integer("budget, in rounds,", budget, least, most) // population.horizon
    if max_runs is None and has_bound:  # a verdict takes only as many of these as it needs
        max_runs = max(runs, usual)
    elif max_runs is None:
        max_runs = min(max(runs // 4, _FEWEST_CONFIRMING_RUNS), _MOST_CONFIRMING_RUNS)
    candidates = min(_CANDIDATES_A_COORDINATE * (space.size + 2), _MOST_CANDIDATES)
    candidates = min(candidates, _MOST_NUMBERS // space.size) * max(runs / usual, 1) ** 0.5
    return Effort(runs, int(candidates), as_integer("max_runs", max_runs, 1, MOST_RUNS))


def search(trials: Trials, policy: Policy, runs: int, candidates: int, seed: int) -> None:
    """Lead `trials` to the worst case, within `runs` runs, and about that many candidates.

    The number of candidates is set by the size of the box. What is left of the budget goes on more
    runs for each, which is not spent where the runs all agree.
    """
    rng, space = np.random.default_rng(seed), trials.space
    share = {stage: int(part * runs) for stage, part in _SHARES.items()}

    def split(stage: str, part: float) -> tuple[int, int]:
        count = max(min(int(part * candidates), share[stage] // _FEWEST_RUNS_EACH), 1)
        return count, max(share[stage] // count, 1)

    if share["fill"] > 1000:  # a first glance, so that an early Ctrl-C has something to return
        sample = spread(space, 16, rng)
        _best(trials, "fill", sample, trials.score(space.values(sample), 4))
        share["fill"] -= trials.runs_played
    starts = _filled(trials, *split("fill", 0.2), rng)
    if not len(starts):
        return
    sign = -1 if trials.objective.side == "lower" else 1
    if (climbed := ascend(trials, policy, starts, share["gradient"] // 2, sign)) is not None:
        both = np.vstack([climbed, starts])
        each = min(max(share["gradient"] // 2 // len(both), 1), 4096)
        starts = _best(trials, "gradient", both, trials.score(space.values(both), each))
    refined = refine(trials, starts, *split("refine", 0.8), rng)

    entrants = np.vstack([refined, starts])
    first_places = np.sort(np.unique(entrants, axis=0, return_index=True)[1])
    finalists = space.values(entrants[first_places][: min(_FINALISTS, max(share["race"] // 16, 2))])
    glance = min(_RUNS_IF_EXACT, share["race"] // 4 // len(finalists))
    if glance > 1:
        trials.score(finalists, glance)
    if glance > 1 and not trials.has_noise:
        share["race"] = min(share["race"], 8 * _RUNS_IF_EXACT * len(finalists))
        share["shrink"] = min(share["shrink"], 16 * _RUNS_IF_EXACT * (space.size + 1))
    _race(trials, finalists, share["race"] - glance * len(finalists))
    assert trials.leader is not None
    shrink(trials, trials.leader, share["shrink"])


def _race(trials: Trials, finalists: np.ndarray, runs: int) -> None:
    """Each heat drops the worse half, and all heats play about as much: at most `runs` in all."""
    heats = max(math.ceil(math.log2(len(finalists))), 1)
    left, totals, played = np.arange(len(finalists)), np.zeros(len(finalists)), 0
    for _ in range(heats):
        each = min(max(runs // heats // len(left), 1), _MOST_RUNS_A_HEAT)
        # Those left have all met the same runs, so their earlier heats still count.
        with np.errstate(over="ignore", invalid="ignore"):
            totals[left] += each * trials.score(finalists[left], each).value
        played += each
        ranked = left[np.lexsort((left, -totals[left]))]
        trials.lead("race", finalists[ranked[0]], totals[ranked[0]] / played)
        left = np.sort(ranked[: math.ceil(len(left) / 2)])


def _filled(trials: Trials, count: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """The best points of a sample of the whole box, in which about `count` could be played."""
    samples, parts, size, before = [], [], count, trials.runs_played
    for _ in range(_FILLS):
        samples.append(spread(trials.space, size, rng))
        parts.append(trials.score(trials.space.values(samples[-1]), runs))
        size = count - (trials.runs_played - before) // runs
        if 2 * size < count:
            break
    return _best(trials, "fill", np.vstack(samples), joined(parts))


def _best(trials: Trials, stage: str, points: np.ndarray, scores: Scores) -> np.ndarray:
    """The best points, ranked alternately by their value and by their value at the last round.

    That is the order of `refine`'s chains, every second of which looks at the last round alone.
    """
    orders = [
        np.argsort(-x, kind="stable")[:_STARTS].tolist() for x in (scores.value, scores.at_end)
    ]
    rows: list[int] = []
    for place in range(min(_STARTS, len(points))):
        rows.append(next(row for row in orders[place % 2] if row not in rows))
    trials.lead(stage, trials.space.values(points[rows[0]]), scores.value[rows[0]])
    return points[[row for row in rows if scores.value[row] > -np.inf]]
