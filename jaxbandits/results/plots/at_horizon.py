"""Figures of the horizon: values against one axis, against two, run by run, and on a network."""

import itertools
from collections.abc import Hashable

import networkx as nx
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.core.checks import check_level, one_of
from jaxbandits.results.curves import at_case, cut_short, finals, finals_by_case, finals_to_compare
from jaxbandits.results.plots.panels import CUT_SHORT, MOST_PANELS, Contents, Panels, Where
from jaxbandits.results.plots.style import PLAIN, given_axes, hues, new_figure, title_of
from jaxbandits.theory.case import Case, Record, name_of
from jaxbandits.verdicts.rivals import intervals
from jaxbandits.verdicts.scales import Variable

_WIDE = 20  # an axis that spans this factor is drawn in logarithms
_WIDE_SWEEP = 10
_MOST_TICKS, _MOST_LEVELS = 16, 4
_POINTS = 1001
_MOST_NAMES = 60
_THICKEST = 7
_ARROW = 14  # points


def against(
    result: Contents,
    measured: Variable,
    axis: str,
    ax: Where,
    level: float | None,
    log: bool | None,
) -> Axes:
    """A policy that does not have the axis is a level line, unless such lines would be many."""
    if level is not None:
        check_level(level, is_coverage=True)
    variable, ends = (
        result.data[name := measured.name],
        finals_to_compare(result.data, result.cases, measured),
    )
    labels = variable[one_of("axis", axis, variable.dims[:-2])].values
    numeric = labels.dtype.kind in "if"
    places = {label: label if numeric else i for i, label in enumerate(labels.tolist())}
    own = result.settings["policy_axes"]
    levels = {tuple(x.labels.get(n) for n in own) for x in ends if axis not in x.labels}
    shown = [x for x in ends if axis in x.labels or len(levels) <= _MOST_LEVELS]
    panels = Panels(result, name, shown or [*ends], ax, along=axis)
    for panel, curves in panels:
        heights = []
        for curve in curves:
            cases = sorted(curve.cases, key=lambda case: places.get(case.labels.get(axis), 0))
            mean, sem, low, high = intervals(
                [ends[x].estimate for x in cases], level or 0.95
            ).values()
            if level is None:
                low, high = mean - 2 * sem, mean + 2 * sem
            is_cut = np.array([case in panels.cut for case in cases])
            high = np.where(is_cut, np.inf, high)
            if axis in cases[0].labels:
                x = [places[case.labels[axis]] for case in cases]
                [line] = panel.plot(x, mean, "-", **curve.look)
                panel.vlines(x, low, np.where(is_cut, mean, high), color=curve.look["color"])
                for point in zip(np.array(x)[is_cut], mean[is_cut], strict=True):
                    _arrow_up(panel, point, curve.look["color"])
            else:
                line = panel.axhline(mean[0], ls=":", **curve.look, clip_on=False)
                if is_cut[0]:
                    _arrow_up(panel, (0.5, mean[0]), curve.look["color"], "axes fraction")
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
    kind = "Student's " * (measured.tails == "light")
    bars = " ± two standard errors" if level is None else f", {kind}{level:.0%} interval"
    return panels.finish(f"mean of {variable.sizes['run']:,} runs{bars}")


def _arrow_up(ax: Axes, point: tuple[float, float], colour: object, x: str = "data") -> None:
    """It marks a mean that the horizon has kept low."""
    style = {"arrowstyle": "<-", "color": colour, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", point, (0, _ARROW), (x, "data"), "offset points", style)


def heatmap(
    result: Contents, variable: xr.DataArray, x: str, y: str, ax: Axes | None, fixed: Record
) -> Axes:
    means = finals(variable).mean("run", skipna=False)
    for name in x, y, *fixed:
        one_of("axis", name, means.dims)
    means = means.sel({n: one_of(n, x, means[n].values.tolist()) for n, x in fixed.items()})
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
        texts = [f"{label:.3g}" if isinstance(label, float) else label for label in labels]
        ticks.set_ticks(places, texts, **PLAIN)
        ticks.set_label_text(name, **PLAIN)
    cut = [case.labels for case in cut_short(result.data, result.cases, str(variable.name))]
    cut = [own for own in cut if all(own.get(n, label) == label for n, label in fixed.items())]
    for own in cut:
        columns, rows = (np.flatnonzero(means[n] == own.get(n, means[n])) for n in (x, y))
        for point in itertools.product(columns.tolist(), rows.tolist()):
            _arrow_up(ax, point, "red")
    ax.set_title("\n".join(filter(None, [name_of(fixed), f"↑ {CUT_SHORT}" * bool(cut)])), **PLAIN)
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_label(f"mean {title_of(variable.name)} at the horizon", **PLAIN)
    return ax


def distribution(result: Contents, variable: str, ax: Where) -> Axes:
    ends, runs = finals_by_case(result.data[variable], result.cases), result.data.sizes["run"]
    ranks = np.unique(np.linspace(0, runs - 1, _POINTS).round().astype(int))
    panels = Panels(result, variable, [*ends], ax)
    for panel, curves in panels:
        for curve in curves:
            values = np.sort(ends[curve.cases[0]])
            steps = np.r_[values[0], values[ranks]], np.r_[0, ranks + 1] / runs
            panels.draw(panel, curve, *steps, drawstyle="steps-post")
        if _is_wide(np.concatenate([ends[curve.cases[0]] for curve in curves])):
            panel.set_xscale("log")
        panel.set_xlabel(f"{title_of(variable)} at the horizon", **PLAIN)
        panel.set_ylabel("share of runs at or below")
    return panels.finish(f"{runs:,} runs")


def _is_wide(values: np.ndarray, factor: float = _WIDE) -> bool:
    return bool(0 < factor * np.nanmin(values) <= np.nanmax(values))


def network_of(case: Case) -> Record | None:
    actions = case.environment.get("arguments", {}).get("actions")
    is_paths = isinstance(actions, dict) and actions["type"] == "Paths"
    return actions["arguments"]["network"]["arguments"] if is_paths else None


def plot_network(
    data: xr.Dataset, cases: list[Case], graph: nx.Graph | None, ax: Where = None
) -> Figure:
    networks = [(case, network) for case in cases if (network := network_of(case))]
    if "usage" not in data or not 0 < len(networks) <= MOST_PANELS:
        raise ValueError(
            f"a network figure needs trace='usage', on Paths, in 1 to {MOST_PANELS} cells"
        )
    if ax is None:
        columns = min(len(networks), 2)
        rows = -(-len(networks) // columns)
        figure = new_figure(0.86 * columns, 0.75 * rows + 0.1)
        figure.supxlabel("edge width: the share of rounds in which it is used", size="small")
        ax = [figure.add_subplot(rows, columns, place + 1) for place in range(len(networks))]
    for panel, (case, network) in zip(given_axes(ax, len(networks), "cell"), networks, strict=True):
        usage = at_case(data["usage"], case).sel(round=case.horizon)
        _draw_network(panel, network, usage.mean(usage.dims[:-1]).values / case.horizon, graph)
        panel.set_title(case.name, size="medium", **PLAIN)
    return panel.get_figure(root=True)  # type: ignore[return-value]


def _draw_network(ax: Axes, network: Record, shares: np.ndarray, graph: nx.Graph | None) -> None:
    edges = [(_node(u), _node(v)) for u, v in network["edges"]]
    graph = nx.Graph(edges) if graph is None else graph
    places = _places(graph)
    if missing := [node for edge in edges for node in edge if node not in places]:
        raise ValueError(f"graph has no node {missing[0]!r}, which the result's routes visit")
    for u, v in graph.edges():
        ax.plot(*np.transpose([places[u], places[v]]), color="0.8", lw=0.6)
    for (u, v), share in zip(edges, shares, strict=True):
        width = _THICKEST * min(share, 1)
        ax.plot(*np.transpose([places[u], places[v]]), color=hues()[0], lw=width)
    ends = _node(network["source"]), _node(network["target"])
    for node, place in places.items():
        colour, size = (hues()[1 % len(hues())], 8) if node in ends else ("0.3", 3)
        ax.plot(*place, "o", color=colour, ms=size)
        if node in ends or len(places) <= _MOST_NAMES:
            ax.annotate(
                str(node), place, (4, 5), textcoords="offset points", size="x-small", **PLAIN
            )
    ax.margins(0.12)
    ax.set_axis_off()


def _node(described: Hashable | list) -> Hashable:
    """A node as the graph names it: a result stores a tuple as a list."""
    return tuple(map(_node, described)) if isinstance(described, list) else described


def _places(graph: nx.Graph) -> dict[Hashable, tuple[float, float]]:
    given = {
        node: attributes.get("pos", (attributes.get("Longitude"), attributes.get("Latitude")))
        for node, attributes in graph.nodes(data=True)
    }
    if all(np.shape(place) == (2,) and None not in place for place in given.values()):
        return given
    return nx.kamada_kawai_layout(nx.Graph(graph), weight=None)
