"""A statistical test for each way in which a bound can hold.

Values have the shape (runs, rounds). A limit broadcasts to it. `level` is the most that a true
bound risks being called violated.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.stats

from jaxbandits.theory.bound import Holds, Side, Values
from jaxbandits.theory.vacuity import is_vacuous
from jaxbandits.theory.verdict import Status, Verdict

_SIGNS = {"upper": (1,), "lower": (-1,), "equal": (1, -1)}


class Moments(NamedTuple):
    """The moments over runs of the values minus the limit, for each round."""

    runs: int
    mean: np.ndarray
    variance: np.ndarray
    skewness: Values = 0.0


def rounding(limit: np.ndarray, size: Values, dtype: np.dtype) -> np.ndarray:
    """How far arithmetic alone may carry a sum of terms that total `size` in magnitude."""
    return (1e-5 if dtype == np.float32 else 1e-9) * np.maximum(np.abs(limit), size)


def judge(
    values: np.ndarray,
    limit: Values,
    rounds: np.ndarray,
    holds: Holds,
    side: Side = "upper",
    *,
    delta: float | None = None,
    level: float,
    size: Values = 1.0,
) -> Verdict:
    limit = np.broadcast_to(limit, values.shape)
    if not np.isfinite(values).all() or np.isnan(limit).any():
        raise FloatingPointError("a bound cannot be tested on a NaN or an infinite measurement")
    excess, slack = values - limit, rounding(limit, size, values.dtype)
    if holds == "expectation":
        centred = excess - excess.mean(axis=0)
        squares = np.square(centred).mean(axis=0)
        skewness = (centred**3).mean(axis=0) / np.maximum(squares**1.5, 1e-300)
        variance = squares * len(values) / max(len(values) - 1, 1)
        moments = Moments(len(values), excess.mean(axis=0), variance, skewness)
        return in_expectation(moments, limit.mean(axis=0), rounds, side, level, slack.max(axis=0))

    beyond = np.max([sign * excess for sign in _SIGNS[side]], axis=0)
    breaks, nearest = beyond > slack, (beyond.argmax(axis=0), np.arange(len(rounds)))
    ratios = _ratios_by_run(values, limit, side)
    if holds == "always":
        verdict = _on_every_run(breaks, values, limit, rounds, ratios, side)
    else:
        assert delta is not None
        verdict = _with_probability(breaks, ratios, side, delta, level)
    run, column = _first(breaks) if breaks.any() else (None, None)
    return dataclasses.replace(
        verdict,
        rounds=rounds,
        measured=values[nearest],
        limit=limit[nearest],
        run=run,
        round=None if column is None else rounds[column].item(),
    )


def in_expectation(
    excess: Moments, limit: np.ndarray, rounds: np.ndarray, side: Side, level: float, slack: Values
) -> Verdict:
    """Student's one-sided test at each round, with Bonferroni's correction for their number."""
    runs, measured = excess.runs, limit + excess.mean
    if runs < 2:
        return Verdict("inapplicable", "expectation", "A test of a mean needs at least two runs.")
    critical = scipy.stats.t.isf(level / len(rounds) / len(_SIGNS[side]), runs - 1)
    sem = np.sqrt(excess.variance / runs)
    above, below = (sem * _allowing_for_skew(critical, s * excess.skewness, runs) for s in (1, -1))
    low, high = measured - above, measured + below
    overshoots = {1: low - limit, -1: limit - high}
    overshoot = np.max([overshoots[sign] for sign in _SIGNS[side]], axis=0)
    broken, scaled = overshoot > slack, limit > 0
    eligible = broken if broken.any() else scaled if scaled.any() else ~scaled
    at = np.where(eligible, overshoot / np.where(scaled, limit, 1), -np.inf).argmax()
    return Verdict(
        "violated" if broken.any() else "consistent",
        "expectation",
        f"At {_place(rounds[at])} the mean of {runs:,} runs is {measured[at]:,.6g} "
        f"({low[at]:,.6g} to {high[at]:,.6g}), against {limit[at]:,.6g}.",
        float(measured[at] / limit[at]) if scaled[at] else None,
        (float(low[at] / limit[at]), float(high[at] / limit[at])) if scaled[at] else None,
        rounds,
        measured,
        limit,
        round=rounds[at].item(),
    )


def unless_vacuous(verdict: Verdict, gap: float) -> Verdict:
    """Turn "consistent" into "vacuous" if losing `gap` in every round would also meet the bound."""
    if verdict.status != "consistent" or not is_vacuous(verdict.limit, verdict.rounds, gap):
        return verdict
    evidence = (
        f"The bound is {verdict.limit[-1]:,.6g} at {_place(verdict.rounds[-1])}, where always "
        f"playing the worst action loses at most {verdict.rounds[-1] * gap:,.6g}."
    )
    return dataclasses.replace(verdict, status="vacuous", evidence=evidence)


def _allowing_for_skew(critical: float, skewness: Values, runs: int) -> np.ndarray:
    """A long lower tail makes Student's test too eager. Hall (1992) gives the wider threshold."""
    a = np.minimum(skewness, -1e-6) / (3 * runs**0.5)
    return (np.cbrt(1 + 3 * a * (critical - a / 2)) - 1) / a


def _on_every_run(
    breaks: np.ndarray,
    values: np.ndarray,
    limit: np.ndarray,
    rounds: np.ndarray,
    ratios: np.ndarray,
    side: Side,
) -> Verdict:
    evidence = f"It held in all {len(values):,} runs, at {len(rounds):,} points each."
    if breaks.any():
        run, at = _first(breaks)
        evidence = (
            f"Run {run} has {values[run, at]:,.6g} at {_place(rounds[at])}, "
            f"against {limit[run, at]:,.6g}."
        )
    status: Status = "violated" if breaks.any() else "consistent"
    if not len(ratios):
        return Verdict(status, "always", evidence)
    ends = float(ratios.min()), float(ratios.max())
    return Verdict(status, "always", evidence, ends[side != "lower"], ends)


def _with_probability(
    breaks: np.ndarray, ratios: np.ndarray, side: Side, delta: float, level: float
) -> Verdict:
    """Clopper and Pearson's interval. A run fails if it breaks the bound at any round."""
    runs, failed = len(breaks), int(breaks.any(axis=1).sum())
    low, high = scipy.stats.binomtest(failed, runs).proportion_ci(1 - 2 * min(level, 0.499))
    share = delta if side == "lower" else 1 - delta
    return Verdict(
        "violated" if low > delta else "consistent",
        "probability",
        f"{failed:,} of {runs:,} runs fail, a share of {low:.3g} to {high:.3g}, "
        f"against {delta:.3g}.",
        float(np.quantile(ratios, share)) if len(ratios) else None,
        (float(low), float(high)),
    )


def _ratios_by_run(values: np.ndarray, limit: np.ndarray, side: Side) -> np.ndarray:
    """Each run's closest approach, over the rounds at which the limit is positive."""
    sign, scaled = -1 if side == "lower" else 1, limit > 0
    ratios = np.where(scaled, sign * values / np.where(scaled, limit, 1), -np.inf).max(axis=1)
    return sign * ratios[scaled.any(axis=1)]


def _first(breaks: np.ndarray) -> tuple[int, int]:
    column = int(breaks.any(axis=0).argmax())
    return int(breaks[:, column].argmax()), column


def _place(round: np.number) -> str:
    return f"round {round:,}" if isinstance(round, np.integer) else f"{round:.3g}"
