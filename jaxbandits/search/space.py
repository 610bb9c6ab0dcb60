"""The box that a search moves in. Optimisers see it as the unit cube."""

import math
from collections.abc import Mapping

import numpy as np

from jaxbandits.engine.sweep.grid import MAX_COORDINATES, Range

Parameters = dict[str, float | np.ndarray]


class Space:
    """All of a search's parameters, laid end to end. A point is a row of their values.

    Attributes:
        places: For each parameter, the columns of its entries, in its own shape.
        origin: The point of the unit cube whose values are nearest to zero.
    """

    def __init__(self, over: object) -> None:
        if not isinstance(over, Mapping) or not over:
            raise TypeError(f"over must be a dict such as {{'gap': Range(0, 1)}}, got {over!r:.60}")
        self.places: dict[str, np.ndarray] = {}
        self.size = 0
        for name, box in over.items():
            if not isinstance(name, str) or not isinstance(box, Range):
                raise TypeError(f"over must map names to Ranges, got {name!r}: {box!r:.60}")
            self.places[name] = self.size + np.arange(math.prod(box.shape)).reshape(box.shape)
            self.size += math.prod(box.shape)
        if self.size > MAX_COORDINATES:
            raise ValueError(
                f"over has {self.size:,} numbers, and the limit is {MAX_COORDINATES:,}"
            )
        self.low, self.high, self.is_log = (
            np.concatenate(
                [np.broadcast_to(getattr(x, end), x.shape).ravel() for x in over.values()]
            ).astype(kind)
            for end, kind in (("low", float), ("high", float), ("log", bool))
        )
        self.start = self._scaled(self.low)
        self.width = self._scaled(self.high) - self.start
        self.origin = self.unit(np.clip(0, self.low, self.high))

    def values(self, unit: np.ndarray) -> np.ndarray:
        """The ends and zero are hit exactly, since hard instances often lie there."""
        scaled = self.start + unit * self.width
        values = np.where(self.is_log, np.exp(scaled * self.is_log), scaled)
        values = np.select(
            [unit <= 0, unit >= 1, unit == self.origin], [self.low, self.high, 0], values
        )
        return np.clip(values, self.low, self.high)

    def unit(self, values: np.ndarray) -> np.ndarray:
        return (self._scaled(values) - self.start) / np.where(self.width > 0, self.width, 1)

    def parameters(self, point: np.ndarray) -> Parameters:
        return {n: point[at] if at.ndim else float(point[at]) for n, at in self.places.items()}

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.is_log, np.log(np.where(self.is_log, values, 1)), values)
