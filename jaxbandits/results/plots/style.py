"""What all figures share."""

import os
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.io.files import replacing

# Okabe and Ito's colours, which stay distinct under colour blindness, less the faint yellow.
COLOURS: tuple[str, ...]
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
COLOURS += "#882255", "#999933", "#888888"  # Paul Tol's wine and olive, and a grey
LEGEND_ENTRIES = 12
PLAIN: dict[str, Any] = {"parse_math": False}  # names are the user's text, dollar signs and all


def new_figure(width: float = 7, height: float = 5.5) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Axes | None) -> Axes:
    return new_figure().add_subplot() if ax is None else ax


def palette(count: int) -> list:
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.95, count)))


def title_of(variable: object) -> str:
    return str(variable).replace("steady_state", "steady-state").replace("_", " ")


def add_legend(ax: Axes, lines: list, title: str) -> None:
    if len(lines) > LEGEND_ENTRIES:
        curves = [line for line in lines if line.get_linestyle() == "-"]
        lines = curves[:: -(-len(curves) // LEGEND_ENTRIES)]
        title += f"\n{len(lines)} of {len(curves)} curves named; any dashed line is a bound"
    # Only a constrained layout makes room under the axes, where the legend hides no curve.
    below = {"loc": "upper left", "bbox_to_anchor": (0, -0.14), "frameon": False}
    place: dict = below if ax.figure.get_constrained_layout() else {}
    labels = [line.get_label() for line in lines]
    legend = ax.legend(
        lines, labels, title=title, fontsize=9, title_fontsize=9, alignment="left", **place
    )
    for text in legend.get_texts():
        text.set(**PLAIN)


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Journals refuse the Type 3 fonts that Matplotlib embeds by default."""
    with replacing(path) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, dpi=150)
