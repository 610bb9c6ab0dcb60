"""Tracks which tiles are finished, hands out the rest, and saves each to the checkpoint."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.checkpoint.folder import Checkpoint, Record
from jaxbandits.engine.execute.collect import Collector
from jaxbandits.engine.execute.failures import failure_of
from jaxbandits.engine.execute.plan import Segment, Tile
from jaxbandits.engine.execute.tiles import Chunk, Job
from jaxbandits.engine.execute.work import Work
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.sweep.cells import Cell


class Task(NamedTuple):
    """A tile, and all that it has played so far."""

    tile: Tile
    played: Chunk | None = None

    @property
    def done(self) -> int:
        return 0 if self.played is None else self.played.done


class Scheduler:
    """Its methods may be called from any thread."""

    def __init__(self, work: Work, checkpoint: Checkpoint | None) -> None:
        self.work, self.collector, self._checkpoint = work, Collector(work), checkpoint
        self._positions = {cell: i for i, cell in enumerate(work.cells)}
        self._covered: dict[Cell, list[range]] = defaultdict(list)
        self._unfinished: list[Record] = []
        self._taking, self._left = threading.Lock(), self._tasks()
        self.reused = 0  # rounds, summed over runs
        self.backends: set[str] = set()  # that have played any of them
        self._played_on: set[tuple[tuple[str, str], ...]] = set()
        for record in checkpoint.records() if checkpoint else ():
            self._reuse(record)

    @property
    def is_saved(self) -> bool:
        return self._checkpoint is not None

    def played_on(self) -> dict[str, str]:
        """The device and the versions that played the runs, joined by " + " where they differ."""
        found = defaultdict(set)
        for name, value in itertools.chain(*self._played_on):
            found[name].update(value.split(" + "))
        return {name: " + ".join(sorted(values)) for name, values in found.items()}

    def take(self) -> Task | None:
        with self._taking:
            return next(self._left, None)

    def job(self, task: Task) -> Job:
        job = task.tile.job(self.work.seed, self.work.rounds)
        return job._replace(done=task.done, state=task.played and task.played.state)

    def record(self, task: Task, chunk: Chunk) -> Task | None:
        """Store the rounds just played. Returns the task again if it has further to go."""
        tile = task.tile
        self._refuse_broken(tile, chunk)
        self._played_on.add(tuple(chunk.played_on.items()))
        self.backends.add(tile.layout.backend)
        if task.played is not None:
            earlier = task.played.kept
            chunk = chunk._replace(
                kept={n: np.concatenate([earlier[n], x]) for n, x in chunk.kept.items()}
            )
        if chunk.state is not None:
            arrays = {f"state/{i}": x for i, x in enumerate(chunk.state)}
            self._save(tile, chunk, arrays | {f"kept/{name}": x for name, x in chunk.kept.items()})
            return Task(tile, chunk)

        arrays = {}
        for i, (segment, lanes) in enumerate(tile.places()):
            part = self.collector.part(segment, lanes, chunk)
            self.collector.add(segment, part)
            arrays |= {f"{i}/{name}": x for name, x in part.items()}
        self._save(tile, chunk, arrays)
        return None

    def _refuse_broken(self, tile: Tile, chunk: Chunk) -> None:
        for (cell, runs), lanes in tile.places():
            if chunk.broken[lanes].any():
                run, work = runs[chunk.broken[lanes].argmax()], self.work
                with self._taking:  # so that no other tile starts while this one is examined
                    raise failure_of(tile, cell, run, chunk.done, work.seed, work.context)

    def _save(self, tile: Tile, chunk: Chunk, arrays: dict[str, np.ndarray]) -> None:
        if self._checkpoint is not None:
            spans = [(self._positions[cell], runs.start, runs.stop) for cell, runs in tile.segments]
            tiling = {"width": tile.layout.width, "varies": tile.program.varies}
            unfinished = None if chunk.state is None else tiling
            by = tile.layout.backend, chunk.played_on
            self._checkpoint.save(spans, chunk.done, unfinished, *by, arrays)

    def _segments(self, record: Record) -> list[Segment]:
        return [Segment(self.work.cells[i], range(start, stop)) for i, start, stop in record.spans]

    def _reuse(self, record: Record) -> None:
        segments = self._segments(record)
        for cell, runs in segments:
            taken = self._covered[cell]
            if runs.stop > self.work.runs or any(
                runs.start < other.stop and other.start < runs.stop for other in taken
            ):
                return
        arrays = record.arrays()
        if arrays is None:
            return
        self.backends.add(record.backend)
        self._played_on.add(tuple(record.played_on.items()))
        for i, segment in enumerate(segments):
            self._covered[segment.cell].append(segment.runs)
            self.reused += len(segment.runs) * record.done
            if record.tiling is None:
                self.collector.add(segment, _prefixed(f"{i}/", arrays))
        if record.tiling is not None:
            self._unfinished.append(record)

    def _tasks(self) -> Iterator[Task]:
        batches = {cell: batch for batch in self.work.batches for cell in batch.cells}
        for record in self._unfinished:  # each keeps the tiling that it began with
            segments, arrays, tiling = self._segments(record), record.arrays(), record.tiling
            assert tiling is not None
            batch = batches[segments[0].cell]
            program = Program.of(batch.program.code, tuple(tiling["varies"]))
            tile = Tile(program, batch.layout._replace(width=tiling["width"]), segments)
            if arrays is None:
                yield Task(tile)
                continue
            state = list(_prefixed("state/", arrays).values())
            kept = _prefixed("kept/", arrays)
            yield Task(tile, Chunk(record.done, state, kept, {}, np.zeros(0), record.played_on))
        for batch in self.work.batches:
            yield from map(Task, batch.tiles(self._covered))


def _prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
