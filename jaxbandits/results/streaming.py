"""Statistics of curves that arrive a few runs at a time, in memory that does not grow with them."""

import numpy as np

from jaxbandits.verdicts.limits import Moments

QUANTILE_RUNS = 10_000  # runs are independent, so the first of them are a fair sample
QUANTILES = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99)


def quantile_name(quantile: float) -> str:
    return f"q{100 * quantile:g}"


STATISTICS = ("mean", "variance", "min", "max", *map(quantile_name, QUANTILES), "skewness")


def quantile(curves: np.ndarray, share: float) -> np.ndarray:
    """Over the first axis. NumPy's own gives NaN beside an infinite value."""
    if np.isfinite(curves).all():
        return np.quantile(curves, share, axis=0)
    return np.quantile(curves, share, axis=0, method="nearest")


def _skewness(curves: np.ndarray) -> np.ndarray:
    """Over the first axis. It is 0 where the runs agree."""
    centred = curves - curves.mean(axis=0, dtype=float)
    squares = centred * centred
    return (squares * centred).mean(axis=0) / np.maximum(squares.mean(axis=0) ** 1.5, 1e-300)


def summarised(curves: np.ndarray, runs: range) -> tuple[np.ndarray, np.ndarray]:
    """Rows of mean, summed squared deviation, least and greatest; and the curves in the sample."""
    count, mean, variance, least, greatest = Moments.of(curves)
    moments = np.stack([mean, variance * count, least, greatest])
    return moments, curves[: max(QUANTILE_RUNS - runs.start, 0)]


class Running:
    """Parts are merged in the order of their runs, so the order of arrival changes no digit."""

    def __init__(self, runs: int) -> None:
        self._runs = runs
        self._merged: Moments | None = None
        self._early: dict[int, Moments] = {}
        self._samples: dict[int, np.ndarray] = {}
        self._of_sample = np.zeros(0)

    @np.errstate(invalid="ignore")
    def add(self, runs: range, moments: np.ndarray, sample: np.ndarray) -> None:
        if len(sample):
            self._samples[runs.start] = sample.copy()
        if sum(map(len, self._samples.values())) == min(self._runs, QUANTILE_RUNS):
            sample = np.concatenate([self._samples[first] for first in sorted(self._samples)])
            quantiles = [quantile(sample, share) for share in QUANTILES]
            self._of_sample = np.vstack([*quantiles, _skewness(sample)])
            self._samples = {}
        mean, squares, least, greatest = moments
        self._early[runs.start] = Moments(len(runs), mean, squares / len(runs), least, greatest)
        while part := self._early.pop(int(self._merged.runs) if self._merged else 0, None):
            self._merged = self._merged.merged(part) if self._merged else part

    def statistics(self) -> np.ndarray:
        """A row for each of `STATISTICS`. One run has no variance."""
        assert self._merged is not None
        runs, mean, variance, least, greatest = self._merged
        unbiased = variance * runs / (runs - 1 or np.nan)
        return np.vstack([mean, unbiased, least, greatest, self._of_sample])
