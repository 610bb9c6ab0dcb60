"""The error, gamma and zeta functions.

In float32, `erf_inv` takes the same steps as XLA's, so that a key gives the same normal draws on
both back ends.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions import pairs
from jaxbandits.compiler.expansions.elementary import log1p, log_of_positive, precise_exp
from jaxbandits.compiler.expansions.floats import (
    clipped,
    horner,
    is_odd,
    is_whole,
    nearest_whole,
    powers_down,
    real,
    scaled,
    times_sign,
)
from jaxbandits.compiler.expansions.trigonometric import tan_of_moderate

_IS_JAX_0_12 = jax.__version_info__ >= (0, 12)  # it changed the tails of erf_inv, and digamma(0)
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4, ...
_SHIFT = 12  # terms that a series sums one by one, before its asymptotic form is accurate
_LARGEST_SHIFT = 2**20  # zeta is NaN for an argument this far below 0, rather than loop for ever
_STIRLING = 8  # from here on, Stirling's series with those numbers is right to the last place
_ERF_SLOPE = 0.1283791670955126  # 2 / sqrt(pi) - 1, with the digits that subtracting would lose

# Polynomial approximations, each from the highest power down.
# fmt: off
# (1 + 2 x) exp(x^2) erfc(x) - 1 in t = (x - 3) / (x + 3), for x from 1/2 to where erfc underflows:
# 10 or 28. Each interpolates it at the Chebyshev points of that range of t, in 400-digit decimals.
_ERFC_32 = (
    -0.000194434499, -0.000701316448, 0.00195853421, 0.00251183934, -0.0237895131, 0.0683095859,
    -0.119271539, 0.129645111, -0.0475623783, -0.135621106, 0.253008059,
)
_ERFC_64 = (
    -1.5410552924746673e-08, 2.2923930099218996e-08, 1.1177528463195772e-07,
    -1.2169240627639656e-07, -6.299129103282541e-07, 3.4482536968247793e-07, 3.481686983452046e-06,
    -7.270603109882931e-07, -2.0104454851557477e-05, 4.9484535339192485e-06, 0.00012510037313823361,
    -0.0001051596522473519, -0.0007798324398793133, 0.0018886903466049378, 0.002529391832675186,
    -0.023770514918036445, 0.06830802734307077, -0.11927366341532432, 0.1296451587027835,
    -0.04756229435345058, -0.13562110612458134, 0.25300805826972966,
)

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
# fmt: on


def _erf_near_zero(x: Array) -> Array:
    """Taylor's series, up to 1/2."""
    terms = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in powers_down(x, 7, 13)[:-1]]
    excess = horner(x * x, [*(2 / math.sqrt(math.pi) * c for c in terms), _ERF_SLOPE])
    return jnp.where(x * x == 0, x * (1 + _ERF_SLOPE), x + x * excess)  # x * excess may underflow


def _erfc_tail(x: Array) -> Array:
    """From 1/2 on. The square is a pair, since exp would magnify its rounding."""
    table, end = (_ERFC_64, 28.0) if x.dtype == np.float64 else (_ERFC_32, 10.0)
    x = clipped(x, end)
    m, k = precise_exp(*pairs.product(-x, x).balanced())
    above = pairs.times(m, pairs.ordered_sum(1, horner((x - 3) / (x + 3), table)))
    return scaled(pairs.over(above, pairs.ordered_sum(x + x, jnp.ones_like(x))).rounded(), k)


def erf(x: Array) -> Array:
    size = lax.abs(x)
    return times_sign(jnp.where(size < 0.5, _erf_near_zero(size), 1 - _erfc_tail(size)), x)


def erfc(x: Array) -> Array:
    tail = _erfc_tail(lax.abs(x))
    return jnp.where(lax.abs(x) < 0.5, 1 - _erf_near_zero(x), jnp.where(x < 0, 2 - tail, tail))


def erf_inv(x: Array) -> Array:
    w = -(log_of_positive((1 - x) * (1 + x)) if _IS_JAX_0_12 else log1p(x * -x, log_of_positive))
    root = lax.sqrt(w)
    if x.dtype == np.float64:
        centre, middle, tail = _ERF_INV_64
        outer = jnp.where(w < 16, horner(root - 3.25, middle), horner(root - 5, tail))
        factor = jnp.where(w < 6.25, horner(w - 3.125, centre), outer)
    else:
        near, far = _ERF_INV_32
        factor = jnp.where(w < 5, horner(w - 2.5, near), horner(root - 3, far))
    edge = jnp.where(lax.abs(x) == 1, np.array(np.inf, x.dtype), np.nan)
    return x * jnp.where(lax.abs(x) < 1, factor, edge)


@functools.cache
def _zeta_less_one(s: int) -> float:
    """The sum of n^-s from n = 2, with the Euler-Maclaurin formula for its tail."""
    far = 2000
    tail = far**-s * (far / (s - 1) + 0.5 + s / (12 * far))
    return math.fsum([*np.arange(2.0, far) ** -s, tail])


def _lgamma_near_two(z: Array) -> Array:
    """At 2 + z, by Taylor's series for |z| <= 1/2."""
    terms = [(-1) ** n * _zeta_less_one(n + 2) / (n + 2) for n in powers_down(z, 12, 26)]
    return z * horner(z, [*terms, 1 - np.euler_gamma])


def _lgamma_of_positive(x: Array) -> Array:
    """By recurrence to within 1/2 of 2, which keeps the digits near both zeros, or by Stirling."""
    whole = nearest_whole(x)
    z = x - whole
    factors = jnp.where(whole == 0, x + x * x, jnp.where(whole == 1, x, 1))
    for n in range(2, _STIRLING):
        factors *= jnp.where(whole > n, z + n, 1)
    logarithm = lax.log(jnp.where(x < _STIRLING, factors, x))
    near = _lgamma_near_two(z) + jnp.where(whole < 2, -logarithm, logarithm)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    inverse = 1 / x
    series = inverse * horner(inverse * inverse, [terms[n] for n in powers_down(x, 3, 8)])
    far = (x - 0.5) * (logarithm - 1) + (series + (math.log(2 * math.pi) - 1) / 2)
    return jnp.where(x < _STIRLING, near, far)


def lgamma(x: Array) -> Array:
    """Below 0 by reflection: |gamma(x) gamma(-x)| is pi / |x sin(pi x)|."""
    value, fraction = _lgamma_of_positive(lax.abs(x)), x - nearest_whole(x)
    terms = [(-(math.pi**2)) ** n / math.factorial(2 * n + 1) for n in powers_down(x, 7, 11)]
    sine = fraction * horner(fraction * fraction, terms)  # over pi
    reflected = -lax.log(lax.abs(x * sine)) - value
    value = jnp.where(x < -np.finfo(x.dtype).eps, reflected, value)  # nearer 0, it is even
    return jnp.where(is_whole(x) & (x <= 0), np.inf, value)


def digamma(x: Array) -> Array:
    """By recurrence up to where the asymptotic series holds, and by reflection below 1/2."""
    z = jnp.where(x < 0.5, 1 - x, x)
    far = z + _SHIFT
    series = horner(far**-2, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)][::-1]) / far**2
    value = lax.log(far) - 0.5 / far - series - sum(1 / (z + k) for k in range(_SHIFT))
    fraction = x - jnp.round(x)
    reflected = jnp.where(fraction == 0, np.nan, value - np.pi / tan_of_moderate(np.pi * fraction))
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
    is_pole = (q <= 0) & is_whole(q)
    value = jnp.where(is_pole, jnp.where(is_whole(s / 2), np.inf, np.nan), value)
    return jnp.where(s == 1, np.inf, jnp.where(s < 1, np.nan, value))


def polygamma(n: Array, x: Array) -> Array:
    size = lax.exp(lax.lgamma(n + 1)) * zeta(n + 1, x)
    value = jnp.where(is_odd(n), size, -size)
    return jnp.where(n == 0, digamma(x), jnp.where((n > 0) & is_whole(n), value, np.nan))


EXPANSIONS = {f.__name__: real(f) for f in (erf, erfc, erf_inv, lgamma, digamma, zeta, polygamma)}
