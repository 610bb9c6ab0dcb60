"""Lower bounds. Each holds for every learner, on average over a family of instances."""

import numpy as np

from jaxbandits.theory.bound import BOOK, Bound, Formula, Side
from jaxbandits.theory.case import Case

_HYPERCUBE = np.exp(-2) / 8


def lower_bound(case: Case, variable: str) -> Bound | None:
    """The bound for the family that drew this case's instances, if it is one of the hard ones."""
    drawn_by = case.environment.get("drawn_by")
    family = drawn_by["type"] if isinstance(drawn_by, dict) else drawn_by
    if isinstance(drawn_by, dict) and drawn_by["arguments"].keys() & {"horizon", "key"}:
        return None
    d, sigma = case.declared["dim"], case.truth.get("noise_std", np.nan)

    def bound(name: str, source: str, text: str, formula: Formula, side: Side = "lower") -> Bound:
        # A policy is "legal" unless it is shown the rewards, or their mean, in advance.
        met = {"a policy that is not told the truth": case.truth["policy_is_legal"]}
        if family == "ball_instance":
            met["d <= 2 T"] = d <= 2 * case.horizon
        anytime = side == "equal"
        return Bound(name, source, text, "expectation", formula, met, None, side, anytime)

    if (family, variable) == ("hypercube_instance", "regret"):
        text, scale = "e^-2 sigma d sqrt(T) / 8", _HYPERCUBE * sigma * d
        return bound("Hypercube lower bound", f"after {BOOK}, 24.1", text, lambda t: scale * t**0.5)
    if (family, variable) == ("ball_instance", "regret"):
        text, scale = "d sqrt(T / 3) / 16", d / 3**0.5 / 16
        return bound("Ball lower bound", f"after {BOOK}, 24.2", text, lambda t: scale * t**0.5)
    if (family, variable) == ("hypercube_system", "steady_state_regret"):
        # The recorded noise is the state's, sigma sqrt(1 - rho).
        scale = _HYPERCUBE * sigma * d / (1 - case.declared["rho"])
        text, source = "e^-2 sigma d sqrt(T / (1 - rho)) / 8", "derived from the hypercube bound"
        return bound("Dynamical lower bound", source, text, lambda t: scale * t**0.5)
    if variable == "regret" and _is_random_signs(case):
        text, source = "d E|S_t|, for a simple random walk S", "derived: each cost has mean 0"
        return bound("Random signs", source, text, lambda t: d * _mean_distance(t), "equal")
    return None


def _is_random_signs(case: Case) -> bool:
    if case.environment["type"] != "Adversarial" or "arguments" not in case.environment:
        return False
    parts = (case.environment["arguments"][name] for name in ("actions", "costs"))
    return [isinstance(x, dict) and x["type"] for x in parts] == ["Hypercube", "RandomSigns"]


def _mean_distance(t: np.ndarray) -> np.ndarray:
    """How far a simple random walk is from its start after t steps, on average."""
    from scipy.stats import binom

    even = 2 * np.ceil(t / 2)
    return even * binom.pmf(even / 2, even, 0.5)
