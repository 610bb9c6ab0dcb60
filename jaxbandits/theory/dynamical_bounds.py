"""Regret bounds for the dynamical setting."""

import dataclasses
from collections.abc import Callable

import numpy as np

from jaxbandits.core import Dynamics
from jaxbandits.environments.dynamical import DynamicalLinear
from jaxbandits.policies.dynlinucb import DynamicalRadius, DynLinUCB, epochs_by_round
from jaxbandits.theory.bound import PAPER, Bound, Formula, Preconditions, at_least
from jaxbandits.theory.case import Case
from jaxbandits.theory.stochastic_bounds import coverage, covers, radius_of
from jaxbandits.theory.theorems import theorem


@theorem(DynLinUCB, DynamicalLinear, variable="steady_state_regret")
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


@theorem(DynLinUCB, DynamicalLinear)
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


@theorem(DynLinUCB, DynamicalLinear, variable="distance")
def _coverage(case: Case) -> Bound:
    return coverage(case, PAPER, _assumptions(case))


def _steady(case: Case, t: np.ndarray) -> np.ndarray:
    tuned, declared = case.tuned, case.declared
    direct = radius_of(case, declared["theta_bound"])
    system = declared["phi"], declared["omega_bound"], declared["input_bound"]
    radius = DynamicalRadius.of(direct, Dynamics(tuned["rho"], *system, tuned["state_bound"]))
    rhos, by_run = np.unique(np.ravel(tuned["rho"]), return_inverse=True)
    schedules = [epochs_by_round(t[:, 0], rho, tuned["extra_hold"]) for rho in rhos]
    epochs, longest = np.stack(schedules, axis=-1)[..., by_run]
    scale = np.maximum(case.truth["max_gap"], 2 * radius(t))
    return scale * np.sqrt(2 * t * longest * direct.log_det_bound(epochs))


def _mean(case: Case, t: np.ndarray) -> np.ndarray:
    declared, truth = case.declared, case.truth
    transient = declared["omega_bound"] * declared["phi"] / (1 - declared["rho"])
    failure = case.tuned["delta"] * t * truth["max_gap"]
    return _steady(case, t) + failure + transient * truth["state_reach"]


def _retuned(case: Case, formula: Callable[[Case, np.ndarray], np.ndarray]) -> Formula:
    def for_horizon(t: np.ndarray) -> np.ndarray:
        defaults, given = {"reg": np.log(t), "delta": 1 / t}, case.policy["arguments"]
        tuned = case.tuned | {name: x for name, x in defaults.items() if given[name] is None}
        return formula(dataclasses.replace(case, tuned=tuned), t)

    return for_horizon


def _assumptions(case: Case) -> Preconditions:
    tuned, declared, reach = case.tuned, case.declared, case.truth["state_reach"]
    return {
        **covers(case, radius_of(case, declared["theta_bound"])),
        "extra_hold >= 1": tuned["extra_hold"] >= 1,
        "rho >= the system's": at_least(tuned["rho"], declared["rho"]) & (tuned["rho"] < 1),
        "state_bound >= the state's reach": at_least(tuned["state_bound"], reach),
    }
