"""Testing the instance that a search found, on runs that the search never played."""

import dataclasses
import functools

import numpy as np

from jaxbandits.results.result import Result
from jaxbandits.search.objective import Objective
from jaxbandits.search.space import Parameters
from jaxbandits.theory.bound import Bound
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.closeness import excess
from jaxbandits.verdicts.judge import judge_all
from jaxbandits.verdicts.samples import Significance
from jaxbandits.verdicts.scales import Variable
from jaxbandits.verdicts.settling import Test, settle
from jaxbandits.verdicts.verdict import Verdict, counted, overall

_RUNS_TO_REFUTE = 2**14  # up to which a bound that is consistent, but broken in these runs, goes on


def confirmed(
    result: Result,
    objective: Objective,
    variable: Variable,
    significance: Significance,
    rounds: np.ndarray | None,
    breaks: int,
    max_runs: int,
    **options: object,
) -> tuple[Verdict, bool]:
    """The settled verdict, and whether Ctrl-C cut it short. The `options` are those of `settle`.

    `breaks` is the number of the search's candidates that broke a bound on every run.
    """
    parameters = result.settings["searched"]
    claim = (
        result._runs_of(result.cases[0]),
        variable,
        functools.partial(_bound_on, objective, parameters),
    )
    [first] = judge_all([claim], significance, rounds, objective.preconditions)

    def is_open(test: Test) -> bool:
        if test.status() not in ("consistent", "vacuous"):
            return test.status() == "inconclusive"
        return breaks > 0 or (test.runs < _RUNS_TO_REFUTE and _may_be_violated(test.verdict()))

    assert first._test is not None
    [test], is_interrupted = settle([first._test], max_runs, False, is_open, **options)
    verdict = test.verdict()
    if breaks and verdict.status in ("consistent", "vacuous"):
        evidence = (
            f"{verdict.evidence} But during the search a run broke it on "
            f"{counted(breaks, 'candidate')}: raise max_runs, or the budget."
        )
        verdict = dataclasses.replace(verdict, status="inconclusive", evidence=evidence)
    return overall([verdict]), is_interrupted


def _bound_on(objective: Objective, parameters: Parameters, case: Case) -> Bound:
    if (bound := objective.bound_on(dataclasses.replace(case, labels=parameters))) is None:
        raise ValueError(f"no theorem speaks of the instance that was found, {parameters}")
    return bound


def _may_be_violated(verdict: Verdict) -> bool:
    """Within the margin, but with runs on the wrong side: more of them might refute the bound."""
    bound = verdict.bound
    if verdict.status != "consistent" or bound is None or bound.holds == "always":
        return False
    if bound.holds == "probability":
        return verdict.run is not None
    past = excess(verdict.measured, verdict.limit, bound.side)
    return bool((past > 1e-9 * np.abs(verdict.limit)).any())
