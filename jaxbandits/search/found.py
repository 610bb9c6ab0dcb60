"""What `worst_case` found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.core import Environment
from jaxbandits.results.result import Result
from jaxbandits.search.space import Parameters
from jaxbandits.theory.conjectures import Within
from jaxbandits.verdicts.scales import Tails
from jaxbandits.verdicts.verdict import Verdict

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ENTRIES_SHOWN = 200


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase:
    """The instance that a search found, and a test of it on runs that the search never played.

    Attributes:
        parameters: Its value of each name in `over`.
        env: The environment that the family makes of them. If it takes a key, a function of that.
        result: Its runs, as `simulate` gives them with the same seed. With a bound, the first 256.
        verdict: The test against the bound, on as many runs as settled it. None with no bound.
        history: A row for each step of the search: its "stage", the "rounds" played and the
            "candidates" tried so far, and the "value" of the leader. That value is flattered by
            luck, so quote `result` and `verdict`, never this.
        skipped: For each reason, the number of candidates that it kept from being scored.
        variable: What was measured.
        interrupted: Whether Ctrl-C cut the search or its confirmation short.
    """

    parameters: Parameters
    env: Environment | Callable[..., Environment]
    result: Result
    verdict: Verdict | None
    history: "pd.DataFrame"
    skipped: dict[str, int]
    variable: str
    interrupted: bool
    _within: Within | None = None
    _tails: Tails = "any"

    def plot(self, *, ax: "Sequence[Axes] | None" = None) -> "Figure":
        """Draw the search's progress, and beside it the instance's curve under the bound.

        `ax` is a pair of axes to draw on; by default those of a new figure.
        """
        from jaxbandits.search.plot import plot

        return plot(self.history, self.result, self.verdict, self.variable, ax)

    def __repr__(self) -> str:
        cut = ", before it was interrupted" * self.interrupted
        lines = [f"The worst of {self.history.attrs['candidates']:,} candidates{cut}:"]
        for name, value in self.parameters.items():
            start = f"  {name} = "
            with np.printoptions(formatter={"float": "{:.12g}".format}, threshold=_ENTRIES_SHOWN):
                text = np.array2string(np.asarray(value), separator=", ", prefix=start)
            lines.append(start + text)
        lines += [f"Skipped {count:,}: {reason}." for reason, count in self.skipped.items()]
        return "\n".join([*lines, self._mean() if self.verdict is None else repr(self.verdict)])

    def _mean(self) -> str:
        row = self.result.summary(self.variable, within=self._within, tails=self._tails).iloc[0]
        spread = f" (95% interval {row['low']:,.6g} to {row['high']:,.6g})"
        return (
            f"On {row['runs']:,} new runs, the mean {self.variable} at round {row['round']:,} "
            f"is {row['mean']:,.6g}{spread}. {row.get('note', '')}"
        ).rstrip()
