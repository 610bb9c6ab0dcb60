"""A paper's table: each configuration's mean, and whether it can be told from the best."""

from collections import defaultdict

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from jaxbandits.results.curves import check_request, curves_by_case
from jaxbandits.results.played import index_of
from jaxbandits.theory.case import Case, Record


def ranked(
    data: xr.Dataset, variable: str, cases: list[Case], settings: Record, level: float
) -> pd.DataFrame:
    check_request(data[variable], level)
    ends = curves_by_case(data, variable, cases, at_horizon=True)
    cases = [*ends]
    rivals = defaultdict(list)
    for case in cases:
        rivals[_setting_of(case, data, settings)].append(case)
    is_best: dict[Case, bool] = {}
    for group in rivals.values():
        values = np.stack([ends[case].kept.values[:, 0] for case in group]).astype(float)
        is_best |= zip(group, _as_good_as_the_best(values, level).tolist(), strict=True)
    rows = [
        {name: x[0] for name, x in ends[case].interval(level).items()} | {"best": is_best[case]}
        for case in cases
    ]
    return pd.DataFrame(rows, index_of(cases, list(map(str, data[variable].dims[:-2]))))


def _setting_of(case: Case, data: xr.Dataset, settings: Record) -> tuple:
    """Its labels along the axes of the environment and the horizon, in which policies compete."""
    own = settings["policy_axes"]
    return tuple(
        (axis, x) for axis, x in case.labels.items() if axis in data.dims and axis not in own
    )


def _as_good_as_the_best(values: np.ndarray, level: float) -> np.ndarray:
    """`values` has a row for each rival, and a column for each run.

    The best is picked by these same runs, so any ordered pair might have been the one tested, and
    Bonferroni's correction counts them all.
    """
    (count, runs), means = values.shape, values.mean(axis=1)
    if count < 2 or runs < 2:
        return np.full(count, True)
    with np.errstate(invalid="ignore"):  # a metric may be infinite
        behind = values - values[means.argmin()]
        error = behind.std(axis=1, ddof=1) / runs**0.5
    critical = -scipy.special.stdtrit(runs - 1, (1 - level) / (count * (count - 1)))
    rounding = 1e-9 * np.abs(means.min())
    return (means == means.min()) | (means - means.min() <= critical * error + rounding)
