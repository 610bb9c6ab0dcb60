"""Section 4 of the lecture: LinUCB."""

from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxbandits as jb
from jaxbandits import Result, Verdict
from jaxbandits.claims.claim import (
    Evidence,
    Search,
    Trial,
    at_horizons,
    by_theorem,
    claim,
    in_order,
    search_in,
    settled,
    tested,
)
from jaxbandits.core.annotations import Round, State
from jaxbandits.engine.play.diagnostics import Step

_DIM, _T, _DELTA = 10, 3000, 0.05
_TRACE = "arm", "distance", "log_det", "potential"
_HORIZONS = [2**8, 2**10, 2**12, 2**14]


class _ReadLiterally(jb.LinUCB):
    """LinUCB as the lecture prints it, with the radius bounding the squared norm."""

    def confidence(self, state: State, t: Round) -> tuple:
        ridge, radius = super().confidence(state, t)
        return ridge, jnp.sqrt(radius)


class _TunedToHorizon(jb.LinUCB):
    def tuned(self, problem: jb.Problem) -> Self:
        return super().tuned(problem).replace(delta=1 / problem.horizon)


def _signs() -> jb.StochasticLinear:
    return jb.StochasticLinear([[-1], [1]], [1])


def _play(
    trial: Trial, policy: jb.Policy, length: float = 1.0, trace: Sequence[str] = _TRACE
) -> Result:
    """Run the policy on orthogonal arms of that length."""
    theta = np.r_[0.7, np.full(_DIM - 1, 0.2)]
    env = jb.StochasticLinear(length * np.eye(_DIM), theta, theta_bound=1)
    return trial.simulate(env, policy, _T, 256, record=_T, trace=trace)


def _linucb(trial: Trial) -> Result:
    return _play(trial, jb.LinUCB(delta=_DELTA))


def _radius(t: np.ndarray, dim: int, delta: float | np.ndarray = _DELTA) -> np.ndarray:
    return 1 + np.sqrt(2 * np.log(1 / delta) + dim * np.log1p(t / dim))


def _loose_bound(t: np.ndarray, delta: float | np.ndarray) -> np.ndarray:
    return _radius(t, 1, delta) * np.sqrt(8 * t * np.log1p(t))


def _curvatures(result: Result) -> np.ndarray:
    """a_t' V_(t-1) a_t. On orthonormal arms it is 1 plus the arm's earlier pulls, and is 1/w_t."""
    arms = result["arm"].values
    return np.asarray(sum((arms == a).cumsum(axis=1) * (arms == a) for a in range(_DIM)), float)


def over_four_arms(policy: jb.Policy | None = None, **options: object) -> Search:
    def four_arms(arms: Array, theta: Array, noise_std: float) -> jb.StochasticLinear:
        return jb.StochasticLinear(arms, theta, noise_std)

    over = {
        "arms": jb.Range(-1, 1, (4, 2)),
        "theta": jb.Range(-1, 1, (2,)),
        "noise_std": jb.Range(0, 1),
    }
    words = "four arms and theta in [-1, 1]^2, with any noise up to 1"
    policy = policy or jb.LinUCB(delta=0.05)
    return search_in(words, four_arms, policy, over=over, horizon=500, **options)


def _share_of_lemma_11(step: Step) -> Array:
    """The lemma holds term by term: min(1, w) <= 2 log(1 + w)."""
    w = step.action.vector @ step.state.data.inverse @ step.action.vector
    return jnp.where(w > 0, jnp.minimum(1, w) / (2 * jnp.log1p(w)), 0)


@claim(
    "confidence-set",
    "Lecture, section 4, with the radius squared",
    over_four_arms(variable="distance"),
)
def confidence_set(trial: Trial) -> Evidence:
    """With probability 1 - delta, |estimate - theta| in the norm of V is at most r_t in every
    round, where r_t = sqrt(lambda) + sqrt(2 log(1/delta) + d log(1 + t / (d lambda)))."""
    literal = _play(trial, _ReadLiterally(delta=_DELTA), trace="distance")
    printed = settled(literal, np.ones_like, "probability", delta=_DELTA, variable="distance")
    return Evidence(
        {"10 orthonormal arms, delta = 0.05": by_theorem(trial.shared(_linucb), "distance")},
        {"as printed, with r_t against the squared norm": printed},
    )


@claim("rare-coverage", "Abbasi-Yadkori, Pal and Szepesvari (2011)")
def rare_coverage(trial: Trial) -> Evidence:
    """OFUL's radius holds in every round with probability 1 - delta, even at delta = 1e-6."""
    # Only plain runs confirm, and ruling out 1.1 delta takes nine million of them.
    margin, delta = 0.1 if trial.thorough else 2.0, 1e-6

    def coverage(multiplier: float) -> Verdict:
        env, policy = (
            jb.StochasticLinear([[-1], [1]], [0.1]),
            jb.OFUL(1, delta, multiplier=multiplier),
        )
        result = trial.simulate(env, policy, 16, 64, record=1, trace="distance")
        options = {"delta": delta, "margin": margin, "variable": "distance"}
        return settled(result, np.ones_like, "probability", **options)

    return Evidence(
        {f"the actions -1 and +1, ruling out {1 + margin:g} delta": coverage(1)},
        {"0.73 times the radius, which fails once in 10,000 runs": coverage(0.73)},
    )


@claim(
    "lemma-11",
    "Lecture, Lemma 11, with the inverse",
    over_four_arms(
        probes={"share": jb.Probe(_share_of_lemma_11, "max")},
        variable="share",
        bound=lambda t: 1,
        holds="always",
    ),
)
def lemma_11(trial: Trial) -> Evidence:
    """With w_t = a_t' V_(t-1)^-1 a_t, the sum of min(1, w_t) is at most
    2 log(det V_T / det V_0)."""
    result = trial.shared(_linucb)
    limit, printed = 2 * result["log_det"].values, np.minimum(1, _curvatures(result)).cumsum(axis=1)
    return Evidence(
        {"10 orthonormal arms": tested(result["potential"], limit, "always")},
        {"as printed, with V in place of its inverse": tested(printed, limit, "always")},
    )


@claim("determinant-identity", "Lecture, proof of Lemma 11")
def determinant_identity(trial: Trial) -> Evidence:
    """The sum of log(1 + w_t) is exactly log(det V_T / det V_0)."""
    result = trial.shared(_linucb)
    log_det, curvatures = result["log_det"].values, _curvatures(result)
    right, late = (np.log1p(1 / (curvatures + lag)).cumsum(axis=1) for lag in (0, 1))
    return Evidence(
        {"10 orthonormal arms": tested(right, log_det, "always", "equal")},
        {"V_t in place of V_(t-1)": tested(late, log_det, "always", "equal")},
    )


@claim("determinant-bound", "Lecture, after Lemma 11", over_four_arms(variable="log_det"))
def determinant_bound(trial: Trial) -> Evidence:
    """For actions of norm at most 1, log(det V_T / det V_0) <= d log(1 + T / (d lambda))."""
    long = _play(trial, jb.LinUCB(delta=_DELTA), length=2)["log_det"]
    return Evidence(
        {"10 orthonormal arms": by_theorem(trial.shared(_linucb), "log_det")},
        {"actions of norm 2": tested(long, lambda t: _DIM * np.log1p(t / _DIM), "always")},
    )


@claim("theorem-12", "Lecture, Theorem 12, with the radius squared", over_four_arms())
def theorem_12(trial: Trial) -> Evidence:
    """With probability 1 - delta, each round's gap is at most 2 r_t sqrt(w_t), and so LinUCB's
    regret is at most r_T sqrt(8 T log(det V_T / det V_0))."""

    def by_round(result: Result) -> Verdict:
        limit = 2 * _radius(np.arange(1, _T + 1), _DIM) / _curvatures(result) ** 0.5
        return tested(np.diff(result.regret, prepend=0), limit, "probability", delta=_DELTA)

    def in_all(policy: jb.Policy) -> Verdict:
        # Here det V_T is 1 + T, whatever is played.
        result = trial.simulate(_signs(), policy, 10_000, 128)
        return settled(result, lambda t: _loose_bound(t, _DELTA), "probability", delta=_DELTA)

    return Evidence(
        {
            "each round, on 10 orthonormal arms": by_round(trial.shared(_linucb)),
            "the sum, on the same": by_theorem(trial.shared(_linucb)),
            "the sum, on the actions -1 and +1": in_all(jb.LinUCB(delta=_DELTA)),
        },
        {
            "each round, for Greedy": by_round(_play(trial, jb.Greedy(), trace="arm")),
            "the sum, for the worst action": in_all(jb.Constant([-1])),
        },
    )


def _hard_family(trial: Trial) -> Result:
    return trial.simulate(jb.hypercube_instance, _TunedToHorizon(), _HORIZONS, 128, record=1)


@claim("corollary-13", "Lecture, Corollary 13")
def corollary_13(trial: Trial) -> Evidence:
    """With delta = 1/T, LinUCB's mean regret is O(d sqrt(T) log T): at most Theorem 12's bound
    plus 2."""
    policies = {"LinUCB": _TunedToHorizon(), "uniform": jb.Uniform()}
    fixed = trial.simulate(_signs(), policies, _HORIZONS, 64, record=1)
    hard = trial.shared(_hard_family)

    def order(T: np.ndarray) -> np.ndarray:
        return T**0.5 * np.log(T)

    def explicit(policy: str) -> Verdict:
        return at_horizons(fixed.sel(policy=policy), lambda T: _loose_bound(T, 1 / T) + 2)

    return Evidence(
        {
            "the exponent, on the hypercube family": in_order(hard, order),
            "the bound, on the actions -1 and +1": explicit("LinUCB"),
        },
        {
            "the exponent, for uniform play": in_order(fixed.sel(policy="uniform"), order),
            "the bound, for uniform play": explicit("uniform"),
        },
        "horizon",
    )


@claim("hypercube-floor", "Lattimore and Szepesvari, section 24.1")
def hypercube_floor(trial: Trial) -> Evidence:
    """On average over the hypercube family, every learner's regret is at least
    e^-2 sigma d sqrt(T) / 8."""
    told = trial.simulate(jb.hypercube_instance, jb.BestFixed(), _HORIZONS[0], 64, record=1)
    floor = at_horizons(trial.shared(_hard_family), lambda T: np.exp(-2) / 8 * 4 * T**0.5, "lower")
    return Evidence(
        {"LinUCB": floor},
        {"a policy that is told theta": by_theorem(told)},
        "horizon",
    )
