"""Columns of text as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
_UNITS = "$€£¥₹% \u00a0"
_GROUPING = {".": ",", ",": "."}


def _pattern(decimal: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), f"[{_GROUPING[decimal]}' \u00a0\u202f\u2019]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?", re.A)


_PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}


def is_numeral(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether at least half are numbers. "$5" counts, so it is refused and not read as text."""
    present = [cell.strip(_UNITS) for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_numeral, present)) >= len(present)


def bad_cell(path: Path, row: object, column: object, cell: object, problem: str) -> ValueError:
    return ValueError(f"{path}, row {row}, column {column!r}: {cell!r} {problem}")


def typed(path: Path, cells: pd.DataFrame, decimal: str | None, separator: str) -> pd.DataFrame:
    """A column that is mostly numbers must be all numbers, or missing. Others stay text."""
    missing = cells.map(is_missing).astype(bool)
    numeric = {name: x[~missing[name]] for name, x in cells.items() if holds_numbers(x.unique())}
    decimal = decimal or _decimal(path, numeric, separator)
    plain = str.maketrans(
        {decimal: ".", "\u2212": "-"} | dict.fromkeys(f"{_GROUPING[decimal]}' \u00a0\u202f\u2019")
    )
    columns = dict(cells.mask(missing).items())
    for name, column in numeric.items():
        is_number = _PATTERNS[decimal].fullmatch
        values = np.array([float(x.translate(plain)) if is_number(x) else np.nan for x in column])
        if not np.isfinite(values).all():
            row = column.index[np.isfinite(values).argmin()]
            problem = f"is not a finite number, with no unit and the decimal mark {decimal!r}"
            raise bad_cell(path, row, name, column[row], problem)
        whole = len(values) == len(cells) and (values % 1 == 0).all() and abs(values).max() < 2**53
        numbers = pd.Series(values.astype(int) if whole else values, column.index)
        columns[name] = numbers.reindex(cells.index)
    return pd.DataFrame(columns).infer_objects()


def _decimal(path: Path, columns: dict[Hashable, pd.Series], separator: str) -> str:
    """The decimal mark that fits more of the file's numbers. "1,234" alone fits both."""
    marks = ".," if separator == ";" else ","
    doubtful = [
        (row, name, cell)
        for name, column in columns.items()
        for row, cell in column.items()
        if any(map(cell.__contains__, marks))
    ]
    if not doubtful:
        return "."
    votes = dict.fromkeys(_PATTERNS, 0)
    for column in columns.values():
        for mark, pattern in _PATTERNS.items():
            votes[mark] += sum(1 for cell in column if pattern.fullmatch(cell))
    if votes["."] == votes[","]:
        problem = "could be read two ways: set decimal='.' or decimal=','"
        raise bad_cell(path, *doubtful[0], problem)
    return max(votes, key=votes.__getitem__)
