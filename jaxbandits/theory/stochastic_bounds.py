"""Regret bounds for the stochastic setting. Each docstring is the proof."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.actions.design import SLACK
from jaxbandits.core import Policy
from jaxbandits.environments.corrupted import Corrupted
from jaxbandits.environments.logistic import Logistic
from jaxbandits.environments.stochastic import StochasticLinear
from jaxbandits.policies.cwoful import CWOFUL, beta, sway
from jaxbandits.policies.elimination import LEAST_VARIANCE, STAGES, PhasedElimination, SupLinUCB
from jaxbandits.policies.greedy import ExploreThenCommit
from jaxbandits.policies.linucb import OFUL, LinUCB, Radius, RarelySwitchingOFUL
from jaxbandits.theory.bound import BOOK, LECTURE, Bound, Preconditions, Values, at_least, over_runs
from jaxbandits.theory.case import Case, honest_type
from jaxbandits.theory.theorems import T, theorem

_HE = "after He, Zhou, Zhang and Gu (2022)"
_PHASES = 40  # even with the least variance, these outlast the longest horizon


def linear_theorem(policy: type[Policy], variable: str = "regret") -> Callable[[T], T]:
    """Declare it for `StochasticLinear`, and for the settings that break its assumptions.

    There a verdict then names the one that fails, through `_standard_setting`.
    """

    def declare(function: T) -> T:
        @functools.wraps(function)
        def if_known(case: Case) -> Bound | None:
            return function(case) if honest_type(case) != "Corrupted" else None

        theorem(policy, Corrupted, variable=variable)(if_known)
        theorem(policy, Logistic, variable=variable)(function)
        return theorem(policy, StochasticLinear, variable=variable)(function)

    return declare


def _regret(case: Case) -> Bound:
    """Theorem 12 with the squared radius for its beta, and for any norms and noise level.

    A round's regret is at most min(gap, 2 r_t width), so at most max(gap, 2 r_t) min(1, width).
    OFUL's radius is at most r_t. A width at the last switch of action is at most sqrt(1 + growth)
    times the current one.
    """
    radius, truth = radius_of(case, case.tuned["theta_bound"]), case.truth
    staleness = np.sqrt(1 + case.tuned.get("growth", 0))

    def formula(t: np.ndarray) -> np.ndarray:
        log_det = radius.log_det_bound(t)
        scale = np.maximum(truth["max_gap"], 2 * staleness * radius.given(log_det))
        return scale * np.sqrt(2 * t * log_det)

    statement = "max(gap, 2 r_t) sqrt(2 t d log(1 + t U^2 / (d lambda)))"
    met, delta = _assumptions(case, radius), _delta(case)
    return Bound(
        "Theorem 12", LECTURE, statement, "probability", formula, met, delta, for_horizon=formula
    )


def by_gap(case: Case) -> Bound | None:
    """Theorem 12's proof bounds the sum of the squared gaps, and a gap is at most its square over
    the least one. This is the first step of Abbasi-Yadkori, Pal and Szepesvari's gap-dependent
    bound, which goes on to sharpen the log-determinant.
    """
    least = case.truth.get("min_gap", 0)
    if not over_runs(np.all, least > 0):
        return None
    gap_free = _regret(case)

    def formula(t: np.ndarray) -> np.ndarray:
        return np.square(gap_free.formula(t)) / (t * least)

    return dataclasses.replace(
        gap_free,
        name="Gap-dependent bound",
        source="after Abbasi-Yadkori, Pal and Szepesvari (2011)",
        statement="max(max_gap, 2 r_t)^2 2 d log(1 + t U^2 / (d lambda)) / min_gap",
        formula=formula,
        for_horizon=formula,
    )


def _coverage(case: Case) -> Bound:
    preconditions = _assumptions(case, radius_of(case, case.tuned["theta_bound"]))
    return coverage(case, LECTURE, preconditions)


def coverage(case: Case, source: str, met: Preconditions) -> Bound:
    statement = "1: the truth is never more than a radius from the estimate"
    return Bound(
        "Confidence set", source, statement, "probability", np.ones_like, met, _delta(case)
    )


def _log_det(case: Case) -> Bound:
    formula = radius_of(case, 0).log_det_bound
    return Bound("Determinant bound", LECTURE, "d log(1 + t U^2 / (d lambda))", "always", formula)


def _potential(case: Case) -> Bound:
    log_det, statement = radius_of(case, 0).log_det_bound, "2 d log(1 + t U^2 / (d lambda))"
    return Bound("Lemma 11", LECTURE, statement, "always", lambda t: 2 * log_det(t))


def _delta(case: Case) -> float:
    return float(over_runs(np.mean, case.tuned["delta"]))


def _assumptions(case: Case, radius: Radius) -> Preconditions:
    return {**covers(case, radius), **_standard_setting(case)}


def _standard_setting(case: Case) -> Preconditions:
    met: dict[str, ArrayLike] = {"linear rewards": False} if honest_type(case) == "Logistic" else {}
    if "budget" in case.truth and "budget" in case.tuned:
        met["budget >= the attacker's"] = at_least(case.tuned["budget"], case.truth["budget"])
    elif "budget" in case.truth:
        met["honest rewards"] = case.truth["budget"] == 0
    return met | {
        "subgaussian noise": case.truth["subgaussian"],
        "a fixed theta": case.truth["stationary"],
        "no delay": case.truth["delay"] == 0,
    }


def radius_of(case: Case, theta_bound: float) -> Radius:
    tuned, norm, dim = case.tuned, case.truth["max_norm"], case.declared["dim"]
    bounds = theta_bound, tuned["noise_std"], norm
    return Radius(tuned["reg"], tuned["delta"], *bounds, dim, tuned["multiplier"])


def covers(case: Case, radius: Radius) -> Preconditions:
    return {
        "theta_bound >= |theta|": at_least(radius.theta_bound, case.truth["theta_norm"]),
        "noise_std >= the true noise": at_least(radius.noise_std, case.truth["noise_std"]),
        "multiplier >= 1": radius.multiplier >= 1,
    }


for _policy in LinUCB, OFUL, RarelySwitchingOFUL:
    linear_theorem(_policy)(_regret)
    linear_theorem(_policy, "distance")(_coverage)
    linear_theorem(_policy, "log_det")(_log_det)
    linear_theorem(_policy, "potential")(_potential)
for _policy in OFUL, RarelySwitchingOFUL:
    linear_theorem(_policy)(by_gap)


@linear_theorem(CWOFUL, "distance")
def _weighted_coverage(case: Case) -> Bound:
    """A weight w <= 1 is fixed before its noise, so sqrt(w) times that noise is subgaussian too,
    and OFUL's radius covers it. A change c moves the estimate by at most |c| w width <= |c| alpha
    in the norm of V, since widths only shrink.
    """
    return coverage(case, _HE, _assumptions(case, radius_of(case, case.tuned["theta_bound"])))


@linear_theorem(CWOFUL)
def _weighted_regret(case: Case) -> Bound:
    """A round loses at most min(gap, 2 beta width), and by Lemma 11 the terms min(1, w width^2) add
    up to at most P = 2 d log(1 + t U^2 / (d lambda)). Rounds of weight 1 are bounded as in Theorem
    12. In any other, width = w width^2 / alpha, so it loses at most max(gap, 2 beta / alpha) times
    its term.
    """
    radius, budget = radius_of(case, case.tuned["theta_bound"]), case.tuned["budget"]
    gap, swayed = case.truth["max_gap"], sway(radius)
    per_alpha = budget / np.where(swayed > 0, swayed, np.inf)  # with no sway, theta is 0

    def tuned_to(horizon: Values, t: np.ndarray) -> np.ndarray:
        twice, potential = (
            2 * beta(radius, budget, np.asarray(horizon)),
            2 * radius.log_det_bound(t),
        )
        damped = np.where(budget > 0, np.maximum(gap, twice * per_alpha), 0) * potential
        return np.maximum(gap, twice) * np.sqrt(t * potential) + damped

    statement = "max(gap, 2 beta) sqrt(t P) + max(gap, 2 beta / alpha) P, with P from Lemma 11"
    formula, met = functools.partial(tuned_to, case.horizon), _assumptions(case, radius)
    bound = Bound("Corruption bound", _HE, statement, "probability", formula, met, _delta(case))
    return dataclasses.replace(bound, for_horizon=lambda t: tuned_to(t, t))


linear_theorem(CWOFUL, "log_det")(_log_det)
linear_theorem(CWOFUL, "potential")(_potential)


@linear_theorem(ExploreThenCommit)
def _commit(case: Case) -> Bound | None:
    """Each of k members, the rows of B, is played n times. Ridge regression multiplies their mean
    rewards by M = n B B' (lambda + n B B')^-1, whose norm is below 1. That leaves a noise of level
    at most sigma / sqrt(n) in any direction, and the bias (M - I) B theta. Along a singular value s
    of B that is lambda s / (lambda + n s^2) <= sqrt(lambda / n) / 2 times theta's part, so its norm
    is at most b / sqrt(n), with b = sqrt(lambda) |theta| / 2.

    Two actions' coefficients lie within C of each other, so the mean gap of the choice is at most
    C (b + sigma sqrt(k)) / sqrt(n). A given arm overtakes the best with a chance of at most
    exp(-(min_gap sqrt(n) / C - b)^2 / (2 sigma^2)), and there are K - 1 of them. On two orthogonal
    arms, as lambda vanishes, that is the book's Theorem 6.1.
    """
    tuned, truth = case.tuned, case.truth
    if "rank" not in tuned:  # where the arms change, it explores with no basis
        return None
    n, rank, distance = tuned["repeats"], tuned["rank"], tuned["coefficient_distance"]
    gap, sigma = truth["max_gap"], truth["noise_std"]
    bias = np.sqrt(tuned["reg"]) * truth["theta_norm"] / 2
    slope = np.minimum(gap, distance * (bias + sigma * np.sqrt(rank)) / np.sqrt(n))
    if np.all(truth["subgaussian"]):
        with np.errstate(divide="ignore", invalid="ignore"):  # fmin passes over what has no value
            margin = np.maximum(truth.get("min_gap", 0) * np.sqrt(n) / distance - bias, 0) / sigma
            slope = np.fmin(slope, gap * (tuned["arms"] - 1) * np.exp(-(margin**2) / 2))

    def formula(t: np.ndarray) -> np.ndarray:
        exploring = np.minimum(t, 1.0 * rank * n)
        return gap * exploring + np.maximum(slope, _unresolved(case)) * (t - exploring)

    statement = "max_gap k n + (t - k n) C (sqrt(lambda) S / 2 + sigma sqrt(k)) / sqrt(n), or less"
    met = {name: x for name, x in _standard_setting(case).items() if name != "subgaussian noise"}
    return Bound("Commit bound", f"after {BOOK}", statement, "expectation", formula, met)


@linear_theorem(PhasedElimination)
def _elimination(case: Case) -> Bound:
    """With probability 1 - delta, in every phase l the best arm is estimated at most 2^-l too low,
    and no other that much too high. The best then survives, and the arms of phase l > 1 have gaps
    of at most 8 / 2^l. Rounding its plays up adds at most K rounds to a phase. Here rewards are
    measured in the policy's `unit`.
    """
    tuned, truth = case.tuned, case.truth
    arms, sigma = tuned["arms"], tuned["noise_std"] / tuned["unit"]
    variance = np.maximum(sigma**2, LEAST_VARIANCE)

    def length(phase: int) -> Values:
        logs = np.log(arms * phase * (phase + 1) / tuned["delta"])
        return 2 * variance * SLACK * case.declared["dim"] * logs * 4.0**phase + arms

    def formula(t: np.ndarray) -> np.ndarray:
        lengths = [length(phase) for phase in range(1, _PHASES)]
        return _filled(case, t, lengths, _unresolved(case))

    statement = "the sum over phases of min(max_gap, 8 unit / 2^l) N_l, up to round t"
    covered = {"noise_std >= the true noise": at_least(tuned["noise_std"], truth["noise_std"])}
    source, met = f"after {BOOK}, chapter 22", {**covered, **_standard_setting(case)}
    bound = Bound("Elimination bound", source, statement, "probability", formula, met, _delta(case))
    return dataclasses.replace(bound, for_horizon=formula)


@linear_theorem(SupLinUCB)
def _stages(case: Case) -> Bound:
    """A stage's rounds are chosen without its own rewards, so with probability 1 - delta every
    width covers its error. The arms of stage s > 1 then have gaps of at most 8 / 2^s. Each round of
    that stage has a width above 2^-s, so by Lemma 11 there are at most 2 max(1, r^2 4^s) log det V
    of them. A round of no stage loses at most 2 / sqrt(T). Here rewards are measured in the
    policy's `unit`.
    """
    radius, unit = radius_of(case, case.tuned["theta_bound"]), case.tuned["unit"]
    r = case.tuned["radius"] / unit

    def formula(t: np.ndarray) -> np.ndarray:
        potential = 2 * radius.log_det_bound(t)
        lengths = [potential * np.maximum(1, r**2 * 4.0**s) for s in range(1, STAGES + 1)]
        return _filled(case, t, lengths, 2 * unit / np.sqrt(case.horizon))

    statement = "the sum over stages of min(max_gap, 8 unit / 2^s) N_s, up to round t"
    source, met = "after Chu, Li, Reyzin and Schapire (2011)", _assumptions(case, radius)
    return Bound("Stage bound", source, statement, "probability", formula, met, _delta(case))


def _unresolved(case: Case) -> Values:
    """What a round may lose because arms that nearly coincide look collinear in floating point.

    It is an allowance for rounding, and no part of the proofs. It is 0 if every gap is larger.
    """
    truth, dim = case.truth, case.declared["dim"]
    blur = 4 * np.sqrt(dim) * case.tuned["resolution"] * truth["max_norm"] * truth["theta_norm"]
    return np.minimum(blur, truth["max_gap"]) * (truth.get("min_gap", 0) <= blur)


def _filled(case: Case, t: np.ndarray, lengths: list[Values], floor: Values) -> np.ndarray:
    """The most that t rounds can lose, if at most `lengths[l - 1]` of them belong to phase l.

    A round of phase l > 1 loses at most 8 / 2^l units, and any other after the first phase `floor`.
    Where that is below the least gap, it loses nothing.
    """
    largest, least = case.truth["max_gap"], case.truth.get("min_gap", 0)
    least = np.minimum(least, largest)  # it is infinite where every arm is best
    total, left = np.zeros_like(t), t
    for phase, length in enumerate([*lengths, np.inf], 1):
        most = np.maximum(8 * case.tuned["unit"] / 2**phase, floor)
        gap = largest if phase == 1 else np.minimum(largest, most)
        rounds = np.minimum(left, length)
        total, left = total + rounds * gap * at_least(gap, least), left - rounds
    return total
