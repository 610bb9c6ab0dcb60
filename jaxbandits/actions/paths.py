"""Routes through a network as actions, with a shortest-path oracle that compiles.

The graph is turned once, in NumPy, into a table on which the oracle runs dynamic programming.
"""

import functools
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.oracle import oracle, unless_nan
from jaxbandits.actions.polytopes import ByVertices
from jaxbandits.core import Action
from jaxbandits.core.annotations import Array, Number, Vector
from jaxbandits.core.checks import as_integer

if TYPE_CHECKING:
    import networkx as nx


_MAX_TABLE_ENTRIES = 2**24
_EXACT_DIAMETER_NODES = 4096


@dataclass(frozen=True)
class Network:
    """What `Paths` keeps of a graph. It is hashable, so equal networks share compiled code."""

    edges: tuple[tuple[Hashable, Hashable], ...]
    directed: bool
    source: Hashable
    target: Hashable
    max_hops: int


class Paths(ByVertices):
    """The routes from `source` to `target`, as vectors that count the uses of each edge.

    There is a coordinate for every edge, in the order of `graph.edges`. An undirected edge has one
    for both directions. The oracle is dynamic programming, and is exact for costs of any sign.

    Where a route could meet a cycle, as in any undirected graph, the actions are the walks of at
    most `max_hops` edges. Positive costs still give the shortest path, but negative ones give
    loops: `dag_towards` rules those out.

    Args:
        graph: A networkx graph of any of the four kinds, with any node labels.
        source: The node at which routes start.
        target: The node at which they end.
        max_hops: The most edges on a route; by default the number of nodes less one.

    Examples:
        >>> import jaxbandits as jb
        >>> import networkx as nx
        >>> routes = jb.Paths(nx.DiGraph([("a", "b"), ("a", "c"), ("b", "c")]), "a", "c")
        >>> routes.argmin([1, 5, 2]).vector  # the way through b costs 3, and the direct edge 5
        array([1., 0., 1.])
    """

    network: Network = eqx.field(static=True)

    def __init__(
        self, graph: "nx.Graph", source: Hashable, target: Hashable, max_hops: int | None = None
    ) -> None:
        _check_nodes(graph, source=source, target=target)
        if source == target:
            raise ValueError(f"source and target must differ, but both are {source!r}")
        _refuse_crossed_zones(graph, source, target)
        hops = len(graph) - 1 if max_hops is None else as_integer("max_hops", max_hops, 1, 10**9)
        self.network = Network(tuple(graph.edges()), graph.is_directed(), source, target, hops)
        table_of(self.network)  # refuses a graph with no route

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """The (u, v) of each coordinate."""
        return list(self.network.edges)

    @property
    def dim(self) -> int:
        return len(self.network.edges)

    @property
    def binary(self) -> bool:
        return table_of(self.network).acyclic

    @property
    def max_norm(self) -> Number:
        """Exact on a DAG. For walks it is `max_hops`, a bound."""
        depth = table_of(self.network).depth
        return math.sqrt(depth) if self.binary else float(depth)

    @property
    def diameter(self) -> Number:
        """Exact on a DAG of up to 4,096 nodes, and otherwise twice the most hops, a bound."""
        return table_of(self.network).diameter

    def vertices(self) -> np.ndarray:
        self._check_listable(count_routes(table_of(self.network)))
        return _list_routes(self.network).view()  # or JAX may reuse an earlier float32 copy

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        inputs = jax.lax.stop_gradient((direction, self._priorities(tie)))
        return unless_nan(direction, _best_route(table_of(self.network), *inputs))


def dag_towards(graph: "nx.Graph", target: Hashable, weight: str | None = None) -> "nx.DiGraph":
    """The directed graph of the edges that lead closer to `target`, with their attributes.

    It has no cycle, and keeps a shortest route from every node that has one. Distance is the sum
    of the edge attribute `weight`, or the number of hops. Between equal distances, hops decide.
    No route crosses a node whose attribute "zone" is True, as in a TNTP network.
    """
    import networkx as nx

    _check_nodes(graph, target=target)
    for u, v, length in graph.edges(data=weight) if weight is not None else ():
        if not isinstance(length, Real) or not 0 <= float(length) < math.inf:
            raise ValueError(
                f"weight {weight!r} must be a number, at least 0, on every edge; "
                f"but edge {(u, v)} has {length!r}"
            )
    dag = graph.to_directed()
    dag.remove_edges_from(
        [e for e in dag.edges if dag.nodes[e[1]].get("zone") is True and e[1] != target]
    )
    routes = nx.single_source_dijkstra(dag.reverse(copy=False), target, weight=weight)
    distance = {node: (routes[0][node], len(route)) for node, route in routes[1].items()}
    far = math.inf, 0
    dag.remove_edges_from(
        [e for e in dag.edges if not distance.get(e[1], far) < distance.get(e[0], far)]
    )
    return dag


def _refuse_crossed_zones(graph: "nx.Graph", *ends: Hashable) -> None:
    links = graph.to_directed(as_view=True)
    for node in (x for x, is_zone in graph.nodes(data="zone") if is_zone is True and x not in ends):
        if any(u != v for u in links.pred[node] for v in links.succ[node]):
            raise ValueError(
                f"node {node!r} is a zone, which no route may cross: remove the zones other than "
                "the source and the target, or use dag_towards"
            )


def _check_nodes(graph: "nx.Graph", **nodes: Hashable) -> None:
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise TypeError(f"graph must be a networkx graph, got {graph!r:.60}")
    for name, node in nodes.items():
        if node not in graph:
            raise ValueError(
                f"{name} {node!r} is not a node of the graph, whose nodes begin {list(graph)[:5]}"
            )


class _Arcs(NamedTuple):
    """Arc i leads from `tails[i]` to `heads[i]`, along the edge with coordinate `edges[i]`."""

    tails: np.ndarray
    heads: np.ndarray
    edges: np.ndarray

    def where(self, kept: np.ndarray) -> "_Arcs":
        return _Arcs(*(column[kept] for column in self))


class RouteTable(NamedTuple):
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


def _best_route(table: RouteTable, rewards: Vector, priorities: Array) -> Array:
    """Find the most that a route to each node can earn, and then walk back from the target."""
    dim, tails, edges = len(rewards), jnp.asarray(table.tails), jnp.asarray(table.edges)
    # A pause earns nothing and wins every tie, so that no walk loops for no gain.
    rewards, priorities = jnp.append(rewards, 0), jnp.append(priorities, jnp.inf)

    def fill_row(row: Array, earned: Array) -> Array:
        first = row * table.width
        tail, edge = (jax.lax.dynamic_slice_in_dim(x, first, table.width) for x in (tails, edges))
        best = (earned[tail] + rewards[edge]).max(axis=1)
        return jax.lax.dynamic_update_slice_in_dim(earned, best, first, axis=0)

    earned = jnp.zeros(len(tails), rewards.dtype)
    earned = jax.lax.fori_loop(1, len(tails) // table.width, fill_row, earned)

    def step_back(node: Array, _: None) -> tuple[Array, Array]:
        tail, edge = tails[node], edges[node]
        ways = earned[tail] + rewards[edge]
        arc = jnp.where(ways == ways.max(), priorities[edge], -jnp.inf).argmax()
        return tail[arc], edge[arc]

    _, used = jax.lax.scan(step_back, jnp.asarray(table.target, tails.dtype), length=table.depth)
    return jnp.zeros(dim, rewards.dtype).at[used].add(1, mode="drop")


@functools.lru_cache(32)
def table_of(network: Network) -> RouteTable:
    arcs, since, until = _useful_arcs(network)
    levels = _levels(arcs, len(since))
    if levels is not None and levels.max() <= network.max_hops:
        exact = (levels >= 0).sum() <= _EXACT_DIAMETER_NODES
        diameter = _diameter(arcs, levels) if exact else 2.0 * levels.max()
        return _tabulate(arcs, levels, len(network.edges), True, diameter)
    layered, layers = _unroll(arcs, since, until, network)
    return _tabulate(layered, layers, len(network.edges), levels is not None, 2.0 * layers.max())


def count_routes(table: RouteTable) -> int:
    counts = [1] * table.width  # of the routes from the source to each node
    for arcs in _incoming_arcs(table):
        counts.append(sum(counts[tail] for tail, _ in arcs))
    return counts[table.target]


@functools.lru_cache(8)
def _list_routes(network: Network) -> np.ndarray:
    """Each distinct action, as a row of counts by edge."""
    table, dim = table_of(network), len(network.edges)
    routes: list[list[tuple[int, ...]]] = [[()]] * table.width
    for arcs in _incoming_arcs(table):
        routes.append([(*route, edge) for tail, edge in arcs for route in routes[tail]])
    counts = [np.bincount(route, minlength=dim + 1)[:dim] for route in routes[table.target]]
    return np.unique(counts, axis=0).astype(float)


def _incoming_arcs(table: RouteTable) -> Iterator[set[tuple[int, int]]]:
    """For each node past the source's row, the (tail, edge) of the arcs into it."""
    for tails, edges in zip(table.tails[table.width :], table.edges[table.width :], strict=True):
        yield set(zip(tails.tolist(), edges.tolist(), strict=True))


def _useful_arcs(network: Network) -> tuple[_Arcs, np.ndarray, np.ndarray]:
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
    return _Arcs(tails, heads, edges).where(useful), since, until


def _levels(arcs: _Arcs, nodes: int) -> np.ndarray | None:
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
    arcs: _Arcs, since: np.ndarray, until: np.ndarray, network: Network
) -> tuple[_Arcs, np.ndarray]:
    """A copy of each node for each number of hops. Pauses let a walk be shorter than the limit."""
    nodes, limit = len(since), network.max_hops
    _check_size(limit * (len(arcs.tails) + nodes))
    stay = np.arange(nodes)
    tails, heads = np.r_[arcs.tails, stay], np.r_[arcs.heads, stay]
    edges = np.r_[arcs.edges, np.full(nodes, len(network.edges))]
    hops = np.arange(limit + 1)[:, None]
    alive = (since <= hops) & (until <= limit - hops)
    layer, arc = np.nonzero(alive[:-1, tails] & alive[1:, heads])
    layered = _Arcs(layer * nodes + tails[arc], (layer + 1) * nodes + heads[arc], edges[arc])
    return layered, np.where(alive, hops, -1).ravel()


def _tabulate(
    arcs: _Arcs, levels: np.ndarray, dim: int, acyclic: bool, diameter: float
) -> RouteTable:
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
    return RouteTable(tails, edges, width, int(slots[nodes[-1]]), len(sizes) - 1, acyclic, diameter)


def _diameter(arcs: _Arcs, levels: np.ndarray) -> float:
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
    if entries > _MAX_TABLE_ENTRIES:
        raise ValueError(
            f"graph is too large: its oracle would visit {entries:,} arcs a call, and the limit is "
            f"{_MAX_TABLE_ENTRIES:,}. Lower max_hops, or remove its cycles with dag_towards"
        )
