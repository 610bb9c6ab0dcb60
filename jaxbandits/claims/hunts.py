"""For each claim that has one, a family of instances that `jaxbandits verify --search` hunts in."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.actions.ball import Ball
from jaxbandits.actions.polytopes import Hypercube, Simplex, TopM
from jaxbandits.core import Policy
from jaxbandits.core.problem import FeedbackKind
from jaxbandits.engine.play.diagnostics import Step
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.sweep.grid import Range
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import BernoulliCosts
from jaxbandits.environments.dynamical import DynamicalLinear
from jaxbandits.environments.stochastic import StochasticLinear
from jaxbandits.policies.dynlinucb import DynLinUCB
from jaxbandits.policies.elimination import PhasedElimination, SupLinUCB
from jaxbandits.policies.gradient import BallMirrorDescent
from jaxbandits.policies.greedy import ExploreThenCommit
from jaxbandits.policies.leaders import FPL, BeTheLeader, PerturbedBeTheLeader
from jaxbandits.policies.linucb import OFUL, LinUCB
from jaxbandits.policies.reduction import BlockReduction
from jaxbandits.policies.semibandit import CombUCB1
from jaxbandits.policies.weights import AdaHedge
from jaxbandits.search.found import WorstCase
from jaxbandits.search.worst_case import worst_case
from jaxbandits.theory.stochastic_bounds import by_gap
from jaxbandits.theory.theorems import theorem

_ROWS = 32


class OFULByGap(OFUL):
    """OFUL with its gap-dependent theorem alone, so that this one is tested and searched."""


theorem(OFULByGap, StochasticLinear)(by_gap)


class Hunt(NamedTuple):
    family: str  # in words
    search: Callable[..., WorstCase]  # given the seed and the level


def _hunt(words: str, family: Callable, policy: Policy, **options: object) -> Hunt:
    options = {"bound": "theorem", "progress": False} | options
    return Hunt(words, functools.partial(worst_case, family, policy, **options))  # type: ignore[arg-type]


def _on_signs(policy: Policy, feedback: FeedbackKind = "full", **options: object) -> Hunt:
    def table(costs: Array) -> Adversarial:
        return Adversarial(Hypercube(1), costs[:, None], feedback)

    words = f"every table of {_ROWS} costs in [-1, 1], on the actions -1 and +1"
    over = {"costs": Range(-1, 1, (_ROWS,))}
    return _hunt(words, table, policy, over=over, horizon=_ROWS, **options)


def _on_arms(policy: Policy | None = None, **options: object) -> Hunt:
    def four_arms(arms: Array, theta: Array, noise_std: float) -> StochasticLinear:
        return StochasticLinear(arms, theta, noise_std)

    over = {"arms": Range(-1, 1, (4, 2)), "theta": Range(-1, 1, (2,)), "noise_std": Range(0, 1)}
    words = "four arms and theta in [-1, 1]^2, with any noise up to 1"
    policy = policy or LinUCB(delta=0.05)
    return _hunt(words, four_arms, policy, over=over, horizon=500, **options)


def _on_wide_gaps(policy: Policy) -> Hunt:
    """Instances in which two fixed arms keep the largest gap at 2 or more.

    These bounds never exceed t times the largest gap, which holds for any policy. A search that
    was free to shrink every gap would end where that trivial bound applies, and test nothing.
    """

    def four_arms(arms: Array, slope: float, noise_std: float) -> StochasticLinear:
        ends = jnp.array([[1.0, 0], [-1, 0]])
        return StochasticLinear(jnp.vstack([ends, arms]), jnp.array([1, slope]), noise_std)

    over = {"arms": Range(-1, 1, (2, 2)), "slope": Range(-1, 1), "noise_std": Range(0, 0.1)}
    words = "the arms (1, 0), (-1, 0) and any two in [-1, 1]^2, theta = (1, x), and noise up to 0.1"
    return _hunt(words, four_arms, policy, over=over, horizon=2000, rounds=[2000])


def _on_systems(**options: object) -> Hunt:
    def system(A: Array, B: Array, omega: Array, theta: Array, noise: Array) -> DynamicalLinear:
        stds = {"noise_std": noise, "state_noise_std": noise}
        return DynamicalLinear(np.eye(2), A=A, B=B, omega=omega, theta=theta, **stds)  # type: ignore[arg-type]

    matrix, vector = Range(-1, 1, (2, 2)), Range(-1, 1, (2,))
    over = {"A": matrix, "B": matrix, "omega": vector, "theta": vector, "noise": Range(0, 0.5)}
    words = "stable systems of two states and two arms, with entries in [-1, 1]"
    return _hunt(words, system, DynLinUCB(extra_hold=1), over=over, horizon=5000, **options)


def _share_of_lemma_11(step: Step) -> Array:
    """The lemma holds term by term: min(1, w) <= 2 log(1 + w)."""
    w = step.action.vector @ step.state.data.inverse @ step.action.vector
    return jnp.where(w > 0, jnp.minimum(1, w) / (2 * jnp.log1p(w)), 0)


HUNTS = {
    "theorem-1": _on_signs(FPL(0.25)),
    "corollary-2": _on_signs(FPL(), rounds=[_ROWS]),
    "theorem-3": _hunt(
        "every table of 16 costs in [-1, 1], on three arms",
        lambda costs: Adversarial(Simplex(3), costs),
        BeTheLeader(),
        over={"costs": Range(-1, 1, (16, 3))},
        horizon=16,
    ),
    "corollary-5": _on_signs(PerturbedBeTheLeader(0.25)),
    "theorem-8": _on_signs(BlockReduction(FPL(0.5), 4), "bandit"),
    "confidence-set": _on_arms(variable="distance"),
    "lemma-11": _on_arms(
        probes={"share": Probe(_share_of_lemma_11, "max")},
        variable="share",
        bound=lambda t: 1,
        holds="always",
    ),
    "determinant-bound": _on_arms(variable="log_det"),
    "theorem-12": _on_arms(),
    "dynamical-radius": _on_systems(variable="distance"),
    "dynlinucb-regret": _on_systems(variable="steady_state_regret"),
    "commit-bound": _on_arms(ExploreThenCommit(10), rounds=[50, 100, 200, 500]),
    "elimination-bound": _on_wide_gaps(PhasedElimination(0.05)),
    "gap-dependent-bound": _on_arms(OFULByGap(delta=0.05)),
    "stage-bound": _on_wide_gaps(SupLinUCB(0.01, 0.05)),
    "adahedge-bound": _on_signs(AdaHedge()),
    "mirror-descent-bound": _hunt(
        f"every table of {_ROWS} costs in [-1, 1]^2, on the unit ball",
        lambda costs: Adversarial(Ball(2), costs, "bandit"),
        BallMirrorDescent(),
        over={"costs": Range(-1, 1, (_ROWS, 2))},
        horizon=_ROWS,
    ),
    "combucb1-bound": _hunt(
        "two of four coins, with any biases",
        lambda means: Adversarial(TopM(4, 2), BernoulliCosts(means), "semi"),
        CombUCB1(),
        over={"means": Range(0, 1, (4,))},
        horizon=2000,
    ),
}
