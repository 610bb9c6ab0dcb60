import numpy as np
import pytest
from helpers import ARMS, THETA, best_by_priority
from noise import at_start, env_noise

import jaxbandits as jb
from jaxbandits.policies import cwoful
from jaxbandits.policies.linucb import Radius
from jaxbandits.theory.theorems import bounds_for


def lowering(action, reward, t):
    return reward - 2 * action.vector[1] + (t % 3 == 0) * 0.25


def cw_oful(arms, theta, sigma, budget, reg, delta, noise, priorities):
    (T, d), S, L = (
        (len(noise), len(theta)),
        np.linalg.norm(theta),
        np.linalg.norm(arms, axis=1).max(),
    )
    alpha, G = (sigma * d**0.5 + reg**0.5 * S) / budget, np.log(1 + T * L**2 / reg)
    beta = sigma * np.sqrt(d * (G + np.log(1 / delta))) + reg**0.5 * S + alpha * budget
    V, b, left, played = reg * np.eye(d), np.zeros(d), budget, []
    for t, x in enumerate(noise, 1):
        widths = np.sqrt((arms * np.linalg.solve(V, arms.T).T).sum(axis=1))
        played.append(best_by_priority(arms @ np.linalg.solve(V, b) + beta * widths, priorities))
        a, w = arms[played[-1]], alpha / max(alpha, widths[played[-1]])
        change = np.clip(lowering(jb.Action(a), 0, t), -left, left)
        left -= abs(change)
        V, b = V + w * np.outer(a, a), b + w * a * (a @ theta + sigma * x + change)
    return played


def test_agrees_with_the_pseudocode_action_for_action():
    honest = jb.StochasticLinear(ARMS, THETA, 0.25)
    env = jb.Corrupted(honest, lowering, 13.1)
    options = {"horizon": 400, "runs": 3, "record": 400, "trace": "arm"}
    played = jb.simulate(env, jb.CWOFUL(reg=2, delta=0.1), **options)["arm"].values
    noise, ties = env_noise(env, 3, 400), at_start(honest.actions.tie, 3)
    for run in range(3):
        expected = cw_oful(ARMS, THETA, 0.25, 13.1, 2, 0.1, noise[run], ties[run])
        np.testing.assert_array_equal(played[run], expected)


@pytest.mark.slow
def test_with_honest_rewards_it_is_oful():
    policies, env = {"weighted": jb.CWOFUL(), "plain": jb.OFUL()}, jb.StochasticLinear(ARMS, THETA)
    both = jb.simulate(env, policies, horizon=400, runs=8, record=400, trace="arm")
    np.testing.assert_array_equal(*both["arm"])


def example():
    honest = jb.StochasticLinear(np.eye(2), [0.8, 0.3], 0.1, theta_bound=1)
    return jb.Corrupted(honest, lambda action, reward, t: reward - 2 * (action.index == 0), 20)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.slow
def test_an_attack_that_defeats_oful_costs_it_little(dtype):
    policies = {"OFUL": jb.OFUL(delta=0.05), "CW": jb.CWOFUL(delta=0.05)}
    result = jb.simulate(example(), policies, horizon=10_000, runs=128, record=4, dtype=dtype)
    np.testing.assert_allclose(result.summary()["mean"], [4999, 68.7], rtol=0.01)
    P, sway = 4 * np.log(1 + 10_000 / 2), 0.1 * 2**0.5 + 1
    beta = 0.1 * np.sqrt(2 * np.log(10_001 / 0.05)) + 1 + sway
    bound = 2 * beta * (np.sqrt(10_000 * P) + P * 20 / sway)
    assert result.summary()["bound"]["CW"] == pytest.approx(bound, 1e-5)
    assert result.summary()["bound_note"]["OFUL"] == "Theorem 12 needs honest rewards"


def test_in_one_dimension_the_radius_is_still_at_least_ofuls():
    # With d log(1 / delta) it would be 9.5 here, and OFUL's grows to 11.9.
    radius = Radius(reg=1.0, delta=1e-30, theta_bound=0.0, noise_std=1.0, max_norm=1.0, dim=1)
    assert cwoful.beta(radius, 1.0, 16.0) == pytest.approx(
        np.sqrt(np.log(17) + 2 * np.log(1e30)) + 1
    )


@pytest.mark.wide
def test_each_theorem_applies_only_where_its_assumptions_hold():
    attacked, signs = example(), jb.Logistic(np.eye(2), [0.8, 0.3])
    envs = {"attacked": attacked, "no budget": attacked.replace(budget=0.0), "logistic": signs}
    policies = {"OFUL": jb.OFUL(), "CW": jb.grid(jb.CWOFUL, budget=[19, 20])}
    result = jb.simulate(envs, policies, horizon=20, runs=2)
    unmet = {
        tuple(case.labels.values()): {x for y in bounds_for(case, "regret") for x in y.unmet}
        for case in result.cases
    }
    assert unmet == {
        ("attacked", "OFUL"): {"honest rewards"},
        ("attacked", "CW", 19): {"budget >= the attacker's"},
        ("attacked", "CW", 20): set(),
        **{("no budget", *x): set() for x in [("OFUL",), ("CW", 19), ("CW", 20)]},
        **{("logistic", *x): {"linear rewards"} for x in [("OFUL",), ("CW", 19), ("CW", 20)]},
    }
    assert result.sel(environment="logistic").check().status == "inapplicable"
