"""The hyperbolic functions and their inverses."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions import pairs
from jaxbandits.compiler.expansions.elementary import (
    corrected_log1p,
    exp_limit,
    precise_exp,
    precise_expm1,
)
from jaxbandits.compiler.expansions.floats import (
    clipped,
    horner,
    power_of_two,
    powers_down,
    real,
    scaled,
    times_sign,
)

_LARGE = 2.0**30  # 1 is nothing beside its square, which is still finite
_FLAT = 20.0  # from here on tanh rounds to 1


def _mean_of_exponentials(size: Array, sign: int) -> Array:
    """(exp(size) + sign exp(-size)) / 2, which is finite for a little longer than exp."""
    m, k = precise_exp(clipped(size, exp_limit(size)))
    inverse = power_of_two(-2 * jnp.minimum(k, 40), size.dtype) / m.high
    return scaled(m.plus(sign * inverse).rounded(), k - 1)


def sinh(x: Array) -> Array:
    size, square = lax.abs(x), x * x
    series = horner(square, [1 / math.factorial(2 * n + 3) for n in powers_down(x, 5, 9)])
    near_zero = size + size * (square * series)
    return times_sign(jnp.where(size < 1, near_zero, _mean_of_exponentials(size, -1)), x)


def cosh(x: Array) -> Array:
    return _mean_of_exponentials(lax.abs(x), 1)


def tanh(x: Array) -> Array:
    """e / (e + 2), where e = exp(2 x) - 1."""
    m, k = precise_expm1(2 * clipped(lax.abs(x), _FLAT))
    m = m.balanced()
    ratio = pairs.over(m, pairs.exact_sum(power_of_two(1 - k, x.dtype), m.high).plus(m.low))
    return jnp.where(lax.abs(x) < np.finfo(x.dtype).eps, x, times_sign(ratio.rounded(), x))


def _log1p_or_log_of_twice(excess: Array, x: Array) -> Array:
    """log(1 + excess), where 1 + excess tends to 2 x, and may overflow on the way."""
    logarithm = corrected_log1p(jnp.where(x > _LARGE, x - 1, excess))
    return jnp.where(x > _LARGE, logarithm + math.log(2), logarithm)


def asinh(x: Array) -> Array:
    size = lax.abs(x)
    return times_sign(_log1p_or_log_of_twice(size + x * x / (1 + lax.sqrt(1 + x * x)), size), x)


def acosh(x: Array) -> Array:
    above = x - 1
    excess = above + lax.sqrt(above * above + (above + above))
    return jnp.where(x < 1, np.nan, _log1p_or_log_of_twice(excess, x))


def atanh(x: Array) -> Array:
    size = lax.abs(x)
    odds = size / (1 - size)
    odds = jnp.where(size < 0.5, size + size * odds, odds)  # the same, with less rounding
    return times_sign(0.5 * corrected_log1p(2 * odds), x)


EXPANSIONS = {f.__name__: real(f) for f in (sinh, cosh, tanh, asinh, acosh, atanh)}
