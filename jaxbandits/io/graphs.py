"""`read_graph`: a network from a file, through networkx."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxbandits.core.checks import unknown
from jaxbandits.io.files import ENCODING, MAX_BYTES, decoded, existing
from jaxbandits.io.tables import SHEET_SUFFIXES

if TYPE_CHECKING:
    import networkx as nx

_LISTS = (*SHEET_SUFFIXES, ".edgelist", ".edges")
GRAPH_SUFFIXES = (".graphml", ".gml", ".json", ".tntp", *_LISTS)


def read_graph(
    path: str | os.PathLike[str],
    *,
    names: str | None = None,
    directed: bool | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str = ENCODING,
    **table: Any,
) -> "nx.Graph":
    """A networkx graph from GraphML, GML, node-link JSON, TNTP or an edge list, up to 256 MiB.

    In a table, the columns that are not an edge's ends become its attributes. Nodes are integers
    if all of them are. Parallel edges are kept, in a multigraph.

    Args:
        path: A file ending in .graphml, .gml, .json, .tntp, .edgelist, .edges, .csv, .tsv, .txt,
            .data or .xlsx.
        names: The node attribute to call nodes by, such as "label"; by default their ids, or in
            GML their labels if no two are alike.
        directed: Whether a list's edges are directed; by default only if the file says so.
        source, target: A table's columns for the two ends; by default those with names such as
            from and to, or else the first two, after any that numbers the links.
        encoding: That of a text file, as `open` names it. GraphML declares its own.
        table: For a table, `read_table`'s `header`, `sheet`, `separator`, `decimal` and `missing`.
    """
    import networkx as nx

    from jaxbandits.io.edges import from_table

    path = existing(path, MAX_BYTES)
    if path.suffix.lower() not in GRAPH_SUFFIXES:
        raise ValueError(f"{path} must end in one of {GRAPH_SUFFIXES}")
    if path.suffix.lower() in _LISTS:
        graph = from_table(path, directed, (source, target), encoding, **table)
    elif (directed, source, target) != (None, None, None) or table:
        raise ValueError(f"{path} is not a table, so only names and encoding can be set")
    else:
        graph = _from_format(path, encoding)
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


def _from_format(path: Path, encoding: str) -> "nx.Graph":
    import networkx as nx

    from jaxbandits.io.edges import from_tntp

    readers = {
        ".graphml": _from_graphml,
        ".gml": _from_gml,
        ".json": _from_json,
        ".tntp": from_tntp,
    }
    try:
        return readers[path.suffix.lower()](path, encoding)
    except KeyError as error:
        raise ValueError(f"{path} is not a graph: it lacks the entry {error}") from None
    except (nx.NetworkXError, SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a {path.suffix} graph: {error}") from None


def _from_graphml(path: Path, encoding: str) -> "nx.Graph":
    import networkx as nx

    graph = nx.read_graphml(path)
    for items, default in (graph.nodes, "node_default"), (graph.edges, "edge_default"):
        for data in items.values():
            data |= graph.graph.get(default, {}) | data
    return _with_numbers(graph)


def _with_numbers(graph: "nx.Graph") -> "nx.Graph":
    """OSMnx saves every attribute as a string. One that names an edge, such as "007", stays one."""
    edges = [*graph.edges.values()]
    for key in {key for data in edges for key in data} - {"id", "key", "label", "name", "ref"}:
        texts = [data[key] for data in edges if key in data]
        numeral = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
        if all(isinstance(x, str) and numeral.fullmatch(x) for x in texts):
            for data in (data for data in edges if key in data):
                data[key] = json.loads(data[key])
    return graph


def _from_gml(path: Path, encoding: str) -> "nx.Graph":
    import networkx as nx

    # networkx ends a number such as 5e-05 at the "e". The first branch passes over quoted text.
    exponent = r'"[^"]*"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)\b'
    text = re.sub(exponent, lambda x: f"{x[1]}.0{x[2]}" if x[1] else x[0], decoded(path, encoding))
    try:
        graph = nx.parse_gml(text, label=None)
    except nx.NetworkXError:  # it refuses parallel edges unless they are declared
        declared = re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
        graph = nx.parse_gml(declared, label=None)
    labels = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, labels) if len(set(labels.values())) == len(graph) else graph


def _from_json(path: Path, encoding: str) -> "nx.Graph":
    import networkx as nx

    data = json.loads(decoded(path, encoding))
    graph = nx.node_link_graph(data, edges=(key := "links" if "links" in data else "edges"))
    if len(graph) != len(data["nodes"]):
        raise ValueError("a node is listed twice, or an edge names one that is not listed")
    if graph.number_of_edges() < len(data[key]):
        # networkx merges parallel edges unless they are declared, and have different keys.
        apart = [edge | {"key": None} for edge in data[key]]
        graph = nx.node_link_graph(data | {"multigraph": True, key: apart}, edges=key)
    return _with_numbers(graph)
