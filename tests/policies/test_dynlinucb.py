import itertools
import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from compiled import wide
from helpers import best_by_priority, small_env
from noise import at_start, env_noise

import jaxbandits as jb
from jaxbandits.policies.dynlinucb import epoch_length


def exact_hold(epoch, rho):
    return next(k for k in itertools.count() if rho ** (k + 1) * epoch < 1)


def algorithm_1(env, rho, extra_hold, noise, priorities):
    """The slides' pseudocode and model, with every constant worked out afresh."""
    arms, T, norm = env.actions.arms, len(noise), np.linalg.norm
    d, reg, U, r = arms.shape[1], math.log(T), norm(arms, axis=1).max(), float(rho)
    radius = abs(np.linalg.eigvals(env.A)).max()
    phi = max(norm(np.linalg.matrix_power(env.A / radius, k), 2) for k in range(513))
    Omega, B = norm(env.omega), norm(env.B, 2)
    c1 = U * Omega * phi * (U * B / (1 - r) + env.state_bound)
    c2 = norm(env.theta) + Omega * B * phi / (1 - r)
    variance = env.noise_std**2 * (1 + Omega**2 * phi**2 / (1 - r**2))

    def beta(t):
        logs = math.log(T) + d / 2 * math.log(1 + t * U**2 / (d * reg))
        return (
            c1 / reg**0.5 * math.log(math.e * (t + 1))
            + c2 * reg**0.5
            + (2 * variance * logs) ** 0.5
        )

    V, b, x, played, rewards = reg * np.eye(d), np.zeros(d), np.zeros(3), [], []
    for m in itertools.count(1):
        widths = np.sqrt([u @ np.linalg.solve(V, u) for u in arms])
        arm = best_by_priority(
            arms @ np.linalg.solve(V, b) + beta(len(played)) * widths, priorities
        )
        u = arms[arm]
        for _ in range(1 + exact_hold(m, rho) + extra_hold):
            eta, *eps = noise[len(played)]
            rewards.append(env.omega @ x + env.theta @ u + env.noise_std * eta)
            x = env.A @ x + env.B @ u + env.state_noise_std * np.array(eps)
            played.append(arm)
            if len(played) == T:
                return played, np.array(rewards)
        V, b = V + np.outer(u, u), b + u * rewards[-1]


@pytest.mark.parametrize("name", [wide("synthetic"), "real"])
@pytest.mark.parametrize("swept", [False, wide(True)], ids=["shared epochs", "epochs by run"])
def test_agrees_with_the_pseudocode_action_for_action(name, swept):
    env, horizon = jb.paper_instance(name), 1500
    rhos = [Fraction(1, 5), Fraction(7, 10), Fraction(0)] if swept else [Fraction(1, 2)]
    policies = jb.grid(jb.DynLinUCB, rho=map(float, rhos), extra_hold=[0, 2] if swept else [0])
    result = jb.simulate(
        env, policies, horizon=horizon, runs=2, record=horizon, trace=["arm", "reward"], jump=False
    )
    values = env.actions.arms @ env.h
    noise, ties = env_noise(env, 2, horizon, jit=jax.jit), at_start(env.actions.tie, 2)
    for rho, extra, run in itertools.product(rhos, result["extra_hold"].values, range(2)):
        played, rewards = algorithm_1(env, rho, extra, noise[run], ties[run])
        own = result.data.sel(rho=float(rho), extra_hold=extra, run=run)
        np.testing.assert_array_equal(own.arm, played)
        np.testing.assert_allclose(own.reward, rewards, atol=1e-12)
        np.testing.assert_allclose(own.regret, np.cumsum(values.max() - rewards), atol=1e-9)
        steady = np.cumsum(values.max() - values[played])
        np.testing.assert_allclose(own.steady_state_regret, steady, atol=1e-9)


@pytest.mark.parametrize("rho", [Fraction(1, n) for n in (2, 3, 5, 7, 10)] + [Fraction(9, 10)])
def test_epoch_length_is_exact_on_both_sides_of_every_threshold(x64, rho):
    thresholds = [math.ceil(rho**-k) for k in range(1, exact_hold(2 * 10**9, rho) + 1)]
    epochs = np.array(sorted({m + shift for m in thresholds for shift in (-1, 0)}))
    expected = [1 + exact_hold(int(m), rho) for m in epochs]
    np.testing.assert_array_equal(epoch_length(epochs, float(rho), 0), expected)
    np.testing.assert_array_equal(jax.jit(epoch_length)(epochs, float(rho), 0), expected)


@pytest.mark.wide
@pytest.mark.parametrize(
    ("name", "constants", "regrets"),
    [
        ("synthetic", (2.27692, 1.07521, 0.014325), (648, 2336, 9799)),
        ("real", (9.0378, 2.4427, 0.02538), (1294, 11133, 75602)),
    ],
)
def test_reproduces_the_authors_figures(name, constants, regrets):
    env, theirs = jb.paper_instance(name), jb.DynLinUCB(noise_std=0.01)
    radius = theirs.radius(env.problem(10**6))
    found = radius.c1, radius.static.theta_bound, radius.static.noise_std
    np.testing.assert_allclose(found, constants, rtol=2e-4)

    policies = {"their noise level": theirs, "defaults": jb.DynLinUCB()}
    result = jb.simulate(env, policies, horizon=10**6, runs=8, record=[10**4, 10**5])
    for means in result["steady_state_regret"].mean("run"):
        np.testing.assert_allclose(means, regrets, rtol=0.02)


@pytest.mark.wide
@pytest.mark.parametrize("horizon", [1, 2])
def test_defaults_hold_at_the_shortest_horizons_and_without_dynamics(horizon):
    envs = {"dynamical": jb.paper_instance("real"), "stochastic": small_env()}
    result = jb.simulate(envs, jb.DynLinUCB(), horizon=horizon, runs=2)
    assert [case.tuned["reg"] for case in result.cases] == pytest.approx([math.log(2)] * 2)
    assert result.cases[1].tuned["rho"] == 0
    assert np.isfinite(result.regret).all()
