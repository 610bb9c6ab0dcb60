"""A theta that is a function, a noise level for each arm, and random delays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from helpers import ARMS, THETA, noise_of, small_env

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.engine.play.keys import Stream

LEVELS = np.array([0.5, 2, 0, 1, 0.25, 3])


def turning(speed, t):
    return jnp.array([jnp.cos(speed * t), 0.1 * t * jnp.sin(speed * t), 0])


def test_a_function_of_the_round_plays_like_its_table_and_declares_its_largest_norm(x64):
    table = np.array([turning(0.3, t) for t in range(1, 41)])
    envs = {
        "table": jb.StochasticLinear(ARMS, jb.Drift(table, 1)),
        "function": jb.StochasticLinear(ARMS, lambda t: turning(0.3, t)),
    }
    policies = {"best": jb.BestFixed(), "ucb": jb.LinUCB(theta_bound=1)}
    result = jb.simulate(envs, policies, horizon=[7, 40], runs=3)
    np.testing.assert_allclose(*result.regret, atol=1e-12)
    for case in (x for x in result.cases if x.labels["environment"] == "function"):
        seen = table[: case.horizon]
        assert case.declared["theta_bound"] == pytest.approx(np.linalg.norm(seen, axis=1).max())
        assert case.truth["max_gap"] == pytest.approx(np.ptp(seen @ ARMS.T, axis=1).max())
        assert not case.truth["stationary"]


@pytest.mark.wide
def test_a_function_may_differ_by_run_if_its_numbers_are_bound_to_it():
    def family(key, bind=jax.tree_util.Partial):
        return jb.StochasticLinear(ARMS, bind(turning, jax.random.uniform(key)))

    result = jb.simulate(family, jb.Constant([1, 0, 0]), horizon=9, runs=3)
    for run in range(3):
        speed = result.replay(run).env.theta.function.args[0]
        means = np.array([ARMS @ turning(speed, t) for t in range(1, 10)])
        np.testing.assert_allclose(
            result.regret[run], (means.max(1) - means[:, 0]).cumsum(), 0, 1e-5
        )
    assert len(set(result.regret.values[:, -1])) == 3
    with pytest.raises(TypeError, match="Partial"):
        closure = {"bind": lambda function, x: lambda t: function(x, t)}
        jb.simulate(lambda key: family(key, **closure), jb.Uniform(), horizon=9, runs=3)


@pytest.mark.wide
@pytest.mark.parametrize("actions", [ARMS, jb.SleepingArms(ARMS)], ids=["fixed", "sleeping"])
def test_each_arm_has_its_own_noise(actions):
    envs = jb.grid(lambda sigma: jb.StochasticLinear(actions, THETA, sigma), sigma=[1.0, LEVELS])
    result = jb.simulate(envs, jb.Uniform(), horizon=50, runs=4, trace=["arm", "reward"])
    arms = result["arm"].values[0]
    unit, own = result["reward"].values - (ARMS @ THETA)[arms]
    np.testing.assert_allclose(own, LEVELS[arms] * unit, atol=1e-12)
    assert result.cases[1].declared["noise_std"] == result.cases[1].truth["noise_std"] == 3


@pytest.mark.wide
def test_an_arm_given_as_a_vector_has_its_noise_and_a_mix_has_none():
    env = small_env(noise_std=LEVELS)
    result = jb.simulate(env, jb.Constant(ARMS[2]), horizon=5, runs=2, trace="reward")
    assert (result["reward"] == THETA[2]).all()
    with pytest.raises(FloatingPointError, match="mix of arms"):
        jb.simulate(env, jb.Constant([0.5, 0, 0.5]), horizon=5, runs=2)


class Listens(jb.Policy):
    """It plays in turn, and folds what it is shown into a number that depends on the order."""

    def init(self, problem, key):
        return 0.0

    def select(self, state, actions, t, noise):
        return actions.action(t % 6), state

    def update(self, state, actions, action, feedback):
        return 0.9 * state + feedback.reward + action.index + 10 * action.vector[1]

    def metrics(self, state):
        return {"heard": state}


@pytest.mark.wide
@pytest.mark.parametrize("backend", ["llvm", "xla"])
def test_each_late_reward_is_shown_once_with_its_action_oldest_first(backend):
    env, horizon = small_env(delay=jb.RandomDelay(3, 7)), 150
    options = {"horizon": horizon, "runs": 3, "trace": ["reward", "earned"], "backend": backend}
    result = jb.simulate(env, Listens(), **options)
    at_once = jb.simulate(small_env(), Listens(), **options)
    np.testing.assert_array_equal(result["earned"], at_once["reward"])
    for run in range(3):
        delays = noise_of(lambda key: env.draw(key)[1], Stream.ENV_NOISE, 0, run, horizon)
        due, earned, heard = np.arange(horizon) + delays, result["earned"].values[run], [0.0]
        for t in range(horizon):
            heard.append(heard[-1])
            for s in np.flatnonzero(due == t):
                heard[-1] = 0.9 * heard[-1] + earned[s] + (s + 1) % 6 + 10 * ARMS[(s + 1) % 6, 1]
        np.testing.assert_allclose(result["heard"][run], heard[1:], atol=1e-10)
        np.testing.assert_allclose(
            result["reward"][run], np.bincount(due, earned)[:horizon], 0, 1e-12
        )
        assert np.bincount(due).max() >= 3


@pytest.mark.wide
def test_delays_are_geometric_and_independent_of_the_noise():
    env, count = small_env(delay=jb.RandomDelay(3, 7)), 20_000
    noise, delays = (
        noise_of(lambda key, i=i: env.draw(key)[i], Stream.ENV_NOISE, 0, 0, count) for i in (0, 1)
    )
    chances = np.r_[0.25 * 0.75 ** np.arange(7), 0.75**7]
    assert scipy.stats.chisquare(np.bincount(delays), count * chances).pvalue > 1e-3
    assert abs(np.corrcoef(noise, delays)[0, 1]) < 4 / count**0.5


@pytest.mark.wide
def test_a_sweep_of_means_compiles_once_and_a_mean_of_zero_is_no_delay(compilations):
    envs = jb.grid(lambda mean: small_env(delay=jb.RandomDelay(mean, 4)), mean=[0, 2, 1e30])
    regret = jb.simulate(envs, jb.LinUCB(), horizon=60, runs=5).regret
    assert compilations.count("advance") == 1
    for row, delay in (0, 0), (2, 4):
        env = small_env().replace(delay=delay)
        np.testing.assert_array_equal(
            regret[row], jb.simulate(env, jb.LinUCB(), horizon=60, runs=5).regret
        )


@pytest.mark.wide
def test_all_three_work_in_a_study_file(tmp_path):
    (tmp_path / "moving.py").write_text("def fading(rate):\n    return lambda t: [rate**t, 0.5]\n")
    (tmp_path / "study.toml").write_text("""
        horizon = 30
        runs = 4
        policy = { type = "LinTS", reg = "None" }
        [environment]
        type = "StochasticLinear"
        actions = [[1, 0], [0, 1]]
        theta = { type = "moving:fading", rate = 0.9 }
        noise_std = [0.1, 0.5]
        delay = { type = "RandomDelay", mean = { sweep = [1, 5] }, longest = 9 }
    """)
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    delay = jb.RandomDelay(5, 9)
    env = jb.StochasticLinear(np.eye(2), lambda t: [0.9**t, 0.5], [0.1, 0.5], delay=delay)
    expected = jb.simulate(env, jb.LinTS(None), horizon=30, runs=4).regret
    np.testing.assert_array_equal(jb.load(tmp_path / "out/result.nc").regret.sel(mean=5), expected)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: small_env(noise_std=[1, 2]), "noise_std must have shape"),
        (lambda: small_env(noise_std=-LEVELS), "noise_std must be finite and at least 0"),
        (lambda: small_env(noise_std=LEVELS, noise="bernoulli"), "noise_std must be one number"),
        (lambda: jb.StochasticLinear(jb.Ball(2), [1, 0], [1, 2]), "unless the arms are listed"),
        (lambda: jb.StochasticLinear(ARMS, lambda t: [t, 1]), "theta must have shape"),
        (lambda: jb.StochasticLinear(ARMS, lambda t: THETA if t > 3 else -THETA), "not branch"),
        (lambda: jb.RandomDelay(-1, 5), "mean must be finite"),
        (lambda: jb.RandomDelay(1, 2.5), "longest must be a whole number"),
    ],
)
def test_bad_input(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()
