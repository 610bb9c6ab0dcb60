"""The figures and tables that suit a result, and the page that holds them."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt

from jaxbandits.results.html import write_page
from jaxbandits.results.plots.routes import MOST_PANELS, network_of

if TYPE_CHECKING:
    from jaxbandits.results.result import Result

_MOST_ROWS = 500
_MOST_CURVES = 256
_MOST_HEAT_MAPS = 4


def main_variable(result: "Result") -> str:
    """For a dynamical study, the regret that its paper plots."""
    steady = result.data.get("steady_state_regret")
    everywhere = steady is not None and steady.count() == result.regret.count()
    return "steady_state_regret" if everywhere else "regret"


@contextlib.contextmanager
def figures_of(
    result: "Result", variable: str, graph: Any = None, log: bool | None = None
) -> Iterator[dict[str, Any]]:
    """By a name that is safe for a file. They are closed afterwards."""
    sizes = {str(dim): size for dim, size in result.regret.sizes.items()}
    axes = [dim for dim in list(sizes)[:-2] if sizes[dim] > 1]
    swept = [axis for axis in axes if axis not in ("policy", "environment")]
    plots = {}
    if len(result.cases) <= _MOST_CURVES:
        plots["regret"] = result.plot(variable, log=log)
        plots["distribution"] = result.plot_distribution(variable)
    for axis in swept:
        if len(result.cases) <= _MOST_CURVES * sizes[axis]:
            name = axis if axis.isidentifier() else axes.index(axis)
            plots[f"against-{name}"] = result.plot_against(axis, variable, log=log)
    if len(swept) == 2 and len(axes) == 2:
        plots["heatmap"] = result.plot_heatmap(swept[0], swept[1], variable)
    elif len(swept) == 2 and len(axes) == 3:
        [named] = set(axes) - set(swept)
        for i, label in enumerate(result[named].values.tolist()[:_MOST_HEAT_MAPS], 1):
            plots[f"heatmap-{i}"] = result.plot_heatmap(
                swept[0], swept[1], variable, at={named: label}
            )
    figures: dict[str, Any] = {name: ax.figure for name, ax in plots.items()}
    if "usage" in result.data and 0 < sum(bool(network_of(c)) for c in result.cases) <= MOST_PANELS:
        figures["network"] = result.plot_network(graph)
    try:
        yield figures
    finally:
        for figure in figures.values():
            plt.close(figure)


def write_report(
    result: "Result", path: str | os.PathLike[str], figures: dict, title: str, source: str = ""
) -> None:
    variable, settings = main_variable(result), result.settings
    tables = [
        (
            "At the horizon",
            f"The mean {variable} over runs, its 95% interval, and quantiles of the runs.",
            result.summary(variable),
        ),
        (
            "Bounds",
            "Tightness is the measured value over the bound. An experiment can refute a bound, and "
            "no more.",
            result.check().table(),
        ),
    ]
    if result.data.sizes.get("policy", 0) > 1:
        note = "Paired by run, with 95% intervals. Lower is the share of runs that the first wins."
        tables.append(("Differences", note, result.differences(variable=variable)))
    if settings["policy_axes"] and settings["runs"] >= 4:
        note = "Chosen on half of the runs, and scored on the other half."
        tables.append(("The best cell", note, result.best(variable=variable)))
    content = {"tables": tables, "figures": figures, "settings": settings, "source": source}
    write_page(
        path, "result.html", title=title, cells=len(result.cases), most_rows=_MOST_ROWS, **content
    )
