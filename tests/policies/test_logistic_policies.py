import jax
import numpy as np
import pytest
from compiled import reference, wide
from helpers import best_by_priority
from noise import at_start, env_noise
from scipy.optimize import brentq, root
from scipy.special import expit

import jaxbandits as jb
from jaxbandits.policies.ecolog import proximal_step

ARMS = np.array([(1, 0), (0.8, 0.6), (0, 1), (-0.6, 0.8), (-1, 0), (0, -1)])
THETA = np.array([1.6, 1.2])


def optimistic(arms, x, V, radius, priorities):
    widths = np.sqrt((arms * np.linalg.solve(V, arms.T).T).sum(axis=1))
    return best_by_priority(expit(arms @ x) + radius * widths, priorities)


def glm_ucb(arms, S, delta, uniforms, priorities):
    d, kappa = arms.shape[1], 2 + 2 * np.cosh(S * np.linalg.norm(arms, axis=1).max())
    played, rewards, x = [], [], np.zeros(d)
    for u in uniforms:
        V = d * np.eye(d) + arms[played].T @ arms[played]
        radius = kappa / 4 * np.sqrt(np.log(np.linalg.det(V / d) / delta**2)) + d**0.5 * S
        played.append(optimistic(arms, x, V, radius, priorities))
        rewards.append(u < expit(arms[played[-1]] @ THETA))
        x = root(
            lambda y: (expit(arms[played] @ y) - rewards) @ arms[played] + d * y, x, tol=1e-12
        ).x
    return played, x


def in_ball(x, V, a, wins, losses, S):
    """By bisection on the multiplier of the constraint, and on <y, a>."""

    def priced(price):
        centre, direction = np.linalg.solve(V + price * np.eye(len(x)), np.c_[V @ x, a]).T

        def at(force):
            return centre - force * direction

        def balance(force):
            return (wins + losses) * expit(at(force) @ a) - wins - force

        return at(brentq(balance, -wins - 1, losses + 1, xtol=1e-16))

    if np.linalg.norm(priced(0)) <= S:
        return priced(0)
    return priced(brentq(lambda price: np.linalg.norm(priced(price)) - S, 0, 1e9, xtol=1e-14))


def ecolog(arms, S, delta, uniforms, priorities):
    x, V, Q, played = np.zeros(2), np.eye(2), 0, []
    for t, u in enumerate(uniforms, 1):
        squared = 2 * S**2 + (1 + S) ** 2 * (0.5 + 2 * np.log(2 * np.sqrt(1 + t / 4) / delta)) + Q
        floor = S + np.sqrt(np.log(np.linalg.det(V) / delta**2))
        played.append(optimistic(arms, x, V, np.sqrt(max(squared, floor**2)), priorities))
        a = arms[played[-1]]
        r = float(u < expit(a @ THETA))
        x = in_ball(x, V, a, r, 1 - r, S)
        z = in_ball(x, V, a, 1, 1, S)
        at_z, at_x = (np.logaddexp(0, y @ a) - r * y @ a for y in (z, x))
        Q += 2 * (1 + S) * (at_z - at_x) - np.sqrt((x - z) @ V @ (x - z)) / 2
        V = V + expit(x @ a) * expit(-x @ a) * np.outer(a, a)
    return played, x


@pytest.mark.parametrize("kind, transcribed", [(jb.GLMUCB, glm_ucb), wide(jb.ECOLog, ecolog)])
def test_agrees_with_the_pseudocode_action_for_action(kind, transcribed):
    # Theta lies outside the smaller ball, so ECOLog's estimate is held on its edge.
    env, bounds = jb.Logistic(ARMS, THETA), [0.3, 3]
    probes = {"x": jb.Probe(lambda step: step.policy.confidence(step.next_state, 1)[0].estimate[0])}
    options = {"horizon": 150, "runs": 2, "record": 150, "trace": "arm", "probes": probes}
    result = jb.simulate(env, jb.grid(kind, theta_bound=bounds), **options)
    uniforms, ties = env_noise(env, 2, 150), at_start(env.actions.tie, 2)
    for run, bound in enumerate(bounds):
        played, x = transcribed(ARMS, bound, 0.01, uniforms[run], ties[run])
        own, chances = result.data.sel(theta_bound=bound, run=run), expit(ARMS @ THETA)
        np.testing.assert_array_equal(own.arm, played)
        np.testing.assert_allclose(own.x[-1], x[0], atol=1e-7)
        np.testing.assert_allclose(
            own.regret, (chances.max() - chances[played]).cumsum(), atol=1e-10
        )


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-6), wide("float32", 2e-3)])
def test_the_step_is_the_minimum_over_the_ball_at_any_scale(dtype, tolerance):
    rng, step, on_edge = np.random.default_rng(0), reference(proximal_step), 0
    for _ in range(150):
        S, rows = 10 ** rng.uniform(-1, 1), rng.normal(size=(2, 3)) * 10 ** rng.uniform(-1, 1.5)
        V, (x, a) = np.eye(3) + rows.T @ rows, rng.normal(size=(2, 3))
        x *= S / np.linalg.norm(x) * min(rng.uniform(0, 3), 1)
        a *= 10 ** rng.uniform(-1, 1.5)
        counts = [(1.0, 0.0), (0.0, 1.0), (1.0, 1.0)][rng.integers(3)]
        with jax.enable_x64(dtype == "float64"):
            found, length = map(np.asarray, step(x, np.linalg.inv(V), a, *counts, S))
        y = in_ball(x, V, a, *counts, S)
        on_edge += np.isclose(np.linalg.norm(y), S)
        np.testing.assert_allclose(x + found, y, atol=tolerance * S)
        assert length == pytest.approx(np.sqrt((y - x) @ V @ (y - x)), tolerance, tolerance)
    assert 30 < on_edge < 120


@pytest.mark.parametrize(
    "dtype", [wide("float64"), pytest.param("float32", marks=pytest.mark.slow)]
)
def test_the_regrets_are_those_of_the_authors_code(dtype):
    policies = {"GLM": jb.GLMUCB(0.05), "ECO": jb.ECOLog(0.05)}
    result = jb.simulate(jb.Logistic(ARMS, THETA, 3), policies, horizon=2000, runs=128, dtype=dtype)
    np.testing.assert_allclose(result.summary()["mean"], [135.4, 123.4], rtol=0.03)


@pytest.mark.slow
def test_ecolog_keeps_theta_in_its_set_after_its_own_radius_has_vanished():
    probes = {"Q": jb.Probe(lambda step: step.state.excess.value)}
    options = {"horizon": 40_000, "runs": 16, "record": 1, "trace": "escaped", "probes": probes}
    result = jb.simulate(jb.Logistic(ARMS, THETA, 3), jb.ECOLog(0.05), **options)
    assert (result["Q"] < -(18 + 16 * (0.5 + np.log(40_004 / 0.05**2)))).all()
    assert not result["escaped"].any()
