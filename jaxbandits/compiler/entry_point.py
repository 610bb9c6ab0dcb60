"""The LLVM function for a whole graph: what all runs share, and then a loop over groups of runs."""

from typing import NamedTuple

import numpy as np

from jaxbandits.compiler.buffers import BYTES, Allocator, Buffer, pointer_to
from jaxbandits.compiler.builder import Builder, Value
from jaxbandits.compiler.emitter import Emitter, Module
from jaxbandits.compiler.ir import I64, Block, Op, Var
from jaxbandits.compiler.lazy_arrays import Array, Stored
from jaxbandits.compiler.passes import varying
from jaxbandits.compiler.target import Target

NAME = "kernel"

# XLA takes subnormal numbers as zero on a CPU, where they are slow. For each architecture: the bits
# of the control register that ask for that, and the instructions that read and write it.
_X86_FLUSH, _ARM_FLUSH = 0x8040, 1 << 24


class Interface(NamedTuple):
    """Which arguments and results have a value for each run.

    Each result whose number is `in_place` takes the memory of the argument with the same number.
    The two must vary, and have the same shape and dtype.
    """

    arguments: tuple[bool, ...]
    results: tuple[bool, ...]
    in_place: tuple[int, ...] = ()


class Function(NamedTuple):
    """`kernel(arguments, heap, groups)` is given the addresses of all arrays, `constants` last."""

    text: str
    heap_bytes: int
    constants: list[np.ndarray]


def function_of(
    graph: Block, interface: Interface, target: Target, lanes: int, runs_once: bool = False
) -> Function:
    # With one lane all code is scalar, and runs differ only in their addresses.
    in_lanes = varying(graph, interface.arguments) if lanes > 1 else set()
    b = Builder(target, lanes, in_lanes, unrolls=not runs_once)
    allocator = Allocator(b, len(graph.params) + len(graph.results))
    module = Module(b, allocator, {})
    own = {var for var, varies in zip(graph.params, interface.arguments, strict=True) if varies}
    once, each_group = _split(graph, own)

    def buffer(number: int, var: Var, group: Value | None) -> Buffer:
        address = allocator.argument(number)
        if group is not None:
            skipped = b.binary("mul", group, var.size * lanes * var.dtype.itemsize)
            address = b.emit(f"getelementptr i8, {BYTES} {address}, {b.typed(skipped)}")
        return Buffer(b, address, var.dtype, group is not None and lanes > 1)

    def play_group(group: Value, _: list[Value]) -> list[Value]:
        given = {var: buffer(i, var, group) for i, var in enumerate(graph.params) if var in own}
        reused = {i: given[graph.params[i]] for i in interface.in_place}
        results = [
            reused.get(i) or buffer(len(graph.params) + i, var, group if varies else None)
            for i, (var, varies) in enumerate(zip(graph.results, interface.results, strict=True))
        ]
        known = shared | {var: Stored(b, var.shape, memory) for var, memory in given.items()}
        Emitter(module, each_group, known, [*reused.values()]).assign(results)
        return []

    restore = _flush_subnormals(b)
    common: dict[Var, Array] = {
        var: Stored(b, var.shape, buffer(i, var, None))
        for i, var in enumerate(graph.params)
        if var not in own
    }
    shared = dict(
        zip(once.results, Emitter(module, once, common).results(once.results), strict=True)
    )
    b.repeat(Value("%groups", I64), play_group)

    head = f"define void @{NAME}({pointer_to(BYTES)} %arguments, {BYTES} %heap, i64 %groups)"
    bits = 8 * target.vector_bytes
    attributes = f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    body = ["entry:", *b.entry, *b.lines, *restore, "ret void"]
    text = "\n".join([f"{head} {attributes} {{", *body, "}", *b.globals.values()])
    return Function(text, allocator.heap_bytes, allocator.constants)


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


def _flush_subnormals(b: Builder) -> list[str]:
    """Set the processor to take them as zero, and give the instructions that set it back."""
    if b.target.triple.startswith("x86"):
        b.entry += [
            "%mode = alloca i32",
            f"%mode.at = bitcast {pointer_to('i32')} %mode to {BYTES}",
        ]
        slot, argument = f"{pointer_to('i32')} %mode", (BYTES, "%mode.at")
        apply = b.call("llvm.x86.sse.ldmxcsr", "void", argument)
        b.lines.append(b.call("llvm.x86.sse.stmxcsr", "void", argument))
        before = b.emit_anew(f"load i32, {slot}")
        b.lines += [f"store i32 {b.emit(f'or i32 {before}, {_X86_FLUSH}')}, {slot}", apply]
        return [f"store i32 {before}, {slot}", apply]
    if b.target.triple.startswith(("aarch64", "arm64")):
        before = b.emit_anew(b.call("llvm.aarch64.get.fpcr", "i64"))
        flushing = b.emit(f"or i64 {before}, {_ARM_FLUSH}")
        b.lines.append(b.call("llvm.aarch64.set.fpcr", "void", ("i64", flushing)))
        return [b.call("llvm.aarch64.set.fpcr", "void", ("i64", before))]
    return []
