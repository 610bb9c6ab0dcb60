"""Laying curves out: a panel for each environment and horizon, and a look for each policy."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbandits.results.curves import cut_short, grid_of
from jaxbandits.results.plots.style import (
    PLAIN,
    given_axes,
    legend_of_figure,
    legend_under,
    looks,
    new_figure,
    thinned,
)
from jaxbandits.theory.case import Case, Record, name_of, name_with

MOST_PANELS = 12
CUT_SHORT = "runs that the horizon cut short may yet rise"
Where = Axes | Sequence[Axes] | np.ndarray | None


class Contents(Protocol):
    """What figures and reports need of a `Result`, which imports them and so is not imported."""

    @property
    def data(self) -> xr.Dataset: ...
    @property
    def settings(self) -> Record: ...
    @property
    def cases(self) -> list[Case]: ...


class Curve(NamedTuple):
    cases: list[Case]  # one, or if an axis runs along the curve, one for each of its points
    name: str
    look: dict[str, Any]


class Panels:
    """On one given `Axes`, or with too many settings for panels, all curves lie together."""

    def __init__(
        self, result: Contents, variable: str, cases: list[Case], ax: Where, along: str = ""
    ) -> None:
        """`along` is an axis of the sweep that is drawn as x, and so tells no curves apart."""
        if not cases:
            raise ValueError(f"no cell of this result has {variable}")
        data, own = result.data, result.settings["policy_axes"]
        varying = [axis for axis in grid_of(data["regret"]) if data.sizes[axis] > 1]
        split = [axis for axis in varying if axis not in own and axis != along]
        settings = list(dict.fromkeys(_labels(case, split) for case in cases))
        if isinstance(ax, Axes) or len(settings) > MOST_PANELS:
            split, settings = [], [()]
        ax = _new_axes(len(settings)) if ax is None else ax
        self.axes = given_axes(ax, len(settings), "environment and horizon")
        for panel, setting in zip(self.axes, settings, strict=True) if split else ():
            panel.set_title(textwrap.fill(name_of(dict(setting)), 40), **PLAIN)

        shown = [axis for axis in (*varying, "policy") if axis not in split and axis != along]
        curves = defaultdict(list)
        for case in cases:
            curves[settings.index(_labels(case, split)), _labels(case, shown)].append(case)
        policies = np.ravel(data["policy"]).tolist() if "policy" in data.coords else []
        # Shades are shared out among all cases, so that those left out of a figure shift none.
        every = [_labels(case, shown) for case in result.cases]
        styles = looks(every, result.settings.get("policies", policies))
        self.cut = cut_short(data, cases, variable)
        self._curves: list[list[Curve]] = [[] for _ in self.axes]
        for (place, labels), members in curves.items():
            kinds = {case.policy["type"] for case in members}
            name = name_with(members[0], dict(labels)) if len(kinds) == 1 else name_of(dict(labels))
            name = name or "all policies"
            if not along and (cut := self.cut.get(members[0])):
                name += f" ({cut:,} cut short)"
            self._curves[place].append(Curve(members, name, styles[labels]))
        self._lines: list[list[tuple[Line2D, object]]] = [[] for _ in self.axes]

    def __iter__(self) -> Iterator[tuple[Axes, list[Curve]]]:
        return zip(self.axes, self._curves, strict=True)

    def draw(self, ax: Axes, curve: Curve, x: np.ndarray, y: np.ndarray, **style: Any) -> Line2D:
        """Draw and name a curve. Its few markers are out of step with those of the others."""
        others, size = self._curves[self.axes.index(ax)], matplotlib.rcParams["lines.markersize"]
        every = (0.2 * (others.index(curve) + 1) / len(others), 0.2) if len(x) > 12 else 1
        [line] = ax.plot(x, y, "-", **curve.look, **style, markersize=0.8 * size, markevery=every)
        self.name(ax, line, curve)
        return line

    def name(self, ax: Axes, line: Line2D, curve: Curve) -> None:
        """Enter a line in the legend."""
        line.set_label(curve.name)
        self._lines[self.axes.index(ax)].append((line, curve.cases[0].labels.get("policy")))

    def finish(self, title: str, notes: Sequence[list[Line2D]] | None = None) -> Axes:
        """Add the legends, with each panel's `notes`, and give the first panel."""
        figure = self.axes[0].get_figure(root=True)
        assert figure is not None
        is_shared = len(self.axes) > 1 and set(figure.axes) == set(self.axes)
        if is_shared and figure.get_layout_engine() is None:
            figure.set_layout_engine("constrained")  # which alone makes room for a figure's legend
        is_shared = is_shared and figure.get_constrained_layout()
        title += f"; {CUT_SHORT}" * bool(self.cut)
        notes = notes or [[]] * len(self.axes)
        for ax, entries, more in zip(self.axes, self._lines, notes, strict=True):
            if is_shared:
                legend_under(ax, more, title * (ax is self.axes[0]))
            else:
                lines, remark = thinned(entries)
                legend_under(ax, [*lines, *more], title + remark)
        if is_shared:
            lines, remark = thinned([entry for entries in self._lines for entry in entries])
            legend_of_figure(figure, lines, remark.removeprefix("; "))
        return self.axes[0]


def _labels(case: Case, axes: list[str]) -> tuple:
    return tuple((axis, label) for axis, label in case.labels.items() if axis in axes)


def _new_axes(count: int) -> list[Axes]:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = new_figure(0.3 + 0.7 * columns, 0.3 + 0.8 * rows)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
