"""The policies that papers compare with: their bounds, as this package states them."""

import numpy as np

from jaxbandits.actions.ball import Ball
from jaxbandits.actions.polytopes import Hypercube, Simplex, TopM
from jaxbandits.claims.claim import (
    Evidence,
    Trial,
    by_theorem,
    claim,
    in_order,
    regret_span,
    tested,
)
from jaxbandits.claims.hunts import OFULByGap
from jaxbandits.core import Environment, Policy
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import (
    Alternating,
    BernoulliCosts,
    RandomSigns,
    UniformCosts,
)
from jaxbandits.environments.stochastic import StochasticLinear
from jaxbandits.policies.elimination import PhasedElimination, SupLinUCB
from jaxbandits.policies.gradient import BallMirrorDescent
from jaxbandits.policies.greedy import ExploreThenCommit
from jaxbandits.policies.leaders import FTL
from jaxbandits.policies.reduction import BlockReduction
from jaxbandits.policies.references import Uniform
from jaxbandits.policies.semibandit import CombUCB1
from jaxbandits.policies.weights import AdaHedge
from jaxbandits.results.curves import finals
from jaxbandits.verdicts.verdict import Verdict

_T, _DELTA = 20_000, 0.05
_HORIZONS = [2**12, 2**14, 2**16, 2**18]


def _two_arms(gap: float, noise_std: float) -> StochasticLinear:
    return StochasticLinear(np.eye(2), [gap, 0], noise_std)


def _with_stand_in(
    trial: Trial, env: Environment, policy: Policy, other: Policy, gap: float
) -> tuple[Verdict, Verdict]:
    """The policy's theorem, and the same numbers as a claim about another policy."""
    own = by_theorem(trial.simulate(env, policy, _T, 128, record=50))
    regret = trial.simulate(env, other, _T, 128, record=50).regret
    delta = _DELTA if own.holds == "probability" else None
    return own, tested(regret, own.limit, own.holds, delta=delta, within=regret_span(regret, gap))  # type: ignore[arg-type]


@claim("commit-bound", 'After "Bandit Algorithms", Theorem 6.1')
def commit_bound(trial: Trial) -> Evidence:
    """Explore-then-commit loses at most the largest gap in each of its r n exploring rounds. On two
    orthogonal arms, each later round loses at most gap exp(-n gap^2 / (4 sigma^2)) on average."""
    result = trial.simulate(_two_arms(0.4, 1), ExploreThenCommit(20, 1e-6), 1000, 2048, record=50)

    def stated(divisor: float) -> Verdict:
        slope = 0.4 * np.exp(-20 * 0.4**2 / divisor)
        limit = 16 + slope * np.maximum(result["round"].values - 40, 0)
        return tested(result.regret, limit, "expectation", within=regret_span(result.regret, 0.4))

    return Evidence(
        {"two arms, n = 20, gap 0.4": by_theorem(result), "the same, by the formula": stated(4)},
        {"sigma^2 in place of 4 sigma^2": stated(1)},
    )


@claim("elimination-bound", 'After "Bandit Algorithms", chapter 22')
def elimination_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, phased elimination loses at most min(max_gap, 8 / 2^l) in each
    round of phase l, and nothing once that is below the least gap."""

    def told(noise_std: float) -> Verdict:
        policy = PhasedElimination(_DELTA, noise_std)
        return by_theorem(trial.simulate(_two_arms(0.5, 1), policy, _T, 256, record=50))

    return Evidence({"two arms, gap 0.5": told(1)}, {"told a tenth of the noise": told(0.1)})


@claim("gap-dependent-bound", "After Abbasi-Yadkori, Pal and Szepesvari (2011)")
def gap_dependent_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, OFUL's regret is at most
    8 r_t^2 d log(1 + t / (d lambda)) / min_gap, if 2 r_t is at least the largest gap."""
    env = StochasticLinear([[-1], [1]], [0.5])
    own, uniform = _with_stand_in(trial, env, OFULByGap(delta=_DELTA), Uniform(), 1)
    return Evidence({"the actions -1 and +1": own}, {"uniform play in its place": uniform})


@claim("stage-bound", "After Chu, Li, Reyzin and Schapire (2011)")
def stage_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, SupLinUCB loses at most min(max_gap, 8 / 2^s) in each round of
    stage s, of which there are at most 2 max(1, r^2 4^s) d log(1 + t / (d lambda))."""
    policy = SupLinUCB(0.01, _DELTA)
    own, uniform = _with_stand_in(trial, _two_arms(0.5, 0.05), policy, Uniform(), 0.5)
    return Evidence({"two arms, gap 0.5": own}, {"uniform play in its place": uniform})


@claim("adahedge-bound", "After de Rooij, van Erven, Grunwald and Koolen (2014)")
def adahedge_bound(trial: Trial) -> Evidence:
    """With no tuning, AdaHedge's mean regret is at most W (1 + sqrt(1 + t log K))."""
    signs = trial.simulate(Adversarial(Hypercube(1), RandomSigns()), AdaHedge(), 2000, 512)
    limit = 2 * (1 + np.sqrt(1 + signs["round"].values * np.log(2)))
    by_formula = tested(signs.regret, limit, "expectation", within=regret_span(signs.regret, 2))
    own, leader = _with_stand_in(
        trial, Adversarial(Simplex(2), Alternating()), AdaHedge(), FTL(), 1
    )
    return Evidence(
        {"random signs": by_formula, "alternating costs": own},
        {"FTL in its place, on alternating costs": leader},
    )


@claim("mirror-descent-bound", "Bubeck, Cesa-Bianchi and Kakade (2012)")
def mirror_descent_bound(trial: Trial) -> Evidence:
    """On the unit ball, under bandit feedback, tuned mirror descent has a mean regret of at most
    3 R sqrt(d T log T)."""
    costs = np.array([0.6, -0.8])
    env = Adversarial(Ball(2), UniformCosts(costs, costs), "bandit")
    policies = {"mirror": BallMirrorDescent(), "reduction": BlockReduction()}
    result = trial.simulate(env, policies, _HORIZONS, 64, record=1)
    mirror, reduction = (finals(result.regret.sel(policy=name)) for name in policies)

    def order(T: np.ndarray) -> np.ndarray:
        return np.sqrt(T * np.log(T))

    def stated(factor: float) -> Verdict:
        return tested(mirror.values.T, lambda T: factor * order(T), "expectation", at=_HORIZONS)

    return Evidence(
        {
            "a fixed cost vector, with d = 2": stated(3 * np.sqrt(2)),
            "the same, before tuning": by_theorem(result, policy="mirror", horizon=_HORIZONS[-1]),
            "the exponent": in_order(mirror, order),
        },
        {
            "1 in place of 3 sqrt(d)": stated(1),
            "the exponent, for the lecture's reduction": in_order(reduction, order),
        },
        "horizon",
    )


@claim("combucb1-bound", "After Kveton, Wen, Ashkan and Szepesvari (2015)")
def combucb1_bound(trial: Trial) -> Evidence:
    """On i.i.d. costs in [0, 1], with at most m ones in an action, CombUCB1's mean regret is at
    most sqrt(24 m d t log t) + m sqrt(t log(d + 1) / 2) + (1 + pi^2 / 3) d m."""
    env = Adversarial(TopM(4, 2), BernoulliCosts([0.1, 0.1, 0.9, 0.9]), "semi")
    own, uniform = _with_stand_in(trial, env, CombUCB1(), Uniform(), 2)
    return Evidence({"two of four coins": own}, {"uniform play in its place": uniform})
