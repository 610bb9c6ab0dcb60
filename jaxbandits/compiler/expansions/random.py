"""JAX's threefry generator in its partitionable form, which gives the same bits here as in XLA.

These expansions see a key as a uint64, with its first word in the high half.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive

# The one operation of the core that JAX does not have: a key and a counter in, 64 random bits out.
_threefry = Primitive("threefry")
_threefry.def_abstract_eval(
    lambda key, counter: jax.core.ShapedArray(
        np.broadcast_shapes(key.shape, counter.shape), np.uint64
    )
)
_HALF = np.uint64(32)


def _joined(high: Array, low: Array) -> Array:
    high, low = (lax.convert_element_type(word, np.uint64) for word in (high, low))
    return lax.bitwise_or(lax.shift_left(high, _HALF), low)


def _words(pair: Array) -> list[Array]:
    halves = lax.shift_right_logical(pair, _HALF), pair
    return [lax.convert_element_type(half, np.uint32) for half in halves]


def random_split(keys: Array, *, shape: tuple[int, ...], **_: object) -> Array:
    """Element i of each key's output is that key's threefry of the counter i."""
    whole = *keys.shape, *shape
    counter: np.uint64 | Array = np.uint64(0)
    for axis in range(keys.ndim, len(whole)):
        stride = np.uint64(math.prod(whole[axis + 1 :]))
        counter = lax.add(counter, lax.mul(lax.broadcasted_iota(np.uint64, whole, axis), stride))
    return _threefry.bind(lax.broadcast_in_dim(keys, whole, range(keys.ndim)), counter)


def random_bits(
    keys: Array, *, bit_width: int, shape: tuple[int, ...], **params: object
) -> Array | list[Array]:
    pairs = random_split(keys, shape=shape)
    if params.get("num_streams") == 2 and bit_width == 32 and params.get("order") is None:
        return _words(pairs)
    if params.get("num_streams", 1) != 1 or params.get("order") is not None:
        raise NotImplementedError
    if bit_width == 64:
        return pairs
    return lax.convert_element_type(lax.bitwise_xor(*_words(pairs)), np.dtype(f"uint{bit_width}"))


def random_fold_in(keys: Array, data: Array, **_: object) -> Array:
    return _threefry.bind(keys, data.astype(np.uint32).astype(np.uint64))


def random_seed(seed: Array, **_: object) -> Array:
    return (seed if seed.dtype.itemsize == 8 else seed.astype(np.uint32)).astype(np.uint64)


def random_wrap(words: Array, **_: object) -> Array:
    return _joined(words[..., 0], words[..., 1])


def random_unwrap(keys: Array, **_: object) -> Array:
    return jnp.stack(_words(keys), axis=-1)


def threefry2x32(*words: Array) -> list[Array]:
    return _words(_threefry.bind(_joined(*words[:2]), _joined(*words[2:])))


EXPANSIONS = {
    function.__name__: function
    for function in (
        *(random_split, random_bits, random_fold_in),
        *(random_seed, random_wrap, random_unwrap, threefry2x32),
    )
}
