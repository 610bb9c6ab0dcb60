"""Building an environment or a policy from its table in a study file."""

import functools
import importlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import jax

import jaxbandits
from jaxbandits.core.spelling import one_of, unknown
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.sweep.grid import grid
from jaxbandits.fitting.fitted import Fit
from jaxbandits.io.graphs import read_graph
from jaxbandits.io.tables import TABLE_SUFFIXES, counts_rows, numbers_of, read_table

_FRAMES = ("table", "covariates", "label")  # these may hold text
_MATRICES = ("actions", "arms", "costs", "phases", "axes", "candidates", "A", "B")
_GRAPH_SUFFIXES = (".graphml", ".gml", ".json")


class Recipes:
    """Files are found from `folder`, and read once.

    Attributes:
        graphs: Those that were built, which place the nodes in figures.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, Any] = {}
        self.graphs: list[Any] = []

    def build(self, where: str, recipe: dict[str, Any]) -> Any:
        """One value, or a grid if there is a sweep anywhere inside."""
        if "type" not in recipe:
            _no_type(where, recipe)
        axes: dict[str, Any] = {}
        for name, values in _sweeps(where, recipe):
            if axes.setdefault(name, values) != values:
                raise ValueError(f'{where} has two sweeps of {name!r}: give one name = "other"')

        def cell(**choices: Any) -> Any:
            return self._value(where, "", recipe, choices)

        return grid(cell, **axes) if axes else cell()

    def _value(self, where: str, key: str, value: Any, choices: dict[str, Any]) -> Any:
        if isinstance(value, str) and value.lower().endswith(TABLE_SUFFIXES + _GRAPH_SUFFIXES):
            value = {"file": value}
        if not isinstance(value, dict):
            return value
        if "sweep" in value:
            return self._value(where, key, choices[value.get("name", key)], choices)
        if "file" in value:
            if (name := repr((key, value))) not in self._files:
                self._files[name] = self._read(where, key, **value)
            built = self._files[name]
        else:
            built = self._made(where, value, choices)
        if key == "graph":
            self.graphs.append(built)
        return built

    def _made(self, where: str, recipe: dict[str, Any], choices: dict[str, Any]) -> Any:
        if "type" not in recipe:
            _no_type(where, recipe)
        factory = self._factory(where, recipe["type"])
        given = {key: value for key, value in recipe.items() if key != "type"}
        parameters = _check_keys(where, factory, given)
        arguments = {k: self._value(f"{where}.{k}", k, x, choices) for k, x in given.items()}
        if "key" in parameters and "key" not in arguments:
            return functools.partial(factory, **arguments)  # each run draws its own
        try:
            if "key" in arguments:
                arguments["key"] = run_key(arguments["key"], 0)
            with jax.enable_x64(True):
                built = factory(**arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{where}: {error}") from error
        return built.env if isinstance(built, Fit) else built

    def _factory(self, where: str, name: Any) -> Callable[..., Any]:
        if not isinstance(name, str) or ":" not in name:
            return getattr(jaxbandits, one_of(f"{where}: the type", name, jaxbandits.__all__))
        module_name, _, attribute = name.partition(":")
        sys.path.insert(0, str(self._folder))
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            raise ValueError(
                f"{where}: cannot import {name} from {self._folder}: {error}"
            ) from None
        finally:
            sys.path.remove(str(self._folder))
        if Path(module.__file__ or "").parent == self._folder:
            cloudpickle.register_pickle_by_value(module)  # workers may not have this folder
        return getattr(module, one_of(f"{where}: the type", attribute, dir(module)))

    def _read(self, where: str, key: str, file: str, **options: Any) -> Any:
        path = self._folder / Path(str(file)).expanduser()
        if key == "graph":
            table = "header", "sheet", "separator", "decimal"
            for option in options:
                one_of(f"{where}: the key", option, ("names", "directed", *table))
            return read_graph(path, **options)
        _check_keys(where, read_table, {"path": path} | options)
        frame = read_table(path, **options)
        if key in _FRAMES:
            return frame.iloc[:, 0] if key == "label" else frame
        numbers = numbers_of(path, frame)
        if "columns" not in options and numbers.shape[1] > 1 and counts_rows(numbers[:, 0]):
            message = f"{path}: the first column counts the rows, and is used as data all the same"
            warnings.warn(f"{message}; pick the others with columns", UserWarning, stacklevel=1)
        return numbers.ravel() if key not in _MATRICES and 1 in numbers.shape else numbers


def _no_type(where: str, recipe: dict[str, Any]) -> None:
    keys = f", but has only {', '.join(recipe)}" if recipe else ""
    raise ValueError(f"{where} needs the key 'type', or as an argument 'sweep' or 'file'{keys}")


def _check_keys(where: str, factory: Callable[..., Any], given: dict[str, Any]) -> Any:
    parameters = inspect.signature(factory).parameters
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for key in given if len(named) == len(parameters) else ():
        if key not in named:
            raise ValueError(unknown(f"{where}: the key", key, named))
    supplied = {*given, "key", *(["horizon"] if "key" in named else [])}
    if missing := [n for n, p in named.items() if p.default is p.empty and n not in supplied]:
        raise ValueError(f"{where} needs the key {missing[0]!r}")
    return named


def _sweeps(where: str, recipe: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in recipe.items():
        if isinstance(value, dict) and "sweep" in value:
            for option in value:
                one_of(f"{where}.{key}: the key", option, ("sweep", "name"))
            if key == "type":
                raise ValueError(f"{where}.type cannot be swept: give each type a table of its own")
            yield value.get("name", key), value["sweep"]
        elif isinstance(value, dict):
            yield from _sweeps(f"{where}.{key}", value)
