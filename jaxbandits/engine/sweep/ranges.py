"""The values that a searched or tuned parameter may take."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.checks import as_integer

MAX_COORDINATES = 10_000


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
