"""The NVIDIA kernel: PTX from our own compiler, with a run in each thread."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxbandits import compiler
from jaxbandits.compiler import Interface, Unsupported
from jaxbandits.engine.backends import cuda_driver
from jaxbandits.engine.backends.base import Backend, Compiled, DeviceError, DeviceFull, Footprint
from jaxbandits.engine.backends.cpu_kernel import CpuKernel
from jaxbandits.engine.backends.cross_check import RUNS_COMPARED, CrossCheck
from jaxbandits.engine.backends.cuda_driver import Device, DeviceArray
from jaxbandits.engine.backends.disk_cache import kept_on_disk
from jaxbandits.engine.context import Context
from jaxbandits.engine.tracing import PROGRAMS_KEPT, Traced

_BATCH_BYTES, _WIDEST = 2**30, 2**17  # twice the threads that the largest GPUs play at once
# Recorded rounds come back group by group. So a wide batch has few groups, and a narrow one small
# groups, which waste few threads.
_WIDE_BATCH, _LARGE_GROUP = 4096, 1024
_LARGEST_BLOCK = 128
_MOST_ARRAYS = 256  # each takes one of a launch's 512 parameters, which others need too
_ROUNDS_CHECKED = 2048  # past the first time that float32 rebuilds a ridge state
_ROUNDS_IN_A_CHECK = 64  # so few that runs which round differently seldom part ways


@dataclass(frozen=True)
class CudaKernel(Backend):
    """JAX itself computes on the CPU meanwhile, and so claims none of a GPU's memory."""

    name, title, repeats_exactly, draws_ahead = "cuda", "the NVIDIA kernel", True, False
    platform: str = "cpu"
    gpus: int = field(default=1, compare=False)
    falls_back: bool = field(default=False, compare=False)  # to the CPU kernel, if the GPU fails
    _errors: list[str] = field(default_factory=list, compare=False)

    @functools.cached_property
    def on_host(self) -> Backend:
        return CpuKernel(falls_back=True)

    @property
    def devices(self) -> int:
        try:
            return cuda_driver.count_devices()
        except DeviceError:  # which `compile` then raises, where it can be recovered from
            return 1

    @property
    def workers(self) -> int:
        return self.gpus

    def lacks(self, traced: Traced) -> Unsupported | None:
        if max(len(traced.jaxpr.in_avals), len(traced.jaxpr.out_avals)) > _MOST_ARRAYS:
            return Unsupported(f"room for more than {_MOST_ARRAYS} separate arrays", None)
        return self.on_host.lacks(traced)

    def compile(
        self, traced: Traced, interface: Interface, width: int, context: Context, runs_once: bool
    ) -> Compiled:
        if self._errors or (runs_once and self.lacks(traced)):
            return self.on_host.compile(traced, interface, width, context, runs_once)
        device = cuda_driver.device_numbered(context.worker % self.devices)
        reference = self.on_host.compile(traced, interface, RUNS_COMPARED, context, runs_once)
        with traced.compiling, context.entered():
            return _compiled(traced, interface, _stride(width), runs_once, device, reference)

    def give_up(self, error: DeviceError) -> None:
        cause = f"{self.title} failed ({error}), which may spoil the GPU until Python restarts"
        if isinstance(error, DeviceFull):
            cause = (
                f"the GPU has no room for even {compiler.WARP} runs ({error}). JAX leaves it more "
                "with XLA_PYTHON_CLIENT_PREALLOCATE=false"
            )
        else:
            _compiled.cache_clear()
        if not self.falls_back:
            raise type(error)(f"{cause}. backend='llvm' plays on the CPU") from None
        self._errors.append(cause)

    def failure(self, traced: Traced) -> str | None:
        if not self._errors:
            return None
        return f"{self._errors[0]}. So this runs on the CPU, where backend='llvm' would be faster"

    def calls_blas(self, start: Traced) -> bool:
        return self.on_host.calls_blas(start)

    def rows_played(self, width: int, runs: int) -> int:
        return _stride(width) * math.ceil(runs / _stride(width))

    def ideal_width(self, footprint: Footprint) -> int:
        return max(1, min(_BATCH_BYTES // max(sum(footprint), 1), _WIDEST))

    def reusable_width(self, footprint: Footprint, runs: int, workers: int) -> int:
        return self.width_for(footprint, runs, workers)


def _stride(width: int) -> int:
    return _LARGE_GROUP if width >= _WIDE_BATCH else compiler.WARP


class _Shared:
    """An array that all runs share. It stays on the host, and is sent once, if a kernel asks."""

    def __init__(self, device: Device, array: np.ndarray) -> None:
        self._device, self.array = device, np.asarray(array, order="C")

    @functools.cached_property
    def _sent(self) -> DeviceArray:
        return DeviceArray.of(self._device, self.array)

    @property
    def address(self) -> int:
        return self._sent.address


class _InThreads(Compiled):
    """It serves any number of runs. An array that varies has the axes (group, ..., thread)."""

    backend, working_bytes = CudaKernel.name, 0
    most_seconds = 0.5  # a desktop's watchdog ends a launch after some two seconds

    def __init__(
        self,
        traced: Traced,
        interface: Interface,
        stride: int,
        runs_once: bool,
        device: Device,
        reference: Compiled,
    ) -> None:
        self._interface, self._stride, self._device = interface, stride, device
        self._code, self.device_kind = _code(traced, interface, stride, runs_once), device.name
        self._function = cuda_driver.Function(device, self._code.ptx)
        self._constants = [_Shared(device, table) for table in self._code.constants]
        self._check, self._groups_checked = (
            CrossCheck(reference, interface),
            np.random.default_rng(0),
        )
        self._checked_up_to = 0
        self._resumed_rounds_checked = 0  # of batches that began beyond that round

    def __call__(self, arguments: Sequence) -> list:
        return self.advance(arguments, 0, 1)

    def reach(self, done: int) -> int:
        if done < self._checked_up_to < _ROUNDS_CHECKED:
            return self._checked_up_to
        return done + _ROUNDS_IN_A_CHECK if self._is_unchecked(done) else sys.maxsize

    def _is_unchecked(self, done: int) -> bool:
        """Whether the round after `done` is to be held to the CPU kernel."""
        if done > self._checked_up_to:
            return max(self._checked_up_to, self._resumed_rounds_checked) < _ROUNDS_CHECKED
        return done == self._checked_up_to < _ROUNDS_CHECKED

    def advance(self, arguments: Sequence, done: int, stop: int) -> list:
        given = [_Shared(self._device, x) if isinstance(x, np.ndarray) else x for x in arguments]
        groups = arguments[self._interface.arguments.index(True)].shape[0]
        if not self._is_unchecked(done) or stop > done + _ROUNDS_IN_A_CHECK:
            return self._launch(given, groups)
        group = int(self._groups_checked.integers(groups))
        places = np.linspace(0, self._stride - 1, RUNS_COMPARED).astype(int)

        def sampled(buffer: DeviceArray | _Shared) -> np.ndarray:
            if isinstance(buffer, _Shared):
                return buffer.array
            return np.moveaxis(buffer.row(group)[..., places], -1, 0)

        before = [*map(sampled, given)]
        results = self._launch(given, groups)
        self._check.enforce(before, [*map(sampled, results)])
        if done > self._checked_up_to:
            self._resumed_rounds_checked += stop - done
        else:
            self._checked_up_to = max(self._checked_up_to, stop)
        return results

    def put(self, array: np.ndarray, varies: bool) -> DeviceArray | _Shared:
        if not varies:
            return _Shared(self._device, array)
        return DeviceArray.of(self._device, compiler.in_lanes(array, self._stride))

    def room(self, shape: tuple[int, ...], dtype: np.dtype, spare: object = None) -> DeviceArray:
        groups = math.ceil(shape[0] / self._stride)
        return DeviceArray(self._device, (groups, *shape[1:], self._stride), dtype).zeroed()

    def get(self, buffer: DeviceArray | _Shared, varies: bool) -> np.ndarray:
        if isinstance(buffer, _Shared):
            return buffer.array.copy()
        return compiler.by_run(buffer.whole(), buffer.shape[0] * self._stride)

    def get_first(self, buffer: DeviceArray, count: int) -> np.ndarray:
        return compiler.by_run(buffer.first_columns(count), buffer.shape[0] * self._stride)

    def _launch(self, given: list, groups: int) -> list:
        code, device, (own, varying, in_place) = self._code, self._device, self._interface
        for array, var in zip(given, code.arguments, strict=False):
            if isinstance(array, DeviceArray):  # the kernel trusts these
                assert (array.shape, array.dtype) == ((groups, *var.shape, self._stride), var.dtype)
        shared = [x.array for x, varies in zip(given, own, strict=True) if not varies]
        arguments = [*given, *(_Shared(device, x) for x in code.on_host(1, shared))]

        def place_for(i: int) -> DeviceArray | _Shared:
            if i in in_place or i in code.known:
                return arguments[code.known.get(i, i)]
            var = code.results[i]
            shape = (groups, *var.shape, self._stride) if varying[i] else var.shape
            return DeviceArray(device, shape, var.dtype)

        results = [*map(place_for, range(len(varying)))]
        heap = DeviceArray(device, (groups, code.heap_bytes), np.dtype(np.uint8))
        arrays: list = [*arguments, *results, *self._constants]
        parameters: list = [np.uint64(heap.address), np.uint64(code.heap_bytes), np.uint32(0)]
        parameters += [
            np.uint64(arrays[i].address) if element is None else arrays[i].array.flat[element]
            for i, element in code.parameters
        ]
        block_size = min(self._stride, _LARGEST_BLOCK)
        self._function.launch(groups * self._stride // block_size, block_size, parameters)
        return [
            x if varies or isinstance(x, _Shared) else _Shared(device, x.whole())
            for x, varies in zip(results, varying, strict=True)
        ]


_compiled = functools.lru_cache(2 * PROGRAMS_KEPT)(_InThreads)


@functools.lru_cache(2 * PROGRAMS_KEPT)
def _code(traced: Traced, interface: Interface, stride: int, once: bool) -> compiler.DeviceCode:
    try:
        graph = compiler.graph_of(traced.jaxpr)
        return compiler.DeviceCode(graph, interface, stride, once, kept_on_disk)
    except Exception as error:
        raise DeviceError(f"it did not compile: {error!r:.200}") from error
