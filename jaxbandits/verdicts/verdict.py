"""The verdict that a test reaches.

"Violated" and "consistent" each need evidence, and each is wrong with a chance of at most the
level. Where neither has it, the verdict is "inconclusive".
"""

import dataclasses
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from jaxbandits.theory.bound import IN_WORDS, Bound, evaluate
from jaxbandits.theory.case import is_family
from jaxbandits.verdicts import settling
from jaxbandits.verdicts.closeness import closeness
from jaxbandits.verdicts.limits import runs_needed
from jaxbandits.verdicts.rare import RareRun
from jaxbandits.verdicts.samples import CaseRuns, Status
from jaxbandits.verdicts.scales import Scale

if TYPE_CHECKING:
    import pandas as pd

STATUSES = get_args(Status)  # the most severe first


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The outcome of one test. An experiment can refute a bound, and never proves one.

    Attributes:
        status: "violated", if the runs refute the bound; "consistent", if they rule out that it is
            broken by more than the margin; "inconclusive", if they do neither; "vacuous", if it is
            nowhere better than always playing the worst action; or "inapplicable", if a
            precondition fails.
        holds: "always", "expectation", "probability" or "order".
        evidence: The reason for the status, and what the test could have seen, in words.
        tightness: The measured value over the bound, where they come closest. It is None if the
            bound is nowhere positive. For "order" it is the ratio of the exponents.
        interval: A confidence interval for the tightness, or with "probability" for the share of
            runs that fail, or with "order" for the exponent. With "always", the runs' range.
        rounds: The rounds looked at, or with "order" the swept values.
        measured, limit: At each of those, the measured value and the bound.
        run, round: Where a bound first broke, or where a mean came closest.
        useful_from: The horizon from which a vacuous bound would not be, where that is known.
        bound: The theorem or conjecture, with its source and preconditions.
        variable: What was measured.
        cell: The cell of the sweep, by name.
        cells: If several cells were tested, the verdict on each. This one is the most severe.
        runs_needed: About how many runs in all would settle an inconclusive verdict, if more can.
        runs: How many it rests on. After `settle`, that is more than the result holds.
    """

    status: Status
    holds: str
    evidence: str
    tightness: float | None = None
    interval: tuple[float, float] | None = None
    rounds: np.ndarray = field(default_factory=lambda: np.zeros(0))
    measured: np.ndarray = field(default_factory=lambda: np.zeros(0))
    limit: np.ndarray = field(default_factory=lambda: np.zeros(0))
    run: int | None = None
    round: int | None = None
    useful_from: int | None = None
    bound: Bound | None = None
    variable: str = ""
    cell: str = ""
    cells: "Verdicts" = field(default_factory=lambda: Verdicts())
    runs_needed: int | None = None
    runs: int = 0
    _test: settling.Test | None = None
    _rare_run: RareRun | None = None  # a tilted run that breaks the bound, if no plain one has

    @property
    def constant(self) -> tuple[float, float] | None:
        """An interval for the least C with which C times the bound holds, in all cells and rounds.

        For a lower bound it is the greatest C. Each end is wrong with a chance of at most the
        level. With "always", the runs show only one end. For an order, C times it bounds the mean
        at the sizes played. It is None for an equality, and for a bound that is not positive.
        """
        if not self.cells:
            return self._test.constant() if self._test else None
        found = [x.constant for x in self.cells if x.runs]
        if not found or None in found:
            return None
        low, high = (np.min if self._test and self._test.side == "lower" else np.max)(found, axis=0)  # type: ignore[arg-type]
        return float(low), float(high)

    def settle(
        self,
        *,
        max_runs: int | None = None,
        original: tuple[object, object] | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        probes: Mapping[str, object] | None = None,
    ) -> "Verdict":
        """Play further runs of the cells that are inconclusive, until the verdict is settled.

        The new runs go on from the result's, with its seed. Only what the test needs is kept of
        them, and the result does not change. Ctrl-C returns the verdict so far.

        Where `delta` is below 1e-4, it first tries to refute the bound with tilted runs, as
        `tail` plays them: up to `max_runs` more. Only plain runs confirm.

        Args:
            max_runs: The most runs that a cell may have in all. By default the call plays about
                10**10 rounds of a small problem, and less as a run's state grows.
            original: For a result that was loaded, `(env, policy)`, as for `Result.replay`.
            executor: As for `simulate`.
            progress: As for `simulate`.
            probes: For a result that was loaded, its probes.

        Examples:
            >>> import jaxbandits as jb
            >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
            >>> result = jb.simulate(env, jb.ExploreThenCommit(16), horizon=1000, runs=16)
            >>> verdict = jb.check_bound(result, lambda t: 25, holds="expectation")
            >>> verdict.status, verdict.settle().status
            ('inconclusive', 'consistent')
        """
        options = {"original": original, "executor": executor, "progress": progress}
        if self.status == "violated":  # whatever the other cells would show
            return self
        return _settled([self], max_runs, ends_at_violation=True, probes=probes, **options)[0]

    def replay(
        self,
        *,
        until: int | None = None,
        original: tuple[object, object] | None = None,
        probes: Mapping[str, object] | None = None,
    ) -> Any:
        """The `Replay` of the run that broke the bound, or else of the one that came closest.

        It may be a tilted run that `settle` found, which also shows its "noise" and its "tilt".
        For a mean, it is that of the result's own runs which lies farthest on the wrong side at
        `round`. The arguments are those of `Result.replay`.
        """
        if self._test is None or self.holds == "order":
            raise ValueError("this verdict speaks of no single run: choose one with result.replay")
        [runs] = self._test.sources
        run = (self._rare_run or self._closest_run(runs)) if self.run is None else self.run
        return runs.replay(run, until, original, probes)

    def _closest_run(self, runs: CaseRuns) -> int:
        if self.bound is None or not len(self.rounds):
            raise ValueError(f"this verdict tested no run. {self.evidence}")
        if self.holds != "expectation" and self.round is not None:
            raise ValueError(
                f"only statistics were kept of round {self.round:,}, which do not say which run "
                "broke the bound: simulate with keep='runs'"
            )
        sample = runs.sample(self.variable, self.rounds if self.round is None else [self.round])
        rounds = sample.rounds if sample.statistics is None else [runs.case.horizon]
        limit = evaluate(self.bound.formula, rounds).T
        return int(closeness(sample.values, limit, self.bound.side).max(axis=1).argmax())

    def __repr__(self) -> str:
        subject = ", ".join(filter(None, [self.bound.name if self.bound else "", self.cell]))
        tightness = "" if self.tightness is None else f", tightness {self.tightness:.3g}"
        advice = _how_to_settle(self.cells or [self]) if self.status == "inconclusive" else ""
        return f"{subject}{': ' * bool(subject)}{self.status}{tightness}. {self.evidence}{advice}"

    def _repr_html_(self) -> str:
        return (self.cells or Verdicts([self]))._repr_html_()


class Verdicts(tuple[Verdict, ...]):
    """A tuple of verdicts that prints one to a line."""

    @property
    def status(self) -> Status:
        """The most severe: "violated", "inconclusive", "consistent", "vacuous", "inapplicable"."""
        return most_severe(self).status if self else "inapplicable"

    def settle(
        self,
        *,
        max_runs: int | None = None,
        original: tuple[object, object] | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        probes: Mapping[str, object] | None = None,
    ) -> "Verdicts":
        """Settle each one, as `Verdict.settle` does. Verdicts on one cell share its runs."""
        options = {"original": original, "executor": executor, "progress": progress}
        return _settled(self, max_runs, ends_at_violation=False, probes=probes, **options)

    def table(self) -> "pd.DataFrame":
        """A row for each verdict."""
        import pandas as pd

        columns = ["cell", "variable", "bound", "holds", "status", "tightness", "runs", "evidence"]
        rows = [
            vars(v) | {"bound": v.bound and v.bound.name, "holds": IN_WORDS[v.holds]} for v in self
        ]
        return pd.DataFrame(rows, columns=columns).astype({"tightness": float})

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "No known bound speaks of these policies here."

    def _repr_html_(self) -> str:
        from jaxbandits.io.writing import html_table

        if not self:
            return f"<p>{self!r}</p>"
        advice = _how_to_settle(self)
        return html_table(self.table()) + (f"<p>{advice}</p>" if advice else "")


def most_severe(verdicts: Iterable[Verdict]) -> Verdict:
    def rank(verdict: Verdict) -> tuple[int, float]:
        is_lower = verdict.bound is not None and verdict.bound.side == "lower"
        # Runs with no mean, as some are infinite, must not pass behind the cells that have one.
        status = (
            "inconclusive" if verdict.status == "inapplicable" and verdict.runs else verdict.status
        )
        return STATUSES.index(status), (verdict.tightness or 0) * (1 if is_lower else -1)

    return min(verdicts, key=rank)


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """The most severe, which holds them all as its cells."""
    cells = Verdicts(verdicts)
    return dataclasses.replace(most_severe(cells), cells=cells)


def concluded(verdict: Verdict, test: settling.Test, scale: Scale | None) -> Verdict:
    """With its test, what its limits on a mean rest on, and the runs that would settle it."""
    cases, remarks, needed = [source.case for source in test.sources], [], None
    if scale and verdict.status not in ("vacuous", "inapplicable"):
        if scale.is_light or verdict.status == "inconclusive":
            remarks.append(scale.remark)
        if np.any(scale.offset):
            remarks.append(
                "The limits come from the steady-state regret, whose mean is within "
                f"{np.max(scale.offset):.3g} of this one."
            )
        if not scale.is_light and any(map(is_family, cases)):
            remarks.append("It speaks of instances within the extremes of those that were drawn.")
    if any(case.truth.get("policy_is_told_norm") for case in cases):
        remarks.append("The policy was told each run's own norm of theta, which no learner knows.")
    if verdict.status == "inconclusive" and test.runs:
        estimate = runs_needed(lambda runs: test.status(int(runs)) != "inconclusive", test.runs)
        if np.isfinite(estimate):
            needed = int(estimate)
            remarks.append(f"About {needed:,} runs would settle it.")
    evidence, runs = " ".join(filter(None, [verdict.evidence, *remarks])), verdict.runs or test.runs
    return dataclasses.replace(
        verdict, evidence=evidence, runs_needed=needed, runs=runs, _test=test
    )


def _settled(verdicts: Iterable[Verdict], max_runs: int | None, **options: Any) -> Verdicts:
    verdicts = list(verdicts)
    cells = [cell for verdict in verdicts for cell in verdict.cells or [verdict]]
    before = {x: x._test for x in cells if x._test and x.status == "inconclusive"}
    after, _ = settling.settle([*before.values()], max_runs, **options)
    changed = {x: new.verdict() for x, new in zip(before, after, strict=True) if new is not x._test}
    return Verdicts(
        overall(changed.get(cell, cell) for cell in x.cells) if x.cells else changed.get(x, x)
        for x in verdicts
    )


def _how_to_settle(verdicts: Iterable[Verdict]) -> str:
    needs = [(x._test, x.runs_needed) for x in verdicts if x._test and x.runs_needed]
    return f" {settling.how_to_settle(needs)}" if needs else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def place(round: np.number) -> str:
    return f"round {round:,}" if isinstance(round, np.integer) else f"{round:.3g}"
