"""The cores and the memory that this process may really use, as in a container or a batch job."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_ROOT = Path("/")
# For each version of Linux's control groups, by its controller: where it is mounted, the files
# with the limit and the use, and the part of the use that is a cache of files.
_MEMORY_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        *("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
        "total_inactive_file",
    ),
}


def cores() -> int:
    """Those that the affinity and a container's quota allow, up to `JAXBANDITS_THREADS`."""
    cap = os.environ.get("JAXBANDITS_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap)):
        raise ValueError(f"JAXBANDITS_THREADS must be a whole number from 1, got {cap!r}")
    allowed = _allowed_cores(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0)
    return min(allowed, int(cap)) if cap else allowed


@functools.cache
def _allowed_cores(affinity: int) -> int:
    """The quota is slow to read, so it is read again only once the affinity has changed."""
    import loky

    return loky.cpu_count()


def free_bytes() -> int:
    """psutil gives the whole host's, so the limits of this process's control groups apply too."""
    free = psutil.virtual_memory().available
    for folder, (limit_file, use_file, cached) in _limited_groups():
        with contextlib.suppress(OSError, ValueError):
            limit, used = (int((folder / name).read_text()) for name in (limit_file, use_file))
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            free = min(free, max(limit - used + int(counts.get(cached, 0)), 0))
    return free


@functools.cache
def _limited_groups() -> list[tuple[Path, list[str]]]:
    found = []
    for folder, files in _memory_groups():
        with contextlib.suppress(OSError, ValueError):  # no such group here, or its limit is "max"
            if int((folder / files[0]).read_text()) < psutil.virtual_memory().total:
                found.append((folder, files))
    return found


def _memory_groups() -> Iterator[tuple[Path, list[str]]]:
    """This process's, and those above them. A container may see its own as the topmost."""
    listing = _ROOT / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _MEMORY_GROUPS:
            (mount, *files), own = _MEMORY_GROUPS[controller], Path(group.lstrip("/"))
            yield from ((_ROOT / mount / folder, files) for folder in (own, *own.parents))
