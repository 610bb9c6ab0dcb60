"""The tests of a mean: against a bound at each round, and against an order of growth."""

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side, Values
from jaxbandits.verdicts.closeness import tightness
from jaxbandits.verdicts.limits import (
    FEW_RUNS,
    Moments,
    all_agree,
    mean_limits,
    student_margin,
    unseen_share,
)
from jaxbandits.verdicts.scales import Scale
from jaxbandits.verdicts.verdict import (
    Sample,
    Significance,
    Status,
    Verdict,
    counted,
    place,
    status_of,
    with_runs_needed,
)

_ROUNDING = 1e-9  # of an exponent


def judge_mean(
    sample: Sample, limits: np.ndarray, side: Side, significance: Significance, scale: Scale
) -> Verdict:
    """A bound in expectation. `limits` has one row, or one for each run."""
    rounds, is_infinite = sample.rounds, np.isinf(sample.extremes).any(axis=0)
    if is_infinite.any():
        first = place(rounds[is_infinite][0])
        reason = f"A run is infinite at {first}, so there is no mean to test."
        return Verdict("inapplicable", "expectation", reason)
    values, excess = _moments(sample, limits)
    runs, limit, signs = excess.runs, limits.mean(axis=0), SIGNS[side]
    ends = scale.lowest - limits.max(axis=0), scale.highest - limits.min(axis=0)
    shifted, size = Scale(*ends, scale.rounding), np.abs(limit).max()
    refuting = significance.level / significance.tests / len(rounds) / len(signs)
    agree = all_agree(values, scale) | all_agree(excess, scale)
    tolerance = significance.margin * size + np.minimum(scale.rounding, scale.negligible)

    def overshoots(runs: int, level: float) -> np.ndarray:
        return _overshoots(*mean_limits(excess._replace(runs=runs), shifted, level, agree), side)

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
        f"At {place(rounds[at])} the mean of {counted(runs, 'run')} is {measured[at]:,.6g} "
        f"({low[at]:,.6g} to {high[at]:,.6g}), against {limit[at]:,.6g}."
    )
    if status != "violated":
        evidence += _what_a_mean_hides(most, rounds, size, agree, runs, significance.level)
    ratio, *interval = tightness(np.array([measured[at], low[at], high[at]]), limit[at]).tolist()
    verdict = Verdict(
        status,
        "expectation",
        evidence,
        ratio if scaled[at] else None,
        tuple(interval) if scaled[at] else None,
        rounds,
        measured,
        limit,
        round=rounds[at].item(),
    )
    return with_runs_needed(verdict, status_with, max(runs + 1, FEW_RUNS))


def _moments(sample: Sample, limits: np.ndarray) -> tuple[Moments, Moments]:
    """Those of the values, and those of the values less their limits."""
    if sample.statistics is None:
        return Moments.of(sample.values), Moments.of(sample.values - limits)
    # Where each run has its own limit, the worst pairing of runs with limits is assumed.
    values = sample.statistics.moments
    return values, values._replace(
        mean=values.mean - limits.mean(axis=0),
        variance=(np.sqrt(values.variance) + np.sqrt(Moments.of(limits).variance)) ** 2,
        least=values.least - limits.max(axis=0),
        greatest=values.greatest - limits.min(axis=0),
    )


def _overshoots(low: Values, high: Values, side: Side) -> np.ndarray:
    """From limits on the truth less the claim, the least and the most by which that is broken."""
    by_sign = {1: np.array([low, high]), -1: -np.array([high, low])}
    return np.max([by_sign[sign] for sign in SIGNS[side]], axis=0)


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
        seen = f" At {place(rounds[at])} the mean may yet be past the bound by {excess}."
    if runs < FEW_RUNS:
        return seen
    if agree[at] and most[at] > 0:
        advice = "if nothing is random, use holds='always'"
        return f"{seen} All runs agree there, perhaps by chance: {advice}."
    unseen = unseen_share(runs, level)
    return f"{seen} This ignores events that no run met, whose chance may be up to {unseen:.2g}."


class _Fit:
    """The least-squares slope of log mean against log size. `values` is (runs, sizes)."""

    def __init__(self, values: np.ndarray, sizes: np.ndarray) -> None:
        if not np.isfinite(values).all() or not (values.mean(axis=0) > 0).all():
            means = values.mean(axis=0) if np.isfinite(values).all() else "not all finite"
            raise ValueError(f"an exponent needs positive means, but they are {means}")
        self.moments, centred = Moments.of(values), np.log(sizes) - np.log(sizes).mean()
        self.weights = centred / (centred @ centred)
        self.slope = float(np.log(self.moments.mean) @ self.weights)
        # To first order, the slope's error is the mean of one number from each run. This allows
        # for a run's meeting the same noise at every size.
        self._by_run = Moments.of(values / self.moments.mean @ self.weights[:, None])

    def by_student(self, runs: int, level: float) -> tuple[float, float]:
        """Two limits, each at `level`. There are none if a mean cannot be told from 0."""
        if runs < 2 or (self.moments.variance / runs > (self.moments.mean / 3) ** 2).any():
            return -np.inf, np.inf
        by_run = self._by_run._replace(runs=runs)
        below, above = (student_margin(x, level).item() for x in (by_run, by_run.negated()))
        return self.slope - below, self.slope + above

    def limits(self, runs: int, level: float, scale: Scale) -> tuple[float, float]:
        """With few runs, or runs that agree, the steepest and flattest that the means allow."""
        agree = all_agree(self.moments, scale)
        if runs >= FEW_RUNS and not agree.any():
            return self.by_student(runs, level)
        ends = mean_limits(self.moments._replace(runs=runs), scale, level / len(agree), agree)
        used = np.abs(self.weights) > _ROUNDING
        with np.errstate(divide="ignore"):
            terms = np.log(np.maximum(ends, 0))[:, used] * self.weights[used]
        return float(terms.min(axis=0).sum()), float(terms.max(axis=0).sum())


def exponent_of(values: np.ndarray, sizes: np.ndarray, coverage: float) -> dict[str, float]:
    fit = _Fit(values, sizes)
    low, high = fit.by_student(len(values), (1 - coverage) / 2)
    return {"exponent": fit.slope, "low": low, "high": high}


def judge_order(
    values: np.ndarray,
    sizes: np.ndarray,
    order: np.ndarray,
    side: Side,
    significance: Significance,
    scale: Scale,
    slack: float,
) -> Verdict:
    """Whether the mean grows faster, or for "lower" slower, than `order` at the same sizes."""
    fit, signs, runs = _Fit(values, sizes), SIGNS[side], len(values)
    claimed, refuting = float(np.log(order) @ fit.weights), significance.level / significance.tests

    def overshoots(runs: int, level: float) -> np.ndarray:
        low, high = fit.limits(runs, level, scale)
        return _overshoots(low - claimed, high - claimed, side)

    def status_with(runs: int) -> Status:
        least = overshoots(runs, refuting / len(signs))[0]
        most = overshoots(runs, significance.level)[1]
        return status_of(least > slack + _ROUNDING, most < slack + significance.margin)

    status, (low, high) = status_with(runs), fit.limits(runs, refuting / len(signs), scale)
    evidence = (
        f"The fitted exponent is {fit.slope:.3f} ({low:.3f} to {high:.3f}), "
        f"against {claimed:.3f} over these sizes, with a slack of {slack:g}."
    )
    for sign in signs if status == "consistent" else ():
        error = {1: (fit.slope - low, high - fit.slope), -1: (high - fit.slope, fit.slope - low)}
        reach = max(min(error[sign][0], significance.margin - error[sign][1]), 0)
        evidence += (
            f" So any power {'up' if sign > 0 else 'down'} to {claimed + sign * slack:.3f} would "
            f"have passed, or {claimed + sign * (slack + reach):.3f} with these runs' error."
        )
    means, ratio = fit.moments.mean, fit.slope / claimed if claimed > _ROUNDING else None
    limit = order * means[0] / order[0]
    verdict = Verdict(status, "order", evidence, ratio, (low, high), sizes, means, limit)
    return with_runs_needed(verdict, status_with, max(runs + 1, FEW_RUNS))
