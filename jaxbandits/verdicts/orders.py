"""The test of an order of growth: the slope of the mean against a size, in logarithms."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.limits import MOST_RUNS, Moments, mean_limits
from jaxbandits.verdicts.rivals import Estimate, Finals
from jaxbandits.verdicts.samples import CaseRuns, NewRuns, Player, Significance, Status
from jaxbandits.verdicts.scales import Scale, Variable
from jaxbandits.verdicts.settling import Outlook, for_later_looks
from jaxbandits.verdicts.verdict import Verdict, concluded

_ROUNDING = 1e-9  # of an exponent


class Growth:
    """The means at some sizes, and the least-squares slope of their logarithms.

    Attributes:
        others: The sizes along other axes, a column for each, whose slopes are fitted with it.
        shown, tested, scale: Those of the estimates, side by side.
        deviation: That of the runs' first-order effects on the slope, until more runs are added.
    """

    def __init__(self, sizes: np.ndarray, estimates: list[Estimate], others: np.ndarray) -> None:
        self.sizes, self._estimates, self.others = sizes, estimates, others
        self.shown, self.tested, self.scale = Estimate.side_by_side(estimates)
        self.deviation: float | None = None

    @classmethod
    def of(
        cls,
        sizes: np.ndarray,
        finals: Sequence[Finals],
        name: str,
        others: np.ndarray | None = None,
    ) -> "Growth":
        values = np.column_stack([x.values for x in finals])
        if not np.isfinite(values).all() or not (values.mean(axis=0) > 0).all():
            means = values.mean(axis=0) if np.isfinite(values).all() else "not all finite"
            raise ValueError(f"an exponent needs positive means, but those of {name} are {means}")
        others = np.ones((len(sizes), 0)) if others is None else others
        growth = cls(sizes, [x.estimate for x in finals], others)
        growth.deviation = float(np.std(values / growth.shown.mean @ growth.weights))
        return growth

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Those of the means' logarithms, in the slope."""
        logs = np.log(np.column_stack([self.sizes, self.others]))
        return np.linalg.pinv(logs - logs.mean(axis=0))[0]

    @property
    def runs(self) -> int:
        return int(np.min(self.tested.runs))

    @property
    def slope(self) -> float:
        return float(np.log(np.maximum(self.shown.mean, 1e-300)) @ self.weights)

    def plus(self, places: list[int], finals: Finals) -> "Growth":
        """With more runs at those sizes."""
        estimates = enumerate(self._estimates)
        merged = [x.merged(finals.estimate) if i in places else x for i, x in estimates]
        return Growth(self.sizes, merged, self.others)

    def limits(self, level: float, runs: int | None = None) -> tuple[float, float]:
        """The flattest and the steepest slope that the means' limits allow, each at `level`."""
        x, weights = self.tested._replace(runs=runs) if runs else self.tested, self.weights
        if self.scale.is_light:
            return self._by_student(x, level)
        is_used = np.abs(weights) > _ROUNDING
        ends = np.maximum(mean_limits(x, self.scale, level / is_used.sum()), 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.log(ends[:, is_used]) * weights[is_used]
            low, high = terms.min(axis=0).sum(), terms.max(axis=0).sum()
        return (-np.inf, np.inf) if np.isnan([low, high]).any() else (float(low), float(high))

    def _by_student(self, x: Moments, level: float) -> tuple[float, float]:
        """The delta method. There are no limits if a mean cannot be told from 0."""
        if not (3 * x.sem <= x.mean).all():
            return -np.inf, np.inf
        at_most = np.abs(self.weights) @ (np.sqrt(x.variance) / x.mean)
        deviation, slope = (
            at_most if self.deviation is None else self.deviation,
            np.array(self.slope),
        )
        of_slope = Moments(np.min(x.runs), slope, np.square(deviation), slope, slope)
        low, high = mean_limits(of_slope, Scale(is_light=True), level)
        return float(low), float(high)


@dataclasses.dataclass(frozen=True)
class OrderTest:
    """Whether the mean grows faster, or for "lower" slower, than `order` at the same sizes.

    `sources` has the runs at each size, and `axis` names what the sizes are of. If the order is a
    sum, `terms` has the exponents of its flattest and steepest terms.
    """

    growth: Growth
    order: np.ndarray
    side: Side
    slack: float
    significance: Significance
    sources: Sequence[CaseRuns]
    variable: Variable
    axis: str
    cell: str
    terms: tuple[float, float] = (np.inf, -np.inf)

    def of_sum(self, flattest: float | None, steepest: float | None) -> "OrderTest":
        terms = np.inf if flattest is None else flattest, -np.inf if steepest is None else steepest
        return dataclasses.replace(self, terms=terms)

    @property
    def is_rare(self) -> bool:
        return False

    @property
    def rounds(self) -> np.ndarray:
        return np.array([source.case.horizon for source in self.sources])

    @property
    def runs(self) -> int:
        return self.growth.runs

    @property
    def outlook(self) -> Outlook:
        """A slope needs both limits of a mean, whichever way it is tested."""
        is_stuck = self.growth.scale.is_lacking and self.status(MOST_RUNS) == "inconclusive"
        return "nothing" if is_stuck or self._is_between_terms else "settle"

    def next_run(self, case: Case) -> int:
        return int(np.asarray(self.growth.tested.runs)[self._places(case)[0]])

    def plus(self, new: NewRuns) -> "OrderTest":
        growth = self.growth.plus(self._places(new.origin), Finals.of(new, self.variable))
        return dataclasses.replace(self, growth=growth)

    def with_tilted_runs(self, player: Player, max_runs: int | None, budget: float) -> "OrderTest":
        return self

    def status(self, runs: int | None = None) -> Status:
        refuting, confirming = self._levels
        if self._overshoots(refuting, runs, self._flattest)[0] > self.slack + _ROUNDING:
            return "violated"
        overshoot = self._overshoots(confirming, runs, self._claimed)[1]
        is_ruled_out = overshoot < self.slack + self.significance.margin
        return "consistent" if is_ruled_out else "inconclusive"

    def constant(self) -> tuple[float, float] | None:
        """That by which the order bounds the mean at all of these sizes."""
        if self.side == "equal":
            return None
        tested, scale = self.growth.tested, self.growth.scale
        # One end is that of the extreme among many means, and the other needs each to pass.
        levels = (self._levels[0] / len(self.order), self._levels[1])[:: SIGNS[self.side][0]]
        low, high = (mean_limits(tested, scale, x)[i] / self.order for i, x in enumerate(levels))
        end = np.max if self.side == "upper" else np.min
        return max(float(end(low)), 0.0), float(end(high))

    def verdict(self) -> Verdict:
        growth, claimed, slack, status = self.growth, self._claimed, self.slack, self.status()
        slope, (low, high) = growth.slope, growth.limits(self._levels[0])
        evidence = (
            f"The fitted exponent of {self.axis} is {slope:.3f} ({low:.3f} to {high:.3f}), "
            f"against {claimed:.3f} over these sizes, with a slack of {slack:g}."
        )
        if 1 in SIGNS[self.side] and self._steepest > claimed + 5e-4:
            evidence += f" The order is a sum, whose steepest term has {self._steepest:.3f}."
        if self._is_between_terms:
            evidence += (
                f" The order is a sum, whose flattest term has {self._flattest:.3f}, and its "
                "terms may have other constants: test each alone."
            )
        for sign in SIGNS[self.side] if status == "consistent" else ():
            end = self._steepest if sign > 0 else claimed
            short, past = (slope - low, high - slope)[::sign]
            reach = max(min(short, self.significance.margin - past), 0)
            evidence += (
                f" So any power {'up' if sign > 0 else 'down'} to {end + sign * slack:.3f} "
                f"would have passed, or {end + sign * (slack + reach):.3f} with these runs' "
                "error."
            )
        claimed = self._steepest if self.side == "upper" else claimed
        means, ratio = growth.shown.mean, slope / claimed if claimed > _ROUNDING else None
        limit = self.order * means[0] / self.order[0]
        found = Verdict(status, "order", evidence, ratio, (low, high), growth.sizes, means, limit)
        named = dataclasses.replace(found, variable=self.variable.name, cell=self.cell)
        return concluded(named, self, growth.scale)

    @property
    def _claimed(self) -> float:
        return float(np.log(self.order) @ self.growth.weights)

    @property
    def _steepest(self) -> float:
        """A claim with no constant gives none to its terms, so any of them may be the largest."""
        return max(self._claimed, self.terms[1])

    @property
    def _flattest(self) -> float:
        return min(self._claimed, self.terms[0])

    @property
    def _is_between_terms(self) -> bool:
        """Whether it grows too slowly to confirm a lower claim, and too fast ever to refute it."""
        low, high = np.add(self.growth.limits(self._levels[0]), self.slack)
        is_short = high < self._claimed and low > self._flattest
        return is_short and self.side != "upper" and self.status() == "inconclusive"

    @property
    def _levels(self) -> tuple[float, float]:
        """Those at which it is refuted, and confirmed."""
        is_later = self.growth.deviation is None
        level, _, tests = for_later_looks(
            self.significance, is_later and self.growth.scale.is_light
        )
        return level / tests / len(SIGNS[self.side]), level

    def _overshoots(self, level: float, runs: int | None, floor: float) -> np.ndarray:
        """The least and the most by which the true exponent is past the claim."""
        ends, claims = np.array(self.growth.limits(level, runs)), {1: self._steepest, -1: floor}
        return np.max([sign * (ends[::sign] - claims[sign]) for sign in SIGNS[self.side]], axis=0)

    def _places(self, case: Case) -> list[int]:
        """A case that does not have the axis stands at every size."""
        return [i for i, source in enumerate(self.sources) if source.case is case]
