"""What is known of one instance: its gaps, its optimal design and its asymptotic constant."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from helpers import ARMS, THETA, dyadic, random_dag, small_env

import jaxbandits as jb


def test_on_orthogonal_arms_the_constant_is_that_of_lai_and_robbins():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    arms, means = rotation * np.c_[[1, 30, 0.01, 2, 1]], np.array([1, 0.999, -4, 0.5, 1])
    theta, sigmas = np.linalg.solve(arms, means), np.array([9, 0.1, 2, 0, 3])
    gaps = 1 - means[1:4]  # the last arm ties for best
    assert jb.asymptotic_constant(arms[:4], theta, 3) == pytest.approx(sum(18 / gaps), rel=1e-6)
    tied = jb.asymptotic_constant(np.eye(5), means, sigmas)
    assert tied == pytest.approx(sum(2 * sigmas[1:4] ** 2 / gaps), rel=1e-6)


@pytest.mark.parametrize("epsilon", [0.4, 0.25, 0.1, 0.01, 1e-4, 1e-7])
def test_the_end_of_optimism(epsilon):
    arms = [[1, 0], [0, 1], [1 - epsilon, 2 * epsilon]]
    expected = min(8, 2 / epsilon)  # learning from the second arm, or from the third
    assert jb.asymptotic_constant(arms, [1, 0]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_constant_agrees_with_a_general_solver_of_the_papers_program(seed):
    rng = np.random.default_rng(seed)
    arms, theta = rng.normal(size=(6, 3)), rng.normal(size=3)
    gaps = (arms @ theta).max() - arms @ theta
    best, others, gaps = arms[gaps == 0], arms[gaps > 0], gaps[gaps > 0]

    def slack(logs):
        H = 1e7 * best.T @ best + others.T * np.exp(logs) @ others
        return 1 - 2 / gaps**2 * (others @ np.linalg.inv(H) * others).sum(axis=1)

    found = scipy.optimize.minimize(
        lambda logs: np.exp(logs) @ gaps,
        np.log(4 / gaps**2),
        jac=lambda logs: np.exp(logs) * gaps,
        method="SLSQP",
        bounds=[(-12, 12)] * 5,
        constraints={"type": "ineq", "fun": slack},
        options={"eps": 1e-5, "maxiter": 500},
    )
    assert jb.asymptotic_constant(arms, theta) == pytest.approx(found.fun, rel=1e-3)
    padded = np.c_[np.vstack([arms, arms[:2]]) * [1e-4, 1, 1e4], np.zeros(8)]
    same = jb.asymptotic_constant(padded, [*(theta * [1e4, 1, 1e-4]), 5])
    assert same == pytest.approx(jb.asymptotic_constant(arms, theta), rel=1e-6)


def test_where_the_best_arms_tell_everything_the_constant_is_zero():
    assert jb.asymptotic_constant([[1, 1], [0.5, 0.5], [0, 0]], [1, 0]) == 0
    assert jb.asymptotic_constant(np.eye(2), [1, 1]) == 0
    assert (
        jb.asymptotic_constant([[1, 1, 0], [0, 0, 1], [0, 0, 0]], np.float32([0.1, 0.6, 0.7])) == 0
    )
    masked = jb.FiniteSet(np.eye(3), available=[False, True, True])
    assert jb.asymptotic_constant(masked, [9, 1, 0]) == pytest.approx(2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.eye(2), [1, 0, 0]), "theta must have shape"),
        ((np.eye(2), [1, np.nan]), "theta must be finite"),
        ((np.eye(2), [1, 0], -1), "noise_std must be finite and at least 0"),
        ((np.eye(2), [1, 0], [1, 1, 1]), "noise_std must have shape"),
        ((np.ones((2001, 2)), [1, 0]), "the limit is 2,000"),
    ],
)
def test_bad_input_to_the_constant(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jb.asymptotic_constant(*arguments)


@pytest.mark.wide
@pytest.mark.parametrize("rank", [0, 1, 2, 5])
def test_a_design_meets_the_condition_of_kiefer_and_wolfowitz(rank):
    rng = np.random.default_rng(rank)
    arms = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, 5))
    weights = jb.optimal_design(arms)
    leverages = (arms @ np.linalg.pinv(arms.T * weights @ arms, 1e-10) * arms).sum(axis=1)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1, abs=1e-12)
    assert leverages.max() == pytest.approx(rank, rel=1e-6)
    if rank == 2:
        assert jb.optimal_design([[1, 1], [1e-9, -1e-9]]) == pytest.approx([0.5, 0.5])
    if rank == 5:
        np.testing.assert_allclose(jax.jit(jb.optimal_design)(arms), weights, atol=0.02)
        np.testing.assert_allclose(jax.jit(lambda: jb.optimal_design(arms))(), weights, atol=1e-6)
        masked = jb.FiniteSet(arms, available=weights < weights.max())
        assert jb.optimal_design(masked)[weights.argmax()] == 0


@pytest.mark.wide
@pytest.mark.parametrize(
    "actions",
    [
        jb.FiniteSet(dyadic(0, 9, 5)),
        jb.Hypercube(5),
        jb.TopM(5, 2),
        jb.Simplex(5),
        jb.BudgetPolytope(5, 1.5),
        jb.Paths(*random_dag(3, 4, 3)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_the_gaps_are_those_of_the_vertices(x64, actions):
    vertices = np.asarray(actions.vertices())
    for theta in dyadic(1, 5), np.array([1, 1, 1, 0.25, 0]), np.array([1, 0.5, 0.5, 0, -3]):
        gaps = (vertices @ theta).max() - vertices @ theta
        truth = jb.StochasticLinear(actions, theta).truth(10)
        assert truth["min_gap"] == pytest.approx(gaps[gaps > 0].min(initial=np.inf))
        assert truth["max_gap"] == pytest.approx(gaps.max())


@pytest.mark.wide
@pytest.mark.parametrize(
    ("env", "least"),
    [
        (jb.StochasticLinear([[1, 1, 0], [0, 0, 1], [0, 1, 0]], [0.1, 0.2, 0.3]), 0.1),
        (jb.StochasticLinear(np.eye(2), [1, 1]), np.inf),
        (jb.StochasticLinear([[1, 0], [0, 1], [-1e16, 0]], [1, 0.7]), 0.3),
        (jb.StochasticLinear(jb.FiniteSet(np.eye(3), available=[0, 1, 1]), [1.1, 1, 0]), 1),
        (jb.StochasticLinear(jb.Ball(3), THETA), 0),
        (jb.StochasticLinear(jb.FreshArms(3, 4), THETA), 0),
        (jb.StochasticLinear(jb.SleepingArms(np.eye(3)), [1, 0.25, 0]), 0.25),
        (jb.StochasticLinear(jb.SleepingArms(np.eye(3), [1, 0.5, 0.5]), [1, 0.25, 0]), 0.75),
        (jb.StochasticLinear(ARMS, jb.Drift([THETA, -THETA], 5)), None),
        (jb.Adversarial(ARMS, jb.UniformCosts()), None),
    ],
)
def test_the_least_gap_is_recorded_and_saved(env, least, tmp_path):
    jb.simulate(env, jb.Uniform(), horizon=3, runs=2).save(tmp_path / "result.nc")
    truth = jb.load(tmp_path / "result.nc").cases[0].truth
    assert truth.get("min_gap") == pytest.approx(least)


def test_a_conjecture_must_say_which_gap_unless_the_user_has_named_one():
    result = jb.simulate(small_env(), jb.Constant([0, 0, 1]), horizon=10, runs=2)
    with pytest.raises(ValueError, match="min_gap for the smallest, or max_gap"):
        jb.check_bound(result, lambda t, gap: gap * t, holds="always")
    exactly = {"holds": "always", "side": "equal"}
    assert jb.check_bound(result, lambda t, max_gap: max_gap * t, **exactly).status == "consistent"
    verdict = jb.check_bound(result, lambda t, min_gap: min_gap * t, holds="always")
    assert verdict.tightness == pytest.approx(0.625 / 0.125)

    def family(top):
        return jb.StochasticLinear(np.eye(2), jnp.array([top, 0]))

    options = {"over": {"top": jb.Range(0, 1)}, "horizon": 4, "budget": 10**4}
    with pytest.raises(ValueError, match="min_gap for the smallest, or max_gap"):
        jb.worst_case(family, jb.Constant([0, 1]), bound=lambda t, gap: gap * t, **options)
    envs = jb.grid(lambda gap: family(2 * gap), gap=[1])
    swept = jb.simulate(envs, jb.Constant([0, 1]), horizon=5, runs=2)
    assert jb.check_bound(swept, lambda t, gap: gap * t, holds="always").tightness == 2
