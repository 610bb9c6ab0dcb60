"""Cutting a sweep into tiles: sets of runs that one compiled program plays side by side."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.layout import Layout, choose_layout, ideal_width
from jaxbandits.engine.execute.fallback import BackendChoice
from jaxbandits.engine.execute.tiles import Job
from jaxbandits.engine.play.code import Code, Signature, code_for
from jaxbandits.engine.play.jumping import can_jump
from jaxbandits.engine.play.probes import Probes
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.sweep.cells import Cell


class Segment(NamedTuple):
    """Consecutive runs of one cell."""

    cell: Cell
    runs: range


class Tile(NamedTuple):
    """Runs that are played side by side, each in a lane. Spare lanes repeat the last run."""

    program: Program
    layout: Layout
    segments: list[Segment]

    @property
    def used(self) -> int:
        return sum(len(segment.runs) for segment in self.segments)

    def places(self) -> Iterator[tuple[Segment, slice]]:
        """Each segment, and the lanes that hold it."""
        lane = 0
        for segment in self.segments:
            yield segment, slice(lane, lane := lane + len(segment.runs))

    def job(self, seed: int, rounds: np.ndarray) -> Job:
        """Its inputs. A parameter that varies has a row for each lane."""
        (cells, spans), layout = zip(*self.segments, strict=True), self.layout
        lanes = np.minimum(np.arange(layout.width), self.used - 1)
        runs = np.concatenate([np.arange(span.start, span.stop) for span in spans])[lanes]
        runs += cells[0].first_run
        owners = np.repeat(np.arange(len(cells)), [len(span) for span in spans])[lanes]
        drawn = iter(cells[0].family.leaves(runs) if cells[0].family else ())

        def parameter(position: int) -> np.ndarray:
            if not self.program.varies[position]:
                return cells[0].parameters[position]
            if cells[0].drawn[position]:
                return next(drawn)
            return np.stack([cell.parameters[position] for cell in cells])[owners]

        shapes = self.program.code.signature.parameters
        parameters = [np.asarray(parameter(i), like.dtype) for i, like in enumerate(shapes)]
        return Job(parameters, runs.astype(np.uint32), seed, cells[0].case.horizon, rounds)


@dataclass(frozen=True)
class Batch:
    """Cells whose runs are laid end to end, and cut into tiles."""

    cells: list[Cell]
    runs: int
    program: Program
    layout: Layout

    def tiles(self, skipped: Mapping[Cell, list[range]] | None = None) -> Iterator[Tile]:
        """All of them, or those of the runs that are not `skipped`."""
        segments, room = [], self.layout.width
        for cell in self.cells:
            for runs in _gaps((skipped or {}).get(cell, []), self.runs):
                while runs:
                    segments.append(Segment(cell, runs[:room]))
                    runs, room = runs[room:], room - len(runs[:room])
                    if not room:
                        yield Tile(self.program, self.layout, segments)
                        segments, room = [], self.layout.width
        if segments:
            yield Tile(self.program, self.layout, segments)


def plan(
    cells: list[Cell], settings: dict, probes: Probes, context: Context, choice: BackendChoice
) -> list[Batch]:
    """Trace every kind of pair, which refuses those that cannot work, and compile nothing."""
    alike = defaultdict(list)
    for cell in cells:
        shapes = tuple(x.shape for x in cell.parameters)
        alike[cell.static, shapes, cell.drawn, cell.case.horizon].append(cell)
    traced = functools.cache(code_for)
    batches, workers = [], len(context.for_each_worker())
    for group in alike.values():
        code = traced(signature_of(group, settings, probes))
        where = choice.backend_for(code, group[0].name), choice.platform
        batches += _batches(group, code, settings["runs"], workers, *where)
    return batches


def signature_of(cells: list[Cell], settings: dict, probes: Probes) -> Signature:
    """For cells that differ only in their numbers."""
    first, columns = cells[0], zip(*(cell.parameters for cell in cells), strict=True)
    parameters = tuple(jax.ShapeDtypeStruct(column[0].shape, _dtype(column)) for column in columns)
    jumps = settings["jump"] and can_jump(first.env, first.policy)
    if jumps and probes:
        raise ValueError(
            f"{first.name} jumps over the rounds of each hold, so the probe {probes[0][0]!r} "
            "would not see them: simulate with jump=False"
        )
    trace = tuple(settings["trace"])
    return Signature(first.static, parameters, trace, jumps, settings["dtype"], probes)


def _batches(cells: list[Cell], code: Code, runs: int, workers: int, *where: str) -> list[Batch]:
    """`where` is the back end and the platform."""
    program = Program.of(code, cells[0].drawn)

    # A tile of one cell shares its parameters, which is fastest. Cells of few runs would leave it
    # too narrow, so they share tiles, unless that would copy something large into every lane, or
    # make runs wait for others whose holds are shorter.
    width = ideal_width(program.footprint, *where)
    if len(cells) > 1 and 2 * runs <= width and not any(cell.family for cell in cells):
        columns = zip(*(cell.parameters for cell in cells), strict=True)
        mixed = Program.of(code, tuple(not all(_same(x, xs[0]) for x in xs) for xs in columns))
        is_light = mixed.footprint.inputs <= mixed.footprint.state
        if is_light and not mixed.holds_differ and 2 * runs <= ideal_width(mixed.footprint, *where):
            layout = choose_layout(mixed.footprint, len(cells) * runs, workers, *where)
            return [Batch(cells, runs, mixed, layout)]
    layout = choose_layout(program.footprint, runs, math.ceil(workers / len(cells)), *where)
    return [Batch([cell], runs, program, layout) for cell in cells]


def _gaps(taken: list[range], runs: int) -> Iterator[range]:
    start = 0
    for span in sorted(taken, key=lambda span: span.start):
        yield range(start, span.start)
        start = span.stop
    yield range(start, runs)


def _same(left: np.ndarray, right: np.ndarray) -> bool:
    return left is right or np.array_equal(left, right)


def _dtype(column: tuple[np.ndarray, ...]) -> np.dtype:
    """One float or int type for all cells, so that `reg=1` beside `reg=0.1` is one program."""
    common = np.result_type(*{x.dtype for x in column})
    return jax.dtypes.canonicalize_dtype({"f": float, "i": int}.get(common.kind, common))
