"""The JAX settings under which a simulation runs."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

_processes_that_computed: set[int] = set()


class Context(NamedTuple):
    dtype: str
    device: Any

    @classmethod
    def of(cls, dtype: str, backend: str = "auto") -> "Context":
        """With the device on which JAX would now place a new array, or the CPU for its kernel."""
        if _processes_that_computed - {os.getpid()}:
            raise ValueError(
                "JAX would hang in this process, which was forked: give the executor "
                "mp_context=multiprocessing.get_context('spawn')"
            )
        _processes_that_computed.add(os.getpid())
        return cls(dtype, jax.devices("cpu")[0] if backend == "llvm" else jax.device_put(0).device)

    def for_each_worker(self) -> list["Context"]:
        """One for each local device, and on a CPU at least one for each core."""
        devices = [*jax.local_devices(backend=self.device.platform)]
        devices.sort(key=lambda device: device != self.device)
        count = max(len(devices), _cores() if self.device.platform == "cpu" else 1)
        return [self._replace(device=devices[i % len(devices)]) for i in range(count)]

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """These settings are local to a thread: each worker enters them, and the user's stay."""
        with (
            jax.enable_x64(self.dtype == "float64"),
            jax.default_matmul_precision("highest"),  # or some GPUs keep only three digits
            jax.threefry_partitionable(True),  # the other setting gives other numbers
            jax.default_device(self.device),
        ):
            yield


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
