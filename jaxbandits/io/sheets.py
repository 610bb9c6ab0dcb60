"""A CSV, TSV or xlsx file as rows of text, by their row number in the file."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from jaxbandits.core.spelling import one_of
from jaxbandits.io.files import check_size, decoded

MAX_BYTES = 2**28
_SEPARATORS = "\t;|,"  # commas last, since they may be decimal
_ROWS_SAMPLED = 200

Rows = dict[int, list[str]]


def text_rows(path: Path, separator: str | None) -> tuple[Rows, str]:
    text = decoded(path)
    try:
        separator = separator or _separator(path, text)
        return dict(_split(text, separator)), separator
    except csv.Error as error:
        raise ValueError(f"{path} is not a table, or has an unclosed quote: {error}") from None


def sheet_rows(path: Path, sheet: str | None) -> Rows:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES)
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise ValueError(f"{path} is not an xlsx workbook, or is damaged: {error}") from None
    sheets = {}
    for name in book.sheetnames if sheet is None else [one_of("sheet", sheet, book.sheetnames)]:
        book[name].reset_dimensions()  # some programs record the wrong size
        if any(map(any, rows := [[*map(_as_text, row)] for row in book[name].values])):
            sheets[name] = rows
    if len(sheets) > 1:
        raise ValueError(f"{path} has the sheets {list(sheets)}: name one with sheet")
    rows = next(iter(sheets.values()), [])
    width = max(map(len, rows), default=0)
    return {number: row + [""] * (width - len(row)) for number, row in enumerate(rows, 1)}


def _as_text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _split(text: str, separator: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    given = map(str.strip, lines) if separator == " " else lines
    reader = csv.reader(given, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, [cell.strip() for cell in row]) for row in reader)


def _separator(path: Path, text: str) -> str:
    """The separator in most lines. `csv.Sniffer` is misled by titles and by decimal commas."""
    lines = [line for line in text[: 2**20].splitlines() if line.strip()][:_ROWS_SAMPLED]
    for separator in _SEPARATORS:
        splits = Counter(len(row) > 1 for _, row in _split("\n".join(lines), separator, False))
        if splits[True] >= max(splits[False], 1):
            is_one_name = separator == "," and len(lines) > 1 and "," not in lines[0]
            if is_one_name and all(re.fullmatch(r"-?\d+(,\d+)?", x.strip()) for x in lines[1:]):
                raise ValueError(
                    f"{path}: {lines[-1]!r} may be one number or two. "
                    "Set separator=';' for decimal commas, or separator=',' for two columns"
                )
            return separator
    has_spaced_numbers = lines and re.fullmatch(r"(\S+ +)+[-+.\deE]+", lines[-1].strip())
    return " " if has_spaced_numbers else "\t"
