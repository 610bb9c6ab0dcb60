"""The chance of a rare event from weighted runs: its estimate, its lower limit, and when to refuse.

Only sums are kept, so memory does not grow with the runs.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbandits.environments.tilted import Tilt
from jaxbandits.theory.bound import Side
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.closeness import closeness, excess
from jaxbandits.verdicts.limits import Moments, lower_limit
from jaxbandits.verdicts.scales import Scale, rounding_of

# With fewer effective runs, a standard error is itself too uncertain to be believed.
FEWEST_EFFECTIVE_RUNS = 50
# Weights of many sizes hint at heavier ones that were not met, so they need this many times their
# unevenness, up to an ample number. Runs that happen to miss those look both low and precise.
_RUNS_IF_UNEVEN, _AMPLE = 30, 200
POLICY = "the policy"
_SURELY_MET = 5  # what is expected in so many runs comes up in 99 experiments of 100
_STEEPEST = 1000  # a greater fall of the chance, from one threshold to the next, is a cliff
_STEEP = 10  # and one of this much is too steep for adapting to be sure of every way up


class Event(NamedTuple):
    """That a variable is past a limit at any of some rounds.

    Attributes:
        limit_on: For the case of some runs, the limit at those rounds: one row, or one for each.
        threshold: The limit, if it is a number for the last round. A run's *score* is then its
            value there, and otherwise its closeness to the bound.
    """

    variable: str
    rounds: np.ndarray
    limit_on: Callable[[Case], np.ndarray]
    side: Side = "upper"
    threshold: float | None = None

    @property
    def target(self) -> float:
        """The score above which it happens."""
        return 1.0 if self.threshold is None else self.threshold

    def judged(self, case: Case, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each run's score, whether it happens, and whether by twice what rounding is allowed.

        `values` has a column for each round.
        """
        limit = self.limit_on(case)
        # By the limit's own size, or a wild run would change the event for all in its batch.
        size = np.abs(limit).max(axis=0).astype(values.dtype)
        rounding = rounding_of(case, self.variable, self.rounds, size, size)
        past = excess(values, limit, self.side)
        happens, is_clear = (np.asarray((past > x * rounding).any(axis=1)) for x in (1, 2))
        if self.threshold is None:
            return closeness(values, limit, self.side).max(axis=1), happens, is_clear
        return values[:, -1].astype(float), happens, is_clear


class Sums(NamedTuple):
    """Of the weights of the runs in each of some events, their squares and roots, as logarithms."""

    runs: int
    first: np.ndarray
    second: np.ndarray
    roots: np.ndarray

    @classmethod
    def of(cls, log_weights: np.ndarray, reached: np.ndarray, events: int) -> "Sums":
        """For events that each lie inside the one before. A run is in the first `reached`."""
        top = np.full(events + 1, -np.inf)
        np.maximum.at(top, reached, log_weights)
        scaled = np.exp(log_weights - top[reached])

        def total(power: float) -> np.ndarray:
            with np.errstate(divide="ignore"):
                own = power * top + np.log(np.bincount(reached, scaled**power, events + 1))
            return np.logaddexp.accumulate(own[:0:-1])[::-1]

        return cls(len(log_weights), total(1), total(2), total(0.5))

    def merged(self, other: "Sums") -> "Sums":
        return Sums(self.runs + other.runs, *np.logaddexp(self[1:], other[1:]))

    @property
    def chance(self) -> np.ndarray:
        return np.exp(self.first) / self.runs

    @property
    def effective_runs(self) -> np.ndarray:
        return np.exp(2 * self.first - np.where(self.second > -np.inf, self.second, 0))

    @property
    def unevenness(self) -> np.ndarray:
        """The effective runs of the weights' roots, over those of the weights."""
        with np.errstate(invalid="ignore"):
            return np.fmax(np.exp(2 * self.roots - 3 * self.first + self.second), 1)

    @property
    def sem(self) -> np.ndarray:
        return self.chance * self._in_units_of_mean.sem

    def low(self, level: float) -> np.ndarray:
        """Betting needs only that a weight is never negative."""
        shares = lower_limit(self._in_units_of_mean, Scale(lowest=0.0), level)
        return np.minimum(self.chance * shares, 1)

    @property
    def _in_units_of_mean(self) -> Moments:
        variance = np.maximum(self.runs / np.maximum(self.effective_runs, 1) - 1, 0)
        ones = np.ones_like(variance)
        return Moments(self.runs, ones, variance, 0 * ones, np.inf * ones)


class RareRun(NamedTuple):
    """All that is needed to play one run again, and its last value, by which to check that."""

    run: int
    tilt: Tilt | None
    variable: str
    round: int
    value: float


@dataclasses.dataclass(frozen=True)
class RareRuns:
    """What runs that were played after all adapting showed of an event.

    Attributes:
        event: The sums for the event, and for it with twice the allowance for rounding.
        curve: Those for a score above each of `thresholds`.
        typical: A run in which it happens, drawn by its weight.
        unseen: The chance of ways for it to happen that scouts found, and these runs would miss.
        next_run: The first number that no stage has played.
        why_plain: The reason why no run was tilted, if none could be.
        other_luck: What else is random, and was not tilted, such as `POLICY`.
        is_swept: Whether scouts covered every round, or no way could have been missed.
        grain: How far rounding can move the mean of all rewards, in its standard errors.
        undecided: The chance that the horizon cuts a run short while it might yet happen.
    """

    event: Sums
    target: float
    thresholds: np.ndarray
    curve: Sums
    typical: RareRun | None
    next_run: int
    why_plain: str | None = None
    unseen: float = 0.0
    other_luck: tuple[str, ...] = ()
    is_swept: bool = True
    grain: float = 0.0
    undecided: float = 0.0

    @property
    def chance(self) -> float:
        return min(float(self.event.chance[0]), 1.0)

    @property
    def sem(self) -> float:
        return math.hypot(self.event.sem[0], self.unseen, self._rounding, self.undecided)

    @property
    def effective_runs(self) -> float:
        return float(self.event.effective_runs[0])

    def low(self, level: float) -> float:
        return float(self.event.low(level)[0]) * math.exp(-self._blur)

    @property
    def resolved(self) -> int:
        """How many thresholds are, from the lowest up to the first that too few runs carry."""
        return int(np.r_[self.curve.effective_runs >= FEWEST_EFFECTIVE_RUNS, False].argmin())

    @property
    def blind_spot(self) -> float | None:
        """The chance of a way that needs other luck and might not have come up, if that matters."""
        unmet = _SURELY_MET / self.event.runs
        return unmet if self.other_luck and unmet > self.sem else None

    @property
    def refusal(self) -> str | None:
        """Why the estimate is not to be believed, in words."""
        if self.undecided > math.hypot(self.event.sem[0], self.unseen, self._rounding):
            return (
                f"with a chance of about {self.undecided:.2g} the horizon cuts a run short, in "
                "which it may yet happen. Raise the horizon"
            )
        if self.typical is None:
            return f"it happened in none of {self.event.runs:,} runs"
        needed = np.clip(_RUNS_IF_UNEVEN * self.event.unevenness[0], FEWEST_EFFECTIVE_RUNS, _AMPLE)
        if self.effective_runs < needed:
            return (
                f"its weight rests on {self.effective_runs:,.0f} effective runs, and an estimate "
                f"needs {needed:,.0f}"
            )
        # A way that the tilts miss shows where plain runs run out, as a few heavy runs.
        if (gaps := self.thresholds[self.resolved :]).size and gaps[0] < self.target:
            return (
                f"a few heavy runs carry the chance of passing {gaps[0]:.4g}, on the way to it, so "
                "it may happen in ways that the tilts miss"
            )
        if self.sem > self.chance / math.sqrt(FEWEST_EFFECTIVE_RUNS):
            if self.undecided > max(self._rounding, self.unseen):
                return "the horizon cuts too many runs short. Raise the horizon"
            if self._rounding > self.unseen:
                return (
                    "rounding decides too many of the runs. Use float64, or numbers that are "
                    "smaller beside their noise"
                )
            return "it also happens by a burst of noise, in rounds that the tilts miss"
        if not self.is_swept and self._falls_by(_STEEP):
            return (
                "it comes all at once, and the budget is too small to look for it in every round. "
                "Raise budget, or use a variable that measures how near a run came"
            )
        # Nothing would lead up to a way that needs a rare draw, so nothing would have shown it.
        is_exposed = POLICY in self.other_luck and self.chance < (self.blind_spot or 0)
        if is_exposed and self._falls_by(_STEEPEST):
            return "it comes all at once, and rare draws of the policy may cause it too"
        return None if self.chance else "its chance is below the least floating-point number"

    def _falls_by(self, factor: float) -> bool:
        """Whether the chance does, from some threshold on the way to the next."""
        steps = np.log([1, *self.curve.chance[self.thresholds < self.target], self.chance or 1])
        return bool(np.diff(steps).min() < -np.log(factor))

    @property
    def _blur(self) -> float:
        """How far the rounding of rewards can move the logarithm of the chance."""
        return self.grain * math.sqrt(-2 * math.log(self.chance or 1))

    @property
    def _rounding(self) -> float:
        """The error in the chance that rounding can cause, and that its allowance can hide.

        A tie is rightly excused. Any other chance within the allowance is told by the fall over as
        far again, where there is no tie.
        """
        happens, is_clear = self.event.first
        fall = happens - is_clear if self.chance else 0
        return self.chance * math.expm1(min(fall + self._blur, 1))


@dataclasses.dataclass(frozen=True)
class TiltedTest:
    """Tilted runs against the claim that a bound breaks with a chance of at most `delta`."""

    runs: RareRuns
    delta: float
    level: float

    @functools.cached_property
    def low(self) -> float:
        return self.runs.low(self.level)

    @property
    def refutes(self) -> bool:
        return self.low > self.delta

    @property
    def multiple_refuted(self) -> float:
        """The greatest multiple of an upper bound that surely breaks more often than `delta`."""
        is_refuted = self.runs.curve.low(self.level) > self.delta
        return float(self.runs.thresholds[is_refuted].max(initial=self.refutes))

    @property
    def tightness(self) -> float:
        """The greatest that seems to."""
        return float(self.runs.thresholds[self.runs.curve.chance > self.delta].max(initial=1))

    @property
    def evidence(self) -> str:
        count = f"{self.runs.event.runs:,} tilted runs"
        if self.runs.typical is None:
            return f"It broke in none of {count}, which cannot confirm it."
        if self.refutes:
            return (
                f"By {count}, it breaks with a chance of at least {self.low:.3g}, against "
                f"{self.delta:.3g}. Plain runs alone say less:"
            )
        return f"By {count}, the share is at least {self.low:.3g}, which does not refute it."
