"""Testing the instance that a search found, on runs that the search never played."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from jaxbandits.results.curves import check_request
from jaxbandits.results.result import Result
from jaxbandits.search.objective import Objective
from jaxbandits.search.space import Parameters
from jaxbandits.verdicts.closeness import excess
from jaxbandits.verdicts.judge import judge_all
from jaxbandits.verdicts.verdict import Significance, Verdict, counted, overall

_FIRST_LOOK, _GROWTH = 256, 8


def looks_up_to(most: int) -> list[int]:
    """The numbers of runs at which the verdict is taken. They are fixed before any run is seen."""
    looks = [_FIRST_LOOK]
    while looks[-1] < most:
        looks.append(_GROWTH * looks[-1])
    return [runs for runs in looks if 2 * runs <= most] + [most]


def confirmations(
    simulate: Callable[[int], Result],
    objective: Objective,
    parameters: Parameters,
    looks: list[int],
    significance: Significance,
    rounds: np.ndarray | None,
    breaks: int,
) -> Iterator[tuple[Result, Verdict | None]]:
    """The result and verdict at each look, until one settles it.

    The looks share the level, so together they err no more often than a single test. `breaks` is
    the number of the search's candidates that broke a bound that should hold on every run.
    """
    if objective.bound is None:
        yield simulate(looks[-1]), None
        return
    shared = significance._replace(level=significance.level / len(looks))
    for runs in looks:
        result = simulate(runs)
        [case] = result.cases
        bound = objective.bound_on(dataclasses.replace(case, labels=parameters))
        if bound is None:
            raise ValueError(f"no theorem speaks of the instance that was found, {parameters}")
        check_request(result[objective.variable])
        test = result._runs_of(case), objective.variable, bound
        [verdict] = judge_all([test], shared, rounds, objective.preconditions)
        if breaks and verdict.status in ("consistent", "vacuous"):
            evidence = (
                f"{verdict.evidence} But during the search a run broke it on "
                f"{counted(breaks, 'candidate')}: raise max_runs, or the budget."
            )
            verdict = dataclasses.replace(verdict, status="inconclusive", evidence=evidence)
        yield result, overall([verdict])
        if verdict.status != "inconclusive" and not _may_be_violated(verdict):
            return


def _may_be_violated(verdict: Verdict) -> bool:
    """Within the margin, but with runs on the wrong side: more of them might refute the bound."""
    bound = verdict.bound
    if verdict.status != "consistent" or bound is None or bound.holds == "always":
        return False
    if bound.holds == "probability":
        return verdict.run is not None
    past = excess(verdict.measured, verdict.limit, bound.side)
    return bool((past > 1e-9 * np.abs(verdict.limit)).any())
