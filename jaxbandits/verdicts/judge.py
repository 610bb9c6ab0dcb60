"""A statistical test for each way in which a bound can hold.

"Violated" and "consistent" each need evidence, and each is wrong with a chance of at most the
level. Where neither has it, the verdict is "inconclusive".
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

from jaxbandits.theory.bound import SIGNS, Holds, Side, Values
from jaxbandits.verdicts.breaks import Breaks
from jaxbandits.verdicts.limits import FEW_RUNS, Moments, Scale, all_agree, mean_limits
from jaxbandits.verdicts.vacuity import is_vacuous
from jaxbandits.verdicts.verdict import Status, Verdict

_MOST_RUNS = 2**32
_NEGLIGIBLE = 0.1  # of what one round can add


class Significance(NamedTuple):
    """What counts as evidence.

    Attributes:
        level: The chance of a wrong "violated" among all the tests, or of a wrong "consistent".
        margin: By how much a bound that is called consistent might still be broken.
        tests: How many are made together. A "violated" from any of them counts, so they share the
            level (Bonferroni). "Consistent" needs all of them, and so no such correction.
    """

    level: float
    margin: float = 0.1
    tests: int = 1


def judge(
    values: np.ndarray,
    limit: Values,
    rounds: np.ndarray,
    holds: Holds,
    side: Side,
    significance: Significance,
    scale: Scale,
    delta: float | None = None,
) -> Verdict:
    """`values` has the shape (runs, rounds), and `limit` broadcasts to it."""
    limit = np.broadcast_to(limit, values.shape)
    if np.isnan(values).any() or np.isnan(limit).any():
        raise FloatingPointError("a bound cannot be tested on a NaN")
    if holds != "expectation":
        breaks = Breaks.of(values, limit, side, scale.rounding)
        return by_runs(breaks, rounds, side, significance, scale, delta)
    if np.isinf(values).any():
        return infinite_mean(rounds[np.isinf(values).any(axis=0)][0])
    agree = all_agree(Moments.of(values), scale)
    return in_expectation(
        Moments.of(values - limit), agree, limit, rounds, side, significance, scale
    )


def in_expectation(
    excess: Moments,
    agree: np.ndarray,
    limits: np.ndarray,
    rounds: np.ndarray,
    side: Side,
    significance: Significance,
    scale: Scale,
) -> Verdict:
    """`excess` is of the values less their `limits`, which have one row, or one for each run."""
    runs, limit, signs = excess.runs, limits.mean(axis=0), SIGNS[side]
    ends = scale.lowest - limits.max(axis=0), scale.highest - limits.min(axis=0)
    shifted, size = Scale(*ends, scale.rounding), np.abs(limit).max()
    refuting = significance.level / significance.tests / len(rounds) / len(signs)
    agree = agree | all_agree(excess, scale)
    tolerance = significance.margin * size + np.minimum(scale.rounding, _NEGLIGIBLE * scale.step)

    def overshoots(runs: int, level: float) -> tuple[np.ndarray, np.ndarray]:
        """At each round, the least and the most by which the true mean is past the bound."""
        low, high = mean_limits(excess._replace(runs=runs), shifted, level, agree)
        least, most = {1: low, -1: -high}, {1: high, -1: -low}
        return np.max([least[s] for s in signs], axis=0), np.max([most[s] for s in signs], axis=0)

    def status_with(runs: int) -> Status:
        is_violated = (overshoots(runs, refuting)[0] > scale.rounding).any()
        most = overshoots(runs, significance.level)[1]
        return status_of(is_violated, (most <= tolerance).all())

    status, measured, scaled = status_with(runs), limit + excess.mean, limit > 0
    low, high = (limit + x for x in mean_limits(excess, shifted, refuting, agree))
    least, most = overshoots(runs, refuting)[0], overshoots(runs, significance.level)[1]
    broken = least > scale.rounding
    eligible = broken if broken.any() else scaled if scaled.any() else ~scaled
    # With no lower limit to rank the rounds by, the means themselves do.
    past = least if np.isfinite(least).all() else np.max([s * excess.mean for s in signs], axis=0)
    at = np.where(eligible, past / np.where(scaled, limit, 1), -np.inf).argmax()
    evidence = (
        f"At {_place(rounds[at])} the mean of {counted(runs, 'run')} is {measured[at]:,.6g} "
        f"({low[at]:,.6g} to {high[at]:,.6g}), against {limit[at]:,.6g}."
    )
    if status != "violated":
        evidence += _what_a_mean_hides(most, rounds, size, agree, runs, significance.level)
    verdict = Verdict(
        status,
        "expectation",
        evidence,
        float(measured[at] / limit[at]) if scaled[at] else None,
        (float(low[at] / limit[at]), float(high[at] / limit[at])) if scaled[at] else None,
        rounds,
        measured,
        limit,
        round=rounds[at].item(),
    )
    return with_runs_needed(verdict, status_with, max(runs + 1, FEW_RUNS))


def infinite_mean(round: np.number) -> Verdict:
    reason = f"A run is infinite at {_place(round)}, so there is no mean to test."
    return Verdict("inapplicable", "expectation", reason)


def by_runs(
    breaks: Breaks,
    rounds: np.ndarray,
    side: Side,
    significance: Significance,
    scale: Scale,
    delta: float | None,
) -> Verdict:
    """A bound that holds with probability 1 - `delta`, or with no `delta` on every run."""
    if delta is None:
        verdict = _on_every_run(breaks, rounds, side, significance.level)
    else:
        verdict = _with_probability(breaks, side, delta, significance)
    evidence = verdict.evidence
    if verdict.status == "inconclusive" and breaks.fewest < breaks.most:
        evidence += " Only statistics of the curves were kept: use keep='runs'."
    with np.errstate(invalid="ignore"):
        beyond = np.max([sign * (breaks.measured - breaks.limit) for sign in SIGNS[side]], axis=0)
    excused = np.where(beyond <= scale.rounding, beyond, 0).max()
    size = np.abs(breaks.limit).max()
    matters = excused > significance.margin * size + _NEGLIGIBLE * scale.step
    if verdict.status == "consistent" and matters:
        verdict = dataclasses.replace(verdict, status="inconclusive")
        evidence = (
            f"A run is {excused:,.6g} past the bound, which rounding alone could explain: "
            "use dtype='float64', or a shorter horizon."
        )
    run, column = breaks.first[:2] if breaks.first else (None, None)
    return dataclasses.replace(
        verdict,
        evidence=evidence,
        rounds=rounds,
        measured=breaks.measured,
        limit=breaks.limit,
        run=run,
        round=None if column is None else rounds[column].item(),
    )


def unless_vacuous(verdict: Verdict, limit: np.ndarray, gap: float) -> Verdict:
    """A bound is vacuous if losing `gap` in every round would meet it, whatever the runs did."""
    is_open = verdict.status in ("consistent", "inconclusive")
    if not is_open or not is_vacuous(limit, verdict.rounds, gap):
        return verdict
    evidence = (
        f"The bound is {limit[-1]:,.6g} at {_place(verdict.rounds[-1])}, where always "
        f"playing the worst action loses at most {verdict.rounds[-1] * gap:,.6g}."
    )
    return dataclasses.replace(verdict, status="vacuous", evidence=evidence, runs_needed=None)


def status_of(is_violated: bool | np.bool_, is_ruled_out: bool | np.bool_) -> Status:
    return "violated" if is_violated else "consistent" if is_ruled_out else "inconclusive"


def with_runs_needed(verdict: Verdict, status_with: Callable[[int], Status], runs: int) -> Verdict:
    """Search upwards from `runs` for a number that settles it, if new runs resemble these."""
    if verdict.status != "inconclusive":
        return verdict
    too_few = runs - 1
    while status_with(runs) == "inconclusive":
        if runs > _MOST_RUNS:
            return verdict
        too_few, runs = runs, 4 * runs
    while runs - too_few > max(1, runs // 20):
        middle = (too_few + runs) // 2
        too_few, runs = (
            (middle, runs) if status_with(middle) == "inconclusive" else (too_few, middle)
        )
    evidence = f"{verdict.evidence} About {runs:,} runs would settle it."
    return dataclasses.replace(verdict, evidence=evidence, runs_needed=runs)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _what_a_mean_hides(
    most: np.ndarray, rounds: np.ndarray, size: float, agree: np.ndarray, runs: int, level: float
) -> str:
    """`most` is how far the true mean may be past the bound, at each round."""
    at = most.argmax()
    if most[at] <= 0:
        seen = f" The mean is clear of the bound at all {counted(len(rounds), 'point')} tested."
    elif np.isinf(most[at]):
        seen = f" The values have no known range, so a mean needs {FEW_RUNS} runs that differ."
    else:
        share = f", or {most[at] / size:.1%} of its largest value" if most[at] < size else ""
        excess = f"{most[at]:,.3g}{share}"
        seen = f" At {_place(rounds[at])} the mean may yet be past the bound by {excess}."
    if runs < FEW_RUNS:
        return seen
    if agree[at] and most[at] > 0:
        advice = "if nothing is random, use holds='always'"
        return f"{seen} All runs agree there, perhaps by chance: {advice}."
    unseen = 1 - level ** (1 / runs)
    return f"{seen} This ignores events that no run met, whose chance may be up to {unseen:.2g}."


def _on_every_run(breaks: Breaks, rounds: np.ndarray, side: Side, level: float) -> Verdict:
    is_whole = np.issubdtype(rounds.dtype, np.integer)
    seen = f"{len(rounds):,} of {rounds[-1]:,} rounds" if is_whole else f"{len(rounds):,} points"
    if breaks.first:
        run, at, value, limit = breaks.first
        who = "A run" if run is None else f"Run {run}"
        evidence = f"{who} has {value:,.6g} at {_place(rounds[at])}, against {limit:,.6g}."
    elif breaks.most:
        evidence = "Some run may break its own bound before the horizon."
    else:
        evidence = (
            f"It held in {counted(breaks.runs, 'run')}, at {seen}. A break in a share of up to "
            f"{1 - level ** (1 / breaks.runs):.2g} of runs could have been missed."
        )
    status = status_of(breaks.fewest > 0, breaks.most == 0)
    if not len(breaks.ratios):
        return Verdict(status, "always", evidence)
    ends = float(breaks.ratios.min()), float(breaks.ratios.max())
    return Verdict(status, "always", evidence, ends[side != "lower"], ends)


def _with_probability(
    breaks: Breaks, side: Side, delta: float, significance: Significance
) -> Verdict:
    """Clopper and Pearson's interval. A run fails if it breaks the bound at any round."""

    def interval(runs: int) -> tuple[float, float]:
        fewest, most = (count * runs / breaks.runs for count in (breaks.fewest, breaks.most))
        level, quantile = min(significance.level, 0.499), scipy.special.betaincinv
        low = quantile(fewest, runs - fewest + 1, level / significance.tests) if fewest else 0
        return float(low), float(quantile(most + 1, runs - most, 1 - level) if most < runs else 1)

    def status_with(runs: int) -> Status:
        low, high = interval(runs)
        return status_of(
            low > delta, high < delta + significance.margin or delta + significance.margin > 1
        )

    low, high = interval(breaks.runs)
    failed = f"{'At least ' * (breaks.fewest < breaks.most)}{breaks.fewest:,}"
    share = delta if side == "lower" else 1 - delta
    verdict = Verdict(
        status_with(breaks.runs),
        "probability",
        f"{failed} of {counted(breaks.runs, 'run')} fail, so the share that would is from "
        f"{low:.3g} to {high:.3g}, against {delta:.3g}.",
        float(np.quantile(np.nan_to_num(breaks.ratios), share)) if len(breaks.ratios) else None,
        (low, high),
    )
    is_counted = breaks.fewest == breaks.most
    return with_runs_needed(verdict, status_with, breaks.runs + 1) if is_counted else verdict


def _place(round: np.number) -> str:
    return f"round {round:,}" if isinstance(round, np.integer) else f"{round:.3g}"
