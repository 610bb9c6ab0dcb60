import jax
import numpy as np
import pytest
import scipy.stats
from helpers import (
    ARMS,
    THETA,
    Always,
    assert_mean,
    best_by_priority,
    noise_of,
    priorities_of,
    small_env,
)

import jaxbandits as jb
from jaxbandits.engine.play.keys import Stream, round_key, stream_key


def test_rewards_are_independent_gaussians_about_the_mean():
    result = jb.simulate(small_env(noise_std=2), Always(3), horizon=200, runs=200, trace="reward")
    noise = (result["reward"].values - ARMS[3] @ THETA) / 2
    assert scipy.stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    for products in noise[1:] * noise[:-1], noise[:, 1:] * noise[:, :-1]:
        assert abs(products.mean()) < 4 / np.sqrt(products.size)
    np.testing.assert_array_equal(result.regret[0], 0.125 * np.arange(1, 201))


@pytest.mark.wide
@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("bounded", scipy.stats.uniform(-(3**0.5), 2 * 3**0.5)),
        ("student", scipy.stats.t(3, scale=3**-0.5)),
    ],
)
def test_other_noises_have_their_law(noise, law):
    env = small_env(noise_std=2, noise=noise)
    rewards = jb.simulate(env, Always(4), horizon=200, runs=100, trace="reward")["reward"]
    assert scipy.stats.kstest(rewards.values.ravel() / 2, law.cdf).pvalue > 1e-3


def test_bernoulli_rewards():
    env = jb.StochasticLinear(np.eye(2), [0.3, 1.0], noise="bernoulli")
    rewards = jb.simulate(env, Always(0), horizon=200, runs=100, trace="reward")["reward"].values
    assert set(rewards.ravel()) == {0, 1}
    assert_mean(rewards, 0.3)
    with pytest.raises(ValueError, match=r"means in \[0, 1\]"):
        small_env(noise="bernoulli")


@pytest.mark.parametrize("abrupt", [False, True])
def test_drift_gives_dynamic_regret_and_a_best_fixed_action(abrupt):
    phases, steps = np.array([[1.0, 0], [0, 1], [0, 0.5]]), np.arange(47)
    place = steps // 10 if abrupt else steps / 10
    thetas = np.transpose([np.interp(place, range(3), x, period=3) for x in phases.T])
    env = jb.StochasticLinear(np.eye(2), jb.Drift(phases, 10, abrupt))
    regret = jb.simulate(env, jb.BestFixed(), horizon=47, runs=1).regret[0]
    gaps = thetas.max(axis=1) - thetas[:, thetas.mean(axis=0).argmax()]
    np.testing.assert_allclose(regret, gaps.cumsum(), atol=1e-12)
    np.testing.assert_allclose(env.hindsight(47), thetas.mean(axis=0), rtol=1e-6)


@pytest.mark.wide
def test_a_delayed_reward_arrives_late_with_its_own_action():
    env, horizon = small_env(delay=7), 80
    result = jb.simulate(env, jb.Greedy(), horizon=horizon, runs=4, trace=["arm", "reward"])
    for run in range(4):
        noise, played = noise_of(env.draw, Stream.ENV_NOISE, 0, run, horizon), []
        for t in range(horizon):
            X = ARMS[played[: max(t - 7, 0)]]
            estimate = np.linalg.solve(np.eye(3) + X.T @ X, X.T @ (X @ THETA + noise[: len(X)]))
            played.append(best_by_priority(ARMS @ estimate, priorities_of(env.actions, 0, run)))
        np.testing.assert_array_equal(result["arm"][run], played)
    with pytest.raises(ValueError, match="needs each reward at once"):
        jb.simulate(env, jb.PhasedElimination(), horizon=5, runs=1)


@pytest.mark.wide
def test_fresh_arms_agree_with_the_pseudocode_and_respect_the_mask():
    env = jb.StochasticLinear(jb.FreshArms(3, 5, availability=0.4), THETA, 0.5)
    result = jb.simulate(env, jb.LinUCB(), horizon=100, runs=1, trace=["arm", "reward"])
    with jax.enable_x64(True):
        key = jb.run_key(0, 0)
        offers = [env.init(stream_key(key, Stream.ENV_INIT)).offered]
        draw = jax.jit(lambda t: env.draw(round_key(key, Stream.ENV_NOISE, t))[1])
        offers = jax.device_get(offers + [draw(t) for t in range(1, 100)])
    V, b, regret = np.eye(3), np.zeros(3), 0
    for t, offer in enumerate(offers):
        arms, arm = offer.arms, int(result["arm"][0, t])
        radius = np.linalg.norm(THETA) + 0.5 * np.sqrt(2 * np.log(100) + 3 * np.log1p((t + 1) / 3))
        widths = np.sqrt((arms @ np.linalg.inv(V) * arms).sum(axis=1))
        scores = np.where(offer.available, arms @ np.linalg.solve(V, b) + radius * widths, -np.inf)
        assert scores[arm] == pytest.approx(scores.max(), rel=1e-12)
        regret += (arms @ THETA)[offer.available].max() - arms[arm] @ THETA
        V, b = V + np.outer(arms[arm], arms[arm]), b + arms[arm] * float(result["reward"][0, t])
    assert result.regret[0, -1] == pytest.approx(regret)
    assert_mean([offer.available for offer in offers], 0.4 + 0.6**5 / 5)


def test_a_sleeping_arm_is_played_only_when_it_is_awake():
    env = jb.StochasticLinear(jb.SleepingArms(np.eye(2), [0.25, 1.0]), [1, 0])
    result = jb.simulate(env, jb.BestFixed(), horizon=200, runs=50, trace="arm")
    assert_mean(result["arm"].values == 0, 0.25)
    assert (result.regret == 0).all()


@pytest.mark.wide
def test_a_fresh_arm_past_its_declared_norm_is_an_error():
    arms = jb.FreshArms(3, 4, function=lambda key: 5 * jax.random.normal(key, (4, 3)))
    with pytest.raises(FloatingPointError, match="longer than max_norm"):
        jb.simulate(jb.StochasticLinear(arms, THETA), jb.Uniform(), horizon=5, runs=1)
