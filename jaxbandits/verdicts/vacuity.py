"""A bound is vacuous where it is no better than always playing the worst action."""

import numpy as np

from jaxbandits.theory.bound import Bound, Values, evaluate
from jaxbandits.theory.case import Case

_FARTHEST_HORIZON = 1e18


def worst_gap(case: Case, variable: str) -> float:
    """What the worst action adds to `variable` in a round, or infinity if it is not a regret."""
    is_regret = variable in ("regret", "steady_state_regret")
    return float(np.mean(case.truth.get("gap", np.inf))) if is_regret else np.inf


def is_vacuous(value: Values, t: Values, gap: float) -> bool:
    """Whether a bound is vacuous at all of the rounds `t`, where it has the given values."""
    return bool(np.all((value > 0) & (value >= t * gap)))


def first_useful_horizon(bound: Bound, gap: float, horizon: int) -> int | None:
    """The horizon, to three digits, from which a vacuous bound no longer is."""
    if (formula := bound.for_horizon) is None:
        return None
    low, high = float(horizon), _FARTHEST_HORIZON

    def vacuous_at(t: float) -> bool:
        return is_vacuous(evaluate(formula, [t]).mean(), t, gap)

    if vacuous_at(high):
        return None
    while high > 1.0005 * low:
        middle = (low * high) ** 0.5
        low, high = (middle, high) if vacuous_at(middle) else (low, middle)
    return int(np.ceil(high))
