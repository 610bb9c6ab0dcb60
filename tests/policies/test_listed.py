"""Information-directed sampling and SupLinUCB, against transcriptions that solve afresh."""

import numpy as np
import scipy.optimize
from helpers import best_by_priority
from noise import at_start, env_noise, policy_noise

import jaxbandits as jb

ARMS = np.random.default_rng(3).uniform(-1, 1, (6, 2))
THETA, SIGMA, T = np.array([0.6, 0.3]), 0.2, 400
ENV, S = jb.StochasticLinear(ARMS, THETA, SIGMA), np.linalg.norm(THETA)


def fitted(history, noise):
    """V, the estimate and each arm's width, from pairs of a round and an arm."""
    X, rounds = ARMS[[arm for _, arm in history]], [t for t, _ in history]
    V = np.eye(2) + X.T @ X
    widths = np.sqrt((ARMS @ np.linalg.inv(V) * ARMS).sum(axis=1))
    return V, np.linalg.solve(V, X.T @ (X @ THETA + noise[rounds])), widths


def best_mix(gaps, gains):
    """The ratio and the second arm's share, by numerical search and not by the closed form."""

    def ratio(p):
        return (np.dot([1 - p, p], gaps)) ** 2 / np.dot([1 - p, p], gains)

    inner = scipy.optimize.minimize_scalar(ratio, bounds=(0, 1), options={"xatol": 1e-10}).x
    return min((ratio(p), p) for p in (0, inner, 1))


def assert_follows_ids(arms, noise, tie, coins):
    history, expected, eta = [(0, arms[0])], [arms[0]], np.inf  # in round 1 all is tied
    for t in range(2, T + 1):
        V, estimate, widths = fitted(history, noise)
        greedy, s = best_by_priority(ARMS @ estimate, tie), len(history) + 1
        logs = np.linalg.slogdet(V)[1] + 2 * np.log([t * np.log(t), s**2])
        certain, radius = 0.4 * (S + SIGMA * np.sqrt(logs))
        shifts = []
        for u in ARMS[greedy] - np.delete(ARMS, greedy, axis=0):
            shifts.append(-(estimate @ u) / (u @ np.linalg.solve(V, u)) * np.linalg.solve(V, u))
        distances = np.array([x @ V @ x for x in shifts])
        if distances.min() > certain**2:
            expected.append(greedy)
            continue
        eta = min(eta, np.log(6) / np.sqrt(distances.min() / (2 * SIGMA**2)))
        q = np.exp(-eta * (distances - distances.min()) / (2 * SIGMA**2))
        upper = ARMS @ estimate + radius * widths
        bonus = np.eye(6)[upper.argmax()] * radius * widths
        gains = sum(w * (abs(ARMS @ x) + bonus) ** 2 for w, x in zip(q, shifts, strict=True))
        gaps = upper.max() - ARMS @ estimate
        mixes = [(*best_mix(gaps[[greedy, z]], gains[[greedy, z]]), z) for z in range(6)]
        _, chance, other = min(mixes)
        expected.append(other if coins[t - 1] < chance else greedy)
        history.append((t - 1, expected[-1]))
    np.testing.assert_array_equal(arms, expected)
    assert 10 < len(history) < T - 10  # both kinds of round were met


def assert_follows_suplinucb(arms, noise, tie):
    radius = 0.1 * (S + SIGMA * np.sqrt(2 * np.log(2 * 6 * 5 * T / 0.01)))
    stages, expected = [[] for _ in range(5)], []
    for t in range(T):
        alive = np.ones(6, bool)
        for s, history in enumerate(stages, 1):
            _, estimate, widths = fitted(history, noise)
            widths = np.where(alive, radius * widths, -np.inf)
            upper = ARMS @ estimate + widths
            if widths.max() <= T**-0.5:
                expected.append(best_by_priority(upper, tie))
                break
            if widths.max() > 2.0**-s:
                expected.append(best_by_priority(widths, tie))
                history.append((t, expected[-1]))
                break
            alive &= upper >= upper.max() - 2.0 ** (1 - s)
    np.testing.assert_array_equal(arms, expected)
    assert sum(map(bool, stages)) >= 3 and sum(map(len, stages)) < T


def played(policy):
    """For each of two runs: its arms, the noise of its rewards, and its priorities."""
    arms = jb.simulate(ENV, policy, horizon=T, runs=2, record=T, trace="arm")["arm"].values
    return zip(arms, SIGMA * env_noise(ENV, 2, T), at_start(ENV.actions.tie, 2), strict=True)


def test_information_directed_sampling_agrees_with_its_pseudocode():
    policy = jb.LinIDS(multiplier=0.4)
    for run, coins in zip(played(policy), policy_noise(policy, ENV, 2, T), strict=True):
        assert_follows_ids(*run, coins)


def test_suplinucb_agrees_with_its_pseudocode():
    for run in played(jb.SupLinUCB(multiplier=0.1)):
        assert_follows_suplinucb(*run)
