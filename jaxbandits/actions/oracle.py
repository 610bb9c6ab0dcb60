"""What the built-in oracles share: checking the direction, breaking ties, and passing on a NaN."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core import Action, ActionSet
from jaxbandits.core.annotations import Array, ArrayInput, Tie, Vector
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import as_array, expect_shape, finite
from jaxbandits.core.labels import labels_of, matched

Set = TypeVar("Set", bound=ActionSet)
# Scores within this share of the best one tie with it. Otherwise arms that tie on paper, such as
# unit vectors in round 1, would be ranked by their rounding errors, the same way in every run.
_TOLERANCE = {"float64": 2.0**-44, "float32": 2.0**-21}


def oracle(argmax: Callable[[Set, Vector, Tie], Action]) -> Callable[..., Action]:
    """Check the direction, and answer a list or a NumPy array in NumPy and in float64."""

    @functools.wraps(argmax)
    def checked(self: Set, direction: ArrayInput, tie: Tie = None) -> Action:
        name = "the vector of rewards or costs"
        in_numpy = not isinstance(direction, jax.Array) and not is_traced(self, direction, tie)
        vector = matched(name, as_array(name, direction, ("dim",)), labels_of(self))
        expect_shape(name, vector, (self.dim,), "to match the actions")
        if not in_numpy:
            return argmax(self, jnp.asarray(vector), tie)
        for condition in finite(**{name: vector}):
            condition.enforce()
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return jax.tree.map(np.asarray, argmax(self, jnp.asarray(vector), tie))

    return checked


def unless_nan(direction: Vector, vector: Array) -> Action:
    """The action `vector`, or all NaN if the direction holds one, which `simulate` reports."""
    return Action(jnp.where(jnp.isnan(direction).any(), jnp.nan, vector))


def best_by_priority(scores: Array, priorities: Array | np.ndarray) -> Array:
    """Of the rows that tie for the highest score, the one with the highest priority.

    A NaN score leaves nothing tied, and so gives row -1, whose vector is NaN.
    """
    tied = _tied(scores)
    winner = jnp.where(tied, priorities, -jnp.inf).max()
    rows = jnp.arange(len(scores), dtype=float)
    return jnp.where(tied & (priorities == winner), rows, -1.0).max().astype(int)


def best_by_rank(scores: Array, ranks: Array | None) -> Array:
    """A faster `best_by_priority` for a permutation. With None, the first tied row wins."""
    rows = jnp.arange(len(scores), dtype=float)
    ranks = rows[::-1] if ranks is None else ranks
    if len(scores) ** 2 > 2 ** jnp.finfo(rows.dtype).nmant:
        return best_by_priority(scores, ranks)
    # With the row in the rank's low bits, one maximum finds both: much faster than argmax.
    span = 1 << (len(scores) - 1).bit_length()
    code = jnp.where(_tied(scores), ranks * span + rows, -1.0).max().astype(int)
    return jnp.where(code < 0, -1, code & (span - 1))


def _tied(scores: Array) -> Array:
    top = scores.max()
    tolerance = _TOLERANCE[jnp.result_type(top, float).name]
    return scores >= top * jnp.where(top > 0, 1 - tolerance, 1 + tolerance)
