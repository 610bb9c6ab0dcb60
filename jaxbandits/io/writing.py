"""Tables as CSV, LaTeX and HTML. In each, a user's text stays text."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING

from jaxbandits.io.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_ESTIMATES = ["mean", "sem"]
_NOT_PRINTED = ["best", "low", "high", "runs_needed", "note"]  # of a ranking, in LaTeX
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}  # LaTeX reads [ and * after a row as options
)


def write_table(table: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Save a table, such as a summary, as ".csv" or as a booktabs tabular in ".tex".

    In CSV, text that a spreadsheet would take for a formula gains a leading apostrophe.
    """
    suffix, table = Path(path).suffix.lower(), _flat(table)
    if suffix not in (".csv", ".tex"):
        raise ValueError(f"path must end in .csv or .tex, got {path}")
    with replacing(path) as draft:
        if suffix == ".csv":
            table.map(_never_a_formula).rename(columns=_never_a_formula).to_csv(draft, index=False)
        else:
            draft.write_text(_latex(table), encoding="utf-8")


def html_table(table: "pd.DataFrame") -> str:
    # The classes stop a notebook from reading dollar signs as mathematics.
    classes = ["tex2jax_ignore", "mathjax_ignore"]
    return _flat(table).map(_shown).to_html(index=False, border=0, classes=classes)


def _flat(table: "pd.DataFrame") -> "pd.DataFrame":
    """With the index as columns. An axis that has a column's name, such as "low", is marked."""
    if not any(table.index.names):
        return table
    names = list(table.index.names)
    names = [f"{x} (axis)" if x and x in (*table, *names[:i]) else x for i, x in enumerate(names)]
    return table.rename_axis(names).reset_index(allow_duplicates=True)


def _never_a_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{cell}" if is_formula else cell


def _shown(cell: object) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell)
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 1e4 else f"{cell:,.5g}"


def _latex(table: "pd.DataFrame") -> str:
    import pandas as pd

    def escaped(cell: object) -> str:
        """pandas' own escaping leaves < > | [ ] and * as they are."""
        return _shown(cell).translate(_LATEX)

    text = table.astype(object).map(escaped)
    if {*_ESTIMATES, "best"} <= set(table.columns) and table["best"].dtype == bool:
        text = _as_ranking(text, table)
        text, table = (x.drop(columns=_NOT_PRINTED, errors="ignore") for x in (text, table))
    alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in table.dtypes)
    text = text.set_axis(list(map(escaped, table.columns)), axis=1)
    with pd.option_context("styler.render.max_elements", 2**62):  # or a long table is cut short
        return text.to_latex(index=False, escape=False, column_format=alignment)


def _as_ranking(text: "pd.DataFrame", table: "pd.DataFrame") -> "pd.DataFrame":
    """The best means in bold, and as many decimals as give a typical error two digits."""
    error = table["sem"][table["sem"] > 1e-9 * table["mean"].abs()].median()
    if 0 < error < math.inf:
        shown = f"{{:,.{max(1 - math.floor(math.log10(error)), 0)}f}}".format
        text[_ESTIMATES] = table[_ESTIMATES].map(lambda x: "" if math.isnan(x) else shown(x))
    text["mean"] = text["mean"].mask(table["best"], r"\textbf{" + text["mean"] + "}")
    return text
