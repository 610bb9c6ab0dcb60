"""Judging bounds on a result's runs: whether each applies, its test, and whether it is vacuous."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxbandits.theory.bound import Bound, Holds, Side, evaluate, over_runs
from jaxbandits.theory.case import Case, is_family
from jaxbandits.theory.conjectures import extreme_cases
from jaxbandits.theory.ranges import is_censored, transient_of
from jaxbandits.verdicts.breaks import BreakTest
from jaxbandits.verdicts.censoring import scale_of, unstopped
from jaxbandits.verdicts.limits import MOST_RUNS
from jaxbandits.verdicts.means import MeanTest
from jaxbandits.verdicts.rare import Event, TiltedTest
from jaxbandits.verdicts.samples import (
    CaseRuns,
    NewRuns,
    Player,
    Sample,
    Sampled,
    Significance,
    Status,
)
from jaxbandits.verdicts.scales import Scale, Variable, first_useful_horizon, worst_gap
from jaxbandits.verdicts.settling import Outlook, for_later_looks
from jaxbandits.verdicts.verdict import Verdict, Verdicts, concluded, place

# It is asked again for each new batch of a family's instances. None if the claim is silent there.
BoundOn = Callable[[Case], Bound | None]
_RARE = 1e-4  # for a delta below it, `settle` plays tilted runs


class _Inapplicable(Exception):
    """Its one argument is the reason."""


def judge_all(
    claims: Sequence[tuple[CaseRuns, Variable, BoundOn]],
    significance: Significance,
    rounds: np.ndarray | None = None,
    preconditions: bool = True,
) -> Verdicts:
    """A verdict on each bound, about a variable of some runs. Together they share the level."""
    bounds = [bound_on(runs.case) for runs, _, bound_on in claims]
    tested = [x for x in bounds if x and x.holds != "always" and not (preconditions and x.unmet)]
    significance = significance._replace(tests=max(len(tested), 1))
    tests = [
        BoundTest(*claim, bound, significance, preconditions).begun(rounds)
        for claim, bound in zip(claims, bounds, strict=True)
        if bound
    ]
    return Verdicts(test.verdict() for test in tests)


def tally(
    sample: Sample,
    limit: np.ndarray | float,
    holds: Holds,
    side: Side,
    significance: Significance,
    scale: Scale,
    delta: float | None = None,
) -> MeanTest | BreakTest:
    """The test of numbers against a limit: one number, one for each round, or for each run too."""
    if (limit := np.atleast_2d(limit)).shape[1] != len(sample.rounds):
        limit = np.broadcast_to(limit, (len(limit), len(sample.rounds)))
    if np.isnan(sample.values).any() or np.isnan(limit).any():
        raise FloatingPointError("a bound cannot be tested on a NaN")
    if holds == "expectation":
        return MeanTest.of(sample, limit, side, significance, scale)
    return BreakTest.of(sample, limit, side, significance, scale, delta)


@dataclasses.dataclass(frozen=True)
class BoundTest:
    """One bound on one case.

    Attributes:
        limit: The bound at `rounds`: one row, or one for each of the result's own runs.
        found: What the runs have shown, or the reason why the bound does not apply to them.
        is_vacuous: Whether always playing the worst action would meet it.
        own_runs: How many the result has. No fewer confirm the bound, if they are played again.
        tilted: The last search for a break among tilted runs.
    """

    source: CaseRuns
    variable: Variable
    bound_on: BoundOn
    bound: Bound
    significance: Significance
    preconditions: bool
    rounds: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    limit: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    found: MeanTest | BreakTest | str = ""
    own_runs: int = 0
    is_vacuous: bool = False
    tilted: TiltedTest | None = None

    def begun(self, rounds: np.ndarray | None) -> "BoundTest":
        """With the result's own runs, at every recorded round or at those among `rounds`."""
        case = self.source.case
        # What a run that stops has shown so far is only a part of what it shows by the horizon.
        is_final = is_censored(case, self.variable.name)
        if is_final or not self.bound.every_round:
            rounds = np.intersect1d(case.horizon, case.horizon if rounds is None else rounds)
        try:
            self._check_preconditions(self.bound)
            if is_final and rounds is not None and not len(rounds):
                raise _Inapplicable(
                    f"A run's {self.variable.name!r} may rise until it stops, so a bound on that "
                    "is tested at the horizon alone, which rounds leaves out."
                )
            sample = self.source.sample(self.variable.name, rounds)
            if all(np.isnan(column).any() for column in sample.rows.T):
                raise _Inapplicable(f"This cell kept no {self.variable.name} at those rounds.")
            test = dataclasses.replace(self, rounds=sample.rounds)
            limit = test._limit(self.bound)
            found = test._tally(self.source, sample, limit, self.significance)
        except _Inapplicable as reason:
            return dataclasses.replace(self, found=str(reason))
        limits = [(case, limit), *test._limits_at_extremes()]
        for _, rows in limits[1:] if isinstance(found, MeanTest) else ():
            found = found.reaching(rows)  # type: ignore[union-attr]
        is_vacuous = all(test._is_vacuous_on(*x, found) for x in limits)
        return dataclasses.replace(
            test, limit=limit, found=found, own_runs=found.runs, is_vacuous=is_vacuous
        )

    @property
    def sources(self) -> tuple[CaseRuns]:
        return (self.source,)

    @property
    def side(self) -> Side:
        return self.bound.side

    @property
    def runs(self) -> int:
        """Those that count. Runs whose breaks were not counted must be played again."""
        is_counted = not isinstance(self.found, BreakTest) or self.found.is_counted
        return self.found.runs if is_counted and not isinstance(self.found, str) else 0

    @property
    def outlook(self) -> Outlook:
        if self._unstopped and self.status(MOST_RUNS) == "inconclusive":
            # A rare run may still break it, if any run stops, or among tilted ones.
            may_show = self._unstopped < self.runs or (self.is_rare and not self.tilted)
            return "refute" if may_show and isinstance(self.found, BreakTest) else "nothing"
        if isinstance(self.found, MeanTest):
            return self.found.outlook
        return (
            "nothing" if isinstance(self.found, str) or self.found.is_lost_in_rounding else "settle"
        )

    def next_run(self, case: Case) -> int:
        return self.runs

    def plus(self, new: NewRuns) -> "BoundTest":
        if isinstance(self.found, str):
            return self
        try:
            limit = self._limit_on(new.case) if is_family(new.case) else self.limit
            sample = new.sample(self.variable.name, self.rounds)
            is_light = isinstance(self.found, MeanTest) and self.found.scale.is_light
            later = self._tally(new, sample, limit, for_later_looks(self.significance, is_light))
        except _Inapplicable as reason:
            return dataclasses.replace(self, found=f"{reason} That fails in further runs.")
        found = self.found.merged(later) if self.runs else later  # type: ignore[arg-type]
        return dataclasses.replace(self, found=found)

    def with_tilted_runs(self, player: Player, max_runs: int | None, budget: float) -> "BoundTest":
        case, delta, earlier = self.source.case, self.bound.delta, self.tilted
        if delta is None or not self.is_rare or self.status() != "inconclusive":
            return self
        limit_on = self._limit_on if is_family(case) else lambda _: self.limit
        event = Event(self.variable.name, self.rounds, limit_on, self.bound.side)
        most = max_runs or int(budget / player.share(case))
        try:
            runs = player.play_tilted(case, event, earlier.runs.next_run if earlier else 0, most)
        except _Inapplicable as reason:
            return dataclasses.replace(self, found=f"{reason} That fails in further runs.")
        if runs is None:
            return self
        # Plain runs have half of the level, and each search takes half of what is left.
        level = (
            earlier.level if earlier else self.significance.level / self.significance.tests / 2
        ) / 2
        return dataclasses.replace(self, tilted=TiltedTest(runs, delta, level))

    def status(self, runs: int | None = None) -> Status:
        if isinstance(self.found, str):
            return "inapplicable"
        return self._qualified(self.found.status(runs), runs)

    def _qualified(self, status: Status, runs: int | None = None) -> Status:
        """The status of `found`, in the light of what that does not know."""
        if isinstance(self.found, str):
            return status
        if self.tilted and self.tilted.refutes:
            return "violated"
        if status == "consistent" and (runs or self.found.runs) < self.own_runs:
            status = "inconclusive"
        if self._unstopped and isinstance(self.found, MeanTest):
            is_sure = (status, self.side) in (("violated", "upper"), ("consistent", "lower"))
            status = status if is_sure else "inconclusive"
        return "vacuous" if status in ("consistent", "inconclusive") and self.is_vacuous else status

    def constant(self) -> tuple[float, float] | None:
        ends = None if isinstance(self.found, str) else self.found.constant()
        if ends is not None and self._unstopped:
            ends = ends[0], np.inf
        if ends is None or self.tilted is None or self.bound.side != "upper":
            return ends
        return max(ends[0], self.tilted.multiple_refuted), ends[1]

    def verdict(self) -> Verdict:
        bound, found, case = self.bound, self.found, self.source.case
        if isinstance(found, str):
            verdict = Verdict("inapplicable", bound.holds, found)
        else:
            verdict = self._with_tilted_evidence(found.verdict())
        status = self._qualified(verdict.status)
        evidence, start = self._why_vacuous() if status == "vacuous" else (verdict.evidence, None)
        if not self.preconditions and bound.unmet:
            evidence += f" Its preconditions were ignored: it needs {' and '.join(bound.unmet)}."
        named = {
            "status": status,
            "bound": bound,
            "variable": self.variable.name,
            "cell": case.name,
            "useful_from": start,
        }
        verdict = dataclasses.replace(verdict, evidence=evidence, **named)  # type: ignore[arg-type]
        return concluded(verdict, self, found.scale if isinstance(found, MeanTest) else None)

    @property
    def _unstopped(self) -> int:
        return 0 if isinstance(self.found, str) else self.found.scale.unstopped

    @property
    def is_rare(self) -> bool:
        """Whether plain runs would be slow to refute it, and tilted ones may be had."""
        is_stochastic = bool(over_runs(np.all, self.source.case.truth.get("subgaussian", False)))
        return is_stochastic and (self.bound.delta or 1) < _RARE

    def _with_tilted_evidence(self, verdict: Verdict) -> Verdict:
        if (tilted := self.tilted) is None:
            if not (self.is_rare and verdict.status == "inconclusive"):
                return verdict
            hint = " Settling may refute it far sooner, by tilted runs."
            return dataclasses.replace(verdict, evidence=verdict.evidence + hint)
        parts = (verdict.evidence, tilted.evidence)[:: -1 if tilted.refutes else 1]
        verdict = dataclasses.replace(verdict, evidence=" ".join(parts))
        if not tilted.refutes or verdict.interval is None:
            return verdict
        low, high = verdict.interval
        tightness = tilted.tightness if self.bound.side == "upper" and verdict.tightness else None
        interval = max(low, tilted.low), max(high, tilted.low)
        return dataclasses.replace(
            verdict, tightness=tightness, interval=interval, _rare_run=tilted.runs.typical
        )

    def _check_preconditions(self, bound: Bound) -> None:
        if self.preconditions and bound.unmet:
            raise _Inapplicable(f"It needs {' and '.join(bound.unmet)}.")

    def _limit(self, bound: Bound) -> np.ndarray:
        limit = evaluate(bound.formula, self.rounds).T
        undefined = ~np.isfinite(limit) if bound.holds == "expectation" else np.isnan(limit)
        if not undefined.any():
            return limit
        if bound.unmet:
            raise _Inapplicable("Its formula has no value here.")
        first, name = self.rounds[undefined.any(axis=0)][0], self.source.case.name
        raise ValueError(f"the bound {bound.name!r} is not finite at round {first} of {name}")

    def _limit_on(self, case: Case) -> np.ndarray:
        """For the instances of a family that some further runs drew."""
        if (bound := self.bound_on(case)) is None:
            raise _Inapplicable("It needs an instance that the theorem speaks of.")
        if bound is self.bound and len(self.limit) > 1:
            raise ValueError(
                f"the Bound {bound.name!r} has a value for each of the result's runs, and none for "
                "further ones: give check_bound a function, or declare it with @theorem"
            )
        self._check_preconditions(bound)
        return self._limit(bound)

    def _tally(
        self, runs: Sampled, sample: Sample, limit: np.ndarray, significance: Significance
    ) -> MeanTest | BreakTest:
        bound, asked = self.bound, self.variable
        variable = asked.tested_on(runs.case) if bound.holds == "expectation" else asked
        tested = sample if variable is asked else runs.sample(variable.name, self.rounds)
        is_final = is_censored(runs.case, variable.name)
        is_cut = unstopped(runs, variable, self.rounds) if is_final else None
        scale = scale_of(runs, variable, tested, is_cut)
        if is_cut is not None and variable.name == "samples" and asked.within is None:
            # A low horizon must not decide it alone. If all runs stop, any higher gives the same.
            scale = scale._replace(highest=np.maximum(scale.highest, 2 * limit.max()))
        if self.is_rare:  # tilted runs may refute it too, so they share the level
            significance = significance._replace(tests=2 * significance.tests)
        found = tally(tested, limit, bound.holds, bound.side, significance, scale, bound.delta)
        if is_cut is not None and isinstance(found, BreakTest):
            return found.censored(tested.values, limit, is_cut)
        return found if variable is asked else found._replace(shown=sample.moments)  # type: ignore[call-arg]

    def _limits_at_extremes(self) -> Iterator[tuple[Case, np.ndarray]]:
        """For a family's rarest instances, wherever the bound speaks of them and has a value."""
        for case in extreme_cases(self.source.case):
            with (
                contextlib.suppress(ValueError, ArithmeticError, _Inapplicable),
                np.errstate(all="ignore"),
            ):
                if bound := self.bound_on(case):
                    self._check_preconditions(bound)
                    yield case, self._limit(bound)

    def _is_vacuous_on(self, case: Case, limit: np.ndarray, found: MeanTest | BreakTest) -> bool:
        """Whether each instance would meet its bound though it lost its largest gap every round."""
        if self.bound.side != "upper" or np.isinf(worst_gap(case, self.variable.name)):
            return False
        most = self.rounds * np.asarray(case.truth["max_gap"]).reshape(-1, 1)
        if self.variable.name == "regret" and "state_reach" in case.truth:
            # Noise can take a run anywhere, and the mean a little way past the gaps.
            most = most + (transient_of(case) if isinstance(found, MeanTest) else np.inf)
        elif np.isinf(found.scale.highest).any():  # the gap that was declared does not hold
            return False
        return bool(((limit > 0) & (limit >= most)).all())

    def _why_vacuous(self) -> tuple[str, int | None]:
        """The evidence, and the horizon from which the bound would say something."""
        case, t = self.source.case, self.rounds[-1]
        gap = worst_gap(case, self.variable.name)
        evidence = (
            f"The bound is {self.limit[:, -1].mean():,.6g} at {place(t)}, where always "
            f"playing the worst action loses at most {t * gap:,.6g}."
        )
        if start := first_useful_horizon(self.bound, gap, case.horizon, len(self.limit)):
            evidence += f" It would say something from a horizon of {start:.3g}."
        return evidence, start
