"""The exponents of an order that is a sum, whose terms a sweep may not reach."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

_STEP, _MOST_STEPS = 10.0, 14
_SETTLED = 1e-3  # the change of an exponent over a step


def farthest_exponent(order: Callable[[float], float], size: float, sign: int) -> float | None:
    """That of the steepest term, or for a `sign` of -1 of the flattest. None unless it is a sum.

    The slope of a sum, in logarithms, grows with the size. So it is followed from `size`, upwards
    or downwards, until it settles. A logarithm in a divisor bends it too, but never settles.
    """
    slopes: list[float] = []
    # A user's function need not be defined beyond the sweep.
    errors = ArithmeticError, LookupError, TypeError, ValueError
    with contextlib.suppress(*errors), np.errstate(all="raise"):
        slopes.append(math.log(order(size * _STEP**sign) / order(size), _STEP))
        for _ in range(_MOST_STEPS):
            size *= _STEP**sign
            slopes.append(math.log(order(size * _STEP**sign) / order(size), _STEP))
            rises = np.diff(slopes)
            is_gathering = rises[-1] > 1e-12 and (len(rises) == 1 or rises[-1] > rises[-2])
            if rises[-1] < _SETTLED and not is_gathering:
                return sign * max(slopes) if rises[0] > 1e-12 else None
    return None
