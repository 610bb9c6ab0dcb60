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

_IS_JAX_0_12 = jax.__version_info__ >= (0, 12)  # it changed the tails of erf_inv, and digamma(0)
# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LOG_2 = {4: (0.693359375, -2.12194440e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4, ...
_SHIFT = 12  # terms that a series sums one by one, before its asymptotic form is accurate
_LARGEST_SHIFT = 2**20  # zeta is NaN for an argument this far below 0, rather than loop for ever

# Published polynomial approximations, each from the highest power down.
# fmt: off
# Giles, "Approximating the erfinv function" (2010). With w = -log(1 - x^2), erfinv(x) / x is a
# polynomial in w - 2.5 up to w = 5, and then in sqrt(w) - 3.
_ERF_INV_32 = (
    (
        2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
        -0.00125372503, -0.00417768164, 0.246640727, 1.50140941,
    ),
    (
        -0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
        -0.0076224613, 0.00943887047, 1.00167406, 2.83297682,
    ),
)
# In double precision: in w - 3.125 up to 6.25, in sqrt(w) - 3.25 up to 16, and then in sqrt(w) - 5.
_ERF_INV_64 = (
    (
        -3.64441206401782e-21, -1.6850591381820166e-19, 1.28584807152564e-18,
        1.1157877678025181e-17, -1.333171662854621e-16, 2.0972767875968562e-17,
        6.637638134358324e-15, -4.054566272975207e-14, -8.151934197605472e-14,
        2.6335093153082323e-12, -1.2975133253453532e-11, -5.415412054294628e-11,
        1.0512122733215323e-09, -4.112633980346984e-09, -2.9070369957882005e-08,
        4.2347877827932404e-07, -1.3654692000834679e-06, -1.3882523362786469e-05,
        0.00018673420803405714, -0.000740702534166267, -0.006033670871430149,
        0.24015818242558962, 1.6536545626831027,
    ),
    (
        2.2137376921775787e-09, 9.075656193888539e-08, -2.7517406297064545e-07,
        1.8239629214389228e-08, 1.5027403968909828e-06, -4.013867526981546e-06,
        2.9234449089955446e-06, 1.2475304481671779e-05, -4.7318229009055734e-05,
        6.828485145957318e-05, 2.4031110387097894e-05, -0.0003550375203628475,
        0.0009532893797373805, -0.0016882755560235047, 0.002491442096107851,
        -0.003751208507569241, 0.005370914553590064, 1.0052589676941592, 3.0838856104922208,
    ),
    (
        -2.7109920616438573e-11, -2.555641816996525e-10, 1.5076572693500548e-09,
        -3.789465440126737e-09, 7.61570120807834e-09, -1.496002662714924e-08,
        2.914795345090108e-08, -6.771199775845234e-08, 2.2900482228026655e-07,
        -9.9298272942317e-07, 4.526062597223154e-06, -1.968177810553167e-05,
        7.599527703001776e-05, -0.00021503011930044477, -0.00013871931833623122,
        1.0103004648645344, 4.849906401408584,
    ),
)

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
    thirds = [_horner(f, _LOG_32[i : i + 3]) for i in (0, 3, 6)]
    return f - f * f * 0.5 + (_horner(cube, thirds) * cube + k * low) + k * high


def log(x: Array) -> Array:
    edge = jnp.where(x == 0, -np.inf, jnp.where(x > 0, x, np.nan))
    return jnp.where((x > 0) & (x < np.inf), _log_of_positive(x), edge)


def log1p(x: Array, log: Callable[[Array], Array] = log) -> Array:
    whole = x + 1
    if x.dtype == np.float64:  # add back what rounding took from the sum
        lost = jnp.where((whole > 0) & (whole < 2.0**53), (x - (whole - 1)) / whole, 0)
        return log(whole) + lost
    ratio = _horner(x, _LOG1P_NUMERATOR) / _horner(x, _LOG1P_DENOMINATOR)
    near_zero = x + (x * x * -0.5 + x * (x * x) * ratio)
    return jnp.where(lax.abs(x) < math.sqrt(2) - 1, near_zero, log(whole))


def erf_inv(x: Array) -> Array:
    w = -(_log_of_positive((1 - x) * (1 + x)) if _IS_JAX_0_12 else log1p(x * -x, _log_of_positive))
    root = lax.sqrt(w)
    if x.dtype == np.float64:
        centre, middle, tail = _ERF_INV_64
        outer = jnp.where(w < 16, _horner(root - 3.25, middle), _horner(root - 5, tail))
        factor = jnp.where(w < 6.25, _horner(w - 3.125, centre), outer)
    else:
        near, far = _ERF_INV_32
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
