"""Columns of text as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

# Among text only the spellings that programs write count, since "na" or "Nan" may be a name.
MISSING_TEXT = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
MISSING_NUMBER = frozenset({"", "?", *map(str.lower, MISSING_TEXT)})
QUOTED = "\x1e"  # follows one of those spellings if it stood in quotes. `str.strip` removes it
_UNITS = "$€£¥₹% \u00a0"
_GROUPING = {mark: f"{other}' \u00a0\u202f\u2019" for mark, other in (".,", ",.")}
_PATTERNS = {
    mark: re.compile(
        rf"[-+\u2212]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in _GROUPING.items()
}


class Notation(NamedTuple):
    """How a file is written. What is empty has yet to be found."""

    separator: str
    decimal: str
    missing: frozenset[str]
    encoding: str

    @classmethod
    def given(
        cls, separator: str | None, decimal: str | None, missing: object, encoding: str
    ) -> Self:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
        if len(separator or "") > 1:
            raise ValueError(f"separator must be one character, got {separator!r}")
        marks = frozenset(map(str, np.ravel(np.array(missing, object))))
        return cls(separator or "", decimal or "", marks, encoding)


class Unreadable(ValueError):
    """Stands for a workbook's cell that has no value of its own, and says why."""


def refuse_unreadable(path: Path, cells: pd.DataFrame) -> None:
    for name, column in cells.items() if path.suffix.lower().startswith(".xls") else ():
        for row, cell in column[[isinstance(x, Unreadable) for x in column]].items():
            raise ValueError(f"{path}, row {row}, column {name!r}: the cell {cell}")


def is_numeral(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def holds_numbers(cells: Collection[object], missing: Collection[str] = ()) -> bool:
    """Whether at least half of the distinct values are numerals.

    "$5" counts as one, so that a column of prices is refused and not kept as text.
    """
    texts = {str(x).strip() for x in np.asarray(cells)[:: 1 + len(cells) // 200]}
    present = [
        x.strip(_UNITS) for x in texts if x.lower() not in MISSING_NUMBER and x not in missing
    ]
    return 2 * sum(map(is_numeral, present)) >= len(present)


def only_mark(sample: pd.DataFrame) -> str:
    """The decimal mark of these numbers, if it is clear and the other mark appears nowhere."""
    text = "".join(sample.to_numpy().ravel())
    return _likelier_mark(sample) if ("." in text) != ("," in text) else ""


def _likelier_mark(cells: pd.DataFrame) -> str:
    """The decimal mark that fits more of the numbers written as text. "1,234" fits both."""
    columns = [x.unique() for _, x in cells.items() if x.dtype.kind == "O" and holds_numbers(x)]
    texts = [x.strip() for column in columns for x in column if isinstance(x, str)]
    point, comma = (sum(map(bool, map(x.fullmatch, texts))) for x in _PATTERNS.values())
    return "" if point == comma else "." if point > comma else ","


def as_labels(column: pd.Series, notation: Notation) -> pd.Index:
    """Numbers where that loses nothing, and otherwise the text, so "007" is not 7."""
    texts, mark = column.astype(str).str.strip(), notation.decimal or "."
    if texts.str.fullmatch(rf"-?(0|[1-9]\d{{0,14}})([{mark}]\d+)?").all():
        numbers = pd.to_numeric(texts.str.replace(mark, "."))
        if numbers.nunique() == texts.nunique():  # or 2024.1 and 2024.10 would be one month
            return pd.Index(numbers)
    return pd.Index(texts.mask(texts == ""))


def bad_cell(path: Path, row: object, column: object, cell: object, problem: str) -> ValueError:
    return ValueError(f"{path}, row {row}, column {column!r}: {cell!r} {problem}")


def typed(path: Path, cells: pd.DataFrame, notation: Notation) -> pd.DataFrame:
    """A column that is mostly numbers must be all numbers, or missing. Others stay text."""
    refuse_unreadable(path, cells)
    mark, missing = notation.decimal or _likelier_mark(cells), notation.missing
    doubtful = set() if mark else {",", "."} if notation.separator == ";" else {","}
    pattern, mark = _PATTERNS[mark or "."], mark or "."
    plain = str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(_GROUPING[mark]))

    def number(cell: str | float) -> float:
        """Infinity marks a cell that cannot be read."""
        if not isinstance(cell, str):
            return cell
        if (cell := cell.strip()).lower() in MISSING_NUMBER or cell in missing:
            return np.nan
        is_clear = pattern.fullmatch(cell) and doubtful.isdisjoint(cell)
        return float(cell.translate(plain)) if is_clear else np.inf

    def text(cell: str) -> str | float:
        bare = cell.strip().replace("\r\n", "\n")
        is_missing = not bare or bare in missing or (bare in MISSING_TEXT and QUOTED not in cell)
        return np.nan if is_missing else bare

    def converted(column: pd.Series) -> np.ndarray:
        values = column.to_numpy()
        if values.dtype == object:
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            if not holds_numbers(distinct, missing):
                return np.array([*map(text, map(str, distinct))], object)[codes]
            values = np.array([*map(number, distinct)], float)[codes]
        if np.isinf(values).any():
            cell = str(column[row := column.index[np.isinf(values).argmax()]]).strip()
            problem = f"is not a finite number, with no unit and the decimal mark {mark!r}"
            problem += ". If it marks a missing number, name it with missing"
            if doubtful & set(cell) and is_numeral(cell):
                problem = "could be read two ways: set decimal='.' or decimal=','"
            raise bad_cell(path, row, column.name, cell, problem)
        if missing:
            values = np.where(np.isin(values, pd.to_numeric([*missing], "coerce")), np.nan, values)
        is_whole = values.dtype == float and all(map(float.is_integer, values))
        return values.astype(int) if is_whole and abs(values).max() < 2**53 else values

    columns = {name: converted(column) for name, column in cells.items()}
    return pd.DataFrame(columns, cells.index, copy=False).infer_objects()
