"""What all figures share. Sizes, fonts and grids are left to the user's Matplotlib style."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from jaxbandits.io.files import replacing
from jaxbandits.theory.case import Record

# Okabe and Ito's colours, which stay distinct under colour blindness, less the faint yellow.
COLOURS: tuple[str, ...]
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
COLOURS += "#882255", "#999933", "#888888"  # Paul Tol's wine and olive, and a grey
MARKERS = "os^DvPX*<"  # one fewer than the colours, so that no pair of the two soon repeats
PLAIN: dict[str, Any] = {"parse_math": False}  # names are the user's text, dollar signs and all
_LIGHTEST, _DARKEST = 0.55, -0.45  # the share of white, or if negative of black, in a shade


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


def looks(curves: list[Record], policies: list[str]) -> list[dict[str, Any]]:
    """The colour and marker of each curve, from its labels.

    A policy's place in `policies` fixes its hue and its marker, which tells it apart in greyscale.
    Its curves go from light to dark. If it is the only policy, each has a marker of its own.
    """
    shades: dict[object, dict] = defaultdict(dict)
    for labels in curves:
        own = shades[labels.get("policy")]
        own.setdefault(tuple(labels.items()), len(own))
    palette = hues()

    def look(labels: Record) -> dict[str, Any]:
        place = policies.index(labels["policy"]) if "policy" in labels else 0
        own = shades[labels.get("policy")]
        rank = own[tuple(labels.items())]
        reach = min(len(own) / 4, 1) * (len(own) > 1)  # two shades need not be as far apart as ten
        white = reach * np.interp(rank, [0, max(len(own) - 1, 1)], [_LIGHTEST, _DARKEST])
        colour = np.array(to_rgb(palette[place % len(palette)])) * (1 - abs(white)) + max(white, 0)
        marker = MARKERS[(place if len(policies) > 1 else rank) % len(MARKERS)]
        return {"color": tuple(colour.tolist()), "marker": marker}

    return [look(labels) for labels in curves]


def spaced_markers(place: int, count: int, points: int) -> dict[str, Any]:
    """A few markers on a curve, out of step with those of the other curves."""
    size = 0.8 * matplotlib.rcParams["lines.markersize"]
    return {"markersize": size, "markevery": (0.2 * (place + 1) / count, 0.2) if points > 12 else 1}


def title_of(variable: object) -> str:
    return str(variable).replace("steady_state", "steady-state").replace("_", " ")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Journals refuse the Type 3 fonts that Matplotlib embeds by default."""
    with replacing(path) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, dpi=150)
