"""Telling that a user's code would be traced just as before, without tracing it again.

All that the code can reach is listed: its functions, the globals and attributes that they name, and
the contents of those. Only plain data, Python code and the pure functions of a few libraries are
understood. Anything else, such as a file, a clock or `numpy.random`, gives no list at all.
"""

import abc
import builtins
import collections
import dataclasses
import dis
import functools
import hashlib
import sys
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

import equinox as eqx
import jax
import numpy as np

from jaxbandits.core.labels import Labelled

_MOST_OBJECTS = 5000  # past this many, tracing is as quick
_PURE_MODULES = (
    *("jax.", "equinox.", "math.", "abc.", "typing."),
    *(f"jaxbandits.{x}." for x in ("core", "actions", "policies", "environments", "engine.play")),
)
_READING_FILES = frozenset({"load", "fromfile", "tree_deserialise_leaves"})
_PURE_BUILTINS = """abs all any bool dict divmod enumerate filter float int isinstance len list map
    max min object pow range reversed round slice sorted str sum super tuple zip""".split()  # noqa: SIM905
_PURE = (
    *(getattr(builtins, name) for name in _PURE_BUILTINS),
    *(np.array, np.asarray, np.arange, np.eye, np.zeros, np.ones, np.linspace),
    *(functools.partial, functools.reduce, dataclasses.replace),
)
_SCALARS = type(None), type(...), bool, int, float, str, np.float32, np.float64, np.int32, np.int64
_METACLASSES = type, abc.ABCMeta, type(eqx.Module), type(Labelled)
# What Python, dataclasses, named tuples and Equinox write into a class, whose code is their own.
_WRITTEN_FOR_A_CLASS = frozenset({"_abc_impl", "_make", "_replace", "_asdict"})
_GENERATED_METHODS = frozenset({"__init__", "__new__", "__repr__", "__eq__", "__hash__"})
_GENERATED_METHODS |= {"__setattr__", "__delattr__", "__getnewargs__", "__replace__"}
_FIELD_OF_TUPLE = type(collections.namedtuple("Pair", "first").first)  # type: ignore[attr-defined]


class _Unknown(Exception):
    """The code reaches something that may change unseen."""


def all_reached(value: object) -> Hashable | None:
    """Equal only if `value` and its code read the same as before. None if that cannot be told."""
    walk = _Walk()
    try:
        walk.visit(value)
        walk.visit_attributes()
    except (_Unknown, RecursionError):
        return None
    return tuple(walk.found)


class _Walk:
    def __init__(self) -> None:
        self.found: list[Hashable] = []
        self._seen: dict[int, tuple[int, object]] = {}  # it holds each, so that no id is reused
        self._names: dict[str, None] = {}  # that any of the code uses
        self._namespaces: dict[ModuleType | type, None] = {}  # of which only those names count

    def visit(self, value: object) -> None:
        if len(self.found) > _MOST_OBJECTS:
            raise _Unknown
        if type(value) in _SCALARS:
            self.found.append((type(value), repr(value)))
        elif isinstance(value, int) and _is_pure(type(value)):  # such as a fixed delay
            self.found.append((type(value), int(value)))
        elif id(value) in self._seen:
            self.found.append(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self.found.append(type(value))
            for part in self._parts(value):
                self.visit(part)
            self.found.append("end")

    def visit_attributes(self) -> None:
        """A module can be passed around, so any name in any of the code may be asked of it."""
        asked: set[tuple[int, str]] = set()
        while len(asked) < len(self._namespaces) * len(self._names):
            for space, names in [(x, [*self._names]) for x in self._namespaces]:
                for name in (x for x in names if (id(space), x) not in asked):
                    asked.add((id(space), name))
                    value = vars(space).get(name, space)
                    if value is space and _may_make(space, name):
                        raise _Unknown
                    is_method = isinstance(space, type) and hasattr(type(value), "__get__")
                    if value is not space and not is_method and not name.startswith("__"):
                        self.found.append(name)
                        self.visit(value)

    def _parts(self, value: object) -> Iterable:
        """What else is reached through it. What stands for the value itself joins `found`."""
        if isinstance(value, ModuleType):
            if type(value) is not ModuleType:
                raise _Unknown
            self._namespaces[value] = None
            self.found.append(value)
            return ()
        if _is_pure(value):
            self._namespaces |= dict.fromkeys(value.__mro__ if isinstance(value, type) else ())
            self.found.append(value)
            return ()
        if isinstance(value, type):
            self.found.append(value)
            return _parts_of_class(value)
        if isinstance(value, FunctionType):
            self.found.append(value.__code__)
            return self._parts_of_function(value)
        if isinstance(value, np.ndarray | jax.Array):
            self.found.append(_contents(value))
            return ()
        return _parts_of_data(value)

    def _parts_of_function(self, function: FunctionType) -> Iterator:
        read, names = _names_in(function.__code__)
        self._names |= dict.fromkeys(names)
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        try:
            yield from (cell.cell_contents for cell in function.__closure__ or ())
            spaces = collections.ChainMap(function.__globals__, vars(builtins))
            yield from (spaces[name] for name in read)
        except (ValueError, KeyError):  # it has no value yet
            raise _Unknown from None


def _parts_of_class(kind: type) -> Iterator:
    if type(kind) not in _METACLASSES or kind.__module__ == "builtins":
        raise _Unknown
    yield kind.__bases__
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        for part in field.default, field.default_factory, field.metadata.get("converter"):
            yield None if part is dataclasses.MISSING else part
    for name, part in vars(kind).items():
        is_special = name.startswith("__") and not callable(part) and not isinstance(part, property)
        is_inert = is_special or name in _WRITTEN_FOR_A_CLASS or isinstance(part, _FIELD_OF_TUPLE)
        if not is_inert and not (name in _GENERATED_METHODS and _is_generated(part)):
            yield from (name, part)


def _parts_of_data(value: object) -> Iterable:
    kind = type(value)
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return kind, *value  # type: ignore[misc]
    if type(value) is dict:
        return [part for pair in value.items() for part in pair]
    if type(value) is property:
        return [value.fget]
    if type(value) is staticmethod or type(value) is classmethod:
        return [value.__func__]
    if type(value) is functools.partial:
        return value.func, value.args, value.keywords, vars(value)
    if dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
        fields = [field.name for field in dataclasses.fields(value)]
        own = {name: getattr(value, name, None) for name in fields}
        return kind, own if isinstance(value, Labelled) else vars(value)
    raise _Unknown


@functools.lru_cache(1024)
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The globals that it reads, and all its names. The functions inside it count too."""
    read, names = [], [*code.co_names]
    for step in dis.get_instructions(code):
        if step.opname in ("IMPORT_NAME", "STORE_GLOBAL", "LOAD_NAME"):
            raise _Unknown
        read += [step.argval] if step.opname == "LOAD_GLOBAL" else []
    if any(name.startswith("__") and name not in ("__init__", "__name__") for name in names):
        raise _Unknown
    for inner in (_names_in(x) for x in code.co_consts if isinstance(x, CodeType)):
        read, names = read + inner[0], names + inner[1]
    return read, names


def _is_pure(value: object) -> bool:
    """Whether it is a library's own, under its own name: no wrapper around a user's function."""
    if isinstance(value, np.ufunc):
        return getattr(np, value.__name__, None) is value
    if isinstance(value, type) and issubclass(value, BaseException | np.number):
        return value.__module__ in ("builtins", "numpy")
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(module, str) and isinstance(name, str) and _is_pure_module(module):
        return name not in _READING_FILES and getattr(sys.modules.get(module), name, None) is value
    return any(value is known for known in _PURE)


def _may_make(space: ModuleType | type, name: str) -> bool:
    """Whether a module that lacks an attribute may give one when asked, as NumPy does `random`."""
    if isinstance(space, type) or "__getattr__" not in vars(space):
        return False
    return name in dir(np) if space is np else not _is_pure_module(space.__name__)


def _is_pure_module(name: str) -> bool:
    return f"{name}.".startswith(_PURE_MODULES)


def _is_generated(method: object) -> bool:
    """Whether Python wrote it, from a class's fields."""
    while hasattr(method, "__wrapped__"):
        method = method.__wrapped__
    code = getattr(method, "__code__", None)
    if code is None:
        return False
    is_from_fields = code.co_qualname.startswith(("__create_fn__", "<lambda>"))
    return is_from_fields or code.co_filename == collections.__file__


def _contents(array: np.ndarray | jax.Array) -> tuple:
    is_plain = type(array) is np.ndarray or not isinstance(array, np.ndarray | jax.core.Tracer)
    if not is_plain or getattr(array.dtype, "kind", "O") not in "biuf":
        raise _Unknown
    digest = hashlib.blake2b(np.asarray(array).tobytes()).digest()
    return array.dtype, array.shape, getattr(array, "weak_type", False), digest
