import jax
import numpy as np
import pytest
from helpers import (
    ARMS,
    alternating,
    assert_mean,
    best_by_priority,
    dyadic,
    noise_of,
    policy_noise,
    priorities_of,
    standard_error,
)

import jaxbandits as jb
from jaxbandits.engine.play.keys import Stream, stream_key


def leader(arms, costs, perturbations, priorities, sees_current):
    played = []
    for t in range(len(costs)):
        known = costs[: t + sees_current].sum(axis=0)
        played.append(best_by_priority(-arms @ (known + perturbations[t]), priorities))
    return played


@pytest.mark.parametrize("arms", [ARMS, dyadic(0, 40, 10)], ids=["few", "many"])
def test_each_agrees_with_its_pseudocode_action_for_action(arms):
    costs = dyadic(1, 200, arms.shape[1]).round()
    env = jb.Adversarial(arms, costs)
    policies = {"FTL": jb.FTL(), "FPL": jb.FPL(eta=0.25), "BTL": jb.BeTheLeader()}
    result = jb.simulate(env, policies, horizon=200, runs=4, trace="arm")
    problem = env.problem(200)
    for run in range(4):
        uniform = noise_of(
            lambda key: jb.FPL().draw(problem, key), Stream.POLICY_NOISE, 0, run, 200
        )
        for name, scale, sees_current in ("FTL", 0, 0), ("FPL", 4, 0), ("BTL", 0, 1):
            tie = priorities_of(env.actions, 0, run)
            expected = leader(arms, costs, scale * uniform, tie, sees_current)
            own = result.data.sel(policy=name, run=run)
            np.testing.assert_array_equal(own.arm, expected)
            paid = (arms[expected] * costs).sum(axis=1).cumsum()
            np.testing.assert_array_equal(own.regret, paid - (costs.cumsum(0) @ arms.T).min(1))
    assert (result.regret.sel(policy="BTL") <= 0).all()


def test_ftl_loses_half_of_every_round_on_alternating_costs():
    env = alternating()
    result = jb.simulate(env, jb.FTL(), horizon=1001, runs=32, record=[1, 1000], trace="arm")
    bad_start = result["arm"].sel(round=1).values / 3
    assert set(bad_start) == {0, 1 / 3}
    np.testing.assert_allclose(result.regret.sel(round=1000), 1000 / 2 - 1 / 3 + bad_start)
    np.testing.assert_allclose(result.regret.sel(round=1001), 1001 / 2 - 1 / 2 + bad_start)


def test_fpl_stays_under_corollary_2_on_alternating_costs():
    horizons = [100, 1000, 10_000]
    result = jb.simulate(alternating(), jb.FPL(), horizon=horizons, runs=512)
    for horizon, case in zip(horizons, result.cases, strict=True):
        final = result.regret.sel(horizon=horizon, round=horizon).values
        corollary_2 = 2 * np.sqrt(1 * 1 * 2 * horizon)
        assert final.mean() + 4 * standard_error(final) < corollary_2
        assert case.tuned["eta"] == pytest.approx(np.sqrt(2 / horizon))
        assert result.summary().loc[horizon, "bound"] == pytest.approx(corollary_2)


@pytest.mark.parametrize("policy", [jb.FPL(0.1), jb.FPL(0.1, redraw=False), jb.LazyLeader(0.1)])
def test_lands_on_the_exact_mean_regret_on_the_zigzag(policy):
    env = jb.Adversarial(jb.Hypercube(1), jb.Zigzag(10))
    result = jb.simulate(env, policy, horizon=2000, runs=2**14, record=1)
    assert_mean(result.regret.values, 0.1 * 2000 + 10)


def test_the_relatives_agree_with_their_pseudocode():
    costs, eta = dyadic(2, 100, 3), 0.25
    env = jb.Adversarial(ARMS, costs)
    policies = {
        "once": jb.FPL(eta, redraw=False),
        "lazy": jb.LazyLeader(eta),
        "star": jb.MultiplicativeFPL(0.5),
        "seer": jb.PerturbedBeTheLeader(eta),
    }
    arms = jb.simulate(env, policies, horizon=100, runs=3, trace="arm")["arm"]
    before = costs.cumsum(axis=0) - costs
    for run in range(3):
        with jax.enable_x64(True):
            key = stream_key(jb.run_key(0, run), Stream.POLICY_INIT)
            kept = np.asarray(policies["once"].init(env.problem(100), key).kept_noise) / eta
        laplace = policy_noise(policies["star"], env, run, 100)
        perturbations = {
            "once": np.tile(kept, (100, 1)),
            "lazy": (kept - before) % (1 / eta),
            "star": laplace * 2 * np.abs(costs).sum(axis=1).max() / 0.5,
            "seer": policy_noise(policies["seer"], env, run, 100) / eta,
        }
        for name, q in perturbations.items():
            expected = leader(ARMS, costs, q, priorities_of(env.actions, 0, run), name == "seer")
            np.testing.assert_array_equal(arms.sel(policy=name, run=run), expected)


@pytest.mark.parametrize(("arms", "costs"), [([[1, 2]], [[1, 1]]), (np.eye(2), [[0, 0]])])
def test_fpl_tunes_itself_when_no_choice_matters(arms, costs):
    assert (jb.simulate(jb.Adversarial(arms, costs), jb.FPL(), horizon=1, runs=2).regret == 0).all()
