"""The tests of single runs: that every run meets a bound, or that all but a share of them do."""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side, Values
from jaxbandits.verdicts.closeness import excess, tightest, tightness
from jaxbandits.verdicts.limits import SHARE, Moments, evidence_above, share_limits
from jaxbandits.verdicts.samples import Sample, Significance, Statistics, Status
from jaxbandits.verdicts.scales import Scale
from jaxbandits.verdicts.verdict import Verdict, counted, place

_RATIO_BITS = 9  # kept of each tightness once batches are merged, so that memory stays flat
_Finding = tuple[str, float | None, tuple[float, float] | None]  # evidence, tightness and interval


class FirstBreak(NamedTuple):
    run: int | None  # statistics do not say which
    column: int
    value: float
    limit: float


class Breaks(NamedTuple):
    """Between `fewest` and `most` of the runs break the bound by more than rounding.

    Attributes:
        measured, limit: At each round, those of the run that is nearest to breaking it.
        ratios, counts: The runs' tightnesses where they come closest, in order, and how many
            runs have each. Statistics give only the quantiles' tightnesses, with shares for counts.
    """

    runs: int
    fewest: int
    most: int
    measured: np.ndarray
    limit: np.ndarray
    ratios: np.ndarray
    counts: np.ndarray
    first: FirstBreak | None

    def merged(self, later: "Breaks", side: Side) -> "Breaks":
        is_nearer = excess(later.measured, later.limit, side) > excess(
            self.measured, self.limit, side
        )
        nearest = np.where(is_nearer, [later.measured, later.limit], [self.measured, self.limit])
        first = self.first
        if later.first and (first is None or later.first.column < first.column):
            first = later.first._replace(run=self.runs + (later.first.run or 0))
        exact = np.r_[self.ratios, later.ratios]
        fraction, exponent = np.frexp(exact)
        rounded = np.ldexp(np.round(fraction * 2**_RATIO_BITS), exponent - _RATIO_BITS)
        if len(exact):  # the extremes are reported, so they stay exact
            rounded = np.clip(rounded, exact.min(), exact.max())
            rounded[[exact.argmin(), exact.argmax()]] = exact.min(), exact.max()
        ratios, places = np.unique(rounded, return_inverse=True)
        counts = np.bincount(places, np.r_[self.counts, later.counts])
        totals = self.runs + later.runs, self.fewest + later.fewest, self.most + later.most
        return Breaks(*totals, *nearest, ratios, counts, first)  # type: ignore[call-arg]


class BreakTest(NamedTuple):
    """A bound that holds with probability 1 - `delta`, or with no `delta` on every run.

    A run fails if it breaks the bound at any round. `undecided` counts those that the horizon cut
    short, and that may or may not fail once they stop.
    """

    rounds: np.ndarray
    breaks: Breaks
    side: Side
    significance: Significance
    scale: Scale
    delta: float | None
    undecided: int = 0

    @classmethod
    def of(
        cls,
        sample: Sample,
        limit: np.ndarray,
        side: Side,
        significance: Significance,
        scale: Scale,
        delta: float | None,
    ) -> "BreakTest":
        rounds, values, statistics = sample
        if statistics is None:
            breaks = _breaks_of_runs(values, limit, side, scale.rounding)
        else:
            breaks = _breaks_of_statistics(statistics, values, limit, side, scale)
        return cls(rounds, breaks, side, significance, scale, delta)

    def censored(self, values: np.ndarray, limit: np.ndarray, is_cut: np.ndarray) -> "BreakTest":
        """The test of those `values`, of which the ones that are cut short may yet rise."""
        sure = (
            np.where(is_cut & (values < limit), limit, values) if self.side != "upper" else values
        )
        breaks = _breaks_of_runs(sure, limit, self.side, self.scale.rounding)
        is_open = values < limit if self.side == "lower" else values <= limit + self.scale.rounding
        return self._replace(breaks=breaks, undecided=int((is_cut & is_open).sum()))

    @property
    def runs(self) -> int:
        return self.breaks.runs

    @property
    def is_counted(self) -> bool:
        """Statistics of the curves may leave it open how many runs fail."""
        return self.breaks.fewest == self.breaks.most

    @property
    def is_lost_in_rounding(self) -> bool:
        size = np.abs(self.breaks.limit).max()
        return bool(self._excused > self.significance.margin * size + self.scale.negligible)

    def merged(self, later: "BreakTest") -> "BreakTest":
        breaks = self.breaks.merged(later.breaks, self.side)
        scale, undecided = self.scale.widened(later.scale), self.undecided + later.undecided
        return later._replace(breaks=breaks, scale=scale, undecided=undecided)

    def status(self, runs: int | None = None) -> Status:
        status = self._status_of_counts(runs or self.runs)
        return "inconclusive" if status == "consistent" and self.is_lost_in_rounding else status

    def constant(self) -> tuple[float, float] | None:
        """A multiple of the bound is broken by the runs whose tightness is past that factor."""
        breaks, is_upper = self.breaks, self.side == "upper"
        if self.side == "equal" or not len(breaks.ratios) or (breaks.limit <= 0).any():
            return None
        step = 1 if is_upper else -1
        ratios = np.maximum(breaks.ratios[::-step], 0)  # the nearest to a break first
        safe, unsafe = (np.inf, 0.0)[::step]
        if self.delta is None:
            return (float(ratios[0]), safe)[::step]  # type: ignore[return-value]
        if not self.is_counted or breaks.counts.sum() < breaks.runs:
            return None
        counts, (level, _, tests) = breaks.counts[::-step], self.significance
        reaching, passing = counts.cumsum() / self.runs, (counts.cumsum() - counts) / self.runs
        refuted = ratios[_against(reaching, self.runs, self.delta) >= np.log(tests / level)]
        confirmed = ratios[_in_favour(passing, self.runs, self.delta) >= -np.log(level)]
        low, high = (np.r_[refuted, unsafe][0], np.r_[safe, confirmed][-1])[::step]
        return float(low * (1 - 2.0 ** (1 - _RATIO_BITS))), float(
            high * (1 + 2.0 ** (1 - _RATIO_BITS))
        )

    def verdict(self) -> Verdict:
        breaks, status = self.breaks, self.status()
        found = self._on_every_run() if self.delta is None else self._with_probability(self.delta)
        evidence, ratio, interval = found
        if status != self._status_of_counts(self.runs):
            evidence = (
                f"A run is {self._excused:,.6g} past the bound, which rounding alone could "
                "explain: use dtype='float64', or a shorter horizon."
            )
        elif status == "inconclusive" and not self.is_counted:
            evidence += " Only statistics of the curves were kept: settle() counts the runs anew."
        if self.undecided:
            evidence += f" {self.scale.remark}"
        run, column = breaks.first[:2] if breaks.first else (None, None)
        return Verdict(
            status,
            "always" if self.delta is None else "probability",
            evidence,
            ratio,
            interval,
            rounds=self.rounds,
            measured=breaks.measured,
            limit=breaks.limit,
            run=run,
            round=None if column is None else self.rounds[column].item(),
            runs=self.runs,
        )

    @property
    def _excused(self) -> float:
        """The largest break that is put down to rounding."""
        beyond = excess(self.breaks.measured, self.breaks.limit, self.side)
        return float(np.where(beyond <= self.scale.rounding, beyond, 0).max())

    def _status_of_counts(self, runs: int) -> Status:
        fewest, most = (
            self.breaks.fewest / self.runs,
            (self.breaks.most + self.undecided) / self.runs,
        )
        if self.delta is None:
            return "violated" if fewest else "inconclusive" if most else "consistent"
        allowed = self.delta * (1 + self.significance.margin)
        evidence = _evidence(fewest, most, runs, float(self.delta), float(allowed))
        return self.significance.status(*evidence)

    def _on_every_run(self) -> _Finding:
        breaks, rounds = self.breaks, self.rounds
        is_whole = np.issubdtype(rounds.dtype, np.integer)
        seen = (
            f"{len(rounds):,} of {rounds[-1]:,} rounds" if is_whole else f"{len(rounds):,} points"
        )
        if breaks.first:
            run, at, value, limit = breaks.first
            who = "A run" if run is None else f"Run {run}"
            evidence = f"{who} has {value:,.6g} at {place(rounds[at])}, against {limit:,.6g}."
        elif self.undecided:
            evidence = "No run has broken it yet."
        elif breaks.most:
            evidence = "Some run may break its own bound before the horizon."
        else:
            unseen = share_limits(0, breaks.runs, float(self.significance.level))[1]
            evidence = (
                f"It held in {counted(breaks.runs, 'run')}, at {seen}. A break in a share of up to "
                f"{unseen:.2g} of runs could have been missed."
            )
        if not len(breaks.ratios):
            return evidence, None, None
        ends = float(breaks.ratios[0]), float(breaks.ratios[-1])
        return evidence, ends[self.side != "lower"], ends

    def _with_probability(self, delta: float) -> _Finding:
        breaks, (level, _, tests) = self.breaks, self.significance
        low = share_limits(breaks.fewest, breaks.runs, float(level / tests))[0]
        high = share_limits(breaks.most + self.undecided, breaks.runs, float(level))[1]
        evidence = (
            f"{'At least ' * (not self.is_counted)}{breaks.fewest:,} of "
            f"{counted(breaks.runs, 'run')} fail, so the share that would is from {low:.3g} to "
            f"{high:.3g}, against {delta:.3g}."
        )
        ratio = None
        if len(breaks.ratios):
            rank = (delta if self.side == "lower" else 1 - delta) * breaks.counts.sum()
            ratio = breaks.ratios[breaks.counts.cumsum().searchsorted(rank)]
            ratio = float(ratio if math.isfinite(ratio) else np.nan_to_num(ratio))
        return evidence, ratio, (low, high)


def _against(share: Values, runs: int, delta: float) -> np.ndarray:
    return evidence_above(Moments.of_share(share, runs), SHARE, delta)


def _in_favour(share: Values, runs: int, allowed: float) -> np.ndarray:
    return evidence_above(Moments.of_share(share, runs).negated(), SHARE.negated(), -allowed)


@functools.lru_cache(maxsize=1024)  # the cells of a sweep have few counts between them
def _evidence(
    fewest: float, most: float, runs: int, delta: float, allowed: float
) -> tuple[float, float]:
    return float(_against(fewest, runs, delta)), float(_in_favour(most, runs, allowed))


def _nearest(values: np.ndarray, limit: np.ndarray, side: Side) -> tuple[np.ndarray, np.ndarray]:
    """At each round, the value and the limit of the run that is nearest to breaking it."""
    if len(limit) == 1 and side != "equal" and np.isfinite(limit).all():  # as most are
        return values.max(axis=0) if side == "upper" else values.min(axis=0), limit[0].copy()
    beyond = np.nan_to_num(excess(values, limit, side))
    places = beyond.argmax(axis=0), np.arange(values.shape[1])
    return values[places], np.broadcast_to(limit, values.shape)[places]


def _breaks_of_runs(values: np.ndarray, limit: np.ndarray, side: Side, rounding: Values) -> Breaks:
    """`values` has the shape (runs, rounds), and `limit` has one such row, or one for each run."""
    limit, failed, first = np.atleast_2d(limit), 0, None
    measured, bound = _nearest(values, limit, side)
    if (is_broken := excess(measured, bound, side) > rounding).any():
        broken, column = excess(values, limit, side) > rounding, int(is_broken.argmax())
        run, failed = int(broken[:, column].argmax()), int(broken.any(axis=1).sum())
        first = FirstBreak(run, column, values[run, column], limit[run % len(limit), column])
    ratios = tightest(tightness(values, limit), side, axis=1)
    tally = np.unique(ratios[~np.isnan(ratios)], return_counts=True)
    return Breaks(len(values), failed, failed, measured, bound, *tally, first)


def _breaks_of_statistics(
    statistics: Statistics,
    finals: np.ndarray,
    limit: np.ndarray,
    side: Side,
    scale: Scale,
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
    first, most = None, runs * bool(is_in_doubt.any())
    if fewest:
        at = int(np.any([sure[sign] for sign in SIGNS[side]], axis=(0, 1)).argmax())
        first = FirstBreak(None, at, found.measured[at], found.limit[at])
    if statistics.ends_at_horizon:
        exact, last = _breaks_of_runs(finals, limit[:, -1:], side, rounding[-1]), len(rounding) - 1
        if exact.first and (first is None or first.column == last):
            first = exact.first._replace(column=last)
        fewest = max(fewest, exact.fewest)
        most = runs if is_in_doubt[:-1].any() else fewest
    ratios = tightest(tightness(quantiles, lowest if side == "lower" else highest), side, axis=1)
    shares, is_known = np.diff(statistics.below, prepend=0) / (runs + 1), ~np.isnan(ratios)
    tally = ratios[is_known], np.maximum(shares, 0)[is_known]
    return Breaks(runs, fewest, most, found.measured, found.limit, *tally, first)
