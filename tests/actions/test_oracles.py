import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from helpers import assert_among
from hypothesis import given
from hypothesis import strategies as st

import jaxbandits as jb


def binary(dim, m):
    return np.array([row for row in itertools.product([0.0, 1], repeat=dim) if sum(row) == m])


LISTED = [
    (jb.Hypercube(4), np.array(list(itertools.product([-1.0, 1], repeat=4)))),
    (jb.Simplex(4), np.eye(4)),
    (jb.TopM(4, 3), binary(4, 3)),
    (jb.TopM(4, 4), binary(4, 4)),
]


@pytest.mark.parametrize(("actions", "rows"), LISTED)
@given(costs=st.lists(st.integers(-2, 2), min_size=4, max_size=4))
def test_oracle_equals_brute_force(actions, rows, costs):
    answer = np.asarray(actions.argmin(costs))
    assert_among(answer, rows)
    assert answer @ costs == (rows @ costs).min()


@pytest.mark.parametrize(("actions", "rows"), LISTED)
def test_declared_geometry(actions, rows):
    np.testing.assert_array_equal(np.unique(actions.vertices(), axis=0), np.unique(rows, axis=0))
    np.testing.assert_array_equal(actions.box, [rows.min(axis=0), rows.max(axis=0)])
    assert actions.diameter == np.abs(rows[:, None] - rows[None]).sum(axis=2).max()
    assert actions.max_norm == pytest.approx(np.linalg.norm(rows, axis=1).max())


@pytest.mark.wide
def test_top_m_of_many_by_sorting():
    rewards = np.random.default_rng(0).integers(0, 5, 200)
    answer = np.asarray(jb.TopM(200, 50).argmax(rewards))
    assert (answer.sum(), answer @ rewards) == (50, np.sort(rewards)[-50:].sum())


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_ball_at_any_scale(scale):
    np.testing.assert_allclose(jb.Ball(2).argmin([3 * scale, -4 * scale]), [-0.6, 0.8])


SETS = [jb.Hypercube(3), jb.Simplex(3), jb.TopM(3, 2), jb.TopM(40, 2), jb.Ball(3)]


@pytest.mark.wide
@pytest.mark.parametrize("actions", SETS)
def test_ties_favour_no_coordinate_and_a_nan_never_passes(actions):
    keys = jax.random.split(jax.random.key(0), 4000)
    tied = jax.vmap(lambda key: actions.argmax(jnp.zeros(actions.dim), actions.tie(key)).vector)
    played = np.asarray(jax.jit(tied)(keys))
    assert (np.abs(played.mean(axis=0) - played.mean()) < 4.5 * played.std() / 4000**0.5).all()
    one_nan = np.where(np.arange(actions.dim) == 1, np.nan, 0)
    assert np.isnan(jax.jit(actions.argmax)(one_nan).vector).all()


@pytest.mark.parametrize("scale", [0.3, 3])
def test_projections_equal_scipy(x64, scale):
    point = scale * np.random.default_rng(1).normal(size=5)
    cases = {
        jb.Hypercube(5): {"bounds": [(-1, 1)] * 5},
        jb.Ball(5): {"constraints": {"type": "ineq", "fun": lambda x: 1 - x @ x}},
        jb.Simplex(5): {
            "bounds": [(0, 1)] * 5,
            "constraints": {"type": "eq", "fun": lambda x: x.sum() - 1},
        },
    }
    for actions, limits in cases.items():
        best = scipy.optimize.minimize(
            lambda x: (x - point) @ (x - point), np.zeros(5), method="SLSQP", tol=1e-13, **limits
        )
        np.testing.assert_allclose(actions.nearest(jnp.asarray(point)).vector, best.x, atol=1e-6)
