"""Reports: the figures and tables that suit a result, on an HTML page that needs no other file."""

import base64
import contextlib
import io
import math
import os
from collections.abc import Iterator

import jinja2
import matplotlib.pyplot as plt
import networkx as nx
from markupsafe import Markup
from matplotlib.figure import Figure

from jaxbandits.io.files import replacing
from jaxbandits.io.writing import html_table
from jaxbandits.results.curves import grid_of
from jaxbandits.results.plots.at_horizon import (
    against,
    distribution,
    heatmap,
    network_of,
    plot_network,
)
from jaxbandits.results.plots.over_rounds import applicable_bound, plot, plot_tightness
from jaxbandits.results.plots.panels import MOST_PANELS, Contents
from jaxbandits.results.tables import best, differences, ranked, summarise
from jaxbandits.results.tuned import table_of
from jaxbandits.theory.ranges import is_censored
from jaxbandits.verdicts.scales import Variable
from jaxbandits.verdicts.verdict import Verdicts

_LEVEL = 0.95  # of every interval for a mean
_MOST_ROWS = 500
_MOST_CURVES = 256
_MOST_HEAT_MAPS = 4


def main_variable(result: Contents) -> str:
    """For a dynamical study, the regret that its paper plots. Where all runs may stop, when."""
    if all(is_censored(case, "samples") for case in result.cases):
        return "samples"
    steady = result.data.get("steady_state_regret")
    everywhere = steady is not None and steady.count() == result.data["regret"].count()
    return "steady_state_regret" if everywhere else "regret"


@contextlib.contextmanager
def figures_of(
    result: Contents, variable: str, graph: nx.Graph | None = None, log: bool | None = None
) -> Iterator[dict[str, Figure]]:
    """The figures, by names that are safe for files. They are closed on leaving the block."""
    data, cases, values = result.data, result.cases, result.data[variable]
    axes = [axis for axis in grid_of(data["regret"]) if data.sizes[axis] > 1]
    swept = [axis for axis in axes if axis not in ("policy", "environment")]
    plots = {}
    if len(cases) <= _MOST_CURVES:
        plots["regret"] = plot(result, variable, None, "auto", 0.9, True, log)
        plots["distribution"] = distribution(result, variable, None)
        if any(applicable_bound(case, variable) for case in cases):
            plots["tightness"] = plot_tightness(result, variable, None)
    for axis in swept:
        if len(cases) <= _MOST_CURVES * data.sizes[axis]:
            name = axis if axis.isidentifier() else axes.index(axis)
            plots[f"against-{name}"] = against(result, Variable(variable), axis, None, None, log)
    if len(swept) == 2 and len(axes) == 2:
        plots["heatmap"] = heatmap(result, values, swept[0], swept[1], None, {})
    elif len(swept) == 2 and len(axes) == 3:
        [named] = set(axes) - set(swept)
        having = dict.fromkeys(x.labels[named] for x in cases if x.labels.keys() >= set(swept))
        for i, label in enumerate([*having][:_MOST_HEAT_MAPS], 1):
            plots[f"heatmap-{i}"] = heatmap(
                result, values, swept[0], swept[1], None, {named: label}
            )
    figures = {name: figure for name, ax in plots.items() if (figure := ax.get_figure(root=True))}
    if "usage" in data and 0 < sum(bool(network_of(case)) for case in cases) <= MOST_PANELS:
        figures["network"] = plot_network(data, cases, graph)
    try:
        yield figures
    finally:
        for figure in figures.values():
            plt.close(figure)


def write_report(
    result: Contents,
    verdicts: Verdicts,
    path: str | os.PathLike[str],
    figures: dict,
    title: str,
    source: str = "",
) -> None:
    data, settings, cases = result.data, result.settings, result.cases
    variable, own = Variable(main_variable(result)), settings["policy_axes"]
    tables = [
        (
            "At the horizon",
            f"The mean {variable.name} over runs, its 95% interval, and quantiles of the runs.",
            summarise(data, variable, cases, level=_LEVEL, repeats=False),
        ),
        (
            "Bounds",
            "Tightness is the measured value over the bound. An experiment can refute a bound, and "
            "no more. Consistent means that a break by more than 10% is ruled out, and "
            "inconclusive that these runs cannot tell: settle plays more.",
            verdicts.table(),
        ),
    ]
    if any(data.sizes[axis] > 1 for axis in own):
        note = (
            "Best marks what paired tests, corrected for their number, cannot tell from the best."
        )
        tables.insert(0, ("Which is best", note, ranked(data, variable, cases, own, _LEVEL)))
    if tuning := settings.get("tuning"):
        note = (
            f"Each policy was chosen from these, by its mean {tuning['variable']} after "
            f"{tuning['horizon']:,} rounds. Those runs are not used above, and losers got fewer."
        )
        tables.append(("Tuning", note, table_of(tuning)))
    # Where policies have different axes, the pairwise differences would repeat or be empty.
    is_full_grid = len(cases) == math.prod(data["regret"].shape[:-2])
    if data.sizes.get("policy", 0) > 1 and is_full_grid:
        note = "Paired by run, with 95% intervals. Lower is the share of runs that the first wins."
        tables.append(
            ("Differences", note, differences(data, variable, cases, "policy", None, _LEVEL))
        )
    if own and settings["runs"] >= 4:
        note = "Chosen on half of the runs, and scored on the other half."
        tables.append(("The best cell", note, best(data, variable, cases, own, _LEVEL)))
    content = {"tables": tables, "figures": figures, "settings": settings, "source": source}
    write_page(path, "result.html", title=title, cells=len(cases), most_rows=_MOST_ROWS, **content)


def write_page(path: str | os.PathLike[str], template: str, **content: object) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbandits.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"embedded": _embedded, "table": lambda rows: Markup(html_table(rows))}
    with replacing(path) as draft:
        draft.write_text(pages.get_template(template).render(content), encoding="utf-8")


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
