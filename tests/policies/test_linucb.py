import numpy as np
import pytest
from compiled import wide
from helpers import ARMS, THETA, best_by_priority, dyadic
from noise import at_start, env_noise

import jaxbandits as jb


def algorithm_5(arms, theta, reg, delta, S, sigma, noise, priorities):
    dim, U = len(theta), np.linalg.norm(arms, axis=1).max()
    V, b, played = reg * np.eye(dim), np.zeros(dim), []
    for t, w in enumerate(noise, 1):
        logs = 2 * np.log(1 / delta) + dim * np.log((dim * reg + t * U**2) / (dim * reg))
        radius = np.sqrt(reg) * S + sigma * np.sqrt(logs)
        widths = np.sqrt((arms * np.linalg.solve(V, arms.T).T).sum(axis=1))
        played.append(best_by_priority(arms @ np.linalg.solve(V, b) + radius * widths, priorities))
        a = arms[played[-1]]
        V, b = V + np.outer(a, a), b + a * (a @ theta + w)
    return played


@pytest.mark.parametrize(
    ("arms", "theta"),
    [(ARMS, THETA), wide(dyadic(1, 32, 8), dyadic(2, 8)), wide(dyadic(3, 70, 20), dyadic(4, 20))],
    ids=["6 by 3", "32 by 8", "70 by 20"],
)
def test_agrees_with_the_pseudocode_action_for_action(arms, theta):
    env = jb.StochasticLinear(arms, theta, noise_std=0.5)
    policies = {"declared": jb.LinUCB(), "given": jb.LinUCB(2.0, 0.1, 0.25, 0.125)}
    constants = {"declared": (1, 0.01, np.linalg.norm(theta), 0.5), "given": (2, 0.1, 0.25, 0.125)}
    result = jb.simulate(env, policies, horizon=300, runs=3, seed=5, record=300, trace="arm")
    noise, ties = 0.5 * env_noise(env, 3, 300, seed=5), at_start(env.actions.tie, 3, seed=5)
    for name in policies:
        for run in range(3):
            expected = algorithm_5(arms, theta, *constants[name], noise[run], ties[run])
            own = result.data.sel(policy=name, run=run)
            np.testing.assert_array_equal(own.arm, expected)
            gaps = (arms @ theta).max() - arms[expected] @ theta
            np.testing.assert_allclose(own.regret, gaps.cumsum(), atol=1e-10)


@pytest.mark.wide
def test_unset_bounds_take_the_declared_values_and_are_recorded():
    env = jb.StochasticLinear(ARMS, THETA, 0.5, theta_bound=3, noise_bound=2)
    policies = {"unset": jb.LinUCB(), "set": jb.LinUCB(theta_bound=3, noise_std=2)}
    result = jb.simulate(env, policies, horizon=200, runs=4)
    np.testing.assert_array_equal(*result.regret)
    assert result.cases[0].tuned == {
        "reg": 1,
        "delta": 0.01,
        "theta_bound": 3,
        "noise_std": 2,
        "multiplier": 1,
    }
    assert result.cases[0].truth["theta_norm"] == pytest.approx(np.linalg.norm(THETA))


@pytest.mark.wide
@pytest.mark.parametrize("arms", [[[0.0, 0.0]], [[1.0, 2.0]], [[0.3, 0.1]] * 3])
def test_degenerate_sets_have_exactly_no_regret(arms):
    result = jb.simulate(jb.StochasticLinear(arms, [0.7, 0.1]), jb.LinUCB(), horizon=50, runs=2)
    assert (result.regret == 0).all()
