"""One run alone, in the engine's own loop, which records every round or every hold."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from jaxbandits.core.annotations import Round
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.layout import Layout
from jaxbandits.engine.backends.tracing import with_keys
from jaxbandits.engine.execute.compiled import compiled_for
from jaxbandits.engine.execute.plan import Segment, Tile
from jaxbandits.engine.execute.tiles import empty_slots, loop_arguments, span
from jaxbandits.engine.play import driver, stepping
from jaxbandits.engine.play.code import Code
from jaxbandits.engine.play.driver import SLOTS
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.sweep.cells import Cell

Rows = dict[str, np.ndarray]
IS_PLAYED = "is played"  # false for a round inside a hold, of which only the mean is known
_LONGEST_CALL = 2**14  # rounds, so that Ctrl-C is prompt


class ReplayCode(Code):
    """Its outputs say which round they belong to, since a run that jumps chooses its own."""

    _keeps_learnt = True

    def _outputs_of(self, parameters: list, state: PyTree, t: Round) -> dict[str, Array]:
        is_played = state.done == t if self.signature.jumps else jnp.array(True)
        place = {"round": jnp.asarray(t), IS_PLAYED: is_played}
        return stepping.joined(super()._outputs_of(parameters, state, t), place)

    def _played(
        self, steps: driver.Steps, at: driver.Progress, stop: Array, due: Array
    ) -> driver.Progress:
        if self.signature.jumps:
            return driver.play_each_hold(steps, at, stop)
        return super()._played(steps, at, stop, due)


class _Position(NamedTuple):
    done: int
    state: list[np.ndarray] | None  # None before round 1


class Player:
    """It goes on from where it last stopped, or starts again if asked for an earlier round."""

    def __init__(
        self, code: ReplayCode, cell: Cell, run: int, seed: int, backend: str, context: Context
    ) -> None:
        program, layout = Program.of(code, cell.drawn), Layout(1, backend)
        tile = Tile(program, layout, [Segment(cell, range(run, run + 1))])
        self.job, self._context = tile.job(seed, np.zeros(0)), context
        self._compiled, self._at = compiled_for(program, layout, context), _Position(0, None)
        self._first, self._fixed, _ = loop_arguments(self.job, self._compiled)
        self._first = self._leaves(self._first)

    def play_to(self, stop: int, every_round: bool) -> Rows:
        """The outputs since the last stop: of every round or hold, or else at `stop` alone."""
        program, advance = self._compiled.program, self._compiled.advance
        done, leaves = self._at if self._at.done <= stop else (0, None)
        jumps, pieces = program.code.signature.jumps, []
        with self._context.entered():
            state = [*map(advance.put, leaves or self._first, program.state_varies)]
            kept = empty_slots(self._compiled, 1)
            while done < stop:
                end = stop if jumps else min(stop, done + (SLOTS if every_round else _LONGEST_CALL))
                due = np.arange(done + 1 if every_round and not jumps else end, end + 1)
                arguments = *state, *kept, *self._fixed, *span(done, end, due), np.array(False)
                *carried, _ = advance(arguments)
                state, kept = carried[: len(state)], carried[len(state) :]
                rows = {
                    n: advance.get(x, True)[0]
                    for n, x in zip(program.code.outputs, kept, strict=True)
                }
                is_new = rows["round"] > done  # the other slots are left from earlier calls
                is_wanted = is_new if every_round else rows["round"] == stop
                pieces.append({name: x[is_wanted] for name, x in rows.items()})
                done = int(rows["round"].max())
            self._at = _Position(done, self._leaves(state))
        return (
            {name: np.concatenate([x[name] for x in pieces]) for name in pieces[0]}
            if pieces
            else {}
        )

    def state_after(self, t: int) -> PyTree:
        """The policy's state. If the run jumps, t must end a hold."""
        self.play_to(t, every_round=False)
        program = self._compiled.program
        pairs = zip(self._at.state or [], program.state_varies, strict=True)
        structure = jax.tree.structure(program.code.state_shapes)
        leaves = [x[0, ...].copy() if varies else x.copy() for x, varies in pairs]
        state = with_keys(jax.tree.unflatten(structure, leaves), program.code.state_shapes)
        return state.learnt[0] if program.code.signature.jumps else state.policy

    def _leaves(self, state: list) -> list[np.ndarray]:
        return [*map(self._compiled.advance.get, state, self._compiled.program.state_varies)]
