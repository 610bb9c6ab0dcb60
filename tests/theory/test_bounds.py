import numpy as np
import pytest
from helpers import alternating, small_env

import jaxbandits as jb
from jaxbandits.policies.epochs import epochs_by_round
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


@pytest.mark.parametrize(
    ("env", "policy", "reason"),
    [
        (small_env(), jb.LinUCB(theta_bound=0.1), "theta_bound"),
        (small_env(noise_bound=0.5), jb.LinUCB(), "noise_std"),
        (jb.paper_instance("real"), jb.DynLinUCB(), "extra_hold"),
        (jb.paper_instance("real"), jb.DynLinUCB(rho=0.5, extra_hold=1), "rho"),
        (jb.paper_instance("real"), jb.DynLinUCB(state_bound=1, extra_hold=1), "state_bound"),
    ],
)
def test_a_broken_precondition_gives_its_name_and_no_number(env, policy, reason):
    found = row(env, policy)
    assert np.isnan(found["bound"])
    assert f"needs {reason}" in found["bound_note"]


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
