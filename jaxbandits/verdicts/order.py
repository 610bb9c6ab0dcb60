"""The exponent with which a mean grows over a sweep: the least-squares slope, in logarithms."""

from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side
from jaxbandits.verdicts.judge import Significance, status_of, with_runs_needed
from jaxbandits.verdicts.limits import (
    FEW_RUNS,
    Moments,
    Scale,
    all_agree,
    mean_limits,
    student_margin,
)
from jaxbandits.verdicts.verdict import Status, Verdict

_ROUNDING = 1e-9


class Exponent(NamedTuple):
    exponent: float
    low: float
    high: float


class _Fit:
    """`values` has the shape (runs, sizes)."""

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


def exponent_of(values: np.ndarray, sizes: np.ndarray, coverage: float) -> Exponent:
    fit = _Fit(values, sizes)
    return Exponent(fit.slope, *fit.by_student(len(values), (1 - coverage) / 2))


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

    def status_with(runs: int) -> Status:
        low, high = fit.limits(runs, refuting / len(signs), scale)
        least = {1: low - claimed, -1: claimed - high}
        low, high = fit.limits(runs, significance.level, scale)
        most = {1: high - claimed, -1: claimed - low}
        is_violated = any(least[sign] > slack + _ROUNDING for sign in signs)
        return status_of(
            is_violated, all(most[sign] < slack + significance.margin for sign in signs)
        )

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
    means, tightness = fit.moments.mean, fit.slope / claimed if claimed > _ROUNDING else None
    limit = order * means[0] / order[0]
    verdict = Verdict(status, "order", evidence, tightness, (low, high), sizes, means, limit)
    return with_runs_needed(verdict, status_with, max(runs + 1, FEW_RUNS))
