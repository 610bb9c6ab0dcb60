"""Buffers, and the loads and stores on them.

An array that varies is stored element after element, each with all its lanes side by side. So a
position that all runs share is one vector load, and only a position that varies needs a gather.
"""

import itertools
from collections.abc import Sequence

import llvmlite.binding as llvm
import numpy as np

from jaxbandits.compiler.builder import Builder, Value, element_type, integers
from jaxbandits.compiler.elementwise import convert
from jaxbandits.compiler.indices import Affine, Term, summed
from jaxbandits.compiler.ir import BOOL, U8

ALIGNMENT = 64
REGISTER_ELEMENTS = 16  # a buffer this small goes on the stack, whence LLVM lifts it to registers
_STACK_BYTES = 2**16
_FEW_CHOICES = 8  # up to this many, reading every candidate and selecting beats a gather
_TYPE_ROOT = 0
_HAS_TYPED_POINTERS = llvm.llvm_version_info < (17,)  # a pointer's type names what it points to


def pointer_to(kind: str) -> str:
    return f"{kind}*" if _HAS_TYPED_POINTERS else "ptr"


BYTES = pointer_to("i8")


def as_stored(dtype: np.dtype) -> np.dtype:
    return U8 if dtype == BOOL else dtype


class Buffer:
    """Memory that overlaps no other buffer, which LLVM is told by an alias tag of its own.

    A buffer that existed before a loop or a branch on which runs differ is written only in the
    lanes that take it. So an update there can work in place, and the other runs keep their values.
    """

    is_registers = False

    def __init__(
        self, b: Builder, address: str, dtype: np.dtype, varies: bool = False, stride: int = 1
    ) -> None:
        """A run's elements are `stride` apart. If it `varies`, each is read with its neighbours."""
        self.dtype, self.varies, self._stride = dtype, varies, stride
        self._b, self._address, self._mask = b, address, b.mask
        self._stored = as_stored(dtype)
        self._element = element_type(self._stored)
        kind, tag = (int(b.name("")) + 1 for _ in range(2))
        b.globals["tags"] = f'!{_TYPE_ROOT} = !{{!"buffers"}}'
        b.globals[f"!{kind}"] = f'!{kind} = !{{!"buffer {kind}", !{_TYPE_ROOT}, i64 0}}'
        b.globals[f"!{tag}"] = f"!{tag} = !{{!{kind}, !{kind}, i64 0}}"
        self._access = f"align {dtype.itemsize}, !tbaa !{tag}"

    def read(self, places: Sequence[Affine]) -> list[Value]:
        """The elements at these flat positions."""
        values: list[Value] = []
        while len(values) < len(places):
            rest = places[len(values) :]
            count = self._row_length(rest)
            values += self._read_row(rest[0], count) if count > 1 else [self._read(rest[0])]
        return [convert(self._b, value, self.dtype) for value in values]

    def write(self, place: Affine, value: Value, only_if: Value | None = None) -> None:
        b, value = self._b, convert(self._b, value, self._stored)
        if b.mask is not self._mask and b.mask is not None:
            only_if = b.mask if only_if is None else b.both(only_if, b.mask)
        if _is_vector(place):
            [value] = b.alike(value, varies=True)
            pointer = self._pointer(place, b.type(self._stored, True))
            b.lines.append(f"store {b.typed(value)}, {pointer}, {self._access}")
            return
        if choices := self._choices(place):
            for flag, choice in choices:
                self.write(choice, value, b.both(flag, only_if))
            return
        if only_if is not None:
            value = b.select(only_if, value, self._read(place))
        [value] = b.alike(value, varies=self.varies)
        assert value.varies == self.varies, "a value that varies needs a buffer that does"
        kind = b.type(self._stored, self.varies)
        if _varying(place):
            b.lines.append(self._by_lane("scatter", place, value))
        else:
            b.lines.append(f"store {b.typed(value)}, {self._pointer(place, kind)}, {self._access}")

    def _read(self, place: Affine) -> Value:
        b, is_vector = self._b, _is_vector(place)
        if not is_vector and (choices := self._choices(place)):
            b.gathers += any(term.is_lane for term in place.terms)
            value = self._read(choices[0][1])
            for flag, choice in choices[1:]:
                value = b.select(flag, self._read(choice), value)
            return value
        if not is_vector and _varying(place):
            b.gathers += 1
            return Value(b.emit_anew(self._by_lane("gather", place)), self._stored, True)
        varies = self.varies or is_vector
        kind = b.type(self._stored, varies)
        load = f"load {kind}, {self._pointer(place, kind)}, {self._access}"
        return Value(b.emit_anew(load), self._stored, varies)

    def _choices(self, place: Affine) -> list[tuple[Value, Affine]]:
        """If the lanes choose among a few places: for each of those, the lanes that do."""
        own = _varying(place)
        if len(own) != 1 or own[0].choices > _FEW_CHOICES:
            return []
        [(value, stride, count)], base = own, Affine(place.offset, _shared(place))
        return [(self._b.compare("eq", value, i), base + i * stride) for i in range(count)]

    def _row_length(self, places: Sequence[Affine]) -> int:
        """How many of the first places are neighbours in a shared table: a power of two, or 1."""
        first, count = places[0], 1
        if self.varies or not _varying(first) or self._b.unrolling.vector > 1:
            return 1
        if self._choices(first):
            return 1
        while count < min(len(places), self._b.lanes) and places[count] == first + count:
            count += 1
        return 1 << (count.bit_length() - 1)

    def _read_row(self, place: Affine, count: int) -> list[Value]:
        """Each lane loads its own `count` neighbours at once, and shuffles transpose them."""
        b, offsets = self._b, summed(self._b, _varying(place))

        def shuffle(size: int, left: str, right: str, picks: range) -> str:
            kind, mask = f"<{size} x {self._element}>", integers(picks).text
            return b.emit(
                f"shufflevector {kind} {left}, {kind} {right}, <{len(picks)} x i32> {mask}"
            )

        vectors, size, kind = [], count, f"<{count} x {self._element}>"
        for lane in range(b.lanes):
            own = b.emit(f"extractelement {b.typed(offsets)}, i32 {lane}")
            pointer = self._pointer(place, kind, f"i32 {own}")
            vectors.append(b.emit_anew(f"load {kind}, {pointer}, {self._access}"))
        while size < b.lanes:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors, size = [shuffle(size, *pair, range(2 * size)) for pair in pairs], 2 * size
        for _ in range(count.bit_length() - 1):
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            halves = itertools.product((range(0, 2 * size, 2), range(1, 2 * size, 2)), pairs)
            vectors = [shuffle(size, *pair, picks) for picks, pair in halves]
        return [Value(text, self._stored, True) for text in vectors]

    def _by_lane(self, verb: str, place: Affine, value: Value | None = None) -> str:
        """The call that gathers from, or scatters `value` to, a position that varies."""
        b, offsets = self._b, summed(self._b, _varying(place))
        if self.varies:
            offsets = b.binary("mul", offsets, self._stride)
            offsets = b.binary("add", offsets, integers(range(b.lanes)))
        base = self._pointer(place, self._element)
        pointers = b.emit(f"getelementptr {self._element}, {base}, {b.typed(offsets)}")
        vector, lanes = b.type(self._stored, True), b.splat(Value("1", BOOL)).text
        arguments = [
            (f"<{b.lanes} x {pointer_to(self._element)}>", pointers),
            ("i32", str(self._stored.itemsize)),
            (b.type(BOOL, True), lanes),
        ]
        pointee = b.suffix(self._stored, False) if _HAS_TYPED_POINTERS else ""
        name = f"llvm.masked.{verb}.{b.suffix(self._stored, True)}.v{b.lanes}p0{pointee}"
        if value is None:
            return b.call(name, vector, *arguments, (vector, "poison"))
        return b.call(name, "void", (vector, value.text), *arguments)

    def _pointer(self, place: Affine, kind: str, further: str | None = None) -> str:
        """A typed pointer to the part of `place` that all lanes share, plus `further` elements."""
        b, pointer = self._b, pointer_to(self._element)
        place = place * self._stride
        address = _recast(b, self._start(), BYTES, pointer)
        for step in b.typed(summed(b, _shared(place))), further, f"i64 {place.offset}":
            if step not in (None, "i64 0"):
                address = b.emit(f"getelementptr {self._element}, {pointer} {address}, {step}")
        return f"{pointer_to(kind)} {_recast(b, address, pointer, pointer_to(kind))}"

    def _start(self) -> str:
        return self._address


class Allocator:
    """Gives each temporary array its own memory: on the heap, unless it is small.

    Attributes:
        heap_bytes: The size of the memory at `%heap`, which the caller provides.
        constants: The tables that follow the `first_constant` addresses at `%arguments`.
    """

    def __init__(self, b: Builder, first_constant: int) -> None:
        self._b, self._first_constant = b, first_constant
        self.heap_bytes = self._stack_bytes = 0
        self.constants: list[np.ndarray] = []

    def temporary(self, size: int, dtype: np.dtype, varies: bool) -> Buffer:
        b, stride = self._b, self._b.lanes if varies else 1
        nbytes = size * stride * dtype.itemsize
        if size <= REGISTER_ELEMENTS and self._stack_bytes + nbytes <= _STACK_BYTES:
            self._stack_bytes += nbytes
            address = self._on_stack(size, dtype, varies)
        else:
            address = b.name("%m")
            b.entry.append(f"{address} = getelementptr i8, {BYTES} %heap, i64 {self.heap_bytes}")
            self.heap_bytes += nbytes + -nbytes % ALIGNMENT
        return Buffer(b, address, dtype, varies, stride)

    def constant(self, table: np.ndarray) -> Buffer:
        address = self.argument(self._first_constant + len(self.constants))
        self.constants.append(np.ascontiguousarray(table))
        return Buffer(self._b, address, table.dtype)

    def shared(self, number: int, dtype: np.dtype) -> Buffer:
        """An argument that all runs share."""
        return Buffer(self._b, self.argument(number), dtype)

    def own(self, number: int, size: int, dtype: np.dtype, group: Value) -> Buffer:
        """The part that belongs to the runs now played, of an array (groups, ..., stride)."""
        b = self._b
        skipped = b.binary("mul", group, size * b.lanes * dtype.itemsize)
        address = b.emit(f"getelementptr i8, {BYTES} {self.argument(number)}, {b.typed(skipped)}")
        return Buffer(b, address, dtype, b.lanes > 1, b.lanes)

    def argument(self, number: int) -> str:
        """The address that stands at that place in `%arguments`."""
        address, table = self._b.name("%m"), pointer_to(BYTES)
        self._b.entry += [
            f"{address}.slot = getelementptr {BYTES}, {table} %arguments, i64 {number}",
            f"{address} = load {BYTES}, {table} {address}.slot",
        ]
        return address

    def _on_stack(self, size: int, dtype: np.dtype, varies: bool) -> str:
        b, address = self._b, self._b.name("%m")
        kind = f"[{size} x {b.type(as_stored(dtype), varies)}]"
        b.entry.append(f"{address}.stack = alloca {kind}")
        b.entry.append(f"{address} = bitcast {pointer_to(kind)} {address}.stack to {BYTES}")
        return address


def _recast(b: Builder, address: str, old: str, new: str) -> str:
    return address if old == new else b.emit(f"bitcast {old} {address} to {new}")


def _varying(place: Affine) -> tuple[Term, ...]:
    return tuple(term for term in place.terms if term.value.varies)


def _is_vector(place: Affine) -> bool:
    """Whether the lanes are at neighbouring elements."""
    return [(term.is_lane, term.stride) for term in _varying(place)] == [(True, 1)]


def _shared(place: Affine) -> tuple[Term, ...]:
    return tuple(term for term in place.terms if not term.value.varies)
