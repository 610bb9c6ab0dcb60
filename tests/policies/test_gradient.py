import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import dyadic

import jaxbandits as jb

COSTS = dyadic(0, 60, 3) + np.array([0.25, 0, 0])


def adam_steps(rate):
    first, second = 0, 0
    for t, cost in enumerate(COSTS, 1):
        first, second = 0.9 * first + 0.1 * cost, 0.999 * second + 0.001 * cost**2
        yield rate * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)


@pytest.mark.parametrize(
    ("arguments", "steps"),
    [
        ((0.2,), 0.2 * COSTS),
        ((0.2, optax.adam), list(adam_steps(0.2))),
        ((None, optax.adam(0.3)), list(adam_steps(0.3))),
    ],
)
def test_both_agree_with_their_pseudocode(arguments, steps):
    def played(actions, policy):
        env = jb.Adversarial(actions, COSTS)
        return jb.simulate(env, policy, horizon=60, runs=1, trace="action")["action"].values[0]

    points, weights = [np.zeros(3)], [np.ones(3) / 3]
    for step in steps[:-1]:
        points.append((points[-1] - step) / max(1, np.linalg.norm(points[-1] - step)))
        weights.append(weights[-1] * np.exp(-step) / (weights[-1] @ np.exp(-step)))
    np.testing.assert_allclose(played(jb.Ball(3), jb.OGD(*arguments)), points, atol=1e-7)
    mixtures = played(jb.Simplex(3), jb.ExponentiatedGradient(*arguments))
    np.testing.assert_allclose(mixtures, weights, atol=1e-7)


def mean_regret(policy, actions):
    env = jb.Adversarial(actions, jb.Congestion([1, 1.1, 1.2], period=7, jitter=1))
    keys = jax.random.split(jax.random.key(0), 8)

    @jax.jit
    def regret(log_eta):
        final = jax.vmap(lambda key: jb.rollout(env, policy(jnp.exp(log_eta)), key, 100)["regret"])
        return final(keys)[:, -1].mean()

    return regret


@pytest.mark.parametrize(
    ("policy", "actions"),
    [(jb.ExponentiatedGradient, jb.Simplex(3)), (jb.OGD, jb.Simplex(3)), (jb.OGD, jb.Ball(3))],
)
def test_the_gradient_equals_finite_differences(x64, policy, actions):
    regret = mean_regret(policy, actions)
    slope = (regret(-3 + 1e-6) - regret(-3 - 1e-6)) / 2e-6
    assert abs(slope) > 0.1
    assert float(jax.grad(regret)(-3.0)) == pytest.approx(float(slope), rel=1e-5)


def test_optax_finds_the_best_learning_rate(x64):
    regret = mean_regret(jb.ExponentiatedGradient, jb.Simplex(3))
    slope, optimizer, log_eta = jax.jit(jax.grad(regret)), optax.adam(0.1), jnp.array(-4.0)
    state = optimizer.init(log_eta)
    for _ in range(200):
        change, state = optimizer.update(slope(log_eta), state)
        log_eta += change
    rates = np.linspace(-4, 3, 141)
    best = np.argmin([regret(rate) for rate in rates])
    assert 0 < best < 140
    assert abs(log_eta - rates[best]) < 0.05


def test_through_an_argmax_the_gradient_is_zero():
    assert jax.grad(mean_regret(jb.FPL, jb.Simplex(3)))(-3.0) == 0
