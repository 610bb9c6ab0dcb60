"""Reading a network, through networkx."""

import json
import os
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxbandits.core.spelling import unknown
from jaxbandits.io.files import decoded, existing
from jaxbandits.io.sheets import MAX_BYTES
from jaxbandits.io.tables import TABLE_SUFFIXES, read_cells

if TYPE_CHECKING:
    import networkx as nx

_TAILS, _HEADS = ("source", "from", "src", "u", "tail"), ("target", "to", "dst", "v", "head")


def read_graph(
    path: str | os.PathLike[str],
    *,
    names: str | None = None,
    directed: bool | None = None,
    **table: Any,
) -> "nx.Graph":
    """Read a networkx graph from GraphML, GML, node-link JSON or a table of edges, up to 256 MiB.

    In a table, an edge joins the columns source and target (or from and to), or else the first two.
    Other columns become attributes of the edges. Nodes are integers if all of them are.

    Args:
        path: A file ending in .graphml, .gml, .json, .csv, .tsv, .txt or .xlsx.
        names: The node attribute to call nodes by, such as "label"; by default their ids, or in
            GML their labels if no two are alike.
        directed: Whether a table's edges are directed; by default not. Other formats record it.
        table: For a table, `header`, `sheet`, `separator` and `decimal`, as in `read_table`.
    """
    import networkx as nx

    path = existing(path, MAX_BYTES)
    if path.suffix.lower() in TABLE_SUFFIXES:
        graph = _from_table(path, bool(directed), **table)
    elif directed is not None or table:
        raise ValueError(f"{path} is not a table, so only names can be set")
    else:
        graph = _from_format(path)
    if not graph.number_of_edges():
        raise ValueError(f"{path} has no edges")
    if names is None:
        return graph
    labels = nx.get_node_attributes(graph, names)
    if not labels:
        known = {key for _, data in graph.nodes(data=True) for key in data}
        raise ValueError(f"{path}: {unknown('the node attribute', names, sorted(known))}")
    if len(set(map(str, labels.values()))) < len(graph):
        raise ValueError(f"{path}: {names!r} does not give each node a name of its own")
    return nx.relabel_nodes(graph, labels)


def _from_format(path: Path) -> "nx.Graph":
    import networkx as nx

    if path.suffix.lower() not in GRAPH_READERS:
        raise ValueError(f"{path} must end in one of {(*GRAPH_READERS, *TABLE_SUFFIXES)}")
    try:
        return GRAPH_READERS[path.suffix.lower()](path)
    except KeyError as error:
        raise ValueError(f"{path} is not a graph: it lacks the entry {error}") from None
    except (nx.NetworkXError, SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a {path.suffix} graph: {error}") from None


def _from_graphml(path: Path) -> "nx.Graph":
    import networkx as nx

    return nx.read_graphml(path)


def _from_gml(path: Path) -> "nx.Graph":
    import networkx as nx

    graph = nx.parse_gml(decoded(path), label=None)
    labels = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, labels) if len(set(labels.values())) == len(graph) else graph


def _from_json(path: Path) -> "nx.Graph":
    import networkx as nx

    data = json.loads(decoded(path))
    graph = nx.node_link_graph(data, edges="links" if "links" in data else "edges")
    if len(graph) != len(data["nodes"]):
        raise ValueError("a node is listed twice, or an edge names one that is not listed")
    return graph


GRAPH_READERS = {".graphml": _from_graphml, ".gml": _from_gml, ".json": _from_json}


def _from_table(
    path: Path, directed: bool, decimal: str | None = None, **options: Any
) -> "nx.Graph":
    import networkx as nx

    from jaxbandits.io.numerals import bad_cell, typed

    cells, separator = read_cells(path, known_names=(*_TAILS[:3], *_HEADS[:3]), **options)
    if cells.shape[1] < 2:
        raise ValueError(f"{path} has one column, and an edge needs a source and a target")
    ends = [next((x for x in cells if str(x).lower() in side), None) for side in (_TAILS, _HEADS)]
    if ends.count(None) == 1:
        missing = "/".join((_TAILS, _HEADS)[ends.index(None)])
        raise ValueError(f"{path} names one end of an edge, and needs a column {missing} too")
    nodes = cells[ends] if None not in ends else cells.iloc[:, :2]
    for name, column in nodes.items():
        if (column == "").any():
            raise bad_cell(
                path, (column == "").idxmax(), name, "", "is missing, and must be a node"
            )
    _warn_of_lookalikes(path, nodes.to_numpy().ravel())
    if all(x.isdecimal() and str(int(x)) == x for x in nodes.to_numpy().ravel()):
        nodes = nodes.map(int)
    rest = typed(path, cells.drop(columns=nodes.columns), decimal, separator).reindex(cells.index)
    attributes = (row.dropna().to_dict() for _, row in rest.rename(columns=str).iterrows())
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_edges_from(
        (u, v, data) for (u, v), data in zip(nodes.to_numpy().tolist(), attributes, strict=True)
    )
    simple = (nx.DiGraph if directed else nx.Graph)(graph)
    return simple if simple.number_of_edges() == graph.number_of_edges() else graph


def _warn_of_lookalikes(path: Path, nodes: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for node in nodes:
        first = spellings.setdefault(unicodedata.normalize("NFKC", node).casefold(), node)
        if first != node:
            warnings.warn(f"{path}: {first!a} and {node!a} are taken as two nodes", stacklevel=4)
            return
