"""Judging bounds on a result's runs: whether each applies, its test, and whether it is vacuous."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxbandits.theory.bound import Bound, Holds, Side, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.breaks import judge_runs
from jaxbandits.verdicts.means import judge_mean
from jaxbandits.verdicts.scales import Scale, first_useful_horizon, is_vacuous, scale_of, worst_gap
from jaxbandits.verdicts.verdict import CaseRuns, Sample, Significance, Verdict, Verdicts, place


def judge_all(
    tests: Sequence[tuple[CaseRuns, str, Bound]],
    significance: Significance,
    rounds: np.ndarray | None = None,
    preconditions: bool = True,
) -> Verdicts:
    """A verdict on each bound, about a variable of some runs. Together they share the level."""
    tested = [bound for _, _, bound in tests if not (preconditions and bound.unmet)]
    significance = significance._replace(tests=max(sum(x.holds != "always" for x in tested), 1))

    def one(runs: CaseRuns, variable: str, bound: Bound) -> Verdict:
        needs = " and ".join(bound.unmet)
        if needs and preconditions:
            verdict = Verdict("inapplicable", bound.holds, f"It needs {needs}.")
        else:
            verdict = judge_bound(runs, variable, bound, significance, rounds)
        ignored = f" Its preconditions were ignored: it needs {needs}."
        evidence = verdict.evidence + (ignored if needs and not preconditions else "")
        return dataclasses.replace(
            verdict,
            evidence=evidence + caveat(runs.case),
            bound=bound,
            variable=variable,
            cell=runs.case.name,
            _runs=runs,
        )

    return Verdicts(one(*test) for test in tests)


def judge_bound(
    runs: CaseRuns,
    variable: str,
    bound: Bound,
    significance: Significance,
    rounds: np.ndarray | None = None,
) -> Verdict:
    """Test one bound, whether or not its preconditions hold."""
    case = runs.case
    if not bound.every_round:
        rounds = np.intersect1d(case.horizon, case.horizon if rounds is None else rounds)
    sample = runs.sample(variable, rounds)
    t, (least, greatest) = sample.rounds, sample.extremes
    if np.isnan(least).all():
        reason = f"This cell kept no {variable} at those rounds."
        return Verdict("inapplicable", bound.holds, reason)
    limit = evaluate(bound.formula, t).T
    undefined = ~np.isfinite(limit) if bound.holds == "expectation" else np.isnan(limit)
    if undefined.any() and bound.unmet:
        return Verdict("inapplicable", bound.holds, "Its formula has no value here.")
    if undefined.any():
        first = t[undefined.any(axis=0)][0]
        raise ValueError(f"the bound {bound.name!r} is not finite at round {first} of {case.name}")
    scale = scale_of(case, variable, t, least, greatest)
    verdict = judge(sample, limit, bound.holds, bound.side, significance, scale, bound.delta)
    return _unless_vacuous(verdict, bound, limit, case, worst_gap(case, variable), scale)


def judge(
    sample: Sample,
    limit: np.ndarray | float,
    holds: Holds,
    side: Side,
    significance: Significance,
    scale: Scale,
    delta: float | None = None,
) -> Verdict:
    """Test numbers against a limit: one number, one for each round, or one for each run too."""
    rows = len(sample.values) if sample.statistics is None else len(np.atleast_2d(limit))
    limit = np.broadcast_to(limit, (rows, len(sample.rounds)))
    if np.isnan(sample.values).any() or np.isnan(limit).any():
        raise FloatingPointError("a bound cannot be tested on a NaN")
    if holds == "expectation":
        return judge_mean(sample, limit, side, significance, scale)
    return judge_runs(sample, limit, side, significance, scale, delta)


def caveat(case: Case) -> str:
    is_told = case.truth.get("policy_is_told_norm", False)
    return " The policy was told each run's own norm of theta, which no learner knows." * is_told


def _unless_vacuous(
    verdict: Verdict, bound: Bound, limits: np.ndarray, case: Case, gap: float, scale: Scale
) -> Verdict:
    """A bound is vacuous if losing `gap` in every round would meet it, whatever the runs did."""
    t, limit = verdict.rounds, limits.mean(axis=0)
    is_open = verdict.status in ("consistent", "inconclusive")
    if not (is_open and bound.side == "upper" and is_vacuous(limit, t, gap)):
        return verdict
    # A bound on single runs is vacuous only if each run's own is, and no noise can add to a gap.
    own_gaps = np.reshape(case.truth.get("max_gap", gap), (-1, 1))
    is_beyond_reach = np.all(limits >= t * own_gaps) and np.isfinite(scale.highest).all()
    if bound.holds != "expectation" and not is_beyond_reach:
        return verdict
    evidence = (
        f"The bound is {limit[-1]:,.6g} at {place(t[-1])}, where always "
        f"playing the worst action loses at most {t[-1] * gap:,.6g}."
    )
    if start := first_useful_horizon(bound, gap, case.horizon):
        evidence += f" It would say something from a horizon of {start:.3g}."
    return dataclasses.replace(
        verdict, status="vacuous", evidence=evidence, runs_needed=None, useful_from=start
    )
