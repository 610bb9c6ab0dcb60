"""From points of the box to environments, and to the `Case` that a bound reads of each."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core import Environment
from jaxbandits.core.arrays import in_numpy
from jaxbandits.engine.options import Options
from jaxbandits.engine.sweep.families import InstanceFactory
from jaxbandits.search.space import Space
from jaxbandits.theory.case import Record, as_record, stored_name

_BUILT_AT_ONCE = 256


class Instances(InstanceFactory):
    """The family that `worst_case` searches. Its one input is a point of `space`."""

    def __init__(
        self, family: Callable[..., object], space: Space, horizon: int, options: Options
    ) -> None:
        if not callable(family) or isinstance(family, Environment):
            raise TypeError(
                "family must be a function from the names in over to an environment, "
                f"got {family!r:.60}"
            )
        self._family, self.space = family, space
        signature = inspect.signature(family)
        self._fixed = {"horizon": horizon} if "horizon" in signature.parameters else {}
        try:
            signature.bind(**space.places, **self._fixed)
        except TypeError as error:
            raise TypeError(
                f"family must take the names in over, {[*space.places]}: {error}"
            ) from None
        point = jax.ShapeDtypeStruct((space.size,), jax.dtypes.canonicalize_dtype(float))
        try:
            super().__init__(self.traced_at, [point], _BUILT_AT_ONCE, options)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                "family is vmapped over its parameters: it must compute with jax.numpy, and "
                "cannot branch in Python on them, or pass them to NumPy or math"
            ) from error
        if not any(self.varies):
            raise ValueError(f"family's environment does not depend on {[*space.places]}")

    def traced_at(self, point: Array) -> Environment:
        parameters = {
            name: point[at.min() : at.max() + 1].reshape(at.shape)
            for name, at in self.space.places.items()
        }
        env = self._family(**parameters, **self._fixed)
        if not isinstance(env, Environment):
            raise TypeError(f"family must return an Environment, got {env!r:.60}")
        return env

    def at(self, point: np.ndarray) -> Environment:
        """Built as a user would build it: checked, and with its numbers in float64."""
        with jax.enable_x64(True):
            return in_numpy(self.traced_at(jnp.asarray(point)))

    def description(self, leaves: list[np.ndarray], row: int) -> Record:
        arguments = _Deferred(lambda: as_record(self.instance(leaves, row))["arguments"])
        return {"type": stored_name(type(self.shared)), "arguments": arguments}


class _Deferred(Mapping):
    """A dict that is made when it is first read. Few theorems read an environment's arguments."""

    def __init__(self, make: Callable[[], Record]) -> None:
        self._make = make

    @functools.cached_property
    def _made(self) -> Record:
        return self._make()

    def __getitem__(self, name: str) -> Any:
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)
