"""Exponentials, logarithms and powers.

In float32, `log` and `log1p` take the same steps as XLA's, so that a key gives the same normal and
exponential draws on both back ends.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions import pairs
from jaxbandits.compiler.expansions.floats import (
    bits_of,
    clipped,
    decomposed,
    digits,
    from_bits,
    horner,
    is_odd,
    is_whole,
    nearest_whole,
    power_of_two,
    powers_down,
    real,
    scaled,
    times_sign,
    truncated,
)
from jaxbandits.compiler.expansions.pairs import Pair, exact_sum, ordered_sum

# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LOG_2 = {4: (0.693359375, -2.12194440e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}

# fmt: off
# Moshier's Cephes library. Near 0, log(1 + x) is x - x^2 / 2 + x^3 f(x), where f is a polynomial in
# `logf`, and a ratio of two in `log1p`.
_LOG_32 = (
    7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1, -1.2420140846e-1, 1.4249322787e-1,
    -1.6668057665e-1, 2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1,
)
_LOG1P_NUMERATOR = (
    4.52700008624452e-5, 0.498541028231934, 6.5787325942061, 29.9119193285531, 60.9496679809878,
    57.1129635905855, 20.0395534992013,
)
_LOG1P_DENOMINATOR = (
    1.0, 15.0629090834692, 83.0475659679672, 221.762398237329, 309.098722253121, 216.427886144959,
    60.1186604976038,
)
# fmt: on


def exp_limit(x: Array) -> float:
    """Beyond it, exp is 0 or infinite."""
    return (np.finfo(x.dtype).maxexp + 2) * math.log(2)


def exp(x: Array) -> Array:
    """2^k exp(r), with the Taylor series for |r| <= log(2) / 2."""
    x, (high, low) = clipped(x, exp_limit(x)), _LOG_2[x.dtype.itemsize]
    k = nearest_whole(x * (1 / math.log(2)))
    series = [1 / math.factorial(n) for n in powers_down(x, 8, 14)]
    return scaled(horner(x - k * high - k * low, series), k.astype(np.int32))


def _reduced_expm1(x: Array, extra: Array | float) -> tuple[Pair, Array]:
    """f and k such that exp(x + extra) is (1 + f) 2^k. f is not balanced."""
    high, low = _LOG_2[x.dtype.itemsize]
    k = nearest_whole(x * (1 / math.log(2)))
    r, lost = exact_sum(x - k * high, extra - k * low)
    series = horner(r, [1 / math.factorial(n + 2) for n in powers_down(x, 7, 13)])
    return Pair(r, r * (r * series + lost) + lost), k.astype(np.int32)


def precise_exp(x: Array, extra: Array | float = 0.0) -> tuple[Pair, Array]:
    """m and k such that exp(x + extra) is m 2^k, for a tiny `extra` and x up to `exp_limit`."""
    f, k = _reduced_expm1(x, extra)
    return ordered_sum(1, f.high).plus(f.low).balanced(), k


def precise_expm1(x: Array) -> tuple[Pair, Array]:
    """m and k such that exp(x) - 1 is m 2^k. m is not balanced."""
    far = 2 * np.finfo(x.dtype).nmant  # 2^-far is nothing beside 1
    x = jnp.where(x < -far * math.log(2), -far * math.log(2), clipped(x, exp_limit(x)))
    f, k = _reduced_expm1(x, 0.0)
    whole = exact_sum(1, -power_of_two(-jnp.minimum(k, far), x.dtype))
    return ordered_sum(whole.high, f.high).plus(f.low + whole.low), k


def expm1(x: Array) -> Array:
    m, k = precise_expm1(x)
    return jnp.where(lax.abs(x) < np.finfo(x.dtype).eps / 4, x, scaled(m.rounded(), k))


def log_of_positive(x: Array) -> Array:
    """k log(2) + log(1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2)."""
    (m, exponent), (high, low) = decomposed(x, math.sqrt(0.5)), _LOG_2[x.dtype.itemsize]
    f, k = m - 1, exponent.astype(x.dtype)
    if x.dtype == np.float64:  # log(1 + f) = 2 atanh(s)
        s = f / (2 + f)
        series = s * s * horner(s * s, [2 / n for n in range(21, 1, -2)])
        return k * high + (f - (s * (f - series) - k * low))
    cube = f * f * f
    first, second, third = (horner(f, _LOG_32[i : i + 3]) for i in (0, 3, 6))
    series = (first * cube + second) * cube + third
    return f - f * f * 0.5 + (series * cube + k * low) + k * high


def _precise_log(x: Array) -> Pair:
    """The same as 2 atanh(s), of which the terms in s and s^3 need pairs."""
    (m, exponent), (high, low) = decomposed(x, math.sqrt(0.5)), _LOG_2[x.dtype.itemsize]
    k = exponent.astype(x.dtype)
    s = pairs.over(Pair(m - 1, jnp.zeros_like(m)), ordered_sum(1, m))
    square, leading = pairs.times(s, s), pairs.constant(Fraction(2, 3), x.dtype)
    series = horner(square.high, [2 / (2 * n + 5) for n in powers_down(x, 5, 11)])
    factor = ordered_sum(leading.high, square.high * series).plus(leading.low)
    rest = pairs.times(pairs.times(square, s), factor)
    near = ordered_sum(2 * s.high, rest.high).plus(2 * s.low + rest.low)
    return ordered_sum(k * high, near.high).plus(near.low + k * low).balanced()


def log(x: Array) -> Array:
    edge = jnp.where(x == 0, -np.inf, jnp.where(x > 0, x, np.nan))
    if x.dtype == np.float64:  # on a GPU, a subnormal number is not taken as zero
        is_subnormal = x < np.finfo(x.dtype).tiny
        value = log_of_positive(jnp.where(is_subnormal, x * 2.0**54, x))
        value -= jnp.where(is_subnormal, 54 * math.log(2), 0)
    else:
        value = log_of_positive(x)
    return jnp.where((x > 0) & (x < np.inf), value, edge)


def corrected_log1p(x: Array, log: Callable[[Array], Array] = log) -> Array:
    """It adds back what rounding took from 1 + x. In float32 that beats XLA's steps."""
    whole = x + 1
    return log(whole) + jnp.where((whole > 0) & (whole < 2.0**53), (x - (whole - 1)) / whole, 0)


def log1p(x: Array, log: Callable[[Array], Array] = log) -> Array:
    if x.dtype == np.float64:
        return corrected_log1p(x, log)
    ratio = horner(x, _LOG1P_NUMERATOR) / horner(x, _LOG1P_DENOMINATOR)
    near_zero = x + (x * x * -0.5 + x * (x * x) * ratio)
    return jnp.where(lax.abs(x) < math.sqrt(2) - 1, near_zero, log(x + 1))


def _power_of_positive(x: Array, y: Array) -> Array:
    """exp(y log x), so near the truth before its last rounding that an exact power is exact."""
    y = clipped(y, 2.0**70)  # from there on the answer is 0, 1 or infinite
    logarithm = _precise_log(x)
    high, low = pairs.product(logarithm.high, y).plus(logarithm.low * y).balanced()
    within = clipped(high, exp_limit(x))
    m, k = precise_exp(within, jnp.where(within == high, low, 0))
    return scaled(m.high, k)


def power(x: Array, exponent: Array) -> Array:
    """The exponent may be of an integer type. The edge cases are those of C's `pow`."""
    size, y = lax.abs(x), exponent.astype(x.dtype)
    is_ordinary = (size >= np.finfo(x.dtype).tiny) & (size < np.inf)
    edge = jnp.where((size > 1) == (y > 0), np.array(np.inf, x.dtype), 0)
    value = jnp.where(is_ordinary, _power_of_positive(size, y), edge)
    keeps_sign = is_odd(y) if exponent.dtype.kind == "f" else (exponent & 1) == 1
    value = jnp.where(keeps_sign, times_sign(value, x), value)
    is_undefined = (x != x) | (y != y) | (is_ordinary & (x < 0) & ~is_whole(y))
    value = jnp.where(y == 2, x * x, jnp.where(is_undefined, np.nan, value))
    return jnp.where((x == 1) | (y == 0), 1, value)


def _rough_cbrt(x: Array) -> Array:
    """Within 3%. A float's bits are nearly linear in its logarithm, and 32 of them are enough."""
    bits, dropped = bits_of(x), 8 * x.dtype.itemsize - 32
    one = int(np.ones((), x.dtype).view(bits.dtype)) >> dropped
    third = lax.div((bits >> dropped).astype(np.int32), np.int32(3)) + 2 * one // 3
    return from_bits(third.astype(bits.dtype) << dropped) * 0.971


def cbrt(x: Array) -> Array:
    """A step of Halley's, cut short so that its cube is exact, and then the binomial series."""
    size = lax.abs(x)
    cube = jnp.where(size > 1, size * 2.0**-60, size * 2.0**60)  # away from the range's ends
    root = _rough_cbrt(cube)
    found = root * root * root
    root = truncated(root * ((found + 2 * cube) / (2 * found + cube)), digits(x.dtype) // 3)
    found = root * root * root
    excess = (cube - found) / found
    root += root * excess * horner(excess, [-10 / 243, 5 / 81, -1 / 9, 1 / 3])
    root = jnp.where(size > 1, root * 2.0**20, root * 2.0**-20)
    return jnp.where((size > 0) & (size < np.inf), times_sign(root, x), x)


EXPANSIONS = {
    **{f.__name__: real(f) for f in (exp, expm1, log, log1p, cbrt)},
    "pow": real(power),
    "exp2": real(lambda x: lax.exp(x * math.log(2))),
    "log2": real(lambda x: lax.log(x) / math.log(2)),
    "logistic": real(lambda x: 1 / (1 + lax.exp(-x))),
}
