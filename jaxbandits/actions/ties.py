"""Finding the best row of a list of scores, with ties broken by one run's priorities.

A NaN score leaves nothing tied, and so gives row -1, whose vector is NaN.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

# Scores within this share of the best one tie with it. Otherwise arms that tie on paper, such as
# unit vectors in round 1, would be ranked by their rounding errors, the same way in every run.
_TOLERANCE = {"float64": 2.0**-44, "float32": 2.0**-21}


def best_by_priority(scores: Array, priorities: Array | np.ndarray) -> Array:
    """Of the rows that tie for the highest score, the one with the highest priority."""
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
