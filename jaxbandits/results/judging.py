"""Testing bounds against the curves that a result kept."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import xarray as xr

from jaxbandits.core.checks import nonnegative
from jaxbandits.results.curves import Curves, check_request
from jaxbandits.results.streaming import QUANTILE_RUNS, QUANTILES, quantile_name
from jaxbandits.results.telling import replay_telling_run
from jaxbandits.theory.bound import Bound, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.theory.theorems import bounds_for
from jaxbandits.verdicts.breaks import Breaks
from jaxbandits.verdicts.judge import (
    Significance,
    by_runs,
    in_expectation,
    infinite_mean,
    judge,
    unless_vacuous,
)
from jaxbandits.verdicts.limits import Moments, Scale, all_agree, skewness_of
from jaxbandits.verdicts.scales import scale_of
from jaxbandits.verdicts.vacuity import first_useful_horizon, worst_gap
from jaxbandits.verdicts.verdict import Verdict, Verdicts


def check_theorems(
    data: xr.Dataset,
    cases: list[Case],
    significance: Significance,
    preconditions: bool = True,
    replay: Callable | None = None,
) -> Verdicts:
    check_request(data["regret"], significance.level)
    for condition in nonnegative(margin=significance.margin):
        condition.enforce()
    tests = [
        (case, variable, bound)
        for case in cases
        for variable in map(str, data.data_vars)
        for bound in bounds_for(case, variable)
    ]
    return judge_all(data, tests, significance, None, preconditions, replay)


def judge_all(
    data: xr.Dataset,
    tests: list[tuple[Case, str, Bound]],
    significance: Significance,
    rounds: np.ndarray | None = None,
    preconditions: bool = True,
    replay: Callable | None = None,
) -> Verdicts:
    """A verdict on each case, variable and bound. `replay` plays a run of a case again."""
    tested = [bound for _, _, bound in tests if not (preconditions and bound.unmet)]
    significance = significance._replace(tests=max(sum(x.holds != "always" for x in tested), 1))

    def one(case: Case, variable: str, bound: Bound) -> Verdict:
        check_request(data[variable])
        needs = " and ".join(bound.unmet)
        if needs and preconditions:
            verdict = Verdict("inapplicable", bound.holds, f"It needs {needs}.")
        else:
            verdict = judge_case(data, case, variable, bound, significance, rounds)
        ignored = f" Its preconditions were ignored: it needs {needs}."
        evidence = verdict.evidence + (ignored if needs and not preconditions else "")
        verdict = dataclasses.replace(
            verdict,
            evidence=evidence + caveat(case),
            bound=bound,
            variable=variable,
            cell=case.name,
        )
        again = replay and functools.partial(replay_telling_run, replay, data, case, verdict)
        return dataclasses.replace(verdict, _replay=again)

    return Verdicts(one(*test) for test in tests)


def caveat(case: Case) -> str:
    is_told = case.truth.get("policy_is_told_norm", False)
    return " The policy was told each run's own norm of theta, which no learner knows." * is_told


def judge_case(
    data: xr.Dataset,
    case: Case,
    variable: str,
    bound: Bound,
    significance: Significance,
    rounds: np.ndarray | None = None,
) -> Verdict:
    """Test one bound, whether or not its preconditions hold."""
    curves = Curves.of(data, variable, case)
    curves = curves if bound.every_round else curves.at([case.horizon])
    curves = curves if rounds is None else curves.at(rounds)
    if not curves.has_runs and curves.rounds.tolist() == [case.horizon]:
        curves = Curves.of(data, variable, case, by_run=True)
    t, gap = curves.rounds, worst_gap(case, variable)
    least, greatest = (x.astype(data[variable].dtype) for x in curves.extremes)
    if not len(t) or np.isnan(least).all():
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
    scale = scale_of(case, variable, t, least, greatest)
    if curves.has_runs:
        values = curves.kept.values
        verdict = judge(values, limit, t, bound.holds, bound.side, significance, scale, bound.delta)
    else:
        finals = Curves.of(data, variable, case, by_run=True).kept.values
        if bound.holds == "expectation":
            verdict = _mean_by_statistics(curves, finals, limit, bound, significance, scale)
        else:
            at_horizon = finals if t[-1] == case.horizon else None
            breaks = _breaks_by_statistics(curves, at_horizon, limit, bound, scale)
            verdict = by_runs(breaks, t, bound.side, significance, scale, bound.delta)
    # A bound on single runs is vacuous only if each run's own is, and no noise can add to a gap.
    gaps = np.reshape(case.truth["gap"], (-1, 1)) if gap < np.inf else gap
    is_beyond_reach = np.all(limit >= t * gaps) and np.isfinite(scale.highest).all()
    if bound.side == "upper" and (bound.holds == "expectation" or is_beyond_reach):
        verdict = unless_vacuous(verdict, limit.mean(axis=0), gap)
    if verdict.status == "vacuous" and (start := first_useful_horizon(bound, gap, case.horizon)):
        evidence = f"{verdict.evidence} It would say something from a horizon of {start:.3g}."
        verdict = dataclasses.replace(verdict, useful_from=start, evidence=evidence)
    return verdict


def _mean_by_statistics(
    curves: Curves,
    finals: np.ndarray,
    limit: np.ndarray,
    bound: Bound,
    significance: Significance,
    scale: Scale,
) -> Verdict:
    """Where each run has its own limit, the worst pairing of runs with limits is assumed."""
    least, greatest = curves.extremes
    if (infinite := np.isinf(least) | np.isinf(greatest)).any():
        return infinite_mean(curves.rounds[infinite][0])
    # A result of format 1 kept no skewness, so that at the horizon stands in.
    has_skewness = "skewness" in curves.kept["statistic"]
    skewness = curves.row("skewness") if has_skewness else skewness_of(finals)
    values = Moments(
        curves.runs, curves.mean, np.nan_to_num(curves.variance), skewness, least, greatest
    )
    excess = values._replace(
        mean=values.mean - limit.mean(axis=0),
        variance=(np.sqrt(values.variance) + np.sqrt(Moments.of(limit).variance)) ** 2,
        least=least - limit.max(axis=0),
        greatest=greatest - limit.min(axis=0),
    )
    agree = all_agree(values, scale)
    return in_expectation(excess, agree, limit, curves.rounds, bound.side, significance, scale)


def _breaks_by_statistics(
    curves: Curves, finals: np.ndarray | None, limit: np.ndarray, bound: Bound, scale: Scale
) -> Breaks:
    rows = np.stack([*map(curves.row, ["min", *map(quantile_name, QUANTILES), "max"])])
    # A quantile lies between two neighbours in the sorted sample.
    sample = min(curves.runs, QUANTILE_RUNS)
    places = (sample - 1) * np.array(QUANTILES)
    above = np.r_[curves.runs, sample - np.ceil(places), 1]
    below = np.r_[1, np.floor(places) + 1, curves.runs]
    rounding, ends = np.asarray(scale.rounding), None
    if finals is not None:
        ends = Breaks.of(finals, limit[:, -1:], bound.side, rounding[-1])
    counts = {1: above, -1: below}
    breaks = Breaks.of_quantiles(rows, counts, limit, bound.side, rounding, ends, curves.runs)
    # A share of runs can be read only from single runs, of which the horizon alone was kept.
    return (
        breaks
        if bound.delta is None
        else breaks._replace(ratios=ends.ratios if ends else rows[0, :0])
    )
