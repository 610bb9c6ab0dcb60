"""What a test is given: the runs that a result kept, more of them on demand, and what counts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.checks import check_level, nonnegative
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.limits import Moments
from jaxbandits.verdicts.rare import Event, RareRun, RareRuns

Status = Literal["violated", "inconclusive", "consistent", "vacuous", "inapplicable"]


class Significance(NamedTuple):
    """What counts as evidence.

    Attributes:
        level: The chance of a wrong "violated" among all the tests, or of a wrong "consistent".
        margin: By how much a bound that is called consistent might still be broken.
        tests: How many are made together. A "violated" from any of them counts, so they share the
            level. "Consistent" needs all of them, and so no such correction.
    """

    level: float
    margin: float = 0.1
    tests: int = 1

    @classmethod
    def checked(cls, level: float, margin: float) -> "Significance":
        check_level(level, is_coverage=False)
        for condition in nonnegative(margin=margin):
            condition.enforce()
        return cls(level, margin)

    def status(self, against: float, in_favour: float) -> Status:
        """From the evidence each way, as `limits.evidence_above` measures it."""
        if against >= np.log(self.tests / self.level):
            return "violated"
        return "consistent" if in_favour >= -np.log(self.level) else "inconclusive"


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
    def rows(self) -> np.ndarray:
        """The runs, or the quantiles that stand for them."""
        return self.values if self.statistics is None else self.statistics.quantiles

    @property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value at each round, in the runs' own precision."""
        rows = self.rows.astype(self.values.dtype, copy=False)
        return rows.min(axis=0), rows.max(axis=0)

    @property
    def moments(self) -> Moments:
        return Moments.of(self.values) if self.statistics is None else self.statistics.moments


class Sampled(Protocol):
    """Some runs of one case. In a family, `case` has the constants of just these."""

    @property
    def case(self) -> Case: ...

    def sample(self, variable: str, rounds: ArrayLike | None) -> Sample:
        """What was kept of `variable`, at every recorded round or at those among `rounds`."""


class NewRuns(NamedTuple):
    """A batch of runs that `settle` has played for the case `origin`."""

    origin: Case
    case: Case
    numbers: range
    rounds: np.ndarray
    outputs: Mapping[str, np.ndarray]

    def sample(self, variable: str, rounds: ArrayLike | None) -> Sample:
        is_wanted = np.isin(self.rounds, self.rounds if rounds is None else rounds)
        return Sample(self.rounds[is_wanted], self.outputs[variable][:, is_wanted])


class Cost(NamedTuple):
    """Of one run: its share of `settle`'s default budget, and the time, if that was measured."""

    share: float
    seconds: float | None


class Player(Protocol):
    """Plays further runs of some cases. The engine implements it."""

    def share(self, case: Case) -> float:
        """The `Cost.share` of one run."""

    def play(
        self, wanted: Sequence[tuple[Case, range]], expected: Callable[[], int]
    ) -> Iterator[NewRuns]:
        """Those runs, in order. For the progress bar, `expected` estimates the rounds to come."""

    def play_tilted(self, case: Case, event: Event, first_run: int, most: int) -> RareRuns | None:
        """Look for a rare event, in up to `most` tilted runs. None if the case has no such runs."""


class CaseRuns(Sampled, Protocol):
    """The runs of one case, as tests and their verdicts reach them. A result implements it."""

    @property
    def data(self) -> object:
        """The same object for all cases of one result."""

    @property
    def cost(self) -> Cost: ...

    def replay(
        self, run: int | RareRun, until: int | None, original: object, probes: object
    ) -> Any:
        """Play a run again, as `Result.replay` does."""

    def player(
        self, cases: Sequence[Case], rounds: np.ndarray, **options: object
    ) -> AbstractContextManager[Player]:
        """For cases of the same result. The options are those of `Verdict.settle`."""
