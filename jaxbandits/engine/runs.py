"""`Runs`: some runs of one program, played side by side. Whatever plays a run does it here."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from jaxbandits.engine import overflow
from jaxbandits.engine.backends.base import Buffer, Compiled
from jaxbandits.engine.context import Context
from jaxbandits.engine.play.driver import SLOTS
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.roster import Roster, stage_around
from jaxbandits.engine.tracing import with_keys
from jaxbandits.engine.waiting import interruptibly

CALL_SECONDS = 0.1  # of one call of the compiled loop, so that progress shows and Ctrl-C is prompt
# The first call has no pace to go by, so it is short: fewer rounds still if the state is large.
_FIRST_CALL_ROUNDS, _FIRST_CALL_BYTES = 64, 2**26
_FASTEST_GROWTH = 16  # of the rounds from one call to the next
_ROUNDS_OF_SHORT_START = 2**20  # summed over runs: a pass over so few needs no Ctrl-C

Outputs = dict[str, np.ndarray]  # each with the axes (run, recorded round, ...)


class Batch(NamedTuple):
    """Which runs to play.

    Attributes:
        width: The runs that the program is compiled for, and so the most that there may be here.
        parameters: The numbers of the pair. One that the program varies has a row for each run.
        numbers: Each run's number, which with the seed gives its randomness.
    """

    program: Program
    width: int
    parameters: Sequence[np.ndarray]
    numbers: np.ndarray
    seed: int
    horizon: int

    @property
    def on_host(self) -> "Batch":
        """For runs that are only started, to learn their constants."""
        return self._replace(program=self.program._replace(backend=self.program.backend.on_host))

    def part(self, rows: list[int] | slice) -> "Batch":
        numbers, parameters = self.numbers[rows], _rows(self.parameters, self.program.varies, rows)
        return self._replace(width=len(numbers), parameters=parameters, numbers=numbers)


class Snapshot(NamedTuple):
    """The leaves of a batch's state after `done` rounds, from which any back end can go on."""

    done: int
    leaves: list[np.ndarray]

    def part(self, rows: list[int] | slice, program: Program) -> "Snapshot":
        return Snapshot(self.done, _rows(self.leaves, program.state_varies, rows))


class Runs:
    """A batch under way. The loop is compiled only when it first advances.

    Runs that stop are retired between calls, so that the loop plays only the rest.

    Attributes:
        done: The rounds played.
        constants: The "tuned", "declared" and "truth" of a `Case`, with an entry for each run.
        review: The conditions of the policy's `review`, likewise.
        broken: For each run, whether it has given a NaN, or a regret that is infinite.
        judged_from: Before this round a metric may be NaN, even where it is recorded.
    """

    judged_from = 0

    def __init__(
        self,
        batch: Batch,
        context: Context,
        snapshot: Snapshot | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        self.batch, self._context, self._snapshot = batch, context, snapshot
        self.done = snapshot.done if snapshot else 0
        self.broken = np.zeros(len(self), bool)
        program, code = batch.program, batch.program.code
        self._roster = Roster(len(self), batch.width, program.backend)
        shapes = code.signature.parameters
        with context.entered():
            self._parameters = [
                np.asarray(x, like.dtype) for x, like in zip(batch.parameters, shapes, strict=True)
            ]
            words = np.array(batch.seed, np.uint32), batch.numbers.astype(np.uint32)
            arguments = *self._parameters, _as_count(batch.horizon), *words
            start = self._start = program.compiled_start(batch.width, context)
            buffers = [*map(start.put, arguments, program.start_interface.arguments)]

            def begin() -> list:
                return jax.block_until_ready(start(buffers))

            may_be_long = batch.horizon * len(self) > _ROUNDS_OF_SHORT_START
            results = interruptibly(begin, context, is_wanted) if may_be_long else begin()
        count = len(program.state_varies) + len(program.fixed_varies)
        self._started = results[:count]  # the leaves of (state, key, problem)
        by_run = [start.get(x, True)[: len(self)] for x in results[count:]]
        *_, self.constants, self.review, overflows = code.start.unflattened([None] * count + by_run)
        overflow.refuse(overflows)
        size = batch.width * sum(program.footprint)
        self._stride = min(_FIRST_CALL_ROUNDS, 1 + _FIRST_CALL_BYTES // (1 + size))

    def __len__(self) -> int:
        return len(self.batch.numbers)

    def advance(
        self, to: int, record: ArrayLike = (), go_on: Callable[[int], bool] = lambda rounds: True
    ) -> Outputs:
        """Play up to round `to`, and give the outputs of those rounds in `record` that it passes.

        It plays in short calls, and stops early if `go_on`, given a call's rounds, returns false.
        Where the calls end depends on the clock, and changes no number. Code that `records_holds`
        also gives the end of each hold, and of each call, up to the last round in `record`.
        """
        record = np.asarray(record, int)
        outputs, stops = self.batch.program.code.outputs, self.batch.program.code.stops
        pieces = [[np.zeros((len(self), 0, *x.shape), x.dtype) for x in outputs.values()]]
        with self._context.entered():
            loop = self._loop
            while (before := self.done) < to:
                began = time.perf_counter()
                due = record[np.searchsorted(record, before, "right") :]
                stop = min(before + self._stride, loop.compiled.reach(before), to)
                if not stops:
                    rows = self._call(loop, stop, due[:SLOTS])
                elif self._roster.is_over(before):
                    rows = self._stand_still(to, due[due <= to])
                else:
                    rows = self._call(loop, min(stop, stage_around(int(before)).stop), due[:SLOTS])
                    loop = self._loop = self._without_idle_runs(loop)
                if rows[0].shape[1]:  # so that memory does not grow with the horizon
                    pieces.append(rows)
                pace = min(CALL_SECONDS / (time.perf_counter() - began), _FASTEST_GROWTH)
                self._stride = max(1, int((self.done - before) * pace))
                if not go_on(self.done - before):
                    break
        columns = zip(outputs, zip(*pieces, strict=True), strict=True)
        return {name: np.concatenate(parts, axis=1) for name, parts in columns}

    def snapshot(self) -> Snapshot:
        flags, playing = self.batch.program.state_varies, self._roster.playing
        pairs, get = zip(self._loop.state, flags, strict=True), self._loop.compiled.get
        leaves = [get(x, True)[: len(playing)] if varies else get(x, False) for x, varies in pairs]
        for i in np.flatnonzero(flags) if len(playing) < len(self) else ():
            leaves[i], own = self._roster.leaves[i].copy(), leaves[i]
            leaves[i][playing] = own
        return Snapshot(self.done, leaves)

    def state(self, row: int) -> PyTree:
        """That of one run, in NumPy: a `stepping.State`, or a `jumping.State` if it jumps."""
        program = self.batch.program
        leaves = _rows(self.snapshot().leaves, program.state_varies, (row, ...))
        shapes = program.code.state_shapes
        return with_keys(jax.tree.unflatten(jax.tree.structure(shapes), leaves), shapes)

    def take(self, rows: list[int]) -> "Runs":
        """A copy of some of the runs, which goes on from the same round."""
        snapshot = self.snapshot().part(rows, self.batch.program)
        taken = Runs(self.batch.part(rows), self._context, snapshot)
        taken.broken = self.broken[rows]
        return taken

    @functools.cached_property
    def _loop(self) -> "_Loop":
        program = self.batch.program
        count, flags = len(program.state_varies), program.state_varies + program.fixed_varies
        with self._context.entered():
            loop = program.compiled_loop(self.batch.width, self._context)
            take_over = functools.partial(loop.take_over, self._start, len(self))
            leaves = [*map(take_over, self._started, flags)]
            if self._snapshot:
                leaves[:count] = map(loop.put, self._snapshot.leaves, program.state_varies)
            parameters = [*map(loop.put, self._parameters, program.varies)]
            return _Loop(loop, leaves[:count], self._slots(loop), parameters + leaves[count:])

    def _slots(self, loop: Compiled) -> list:
        runs, outputs = len(self._roster.playing), self.batch.program.code.outputs
        return [loop.zeros((runs, SLOTS, *x.shape), x.dtype) for x in outputs.values()]

    def _without_idle_runs(self, loop: "_Loop") -> "_Loop":
        program, roster, old = self.batch.program, self._roster, loop.compiled
        if (smaller := roster.smaller(int(self.done))) is None:
            return loop
        kept, width = smaller
        roster.retire(kept, width, self.snapshot().leaves)
        new = program.compiled_loop(width, self._context)

        def moved(buffer: Buffer, varies: bool) -> Buffer:
            if varies:
                return new.put(old.get(buffer, True)[kept], True)
            return new.take_over(old, len(kept), buffer, False)

        fixed = [*map(moved, loop.fixed, program.varies + program.fixed_varies)]
        state = [*map(moved, loop.state, program.state_varies)]
        if new is old and isinstance(loop.slots[0], np.ndarray):
            # New slots would cost more than all the rest, and the first of the old ones serve.
            groups = len(state[program.state_varies.index(True)])
            return _Loop(new, state, [x[:groups] for x in loop.slots], fixed)
        return _Loop(new, state, self._slots(new), fixed)

    def _stand_still(self, stop: int, due: np.ndarray) -> list[np.ndarray]:
        """Once all runs have stopped, any number of rounds pass with no call."""
        self.done = stop
        return self._judged([*self._roster.repeated(len(due)).values()], due, len(due))

    def _call(self, loop: "_Loop", stop: int, due: np.ndarray) -> list[np.ndarray]:
        """One call of the loop, which may end before `stop`. It gives the rows that it recorded."""
        code = self.batch.program.code
        room = 1 if code.signature.records_holds else SLOTS
        stop = min(stop, int(due[room - 1])) if len(due) >= room else stop
        is_recording, due = len(due) > 0, due[due <= stop]
        rounds: list[ArrayLike] = [self.done, stop, np.append(due, np.full(SLOTS - len(due), stop))]
        is_last = np.array(stop == self.batch.horizon)
        arguments = *loop.state, *loop.slots, *loop.fixed, *map(_as_count, rounds), is_last
        results = loop.compiled.advance(arguments, self.done, stop)
        count = len(loop.state) + len(loop.slots)
        carried, flags = results[:count], [loop.compiled.get(x, True) for x in results[count:]]
        *_, holds_nan, overflows = code.advance.unflattened([None] * count + flags)
        overflow.refuse(overflows)
        loop.state[:], loop.slots[:] = carried[: len(loop.state)], carried[len(loop.state) :]

        # `stop` itself is always written, after those that were due.
        recorded, written = len(due), len(due) + (stop not in due)
        if code.signature.records_holds:  # it chose its own rounds, until the slots were full
            slots = dict(zip(code.outputs, loop.slots, strict=True))
            reached = loop.compiled.get(slots["round"], True)[0]
            written, stop = int((reached > self.done).sum()), int(reached.max())
            recorded = written if is_recording else 0
        playing = self._roster.playing
        rows = [loop.compiled.get_first(x, written)[: len(playing)] for x in loop.slots]
        if code.stops:
            rows = self._roster.of_all(dict(zip(code.outputs, rows, strict=True)))
        self.done = stop
        self.broken[playing] |= holds_nan[: len(playing)]
        return self._judged(rows, due, recorded)

    def _judged(self, rows: list[np.ndarray], due: np.ndarray, recorded: int) -> list[np.ndarray]:
        """The rows that were recorded, once the runs that are broken in them have been marked."""
        # A metric counts only where it is recorded, so that the clock decides nothing.
        judged = slice(np.searchsorted(due, self.judged_from), recorded)
        for name, values in zip(self.batch.program.code.outputs, rows, strict=True):
            is_bad = ~np.isfinite(values) if name == "regret" else np.isnan(values[:, judged])
            self.broken |= is_bad.any(axis=tuple(range(1, is_bad.ndim)))
        return [x[:, :recorded] for x in rows]


class _Loop(NamedTuple):
    """The compiled loop and its arguments, in the back end's memory."""

    compiled: Compiled
    state: list
    slots: list  # into which it writes the rounds that it records
    fixed: list


def _rows(leaves: Sequence[np.ndarray], varies: Sequence[bool], rows: list | tuple | slice) -> list:
    return [x[rows] if flag else x for x, flag in zip(leaves, varies, strict=True)]


def _as_count(value: ArrayLike) -> np.ndarray:
    return np.asarray(value, jax.dtypes.canonicalize_dtype(int))
