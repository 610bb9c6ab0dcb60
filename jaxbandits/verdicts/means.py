"""The test of a bound in expectation, at each of some rounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side, Values
from jaxbandits.verdicts.closeness import tightness
from jaxbandits.verdicts.limits import MOST_RUNS, Moments, evidence_above, lower_limit, pooled
from jaxbandits.verdicts.samples import Sample, Significance, Status
from jaxbandits.verdicts.scales import Scale
from jaxbandits.verdicts.settling import Outlook
from jaxbandits.verdicts.verdict import Verdict, counted, place

_OCTAVES, _BISECTIONS = 40, 32  # a constant is looked for from 2^-40 to 2^40
_DISCOUNT = 3  # standard errors, so that noise alone does not make a round the tightest


class MeanTest(NamedTuple):
    """Each array has an entry for each round.

    Attributes:
        values, limits: The moments of the runs, and of their bounds, which differ in a family.
        excess: Those of each run less its own bound. The claim is about their mean.
        shown: Those of the variable that was asked about, if `values` only stand in for it.
    """

    rounds: np.ndarray
    values: Moments
    limits: Moments
    excess: Moments
    shown: Moments
    side: Side
    significance: Significance
    scale: Scale

    @classmethod
    def of(
        cls, sample: Sample, limit: np.ndarray, side: Side, significance: Significance, scale: Scale
    ) -> "MeanTest":
        """`limit` has one row, or one for each run."""
        # With a round's runs side by side, NumPy sums them pairwise, which loses less.
        sample = sample._replace(values=np.asfortranarray(sample.values))
        values = sample.moments
        limits = Moments.of(limit)._replace(runs=values.runs)
        if sample.statistics is None and len(limit) > 1:
            excess = Moments.of(sample.values - limit)
        else:  # the worst pairing of runs with bounds, which is exact if there is one bound
            variance = (np.sqrt(values.variance) + np.sqrt(limits.variance)) ** 2
            ends = values.least - limits.greatest, values.greatest - limits.least
            excess = Moments(values.runs, values.mean - limits.mean, variance, *ends)
        return cls(sample.rounds, values, limits, excess, values, side, significance, scale)

    @property
    def runs(self) -> int:
        return int(self.values.runs)

    def merged(self, later: "MeanTest") -> "MeanTest":
        parts = "values", "limits", "excess", "shown"
        moments = {name: getattr(self, name).merged(getattr(later, name)) for name in parts}
        return later._replace(**moments, scale=self.scale.widened(later.scale))

    def reaching(self, limit: np.ndarray) -> "MeanTest":
        """Allowing for instances whose bounds are those rows, though none was played."""
        least = np.minimum(self.limits.least, limit.min(axis=0))
        greatest = np.maximum(self.limits.greatest, limit.max(axis=0))
        return self._replace(limits=self.limits._replace(least=least, greatest=greatest))

    def status(self, runs: int | None = None) -> Status:
        if self._is_infinite.any():
            return "inapplicable"
        test = self._replace(excess=self.excess._replace(runs=runs or self.runs))
        against = pooled(test._against(), self.scale) if self._may_be_refuted else -np.inf
        return self.significance.status(against, test._in_favour(self._tolerance).min())

    @property
    def outlook(self) -> Outlook:
        if not self._scale_of_excess.is_lacking or self.status(MOST_RUNS) != "inconclusive":
            return "settle"
        ends = [self._past(sign)[1].lowest for sign in SIGNS[self.side]]
        return "refute" if any(np.isfinite(x).any() for x in ends) else "nothing"

    def constant(self) -> tuple[float, float] | None:
        """The factors that the same test can neither refute nor, with no margin, confirm."""
        bound = self.limits
        if self.side == "equal" or (bound.least < 0).any() or not bound.greatest.any():
            return None
        if self._is_infinite.any():
            return None

        def status(factor: float) -> Status:
            test = self._times(factor)
            against, in_favour = test._against(), test._in_favour(self.scale.rounding)
            return self.significance.status(pooled(against, self.scale), in_favour.min())

        small, large = ("violated", "consistent")[:: SIGNS[self.side][0]]
        return _edge(lambda c: status(c) == small)[0], _edge(lambda c: status(c) != large)[1]

    def verdict(self) -> Verdict:
        rounds, status, significance = self.rounds, self.status(), self.significance
        if status == "inapplicable":
            first = place(rounds[self._is_infinite][0])
            reason = f"A run is infinite at {first}, so there is no mean to test."
            return Verdict(status, "expectation", reason, runs=self.runs)
        level = significance.level / significance.tests / len(rounds) / len(SIGNS[self.side])
        limit, measured, at = self.limits.mean, self.shown.mean, self._tightest(status, level)
        low, high = (limit[at] + x for x in self._limits_at(at, level))
        evidence = (
            f"At {place(rounds[at])} the mean of {counted(self.runs, 'run')} is "
            f"{measured[at]:,.6g} ({low:,.6g} to {high:,.6g}), against {limit[at]:,.6g}."
        )
        if status != "violated":
            evidence += self._what_may_be_hidden()
        elif low <= limit[at] <= high:
            evidence += " The rounds together refute it."
        ratio, *interval = tightness(np.array([measured[at], low, high]), limit[at]).tolist()
        return Verdict(
            status,
            "expectation",
            evidence,
            ratio if limit[at] > 0 else None,
            tuple(interval) if limit[at] > 0 else None,
            rounds,
            measured,
            limit,
            round=rounds[at].item(),
            runs=self.runs,
        )

    @property
    def _is_infinite(self) -> np.ndarray:
        return np.isinf(self.values.least) | np.isinf(self.values.greatest)

    @property
    def _may_be_refuted(self) -> bool:
        """No bet against the bound gains unless some mean is past it."""
        is_inside = ((sign * self.excess.mean <= 0).all() for sign in SIGNS[self.side])
        return self.scale.is_light or not all(is_inside)

    @property
    def _tolerance(self) -> Values:
        rounding = np.minimum(self.scale.rounding, self.scale.negligible)
        return self.significance.margin * np.abs(self.limits.mean).max() + rounding

    @property
    def _scale_of_excess(self) -> Scale:
        return self.scale.minus(Scale(self.limits.least, self.limits.greatest))

    def _past(self, sign: int) -> tuple[Moments, Scale]:
        """How far the runs are past the bound in that direction."""
        excess, scale = self.excess, self._scale_of_excess
        return (excess, scale) if sign > 0 else (excess.negated(), scale.negated())

    def _against(self) -> np.ndarray:
        """The evidence that the mean is past the bound, by direction and round."""
        rounding = self.scale.rounding
        return np.array([evidence_above(*self._past(sign), rounding) for sign in SIGNS[self.side]])

    def _in_favour(self, tolerance: Values) -> np.ndarray:
        """The evidence that it is past it by no more than `tolerance`."""
        allowed = np.nextafter(tolerance, np.inf)  # a mean that is just that far is allowed too
        return np.array([evidence_above(*self._past(-x), -allowed) for x in SIGNS[self.side]])

    def _times(self, factor: float) -> "MeanTest":
        """The test of a multiple of the bound."""
        x, bound, excess, rest = self.values, self.limits, self.excess, 1 - factor
        variance = rest * x.variance + factor * (excess.variance - rest * bound.variance)
        shifts = rest * np.array([bound.least, bound.greatest])
        least = np.maximum(x.least - factor * bound.greatest, excess.least + shifts.min(axis=0))
        most = np.minimum(x.greatest - factor * bound.least, excess.greatest + shifts.max(axis=0))
        variance = np.where(bound.variance > 0, np.maximum(variance, 0), x.variance)
        excess = Moments(x.runs, x.mean - factor * bound.mean, variance, least, most)
        ends = {"least": factor * bound.least, "greatest": factor * bound.greatest}
        return self._replace(excess=excess, limits=bound._replace(**ends))

    def _limits_at(self, at: int, level: float) -> tuple[float, float]:
        """Those of the excess at one round."""
        excess, scale = self.excess.at(at), self._scale_of_excess.mapped(lambda x: x[at])
        # One search finds both, since the upper limit is the lower one of the mirror image.
        both = Moments.side_by_side([excess, excess.negated()])
        low, minus_high = lower_limit(both, Scale.side_by_side([scale, scale.negated()]), level)
        return float(low), -float(minus_high)

    def _tightest(self, status: Status, level: float) -> int:
        """The round to report: where the bound is surely broken by most, or else is nearest."""
        limit, is_positive = self.limits.mean, self.limits.mean > 0
        eligible = is_positive if is_positive.any() else ~is_positive
        if status == "violated":
            against = self._against().max(axis=0)
            eligible = against >= min(-np.log(level), against.max())
        past = np.max([sign * self.excess.mean for sign in SIGNS[self.side]], axis=0)
        past = past - _DISCOUNT * np.nan_to_num(self.excess.sem)
        return int(np.where(eligible, past / np.where(is_positive, limit, 1), -np.inf).argmax())

    def _what_may_be_hidden(self) -> str:
        level, size = self.significance.level, np.abs(self.limits.mean).max()
        if self._in_favour(0.0).min() >= -np.log(level):
            points = counted(len(self.rounds), "point")
            return f" The mean is clear of the bound at all {points} tested."
        # Of equal evidence, as where there is none, the last round has the most at stake.
        at = len(self.rounds) - 1 - int(self._in_favour(self._tolerance).min(axis=0)[::-1].argmin())
        low, high = self._limits_at(at, level)
        most = max(high if sign > 0 else -low for sign in SIGNS[self.side])
        if not 0 < most < np.inf:
            return ""
        share = f", or {most / size:.1%} of its largest value" if most < size else ""
        where = place(self.rounds[at])
        return f" At {where} the mean may yet be past the bound by {most:,.3g}{share}."


def _edge(holds: Callable[[float], bool]) -> tuple[float, float]:
    """Just before and after the factor at which something that holds of small factors stops."""
    before, after = -float(_OCTAVES), float(_OCTAVES)
    for _ in range(_BISECTIONS):
        middle = (before + after) / 2
        before, after = (middle, after) if holds(2**middle) else (before, middle)
    return 2**before if before > -_OCTAVES else 0.0, 2**after if after < _OCTAVES else np.inf
