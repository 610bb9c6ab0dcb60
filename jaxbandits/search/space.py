"""The box that a search moves in. Optimisers see it as the unit cube."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.checks import as_integer

MAX_COORDINATES = 10_000
Parameters = dict[str, float | np.ndarray]


@dataclass(frozen=True)
class Range:
    """The values that a parameter may take: every entry lies from `low` to `high`.

    Attributes:
        low: The least value: one number for all entries, or an array that broadcasts to `shape`.
        high: The greatest, likewise.
        shape: The parameter's shape. By default it is that of the ends, and so usually a number.
        log: Whether to search evenly in the logarithm, which needs `low` to be positive.

    Examples:
        >>> import jaxbandits as jb
        >>> jb.Range(0, 1, shape=(32, 2))  # a table of costs
        Range(low=0, high=1, shape=(32, 2), log=False)
    """

    low: ArrayLike
    high: ArrayLike
    shape: tuple[int, ...] = ()
    log: bool = False

    def __post_init__(self) -> None:
        low, high = np.asarray(self.low), np.asarray(self.high)
        if low.dtype.kind not in "iuf" or high.dtype.kind not in "iuf":
            raise TypeError(f"a Range's ends must be numbers, got {self.low!r} and {self.high!r}")
        sizes = self.shape if isinstance(self.shape, tuple | list) else (self.shape,)
        shape = tuple(as_integer("each size in shape", n, 1, MAX_COORDINATES) for n in sizes)
        try:
            shape = shape or np.broadcast_shapes(low.shape, high.shape)
            low, high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
        except ValueError:
            raise ValueError(
                f"a Range's ends have the shapes {low.shape} and {high.shape}, which do not "
                f"broadcast to {shape or 'each other'}"
            ) from None
        if math.prod(shape) > MAX_COORDINATES:
            raise ValueError(f"a Range may have up to {MAX_COORDINATES:,} entries, not {shape}")
        if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
            raise ValueError(f"a Range needs finite ends with low <= high, got {self!r:.100}")
        if self.log and (low <= 0).any():
            raise ValueError(f"a Range with log=True needs a positive low, got {self.low!r:.60}")
        object.__setattr__(self, "shape", shape)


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
