"""Turns a graph, once and in NumPy, into the table on which `Paths` runs dynamic programming."""

import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_TABLE_ENTRIES = 2**24
_EXACT_DIAMETER_NODES = 4096


@dataclass(frozen=True)
class Network:
    """What `Paths` keeps of a graph. It is hashable, so equal networks share compiled code."""

    edges: tuple[tuple[Hashable, Hashable], ...]
    directed: bool
    source: Hashable
    target: Hashable
    max_hops: int


class Arcs(NamedTuple):
    """Arc i leads from `tails[i]` to `heads[i]`, along the edge with coordinate `edges[i]`."""

    tails: np.ndarray
    heads: np.ndarray
    edges: np.ndarray

    def where(self, kept: np.ndarray) -> "Arcs":
        return Arcs(*(column[kept] for column in self))


class Table(NamedTuple):
    """An acyclic graph whose routes are the actions, with its nodes in rows of equal width.

    `tails` and `edges` have shape (nodes, degree), and list the arcs into each node. Arcs lead only
    from earlier rows, and node 0 is the source. A node with few arcs repeats one. An arc along
    edge number `dim` is a pause: it costs nothing, and is no part of the action.
    """

    tails: np.ndarray
    edges: np.ndarray
    width: int
    target: int
    depth: int  # the most arcs on a route
    acyclic: bool  # whether the network itself is, so that no edge is used twice
    diameter: float


@functools.lru_cache(32)
def table_of(network: Network) -> Table:
    arcs, since, until = _useful_arcs(network)
    levels = _levels(arcs, len(since))
    if levels is not None and levels.max() <= network.max_hops:
        exact = (levels >= 0).sum() <= _EXACT_DIAMETER_NODES
        diameter = _diameter(arcs, levels) if exact else 2.0 * levels.max()
        return _tabulate(arcs, levels, len(network.edges), True, diameter)
    layered, layers = _unroll(arcs, since, until, network)
    return _tabulate(layered, layers, len(network.edges), levels is not None, 2.0 * layers.max())


def count_routes(table: Table) -> int:
    counts = [1] * table.width  # of the routes from the source to each node
    for arcs in _incoming_arcs(table):
        counts.append(sum(counts[tail] for tail, _ in arcs))
    return counts[table.target]


@functools.lru_cache(8)
def list_routes(network: Network) -> np.ndarray:
    """Each distinct action, as a row of counts by edge."""
    table, dim = table_of(network), len(network.edges)
    routes: list[list[tuple[int, ...]]] = [[()]] * table.width
    for arcs in _incoming_arcs(table):
        routes.append([(*route, edge) for tail, edge in arcs for route in routes[tail]])
    counts = [np.bincount(route, minlength=dim + 1)[:dim] for route in routes[table.target]]
    return np.unique(counts, axis=0).astype(float)


def _incoming_arcs(table: Table) -> Iterator[set[tuple[int, int]]]:
    """For each node past the source's row, the (tail, edge) of the arcs into it."""
    for tails, edges in zip(table.tails[table.width :], table.edges[table.width :], strict=True):
        yield set(zip(tails.tolist(), edges.tolist(), strict=True))


def _useful_arcs(network: Network) -> tuple[Arcs, np.ndarray, np.ndarray]:
    """The arcs on some route, and each node's hops since the source (node 0) and to the target."""
    from scipy.sparse import csgraph, csr_matrix

    indices = {network.source: 0, network.target: 1}
    ends = [indices.setdefault(node, len(indices)) for edge in network.edges for node in edge]
    tails, heads = np.array(ends, int).reshape(-1, 2).T
    edges = np.arange(len(tails))
    if not network.directed:
        tails, heads, edges = np.r_[tails, heads], np.r_[heads, tails], np.r_[edges, edges]
    links = csr_matrix((np.ones(len(tails)), (tails, heads)), (len(indices), len(indices)))
    since = csgraph.dijkstra(links, indices=0, unweighted=True)
    until = csgraph.dijkstra(links.T, indices=1, unweighted=True)
    journey = f"from source {network.source!r} to target {network.target!r}"
    if np.isinf(since[1]):
        raise ValueError(f"graph has no route {journey}")
    if since[1] > network.max_hops:
        raise ValueError(
            f"max_hops is {network.max_hops}, but every route {journey} "
            f"takes at least {since[1]:.0f} edges"
        )
    useful = since[tails] + 1 + until[heads] <= network.max_hops
    return Arcs(tails, heads, edges).where(useful), since, until


def _levels(arcs: Arcs, nodes: int) -> np.ndarray | None:
    """The most hops from the source to each node (-1 if it is on no route), or None on a cycle."""
    import networkx as nx

    graph = nx.DiGraph(list(zip(arcs.tails.tolist(), arcs.heads.tolist(), strict=True)))
    if not nx.is_directed_acyclic_graph(graph):
        return None
    levels = np.full(nodes, -1)
    for level, generation in enumerate(nx.topological_generations(graph)):
        levels[generation] = level
    return levels


def _unroll(
    arcs: Arcs, since: np.ndarray, until: np.ndarray, network: Network
) -> tuple[Arcs, np.ndarray]:
    """A copy of each node for each number of hops. Pauses let a walk be shorter than the limit."""
    nodes, limit = len(since), network.max_hops
    _check_size(limit * (len(arcs.tails) + nodes))
    stay = np.arange(nodes)
    tails, heads = np.r_[arcs.tails, stay], np.r_[arcs.heads, stay]
    edges = np.r_[arcs.edges, np.full(nodes, len(network.edges))]
    hops = np.arange(limit + 1)[:, None]
    alive = (since <= hops) & (until <= limit - hops)
    layer, arc = np.nonzero(alive[:-1, tails] & alive[1:, heads])
    layered = Arcs(layer * nodes + tails[arc], (layer + 1) * nodes + heads[arc], edges[arc])
    return layered, np.where(alive, hops, -1).ravel()


def _tabulate(arcs: Arcs, levels: np.ndarray, dim: int, acyclic: bool, diameter: float) -> Table:
    nodes = np.argsort(levels, kind="stable")[(levels < 0).sum() :]
    sizes = np.bincount(levels[nodes])
    width = int(np.ceil(sizes.mean()))  # a wider level takes several rows
    rows = -(-sizes // width)
    padding = np.cumsum(rows * width - sizes) - (rows * width - sizes)
    slots = np.zeros(len(levels), int)
    slots[nodes] = np.arange(len(nodes)) + padding[levels[nodes]]

    arcs = arcs.where(np.argsort(arcs.heads, kind="stable"))
    heads, firsts, degrees = np.unique(arcs.heads, return_index=True, return_counts=True)
    shape = int(rows.sum()) * width, int(degrees.max())
    _check_size(shape[0] * shape[1])
    incoming = firsts[:, None] + np.minimum(np.arange(shape[1]), degrees[:, None] - 1)
    tails, edges = np.zeros(shape, np.int32), np.full(shape, dim, np.int32)
    tails[slots[heads]], edges[slots[heads]] = slots[arcs.tails[incoming]], arcs.edges[incoming]
    return Table(tails, edges, width, int(slots[nodes[-1]]), len(sizes) - 1, acyclic, diameter)


def _diameter(arcs: Arcs, levels: np.ndarray) -> float:
    """The most edges on just one of two routes.

    `apart[u, v]` is that number for routes on from u and from v. The one that is behind moves
    first, so the two can share an edge only by standing on its tail together.
    """
    nodes = np.argsort(levels, kind="stable")[(levels < 0).sum() :]
    order = np.zeros(len(levels), int)
    order[nodes] = np.arange(len(nodes))
    tails, heads = order[arcs.tails], order[arcs.heads]
    apart = np.zeros((len(nodes), len(nodes)), np.int16)
    for u in reversed(range(len(nodes) - 1)):
        onward = heads[tails == u]
        apart[u, u + 1 :] = apart[u + 1 :, u] = 1 + apart[onward, u + 1 :].max(axis=0)
        apart[u, u] = (apart[np.ix_(onward, onward)] + 2 * (1 - np.eye(len(onward)))).max()
    return float(apart[0, 0])


def _check_size(entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"graph is too large: its oracle would visit {entries:,} arcs a call, and the limit is "
            f"{MAX_TABLE_ENTRIES:,}. Lower max_hops, or remove its cycles with dag_towards"
        )
