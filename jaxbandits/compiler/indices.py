"""Positions in arrays, kept as sums of terms so that addresses are cheap and can be compared."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxbandits.compiler.builder import Builder, Value, constant, integers
from jaxbandits.compiler.elementwise import convert, extreme
from jaxbandits.compiler.ir import I32, I64, U64, Shape


class Term(NamedTuple):
    """`stride` times a value in range(`choices`), which is an int32 if it varies, else an int64."""

    value: Value
    stride: int
    choices: int

    @property
    def is_lane(self) -> bool:
        """Whether the value is each lane's own number."""
        return self.value.text.startswith("<")


@dataclass(frozen=True, slots=True)
class Affine:
    """A whole number plus terms that are known only when the code runs."""

    offset: int
    terms: tuple[Term, ...] = ()

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, Affine):
            return Affine(self.offset + other.offset, self.terms + other.terms)
        return Affine(self.offset + other, self.terms)

    def __mul__(self, factor: int) -> "Affine":
        terms = tuple(Term(value, stride * factor, count) for value, stride, count in self.terms)
        return Affine(self.offset * factor, terms)

    __radd__ = __add__


Position = Affine | int
Index = tuple[Position, ...]


def lane_positions(b: Builder) -> Affine:
    return Affine(0, (Term(integers(range(b.lanes)), 1, b.lanes),))


def varies(position: Position) -> bool:
    return isinstance(position, Affine) and any(term.value.varies for term in position.terms)


def flattened(shape: Shape, index: Index) -> Affine:
    total = Affine(0)
    for size, position in zip(shape, index, strict=True):
        total = total * size + position
    return total


def summed(b: Builder, terms: Sequence[Term], offset: int = 0) -> Value:
    dtype = I32 if any(term.value.varies for term in terms) else I64
    total = constant(offset, dtype)
    for value, stride, _ in terms:
        part = convert(b, value, dtype)
        part = part if stride == 1 else b.binary("mul nsw", part, stride)
        total = part if total.text == "0" else b.binary("add nsw", total, part)
    return total


def value_of(b: Builder, position: Position) -> Value:
    whole = Affine(0) + position
    return summed(b, whole.terms, whole.offset)


def clamped(b: Builder, start: Value, largest: int) -> tuple[Position, Value]:
    """`start` moved into 0..`largest`, and whether it was there already.

    Every position that a program computes passes through here, so none can leave its array.
    """
    if start.dtype.itemsize < 4 or start.dtype.kind == "u":
        start = convert(b, start, U64 if start.dtype.kind == "u" else I32)
    inside = extreme("gt", b, start, constant(0, start.dtype))
    inside = extreme("lt", b, inside, constant(largest, start.dtype))
    fits = b.compare("eq", inside, start)
    if largest == 0 or start.text.lstrip("-").isdigit():
        return largest and min(max(int(start.text), 0), largest), fits
    value = convert(b, inside, I32 if start.varies else I64)
    return Affine(0, (Term(value, 1, largest + 1),)), fits


def sweep(
    b: Builder,
    shape: Shape,
    width: int,
    step: Callable[[list[Index], list[Value]], list[Value]],
    totals: Sequence[Value] = (),
    prefix: Index = (),
) -> list[Value]:
    """Loop over an array in order: `totals = step(indices, totals)`, up to `width` at a time."""
    size, totals = math.prod(shape), list(totals)

    def rows(first: Position, count: int, totals: list[Value]) -> list[Value]:
        rest = list(itertools.product(*map(range, shape[1:])))
        return step([(*prefix, first + i, *index) for i in range(count) for index in rest], totals)

    if size == 0:
        return totals
    if size <= width:
        return rows(0, shape[0], totals) if shape else step([prefix], totals)
    if shape[0] == 1:
        return sweep(b, shape[1:], width, step, totals, (*prefix, 0))

    most = max(width * shape[0] // size, 1)  # rows in a pass; a divisor leaves none over
    together = next((n for n in range(most, (most - 1) // 2, -1) if shape[0] % n == 0), most)
    passes, left = divmod(shape[0], together)

    def one_pass(first: Position, totals: list[Value]) -> list[Value]:
        if size // shape[0] <= width:
            return rows(first, together, totals)
        return sweep(b, shape[1:], width, step, totals, (*prefix, first))

    def counted_pass(counter: Value, totals: list[Value]) -> list[Value]:
        return one_pass(Affine(0, (Term(counter, together, passes),)), totals)

    if size <= b.unrolling.whole:
        for number in range(passes):
            totals = one_pass(number * together, totals)
    else:
        totals = b.repeat(passes, counted_pass, totals)
    return rows(passes * together, left, totals) if left else totals
