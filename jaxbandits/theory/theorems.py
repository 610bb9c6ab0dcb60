"""The bounds that speak of each policy in its setting, worked out from what a result recorded."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxbandits.theory import adversarial_bounds, dynamical_bounds, stochastic_bounds
from jaxbandits.theory.bound import Bound
from jaxbandits.theory.case import Case
from jaxbandits.theory.lower_bounds import lower_bound

_THEOREMS: dict[str, Mapping[tuple[str, str], Callable[[Case], Bound | None]]] = {
    "Adversarial": adversarial_bounds.THEOREMS,
    "StochasticLinear": stochastic_bounds.THEOREMS,
    "DynamicalLinear": dynamical_bounds.THEOREMS,
}
_FARTHEST_HORIZON = 1e18


def bound_for(case: Case, variable: str) -> Bound | None:
    """The upper bound on `variable` for this pair, if any. Subclasses inherit no theorem."""
    theorem = _THEOREMS.get(case.environment["type"], {}).get((case.policy["type"], variable))
    return None if theorem is None else theorem(case)


def bounds_for(case: Case, variable: str) -> list[Bound]:
    return [x for x in (bound_for(case, variable), lower_bound(case, variable)) if x is not None]


def worst_gap(case: Case, variable: str) -> float:
    """What the worst action adds to `variable` in a round, or infinity if that means nothing."""
    is_regret = variable in ("regret", "steady_state_regret")
    return float(np.mean(case.truth.get("gap", np.inf))) if is_regret else np.inf


def is_vacuous(value: Any, t: Any, gap: float) -> Any:
    """Whether a bound of `value` at round t is no better than always playing the worst action."""
    return (value > 0) & (value >= t * gap)


def first_useful_horizon(bound: Bound, gap: float, horizon: int) -> int | None:
    """From where a vacuous bound no longer is, to three digits."""
    if bound.for_horizon is None:
        return None
    low, high = float(horizon), _FARTHEST_HORIZON

    def vacuous_at(t: float) -> bool:
        assert bound.for_horizon is not None
        return is_vacuous(bound.for_horizon(np.array([[t]])).mean(), t, gap)

    if vacuous_at(high):
        return None
    while high > 1.0005 * low:
        middle = (low * high) ** 0.5
        low, high = (middle, high) if vacuous_at(middle) else (low, middle)
    return int(np.ceil(high))
