"""Every confidence limit comes from one test of a mean, by betting.

The test is Waudby-Smith and Ramdas's (2024). To refute that the mean is at most m, a gambler stakes
the share b of their wealth on each run, which multiplies it by 1 + b (x - m) / (m - lowest). If the
claim is true no bet is favourable, and by Ville's inequality the wealth ever reaches 1 / level with
a chance of at most `level`. That holds for any law on the range, and however the number of runs was
chosen. A share of runs is the mean of zeros and ones.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use
from numpy.typing import ArrayLike

from jaxbandits.theory.bound import Values
from jaxbandits.verdicts.scales import Scale

# The wealth is spread over many stakes. Bold ones win where the runs vary little beside their
# range, and timid ones where rare runs carry the mean, down to one in a billion.
_STAKES = np.r_[0.999, 0.9, 0.7, 0.5 ** np.arange(1, 31)]
_WEIGHTS = 1 / np.arange(1, len(_STAKES) + 1)
_WEIGHTS /= _WEIGHTS.sum()
_BITS, _FEW_MEANS = 36, 8  # a limit is found to 2^-36 of its distance from the end of the range
_TINY = 1e-140
MOST_RUNS = 2**32
SHARE = Scale(0.0, 1.0)


class Moments(NamedTuple):
    """All that the test needs to know of the runs. An array has an entry for each round or cell.

    `variance` is that of the runs themselves, whose divisor is `runs`.
    """

    runs: int | np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")  # a metric may be infinite
    def of(cls, values: np.ndarray) -> "Moments":
        """Over the first axis."""
        values = np.asarray(values, float)
        ends = values.min(axis=0), values.max(axis=0)
        return cls(len(values), values.mean(axis=0), values.var(axis=0), *ends)

    @classmethod
    def of_share(cls, share: Values, runs: int) -> "Moments":
        share = np.asarray(share, float)
        return cls(runs, share, share * (1 - share), 1.0 * (share == 1), 1.0 * (share > 0))

    @classmethod
    def side_by_side(cls, parts: Iterable["Moments"]) -> "Moments":
        """Each part is of one round."""
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    @np.errstate(invalid="ignore")
    def merged(self, other: "Moments") -> "Moments":
        """Those of both sets of runs, by the pairwise update of Chan, Golub and LeVeque."""
        runs, shift = self.runs + other.runs, other.mean - self.mean
        share = other.runs / runs
        mean = np.where(np.isfinite(shift), self.mean + shift * share, self.mean + other.mean)
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        ends = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return Moments(runs, mean, variance, *ends)

    def at(self, place: int) -> "Moments":
        return Moments(self.runs, *(x[place] for x in self[1:]))

    def negated(self) -> "Moments":
        return Moments(self.runs, -self.mean, self.variance, -self.greatest, -self.least)

    @property
    def sem(self) -> np.ndarray:
        """The standard error of the mean. One run has none."""
        return np.sqrt(self.variance / np.where(self.runs > 1, self.runs - 1, np.nan))


def evidence_above(x: Moments, scale: Scale, claimed: Values) -> np.ndarray:
    """Against a mean of at most `claimed`, which is refuted once this reaches log(1 / level).

    It is the logarithm of the wealth or, for light tails, of one over Student's p-value.
    """
    claimed = claimed + scale.offset
    with np.errstate(all="ignore"):
        if not scale.is_light:
            return _Gambler(x, scale.lowest).log_wealth(claimed)
        score = np.where(x.mean == claimed, 0, (x.mean - claimed) / x.sem)
        return np.where(x.runs > 1, -np.log(scipy.special.stdtr(x.runs - 1, -score)), 0)


def pooled(evidence: np.ndarray, scale: Scale) -> float:
    """Against several claims all being true. An average of wealths is again a wealth."""
    total = evidence.max() if scale.is_light else np.logaddexp.reduce(evidence, axis=None)
    return float(total - np.log(evidence.size))


def lower_limit(x: Moments, scale: Scale, level: float) -> np.ndarray:
    """The mean is below it with a chance of at most `level`."""
    with np.errstate(all="ignore"):
        if scale.is_light:
            margin = -scipy.special.stdtrit(x.runs - 1, level) * x.sem
            return np.where(x.runs > 1, x.mean - margin, -np.inf) - scale.offset
        gambler = _Gambler(x, scale.lowest)
        refuted, step = gambler.floor, x.mean - gambler.floor
        # For a few means, trying many claims at once costs hardly more than trying one.
        bits = 3 if np.size(step) <= _FEW_MEANS else 1
        counts = np.arange(1, 2**bits).reshape(-1, *[1] * np.ndim(step))
        for _ in range(_BITS // bits):
            step = step / 2**bits
            wins = (gambler.log_wealth(refuted + counts * step) >= -np.log(level)).sum(axis=0)
            refuted = np.where(wins, refuted + wins * step, refuted)
        return refuted - scale.offset


def mean_limits(x: Moments, scale: Scale, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper limit, each of which is wrong with a chance of at most `level`."""
    return lower_limit(x, scale, level), -lower_limit(x.negated(), scale.negated(), level)


@functools.lru_cache(maxsize=1024)  # the cells of a sweep have few counts between them
def share_limits(count: float, runs: int, level: float) -> tuple[float, float]:
    """Those of a chance that came up `count` times."""
    low, high = mean_limits(Moments.of_share(count / runs, runs), SHARE, level)
    return float(low), float(high)


def runs_needed(is_settled: Callable[[np.ndarray], ArrayLike], runs: int) -> np.ndarray:
    """About the fewest runs above `runs` that would settle each question; infinite if none would.

    `is_settled` is given a number of runs, which it takes to resemble those seen.
    """
    is_possible = np.asarray(is_settled(np.array(MOST_RUNS)))
    too_few, enough = (np.full(is_possible.shape, float(x)) for x in (runs, MOST_RUNS))
    while (enough > 1.02 * too_few + 1).any():
        middle = np.ceil(np.sqrt(too_few * enough))
        middle = np.where(middle < enough, middle, too_few + 1)
        settles = is_settled(middle)
        too_few, enough = np.where(settles, too_few, middle), np.where(settles, middle, enough)
    return np.where(is_possible, enough, np.inf)


class _Gambler:
    """The least wealth that runs with given moments can bring, so that no run need be kept.

    The logarithm of a bet's gain has a positive third derivative. So of all runs with that mean,
    variance and least value, those gain least that lie at the least value and at one other point.
    """

    def __init__(self, x: Moments, lowest: Values) -> None:
        self.floor = np.minimum(lowest, x.least)  # rounding may leave a run just outside the range
        spread = np.maximum(x.mean - x.least, _TINY)
        self._points = np.stack([x.least, x.mean + x.variance / spread], axis=-1)
        each = x.runs / (x.variance + spread**2)
        self._counts = np.stack([each * x.variance, each * spread**2], axis=-1)[..., None]

    def log_wealth(self, claimed: Values) -> np.ndarray:
        claimed, room = np.asarray(claimed)[..., None], claimed - self.floor
        gains = np.maximum((self._points - claimed) / np.maximum(room, _TINY)[..., None], -1)
        logs = self._counts * np.log1p(gains[..., None] * _STAKES)
        logs = logs[..., 0, :] + logs[..., 1, :]  # `sum` is slow along so short an axis
        top = logs.max(axis=-1)
        wealth = top + np.log(np.exp(logs - top[..., None]) @ _WEIGHTS)
        return np.where(room < 0, np.inf, np.where(np.isnan(wealth), 0, wealth))
