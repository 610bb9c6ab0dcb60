"""What a search maximises: a variable's mean at the horizon, or how near it comes to a bound."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from jaxbandits.theory.bound import Bound, Holds, Side, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.theory.conjectures import Conjecture, Delta, as_bound, named_arguments
from jaxbandits.theory.theorems import bound_for
from jaxbandits.verdicts.closeness import closeness


class Scores(NamedTuple):
    """For each candidate. One that was skipped has the value -inf.

    Against a bound, a value above 1 means that the bound is broken, and one below is the tightness,
    or for a lower bound its inverse.
    """

    value: np.ndarray
    at_end: np.ndarray  # the same, at the last round alone
    is_noisy: np.ndarray  # whether its runs differ
    column: np.ndarray  # of the recorded round that gave the value


def joined(parts: list[Scores]) -> Scores:
    return Scores(*map(np.concatenate, zip(*parts, strict=True)))


class Threshold(NamedTuple):
    """What a candidate must cross: its bound at each recorded round, or NaN where it has none.

    `limit` has one row, or one for each run if their instances have bounds of their own.
    """

    limit: np.ndarray
    holds: Holds
    side: Side
    delta: float | None


@dataclass(frozen=True)
class Objective:
    bound: Conjecture | Bound | Literal["theorem"] | None
    holds: Holds
    delta: Delta
    side: Side
    variable: str
    preconditions: bool

    def __post_init__(self) -> None:
        if isinstance(self.bound, str) and self.bound != "theorem":
            raise ValueError(f"bound may be a function, a Bound or 'theorem', got {self.bound!r}")
        is_default = (self.holds, self.delta, self.side) == ("expectation", None, "upper")
        if self.bound is None and not is_default:
            raise ValueError("holds, delta and side describe a bound, and none was given")

    def bound_on(self, case: Case) -> Bound | None:
        """The case's labels are the searched parameters, which a conjecture may name."""
        given = bound_for(case, self.variable) if isinstance(self.bound, str) else self.bound
        # The default of `holds` is for a function, and must not contradict a Bound's own.
        holds = None if isinstance(given, Bound) and self.holds == "expectation" else self.holds
        return None if given is None else as_bound(given, case, holds, self.delta, self.side)

    def thresholds(
        self, case_of: Callable[[int], Case], count: int, rounds: np.ndarray
    ) -> list[Threshold | str]:
        """For each candidate its bound, or the reason why it has none."""
        is_shared = isinstance(self.bound, Bound) or (
            callable(self.bound) and named_arguments(self.bound, case_of(0)).keys() <= {"horizon"}
        )
        with np.errstate(all="ignore"):
            if is_shared and not callable(self.delta):
                return [self._threshold(case_of(0), rounds)] * count
            return [self._threshold(case_of(row), rounds) for row in range(count)]

    def _threshold(self, case: Case, rounds: np.ndarray) -> Threshold | str:
        if (bound := self.bound_on(case)) is None:
            return f"no theorem speaks of its {self.variable}"
        if self.preconditions and bound.unmet:
            return f"{bound.name} needs {bound.unmet[0]}"
        speaks = np.full(len(rounds), True) if bound.every_round else rounds == case.horizon
        try:
            values = evaluate(bound.formula, rounds[speaks]).T
        except (ValueError, ArithmeticError) as error:  # such as a division by a gap of 0
            return f"the bound has no value ({error})"
        if not (speaks.any() and np.isfinite(values).all()):
            return "the bound has no value"
        limit = np.full((len(values), len(rounds)), np.nan)
        limit[:, speaks] = values
        return Threshold(limit, bound.holds, bound.side, bound.delta)


def scores_of(values: np.ndarray, thresholds: list[Threshold] | None) -> Scores:
    """`values` has the axes (candidate, run, round)."""
    is_noisy = (values != values[:, :1]).any(axis=(1, 2))
    value, column = np.empty(len(values)), np.full(len(values), values.shape[2] - 1)
    at_end = np.empty(len(values))
    with np.errstate(invalid="ignore"):  # a probe may be infinite
        if thresholds is None:
            value = at_end = values[..., -1].mean(axis=1, dtype=float)
        else:
            rows_by_claim = defaultdict(list)
            for row, threshold in enumerate(thresholds):
                rows_by_claim[threshold.holds, threshold.side, threshold.delta].append(row)
            for claim, rows in rows_by_claim.items():
                limits = np.stack(np.broadcast_arrays(*(thresholds[row].limit for row in rows)))
                value[rows], column[rows] = _against_bound(values[rows], limits, *claim)
                at_end[rows] = _against_bound(values[rows, :, -1:], limits[..., -1:], *claim)[0]
    value, at_end = (np.nan_to_num(x, nan=-np.inf, neginf=-np.inf) for x in (value, at_end))
    return Scores(value, at_end, is_noisy, column)


def _against_bound(
    values: np.ndarray, limits: np.ndarray, holds: Holds, side: Side, delta: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's closeness to its bound, and the column at which it comes closest."""
    if holds == "expectation":
        values, limits = (x.mean(axis=1, keepdims=True, dtype=float) for x in (values, limits))
    scores = closeness(values, limits, side)
    by_run, column = scores.max(axis=2), scores.max(axis=1).argmax(axis=1)
    value = np.quantile(by_run, 1 - (delta or 0), axis=1, method="higher")
    if delta is None:
        return value, column
    # What refutes such a bound is how many runs fail. By how much only breaks ties.
    share = (by_run > 1).mean(axis=1)
    failing = share - delta + 1e-3 * np.tanh(value - 1)
    # No run comes near a bound of 0, as on "wrong", so there the share is all that can lead.
    is_flat = (value == 0) & (limits == 0).all(axis=(1, 2))
    value = np.where(is_flat, np.minimum(share / delta, 1), value)
    return np.where(value > 1, 1 + np.maximum(failing, 0), value), column
