"""What the expansions of functions share: the bits of a float, and polynomials."""

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def real(function: Callable[..., Array]) -> Callable[..., Array]:
    """For float32 and float64 alone. JAX's `accuracy` only ever allows less of it."""

    def checked(*operands: Array, **_: object) -> Array:
        if operands[0].dtype not in (np.float32, np.float64):
            raise NotImplementedError
        return function(*operands)

    return checked


def horner(x: Array, highest_first: Sequence) -> Array:
    """With `lax`, which is traced in half the time of the operators."""
    first, *others = np.array(highest_first, x.dtype)
    return functools.reduce(lambda total, c: lax.add(lax.mul(total, x), c), others, first)


def powers_down(x: Array, in_float32: int, in_float64: int) -> range:
    """The powers of a series with that many terms, in the order that `horner` takes."""
    return range(in_float64 if x.dtype == np.float64 else in_float32)[::-1]


def bits_of(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))


def from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, np.dtype(f"float{8 * bits.dtype.itemsize}"))


def digits(dtype: np.dtype) -> int:
    """The binary ones of a float's significand."""
    return np.finfo(dtype).nmant + 1


def truncated(x: Array, kept: int) -> Array:
    """With only its first `kept` binary digits."""
    return from_bits(bits_of(x) & -(2 ** (digits(x.dtype) - kept)))


def times_sign(value: Array, x: Array) -> Array:
    """-0 counts as negative."""
    bits = bits_of(x)
    return from_bits(bits_of(value) ^ (bits & np.iinfo(bits.dtype).min))


def is_whole(x: Array) -> Array:
    return lax.floor(x) == x


def is_odd(x: Array) -> Array:
    return is_whole(x) & ~is_whole(x * 0.5)


def nearest_whole(x: Array) -> Array:
    return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


def clipped(x: Array, limit: float) -> Array:
    """To at most `limit` in size. It is shorter than `jnp.clip`, which orders the two zeros."""
    return jnp.where(x > limit, limit, jnp.where(x < -limit, -limit, x))


def power_of_two(k: Array, dtype: np.dtype) -> Array:
    """For an integer k at which it is a normal number."""
    info = np.finfo(dtype)
    return from_bits((k + (info.maxexp - 1)).astype(f"int{info.bits}") << info.nmant)


def scaled(x: Array, k: Array) -> Array:
    """x 2^k, in two steps, since 2^k itself may be out of range."""
    half = k >> 1
    return x * power_of_two(half, x.dtype) * power_of_two(k - half, x.dtype)


def decomposed(x: Array, least: float = 1.0) -> tuple[Array, Array]:
    """m and k such that a positive normal x is m 2^k, with `least` <= m < 2 `least`."""
    bits, places = bits_of(x), np.finfo(x.dtype).nmant
    exponent = (bits - np.array(least, x.dtype).view(bits.dtype)) >> places
    return from_bits(bits - (exponent << places)), exponent.astype(np.int32)
