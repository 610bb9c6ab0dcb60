"""Section 3 of the lecture: from full information to bandit feedback."""

import itertools
import math
from collections.abc import Iterable

import jax
import numpy as np

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.actions.polytopes import Hypercube
from jaxbandits.actions.spanner import barycentric_spanner
from jaxbandits.claims.claim import (
    Evidence,
    Trial,
    by_theorem,
    claim,
    in_order,
    regret_span,
    tested,
)
from jaxbandits.core import Problem
from jaxbandits.core.annotations import ArrayInput, Key
from jaxbandits.engine.sweep.grid import grid
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import UniformCosts, Zigzag
from jaxbandits.policies.leaders import FPL
from jaxbandits.policies.reduction import BlockReduction, ReductionState
from jaxbandits.results.curves import finals
from jaxbandits.results.result import Result
from jaxbandits.verdicts.verdict import Verdict

_RANK = 6


class _ShowsEstimate(BlockReduction):
    def metrics(self, state: ReductionState) -> dict[str, jax.Array]:
        return {f"estimate {i}": -reward for i, reward in enumerate(state.estimate)}


class _FixedSlots(_ShowsEstimate):
    def draw(self, problem: Problem, key: Key) -> jax.Array:
        return jax.random.key(0, impl="threefry2x32")


def _constant_costs() -> Adversarial:
    return Adversarial(Hypercube(1), UniformCosts(1, 1), "bandit")


@claim("block-estimate", "Lecture, Algorithm 4")
def block_estimate(trial: Trial) -> Evidence:
    """With distinct and uniformly random slots, the estimate's mean is the block's average cost."""
    costs = np.linspace([0.1, 1], [1, 0.2], 6) ** 2
    policies = {"random": _ShowsEstimate(block=6), "fixed": _FixedSlots(block=6)}
    data = trial.simulate(Adversarial(Hypercube(2), costs, "bandit"), policies, 6, 8192, record=1)

    def unbiased(slots: str) -> Verdict:
        estimates = np.hstack([data[f"estimate {i}"].sel(policy=slots) for i in range(2)])
        mean = costs.mean(axis=0)
        return tested(estimates, mean, "expectation", "equal", at=[1.0, 2.0], within=(0, 1))

    controls = {"fixed slots": unbiased("fixed")}
    return Evidence({"a block of 6": unbiased("random")}, controls, "coordinate")


@claim("theorem-8", "Lecture, Theorem 8, repaired")
def theorem_8(trial: Trial) -> Evidence:
    """With N = T / B blocks, the reduction's mean regret is at most B (eta What s N / 2 + D / eta)
    + d N W, where W is the range of the costs and What that of the estimates. As printed, with
    sqrt(B R s D T) + d R T / B, it is false."""
    env = Adversarial(Hypercube(1), Zigzag(10, 1000), "bandit")
    zigzag = trial.simulate(env, BlockReduction(FPL(0.1), 1000), 200_000, 256, record=20)
    constant = trial.simulate(_constant_costs(), BlockReduction(block=2), 10_000, 256, record=20)

    def as_printed(result: Result, block: int) -> Verdict:
        T, span = result.cases[0].horizon, regret_span(result.regret, 2)
        return tested(result.regret, (2 * block * T) ** 0.5 + T / block, "expectation", within=span)

    return Evidence(
        {"the block zigzag": by_theorem(zigzag), "a constant cost, B = 2": by_theorem(constant)},
        {
            "as printed, on the block zigzag": as_printed(zigzag, 1000),
            "as printed, on a constant cost": as_printed(constant, 2),
        },
    )


@claim("block-rate", "Lecture, after Theorem 8")
def block_rate(trial: Trial) -> Evidence:
    """With B tuned to T, the mean regret is at most 3 (d W What s D / 2)^(1/3) T^(2/3)."""
    horizons = [2**11, 2**13, 2**15, 2**17]
    blocks = grid(BlockReduction, block={"tuned": None, "constant": 4})
    # On a constant cost all runs would agree, which cannot settle a claim about their mean.
    env = Adversarial(Hypercube(1), UniformCosts(0.9, 1), "bandit")
    ends = finals(trial.simulate(env, blocks, horizons, 64, record=1).regret)

    def verdicts(block: str, name: str) -> dict[str, Verdict]:
        regret, limit = ends.sel(block=block), lambda T: 3 * 4 ** (1 / 3) * T ** (2 / 3)
        return {
            f"{name}: the bound": tested(regret.values.T, limit, "expectation", at=horizons),
            f"{name}: the exponent": in_order(regret, limit),
        }

    return Evidence(verdicts("tuned", "costs near 1"), verdicts("constant", "B = 4"), "horizon")


def _random_sets(trial: Trial) -> np.ndarray:
    rng, count = trial.rng(), trial.runs(32)
    return rng.normal(size=(count, 40, _RANK)) * rng.lognormal(size=(count, 40, 1))


def _coefficients(sets: Iterable[ArrayInput], bases: Iterable[ArrayInput], c: float) -> Verdict:
    """Test that each action's largest coefficient in its set's basis is at most c."""
    pairs = zip(sets, bases, strict=True)
    sizes = [np.abs(np.linalg.solve(np.transpose(b), np.transpose(x))) for x, b in pairs]
    largest = np.sort(np.max(sizes, axis=1), axis=1)
    return tested(largest, c, "always", at=np.arange(1.0, largest.shape[1] + 1))


def _search(arms: np.ndarray, c: float, signs: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """Awerbuch and Kleinberg's search as they give it, and the oracle calls that it makes."""
    basis, calls = np.eye(_RANK), 0

    def best_for(row: int) -> tuple[np.ndarray, float]:
        nonlocal calls
        calls, gains = calls + len(signs), arms @ np.linalg.inv(basis)[:, row]
        arm = max((int((sign * gains).argmax()) for sign in signs), key=lambda i: abs(gains[i]))
        return arms[arm], abs(gains[arm])

    for row in range(_RANK):
        basis[row] = best_for(row)[0]
    unchanged, rows = 0, itertools.cycle(range(_RANK))
    while unchanged < _RANK:
        arm, gain = best_for(row := next(rows))
        basis[row], unchanged = (arm, 0) if gain > c else (basis[row], unchanged + 1)
    return basis, calls


@claim("lemma-10", "Lecture, Definition 9 and Lemma 10")
def lemma_10(trial: Trial) -> Evidence:
    """A basis of largest |det| writes every action with coefficients in [-1, 1]."""
    sets = _random_sets(trial)
    exact = _coefficients(sets, [barycentric_spanner(FiniteSet(x), c=1) for x in sets], 1)
    arms = np.array([[1, 0], [1, 0.01], [0, 1]])
    thin = _coefficients([arms], [arms[:2]], 1)
    controls = {"the basis (1, 0), (1, 0.01), where (0, 1) is an action": thin}
    return Evidence({"random sets, where no swap raises |det|": exact}, controls, "action")


@claim("spanner-search", "Lecture, after Lemma 10")
def spanner_search(trial: Trial) -> Evidence:
    """A basis with coefficients in [-C, C] is found within 2 d (2 + floor(d log d / (2 log C)))
    oracle calls. Here C = 2."""
    sets = _random_sets(trial)
    bases, calls = zip(*(_search(x, 2, (1, -1)) for x in sets), strict=True)
    most = 2 * _RANK * (2 + math.floor(_RANK / 2 * math.log2(_RANK)))
    built_in = [barycentric_spanner(FiniteSet(x)) for x in sets]
    one_sign = _coefficients(sets, [_search(x, 2, (1,))[0] for x in sets], 2)
    return Evidence(
        {
            "coefficients, on random sets": _coefficients(sets, bases, 2),
            "those of barycentric_spanner": _coefficients(sets, built_in, 2),
            "oracle calls": tested(np.array(calls, float)[:, None], most, "always", at=[1.0]),
        },
        {"calling the oracle with one sign only": one_sign},
        "action",
    )
