"""Networks that are saved as a list of edges: tables, networkx's own lists, and TNTP."""

import ast
import re
import unicodedata
from pathlib import Path

import networkx as nx
import pandas as pd

from jaxbandits.io.files import decoded, warn
from jaxbandits.io.layout import read_cells, unnamed_first
from jaxbandits.io.numerals import Notation, bad_cell, refuse_unreadable, typed
from jaxbandits.io.tables import Names, picked

_PAIRS = [("source", "target"), ("from", "to"), ("src", "dst"), ("u", "v"), ("tail", "head")]
_TAILS, _HEADS = zip(*_PAIRS, strict=True)
# Later in a table these may mean something else, such as times.
_OTHER_PAIRS = [("init", "term"), ("origin", "destination"), ("start", "end"), ("a", "b")]
_KINDS = {"directed": True, "undirected": False, "true": True, "false": False}


def from_table(
    path: Path,
    directed: bool | None,
    ends: tuple,
    encoding: str,
    header: bool | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Names = (),
) -> nx.Graph:
    text = "" if path.suffix.lower() == ".xlsx" else decoded(path, encoding)
    lines = re.findall(r"(?m)^[^\s#].*", text)
    if lines and all(re.search(r"[\s,]\{.*\}\s*$", line) for line in lines):
        return _from_networkx(path, lines, bool(directed))
    if text and not separator and not re.search(r"[\t;|,]", text):
        separator = " "
    notation = Notation.given(separator, decimal, missing, encoding)
    known = (*_TAILS[:3], *_HEADS[:3])
    cells, notation = read_cells(path, notation, header, sheet, known_names=known)
    if unnamed := unnamed_first([*cells]):
        if {*cells.iloc[:, 0].map(str)} == {*cells.columns[1:]}:
            raise ValueError(f"{path} is a matrix of nodes by nodes, and must have a row an edge")
        warn(path, "the first column has no name, and is left out")
        cells = cells.drop(columns=unnamed)
    if ends.count(None) == 1:
        raise ValueError("source and target must be given together")
    names = _ends(path, cells) if None in ends else picked(path, [*cells], ends)
    refuse_unreadable(path, cells)
    rest = typed(path, cells.drop(columns=names), notation).rename(columns=str)
    # Gephi declares each edge's kind in a column, and SNAP the graph's in a comment.
    declared = [*rest.filter(regex="(?i)^(type|directed)$").stack().dropna()]
    declared += re.findall(r"(?m)^# (Directed|Undirected) graph", text)
    kinds = {_KINDS.get(str(x).lower()) for x in declared}
    if kinds and None not in kinds:
        if directed is None and len(kinds) > 1:
            raise ValueError(f"{path} has directed and undirected edges: choose with directed")
        directed = True in kinds if directed is None else directed
        if kinds != {directed}:
            warn(path, f"directed={directed} overrides what the file declares")
    nodes = cells[names].map(lambda x: str(x).strip())
    return _graph(path, nodes, _attributes(rest), bool(directed))


def _attributes(table: pd.DataFrame) -> list[dict]:
    """An edge has no attribute for a missing cell."""
    return [row.dropna().to_dict() for _, row in table.astype(object).iterrows()]


def from_tntp(path: Path, encoding: str) -> nx.Graph:
    """The format of Transportation Networks for Research: directed links, and a "~" header."""
    about, _, body = decoded(path, encoding).partition("<END OF METADATA>")
    declared = dict(re.findall(r"<(NUMBER OF LINKS|FIRST THRU NODE)>\s*(\d+)", about))
    lines = re.findall(r"(?m)^\s*(\d.*?)(?:\t? *;\s*)?$", body)
    header = "".join(re.findall(r"(?m)^\s*~(.*?)[;\s]*$\s*\d", body)[:1]).strip()
    names = [
        x.strip().lower().replace(" ", "_") for x in header.split("\t" if "\t" in header else None)
    ]
    links = int(declared["NUMBER OF LINKS"])
    if links != len(lines):
        raise ValueError(f"it declares {links} links, and has {len(lines)}")
    if all(len(line.split()) > len(names) for line in lines):
        names.append("link_type" if len(names) == 9 else "unnamed")  # the format's tenth column
    rows = [line.split() if len(line.split()) >= len(names) else line.split("\t") for line in lines]
    for row in (row for row in rows if len(row) != len(names)):
        raise ValueError(f"the link {row} must have a cell for each of {names}")
    cells = pd.DataFrame(rows, range(1, links + 1), names, dtype=object).map(str.strip)
    numbers = cells.iloc[:, 2:].apply(pd.to_numeric)  # some are infinite
    graph = _graph(path, cells.iloc[:, :2], _attributes(numbers), True)
    zones = [node for node in graph if int(node) < int(declared.get("FIRST THRU NODE", 1))]
    nx.set_node_attributes(graph, dict.fromkeys(zones, True), "zone")
    return graph


def _from_networkx(path: Path, lines: list[str], directed: bool) -> nx.Graph:
    """What `nx.write_edgelist` writes by default: two nodes, and a dict."""
    edges = []
    for line in lines:
        try:
            nodes, _, data = re.sub(r"np\.\w+\((.*?)\)", r"\1", line).partition("{")
            tail, head = nodes.split() if " " in nodes else re.split("[,\t]", nodes)[:-1]
            edges.append((tail, head, ast.literal_eval("{" + data)))
        except (ValueError, SyntaxError):
            problem = "is not two nodes without spaces and a dict of plain values: save as GraphML"
            raise ValueError(f"{path}: {line!r:.60} {problem}") from None
    table = pd.DataFrame(edges, dtype=object)
    return _graph(path, table[[0, 1]], [*table[2]], directed)


def _ends(path: Path, cells: pd.DataFrame) -> list:
    if cells.shape[1] < 2:
        raise ValueError(f"{path} has one column, and an edge needs a source and a target")
    columns, cure = [*cells], "name the ends with source and target"
    names = [str(x).lower() for x in columns]
    words = [re.split(r"[\W_]|node", x)[0] for x in names]  # "from_node" and "ToNodeId" count
    pairs = [
        (words.index(u), words.index(v)) for u, v in _PAIRS + _OTHER_PAIRS if {u, v} <= {*words}
    ]
    pairs = [x for x in pairs if max(x) <= 2 or names[x[0]] in _TAILS or "node" in names[x[0]]]
    named = [next((i for i, x in enumerate(names) if x in side), None) for side in (_TAILS, _HEADS)]
    if pairs or None not in named:
        return [columns[i or 0] for i in min(pairs, default=named)]
    if named != [None, None]:
        lacking = "/".join((_TAILS, _HEADS)[named.index(None)])
        raise ValueError(
            f"{path} names one end of an edge, and needs a column {lacking} too: {cure}"
        )
    # A link's own number or name never repeats, and the two ends draw on the same nodes.
    a, b, c, *_ = [*({str(x).strip() for x in cells[name]} for name in columns), set()]
    earlier, later = len(a & b) / len(a | b), len(b & c) / len(b | c)
    is_named_id = re.fullmatch(r"(link|edge|arc)?[\W_]?(id|no)?", names[0])
    if not c or len(a) < len(cells) or re.match("weight|cost|len|dist|km", names[2]):
        return columns[:2]
    if is_named_id and later > earlier:
        return columns[1:3]
    if later > earlier or (is_named_id and names[0] != "id"):
        raise ValueError(f"{path}: the first column may be an end of the edge, or its id: {cure}")
    return columns[:2]


def _graph(path: Path, ends: pd.DataFrame, attributes: list[dict], directed: bool) -> nx.Graph:
    for name, column in ends.items():
        if column.eq("").any():
            raise bad_cell(path, column.eq("").idxmax(), name, "", "is missing, and must be a node")
    nodes = pd.Series(pd.unique(ends.to_numpy().ravel()))
    spellings = nodes.map(lambda x: unicodedata.normalize("NFKC", x).casefold())
    if (again := spellings[spellings.duplicated()]).size:
        first, second, *_ = nodes[spellings == again.iloc[0]]
        warn(path, f"{first!a} and {second!a} are taken as two nodes")
    pairs = (ends.map(int) if nodes.str.fullmatch("0|[1-9][0-9]*").all() else ends).to_numpy()
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_edges_from((*pair, x) for pair, x in zip(pairs.tolist(), attributes, strict=True))
    simple = (nx.DiGraph if directed else nx.Graph)(graph)
    return simple if simple.number_of_edges() == graph.number_of_edges() else graph
