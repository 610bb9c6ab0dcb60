"""What `tune` returns: the winners, and a record of all that they were chosen from."""

from typing import TYPE_CHECKING

from jaxbandits.core import Policy
from jaxbandits.theory.case import Record

if TYPE_CHECKING:
    import pandas as pd


class Tuned(dict[str, Policy]):
    """A dict of one policy for each name.

    Attributes:
        record: The "horizon", the "variable", and under "tried" a row for each candidate. A result
            keeps it in its settings, for its report.
    """

    def __init__(self, winners: dict[str, Policy], record: Record) -> None:
        super().__init__(winners)
        self.record, self._winners = record, dict(winners)

    def __or__(self, other: dict) -> "Tuned":  # type: ignore[override]
        joined = Tuned(self._winners, self.record)
        joined.clear()
        joined.update({**self, **other})
        return joined

    @property
    def is_intact(self) -> bool:
        """Whether the record still describes it: no winner has been replaced."""
        return all(self.get(name, winner) is winner for name, winner in self._winners.items())

    def table(self) -> "pd.DataFrame":
        """A row for each candidate: its labels, its runs and mean, and how it fared."""
        return table_of(self.record)


def table_of(record: Record) -> "pd.DataFrame":
    import pandas as pd

    labels = pd.DataFrame([{"policy": row["policy"]} | row["labels"] for row in record["tried"]])
    index = pd.MultiIndex.from_frame(labels) if labels.shape[1] > 1 else pd.Index(labels["policy"])
    table = pd.DataFrame(record["tried"], index, ["runs", "mean", "sem", "best", "chosen"])
    return table.astype({"mean": float, "sem": float})
