import numpy as np
import pytest
import scipy.special
from helpers import alternating, small_env

import jaxbandits as jb
from jaxbandits.policies.dynlinucb import epochs_by_round
from jaxbandits.theory.theorems import bound_for


def row(env, policy, horizon=100, variable="regret", runs=2):
    return jb.simulate(env, policy, horizon=horizon, runs=runs).summary(variable).iloc[0]


def test_theorem_12_under_the_lectures_assumptions():
    T, d, reg, delta = 20_000, 2, 2.0, 0.05
    found = row(jb.StochasticLinear(np.eye(2), [1, 0]), jb.LinUCB(reg, delta), T, runs=64)
    growth = np.log((d * reg + T) / (d * reg))
    beta = (np.sqrt(reg) + np.sqrt(2 * np.log(1 / delta) + d * growth)) ** 2
    assert found["bound"] == pytest.approx(np.sqrt(8 * T * d * beta * growth))
    assert found["bound_note"] == "Theorem 12, with probability 1 - delta"
    assert found["q95"] < found["bound"]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("env", "policy", "reason"),
    [
        (small_env(), jb.LinUCB(theta_bound=0.1), "theta_bound"),
        (small_env(noise_bound=0.5), jb.LinUCB(), "noise_std"),
        (small_env(noise_std=[0, 0, 0, 0, 0, 2]), jb.PhasedElimination(noise_std=1), "noise_std"),
        (small_env(delay=jb.RandomDelay(1, 3)), jb.ExploreThenCommit(), "no delay"),
        (small_env(), jb.SupLinUCB(multiplier=0.5), "multiplier"),
        (jb.Adversarial(np.eye(2), jb.Alternating()), jb.CombUCB1(), "UniformCosts"),
        (jb.Adversarial(jb.Ball(2), jb.RandomSigns()), jb.BallMirrorDescent(0.3), "eta d"),
        (jb.paper_instance("real"), jb.DynLinUCB(), "extra_hold"),
        (jb.paper_instance("real"), jb.DynLinUCB(rho=0.5, extra_hold=1), "rho"),
        (jb.paper_instance("real"), jb.DynLinUCB(state_bound=1, extra_hold=1), "state_bound"),
    ],
)
def test_a_broken_precondition_gives_its_name_and_no_number(env, policy, reason):
    found = row(env, policy)
    assert np.isnan(found["bound"])
    assert f"needs {reason}" in found["bound_note"]


@pytest.mark.wide
def test_no_theorem_covers_other_pairs_or_subclasses():
    class LinUCB(jb.LinUCB):
        pass

    assert row(small_env(), LinUCB())["bound_note"] == ""
    assert row(jb.paper_instance("real"), jb.LinUCB())["bound_note"] == ""
    assert row(alternating(), jb.FTL())["bound_note"] == ""


def test_the_dynamical_bound_from_the_papers_constants():
    T, U, reg, rho = 10**6, np.sqrt(1.25), np.log(10**6), 0.2
    policy = jb.DynLinUCB(extra_hold=1)
    result = jb.simulate(jb.paper_instance("synthetic"), policy, horizon=T, runs=2)
    lengths = 2 + np.floor(np.log(np.arange(1, T)) / np.log(1 / rho) + 1e-12)
    epochs = 1 + np.searchsorted(lengths.cumsum(), T)
    sigma = 0.014325 * np.sqrt(3)
    beta = 2.27692 / reg**0.5 * np.log(np.e * (T + 1)) + 1.07521 * reg**0.5
    beta += sigma * np.sqrt(2 * np.log(T) + 3 * np.log(1 + T * U**2 / (3 * reg)))
    expected = 2 * beta * np.sqrt(6 * T * lengths[epochs - 1] * np.log1p(epochs * U**2 / (3 * reg)))

    steady = result.summary("steady_state_regret").iloc[0]
    assert steady["bound"] == pytest.approx(expected, rel=1e-4)
    assert steady["bound_note"].endswith("(vacuous)")
    assert 0 < bound_for(result.cases[0], "regret").at([T])[0] - steady["bound"] < 2


def test_epoch_schedule():
    # With rho = 1/2 the epochs last 1, 2, 2, 3, ... rounds.
    epochs, lengths = epochs_by_round(np.arange(1.0, 10), 0.5, 0)
    assert epochs.tolist() == [1, 2, 2, 3, 3, 4, 4, 4, 5]
    assert lengths.tolist() == [1, 2, 2, 2, 2, 3, 3, 3, 3]
    assert epochs_by_round(np.array([200_000.0]), 0.0, 1).tolist() == [[100_000], [2]]


def test_the_commit_bound_is_the_books_on_two_arms_and_covers_the_exact_regret():
    for gap, n in (0.4, 20), (1, 40), (0.05, 10):
        env, policy = jb.StochasticLinear(np.eye(2), [gap, 0]), jb.ExploreThenCommit(n, 1e-12)
        bound = row(env, policy, 1000)["bound"]
        assert bound == pytest.approx(
            gap * (2 * n + (1000 - 2 * n) * np.exp(-n * gap**2 / 4)), 1e-4
        )
        assert bound > gap * (n + (1000 - 2 * n) * scipy.special.ndtr(-gap * (n / 2) ** 0.5))


def test_the_commit_bound_allows_for_a_ridge_that_misleads_without_noise():
    env = jb.StochasticLinear([[0.1, 0], [0, 2]], [9, 0.3], 0)  # the short arm is shrunk the most
    found = row(env, jb.ExploreThenCommit(5), 1000)
    assert 0.99 * 1000 * 0.3 < found["mean"] <= found["bound"]


def test_the_elimination_bound_stops_growing_with_the_last_phase_that_can_err():
    env = jb.StochasticLinear(np.eye(2), [0.6, 0], 0.1)
    lengths = [0.0404 * 4**x * np.log(200 * x * (x + 1)) + 2 for x in (1, 2, 3)]  # 8 / 2^4 < 0.6
    found = row(env, jb.PhasedElimination(), 10_000)
    assert found["mean"] < found["bound"] == pytest.approx(0.6 * sum(lengths))


def test_the_gap_dependent_bound_is_second_and_needs_a_gap():
    def bounds(actions):
        result = jb.simulate(
            jb.StochasticLinear(actions, [0.5, 0.25]), jb.OFUL(), horizon=9, runs=2
        )
        return [verdict.bound for verdict in result.check()]

    gap_free, by_gap = bounds([[1, 0], [0, 1], [0, 0]])
    growth = 2 * np.log1p(1e6 / 2)
    radius = np.hypot(0.5, 0.25) + np.sqrt(2 * np.log(100) + growth)
    assert by_gap.at([1e6]) == pytest.approx(8 * radius**2 * growth / 0.25)
    assert [x.name for x in bounds(jb.Ball(2))] == [gap_free.name] == ["Theorem 12"]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("policy", "more_arms", "theta"),
    [(jb.ExploreThenCommit(), [], [1, -1]), (jb.PhasedElimination(), [[1, 0]], [-1, 1])],
)
def test_arms_too_close_for_the_precision_break_no_bound(policy, more_arms, theta):
    env = jb.StochasticLinear([[1, 1], [1, 1.0003], *more_arms], theta, 0.001)
    result = jb.simulate(env, policy, horizon=200_000, runs=64, dtype="float32", record=10)
    assert result.regret[:, -1].max() > 0.9 * 200_000 * 0.0003  # the two are not told apart
    assert result.check().settle().status in ("consistent", "vacuous")
