"""Which runs break a bound: from every run's curve, or from what statistics of them reveal."""

from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import SIGNS, Side, Values

First = tuple[int | None, int, float, float]


class Breaks(NamedTuple):
    """Between `fewest` and `most` of the runs break the bound by more than rounding.

    Attributes:
        measured, limit: At each round, those of the run that is nearest to breaking it.
        ratios: Each run's closest approach, as its value over the bound.
        first: The run (if known), the column, the value and the bound where it first broke.
    """

    runs: int
    fewest: int
    most: int
    measured: np.ndarray
    limit: np.ndarray
    ratios: np.ndarray
    first: First | None

    @classmethod
    def of(cls, values: np.ndarray, limit: np.ndarray, side: Side, rounding: Values) -> "Breaks":
        """`values` has the shape (runs, rounds), and `limit` broadcasts to it."""
        limit = np.broadcast_to(limit, values.shape)
        beyond = _beyond(values, limit, limit, side)
        broken, nearest = beyond > rounding, (beyond.argmax(axis=0), np.arange(values.shape[1]))
        column = int(broken.any(axis=0).argmax())
        run, failed = int(broken[:, column].argmax()), int(broken.any(axis=1).sum())
        first = (run, column, values[run, column], limit[run, column]) if failed else None
        ratios = _ratios(values, limit, side)
        return cls(len(values), failed, failed, values[nearest], limit[nearest], ratios, first)

    @classmethod
    def of_quantiles(
        cls,
        quantiles: np.ndarray,
        counts: dict[int, np.ndarray],
        limit: np.ndarray,
        side: Side,
        rounding: np.ndarray,
        at_horizon: "Breaks | None",
        runs: int,
    ) -> "Breaks":
        """From the curves of the least value, some quantiles and the greatest value.

        Args:
            quantiles: A row for each of those curves.
            counts: For the sign 1, how many runs are surely at or above each; for -1, at or below.
            limit: One row, or one for each run.
            at_horizon: The exact breaks at the last column, if that is the horizon.
        """
        tightest, loosest = limit.min(axis=0), limit.max(axis=0)
        found = cls.of(quantiles, tightest if side == "lower" else loosest, side, rounding)
        sure = {1: quantiles - loosest > rounding, -1: tightest - quantiles > rounding}
        fewest = max(
            int(counts[sign][sure[sign].any(axis=1)].max(initial=0)) for sign in SIGNS[side]
        )
        unseen = _beyond(quantiles, tightest, loosest, side).max(axis=0) > rounding
        first: First | None = None
        if fewest:
            broken = np.any([sure[sign] for sign in SIGNS[side]], axis=(0, 1))
            first = None, (at := int(broken.argmax())), found.measured[at], found.limit[at]
        if at_horizon is None:
            return found._replace(
                runs=runs, fewest=fewest, most=runs * bool(unseen.any()), first=first
            )
        if at_horizon.first and (first is None or first[1] == len(unseen) - 1):
            first = at_horizon.first[0], len(unseen) - 1, *at_horizon.first[2:]
        fewest = max(fewest, at_horizon.fewest)
        most = runs if unseen[:-1].any() else fewest
        return found._replace(runs=runs, fewest=fewest, most=most, first=first)


def _beyond(values: np.ndarray, top: np.ndarray, bottom: np.ndarray, side: Side) -> np.ndarray:
    """How far each value is past the bound: above `top`, or below `bottom`, as `side` says."""
    with np.errstate(invalid="ignore"):  # an infinite value is not past an infinite bound
        excess = {1: values - top, -1: bottom - values}
    return np.nan_to_num(np.max([excess[sign] for sign in SIGNS[side]], axis=0))


def _ratios(values: np.ndarray, limit: np.ndarray, side: Side) -> np.ndarray:
    """Over the rounds at which the limit is positive."""
    sign, scaled = -1 if side == "lower" else 1, (limit > 0) & (limit < np.inf)
    ratios = np.where(scaled, sign * values / np.where(scaled, limit, 1), -np.inf).max(axis=1)
    return sign * ratios[scaled.any(axis=1)]
