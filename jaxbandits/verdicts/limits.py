"""Every confidence limit: on a mean, on a share of runs, and on the lead of one mean over another.

A verdict takes its limits from `mean_limits` and `share_limits`. Tables and figures take theirs
from `mean_interval`, and rivals are compared by `as_good_as_the_best` and `is_clearly_behind`.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from jaxbandits.theory.bound import Values
from jaxbandits.verdicts.scales import Scale

FEW_RUNS = 30  # below this, the central limit theorem is not relied on
_CLEARLY = 3  # a clear loser is that many standard errors behind

# The shares of its capital that the betting test stakes, and the weight of each in their mixture.
_STAKES = np.array([1, 0.75, 0.5, 0.25])[:, None]
_WEIGHTS = np.array([3, 1, 1, 1]) / 6
_BISECTIONS = 40


class Moments(NamedTuple):
    """What limits on a mean need to know of the runs. Each array has an entry for each round."""

    runs: int
    mean: np.ndarray
    variance: np.ndarray
    skewness: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")  # a metric may be infinite
    def of(cls, values: np.ndarray) -> "Moments":
        """Over the first axis."""
        values, runs = np.asarray(values, float), len(values)
        variance = values.var(axis=0, ddof=min(runs - 1, 1))
        ends = values.min(axis=0), values.max(axis=0)
        return cls(runs, values.mean(axis=0), variance, skewness_of(values), *ends)

    def negated(self) -> "Moments":
        runs, mean, variance, skewness, least, greatest = self
        return Moments(runs, -mean, variance, -skewness, -greatest, -least)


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


def mean_interval(x: Moments, coverage: float) -> dict[str, np.ndarray]:
    """The mean, its standard error, and the ends of Student's interval. One run has no error."""
    sem = np.sqrt(x.variance / x.runs if x.runs > 1 else x.variance * np.nan)
    margin = _critical(x.runs, (1 - coverage) / 2) * sem
    return {"mean": x.mean, "sem": sem, "low": x.mean - margin, "high": x.mean + margin}


def share_limits(count: float, runs: int, level: float) -> tuple[float, float]:
    """Clopper and Pearson's limits for a chance that came up `count` times, each at `level`."""
    quantile = scipy.special.betaincinv
    low = quantile(count, runs - count + 1, level) if count else 0
    high = quantile(count + 1, runs - count, 1 - level) if count < runs else 1
    return float(low), float(high)


def unseen_share(runs: int, level: float) -> float:
    """The upper limit for the chance of an event that no run met."""
    return 1 - level ** (1 / runs)


def as_good_as_the_best(values: np.ndarray, coverage: float) -> np.ndarray:
    """Which rivals paired tests cannot tell from the lowest. `values` is (rivals, runs).

    The best is picked by these same runs, so any ordered pair might have been the one tested, and
    Bonferroni's correction counts them all.
    """
    (count, runs), means = values.shape, values.mean(axis=1)
    if count < 2 or runs < 2:
        return np.full(count, True)
    with np.errstate(invalid="ignore"):  # a metric may be infinite
        error = _standard_error(values - values[means.argmin()])
    critical = _critical(runs, (1 - coverage) / (count * (count - 1)))
    rounding = 1e-9 * np.abs(means.min())
    return (means == means.min()) | (means - means.min() <= critical * error + rounding)


def is_clearly_behind(values: np.ndarray, leader: np.ndarray, worst: float) -> bool:
    """Whether `values` are clearly higher than those of the leader on the same runs.

    A leader that explores too little looks perfect until a run goes badly. So it is charged one
    more run, whose value is `worst`.
    """
    with np.errstate(invalid="ignore"):  # a metric may be infinite
        behind = np.append(values - leader, values.mean() - worst)
        return bool(behind.mean() > _CLEARLY * _standard_error(behind))


def student_margin(x: Moments, level: float) -> np.ndarray:
    """How far the true mean may lie below that of the runs.

    A long lower tail makes Student's margin too narrow, and Hall (1992) gives the correction. The
    samples that mislead are those that missed the tail, and so understate it. So the skewness is
    lowered by two of its own standard errors.
    """
    critical = _critical(x.runs, level)
    a = np.minimum(x.skewness - 2 * (6 / x.runs) ** 0.5, -1e-6) / (3 * x.runs**0.5)
    return np.sqrt(x.variance / x.runs) * (np.cbrt(1 + 3 * a * (critical - a / 2)) - 1) / a


def _critical(runs: int, level: float) -> float:
    """The number of standard errors that Student's law exceeds with the chance `level`."""
    return -scipy.special.stdtrit(runs - 1, level)


def _standard_error(values: np.ndarray) -> np.ndarray:
    return values.std(axis=-1, ddof=1) / values.shape[-1] ** 0.5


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
    mean, least, greatest = x.mean - floor, x.least - floor, x.greatest - floor
    at_top = np.clip((mean - least) / np.maximum(greatest - least, 1e-300), 0, 1)
    refuted, standing = np.zeros_like(mean), np.maximum(mean, 1e-200)
    for _ in range(_BISECTIONS):
        claim = (refuted + standing) / 2
        logs = sum(
            scipy.special.xlogy(x.runs * share, 1 + _STAKES * (y / claim - 1))
            for share, y in ((1 - at_top, least), (at_top, greatest))
        )
        wins = _WEIGHTS @ np.exp(np.minimum(logs, 700)) >= 1 / level
        refuted, standing = np.where(wins, claim, refuted), np.where(wins, standing, claim)
    return refuted
