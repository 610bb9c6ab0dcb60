"""Operations that are exact, or are a few steps of arithmetic."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions import pairs
from jaxbandits.compiler.expansions.floats import (
    bits_of,
    decomposed,
    from_bits,
    power_of_two,
    real,
    times_sign,
)


def rem(x: Array, y: Array) -> Array:
    if x.dtype.kind in "iu":
        return lax.sub(x, lax.mul(lax.div(x, y), y))
    return real(_float_remainder)(x, y)


def _float_remainder(x: Array, y: Array) -> Array:
    """Long division of the significands, by as many places at once as keep each product exact."""
    (rest, top), (divisor, bottom) = decomposed(lax.abs(x)), decomposed(lax.abs(y))
    high, low = pairs.halves(divisor)
    is_defined = lax.is_finite(x) & (lax.abs(y) >= np.finfo(y.dtype).tiny)
    is_divided = is_defined & (lax.abs(x) >= lax.abs(y))

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        rest, places_left = state
        places = jnp.clip(places_left, 0, pairs.half_digits(x.dtype) - 1)
        rest *= power_of_two(places, x.dtype)
        quotient = lax.floor(rest / divisor)  # one too many if the division rounded up
        rest = rest - quotient * high - quotient * low
        return jnp.where(rest < 0, rest + divisor, rest), places_left - places

    # One place is given back, so that equal exponents also take a step. Further steps do nothing.
    places = jnp.where(is_divided, top - bottom + 1, 0)
    first = jnp.broadcast_to(rest * 0.5, places.shape), places
    rest, _ = lax.while_loop(lambda state: (state[1] > 0).any(), step, first)
    remainder = times_sign(rest * power_of_two(bottom, x.dtype), x)
    return jnp.where(is_divided, remainder, jnp.where(is_defined, x, np.nan))


def nextafter(x: Array, y: Array) -> Array:
    """It compares bits, since to a comparison of floats a subnormal number may be zero."""

    def rank(value: Array) -> Array:
        size = bits_of(lax.abs(value))
        return jnp.where(bits_of(value) < 0, -size, size)

    start, end = rank(x), rank(y)
    size = from_bits(lax.abs(jnp.where(start < end, start + 1, start - 1)))
    following = jnp.where(start == end, y, times_sign(size, jnp.where(start == 0, y, x)))
    return jnp.where((x != x) | (y != y), np.nan, following)


def integer_pow(x: Array, *, y: int) -> Array:
    if y < 0:
        return lax.div(lax.full_like(x, 1), integer_pow(x, y=-y))
    if y < 2:
        return x if y else lax.full_like(x, 1)
    half = integer_pow(x, y=y // 2)
    return half * half * x if y % 2 else half * half


def sign(x: Array) -> Array:
    one = lax.full_like(x, 1)
    return lax.select(x > 0, one, x if x.dtype.kind == "u" else lax.select(x < 0, -one, x))


EXPANSIONS = {
    "rem": rem,
    "nextafter": real(nextafter),
    "rsqrt": real(lambda x: 1 / lax.sqrt(x)),
    "integer_pow": integer_pow,
    "fmuladd": lambda x, y, z: x * y + z,
    "square": lambda x: lax.mul(x, x),
    "sign": sign,
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
}
