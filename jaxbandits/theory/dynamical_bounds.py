"""Regret bounds for the dynamical setting."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbandits.core import Dynamics
from jaxbandits.policies.dynlinucb import DynamicalRadius
from jaxbandits.theory.bound import PAPER, Bound, at_least
from jaxbandits.theory.case import Case
from jaxbandits.theory.stochastic_bounds import coverage, covers, radius_of


def _dynlinucb_steady_state(case: Case) -> Bound:
    """Theorem 12's argument over epochs, each of which costs at most the longest one's length.

    The paper states only the order. These constants follow from its radius once each epoch's
    leftover state is at most 1/m of the whole, which takes one more round than the published rule.
    """
    statement = "max(gap, 2 beta_t) sqrt(2 d t L log(1 + M U^2 / (d lambda)))"
    return Bound(
        "DynLin-UCB bound",
        f"derived from {PAPER}",
        statement,
        "probability",
        lambda t: _steady(case, t),
        _assumptions(case),
        case.tuned["delta"],
        for_horizon=_retuned(case, _steady),
    )


def _dynlinucb(case: Case) -> Bound:
    """The steady-state bound, plus its failure event, plus the most that the two means differ."""
    steady = _dynlinucb_steady_state(case)
    return dataclasses.replace(
        steady,
        statement=f"{steady.statement} + delta t gap + Omega Phi X / (1 - rho)",
        holds="expectation",
        formula=lambda t: _mean(case, t),
        delta=None,
        for_horizon=_retuned(case, _mean),
    )


def _steady(case: Case, t: np.ndarray) -> np.ndarray:
    tuned, declared = case.tuned, case.declared
    direct = radius_of(case, declared["theta_bound"])
    system = declared["phi"], declared["omega_bound"], declared["input_bound"]
    radius = DynamicalRadius.of(direct, Dynamics(tuned["rho"], *system, tuned["state_bound"]))
    rhos, by_run = np.unique(np.ravel(tuned["rho"]), return_inverse=True)
    schedules = [_epochs(t[:, 0], rho, tuned["extra_hold"]) for rho in rhos]
    epochs, longest = np.stack(schedules, axis=-1)[..., by_run]
    scale = np.maximum(case.truth["gap"], 2 * radius(t))
    return scale * np.sqrt(2 * t * longest * direct.log_det_bound(epochs))


def _mean(case: Case, t: np.ndarray) -> np.ndarray:
    declared, truth = case.declared, case.truth
    transient = declared["omega_bound"] * declared["phi"] / (1 - declared["rho"])
    failure = case.tuned["delta"] * t * truth["gap"]
    return _steady(case, t) + failure + transient * truth["state_reach"]


def _retuned(case: Case, formula: Callable[[Case, np.ndarray], np.ndarray]) -> Callable:
    def for_horizon(t: np.ndarray) -> np.ndarray:
        defaults, given = {"reg": np.log(t), "delta": 1 / t}, case.policy["arguments"]
        tuned = case.tuned | {name: x for name, x in defaults.items() if given[name] is None}
        return formula(dataclasses.replace(case, tuned=tuned), t)

    return for_horizon


def _assumptions(case: Case) -> dict[str, Any]:
    tuned, declared, reach = case.tuned, case.declared, case.truth["state_reach"]
    return covers(case, radius_of(case, declared["theta_bound"])) | {
        "extra_hold >= 1": tuned["extra_hold"] >= 1,
        "rho >= the system's": at_least(tuned["rho"], declared["rho"]) & (tuned["rho"] < 1),
        "state_bound >= the state's reach": at_least(tuned["state_bound"], reach),
    }


def _epochs(rounds: np.ndarray, rho: float, extra_hold: int) -> np.ndarray:
    """For each round, the number of epochs begun and the length of the latest."""
    rho = max(rho, 1e-30)
    holds = np.arange(2 + np.log(rounds.max()) / -np.log(rho))
    # The first epoch with each hold, rounded as `epoch_length` does.
    firsts = np.ceil(rho**-holds * (1 - 1e-13))
    lengths = 1 + holds + extra_hold
    before = np.r_[0, np.cumsum(np.diff(firsts) * lengths[:-1])]
    stage = np.searchsorted(before, rounds) - 1
    begun = firsts[stage] - 1 + np.ceil((rounds - before[stage]) / lengths[stage])
    return np.stack([begun, lengths[stage]])


THEOREMS = {
    ("DynLinUCB", "regret"): _dynlinucb,
    ("DynLinUCB", "distance"): lambda case: coverage(case, PAPER, _assumptions(case)),
    ("DynLinUCB", "steady_state_regret"): _dynlinucb_steady_state,
}
