import math
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from compiled import wide
from helpers import Always

import jaxbandits as jb
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN
from jaxbandits.search.population import Population
from jaxbandits.search.trials import Trials

GAP = {"over": {"gap": jb.Range(0, 2)}, "horizon": 50, "budget": 10**5}


def two_arms(gap):
    return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]))


def table(costs):
    return jb.Adversarial(jb.Simplex(2), costs)


@pytest.mark.wide
def test_it_finds_the_gap_that_is_worst_for_committing(compilations):
    def exact(gap):
        return 5 * gap + 90 * gap * scipy.special.ndtr(-gap * 2.5**0.5)

    policy, over = jb.ExploreThenCommit(5), {"gap": jb.Range(0, 2)}
    found = jb.worst_case(two_arms, policy, over=over, horizon=100, budget=3 * 10**7)
    assert compilations.count("advance") == 2  # the search's, and the confirmation's
    assert exact(found.parameters["gap"]) > 0.97 * exact(np.linspace(0, 2, 2001)).max()
    assert found.verdict is None and found.history["rounds"].max() <= 3 * 10**7
    again = jb.simulate(found.env, policy, horizon=100, runs=found.result.settings["runs"])
    assert found.result.data.identical(again.data)
    assert f"gap = {found.parameters['gap']}" in str(found) and len(found.plot().axes) == 2


def test_it_finds_the_table_on_which_the_leader_always_loses():
    over = {"costs": jb.Range(0, 1, (10, 2))}
    found = jb.worst_case(table, jb.FTL(), over=over, horizon=10, bound=np.sqrt, budget=10**6)
    assert found.verdict.status == "violated" and found.verdict.tightness > 0.85 * 5 / 10**0.5
    costs = found.parameters["costs"]
    assert np.isin(costs, [0, 1]).mean() > 0.7 and (costs == costs.round(3)).all()
    assert found.verdict.replay().data["regret"][found.verdict.round - 1] > found.verdict.round**0.5


def test_a_smooth_policy_is_climbed_by_its_gradient_to_the_brute_force_optimum():
    def regret(differences):
        before = differences.cumsum(axis=-1) - differences
        paid = (differences * scipy.special.expit(-before)).sum(axis=-1)
        return paid - np.minimum(differences.sum(axis=-1), 0)

    tables = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 6), -1).reshape(-1, 6)
    over = {"costs": jb.Range(0, 1, (6, 2))}
    found = jb.worst_case(table, jb.ExponentiatedGradient(1), over=over, horizon=6, budget=10**6)
    best = found.history.groupby("stage")["value"].last()
    assert best["gradient"] > best["fill"]
    assert regret(found.parameters["costs"] @ [1, -1]) > 0.98 * regret(tables).max()


@pytest.mark.wide
def test_the_verdict_errs_no_more_often_than_one_test_and_the_search_would():
    """Uniform play loses half the gap a round, so every instance makes this bound tight."""
    options = GAP | {"bound": lambda t, gap: gap * t / 2, "level": 0.2, "rounds": [50]}
    options |= {"budget": 10**4, "max_runs": 2048}
    searches = [jb.worst_case(two_arms, jb.Uniform(), **options, seed=seed) for seed in range(40)]
    violated = sum(found.verdict.status == "violated" for found in searches)
    assert violated <= scipy.stats.binom.ppf(0.999, 40, 0.2)
    assert sum(found.history["value"].max() > 1 for found in searches) > 30


@pytest.mark.parametrize(
    "options, gap, status",
    [
        ({"bound": lambda t: 1.5 * t, "holds": "always"}, 2, "violated"),
        ({"bound": lambda t: 2.5 * t, "holds": "probability", "delta": 0.1}, 2, "vacuous"),
        ({"bound": lambda t: 0.1 * t, "side": "lower"}, 0, "violated"),
        ({"bound": lambda t, gap: t * (gap + (gap - 0.7) ** 2), "holds": "always"}, 0.7, "vacuous"),
        ({"bound": jb.Bound("B", "", "", "always", lambda t: 0 * t)}, 2, "violated"),
        wide({"bound": lambda t: t, "backend": "xla", "dtype": "float32"}, 2, "violated"),
        ({"bound": lambda t: t, "executor": ThreadPoolExecutor(2)}, 2, "violated"),
        (
            {"probes": {"x": jb.Probe(lambda step: -abs(step.env.theta[0] - 0.25))}}
            | {"variable": "x", "bound": lambda t: 1, "holds": "always"},
            0.25,
            "consistent",
        ),
    ],
)
def test_each_option_leads_to_the_known_instance(options, gap, status):
    found = jb.worst_case(two_arms, Always(1), **GAP | options)
    assert found.parameters["gap"] == pytest.approx(gap, abs=0.06)
    assert found.verdict.status == status


@pytest.mark.wide
def test_a_bound_that_only_rare_runs_break_is_violated():
    """At a gap of 2 every run comes within 3% of it, which must not draw the search away."""

    def two_arms(gap):
        return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]))

    found = jb.worst_case(
        two_arms,
        jb.ExploreThenCommit(20),
        over={"gap": jb.Range(0.9, 2)},
        horizon=200,
        bound=lambda t, max_gap: 0.5 * max_gap * t + 1,
        holds="probability",
        delta=lambda horizon: 0.02 / horizon,
    )
    assert found.verdict.status == "violated" and found.verdict.bound.delta == 1e-4
    assert found.result.data.sizes["run"] == 256 < found.verdict.runs


def test_a_bound_with_probability_is_broken_by_many_runs_and_not_by_much():
    options = {"bound": lambda t, gap: 5 * gap + 1, "holds": "probability", "delta": 0.1}
    found = jb.worst_case(two_arms, jb.ExploreThenCommit(5), **GAP | {"budget": 10**6}, **options)
    assert found.verdict.status == "violated" and found.verdict.interval[0] > 0.2


@pytest.mark.wide
def test_an_instance_of_no_size_is_not_taken_for_tight():
    def scaled(scale, costs):
        return table(scale * costs)

    def bound(t, scale):
        return 1.2 * scale * t**0.5

    over = {"scale": jb.Range(0, 1), "costs": jb.Range(0, 1, (10, 2))}
    found = jb.worst_case(scaled, jb.FTL(), over=over, horizon=10, bound=bound, budget=10**6)
    assert found.verdict.status == jb.check_bound(found.result, bound, holds="expectation").status
    assert found.verdict.status == "violated"


def test_refused_instances_and_unmet_preconditions_are_never_counterexamples():
    class Second(Always):
        pass

    @jb.theorem(Second, jb.StochasticLinear)
    def small_gaps(case):
        [gap, _] = case.environment["arguments"]["theta"]
        return jb.Bound("Small", "", "", "always", lambda t: t, {"a gap below 1": gap < 1})

    def noisy(gap, noise):
        return two_arms(gap).replace(noise_std=noise)

    options = GAP | {"over": {"gap": jb.Range(0, 2), "noise": jb.Range(-1, 1)}, "bound": "theorem"}
    found = jb.worst_case(noisy, Second(1), **options)
    assert found.verdict.status != "violated" and 0.98 < found.parameters["gap"] < 1
    assert set(found.skipped) == {
        "Small needs a gap below 1",
        "noise_std must be finite and at least 0",
    }
    assert (
        jb.worst_case(noisy, Second(1), **options, preconditions=False).verdict.status == "violated"
    )
    with pytest.raises(ValueError, match=r"every candidate was skipped: .* no theorem speaks"):
        jb.worst_case(noisy, Always(1), **options)


def test_a_nan_is_skipped_aloud_and_a_bound_with_no_value_quietly():
    probes = {"x": jb.Probe(lambda step: step.env.theta[0] + 0 * jnp.sqrt(1.5 - step.env.theta[0]))}
    options = {
        "probes": probes,
        "variable": "x",
        "bound": lambda t, gap: 9 + math.log(gap - 0.5) * 0,
    }
    with pytest.warns(UserWarning, match="skipped because a run gave a NaN"):
        found = jb.worst_case(two_arms, Always(1), **GAP, **options, holds="always")
    assert 1.45 < found.parameters["gap"] <= 1.5 and len(found.skipped) == 2


@pytest.mark.wide
def test_a_break_that_only_the_search_saw_is_no_comfort():
    probes = {"x": jb.Probe(lambda step: step.feedback.reward - step.env.theta[1], "max")}
    options = {"probes": probes, "variable": "x", "bound": lambda t: 3.5, "holds": "always"}
    found = jb.worst_case(two_arms, Always(1), **GAP | {"horizon": 1}, **options, max_runs=2)
    assert found.verdict.status == "inconclusive" and "during the search" in found.verdict.evidence


def test_a_seed_repeats_a_search_whose_runs_are_its_own(monkeypatch):
    played, play = [], Population.play
    monkeypatch.setattr(Population, "play", lambda *given: played.append(given[3]) or play(*given))
    first = jb.worst_case(two_arms, jb.Uniform(), **GAP, seed=4)
    runs = np.concatenate(played)
    assert runs.min() >= FIRST_PRIVATE_RUN and len(set(runs)) == len(runs)
    same, other = (jb.worst_case(two_arms, jb.Uniform(), **GAP, seed=seed) for seed in (4, 5))
    assert first.history.equals(same.history) and not first.history.equals(other.history)


def test_ctrl_c_gives_the_best_so_far(monkeypatch):
    score = Trials.score

    def interrupted(trials, *arguments):
        if len(trials.history) == 3:
            raise KeyboardInterrupt
        return score(trials, *arguments)

    monkeypatch.setattr(Trials, "score", interrupted)
    found = jb.worst_case(two_arms, Always(1), **GAP, bound=np.sqrt, holds="always")
    assert found.interrupted and "interrupted" in str(found)
    assert (found.verdict.status, len(found.history)) == ("violated", 3)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"over": {"gap": (0, 1)}}, "map names to Ranges"),
        ({"over": {"gaps": jb.Range(0, 1)}}, "must take the names in over"),
        ({"family": lambda gap: two_arms(gap if gap > 1 else 0)}, "cannot branch"),
        ({"family": lambda gap: two_arms(1.0)}, "does not depend"),
        ({"family": lambda gap: gap}, "must return an Environment"),
        ({"policy": jb.LinUCB}, "one Policy"),
        ({"variable": "regrets"}, "variable must be one of"),
        ({"bound": "theorems"}, "'theorem'"),
        ({"bound": lambda t, gaps: t}, "names 'gaps'"),
        ({"bound": np.sqrt, "holds": "probability"}, "delta must be given"),
        ({"side": "lower"}, "none was given"),
        ({"budget": 100}, "budget, in rounds, must be between 3,?200"),
    ],
)
def test_bad_requests(change, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jb.worst_case(**{"family": two_arms, "policy": Always(1)} | GAP | change)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((1, 0), "low <= high"),
        ((0, np.inf), "finite"),
        ((0, 1, (), True), "positive low"),
        (([0, 0], 1, (3,)), "do not broadcast"),
        ((0, 1, (1000, 1000)), "up to 10,000"),
        (("0", 1), "must be numbers"),
    ],
)
def test_bad_ranges(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jb.Range(*arguments)
