"""A result as tables: a summary, a ranking, paired differences, and the best cells.

All cells meet the same noise, so they are compared run by run. A result repeats a case along the
axes that it lacks, and most tables leave those repeats out.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.checks import one_of
from jaxbandits.results.curves import (
    Curves,
    case_finder,
    check_request,
    curves_by_case,
    finals,
)
from jaxbandits.results.streaming import quantile_name
from jaxbandits.theory.bound import IN_WORDS, Bound
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.theorems import bound_for
from jaxbandits.verdicts.limits import as_good_as_the_best, mean_interval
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
        return pd.DataFrame([*played.values()], _index_of([*played], [*axes]))
    order = [place for place in itertools.product(*axes.values()) if place in rows]
    table = pd.DataFrame([rows[place] for place in order])
    if not axes:
        return table.set_axis(pd.Index([cases[0].policy["type"]], name="policy"))
    return table.set_axis(labelled_index(order, [*axes]))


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
        is_best |= zip(group, as_good_as_the_best(values, level).tolist(), strict=True)
    rows = [
        {name: x[0] for name, x in ends[case].interval(level).items()} | {"best": is_best[case]}
        for case in cases
    ]
    return pd.DataFrame(rows, _index_of(cases, list(map(str, data[variable].dims[:-2]))))


def _setting_of(case: Case, data: xr.Dataset, settings: Record) -> tuple:
    """Its labels along the axes of the environment and the horizon, in which policies compete."""
    own = settings["policy_axes"]
    return tuple(
        (axis, x) for axis, x in case.labels.items() if axis in data.dims and axis not in own
    )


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
        tables[pair] = _table(_interval_over_runs(first - second, level) | {"lower": lower})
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
    scores = _interval_over_runs(chosen.drop_vars(axes), level)
    labels = {f"{x} (axis)" if x in (*scores, "runs") else x: chosen[x] for x in axes}
    table = _table(labels | scores).assign(runs=chosen.sizes["run"])
    return _without_repeats(table, dict(zip(axes, labels, strict=True)), cases)


def _interval_over_runs(values: xr.DataArray, level: float) -> dict[str, xr.DataArray]:
    """A dict and not a Dataset, in which an axis named "low" or "mean" would clash."""
    runs, mean = values.sizes["run"], values.mean("run", skipna=False, dtype=float)
    with np.errstate(invalid="ignore"):  # an infinite metric has no variance
        variance = (
            values.var("run", ddof=1, skipna=False, dtype=float) if runs > 1 else mean * np.nan
        )
    return mean_interval(mean, variance, runs, level)


def _table(columns: dict[str, xr.DataArray]) -> pd.DataFrame:
    like = columns["mean"]
    levels = [like.indexes[dim] for dim in like.dims]
    index = pd.MultiIndex.from_product(levels) if levels[1:] else next(iter(levels), None)
    flat = {name: x.transpose(*like.dims).values.ravel() for name, x in columns.items()}
    return pd.DataFrame(flat, index)


def _index_of(cases: list[Case], axes: list[str]) -> pd.Index:
    """A case's entry is empty along an axis that it does not have."""
    if not axes:
        return pd.Index(
            [case.labels.get("policy", case.policy["type"]) for case in cases], name="policy"
        )
    return labelled_index(
        [[case.labels.get(axis, np.nan) for axis in axes] for case in cases], axes
    )


def _without_repeats(
    table: pd.DataFrame, columns: dict[str, str], cases: list[Case]
) -> pd.DataFrame:
    """A table of winners, without the labels that were not played, or the rows that then repeat.

    Each row is a contest, whose place is in the index. `columns` gives, for each other axis, the
    column that holds the winner's label.
    """
    levels, case_at = [name for name in table.index.names if name], case_finder(cases)
    places = table.index.to_frame(index=False).to_dict("records") if levels else [{}]
    chosen = table[[*columns.values()]].set_axis([*columns], axis=1).to_dict("records")
    winners = [case_at(place | own) for place, own in zip(places, chosen, strict=True)]
    for axis, column in columns.items():
        table[column] = table[column].where([x is None or axis in x.labels for x in winners])

    entered = {frozenset((n, x) for n, x in case.labels.items() if n in levels) for case in cases}
    patterns, contests = {frozenset(dict(labels)) for labels in entered}, dict[tuple, int]()
    for row, place in enumerate(places):
        rivals = [axes for axes in patterns if frozenset((n, place[n]) for n in axes) in entered]
        if rivals:  # an axis belongs to a contest if any of its rivals has it
            labels = (place[n] if any(n in axes for axes in rivals) else np.nan for n in levels)
            contests.setdefault(tuple(labels), row)
    if len(contests) == len(table):
        return table
    return table.iloc[[*contests.values()]].set_axis(labelled_index(contests, levels))


def labelled_index(rows: Iterable[Sequence], axes: Sequence[Hashable]) -> pd.Index:
    """A row of labels for each entry. It has levels only if there are several axes."""
    index = pd.MultiIndex.from_tuples(map(tuple, rows), names=axes)
    return index if len(axes) > 1 else index.get_level_values(0)
