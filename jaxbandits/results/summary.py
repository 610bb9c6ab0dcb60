"""A result as a table."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.results.curves import Curves, bound_note, check_request
from jaxbandits.results.played import index_of
from jaxbandits.results.streaming import quantile_name
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.theorems import bound_for


def summarise(
    data: xr.Dataset,
    name: str,
    cases: list[Case],
    round: int | None,
    level: float,
    quantiles: Sequence[float],
    repeats: bool = True,
) -> pd.DataFrame:
    """With `repeats`, a case has a row for each label of an axis that it does not have."""
    variable = data[name]
    check_request(variable, level)
    if not all(0 <= q <= 1 for q in quantiles):
        raise ValueError(f"quantiles must lie between 0 and 1, got {quantiles}")
    recorded = data["curve_round" if f"{name}_curves" in data else "round"].values
    if round is not None and round not in recorded:
        nearest = recorded[np.abs(recorded - round).argmin()]
        raise ValueError(f"round {round} was not recorded; the nearest that was is {nearest}")

    axes = {str(dim): variable[dim].values.tolist() for dim in variable.dims[:-2]}
    rows: dict[tuple, Record] = {}
    played: dict[Case, Record] = {}
    for case in cases:
        t = case.horizon if round is None else round
        if t > case.horizon:
            continue
        curves = Curves.of(data, name, case, by_run=t == case.horizon).at([t])
        stats = curves.interval(level) | {quantile_name(q): curves.quantile(q) for q in quantiles}
        row = {"round": t, "runs": curves.runs} | {key: x[0] for key, x in stats.items()}
        row |= _bound_columns(case, name, t)
        played[case] = row
        places = ([case.labels[axis]] if axis in case.labels else axes[axis] for axis in axes)
        rows |= dict.fromkeys(itertools.product(*places), row)

    if not repeats:
        return pd.DataFrame([*played.values()], index_of([*played], [*axes]))
    order = [place for place in itertools.product(*axes.values()) if place in rows]
    table = pd.DataFrame([rows[place] for place in order])
    if not axes:
        return table.set_axis(pd.Index([cases[0].policy["type"]], name="policy"))
    index = pd.MultiIndex.from_tuples(order, names=list(axes))
    return table.set_axis(index if len(axes) > 1 else index.get_level_values(0))


def _bound_columns(case: Case, variable: str, t: int) -> Record:
    bound = bound_for(case, variable)
    if bound is None:
        return {"bound": np.nan, "bound_note": ""}
    applies = not bound.unmet and (bound.every_round or t == case.horizon)
    value = bound.at([t])[0] if applies else np.nan
    return {"bound": value, "bound_note": bound_note(case, variable, bound, t)}
