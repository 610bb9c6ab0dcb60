"""Running sums that do not stall in float32."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxbandits.core.annotations import Array, Number


class Sum(NamedTuple):
    """Kahan's compensated sum. In float64 a plain one is accurate enough, and `lost` is None."""

    value: Array
    lost: Array | None

    @classmethod
    def zeros(cls, *shape: int) -> "Sum":
        value = jnp.zeros(shape)
        return cls(value, None if value.dtype == jnp.float64 else value)

    def plus(self, term: Number) -> "Sum":
        if self.lost is None:
            return Sum(self.value + term, None)
        term = term + self.lost
        value = self.value + term
        return Sum(value, term - (value - self.value))
