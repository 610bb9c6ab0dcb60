"""What a result remembers about each cell of its sweep."""

import dataclasses
import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

Record = dict[str, Any]  # plain data that can be saved: numbers, text, arrays, lists and dicts
_version_of = functools.cache(importlib.metadata.version)
UNRECORDED = "(not recorded)"  # in a description, where a stored file does not say


class NotRecorded(KeyError):
    """A constant that a stored result lacks. A theorem that reads it is not applied."""


@dataclass(frozen=True, eq=False)
class Case:
    """One environment, one policy and one horizon, as plain data. A theorem is given one.

    If each run draws its own instance, a number in `tuned`, `declared` or `truth` that differs
    between them is an array with an entry for each run.

    Attributes:
        labels: Its place in the result, along the dimensions that it depends on.
        horizon: The number of rounds.
        environment: Its "type" and "arguments", or its "type" and the function it was "drawn_by".
        policy: Its "type" and "arguments".
        tuned: The policy's parameters as used, with defaults filled in.
        declared: The bounds that the environment declared to the policy.
        truth: The environment's true constants.
        extremes: For a family, the `truth` of a few instances, with an entry for each. They are
            those, among many more than were played, at which some constant is least or greatest.
        probe_ranges: For each probe that was given `within`, three rows: the recorded rounds, and
            the least and the greatest value at each.
        told: For a family or a search, those of `declared` that are one bound for all instances,
            in place of each one's own.
        former_defaults: For a stored result, the policy's arguments whose default has since
            changed. Where they are left unset, it is played again with these.
    """

    labels: Record
    horizon: int
    environment: Record
    policy: Record
    tuned: Record
    declared: Record
    truth: Record
    extremes: Record = dataclasses.field(default_factory=dict)
    probe_ranges: Record = dataclasses.field(default_factory=dict)
    told: Record = dataclasses.field(default_factory=dict)
    former_defaults: Record = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        """The policy and the labels, as legends and verdicts show them."""
        return name_with(self, self.labels)


def is_family(case: Case) -> bool:
    """Whether each run draws an instance of its own."""
    return "drawn_by" in case.environment


def honest_type(case: Case) -> str:
    """The type of the environment or, under an attack, of the one whose rewards are changed."""
    if case.environment["type"] == "Corrupted":
        for flag, kind in ("wraps_linear", "StochasticLinear"), ("wraps_logistic", "Logistic"):
            if np.all(case.truth[flag]):
                return kind
    return case.environment["type"]


def name_with(case: Case, labels: Record) -> str:
    kind = "" if "policy" in case.labels else case.policy["type"].rpartition(":")[2]
    return ", ".join(filter(None, [kind.rpartition(".")[2], name_of(labels)]))


def stored_name(code: object) -> str:
    """How a case records a class or function: a built-in by name, any other as `module:name`."""
    if not hasattr(code, "__qualname__"):
        return repr(code)
    if str(code.__module__).startswith("jaxbandits."):
        return code.__qualname__
    return f"{code.__module__}:{code.__qualname__}"


def name_of(labels: Record) -> str:
    shown = {axis: f"{x:.6g}" if isinstance(x, float) else x for axis, x in labels.items()}
    return ", ".join(
        x if axis in ("policy", "environment") else f"{axis}={x}" for axis, x in shown.items()
    )


def as_record(value: object) -> Any:
    """Nested dicts and lists of numbers, strings and NumPy arrays. Code is recorded by name."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return np.asarray(value) if value.ndim else value.item()
    if isinstance(value, Mapping):
        return {str(name): as_record(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_record(item) for item in value]
    if isinstance(value, functools.partial):
        positional = {"positional": as_record(value.args)} if value.args else {}
        named = {"type": stored_name(value.func), "arguments": as_record(value.keywords)}
        return named | positional
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": stored_name(type(value)), "arguments": as_record(fields)}
    return stored_name(value) if hasattr(value, "__qualname__") else repr(value)


def versions() -> dict[str, str]:
    packages = "jaxbandits", "jax", "jaxlib", "llvmlite", "equinox", "numpy"
    found = {name: _version_of(name) for name in packages}
    return found | {"python": platform.python_version()}
