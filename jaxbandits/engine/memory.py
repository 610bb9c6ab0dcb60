"""Refusing work that cannot fit, before any of it is done."""

import psutil


def check_memory(nbytes: int, what: str, advice: str) -> None:
    available = psutil.virtual_memory().available
    if nbytes > available:
        raise ValueError(
            f"{what} would take {nbytes / 2**30:,.1f} GiB of memory, "
            f"and {available / 2**30:,.1f} GiB is free: {advice}"
        )


def check_result_size(nbytes: int) -> None:
    advice = "lower runs or record, trace less, sweep fewer cells, or set keep='statistics'"
    check_memory(nbytes, "the result", advice)
