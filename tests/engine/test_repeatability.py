import jax
import numpy as np
import pytest
from compiled import wide
from helpers import Always, EpsilonGreedy, alternating, small_env

import jaxbandits as jb
from jaxbandits.engine.backends import XLA, CpuKernel

PAIRS = {
    "LinUCB": (jb.random_instance(jax.random.key(0), 4, 12), jb.LinUCB()),
    "FPL": (alternating(), jb.FPL()),
    "DynLinUCB": (jb.paper_instance("real"), jb.DynLinUCB()),
    "a user's": (small_env(), EpsilonGreedy()),
}
each_pair = pytest.mark.parametrize(
    ("env", "policy"),
    [
        pytest.param(*pair, id=x, marks=[pytest.mark.wide] * (x != "LinUCB"))
        for x, pair in PAIRS.items()
    ],
)


def play(env, policy, **options):
    defaults = {"horizon": 300, "runs": 5, "record": 300, "trace": "arm", "seed": 3}
    return jb.simulate(env, policy, **defaults | options).data


def assert_same_runs(left, right):
    np.testing.assert_array_equal(left.arm, right.arm)
    np.testing.assert_allclose(left.regret, right.regret, rtol=0, atol=1e-10)


@each_pair
def test_a_run_ignores_the_other_runs_rounds_and_policies(env, policy):
    alone = play(env, policy)
    assert_same_runs(play(env, policy, runs=2500).isel(run=slice(5)), alone)
    assert play(env, policy, record=[7, 130]).identical(alone.sel(round=[7, 130, 300]))
    among = play(env, {"first": Always(), "it": policy})
    assert_same_runs(among.sel(policy="it"), alone)


@each_pair
def test_rollout_replays_a_run(x64, env, policy):
    replay = jb.rollout(env, policy, jb.run_key(3, 4), 300)
    own = play(env, policy, jump=False).sel(run=4)
    np.testing.assert_array_equal(replay["arm"], own.arm)
    np.testing.assert_allclose(replay["regret"], own.regret, rtol=0, atol=1e-10)


@each_pair
@pytest.mark.parametrize("backend", [CpuKernel, wide(XLA)])
def test_the_width_of_a_batch_changes_nothing(monkeypatch, env, policy, backend):
    usual = play(env, policy)
    monkeypatch.setattr(backend, "width_for", lambda *_: 3)
    assert_same_runs(play(env, policy, backend=backend.name), usual)


def test_different_seeds_and_runs_differ():
    seeds = 0, 1, 2**16, 2**31, 2**32 - 1
    rewards = [play(small_env(), Always(), seed=seed, trace="reward").reward for seed in seeds]
    assert len(np.unique(np.concatenate(rewards)[:, :2], axis=0)) == len(seeds) * 5


def test_policies_meet_the_same_noise():
    rewards = play(small_env(), {"a": Always(0), "b": Always(1)}, trace="reward").reward
    np.testing.assert_allclose(rewards[1] - rewards[0], 0.25)


def test_both_precisions_meet_the_same_noise_and_leave_the_users_settings():
    double, single = (
        play(small_env(), jb.LinUCB(), dtype=dtype, trace="reward", horizon=20)
        for dtype in (np.float64, "float32")
    )
    assert (double.regret.dtype, single.regret.dtype) == (np.float64, np.float32)
    np.testing.assert_allclose(single.reward, double.reward, atol=1e-6)
    assert not jax.config.jax_enable_x64


def test_the_users_random_settings_change_nothing():
    usual = play(*PAIRS["LinUCB"])
    with jax.default_prng_impl("rbg"), jax.threefry_partitionable(False):
        assert play(*PAIRS["LinUCB"]).identical(usual)
