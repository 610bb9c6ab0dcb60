"""Writing a file atomically, and checking one before it is read."""

import codecs
import contextlib
import os
import platform
import uuid
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path

import psutil

DRAFT_PREFIX = ".saving-"
ENCODING = "utf-8-sig"  # with or without a byte-order mark
MAX_BYTES = 2**28  # of a table or a graph


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], tidy: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` once it is complete and on disk.

    With `tidy`, it first removes the drafts that killed processes on this host left in the folder.
    """
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: there is no folder {path.parent}")
    prefix = f"{DRAFT_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
    for old in path.parent.glob(f"{prefix}*") if tidy else ():
        process = old.name.removeprefix(prefix).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with contextlib.suppress(OSError):  # it may be another user's
                old.unlink()
    draft = path.with_name(f"{prefix}{os.getpid()}-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def existing(path: str | os.PathLike[str], most_bytes: int | None = None) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if most_bytes is not None:
        check_size(path, path.stat().st_size, most_bytes)
    return path


def check_size(path: Path, size: int, most_bytes: int, how: str = "") -> None:
    if size > most_bytes:
        held = f"{size / 2**20:,.1f} MiB {how}".strip()
        raise ValueError(f"{path} holds {held}, and the limit is {most_bytes // 2**20:,} MiB")


def check_version(path: Path, found: object, known: int) -> None:
    if found not in range(1, known + 1):
        shown = repr(found) if isinstance(found, str) else found
        raise ValueError(
            f"{path} has format version {shown}, and this jaxbandits reads up to version {known}: "
            "upgrade jaxbandits, or correct the number"
        )


@contextlib.contextmanager
def decoding(path: Path, encoding: str | None) -> Iterator[None]:
    """`encoding` is None for a format that is always UTF-8."""
    try:
        codecs.lookup(encoding or ENCODING)
    except LookupError as error:
        raise ValueError(f"{path}: {error}") from None
    try:
        yield
    except UnicodeError as error:
        tried = "UTF-8" if encoding in (None, ENCODING) else encoding
        cure = ", or name its encoding, as in encoding='latin-1'" if encoding else ""
        raise ValueError(f"{path} is not {tried} text: save it as UTF-8{cure} ({error})") from None


def decoded(path: Path, encoding: str | None = None) -> str:
    with decoding(path, encoding):
        return path.read_text(encoding or ENCODING)


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    with decoding(path, encoding), path.open(encoding=encoding) as file:
        yield from file


def warn(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", UserWarning, stacklevel=4)
