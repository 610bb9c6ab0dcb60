import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.spatial
import scipy.stats
from helpers import best_by_priority, dyadic
from hypothesis import given
from hypothesis import strategies as st

import jaxbandits as jb


@pytest.mark.wide
@given(st.integers(0, 10**6), st.sampled_from([(1, 1), (6, 3), (9, 2), (67, 12)]))
def test_oracle_is_brute_force_with_ties_by_priority(seed, shape):
    arms, direction = dyadic(seed, *shape).round(), dyadic(seed + 1, shape[1])
    actions = jb.FiniteSet(arms)
    tie = np.asarray(actions.tie(jax.random.key(seed)))
    assert actions.argmax(direction).index == (arms @ direction).argmax()
    assert actions.argmin(direction, tie).index == best_by_priority(-arms @ direction, tie)


def test_by_hand_the_oracle_keeps_float64():
    actions = jb.FiniteSet([[1 / 3, 0], [0, 1 / 3]])
    np.testing.assert_array_equal(np.asarray(actions.argmax([1, 1 + 1e-10])), [0, 1 / 3])
    np.testing.assert_array_equal(np.asarray(actions.argmin([1, 1 + 1e-10])), [1 / 3, 0])


@pytest.mark.wide
def test_more_arms_than_float32_can_encode():
    arms = np.arange(5001.0)[:, None] % 1000
    actions = jb.FiniteSet(arms)
    tie = actions.tie(jax.random.key(0))
    assert actions.argmax(jnp.ones(1), tie).index == best_by_priority(arms[:, 0], np.asarray(tie))
    assert actions.best(jnp.full(5001, jnp.nan), tie).index == -1


@pytest.mark.parametrize("count", [3, 20, 100])
def test_one_nan_score_gives_no_arm(count):
    action = jax.jit(jb.FiniteSet(np.eye(count)).best)(jnp.ones(count).at[1].set(jnp.nan))
    assert np.isnan(action.vector).all()


def test_geometry():
    arms = dyadic(0, 30, 4)
    actions = jb.FiniteSet(arms)
    assert actions.diameter == scipy.spatial.distance.pdist(arms, "cityblock").max()
    assert actions.max_norm == pytest.approx(np.sqrt((arms**2).sum(axis=1).max()))


@pytest.mark.parametrize("count", [5, pytest.param(24, marks=pytest.mark.wide)])
def test_ties_on_paper_fall_evenly_though_rounding_separates_them(count):
    arms = np.random.default_rng(0).normal(size=(count, 3))
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    assert len(set((arms**2).sum(axis=1))) > 1
    env = jb.StochasticLinear(arms, np.ones(3))
    first = jb.simulate(env, jb.LinUCB(), horizon=1, runs=4000, trace="arm")["arm"]
    assert scipy.stats.chisquare(np.bincount(first[:, 0], minlength=count)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("direction", "cause"), [([1, 2, 3], "shape"), ([1, np.nan], "finite"), ([[1, 2]], "shape")]
)
def test_bad_direction(direction, cause):
    with pytest.raises(ValueError, match=cause):
        jb.FiniteSet(np.eye(2)).argmin(direction)
