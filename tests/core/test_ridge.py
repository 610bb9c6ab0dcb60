import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import dyadic

import jaxbandits as jb


@jax.jit
def fit(actions, reg, played, rewards):
    def observe(ridge, data):
        return ridge.observe(actions, actions.action(data[0]), data[1]), None

    return jax.lax.scan(observe, jb.Ridge.empty(actions, reg, log_det=True), (played, rewards))[0]


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("count", "dim"),
    [(5, 3), *(pytest.param(*x, marks=pytest.mark.wide) for x in [(1, 1), (20, 9), (10, 40)])],
)
def test_matches_a_direct_solve(x64, count, dim, fixed):
    rng = np.random.default_rng(dim)
    arms, played, rewards = (
        dyadic(dim, count, dim),
        rng.integers(count, size=300),
        rng.normal(size=300),
    )
    ridge = fit(jb.FiniteSet(arms, fixed=fixed), 0.5, played, rewards)

    gram = 0.5 * np.eye(dim) + arms[played].T @ arms[played]
    estimate = np.linalg.solve(gram, arms[played].T @ rewards)
    squared_widths = np.diag(arms @ np.linalg.solve(gram, arms.T))
    np.testing.assert_allclose(ridge.inverse @ gram, np.eye(dim), atol=1e-10)
    np.testing.assert_allclose(ridge.estimate, estimate, atol=1e-10)
    np.testing.assert_allclose(ridge.means(arms), arms @ estimate, atol=1e-10)
    np.testing.assert_allclose(ridge.widths(arms) ** 2, squared_widths, atol=1e-10)
    np.testing.assert_allclose(ridge.log_det, np.linalg.slogdet(gram / 0.5)[1], atol=1e-10)


def test_log_determinant_is_kept_only_on_request():
    assert jb.Ridge.empty(jb.FiniteSet(np.eye(2)), 1.0).log_det is None


@pytest.mark.wide
def test_nearly_collinear_arms_of_norm_100_stay_positive_definite(x64):
    arms = np.ones((4, 3)) + 1e-4 * np.random.default_rng(0).normal(size=(4, 3))
    arms *= 100 / np.linalg.norm(arms, axis=1, keepdims=True)
    env = jb.StochasticLinear(arms, [0.003, -0.002, 0.001])
    result = jb.simulate(env, jb.LinUCB(), horizon=50_000, runs=4, record=50_000, trace="arm")
    played = result["arm"].values[0]
    ridge = fit(env.actions, 1.0, played, jnp.zeros(len(played)))

    assert np.linalg.eigvalsh(ridge.inverse).min() > 0
    # From the triangular factor, which has the square root of V's condition number.
    factor = np.linalg.qr(np.vstack([np.eye(3), arms[played]]), mode="r")
    widths = np.linalg.norm(np.linalg.solve(factor.T, arms.T), axis=0)
    np.testing.assert_allclose(ridge.widths(arms), widths, rtol=1e-4)
    assert (np.diff(result.regret, axis=1) >= 0).all()


@pytest.mark.wide
def test_lost_precision_is_an_error_and_not_a_curve():
    env = jb.StochasticLinear(1e9 * (1 + dyadic(0, 4, 3) / 3), [1e-9, 0, 0])
    with pytest.raises(FloatingPointError, match="scale the actions"):
        jb.simulate(env, jb.LinUCB(), horizon=2000, runs=4)


@pytest.mark.parametrize(
    "dtype, root, index",
    [
        ("float32", False, lambda i: i),
        ("float64", False, lambda i: i),
        pytest.param("float32", True, lambda i: i, marks=pytest.mark.wide),
        pytest.param("float32", False, lambda i: None, marks=pytest.mark.wide),
    ],
)
def test_vectors_that_are_no_arm_give_weighted_least_squares(dtype, root, index):
    rng = np.random.default_rng(0)
    arms, played = rng.normal(size=(5, 3)), rng.integers(5, size=3000)
    weights = np.where(rng.random(3000) < 0.3, 1, rng.uniform(0.05, 3, 3000))
    rewards = arms[played] @ [0.8, -0.3, 0.1] + rng.normal(size=3000)
    actions = jb.FiniteSet(arms)

    def observe(ridge, data):
        row, w, reward = data
        weighted = jb.Action(w * actions.action(row).vector, index(row))
        return ridge.observe(actions, weighted, w * reward), None

    with jax.enable_x64(dtype == "float64"):
        empty = jb.Ridge.empty(actions, 0.5, log_det=True, root=root)
        ridge = jax.lax.scan(observe, empty, (played, weights, rewards))[0]
        estimate, inverse, log_det = map(np.array, (ridge.estimate, ridge.inverse, ridge.log_det))
    X = arms[played] * weights[:, None]
    gram = 0.5 * np.eye(3) + X.T @ X
    np.testing.assert_allclose(estimate, np.linalg.solve(gram, X.T @ (weights * rewards)), 1e-4)
    np.testing.assert_allclose(inverse @ gram, np.eye(3), atol=1e-4)
    np.testing.assert_allclose(log_det, np.linalg.slogdet(gram / 0.5)[1], 1e-5)


def weighted_fit(actions, reg, played, rewards, weights, root=False):
    def observe(ridge, data):
        return ridge.observe(actions, actions.action(data[0]), *data[1:]), None

    empty = jb.Ridge.empty(actions, reg, log_det=True, root=root)
    return jax.lax.scan(observe, empty, (played, rewards, weights))[0]


@pytest.mark.parametrize(
    "dtype, fixed, root",
    [
        ("float64", True, False),
        pytest.param("float32", True, False, marks=pytest.mark.wide),
        pytest.param("float32", False, False, marks=pytest.mark.slow),
        pytest.param("float64", False, True, marks=pytest.mark.slow),
    ],
)
def test_weights_of_any_size_match_a_direct_solve_and_a_bad_one_stays_a_nan(dtype, fixed, root):
    rng = np.random.default_rng(0)
    arms, played = dyadic(0, 5, 3), rng.integers(5, size=3000)
    rewards = arms[played] @ [0.8, -0.3, 0.1] + rng.normal(size=3000)
    actions = jb.FiniteSet(arms, fixed=fixed)
    fitted = jax.jit(lambda weights: weighted_fit(actions, 0.5, played, rewards, weights, root))
    # With the first, no arm's weights add up to 1. With the last, an update cancels 7 digits.
    for low, high in (-6, -3), (-2, 1), (-8, 7):
        weights = 10 ** rng.uniform(low, high, 3000) * (rng.random(3000) < 0.9)
        with jax.enable_x64(dtype == "float64"):
            ridge = fitted(weights)
            found = ridge.estimate, ridge.widths(arms) ** 2, ridge.log_det
        gram = 0.5 * np.eye(3) + arms[played].T * weights @ arms[played]
        expected = (
            np.linalg.solve(gram, arms[played].T @ (weights * rewards)),
            np.diag(arms @ np.linalg.solve(gram, arms.T)),
            np.linalg.slogdet(gram / 0.5)[1],
        )
        # Float64 never rebuilds, so its first rounding errors stay while the inverse shrinks.
        in_float64 = 1e-11 + np.finfo(float).eps * np.trace(gram) / 0.5
        for x, y in zip(found, expected, strict=True):
            np.testing.assert_allclose(x, y, 2e-4 if dtype == "float32" else in_float64)
    for bad in -1e-3, np.inf, np.nan:
        with jax.enable_x64(dtype == "float64"):
            assert np.isnan(fitted(np.where(np.arange(3000) == 7, bad, 1.0)).estimate).all()


@pytest.mark.parametrize("weight", [-1, np.inf, np.nan, [1, 2]])
def test_a_bad_weight_is_refused_by_name(weight):
    actions = jb.FiniteSet(np.eye(2))
    with pytest.raises(ValueError, match="weight must be"):
        jb.Ridge.empty(actions, 1.0).observe(actions, actions.action(0), 1.0, weight)
