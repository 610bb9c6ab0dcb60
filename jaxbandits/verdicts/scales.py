"""What is known of a variable before any run is seen: its range, and its rounding error.

The narrower the range, the fewer runs a test needs. A bound is vacuous where it is no better than
always playing the worst action.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np

from jaxbandits.core.checks import one_of
from jaxbandits.theory.bound import Bound, Values, evaluate, over_runs
from jaxbandits.theory.case import Case
from jaxbandits.theory.conjectures import Within, check_within, ends_of
from jaxbandits.theory.ranges import INHERITED, REGRETS, STEADY, range_of, transient_of

Tails = Literal["any", "light"]
# Of a value itself, by its bytes: what a formula, or a matrix that is updated in place, may lose.
_RELATIVE = {4: 1e-5, 8: 1e-9}
_NEGLIGIBLE = 0.1  # of what one round can add
_FARTHEST_HORIZON = 1e18
_STEPS_AHEAD = 9  # of a bisection, for one instance: two calls then do all of it


class Scale(NamedTuple):
    """An array has an entry for each round.

    Attributes:
        lowest, highest: The range in which every run must lie.
        rounding: How far rounding can move a value.
        step: The most that one round adds to a regret. Far less than that is of no account.
        offset: How far the mean that is asked about may lie from that of the values tested.
        is_light: Whether the user vouches that no rare run matters.
        unstopped: How many runs the horizon cut short, if their values might yet have risen.
    """

    lowest: Values = -np.inf
    highest: Values = np.inf
    rounding: Values = 0.0
    step: Values = np.inf
    offset: Values = 0.0
    is_light: bool = False
    unstopped: int = 0

    @classmethod
    def side_by_side(cls, parts: Iterable["Scale"]) -> "Scale":
        """Each part is of one round."""
        columns = map(np.hstack, zip(*parts, strict=True))
        lowest, highest, rounding, step, offset, is_light, cut = columns
        return cls(lowest, highest, rounding, step, offset, bool(is_light.all()), int(cut.sum()))

    def mapped(self, change: Callable[[np.ndarray], Values]) -> "Scale":
        """With that done to each of its numbers, as arrays of one length."""
        lowest, highest, rounding, step, offset = map(change, np.broadcast_arrays(*self[:5]))
        return Scale(lowest, highest, rounding, step, offset, self.is_light, self.unstopped)

    @property
    def negligible(self) -> Values:
        return _NEGLIGIBLE * self.step

    def negated(self) -> "Scale":
        return self._replace(lowest=-self.highest, highest=-self.lowest)

    def minus(self, other: "Scale") -> "Scale":
        """That of the difference between two variables."""
        ends = self.lowest - other.highest, self.highest - other.lowest
        rounding, offset = self.rounding + other.rounding, self.offset + other.offset
        is_light, unstopped = (
            self.is_light and not other.unstopped,
            self.unstopped + other.unstopped,
        )
        return Scale(*ends, rounding, self.step, offset, is_light, unstopped)

    def widened(self, other: "Scale") -> "Scale":
        """One that serves the runs of both."""
        return self._replace(
            lowest=np.minimum(self.lowest, other.lowest),
            highest=np.maximum(self.highest, other.highest),
            rounding=np.maximum(self.rounding, other.rounding),
            offset=np.maximum(self.offset, other.offset),
            is_light=self.is_light and not other.unstopped,
            unstopped=self.unstopped + other.unstopped,
        )

    @property
    def is_unbounded(self) -> bool:
        """Whether a limit is infinite for want of an end of the range."""
        return not (self.is_light or np.isfinite(np.subtract(self.highest, self.lowest)).all())

    @property
    def is_lacking(self) -> bool:
        """Whether the limits stay apart however many runs there are."""
        return self.is_unbounded or bool(np.any(self.offset))

    @property
    def remark(self) -> str:
        """For limits that rest on the user's word, or that need it."""
        if self.unstopped:
            runs = f"{self.unstopped:,} run{'s' * (self.unstopped > 1)}"
            return f"The horizon cut {runs} short, so the values may yet rise: raise the horizon."
        if self.is_light:
            return "By Student's test, since tails='light' vouches that no rare run matters."
        advice = "An end of the range is unknown: give within=(low, high), or tails='light'."
        return advice * self.is_unbounded


@dataclasses.dataclass(frozen=True)
class Variable:
    """The arguments `variable`, `within` and `tails`: a name, and the user's word on it."""

    name: str
    within: Within | None = None
    tails: Tails = "any"

    def __post_init__(self) -> None:
        check_within(self.within)
        one_of("tails", self.tails, ("any", "light"))

    def tested_on(self, case: Case) -> "Variable":
        """The variable whose runs give the limits on this one's mean.

        A dynamical system's regret holds Gaussian noise, and so has no range. But its mean lies
        near that of the steady-state regret, which has one.
        """
        is_bare = self == Variable("regret")
        return _StandIn(STEADY) if is_bare and "state_reach" in case.truth else self

    def scale(self, case: Case, t: np.ndarray, least: np.ndarray, greatest: np.ndarray) -> Scale:
        """`least` and `greatest` are over the runs, at the rounds `t`, in their own precision."""
        rounding = rounding_of(case, self.name, t, least, greatest)
        lowest, highest = range_of(case, self.name, t)
        # An environment of your own may declare "max_gap" wrongly, which a run then shows.
        if (least < lowest - rounding).any() or (greatest > highest + rounding).any():
            lowest, highest = -np.full(len(t), np.inf), np.full(len(t), np.inf)
        if self.within is not None:
            low, high = ends_of(self.within, case, t)
            check_inside(case, self.name, t, least, greatest, low, high)
            lowest, highest = np.maximum(lowest, low), np.minimum(highest, high)
        step = worst_gap(case, self.name) or np.inf
        offset = transient_of(case) if isinstance(self, _StandIn) else 0.0
        return Scale(lowest, highest, rounding, step, offset, self.tails == "light")


class _StandIn(Variable):
    """The steady-state regret, where it is tested in place of the regret."""


def check_inside(
    case: Case,
    name: str,
    t: np.ndarray,
    least: np.ndarray,
    greatest: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Refuse runs that lie outside the range that the user gave."""
    rounding = rounding_of(case, name, t, least, greatest)
    is_below, is_above = least < low - rounding, greatest > high + rounding
    for at in np.flatnonzero(is_below | is_above):
        raise ValueError(
            f"{case.name}: within says that {name} lies from {low[at]:,.6g} to {high[at]:,.6g} at "
            f"round {t[at]:,}, but a run has {(least if is_below[at] else greatest)[at]:,.6g}"
        )


def rounding_of(
    case: Case, name: str, t: np.ndarray, least: np.ndarray, greatest: np.ndarray
) -> np.ndarray:
    dtype = np.dtype(np.float32 if least.dtype == np.float32 else np.float64)
    size = np.maximum(np.abs(least), np.abs(greatest)).astype(float)
    size = np.where(np.isfinite(size), size, 0)
    of_sum = _rounding_of_regret(case, t, size, dtype) if name in REGRETS else 0
    return _RELATIVE[dtype.itemsize] * size + of_sum


def worst_gap(case: Case, variable: str) -> float:
    """What the worst action adds to `variable` in a round, or infinity if it is not a regret."""
    is_known = variable in REGRETS and not case.truth.get(INHERITED)
    return float(over_runs(np.mean, case.truth.get("max_gap", np.inf))) if is_known else np.inf


def is_vacuous(value: Values, t: Values, gap: float) -> bool:
    """Whether a bound is vacuous at all of the rounds `t`, where it has the given values."""
    return bool(np.all((value > 0) & (value >= t * gap)))


def is_vacuous_at(bound: Bound, case: Case, variable: str, t: int) -> bool:
    return bound.side == "upper" and is_vacuous(bound.at([t])[0], t, worst_gap(case, variable))


def first_useful_horizon(bound: Bound, gap: float, horizon: int, instances: int) -> int | None:
    """The horizon, to three digits, from which a vacuous bound no longer is.

    It bisects the logarithm. A call of the formula costs as much as hundreds of values, so each
    call is given all the points at which the next several steps might look.
    """
    if (formula := bound.for_horizon) is None:
        return None
    low, high = float(horizon), _FARTHEST_HORIZON
    steps = math.ceil(math.log2(math.log(high / low) / math.log(1.0005)))
    while steps:
        ahead = min(steps, max(_STEPS_AHEAD - (instances - 1).bit_length(), 1))
        points = 2**ahead
        t = low * np.exp(np.arange(1.0, points + 1) * (math.log(high / low) / points))
        t[-1] = high
        values = evaluate(formula, t)
        values = values.mean(axis=1) if values.shape[1] > 1 else values[:, 0]
        is_still_vacuous = (values > 0) & (values >= t * gap)
        if high == _FARTHEST_HORIZON and is_still_vacuous[-1]:
            return None
        passed = 0
        while points := points // 2:
            passed += points if is_still_vacuous[passed + points - 1] else 0
        low, high, steps = t[passed - 1] if passed else low, t[passed], steps - ahead
    return math.ceil(high)


def _rounding_of_regret(case: Case, t: np.ndarray, size: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Each round's term is a rounded inner product, and then the terms are summed."""

    def truth(name: str) -> float:
        return float(over_runs(np.max, case.truth.get(name, 0)))

    epsilon = float(np.finfo(dtype).eps)
    reward = max(truth("max_gap"), truth("max_norm") * max(truth("theta_norm"), truth("cost_l2")))
    of_a_term = reward * min((4 + case.declared["dim"]) / 2 * epsilon, _RELATIVE[dtype.itemsize])
    gap = _least_gap(case)
    terms = np.minimum(t, size / (gap - of_a_term)) if gap > of_a_term else t
    # An adversarial regret is the difference of two large sums. Float32's sums are compensated.
    total = np.maximum(size, t * truth("cost"))
    return terms * of_a_term + epsilon * total * (2 if dtype == np.float32 else terms)


def _least_gap(case: Case) -> float:
    """Among listed arms, the best adds exactly 0, and any other at least this. Otherwise 0."""
    kind, given = case.environment["type"], case.environment.get("arguments", {})
    if kind != "StochasticLinear" or not isinstance(given.get("theta"), np.ndarray):
        return 0.0
    listed = given["actions"]["arguments"]
    if given["actions"]["type"] != "FiniteSet" or listed["available"] is not None:
        return 0.0
    arms = np.asarray(listed["arms"])
    means = arms @ given["theta"]
    best = means.argmax()
    others = means[(arms != arms[best]).any(axis=1)]
    return float(means[best] - others.max()) if len(others) else 0.0
