"""What every built-in oracle does when a person calls it by hand."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core import Action, ActionSet
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import as_array, expect_shape, finite

Set = TypeVar("Set", bound=ActionSet)


def oracle(argmax: Callable[[Set, Array, Any], Action]) -> Callable[..., Action]:
    """Check the direction, and answer a list or a NumPy array in NumPy and in float64."""

    @functools.wraps(argmax)
    def checked(self: Set, direction: Any, tie: Any = None) -> Action:
        name = "the vector of rewards or costs"
        by_hand = not isinstance(direction, jax.Array) and not is_traced(self, direction, tie)
        direction = as_array(name, direction, ("dim",))
        expect_shape(name, direction, (self.dim,), "to match the actions")
        if not by_hand:
            return argmax(self, jnp.asarray(direction), tie)
        for condition in finite(**{name: direction}):
            condition.enforce()
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return jax.tree.map(np.asarray, argmax(self, jnp.asarray(direction), tie))

    return checked


def unless_nan(direction: Array, vector: Array) -> Action:
    """The action `vector`, or all NaN if the direction holds one, so that it cannot pass."""
    return Action(jnp.where(jnp.isnan(direction).any(), jnp.nan, vector))
