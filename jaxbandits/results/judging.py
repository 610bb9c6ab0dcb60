"""Testing bounds against the curves that a result kept."""

import dataclasses

import numpy as np
import xarray as xr

from jaxbandits.results.curves import Curves, check_request
from jaxbandits.theory.bound import Bound, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.theory.judge import Moments, in_expectation, judge, rounding, unless_vacuous
from jaxbandits.theory.theorems import bounds_for
from jaxbandits.theory.vacuity import first_useful_horizon, worst_gap
from jaxbandits.theory.verdict import Verdict, Verdicts


def check_theorems(
    data: xr.Dataset, cases: list[Case], level: float, preconditions: bool = True
) -> Verdicts:
    check_request(data["regret"], level)
    tests = [
        (case, variable, bound)
        for case in cases
        for variable in map(str, data.data_vars)
        for bound in bounds_for(case, variable)
    ]
    return judge_all(data, tests, level, preconditions=preconditions)


def judge_all(
    data: xr.Dataset,
    tests: list[tuple[Case, str, Bound]],
    level: float,
    rounds: np.ndarray | None = None,
    preconditions: bool = True,
) -> Verdicts:
    """A verdict on each case, variable and bound. The statistical tests share `level` equally."""
    tested = [bound for _, _, bound in tests if not (preconditions and bound.unmet)]
    level /= max(sum(bound.holds != "always" for bound in tested), 1)

    def one(case: Case, variable: str, bound: Bound) -> Verdict:
        check_request(data[variable])
        needs = " and ".join(bound.unmet)
        if needs and preconditions:
            verdict = Verdict("inapplicable", bound.holds, f"It needs {needs}.")
        else:
            verdict = judge_case(data, case, variable, bound, level, rounds)
        ignored = f" Its preconditions were ignored: it needs {needs}."
        evidence = verdict.evidence + (ignored if needs and not preconditions else "")
        return dataclasses.replace(
            verdict, evidence=evidence, bound=bound, variable=variable, cell=case.name
        )

    return Verdicts(one(*test) for test in tests)


def judge_case(
    data: xr.Dataset,
    case: Case,
    variable: str,
    bound: Bound,
    level: float,
    rounds: np.ndarray | None = None,
) -> Verdict:
    """Test one bound, whether or not its preconditions hold."""
    # With keep="statistics", the mean curve can test a mean if all runs share the bound. Any other
    # test needs single runs, of which only the values at the horizon were kept.
    shared = evaluate(bound.formula, [case.horizon]).size == 1
    curves = Curves.of(data, variable, case, not shared or bound.holds != "expectation")
    curves = curves if bound.every_round else curves.at([case.horizon])
    curves = curves if rounds is None else curves.at(rounds)
    t, gap = curves.rounds, worst_gap(case, variable)
    if not len(t) or np.isnan(curves.mean).all():
        return Verdict(
            "inapplicable", bound.holds, f"This cell kept no {variable} at those rounds."
        )
    limit = evaluate(bound.formula, t).T
    undefined = ~np.isfinite(limit) if bound.holds == "expectation" else np.isnan(limit)
    if undefined.any() and bound.unmet:
        return Verdict("inapplicable", bound.holds, "Its formula has no value here.")
    if undefined.any():
        first = t[undefined.any(axis=0)][0]
        raise ValueError(f"the bound {bound.name!r} is not finite at round {first} of {case.name}")
    # Adversarial regret is a difference of sums, so its rounding error grows with those sums.
    size = t * np.mean(case.truth.get("cost", gap)) if gap < np.inf else 0.0
    if curves.has_runs:
        values, holds, side = curves.kept.values, bound.holds, bound.side
        verdict = judge(values, limit, t, holds, side, delta=bound.delta, level=level, size=size)
    else:
        excess = Moments(curves.runs, curves.mean - limit[0], curves.variance)
        slack = rounding(limit[0], size, data[variable].dtype)
        verdict = in_expectation(excess, limit[0], t, bound.side, level, slack)
    verdict = unless_vacuous(verdict, gap) if bound.side == "upper" else verdict
    if verdict.status == "vacuous" and (start := first_useful_horizon(bound, gap, case.horizon)):
        evidence = f"{verdict.evidence} It would say something from a horizon of {start:.3g}."
        verdict = dataclasses.replace(verdict, useful_from=start, evidence=evidence)
    return verdict
