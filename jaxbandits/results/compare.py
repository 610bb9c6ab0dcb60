"""Which policy wins. All cells meet the same noise, so they are compared run by run."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.checks import one_of
from jaxbandits.results.curves import check_request, finals, interval_over_runs
from jaxbandits.results.played import only_played
from jaxbandits.theory.case import Case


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
        lower = (first < second).mean("run").where((first - second).notnull().all("run"))
        tables[pair] = _table(interval_over_runs(first - second, level) | {"lower": lower})
    table = pd.concat(tables, names=[over, "minus"])
    return table.droplevel(-1) if ends.ndim == 2 else table


def best(
    variable: xr.DataArray, cases: list[Case], over: str | Sequence[str] | None, level: float
) -> pd.DataFrame:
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
    scores = interval_over_runs(chosen.drop_vars(axes), level)
    labels = {f"{x} (axis)" if x in (*scores, "runs") else x: chosen[x] for x in axes}
    table = _table(labels | scores).assign(runs=chosen.sizes["run"])
    return only_played(table, dict(zip(axes, labels, strict=True)), cases)


def _table(columns: dict[str, xr.DataArray]) -> pd.DataFrame:
    like = columns["mean"]
    levels = [like.indexes[dim] for dim in like.dims]
    index = pd.MultiIndex.from_product(levels) if levels[1:] else next(iter(levels), None)
    flat = {name: x.transpose(*like.dims).values.ravel() for name, x in columns.items()}
    return pd.DataFrame(flat, index)
