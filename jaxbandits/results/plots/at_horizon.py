"""Figures of the values at the horizon: against one axis, against two, and run by run."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxbandits.core.spelling import one_of
from jaxbandits.results.curves import Curves, check_request, finals, interval_over_runs
from jaxbandits.results.plots.style import PLAIN, add_legend, axes_or_new, palette, title_of
from jaxbandits.theory.case import Case, Record, name_of

_WIDE = 20  # an axis that spans this factor is drawn in logarithms
_MOST_TICKS = 16
_POINTS = 1001


def against(
    variable: xr.DataArray, axis: str, ax: Axes | None, level: float, log: bool | None
) -> Axes:
    check_request(variable, level)
    ends = finals(variable)
    labels = ends[one_of("axis", axis, ends.dims[:-1])].values
    numeric = labels.dtype.kind in "if"
    ends = (ends.sortby(axis) if numeric else ends).transpose(..., axis, "run")
    stats, x = interval_over_runs(ends, level), ends[axis].values if numeric else range(len(labels))
    ax, lines, places = axes_or_new(ax), [], list(np.ndindex(ends.shape[:-2]))
    for place, colour in zip(places, palette(len(places)), strict=True):
        curve = {name: values[place] for name, values in stats.items()}
        labelled = {str(dim): curve["mean"].coords[dim].item() for dim in ends.dims[:-2]}
        label = name_of(labelled) or "all runs"
        lines += ax.plot(x, curve["mean"], "o-", color=colour, label=label)
        ax.vlines(x, curve["low"], curve["high"], color=colour)
    if not numeric:
        ax.set_xticks(x, labels, **PLAIN)
    elif labels.min() > 0 and (_is_wide(labels) if log is None else log):
        ax.set_xscale("log")
    if _is_wide(stats["mean"].values) if log is None else log:
        ax.set_yscale("log")
    ax.set_xlabel(axis, **PLAIN)
    ax.set_ylabel(f"{title_of(variable.name)} at the horizon", **PLAIN)
    ax.grid(alpha=0.25)
    add_legend(ax, lines, f"mean of {ends.sizes['run']:,} runs, with its {level:.0%} interval")
    return ax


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
    ax, norm = axes_or_new(ax), "log" if _is_wide(means.values) else None
    image = ax.imshow(means, origin="lower", aspect="auto", cmap="viridis", norm=norm)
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


def distribution(data: xr.Dataset, variable: str, cases: list[Case], ax: Axes | None) -> Axes:
    check_request(data[variable])
    ax, lines, runs = axes_or_new(ax), [], data.sizes["run"]
    ranks = np.unique(np.linspace(0, runs - 1, _POINTS).round().astype(int))
    for case, colour in zip(cases, palette(len(cases)), strict=True):
        ends = np.sort(Curves.of(data, variable, case, by_run=True).kept.values[:, -1])
        steps = np.r_[ends[0], ends[ranks]], np.r_[0, ranks + 1] / runs
        lines += ax.step(*steps, where="post", color=colour, label=case.name)
    if _is_wide(np.concatenate([line.get_xdata() for line in lines])):
        ax.set_xscale("log")
    ax.set_xlabel(f"{title_of(variable)} at the horizon", **PLAIN)
    ax.set_ylabel("share of runs at or below")
    ax.grid(alpha=0.25)
    add_legend(ax, lines, f"{runs:,} runs")
    return ax


def _is_wide(values: np.ndarray) -> bool:
    return bool(0 < _WIDE * np.nanmin(values) <= np.nanmax(values))
