"""Waiting for machine code that cannot be cut into short calls, and so does not heed Ctrl-C.

The start of a run is such code. It may pass over every round, as for a `theta` function's norm.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from jaxbandits.engine.context import Context

Value = TypeVar("Value")
_POLL_SECONDS = 0.05


def interruptibly(
    work: Callable[[], Value], context: Context, is_wanted: Callable[[], bool] = lambda: True
) -> Value:
    """Do it in a thread of its own. After Ctrl-C that is left to end alone, or with the process."""
    outcome: Future[Value] = Future()

    def settle() -> None:
        try:
            with context.entered():
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=settle, daemon=True).start()
    while not wait([outcome], _POLL_SECONDS).done:
        if not is_wanted():
            raise KeyboardInterrupt  # in a worker's thread, which no signal reaches
    return outcome.result()
