"""An action, as a policy hands it to an environment."""

import equinox as eqx
import numpy as np

from jaxbandits.core.annotations import Array, Vector
from jaxbandits.core.arrays import tree_where


class Action(eqx.Module):
    """A vector to play and, if it comes from a finite set, its row there."""

    vector: Vector
    index: Array | None = None

    def if_(self, condition: Array, otherwise: "Action") -> "Action":
        """This action if `condition` holds, and else the other."""
        return tree_where(condition, self, otherwise)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vector, dtype=dtype, copy=copy)
