"""Holding a lock on a file, on any file system."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

SOFT = ".soft"  # ends the name of a lock that is held for as long as its file exists
_WAIT_SECONDS = 0.2  # one attempt removes a dead process's file, and it takes another to lock


def acquired(path: Path) -> "BaseFileLock":
    """A lock that is now held. It raises `filelock.Timeout` if another holds it.

    Some network file systems have no `flock`. There the lock is a file that names its holder, and
    is taken over once that process has died, if it was on this host.
    """
    import filelock

    # filelock's own fallback knows only one of the errors, and takes the empty file that `flock`
    # leaves for a lock that is held.
    lock: BaseFileLock = filelock.FileLock(path, thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise
    except OSError:
        lock = filelock.SoftFileLock(f"{path}{SOFT}", thread_local=False)
        lock.acquire(_WAIT_SECONDS)
    return lock
