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
    """Blank the labels that a row's case does not have, and drop the rows that then repeat.

    A row's labels are in the index, and in the column that `columns` gives for each other axis.
    """
    levels, case_at = [name for name in table.index.names if name], case_finder(cases)
    places = table.index.to_frame(index=False).to_dict("list") if levels else {}
    places |= {axis: table[column].tolist() for axis, column in columns.items()}
    found = [case_at({axis: xs[row] for axis, xs in places.items()}) for row in range(len(table))]
    for axis, column in columns.items():
        table[column] = table[column].where([x is None or axis in x.labels for x in found])
    first_rows = {case: row for row, case in reversed([*enumerate(found)]) if case}
    if len(first_rows) == len(table):
        return table
    kept = sorted(first_rows, key=first_rows.__getitem__)
    return table.iloc[[first_rows[case] for case in kept]].set_axis(index_of(kept, levels))


def _index(rows: list[list], axes: list[str]) -> pd.Index:
    index = pd.MultiIndex.from_tuples(map(tuple, rows), names=axes)
    return index if len(axes) > 1 else index.get_level_values(0)
