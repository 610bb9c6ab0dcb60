"""What a test of a bound found."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from jaxbandits.theory.bound import IN_WORDS, Bound

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["violated", "inconclusive", "consistent", "vacuous", "inapplicable"]
STATUSES = get_args(Status)  # the most telling first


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
        cells: If several cells were tested, the verdict on each. This one is the most telling.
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
    _replay: Callable[..., Any] | None = None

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
        if self._replay is None:
            raise ValueError("this verdict speaks of no single run: choose one with result.replay")
        return self._replay(until, original, probes)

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
        """The most telling: "violated", "inconclusive", "consistent", "vacuous", "inapplicable"."""
        return most_telling(self).status if self else "inapplicable"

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


def most_telling(verdicts: Iterable[Verdict]) -> Verdict:
    def rank(verdict: Verdict) -> tuple[int, float]:
        is_lower = verdict.bound is not None and verdict.bound.side == "lower"
        return STATUSES.index(verdict.status), (verdict.tightness or 0) * (1 if is_lower else -1)

    return min(verdicts, key=rank)
