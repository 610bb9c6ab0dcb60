import math

import numpy as np
import pytest
from noise import policy_noise

import jaxbandits as jb
from jaxbandits.policies.dynlinucb import epoch_length

REAL = jb.paper_instance("real")


def test_agrees_with_the_pseudocode_action_for_action():
    policy, T = jb.BatchedExp3(batch=4, gamma=0.3, reward_range=(-1, 1)), 400
    result = jb.simulate(
        REAL, policy, horizon=T, runs=1, record=T, trace=["arm", "reward"], jump=False
    )
    weights, [uniforms], played = np.ones(6), policy_noise(policy, REAL, 1, T), []
    for first in range(0, T, 4):
        chances = 0.7 * weights / weights.sum() + 0.3 / 6
        arm = np.searchsorted(chances.cumsum(), uniforms[first])
        gain = (result["reward"].values[0, first : first + 4].mean() + 1) / 2
        weights[arm] *= math.exp(0.3 / 6 * gain / chances[arm])
        played += [arm] * 4
    np.testing.assert_array_equal(result["arm"][0], played)


@pytest.mark.wide
def test_the_papers_baselines_have_its_tuning():
    T = 5000
    policies = jb.paper_baselines(REAL, T, expert=[0.0031, 0.4969, 1])
    result = jb.simulate(REAL, policies, horizon=T, runs=2, record=1)
    tuned = {case.labels["policy"]: case.tuned for case in result.cases}
    lengths = epoch_length(np.arange(1, T), REAL.spectral_radius, 0)
    assert tuned["Batched Exp3"]["batch"] == lengths[np.searchsorted(lengths.cumsum(), T)]
    assert tuned["Exp3"]["gamma"] == pytest.approx((9 * math.log(6) / (math.e - 1) / T) ** 0.5)
    assert tuned["D-LinUCB"]["reg"] == pytest.approx(math.log(T))
    assert tuned["LinUCB"]["theta_bound"] == pytest.approx(2.4427, rel=1e-4)
    noise = {name: tuned[f"{name}, reg=1"]["noise_std"] for name in ("LinUCB", "D-LinUCB")}
    assert noise == {"LinUCB": 1, "D-LinUCB": REAL.noise_std}
    expert = result["steady_state_regret"].sel(policy="Expert")
    np.testing.assert_allclose(expert, T * (REAL.best_value - REAL.h @ [0.0031, 0.4969, 1]))
