import jax
import numpy as np
import pytest
from helpers import ARMS, THETA

import jaxbandits as jb


def test_the_quantities_of_a_system():
    env = jb.paper_instance("real")
    np.testing.assert_array_equal(env.best_action, [1, 0, 0.5])
    assert env.best_value == pytest.approx(0.304586, abs=1e-6)
    assert env.decay() == pytest.approx((env.spectral_radius, 2.7812), rel=1e-4)
    np.testing.assert_allclose(env.markov_parameters(200).sum(axis=0), env.h)
    quiet = env.replace(noise_std=0.0, state_noise_std=0.0)
    held = jb.simulate(quiet, jb.Constant([1, 0, 0.5]), horizon=20, runs=1, trace="reward")
    np.testing.assert_allclose(held["reward"][0], env.impulse_response([1, 0, 0.5], 20).cumsum())


@pytest.mark.wide
@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.2], [0, 0, 1]])
def test_composite_and_delayed_rewards_are_a_convolution(shares):
    env = jb.composite_system(ARMS, THETA, shares, noise_std=0)
    if not shares[0]:
        env = jb.delayed_system(ARMS, THETA, 2, noise_std=0)
    result = jb.simulate(env, jb.Uniform(), horizon=30, runs=1, trace=["action", "reward"])
    paid = np.convolve(result["action"][0].values @ THETA, shares)[:30]
    np.testing.assert_allclose(result["reward"][0], paid, atol=1e-12)
    assert 0 < env.decay()[0] < 1


@pytest.mark.wide
def test_random_systems_have_their_radius_and_run_one_to_a_run():
    assert jb.random_system(jax.random.key(1), 2, 5, 0.8).spectral_radius == pytest.approx(0.8)
    envs = jb.grid(
        lambda key, radius: jb.random_system(key, radius=radius, phi=3), radius=[0.2, 0.9]
    )
    result = jb.simulate(envs, jb.DynLinUCB(), horizon=500, runs=4, record=1)
    assert len(np.unique(result["steady_state_regret"])) == 8


def test_the_lower_bound_family():
    env = jb.hypercube_system(jax.random.key(0), horizon=200, radius=0.5)
    np.testing.assert_allclose(np.abs(env.h), 0.1, rtol=1e-6)
