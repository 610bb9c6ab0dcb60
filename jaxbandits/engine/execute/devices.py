"""Giving each worker on a host a device of its own, whether workers are threads or processes."""

import getpass
import itertools
import tempfile
import threading
from pathlib import Path

import jax

from jaxbandits.engine.backends.context import Context

_worker = threading.local()


def on_own_device(context: Context) -> Context:
    """With more workers than devices, they are shared out in turn."""
    devices = jax.local_devices(backend=context.device.platform)
    return context._replace(device=devices[_place() % len(devices)]) if devices[1:] else context


def _place() -> int:
    """The lowest number that no other live worker holds. A lock on a file says that it is held."""
    import filelock

    if not hasattr(_worker, "lock"):
        for _worker.place in itertools.count():
            name = f"jaxbandits-{getpass.getuser()}-worker-{_worker.place}.lock"
            lock = filelock.FileLock(Path(tempfile.gettempdir(), name), thread_local=False)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                continue
            _worker.lock = lock  # which is released when the thread ends
            break
    return _worker.place
