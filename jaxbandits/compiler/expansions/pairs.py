"""Numbers held as the sum of two floats, which gives half as many digits again.

A product may or may not be fused with the sum that reads it. So each product whose rounding would
matter is of halves of floats, and is exact.
"""

from fractions import Fraction
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.compiler.expansions.floats import digits, truncated


class Pair(NamedTuple):
    high: Array
    low: Array

    def rounded(self) -> Array:
        return self.high + self.low

    def balanced(self) -> "Pair":
        """With `low` below the last place of `high`, as `times` and `over` need."""
        return ordered_sum(self.high, self.low)

    def plus(self, small: Array) -> "Pair":
        return Pair(self.high, self.low + small)


def constant(number: Fraction, dtype: np.dtype) -> Pair:
    high = dtype.type(float(number))
    return Pair(high, dtype.type(float(number - Fraction(float(high)))))


def where(flag: Array, x: Pair, y: Pair) -> Pair:
    return Pair(jnp.where(flag, x.high, y.high), jnp.where(flag, x.low, y.low))


def half_digits(dtype: np.dtype) -> int:
    return digits(dtype) // 2


def halves(x: Array) -> Pair:
    """Its first `half_digits` binary digits, and the rest."""
    high = truncated(x, half_digits(x.dtype))
    return Pair(high, x - high)


def ordered_sum(large: Array | float, small: Array) -> Pair:
    """Exact if `large` is the larger in size, or any multiple of the last place of `small`."""
    total = large + small
    return Pair(total, (large - total) + small)


def exact_sum(x: Array | float, y: Array) -> Pair:
    total = x + y
    from_y = total - x
    return Pair(total, (x - (total - from_y)) + (y - from_y))


def product(x: Array, y: Array) -> Pair:
    """It is not balanced."""
    a, b = halves(x), halves(y)
    return Pair(a.high * b.high, a.high * b.low + a.low * y)


def times(x: Pair, y: Pair) -> Pair:
    return product(x.high, y.high).plus(x.high * y.low + x.low * y.high).balanced()


def over(x: Pair, y: Pair) -> Pair:
    quotient = x.high / y.high
    back = product(quotient, y.high)
    return Pair(quotient, ((x.high - back.high) - back.low + (x.low - quotient * y.low)) / y.high)
