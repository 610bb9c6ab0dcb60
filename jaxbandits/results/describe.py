"""Environments, policies and versions as plain data, so that a result can say how to repeat it."""

import dataclasses
import functools
import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxbandits.theory.case import stored_name


def describe(value: object) -> Any:
    """Nested dicts and lists of numbers, strings and NumPy arrays. Code is recorded by name."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return np.asarray(value) if value.ndim else value.item()
    if isinstance(value, Mapping):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, functools.partial):
        positional = {"positional": describe(value.args)} if value.args else {}
        return {"type": stored_name(value.func), "arguments": describe(value.keywords)} | positional
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": stored_name(type(value)), "arguments": describe(fields)}
    return stored_name(value) if hasattr(value, "__qualname__") else repr(value)


def versions() -> dict[str, str]:
    return dict(_versions())


@functools.cache
def _versions() -> dict[str, str]:
    packages = "jaxbandits", "jax", "jaxlib", "llvmlite", "equinox", "numpy"
    found = {name: importlib.metadata.version(name) for name in packages}
    return found | {"python": platform.python_version()}
