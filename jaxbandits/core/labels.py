"""Matching the rows and columns of pandas objects by their labels.

An argument's labels follow it into a `LabelledArray`, and from there into the `Labelled` module
that holds it. They are used where two objects meet: in a constructor, and as a run starts.
"""

import contextlib
import contextvars
import dataclasses
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.extend.core
import numpy as np

from jaxbandits.core.arrays import is_traced

T = TypeVar("T")
Labels = Any  # a pandas Index, or None
Axes = Sequence[Labels]  # one for each axis, or empty
_FRESH_TRACE: contextvars.ContextVar[object] = contextvars.ContextVar("trace", default=None)


class LabelledArray(np.ndarray):
    """An array with labels in `axes`. Whatever is computed from it has none."""

    axes: Axes = ()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple:
        return labelled, (np.asarray(self), self.axes)

    def __deepcopy__(self, memo: object) -> Self:
        return labelled(np.array(self), self.axes)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True)
class _ModuleLabels:
    """A pytree with no leaves, so that it survives `jax.tree.map` and adds nothing to a run.

    All are equal, so modules that differ only in labels have one structure, and share their code.
    """

    own: Axes = dataclasses.field(default=(), compare=False)
    by_field: Mapping[str, LabelledArray] = dataclasses.field(default_factory=dict, compare=False)

    def tree_flatten(self) -> tuple[tuple[()], Self]:
        return (), self

    @classmethod
    def tree_unflatten(cls, labels: Self, _: object) -> Self:
        """A trace is reused for modules with other labels, so it must not be shown these."""
        return cls() if (labels.own or labels.by_field) and _may_be_reused() else labels


class _LabelsHidden(type(eqx.Module)):  # type: ignore[misc]
    """Takes the labels out of `dataclasses.fields`, once Equinox has put them in the pytree.

    A module's fields are its arguments, which results and checkpoints record.
    """

    def __init__(cls, name: str, bases: tuple[type, ...], *args: Any, **kwargs: Any) -> None:
        super().__init__(name, bases, *args, **kwargs)
        if bases != (eqx.Module,):  # subclasses inherit the field from `Labelled`, which keeps it
            del cls.__dataclass_fields__["_axis_labels"]


# If mypy sees this metaclass, it stops checking the arguments of every module.
class Labelled(eqx.Module, **{"metaclass": _LabelsHidden}):
    """A module that remembers the labels of its arrays, and any that `set_axes` gives it."""

    _axis_labels: _ModuleLabels = eqx.field(default=_ModuleLabels(), init=False, repr=False)

    def __check_init__(self) -> None:
        _remember(self, self._axis_labels.own, _labels_in(vars(self)))


def set_axes(module: Labelled, *axes: Labels) -> None:
    """Label a module that is being built. A set of actions has its coordinates' names last."""
    own = axes if any(labels is not None for labels in axes) else ()
    _remember(module, own, module._axis_labels.by_field)


def labelled(array: Any, axes: Axes) -> Any:
    """The array with those labels, if there are any and they fit it."""
    if all(labels is None for labels in axes) or not eqx.is_array(array) or is_traced(array):
        return array
    lengths = zip(axes, array.shape, strict=False)
    if array.ndim != len(axes) or any(x is not None and len(x) != n for x, n in lengths):
        return array  # as after a `jax.tree.map` that stacks or slices
    view = np.asarray(array).view(LabelledArray)
    view.axes = axes
    return view


def axes_of(value: object) -> Axes:
    pandas = sys.modules.get("pandas")  # whoever made such an object has imported it
    if isinstance(value, LabelledArray):
        return value.axes
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        return value.axes
    return value._axis_labels.own if isinstance(value, Labelled) else ()


def labels_of(*values: object, axis: int = -1) -> Labels:
    """Those of the first value that has any, unless they only count and a later one's say more."""
    found = [axes[axis] for axes in map(axes_of, values) if axes and axes[axis] is not None]
    if not found or not only_counts(found[0]):
        return found[0] if found else None
    others = (x for x in found if not (only_counts(x) or x.isin(found[0]).all()))
    return next(others, found[0])


def labelled_fields(module: Labelled) -> dict[str, Any]:
    """A module's fields. An array that lost its labels in a copy has them again.

    One with other numbers, as `equinox.tree_at` may put in its place, is not that array.
    """
    fields = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    for name, original in module._axis_labels.by_field.items():
        array = fields[name]
        is_bare = eqx.is_array(array) and not is_traced(array) and not axes_of(array)
        if is_bare and array.shape == original.shape and np.allclose(array, original, 1e-6, 0):
            fields[name] = labelled(array, original.axes)
    return fields


def labelled_leaves(tree: object) -> Iterator[object]:
    for part in jax.tree.leaves(tree, _is_module):
        if _is_module(part):
            yield from labelled_leaves([*labelled_fields(part).values()])
        else:
            yield part


def with_fields(module: Any, fields: Mapping[str, object], own: Axes) -> Any:
    """An unchecked copy of a module, with new values for some fields, and the labels `own`."""
    copy = object.__new__(type(module))
    for field in dataclasses.fields(module):
        object.__setattr__(copy, field.name, fields.get(field.name, getattr(module, field.name)))
    kept = {name: x for name, x in module._axis_labels.by_field.items() if name not in fields}
    _remember(copy, own, kept | _labels_in(fields))
    return copy


def matched(name: str, array: T, labels: Labels, axis: int = -1) -> T:
    """`array`, reordered along that axis so that its own labels agree with `labels`."""
    order = order_for(name, labels_of(array, axis=axis), labels)
    if order is None:
        return array
    axes = [*axes_of(array)]
    axes[axis] = axes[axis][order]
    return labelled(np.take(array, order, axis), axes)  # type: ignore[call-overload]


def matched_within(name: str, tree: T, labels: Labels) -> T:
    """The same for the last axis of every array in a module, such as an adversary's costs."""
    if labels is None:
        return tree
    if isinstance(tree, Labelled):
        old = labelled_fields(tree)
        new = {field: matched_within(name, value, labels) for field, value in old.items()}
        changed = {field: value for field, value in new.items() if value is not old[field]}
        return with_fields(tree, changed, own=()) if changed else tree
    parts, structure = jax.tree.flatten(tree, _is_module)
    ordered = [(matched_within if _is_module(x) else matched)(name, x, labels) for x in parts]
    is_same = all(new is old for new, old in zip(ordered, parts, strict=True))
    return tree if is_same else jax.tree.unflatten(structure, ordered)


def with_rows_matched(name: str, value: object) -> object:
    """A list of labelled rows, such as Series, as one labelled array. Anything else as it is."""
    if not isinstance(value, list | tuple) or (columns := labels_of(*value[:1])) is None:
        return value
    rows = [matched(name, labelled(np.array(row), axes_of(row)), columns) for row in value]
    return labelled(np.array(rows), [None, columns]) if len({*map(len, rows)}) == 1 else value


def order_for(name: str, own: Labels, wanted: Labels) -> np.ndarray | None:
    """Where in `own` each wanted label is, or None if the two are to be matched by position."""
    if own is None or wanted is None or len(own) != len(wanted) or own.equals(wanted):
        return None  # a wrong length is for the caller to report, as a wrong shape
    own_counts, wanted_counts = only_counts(own), only_counts(wanted)
    if not (own.is_unique and wanted.is_unique and own.isin(wanted).all()):
        own, wanted = _plain(own), _plain(wanted)
        if own.equals(wanted):
            return None
    if own.is_unique and wanted.is_unique and own.isin(wanted).all():
        if own_counts != wanted_counts:  # as after a reset_index of one of them
            message = f"{name} is reordered by its labels; pass .to_numpy() to keep its order"
            warnings.warn(message, UserWarning, stacklevel=4)
        return own.get_indexer(wanted)
    if own_counts or wanted_counts:
        return None
    raise ValueError(
        f"{name} is labelled {_shown(own)}, but must match {_shown(wanted)}: "
        "give both the same labels, or pass .to_numpy() to match by position"
    )


def _plain(labels: Labels) -> Labels:
    """As text, so that "TV " is "tv", and 2024 is "2024"."""
    return labels.to_flat_index().astype(str).str.strip().str.casefold()


def only_counts(labels: Labels) -> bool:
    """Whether they are pandas' 0, 1, 2, ..., R's 1, 2, 3, ..., or `read_table`'s row numbers."""
    firsts = (0, 1) if labels.name is None else (0,)
    if labels.dtype.kind not in "iu":  # a file's header is text
        return any(all(x == str(i) for i, x in enumerate(labels, first)) for first in firsts)
    counts = (np.array_equal(labels, first + np.arange(len(labels))) for first in firsts)
    return labels.name == "row" or any(counts)


def _shown(labels: Labels) -> str:
    return f"({', '.join(map(str, labels[:6]))}{', ...' * (len(labels) > 6)})"


def _remember(module: Labelled, own: Axes, by_field: Mapping[str, LabelledArray]) -> None:
    object.__setattr__(module, "_axis_labels", _ModuleLabels(own, by_field))


def _labels_in(fields: Mapping[str, object]) -> dict[str, LabelledArray]:
    return {name: x for name, x in fields.items() if isinstance(x, LabelledArray) and x.axes}


def _is_module(value: object) -> bool:
    return isinstance(value, Labelled)


@contextlib.contextmanager
def keeping_labels() -> Iterator[None]:
    """For code that is traced anew in every call, in which tree operations may keep labels."""
    token = _FRESH_TRACE.set(_trace_state())
    try:
        yield
    finally:
        _FRESH_TRACE.reset(token)


def _may_be_reused() -> bool:
    """Whether this runs inside `jit`, or another of JAX's transformations that keeps its traces."""
    with jax.core.eval_context():
        outside = _trace_state()
    state, fresh = _trace_state(), _FRESH_TRACE.get()
    return state != outside and (fresh is None or state != fresh)


def _trace_state() -> object:
    home: Any = jax.extend.core if hasattr(jax.extend.core, "get_opaque_trace_state") else jax.core
    return home.get_opaque_trace_state()
