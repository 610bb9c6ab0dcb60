"""A checkpoint folder: "study.json" says what it is of, and each ".npz" file holds one tile.

A tile is named by its cells and runs, and not by how the work was cut up, so another machine or a
call with more runs can use it. No file is ever unpickled.
"""

import contextlib
import json
import os
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.checkpoint.identity import first_difference
from jaxbandits.io.files import DRAFT_PREFIX, check_version, replacing

FORMAT_VERSION = 1
_MANIFEST, _LOCK = "study.json", "lock"
_DAMAGE = zipfile.BadZipFile, EOFError, KeyError, ValueError


class Record(NamedTuple):
    """A saved tile. An unfinished one has a `tiling`: the width and mask of its saved state."""

    path: Path
    spans: list[tuple[int, int, int]]  # (cell, first run, one past the last run)
    done: int
    tiling: dict | None
    backend: str
    played_on: dict[str, str]

    def arrays(self) -> dict[str, np.ndarray] | None:
        with _unless_damaged(self.path), _opened(self.path) as file:
            return {name: file[name] for name in file.files if name != "about"}
        return None


class Checkpoint:
    def __init__(self, folder: Path, toolchain: str) -> None:
        self._folder, self._toolchain = folder, toolchain

    def records(self) -> list[Record]:
        """Finished tiles first, then the furthest. Other versions' unfinished ones are left out."""
        found = []
        for path in sorted(self._folder.glob("tile-*.npz")):
            with _unless_damaged(path), _opened(path) as file:
                about = _upgraded(json.loads(file["about"].item()))
                if about["tiling"] is None or about["toolchain"] == self._toolchain:
                    found.append(Record(path, *(about[name] for name in Record._fields[1:])))
        return sorted(found, key=lambda r: (r.tiling is not None, -_runs(r.spans) * r.done))

    def save(
        self,
        spans: list,
        done: int,
        tiling: dict | None,
        backend: str,
        played_on: dict,
        arrays: dict,
    ) -> None:
        about = {"spans": spans, "done": done, "tiling": tiling, "toolchain": self._toolchain}
        about |= {"backend": backend, "played_on": played_on}
        path = self._folder / f"tile-{spans[0][0]}-{spans[0][1]}-{_runs(spans)}.npz"
        try:
            with replacing(path, tidy=False) as draft:
                np.savez(draft, about=json.dumps(about), **arrays)
        except OSError as error:
            if not self._folder.is_dir():
                gone = f"checkpoint {self._folder} was removed or renamed while the study ran"
                raise FileNotFoundError(f"{gone}: put it back, or start again") from error
            raise OSError(
                error.errno,
                f"cannot write to checkpoint {self._folder}: {error.strerror}. All that was saved "
                "is whole: mend that, and run the same study again",
            ) from error


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str], study: dict, code: dict, toolchain: str
) -> Iterator[Checkpoint]:
    """Hold the folder for this study. Any other folder is refused before a byte is written."""
    import filelock

    folder = Path(path).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"checkpoint must be a folder, but {folder} is a file")
    manifest = {"jaxbandits_format": FORMAT_VERSION, "study": study, "code": code}
    _check_owner(folder, manifest)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"checkpoint {folder} is in use by another process: wait for it, or use another folder"
        ) from None
    with held:
        _check_owner(folder, manifest)  # another study may have taken it in the meantime
        for draft in folder.glob(f"{DRAFT_PREFIX}*"):
            draft.unlink()
        if not (folder / _MANIFEST).exists():
            with replacing(folder / _MANIFEST) as draft:
                draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        yield Checkpoint(folder, toolchain)


def _check_owner(folder: Path, manifest: dict) -> None:
    path = folder / _MANIFEST
    if not path.exists():
        for other in folder.glob("*"):
            if other.name != _LOCK and not other.name.startswith("."):
                raise ValueError(
                    f"checkpoint {folder} holds {other.name} and no study: use an empty folder"
                )
        return
    try:
        saved = json.loads(path.read_bytes())
        version, study, code = (saved[key] for key in ("jaxbandits_format", "study", "code"))
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is not a jaxbandits checkpoint's, or is damaged") from None
    check_version(path, version, FORMAT_VERSION)
    difference = first_difference(study, manifest["study"])
    if any(manifest["code"].get(tools, digest) != digest for tools, digest in code.items()):
        difference = difference or "your own code has changed"
    if difference:
        raise ValueError(
            f"checkpoint {folder} belongs to a different study ({difference}): "
            "use another folder, or delete that one"
        )


def _upgraded(about: dict) -> dict:
    """Version 0.1 had only XLA, and recorded no more than "jaxbandits 0.1.0, jax 0.8.0, cpu"."""
    *packages, device = about["toolchain"].split(", ")
    played_on = {"device": device} | dict(package.split() for package in packages)
    return {"backend": "xla", "played_on": played_on} | about


def _runs(spans: list) -> int:
    return sum(stop - start for _, start, stop in spans)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
        yield file


@contextlib.contextmanager
def _unless_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        warnings.warn(f"{path} is damaged, so its runs are played again", UserWarning, stacklevel=1)
