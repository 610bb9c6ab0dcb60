"""Searches over families that take a key, and over adversaries that react."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import Always

import jaxbandits as jb

OVER = {"over": {"chance": jb.Range(0, 1)}, "horizon": 10, "budget": 10**6}


def sometimes(chance, key):
    """With that chance, arm 1 loses 1 - chance in each round. Its mean loss peaks at 1/2."""
    gap = jnp.where(jax.random.uniform(key) < chance, 1 - chance, 0)
    return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]))


def test_it_finds_the_worst_distribution_and_each_run_draws_its_own():
    found = jb.worst_case(sometimes, Always(1), **OVER)
    chance, losses = found.parameters["chance"], found.result.regret.values[:, -1]
    assert chance * (1 - chance) > 0.24
    assert np.unique(losses) == pytest.approx([0, 10 * (1 - chance)])
    assert abs((losses > 0).mean() - chance) < 4 * 0.5 / len(losses) ** 0.5
    again = jb.simulate(found.env, Always(1), horizon=10, runs=len(losses))
    assert found.result.data.identical(again.data)


@pytest.mark.wide
def test_a_bound_is_each_instances_own_and_a_policy_is_told_one_for_all():
    def uniform(width, key):
        gap = jax.random.uniform(key, minval=1, maxval=1 + width)
        return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]))

    options = {"over": {"width": jb.Range(0, 3)}, "horizon": 10, "budget": 10**5}
    # Only an instance with a gap above 3.5 breaks it.
    options |= {"bound": lambda t, max_gap: t * (0.5 * max_gap + 1.75), "holds": "always"}
    found = jb.worst_case(uniform, Always(1), **options)
    assert found.verdict.status == "violated" and found.verdict.replay().env.theta[0] > 3.5
    [case] = jb.worst_case(uniform, jb.LinUCB(), max_runs=64, **options).result.cases
    assert 4 <= case.declared["theta_bound"] < 4.1 and len(case.truth["theta_norm"]) == 64


@pytest.mark.wide
def test_a_law_with_no_end_or_with_nothing_to_search_is_refused():
    def gaussian(chance, key):
        return jb.StochasticLinear(np.eye(2), chance * jax.random.normal(key, (2,)))

    with pytest.raises(ValueError, match="give the environment theta_bound"):
        jb.worst_case(gaussian, jb.LinUCB(), **OVER)
    with pytest.raises(ValueError, match=r"does not depend on \['chance'\]"):
        jb.worst_case(lambda chance, key: sometimes(0.5, key), Always(1), **OVER)


@pytest.mark.slow
def test_a_gradient_climbs_through_drawn_instances():
    def shaken(costs, key):
        return jb.Adversarial(jb.Simplex(2), costs * jax.random.uniform(key, minval=0.5))

    over, policy = {"costs": jb.Range(0, 1, (4, 2))}, jb.ExponentiatedGradient(0.5)
    found = jb.worst_case(shaken, policy, over=over, horizon=4, budget=10**6)
    assert "gradient" in set(found.history["stage"])
    assert (
        found.result.regret[:, -1].mean()
        > 0.95 * 0.75 * (1 / (1 + np.exp(0.5 * np.arange(4)))).sum()
    )


@pytest.mark.parametrize("actions", [np.eye(3)[::-1], jb.Simplex(3)], ids=["listed", "simplex"])
def test_a_reacting_adversary_looks_up_the_last_action(actions):
    table = np.random.default_rng(0).random((2, 3, 3))
    env = jb.Adversarial(actions, jb.Reacting(table))
    run = jb.simulate(env, jb.FTL(), horizon=30, runs=1, trace=["action", "reward"])
    played = run["action"].values[0]
    rows = (played if isinstance(actions, jb.Simplex) else played @ actions.T).argmax(axis=1)
    costs = table[np.arange(30) % 2, np.r_[0, rows[:-1]]]
    np.testing.assert_allclose(run["reward"][0], -(played * costs).sum(axis=1))
    assert len(set(rows)) > 1 and not run.cases[0].truth["oblivious"]
    with pytest.raises(ValueError, match=r"table must have shape \(3, 3\) with a row for each"):
        jb.simulate(jb.Adversarial(actions, jb.Reacting(table[0, :2])), jb.FTL(), horizon=3, runs=1)


@pytest.mark.parametrize("vector", [[-1, -1], [-0.8, -0.9]], ids=["arm", "mix"])
def test_a_reacting_adversary_finds_the_row_of_an_action_with_no_index(vector):
    env = jb.Adversarial([[1, 0], [0, 1], [-1, -1]], jb.Reacting([[0, 0], [0, 0], [-1, -1]]))
    result = jb.simulate(env, jb.Constant(vector), horizon=10, runs=1)
    assert result.regret[0, -1] == pytest.approx(9 * (1 - sum(vector)))


def test_a_key_among_the_searched_names_is_explained():
    def family(key):
        return jb.StochasticLinear(np.eye(2), jax.random.uniform(key, (2,)))

    with pytest.raises(TypeError, match="leave it out of over"):
        jb.worst_case(family, jb.Uniform(), over={"key": jb.Range(0, 1)}, horizon=10)
