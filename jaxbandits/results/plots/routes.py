"""A network, with each edge drawn by how often it is used."""

from collections.abc import Hashable

import networkx as nx
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.results.curves import at_case
from jaxbandits.results.plots.panels import MOST_PANELS, Where
from jaxbandits.results.plots.style import PLAIN, given_axes, hues, new_figure
from jaxbandits.theory.case import Case, Record

_MOST_NAMES = 60
_THICKEST = 7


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
        figure.supxlabel(
            "An edge's width is the share of rounds in which it is used.", size="small"
        )
        ax = [figure.add_subplot(rows, columns, place + 1) for place in range(len(networks))]
    for panel, (case, network) in zip(given_axes(ax, len(networks), "cell"), networks, strict=True):
        usage = at_case(data["usage"], case).sel(round=case.horizon)
        _draw(panel, network, usage.mean(usage.dims[:-1]).values / case.horizon, graph)
        panel.set_title(case.name, size="medium", **PLAIN)
    return panel.get_figure(root=True)  # type: ignore[return-value]


def _draw(ax: Axes, network: Record, shares: np.ndarray, graph: nx.Graph | None) -> None:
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
        ax.plot(
            *place,
            "o",
            color=hues()[1 % len(hues())] if node in ends else "0.3",
            ms=8 if node in ends else 3,
        )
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
