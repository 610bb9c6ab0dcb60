"""Machine code kept on disk, so that another process need not compile it again.

An entry is named by a digest of all that LLVM was given, so changed code never finds an old one.
The cache only saves time: where it cannot be read or written, the code is compiled.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from jaxbandits.io.files import replacing

MOST_BYTES = 2**26  # over a thousand kernels
_SEAL_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path | None:
    chosen = os.environ.get("JAXBANDITS_CACHE", "")
    if chosen.lower() in ("off", "0"):
        return None
    if chosen and not os.path.isabs(os.path.expanduser(chosen)):
        raise ValueError(f"JAXBANDITS_CACHE must be 'off' or a folder's full path, got {chosen!r}")
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(chosen or os.path.join(home, "jaxbandits")))


def kept_on_disk(source: str, compile_it: Callable[[], bytes]) -> bytes:
    """What `compile_it` gives, which must depend on `source` alone."""
    if (folder := cache_folder()) is None:
        return compile_it()
    path = folder / "kernels" / f"{hashlib.sha256(source.encode()).hexdigest()}.kernel"
    with contextlib.suppress(OSError):
        if code := _read(path):
            return code
    code = compile_it()
    with contextlib.suppress(OSError):
        _write(path, code)
    return code


def _read(path: Path) -> bytes | None:
    """None if it is damaged, was written under another name, or could be another user's work."""
    with path.open("rb") as file:
        if not _is_private(os.fstat(file.fileno())):
            return None
        seal, code = file.read(_SEAL_BYTES), file.read(MOST_BYTES)
    if seal != _seal(path, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the longest unused are the first to go
    return code


def _write(path: Path, code: bytes) -> None:
    folder = path.parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_private(folder.stat()):
        return
    with replacing(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(_seal(path, code) + code)
    entries, total = [(x.stat(), x) for x in folder.glob("[!.]*.kernel")], 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        if (total := total + status.st_size) > MOST_BYTES:
            entry.unlink(missing_ok=True)


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    """On Windows, which has no such modes, the folder of the user's profile keeps others out."""
    is_open = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return os.name == "nt" or (status.st_uid == os.geteuid() and not is_open)
