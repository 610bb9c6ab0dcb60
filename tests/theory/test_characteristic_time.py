import jax
import numpy as np
import pytest
import scipy
from compiled import reference

import jaxbandits as jb
from jaxbandits.actions.comparisons import comparison_design


def targets_of(arms, theta):
    best = (arms @ theta).argmax()
    differences = np.delete(arms[best] - arms, best, axis=0)
    return np.sqrt(2) * differences / (differences @ theta)[:, None]


def variances(arms, targets, weights):
    return (targets @ np.linalg.inv(arms.T * weights @ arms) * targets).sum(axis=1)


def by_scipy(arms, targets):
    """The fewest plays, in units of the uniform design's, with which no variance is above 1."""
    unit = variances(arms, targets, 1.0).max()
    found = scipy.optimize.minimize(
        np.sum,
        np.ones(len(arms)),
        method="SLSQP",
        bounds=[(1e-9, None)] * len(arms),
        constraints={"type": "ineq", "fun": lambda n: 1 - variances(arms, targets, n) / unit},
        options={"ftol": 1e-10, "maxiter": 500},
    )
    return found.x.sum() * variances(arms, targets, found.x).max()


def random_instance(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(8, 3)), rng.normal(size=3)


@pytest.mark.parametrize("dim", [2, 5, 20])
def test_soares_instance_has_its_closed_form(dim):
    arms = np.vstack([np.eye(dim), np.r_[np.cos(0.1), np.sin(0.1), np.zeros(dim - 2)]])
    exact = (1 + np.sqrt(np.tan(0.05) ** -2 + dim - 2)) ** 2 / 2
    assert jb.characteristic_time(arms, 2 * np.eye(dim)[0]) == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_scipy_and_ignores_repeats_and_the_basis(seed):
    arms, theta = random_instance(seed)
    time = jb.characteristic_time(arms, theta)
    assert time == pytest.approx(by_scipy(arms, targets_of(arms, theta)), rel=1e-3)
    lift = np.random.default_rng(seed).normal(size=(3, 5))
    flat = np.tile(arms @ lift, (2, 1)), np.linalg.pinv(lift) @ theta
    assert jb.characteristic_time(*flat, noise_std=3) == pytest.approx(9 * time, rel=1e-6)


@pytest.mark.wide
def test_the_policies_design_is_within_one_percent_of_it():
    design = reference(comparison_design)
    for arms, theta in map(random_instance, range(30)):
        with jax.enable_x64(True):
            weights, value = map(np.array, design(arms, targets := targets_of(arms, theta)))
        assert value == pytest.approx(variances(arms, targets, weights).max(), rel=1e-3)
        assert value == pytest.approx(jb.characteristic_time(arms, theta), rel=0.01)


def test_noise_by_arm_no_noise_and_nothing_to_tell_apart():
    for levels in (1, 3), (0, 3), (0, 0):
        exact = 2 * sum(levels) ** 2 / 0.5**2
        assert jb.characteristic_time(np.eye(2), [1, 0.5], levels) == pytest.approx(exact, rel=1e-6)
    assert jb.characteristic_time([[1, 2]], [1, 0]) == jb.characteristic_time([[0], [0]], [1]) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[1, 1, 0], [0, 0, 1]], [0.1, 0.2, 0.3]), "two best arms"),
        ((np.eye(2), [1, 0, 0]), "theta must have shape"),
        ((np.eye(2), [1, np.nan]), "theta must be finite"),
        ((np.eye(2), [1, 0], -1), "noise_std must be finite and at least 0"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jb.characteristic_time(*arguments)
