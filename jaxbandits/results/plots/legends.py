"""Legends, which always lie outside the axes, and so cover no data."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from jaxbandits.results.plots.style import PLAIN
from jaxbandits.theory.bound import Bound

MOST_ENTRIES = 12
_CHARACTERS_AN_INCH, _HANDLE_CHARACTERS, _MOST_COLUMNS = 18, 7, 4
_HOW_IT_HOLDS = {"always": "every run", "expectation": "mean", "probability": "w.h.p."}
_SIDES = {"upper": "", "lower": "lower bound", "equal": "equality"}


def bound_label(bound: Bound, *remarks: str) -> str:
    """Its name and how it holds, such as "Theorem 12 (w.h.p., vacuous)"."""
    how = [_HOW_IT_HOLDS[bound.holds], _SIDES[bound.side], *remarks]
    return f"{bound.name} ({', '.join(filter(None, how))})"


def thinned(entries: list[tuple[Line2D, object]]) -> tuple[list[Line2D], str]:
    """From pairs of a line and its policy, the lines to name and a remark for the legend's title.

    Each name appears once. If there are too many, every policy keeps a few, from light to dark.
    """
    named: dict[object, dict[object, Line2D]] = defaultdict(dict)
    for line, policy in entries:
        named[policy].setdefault(line.get_label(), line)
    total, kept = sum(map(len, named.values())), []
    each = total if total <= MOST_ENTRIES else min(max(MOST_ENTRIES // len(named), 1), 4)
    for own in ([*x.values()] for x in named.values()):
        count = min(each, len(own))
        kept += [own[i * (len(own) - 1) // max(count - 1, 1)] for i in range(count)]
    return kept, f"; {len(kept)} of {total} curves are named" * (len(kept) < total)


def legend_under(ax: Axes, lines: Sequence[Artist], title: str = "") -> None:
    if not lines and not title:
        return
    if not lines:  # a legend must have an entry
        lines, title = [Line2D([], [], ls="", label=title)], ""
    figure = ax.get_figure(root=True)
    assert figure is not None
    # It hangs a fixed distance below the axes: the height of the tick labels and the axis label.
    drop = 1.3 * sum(_points(x) for x in ("xtick.labelsize", "axes.labelsize")) + 10
    anchor = offset_copy(ax.transAxes, figure, y=-drop, units="points")
    inches = ax.get_position().width * figure.get_figwidth()
    place: dict = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": anchor}
    legend = _plain(
        ax.legend(**_entries(lines, title, inches), **place, borderaxespad=0, borderpad=0)
    )
    if figure.get_layout_engine() is None and (cell := ax.get_subplotspec()):
        # Nothing else will make room for it. Starting from its cell, a second call takes no more.
        box, height = (
            cell.get_position(figure),
            legend.get_window_extent().height / figure.bbox.height,
        )
        height += 0 if cell.is_last_row() else drop / 72 / figure.get_figheight()
        height = min(height, 0.6 * box.height)
        ax.set_position(
            (ax.get_position().x0, box.y0 + height, ax.get_position().width, box.height - height)
        )
        ax.set_in_layout(True)


def legend_of_figure(figure: Figure, lines: Sequence[Artist], title: str) -> None:
    _plain(
        figure.legend(**_entries(lines, title, figure.get_figwidth()), loc="outside lower center")
    )


def _entries(lines: Sequence[Artist], title: str, inches: float) -> dict:
    per_inch = _CHARACTERS_AN_INCH * 10 / matplotlib.rcParams["font.size"]
    longest = max(int(inches * per_inch) - _HANDLE_CHARACTERS, 20)
    labels = [textwrap.fill(str(line.get_label()), longest) for line in lines]
    widths = [max(map(len, label.split("\n"))) + _HANDLE_CHARACTERS for label in labels]

    def fits(columns: int) -> bool:
        return sum(x.max(initial=0) for x in np.array_split(widths, columns)) <= inches * per_inch

    columns = next(filter(fits, range(min(len(labels), _MOST_COLUMNS), 0, -1)), 1)
    size = matplotlib.rcParams["legend.fontsize"]
    size = "small" if size == matplotlib.rcParamsDefault["legend.fontsize"] else size
    return {
        "handles": lines,
        "labels": labels,
        "title": textwrap.fill(title, max(int(inches * per_inch), 20)),
        "ncols": columns,
        "columnspacing": 1,
        "fontsize": size,
        "title_fontsize": size,
        "alignment": "left",
        "frameon": False,
    }


def _points(setting: str) -> float:
    return FontProperties(size=matplotlib.rcParams[setting]).get_size_in_points()  # type: ignore[index]


def _plain(legend: Legend) -> Legend:
    for text in legend.get_texts():
        text.set(**PLAIN)
    return legend
