"""Theorems on best-arm identification: the chance of a wrong answer, and the fewest samples."""

import functools

import numpy as np

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.environments.stochastic import StochasticLinear
from jaxbandits.policies.lingape import LinGapE
from jaxbandits.policies.rage import RAGE
from jaxbandits.policies.track_and_stop import TrackAndStop
from jaxbandits.theory.bound import Bound, Preconditions, at_least
from jaxbandits.theory.case import Case, is_family
from jaxbandits.theory.lower_bounds import nearest_alternatives
from jaxbandits.theory.stochastic_bounds import _standard_setting, linear_theorem
from jaxbandits.theory.theorems import theorem

_SOURCES = {
    "RAGE": "Fiez, Jain, Jamieson and Ratliff (2019)",
    "LinGapE": "Xu, Honda and Sugiyama (2018)",
    "TrackAndStop": "Jedra and Proutiere (2020)",
}
_ONE_BEST = "a single best arm, of at most 2,000"
_WITHIN = "theta_bound > the norm of the nearest theta with another best arm"


def error_bound(case: Case) -> Bound:
    """RAGE fixes a phase's plays before it sees their rewards, so each estimated difference is
    subgaussian. The best arm is dropped in phase l with a chance below K delta / (2 K^2 l^2).

    LinGapE's ellipsoid holds theta in every round, but for a chance of delta / K^2. Inside it, no
    arm beats the leader by more than B.

    If track-and-stop's answer is wrong, its statistic is at most |estimate - theta|^2_V over
    2 sigma^2. Once V >= I, that is at most 1 + u times the same with the ridge u, to which the
    self-normalised bound applies.
    """
    source, delta = _SOURCES.get(case.policy["type"], ""), float(np.mean(case.tuned["delta"]))
    statement = "0: it never stops with a wrong answer"
    met = _assumptions(case)
    return Bound("Error bound", source, statement, "probability", np.zeros_like, met, delta)


def fewest_samples(case: Case) -> Bound:
    """An instance with another best arm must be told from this one, which takes a divergence of
    kl(delta, 1 - delta). Under the best design, the nearest such instance yields 1 / T* a round.
    Some mix of the nearest yields no more under any design, so only those must be got right.
    """
    delta, time = float(np.mean(case.tuned["delta"])), np.nan
    given = case.environment.get("arguments", {})
    met = {"one instance for all runs": not is_family(case), "delta < 1/2": delta < 1 / 2}
    if not is_family(case):
        actions = given["actions"]
        met["Gaussian noise"] = given["noise"] == "gaussian"
        met["arms that are given as a list"] = is_listed = actions["type"] == FiniteSet.__name__
        if is_listed and isinstance(theta := given["theta"], np.ndarray):
            arrays = actions["arguments"]["arms"], theta, np.asarray(given["noise_std"])
            time, reach = _time_and_reach(*((x.tobytes(), x.dtype, x.shape) for x in arrays))
            met[_ONE_BEST] = not np.isnan(time)
            if "theta_bound" in case.tuned and met[_ONE_BEST]:
                met[_WITHIN] = reach == 0 or reach < case.tuned["theta_bound"]
    least = time * (1 - 2 * delta) * np.log((1 - delta) / delta)
    return Bound(
        "Sample lower bound",
        _SOURCES["TrackAndStop"],
        "T* (1 - 2 delta) log((1 - delta) / delta)",
        "expectation",
        lambda t: np.full_like(t, least),
        {**_assumptions(case), **met},
        side="lower",
        every_round=False,
    )


@functools.lru_cache(64)  # the cells of a sweep share their instances
def _time_and_reach(*packed: tuple[bytes, np.dtype, tuple[int, ...]]) -> tuple[float, float]:
    """T*, and the greatest norm among the alternatives that set it."""
    try:
        time, nearest = nearest_alternatives(
            *(np.frombuffer(x, k).reshape(n) for x, k, n in packed)
        )
    except ValueError:
        return np.nan, np.nan
    return time, float(np.linalg.norm(nearest, axis=1).max(initial=0))


def _assumptions(case: Case) -> Preconditions:
    tuned, truth = case.tuned, case.truth
    met = {"noise_std >= the true noise": at_least(tuned["noise_std"], truth["noise_std"])}
    if "theta_bound" in tuned:
        met["theta_bound >= |theta|"] = at_least(tuned["theta_bound"], truth["theta_norm"])
        met["multiplier >= 1"] = tuned["multiplier"] >= 1
    return {**met, **_standard_setting(case)}


for _policy in RAGE, LinGapE, TrackAndStop:
    linear_theorem(_policy, variable="wrong")(error_bound)
    theorem(_policy, StochasticLinear, variable="samples")(fewest_samples)
