"""The policies that papers compare with: their bounds, as this package states them."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

import jaxbandits as jb
from jaxbandits import Verdict
from jaxbandits.claims.adversarial import over_cost_tables
from jaxbandits.claims.claim import (
    TABLE_ROWS,
    Evidence,
    Search,
    Trial,
    at_horizons,
    by_theorem,
    claim,
    in_order,
    search_in,
    settled,
)
from jaxbandits.claims.stochastic import over_four_arms
from jaxbandits.core.annotations import ArrayInput
from jaxbandits.theory.stochastic_bounds import by_gap

_T, _DELTA = 20_000, 0.05
_HORIZONS = [2**12, 2**14, 2**16, 2**18]


def _two_arms(gap: float, noise_std: float) -> jb.StochasticLinear:
    return jb.StochasticLinear(np.eye(2), [gap, 0], noise_std)


def _with_stand_in(
    trial: Trial, env: jb.Environment, policy: jb.Policy, other: jb.Policy
) -> tuple[Verdict, Verdict]:
    """The policy's theorem, and the same numbers as a claim about another policy."""
    own = by_theorem(trial.simulate(env, policy, _T, 128, record=50))
    assert own.bound is not None
    return own, settled(trial.simulate(env, other, _T, 128, record=50), own.bound, None)


class _OFULByGap(jb.OFUL):
    """OFUL with its gap-dependent theorem alone, so that this one is tested and searched."""


jb.theorem(_OFULByGap, jb.StochasticLinear)(by_gap)


def _over_wide_gaps(policy: jb.Policy) -> Search:
    """Instances in which two fixed arms keep the largest gap at 2 or more.

    These bounds never exceed t times the largest gap, which holds for any policy. A search that
    was free to shrink every gap would end where that trivial bound applies, and test nothing.
    """

    def four_arms(arms: Array, slope: float, noise_std: float) -> jb.StochasticLinear:
        ends = jnp.array([[1.0, 0], [-1, 0]])
        return jb.StochasticLinear(jnp.vstack([ends, arms]), jnp.array([1, slope]), noise_std)

    over = {
        "arms": jb.Range(-1, 1, (2, 2)),
        "slope": jb.Range(-1, 1),
        "noise_std": jb.Range(0, 0.1),
    }
    words = "the arms (1, 0), (-1, 0) and any two in [-1, 1]^2, theta = (1, x), and noise up to 0.1"
    return search_in(words, four_arms, policy, over=over, horizon=2000, rounds=[2000])


@claim(
    "commit-bound",
    'After "Bandit Algorithms", Theorem 6.1',
    over_four_arms(jb.ExploreThenCommit(10), rounds=[50, 100, 200, 500]),
)
def commit_bound(trial: Trial) -> Evidence:
    """Explore-then-commit loses at most the largest gap in each of its r n exploring rounds. On two
    orthogonal arms, each later round loses at most gap exp(-n gap^2 / (4 sigma^2)) on average."""
    policy = jb.ExploreThenCommit(20, 1e-6)
    result = trial.simulate(_two_arms(0.4, 1), policy, 1000, 2048, record=50)

    def stated(divisor: float) -> Verdict:
        slope = 0.4 * np.exp(-20 * 0.4**2 / divisor)
        return settled(result, lambda t: 16 + slope * np.maximum(t - 40, 0), "expectation")

    return Evidence(
        {"two arms, n = 20, gap 0.4": by_theorem(result), "the same, by the formula": stated(4)},
        {"sigma^2 in place of 4 sigma^2": stated(1)},
    )


@claim(
    "elimination-bound",
    'After "Bandit Algorithms", chapter 22',
    _over_wide_gaps(jb.PhasedElimination(0.05)),
)
def elimination_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, phased elimination loses at most min(max_gap, 8 / 2^l) in each
    round of phase l, and nothing once that is below the least gap."""

    def assuming(noise_std: float) -> Verdict:
        policy = jb.PhasedElimination(_DELTA, noise_std)
        return by_theorem(trial.simulate(_two_arms(0.5, 1), policy, _T, 256, record=50))

    right, too_low = assuming(1), assuming(0.1)
    return Evidence({"two arms, gap 0.5": right}, {"told a tenth of the noise": too_low})


@claim(
    "gap-dependent-bound",
    "After Abbasi-Yadkori, Pal and Szepesvari (2011)",
    over_four_arms(_OFULByGap(delta=0.05)),
)
def gap_dependent_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, OFUL's regret is at most
    8 r_t^2 d log(1 + t / (d lambda)) / min_gap, if 2 r_t is at least the largest gap."""
    env = jb.StochasticLinear([[-1], [1]], [0.5])
    own, uniform = _with_stand_in(trial, env, _OFULByGap(delta=_DELTA), jb.Uniform())
    return Evidence({"the actions -1 and +1": own}, {"uniform play in its place": uniform})


@claim(
    "stage-bound",
    "After Chu, Li, Reyzin and Schapire (2011)",
    _over_wide_gaps(jb.SupLinUCB(0.01, 0.05)),
)
def stage_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, SupLinUCB loses at most min(max_gap, 8 / 2^s) in each round of
    stage s, of which there are at most 2 max(1, r^2 4^s) d log(1 + t / (d lambda))."""
    policy = jb.SupLinUCB(0.01, _DELTA)
    own, uniform = _with_stand_in(trial, _two_arms(0.5, 0.05), policy, jb.Uniform())
    return Evidence({"two arms, gap 0.5": own}, {"uniform play in its place": uniform})


@claim(
    "adahedge-bound",
    "After de Rooij, van Erven, Grunwald and Koolen (2014)",
    over_cost_tables(jb.AdaHedge()),
)
def adahedge_bound(trial: Trial) -> Evidence:
    """With no tuning, AdaHedge's mean regret is at most W (1 + sqrt(1 + t log K))."""
    env = jb.Adversarial(jb.Hypercube(1), jb.RandomSigns())
    signs = trial.simulate(env, jb.AdaHedge(), 2000, 512)
    by_formula = settled(signs, lambda t: 2 * (1 + np.sqrt(1 + t * np.log(2))), "expectation")
    env = jb.Adversarial(jb.Simplex(2), jb.Alternating())
    own, leader = _with_stand_in(trial, env, jb.AdaHedge(), jb.FTL())
    return Evidence(
        {"random signs": by_formula, "alternating costs": own},
        {"FTL in its place, on alternating costs": leader},
    )


@claim(
    "mirror-descent-bound",
    "Bubeck, Cesa-Bianchi and Kakade (2012)",
    search_in(
        f"every table of {TABLE_ROWS} costs in [-1, 1]^2, on the unit ball",
        lambda costs: jb.Adversarial(jb.Ball(2), costs, "bandit"),
        jb.BallMirrorDescent(),
        over={"costs": jb.Range(-1, 1, (TABLE_ROWS, 2))},
        horizon=TABLE_ROWS,
    ),
)
def mirror_descent_bound(trial: Trial) -> Evidence:
    """On the unit ball, under bandit feedback, tuned mirror descent has a mean regret of at most
    3 R sqrt(d T log T)."""
    costs = np.array([0.6, -0.8])
    env = jb.Adversarial(jb.Ball(2), jb.UniformCosts(costs, costs), "bandit")
    policies = {"mirror": jb.BallMirrorDescent(), "reduction": jb.BlockReduction()}
    result = trial.simulate(env, policies, _HORIZONS, 64, record=1)
    mirror, reduction = (result.sel(policy=name) for name in policies)

    def order(T: np.ndarray) -> np.ndarray:
        return np.sqrt(T * np.log(T))

    def stated(factor: float) -> Verdict:
        return at_horizons(mirror, lambda T: factor * order(T))

    return Evidence(
        {
            "a fixed cost vector, with d = 2": stated(3 * np.sqrt(2)),
            "the same, before tuning": by_theorem(mirror.sel(horizon=_HORIZONS[-1])),
            "the exponent": in_order(mirror, order),
        },
        {
            "1 in place of 3 sqrt(d)": stated(1),
            "the exponent, for the lecture's reduction": in_order(reduction, order),
        },
        "horizon",
    )


@claim(
    "combucb1-bound",
    "After Kveton, Wen, Ashkan and Szepesvari (2015)",
    search_in(
        "two of four coins, with any biases",
        lambda means: jb.Adversarial(jb.TopM(4, 2), jb.BernoulliCosts(means), "semi"),
        jb.CombUCB1(),
        over={"means": jb.Range(0, 1, (4,))},
        horizon=2000,
    ),
)
def combucb1_bound(trial: Trial) -> Evidence:
    """On i.i.d. costs in [0, 1], with at most m ones in an action, CombUCB1's mean regret is at
    most sqrt(24 m d t log t) + m sqrt(t log(d + 1) / 2) + (1 + pi^2 / 3) d m."""
    env = jb.Adversarial(jb.TopM(4, 2), jb.BernoulliCosts([0.1, 0.1, 0.9, 0.9]), "semi")
    own, uniform = _with_stand_in(trial, env, jb.CombUCB1(), jb.Uniform())
    return Evidence({"two of four coins": own}, {"uniform play in its place": uniform})


class _Unweighted(jb.CWOFUL):
    """CW-OFUL's radius around an estimate that gives every reward the weight 1."""

    update = jb.OFUL.update


def _lowered(amounts: Array, action: jb.Action, reward: Array, t: Array) -> Array:
    return reward - amounts @ action.vector


def _attacked(theta: ArrayInput, amounts: ArrayInput, budget: float) -> jb.Corrupted:
    """Two unit arms, from whose rewards the attacker takes `amounts` while it can."""
    honest = jb.StochasticLinear(np.eye(2), theta, 0.1, theta_bound=1)
    return jb.Corrupted(honest, Partial(_lowered, jnp.asarray(amounts, float)), budget)


@claim(
    "corruption-bound",
    "after He, Zhou, Zhang and Gu (2022)",
    search_in(
        "two unit arms, theta in [-0.7, 0.7]^2, and an attack that shifts each by up to 5",
        functools.partial(_attacked, budget=20),
        jb.CWOFUL(delta=_DELTA),
        over={"theta": jb.Range(-0.7, 0.7, (2,)), "amounts": jb.Range(-5, 5, (2,))},
        horizon=500,
        variable="distance",
    ),
)
def corruption_bound(trial: Trial) -> Evidence:
    """With probability 1 - delta, under any attack within the budget, CW-OFUL's estimate is within
    beta of theta in every round, and its regret is at most max(gap, 2 beta) sqrt(t P) +
    max(gap, 2 beta / alpha) P, where P = 2 d log(1 + t U^2 / (d lambda))."""
    env = _attacked([0.8, 0.3], [2, 0], 20)
    weighted, plain = (
        trial.simulate(env, policy(delta=_DELTA), _T, 128, record=50, trace="distance")
        for policy in (jb.CWOFUL, _Unweighted)
    )
    regret, coverage = by_theorem(weighted), by_theorem(weighted, "distance")
    assert regret.bound is not None and coverage.bound is not None
    oful = trial.simulate(env, jb.OFUL(delta=_DELTA), _T, 128, record=50)
    return Evidence(
        {"the estimate, under an attack on the best arm": coverage, "the regret": regret},
        {
            "the estimate, with no weights": settled(
                plain, coverage.bound, None, variable="distance"
            ),
            "the regret, for OFUL": settled(oful, regret.bound, None),
        },
    )
