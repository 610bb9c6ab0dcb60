"""Joining, splitting and padding arrays."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def stack(*arrays: Array, axis: int) -> Array:
    return lax.concatenate([lax.expand_dims(x, [axis]) for x in arrays], axis)


def unstack(x: Array, *, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def split(x: Array, *, sizes: Sequence[int], axis: int) -> list[Array]:
    edges = itertools.accumulate(map(int, sizes), initial=0)
    return [lax.slice_in_dim(x, start, end, axis=axis) for start, end in itertools.pairwise(edges)]


def tile(x: Array, *, reps: Sequence[int]) -> Array:
    pairs = list(zip(reps, x.shape, strict=True))
    spread = lax.broadcast_in_dim(x, sum(pairs, ()), range(1, 2 * x.ndim, 2))
    return spread.reshape([count * size for count, size in pairs])


def pad(x: Array, filling: Array, *, padding_config: Sequence[tuple[int, int, int]]) -> Array:
    """Each axis gains elements before, after and between its own. A negative count cuts."""

    def padded(x: Array, axis: int, before: int, after: int) -> Array:
        def filler(count: int) -> Array:
            return lax.broadcast(filling, (*x.shape[:axis], max(count, 0), *x.shape[axis + 1 :]))

        x = (
            lax.concatenate([filler(before), x, filler(after)], axis)
            if max(before, after) > 0
            else x
        )
        return lax.slice_in_dim(x, max(-before, 0), x.shape[axis] - max(-after, 0), axis=axis)

    for axis, (before, after, between) in enumerate(padding_config):
        if between and x.shape[axis]:
            spaced = padded(lax.expand_dims(x, [axis + 1]), axis + 1, 0, between)
            x, after = lax.collapse(spaced, axis, axis + 2), after - between
        x = padded(x, axis, int(before), int(after))
    return x


def reshape(x: Array, *, new_sizes: Sequence[int], dimensions: Sequence[int], **_: object) -> Array:
    """The form that transposes first. The plain one belongs to the core."""
    return x.transpose(dimensions).reshape(new_sizes)


def empty(*, shape: Sequence[int], dtype: np.dtype, **_: object) -> Array:
    return jnp.zeros(shape, dtype)


EXPANSIONS = {
    function.__name__: function for function in (stack, unstack, split, tile, pad, reshape, empty)
}
