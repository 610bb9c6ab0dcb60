"""Joining, splitting, padding and sorting arrays. No sort branches on the data."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions.loops import repeat, row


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

        if max(before, after) > 0:
            x = lax.concatenate([filler(before), x, filler(after)], axis)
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


def arg_extreme(
    best: Callable[..., Array], x: Array, *, axes: tuple, index_dtype: np.dtype
) -> Array:
    """The first position of the best value, or of a NaN."""
    [axis] = axes
    is_best = lax.eq(x, lax.expand_dims(best(x, axes), axes))
    is_best = lax.bitwise_or(is_best, lax.ne(x, x)) if x.dtype.kind == "f" else is_best
    positions = lax.broadcasted_iota(np.int32, x.shape, axis)
    first = lax.reduce_min(
        lax.select(is_best, positions, lax.full_like(positions, 2**31 - 1)), axes
    )
    return lax.convert_element_type(first, index_dtype)


def _passes(size: int) -> Iterator[tuple[int, int, int]]:
    """Batcher's merge exchange (Knuth, "Sorting and Searching", Algorithm 5.2.2M).

    In the pass (p, r, d), each i with i & p == r is put in order with i + d.
    """
    powers = [2**k for k in reversed(range((size - 1).bit_length()))]
    for p in powers:
        yield p, 0, p
        yield from ((p, p, q - p) for q in powers if q > p)


def _precedes(left: Sequence[Array], right: Sequence[Array]) -> Array:
    """In dictionary order, with NaN last."""
    before = left[-1] < right[-1]
    for x, y in zip(left[-2::-1], right[-2::-1], strict=True):
        less, more = (x < y) | ((x == x) & (y != y)), (y < x) | ((y == y) & (x != x))
        before = less | (before & ~more)
    return before


def sort(*operands: Array, dimension: int, num_keys: int, **_: object) -> list[Array]:
    """It is stable, because the first position is the last key."""
    size = operands[0].shape[dimension]
    if size < 2:
        return list(operands)
    arrays = [jnp.moveaxis(x, dimension, 0) for x in operands]
    passes, i = np.array(list(_passes(size)), np.int32), lax.iota(np.int32, size)

    def exchange(number: Array, own: list[Array]) -> list[Array]:
        p, r, d = row(passes, number)
        is_lower, is_upper = (i & p == r) & (i + d < size), ((i - d) & p == r) & (i >= d)
        partner = i + d * (is_lower.astype(np.int32) - is_upper)
        other = [x.at[partner].get(mode="clip", wrap_negative_indices=False) for x in own]
        is_lower = lax.broadcast_in_dim(is_lower, own[0].shape, [0])
        swaps = _precedes(other[: num_keys + 1], own[: num_keys + 1]) == is_lower
        return [lax.select(swaps, y, x) for x, y in zip(own, other, strict=True)]

    arrays.insert(num_keys, lax.broadcasted_iota(np.int32, arrays[0].shape, 0))
    arrays = repeat(len(passes), exchange, arrays)
    del arrays[num_keys]
    return [jnp.moveaxis(x, 0, dimension) for x in arrays]


def top_k(x: Array, *, k: int, axis: int = -1, **_: object) -> list[Array]:
    """Floats are ranked by their bits, as XLA does: 0 is above -0, and a NaN goes by its sign."""
    axis, rank = axis % x.ndim, x
    if x.dtype.kind == "f":
        bits = lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))
        rank = jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    positions = lax.broadcasted_iota(np.int32, x.shape, axis)
    ordered = lax.sort((~rank, x, positions), axis, num_keys=1)[1:]
    return [lax.slice_in_dim(y, 0, k, axis=axis) for y in ordered]


EXPANSIONS = {
    **{f.__name__: f for f in (stack, unstack, split, tile, pad, reshape, empty, sort, top_k)},
    "argmax": functools.partial(arg_extreme, lax.reduce_max),
    "argmin": functools.partial(arg_extreme, lax.reduce_min),
    # The order that `searchsorted` uses is that of `sort`.
    "lt_to": lambda x, y: _precedes([x, 0], [y, 0]),
    "le_to": lambda x, y: _precedes([x, 0], [y, 1]),
}
