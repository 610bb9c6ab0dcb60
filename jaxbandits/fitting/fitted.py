"""What a fit reports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.environments.dynamical import DynamicalLinear

if TYPE_CHECKING:
    import pandas as pd

_CANDIDATES_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `fit` returns. Printing it gives the whole report.

    The tables have the columns "estimate", "low" and "high". What the logs cannot identify has an
    infinite interval, and its estimate is only a convention: no effect in any direction in which
    the logged actions never varied.

    Attributes:
        env: The fitted system, ready for `simulate`. It leaves out the baseline and covariates.
        effects: For each channel, its coordinate of h: what one unit earns in the long run.
        differences: For each pair of channels, the first one's effect less the second's.
        candidates: The splits, likeliest first, with their "chance" of being best, and what each
            earns a round beyond the mean logged action.
        order: The number of states.
        held_out_errors: By order, the root mean square error in predicting each of the last quarter
            of the rows from those before it, with a fit to the first three quarters.
        level: The coverage of the intervals.
        notes: What the logs cannot identify, and any reason for doubt.
    """

    env: DynamicalLinear
    effects: "pd.DataFrame"
    differences: "pd.DataFrame"
    candidates: "pd.DataFrame"
    order: int
    held_out_errors: "pd.Series"
    level: float
    notes: tuple[str, ...]

    @property
    def h(self) -> np.ndarray:
        """The estimates of `effects`, as an array."""
        return self.effects["estimate"].to_numpy()

    def __repr__(self) -> str:
        tables = {
            "Long-run effect of one unit": self.effects,
            "Differences": self.differences,
            "Likeliest best splits": self.candidates.head(_CANDIDATES_SHOWN),
        }
        head = (
            f"Order {self.order}, held-out error {self.held_out_errors[self.order]:.4g}, "
            f"{self.level:.0%} intervals"
        )
        shown = [
            f"{title}\n{table.to_string(float_format='{:.4g}'.format)}"
            for title, table in tables.items()
            if len(table)
        ]
        return "\n\n".join([head, *shown, *self.notes])
