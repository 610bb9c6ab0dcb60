"""Building an environment or a policy from its table in a study file."""

import contextlib
import functools
import importlib
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import cloudpickle
import jax
import numpy as np

import jaxbandits
from jaxbandits.core.checks import one_of, unknown
from jaxbandits.core.labels import labelled, only_counts
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.sweep.grid import Range, grid
from jaxbandits.fitting.fit import Fit
from jaxbandits.io.graphs import GRAPH_SUFFIXES, read_graph
from jaxbandits.io.tables import TABLE_SUFFIXES, read_table

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

Table = dict[str, Any]  # a TOML table

_FRAMES = ("table", "covariates", "label", "groups")  # the arguments that may hold text
_MATRICES = ("actions", "arms", "costs", "phases", "axes", "candidates", "A", "B")


class Recipes:
    """Builds the objects that a study's tables describe. Paths are relative to `folder`.

    Attributes:
        graphs: The networks built so far, kept so that figures can draw them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, object] = {}
        self.graphs: list[nx.Graph] = []

    def build(self, where: str, recipe: Table) -> object:
        """One value, or a grid if there is a sweep anywhere inside."""
        _require_type(where, recipe)
        axes: Table = {}
        for name, values in _sweeps(where, recipe):
            if axes.setdefault(name, values) != values:
                raise ValueError(f'{where} has two sweeps of {name!r}: give one name = "other"')

        def cell(**choices: object) -> object:
            return self._value(where, "", recipe, choices)

        return grid(cell, **axes) if axes else cell()

    def _value(self, where: str, key: str, value: object, choices: Table) -> object:
        if isinstance(value, str) and value.lower().endswith((*GRAPH_SUFFIXES, *TABLE_SUFFIXES)):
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
            built = self._construct(where, value, choices)
        if key == "graph":
            self.graphs.append(built)
        return built

    def _construct(self, where: str, recipe: Table, choices: Table) -> object:
        _require_type(where, recipe)
        factory = self._factory(where, recipe["type"])
        given = {key: value for key, value in recipe.items() if key != "type"}
        parameters = _check_keys(where, factory, given)
        arguments: Table = {k: self._value(f"{where}.{k}", k, x, choices) for k, x in given.items()}
        for name in (k for k, x in arguments.items() if isinstance(x, str) and x == "None"):
            if name in parameters and {float, type(None)} <= {
                *get_args(parameters[name].annotation)
            }:
                arguments[name] = None  # which TOML cannot write
        if "key" in parameters and "key" not in arguments:
            return functools.partial(factory, **arguments)  # each run draws its own instance
        try:
            if "key" in arguments:
                arguments["key"] = run_key(arguments["key"], 0)
            with jax.enable_x64(True):
                built = factory(**arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{where}: {error}") from error
        return built.env if isinstance(built, Fit) else built

    def _factory(self, where: str, name: object) -> Callable[..., object]:
        if not isinstance(name, str) or ":" not in name:
            return getattr(jaxbandits, str(one_of(f"{where}: the type", name, jaxbandits.__all__)))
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

    def _read(self, where: str, key: str, file: str, **options: Any) -> object:
        path = self._folder / Path(str(file)).expanduser()
        if key == "graph":
            table = "header", "sheet", "separator", "decimal", "missing", "encoding"
            for option in options:
                one_of(
                    f"{where}: the key", option, ("names", "directed", "source", "target", *table)
                )
            return read_graph(path, **options)
        _check_keys(where, read_table, {"path": path} | options)
        is_unlabelled = options.get("index") is False
        frame = read_table(path, **({**options, "index": None} if is_unlabelled else options))
        if is_unlabelled:
            frame = frame.reset_index(drop=True)
        elif "index" not in options and only_counts(frame.index):
            frame = _with_row_labels(path, frame, options, may_hold_text=key in _FRAMES)
        if key in _FRAMES:
            return frame.iloc[:, 0] if key == "label" else frame
        return _array_of(path, frame, key in _MATRICES, is_picked="columns" in options)


def _require_type(where: str, recipe: Table) -> None:
    if "type" not in recipe:
        keys = f", but has only {', '.join(recipe)}" if recipe else ""
        raise ValueError(f"{where} needs the key 'type', or as an argument 'sweep' or 'file'{keys}")


def _check_keys(
    where: str, factory: Callable[..., object], given: Table
) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(factory).parameters
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for key in given if len(named) == len(parameters) else ():
        if key not in named:
            raise ValueError(unknown(f"{where}: the key", key, named))
    supplied = {*given, "key", *(["horizon"] if "key" in named else [])}
    if missing := [n for n, p in named.items() if p.default is p.empty and n not in supplied]:
        raise ValueError(f"{where} needs the key {missing[0]!r}")
    return named


def _axis(where: str, values: object) -> object:
    """A sweep's values: a list, a table from labels to values, or a `Range` for tuning."""
    if not isinstance(values, dict) or values.get("type") != "Range":
        return values
    arguments = {key: value for key, value in values.items() if key != "type"}
    _check_keys(where, Range, arguments)
    return Range(**arguments)


def _sweeps(where: str, recipe: Table) -> Iterator[tuple[str, object]]:
    for key, value in recipe.items():
        if isinstance(value, dict) and "sweep" in value:
            for option in value:
                one_of(f"{where}.{key}: the key", option, ("sweep", "name"))
            if key == "type":
                raise ValueError(f"{where}.type cannot be swept: give each type a table of its own")
            yield value.get("name", key), _axis(f"{where}.{key}.sweep", value["sweep"])
        elif isinstance(value, dict):
            yield from _sweeps(f"{where}.{key}", value)


def _with_row_labels(
    path: Path, table: "pd.DataFrame", options: Table, may_hold_text: bool
) -> "pd.DataFrame":
    """A column of names, dates or ids that is no data labels the rows, so they can be matched."""
    import pandas as pd

    from jaxbandits.fitting.dates import is_time

    columns: list[pd.Index] = []
    for wanted in 0, None:  # the first alone may be read where a later one cannot
        chosen: dict[str, Any] = options | {"columns": wanted}
        # Its warnings were given when the table was first read.
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            columns = [pd.Index(x) for _, x in read_table(path, **chosen).items()]
    for place, column in enumerate(columns):
        is_text, is_first = column.dtype.kind in "OM", place == 0
        is_id = column.dtype.kind in "iu" and re.search(r"(?i)(^|[ _])id$", str(column.name))
        is_spare = is_first and is_text and not may_hold_text and table.shape[1] > 1
        is_label = (is_first and is_time(column)) or ((is_text or is_id) and column.is_unique)
        if is_label and (is_spare or column.name not in table):
            return table.drop(columns=column.name, errors="ignore").set_axis(column)
    return table


def _array_of(path: Path, table: "pd.DataFrame", is_matrix: bool, is_picked: bool) -> np.ndarray:
    """A file's table as numbers. It keeps its labels, to be matched with other files by name."""
    from jaxbandits.io.numerals import bad_cell

    for name, column in table.items():
        if column.isna().any():
            problem = "is missing, and must be a number"
            raise bad_cell(path, column.isna().idxmax(), name, "", problem)
        if column.dtype.kind not in "iuf":
            problem = "is not a number: pick the columns to use with columns, or make it the index"
            raise bad_cell(path, column.index[0], name, column.iloc[0], problem)
    numbers, first = np.array(table, float), table.iloc[:, 0].to_numpy()
    counts_rows = len(first) > 2 and first[0] in (0, 1) and (np.diff(first) == 1).all()
    if counts_rows and not is_picked and numbers.shape[1] > 1:
        raise ValueError(
            f"{path}: the first column counts the rows. Set index = 0 if it labels them, or else "
            "list it in columns"
        )
    if is_matrix or 1 not in numbers.shape:
        return labelled(numbers, table.axes)
    return labelled(numbers.ravel(), [table.index if numbers.shape[1] == 1 else table.columns])
