"""Sweeps: `grid`, and the labelled cells that a policy or an environment argument stands for."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.checks import as_integer
from jaxbandits.core.decimals import axis_as_written
from jaxbandits.engine.play.diagnostics import BUILT_IN_VARIABLES, LAST_DIMENSIONS

MAX_COORDINATES = 10_000


@dataclass(frozen=True)
class Range:
    """The values that a parameter may take: every entry lies from `low` to `high`.

    Attributes:
        low: The least value: one number for all entries, or an array that broadcasts to `shape`.
        high: The greatest, likewise.
        shape: The parameter's shape. By default it is that of the ends, and so usually a number.
        log: Whether to search evenly in the logarithm, which needs `low` to be positive.

    Examples:
        >>> import jaxbandits as jb
        >>> jb.Range(0, 1, shape=(32, 2))  # a table of costs
        Range(low=0, high=1, shape=(32, 2), log=False)
    """

    low: ArrayLike
    high: ArrayLike
    shape: tuple[int, ...] = ()
    log: bool = False

    def __post_init__(self) -> None:
        low, high = np.asarray(self.low), np.asarray(self.high)
        if low.dtype.kind not in "iuf" or high.dtype.kind not in "iuf":
            raise TypeError(f"a Range's ends must be numbers, got {self.low!r} and {self.high!r}")
        sizes = self.shape if isinstance(self.shape, tuple | list) else (self.shape,)
        shape = tuple(as_integer("each size in shape", n, 1, MAX_COORDINATES) for n in sizes)
        try:
            shape = shape or np.broadcast_shapes(low.shape, high.shape)
            low, high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
        except ValueError:
            raise ValueError(
                f"a Range's ends have the shapes {low.shape} and {high.shape}, which do not "
                f"broadcast to {shape or 'each other'}"
            ) from None
        if math.prod(shape) > MAX_COORDINATES:
            raise ValueError(f"a Range may have up to {MAX_COORDINATES:,} entries, not {shape}")
        if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
            raise ValueError(f"a Range needs finite ends with low <= high, got {self!r:.100}")
        if self.log and (low <= 0).any():
            raise ValueError(f"a Range with log=True needs a positive low, got {self.low!r:.60}")
        object.__setattr__(self, "shape", shape)


MAX_CELLS = 100_000
_RESERVED = frozenset(
    {"policy", "environment", "horizon", "run", "round", "statistic", "curve_round"}
    | {*BUILT_IN_VARIABLES, *LAST_DIMENSIONS.values()}
) - {"earned"}  # which is refused only beside the trace of that name

Label = bool | int | float | str


@dataclass(frozen=True)
class Grid:
    """What `grid` returns: a sweep of policies or of environments, for `simulate`.

    Attributes:
        axes: The labels along each axis.
        cells: For each combination of labels, those labels and what the factory made of them.
    """

    axes: dict[str, list[Label]]
    cells: list[tuple[dict[str, Label], Any]]
    # With a Range for an axis there are no cells yet: `tune` calls the factory on its own values.
    _recipe: tuple[Callable[..., object], dict[str, Any]] | None = field(default=None, repr=False)
    # What messages call each cell, where `tune` has merely numbered its candidates.
    _shown_labels: list[dict[str, Label]] | None = field(default=None, repr=False)


def grid(factory: Callable[..., object], /, **axes: Iterable[object] | Range) -> Grid:
    """Call `factory` on the product of the axes, each of which becomes a dimension of the result.

    An axis is a sequence of values. Numbers and strings label themselves, and other values are
    labelled 0, 1, ...; a dict gives labels of your choice. Fix other arguments with a lambda or
    `functools.partial`. A factory of environments that also takes `key` draws one for each run.
    For `tune`, an axis may also be a `Range`.

    Examples:
        >>> import jaxbandits as jb
        >>> policies = jb.grid(jb.LinUCB, reg=[0.1, 1, 10], delta=[0.01, 0.1])
        >>> len(policies.cells), policies.axes["delta"]
        (6, [0.01, 0.1])
    """
    if not callable(factory):
        raise TypeError(f"factory must be a class or a function, got {factory!r:.60}")
    ranges = {name: x for name, x in axes.items() if isinstance(x, Range)}
    labelled = {name: _labelled(name, [0] if name in ranges else x) for name, x in axes.items()}
    if shaped := [name for name, x in ranges.items() if x.shape]:
        raise ValueError(f"axis {shaped[0]!r} must be a Range of one number, with no shape")
    if ranges:
        return Grid({}, [], (factory, labelled | ranges))
    check_cell_count(math.prod(map(len, labelled.values())))
    per_run = "key" in inspect.signature(factory).parameters and "key" not in axes
    cells = []
    for combination in itertools.product(*labelled.values()):
        labels = dict(zip(labelled, combination, strict=True))
        build = functools.partial(factory, **{n: labelled[n][at] for n, at in labels.items()})
        cells.append((labels, build if per_run else build()))
    return Grid({name: list(values) for name, values in labelled.items()}, cells)


def as_grid(argument: object, dimension: str) -> Grid:
    """One value, a grid, or a dict of either, whose names run along `dimension`."""
    if isinstance(argument, Grid):
        if argument._recipe:
            raise ValueError("a grid with a Range is for tune: give simulate lists of values")
        return argument
    if not isinstance(argument, Mapping):
        return Grid({}, [({}, argument)])
    if not argument or not all(isinstance(name, str) for name in argument):
        raise ValueError(f"a {dimension} dict needs at least one entry, and strings for names")
    axes: dict[str, list[Label]] = {dimension: list(argument)}
    cells = []
    for name, entry in argument.items():
        if isinstance(entry, Mapping):
            raise TypeError(f"{dimension} {name!r} is itself a dict: name each entry at the top")
        inner = as_grid(entry, dimension)
        for axis, labels in inner.axes.items():
            axes[axis] = _union(axis, axes.get(axis, labels), labels)
        cells += [({dimension: name} | labels, value) for labels, value in inner.cells]
    return Grid(axes, cells)


def _union(axis: str, earlier: list[Label], labels: list[Label]) -> list[Label]:
    """Entries may give one axis different values. Each is played only at its own."""
    if set(earlier) == set(labels):
        return earlier
    joined = list(dict.fromkeys([*earlier, *labels]))
    if all(isinstance(label, str) for label in joined):
        return joined
    if any(isinstance(label, str | bool) for label in [*earlier, *labels]):
        raise ValueError(
            f"axis {axis!r} has labels of two kinds, {earlier} and {labels}: "
            "give the axes different names"
        )
    return np.sort(joined).tolist()


def check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"the grid has {count:,} cells, and the limit is {MAX_CELLS:,}")


def _labelled(name: str, values: object) -> dict[Label, object]:
    if name in _RESERVED:
        raise ValueError(f"a grid axis cannot be named {name!r}, which results use themselves")
    if isinstance(values, np.ndarray | jax.Array):
        values = np.asarray(values) if values.ndim else values.item()
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(
            f"axis {name!r} must be a list of values, got {values!r:.60}; "
            "to fix an argument, use functools.partial or a list of one"
        )
    given = [_plain(value) for value in itertools.islice(values, MAX_CELLS + 1)]
    if not given:
        raise ValueError(f"axis {name!r} has no values")
    labels = _labels(given)
    if len(set(labels)) < len(labels):
        raise ValueError(f"axis {name!r} repeats a value: {labels}")
    items = values.values() if isinstance(values, Mapping) else given
    return dict(zip(labels, items, strict=False))


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0:
        return value.item()
    return value


def _labels(values: list[object]) -> list[Label]:
    """Labels of one type, as a coordinate needs."""
    if all(isinstance(value, int | float) for value in values):
        return axis_as_written(np.array(values).tolist())
    if all(isinstance(value, Label | None) for value in values):
        return [str(value) for value in values]
    return list(range(len(values)))
