"""Figures of the values at the horizon: against one axis, against two, and run by run."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxbandits.core.checks import one_of
from jaxbandits.results.curves import check_request, finals
from jaxbandits.results.plots.panels import Contents, Panels, Where, curves_to_draw
from jaxbandits.results.plots.style import PLAIN, new_figure, spaced_markers, title_of
from jaxbandits.theory.case import Record, name_of

_WIDE = 20  # an axis that spans this factor is drawn in logarithms
_WIDE_SWEEP = 10
_MOST_TICKS, _MOST_LEVELS = 16, 4
_POINTS = 1001


def against(
    result: Contents, name: str, axis: str, ax: Where, level: float, log: bool | None
) -> Axes:
    """A policy that does not have the axis is a level line, unless such lines would be many."""
    check_request(variable := result.data[name], level)
    labels = variable[one_of("axis", axis, variable.dims[:-2])].values
    numeric, ends = labels.dtype.kind in "if", curves_to_draw(result, name, at_horizon=True)
    places = {label: label if numeric else i for i, label in enumerate(labels.tolist())}
    own = result.settings["policy_axes"]
    levels = {tuple(x.labels.get(n) for n in own) for x in ends if axis not in x.labels}
    shown = [x for x in ends if axis in x.labels or len(levels) <= _MOST_LEVELS]
    panels = Panels(result, shown or [*ends], ax, along=axis)
    for panel, curves in panels:
        heights = []
        for curve in curves:
            cases = sorted(curve.cases, key=lambda case: places.get(case.labels.get(axis), 0))
            stats = [ends[case].interval(level) for case in cases]
            mean, low, high = (
                np.concatenate([x[n] for x in stats]) for n in ("mean", "low", "high")
            )
            if axis in cases[0].labels:
                x = [places[case.labels[axis]] for case in cases]
                [line] = panel.plot(x, mean, "-", **curve.look)
                panel.vlines(x, low, high, color=curve.look["color"])
            else:
                line = panel.axhline(mean[0], ls=":", **curve.look, clip_on=False)
                if np.isfinite([low, high]).all():
                    panel.axhspan(low[0], high[0], color=curve.look["color"], alpha=0.12, lw=0)
            panels.name(panel, line, curve)
            heights += mean.tolist()
        if not numeric:
            panel.set_xticks([*places.values()], labels, **PLAIN)
        elif labels.min() > 0 and (_is_wide(labels, _WIDE_SWEEP) if log is None else log):
            panel.set_xscale("log")
        if _is_wide(np.array(heights)) if log is None else log:
            panel.set_yscale("log")
        panel.set_xlabel(axis, **PLAIN)
        panel.set_ylabel(f"{title_of(name)} at the horizon", **PLAIN)
    return panels.finish(f"mean of {variable.sizes['run']:,} runs, with its {level:.0%} interval")


def heatmap(variable: xr.DataArray, x: str, y: str, ax: Axes | None, fixed: Record) -> Axes:
    means = finals(variable).mean("run", skipna=False)
    for name in x, y, *fixed:
        one_of("axis", name, means.dims)
    for name, label in fixed.items():
        one_of(name, label, means[name].values.tolist())
    means = means.sel(fixed)
    if spare := [dim for dim in means.dims if dim not in (x, y) and means.sizes[dim] > 1]:
        raise ValueError(f"a heat map shows two axes: choose a value of {spare[0]!r} with at")
    means = means.squeeze([dim for dim in means.dims if dim not in (x, y)]).transpose(y, x)
    means = means.dropna(x, how="all").dropna(y, how="all")  # labels of other policies
    ax = new_figure().add_subplot() if ax is None else ax
    norm = "log" if _is_wide(means.values) else None
    image = ax.imshow(means, origin="lower", aspect="auto", norm=norm)
    for ticks, name in (ax.xaxis, x), (ax.yaxis, y):
        places = range(0, means.sizes[name], -(-means.sizes[name] // _MOST_TICKS))
        labels = means[name].values[places]
        ticks.set_ticks(
            places, [f"{v:.3g}" if isinstance(v, float) else v for v in labels], **PLAIN
        )
        ticks.set_label_text(name, **PLAIN)
    ax.set_title(name_of(fixed), **PLAIN)
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(f"mean {title_of(variable.name)} at the horizon", **PLAIN)
    return ax


def distribution(result: Contents, variable: str, ax: Where) -> Axes:
    check_request(result.data[variable])
    ends, runs = curves_to_draw(result, variable, at_horizon=True), result.data.sizes["run"]
    ranks = np.unique(np.linspace(0, runs - 1, _POINTS).round().astype(int))
    panels = Panels(result, [*ends], ax)
    for panel, curves in panels:
        for place, curve in enumerate(curves):
            values = np.sort(ends[curve.cases[0]].kept.values[:, 0])
            steps = np.r_[values[0], values[ranks]], np.r_[0, ranks + 1] / runs
            look = curve.look | spaced_markers(place, len(curves), len(ranks))
            panels.name(panel, panel.step(*steps, "-", where="post", **look)[0], curve)
        if _is_wide(np.concatenate([ends[curve.cases[0]].kept.values for curve in curves])):
            panel.set_xscale("log")
        panel.set_xlabel(f"{title_of(variable)} at the horizon", **PLAIN)
        panel.set_ylabel("share of runs at or below")
    return panels.finish(f"{runs:,} runs")


def _is_wide(values: np.ndarray, factor: float = _WIDE) -> bool:
    return bool(0 < factor * np.nanmin(values) <= np.nanmax(values))
