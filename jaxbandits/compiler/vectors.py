"""Vectors along an array's last axis, for a kernel that plays one run at a time.

Its lanes would be idle, so they take neighbouring elements instead. Each element is computed by
the same steps as in any other kernel, and so has the same bits.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from jaxbandits.compiler.buffers import pointer_to
from jaxbandits.compiler.builder import Builder, Value
from jaxbandits.compiler.indices import Index, lane_positions, sweep
from jaxbandits.compiler.ir import Shape

Step = Callable[[list[Index], list[Value]], list[Value]]

_SHORTEST_AXIS = 3
_GATHER_INSTRUCTIONS = 12  # what a vector must save, to pay for a load of lanes that lie apart


def pays(b: Builder, shape: Shape, read: Callable[[list[Index]], object], work: int) -> bool:
    """Whether to `read` an array in vectors, if an element takes `work` instructions.

    It tries one vector, to see whether what that reads lies side by side.
    """
    if b.unrolling.vector == 1 or b.lanes > 1 or not math.prod(shape):
        return False
    if not shape or shape[-1] < _SHORTEST_AXIS:
        return False
    with b.trying(), b.with_lanes(min(shape[-1], b.unrolling.vector)):
        before = b.gathers
        read([(*[0] * (len(shape) - 1), lane_positions(b))])
        return (b.gathers - before) * _GATHER_INSTRUCTIONS <= work


def sweeps(
    b: Builder, shape: Shape, width: int, step: Step, identity: Value | None = None
) -> Iterator[list[Value]]:
    """Like `sweep`, with `width` vectors at a time: first the whole ones, and then what is left.

    It yields the totals of each part, while the builder still has that part's lanes.
    """
    whole, left = divmod(shape[-1], b.unrolling.vector)
    for first, count, lanes in (0, whole, b.unrolling.vector), (shape[-1] - left, 1, left):
        if count * lanes:
            with b.with_lanes(lanes):
                totals = b.alike(identity, varies=lanes > 1) if identity else []
                yield sweep(b, (*shape[:-1], count), width, _in_vectors(b, step, first), totals)


def _in_vectors(b: Builder, step: Step, first: int) -> Step:
    """`step`, for indices whose last position counts vectors from the element `first`."""
    start = lane_positions(b) + first if b.lanes > 1 else first
    return lambda indices, totals: step(
        [(*rest, last * b.lanes + start) for *rest, last in indices], totals
    )


def across_lanes(b: Builder, operation: str, vector: Value) -> Value:
    """The "sum", "prod", "max", "min", "and", "or" or "xor" of its lanes, in any order."""
    if not vector.varies:
        return vector
    dtype, kind = vector.dtype, vector.dtype.kind
    name = {"sum": "add", "prod": "mul"}.get(operation, operation)
    if operation in ("max", "min"):
        name = {"f": "f", "i": "s"}.get(kind, "u") + operation
    function = f"llvm.vector.reduce.{name}.{b.suffix(dtype, True)}"
    call = b.call(function, b.type(dtype, False), (b.type(dtype, True), vector.text))
    if kind != "f":
        return Value(b.emit(call), dtype)
    extreme = Value(b.emit(call.replace("call", "call nnan", 1)), dtype)
    return _guessed(b, b.select(b.any_lane(b.compare("ne", vector, vector)), math.nan, extreme))


def _guessed(b: Builder, value: Value) -> Value:
    """The same number, by way of a branch on whether it is what it was the last time.

    One run is a chain, in which each step waits for the one before. But the best arm seldom
    changes, so the processor predicts the branch, and goes on before the maximum is known.
    """
    bits, slot = b.cast("bitcast", value, np.dtype(f"u{value.dtype.itemsize}")), b.name("%last")
    kind = b.type(bits.dtype, False)
    place = f"{pointer_to(kind)} {slot}"
    b.entry += [f"{slot} = alloca {kind}", f"store volatile {kind} 0, {place}"]

    def last() -> Value:  # volatile, or LLVM would see that the branch changes nothing
        return Value(b.emit_anew(f"load volatile {kind}, {place}"), bits.dtype)

    with b.when(b.compare("ne", bits, last())):
        b.lines.append(f"store volatile {b.typed(bits)}, {place}")
    return b.cast("bitcast", last(), value.dtype)
