"""Cutting the runs of a sweep into batches, each of which one compiled program plays at once."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.engine.backends import Backend
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.jumping import can_jump
from jaxbandits.engine.play.program import Code, Program, Signature, code_for
from jaxbandits.engine.runs import Batch
from jaxbandits.engine.sweep.cells import Cell


class Segment(NamedTuple):
    """Consecutive runs of one cell. A batch is made of some of these, end to end."""

    cell: Cell
    runs: range


def with_rows(segments: list[Segment]) -> Iterator[tuple[Segment, slice]]:
    """Each segment, and the rows of the batch that hold it."""
    row = 0
    for segment in segments:
        yield segment, slice(row, row := row + len(segment.runs))


class Group(NamedTuple):
    """Cells whose runs are laid end to end, and cut into batches of `width` runs."""

    cells: list[Cell]
    program: Program
    width: int

    def cut(
        self, runs: int, skipped: Mapping[Cell, list[range]] | None = None
    ) -> Iterator[list[Segment]]:
        """The segments of each batch, for that many runs of each cell less those `skipped`."""
        segments, room = [], self.width
        for cell in self.cells:
            for left in _gaps((skipped or {}).get(cell, []), runs):
                while left:
                    segments.append(Segment(cell, left[:room]))
                    left, room = left[room:], room - len(left[:room])
                    if not room:
                        yield segments
                        segments, room = [], self.width
        if segments:
            yield segments

    def batch(self, segments: list[Segment], seed: int) -> Batch:
        """The inputs of those runs, whose instances are drawn here if they have their own."""
        cells, spans = zip(*segments, strict=True)
        first, counts = cells[0], [len(span) for span in spans]
        numbers = first.first_run + np.concatenate([np.arange(x.start, x.stop) for x in spans])
        drawn = iter(first.family.leaves(numbers) if first.family else ())

        def parameter(position: int) -> np.ndarray:
            if not self.program.varies[position]:
                return first.parameters[position]
            if first.drawn[position]:
                return next(drawn)
            return np.stack([cell.parameters[position] for cell in cells]).repeat(counts, axis=0)

        parameters = [*map(parameter, range(len(first.parameters)))]
        return Batch(self.program, self.width, parameters, numbers, seed, first.case.horizon)


def one_run(code: Code, backend: Backend, cell: Cell, run: int, seed: int) -> Batch:
    alone = Group([cell], Program.of(code, backend, cell.drawn), width=1)
    return alone.batch([Segment(cell, range(run, run + 1))], seed)


def grouped(cells: list[Cell], runs: int, trace: tuple[str, ...], options: Options) -> list[Group]:
    """Trace every kind of pair, which refuses those that cannot work, and compile nothing."""
    alike = defaultdict(list)
    for cell in cells:
        shapes = tuple(x.shape for x in cell.parameters)
        alike[cell.static, shapes, cell.drawn, cell.case.horizon, cell.told].append(cell)
    traced, groups = functools.cache(code_for), []
    for members in alike.values():
        code = traced(signature_of(members, trace, options))
        program = Program.of(code, options.backend_for(code, members[0].name), members[0].drawn)
        groups += _groups(members, program, runs, options.workers)
    return groups


def signature_of(cells: list[Cell], trace: tuple[str, ...], options: Options) -> Signature:
    """For cells that differ only in their numbers."""
    first, columns = cells[0], zip(*(cell.parameters for cell in cells), strict=True)
    parameters = tuple(jax.ShapeDtypeStruct(column[0].shape, _dtype(column)) for column in columns)
    jumps, probes = options.jump and can_jump(first.env, first.policy), options.probes
    if jumps and probes:
        raise ValueError(
            f"{first.name} jumps over the rounds of each hold, so the probe {probes[0][0]!r} "
            "would not see them: simulate with jump=False"
        )
    settings = trace, jumps, options.dtype, probes, first.told, options.backends[0].draws_ahead
    return Signature(first.static, parameters, *settings)


def _groups(cells: list[Cell], program: Program, runs: int, workers: int) -> list[Group]:
    """A batch of one cell shares its parameters, which is fastest.

    Cells of few runs would leave it too narrow. So they share batches, unless that would copy
    something large for every run, or make runs wait for others whose holds are shorter.
    """
    backend = program.backend

    def is_too_narrow(candidate: Program) -> bool:
        return 2 * runs <= backend.ideal_width(candidate.footprint)

    if len(cells) > 1 and is_too_narrow(program) and not any(cell.family for cell in cells):
        columns = zip(*(cell.parameters for cell in cells), strict=True)
        differs = tuple(not all(_same(x, column[0]) for x in column) for column in columns)
        mixed = Program.of(program.code, backend, differs)
        is_light = mixed.footprint.inputs <= mixed.footprint.state
        if is_light and not mixed.holds_differ and is_too_narrow(mixed):
            width = backend.width_for(mixed.footprint, len(cells) * runs, workers)
            return [Group(cells, mixed, width)]
    width = backend.width_for(program.footprint, runs, math.ceil(workers / len(cells)))
    return [Group([cell], program, width) for cell in cells]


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
    dtype = jax.dtypes.canonicalize_dtype({"f": float, "i": int}.get(common.kind, common))
    for x in column if dtype.kind in "iu" and dtype != common else ():
        if (wraps := x.astype(dtype) != x).any():
            raise OverflowError(
                f"the environment or the policy holds the integer {x[wraps][0]:,}, which is too "
                f"large for {dtype}: give it as a float, or use dtype='float64'"
            )
    return dtype
