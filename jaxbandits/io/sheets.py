"""The cells of a CSV, TSV or xlsx file, by their row number in the file."""

import csv
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.core.checks import one_of
from jaxbandits.io.files import MAX_BYTES, check_size, lines_of, warn
from jaxbandits.io.numerals import (
    MISSING_NUMBER,
    Unreadable,
    holds_numbers,
    likelier_mark,
)

Row = tuple[int, list[Any]]
# Before version 3.1, pandas may miss a number's last digits unless it is asked not to.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)


def split(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Row]:
    lines = map(str.strip, lines) if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, [cell.strip() for cell in row]) for row in reader)


def separator_of(path: Path, text: Iterable[str]) -> str:
    """The separator in most lines. `csv.Sniffer` is misled by titles and by decimal commas."""
    lines = [*itertools.islice((line.rstrip("\n") for line in text if line.strip()), 200)]
    for separator in "\t;|,":  # commas last, since they may be decimal
        splits = [len(row) > 1 for _, row in split(lines, separator, False)]
        if 2 * sum(splits) >= max(len(splits), 1):
            is_one_name = separator == "," and len(lines) > 1 and "," not in lines[0]
            if is_one_name and all(re.fullmatch(r"-?\d+(,\d+)?", x.strip()) for x in lines[1:]):
                raise ValueError(
                    f"{path}: {lines[-1]!r} may be one number or two. "
                    "Set separator=';' for decimal commas, or separator=',' for two columns"
                )
            return separator
    words = [bool(re.fullmatch(r"[-+.\deE]+", x)) for x in "".join(lines[-1:]).split()]
    return " " if len(words) > 1 and (words[-1] or 2 * sum(words) > len(words)) else "\t"


def parsed(
    path: Path, separator: str, sample: pd.DataFrame, decimal: str | None, missing: set[str]
) -> pd.DataFrame | None:
    """The rows from `sample`'s first, with their numbers parsed by pandas, which is quick.

    None wherever pandas would guess, or pad a short row: `split` then reads cell by cell.
    """
    mark, content = decimal or likelier_mark(sample), functools.cache(path.read_bytes)
    *above, first = itertools.islice(lines_of(path), sample.index[0])
    has_open_quote = any(line.count('"') % 2 for line in [*above, first])
    if has_open_quote or (not mark and b"." in content()):
        return None
    numeric = [i for i, x in sample.items() if x.any() and holds_numbers(x, missing)]
    numeric = [i for i in numeric if not sample[i].str.match(r"0\d|\d{16,}$").any()]  # may be ids
    try:
        with warnings.catch_warnings(action="ignore"):  # of mixed types
            body = pd.read_csv(
                path,
                skiprows=len(above),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                dtype={i: object for i in sample if i not in numeric},
                na_values={i: [*MISSING_NUMBER, "NA", "N/A", "NaN", *missing] for i in numeric},
                keep_default_na=False,
                skip_blank_lines=False,
                decimal=mark or ".",
                **({} if _IS_EXACT else {"float_precision": "round_trip"}),
            )
    except ValueError:
        return None
    if body.shape[1] < sample.shape[1]:
        return None
    are_finite = all(body[i].dtype.kind in "if" and not np.isinf(body[i]).any() for i in numeric)
    texts = ("".join(body[i].dropna().to_numpy()) for i in sample if i not in numeric)
    if not are_finite or any("\n" in x or ' "' in x for x in texts):
        return None
    body.index = pd.RangeIndex(sample.index[0], sample.index[0] + len(body), name="row")
    if blank := _blank_lines(path, separator, body):
        body = body.drop(index=[*blank])
    has_long_row = not _is_empty(body.iloc[:, sample.shape[1] :]).all(axis=None)
    # pandas pads a short row with missing cells, so only a count of the file's separators shows it.
    # The count proves nothing if spaces separate the cells, or if quotes may hide a separator.
    left_out = "".join([*above, *blank.values()])
    expected_separators = body.size - len(body) + left_out.count(separator)
    may_have_short_row = _is_empty(body.iloc[:, -1]).any() and (
        separator == " "
        or content().count(b'"') > left_out.count('"')
        or content().count(separator.encode()) != expected_separators
    )
    return None if has_long_row or may_have_short_row else body[sample.columns]


def _blank_lines(path: Path, separator: str, body: pd.DataFrame) -> dict[int, str]:
    """The text of each blank row, by its row number, which counts from 1.

    pandas reads the blank ",," and the data "NA,NA,NA" alike, so the file's text must decide.
    """
    empty = _is_empty(body[_is_empty(body[0])]).all(axis=1)
    lines = ["", *lines_of(path)] if empty.any() else []
    return {n: lines[n] for n in empty.index[empty] if not lines[n].strip(f'{separator}"\n')}


def _is_empty(cells: Any) -> Any:
    return cells.isna() | cells.eq("")


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """A cell that is stored as a number stays one, and any other becomes text."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES)
        book, formulas = (openpyxl.load_workbook(path, data_only=x) for x in (True, False))
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"{path} is not an xlsx workbook, or is damaged: {error}") from None
    names = [x.title for x in formulas.worksheets if any(map(any, x.values))]  # and no chart
    numeric = [x for x in names if any(type(y) in (int, float) for z in book[x].values for y in z)]
    if sheet is None and len(numeric or names) != 1:
        raise ValueError(f"{path} has data in the sheets {names}: name one with sheet")
    page = book[one_of("sheet", sheet or (numeric or names)[0], names)]
    if sheet is None and len(names) > 1:
        warn(path, f"of the sheets {names}, only {page.title!r} holds numbers, and is read")
    rows = [[*map(_value, *pair)] for pair in zip(page.rows, formulas[page.title].values)]  # noqa: B905
    for area in page.merged_cells.ranges:
        top = rows[area.min_row - 1]
        value, is_title = top[area.min_col - 1], top.count("") >= len(top) - 1
        if area.min_col < area.max_col or not isinstance(value, str):  # a name may span rows
            value = "" if is_title else Unreadable(f"lies in the merged cells {area}: unmerge them")
        for row, column in [*area.cells][1:]:
            rows[row - 1][column - 1] = value
    return enumerate(rows, 1)


def _value(cell: Any, written: object) -> object:
    if cell.value is None and written is not None and cell.data_type == "n":
        return Unreadable("is a formula with no saved value: open the file, and save it")
    is_number = type(cell.value) in (int, float)
    return cell.value if is_number else "" if cell.value is None else str(cell.value).strip()
