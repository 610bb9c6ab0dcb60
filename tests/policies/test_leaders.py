import numpy as np
import pytest
from compiled import wide
from helpers import ARMS, alternating, assert_mean, best_by_priority, dyadic, standard_error
from noise import at_start, policy_noise

import jaxbandits as jb


def leader(arms, costs, perturbations, priorities, sees_current):
    played = []
    for t in range(len(costs)):
        known = costs[: t + sees_current].sum(axis=0)
        played.append(best_by_priority(-arms @ (known + perturbations[t]), priorities))
    return played


@pytest.mark.parametrize("arms", [ARMS, wide(dyadic(0, 40, 10))], ids=["few", "many"])
def test_each_agrees_with_its_pseudocode_action_for_action(arms):
    costs = dyadic(1, 200, arms.shape[1]).round()
    env = jb.Adversarial(arms, costs)
    policies = {"FTL": jb.FTL(), "FPL": jb.FPL(eta=0.25), "BTL": jb.BeTheLeader()}
    result = jb.simulate(env, policies, horizon=200, runs=4, trace="arm")
    ties = at_start(env.actions.tie, 4)
    for run, uniform in enumerate(policy_noise(jb.FPL(), env, 4, 200)):
        for name, scale, sees_current in ("FTL", 0, 0), ("FPL", 4, 0), ("BTL", 0, 1):
            expected = leader(arms, costs, scale * uniform, ties[run], sees_current)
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


@pytest.mark.wide
def test_fpl_stays_under_corollary_2_on_alternating_costs():
    horizons = [100, 1000, 10_000]
    result = jb.simulate(alternating(), jb.FPL(), horizon=horizons, runs=512)
    for horizon, case in zip(horizons, result.cases, strict=True):
        final = result.regret.sel(horizon=horizon, round=horizon).values
        corollary_2 = 2 * np.sqrt(1 * 1 * 2 * horizon)
        assert final.mean() + 4 * standard_error(final) < corollary_2
        assert case.tuned["eta"] == pytest.approx(np.sqrt(2 / horizon))
        assert result.summary().loc[horizon, "bound"] == pytest.approx(corollary_2)


@pytest.mark.wide
@pytest.mark.parametrize("policy", [jb.FPL(0.1), jb.FPL(0.1, redraw=False), jb.LazyLeader(0.1)])
def test_lands_on_the_exact_mean_regret_on_the_zigzag(policy):
    env = jb.Adversarial(jb.Hypercube(1), jb.Zigzag(10))
    result = jb.simulate(env, policy, horizon=2000, runs=2**14, record=1)
    assert_mean(result.regret.values, 0.1 * 2000 + 10)


@pytest.mark.wide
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
    ties = at_start(env.actions.tie, 3)
    kept = at_start(lambda key: policies["once"].init(env.problem(100), key).kept_noise, 3) / eta
    laplace, uniform = (policy_noise(policies[name], env, 3, 100) for name in ("star", "seer"))
    for run in range(3):
        perturbations = {
            "once": np.tile(kept[run], (100, 1)),
            "lazy": (kept[run] - before) % (1 / eta),
            "star": laplace[run] * 2 * np.abs(costs).sum(axis=1).max() / 0.5,
            "seer": uniform[run] / eta,
        }
        for name, q in perturbations.items():
            expected = leader(ARMS, costs, q, ties[run], name == "seer")
            np.testing.assert_array_equal(arms.sel(policy=name, run=run), expected)


@pytest.mark.wide
@pytest.mark.parametrize(("arms", "costs"), [([[1, 2]], [[1, 1]]), (np.eye(2), [[0, 0]])])
def test_fpl_tunes_itself_when_no_choice_matters(arms, costs):
    assert (jb.simulate(jb.Adversarial(arms, costs), jb.FPL(), horizon=1, runs=2).regret == 0).all()
