"""Compiled code, and the NumPy arrays on which it is called."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from jaxbandits.compiler.buffers import ALIGNMENT
from jaxbandits.compiler.entry_point import NAME, Interface, function_of
from jaxbandits.compiler.ir import Block, Shape, Var
from jaxbandits.compiler.target import Target

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Kernel:
    """`graph` for many runs, `lanes` at a time. Threads may call it together.

    An array that varies has the shape (groups, ..., lanes), as `in_lanes` makes it. Code that
    `runs_once` is compiled sooner, and runs more slowly.
    """

    def __init__(
        self,
        graph: Block,
        interface: Interface,
        target: Target,
        lanes: int,
        runs_once: bool = False,
    ) -> None:
        self._graph, self._interface, self._lanes = graph, interface, lanes
        self._function = function_of(graph, interface, target, lanes, runs_once)
        engine = target.machine_code(self._function.text, lanes == 1 and not runs_once, self)
        self._entry = _SIGNATURE(engine.get_function_address(NAME))  # it releases the GIL

    @property
    def heap_bytes(self) -> int:
        """The working memory of one call."""
        return self._function.heap_bytes

    def __call__(self, groups: int, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        graph, (given, returned, in_place) = self._graph, self._interface

        def shape_of(var: Var, varies: bool) -> Shape:
            return (groups, *var.shape, self._lanes) if varies else var.shape

        # The machine code trusts these, so a mismatch would read or write outside an array.
        for i, (array, var, varies) in enumerate(zip(arguments, graph.params, given, strict=True)):
            shape, flags = shape_of(var, varies), array.flags
            is_usable = flags.c_contiguous and (flags.writeable or i not in in_place)
            if groups < 1 or (array.shape, array.dtype) != (shape, var.dtype) or not is_usable:
                raise ValueError(
                    f"argument {i} must be contiguous {var.dtype}{shape}, and writable if it is "
                    f"overwritten; got {array.dtype}{array.shape}"
                )
        results = [
            arguments[i] if i in in_place else _empty(shape_of(var, varies), var.dtype)
            for i, (var, varies) in enumerate(zip(graph.results, returned, strict=True))
        ]
        heap = _empty((self.heap_bytes,), np.dtype(np.uint8))
        arrays = [*arguments, *results, *self._function.constants]
        addresses = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        self._entry(addresses, heap.ctypes.data, groups)
        return results


def in_lanes(by_run: np.ndarray, lanes: int) -> np.ndarray:
    """From (runs, ...) to a new array (groups, ..., lanes). Spare lanes repeat the last run."""
    groups, shape = -(-len(by_run) // lanes), by_run.shape[1:]
    if spare := groups * lanes - len(by_run):
        by_run = np.concatenate([by_run, np.repeat(by_run[-1:], spare, axis=0)])
    array = _empty((groups, *shape, lanes), by_run.dtype)
    np.moveaxis(array, -1, 1)[...] = by_run.reshape(groups, lanes, *shape)
    return array


def by_run(array: np.ndarray, runs: int) -> np.ndarray:
    """The reverse of `in_lanes`."""
    groups, *shape, lanes = array.shape
    return np.array(np.moveaxis(array, -1, 1), order="C").reshape(groups * lanes, *shape)[:runs]


def _empty(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """It starts on a cache line, so that no vector straddles two."""
    room = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % ALIGNMENT)
