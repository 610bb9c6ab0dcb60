"""A result as tables: a summary, a ranking, paired differences, and the best cells.

All cells meet the same noise, so they are compared run by run. A result repeats a case along the
axes that it lacks, and most tables leave those repeats out.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.checks import one_of
from jaxbandits.results.curves import (
    Curves,
    cases_by_place,
    check_request,
    finals,
    finals_by_case,
    grid_of,
)
from jaxbandits.results.streaming import quantile_name
from jaxbandits.theory.bound import IN_WORDS, Bound
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.theorems import bound_for
from jaxbandits.verdicts.limits import Moments, as_good_as_the_best, mean_interval
from jaxbandits.verdicts.scales import is_vacuous_at


def summarise(
    data: xr.Dataset,
    name: str,
    cases: list[Case],
    round: int | None = None,
    level: float = 0.95,
    quantiles: Sequence[float] = (0.05, 0.5, 0.95),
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

    rows: dict[Case, Record] = {}
    for case in cases:
        t = case.horizon if round is None else round
        if t > case.horizon:
            continue
        curves = Curves.of(data, name, case).at([t])
        stats = mean_interval(curves.moments(), level)
        stats |= {quantile_name(q): curves.quantile(q) for q in quantiles}
        row = {"round": t, "runs": data.sizes["run"]} | {key: x[0] for key, x in stats.items()}
        rows[case] = row | _bound_columns(case, name, t)

    grid = grid_of(variable)
    if not (repeats and grid):
        return _by_case(rows, [*grid])
    places = cases_by_place([*rows], grid)
    return table_by_place({place: rows[case] for place, [case] in places.items()}, [*grid])


def _bound_columns(case: Case, variable: str, t: int) -> Record:
    bound = bound_for(case, variable)
    if bound is None:
        return {"bound": np.nan, "bound_note": ""}
    applies = not bound.unmet and (bound.every_round or t == case.horizon)
    value = bound.at([t])[0] if applies else np.nan
    return {"bound": value, "bound_note": _bound_note(case, variable, bound, t)}


def _bound_note(case: Case, variable: str, bound: Bound, t: int) -> str:
    """Name a bound, and say how it holds at round t or why it does not."""
    if bound.unmet:
        return f"{bound.name} needs {' and '.join(bound.unmet)}"
    remark = {"lower": " (a lower bound)", "equal": " (an equality)"}.get(bound.side, "")
    remark += " (vacuous)" * is_vacuous_at(bound, case, variable, t)
    return f"{bound.name}, {IN_WORDS[bound.holds]}{remark}"


def ranked(
    variable: xr.DataArray, cases: list[Case], policy_axes: list[str], level: float
) -> pd.DataFrame:
    """Policies compete within each environment and horizon."""
    check_request(variable, level)
    ends, grid = finals_by_case(variable, cases), grid_of(variable)
    settings = {axis: labels for axis, labels in grid.items() if axis not in policy_axes}
    rows: dict[Case, Record] = {case: mean_interval(Moments.of(ends[case]), level) for case in ends}
    for rivals in cases_by_place([*ends], settings).values():
        values = np.array([ends[case] for case in rivals], float)
        for case, is_best in zip(rivals, as_good_as_the_best(values, level), strict=True):
            rows[case]["best"] = is_best
    return _by_case(rows, [*grid])


def differences(variable: xr.DataArray, over: str, baseline: object, level: float) -> pd.DataFrame:
    check_request(variable, level)
    grid = grid_of(variable)
    labels = grid.pop(one_of("over", over, [*grid]))
    pairs = list(itertools.combinations(labels, 2))
    if baseline is not None:
        pairs = [(x, baseline) for x in labels if x != one_of("baseline", baseline, labels)]
    if not pairs:
        raise ValueError(f"differences need two values along {over!r}, got {labels}")
    ends, tables = finals(variable).transpose("run", over, *grid), []
    for pair in pairs:
        first, second = (ends.sel({over: x}).values.reshape(len(ends), -1) for x in pair)
        with np.errstate(invalid="ignore"):  # a metric may be infinite
            gaps = first - second
        lower = np.where(np.isnan(gaps).any(axis=0), np.nan, (gaps < 0).mean(axis=0))
        tables.append(pd.DataFrame(mean_interval(Moments.of(gaps), level) | {"lower": lower}))
    places = [pair + place for pair in pairs for place in itertools.product(*grid.values())]
    return pd.concat(tables).set_axis(_index(places, [over, "minus", *grid]))


def best(
    variable: xr.DataArray, cases: list[Case], over: str | Sequence[str] | None, level: float
) -> pd.DataFrame:
    check_request(variable, level)
    ends, grid = finals_by_case(variable, cases), grid_of(variable)
    axes = [one_of("over", x, [*grid]) for x in ([over] if isinstance(over, str) else over or ())]
    if not axes or variable.sizes["run"] < 4:
        raise ValueError("best needs a sweep or several policies, and at least 4 runs")
    others = {axis: labels for axis, labels in grid.items() if axis not in axes}
    rows = {}
    for place, rivals in cases_by_place([*ends], others).items():
        winner = min(rivals, key=lambda case: ends[case][::2].mean())
        scored = Moments.of(ends[winner][1::2])
        scores = mean_interval(scored, level) | {"runs": scored.runs}
        chosen = {f"{x} (axis)" if x in scores else x: winner.labels.get(x, np.nan) for x in axes}
        # Along an axis that no rival has, the contests are all one.
        had = {axis for case in rivals for axis in case.labels}
        labels = (x if axis in had else np.nan for axis, x in zip(others, place, strict=True))
        rows[tuple(labels)] = chosen | scores
    return table_by_place(rows, [*others])


def table_by_place(rows: dict[tuple, Record], axes: list[str]) -> pd.DataFrame:
    """Each row's key is its labels along the axes."""
    return pd.DataFrame([*rows.values()], _index([*rows], axes) if axes else None)


def _by_case(rows: dict[Case, Record], axes: list[str]) -> pd.DataFrame:
    """A case's label is empty along an axis that it does not have."""
    if axes:
        places = [tuple(case.labels.get(axis, np.nan) for axis in axes) for case in rows]
    else:
        places = [(case.labels.get("policy", case.policy["type"]),) for case in rows]
    return pd.DataFrame([*rows.values()], _index(places, axes or ["policy"]))


def _index(places: list[tuple], axes: list[str]) -> pd.Index:
    """It has levels only if there are several axes."""
    index = pd.MultiIndex.from_tuples(places, names=axes)
    return index if len(axes) > 1 else index.get_level_values(0)
