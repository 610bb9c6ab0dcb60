"""Turning arguments into numbers, and refusing bad ones by name.

Shapes are checked at once. Checks on values are `Condition`s, because inside `jit` or `vmap` the
values are not known yet: the engine evaluates those of a run's own instance when it has drawn it.
"""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.arrays import is_traced, namespace


class Condition(NamedTuple):
    """A check on numbers that may be traced, which a module's `conditions` or `review` yields.

    Attributes:
        holds: Whether it is met.
        demand: What is asked, such as "eta must be positive".
        value: What was given, for the message.
        fatal: If false, it is advice, and only warns.
    """

    holds: Any
    demand: str
    value: Any = None
    fatal: bool = True

    def enforce(self, where: str = "") -> None:
        if self.holds:
            return
        message = f"{where}{self.demand}" + ("" if self.value is None else f", got {self.value}")
        if self.fatal:
            raise ValueError(message)
        warnings.warn(message, UserWarning, stacklevel=2)


class Checked(eqx.Module):
    """A module whose `conditions` are enforced on construction, unless they are traced."""

    def conditions(self) -> Iterable[Condition]:
        """What must hold of its own numbers."""
        return ()

    def __check_init__(self) -> None:
        for condition in self.conditions():
            if not is_traced(condition.holds):
                condition.enforce()

    def __hash__(self) -> int:
        """`jax.jit(env.step)` hashes the module, and Equinox's own hash fails on arrays."""
        return hash(type(self))

    def replace(self, **fields: Any) -> Self:
        """A copy with some fields changed. The new values are not checked."""
        return eqx.tree_at(
            lambda module: [getattr(module, name) for name in fields],
            self,
            list(fields.values()),
            is_leaf=lambda node: node is None,
        )


def all_conditions(module: Any) -> Iterator[Condition]:
    """The conditions of a module and of every module inside it."""
    if not isinstance(module, Checked):
        return
    for part in jax.tree.leaves(module, lambda x: x is not module and isinstance(x, Checked)):
        yield from all_conditions(part)
    yield from module.conditions()


def is_number(leaf: Any) -> bool:
    """Whether a leaf is traced. Python's booleans are not, so that a policy may branch on them."""
    return eqx.is_array_like(leaf) and not isinstance(leaf, bool)


def is_built_in(value: Any) -> bool:
    """Whether it holds only this package's own classes and plain data: none of a user's code."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (getattr(value, field.name) for field in dataclasses.fields(value))
        return type(value).__module__.startswith("jaxbandits.") and all(map(is_built_in, fields))
    if type(value) in (tuple, list):
        return all(map(is_built_in, value))
    return value is None or isinstance(value, str) or eqx.is_array_like(value)


def scalar_fields(module: Any) -> dict[str, Any]:
    """Those of a module's fields that are single numbers."""
    fields = dataclasses.fields(module) if module is not None else ()
    values = {field.name: getattr(module, field.name) for field in fields}
    return {name: x for name, x in values.items() if is_number(x) and not jnp.ndim(x)}


def as_array(name: str, value: Any, axes: tuple[str, ...]) -> Any:
    """A float array with the given axes. It stays in NumPy, where JAX cannot round it."""
    layout = f"an array of shape ({', '.join(axes)})" if axes else "one number"
    try:
        array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be {layout}, but its rows differ in length") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be {layout}, real and not missing; got {value!r:.60}")
    if axes and array.size == 0:
        raise ValueError(f"{name} is empty: it must be {layout} with at least one entry")
    if array.ndim != len(axes):
        cure = "" if axes else "; to try several values, use grid"
        raise ValueError(f"{name} must be {layout}, got shape {array.shape}{cure}")
    return array.astype(float)


def as_number(name: str, value: Any) -> Any:
    number = as_array(name, value, ())
    return number if is_traced(number) else float(number)


def as_coordinates(name: str, value: Any) -> Any:
    """One number for all coordinates, or one for each."""
    listed = isinstance(value, list | tuple) or np.ndim(value) > 0
    return as_array(name, value, ("dim",)) if listed else as_number(name, value)


def as_count(name: str, value: Any, low: int = 1) -> Any:
    """A number of rounds, which may be traced."""
    return value if is_traced(value) else as_integer(name, value, low, 2 * 10**9)


def as_function(name: str, function: Any, **example: Any) -> Any:
    """A user's JAX function of the arguments in `example`, to be kept in a static field."""
    try:
        traced = jax.make_jaxpr(lambda *given: function(*given))(*example.values())
    except TypeError as error:
        raise TypeError(
            f"{name}, as a function, must take ({', '.join(example)}), compute with jax.numpy, "
            f"and not branch in Python on what it is given: {str(error).splitlines()[0]}"
        ) from error
    if is_traced(traced.consts):
        raise TypeError(
            f"{name}, as a function, cannot read numbers that are traced or differ by run: "
            "make them fields of a subclass of Adversary or of Environment"
        )
    # A new wrapper is traced anew, so a change to what the function reads is never missed.
    return functools.partial(function)


def as_optional(name: str, value: Any) -> Any:
    return None if value is None else as_number(name, value)


def as_integer(name: str, value: Any, low: int, high: int) -> int:
    """A whole number in [low, high]. A float such as 1e6 counts when it is whole."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, np.ndarray | jax.Array) and not value.ndim and not is_traced(value):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, got {value!r:.60}")
    number = int(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be between {low} and {high:,}, got {number}")
    return number


def expect_shape(name: str, array: Any, shape: tuple[int, ...], reason: str) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} {reason}, got {array.shape}")


def finite(**arrays: Any) -> Iterator[Condition]:
    for name, array in arrays.items():
        holds = namespace(array).isfinite(array).all()
        yield Condition(holds, f"{name} must be finite, but holds a NaN or an infinity")


# In the three below, None means "not set" and passes. NaN fails every comparison.
def positive(**numbers: Any) -> Iterator[Condition]:
    for name, x in numbers.items():
        if x is not None:
            yield Condition((x > 0) & (x < np.inf), f"{name} must be positive and finite", x)


def nonnegative(**numbers: Any) -> Iterator[Condition]:
    for name, x in numbers.items():
        if x is not None:
            holds = namespace(x).all((x >= 0) & (x < np.inf))
            yield Condition(holds, f"{name} must be finite and at least 0", x)


def probability(**numbers: Any) -> Iterator[Condition]:
    for name, x in numbers.items():
        if x is not None:
            yield Condition((x > 0) & (x < 1), f"{name} must lie strictly between 0 and 1", x)
