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


def default_device() -> Any:
    """Where JAX would now place an array. None is placed, as JAX would then fill a GPU."""
    if _processes_that_computed - {os.getpid()}:
        raise ValueError(
            "JAX would hang in this process, which was forked: give the executor "
            "mp_context=multiprocessing.get_context('spawn')"
        )
    _processes_that_computed.add(os.getpid())
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


class Context(NamedTuple):
    """`device` is JAX's. Workers take the devices of a kind in turn, by their number `worker`."""

    dtype: str
    device: Any
    worker: int = 0

    @classmethod
    def of(cls, dtype: str, platform: str | None = None) -> "Context":
        """With the default device, unless it is not of `platform`."""
        default = cls(dtype, default_device())
        return default.on(platform or default.device.platform)

    def on(self, platform: str) -> "Context":
        """With this worker's device of that kind, and no number, so that equal ones share code."""
        if platform == self.device.platform:
            return Context(self.dtype, self.device)
        devices = jax.local_devices(backend=platform)
        return Context(self.dtype, devices[self.worker % len(devices)])

    def for_worker(self, number: int) -> "Context":
        devices = jax.local_devices(backend=self.device.platform)
        own = devices[(devices.index(self.device) + number) % len(devices)]
        return Context(self.dtype, own, number)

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


def worker_number() -> int:
    """For an executor's thread: the lowest that no other on the host holds, by a lock on a file."""
    import filelock

    if not hasattr(_worker, "lock"):
        for _worker.number in itertools.count():
            name = f"jaxbandits-{getpass.getuser()}-worker-{_worker.number}.lock"
            with contextlib.suppress(filelock.Timeout):
                # It is released when the thread ends.
                _worker.lock = acquired(Path(tempfile.gettempdir(), name))
                break
    return _worker.number
