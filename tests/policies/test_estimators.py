"""The stochastic policies, against transcriptions that solve afresh in every round."""

import numpy as np
import pytest
from compiled import wide
from helpers import best_by_priority, dyadic
from noise import at_start, env_noise, policy_noise

import jaxbandits as jb

ARMS, THETA, SIGMA, T = np.vstack([np.eye(3), dyadic(1, 5, 3)]), dyadic(2, 3), 0.5, 250
ENV = jb.StochasticLinear(ARMS, THETA, SIGMA)
S, U = np.linalg.norm(THETA), np.linalg.norm(ARMS, axis=1).max()


@pytest.fixture(scope="module")
def noise_and_ties():
    return list(zip(SIGMA * env_noise(ENV, 2, T), at_start(ENV.actions.tie, 2), strict=True))


def ridge(X, y, weights=1.0):
    V = np.eye(3) + (X.T * weights) @ X
    return V, np.linalg.solve(V, (X.T * weights) @ y)


def bounds(estimate, shape, log_det, multiplier=1.0):
    radius = multiplier * (S + SIGMA * np.sqrt(2 * np.log(100) + log_det))
    return ARMS @ estimate + radius * np.sqrt((ARMS @ shape * ARMS).sum(axis=1))


def most_log_det(count):
    return 3 * np.log(1 + count * U**2 / 3)


def oful(X, y, noise):
    V, estimate = ridge(X, y)
    return bounds(estimate, np.linalg.inv(V), np.linalg.slogdet(V)[1], 0.5)


def rarely_switching(X, y, noise):
    grams = np.cumsum([np.eye(3), *(X[:, :, None] * X[:, None])], axis=0)
    dets, chosen_at = np.linalg.det(grams), 0
    for n, det in enumerate(dets):
        chosen_at = n if det > 1.7 * dets[chosen_at] else chosen_at
    return oful(X[:chosen_at], y[:chosen_at], noise)


def discounted(X, y, noise):
    weights = 0.95 ** np.arange(len(X))[::-1]
    V, estimate = ridge(X, y, weights)
    shape = np.linalg.inv(V) @ ridge(X, y, weights**2)[0] @ np.linalg.inv(V)
    return bounds(estimate, shape, most_log_det((1 - 0.95 ** (2 * len(X) + 2)) / (1 - 0.95**2)))


def windowed(X, y, noise):
    V, estimate = ridge(X[-40:], y[-40:])
    return bounds(estimate, np.linalg.inv(V), most_log_det(min(len(X) + 1, 40)))


def greedy(X, y, noise):
    return ARMS @ ridge(X, y)[1]


def epsilon_greedy(X, y, noise):
    coin, place = noise
    return np.eye(8)[int(3 * place)] if coin < (len(X) + 1) ** (-1 / 3) else greedy(X, y, noise)


def commit(X, y, noise):
    rounds = 3 * int(np.ceil((T / 3) ** (2 / 3)))
    return np.eye(8)[len(X) % 3] if len(X) < rounds else greedy(X[:rounds], y[:rounds], noise)


def thompson(X, y, noise):
    root = np.eye(3)
    for a in X:  # Potter's square root, which is the one that the noise is applied to
        v = a @ root
        root = root - np.outer(root @ v, v) / (1 + v @ v + np.sqrt(1 + v @ v))
    V, estimate = ridge(X, y)
    np.testing.assert_allclose(root @ root.T @ V, np.eye(3), atol=1e-10)
    return ARMS @ (estimate + SIGMA * root @ noise)


@pytest.mark.parametrize(
    ("policy", "scores"),
    [
        (jb.OFUL(multiplier=0.5), oful),
        wide(jb.RarelySwitchingOFUL(multiplier=0.5, growth=0.7), rarely_switching),
        (jb.DiscountedLinUCB(0.95), discounted),
        wide(jb.SlidingWindowLinUCB(40), windowed),
        wide(jb.Greedy(), greedy),
        wide(jb.EpsilonGreedy(), epsilon_greedy),
        (jb.ExploreThenCommit(), commit),
        (jb.LinTS(reg=1), thompson),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_agrees_with_the_pseudocode_action_for_action(policy, scores, noise_and_ties):
    result = jb.simulate(ENV, policy, horizon=T, runs=2, record=T, trace="arm")
    own = np.zeros((2, T))
    if scores is thompson:
        own = policy_noise(policy, ENV, 2, T)
    if scores is epsilon_greedy:
        own, _ = policy_noise(policy, ENV, 2, T)
    for run, (noise, tie) in enumerate(noise_and_ties):
        played = []
        for t in range(T):
            X = ARMS[played]
            played.append(best_by_priority(scores(X, X @ THETA + noise[:t], own[run, t]), tie))
        np.testing.assert_array_equal(result["arm"][run], played)


def test_phased_elimination_follows_its_schedule_on_orthogonal_arms():
    # The optimal design is uniform there, and a fit is each arm's mean reward.
    theta, horizon = np.array([1.0, 0.7, -0.5]), 3000
    env = jb.StochasticLinear(np.eye(3), theta, SIGMA)
    result = jb.simulate(
        env,
        jb.PhasedElimination(),
        horizon=horizon,
        runs=4,
        record=horizon,
        trace=["arm", "reward"],
    )
    for arms, rewards in zip(result["arm"].values, result["reward"].values, strict=True):
        alive, done = [0, 1, 2], 0
        for phase in range(1, 5):
            plays = int(np.ceil(2 * SIGMA**2 * np.log(300 * phase * (phase + 1)) * 4**phase))
            span = slice(done, done := done + plays * len(alive))
            assert sorted(arms[span]) == sorted(alive * plays)
            means = {arm: rewards[span][arms[span] == arm].mean() for arm in alive}
            alive = [arm for arm in alive if means[arm] >= max(means.values()) - 2 / 2**phase]
        assert alive == [0]


def test_references():
    policies = {"uniform": jb.Uniform(), "best": jb.BestFixed(), "mix": jb.Constant([0.5, 0.5, 0])}
    summary = jb.simulate(ENV, policies, horizon=100, runs=400).summary()
    gaps = (ARMS @ THETA).max() - ARMS @ THETA
    assert abs(summary["mean"]["uniform"] - 100 * gaps.mean()) < 4 * summary["sem"]["uniform"]
    assert summary["mean"]["best"] == 0
    assert summary["mean"]["mix"] == pytest.approx(100 * gaps[:2].mean())
    with pytest.raises(ValueError, match="among the actions"):
        jb.simulate(ENV, jb.Constant([9, 0, 0]), horizon=1, runs=1)


@pytest.mark.wide
def test_discounting_is_safe_in_a_direction_that_is_never_played():
    env = jb.StochasticLinear(np.c_[np.ones(3), np.eye(3)], [0.2, 0.8, 0.0, -0.8], 0.1)
    policy = jb.DiscountedLinUCB(0.98, multiplier=0.5)
    double, single = (
        jb.simulate(env, policy, horizon=2000, runs=32, record=2, dtype=dtype).regret.mean("run")
        for dtype in ("float64", "float32")
    )
    assert double[-1] < 0.1 * 2000 * 0.8  # a tenth of what uniform play loses
    assert double[1] - double[0] <= double[0]
    np.testing.assert_allclose(single, double, rtol=0.01)


@pytest.mark.wide
def test_no_learner_beats_the_lower_bound_on_the_hypercube():
    learners = [jb.LinUCB(), jb.OFUL(), jb.RarelySwitchingOFUL(), jb.LinTS(), jb.Greedy()]
    learners += [jb.EpsilonGreedy(), jb.ExploreThenCommit(), jb.PhasedElimination()]
    learners += [jb.DiscountedLinUCB(), jb.SlidingWindowLinUCB(), jb.BestFixed()]
    named = {type(policy).__name__: policy for policy in learners}
    summary = jb.simulate(jb.hypercube_instance, named, horizon=400, runs=64, record=1).summary()
    floor = np.exp(-2) / 8 * 4 * 400**0.5
    assert (summary["low"].drop("BestFixed") > floor).all()
    assert summary["mean"]["BestFixed"] < floor  # it is shown theta
