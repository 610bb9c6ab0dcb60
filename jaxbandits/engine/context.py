"""The precision, the device and the other JAX settings under which runs are played."""

import contextlib
import getpass
import itertools
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxbandits.engine.locks import acquired

_processes_that_computed: set[int] = set()
_worker = threading.local()


class Context(NamedTuple):
    dtype: str
    device: Any

    @classmethod
    def of(cls, dtype: str, platform: str | None = None) -> "Context":
        """With the device on which JAX would now place an array, unless it is not of `platform`."""
        if _processes_that_computed - {os.getpid()}:
            raise ValueError(
                "JAX would hang in this process, which was forked: give the executor "
                "mp_context=multiprocessing.get_context('spawn')"
            )
        _processes_that_computed.add(os.getpid())
        # No array is placed to find out, as JAX would take most of a GPU's memory for the first.
        device = jax.config.jax_default_device  # type: ignore[attr-defined]
        if device is None or isinstance(device, str):
            device = jax.local_devices(backend=device)[0]
        is_fitting = platform in (None, device.platform)
        return cls(dtype, device if is_fitting else jax.local_devices(backend=platform)[0])

    def for_each_worker(self) -> list["Context"]:
        """One for each local device, and on a CPU at least one for each core."""
        devices = [*jax.local_devices(backend=self.device.platform)]
        devices.sort(key=lambda device: device != self.device)
        count = max(len(devices), _cores() if self.device.platform == "cpu" else 1)
        return [self._replace(device=devices[i % len(devices)]) for i in range(count)]

    def on_own_device(self) -> "Context":
        """For an executor's worker, thread or process. Those on a host take its devices in turn."""
        devices = jax.local_devices(backend=self.device.platform)
        if len(devices) == 1:
            return self
        return self._replace(device=devices[_worker_number() % len(devices)])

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


def _worker_number() -> int:
    """The lowest number that no other live worker holds. A lock on a file says that it is held."""
    import filelock

    if not hasattr(_worker, "lock"):
        for _worker.number in itertools.count():
            name = f"jaxbandits-{getpass.getuser()}-worker-{_worker.number}.lock"
            with contextlib.suppress(filelock.Timeout):
                # It is released when the thread ends.
                _worker.lock = acquired(Path(tempfile.gettempdir(), name))
                break
    return _worker.number
