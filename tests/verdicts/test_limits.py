"""The test by betting, against its definition and by enumeration; and Student's, against SciPy."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxbandits.verdicts.limits import (
    Moments,
    evidence_above,
    lower_limit,
    mean_limits,
    pooled,
    runs_needed,
    share_limits,
)
from jaxbandits.verdicts.rivals import Finals, Standings, intervals
from jaxbandits.verdicts.scales import Scale

UNIT, LIGHT = Scale(0, 1), Scale(is_light=True)
STAKES = [0.999, 0.9, 0.7, *(2.0**-k for k in range(1, 31))]
samples = st.lists(st.floats(0, 1), min_size=1, max_size=30).map(np.array)


def log_wealth(values, lowest, claimed):
    """Run by run, as the paper has it."""
    weights = 1 / np.arange(1, len(STAKES) + 1)
    logs = [np.log1p(b * (values - claimed) / (claimed - lowest)).sum() for b in STAKES]
    return scipy.special.logsumexp(logs, b=weights / weights.sum())


def finals(values, scale):
    return Finals(np.asarray(values, float), np.asarray(values, float), scale)


@given(samples, st.floats(0.01, 1))
def test_moments_never_promise_more_wealth_than_the_runs_bring(values, claimed):
    found = evidence_above(Moments.of(values), UNIT, claimed)
    assert found <= log_wealth(values, 0, claimed) + 1e-9


def test_on_two_values_moments_lose_nothing_and_a_bet_at_each_limit_just_wins():
    values = np.repeat([3.0, 4.0], [4, 6])
    low, high = mean_limits(Moments.of(values), Scale(1, 9), 0.05)
    wealths = log_wealth(values, 1, low), log_wealth(-values, -9, -high)
    assert np.exp(wealths) == pytest.approx([20, 20])


@given(samples, samples)
def test_merged_moments_are_those_of_all_the_runs(first, second):
    merged = Moments.of(first).merged(Moments.of(second))
    assert [*merged] == pytest.approx([*Moments.of(np.r_[first, second])], abs=1e-12)


@pytest.mark.parametrize("chance", [0.001, 0.05, 0.5, 0.999])
def test_a_limit_is_wrong_at_any_of_2000_looks_no_more_often_than_the_level(chance):
    """The exact chance, for runs of 0 or 1: paths are taken out as they are first refuted."""
    alive, wrong = np.ones(1), 0.0
    for runs in range(1, 2001):
        alive = np.convolve(alive, [1 - chance, chance])
        counts = np.flatnonzero(alive > 1e-12)
        refuted = counts[
            evidence_above(Moments.of_share(counts / runs, runs), UNIT, chance) >= np.log(20)
        ]
        wrong, alive[refuted] = wrong + alive[refuted].sum(), 0
    assert wrong <= 0.05 and (chance == 0.999 or wrong > 0.005)


@pytest.mark.parametrize("runs", [1, 2, 128, 1000])
def test_runs_that_agree_leave_room_for_one_that_loses_everything(runs):
    high = mean_limits(Moments.of(np.zeros(runs)), UNIT, 0.01)[1]
    unseen = 1 - 0.01 ** (1 / runs)  # no valid limit is lower
    assert unseen <= high <= 1.3 * unseen


def test_a_share_of_one_in_ten_million_can_be_refuted():
    assert share_limits(60, 2 * 10**8, 0.01)[0] > 1e-7


@pytest.mark.parametrize("count", [0, 1, 7, 20])
def test_limits_on_a_share_hold_clopper_and_pearsons_and_are_not_twice_as_wide(count):
    least, most = scipy.stats.binomtest(count, 20).proportion_ci(0.98)
    low, high = share_limits(count, 20, 0.01)
    assert low <= least and most <= high and high - low < 1.4 * (most - least)


def test_only_a_limit_that_needs_an_unknown_end_is_infinite():
    x = Moments.of(np.arange(1.0, 50))
    low, high = mean_limits(x, Scale(0, np.inf), 0.01)
    assert (low, high) == (pytest.approx(lower_limit(x, Scale(0, 99), 0.01)), np.inf)
    assert mean_limits(x, Scale(), 0.01) == (-np.inf, np.inf)


def test_an_offset_widens_both_limits_and_weakens_the_evidence_alike():
    x, shifted = Moments.of(np.linspace(0.4, 0.6, 99)), UNIT._replace(offset=0.1)
    low, high = mean_limits(x, shifted, 0.01)
    assert (low + 0.1, high - 0.1) == pytest.approx(mean_limits(x, UNIT, 0.01))
    assert evidence_above(x, shifted, low) == pytest.approx(np.log(100))


def test_wealths_are_averaged_and_p_values_share_the_level():
    evidence = np.log([10, 30])
    assert np.exp([pooled(evidence, UNIT), pooled(evidence, LIGHT)]) == pytest.approx([20, 15])


def test_light_tails_get_students_interval_and_test():
    values = np.array([1.0, 2, 4, 8])
    found = intervals([finals(values, LIGHT).estimate], 0.9)
    student = scipy.stats.ttest_1samp(values, 1)
    expected = [3.75, scipy.stats.sem(values), *student.confidence_interval(0.9)]
    assert np.ravel([*found.values()]) == pytest.approx(expected)
    assert evidence_above(Moments.of(values), LIGHT, 1) == pytest.approx(
        -np.log(student.pvalue / 2)
    )
    assert mean_limits(Moments.of(values[:1]), LIGHT, 0.1) == (-np.inf, np.inf)


def test_the_runs_needed_are_found_to_two_percent_or_are_infinite():
    thresholds = np.array([11, 12, 5000, 10**8, 10**12])
    found = runs_needed(lambda runs: runs >= thresholds, 10)
    assert found[:4] == pytest.approx(thresholds[:4], rel=0.021, abs=1) and found[4] == np.inf
    assert (found >= thresholds).all()


def test_a_perfect_looking_leader_puts_no_rival_behind_until_its_rare_runs_would_have_shown():
    def standings(runs):
        return Standings([finals(np.full(runs, x), Scale(0, 1000)) for x in (5, 0, 0)], 0.01)

    few = standings(128)
    assert few.leader == 1 and not few.is_behind().any()
    needed, *tied = few.runs_needed()
    assert tied == [np.inf, np.inf] and np.log(100) * 200 < needed < 1.3 * np.log(100) * 200
    assert standings(int(needed)).is_behind().tolist() == [True, False, False]
    assert not standings(int(0.97 * needed)).is_behind().any()
    assert few.greatest_advantage()[0] > 1000 * (1 - 0.01 ** (1 / 128)) - 5.2
