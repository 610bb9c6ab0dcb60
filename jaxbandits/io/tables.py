"""Reading a CSV, TSV or xlsx table. A warning reports whatever is skipped or assumed."""

import os
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.core.spelling import unknown
from jaxbandits.io.files import existing
from jaxbandits.io.sheets import MAX_BYTES, Rows, sheet_rows, text_rows

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_ROWS_SAMPLED = 200


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> "pd.DataFrame":
    """Read a CSV, TSV or xlsx file, of at most 256 MiB. The index is the row number in the file.

    The separator, the decimal mark and the header are found from the file. A title, a blank row
    among the data and an unnamed index column are left out, each with a warning. A column that is
    mostly numbers must be all numbers; an empty cell, NA, N/A, NaN or null is missing.

    Args:
        path: A file in UTF-8, or a workbook.
        columns: The columns to keep, by name in any letter case, or by position from 0.
        header: Whether the first row names the columns, which are otherwise 0, 1, ....
        sheet: The workbook's sheet to read, if several hold data.
        separator, decimal: The characters to assume, if the file could be read in two ways.

    Examples:
        >>> import jaxbandits as jb
        >>> with open("spend.csv", "w") as file:
        ...     print("tv;web", "0,5;1", "1,25;2", sep="\\n", file=file)
        >>> jb.read_table("spend.csv").to_dict("list")
        {'tv': [0.5, 1.25], 'web': [1, 2]}
    """
    from jaxbandits.io.numerals import typed

    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    path = existing(path, MAX_BYTES)
    cells, separator = read_cells(path, header, sheet, separator)
    return typed(
        path, cells if columns is None else _picked(path, cells, columns), decimal, separator
    )


def numbers_of(path: Path, table: "pd.DataFrame") -> np.ndarray:
    """The table as a float array, as for arms or costs. Every cell must be a number."""
    from jaxbandits.io.numerals import bad_cell

    for name, column in table.items():
        if column.isna().any():
            raise bad_cell(
                path, column.isna().idxmax(), name, "", "is missing, and must be a number"
            )
        if column.dtype.kind not in "iuf":
            problem = "is not a number: pick the columns to use with columns"
            raise bad_cell(path, column.index[0], name, column.iloc[0], problem)
    return table.to_numpy(float)


def counts_rows(values: np.ndarray) -> bool:
    """Whether the values look like row numbers: 0, 1, 2, ... or 1, 2, 3, ...."""
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def read_cells(
    path: Path,
    header: bool | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    known_names: Collection[str] = (),
) -> tuple["pd.DataFrame", str]:
    """The table as text, and its separator. A first row with one of `known_names` is a header."""
    import pandas as pd

    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path} cannot be read: save it as xlsx or CSV")
    is_book = path.suffix.lower() in (".xlsx", ".xlsm")
    rows, separator = (sheet_rows(path, sheet), "") if is_book else text_rows(path, separator)
    rows = _body(path, rows)
    cells = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="row"), dtype=object)
    cells = cells.loc[:, (cells != "").any()]
    cells.columns, first = range(cells.shape[1]), cells.iloc[0].tolist()
    if header is None:
        header = any(x.lower() in known_names for x in first) or _is_header(path, cells)
    if not header:
        return cells, separator
    if len(cells) == 1:
        raise ValueError(f"{path} has a header and no data")
    cells = cells.iloc[1:].set_axis(first, axis=1)
    if first[0].lower() in ("", "unnamed: 0") and len(first) > 1:
        _warn(path, "the first column has no name, and is left out as an index")
        cells = cells.iloc[:, 1:]
    if cells.columns.has_duplicates:
        raise ValueError(
            f"{path} has two columns named {cells.columns[cells.columns.duplicated()][0]!r}"
        )
    return cells, separator


def _body(path: Path, rows: Rows) -> Rows:
    """The header and the data, all of one width."""
    filled = {number: row for number, row in rows.items() if any(row)}
    if not filled:
        raise ValueError(f"{path} is empty")
    reaches = Counter(max(i for i, x in enumerate(row, 1) if x) for row in filled.values())
    width = max(reaches, key=lambda reach: (reaches[reach], reach))
    margin = min(next(i for i, x in enumerate(row) if x) for row in filled.values())
    for number in list(filled)[:-1]:
        if not _is_title(filled[number][margin:], width - margin):
            break
        title = next(filter(None, filled.pop(number)))
        _warn(path, f"row {number}, {title!r:.40}, is left out as a title")
    (top, first), last = next(iter(filled.items())), max(filled)
    if blank := [number for number in rows if top < number < last and number not in filled]:
        _warn(path, f"blank rows are left out: {str(blank)[1:-1]:.80}")
    if len(filled) > 2 and filled[last][margin].lower().rstrip(":") in ("total", "totals", "sum"):
        raise ValueError(f"{path}, row {last}: this is a row of totals. Remove it")
    width = max(width, *(i for i, x in enumerate(first, 1) if x))
    for number, row in filled.items():
        if len(row) < width or any(row[width:]):
            raise ValueError(
                f"{path}, row {number}: it has {len(row)} cells, where the table has {width}. "
                "Each row, and the header, needs one for every column"
            )
    return {number: row[:width] for number, row in filled.items()}


def _is_title(row: list[str], width: int) -> bool:
    from jaxbandits.io.numerals import is_missing, is_numeral

    words = [cell for cell in row if cell]
    if row[0].startswith("#") and not is_missing(row[0]) and (width == 1 or len(words) < width):
        return True
    is_short = len(words) == 1 < width or (len(row) < width - 1)
    return is_short and bool(row[0]) and not is_missing(row[0]) and not is_numeral(row[0])


def _is_header(path: Path, cells: "pd.DataFrame") -> bool:
    from jaxbandits.io.numerals import bad_cell, holds_numbers, is_missing, is_numeral

    row, first, rest = cells.index[0], cells.iloc[0].tolist(), cells.iloc[1:_ROWS_SAMPLED]
    numeric = [i for i in cells if holds_numbers(rest[i])]
    named = [i for i in numeric if not is_numeral(first[i]) and not is_missing(first[i])]
    numbers = [int(x) for x in first if x.isdecimal()]
    in_order = len(numbers) > 1 and (np.diff(numbers) == 1).all()
    if not numeric:
        is_header = not set(first) & set(rest.to_numpy().ravel())
        role = "the header" if is_header else "data"
        _warn(path, f"row {row} is taken as {role}; header overrides that")
        return is_header
    if named and not any(map(is_numeral, first)):
        return True
    if not first[0] and first[1:] == [str(i) for i in range(len(first) - 1)]:
        return True  # as pandas saves an array
    if named:
        problem = (
            "is text among numbers: correct it, or set header=True if this row names the columns"
        )
        raise bad_cell(path, row, named[0], first[named[0]], problem)
    if len(numeric) < len(first) or (in_order and len(numbers) == len(first)):
        _warn(path, f"row {row} is taken as data; set header=True if it names the columns")
    return False


def _picked(path: Path, cells: "pd.DataFrame", columns: Sequence[str | int]) -> "pd.DataFrame":
    chosen, names = [], list(cells.columns)
    for column in [columns] if isinstance(columns, str | int) else columns:
        alike = [name for name in names if str(name).lower() == str(column).lower()]
        if isinstance(column, int) and 0 <= column < len(names):
            chosen.append(names[column])
        elif column in names or len(alike) == 1:
            chosen.append(column if column in names else alike[0])
        else:
            raise ValueError(f"{path}: {unknown('column', column, names)}")
    if len(set(chosen)) != len(chosen) or not chosen:
        raise ValueError(f"columns must name at least one column, and none twice; got {columns}")
    return cells[chosen]


def _warn(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", UserWarning, stacklevel=5)
