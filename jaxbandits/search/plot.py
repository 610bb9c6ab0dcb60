"""A search as a figure: that of `worst_case`, and that of `tail`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.results.plots.style import (
    PLAIN,
    bound_label,
    given_axes,
    hues,
    legend_under,
    new_figure,
    title_of,
)
from jaxbandits.results.result import Result
from jaxbandits.theory.bound import Bound
from jaxbandits.verdicts.rare import RareRuns
from jaxbandits.verdicts.verdict import Verdict

_STAGES = "fill", "gradient", "refine", "race", "shrink"
_DRAWABLE = 1e100  # an infinite probe gives values so large that they overflow Matplotlib


def plot(
    history: pd.DataFrame,
    result: Result,
    verdict: Verdict | None,
    variable: str,
    axes: Sequence[Axes] | None,
) -> Figure:
    axes = given_axes(new_figure(1.6, 1.05).subplots(1, 2) if axes is None else axes, 2, "panel")
    _progress(axes[0], history, result, verdict, variable)
    _instance(axes[1], result, verdict, variable)
    return axes[0].get_figure(root=True)  # type: ignore[return-value]


def _progress(
    ax: Axes, history: pd.DataFrame, result: Result, verdict: Verdict | None, variable: str
) -> None:
    lines = []
    for stage, rows in history.groupby("stage", sort=False):
        colour = hues()[_STAGES.index(stage) % len(hues())]
        values = rows["value"].where(rows["value"].abs() < _DRAWABLE)
        lines += ax.plot(rows["rounds"], values, ".", color=colour, label=stage)
    if verdict is None:
        measure, confirmed = f"mean {title_of(variable)}", result.summary(variable)["mean"].item()
    else:
        measure, confirmed = "tightness", verdict.tightness
        lines.append(ax.axhline(1, color="black", ls="--", lw=1, label="bound"))
    if confirmed is not None and abs(confirmed) < _DRAWABLE:
        lines.append(ax.axhline(confirmed, color="grey", lw=1, label="answer, on new runs"))
    ax.set(xlabel="rounds played", title="The search")
    ax.set_ylabel(f"the leader's {measure}", **PLAIN)
    legend_under(ax, lines)


def _instance(ax: Axes, result: Result, verdict: Verdict | None, variable: str) -> None:
    result.plot(variable, ax=ax, bound=False, log=False)
    ax.set_title("The instance" + (f": {verdict.status}" if verdict else ""))
    legend = ax.get_legend()
    if verdict is None or verdict.bound is None or legend is None:
        return
    rounds, marker = verdict.rounds, "o" if len(verdict.rounds) == 1 else None
    if verdict.holds != "expectation":
        ax.plot(rounds, verdict.measured, ":", color=hues()[0], marker=marker, label="worst run")
    label = bound_label(verdict.bound)
    ax.plot(rounds, verdict.limit, "--", color="black", marker=marker, label=label)
    legend_under(ax, [*ax.lines], legend.get_title().get_text())


def plot_tail(
    found: RareRuns, variable: str, bound: Bound | None, low: float, ax: Axes | None
) -> Axes:
    [ax] = given_axes(new_figure().subplots() if ax is None else ax, 1, "figure")
    shown, colour = slice(found.resolved), hues()[0]
    thresholds, chance, sem = (
        x[shown] for x in (found.thresholds, found.curve.chance, found.curve.sem)
    )
    if found.refusal:  # the curve must not give what the estimate withholds
        end = -np.inf if variable == "wrong" and found.undecided else found.target
        thresholds, chance, sem = (x[thresholds < end] for x in (thresholds, chance, sem))
    lines = ax.plot(thresholds, chance, color=colour, label="estimate, and two standard errors")
    ax.fill_between(thresholds, chance - 2 * sem, chance + 2 * sem, color=colour, alpha=0.25, lw=0)
    label = "the bound" if bound else "the threshold"
    lines.append(ax.axvline(found.target, color="black", ls="--", lw=1, label=label))
    if not found.refusal:
        lines += ax.plot(found.target, found.chance, "o", color=colour, label=f"{found.chance:.3g}")
    elif low > 0:
        lines += ax.plot(found.target, low, "^", color=colour, label=f"at least {low:.3g}")
    if bound and bound.delta:
        lines.append(ax.axhline(bound.delta, color="black", ls=":", lw=1, label="its delta"))
    if not np.any(chance):
        ax.set_ylim(min(low / 10 or 1, 1 / found.event.runs), 1)
    measure = "over its bound" if bound and bound.side == "upper" else "in closeness to its bound"
    ax.set(yscale="log", ylabel="chance of being above")
    ax.set_xlabel(f"{title_of(variable)}, {measure if bound else 'at the horizon'}", **PLAIN)
    legend_under(ax, lines)
    return ax
