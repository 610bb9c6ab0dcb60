"""The trigonometric functions and their inverses."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions import pairs
from jaxbandits.compiler.expansions.floats import (
    bits_of,
    decomposed,
    digits,
    from_bits,
    horner,
    nearest_whole,
    powers_down,
    real,
    times_sign,
)
from jaxbandits.compiler.expansions.loops import repeat, row, with_row
from jaxbandits.compiler.expansions.pairs import Pair, ordered_sum

_PI_DIGITS = 1300  # binary ones: the largest exponent, three words more, and some to spare

# A number of right angles, of which only the last two bits count, and a rest of at most pi / 4.
Reduced = tuple[Array, Pair]


@functools.cache
def _right_angle() -> Fraction:
    """pi / 2, as the sum of n! / (1 * 3 * ... * (2 n + 1))."""
    total, term = 0, 1 << _PI_DIGITS
    for n in range(1, _PI_DIGITS):
        total, term = total + term, term * n // (2 * n + 1)
    return Fraction(total, 1 << _PI_DIGITS)


def _pieces(number: Fraction, *places: int) -> list[float]:
    """Terms that sum to it: one that ends at each of these binary places, and then the rest."""
    pieces = []
    for place in places:
        pieces.append(Fraction(round(number * 2**place), 2**place))
        number -= pieces[-1]
    return [*map(float, pieces), float(number)]


def _reduced_moderate(size: Array) -> Reduced:
    """Cody and Waite's way. Below 2^`half_digits`, the first three products are exact."""
    whole, half = digits(size.dtype), pairs.half_digits(size.dtype)
    first, second, third, last = _pieces(_right_angle(), half - 1, whole, whole + half + 1)
    k = nearest_whole(size * (2 / math.pi))
    rest = ordered_sum(size - k * first - k * second, k * -third).plus(k * -last)
    return k.astype(np.int32), rest.balanced()


@functools.cache
def _turns_per_unit(dtype: np.dtype) -> np.ndarray:
    """For each exponent, three words of the fraction of a turn that a float's last place makes."""
    info = np.finfo(dtype)
    turns = int(2 ** (info.maxexp + 3 * info.bits - info.nmant) / (4 * _right_angle()))
    shifts = [[info.maxexp - k + i * info.bits for k in range(info.maxexp)] for i in (2, 1, 0)]
    mask = 2**info.bits - 1
    return np.array([[turns >> n & mask for n in word] for word in shifts], f"uint{info.bits}")


def _high_word(x: Array, y: Array) -> Array:
    """Of the product of two unsigned words."""
    half = 4 * x.dtype.itemsize
    mask = x.dtype.type(2**half - 1)
    (a, b), (c, d) = ((word >> half, word & mask) for word in (x, y))
    cross = a * d + ((b * d) >> half)
    return a * c + (cross >> half) + ((b * c + (cross & mask)) >> half)


def _reduced_huge(size: Array) -> Reduced:
    """Payne and Hanek's way: in turns and in integers, where whole turns overflow and are gone."""
    info, table = np.finfo(size.dtype), _turns_per_unit(size.dtype)
    m, exponent = decomposed(size)
    units = ((bits_of(m) & (2**info.nmant - 1)) | 2**info.nmant).astype(table.dtype)
    first, second, third = (jnp.take(words, exponent, mode="clip") for words in table)
    carried = _high_word(units, third)
    low = units * second + carried
    high = units * first + _high_word(units, second) + (low < carried).astype(table.dtype)
    k = ((high >> (info.bits - 3)) + 1) >> 1  # the nearest quarter of a turn
    signed = lax.bitcast_convert_type(high << 2, bits_of(m).dtype) >> 2

    half, mask = info.bits // 2, 2 ** (info.bits // 2) - 1  # half a word fits in a float
    parts = signed >> half, signed & mask, low >> half, low & mask
    a, b, c, d = (x.astype(size.dtype) * 2.0 ** (2 - half * i) for i, x in enumerate(parts, 1))
    upper = ordered_sum(a, b)
    fraction = ordered_sum(upper.high, c).plus(upper.low + d).balanced()
    return k.astype(np.int32), pairs.times(fraction, pairs.constant(_right_angle(), size.dtype))


def _periodic(function: Callable[[Array, Pair], Array], x: Array) -> Array:
    """A function of the reduced |x|. Huge elements take turns, or their code would be unrolled."""

    def is_huge(x: Array) -> Array:
        return lax.abs(x) > 2.0 ** pairs.half_digits(x.dtype)

    def corrected(x: Array, value: Array) -> Array:
        return jnp.where(is_huge(x) & lax.is_finite(x), function(*_reduced_huge(lax.abs(x))), value)

    def all_corrected() -> Array:
        if x.size <= 1:
            return corrected(x, values)
        flat = x.ravel()

        def step(i: Array, found: Array) -> Array:
            return with_row(found, i, corrected(row(flat, i), row(found, i)))

        return repeat(x.size, step, values.ravel()).reshape(x.shape)

    values = function(*_reduced_moderate(lax.abs(x)))
    return lax.cond(is_huge(x).any(), all_corrected, lambda: values)


def _sine_and_cosine(angle: Pair) -> tuple[Pair, Pair]:
    """By Taylor's series, up to pi / 4. Neither is balanced."""
    r, lost = angle
    square = r * r
    odd, even = (
        horner(square, [(-1) ** n / math.factorial(2 * n + first) for n in powers_down(r, 4, 8)])
        for first in (3, 4)
    )
    parabola = ordered_sum(1, square * -0.5)
    sine = Pair(r, lost * parabola.high - r * (square * odd))
    return sine, parabola.plus(square * square * even - r * lost)


def _sine(k: Array, rest: Pair) -> Array:
    value = pairs.where(k & 1 == 0, *_sine_and_cosine(rest)).rounded()
    bits = bits_of(value)  # the second bit of k flips the sign
    return from_bits(bits ^ ((k.astype(bits.dtype) >> 1) << (8 * bits.dtype.itemsize - 1)))


def _tangent(k: Array, rest: Pair) -> Array:
    (sine, cosine), is_even = (x.balanced() for x in _sine_and_cosine(rest)), k & 1 == 0
    above, below = pairs.where(is_even, sine, cosine), pairs.where(is_even, cosine, sine)
    value = pairs.over(above, below).rounded()
    return jnp.where(is_even, value, -value)


def sin(x: Array) -> Array:
    return times_sign(_periodic(_sine, x), x)


def cos(x: Array) -> Array:
    return _periodic(lambda k, rest: _sine(k + 1, rest), x)


def tan(x: Array) -> Array:
    value = times_sign(_periodic(_tangent, x), x)
    return jnp.where(lax.abs(x) < np.finfo(x.dtype).eps, x, value)


def tan_of_moderate(x: Array) -> Array:
    """Without the code for huge arguments."""
    return times_sign(_tangent(*_reduced_moderate(lax.abs(x))), x)


def _first_octant(small: Array, large: Array) -> tuple[Array, Pair]:
    """atan(small / large), as 0 or 1 times pi / 4 and a rest, whose tangent is at most 1/2."""
    # Scaled so that their sum does not overflow, nor their halves underflow.
    middle = 2.0 ** (np.finfo(small.dtype).maxexp // 2)
    scale = jnp.where(large > middle, np.array(0.25, small.dtype), middle / 4)
    small, large, zero = small * scale, large * scale, jnp.zeros_like(small)
    is_turned = small + small > large
    below = ordered_sum(large, jnp.where(is_turned, small, 0))
    t, lost = pairs.over(Pair(jnp.where(is_turned, small - large, small), zero), below)
    square = t * t
    series = horner(square, [(-1) ** n / (2 * n + 3) for n in powers_down(t, 11, 25)])
    return is_turned.astype(t.dtype), Pair(t, lost - square * (t * series + lost))


def atan2(y: Array, x: Array) -> Array:
    is_steep, is_behind = lax.abs(y) > lax.abs(x), bits_of(x) < 0
    small, large = lax.abs(jnp.where(is_steep, x, y)), lax.abs(jnp.where(is_steep, y, x))
    is_edge = (large == 0) | (large == np.inf)
    small = jnp.where(is_edge, (small == np.inf).astype(x.dtype), small)
    eighths, rest = _first_octant(small, jnp.where(is_edge, 1, large))
    eighths = jnp.where(is_steep, 2 - eighths, eighths)
    eighths = jnp.where(is_behind, 4 - eighths, eighths)
    rest = pairs.where(is_steep != is_behind, Pair(-rest.high, -rest.low), rest)
    high, low = _pieces(_right_angle() / 2, np.finfo(x.dtype).nmant - 2)
    angle = ordered_sum(eighths * high, rest.high).plus(eighths * low + rest.low).rounded()
    return jnp.where((x != x) | (y != y), np.nan, times_sign(angle, y))


def _other_leg(x: Array) -> Array:
    """sqrt(1 - x^2), in a form that does not cancel near 1."""
    gap = 1 - lax.abs(x)
    return lax.sqrt(jnp.where(gap < 0.5, (gap + gap) - gap * gap, 1 - x * x))


EXPANSIONS = {
    **{f.__name__: real(f) for f in (sin, cos, tan, atan2)},
    "atan": real(lambda x: atan2(x, jnp.ones((), x.dtype))),
    "asin": real(lambda x: atan2(x, _other_leg(x))),
    "acos": real(lambda x: atan2(_other_leg(x), x)),
}
