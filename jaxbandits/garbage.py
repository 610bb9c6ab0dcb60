"""Keeping Python's collector of cycles out of work that makes many objects and little garbage."""

import contextlib
import gc
import threading
from collections.abc import Iterator

_lock, _pauses = threading.Lock(), list[bool]()  # for each pause: whether the collector was on


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A full pass over JAX's objects takes about as long as compiling a kernel does."""
    with _lock:
        _pauses.append(gc.isenabled())
        gc.disable()
    try:
        yield
    finally:
        with _lock:
            if _pauses.pop():
                gc.enable()
