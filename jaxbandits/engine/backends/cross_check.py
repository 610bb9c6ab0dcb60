"""Holding a few runs of a device's call to what the CPU kernel makes of the same arguments."""

from collections.abc import Sequence

import numpy as np

from jaxbandits.compiler import Interface
from jaxbandits.engine.backends.base import Compiled, DeviceError

RUNS_COMPARED = 16
_MOST_NEAR_TIES = 4  # in all the calls that are checked
_TOLERANCES = {4: 1e-4, 8: 1e-6}  # by a float's bytes; noise is drawn in float32 in both


class CrossCheck:
    """The two should give the same bits, and then no run has an excuse to differ.

    Once they are seen to round differently, a few may part ways, as at a near tie.
    """

    def __init__(self, reference: Compiled, interface: Interface) -> None:
        self._reference, self._interface, self._rounds_alike = reference, interface, True
        self._parted = 0

    def enforce(self, arguments: Sequence[np.ndarray], results: Sequence[np.ndarray]) -> None:
        """An array that varies has a row for each of the runs."""
        reference, (own, varying, _) = self._reference, self._interface
        expected = reference([*map(reference.put, arguments, own)])
        pairs = [
            (_by_run(ours, varies), _by_run(reference.get(theirs, varies), varies))
            for ours, theirs, varies in zip(results, expected, varying, strict=True)
        ]
        largest = np.max([_size(y) for _, y in pairs], axis=0)
        is_same = np.all([_are_equal(*pair).all(axis=1) for pair in pairs], axis=0)
        is_close = np.all([_are_close(*pair, largest).all(axis=1) for pair in pairs], axis=0)
        self._rounds_alike &= not (is_close & ~is_same).any()
        self._parted += (parted := RUNS_COMPARED - int(is_close.sum()))
        if self._parted > (0 if self._rounds_alike else _MOST_NEAR_TIES):
            raise DeviceError(f"{parted} of {RUNS_COMPARED} runs differ from the CPU kernel's")


def _by_run(array: np.ndarray, varies: bool) -> np.ndarray:
    rows = (
        array[:RUNS_COMPARED] if varies else np.broadcast_to(array, (RUNS_COMPARED, *array.shape))
    )
    return rows.reshape(RUNS_COMPARED, rows.size // RUNS_COMPARED)


def _size(rows: np.ndarray) -> np.ndarray:
    """Each run's largest finite float."""
    is_counted = np.isfinite(rows) & (rows.dtype.kind == "f")
    return np.abs(rows.astype(float)).max(axis=1, keepdims=True, initial=0, where=is_counted)


def _are_equal(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return (ours == theirs) | ((ours != ours) & (theirs != theirs))


@np.errstate(invalid="ignore", over="ignore")
def _are_close(ours: np.ndarray, theirs: np.ndarray, largest: np.ndarray) -> np.ndarray:
    if theirs.dtype.kind != "f":
        return ours == theirs
    # What a compensated sum has lost is all rounding, and as large as another array's last digit.
    tolerance = _TOLERANCES[theirs.dtype.itemsize]
    floor = np.minimum(4 * np.finfo(theirs.dtype).eps * largest, tolerance)
    return _are_equal(ours, theirs) | (abs(ours - theirs) <= tolerance * _size(theirs) + floor)
