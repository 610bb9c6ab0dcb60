"""The range in which each of the package's own variables must lie, as narrow as can be proved."""

import numpy as np

from jaxbandits.theory.bound import Values, over_runs
from jaxbandits.theory.case import Case, Record, honest_type

STEADY = "steady_state_regret"
TOTAL_REWARD = "total reward"  # which `tune` sums
# In a case's truth: that is a parent class's, and was not written for this class's own rounds.
INHERITED = "truth_is_inherited"
STOPS = "policy_stops"  # in a case's truth, if its policy is `Identifying`
CENSORED = "samples", "wrong"  # which may yet rise in a run that the horizon cuts short
REGRETS = "regret", STEADY
# The farthest that a draw can lie from its mean, in standard deviations. A normal is made from 23
# random bits, so it ends before 5.5.
_NOISE_REACH = {"gaussian": 5.5, "bounded": 3**0.5}
_SYMMETRIC = "Hypercube", "Ball", "Ellipsoid"


def range_of(case: Case, variable: str, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value at the rounds `t`. An end that is not known is infinite."""
    if variable in case.probe_ranges:
        rounds, low, high = case.probe_ranges[variable]
        places = np.searchsorted(rounds, t)
        return low[places], high[places]
    low, high = _ends(case, variable, np.asarray(t, float))
    return np.full(len(t), low), np.full(len(t), high)


def is_censored(case: Case, variable: str) -> bool:
    return variable in CENSORED and bool(case.truth.get(STOPS))


def may_rise(case: Case, variable: str) -> bool:
    """Whether a run that is cut short flatters it, as a measure of what the whole run costs."""
    return (variable in CENSORED or variable in REGRETS) and bool(case.truth.get(STOPS))


def transient_of(case: Case) -> float:
    """The most by which the means of a dynamical system's two regrets differ, at any round.

    The difference is noise of mean 0, plus omega' (I - A)^-1 times the last state.
    """
    declared, given = case.declared, case.environment.get("arguments", {})
    gain = declared["omega_bound"] * declared["phi"] / (1 - declared["rho"])
    if case.environment["type"] == "DynamicalLinear" and given:
        A = given["A"]
        gain = np.linalg.norm(np.linalg.solve(np.eye(len(A)) - A.T, given["omega"]))
    return float(np.max(gain * case.truth["state_reach"]))


def _ends(case: Case, variable: str, t: np.ndarray) -> tuple[Values, Values]:
    is_dynamical = "state_reach" in case.truth  # its "regret" includes the Gaussian noise
    if variable == (STEADY if is_dynamical else "regret"):
        return -t * _greatest_lead(case), t * _greatest(case, "max_gap")
    budget = _greatest(case, "budget") if case.environment["type"] == "Corrupted" else 0.0
    if variable == "spent" and case.environment["type"] == "Corrupted":
        return 0, budget
    if variable in ("reward", "earned") and not is_dynamical:
        low, high = _rewards(case)
        delay = np.max(case.truth.get("delay", 0)) if variable == "reward" else 0
        # With a delay, a round may be shown no reward, or the sum of several.
        if delay:
            low, high = (delay + 1) * min(low, 0), (delay + 1) * max(high, 0)
        return low - budget, high + budget
    if variable == TOTAL_REWARD and not is_dynamical:
        low, high = _rewards(case)
        # With a delay, some have yet to come.
        return t * min(low, 0) - budget, t * max(high, 0) + budget
    if variable in ("log_det", "potential"):
        dim, reg = case.declared["dim"], np.min(case.tuned.get("reg", 1.0))
        with np.errstate(divide="ignore"):
            log_det = dim * np.log1p(t * _greatest(case, "max_norm") ** 2 / (dim * reg))
        return 0, log_det if variable == "log_det" else np.minimum(t, 2 * log_det)
    simple: dict[str, tuple[Values, Values]] = {
        "escaped": (0, 1),
        "exploring_share": (0, 1),
        "switches": (0, t),
        "distance": (0, np.inf),
    }
    if case.truth.get(STOPS):
        simple |= {"samples": (1, t), "stopped": (0, 1), "wrong": (0, 1)}
        simple["simple_regret"] = 0, _greatest(case, "max_gap")
    return simple.get(variable, (-np.inf, np.inf))


def _greatest(case: Case, name: str) -> float:
    if name not in case.truth or case.truth.get(INHERITED):
        return np.inf
    played = over_runs(np.max, case.truth[name])
    return float(np.max([played, *case.extremes[name]]) if name in case.extremes else played)


def _greatest_lead(case: Case) -> float:
    """The most that one round can take off the regret.

    A sum of gaps never falls. An adversarial regret is at least that against any one mix of
    actions: the centre of a symmetric set, or the best action for the centre of the costs' box.
    """
    if case.truth.get(INHERITED):
        return np.inf
    is_stochastic = case.truth.keys() & {"subgaussian", "state_reach"}
    if is_stochastic or case.environment["type"] == "Classification":
        return 0.0
    gap, given = _greatest(case, "max_gap"), case.environment.get("arguments")
    if case.environment["type"] != "Adversarial" or not given or np.isinf(gap):
        return gap
    low, high = case.truth["cost_entry_low"], case.truth["cost_entry_high"]
    if _type_of(given["costs"]) == "UniformCosts":
        low, high = (given["costs"]["arguments"][end] for end in ("low", "high"))
    by_box = case.truth["diameter"] * float(np.max(np.subtract(high, low))) / 2
    return min(by_box, gap / 2 if _type_of(given["actions"]) in _SYMMETRIC else gap)


def _rewards(case: Case) -> tuple[float, float]:
    """Before any attack."""
    truth, given, kind = case.truth, case.environment.get("arguments", {}), honest_type(case)
    if truth.get(INHERITED):
        return -np.inf, np.inf
    if case.environment["type"] == "Corrupted" and given:
        kind, given = given["env"]["type"], given["env"]["arguments"]
    if kind in ("Classification", "Logistic") or (
        kind == "StochasticLinear" and given.get("noise") == "bernoulli"
    ):
        return 0, 1
    if kind == "Adversarial" and "cost" in truth:
        most = _greatest(case, "cost")
        return (-truth["cost_high"], -truth["cost_low"]) if given else (-most, most)
    if kind != "StochasticLinear" or not np.all(truth["subgaussian"]):
        return -np.inf, np.inf
    noise = _NOISE_REACH[given.get("noise", "gaussian")] * _greatest(case, "noise_std")
    most = _greatest(case, "max_norm") * _greatest(case, "theta_norm") + noise
    return -most, most


def _type_of(described: Record | np.ndarray) -> str | None:
    return described["type"] if isinstance(described, dict) else None
