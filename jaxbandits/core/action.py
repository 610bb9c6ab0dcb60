"""An action, as a policy hands it to an environment."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Action(eqx.Module):
    """A vector to play and, if it comes from a finite set, its row there."""

    vector: Array
    index: Array | None = None

    def if_(self, condition: Array, otherwise: "Action") -> "Action":
        """This action if `condition` holds, and else the other."""
        return jax.tree.map(lambda x, y: jnp.where(condition, x, y), self, otherwise)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vector, dtype=dtype, copy=copy)
