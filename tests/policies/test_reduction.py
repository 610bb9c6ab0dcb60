import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from helpers import assert_among, assert_mean, dyadic, random_dag, routes_of

import jaxbandits as jb


class Listener(jb.FTL):
    """Plays one fixed action, and adds up what it is shown."""

    def select(self, state, actions, t, noise):
        return actions.argmax(jnp.ones(actions.dim)), state


def estimated_costs(env, block, runs):
    """What the learner makes of each action's cost after one block, by run."""
    policy = jb.BlockReduction(Listener(), block)

    def one_run(key):
        def play(states, inputs):
            (world, belief), (t, key) = states, inputs
            action, belief = policy.select(belief, env.actions, t, key)
            world, feedback = env.step(world, action, t, None)
            return (world, policy.update(belief, env.actions, action, feedback)), None

        states = env.init(key), policy.init(env.problem(block), key)
        inputs = jnp.arange(1, block + 1), jax.random.split(key, block)
        (_, belief), _ = jax.lax.scan(play, states, inputs)
        return belief.plan.inner.actions.vertices() @ belief.learner.total_costs.value

    return np.asarray(jax.jit(jax.vmap(one_run))(jax.random.split(jax.random.key(0), runs)))


@pytest.mark.wide
@pytest.mark.parametrize("actions", [jb.Simplex(3), jb.Paths(*random_dag(1, 5, 6))])
def test_the_block_estimate_is_unbiased(x64, actions):
    costs = np.random.default_rng(0).normal(size=(11, actions.dim))
    estimates = estimated_costs(jb.Adversarial(actions, costs, "bandit"), 11, 20_000)
    for own, truth in zip(estimates.T, actions.vertices() @ costs.mean(axis=0), strict=True):
        assert_mean(own, truth)


@pytest.mark.wide
def test_slots_are_distinct_and_uniform(x64):
    rounds = np.arange(5.0)[:, None] * np.ones((1, 3))
    slots = estimated_costs(jb.Adversarial(jb.Simplex(3), rounds, "bandit"), 5, 12_000)
    seen, counts = np.unique(slots, axis=0, return_counts=True)
    np.testing.assert_array_equal(seen, list(itertools.permutations(range(5), 3)))
    assert scipy.stats.chisquare(counts).pvalue > 1e-4


def test_agrees_with_algorithm_4_when_the_block_does_not_divide_the_horizon():
    costs = dyadic(3, 103, 3) + np.array([0.01, 0.002, 0.0003])
    arms = np.r_[2 * np.array(list(itertools.product([-1, 1], repeat=3))), np.eye(3)]
    env, policy = jb.Adversarial(arms, costs, "bandit"), jb.BlockReduction(jb.FTL(), 10)
    result = jb.simulate(env, policy, horizon=103, runs=8, trace="arm")
    # A leader that knows nothing may be a unit vector, which would hide the exploring rounds.
    clear = [played for played in result["arm"].values if (played[:10] >= 8).sum() == 3]
    assert len(clear) >= 4
    for played in clear:
        total = np.zeros(3)
        for first in range(0, 100, 10):
            block, following = played[first : first + 10], played[first + 10 : first + 20]
            assert sorted(block[block >= 8]) == [8, 9, 10]
            total += [costs[first + list(block).index(8 + i), i] for i in range(3)]
            assert set(following[following < 8]) <= {(arms @ total).argmin()}
    assert (result["exploring_share"].sel(round=100) == 0.3).all()


@pytest.mark.wide
@pytest.mark.parametrize("learner", [jb.FPL(), jb.Hedge(), jb.LazyLeader()])
def test_plays_only_real_routes_and_learns_the_best(learner):
    network = random_dag(2, nodes=6, edges=9)
    paths, routes = jb.Paths(*network), routes_of(*network)
    delays = 1 - 0.9 * routes[routes.sum(axis=1).argmax()]
    env = jb.Adversarial(paths, jb.UniformCosts(0.9 * delays, delays), "bandit")
    policy = jb.BlockReduction(learner, block=40)
    result = jb.simulate(env, policy, horizon=100_000, runs=8, record=997, trace="action")
    assert_among(result["action"].values, routes)
    late = (result["action"].values[:, -200:] @ delays).mean()
    assert late - (routes @ delays).min() < ((routes @ delays).mean() - (routes @ delays).min()) / 2
    assert result.cases[0].tuned["rank"] == np.linalg.matrix_rank(routes)


@pytest.mark.wide
def test_the_block_zigzag_breaks_theorem_8_as_printed_but_not_as_repaired():
    B, N, eta = 1000, 200, 0.1
    env = jb.Adversarial([[-1], [1]], jb.Zigzag(10, hold=B), "bandit")
    result = jb.simulate(env, jb.BlockReduction(jb.FPL(eta), B), horizon=B * N, runs=256, record=1)
    assert_mean(result.regret.values, (B - 1) * (eta * N + 1 / eta))
    row = result.summary().iloc[0]
    assert np.sqrt(B * 2 * B * N) + N < row["low"]
    assert row["bound"] == pytest.approx(40_400)


@pytest.mark.wide
def test_a_short_horizon_only_explores_and_says_so():
    env = jb.Adversarial(jb.Simplex(20), jb.UniformCosts(), "bandit")
    with pytest.warns(UserWarning, match="every round explores"):
        result = jb.simulate(env, jb.BlockReduction(), horizon=50, runs=2)
    assert (result["exploring_share"] == 1).all()


@pytest.mark.wide
def test_a_block_below_the_rank_is_refused_or_poisoned():
    env, key = jb.Adversarial(jb.Simplex(4), jb.UniformCosts(), "bandit"), jax.random.key(0)
    with pytest.raises(ValueError, match=r"block=3: the rank .* got 4"):
        jb.simulate(env, jb.grid(jb.BlockReduction, block=[9, 3]), horizon=10**9, runs=2)
    with pytest.raises(ValueError, match="rank"):
        jb.rollout(env, jb.BlockReduction(block=3), key, 9)
    final = jax.vmap(lambda b: jb.rollout(env, jb.BlockReduction(block=b), key, 9)["regret"][-1])
    assert np.isnan(jax.jit(final)(np.array([9, 3]))).tolist() == [False, True]
