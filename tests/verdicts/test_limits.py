"""Confidence limits, against SciPy and against their definitions."""

import numpy as np
import pytest
import scipy.stats

from jaxbandits.verdicts.limits import (
    Moments,
    as_good_as_the_best,
    is_clearly_behind,
    mean_interval,
    mean_limits,
    share_limits,
    unseen_share,
)
from jaxbandits.verdicts.scales import Scale

DIFFER = np.array([False])


def with_t_statistic(t, runs):
    noise = scipy.stats.zscore(np.arange(runs), ddof=1)
    return noise + t / runs**0.5


@pytest.mark.parametrize("runs", [2, 5, 29, 30, 200])
def test_limits_are_valid_for_the_worst_two_point_law_by_enumeration(runs):
    """Below 30 runs for every outcome, and from 30 where the runs all agree."""
    ones = np.arange(runs + 1)
    x = Moments.of((np.arange(runs)[:, None] < ones[None]).astype(float))
    low, high = mean_limits(x, Scale(0, 1), 0.05, agree := x.least == x.greatest)
    is_exact = agree | (runs < 30)
    for chance in np.linspace(0.001, 0.999, 200):
        law = scipy.stats.binom.pmf(ones, runs, chance) * is_exact
        assert law[low > chance].sum() <= 0.05 and law[high < chance].sum() <= 0.05
    assert low[-1] > 0.9 * 0.025 ** (1 / runs)  # and they are not idle


def test_a_long_tail_on_the_wrong_side_raises_no_false_alarms():
    x = Moments.of(-np.random.default_rng(0).exponential(size=(30, 20_000)))
    low, _ = mean_limits(x, Scale(), 0.01, np.zeros(20_000, bool))
    assert (low > -1).sum() <= scipy.stats.binom.isf(0.001, 20_000, 0.01)


def test_from_30_runs_halls_transform_of_each_limit_is_students_quantile():
    values = np.random.default_rng(0).beta(2, 3, (30, 1))
    limits = mean_limits(Moments.of(values), Scale(), 0.01, DIFFER)
    for sign, limit in zip((1, -1), limits, strict=True):
        t = sign * (values.mean() - limit) / scipy.stats.sem(values)
        a = (sign * scipy.stats.skew(values) - 2 * np.sqrt(6 / 30)) / (3 * np.sqrt(30))
        assert t + a * t**2 + a**2 * t**3 / 3 + a / 2 == pytest.approx(scipy.stats.t.isf(0.01, 29))
    assert np.isinf(mean_limits(Moments.of(values[:29]), Scale(), 0.01, DIFFER)).all()


def test_below_30_runs_a_bet_against_each_limit_just_wins():
    values = np.repeat([[3.0], [4.0]], [4, 6], axis=0)
    low, high = mean_limits(Moments.of(values), Scale(1, 9), 0.05, DIFFER)
    for ratios in (values - 1) / (low - 1), (9 - values) / (9 - high):
        capitals = (1 + np.array([1, 0.75, 0.5, 0.25]) * (ratios - 1)).prod(axis=0)
        assert np.average(capitals, weights=[3, 1, 1, 1]) == pytest.approx(1 / 0.05)


def test_a_tables_interval_is_students():
    values = np.array([1.0, 2, 4, 8])
    found = mean_interval(Moments.of(values), 0.9)
    interval = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert [*found.values()] == pytest.approx([3.75, scipy.stats.sem(values), *interval])
    assert np.isnan(mean_interval(Moments.of(values[:1]), 0.9)["sem"])


@pytest.mark.parametrize("count", [0, 1, 7, 20])
def test_limits_on_a_share_are_clopper_and_pearsons(count):
    expected = scipy.stats.binomtest(count, 20).proportion_ci(0.98)
    assert share_limits(count, 20, 0.01) == pytest.approx(expected)
    assert (1 - unseen_share(count + 1, 0.01)) ** (count + 1) == pytest.approx(0.01)


def test_equals_are_told_apart_no_more_often_than_the_level():
    samples = np.random.default_rng(0).normal(size=(2000, 6, 20))
    wrong = sum(not as_good_as_the_best(x, 0.95).all() for x in samples)
    assert 0 < wrong <= scipy.stats.binom.ppf(0.999, 2000, 0.05)


def test_a_rival_is_left_out_at_the_level_of_one_ordered_pair():
    critical, shared = scipy.stats.t.isf(0.05 / 6, 7), np.arange(8) ** 3
    near, far = (shared + with_t_statistic(x * critical, 8) for x in (0.999, 1.001))
    assert as_good_as_the_best(np.array([near, shared, far]), 0.95).tolist() == [True, True, False]


def test_a_leader_is_charged_a_bad_run_before_a_rival_is_clearly_behind():
    values, leader = np.full(16, 5.0), np.zeros(16)
    # The differences are 16 fives and one 5 - worst, so the t statistic is 85 / worst - 1.
    assert is_clearly_behind(values, leader, worst=21)
    assert not is_clearly_behind(values, leader, worst=22)
    assert not is_clearly_behind(leader, values, worst=5)
