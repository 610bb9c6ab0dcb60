"""Elementary and special functions, as arithmetic that fills every lane at once.

In float32, `log`, `log1p` and `erf_inv` take the same steps as XLA's, so that a key gives the same
normal and exponential draws on both back ends.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions import coefficients

_IS_JAX_0_12 = jax.__version_info__ >= (0, 12)  # it changed the tails of erf_inv, and digamma(0)
# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LOG_2 = {4: (0.693359375, -2.12194440e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4, ...
_SHIFT = 12  # terms that a series sums one by one, before its asymptotic form is accurate
_LARGEST_SHIFT = 2**20  # zeta is NaN for an argument this far below 0, rather than loop for ever


def _horner(x: Array, highest_first: Sequence) -> Array:
    return functools.reduce(lambda total, c: total * x + c, highest_first)


def _integer_like(x: Array) -> np.dtype:
    return np.dtype(f"int{8 * x.dtype.itemsize}")


def exp(x: Array) -> Array:
    """2^k exp(r), with the Taylor series for |r| <= log(2) / 2."""
    info, (high, low) = np.finfo(x.dtype), _LOG_2[x.dtype.itemsize]
    limit = (info.maxexp + 2) * math.log(2)  # beyond it the answer is 0 or infinite
    x = jnp.where(x > limit, limit, jnp.where(x < -limit, -limit, x))
    k = lax.round(x * (1 / math.log(2)), lax.RoundingMethod.TO_NEAREST_EVEN)
    degree = 13 if x.dtype == np.float64 else 7
    result = _horner(x - k * high - k * low, [1 / math.factorial(n) for n in range(degree, -1, -1)])
    whole = k.astype(np.int32)
    for half in whole >> 1, whole - (whole >> 1):  # 2^k itself may be out of range
        bits = (half + (info.maxexp - 1)).astype(_integer_like(x)) << info.nmant
        result *= lax.bitcast_convert_type(bits, x.dtype)
    return result


def _log_of_positive(x: Array) -> Array:
    """k log(2) + log(1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2)."""
    places, (high, low) = np.finfo(x.dtype).nmant, _LOG_2[x.dtype.itemsize]
    bits = lax.bitcast_convert_type(x, _integer_like(x))
    exponent = (bits - np.array(math.sqrt(0.5), x.dtype).view(bits.dtype)) >> places
    f = lax.bitcast_convert_type(bits - (exponent << places), x.dtype) - 1
    k = exponent.astype(np.int32).astype(x.dtype)
    if x.dtype == np.float64:  # log(1 + f) = 2 atanh(s)
        s = f / (2 + f)
        series = s * s * _horner(s * s, [2 / n for n in range(21, 1, -2)])
        return k * high + (f - (s * (f - series) - k * low))
    cube = f * f * f
    thirds = [_horner(f, coefficients.LOG_32[i : i + 3]) for i in (0, 3, 6)]
    return f - f * f * 0.5 + (_horner(cube, thirds) * cube + k * low) + k * high


def log(x: Array) -> Array:
    edge = jnp.where(x == 0, -np.inf, jnp.where(x > 0, x, np.nan))
    return jnp.where((x > 0) & (x < np.inf), _log_of_positive(x), edge)


def log1p(x: Array, log: Callable[[Array], Array] = log) -> Array:
    whole = x + 1
    if x.dtype == np.float64:  # add back what rounding took from the sum
        lost = jnp.where((whole > 0) & (whole < 2.0**53), (x - (whole - 1)) / whole, 0)
        return log(whole) + lost
    ratio = _horner(x, coefficients.LOG1P_NUMERATOR) / _horner(x, coefficients.LOG1P_DENOMINATOR)
    near_zero = x + (x * x * -0.5 + x * (x * x) * ratio)
    return jnp.where(lax.abs(x) < math.sqrt(2) - 1, near_zero, log(whole))


def erf_inv(x: Array) -> Array:
    w = -(_log_of_positive((1 - x) * (1 + x)) if _IS_JAX_0_12 else log1p(x * -x, _log_of_positive))
    root = lax.sqrt(w)
    if x.dtype == np.float64:
        centre, middle, tail = coefficients.ERF_INV_64
        outer = jnp.where(w < 16, _horner(root - 3.25, middle), _horner(root - 5, tail))
        factor = jnp.where(w < 6.25, _horner(w - 3.125, centre), outer)
    else:
        near, far = coefficients.ERF_INV_32
        factor = jnp.where(w < 5, _horner(w - 2.5, near), _horner(root - 3, far))
    edge = jnp.where(lax.abs(x) == 1, np.array(np.inf, x.dtype), np.nan)
    return x * jnp.where(lax.abs(x) < 1, factor, edge)


def digamma(x: Array) -> Array:
    """By recurrence up to where the asymptotic series holds, and by reflection below 1/2."""
    z = jnp.where(x < 0.5, 1 - x, x)
    far = z + _SHIFT
    series = _horner(far**-2, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)][::-1]) / far**2
    value = lax.log(far) - 0.5 / far - series - sum(1 / (z + k) for k in range(_SHIFT))
    fraction = x - jnp.round(x)
    reflected = jnp.where(fraction == 0, np.nan, value - np.pi / lax.tan(np.pi * fraction))
    reflected = jnp.where(x == 0, -1 / x, reflected) if _IS_JAX_0_12 else reflected
    return jnp.where(x < 0.5, reflected, value)


def zeta(s: Array, q: Array) -> Array:
    """Hurwitz's zeta function, by the Euler-Maclaurin formula."""

    def add_term(state: tuple[Array, Array]) -> tuple[Array, Array]:
        (far, total), is_near = state, is_short(state)
        return jnp.where(is_near, far + 1, far), jnp.where(is_near, total + far**-s, total)

    def is_short(state: tuple[Array, Array]) -> Array:
        return (state[0] < jnp.maximum(q, 0) + _SHIFT) & (jnp.abs(q) < _LARGEST_SHIFT)

    s, q = jnp.broadcast_arrays(s, q)
    far, total = lax.while_loop(
        lambda state: is_short(state).any(), add_term, (q, jnp.zeros_like(q))
    )
    rising, tail = s / far, far / (s - 1) + 0.5
    for k, b in enumerate(_BERNOULLI, 1):
        tail += b / math.factorial(2 * k) * rising
        rising *= (s + 2 * k - 1) * (s + 2 * k) / far**2
    value = jnp.where(far > 0, total + jnp.where(far**-s == 0, 0, far**-s * tail), np.nan)
    is_pole = (q <= 0) & (q == jnp.floor(q))
    value = jnp.where(is_pole, jnp.where(s % 2 == 0, np.inf, np.nan), value)
    return jnp.where(s == 1, np.inf, jnp.where(s < 1, np.nan, value))


def polygamma(n: Array, x: Array) -> Array:
    value = (2 * (n % 2) - 1) * lax.exp(lax.lgamma(n + 1)) * zeta(n + 1, x)
    return jnp.where(n == 0, digamma(x), jnp.where((n > 0) & (n % 1 == 0), value, np.nan))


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


def _real(function: Callable[..., Array]) -> Callable[..., Array]:
    """For float32 and float64 alone. JAX's `accuracy` only ever allows less of it."""

    def checked(*operands: Array, **_: object) -> Array:
        if operands[0].dtype not in (np.float32, np.float64):
            raise NotImplementedError
        return function(*operands)

    return checked


EXPANSIONS = {
    **{f.__name__: _real(f) for f in (exp, log, log1p, erf_inv, digamma, zeta, polygamma)},
    "exp2": _real(lambda x: lax.exp(x * math.log(2))),
    "log2": _real(lambda x: lax.log(x) / math.log(2)),
    "logistic": _real(lambda x: 1 / (1 + lax.exp(-x))),
    "rsqrt": _real(lambda x: 1 / lax.sqrt(x)),
    "integer_pow": integer_pow,
    "fmuladd": lambda x, y, z: x * y + z,
    "square": lambda x: lax.mul(x, x),
    "sign": sign,
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
}
