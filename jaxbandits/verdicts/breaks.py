"""The tests of single runs: that every run meets a bound, or that all but a share of them do."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side, Values
from jaxbandits.verdicts.closeness import excess, tightest, tightness
from jaxbandits.verdicts.limits import share_limits, unseen_share
from jaxbandits.verdicts.scales import Scale
from jaxbandits.verdicts.verdict import (
    Sample,
    Significance,
    Statistics,
    Status,
    Verdict,
    counted,
    place,
    status_of,
    with_runs_needed,
)


class FirstBreak(NamedTuple):
    run: int | None  # statistics do not say which
    column: int
    value: float
    limit: float


class Breaks(NamedTuple):
    """Between `fewest` and `most` of the runs break the bound by more than rounding.

    Attributes:
        measured, limit: At each round, those of the run that is nearest to breaking it.
        ratios: Each run's tightness, where it comes closest.
    """

    runs: int
    fewest: int
    most: int
    measured: np.ndarray
    limit: np.ndarray
    ratios: np.ndarray
    first: FirstBreak | None


def judge_runs(
    sample: Sample,
    limit: np.ndarray,
    side: Side,
    significance: Significance,
    scale: Scale,
    delta: float | None,
) -> Verdict:
    """A bound that holds with probability 1 - `delta`, or with no `delta` on every run."""
    rounds, values, statistics = sample
    if statistics is None:
        breaks = _breaks_of_runs(values, limit, side, scale.rounding)
    else:
        breaks = _breaks_of_statistics(statistics, values, limit, side, scale, delta is not None)
    if delta is None:
        verdict = _on_every_run(breaks, rounds, side, significance.level)
    else:
        verdict = _with_probability(breaks, side, delta, significance)
    evidence = verdict.evidence
    if verdict.status == "inconclusive" and breaks.fewest < breaks.most:
        evidence += " Only statistics of the curves were kept: use keep='runs'."
    beyond = excess(breaks.measured, breaks.limit, side)
    excused = np.where(beyond <= scale.rounding, beyond, 0).max()
    size = np.abs(breaks.limit).max()
    matters = excused > significance.margin * size + scale.negligible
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


def _on_every_run(breaks: Breaks, rounds: np.ndarray, side: Side, level: float) -> Verdict:
    is_whole = np.issubdtype(rounds.dtype, np.integer)
    seen = f"{len(rounds):,} of {rounds[-1]:,} rounds" if is_whole else f"{len(rounds):,} points"
    if breaks.first:
        run, at, value, limit = breaks.first
        who = "A run" if run is None else f"Run {run}"
        evidence = f"{who} has {value:,.6g} at {place(rounds[at])}, against {limit:,.6g}."
    elif breaks.most:
        evidence = "Some run may break its own bound before the horizon."
    else:
        evidence = (
            f"It held in {counted(breaks.runs, 'run')}, at {seen}. A break in a share of up to "
            f"{unseen_share(breaks.runs, level):.2g} of runs could have been missed."
        )
    status = status_of(breaks.fewest > 0, breaks.most == 0)
    if not len(breaks.ratios):
        return Verdict(status, "always", evidence)
    ends = float(breaks.ratios.min()), float(breaks.ratios.max())
    return Verdict(status, "always", evidence, ends[side != "lower"], ends)


def _with_probability(
    breaks: Breaks, side: Side, delta: float, significance: Significance
) -> Verdict:
    """A run fails if it breaks the bound at any round."""

    def interval(runs: int) -> tuple[float, float]:
        fewest, most = (count * runs / breaks.runs for count in (breaks.fewest, breaks.most))
        level = min(significance.level, 0.499)  # at a half or more, the limits would cross
        low = share_limits(fewest, runs, level / significance.tests)[0]
        return low, share_limits(most, runs, level)[1]

    def status_with(runs: int) -> Status:
        low, high = interval(runs)
        return status_of(low > delta, high < delta + significance.margin)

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


def _breaks_of_runs(values: np.ndarray, limit: np.ndarray, side: Side, rounding: Values) -> Breaks:
    """`values` has the shape (runs, rounds), and `limit` broadcasts to it."""
    limit = np.broadcast_to(limit, values.shape)
    beyond = np.nan_to_num(excess(values, limit, side))
    broken, nearest = beyond > rounding, (beyond.argmax(axis=0), np.arange(values.shape[1]))
    column = int(broken.any(axis=0).argmax())
    run, failed = int(broken[:, column].argmax()), int(broken.any(axis=1).sum())
    first = FirstBreak(run, column, values[run, column], limit[run, column]) if failed else None
    ratios = tightest(tightness(values, limit), side, axis=1)
    ratios = ratios[~np.isnan(ratios)]
    return Breaks(len(values), failed, failed, values[nearest], limit[nearest], ratios, first)


def _breaks_of_statistics(
    statistics: Statistics,
    finals: np.ndarray,
    limit: np.ndarray,
    side: Side,
    scale: Scale,
    is_share: bool,
) -> Breaks:
    """What the quantiles' curves show, and each run's value at the horizon, in `finals`."""
    runs, quantiles, rounding = len(finals), statistics.quantiles, np.asarray(scale.rounding)
    # Where each run has its own limit, a quantile may belong to any of them.
    lowest, highest = limit.min(axis=0), limit.max(axis=0)
    found = _breaks_of_runs(quantiles, lowest if side == "lower" else highest, side, rounding)
    sure = {1: quantiles - highest > rounding, -1: lowest - quantiles > rounding}
    counts = {1: statistics.above, -1: statistics.below}
    fewest = max(int(counts[sign][sure[sign].any(axis=1)].max(initial=0)) for sign in SIGNS[side])
    possible = np.fmax(excess(quantiles, lowest, side), excess(quantiles, highest, side))
    is_in_doubt = (possible > rounding).any(axis=0)
    first, most, ratios = None, runs * bool(is_in_doubt.any()), np.zeros(0)
    if fewest:
        at = int(np.any([sure[sign] for sign in SIGNS[side]], axis=(0, 1)).argmax())
        first = FirstBreak(None, at, found.measured[at], found.limit[at])
    if statistics.ends_at_horizon:
        exact, last = _breaks_of_runs(finals, limit[:, -1:], side, rounding[-1]), len(rounding) - 1
        if exact.first and (first is None or first.column == last):
            first = exact.first._replace(column=last)
        fewest, ratios = max(fewest, exact.fewest), exact.ratios
        most = runs if is_in_doubt[:-1].any() else fewest
    # The tightness of a share of runs can be read only from single runs.
    ratios = ratios if is_share else found.ratios
    return Breaks(runs, fewest, most, found.measured, found.limit, ratios, first)
