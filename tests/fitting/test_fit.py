import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxbandits as jb

REAL = jb.paper_instance("real")


def rewards_of(spends, rng, react=0.0):
    """From a state that has already settled. With `react`, the first channel follows the sales."""
    x, rewards = np.linalg.solve(np.eye(3) - REAL.A, REAL.B @ spends.mean(axis=0)), [0.0]
    for u in spends:
        u[0] += react * rewards[-1]
        rewards.append(REAL.omega @ x + REAL.theta @ u + REAL.noise_std * rng.normal())
        x = REAL.A @ x + REAL.B @ u + REAL.state_noise_std * rng.normal(size=3)
    return np.array(rewards[1:])


@pytest.mark.wide
def test_long_logs_recover_h_whatever_the_baseline_and_season():
    rng = np.random.default_rng(0)
    season = np.sin(np.arange(5000) * 2 * np.pi / 52)
    spends = rng.uniform(size=(5000, 3)) + 0.2 * season[:, None]  # spend follows the season too
    sales = rewards_of(spends, rng) + 40 + 3 * season
    fit = jb.fit(spends, sales, covariates=season, candidates=REAL.actions)
    assert np.linalg.norm(fit.h - REAL.h) < 0.05 * np.linalg.norm(REAL.h)
    np.testing.assert_allclose(fit.env.h, fit.h, atol=1e-6)
    np.testing.assert_array_equal(fit.env.best_action, REAL.best_action)
    assert fit.candidates.index[0] == (1, 0, 0.5) and fit.candidates["chance"].iloc[0] > 0.99
    np.testing.assert_allclose(fit.env.markov_parameters(12), REAL.markov_parameters(12), atol=0.01)
    assert fit.notes == ()


def short_logs(seed):
    rng = np.random.default_rng(seed)
    spends = 1.5 * rng.dirichlet(np.full(3, 2), 104)
    return pd.DataFrame(spends, columns=["tv", "search", "print"]), 10 + rewards_of(spends, rng)


@pytest.mark.slow
def test_intervals_from_two_years_of_weeks_cover_at_about_their_rate():
    truth = REAL.h[[0, 0, 1]] - REAL.h[[1, 2, 2]]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        tables = [jb.fit(*short_logs(seed), level=0.9).differences for seed in range(100)]
    covered = np.sum([(t["low"] <= truth) & (truth <= t["high"]) for t in tables], axis=0)
    low, high = scipy.stats.binom.interval(0.999, 100, 0.9)
    assert ((low <= covered) & (covered <= high)).all(), covered


@pytest.mark.wide
def test_a_fixed_total_identifies_only_the_differences():
    fit = jb.fit(*short_logs(0))
    assert np.isinf(fit.effects["high"]).all() and np.isfinite(fit.differences["high"]).all()
    assert "only the differences" in str(fit) and "tv - search" in str(fit)


@pytest.mark.wide
def test_warns_of_a_far_split_and_of_spend_that_reacted():
    rng = np.random.default_rng(0)
    spends = rng.uniform(0.4, 0.6, (104, 3))
    with pytest.warns(UserWarning, match="as far out as any logged"):
        jb.fit(spends, rewards_of(spends, rng), candidates=jb.BudgetPolytope(3, 1.5))
    with pytest.warns(UserWarning, match="reacted to past rewards"):
        jb.fit(spends, rewards_of(spends, rng, react=2.0))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda u, y: (u[:8], y[:8]), "8 rows"),
        (lambda u, y: (u, y[1:]), "103 rows"),
        (lambda u, y: (u.mask(u.index.to_series() == 5), y), "row 5 of column 'tv'"),
        (lambda u, y: (u * 0 + 1, y), "never vary"),
    ],
)
def test_bad_logs(change, cause):
    with pytest.raises(ValueError, match=cause):
        jb.fit(*change(*short_logs(0)))
