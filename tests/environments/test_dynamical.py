import jax
import numpy as np
import pytest
from helpers import Always, dyadic

import jaxbandits as jb
from jaxbandits.environments.stability import decay, spectral_radius


@pytest.mark.wide
@pytest.mark.parametrize(
    ("name", "h", "rho", "phi"),
    [
        ("synthetic", [0.5625, 0.5, 1 / 9], 0.2, 1),
        ("real", [0.251525, -0.036298, 0.106121], 0.666891, 2.7812),
    ],
)
def test_paper_instances(name, h, rho, phi):
    env = jb.paper_instance(name)
    dynamics = env.problem(10).dynamics
    np.testing.assert_allclose(env.h, h, atol=1e-6)
    np.testing.assert_allclose([dynamics.rho, dynamics.phi], [rho, phi], rtol=2e-4)


@pytest.mark.wide
@pytest.mark.parametrize("states", [1, 2, 12])
def test_holding_an_action_earns_h_when_state_and_action_differ_in_size(states):
    A = dyadic(0, states, states)
    env = jb.DynamicalLinear(
        dyadic(1, 4, 3),
        A=0.6 * A / np.linalg.norm(A, 2),
        B=dyadic(2, states, 3),
        omega=dyadic(3, states),
        theta=dyadic(4, 3),
        noise_std=0,
        state_noise_std=0,
    )
    rewards = jb.simulate(env, Always(2), horizon=100, runs=1, trace="reward")["reward"][0]
    assert rewards[0] == env.theta @ env.actions.arms[2]
    assert rewards[-1] == pytest.approx(env.h @ env.actions.arms[2], abs=1e-12)


@pytest.mark.wide
@pytest.mark.parametrize(
    "A",
    [
        [[0, 0], [0, 0]],
        [[0, 1], [0, 0]],
        [[1, -1], [1, -1]],
        [[0.5, 1], [0, 0.5]],
        [[0.999, 1], [0, 0.999]],
        [[0.9, 5], [0, 0.8]],
        [[0, -0.9], [0.9, 0]],
    ],
    ids=["zero", "nilpotent", "hidden nilpotent", "Jordan", "slow Jordan", "skewed", "rotation"],
)
def test_declared_decay_covers_every_power(x64, A):
    A, B = np.array(A, float), np.array([[1.0], [2.0]])
    rho, phi, reach = map(float, decay(A, B))
    assert rho < 1 and phi < np.inf
    power, total = np.eye(2), 0.0
    for k in range(8000):
        assert np.linalg.norm(power, 2) <= phi * rho**k * (1 + 1e-9) + 1e-200
        total, power = total + np.linalg.norm(power @ B), power @ A
    assert total <= reach * (1 + 1e-9)


def test_the_radius_of_a_traced_matrix_is_that_of_its_eigenvalues(x64):
    matrices = np.random.default_rng(0).normal(size=(200, 4, 4))
    matrices[0], matrices[1] = 0, np.triu(np.full((4, 4), 0.5))
    matrices[2] = np.kron(np.eye(2), [[0, -0.9], [0.9, 0]])
    radii = jax.jit(jax.vmap(spectral_radius))(matrices)
    np.testing.assert_allclose(radii, np.abs(np.linalg.eigvals(matrices)).max(axis=1), rtol=1e-12)
    assert radii[1] == 0.5
