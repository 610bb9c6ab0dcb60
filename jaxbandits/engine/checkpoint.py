"""A checkpoint folder: "study.json" says what it is of, and each ".npz" file holds one batch.

A batch is named by its cells and runs, and not by how the work was cut up, so another machine or a
call with more runs can use it. No file is ever unpickled.
"""

import contextlib
import json
import os
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxbandits.engine.batching import Group, Segment, with_rows
from jaxbandits.engine.collect import Collector, Kept
from jaxbandits.engine.dispatch import Task
from jaxbandits.engine.identity import code_digests, first_difference, study_of, toolchain_of
from jaxbandits.engine.locks import SOFT, acquired
from jaxbandits.engine.plan import Plan
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.recheck import RUNS_COMPARED, Saved, first_change
from jaxbandits.engine.runs import Outputs, Snapshot
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.workers import Stretch
from jaxbandits.io.files import DRAFT_PREFIX, check_version, replacing
from jaxbandits.results import migration
from jaxbandits.theory.case import Record

FORMAT_VERSION = 2
_MANIFEST, _LOCK = "study.json", "lock"
_DAMAGE = zipfile.BadZipFile, EOFError, KeyError, ValueError
# Resuming plays this share of the saved rounds again, or if that is less, this many.
_SHARE_RECHECKED, _ROUNDS_RECHECKED = 1 / 16, 2**18
_EARLY_ROUNDS = 4 ** np.arange(16)


class Checkpoint:
    """A folder that is held for one plan.

    Attributes:
        covered: For each cell, the runs that `restore` found, finished or not.
        rounds_restored: The rounds that those have played, summed over runs.
        rounds: Those to record: the plan's, and some before them, so that saved runs can be
            rechecked in little time however long they are.
    """

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan, self._toolchain = folder, plan, toolchain_of(plan)
        self._positions = {cell: i for i, cell in enumerate(plan.cells)}
        self._groups = {cell: group for group in plan.groups for cell in group.cells}
        self._unfinished: list[tuple[Path, Record]] = []
        self.covered: dict[Cell, list[range]] = defaultdict(list)
        self.rounds_restored = 0
        self._early = _EARLY_ROUNDS[plan.rounds[0] > _EARLY_ROUNDS]
        self.rounds = np.concatenate([self._early, plan.rounds])

    def restore(self, collector: Collector) -> None:
        """Give it the finished batches. Where two files hold one run, the further one counts."""
        samples: list[Saved] = []
        sampled: Counter[Cell] = Counter()
        for path, about in self._usable():
            segments = self._segments(about)
            if any(map(self._is_unwanted, segments)) or (arrays := _arrays_in(path)) is None:
                continue
            for cell, runs in segments:
                self.covered[cell].append(runs)
                self.rounds_restored += len(runs) * about["done"]
            samples += self._samples(about, arrays, sampled)
            collector.credit(about["backend"], about["played_on"])
            if about["tiling"] is None:
                collector.add(segments, arrays)
            else:
                self._unfinished.append((path, about))
        plan = self._plan
        if change := first_change(self._shortened(samples), self.rounds, plan.seed, plan.options):
            raise ValueError(
                f"checkpoint {self._folder} belongs to a different study ({change}). The code has "
                "changed, or something that it reads, or a library: go back to what saved it, "
                "use another folder, or delete that one"
            )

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
        arrays: dict = kept | {
            f"{i}/early/{name}": x[rows][:RUNS_COMPARED, : len(self._early)]
            for i, (_, rows) in enumerate(with_rows(task.place))
            for name, x in stretch.outputs.items()
            if x.ndim == 2 and len(self._early)
        }
        if stretch.snapshot:
            tiling = {"width": batch.width, "varies": batch.program.varies}
            arrays = {f"state/{i}": x for i, x in enumerate(stretch.snapshot.leaves)}
            arrays |= {f"outputs/{name}": x for name, x in stretch.outputs.items()}
        spans = [(self._positions[cell], runs.start, runs.stop) for cell, runs in task.place]
        about = {"format": FORMAT_VERSION, "spans": spans, "done": stretch.done, "tiling": tiling}
        about |= {"toolchain": self._toolchain, "played_on": stretch.played_on}
        about |= {"backend": stretch.arithmetic["backend"], "arithmetic": stretch.arithmetic}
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

    def _samples(self, about: Record, arrays: Kept, sampled: Counter[Cell]) -> Iterator[Saved]:
        """A batch's first runs of each cell of which too few are `sampled` yet."""
        segments, chosen = self._segments(about), defaultdict(list)
        for i, ((cell, runs), rows) in enumerate(with_rows(segments)):
            if first := runs[: RUNS_COMPARED - sampled[cell]]:
                sampled[cell] += len(first)
                curves = self._curves(arrays, i, slice(rows.start, rows.start + len(first)), cell)
                chosen[self._groups[cell].cells[0]].append((Segment(cell, first), curves))
        for cell, pairs in chosen.items():
            (cells, program, _), (taken, parts) = self._groups[cell], zip(*pairs, strict=True)
            outputs = {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}
            # XLA may round otherwise at another width. But an accelerator's would be too wide here.
            usual = max(2 * program.backend.ideal_width(program.footprint), len(outputs["regret"]))
            group = Group(cells, program, min(sum(len(runs) for _, runs in segments), usual))
            yield Saved(group, [*taken], outputs, about["arithmetic"], about["done"])

    def _curves(self, arrays: Kept, place: int, rows: slice, cell: Cell) -> Outputs:
        """What a batch saved of those rows, which begin its segment `place`, along `rounds`."""
        curves, count = {}, rows.stop - rows.start
        end = np.searchsorted(self.rounds, cell.case.horizon) + 1
        for name, like in self._plan.outputs.items():
            if like.shape:
                continue
            whole = np.full((count, len(self.rounds)), np.nan, np.result_type(like, np.float32))
            if (begun := arrays.get(f"outputs/{name}")) is not None:
                whole[:, : begun.shape[1]] = begun[rows]
            for kind in "early", "sample", "runs":
                if len(kept := arrays.get(f"{place}/{kind}/{name}", np.zeros(0))) >= count:
                    first = 0 if kind == "early" else end - kept.shape[1]
                    whole[:, first : first + kept.shape[1]] = kept[:count]
            curves[name] = whole
        return curves

    def _shortened(self, samples: list[Saved]) -> list[Saved]:
        """Each up to the last kept round that is cheap beside the saved work, or else the first."""
        cost = sum(
            x.until * x.group.program.backend.rows_played(x.group.width, len(x.outputs["regret"]))
            for x in samples
        )
        budget = max(_SHARE_RECHECKED * self.rounds_restored, _ROUNDS_RECHECKED)

        def shortened(saved: Saved) -> Saved:
            kept = self.rounds[~np.isnan(saved.outputs["regret"]).any(axis=0)]
            affordable = kept[kept <= budget / cost * saved.until]
            return saved._replace(until=int(affordable.max(initial=kept[0])))

        return [*map(shortened, samples)]

    def _usable(self) -> list[tuple[Path, Record]]:
        """Finished batches first, then the furthest. A state fits only the code that made it."""
        found = []
        for path in sorted(self._folder.glob("tile-*.npz")):
            with _unless_damaged(path), _opened(path) as file:
                about = migration.batch(json.loads(file["about"].item()))
                rounds = about["done"] * sum(stop - start for _, start, stop in about["spans"])
                is_ours = (about["format"], about["toolchain"]) == (FORMAT_VERSION, self._toolchain)
                if about["tiling"] is None or is_ours:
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
        lock = acquired(folder / _LOCK)
    except filelock.Timeout as held:
        cure = f". If it has died, delete {held.lock_file}" * held.lock_file.endswith(SOFT)
        raise ValueError(
            f"checkpoint {folder} is in use by another process: wait for it, or use another "
            f"folder{cure}"
        ) from None
    with contextlib.ExitStack() as stack:
        stack.callback(lock.release)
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
            if other.name not in (_LOCK, _LOCK + SOFT) and not other.name.startswith("."):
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
