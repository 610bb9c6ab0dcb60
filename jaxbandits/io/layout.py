"""Telling a table's title, header and totals from its data. What is left out is said."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbandits.io import sheets
from jaxbandits.io.files import warn
from jaxbandits.io.numerals import (
    MISSING_NUMBER,
    Notation,
    bad_cell,
    holds_numbers,
    is_numeral,
    refuse_unreadable,
)
from jaxbandits.io.sheets import Rows, is_blank

TOTAL = re.compile(r"(?i)\s*(grand |overall )?(totals?( \d+)?|sum|average|avg|mean):?\s*")
_ROWS_SAMPLED = 500


def read_cells(
    path: Path,
    notation: Notation,
    header: bool | None = None,
    sheet: str | None = None,
    *,
    known_names: Collection[str] = (),
    as_text: Callable[[list], list] = list,
) -> tuple[pd.DataFrame, Notation]:
    """The data under its columns' names, and the notation with what was found of it.

    The first rows settle the layout. One that has any of `known_names` is a header. Given all the
    names, `as_text` picks the columns whose text must stay as it was written.
    """
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path} cannot be read: save it as xlsx or CSV")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    if is_workbook:
        rows, notation = sheets.workbook_rows(path, sheet), notation._replace(separator="")
    else:
        separator = notation.separator or sheets.separator_of(path, notation.encoding)
        notation = notation._replace(separator=separator)
        rows = sheets.first_rows(path, notation, _ROWS_SAMPLED)
    width = _without_title(path, rows)
    kept = dict(sheets.filled(path, rows.items(), width))
    cells = pd.DataFrame([*kept.values()], pd.Index([*kept], name="row"), dtype=object)
    refuse_unreadable(path, cells.head(1))
    sample = cells.head(_ROWS_SAMPLED).map(str).astype(object)
    top, first = sample.index[0], sample.iloc[0].tolist()
    if header is None:
        is_known = any(x.lower() in known_names for x in first)
        header = is_known or _is_header(path, sample, notation.separator, bool(known_names))
    cells = cells.iloc[1:] if header else cells
    if cells.empty:
        raise ValueError(f"{path} has a header and no data")

    def names_of(cells: pd.DataFrame) -> dict[int, str | int]:
        used = [i for i in cells if first[i] or cells[i].ne("").any()]
        return {i: first[i] if header else place for place, i in enumerate(used)}

    if not is_workbook:  # so far only the first rows have been read
        names = names_of(cells)
        labels = as_text([*names.values()])
        values = cells[[i for i in names if names[i] not in labels]]
        cells, notation = sheets.text_cells(path, notation, values, width)
    if blank := pd.RangeIndex(top + 1, cells.index[-1]).difference(cells.index).tolist():
        warn(path, f"blank rows are left out: {str(blank)[1:-1]:.80}")
    names = names_of(cells)
    cells = cells[[*names]].set_axis([*names.values()] if header else range(len(names)), axis=1)
    if cells.columns.has_duplicates:
        raise ValueError(f"{path} has two columns named {cells.columns.value_counts().idxmax()!r}")
    return cells, notation


def unnamed_first(names: list) -> list:
    """The first of the names, if it stands for none, as where pandas or R saved row labels."""
    return names[:1] if len(names) > 1 and str(names[0]).lower() in ("", "unnamed: 0") else []


def _without_title(path: Path, rows: Rows) -> int:
    """Remove what stands above the header from `rows`, and return the table's width."""
    spans = {n: np.flatnonzero([x != "" for x in row]) for n, row in rows.items()}
    spans = {n: span for n, span in spans.items() if span.size}
    if not spans:
        raise ValueError(f"{path} is empty")
    reaches, margin = Counter(x[-1] + 1 for x in spans.values()), min(x[0] for x in spans.values())
    width = max(reaches, key=lambda reach: (reaches[reach], reach))
    for number, following in itertools.pairwise(spans):
        row = [*map(str, rows[number][margin:])]
        # NumPy's savetxt writes the names as a comment.
        names = [*row[1:]] if row[0] == "#" else [re.sub(r"^# (?!of )", "", row[0]), *row[1:]]
        is_whole = all(names) and len(names) == width and (width > 1 or " " not in names[0])
        below = str(rows[following][0])  # "# purchases" above a count is a name as it stands
        if is_whole and names != row and is_numeral(below) and (row[0] == "#" or "." in below):
            rows[number] = names
            break
        if not _is_title(row, width - margin):
            break
        warn(path, f"row {number}, {rows.pop(number)[margin]!r:.40}, is left out as a title")
    top = next(row for row in rows.values() if not is_blank(row))
    return max(width, *(i for i, x in enumerate(top, 1) if x != ""))


def _is_title(row: list[str], width: int) -> bool:
    words = len(row) - row.count("")
    is_short = words == 1 < width or len(row) < width - 1
    is_comment = row[0].startswith("#") and (width == 1 or words < width)
    return (is_short or is_comment) and not (row[0].lower() in MISSING_NUMBER or is_numeral(row[0]))


def _is_header(path: Path, sample: pd.DataFrame, separator: str, is_edges: bool) -> bool:
    sample = sample.loc[:, sample.any()]
    row, first, rest = sample.index[0], sample.iloc[0].tolist(), sample.iloc[1:].to_numpy()
    numeric = [i for i, column in enumerate(rest.T) if holds_numbers(column)]
    named = [i for i in numeric if not (is_numeral(first[i]) or first[i].lower() in MISSING_NUMBER)]
    if not numeric:
        is_header = not set(first) & set(rest.ravel())
        warn(
            path,
            f"row {row} is taken as {'the header' if is_header else 'data'}; header says which",
        )
        return is_header
    labels = {*rest[:, 0]} - {""}
    if first.count("") == 1 and not first[0] and 0 not in numeric and len(labels) == len(rest):
        return True  # an empty corner, above the rows' labels
    if named and any(map(is_numeral, first)):
        problem = "is text among numbers: correct it, or set header=True if it names a column"
        raise bad_cell(path, row, named[0], first[named[0]], problem)
    if named or first == ["", *map(str, range(len(first) - 1))]:  # as pandas saves an array
        return True
    if _may_be_names(sample, separator, is_edges):
        raise ValueError(
            f"{path}, row {row}: {', '.join(first):.60} may name the columns, or be data. "
            "Set header=True or header=False"
        )
    texts = [i for i in range(len(first)) if i not in numeric]
    if texts and not any(first[i] in rest[:, i] for i in texts):
        warn(path, f"row {row} is taken as data; set header=True if it names the columns")
    return False


def _may_be_names(sample: pd.DataFrame, separator: str, is_edges: bool) -> bool:
    """Whether the first row's numbers count the columns, are years, or are ids above fractions."""
    columns = [x.tolist() for _, x in sample.items() if x.iloc[0] and len(x) > 1]
    numeric = [x for x in columns if is_numeral(x[0])]
    names = [int(x[0]) for x in numeric if x[0].isdecimal()]
    if not 0 < len({*names}) == len(numeric):
        return False
    if any(x[0] in x[1:] for x in columns if x not in numeric):  # a class, such as "yes"
        return False
    is_from_pandas = names == [*range(len(names))]
    if is_edges:  # "0,1" begins many a list, whose other edges then meet those nodes
        are_nodes = any(x[0] in y[1:] for x in numeric[:2] for y in numeric[:2])
        return is_from_pandas and separator not in (" ", "\t") and not are_nodes
    above_fractions = not any(y.lstrip("-").isdecimal() for x in numeric for y in x[1:])
    are_ids = above_fractions and len(names) > 1 and max(names) > 1
    return is_from_pandas or are_ids or all(1800 <= x <= 2200 for x in names)


def label_of_total(cells: pd.DataFrame) -> str | None:
    """The last row's first text, if that is a word such as "Total" which no row above has."""
    texts = {name: x for name, x in cells.iloc[-1].items() if isinstance(x, str) and x}
    name, label = next(iter(texts.items()), (None, ""))
    if not TOTAL.fullmatch(label) or len(cells) < 2 or cells[name].eq(label).sum() > 1:
        return None
    is_a_class = label in ("average", "mean") and not cells[name].is_unique  # beside "good"
    return None if is_a_class else label


def sums_up(table: pd.DataFrame) -> bool:
    """Whether the last row is the sum of the rest in most of its columns, or else their mean.

    Columns of few values do not count, as unit vectors are often followed by their sum or mean.
    """
    columns = [x for _, x in table.items() if x.dtype.kind in "iuf" and x.tail(1).notna().all()]
    columns = [x.dropna() if x.hasnans else x for x in columns if x.head(200).nunique() > 5]
    return 2 * sum(_ends_in_summary(np.asarray(x)) for x in columns) > len(columns)


def _ends_in_summary(values: np.ndarray) -> bool:
    last, rest = values[-1], values[:-1]
    total = rest.sum(dtype=float)
    # Each row may have been rounded. In 1, 2, 4, 8, ... the last is nearly the sum too, but small.
    is_sum = np.isclose(last, total, 2e-3, 0) and abs(last) > 3 * abs(rest).max()
    return bool(is_sum or (last % 1 and np.isclose(last * len(rest), total, 1e-9, 0)))
