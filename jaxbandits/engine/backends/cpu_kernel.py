"""The CPU kernel: machine code from our own compiler, with a run in each vector lane."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxbandits import compiler
from jaxbandits.compiler import Interface, Unsupported
from jaxbandits.engine.backends.base import Backend, Buffer, Compiled, Footprint, width_on_cpu
from jaxbandits.engine.backends.disk_cache import kept_on_disk
from jaxbandits.engine.backends.xla import XLA
from jaxbandits.engine.context import Context
from jaxbandits.engine.tracing import PROGRAMS_KEPT, Traced, graph_for
from jaxbandits.garbage import collector_paused

_BATCH_BYTES = 2**23  # the kernel plays a few lanes at a time, so this bounds only memory
_MOST_LANES = 16  # of any processor, since a worker's may not be this one
# From this size of state, two runs are quicker one at a time, with vectors along their own arrays.
_BYTES_THAT_FILL_LANES = 512


@dataclass(frozen=True)
class CpuKernel(Backend):
    name, title, repeats_exactly = "llvm", "the CPU kernel", True
    platform: str = "cpu"
    falls_back: bool = field(default=False, compare=False)  # to XLA, where LLVM fails
    _errors: dict[str, str] = field(default_factory=dict, compare=False)  # by fingerprint

    def lacks(self, traced: Traced) -> Unsupported | None:
        return _first_unsupported(traced, self.platform)

    def compile(
        self, traced: Traced, interface: Interface, width: int, context: Context, runs_once: bool
    ) -> Compiled:
        lanes = min(compiler.Target.host().lanes, 1 << (width - 1).bit_length())
        with traced.compiling:
            try:
                if not (runs_once and self.lacks(traced)) and not self.failure(traced):
                    return _compiled(traced, interface, lanes, runs_once)
            except Exception as error:
                cause = f"{error!r:.200}"
                if not self.falls_back:
                    raise ValueError(
                        f"{self.title} failed to compile ({cause}). Use backend='auto' or 'xla'"
                    ) from error
                self._errors[traced.fingerprint] = cause
        return XLA(self.platform).compile(traced, interface, width, context, runs_once)

    def failure(self, traced: Traced) -> str | None:
        cause = self._errors.get(traced.fingerprint)
        return cause and (
            f"{self.title} failed to compile ({cause}), so this runs through {XLA.title}, "
            f"which is slower. backend={XLA.name!r} silences this"
        )

    def calls_blas(self, start: Traced) -> bool:
        return self.lacks(start) is not None

    def rows_played(self, width: int, runs: int) -> int:
        return min(width, _MOST_LANES * math.ceil(runs / _MOST_LANES))

    def ideal_width(self, footprint: Footprint) -> int:
        return width_on_cpu(footprint, _BATCH_BYTES)

    def width_for(self, footprint: Footprint, runs: int, workers: int) -> int:
        width = super().width_for(footprint, runs, workers)
        if width == 2 and footprint.state >= _BYTES_THAT_FILL_LANES:
            return 1
        return width if width <= _MOST_LANES else _MOST_LANES * math.ceil(width / _MOST_LANES)

    def reusable_width(self, footprint: Footprint, runs: int, workers: int) -> int:
        """A batch narrower than the lanes would need a second kernel."""
        narrowest = min(_MOST_LANES, self.ideal_width(footprint))
        return max(self.width_for(footprint, runs, workers), narrowest)


class _InLanes(Compiled):
    """It serves any number of runs. An array that varies has the axes (group, ..., lane)."""

    backend = CpuKernel.name

    def __init__(self, traced: Traced, interface: Interface, lanes: int, runs_once: bool) -> None:
        target = compiler.Target.host()
        graph = graph_for(traced, CpuKernel.platform)
        with collector_paused():
            self._kernel = compiler.Kernel(graph, interface, target, lanes, runs_once, kept_on_disk)
        self._lanes, self._first_varying = lanes, interface.arguments.index(True)
        self.working_bytes = self._kernel.heap_bytes

    def __call__(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._kernel(len(arguments[self._first_varying]), arguments)

    def put(self, array: np.ndarray, varies: bool) -> np.ndarray:
        return compiler.in_lanes(array, self._lanes) if varies else np.asarray(array, order="C")

    def room(self, shape: tuple[int, ...], dtype: np.dtype, spare: Buffer = None) -> np.ndarray:
        groups = math.ceil(shape[0] / self._lanes)
        if spare is not None:
            return spare[:groups]
        array = compiler.Target.host().empty((groups, *shape[1:], self._lanes), dtype)
        array.fill(0)
        return array

    def get(self, buffer: np.ndarray, varies: bool) -> np.ndarray:
        return compiler.by_run(buffer, len(buffer) * self._lanes) if varies else np.array(buffer)


_compiled = functools.lru_cache(2 * PROGRAMS_KEPT)(_InLanes)


@functools.lru_cache(2 * PROGRAMS_KEPT)
def _first_unsupported(traced: Traced, platform: str) -> Unsupported | None:
    return compiler.first_unsupported(graph_for(traced, platform))
