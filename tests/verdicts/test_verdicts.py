"""A verdict claims no more than its runs can show, however they were kept."""

import dataclasses
import importlib.util
import itertools
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.stats
from compiled import wide_but
from helpers import Always, alternating

import jaxbandits as jb

E = np.eye(2)
S = jb.StochasticLinear(E, [1, 0], 0.1)
SIGNS = jb.Adversarial(jb.Hypercube(1), jb.RandomSigns())
KEEPS = "runs", "statistics"

_spec = importlib.util.spec_from_file_location(
    "calibration", Path(__file__).parents[2] / "experiments" / "calibration.py"
)
calibration = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(calibration)


def most_errors(repeats, rate):
    return scipy.stats.binom.isf(0.001, repeats, rate)


def with_regret(result, values):
    regret = result.regret.copy(data=np.broadcast_to(values, result.regret.shape))
    return dataclasses.replace(result, data=result.data.assign(regret=regret))


@pytest.mark.parametrize("law", wide_but(["0.5% lose all"], calibration.LAWS))
def test_each_kind_of_answer_is_rarely_wrong_and_settle_settles_it(law):
    for runs, repeats in (2, 5), (128, 60), ("settle", 2):
        for kind, found in calibration.outcomes(law, runs, repeats).items():
            wrong, settled, _ = found.sum(axis=0).T
            rate = 0.05 if kind in ("interval", "best") else 0.01
            assert (wrong <= most_errors(repeats, rate)).all(), (kind, runs)
            assert runs != "settle" or kind == "interval" or (settled == repeats).all(), kind


def test_one_run_does_not_support_an_order():
    result = jb.simulate(alternating(), jb.FTL(), horizon=[100, 1000, 10_000], runs=1)
    verdict = jb.check_order(result, np.sqrt)
    assert (verdict.status, verdict.tightness) == ("inconclusive", pytest.approx(2, abs=0.01))
    enough = jb.simulate(
        alternating(), jb.FTL(), horizon=[100, 1000, 10_000], runs=verdict.runs_needed
    )
    assert jb.check_order(enough, np.sqrt).status == "violated"


def test_four_failures_of_four_are_no_comfort_and_runs_needed_settles_them():
    def verdict(runs):
        result = jb.simulate(S, jb.Uniform(), horizon=100, runs=runs)
        return jb.check_bound(result, lambda t: 1, holds="probability", delta=0.4)

    assert (verdict(4).status, verdict(4).runs_needed) == ("inconclusive", 7)  # 0.4^5 > 0.01
    assert [verdict(runs).status for runs in (5, 7)] == ["inconclusive", "violated"]


@pytest.mark.wide
def test_runs_that_agree_by_chance_do_not_refute_a_true_theorem():
    many = jb.simulate(SIGNS, jb.FTL(), horizon=200, runs=5 * 40).data
    five = jb.simulate(SIGNS, jb.FTL(), horizon=200, runs=5)
    groups = many["regret"].values.reshape(40, 5, -1)
    assert (np.ptp(groups, axis=1) == 0).any(axis=1).sum() > 3
    assert {with_regret(five, x).check().status for x in groups} == {"inconclusive"}


@pytest.mark.parametrize("keep", KEEPS)
def test_a_gross_case_is_settled_by_few_runs_and_agreement_is_not_exact(keep):
    def status(policy, runs, bound, **options):
        result = jb.simulate(S, policy, horizon=1000, runs=runs, keep=keep)
        return jb.check_bound(result, bound, holds="expectation", **options).status

    assert status(jb.Uniform(), 5, lambda t: 1) == "violated"
    assert status(jb.Uniform(), 5, lambda t: 0.45 * t) == "inconclusive"
    assert status(jb.Uniform(), 5, lambda t: t) == "vacuous"
    # 64 runs with no regret leave a chance of about 0.08 for a run that loses 1,000.
    assert status(Always(0), 64, lambda t: 70) == "inconclusive"
    assert status(Always(0), 64, lambda t: 80) == "consistent"
    assert status(Always(0), 64, lambda t: 70, margin=0.25) == "consistent"


def test_statistics_never_vouch_for_rounds_that_they_did_not_see():
    runs, statistics = (
        jb.simulate(S, jb.ExploreThenCommit(50), horizon=2000, runs=64, keep=keep) for keep in KEEPS
    )
    for result in runs, statistics:
        verdict = jb.check_bound(result, lambda t: 2 * t**0.5, holds="always")
        assert (verdict.status, verdict.round) == ("violated", 20)
        likely = jb.check_bound(result, lambda t: 2 * t**0.5, holds="probability", delta=0.5)
        assert likely.status == "violated"
        assert (
            "200 of 2,000 rounds" in jb.check_bound(result, lambda t: 50, holds="always").evidence
        )


def two_arms(key):
    return jb.StochasticLinear(E, jax.random.uniform(key, (2,)), theta_bound=2)


@pytest.mark.parametrize("env", [S, two_arms], ids=["one instance", "a family"])
@pytest.mark.parametrize("runs", [pytest.param(8, marks=pytest.mark.wide), 200])
def test_statistics_give_the_verdict_of_the_runs_or_none(env, runs):
    results = [
        jb.simulate(env, jb.Uniform(), horizon=60, runs=runs, record=4, keep=x) for x in KEEPS
    ]
    senses = [("always", None), ("expectation", None), ("probability", 0.2)]
    found = set()
    for (holds, delta), side, slope in itertools.product(
        senses, ["upper", "lower", "equal"], [0.01, 0.4, 0.5, 0.6, 0.95]
    ):
        bound, how = lambda t, max_gap, c=slope: c * max_gap * t, {"holds": holds, "delta": delta}
        whole, brief = (jb.check_bound(x, bound, side=side, **how) for x in results)
        found.add(brief.status)
        if env is S and holds != "probability":
            assert brief.status == whole.status
            assert holds == "always" or brief.interval == pytest.approx(whole.interval)
        assert brief.status in (whole.status, "inconclusive"), (holds, side, slope)
    assert {"violated", "inconclusive"} <= found


def test_only_rounding_that_can_have_occurred_is_allowed():
    result = jb.simulate(S, jb.ExploreThenCommit(15), horizon=10**6, runs=2, dtype="float32")
    statuses = [
        jb.check_bound(result, lambda t, c=c: c, holds="always").status for c in (6, 14.99, 15)
    ]
    assert statuses == ["violated", "violated", "consistent"]


def test_a_break_that_rounding_could_explain_is_not_called_consistent():
    env = jb.StochasticLinear(np.eye(3), [100, 100, 99], 0.1)
    result = jb.simulate(
        env, jb.ExploreThenCommit(15), horizon=10**6, runs=2, dtype="float32", record=1
    )
    verdict = jb.check_bound(result, lambda t: 0, holds="always")
    assert verdict.status == "inconclusive" and "rounding" in verdict.evidence


def test_a_bound_that_noise_can_break_is_not_vacuous():
    result = jb.simulate(jb.paper_instance("synthetic"), jb.Uniform(), horizon=20, runs=4)
    verdict = jb.check_bound(result, lambda t, max_gap: max_gap * t, holds="probability", delta=0.4)
    assert verdict.status == "inconclusive"


def test_an_order_names_the_largest_power_that_would_have_passed():
    horizons = np.array([500, 2000, 8000])
    result = jb.simulate(S, jb.Uniform(), horizon=horizons, runs=64, record=1)
    noise = np.random.default_rng(0).normal(1, 1e-3, (3, 64, 1))

    def verdict(power):
        grown = with_regret(result, horizons[:, None, None] ** power * noise)
        return jb.check_order(grown, lambda T: T**0.5 * np.log(T), tails="light")

    assert verdict(2 / 3).status == "consistent"
    assert "any power up to 0.683 would have passed" in verdict(2 / 3).evidence
    assert [verdict(power).status for power in (0.682, 0.685)] == ["consistent", "violated"]


def test_inconclusive_ranks_after_violated_and_before_consistent():
    def overall(*statuses):
        return jb.Verdicts(jb.Verdict(status, "always", "") for status in statuses).status

    assert overall("consistent", "inconclusive", "vacuous") == "inconclusive"
    assert overall("inconclusive", "violated") == "violated"
