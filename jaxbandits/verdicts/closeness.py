"""How close values come to a bound. Verdicts, figures and searches all measure it here."""

import numpy as np

from jaxbandits.theory.bound import Side

NEGLIGIBLE = 1e-9  # a bound this small counts as 0, so that no ratio is one of rounding errors


def excess(values: np.ndarray, limit: np.ndarray, side: Side) -> np.ndarray:
    """How far each value is on the wrong side of the bound. It is negative on the right side."""
    with np.errstate(invalid="ignore"):  # an infinite value beside an infinite bound gives NaN
        above = values - limit
    return above if side == "upper" else -above if side == "lower" else np.abs(above)


def tightness(values: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Each value over its bound, as users are shown it. NaN unless that is positive and finite."""
    return values / np.where((limit > 0) & (limit < np.inf), limit, np.nan)


def tightest(ratios: np.ndarray, side: Side, axis: int) -> np.ndarray:
    """Of the tightnesses along an axis, the nearest to a break. It passes over NaNs."""
    return (np.fmin if side == "lower" else np.fmax).reduce(ratios, axis)


def closeness(values: np.ndarray, limit: np.ndarray, side: Side) -> np.ndarray:
    """A score that ranks values against a bound of any sign, and is above 1 where it is broken.

    Under a positive upper bound it is the tightness, and above a lower one it is the inverse of
    that. Where the bound does not speak, it is -inf.
    """
    past, is_zero = excess(values, limit, side), np.abs(limit) <= NEGLIGIBLE
    with np.errstate(invalid="ignore"):
        share = past / np.where(is_zero, 1, np.abs(limit))
    score = np.where((side == "lower") & (share < 0), 1 / (1 + np.abs(share)), 1 + share)
    # Meeting a bound of 0 would look perfectly tight, and draw a search to instances of no size.
    score = np.where(is_zero & (past <= NEGLIGIBLE), np.minimum(past, 0), score)
    return np.where(np.isnan(score), -np.inf, score)
