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
import operator
import sys
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

import equinox as eqx
import jax
import numpy as np

from jaxbandits.core.labels import Labelled

_MOST_OBJECTS = 5000  # past this many, tracing is as quick
_OUR_PURE_MODULES = tuple(
    f"jaxbandits.{x}." for x in ("core", "actions", "policies", "environments", "engine.play")
)
_PURE_MODULES = "jax.", "equinox.", "math.", "abc.", "typing.", *_OUR_PURE_MODULES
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

_as_imported: dict[object, dict[str, object]] = {}  # the members of our modules and classes


class _Unknown(Exception):
    """The code reaches something that may change unseen."""


def all_reached(value: object) -> Hashable | None:
    """Equal only if `value` and its code read the same as before. None if that cannot be told."""
    if not _is_package_as_imported():
        return None
    walk = _Walk()
    try:
        walk.visit(value)
    except (_Unknown, RecursionError):
        return None
    return tuple(walk.found)


def remember_package() -> None:
    """Record our modules' and classes' members, so that a later patch to one can be noticed."""
    for module in [x for name, x in [*sys.modules.items()] if name.startswith(_OUR_PURE_MODULES)]:
        classes = (x for x in vars(module).values() if isinstance(x, type))
        own = (x for x in classes if x.__module__ == module.__name__)
        _as_imported.update((x, dict(vars(x))) for x in (module, *own))


def _is_package_as_imported() -> bool:
    for space, members in _as_imported.items():
        now = vars(space)
        if any(map(operator.is_not, map(now.get, members), members.values())):
            return False
        if len(now) > len(members) and any(x[:2] != "__" for x in now.keys() - members):
            return False
    return True


class _Walk:
    def __init__(self) -> None:
        self.found: list[object] = []
        self._seen: dict[int, tuple[int, object]] = {}  # it holds each, so that no id is reused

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

    def _parts(self, value: object) -> Iterable:
        """What else is reached through it. What stands for the value itself joins `found`."""
        if _is_pure(value):
            self.found.append(value)
            return ()
        if isinstance(value, type):
            self.found.append(value)
            return _parts_of_class(value)
        if isinstance(value, FunctionType):
            self.found.append(value.__code__)
            return _parts_of_function(value)
        if isinstance(value, np.ndarray | jax.Array):
            self.found.append(_contents(value))
            return ()
        return _parts_of_data(value)


def _parts_of_function(function: FunctionType) -> Iterator:
    """A module counts only by the attributes that are named right after it, as in `np.pi`."""
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    spaces = collections.ChainMap(function.__globals__, vars(builtins))
    try:
        yield from (cell.cell_contents for cell in function.__closure__ or ())
        for name, *attributes in _globals_read(function.__code__):
            value = spaces[name]
            while attributes and type(value) is ModuleType:
                value = vars(value)[attributes.pop(0)]
            yield value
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
        if name in _GENERATED_METHODS and _is_generated(part):
            yield kind.__new__.__defaults__ if name == "__new__" else None
        elif not is_inert:
            yield from (name, part)


def _parts_of_data(value: object) -> Iterable:
    kind = type(value)
    if kind in (tuple, list) or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return kind, *value  # type: ignore[misc]
    if type(value) is dict:
        return [part for pair in value.items() for part in pair]
    if type(value) is property:
        return value.fget, value.fset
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
def _globals_read(code: CodeType) -> list[list[str]]:
    """Each with its attributes, as in ["jnp", "linalg", "norm"]. Inner functions count too."""
    if any(x.startswith("__") and x not in ("__init__", "__name__") for x in code.co_names):
        raise _Unknown
    chains, last = [], list[str]()
    for step in dis.get_instructions(code):
        if step.opname in ("IMPORT_NAME", "STORE_GLOBAL", "LOAD_NAME"):
            raise _Unknown
        if step.opname == "LOAD_GLOBAL":
            chains.append(last := [step.argval])
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not step.is_jump_target:
            last.append(step.argval)
        else:
            last = []
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return chains + [chain for x in inner for chain in _globals_read(x)]


def _is_pure(value: object) -> bool:
    """Whether it is a library's own, under its own name: no wrapper around a user's function."""
    if isinstance(value, np.ufunc):
        return getattr(np, value.__name__, None) is value
    if isinstance(value, type) and issubclass(value, BaseException | np.number):
        return value.__module__ in ("builtins", "numpy")
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(name, str) and f"{module}.".startswith(_PURE_MODULES):
        return (
            name not in _READING_FILES
            and "callback" not in name  # it would go on calling the first call's objects
            and getattr(sys.modules.get(str(module)), name, None) is value
        )
    return any(value is known for known in _PURE)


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
