"""Regret bounds for the adversarial setting. Each holds for any step size, tuned or not.

They use the true constants, not those declared to the learner: R bounds a round's cost, s the
1-norm of a cost vector, W the gap between two actions' costs, and D the actions' 1-norm diameter.
"""

import dataclasses
from collections import defaultdict

import numpy as np

from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.policies.gradient import OGD, BallMirrorDescent, ExponentiatedGradient
from jaxbandits.policies.leaders import (
    FPL,
    BeTheLeader,
    LazyLeader,
    MultiplicativeFPL,
    PerturbedBeTheLeader,
)
from jaxbandits.policies.reduction import BlockReduction
from jaxbandits.policies.semibandit import CombUCB1, ResamplingFPL
from jaxbandits.policies.weights import AdaHedge, Exp2, Exp3, Hedge
from jaxbandits.theory.bound import BOOK, LECTURE, Bound, Formula, Holds, Preconditions, at_least
from jaxbandits.theory.case import Case, Record, stored_name
from jaxbandits.theory.theorems import theorem

_MEAN: Holds = "expectation"
_SURE: Holds = "always"
_SOURCES = {
    "Theorem 1": (LECTURE, "eta R s t + D / eta"),
    "Theorem 3": (LECTURE, "0"),
    "Corollary 5": (LECTURE, "D / eta"),
    "Theorem 8 (repaired)": (f"after {LECTURE}", "B (eta What s N / 2 + D / eta) + r N W"),
    "FPL* bound": ("Kalai and Vempala (2005)", "epsilon R t + 2 D (1 + log d) / eta"),
    "Hedge bound": ("Cesa-Bianchi and Lugosi (2006)", "log K / eta + eta W^2 t / 8"),
    "AdaHedge bound": (
        "after de Rooij, van Erven, Grunwald and Koolen (2014)",
        "W (1 + sqrt(1 + t log K))",
    ),
    "Mirror descent bound": (
        "Bubeck, Cesa-Bianchi and Kakade (2012)",
        "R (log(1 / gamma) / eta + (gamma + eta d) t)",
    ),
    "CombUCB1 bound": (
        "after Kveton, Wen, Ashkan and Szepesvari (2015)",
        "range (sqrt(24 m d t log t) + m sqrt(t log(d + 1) / 2)) + (1 + pi^2 / 3) d W",
    ),
    "OGD bound": ("Zinkevich (2003)", "U^2 / (2 eta) + eta G^2 t / 2"),
    "Exp3 bound": (BOOK, "range (log K / eta + eta K t / 2)"),
    "Exp2 bound": (BOOK, "R (log K / eta + (2 gamma + eta r) t)"),
    "Resampling bound": (
        "Neu and Bartok (2016)",
        "scale (m (log(d / m) + 1) / eta + 2 eta m d t + d t / (e J))",
    ),
}


def _truth(case: Case) -> Record:
    """The true constants. Those of costs with no declared range are NaN, which fails any test."""
    return defaultdict(lambda: np.nan, case.truth)


def _bound(
    case: Case,
    name: str,
    holds: Holds,
    formula: Formula,
    more: Preconditions | None = None,
    is_afresh: bool = False,
) -> Bound:
    """A sure bound holds against any adversary, and so does that of a policy which `is_afresh`.

    Such a policy draws each action anew, from a law that depends on the past costs alone. Its mean
    cost, given the past, is then that of the law, whose regret is bounded on every sequence of
    costs (Cesa-Bianchi and Lugosi, Lemma 4.1). An adaptive adversary can learn a draw that is
    kept. And with less than full feedback, the proofs compare only with an action fixed beforehand.
    """
    preconditions = {"a declared range for the costs": "cost" in case.truth}
    if holds == _MEAN and not is_afresh:
        preconditions["an oblivious adversary"] = case.truth["oblivious"]
    return Bound(name, *_SOURCES[name], holds, formula, {**preconditions, **(more or {})})


@theorem(BeTheLeader, Adversarial)
def _be_the_leader(case: Case) -> Bound:
    return Bound("Theorem 3", *_SOURCES["Theorem 3"], _SURE, np.zeros_like)


@theorem(FPL, Adversarial)
@theorem(LazyLeader, Adversarial)
def _perturbed_leader(case: Case) -> Bound:
    """eta R s t + D / eta. At the default eta and t = T it is Corollary 2's 2 sqrt(R s D T).

    The lecture asks for eta <= 1, but its proof does not use that.
    """
    eta, truth = case.tuned["eta"], _truth(case)
    slope = eta * truth["cost"] * truth["cost_l1"]
    start, redraws = truth["diameter"] / eta, case.policy["arguments"]["redraw"]
    return _bound(case, "Theorem 1", _MEAN, lambda t: slope * t + start, is_afresh=redraws)


@theorem(PerturbedBeTheLeader, Adversarial)
def _perturbed_be_the_leader(case: Case) -> Bound:
    ceiling = case.truth["diameter"] / case.tuned["eta"]
    redraws = case.policy["arguments"]["redraw"]
    holds = _MEAN if redraws else _SURE
    return Bound("Corollary 5", *_SOURCES["Corollary 5"], holds, lambda t: ceiling + 0 * t)


@theorem(MultiplicativeFPL, Adversarial)
def _multiplicative(case: Case) -> Bound:
    """Kalai and Vempala's Theorem 1.1(b), with R t for the best action's cost."""
    truth, eta = _truth(case), case.tuned["eta"]
    epsilon = 2 * eta * truth["cost_l1"]
    penalty = 2 * truth["diameter"] * (1 + np.log(case.declared["dim"])) / eta
    more = {
        "epsilon <= 1": at_least(1, epsilon),
        "no negative action or cost": truth["nonnegative_actions"] & (truth["cost_entry_low"] >= 0),
    }
    slope = epsilon * truth["cost"]
    return _bound(case, "FPL* bound", _MEAN, lambda t: slope * t + penalty, more, is_afresh=True)


def _weights(case: Case, count: int) -> Formula:
    eta, gap = case.tuned["eta"], _truth(case)["max_gap"]
    return lambda t: np.log(count) / eta + eta * gap**2 * t / 8


@theorem(Hedge, Adversarial)
def _hedge(case: Case) -> Bound:
    return _bound(case, "Hedge bound", _MEAN, _weights(case, case.tuned["arms"]), is_afresh=True)


@theorem(AdaHedge, Adversarial)
def _adahedge(case: Case) -> Bound:
    """The weights' regret is at most 2 Delta. A round adds at most min(W, eta W^2 / 8) to Delta, by
    Hoeffding's lemma, and so Delta^2 <= t W^2 log K / 4 + W Delta.
    """
    gap, log_count = _truth(case)["max_gap"], np.log(max(case.tuned["arms"], 2))
    return _bound(
        case,
        "AdaHedge bound",
        _MEAN,
        lambda t: gap * (1 + np.sqrt(1 + t * log_count)),
        is_afresh=True,
    )


@theorem(ExponentiatedGradient, Adversarial)
def _exponentiated_gradient(case: Case) -> Bound | None:
    if case.policy["arguments"]["optimizer"] is not None:
        return None
    return _bound(case, "Hedge bound", _SURE, _weights(case, case.declared["dim"]))


@theorem(OGD, Adversarial)
def _gradient_descent(case: Case) -> Bound | None:
    """The start is the projection of 0, so no action is farther from it than U."""
    if case.policy["arguments"]["optimizer"] is not None:
        return None
    eta, truth = case.tuned["eta"], _truth(case)
    start, slope = truth["max_norm"] ** 2 / (2 * eta), eta * truth["cost_l2"] ** 2 / 2
    return _bound(case, "OGD bound", _SURE, lambda t: start + slope * t)


@theorem(Exp3, Adversarial)
def _exp3(case: Case) -> Bound:
    tuned, truth = case.tuned, _truth(case)
    eta, arms, low, high = (tuned[n] for n in ("eta", "arms", "reward_low", "reward_high"))
    covered = at_least(-low, truth["cost_high"]) & at_least(high, -truth["cost_low"])
    return _bound(
        case,
        "Exp3 bound",
        _MEAN,
        lambda t: (high - low) * (np.log(arms) / eta + eta * arms * t / 2),
        more={"reward_range to cover the rewards": covered},
    )


@theorem(Exp2, Adversarial)
def _exp2(case: Case) -> Bound:
    """Theorem 27.1 of Lattimore and Szepesvari, before its tuning."""
    tuned = case.tuned
    eta, gamma, scale = tuned["eta"], tuned["gamma"], tuned["scale"]
    more = {
        "gamma >= eta * leverage": at_least(gamma, eta * tuned["leverage"]),
        "reward_range to cover the rewards": at_least(scale, _truth(case)["cost"]),
    }
    start, slope = np.log(tuned["arms"]) / eta, 2 * gamma + eta * tuned["rank"]
    return _bound(case, "Exp2 bound", _MEAN, lambda t: scale * (start + slope * t), more=more)


@theorem(BallMirrorDescent, Adversarial)
def _mirror_descent(case: Case) -> Bound:
    """Shrinking the ball costs gamma a round, and the regulariser's range is below log(1 / gamma).
    If eta d <= 1/2, a step's divergence is at most eta^2 (1 - |x|) |estimate|^2, whose mean is at
    most eta^2 d.
    """
    eta, gamma, scale = (case.tuned[name] for name in ("eta", "gamma", "scale"))
    dim = case.declared["dim"]
    more = {
        "eta d <= 1/2": at_least(0.5, eta * dim),
        "reward_range to cover the rewards": at_least(scale, _truth(case)["cost"]),
    }
    start, slope = -np.log(gamma) / eta, gamma + eta * dim
    return _bound(case, "Mirror descent bound", _MEAN, lambda t: scale * (start + slope * t), more)


@theorem(CombUCB1, Adversarial)
def _combinatorial_ucb(case: Case) -> Bound:
    """While every bonus covers its error, a round's mean gap is at most twice its action's bonuses,
    which sum to the first term; m is the most ones in an action. The opening takes at most d
    rounds, and a bonus fails in d pi^2 / 3 rounds on average. The second term is the luck of the
    best action in hindsight, to which this regret compares, over the best on average.
    """
    truth, d = _truth(case), case.declared["dim"]
    m, spread = truth["max_norm"] ** 2, truth["cost_entry_high"] - truth["cost_entry_low"]

    def formula(t: np.ndarray) -> np.ndarray:
        learning, luck = np.sqrt(24 * m * d * t * np.log(t)), m * np.sqrt(t * np.log(d + 1) / 2)
        return spread * (learning + luck) + (1 + np.pi**2 / 3) * d * truth["max_gap"]

    more = {"UniformCosts, BernoulliCosts or RandomSigns": case.truth["iid"]}
    bound = _bound(case, "CombUCB1 bound", _MEAN, formula, more)
    return dataclasses.replace(bound, for_horizon=formula)


@theorem(ResamplingFPL, Adversarial)
def _resampling(case: Case) -> Bound:
    """Theorem 1 of Neu and Bartok (2016)."""
    tuned, d = case.tuned, case.declared["dim"]
    eta, m = tuned["eta"], tuned["most_ones"]
    start = m * (np.log(d / m) + 1) / eta
    slope = 2 * eta * m * d + d / (np.e * tuned["resamples"])
    return _bound(case, "Resampling bound", _MEAN, lambda t: tuned["scale"] * (start + slope * t))


@theorem(BlockReduction, Adversarial)
def _reduction(case: Case) -> Bound | None:
    """Theorem 8, which is false as printed, repaired: B (eta What s N / 2 + D / eta) + r N W.

    N counts the blocks begun. What (W hat), s and D are those of the estimates in the learner's
    coordinates: an estimate mixes rounds, so it does not inherit the costs' bounds.
    """
    if case.policy["arguments"]["learner"]["type"] not in map(stored_name, (FPL, LazyLeader)):
        return None
    tuned, truth = defaultdict(lambda: np.nan, case.tuned), _truth(case)
    block, eta = tuned["block"], tuned["learner_eta"]

    def formula(t: np.ndarray) -> np.ndarray:
        blocks = np.ceil(t / block)
        drift = eta * tuned["estimate_gap"] * tuned["estimate_l1"] * blocks / 2
        exploring = tuned["rank"] * blocks * truth["max_gap"]
        return block * (drift + tuned["estimate_diameter"] / eta) + exploring

    covered = [
        at_least(sign * case.declared.get(name, np.nan), sign * truth[name])
        for name, sign in (("cost_low", -1), ("cost_high", 1), ("cost_l1", 1))
    ]
    more = {"declared bounds to cover the costs": all(map(np.all, covered))}
    return _bound(case, "Theorem 8 (repaired)", _MEAN, formula, more=more)
