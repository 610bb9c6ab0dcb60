"""Routes through a network as actions, with a shortest-path oracle that compiles."""

import math
from collections.abc import Hashable
from numbers import Real
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.network import Network, Table, count_routes, list_routes, table_of
from jaxbandits.actions.oracle import oracle, unless_nan
from jaxbandits.actions.polytopes import ByVertices
from jaxbandits.core import Action
from jaxbandits.core.annotations import Array, Number, Vector
from jaxbandits.core.checks import as_integer

if TYPE_CHECKING:
    import networkx as nx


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
        return list_routes(self.network).view()  # or JAX may reuse an earlier float32 copy

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        inputs = jax.lax.stop_gradient((direction, self._priorities(tie)))
        return unless_nan(direction, _best_route(table_of(self.network), *inputs))


def dag_towards(graph: "nx.Graph", target: Hashable, weight: str | None = None) -> "nx.DiGraph":
    """The directed graph of the edges that lead closer to `target`, with their attributes.

    It has no cycle, and keeps a shortest route from every node that has one. Distance is the sum
    of the edge attribute `weight`, or the number of hops. Between equal distances, hops decide.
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
    routes = nx.single_source_dijkstra(dag.reverse(copy=False), target, weight=weight)
    distance = {node: (routes[0][node], len(route)) for node, route in routes[1].items()}
    far = math.inf, 0
    dag.remove_edges_from(
        [e for e in dag.edges if not distance.get(e[1], far) < distance.get(e[0], far)]
    )
    return dag


def _check_nodes(graph: "nx.Graph", **nodes: Hashable) -> None:
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise TypeError(f"graph must be a networkx graph, got {graph!r:.60}")
    for name, node in nodes.items():
        if node not in graph:
            raise ValueError(
                f"{name} {node!r} is not a node of the graph, whose nodes begin {list(graph)[:5]}"
            )


def _best_route(table: Table, rewards: Vector, priorities: Array) -> Array:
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
