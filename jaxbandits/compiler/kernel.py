"""The compiled code for a whole graph, and the arrays on which it is called."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.compiler.buffers import Allocator, Buffer
from jaxbandits.compiler.builder import Builder, Unrolling, Value
from jaxbandits.compiler.emitter import Emitter
from jaxbandits.compiler.fusion import Array, Stored
from jaxbandits.compiler.ir import Block, Op, Shape, Var
from jaxbandits.compiler.passes import varying
from jaxbandits.compiler.target import CPU, Cache, Target, uncached


class Interface(NamedTuple):
    """Which arguments and results have a value for each run.

    Each result whose number is `in_place` takes the memory of the argument with the same number.
    The two must vary, and have the same shape and dtype.
    """

    arguments: tuple[bool, ...]
    results: tuple[bool, ...]
    in_place: tuple[int, ...] = ()


class Kernel:
    """`graph` for many runs on a CPU, `lanes` at a time. Threads may call it together.

    An array that varies has the shape (groups, ..., stride), as `in_lanes` makes it. Code that
    `runs_once` is compiled sooner, and runs more slowly.

    Attributes:
        stride: The runs in a group, which are its lanes.
        heap_bytes: The working memory of one call.
    """

    def __init__(
        self,
        graph: Block,
        interface: Interface,
        target: CPU,
        lanes: int,
        runs_once: bool = False,
        cache: Cache = uncached,
    ) -> None:
        self._graph, self._interface, self._target = graph, interface, target
        text, memory = emit(graph, interface, target, lanes, runs_once)
        self.stride, self.heap_bytes = lanes, memory.heap_bytes
        self._constants = memory.constants
        self._launch = target.load(target.compiled(text, cache, lanes == 1 and not runs_once))

    def __call__(self, groups: int, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        graph, (given, returned, in_place) = self._graph, self._interface

        def shape_of(var: Var, varies: bool) -> Shape:
            return (groups, *var.shape, self.stride) if varies else var.shape

        # The machine code trusts these, so a mismatch would read or write outside an array.
        for i, (array, var, varies) in enumerate(zip(arguments, graph.params, given, strict=True)):
            shape, flags = shape_of(var, varies), array.flags
            is_usable = flags.c_contiguous and (flags.writeable or i not in in_place)
            if groups < 1 or (array.shape, array.dtype) != (shape, var.dtype) or not is_usable:
                raise ValueError(
                    f"argument {i} must be contiguous {var.dtype}{shape}, and writable if it is "
                    f"overwritten; got {array.dtype}{array.shape}"
                )
        results = [
            arguments[i] if i in in_place else self._target.empty(shape_of(var, varies), var.dtype)
            for i, (var, varies) in enumerate(zip(graph.results, returned, strict=True))
        ]
        self._launch([*arguments, *results, *self._constants], self.heap_bytes, groups)
        return results


def in_lanes(by_run: np.ndarray, stride: int) -> np.ndarray:
    """From (runs, ...) to a new array (groups, ..., stride). Spare places repeat the last run."""
    groups, shape = -(-len(by_run) // stride), by_run.shape[1:]
    if spare := groups * stride - len(by_run):
        by_run = np.concatenate([by_run, np.repeat(by_run[-1:], spare, axis=0)])
    array = Target.host().empty((groups, *shape, stride), by_run.dtype)
    np.moveaxis(array, -1, 1)[...] = by_run.reshape(groups, stride, *shape)
    return array


def by_run(array: np.ndarray, runs: int) -> np.ndarray:
    """The reverse of `in_lanes`."""
    groups, *shape, stride = array.shape
    by_lane = array.reshape(groups, math.prod(shape), stride).swapaxes(1, 2)
    return by_lane.copy().reshape(groups * stride, *shape)[:runs]


def emit(
    graph: Block, interface: Interface, target: Target, lanes: int, runs_once: bool = False
) -> tuple[str, Allocator]:
    """The LLVM text of a kernel, and the record of the memory that it needs."""
    # With one lane, runs differ only in their addresses.
    in_vectors = varying(graph, interface.arguments) if lanes > 1 else set()
    unrolling = target.unrolling if lanes == 1 else target.unrolling._replace(vector=1)
    b = Builder(lanes, in_vectors, Unrolling(1) if runs_once else unrolling)
    memory = target.memory(b, len(graph.params) + len(graph.results))
    own = {var for var, varies in zip(graph.params, interface.arguments, strict=True) if varies}
    once, each_group = _split(graph, own)
    literals: dict[Var, Array] = {}
    shared: dict[Var, Array] = {}

    def buffer(number: int, var: Var, group: Value | None) -> Buffer:
        if group is None:
            return Buffer(b, memory.argument(number), var.dtype)
        return memory.own(number, var.size, var.dtype, group)

    def shared_work() -> None:
        known: dict[Var, Array] = {
            var: Stored(b, var.shape, memory.shared(i, var.dtype))
            for i, var in enumerate(graph.params)
            if var not in own
        }
        arrays = Emitter(b, memory, literals, once, known).results(once.results)
        shared.update(zip(once.results, arrays, strict=True))

    def group_work(group: Value) -> None:
        given = {var: buffer(i, var, group) for i, var in enumerate(graph.params) if var in own}
        reused = {i: given[graph.params[i]] for i in interface.in_place}
        results = [
            reused.get(i) or buffer(len(graph.params) + i, var, group if varies else None)
            for i, (var, varies) in enumerate(zip(graph.results, interface.results, strict=True))
        ]
        known = shared | {var: Stored(b, var.shape, held) for var, held in given.items()}
        Emitter(b, memory, literals, each_group, known, [*reused.values()]).assign(results)

    return target.entry_point(b, memory, shared_work, group_work), memory


def _split(graph: Block, own: set[Var]) -> tuple[Block, Block]:
    """The operations that read nothing of a run's `own`, and the others."""
    reached, once, each_group = set(own), list[Op](), list[Op]()
    for op in graph.ops:
        if reached.isdisjoint(op.reads()):
            once.append(op)
        else:
            each_group.append(op)
            reached.update(op.outputs)
    rest = Block([*own], each_group, graph.results)
    return Block([], once, rest.captured), rest
