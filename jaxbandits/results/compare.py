"""Which policy wins. All cells meet the same noise, so they are compared run by run."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.spelling import one_of
from jaxbandits.results.curves import check_request, finals, interval_over_runs


def differences(variable: xr.DataArray, over: str, baseline: object, level: float) -> pd.DataFrame:
    check_request(variable, level)
    ends = finals(variable)
    labels = ends[one_of("over", over, ends.dims[:-1])].values.tolist()
    pairs = list(itertools.combinations(labels, 2))
    if baseline is not None:
        pairs = [(x, baseline) for x in labels if x != one_of("baseline", baseline, labels)]
    if not pairs:
        raise ValueError(f"differences need two values along {over!r}, got {labels}")
    tables = {}
    for pair in pairs:
        first, second = (ends.sel({over: label}, drop=True) for label in pair)
        lower = (first < second).mean("run").where(first.notnull().all("run"))
        tables[pair] = _table(interval_over_runs(first - second, level).assign(lower=lower))
    table = pd.concat(tables, names=[over, "minus"])
    return table.droplevel(-1) if ends.ndim == 2 else table


def best(variable: xr.DataArray, over: str | Sequence[str] | None, level: float) -> pd.DataFrame:
    check_request(variable, level)
    ends = finals(variable)
    axes = [
        one_of("over", x, ends.dims[:-1]) for x in ([over] if isinstance(over, str) else over or ())
    ]
    if not axes or ends.sizes["run"] < 4:
        raise ValueError("best needs a sweep or several policies, and at least 4 runs")
    choosing, scoring = (ends.isel(run=slice(first, None, 2)) for first in (0, 1))
    places = choosing.mean("run").fillna(np.inf).argmin(axes)
    assert isinstance(places, dict)  # as it is for a list of axes
    chosen = scoring.isel(places)
    scores = interval_over_runs(chosen.drop_vars(axes), level).assign(runs=chosen.sizes["run"])
    labels = xr.Dataset({axis: chosen[axis].reset_coords(drop=True) for axis in axes})
    return _table(labels.merge(scores))


def _table(columns: xr.Dataset) -> pd.DataFrame:
    if not columns.dims:
        return pd.DataFrame([{name: x.item() for name, x in columns.data_vars.items()}])
    return columns.to_dataframe()
