"""The cells of a text file or of a workbook, by their row number as a spreadsheet shows it."""

import contextlib
import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from jaxbandits.core.checks import one_of
from jaxbandits.io.files import MAX_BYTES, check_size, decoded, decoding, lines_of, warn
from jaxbandits.io.numerals import (
    MISSING_NUMBER,
    MISSING_TEXT,
    QUOTED,
    Notation,
    Unreadable,
    holds_numbers,
    is_numeral,
    only_mark,
)

Rows = dict[int, list[Any]]
# Before version 3.1, pandas may miss a number's last digits unless it is asked not to.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_NO_MARK = "\x1f"  # as the decimal mark, it makes pandas leave every fraction as text
_NOT_COMPUTED = "is a formula that was not computed: recalculate the workbook, and save it"
_NUMBERS_APART = re.compile(r"\d {2,}-?\.?\d")
_QUOTED_MARK = re.compile(rf'"(?<!"")({"|".join(MISSING_TEXT)})(?="(?!"))')


def is_blank(row: list) -> bool:
    return not "".join(map(str, row)).strip()


def filled(path: Path, rows: Iterable[tuple[int, list]], width: int) -> Iterator[tuple[int, list]]:
    """The rows that are not blank. Each must have a cell for every column, and nothing beyond."""
    for number, row in rows:
        if is_blank(row):
            continue
        if len(row) < width or not is_blank(row[width:]):
            raise ValueError(
                f"{path}, row {number}: it has {len(row)} cells, where the table has {width}. "
                "Each row, and the header, needs one for every column"
            )
        yield number, row[:width]


def separator_of(path: Path, encoding: str) -> str:
    """The separator in most lines. `csv.Sniffer` is misled by titles and by decimal commas."""
    lines = [
        *itertools.islice((x.rstrip("\n") for x in lines_of(path, encoding) if x.strip()), 200)
    ]
    for separator in "\t;|,":  # commas last, since they may be decimal
        splits = [len(row) > 1 for row in _split(path, lines, separator, strict=False)]
        if 2 * sum(splits) >= max(len(splits), 1):
            is_one_name = separator == "," and len(lines) > 1 and "," not in lines[0]
            if is_one_name and all(re.fullmatch(r"-?\d+(,\d+)?", x.strip()) for x in lines[1:]):
                raise ValueError(
                    f"{path}: {lines[-1]!r} may be one number or two. "
                    "Set separator=';' for decimal commas, or separator=',' for two columns"
                )
            # A table that is aligned with spaces may use a tab here and there.
            is_aligned = separator == "\t" and all(_NUMBERS_APART.search(x) for x in lines[-2:])
            return " " if is_aligned else separator
    return " " if _is_split_by_spaces(path, lines) else "\t"


def _is_split_by_spaces(path: Path, lines: list[str]) -> bool:
    """And so is not one column of text, such as addresses."""
    rows = [*_split(path, lines, " ", strict=False)]
    words = [bool(re.fullmatch(r"[-+.\deE]+", x)) for row in rows[-1:] for x in row]
    if len(words) > 1 and (words[-1] or 2 * sum(words) > len(words)):
        return True
    is_padded = 2 * sum("  " in line.strip() for line in lines) > len(lines)
    return is_padded or (len(words) > 1 and any(words) and len({*map(len, rows)}) == 1)


def first_rows(path: Path, notation: Notation, count: int) -> Rows:
    """Each with its own number of cells, which tells a title from a header. pandas pads them."""
    rows = itertools.islice(
        _split(path, lines_of(path, notation.encoding), notation.separator), count
    )
    return {number: [cell.strip() for cell in row] for number, row in enumerate(rows, 1)}


def text_cells(
    path: Path, notation: Notation, sample: pd.DataFrame, width: int
) -> tuple[pd.DataFrame, Notation]:
    """All the rows from the sample's first, and the notation with any decimal mark that it shows.

    Where the sample has a column of numbers, plain ones are parsed. All else stays text.
    """
    numeric = [i for i, x in sample.items() if holds_numbers(x, notation.missing)]
    numeric = [i for i in numeric if any(map(is_numeral, sample[i]))]  # names may follow "na"
    notation = notation._replace(decimal=notation.decimal or only_mark(sample[numeric]))
    numeric = [i for i in numeric if not sample[i].str.match(r"0\d|\d{16,}$").any()]  # may be ids
    first, separator, encoding = sample.index[0], notation.separator, notation.encoding
    # pandas does not say which cells stood in quotes, by which R tells the name "NA" from a gap.
    text = decoded(path, encoding) if len(numeric) < sample.shape[1] else ""
    text = _QUOTED_MARK.sub(rf"\g<0>{QUOTED}", text) if _QUOTED_MARK.search(text) else ""

    def parsed(columns: int) -> pd.DataFrame:
        with decoding(path, encoding), warnings.catch_warnings(action="ignore"):  # of mixed types
            return pd.read_csv(
                io.StringIO(text) if text else path,
                encoding=encoding,
                sep=r"\s+" if separator == " " else separator,
                skipinitialspace=True,
                skiprows=first - 1,
                skip_blank_lines=False,
                names=range(columns),
                dtype={i: object for i in range(columns) if i not in numeric},
                na_values=dict.fromkeys(numeric, (*MISSING_NUMBER, "NA", "N/A", *notation.missing)),
                keep_default_na=False,
                decimal=notation.decimal or _NO_MARK,
                **({} if _IS_EXACT else {"float_precision": "round_trip"}),
            )

    try:
        cells = parsed(max(width, len(first_rows(path, notation, first)[first])))
    except pd.errors.ParserError:  # a row is longer than the first, perhaps by empty cells alone
        cells = parsed(max(map(len, _split(path, lines_of(path, encoding), separator))))
    cells.index = pd.RangeIndex(first, first + len(cells), name="row")

    # pandas reads a short row, the blank ",," and the data "NA,NA,NA" alike, so the text decides.
    last, beyond = cells[width - 1], cells.iloc[:, width:]
    doubtful = cells.index[last.isna() | last.eq("") | beyond.ne("").any(axis=1)].tolist()
    rows = _rows_numbered(path, notation, doubtful, cells.index[-1])
    blank = {*doubtful} - {number for number, _ in filled(path, rows, width)}
    return (cells.drop(index=blank) if blank else cells).iloc[:, :width], notation


def _rows_numbered(
    path: Path, notation: Notation, numbers: list[int], last: int
) -> Iterable[tuple[int, list]]:
    if not numbers:
        return ()
    lines, separator, wanted = [*lines_of(path, notation.encoding)], notation.separator, {*numbers}
    if len(lines) == last:  # no cell holds a line break, so the other lines need no splitting
        return zip(numbers, _split(path, [lines[n - 1] for n in numbers], separator), strict=True)
    return ((n, row) for n, row in enumerate(_split(path, lines, separator), 1) if n in wanted)


def _split(path: Path, lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[list]:
    if separator == " ":  # which stands for any run of spaces and tabs
        lines = (line.replace("\t", " ").strip() for line in lines)
    try:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table, or has an unclosed quote: {error}") from None


def workbook_rows(path: Path, sheet: str | None) -> Rows:
    """A cell that is stored as a number stays one, and any other becomes text."""
    import openpyxl
    from openpyxl.worksheet.cell_range import CellRange

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES)
            is_computed = _is_computed(archive)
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
    rows = [[*map(_value, row)] for row in page.values]
    for written in (x for row in formulas[page.title].rows for x in row if x.data_type == "f"):
        saved = page[written.coordinate]
        if not is_computed or (saved.value is None and saved.data_type == "n"):
            area = CellRange(getattr(written.value, "ref", written.coordinate))  # it may fill many
            for row, column in area.cells:
                with contextlib.suppress(IndexError):  # past the last cell that is stored
                    rows[row - 1][column - 1] = Unreadable(_NOT_COMPUTED)
    for area in page.merged_cells.ranges:
        top = rows[area.min_row - 1]
        value, is_title = top[area.min_col - 1], top.count("") >= len(top) - 1
        if area.min_col < area.max_col or not isinstance(value, str):  # a name may span rows
            value = "" if is_title else Unreadable(f"lies in the merged cells {area}: unmerge them")
        for row, column in [*area.cells][1:]:
            rows[row - 1][column - 1] = value
    return dict(enumerate(rows, 1))


def _is_computed(archive: zipfile.ZipFile) -> bool:
    """Programs that cannot compute save a 0, and say so. openpyxl says so of every workbook."""
    parts = (archive.read(x) for x in archive.namelist() if x.endswith("workbook.xml"))
    for settings in (x for part in parts for x in ElementTree.XML(part).findall("{*}calcPr")):
        is_manual = settings.get("calcMode") == "manual"
        is_stale = is_manual and settings.get("calcOnSave") in ("0", "false")
        if is_stale or settings.get("fullCalcOnLoad") in ("1", "true"):
            return False
    return True


def _value(cell: object) -> object:
    return cell if type(cell) in (int, float) else "" if cell is None else str(cell).strip()
