"""Statistics of curves that arrive a few runs at a time, in memory that does not grow with them."""

import numpy as np

from jaxbandits.verdicts.limits import skewness_of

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


def summarised(curves: np.ndarray, runs: range) -> tuple[np.ndarray, np.ndarray]:
    """Rows of mean, summed squared deviation, least and greatest; and the curves in the sample."""
    with np.errstate(invalid="ignore"):  # an infinite metric has no variance
        mean, variance = curves.mean(axis=0, dtype=float), curves.var(axis=0, dtype=float)
    moments = np.stack([mean, variance * len(runs), curves.min(axis=0), curves.max(axis=0)])
    return moments, curves[: max(QUANTILE_RUNS - runs.start, 0)]


class Running:
    """Parts are merged in the order of their runs, so the order of arrival changes no digit."""

    def __init__(self, runs: int) -> None:
        self._runs, self._merged = runs, 0
        self._moments = np.zeros(0)
        self._early: dict[int, tuple[int, np.ndarray]] = {}
        self._samples: dict[int, np.ndarray] = {}
        self._of_sample = np.zeros(0)

    @np.errstate(invalid="ignore")
    def add(self, runs: range, moments: np.ndarray, sample: np.ndarray) -> None:
        if len(sample):
            self._samples[runs.start] = sample.copy()
        if sum(map(len, self._samples.values())) == min(self._runs, QUANTILE_RUNS):
            sample = np.concatenate([self._samples[first] for first in sorted(self._samples)])
            quantiles = [quantile(sample, share) for share in QUANTILES]
            self._of_sample = np.vstack([*quantiles, skewness_of(sample)])
            self._samples = {}
        self._early[runs.start] = len(runs), moments
        while self._merged in self._early:
            self._merge(*self._early.pop(self._merged))

    def statistics(self) -> np.ndarray:
        """A row for each of `STATISTICS`. One run has no variance."""
        mean, squares, least, greatest = self._moments
        variance = squares / (self._runs - 1 or np.nan)
        return np.vstack([mean, variance, least, greatest, self._of_sample])

    def _merge(self, count: int, moments: np.ndarray) -> None:
        """The pairwise update of Chan, Golub and LeVeque."""
        if self._merged:
            (mean, squares, least, greatest), share = self._moments, count / (self._merged + count)
            shift = moments[0] - mean
            squares = squares + moments[1] + shift**2 * self._merged * share
            ends = np.minimum(least, moments[2]), np.maximum(greatest, moments[3])
            merged = np.where(np.isfinite(shift), mean + shift * share, mean + moments[0])
            moments = np.stack([merged, squares, *ends])
        self._moments, self._merged = moments, self._merged + count
