"""What a test is given, and the verdict that it reaches.

"Violated" and "consistent" each need evidence, and each is wrong with a chance of at most the
level. Where neither has it, the verdict is "inconclusive".
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, get_args

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.theory.bound import IN_WORDS, Bound, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.closeness import closeness
from jaxbandits.verdicts.limits import Moments

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["violated", "inconclusive", "consistent", "vacuous", "inapplicable"]
STATUSES = get_args(Status)  # the most severe first
_MOST_RUNS = 2**32


class Significance(NamedTuple):
    """What counts as evidence.

    Attributes:
        level: The chance of a wrong "violated" among all the tests, or of a wrong "consistent".
        margin: By how much a bound that is called consistent might still be broken.
        tests: How many are made together. A "violated" from any of them counts, so they share the
            level (Bonferroni). "Consistent" needs all of them, and so no such correction.
    """

    level: float
    margin: float = 0.1
    tests: int = 1


class Statistics(NamedTuple):
    """What was kept in place of every run's curve. Each array has a column for each round.

    Attributes:
        quantiles: A row for the least value, for each of some quantiles, and for the greatest.
        above, below: For each of those rows, how many runs are surely at or above it, or below.
        ends_at_horizon: Whether the last round is the horizon.
    """

    moments: Moments
    quantiles: np.ndarray
    above: np.ndarray
    below: np.ndarray
    ends_at_horizon: bool


class Sample(NamedTuple):
    """One variable of some runs. `values` has a row for each run, and a column for each round.

    Where only `statistics` were kept of those rounds, its one column is that of the horizon.
    """

    rounds: np.ndarray
    values: np.ndarray
    statistics: Statistics | None = None

    @property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value at each round, in the runs' own precision."""
        rows = self.values if self.statistics is None else self.statistics.quantiles
        rows = rows.astype(self.values.dtype, copy=False)
        return rows.min(axis=0), rows.max(axis=0)


class CaseRuns(Protocol):
    """The runs of one case, as tests and their verdicts reach them. A result implements it."""

    @property
    def case(self) -> Case: ...

    def sample(self, variable: str, rounds: ArrayLike | None) -> Sample:
        """What was kept of `variable`, at every recorded round or at those among `rounds`."""

    def number_of(self, row: int) -> int:
        """The number of the run in that row of a sample."""

    def replay(self, run: int, until: int | None, original: object, probes: object) -> Any:
        """Play a run again, as `Result.replay` does."""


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
    _runs: CaseRuns | None = None

    def replay(
        self,
        *,
        until: int | None = None,
        original: tuple[object, object] | None = None,
        probes: Mapping[str, object] | None = None,
    ) -> Any:
        """The `Replay` of the run that broke the bound, or else of the one that came closest.

        For a mean, it is the run that lies farthest on the wrong side at `round`. The arguments are
        those of `Result.replay`.
        """
        if self._runs is None:
            raise ValueError("this verdict speaks of no single run: choose one with result.replay")
        row = self._closest_run(self._runs) if self.run is None else self.run
        return self._runs.replay(self._runs.number_of(row), until, original, probes)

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
        return f"{subject}{': ' * bool(subject)}{self.status}{tightness}. {self.evidence}"

    def _repr_html_(self) -> str:
        return (self.cells or Verdicts([self]))._repr_html_()


class Verdicts(tuple[Verdict, ...]):
    """A tuple of verdicts that prints one to a line."""

    @property
    def status(self) -> Status:
        """The most severe: "violated", "inconclusive", "consistent", "vacuous", "inapplicable"."""
        return most_severe(self).status if self else "inapplicable"

    def table(self) -> "pd.DataFrame":
        """A row for each verdict."""
        import pandas as pd

        columns = ["cell", "variable", "bound", "holds", "status", "tightness", "evidence"]
        rows = [
            vars(v) | {"bound": v.bound and v.bound.name, "holds": IN_WORDS[v.holds]} for v in self
        ]
        return pd.DataFrame(rows, columns=columns).astype({"tightness": float})

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "No known bound speaks of these policies here."

    def _repr_html_(self) -> str:
        from jaxbandits.io.writing import html_table

        return html_table(self.table()) if self else f"<p>{self!r}</p>"


def most_severe(verdicts: Iterable[Verdict]) -> Verdict:
    def rank(verdict: Verdict) -> tuple[int, float]:
        is_lower = verdict.bound is not None and verdict.bound.side == "lower"
        return STATUSES.index(verdict.status), (verdict.tightness or 0) * (1 if is_lower else -1)

    return min(verdicts, key=rank)


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """The most severe, which holds them all as its cells."""
    cells = Verdicts(verdicts)
    return dataclasses.replace(most_severe(cells), cells=cells)


def status_of(is_violated: bool | np.bool_, is_ruled_out: bool | np.bool_) -> Status:
    return "violated" if is_violated else "consistent" if is_ruled_out else "inconclusive"


def with_runs_needed(verdict: Verdict, status_with: Callable[[int], Status], runs: int) -> Verdict:
    """Search upwards from `runs` for a number that settles it, if new runs resemble these."""
    if verdict.status != "inconclusive":
        return verdict
    too_few = runs - 1
    while status_with(runs) == "inconclusive":
        if runs > _MOST_RUNS:
            return verdict
        too_few, runs = runs, 4 * runs
    while runs - too_few > max(1, runs // 20):
        middle = (too_few + runs) // 2
        is_open = status_with(middle) == "inconclusive"
        too_few, runs = (middle, runs) if is_open else (too_few, middle)
    evidence = f"{verdict.evidence} About {runs:,} runs would settle it."
    return dataclasses.replace(verdict, evidence=evidence, runs_needed=runs)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def place(round: np.number) -> str:
    return f"round {round:,}" if isinstance(round, np.integer) else f"{round:.3g}"
