"""A checkpoint folder: "study.json" says what it is of, and each ".npz" file holds one batch.

A batch is named by its cells and runs, and not by how the work was cut up, so another machine or a
call with more runs can use it. No file is ever unpickled.
"""

import contextlib
import json
import os
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxbandits.engine.batching import Group, Segment
from jaxbandits.engine.collect import Collector, Kept
from jaxbandits.engine.dispatch import Task
from jaxbandits.engine.identity import code_digests, first_difference, study_of, toolchain_of
from jaxbandits.engine.plan import Plan
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.runs import Snapshot
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.workers import Stretch
from jaxbandits.io.files import DRAFT_PREFIX, check_version, replacing
from jaxbandits.results import migration
from jaxbandits.theory.case import Record

FORMAT_VERSION = 2
_MANIFEST, _LOCK = "study.json", "lock"
_DAMAGE = zipfile.BadZipFile, EOFError, KeyError, ValueError


class Checkpoint:
    """A folder that is held for one plan.

    Attributes:
        covered: For each cell, the runs that `restore` found, finished or not.
        rounds_restored: The rounds that those have played, summed over runs.
    """

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan, self._toolchain = folder, plan, toolchain_of(plan)
        self._positions = {cell: i for i, cell in enumerate(plan.cells)}
        self._groups = {cell: group for group in plan.groups for cell in group.cells}
        self._unfinished: list[tuple[Path, Record]] = []
        self.covered: dict[Cell, list[range]] = defaultdict(list)
        self.rounds_restored = 0

    def restore(self, collector: Collector) -> None:
        """Give it the finished batches. Where two files hold one run, the further one counts."""
        for path, about in self._usable():
            segments = self._segments(about)
            if any(map(self._is_unwanted, segments)) or (arrays := _arrays_in(path)) is None:
                continue
            for cell, runs in segments:
                self.covered[cell].append(runs)
                self.rounds_restored += len(runs) * about["done"]
            collector.credit(about["backend"], about["played_on"])
            if about["tiling"] is None:
                collector.add(segments, arrays)
            else:
                self._unfinished.append((path, about))

    def unfinished(self) -> Iterator[Task]:
        """Each goes on with the width that it began with. They are read one at a time."""
        for path, about in self._unfinished:
            segments, tiling = self._segments(about), about["tiling"]
            cells, (code, backend, *_), _ = self._groups[segments[0].cell]
            program = Program.of(code, backend, tuple(tiling["varies"]))
            batch = Group(cells, program, tiling["width"]).batch(segments, self._plan.seed)
            if (arrays := _arrays_in(path)) is None:
                yield Task(batch, segments)
                continue
            leaves = [arrays[f"state/{i}"] for i in range(len(program.state_varies))]
            outputs = {name: arrays[f"outputs/{name}"] for name in code.outputs}
            broken = np.zeros(len(batch.numbers), bool)
            snapshot = Snapshot(about["done"], leaves)
            yield Task(batch, segments, Stretch(snapshot.done, snapshot, outputs, broken, {}))

    def save(self, task: Task, stretch: Stretch, kept: Kept) -> None:
        """A finished batch is saved as what the result `kept`, and another with its state."""
        batch, tiling = task.batch, None
        arrays: dict = kept
        if stretch.snapshot:
            tiling = {"width": batch.width, "varies": batch.program.varies}
            arrays = {f"state/{i}": x for i, x in enumerate(stretch.snapshot.leaves)}
            arrays |= {f"outputs/{name}": x for name, x in stretch.outputs.items()}
        spans = [(self._positions[cell], runs.start, runs.stop) for cell, runs in task.place]
        about = {"spans": spans, "done": stretch.done, "tiling": tiling}
        about |= {"toolchain": self._toolchain, "played_on": stretch.played_on}
        about |= {"backend": batch.program.backend.name}
        path = self._folder / f"tile-{spans[0][0]}-{spans[0][1]}-{len(batch.numbers)}.npz"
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

    def _usable(self) -> list[tuple[Path, Record]]:
        """Finished batches first, then the furthest. A state fits only the code that made it."""
        found = []
        for path in sorted(self._folder.glob("tile-*.npz")):
            with _unless_damaged(path), _opened(path) as file:
                about = migration.batch(json.loads(file["about"].item()))
                rounds = about["done"] * sum(stop - start for _, start, stop in about["spans"])
                if about["tiling"] is None or about["toolchain"] == self._toolchain:
                    found.append((about["tiling"] is not None, -rounds, path, about))
        return [(path, about) for *_, path, about in sorted(found)]

    def _segments(self, about: Record) -> list[Segment]:
        return [Segment(self._plan.cells[i], range(*ends)) for i, *ends in about["spans"]]

    def _is_unwanted(self, segment: Segment) -> bool:
        cell, runs = segment
        overlaps = any(runs.start < x.stop and x.start < runs.stop for x in self.covered[cell])
        return overlaps or runs.stop > self._plan.runs


@contextlib.contextmanager
def opened(path: str | os.PathLike[str], plan: Plan) -> Iterator[Checkpoint]:
    """Hold the folder for this plan. Any other folder is refused before a byte is written."""
    import filelock

    folder = Path(path).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"checkpoint must be a folder, but {folder} is a file")
    manifest = {"jaxbandits_format": FORMAT_VERSION, "study": study_of(plan)}
    manifest["code"] = code_digests(plan)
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
        yield Checkpoint(folder, plan)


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
    difference = first_difference(migration.study(study, version), manifest["study"])
    if any(manifest["code"].get(tools, digest) != digest for tools, digest in code.items()):
        difference = difference or "your own code has changed"
    if difference:
        raise ValueError(
            f"checkpoint {folder} belongs to a different study ({difference}): "
            "use another folder, or delete that one"
        )


def _arrays_in(path: Path) -> Kept | None:
    with _unless_damaged(path), _opened(path) as file:
        return {name: file[name] for name in file.files if name != "about"}
    return None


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
