"""A search as a figure."""

from collections.abc import Sequence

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
