"""The law from which tilts are drawn: some components, and a share of unchanged runs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.environments.tilted import PLAIN, Mixture, Tilt


class Component(NamedTuple):
    """A shift of theta with the law N(mean, precision^-1), which is held up to round `end`.

    `spread` is about its covariance times G, as one number.
    """

    chance: float
    end: int
    mean: np.ndarray
    precision: np.ndarray
    spread: float


class Room(NamedTuple):
    """The most components of each kind: for the event, for the way to it, and blind ones."""

    event: int
    way: int
    blind: int


def room_for(is_gaussian: bool) -> Room:
    """A component takes time once in a run if the noise is Gaussian, and else in each round."""
    return Room(40, 16, 24) if is_gaussian else Room(11, 4, 8)


def with_share(components: Iterable[Component], share: float) -> list[Component]:
    components = list(components)
    total = sum(x.chance for x in components)
    return [x._replace(chance=share * x.chance / total) for x in components]


def floored(matrix: np.ndarray, share: float) -> np.ndarray:
    """Positive definite, and by enough to outlast rounding, though the actions do not span."""
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    largest = diagonal.max(axis=-1, keepdims=True)
    floor = np.where(largest > 0, share * (diagonal + share**0.5 * largest), 1)
    return matrix + floor[..., None] * np.eye(matrix.shape[-1])


class Proposal:
    """With no components, every run is plain and weighs 1.

    Every mixture has as many rows, so that no stage compiles anew.
    """

    def __init__(self, components: Sequence[Component], dim: int, is_gaussian: bool) -> None:
        self.components = sorted(with_share(components, 1), key=lambda x: x.end)
        self._dim, self._is_gaussian = dim, is_gaussian
        spare = sum(room_for(is_gaussian)) + is_gaussian - len(components)
        assert spare >= is_gaussian  # the closed forms stop at a row whose end is 0
        end = 0 if is_gaussian else max((x.end for x in components), default=0)
        rows = self.components + [Component(0.0, end, np.zeros(dim), np.eye(dim), 0.0)] * spare
        self._chances, ends, means, precisions, spreads = map(np.array, zip(*rows, strict=True))
        with np.errstate(divide="ignore"):
            laws: list[Any] = [ends, np.log(self._chances), means]
        log_dets = np.linalg.slogdet(precisions)[1]
        self.mixture = Mixture(
            *laws, *((precisions, log_dets, None) if is_gaussian else (None, None, spreads))
        )

    def draw(self, count: int, rng: np.random.Generator) -> Tilt:
        """With a row for each run."""
        zeros = np.zeros(count, int)
        if not self.components:
            return self.windows(zeros, zeros, np.zeros((count, self._dim)))
        chosen = rng.choice(len(self._chances), count, p=self._chances)
        mixture, shift = self.mixture, np.asarray(self.mixture.means)[chosen]
        for k, component in enumerate(self.components if self._is_gaussian else ()):
            rows, root = chosen == k, np.linalg.cholesky(np.linalg.inv(component.precision))
            shift[rows] += rng.standard_normal((rows.sum(), self._dim)) @ root.T
        stop = np.where(rng.random(count) < PLAIN, 0, mixture.ends[chosen])
        return _tilt(
            zeros, stop, shift, None if mixture.spreads is None else mixture.spreads[chosen]
        )

    def windows(self, start: np.ndarray, stop: np.ndarray, shift: np.ndarray) -> Tilt:
        """Fixed shifts, which belong to no component."""
        return _tilt(start, stop, shift, None if self._is_gaussian else np.zeros(len(start)))


def _tilt(*rows: Any) -> Tilt:
    return Tilt(*rows)
