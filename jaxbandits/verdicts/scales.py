"""What a case says of a variable before any run is seen: its range, and its rounding error.

A bound is vacuous where it is no better than always playing the worst action.
"""

from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import Bound, Values, evaluate
from jaxbandits.theory.case import Case

# Of a value itself, by its bytes: what a formula, or a matrix that is updated in place, may lose.
_RELATIVE = {4: 1e-5, 8: 1e-9}
_SHARES = "escaped", "exploring_share"
_COUNTS = "switches", "potential"  # each grows by at most 1 a round
_REGRETS = "regret", "steady_state_regret"
_NEGLIGIBLE = 0.1  # of what one round can add
_FARTHEST_HORIZON = 1e18


class Scale(NamedTuple):
    """The range in which a variable must lie at each round, and how far rounding can move it.

    `step` is the most that one round adds to a regret. Far less than that is of no account.
    """

    lowest: Values = -np.inf
    highest: Values = np.inf
    rounding: Values = 0.0
    step: Values = np.inf

    @property
    def negligible(self) -> Values:
        return _NEGLIGIBLE * self.step


def scale_of(
    case: Case, variable: str, t: np.ndarray, least: np.ndarray, greatest: np.ndarray
) -> Scale:
    """`least` and `greatest` are over the runs, at the rounds `t`, in the result's precision."""
    dtype = np.dtype(np.float32 if least.dtype == np.float32 else np.float64)
    size = np.maximum(np.abs(least), np.abs(greatest)).astype(float)
    size = np.where(np.isfinite(size), size, 0)
    rounding = _RELATIVE[dtype.itemsize] * size
    if variable in _REGRETS:
        rounding += _rounding_of_regret(case, t, size, dtype)
    lowest, highest = _range(case, variable, t)
    # An environment of your own may declare "max_gap" wrongly. A run outside the range shows it.
    if (least < lowest - rounding).any() or (greatest > highest + rounding).any():
        lowest, highest = -np.full(len(t), np.inf), np.full(len(t), np.inf)
    return Scale(lowest, highest, rounding, worst_gap(case, variable) or np.inf)


def scale_at_horizons(cases: list[Case], variable: str, values: np.ndarray) -> Scale:
    """`values` has a row for each run, and a column for each case."""
    scales = [
        scale_of(case, variable, np.array([case.horizon]), x.min(axis=0), x.max(axis=0))
        for case, x in zip(cases, np.hsplit(values, len(cases)), strict=True)
    ]
    return Scale(*map(np.hstack, zip(*scales, strict=True)))


def worst_gap(case: Case, variable: str) -> float:
    """What the worst action adds to `variable` in a round, or infinity if it is not a regret."""
    return float(np.mean(case.truth.get("max_gap", np.inf))) if variable in _REGRETS else np.inf


def is_vacuous(value: Values, t: Values, gap: float) -> bool:
    """Whether a bound is vacuous at all of the rounds `t`, where it has the given values."""
    return bool(np.all((value > 0) & (value >= t * gap)))


def is_vacuous_at(bound: Bound, case: Case, variable: str, t: int) -> bool:
    return bound.side == "upper" and is_vacuous(bound.at([t])[0], t, worst_gap(case, variable))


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


def _range(case: Case, variable: str, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    truth, zeros = case.truth, np.zeros(len(t))
    most = t * float(np.max(truth["max_gap"])) if "max_gap" in truth else zeros + np.inf
    if variable in _SHARES + _COUNTS:
        return zeros, 1 + zeros if variable in _SHARES else t + zeros
    if variable in ("distance", "log_det"):
        return zeros, zeros + np.inf
    is_dynamical = "state_reach" in truth  # its "regret" includes the Gaussian noise
    if variable != ("steady_state_regret" if is_dynamical else "regret"):
        return zeros - np.inf, zeros + np.inf
    is_sum_of_gaps = "theta_norm" in truth or case.environment["type"] == "Classification"
    return zeros if is_sum_of_gaps else -most, most


def _rounding_of_regret(case: Case, t: np.ndarray, size: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Each round's term is a rounded inner product, and then the terms are summed."""

    def truth(name: str) -> float:
        return float(np.max(case.truth.get(name, 0)))

    epsilon = float(np.finfo(dtype).eps)
    reward = max(truth("max_gap"), truth("max_norm") * max(truth("theta_norm"), truth("cost_l2")))
    of_a_term = reward * min((4 + case.declared["dim"]) / 2 * epsilon, _RELATIVE[dtype.itemsize])
    gap = _least_gap(case)
    terms = np.minimum(t, size / (gap - of_a_term)) if gap > of_a_term else t
    # An adversarial regret is the difference of two large sums. Float32's sums are compensated.
    total = np.maximum(size, t * truth("cost"))
    return terms * of_a_term + epsilon * total * (2 if dtype == np.float32 else terms)


def _least_gap(case: Case) -> float:
    """Among listed arms, the best adds exactly 0, and any other at least this. Otherwise 0."""
    kind, given = case.environment["type"], case.environment.get("arguments", {})
    if kind != "StochasticLinear" or not isinstance(given.get("theta"), np.ndarray):
        return 0.0
    listed = given["actions"]["arguments"]
    if given["actions"]["type"] != "FiniteSet" or listed["available"] is not None:
        return 0.0
    means = np.sort(np.unique(listed["arms"], axis=0) @ given["theta"])
    return float(means[-1] - means[-2]) if len(means) > 1 else 0.0
