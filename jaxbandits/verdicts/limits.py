"""Confidence limits for the mean over runs, at each round."""

from typing import NamedTuple

import numpy as np

from jaxbandits.theory.bound import Values

FEW_RUNS = 30  # below this, the central limit theorem is not relied on

# The shares of its capital that the betting test stakes, and the weight of each in their mixture.
_STAKES = np.array([1, 0.75, 0.5, 0.25])[:, None]
_WEIGHTS = np.array([3, 1, 1, 1]) / 6
_BISECTIONS = 40


class Moments(NamedTuple):
    """What the test of a mean needs to know of the runs. Each array has an entry for each round."""

    runs: int
    mean: np.ndarray
    variance: np.ndarray
    skewness: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        values, runs = np.asarray(values, float), len(values)
        variance = values.var(axis=0) * runs / max(runs - 1, 1)
        ends = values.min(axis=0), values.max(axis=0)
        return cls(runs, values.mean(axis=0), variance, skewness_of(values), *ends)

    def negated(self) -> "Moments":
        runs, mean, variance, skewness, least, greatest = self
        return Moments(runs, -mean, variance, -skewness, -greatest, -least)


class Scale(NamedTuple):
    """The range in which a variable must lie at each round, and how far rounding can move it.

    `step` is the most that one round adds to a regret. Far less than that is of no account.
    """

    lowest: Values = -np.inf
    highest: Values = np.inf
    rounding: Values = 0.0
    step: Values = np.inf


def skewness_of(values: np.ndarray) -> np.ndarray:
    """Over the first axis. It is 0 where the values agree."""
    centred = values - values.mean(axis=0, dtype=float)
    squares = centred * centred
    return (squares * centred).mean(axis=0) / np.maximum(squares.mean(axis=0) ** 1.5, 1e-300)


def all_agree(x: Moments, scale: Scale) -> np.ndarray:
    return x.greatest - x.least <= scale.rounding


def mean_limits(
    x: Moments, scale: Scale, level: float, agree: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper limit, each of which is wrong with a chance of at most `level`."""
    low = _lower_limit(x, scale.lowest, level, agree)
    return low, -_lower_limit(x.negated(), -scale.highest, level, agree)


def student_margin(x: Moments, level: float) -> np.ndarray:
    """How far the true mean may lie below that of the runs.

    A long lower tail makes Student's margin too narrow, and Hall (1992) gives the correction. The
    samples that mislead are those that missed the tail, and so understate it. So the skewness is
    lowered by two of its own standard errors.
    """
    from scipy.special import stdtrit

    critical = -stdtrit(x.runs - 1, level)
    a = np.minimum(x.skewness - 2 * (6 / x.runs) ** 0.5, -1e-6) / (3 * x.runs**0.5)
    return np.sqrt(x.variance / x.runs) * (np.cbrt(1 + 3 * a * (critical - a / 2)) - 1) / a


def _lower_limit(x: Moments, lowest: Values, level: float, agree: np.ndarray) -> np.ndarray:
    is_bounded = np.isfinite(lowest)
    floor = np.minimum(np.where(is_bounded, lowest, 0), x.least)
    if x.runs < FEW_RUNS:
        return np.where(is_bounded, floor + _by_betting(x, floor, level), -np.inf)
    # If all agree, a share 1 - level^(1 / runs) of the law may still lie unseen at the floor.
    binomial = np.where(is_bounded, floor + (x.mean - floor) * level ** (1 / x.runs), -np.inf)
    return np.where(agree, binomial, x.mean - student_margin(x, level))


def _by_betting(x: Moments, floor: np.ndarray, level: float) -> np.ndarray:
    """A lower limit for the mean's height above the floor, which is valid for any law.

    Staking the share s on a run of height y, against a claimed mean m, multiplies the capital by
    1 + s (y / m - 1). If the claim is true the bet is fair, and by Markov's inequality the capital
    reaches 1 / level with a chance of at most `level`. Its logarithm is concave in y, so it is
    least if every run lies at one of the two extremes: hence only those and the mean are needed.
    """
    from scipy.special import xlogy

    mean, least, greatest = x.mean - floor, x.least - floor, x.greatest - floor
    at_top = np.clip((mean - least) / np.maximum(greatest - least, 1e-300), 0, 1)
    refuted, standing = np.zeros_like(mean), np.maximum(mean, 1e-200)
    for _ in range(_BISECTIONS):
        claim = (refuted + standing) / 2
        logs = sum(
            xlogy(x.runs * share, 1 + _STAKES * (y / claim - 1))
            for share, y in ((1 - at_top, least), (at_top, greatest))
        )
        wins = _WEIGHTS @ np.exp(np.minimum(logs, 700)) >= 1 / level
        refuted, standing = np.where(wins, claim, refuted), np.where(wins, standing, claim)
    return refuted
