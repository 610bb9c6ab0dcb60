"""Writes the instructions of one LLVM function, as text, on numbers that may differ by lane."""

import contextlib
import functools
import itertools
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.compiler.ir import BOOL, I32, I64, Var


class Value(NamedTuple):
    """A vector if it `varies` by lane, else a scalar. A lane is a run, except in `vectors.py`."""

    text: str
    dtype: np.dtype
    varies: bool = False


Operand = Value | float  # a Python number takes the dtype of the other operands


class Unrolling(NamedTuple):
    """How much one pass of a loop computes.

    Attributes:
        elements: The most. With 1, a pass also takes just one term of a sum.
        instructions: Fewer elements if they would take more than this.
        whole: An array of up to so many elements gets no loop, and is kept in registers.
        vector: A kernel of one lane takes so many neighbours in an array as one element.
    """

    elements: int
    instructions: float = math.inf
    whole: int = 0
    vector: int = 1


@functools.cache
def element_type(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def constant(number: float, dtype: np.dtype) -> Value:
    if dtype.kind == "f":  # LLVM reads both sizes as the bits of a double
        return Value("0x" + struct.pack(">d", float(dtype.type(number))).hex(), dtype)
    return Value(str(int(number)), dtype)


def integers(numbers: Sequence[int]) -> Value:
    """A constant vector, such as the lanes that a shuffle picks."""
    return Value("<" + ", ".join(f"i32 {number}" for number in numbers) + ">", I32, True)


class Builder:
    """An instruction that was already written, where its result is still known, is not repeated.

    Attributes:
        varying: The variables of the graph that have a value in each lane.
        mask: Inside a loop or a branch on which runs differ, the lanes that are taking it.
        keeps_subnormals: Whether the processor has no mode that takes those of float64 as zero.
        on_turn: Called where a branch or a pass of a `while` begins, and after the last pass.
        gathers: How many loads it has written whose lanes lie apart.
        entry: Instructions that come before all others.
        globals: Declarations and metadata, which stand outside the function.
    """

    def __init__(self, lanes: int, varying: set[Var], unrolling: Unrolling) -> None:
        self.lanes, self.varying, self.unrolling = lanes, varying, unrolling
        self.mask: Value | None = None
        self.keeps_subnormals, self.gathers = False, 0
        self.on_turn: Callable[[], None] = lambda: None
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.globals: dict[str, str] = {}
        self._numbers, self._label = itertools.count(), "entry"
        self._scopes: list[dict[Hashable, Value]] = [{}]

    def function(self, signature: str) -> str:
        """All that was written, as the text of a module with one function."""
        body = ["entry:", *self.entry, *self.lines, "ret void"]
        return "\n".join([f"define {signature} {{", *body, "}", *self.globals.values()])

    @contextlib.contextmanager
    def rolled(self) -> Iterator[None]:
        """Inside, loops are unrolled only as far as they must be to round alike."""
        outer, self.unrolling = self.unrolling, self.unrolling._replace(whole=0, instructions=0)
        yield
        self.unrolling = outer

    @contextlib.contextmanager
    def with_lanes(self, lanes: int) -> Iterator[None]:
        outer, self.lanes = self.lanes, lanes
        yield
        self.lanes = outer

    @contextlib.contextmanager
    def trying(self) -> Iterator[None]:
        """What is written inside is thrown away."""
        outer, self.lines = (self.lines, self._label), []
        with self._scope():
            yield
        self.lines, self._label = outer

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def type(self, dtype: np.dtype, varies: bool) -> str:
        return f"<{self.lanes} x {element_type(dtype)}>" if varies else element_type(dtype)

    def typed(self, value: Value) -> str:
        return f"{self.type(value.dtype, value.varies)} {value.text}"

    def suffix(self, dtype: np.dtype, varies: bool) -> str:
        """The type as the name of an intrinsic spells it."""
        element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else element_type(dtype)
        return f"v{self.lanes}{element}" if varies else element

    def recall(self, key: Hashable) -> Value | None:
        for scope in reversed(self._scopes):
            if (value := scope.get(key)) is not None:
                return value
        return None

    def remember(self, key: Hashable, value: Value) -> Value:
        self._scopes[-1][key] = value
        return value

    def emit(self, instruction: str) -> str:
        """Write an instruction that depends on its operands alone, and give its result's name."""
        known = self.recall(instruction)
        return (known or self.remember(instruction, Value(self.emit_anew(instruction), BOOL))).text

    def emit_anew(self, instruction: str) -> str:
        """The same for one that reads memory, which may have changed."""
        name = self.name("%v")
        self.lines.append(f"{name} = {instruction}")
        return name

    def call(self, function: str, returns: str, *arguments: tuple[str, str]) -> str:
        """The text of a call, from each argument's type and value. It declares the function."""
        types = ", ".join(kind for kind, _ in arguments)
        self.globals[function] = f"declare {returns} @{function}({types})"
        return f"call {returns} @{function}({', '.join(map(' '.join, arguments))})"

    def splat(self, value: Value) -> Value:
        if value.varies:
            return value
        if not value.text.startswith("%"):
            return Value(f"<{', '.join([self.typed(value)] * self.lanes)}>", value.dtype, True)
        vector = self.type(value.dtype, True)
        first = self.emit(f"insertelement {vector} poison, {self.typed(value)}, i32 0")
        picks = f"<{self.lanes} x i32> zeroinitializer"
        text = self.emit(f"shufflevector {vector} {first}, {vector} poison, {picks}")
        return Value(text, value.dtype, True)

    def alike(self, *operands: Operand, varies: bool = False) -> list[Value]:
        """The operands as values that all vary, or are all shared."""
        given = [x for x in operands if isinstance(x, Value)]
        values = [x if isinstance(x, Value) else constant(x, given[0].dtype) for x in operands]
        return [*map(self.splat, values)] if varies or any(x.varies for x in given) else values

    def binary(self, code: str, left: Operand, right: Operand) -> Value:
        a, b = self.alike(left, right)
        return Value(self.emit(f"{code} {self.typed(a)}, {b.text}"), a.dtype, a.varies)

    def compare(self, relation: str, left: Operand, right: Operand) -> Value:
        """`relation` is "eq", "ne", "lt", "le", "gt" or "ge". Only "ne" holds of a NaN."""
        a, b = self.alike(left, right)
        if a.dtype.kind == "f":
            code = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
            code = f"icmp {sign}{relation}"
        return self.binary(code, a, b)._replace(dtype=BOOL)

    def select(self, flag: Value, if_true: Operand, if_false: Operand) -> Value:
        a, b = self.alike(if_true, if_false, varies=flag.varies)
        text = self.emit(f"select {self.typed(flag)}, {self.typed(a)}, {self.typed(b)}")
        return Value(text, a.dtype, a.varies)

    def cast(self, code: str, value: Value, dtype: np.dtype) -> Value:
        text = self.emit(f"{code} {self.typed(value)} to {self.type(dtype, value.varies)}")
        return Value(text, dtype, value.varies)

    def intrinsic(self, name: str, *operands: Operand, flag: bool | None = None) -> Value:
        """One of LLVM's own functions. A few take a last argument of one bit, `flag`."""
        values = self.alike(*operands)
        _, dtype, varies = values[0]
        kind = self.type(dtype, varies)
        arguments = [(kind, value.text) for value in values]
        arguments += [] if flag is None else [("i1", str(int(flag)))]
        call = self.call(f"llvm.{name}.{self.suffix(dtype, varies)}", kind, *arguments)
        return Value(self.emit(call), dtype, varies)

    def both(self, flag: Value, other: Value | None) -> Value:
        """The lanes that have both flags. None stands for all lanes."""
        return flag if other is None else self.binary("and", flag, other)

    def any_lane(self, flag: Value) -> Value:
        if not flag.varies:
            return flag
        bits = self.emit(f"bitcast {self.typed(flag)} to i{self.lanes}")
        return Value(self.emit(f"icmp ne i{self.lanes} {bits}, 0"), BOOL)

    def repeat(
        self,
        count: Operand,
        step: Callable[[Value, list[Value]], list[Value]],
        totals: Sequence[Value] = (),
    ) -> list[Value]:
        """`totals = step(i, totals)` for i below `count`, which is at least 1."""
        before, body, after = self._label, self.name("repeat"), self.name("end")
        first = [constant(0, I64), *totals]
        counter, *current = (value._replace(text=self.name("%v")) for value in first)
        self._jump(f"br label %{body}", body)
        top = len(self.lines)
        with self._scope():
            last = [self.binary("add nuw nsw", counter, 1), *step(counter, current)]
            last = [
                self.alike(x, varies=like.varies)[0] for x, like in zip(last, first, strict=True)
            ]
            again = self.compare("lt", last[0], count)
        self.lines[top:top] = [
            f"{now.text} = phi {self.type(now.dtype, now.varies)} "
            f"[{a.text}, %{before}], [{b.text}, %{self._label}]"
            for now, a, b in zip([counter, *current], first, last, strict=True)
        ]
        self._jump(f"br i1 {again.text}, label %{body}, label %{after}", after)
        return last[1:]

    @contextlib.contextmanager
    def when(self, flag: Value) -> Iterator[None]:
        """What is written inside runs if any lane has `flag`, with those lanes as the mask."""
        after = self.name("end")
        with self._taken(flag, after):
            yield
        self._jump(f"br label %{after}", after)

    @contextlib.contextmanager
    def looping(self, test: Callable[[], Value]) -> Iterator[None]:
        """The same, again and again, until no lane passes the `test`."""
        head, after = self.name("test"), self.name("end")
        self._jump(f"br label %{head}", head)
        with self._scope(), self._taken(test(), after):
            yield
        self._jump(f"br label %{head}", after)
        self.on_turn()

    @contextlib.contextmanager
    def _taken(self, flag: Value, otherwise: str) -> Iterator[None]:
        outer, body = self.mask, self.name("body")
        if flag.varies:
            self.mask = flag = self.both(flag, outer)
        self._jump(f"br i1 {self.any_lane(flag).text}, label %{body}, label %{otherwise}", body)
        with self._scope():
            self.on_turn()
            yield
        self.mask = outer

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    def _jump(self, branch: str, following: str) -> None:
        self.lines += [branch, f"{following}:"]
        self._label = following
