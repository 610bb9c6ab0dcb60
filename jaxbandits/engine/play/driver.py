"""The loop over rounds, written for one run. Every back end compiles this same function."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.annotations import Noise, State

SLOTS = 128  # recorded rounds that one call can return; fixed, so `record` never recompiles


class Steps(NamedTuple):
    """One run's functions, with its environment, policy and key already given."""

    draw: Callable[[Array], Noise]  # the number of a round or a hold -> its noise
    step: Callable[[State, Array, Noise], tuple]  # state, round, noise -> state, traced values
    measure: Callable[[State, Array], dict[str, Array]]  # state, round -> regret and metrics
    traced: list[str]  # the names of the values that `step` gives


class Position(NamedTuple):
    """`done` counts rounds. `kept` holds the recorded outputs, and `slot` is its next free row."""

    done: Array
    slot: Array
    state: State
    kept: dict[str, Array]


def play_rounds(steps: Steps, at: Position, stop: Array, due: Array, block: int) -> Position:
    """Play up to round `stop`. The bounds are traced, so one compilation serves every horizon.

    Noise is drawn for `block` rounds at a time. Those draws do not wait for each other, as the
    rounds must, so the processor overlaps them.
    """

    def play_block(at: Position) -> Position:
        first, last = at.done + 1, jnp.minimum(at.done + block, stop)
        noise = jax.vmap(steps.draw)(first + jnp.arange(block))

        def play_round(t: Array, carry: tuple) -> tuple:
            return steps.step(carry[0], t, jax.tree.map(lambda x: _row(x, t - first), noise))

        def play_span(at: Position) -> Position:
            end = jnp.minimum(_row(due, at.slot), last)
            blank = {name: jnp.zeros_like(at.kept[name][0]) for name in steps.traced}
            state, traced = jax.lax.fori_loop(at.done + 1, end + 1, play_round, (at.state, blank))
            return _recorded(steps, at._replace(done=end, state=state), traced, stop, due)

        return jax.lax.while_loop(lambda at: at.done < last, play_span, at)

    return jax.lax.while_loop(lambda at: at.done < stop, play_block, at)


def play_holds(steps: Steps, at: Position, stop: Array, due: Array) -> Position:
    """The same for a policy that jumps: it plays the holds that end by each recorded round."""

    def play_span(at: Position) -> Position:
        end = jnp.minimum(_row(due, at.slot), stop)
        state = jax.lax.while_loop(
            lambda state: state.ends <= end,
            lambda state: steps.step(state, end, steps.draw(state.holds + 1))[0],
            at.state,
        )
        return _recorded(steps, at._replace(done=end, state=state), {}, stop, due)

    return jax.lax.while_loop(lambda at: at.done < stop, play_span, at)


def play_each_hold(steps: Steps, at: Position, stop: Array) -> Position:
    """The same, but it records the end of every hold, and `stop`, until the slots are full."""

    def play_hold(at: Position) -> Position:
        end = jnp.minimum(at.state.ends, stop)
        return play_holds(steps, at, end, jnp.full(SLOTS, end))

    return jax.lax.while_loop(lambda at: (at.done < stop) & (at.slot < SLOTS), play_hold, at)


def _recorded(steps: Steps, at: Position, traced: dict, stop: Array, due: Array) -> Position:
    """The regret can cost an oracle call, so it is measured only when due, and at `stop`.

    The values at `stop` go in the slot after the last one due, where they are checked for NaN.
    """

    def record() -> dict[str, Array]:
        outputs = steps.measure(at.state, at.done) | traced
        return {
            name: jax.lax.dynamic_update_index_in_dim(
                rows, jnp.asarray(outputs[name], rows.dtype), at.slot, 0
            )
            for name, rows in at.kept.items()
        }

    is_due = _row(due, at.slot) == at.done
    kept = jax.lax.cond(is_due | (at.done == stop), record, lambda: at.kept)
    return at._replace(slot=at.slot + is_due, kept=kept)


def contains_nan(state: State) -> Array:
    floats = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
    return jnp.array([jnp.isnan(x).any() for x in floats], bool).any()


def _row(rows: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False)
