import json

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from helpers import assert_among, random_dag, routes_of, shared_file

import jaxbandits as jb


def cheapest(paths, costs):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(jax.vmap(lambda c: paths.argmin(c).vector))(costs))


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(x, marks=pytest.mark.wide) for x in [0, *range(2, 8)])]
)
def test_signed_costs_on_a_dag_equal_brute_force_and_networkx(seed):
    graph, source, target = random_dag(seed, edges=16 if seed else 60)
    paths, routes = jb.Paths(graph, source, target), routes_of(graph, source, target)
    rng = np.random.default_rng(seed)
    costs = np.r_[rng.normal(size=(20, paths.dim)), rng.integers(-1, 2, (20, paths.dim))]
    found = cheapest(paths, costs)
    assert_among(found, routes)
    np.testing.assert_allclose((found * costs).sum(axis=1), (costs @ routes.T).min(axis=1))
    nx.set_edge_attributes(graph, dict(zip(graph.edges, costs[0], strict=True)), "weight")
    length = nx.bellman_ford_path_length(graph, source, target)
    assert np.asarray(paths.argmin(costs[0])) @ costs[0] == pytest.approx(length)

    np.testing.assert_array_equal(paths.vertices(), np.unique(routes, axis=0))
    assert paths.diameter == max(np.abs(routes - route).sum(axis=1).max() for route in routes)
    assert paths.max_norm == pytest.approx(np.linalg.norm(routes, axis=1).max())
    assert paths.binary


def walks(graph, node, target, hops):
    found = [np.zeros(graph.size())] if node == target else []
    for i, (u, v) in enumerate(graph.edges() if hops else ()):
        for tail, head in {(u, v)} if graph.is_directed() else {(u, v), (v, u)}:
            if tail == node:
                found += [np.eye(graph.size())[i] + w for w in walks(graph, head, target, hops - 1)]
    return found


@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(
    "hops", [pytest.param(2, marks=pytest.mark.wide), 3, pytest.param(5, marks=pytest.mark.wide)]
)
def test_signed_costs_with_cycles_give_the_cheapest_walk(kind, hops):
    s, t = ("source", 0), frozenset("t")
    graph = kind([(s, 1), (1, "b"), ("b", 1), ("b", t), (1, t), (t, s), (1, 1), (1, "dead end")])
    graph.add_edge("far", "away")
    paths, every = jb.Paths(graph, s, t, hops), np.array(walks(graph, s, t, hops))
    costs = np.random.default_rng(0).normal(size=(50, paths.dim))
    found = cheapest(paths, costs)
    assert_among(found, every)
    np.testing.assert_allclose((found * costs).sum(axis=1), (costs @ every.T).min(axis=1))
    np.testing.assert_array_equal(paths.vertices(), np.unique(every, axis=0))
    assert paths.edges == list(graph.edges())


@pytest.mark.wide
def test_max_hops_limits_a_dag_and_free_loops_are_not_taken():
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 3), (0, 2)])
    paths = jb.Paths(graph, 0, 3, max_hops=2)
    assert np.asarray(paths.argmin([0, 9, 0, 0])).tolist() == [0, 1, 0, 1]
    assert np.asarray(jb.Paths(nx.cycle_graph(9), 0, 1).argmin(np.zeros(9))).sum() == 1


@pytest.mark.wide
@pytest.mark.parametrize("name", ["Abilene.graphml", "Abilene.json", "Geant2012.json"])
def test_real_networks_equal_dijkstra(name):
    path = shared_file(name)
    if name.endswith("json"):
        graph = nx.node_link_graph(json.loads(path.read_text()), edges="edges")
    else:
        graph = nx.read_graphml(path)
    rng = np.random.default_rng(0)
    for _ in range(3):
        source, target = map(str, rng.choice(list(graph), 2, replace=False))
        costs = [rng.exponential() * km for *_, km in graph.edges(data="dist", default=1)]
        nx.set_edge_attributes(graph, dict(zip(graph.edges, costs, strict=True)), "delay")
        length = nx.dijkstra_path_length(graph, source, target, "delay")
        dag = jb.dag_towards(graph, target, "delay")
        assert nx.is_directed_acyclic_graph(dag)
        for own in graph, dag:
            delays = [delay for *_, delay in own.edges(data="delay")]
            route = np.asarray(jb.Paths(own, source, target).argmin(delays))
            assert route @ delays == pytest.approx(length)


def test_dag_towards_keeps_links_of_no_length():
    graph = nx.Graph([(0, 1, {"km": 0}), (1, 2, {"km": 0}), (2, 3, {"km": 5}), (7, 8, {"km": 1})])
    assert sorted(jb.dag_towards(graph, 3, "km").edges) == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.wide
def test_ties_are_fair_and_a_nan_never_passes():
    paths = jb.Paths(nx.MultiDiGraph([(0, 1)] * 3), 0, 1)
    keys = jax.random.split(jax.random.key(0), 3000)
    tied = jax.vmap(lambda key: paths.argmin(jnp.ones(3), paths.tie(key)).vector)
    played = np.asarray(jax.jit(tied)(keys))
    np.testing.assert_allclose(played.mean(axis=0), 1 / 3, atol=4 * (2 / 9 / 3000) ** 0.5)
    assert np.isnan(jax.jit(paths.argmin)(np.array([1, np.nan, 0])).vector).all()
