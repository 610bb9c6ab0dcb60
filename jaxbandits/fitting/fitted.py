"""What a fit reports: its tables, made from an estimate of h and its covariance."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxbandits.environments.dynamical import DynamicalLinear

if TYPE_CHECKING:
    import pandas as pd

    from jaxbandits.fitting.logs import Logs

_CANDIDATES_SHOWN = 10
_DRAWS = 4000  # of h, from which each candidate's chance of being best is counted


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


class EffectEstimate(NamedTuple):
    """Student's distribution for h, on the directions that the logs identify."""

    logs: "Logs"
    h: np.ndarray
    covariance: np.ndarray
    dof: float
    level: float

    def effects(self) -> "pd.DataFrame":
        return self._table(np.eye(len(self.h))).set_axis(self.logs.channels)

    def differences(self) -> "pd.DataFrame":
        axes, names = np.eye(len(self.h)), self.logs.channels
        pairs = list(itertools.combinations(range(len(names)), 2))
        contrasts = np.array([axes[i] - axes[j] for i, j in pairs]).reshape(-1, len(names))
        return self._table(contrasts).set_axis([f"{names[i]} - {names[j]}" for i, j in pairs])

    def candidates(self, splits: np.ndarray) -> "pd.DataFrame":
        import pandas as pd
        import scipy.stats

        law = scipy.stats.multivariate_t(self.h, self.covariance, self.dof, allow_singular=True)
        draws = law.rvs(_DRAWS, random_state=0).reshape(_DRAWS, -1)
        wins = np.bincount([(splits @ h).argmax() for h in draws], minlength=len(splits))
        gains = self._table(splits - self.logs.actions.mean(axis=0), np.inf)
        gains.insert(0, "chance", wins / _DRAWS)
        gains.index = pd.MultiIndex.from_arrays(splits.T, names=self.logs.channels)
        return gains.sort_values(["chance", "estimate"], ascending=False)

    def _table(self, contrasts: np.ndarray, size: float = 0.0) -> "pd.DataFrame":
        import pandas as pd
        import scipy.stats

        variances = np.maximum((contrasts @ self.covariance * contrasts).sum(axis=1), 0)
        margins = scipy.stats.t.ppf((1 + self.level) / 2, self.dof) * np.sqrt(variances)
        margins = np.where(self.logs.identifies(contrasts, size), margins, np.inf)
        values = contrasts @ self.h
        return pd.DataFrame({"estimate": values, "low": values - margins, "high": values + margins})
