"""A result's curves as a figure."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbandits.results.curves import Curves, bound_note, check_request
from jaxbandits.results.plots.style import PLAIN, add_legend, axes_or_new, palette, title_of
from jaxbandits.theory.bound import Bound
from jaxbandits.theory.case import Case
from jaxbandits.theory.lower_bounds import lower_bound
from jaxbandits.theory.theorems import bound_for

_DWARFS = 8  # a bound this many times the highest curve calls for logarithmic axes


def plot(
    data: xr.Dataset,
    variable: str,
    cases: list[Case],
    ax: Axes | None,
    band: str | None,
    level: float,
    show_bounds: bool,
    log: bool | None,
) -> Axes:
    check_request(data[variable], level)
    if band not in ("runs", "mean", None):
        raise ValueError(f"band must be 'runs', 'mean' or None, got {band!r}")
    ax = axes_or_new(ax)
    peaks, ceilings, entries = [], [0.0], []
    for case, colour in zip(cases, palette(len(cases)), strict=True):
        curves = Curves.of(data, variable, case)
        if np.isnan(curves.mean).all():  # a metric that only other cells of the sweep have
            continue
        rounds, marker = curves.rounds, "o" if len(curves.rounds) == 1 else None
        entries += ax.plot(rounds, curves.mean, color=colour, marker=marker, label=case.name)
        peaks.append(curves.mean.max())
        if band is not None:
            ax.fill_between(rounds, *_edges(curves, band, level), color=colour, alpha=0.2, lw=0)
        bounds = (bound_for(case, variable), lower_bound(case, variable)) if show_bounds else ()
        for bound in filter(None, bounds):
            line = _draw_bound(ax, bound, rounds, colour)
            line.set_label(bound_note(case, variable, bound, case.horizon))
            ceilings.append(np.max(line.get_ydata(), initial=0))
            entries.append(line)

    if min(peaks) > 0 and max(ceilings) > _DWARFS * max(peaks) if log is None else log:
        ax.set(xscale="log", yscale="log")
    ax.set_xlabel("round")
    ax.set_ylabel(title_of(variable), **PLAIN)
    ax.grid(alpha=0.25)
    runs = data.sizes["run"]
    title = f"mean of {runs:,} runs" if runs > 1 else "one run"
    if band is not None and runs > 1:
        title += f"; band: {level:.0%} " + ("of runs" if band == "runs" else "interval of the mean")
    add_legend(ax, entries, title)
    return ax


def _edges(curves: Curves, band: str, level: float) -> tuple[np.ndarray, np.ndarray]:
    if band == "runs":
        return curves.quantile((1 - level) / 2), curves.quantile((1 + level) / 2)
    return curves.interval(level)["low"], curves.interval(level)["high"]


def _draw_bound(ax: Axes, bound: Bound, rounds: np.ndarray, colour: str) -> Line2D:
    if bound.unmet:
        return ax.plot([], [], " ")[0]
    rounds = rounds if bound.every_round else rounds[-1:]
    marker = None if len(rounds) > 1 else "^" if bound.side == "lower" else "v"
    return ax.plot(rounds, bound.at(rounds), "--", color=colour, marker=marker)[0]
