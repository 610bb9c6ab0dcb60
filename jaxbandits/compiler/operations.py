"""The core's operations that write no memory: each makes a rule for the elements of its output."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from jax import lax

from jaxbandits.compiler import elementwise, vectors
from jaxbandits.compiler.builder import Builder, Value, constant
from jaxbandits.compiler.elementwise import accumulate, convert, extreme_of, multiply
from jaxbandits.compiler.fusion import Array, Stored, instructions_of, pass_width
from jaxbandits.compiler.indices import Index, Position, clamped, sweep, value_of, varies
from jaxbandits.compiler.ir import BOOL, F64, Op, Shape

_CHAINS = 4  # running totals of one long reduction, so that an addition need not wait for the last
_SHORT_REDUCTION = 8
_TERMS_IN_A_PASS = 8
_LONG_SUM = 1024  # past this many terms, a sum is in float64 and keeps what rounding takes


def pointwise(b: Builder, op: Op, *inputs: Array) -> Array:
    """An input may be one number, or have an axis of length 1, and is then broadcast."""

    def rule(indices: list[Index]) -> list[Value]:
        columns = [x.read([_broadcast(x.shape, index) for index in indices]) for x in inputs]
        return elementwise.evaluate(b, op, list(zip(*columns, strict=True)))

    return Array(b, op.outputs[0].shape, rule, inputs, elementwise.instructions(op), True)


def _broadcast(shape: Shape, index: Iterable[Position]) -> Index:
    return tuple(0 if size == 1 else at for size, at in zip(shape, index, strict=False))


def _view(b: Builder, op: Op, x: Array, source: Callable[[Index], Iterable[Position]]) -> Array:
    def rule(indices: list[Index]) -> list[Value]:
        return x.read([tuple(source(index)) for index in indices])

    return Array(b, op.outputs[0].shape, rule, [x])


def _broadcast_in_dim(b: Builder, op: Op, x: Array) -> Array:
    axes = op.params["broadcast_dimensions"]
    return _view(b, op, x, lambda index: _broadcast(x.shape, (index[axis] for axis in axes)))


def regroups(op: Op) -> bool:
    """Whether a reshape does more than add or drop axes of length 1."""
    before, after = ([n for n in x.shape if n != 1] for x in (op.inputs[0], op.outputs[0]))
    return before != after


def _reshape(b: Builder, op: Op, x: Array) -> Array:
    shape = op.outputs[0].shape
    if isinstance(x, Stored) and x.size > 1:
        return Stored(b, shape, x.buffer)

    def source(index: Index) -> Iterable[Position]:
        positions = (at for at, size in zip(index, shape, strict=True) if size != 1)
        return (0 if size == 1 else next(positions) for size in x.shape)

    return _view(b, op, x, source)


def _transpose(b: Builder, op: Op, x: Array) -> Array:
    axes = np.argsort(op.params["permutation"])
    return _view(b, op, x, lambda index: (index[axis] for axis in axes))


def _strided(
    b: Builder, op: Op, x: Array, starts: Sequence[Position], steps: Sequence[int] | None = None
) -> Array:
    axes = list(zip(starts, map(int, steps or [1] * len(starts)), strict=True))
    return _view(b, op, x, lambda at: (a + i * s for i, (a, s) in zip(at, axes, strict=True)))


def _slice(b: Builder, op: Op, x: Array) -> Array:
    return _strided(b, op, x, [*map(int, op.params["start_indices"])], op.params["strides"])


def _reverse(b: Builder, op: Op, x: Array) -> Array:
    steps = [-1 if axis in op.params["dimensions"] else 1 for axis in range(len(x.shape))]
    starts = [0 if step > 0 else size - 1 for step, size in zip(steps, x.shape, strict=True)]
    return _strided(b, op, x, starts, steps)


def window_start(b: Builder, starts: Sequence[Array], whole: Shape, window: Shape) -> Index:
    """Where a dynamic slice begins: moved back, as JAX does, until it fits."""
    axes = zip(starts, whole, window, strict=True)
    return tuple(clamped(b, start.item(), size - part)[0] for start, size, part in axes)


def _dynamic_slice(b: Builder, op: Op, x: Array, *starts: Array) -> Array:
    sliced = _strided(b, op, x, window_start(b, starts, x.shape, op.outputs[0].shape))
    sliced.is_view &= not any(start.item().varies for start in starts)  # a gather is not free
    return sliced


def _iota(b: Builder, op: Op) -> Array:
    [output], axis = op.outputs, op.params["dimension"]

    def rule(indices: list[Index]) -> list[Value]:
        return [convert(b, value_of(b, index[axis]), output.dtype) for index in indices]

    return Array(b, output.shape, rule)


def locate(
    b: Builder,
    whole: Shape,
    window: Shape,
    starts: Array,
    batch: Index,
    axes: Sequence[Sequence[int]],
) -> tuple[list[Position], Value]:
    """Where one window of a gather or a scatter begins, and whether it fitted without being moved.

    `axes` are those that `starts` indexes, the array's batch axes, and their matches in `starts`.
    """
    indexed, batch_axes, matching = axes
    corner: list[Position] = [0] * len(whole)
    for axis, other in zip(batch_axes, matching, strict=True):
        corner[axis] = batch[other]
    fits = constant(True, BOOL)
    for column, axis in enumerate(indexed):
        corner[axis], inside = clamped(b, starts.item((*batch, column)), whole[axis] - window[axis])
        fits = b.binary("and", fits, inside)
    return corner, fits


def _gather(b: Builder, op: Op, x: Array, starts: Array) -> Array:
    [output], numbers, window = op.outputs, op.params["dimension_numbers"], op.params["slice_sizes"]
    axes = (
        numbers.start_index_map,
        numbers.operand_batching_dims,
        numbers.start_indices_batching_dims,
    )
    kept = other_axes(x.shape, *numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    batch_axes = other_axes(output.shape, *numbers.offset_dims)

    def rule(indices: list[Index]) -> list[Value]:
        sources, flags = [], []
        for index in indices:
            batch = tuple(index[axis] for axis in batch_axes)
            source, fits = locate(b, x.shape, window, starts, batch, axes)
            for axis, own in zip(kept, numbers.offset_dims, strict=True):
                source[axis] += index[own]
            sources.append(tuple(source))
            flags.append(fits)
        values = x.read(sources)
        if op.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
            return values
        fill = constant(op.params["fill_value"] or 0, output.dtype)
        return [b.select(fits, value, fill) for fits, value in zip(flags, values, strict=True)]

    return Array(b, output.shape, rule, [x, starts], 4)


def other_axes(shape: Shape, *axes: int) -> list[int]:
    return [axis for axis in range(len(shape)) if axis not in axes]


def _placed(axes: Sequence[int], index: Index) -> Index:
    """`index`, whose positions lie along `axes`, in the array's own order of axes."""
    return tuple(index[i] for i in sorted(range(len(axes)), key=axes.__getitem__))


def _reduction(
    b: Builder,
    op: Op,
    sources: Sequence[Array],
    extent: Shape,
    terms: Callable[[list[Index]], list[Value]],
    join: Callable[[Builder, list[Value]], Value],
    identity: float,
) -> Array:
    """`terms` is given indices of the output, each followed by a position within `extent`.

    One loop serves all the elements that are read together, with their totals in registers. A
    product of matrices thus loads each operand once for several multiplications.
    """
    [output], count = op.outputs, math.prod(extent)
    is_float_sum = output.dtype.kind == "f" and join is _sum
    is_careful = is_float_sum and count > _LONG_SUM
    dtype, compensates = F64 if is_careful else output.dtype, is_careful and output.dtype == F64
    has_any_order = op.name != "dot_general" and (
        output.dtype.kind != "f" or op.name in ("reduce_max", "reduce_min")
    )
    most, start = pass_width(b, sources, _TERMS_IN_A_PASS), constant(identity, dtype)

    def in_loop(indices: list[Index]) -> list[Value]:
        # How the terms are grouped must not depend on how many elements are read together.
        is_short = count <= _SHORT_REDUCTION and count * len(indices) <= 2 * most
        width = count if is_short else max(1, min(most // len(indices), _SHORT_REDUCTION))
        width = 1 if compensates and output.size > 1 else width
        has_chains = join is _sum and count > _SHORT_REDUCTION and output.size == 1
        chains = min(width, _CHAINS) if has_chains else 1
        chains = 2 if compensates else chains  # the totals, and then what each has lost

        def step(positions: list[Index], totals: list[Value]) -> list[Value]:
            values = terms([index + position for position in positions for index in indices])
            values = [convert(b, value, dtype) for value in values]
            if compensates:
                return _compensated(b, totals, values)
            return [join(b, [total, *values[i :: len(totals)]]) for i, total in enumerate(totals)]

        differs = output in b.varying or any(varies(at) for index in indices for at in index)
        first = b.alike(start, varies=differs) * (chains * len(indices))
        totals = sweep(b, extent, width, step, first)
        joined = (join(b, totals[i :: len(indices)]) for i in range(len(indices)))
        return [convert(b, total, output.dtype) for total in joined]

    def in_vectors(index: Index) -> Value:
        def step(positions: list[Index], totals: list[Value]) -> list[Value]:
            values = terms([index + position for position in positions])
            values = b.alike(*values, varies=b.lanes > 1)
            return [join(b, values if totals == b.alike(start, varies=True) else totals + values)]

        parts, name = vectors.sweeps(b, extent, most, step, start), op.name.removeprefix("reduce_")
        return join(b, [vectors.across_lanes(b, name, total) for [total] in parts])

    def rule(indices: list[Index]) -> list[Value]:
        def read(positions: list[Index]) -> list[Value]:
            return terms([indices[0] + position for position in positions])

        is_across = has_any_order and vectors.pays(b, extent, read, instructions_of(sources))
        values = [*map(in_vectors, indices)] if is_across else in_loop(indices)
        if has_any_order and output.dtype.kind == "f":  # the order must not choose a zero's sign
            return [b.binary("fadd", value, 0) for value in values]
        return values

    return Array(b, output.shape, rule, sources, 2 * min(count, _SHORT_REDUCTION) + 1)


def _compensated(b: Builder, totals: list[Value], terms: list[Value]) -> list[Value]:
    """Kahan's summation. The second half of `totals` is what rounding has taken from the first."""
    count, sums, losses = len(totals) // 2, [], []
    for i, total in enumerate(totals[:count]):
        part = _sum(b, [totals[count + i], *terms[i::count]])
        sums.append(new := b.binary("fadd", total, part))
        lost = b.binary("fsub", part, b.binary("fsub", new, total))
        losses.append(b.select(b.compare("lt", b.intrinsic("fabs", new), math.inf), lost, 0))
    return sums + losses


def _in_turn(pair: Callable[[Builder, Value, Value], Value]) -> Callable[..., Value]:
    return lambda b, values: functools.reduce(lambda total, x: pair(b, x, total), values)


def _bitwise(code: str) -> Callable[..., Value]:
    """In a tree, since each comparison of a chain would wait for the mask of the one before."""

    def join(b: Builder, values: list[Value]) -> Value:
        half = len(values) // 2
        return b.binary(code, join(b, values[:half]), join(b, values[half:])) if half else values[0]

    return join


_sum = _in_turn(accumulate)


def _reduce(b: Builder, op: Op, x: Array) -> Array:
    axes, dtype = op.params["axes"], op.outputs[0].dtype
    order = [*other_axes(x.shape, *axes), *axes]
    least, greatest = (0, 1) if dtype == BOOL else (-math.inf, math.inf)
    if dtype.kind in "iu":
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    joins: dict[str, tuple[Callable[..., Value], float]] = {
        "reduce_sum": (_sum, 0),
        "reduce_prod": (_in_turn(multiply), 1),
        "reduce_max": (functools.partial(extreme_of, "gt"), least),
        "reduce_min": (functools.partial(extreme_of, "lt"), greatest),
        "reduce_and": (_bitwise("and"), 1 if dtype == BOOL else -1),
        "reduce_or": (_bitwise("or"), 0),
        "reduce_xor": (_bitwise("xor"), 0),
    }

    def terms(indices: list[Index]) -> list[Value]:
        return x.read([_placed(order, index) for index in indices])

    return _reduction(b, op, [x], tuple(x.shape[axis] for axis in axes), terms, *joins[op.name])


def _dot(b: Builder, op: Op, left: Array, right: Array) -> Array:
    (left_summed, right_summed), (left_batch, right_batch) = op.params["dimension_numbers"]
    left_free = other_axes(left.shape, *left_summed, *left_batch)
    right_free = other_axes(right.shape, *right_summed, *right_batch)
    left_order = [*left_batch, *left_free, *left_summed]
    right_order = [*right_batch, *right_free, *right_summed]
    batch, middle, end = np.cumsum([len(left_batch), len(left_free), len(right_free)])

    def terms(indices: list[Index]) -> list[Value]:
        xs = left.read([_placed(left_order, i[:middle] + i[end:]) for i in indices])
        ys = right.read([_placed(right_order, i[:batch] + i[middle:]) for i in indices])
        xs, ys = ([convert(b, x, op.outputs[0].dtype) for x in side] for side in (xs, ys))
        return [multiply(b, x, y) for x, y in zip(xs, ys, strict=True)]

    extent = tuple(left.shape[axis] for axis in left_summed)
    return _reduction(b, op, [left, right], extent, terms, _sum, 0)


RULES: dict[str, Callable[..., Array]] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "rev": _reverse,
    "dynamic_slice": _dynamic_slice,
    "iota": _iota,
    "gather": _gather,
    "dot_general": _dot,
    **{f"reduce_{name}": _reduce for name in ("sum", "prod", "max", "min", "and", "or", "xor")},
    **dict.fromkeys(elementwise.ELEMENTWISE, pointwise),
}
