import numpy as np
import pytest
from compiled import reference, wide
from helpers import ARMS, dyadic
from noise import policy_noise

import jaxbandits as jb
from jaxbandits.actions.design import rough_design

T, COSTS = 150, dyadic(0, 150, 3) + np.array([0.25, 0, 0])


def hedge(p, arm, cost):
    return ARMS @ cost


def exp3(p, arm, cost):
    low, high = (COSTS @ ARMS.T).min(), (COSTS @ ARMS.T).max()
    return np.eye(6)[arm] * (ARMS[arm] @ cost - low) / (high - low) / p[arm]


def exp2(p, arm, cost):
    seen = ARMS[arm] @ cost / np.abs(COSTS @ ARMS.T).max()
    return ARMS @ np.linalg.solve(ARMS.T @ np.diag(p) @ ARMS, ARMS[arm]) * seen


@pytest.mark.parametrize(
    ("policy", "estimate", "gamma"),
    [(jb.Hedge(0.3), hedge, 0), (jb.Exp3(0.3), exp3, 0), wide(jb.Exp2(0.3, 0.2), exp2, 0.2)],
)
def test_agrees_with_its_pseudocode(x64, policy, estimate, gamma):
    env = jb.Adversarial(ARMS, COSTS, policy.needs)
    arms = jb.simulate(env, policy, horizon=T, runs=3, trace="arm")["arm"].values
    design = np.asarray(reference(rough_design)(ARMS).weights) if gamma else 0
    for run, uniforms in enumerate(policy_noise(policy, env, 3, T)):
        weights, expected = np.ones(6), []
        for cost, uniform in zip(COSTS, uniforms, strict=True):
            p = (1 - gamma) * weights / weights.sum() + gamma * design
            expected.append(np.searchsorted(p.cumsum(), uniform, "right"))
            weights *= np.exp(-0.3 * estimate(p, expected[-1], cost))
        np.testing.assert_array_equal(arms[run], expected)


@pytest.mark.wide
def test_huge_totals_do_not_overflow():
    env = jb.Adversarial(jb.Simplex(2), jb.SwitchingCosts([[-1e6, 1e6]], 1))
    policies = {"Hedge": jb.Hedge(9), "Exp3": jb.Exp3(9), "EG": jb.ExponentiatedGradient(9)}
    regret = jb.simulate(env, policies, horizon=10_000, runs=8).regret
    assert (regret.isel(round=-1) == regret.isel(round=0)).all()


def mix(eta, totals):
    """The weights and the cumulative mix loss."""
    behind = totals - totals.min()
    weights = 1.0 * (behind == 0) if eta == np.inf else np.exp(-eta * behind)
    return weights / weights.sum(), totals.min() - np.log(weights.mean()) / eta


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_adahedge_agrees_with_its_pseudocode_at_any_scale(scale):
    costs = np.vstack([np.zeros((2, 3)), COSTS[2:]])
    env = jb.Adversarial(ARMS, scale * costs)
    arms = jb.simulate(env, jb.AdaHedge(), horizon=T, runs=3, trace="arm")["arm"].values
    for run, uniforms in enumerate(policy_noise(jb.AdaHedge(), env, 3, T)):
        totals, delta, expected = np.zeros(6), 0, []
        for cost, uniform in zip(costs, uniforms, strict=True):
            eta = np.log(6) / delta if delta else np.inf
            weights, before = mix(eta, totals)
            expected.append(np.searchsorted(weights.cumsum(), uniform, "right"))
            totals = totals + ARMS @ cost
            delta += max(weights @ ARMS @ cost - (mix(eta, totals)[1] - before), 0)
        np.testing.assert_array_equal(arms[run], expected)


@pytest.mark.wide
def test_adahedge_keeps_its_step_over_a_long_run_in_float32():
    env = jb.Adversarial(jb.Simplex(2), jb.Alternating())
    probes = {"delta": jb.Probe(lambda step: step.next_state.mixability_gap.value)}
    options = {"horizon": 10**6, "runs": 1, "record": 1, "probes": probes, "dtype": "float32"}
    delta = jb.simulate(env, jb.AdaHedge(), **options)["delta"].item()
    assert delta == pytest.approx(np.sqrt(10**6 * np.log(2) / 4), rel=0.002)  # Hoeffding is tight
