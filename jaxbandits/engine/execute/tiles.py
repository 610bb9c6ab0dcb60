"""Playing one tile, in short calls, so that progress shows and Ctrl-C is prompt."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.engine.backends.batch import Batched
from jaxbandits.engine.execute.compiled import Compiled
from jaxbandits.engine.play.driver import SLOTS
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.play.stepping import Review
from jaxbandits.theory.case import versions

CALL_SECONDS = 0.1
# The first call has no pace to go by, so it is short: fewer rounds still if the state is large.
_FIRST_CALL_ROUNDS, _FIRST_CALL_BYTES = 64, 2**26
_FASTEST_GROWTH = 16  # of the rounds from one call to the next

Constants = dict[str, dict[str, np.ndarray]]  # "tuned", "declared" and "truth", each by lane


class Job(NamedTuple):
    """A tile's inputs, as plain data. With a `state`, it has already played `done` rounds."""

    parameters: list[np.ndarray]
    runs: np.ndarray
    seed: int
    horizon: int
    rounds: np.ndarray  # to record
    done: int = 0
    state: list[np.ndarray] | None = None
    stops_if_broken: bool = True  # a search plays on, and drops only the candidates that broke

    def start(self, program: Program, starter: Batched) -> tuple[list, Constants, Review]:
        """Start the runs. The list is the leaves of (state, key, problem), in `starter`'s form."""
        arguments = (
            *self.parameters,
            _count(self.horizon),
            np.array(self.seed, np.uint32),
            self.runs,
        )
        results = starter([*map(starter.put, arguments, program.start_interface.arguments)])
        count = len(program.state_varies) + len(program.fixed_varies)
        by_run = [starter.get(x, True) for x in results[count:]]
        _, _, constants, review = program.code.start.unflattened([None] * count + by_run)
        return results[:count], constants, review


class Chunk(NamedTuple):
    """What some rounds of a tile gave. `kept` has the axes (recorded round, lane, ...)."""

    done: int
    state: list[np.ndarray] | None  # None at the horizon
    kept: dict[str, np.ndarray]
    constants: Constants
    broken: np.ndarray  # for each lane, whether it gave a NaN, or a regret that is infinite
    played_on: dict[str, str]  # the kind of device, and each library's version


def play(
    job: Job,
    compiled: Compiled,
    seconds: float = math.inf,
    go_on: Callable[[int], bool] = lambda rounds: True,
    until: int | None = None,
) -> Chunk:
    """Play to the horizon, or for about `seconds`. `go_on` is told the rounds of each call.

    Where the calls end depends on the clock, and changes no number. With `until`, it stops at that
    round, which is the last to record, and returns the state even if that is the horizon.
    """
    program, advance, width = compiled.program, compiled.advance, len(job.runs)
    state, fixed, constants = loop_arguments(job, compiled)
    outputs, kept, broken = (
        program.code.outputs,
        empty_slots(compiled, width),
        np.zeros(width, bool),
    )
    stride = min(_FIRST_CALL_ROUNDS, 1 + _FIRST_CALL_BYTES // (1 + width * sum(program.footprint)))
    done, deadline = job.done, time.perf_counter() + seconds
    slot = int(np.searchsorted(job.rounds, done, "right"))
    pieces: list[list[np.ndarray]] = []
    while True:
        began = time.perf_counter()
        due = np.minimum(job.rounds[slot : slot + SLOTS], job.horizon)
        stop = min(done + stride, int(due[-1]))
        rounds = *span(done, stop, due), np.array(stop == job.horizon)
        *carried, contains_nan = advance([*state, *kept, *fixed, *rounds])
        state, kept = carried[: len(state)], carried[len(state) :]

        filled = int(np.searchsorted(job.rounds, stop, "right")) - slot
        written = filled + int(not filled or due[filled - 1] != stop)  # `stop` itself, if not due
        rows = [advance.get(np.asarray(x)[:, :written], True) for x in kept]
        if filled or not pieces:
            pieces.append([x[:, :filled].swapaxes(0, 1) for x in rows])
        broken |= advance.get(contains_nan, True)
        for name, values in zip(outputs, rows, strict=True):
            # A metric counts only where it is recorded, so that the clock decides nothing.
            is_bad = ~np.isfinite(values) if name == "regret" else np.isnan(values[:, :filled])
            broken |= is_bad.any(axis=tuple(range(1, is_bad.ndim)))

        now, played = time.perf_counter(), stop - done
        done, slot = stop, slot + filled
        must_stop = now > deadline or (job.stops_if_broken and broken.any())
        if not go_on(played) or done == (until or job.horizon) or must_stop:
            break
        stride = max(1, int(played * min(CALL_SECONDS / (now - began), _FASTEST_GROWTH)))

    joined = dict(zip(outputs, map(np.concatenate, zip(*pieces, strict=True)), strict=True))
    is_over = done == job.horizon and until is None
    leaves = None if is_over else [*map(advance.get, state, program.state_varies)]
    return Chunk(done, leaves, joined, constants, broken, {"device": compiled.device} | versions())


def loop_arguments(job: Job, compiled: Compiled) -> tuple[list, list, Constants]:
    """The state, the arguments that no call changes, and the constants that the start found."""
    program, start, advance, _ = compiled
    leaves, constants, _ = job.start(program, start)
    if type(start) is not type(advance):
        flags = program.state_varies + program.fixed_varies
        leaves = [
            advance.put(start.get(x, flag), flag) for x, flag in zip(leaves, flags, strict=True)
        ]
    count = len(program.state_varies)
    state = (
        leaves[:count] if job.state is None else map(advance.put, job.state, program.state_varies)
    )
    return [*state], [*map(advance.put, job.parameters, program.varies), *leaves[count:]], constants


def empty_slots(compiled: Compiled, width: int) -> list:
    """The arrays into which the loop writes the rounds that it records."""
    outputs = compiled.program.code.outputs.values()
    return [
        compiled.advance.put(np.zeros((width, SLOTS, *x.shape), x.dtype), True) for x in outputs
    ]


def span(done: int, stop: int, due: np.ndarray) -> tuple[np.ndarray, ...]:
    """The loop's arguments to play the rounds after `done` up to `stop`, and record `due`."""
    return _count(done), _count(stop), _count(np.append(due, np.full(SLOTS - len(due), due[-1])))


def _count(value: int | np.ndarray) -> np.ndarray:
    return np.asarray(value, jax.dtypes.canonicalize_dtype(int))
