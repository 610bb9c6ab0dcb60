import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from compiled import reference, wide
from helpers import ARMS, dyadic
from noise import policy_noise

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
        wide((0.2,), 0.2 * COSTS),
        ((0.2, optax.adam), list(adam_steps(0.2))),
        wide((None, optax.adam(0.3)), list(adam_steps(0.3))),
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


SIMPLEX, BALL = jb.Simplex(3), jb.Ball(3)


@functools.cache
def regret_and_slope(policy, actions):
    """A function of log(eta), for the mean of eight runs."""
    env = jb.Adversarial(actions, jb.Congestion([1, 1.1, 1.2], period=7, jitter=1))

    def regret(log_eta):
        final = jax.vmap(lambda key: jb.rollout(env, policy(jnp.exp(log_eta)), key, 100)["regret"])
        return final(jax.random.split(jax.random.key(0), 8))[:, -1].mean()

    both = jax.jit(jax.value_and_grad(regret))
    return lambda log_eta: np.array(both(float(log_eta)))


@pytest.mark.wide
@pytest.mark.parametrize(
    ("policy", "actions"), [(jb.ExponentiatedGradient, SIMPLEX), (jb.OGD, SIMPLEX), (jb.OGD, BALL)]
)
def test_the_gradient_equals_finite_differences(x64, policy, actions):
    at = regret_and_slope(policy, actions)
    slope = (at(-3 + 1e-6)[0] - at(-3 - 1e-6)[0]) / 2e-6
    assert abs(slope) > 0.1
    assert at(-3)[1] == pytest.approx(slope, rel=1e-5)


@pytest.mark.wide
def test_optax_finds_the_best_learning_rate(x64):
    at = regret_and_slope(jb.ExponentiatedGradient, SIMPLEX)
    optimizer, log_eta = optax.adam(0.1), np.array(-4.0)
    state, update = optimizer.init(log_eta), reference(optimizer.update)
    for _ in range(200):
        change, state = update(at(log_eta)[1], state)
        log_eta += float(change)
    rates = np.linspace(-4, 3, 141)
    best = np.argmin([at(rate)[0] for rate in rates])
    assert 0 < best < 140
    assert abs(log_eta - rates[best]) < 0.05


@pytest.mark.wide
def test_through_an_argmax_the_gradient_is_zero():
    assert regret_and_slope(jb.FPL, SIMPLEX)(-3)[1] == 0


def test_mirror_descent_agrees_with_its_pseudocode():
    T, costs = 150, dyadic(0, 150, 3) + np.array([0.25, 0, 0])
    env, policy = jb.Adversarial(jb.Ball(3), costs, "bandit"), jb.BallMirrorDescent(0.15, 0.3)
    actions = jb.simulate(env, policy, horizon=T, runs=3, trace="action")["action"].values
    scale, projections = np.linalg.norm(costs, axis=1).max(), 0
    for run, uniforms in enumerate(policy_noise(policy, env, 3, T)):
        x, expected = np.zeros(3), []
        for cost, (coin, place) in zip(costs, uniforms, strict=True):
            length = np.linalg.norm(x)
            if coin >= 1 - length:
                expected.append(x / length)
                continue
            expected.append(np.kron(np.eye(3), [[1], [-1]])[int(6 * place)])
            estimate = 3 * (expected[-1] @ cost / scale) / (1 - length) * expected[-1]
            gradient = x / (1 - length) - 0.15 * estimate
            x = gradient / (1 + np.linalg.norm(gradient))
            projections += np.linalg.norm(x) > 0.7
            x *= 0.7 / max(np.linalg.norm(x), 0.7)
        np.testing.assert_allclose(actions[run], expected, atol=1e-9)
    assert projections
    with pytest.raises(TypeError, match="must be a Ball"):
        jb.simulate(jb.Adversarial(ARMS, costs), policy, horizon=5, runs=1)
