"""How much a search plays, and which rounds it looks at. No default depends on the clock."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxbandits.core.checks import as_integer
from jaxbandits.engine.arguments import recorded_rounds
from jaxbandits.engine.execute.population import Setup
from jaxbandits.search.space import Space
from jaxbandits.search.stages import FEWEST_RUNS
from jaxbandits.search.trials import MOST_RUNS

# A round takes time in rough proportion to the bytes of a run's state, and a run's start takes as
# long as some hundred rounds.
_BYTES_TOUCHED, _MOST_ROUNDS = 2 * 10**11, 10**9
_FEWEST_DEFAULT_RUNS, _MOST_DEFAULT_RUNS = 2**11, 2**21
_CANDIDATES_A_COORDINATE, _MOST_CANDIDATES, _MOST_NUMBERS = 1000, 60_000, 2 * 10**7
_MOST_CONFIRMING_RUNS, _FEWEST_CONFIRMING_RUNS = 2**14, 2**8
_RECORDED, _WATCHED = 200, 100


class Effort(NamedTuple):
    runs: int  # of the search, over all candidates
    candidates: int
    max_runs: int  # of the confirmation


def effort_for(setup: Setup, space: Space, budget: int | None, max_runs: int | None) -> Effort:
    rounds = min(_BYTES_TOUCHED // max(sum(setup.program.footprint), 1), _MOST_ROUNDS)
    usual = runs = min(max(rounds // setup.horizon, _FEWEST_DEFAULT_RUNS), _MOST_DEFAULT_RUNS)
    if budget is not None:
        least, most = FEWEST_RUNS * setup.horizon, MOST_RUNS * setup.horizon
        runs = as_integer("budget, in rounds,", budget, least, most) // setup.horizon
    if max_runs is None:
        max_runs = min(max(runs // 4, _FEWEST_CONFIRMING_RUNS), _MOST_CONFIRMING_RUNS)
    candidates = min(_CANDIDATES_A_COORDINATE * (space.size + 2), _MOST_CANDIDATES)
    candidates = min(candidates, _MOST_NUMBERS // space.size) * max(runs / usual, 1) ** 0.5
    return Effort(runs, int(candidates), as_integer("max_runs", max_runs, 1, MOST_RUNS))


def rounds_for(
    horizon: int, rounds: Iterable[int] | None, has_bound: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rounds at which candidates are scored, and those that the answer's result records."""
    if rounds is not None and not has_bound:
        raise ValueError("rounds says where a bound is to hold, and none was given")
    if rounds is not None:
        if not isinstance(rounds, Iterable) or not (listed := list(rounds)):
            raise TypeError(f"rounds must list at least one round, got {rounds!r:.60}")
        watched = np.unique([as_integer("each of rounds", t, 1, horizon) for t in listed])
    elif has_bound and horizon > _WATCHED:
        early = np.geomspace(1, horizon, _WATCHED // 2 - 2).round().astype(int)
        watched = np.union1d(early, recorded_rounds(_WATCHED // 2 - 2, [horizon], 0))
    else:
        watched = np.arange(1 if has_bound else horizon, horizon + 1)
    return watched, np.union1d(watched, recorded_rounds(_RECORDED, [horizon], 0))
