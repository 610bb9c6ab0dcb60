"""Thompson sampling's prior, and its relatives against transcriptions fed the same noise."""

import warnings

import jax
import numpy as np
import pytest
import scipy.stats
from compiled import reference
from helpers import best_by_priority, dyadic
from noise import at_start, env_noise, policy_noise

import jaxbandits as jb
from jaxbandits.core.draws import standard_normal, sum_of_signs
from jaxbandits.engine.play.keys import Stream, round_key

ARMS, THETA, SIGMA, T = np.vstack([np.eye(3), dyadic(1, 5, 3)]), dyadic(2, 3), 0.5, 150
ENV = jb.StochasticLinear(ARMS, THETA, SIGMA)


def arms_played(policy):
    return jb.simulate(ENV, policy, horizon=T, runs=2, trace="arm")["arm"].values


@pytest.mark.wide
def test_ensemble_sampling_agrees_with_its_pseudocode(x64):
    policy, reg = jb.EnsembleSampling(4), SIGMA**2 * 3 / (THETA @ THETA)

    def drawn(key):
        tie_key, prior_key, noise_key = jax.random.split(key, 3)
        own = jax.vmap(lambda n: standard_normal(jax.random.fold_in(noise_key, n), (4,)))
        return ENV.actions.tie(tie_key), standard_normal(prior_key, (4, 3)), own(np.arange(T))

    draws = *at_start(drawn, 2), policy_noise(policy, ENV, 2, T), SIGMA * env_noise(ENV, 2, T)
    for arms, tie, prior, own, members, noise in zip(arms_played(policy), *draws, strict=True):
        # Lu and Van Roy's recursion, on the posterior's covariance and on the members themselves.
        covariance, expected = SIGMA**2 / reg * np.eye(3), []
        models = prior * SIGMA / reg**0.5
        for t in range(T):
            expected.append(best_by_priority(ARMS @ models[members[t]], tie))
            a, precision = ARMS[expected[-1]], np.linalg.inv(covariance)
            covariance = np.linalg.inv(precision + np.outer(a, a) / SIGMA**2)
            seen = np.outer(a @ THETA + noise[t] + SIGMA * own[t], a) / SIGMA**2
            models = (models @ precision + seen) @ covariance
        np.testing.assert_array_equal(arms, expected)
        assert len(set(members)) == 4


def test_perturbed_history_agrees_with_its_pseudocode(x64):
    @reference
    def signs(run, t, counts):
        return sum_of_signs(round_key(jb.run_key(0, run), Stream.POLICY_NOISE, t), counts)

    noises, ties = SIGMA * env_noise(ENV, 2, T), at_start(ENV.actions.tie, 2)
    for run, arms in enumerate(arms_played(jb.LinPHE(1.5, reg=1))):
        noise, tie, expected = noises[run], ties[run], [0, 1, 2]
        for t in range(3, T):
            X, counts = ARMS[expected], np.ceil(1.5 * np.bincount(expected, minlength=8))
            pseudo = SIGMA * np.asarray(signs(run, t + 1, counts))
            gram = (1.5 + 1) * (np.eye(3) + X.T @ X)
            theta = np.linalg.solve(gram, X.T @ (X @ THETA + noise[:t]) + ARMS.T @ pseudo)
            expected.append(best_by_priority(ARMS @ theta, tie))
        np.testing.assert_array_equal(arms, expected)


@pytest.mark.parametrize("count", [0, 1, 7, 32, 33, 500])
def test_a_sum_of_signs_is_binomial(count):
    draws, heads = 200_000, np.arange(count + 1)
    counts = np.full(draws, count, np.float32)
    found = (np.asarray(jax.jit(sum_of_signs)(jax.random.key(0), counts)) + count) / 2
    exact = scipy.stats.binom.cdf(heads, count, 0.5)
    shares = np.bincount(found.astype(int), minlength=count + 1).cumsum() / draws
    assert (found == found.round()).all()
    assert np.abs(shares - exact).max() < 0.001 + 2 / draws**0.5  # DKW, at the level 0.0007
    if count > 32:
        rounded = scipy.stats.norm.cdf(heads + 0.5, count / 2, np.sqrt(count / 4))
        assert np.abs(rounded - exact).max() < 0.001


@pytest.mark.wide
def test_a_narrow_prior_warns_and_the_default_is_as_wide_as_the_norm():
    def play(policy):
        def quiet(key):
            return jb.random_instance(key, noise_std=0.1)

        return jb.simulate(quiet, policy, horizon=4000, runs=64, record=1)

    with pytest.warns(UserWarning, match="prior is far narrower.*reg=None"):
        narrow = play(jb.LinTS(reg=1)).summary(tails="light")
    with warnings.catch_warnings(action="error"):
        wide, default, _ = play(jb.LinTS(None)), play(jb.LinTS()), play(jb.LinTS(0.05))
    np.testing.assert_array_equal(default.regret, wide.regret)
    np.testing.assert_allclose(wide.cases[0].tuned["reg"], 0.1**2 * 5, rtol=1e-6)
    assert wide.summary(tails="light")["high"].item() < narrow["low"].item() / 4
