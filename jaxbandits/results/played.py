"""Tables of only what was played, though a result repeats a case along axes that it lacks."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from jaxbandits.theory.case import Case, Record


def index_of(cases: list[Case], axes: list[str]) -> pd.Index:
    """A case's entry is empty along an axis that it does not have."""
    if not axes:
        return pd.Index(
            [case.labels.get("policy", case.policy["type"]) for case in cases], name="policy"
        )
    return _index([[case.labels.get(axis, np.nan) for axis in axes] for case in cases], axes)


def case_finder(cases: list[Case]) -> Callable[[Record], Case | None]:
    """From a label on every axis to the case that is stored there, if one is."""
    by_labels = {frozenset(case.labels.items()): case for case in cases}
    patterns = {tuple(case.labels) for case in cases}
    # An axis along which all cases agree may have been taken away by `Result.sel`.
    fixed = {axis: x for case in cases for axis, x in case.labels.items()}

    def case_at(place: Record) -> Case | None:
        keys = (frozenset((axis, (fixed | place)[axis]) for axis in axes) for axes in patterns)
        return next((by_labels[key] for key in keys if key in by_labels), None)

    return case_at


def only_played(table: pd.DataFrame, columns: dict[str, str], cases: list[Case]) -> pd.DataFrame:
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
    return table.iloc[[*contests.values()]].set_axis(_index([*map(list, contests)], levels))


def _index(rows: list[list], axes: list[str]) -> pd.Index:
    index = pd.MultiIndex.from_tuples(map(tuple, rows), names=axes)
    return index if len(axes) > 1 else index.get_level_values(0)
