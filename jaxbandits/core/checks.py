"""Turning arguments into numbers, and refusing bad ones by name.

Shapes are checked at once. Checks on values are `Condition`s, because inside `jit` or `vmap` the
values are not known yet: where each run draws an instance, the engine checks it after the draw.
"""

import dataclasses
import difflib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias, TypeGuard, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.annotations import ArrayInput, Flag, Number
from jaxbandits.core.arrays import is_traced, namespace
from jaxbandits.core.decimals import spelling_among
from jaxbandits.core.labels import (
    Labelled,
    axes_of,
    labelled,
    labelled_fields,
    labelled_leaves,
    labels_of,
    with_fields,
    with_rows_matched,
)

RANGE_TOLERANCE = 1e-6  # for rounding error, where a value is checked against its declared range


class Condition(NamedTuple):
    """A check on numbers that may be traced, which a module's `conditions` or `review` yields.

    Attributes:
        holds: Whether it is met.
        demand: What is asked, such as "eta must be positive".
        value: What was given, for the message.
        fatal: If false, it is advice, and only warns.
    """

    holds: Flag
    demand: str
    value: object = None
    fatal: bool = True

    def enforce(self, where: str = "") -> None:
        if self.holds:
            return
        if self.fatal:
            raise ValueError(f"{where}{self}")
        warnings.warn(f"{where}{self}", UserWarning, stacklevel=2)

    def __str__(self) -> str:
        return self.demand + ("" if self.value is None else f", got {self.value}")


Conditions: TypeAlias = Iterable[Condition]


class Checked(Labelled):
    """A module whose `conditions` are enforced on construction, unless they are traced."""

    def conditions(self) -> Conditions:
        """Yield what must hold of this object's own fields, such as a positive learning rate.

        They are checked on construction. For a check that needs the problem, use `Policy.review`.
        """
        return ()

    def __check_init__(self) -> None:
        for condition in self.conditions():
            if not is_traced(condition.holds):
                condition.enforce()

    def __hash__(self) -> int:
        """`jax.jit(env.step)` hashes the module, and Equinox's own hash fails on arrays."""
        return hash(type(self))

    def replace(self, **fields: object) -> Self:
        """A copy with some fields changed.

        Numbers and arrays go in unchecked. Whatever a built-in constructor must convert, such as
        a list for an array, or a value that fixes a shape, is passed to it and so checked.
        So is anything that has labels, which are then matched with those of the other fields.
        """
        known = {field.name: field for field in dataclasses.fields(self)}
        if unknown := fields.keys() - known.keys():
            raise AttributeError(f"{type(self).__name__} has the fields {[*known]}, not {unknown}")
        is_converted = any(_needs_converting(self, known[name], x) for name, x in fields.items())
        axes = axes_of(self)
        for kind in type(self).__mro__ if is_converted else ():
            if names := _constructor_fields(kind):
                values = labelled_fields(self) | fields
                built = kind(**{name: values[name] for name in names})
                fields |= labelled_fields(built)
                axes = axes_of(built) or axes
                break
        for name, value in fields.items():
            was_array = eqx.is_array(getattr(self, name))
            if was_array and isinstance(value, list) and not is_traced(value):
                fields[name] = np.array(value)
        changed = with_fields(self, fields, axes)
        if is_converted and is_built_in(changed) and not _constructor_fields(type(self)):
            changed.__check_init__()
        return changed


def _needs_converting(module: Checked, field: dataclasses.Field, new: object) -> bool:
    """Whether a field's new value must pass through the constructor."""
    if field.metadata.get("static") or field.metadata.get("converter"):
        return True
    if new is None:
        return False
    was_module = isinstance(getattr(module, field.name), eqx.Module)
    is_same_kind = isinstance(new, eqx.Module) if was_module else eqx.is_array_like(new)
    return not is_same_kind or labels_of(new, *labelled_leaves(new)) is not None


def _constructor_fields(kind: type) -> set[str]:
    """The fields of a built-in class whose constructor takes just those. For any other, none."""
    if not kind.__module__.startswith("jaxbandits.") or inspect.isabstract(kind):
        return set()
    names = {field.name for field in dataclasses.fields(kind)}
    return names if set(inspect.signature(kind).parameters) == names else set()


def all_conditions(module: object) -> Iterator[Condition]:
    """The conditions of a module and of every module inside it."""
    if not isinstance(module, Checked):
        return
    for part in jax.tree.leaves(module, lambda x: x is not module and isinstance(x, Checked)):
        yield from all_conditions(part)
    yield from module.conditions()


def is_number(leaf: object) -> bool:
    """Whether the engine traces this leaf. Booleans stay static, so code may branch on them."""
    return eqx.is_array_like(leaf) and not isinstance(leaf, bool)


def is_list(value: object) -> TypeGuard[Iterable]:
    """Whether an argument gives several values. Text, and an array of no axes, give one."""
    is_scalar = isinstance(value, str) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


def is_built_in(value: object) -> bool:
    """Whether it holds only this package's own classes and plain data: none of a user's code."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = (getattr(value, field.name) for field in dataclasses.fields(value))
        return type(value).__module__.startswith("jaxbandits.") and all(map(is_built_in, fields))
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return all(map(is_built_in, value))
    return value is None or isinstance(value, str) or eqx.is_array_like(value)


def overrides(instance: object, base: type, *names: str) -> bool:
    """Whether its class replaces any of those methods of `base`."""
    return any(_depth(instance, name) < type(instance).__mro__.index(base) for name in names)


def stands_for(instance: object, shortcut: str, *names: str) -> bool:
    """Whether `shortcut` was written with the methods `names` in view, and not for a parent's."""
    return all(_depth(instance, shortcut) <= _depth(instance, name) for name in names)


def _depth(instance: object, name: str) -> int:
    """How far up from the instance's own class a method is defined."""
    return next(i for i, kind in enumerate(type(instance).__mro__) if name in vars(kind))


def scalar_fields(module: eqx.Module | None) -> dict[str, Number]:
    """Those of a module's fields that are single numbers."""
    fields = dataclasses.fields(module) if module is not None else ()
    values = {field.name: getattr(module, field.name) for field in fields}
    return {name: x for name, x in values.items() if is_number(x) and not jnp.ndim(x)}


def as_array(name: str, value: object, axes: tuple[str, ...]) -> Any:
    """A float array with the given axes. It is in NumPy unless traced, and so keeps float64.

    It keeps the labels of a pandas object, for `labels.matched`.
    """
    layout = f"an array of shape ({', '.join(axes)})" if axes else "one number"
    value = with_rows_matched(name, value)
    try:
        array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be {layout}, but its rows differ in length") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be {layout}, real and not missing; got {value!r:.60}")
    if axes and array.size == 0:
        raise ValueError(f"{name} is empty: it must be {layout} with at least one entry")
    if array.ndim != len(axes):
        hint = "" if axes else "; to try several values, use grid"
        raise ValueError(f"{name} must be {layout}, got shape {array.shape}{hint}")
    return labelled(array.astype(float), axes_of(value))


def as_number(name: str, value: object) -> Any:
    number = as_array(name, value, ())
    return number if is_traced(number) else float(number)


def as_coordinates(name: str, value: ArrayInput) -> Any:
    """One number for all coordinates, or one for each."""
    listed = isinstance(value, list | tuple) or np.ndim(value) > 0
    return as_array(name, value, ("dim",)) if listed else as_number(name, value)


def as_count(name: str, value: object, low: int = 1) -> Any:
    """A number of rounds, which may be traced."""
    return value if is_traced(value) else as_integer(name, value, low, 2 * 10**9)


def as_function(
    name: str,
    function: Callable,
    cure: str = "make them fields of a subclass of Adversary or of Environment",
    **example: object,
) -> Callable:
    """A user's JAX function of the arguments in `example`, which may read no traced number."""
    try:
        traced = jax.make_jaxpr(lambda *given: function(*given))(*example.values())
    except TypeError as error:
        raise TypeError(
            f"{name}, as a function, must take ({', '.join(example)}), compute with jax.numpy, "
            f"and not branch in Python on what it is given: {str(error).splitlines()[0]}"
        ) from error
    if is_traced(traced.consts):
        raise TypeError(
            f"{name}, as a function, cannot read numbers that are traced or differ by run: {cure}"
        )
    # JAX caches traces by identity. A new wrapper makes it see globals that have since changed.
    return functools.partial(function)


def as_pytree_function(name: str, function: Callable, **example: object) -> Callable:
    """The same, but it may be a pytree, such as a `Partial`, whose numbers are then traced."""
    numbers, rest = eqx.partition(function, eqx.is_array_like)
    cure = "bind them with jax.tree_util.Partial(function, *numbers)"
    if not jax.tree.leaves(numbers):
        return as_function(name, function, cure, **example)

    def bound(numbers: Callable, *given: object) -> object:
        return eqx.combine(numbers, rest)(*given)

    as_function(name, bound, cure, numbers=numbers, **example)
    return function


def as_optional(name: str, value: object) -> Any:
    return None if value is None else as_number(name, value)


def as_integer(name: str, value: object, low: int, high: int) -> int:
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


def finite(**arrays: object) -> Iterator[Condition]:
    for name, array in arrays.items():
        holds = namespace(array).isfinite(array).all()
        yield Condition(holds, f"{name} must be finite, but holds a NaN or an infinity")


def positive(**values: Number | None) -> Iterator[Condition]:
    return _each(values, lambda x: (x > 0) & (x < np.inf), "be positive and finite")


def nonnegative(**values: Number | None) -> Conditions:
    requirement = "be finite and at least 0"
    return _each(values, lambda x: namespace(x).all((x >= 0) & (x < np.inf)), requirement)


def probability(**values: Number | None) -> Iterator[Condition]:
    return _each(values, lambda x: (x > 0) & (x < 1), "lie strictly between 0 and 1")


def above_underflow(name: str, value: Number) -> Iterator[Condition]:
    """For a `review`, where the precision is known: a number whose logarithm is to be taken."""
    limits = np.finfo(jax.dtypes.canonicalize_dtype(float))
    advice = ": use dtype='float64'" * (limits.bits < 64)
    demand = f"{name} must be at least {limits.tiny:.2g} in {limits.dtype}{advice}"
    yield Condition(value >= float(limits.tiny), demand)


def check_level(level: float, is_coverage: bool) -> None:
    """A test's level is small and an interval's is large, so each is easily given for the other."""
    for condition in probability(level=as_number("level", level)):
        condition.enforce()
    if level < 0.5 if is_coverage else level >= 0.5:
        meaning = (
            "the coverage, such as 0.95" if is_coverage else "the chance of error, such as 0.01"
        )
        raise ValueError(f"level is here {meaning}, got {level}: did you mean {1 - level:.10g}?")


def fraction(**values: Number | None) -> Iterator[Condition]:
    return _each(values, lambda x: (x >= 0) & (x <= 1), "lie in [0, 1]")


def _each(
    values: dict[str, Number | None], test: Callable[[Number], Flag], requirement: str
) -> Iterator[Condition]:
    """None means "not set", and passes. NaN fails, as it does every comparison."""
    for name, x in values.items():
        if x is not None:
            yield Condition(test(x), f"{name} must {requirement}", x)


_LISTED = 12
Name = TypeVar("Name")


def unknown(what: str, name: object, allowed: Iterable[object]) -> str:
    """A message that says `name` is not known, and suggests the nearest allowed one."""
    names = {str(option).lower(): option for option in allowed}
    if not names:
        return f"{what} {name!r} is not known, and there is none to choose from"
    [nearest] = difflib.get_close_matches(str(name).lower(), names, 1, cutoff=0)
    if isinstance(name, int | float) and all(isinstance(x, int | float) for x in names.values()):
        nearest = min(names, key=lambda x: abs(cast(float, names[x]) - name))
    choices = f" (of {', '.join(map(str, names.values()))})" if 1 < len(names) <= _LISTED else ""
    return f"{what} {name!r} is not known: the nearest is {names[nearest]!r}{choices}"


def one_of(what: str, name: Name, allowed: Iterable[object]) -> Name:
    """The name as `allowed` has it: a number may differ by rounding."""
    allowed = list(allowed)
    if (found := spelling_among(name, allowed)) not in allowed:
        raise ValueError(unknown(what, name, allowed))
    return cast(Name, found)
