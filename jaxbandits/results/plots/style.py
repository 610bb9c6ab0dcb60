"""What all figures share: colours, markers, and legends that lie outside the axes.

Sizes, fonts and grids are left to the user's Matplotlib style.
"""

import os
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from jaxbandits.io.files import replacing
from jaxbandits.theory.bound import Bound

# Okabe and Ito's colours, which stay distinct under colour blindness, less the faint yellow.
COLOURS: tuple[str, ...]
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
COLOURS += "#882255", "#999933", "#888888"  # Paul Tol's wine and olive, and a grey
MARKERS = "os^DvPX*<"  # one fewer than the colours, so that no pair of the two soon repeats
PLAIN: dict[str, Any] = {"parse_math": False}  # names are the user's text, dollar signs and all
_LIGHTEST, _DARKEST = 0.55, -0.45  # the share of white, or if negative of black, in a shade
MOST_ENTRIES = 12  # of a legend
_CHARACTERS_AN_INCH, _HANDLE_CHARACTERS, _MOST_COLUMNS = 18, 7, 4
_HOW_IT_HOLDS = {"always": "every run", "expectation": "mean", "probability": "w.h.p."}
_SIDES = {"upper": "", "lower": "lower bound", "equal": "equality"}


def new_figure(width: float = 1, height: float = 1) -> Figure:
    """Its size is in units of the style's."""
    import matplotlib.pyplot as plt

    size = np.multiply(matplotlib.rcParams["figure.figsize"], [width, height])
    return plt.figure(figsize=tuple(size), layout="constrained")


def given_axes(ax: object, count: int, what: str) -> list[Axes]:
    axes = list(np.ravel(np.array(ax, object)))
    if len(axes) != count or not all(isinstance(x, Axes) for x in axes):
        raise ValueError(f"ax must hold {count} axes, one for each {what}; got {ax!r:.60}")
    return axes


def hues() -> Sequence:
    """The style's colours if it has its own, and otherwise ours."""
    cycle = matplotlib.rcParams["axes.prop_cycle"]
    is_default = cycle == matplotlib.rcParamsDefault["axes.prop_cycle"]
    return COLOURS if is_default else cycle.by_key().get("color", COLOURS)


def looks(curves: list[tuple], policies: list[str]) -> dict[tuple, dict[str, Any]]:
    """The colour and marker of each curve, by its pairs of an axis and a label.

    A policy's place in `policies` fixes its hue and its marker, which tells it apart in greyscale.
    Its curves go from light to dark. If it is the only policy, each has a marker of its own.
    """
    shades = defaultdict(list)
    for labels in dict.fromkeys(curves):
        shades[dict(labels).get("policy")].append(labels)
    palette, found = hues(), {}
    for policy, own in shades.items():
        place = 0 if policy is None else policies.index(policy)
        hue = np.array(to_rgb(palette[place % len(palette)]))
        reach = min(len(own) / 4, 1) * (len(own) > 1)  # two shades need not be as far apart as ten
        for rank, white in enumerate(reach * np.linspace(_LIGHTEST, _DARKEST, len(own))):
            colour = hue * (1 - abs(white)) + max(white, 0)
            marker = MARKERS[(place if len(policies) > 1 else rank) % len(MARKERS)]
            found[own[rank]] = {"color": tuple(colour.tolist()), "marker": marker}
    return found


def title_of(variable: object) -> str:
    return str(variable).replace("steady_state", "steady-state").replace("_", " ")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Journals refuse the Type 3 fonts that Matplotlib embeds by default."""
    with replacing(path) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, dpi=150)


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
    legend = ax.legend(**_entries(lines, title, inches), **place, borderaxespad=0, borderpad=0)
    for text in legend.get_texts():
        text.set(**PLAIN)
    if figure.get_layout_engine() is None and (cell := ax.get_subplotspec()):
        # Nothing else will make room for it. Starting from its cell, a second call takes no more.
        box, now = cell.get_position(figure), ax.get_position()
        height = legend.get_window_extent().height / figure.bbox.height
        height += 0 if cell.is_last_row() else drop / 72 / figure.get_figheight()
        height = min(height, 0.6 * box.height)
        ax.set_position((now.x0, box.y0 + height, now.width, box.height - height))
        ax.set_in_layout(True)


def legend_of_figure(figure: Figure, lines: Sequence[Artist], title: str) -> None:
    entries = _entries(lines, title, figure.get_figwidth())
    for text in figure.legend(**entries, loc="outside lower center").get_texts():
        text.set(**PLAIN)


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
