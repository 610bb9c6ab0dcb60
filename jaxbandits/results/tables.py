"""A result as tables: a summary, a ranking, paired differences, and the best cells.

All cells meet the same noise, so they are compared run by run. A result repeats a case along the
axes that it lacks, and most tables leave those repeats out.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.checks import check_level, one_of
from jaxbandits.results.curves import (
    Curves,
    Reader,
    cases_by_place,
    check_request,
    finals_to_compare,
    grid_of,
    quantile_of_each,
)
from jaxbandits.results.streaming import quantile_name
from jaxbandits.theory.bound import IN_WORDS
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.ranges import STOPS
from jaxbandits.theory.theorems import bound_for
from jaxbandits.verdicts.rivals import Estimate, Finals, Standings, intervals
from jaxbandits.verdicts.scales import Variable, is_vacuous, worst_gap

K = TypeVar("K")


def summarise(
    data: xr.Dataset,
    variable: Variable,
    cases: list[Case],
    round: int | None = None,
    level: float = 0.95,
    quantiles: Sequence[float] = (0.05, 0.5, 0.95),
    repeats: bool = True,
) -> pd.DataFrame:
    """With `repeats`, a case has a row for each label of an axis that it does not have."""
    check_request(data[name := variable.name])
    if not all(0 <= q <= 1 for q in quantiles):
        raise ValueError(f"quantiles must lie between 0 and 1, got {quantiles}")
    recorded = data["curve_round" if f"{name}_curves" in data else "round"].values
    if round is not None and round not in recorded:
        nearest = recorded[np.abs(recorded - round).argmin()]
        raise ValueError(f"round {round} was not recorded; the nearest that was is {nearest}")

    rounds = {case: round or case.horizon for case in cases if case.horizon >= (round or 0)}
    curves = functools.cache(lambda case, name: Curves.of(data, name, case).at([rounds[case]]))
    estimates = {}
    for case, t in rounds.items():
        reader = Reader(case, lambda name, _, case=case: curves(case, name).sample())
        estimates[case] = Estimate.of(reader, variable, t)
    found, runs = _with_intervals(estimates, level), data.sizes["run"]
    shown = [curves(case, name) for case in rounds]
    spread = {quantile_name(q): quantile_of_each(shown, q) for q in quantiles}
    rows: dict[Case, Record] = {}
    for i, (case, t) in enumerate(rounds.items()):
        columns = found[case] | {head: values[i] for head, values in spread.items()}
        rows[case] = {"round": t, "runs": runs} | columns | _bound_columns(case, name, t)

    grid = grid_of(data[name])
    if not (repeats and grid):
        return _by_case(rows, [*grid])
    places = cases_by_place([*rows], grid)
    return table_by_place({place: rows[case] for place, [case] in places.items()}, [*grid])


def _bound_columns(case: Case, variable: str, t: int) -> Record:
    bound = bound_for(case, variable)
    if bound is None:
        return {"bound": np.nan, "bound_note": ""}
    if unmet := bound.unmet:
        return {"bound": np.nan, "bound_note": f"{bound.name} needs {' and '.join(unmet)}"}
    applies, is_upper = bound.every_round or t == case.horizon, bound.side == "upper"
    value = bound.at([t])[0] if applies or is_upper else np.nan
    remark = {"lower": " (a lower bound)", "equal": " (an equality)"}.get(bound.side, "")
    if is_upper and is_vacuous(value, t, worst_gap(case, variable)):
        remark = " (vacuous)"
    return {
        "bound": value if applies else np.nan,
        "bound_note": f"{bound.name}, {IN_WORDS[bound.holds]}{remark}",
    }


def ranked(
    data: xr.Dataset, variable: Variable, cases: list[Case], policy_axes: list[str], level: float
) -> pd.DataFrame:
    """Policies compete within each environment and horizon."""
    ends, grid = finals_to_compare(data, cases, variable), grid_of(data[variable.name])
    settings = {axis: labels for axis, labels in grid.items() if axis not in policy_axes}
    rows = _with_intervals({case: x.estimate for case, x in ends.items()}, level)
    ends = _as_costs(ends, variable)
    for rivals in cases_by_place([*ends], settings).values():
        # The leader is picked by these same runs, so any ordered pair might have been tested.
        pairs = max(len(rivals) * (len(rivals) - 1), 1)
        standings = Standings([ends[case] for case in rivals], (1 - level) / pairs)
        columns = zip(rivals, standings.is_behind(), standings.runs_needed(), strict=True)
        for case, is_behind, needed in columns:
            is_best = not is_behind and not ends[case].flattering_runs
            rows[case] |= {"best": is_best, "runs_needed": needed}
    return _by_case(rows, [*grid])


def differences(
    data: xr.Dataset,
    variable: Variable,
    cases: list[Case],
    over: str,
    baseline: object,
    level: float,
) -> pd.DataFrame:
    ends, grid = finals_to_compare(data, cases, variable), grid_of(data[variable.name])
    labels = grid.pop(one_of("over", over, [*grid]))
    pairs = list(itertools.combinations(labels, 2))
    if baseline is not None:
        baseline = one_of("baseline", baseline, labels)
        pairs = [(x, baseline) for x in labels if x != baseline]
    if not pairs:
        raise ValueError(f"differences need two values along {over!r}, got {labels}")
    found = cases_by_place([*ends], {over: labels} | grid)
    places = [pair + place for pair in pairs for place in itertools.product(*grid.values())]
    estimates, lower = {}, {}
    for first, second, *rest in places:
        sides = [ends[case] for x in (first, second) for case in found.get((x, *rest), [])]
        if len(sides) == 2:
            gaps = sides[0].minus(sides[1])
            estimates[first, second, *rest] = gaps.estimate
            share = np.nan if np.isnan(gaps.values).any() else (gaps.values < 0).mean()
            lower[first, second, *rest] = {"lower": share}
    rows = {place: x | lower[place] for place, x in _with_intervals(estimates, level).items()}
    blank = dict.fromkeys(("mean", "sem", "low", "high", "lower"), np.nan)
    return table_by_place({x: rows.get(x, blank) for x in places}, [over, "minus", *grid])


def best(
    data: xr.Dataset,
    variable: Variable,
    cases: list[Case],
    over: str | Sequence[str] | None,
    level: float,
) -> pd.DataFrame:
    ends, grid = finals_to_compare(data, cases, variable), grid_of(data[variable.name])
    axes = [one_of("over", x, [*grid]) for x in ([over] if isinstance(over, str) else over or ())]
    if not axes or data.sizes["run"] < 4:
        raise ValueError("best needs a sweep or several policies, and at least 4 runs")
    others = {axis: labels for axis, labels in grid.items() if axis not in axes}
    winners, costs = {}, _as_costs(ends, variable)
    for place, rivals in cases_by_place([*ends], others).items():
        # Along an axis that no rival has, the contests are all one.
        had = {axis for case in rivals for axis in case.labels}
        labels = (x if axis in had else np.nan for axis, x in zip(others, place, strict=True))
        winners[tuple(labels)] = min(rivals, key=lambda x: costs[x].rows(slice(0, None, 2)).rank)
    scored = {place: ends[x].rows(slice(1, None, 2)).estimate for place, x in winners.items()}
    rows = {}
    for place, scores in _with_intervals(scored, level).items():
        scores, own = scores | {"runs": data.sizes["run"] // 2}, winners[place].labels
        rows[place] = {
            f"{x} (axis)" if x in scores else x: own.get(x, np.nan) for x in axes
        } | scores
    return table_by_place(rows, [*others])


def _as_costs(ends: dict[Case, Finals], variable: Variable) -> dict[Case, Finals]:
    """The lowest of these leads. Of "stopped", the lowest is what the horizon most cut short."""
    if variable.name != "stopped" or not all(case.truth.get(STOPS) for case in ends):
        return ends
    return {case: x.negated() for case, x in ends.items()}


def _with_intervals(estimates: dict[K, Estimate], level: float) -> dict[K, Record]:
    """The columns of each estimate. There is a "note" only if some row needs one."""
    check_level(level, is_coverage=True)
    if not estimates:
        return {}
    columns: Record = intervals([*estimates.values()], level)
    if any(notes := [x.scale.remark for x in estimates.values()]):
        columns["note"] = notes
    return {key: {name: x[i] for name, x in columns.items()} for i, key in enumerate(estimates)}


def table_by_place(rows: dict[tuple, Record], axes: list[str]) -> pd.DataFrame:
    """Each row's key is its labels along the axes."""
    return _frame(rows.values(), _index([*rows], axes) if axes else None)


def _by_case(rows: dict[Case, Record], axes: list[str]) -> pd.DataFrame:
    """A case's label is empty along an axis that it does not have."""
    if axes:
        places = [tuple(case.labels.get(axis, np.nan) for axis in axes) for case in rows]
    else:
        places = [(case.labels.get("policy", case.policy["type"]),) for case in rows]
    return _frame(rows.values(), _index(places, axes or ["policy"]))


def _frame(rows: Iterable[Record], index: pd.Index | None) -> pd.DataFrame:
    table = pd.DataFrame([*rows], index)
    return table[sorted(table.columns, key=lambda name: name == "note")]


def _index(places: list[tuple], axes: list[str]) -> pd.Index:
    """It has levels only if there are several axes."""
    index = pd.MultiIndex.from_tuples(places, names=axes)
    return index if len(axes) > 1 else index.get_level_values(0)
