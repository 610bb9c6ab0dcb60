"""Means at the horizon: their intervals, and which of them are surely behind the lowest.

All cases meet the same noise, so they are compared run by run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.verdicts.censoring import scale_of, unstopped
from jaxbandits.verdicts.limits import Moments, evidence_above, mean_limits, runs_needed
from jaxbandits.verdicts.samples import Sampled
from jaxbandits.verdicts.scales import Scale, Variable


class Estimate(NamedTuple):
    """One mean: the moments of its variable, and those that give its limits, with their scale."""

    shown: Moments
    tested: Moments
    scale: Scale

    @classmethod
    def of(cls, runs: Sampled, variable: Variable, round: int) -> "Estimate":
        stand_in = variable.tested_on(runs.case)
        tested = runs.sample(stand_in.name, [round])
        moments = tested.moments
        shown = moments if stand_in is variable else runs.sample(variable.name, [round]).moments
        is_cut = unstopped(runs, stand_in, tested.rounds)
        return cls(shown, moments, scale_of(runs, stand_in, tested, is_cut))

    @classmethod
    def side_by_side(cls, parts: Sequence["Estimate"]) -> "Estimate":
        shown, tested, scales = zip(*parts, strict=True)
        return cls(
            Moments.side_by_side(shown), Moments.side_by_side(tested), Scale.side_by_side(scales)
        )

    def merged(self, later: "Estimate") -> "Estimate":
        shown, tested = self.shown.merged(later.shown), self.tested.merged(later.tested)
        return Estimate(shown, tested, self.scale.widened(later.scale))


class Finals(NamedTuple):
    """Each run's value at the horizon: of a variable, and of what gives the limits on its mean.

    Attributes:
        is_cut: Whether the horizon cut each run short. None if that cannot matter.
        is_negated: Whether the values are, so that those of such runs could only fall.
    """

    values: np.ndarray
    tested: np.ndarray
    scale: Scale
    is_cut: np.ndarray | None = None
    is_negated: bool = False

    @classmethod
    def of(cls, runs: Sampled, variable: Variable) -> "Finals":
        stand_in = variable.tested_on(runs.case)
        shown, tested = (runs.sample(x.name, [runs.case.horizon]) for x in (variable, stand_in))
        is_cut = unstopped(runs, stand_in, tested.rounds)
        ends = shown.values[:, 0].astype(float), tested.values[:, 0].astype(float)
        scale = scale_of(runs, stand_in, tested, is_cut)
        return cls(*ends, scale, None if is_cut is None else is_cut[:, 0])

    @property
    def estimate(self) -> Estimate:
        shown, is_own = Moments.of(self.values), np.array_equal(self.values, self.tested)
        return Estimate(shown, shown if is_own else Moments.of(self.tested), self.scale)

    @property
    def flattering_runs(self) -> int:
        """How many the horizon may have kept low."""
        return 0 if self.is_negated else self.scale.unstopped

    @property
    def rank(self) -> tuple[int, float]:
        """The least leads. A mean that the horizon has kept low counts for nothing."""
        return self.flattering_runs, float(self.values.mean())

    def rows(self, chosen: slice) -> "Finals":
        part = self._replace(values=self.values[chosen], tested=self.tested[chosen])
        return part if self.is_cut is None else part._cut_in([self.is_cut[chosen]])

    def joined(self, later: "Finals") -> "Finals":
        values, tested = np.r_[self.values, later.values], np.r_[self.tested, later.tested]
        is_cut = None if self.is_cut is None else np.r_[self.is_cut, later.is_cut]
        return Finals(values, tested, self.scale.widened(later.scale), is_cut, self.is_negated)

    def negated(self) -> "Finals":
        scale = self.scale.negated()
        return Finals(-self.values, -self.tested, scale, self.is_cut, not self.is_negated)

    @classmethod
    def averaged(cls, parts: Sequence["Finals"]) -> "Finals":
        """Run by run, over several cases."""
        values, tested, scales, cuts, signs = zip(*parts, strict=True)
        scale = Scale.side_by_side(scales).mapped(np.mean)
        means = np.mean(values, axis=0), np.mean(tested, axis=0)
        return cls(*means, scale, is_negated=signs[0])._cut_in(cuts)

    @np.errstate(invalid="ignore")  # a metric may be infinite
    def minus(self, other: "Finals") -> "Finals":
        scale = self.scale.minus(other.scale)
        if other is self:
            scale = Scale(0.0, 0.0, is_light=scale.is_light)
        gaps = Finals(self.values - other.values, self.tested - other.tested, scale)
        return gaps._cut_in([self.is_cut, other.is_cut]) if scale.unstopped else gaps

    def _cut_in(self, cuts: Sequence[np.ndarray | None]) -> "Finals":
        """A run counts once, whichever of those flags it. Some of many runs share their doubt."""
        if not (flags := [x for x in cuts if x is not None]):
            return self
        is_cut = np.logical_or.reduce(flags)
        count = max(int(is_cut.sum()), min(self.scale.unstopped, 1))
        return self._replace(scale=self.scale._replace(unstopped=count), is_cut=is_cut)


def intervals(estimates: Sequence[Estimate], coverage: float) -> dict[str, np.ndarray]:
    """The columns of a table: each mean, its standard error, and the ends of its interval."""
    shown, tested, scale = Estimate.side_by_side(estimates)
    low, high = mean_limits(tested, scale, (1 - coverage) / 2)
    # A noisy mean may lie outside the limits that its stand-in gives.
    low, high = np.fmin(low, shown.mean), np.fmax(high, shown.mean)
    return {"mean": shown.mean, "sem": shown.sem, "low": low, "high": high}


class Standings:
    """Rivals on the same runs, each against the one with the lowest mean.

    Attributes:
        leader: That one's place.
    """

    def __init__(self, rivals: Sequence[Finals], level: float) -> None:
        """Each comparison wrongly puts a rival behind with a chance of at most `level`."""
        self.leader = min(range(len(rivals)), key=lambda i: rivals[i].rank)
        leads = [x.minus(rivals[self.leader]).estimate for x in rivals]
        _, self._lead, self._scale = Estimate.side_by_side(leads)
        self._level = level

    def is_behind(self, runs: np.ndarray | None = None) -> np.ndarray:
        """Whether each is surely worse than the leader, or would be after that many runs."""
        lead = self._lead if runs is None else self._lead._replace(runs=runs)
        evidence = evidence_above(lead, self._scale, self._scale.rounding)
        is_infinitely_worse = np.isposinf(lead.mean)
        return (evidence >= -np.log(self._level)) | is_infinitely_worse

    def runs_needed(self) -> np.ndarray:
        """To tell each from the leader, and the leader from all. NaN where that is done."""
        is_open = ~self.is_behind()
        is_open[self.leader] = False
        needed = np.full(len(is_open), np.nan)
        if is_open.any():
            needed[is_open] = runs_needed(self.is_behind, int(np.max(self._lead.runs)))[is_open]
            needed[self.leader] = needed[is_open].max()
        return needed

    def greatest_advantage(self) -> np.ndarray:
        """By how much each may yet be better than the leader."""
        return np.maximum(-mean_limits(self._lead, self._scale, self._level)[0], 0)
