"""A result's cells as series along one axis or several, and a claimed order as a value at each."""

import functools
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.checks import Condition, as_number
from jaxbandits.results.curves import cases_by_place, finals_to_compare, grid_of
from jaxbandits.results.result import Result
from jaxbandits.theory.case import Case
from jaxbandits.theory.conjectures import known_numbers, parameters_of
from jaxbandits.verdicts.orders import Growth
from jaxbandits.verdicts.scales import Variable
from jaxbandits.verdicts.terms import farthest_exponent

SizeOfLabel = Callable[[Any], float]  # a label is a number or text, as the user's axis has it
Size = SizeOfLabel | Mapping[str, SizeOfLabel] | None
_TIMES = "T", "t", "n", "N", "H", "rounds"  # names that stand for the horizon
_BLANKS, _NEVER_TIMES = ("x", "size", "_"), ("d", "D", "k", "K")


class Series(NamedTuple):
    """The cases of one cell of the other axes. `sizes` has a row for each, and a column an axis."""

    cases: list[Case]
    sizes: np.ndarray
    growths: list[Growth]  # along each axis, with the others fitted too


class Order:
    """A user's function, and the axes whose exponents it claims.

    Attributes:
        axes: For each parameter that is tested, the axis along which it grows.
        size: As `fit_exponent` takes it.
    """

    def __init__(
        self, function: Callable[..., float], over: str, size: Size, result: Result
    ) -> None:
        if not callable(function):
            raise TypeError(f"order must be a function of the size, got {function!r:.60}")
        parameters, self._function, self.size = parameters_of(function), function, size
        labels = {"horizon", *(name for case in result.cases for name in case.labels)}
        # As in a bound, an axis goes over a default.
        self._names = [
            name
            for place, (name, x) in enumerate(parameters.items())
            if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)
            and (x.default is x.empty or name in labels or not place)
        ]
        self._swept = {axis: x for axis, x in grid_of(result.regret).items() if len(x) > 1}
        name = next(iter(self._names), "x")
        is_axis = any(name in case.labels for case in result.cases)
        is_constant = name not in labels and any(name in known_numbers(x) for x in result.cases)
        self._is_by_name = len(self._names) > 1 or (is_constant and over == "horizon")
        if self._is_by_name:
            self.axes = self._several_axes(over, result)
            return
        if is_axis and over not in (name, "horizon"):
            raise ValueError(f"order is a function of the axis {name!r}, but over is {over!r}")
        if not is_axis:
            self._check_stand_in(name, over)
        self.axes = {name: name} if is_axis else {over: over}

    def along(self, series: Series) -> np.ndarray:
        values = map(self._value, series.cases, series.sizes)
        claimed = np.array([as_number("what order returns", x) for x in values])
        Condition((np.isfinite(claimed) & (claimed > 0)).all(), "order must be positive").enforce()
        return claimed

    def terms(self, series: Series, axis: int) -> tuple[float | None, float | None]:
        """Along that axis, the exponents of its flattest and steepest terms, if it is a sum."""

        def value(row: int, size: float) -> float:
            sizes = series.sizes[row].astype(float)
            sizes[axis] = size
            return self._value(series.cases[row], sizes)

        sizes = series.sizes[:, axis]
        flattest, steepest = (
            farthest_exponent(functools.partial(value, int(row)), float(sizes[row]), sign)
            for row, sign in ((sizes.argmin(), -1), (sizes.argmax(), 1))
        )
        return flattest, steepest

    def _value(self, case: Case, sizes: np.ndarray) -> float:
        if not self._is_by_name:
            return self._function(*sizes)
        given = dict(zip(self.axes, sizes, strict=True))
        return self._function(**{x: given.get(x) or _number(case, x) for x in self._names})

    def _check_stand_in(self, name: str, over: str) -> None:
        """Refuse a name that is not known, if it may mean something other than the axis `over`."""
        if over != "horizon":
            is_clear = name not in ("T", "t") or "horizon" not in self._swept
        elif len(self._names) > 1 or name in _NEVER_TIMES:
            is_clear = name in (*_TIMES, over)
        else:
            others = (x for axis, x in self._swept.items() if axis != over)
            is_clear = name in (*_TIMES, *_BLANKS, over) or not any(
                isinstance(x[0], Real) for x in others
            )
        if not is_clear:
            raise ValueError(
                f"order names {[name]}, which would be taken for the axis {over!r}. Call the "
                f"horizon T, and any other size by the name of a constant, such as dim, or of one "
                f"of the axes {[*self._swept]}"
            )

    def _several_axes(self, over: str, result: Result) -> dict[str, str]:
        swept = self._swept
        cases, axes = result.cases, {name: name for name in self._names if name in swept}
        strange = [x for x in self._names if not any(x in known_numbers(case) for case in cases)]
        if len(strange) > (over not in axes):
            raise ValueError(
                f"order names {strange}, but only one name may stand for the axis {over!r}, and "
                f"{cases[0].name} has only {sorted(known_numbers(cases[0]))}"
            )
        for name in strange:
            self._check_stand_in(name, over)
        axes |= dict.fromkeys(strange, over)
        sizes = sizes_by_axis(self.size, [*axes.values()])
        # A constant such as `dim` may grow along an axis of another name, whose size it then is.
        for name in (x for x in self._names if x not in axes):
            if _by_labels(cases, name, [*axes.values()]) is not None:
                continue
            for axis in (x for x in swept if x not in axes.values()):
                if values := _by_labels(cases, name, [axis]):
                    axes[name] = axis
                    sizes[axis] = {label: x for (label,), x in values.items()}.__getitem__
                    break
            else:
                raise ValueError(f"order names {name!r}, which changes along more than one axis")
        self.size = sizes
        return axes or {over: over}


def sizes_by_axis(size: Size, axes: Sequence[str]) -> dict[str, SizeOfLabel]:
    if isinstance(size, Mapping):
        if unknown := size.keys() - set(axes):
            raise ValueError(f"size names {sorted(unknown)}, but the axes are {[*axes]}")
        return dict(size)
    if size is not None and len(axes) != 1:
        raise TypeError(f"size must be a dict that says which of the axes {[*axes]} it is for")
    return {} if size is None else {axes[0]: size}


def series_of(
    result: Result, variable: Variable, axes: list[str], size: Size
) -> dict[tuple, Series]:
    """One for each cell of the other axes that was played at enough sizes to tell the exponents."""
    ends = finals_to_compare(result.data, result.cases, variable)
    grid, size_of = grid_of(result[variable.name]), sizes_by_axis(size, axes)
    if not axes or len(set(axes)) < len(axes) or any(len(grid.get(x, ())) < 2 for x in axes):
        raise ValueError(
            f"over must name an axis of two or more values, and this result has {tuple(grid)}; "
            "for growth in time, give simulate a list of horizons"
        )
    along = {axis: grid.pop(axis) for axis in axes}
    sizes = {axis: _sizes(axis, labels, size_of.get(axis)) for axis, labels in along.items()}
    found = {}
    for place, there in cases_by_place([*ends], grid).items():
        points = cases_by_place(there, along)
        rows = np.array(
            [[sizes[axis][x] for axis, x in zip(axes, at, strict=True)] for at in points]
        )
        if np.linalg.matrix_rank(np.log(rows / rows[0])) == len(axes):
            cases = [case for [case] in points.values()]
            finals, name = [ends[case] for case in cases], cases[0].name
            growths = [
                Growth.of(rows[:, i], finals, name, np.delete(rows, i, axis=1))
                for i in range(len(axes))
            ]
            found[place] = Series(cases, rows, growths)
    if not found:
        raise ValueError(
            f"no cell has {variable.name} at two values of {' and '.join(map(repr, axes))}"
        )
    return found


def _sizes(axis: str, labels: list, size: SizeOfLabel | None) -> dict:
    sizes = np.array(labels if size is None else [size(label) for label in labels])
    are_positive = sizes.dtype.kind in "if" and (np.isfinite(sizes) & (sizes > 0)).all()
    if not (are_positive and sizes.std()):
        raise ValueError(f"the sizes along {axis!r} must be positive and differ, got {sizes}")
    return dict(zip(labels, sizes, strict=True))


def _number(case: Case, name: str) -> float:
    known = known_numbers(case)
    if name not in known or np.ndim(known[name]):
        raise ValueError(f"order names {name!r}, which is not one number for {case.name}")
    return known[name]


def _by_labels(cases: list[Case], name: str, axes: list[str]) -> dict[tuple, float] | None:
    """A constant at each place along those axes, if they alone decide it."""
    pairs = {(tuple(map(case.labels.get, axes)), _number(case, name)) for case in cases}
    return dict(pairs) if len(dict(pairs)) == len(pairs) else None
