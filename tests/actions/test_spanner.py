import networkx as nx
import numpy as np
import pytest
from helpers import assert_among, random_dag, routes_of

import jaxbandits as jb
from jaxbandits.actions.design import rough_design


def assert_spans(spanner, rows, c):
    assert_among(spanner, rows)
    unit = np.abs(rows).max(axis=0, keepdims=True).clip(1e-300)
    spanner, rows = spanner / unit, rows / unit
    assert len(spanner) == np.linalg.matrix_rank(rows)
    coefficients = np.linalg.lstsq(spanner.T, rows.T)[0].T
    np.testing.assert_allclose(coefficients @ spanner, rows, atol=1e-9)
    assert np.abs(coefficients).max() <= c + 1e-9


@pytest.mark.wide
@pytest.mark.parametrize("seed", range(4))
def test_every_path_has_small_coefficients(seed):
    network = random_dag(seed, nodes=9, edges=30)
    for c in 1, 1.2, 2:
        assert_spans(jb.barycentric_spanner(jb.Paths(*network), c), routes_of(*network), c)


@pytest.mark.parametrize("rank", [1, 3, 6])
@pytest.mark.parametrize("units", [1, np.logspace(-9, 9, 6)], ids=["alike", "far apart"])
def test_exact_on_finite_sets_of_any_rank_and_scale(rank, units):
    rng = np.random.default_rng(rank)
    arms = rng.normal(size=(200, rank)) @ rng.normal(size=(rank, 6)) * units
    assert_spans(jb.barycentric_spanner(arms, c=1), arms, 1)


@pytest.mark.wide
def test_a_grid_has_edges_less_nodes_plus_two():
    dag = jb.dag_towards(nx.grid_2d_graph(8, 8), (7, 7))
    assert len(jb.barycentric_spanner(jb.Paths(dag, (0, 0), (7, 7)))) == 112 - 64 + 2


@pytest.mark.wide
def test_degenerate_and_smooth_sets():
    assert jb.barycentric_spanner([[0, 0]]).shape == (0, 2)
    spanner = jb.barycentric_spanner(jb.Ball(4), c=1)
    np.testing.assert_allclose(spanner @ spanner.T, np.eye(4), atol=1e-9)


@pytest.mark.wide
@pytest.mark.parametrize("rank", [1, 3, 5])
def test_the_design_meets_kiefer_and_wolfowitz(x64, rank):
    rng = np.random.default_rng(0)
    arms = rng.normal(size=(100, rank)) @ rng.normal(size=(rank, 5))
    design = rough_design(arms)
    weights = np.asarray(design.weights)
    inverse = np.linalg.pinv(arms.T @ (weights[:, None] * arms), rcond=1e-10)
    worst = np.einsum("ai,ij,aj->a", arms, inverse, arms).max()
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert rank - 1e-9 <= worst <= 1.01 * rank
    assert design.leverage == pytest.approx(worst)
