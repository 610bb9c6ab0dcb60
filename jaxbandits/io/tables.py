"""`read_table`: a file as a DataFrame."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.core.checks import unknown
from jaxbandits.io.files import ENCODING, MAX_BYTES, existing, warn

if TYPE_CHECKING:
    import pandas as pd

    from jaxbandits.io.numerals import Notation

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".xlsx")
TABLE_SUFFIXES = (*SHEET_SUFFIXES, ".parquet", ".arff", ".libsvm", ".svm")
Names = str | int | Sequence[str | int]


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Names | None = None,
    index: Names | None = None,
    header: bool | None = None,
    footer: bool | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Names = (),
    encoding: str = ENCODING,
) -> "pd.DataFrame":
    """Read a CSV, TSV, xlsx, Parquet, ARFF or LIBSVM file, of at most 256 MiB.

    The separator, the decimal mark and the header are found from the file. A title, a blank row and
    a row that is labelled as a total are left out, each with a warning. A column that is mostly
    numbers must be all numbers, or missing.

    Args:
        path: The file. Parquet and LIBSVM need the extra `data`.
        columns: The columns to keep, by name in any letter case, or by position from 0.
        index: Likewise, those that label the rows, such as a date; by default a first column with
            no name, or else the row's number.
        header: Whether the first row names the columns, which are otherwise 0, 1, ....
        footer: Whether the last row sums up the others, and so is left out.
        sheet: The workbook's sheet to read, if several hold data.
        separator, decimal: The characters to assume, if the file could be read in two ways.
        missing: Marks of a missing value, beyond nothing, NA, NaN, null and the like.
        encoding: That of a text file, as `open` names it, such as "latin-1".

    Examples:
        >>> import jaxbandits as jb
        >>> with open("spend.csv", "w") as file:
        ...     print("tv;web", "0,5;1", "1,25;2", sep="\\n", file=file)
        >>> jb.read_table("spend.csv").to_dict("list")
        {'tv': [0.5, 1.25], 'web': [1, 2]}
    """
    from jaxbandits.io import numerals, typed_formats

    path = existing(path, MAX_BYTES)
    notation = numerals.Notation.given(separator, decimal, missing, encoding)
    has_layout = (header, sheet, separator, decimal) != (None,) * 4
    if not (reader := typed_formats.reader_for(path, encoding, has_layout)):
        return _from_cells(path, notation, columns, index, header, footer, sheet)
    if has_layout:
        raise ValueError(f"{path} has its own layout: set no header, sheet, separator or decimal")
    table = reader(path, encoding).iloc[: -1 if footer else None]
    if table.empty:
        raise ValueError(f"{path} has no data")
    if notation.missing:
        table = table.mask(table.isin(np.ravel(np.array(missing, object))))
    labels = [] if index is None else picked(path, [*table], index)
    wanted = _wanted(path, [*table], columns, labels)
    return (table.set_index(labels) if labels else table)[wanted]


def _from_cells(
    path: Path,
    notation: "Notation",
    columns: Names | None,
    index: Names | None,
    header: bool | None,
    footer: bool | None,
    sheet: str | None,
) -> "pd.DataFrame":
    from jaxbandits.io import layout, numerals

    def label_columns(names: list) -> list:
        return layout.unnamed_first(names) if index is None else picked(path, names, index)

    cells, notation = layout.read_cells(path, notation, header, sheet, as_text=label_columns)
    cells = cells.iloc[:-1] if footer else cells
    while footer is None and (label := layout.label_of_total(cells)):
        warn(path, f"row {cells.index[-1]}, {label!r}, is left out; footer=False keeps it")
        cells = cells.iloc[:-1]
    labels, unnamed = label_columns([*cells]), layout.unnamed_first([*cells])
    if columns is None and unnamed and unnamed[0] not in labels:
        warn(path, "the first column has no name, and is left out")
    names = [*cells][len(unnamed) if index is None or columns is None else 0 :]
    table = numerals.typed(path, cells[_wanted(path, names, columns, labels)], notation)
    if footer is None and layout.sums_up(table):
        raise ValueError(
            f"{path}, row {table.index[-1]}: this looks like a row of totals or of means. "
            "Set footer=True to leave it out, or footer=False to keep it"
        )
    numerals.refuse_unreadable(path, cells[labels])
    levels = [numerals.as_labels(cells[x], notation) for x in labels]
    if index is None and levels and levels[0].dtype.kind == "f":
        raise ValueError(f"{path}: the first column has no name: give it one, or set index=0")
    levels = [x.rename(None) if x.name in unnamed else x for x in levels]
    return table.set_index(levels) if levels else table


def _wanted(path: Path, names: list, columns: Names | None, labels: list) -> list:
    wanted = names if columns is None else picked(path, names, columns)
    if not (wanted := [x for x in wanted if x not in labels]):
        raise ValueError(f"{path} has no column left, beside its index")
    return wanted


def picked(path: Path, names: list, columns: Names) -> list:
    """The names that the user means by `columns`."""
    chosen = []
    for column in [columns] if np.isscalar(columns) else columns:  # type: ignore[union-attr]
        alike = [x for x in names if str(x).lower() == str(column).lower().removeprefix("# ")]
        if isinstance(column, int | np.integer) and 0 <= column < len(names):
            chosen.append(names[column])
        elif column in names or len(alike) == 1:
            chosen.append(column if column in names else alike[0])
        else:
            raise ValueError(f"{path}: {unknown('column', column, names)}")
    if len(set(chosen)) != len(chosen) or not chosen:
        raise ValueError(f"columns must name at least one column, and none twice; got {columns}")
    return chosen
