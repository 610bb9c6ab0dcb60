"""An NVIDIA GPU as a target: one run in each thread, and where its numbers lie."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from jaxbandits.compiler.buffers import BYTES, REGISTER_ELEMENTS, Allocator, Buffer
from jaxbandits.compiler.builder import Builder, Unrolling, Value, constant, element_type
from jaxbandits.compiler.elementwise import convert
from jaxbandits.compiler.indices import Affine, summed
from jaxbandits.compiler.ir import I32, I64, U32
from jaxbandits.compiler.target import Target

WARP = 32  # threads that take each step together
_MOST_VALUES = 192  # a launch has room for 512 parameters, and the rest are for addresses


@dataclass(frozen=True)
class GPU(Target):
    """A driver compiles this PTX for any chip from Pascal on, if it is of CUDA 9 or later."""

    triple: str = "nvptx64-nvidia-cuda"
    chip: str = "sm_60"
    features: str = "+ptx60"
    stride: int = WARP

    @property
    def unrolling(self) -> Unrolling:
        """Many threads hide each other's waits, so a pass can be short."""
        return Unrolling(elements=8, instructions=100, whole=REGISTER_ELEMENTS)

    def memory(self, b: Builder, first_constant: int) -> "ThreadMemory":
        return ThreadMemory(b, first_constant, self.stride)

    def entry_point(
        self,
        b: Builder,
        memory: Allocator,
        shared_work: Callable[[], None],
        group_work: Callable[[Value], None],
    ) -> str:
        assert isinstance(memory, ThreadMemory)
        block, width, place = (
            Value(b.emit(b.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", "i32")), U32)
            for name in ("ctaid", "ntid", "tid")
        )
        thread = b.binary("add", b.binary("mul", block, width), place)
        memory.follow(thread)
        b.keeps_subnormals = True
        shared_work()
        group_work(thread)
        fixed = f"{BYTES} %heap", "i64 %heap_bytes", "i32 %zero"
        parameters = ", ".join([*fixed, *memory.parameters.values()])
        return b.function(
            f"ptx_kernel void @kernel({parameters}) nounwind "
            '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
        )

    def _written(self, module: llvm.ModuleRef, machine: llvm.TargetMachine) -> bytes:
        return machine.emit_assembly(module).encode()


class Parameter(NamedTuple):
    """The address of the array with that `number`, or else one `element` of it."""

    number: int
    element: int | None = None


class ThreadMemory(Allocator):
    """Small arrays are registers, and the others lie on the heap, laid out as the state is.

    Attributes:
        parameters: Those of the kernel, after the first three, each with its declaration.
        heap_bytes: For each group of threads.
    """

    def __init__(self, b: Builder, first_constant: int, stride: int) -> None:
        super().__init__(b, first_constant)
        self._stride, self._values = stride, 0
        self.parameters: dict[Parameter, str] = {}

    def follow(self, thread: Value) -> None:
        """Have addresses worked out where they are used, from a number that seems to change.

        Otherwise all are worked out before the loop, and take more registers than the state does.
        """
        b, kept = self._b, self.temporary(1, U32, False)

        def disguise() -> None:
            [before] = kept.read([Affine(0)])
            kept.write(
                Affine(0), b.remember("thread", b.binary("xor", before, Value("%zero", U32)))
            )

        kept.write(Affine(0), b.remember("thread", thread))
        b.on_turn = disguise

    def temporary(self, size: int, dtype: np.dtype, varies: bool) -> Buffer:
        b = self._b
        if size <= max(b.unrolling.whole, 1):
            return _Registers(b, self._on_stack(size, dtype, False), dtype, size)
        first = self.heap_bytes
        self.heap_bytes += size * self._stride * dtype.itemsize
        return _Interleaved(b, "%heap", dtype, self._stride, Value("%heap_bytes", I64), first)

    def own(self, number: int, size: int, dtype: np.dtype, group: Value) -> Buffer:
        group_bytes = constant(size * self._stride * dtype.itemsize, I64)
        return _Interleaved(self._b, self.argument(number), dtype, self._stride, group_bytes)

    def argument(self, number: int) -> str:
        return self._declared(Parameter(number), f"{BYTES} align 16")  # so that loads are merged

    def shared(self, number: int, dtype: np.dtype) -> Buffer:
        return _Shared(self._b, self, number, dtype)

    def element(self, number: int, position: int, dtype: np.dtype) -> Value | None:
        """As a parameter, if there is room for it."""
        parameter = Parameter(number, position)
        if parameter not in self.parameters:
            if self._values == _MOST_VALUES:
                return None
            self._values += 1
        return Value(self._declared(parameter, element_type(dtype)), dtype)

    def _declared(self, parameter: Parameter, kind: str) -> str:
        name = f"%argument.{parameter.number}.{parameter.element}"
        self.parameters[parameter] = f"{kind} {name}"
        return name


class _Interleaved(Buffer):
    """In the device's memory, so that neighbouring threads touch neighbouring addresses."""

    def __init__(
        self,
        b: Builder,
        address: str,
        dtype: np.dtype,
        stride: int,
        group_bytes: Value,
        first_byte: int = 0,
    ) -> None:
        super().__init__(b, address, dtype, stride=stride)
        self._group_bytes, self._first_byte = group_bytes, first_byte

    def _start(self) -> str:
        b, address, thread = self._b, self._address, self._b.recall("thread")
        assert thread is not None
        group, place = (
            convert(b, b.binary(x, thread, self._stride), I64) for x in ("udiv", "urem")
        )
        steps = (
            b.binary("mul", group, self._group_bytes),
            b.binary("mul", place, self.dtype.itemsize),
        )
        for step in b.binary("add", *steps), constant(self._first_byte, I64):
            address = b.emit(f"getelementptr i8, {BYTES} {address}, {b.typed(step)}")
        return address


class _Registers(Buffer):
    """A register has no address, so a position that is computed selects among all of them."""

    is_registers = True

    def __init__(self, b: Builder, address: str, dtype: np.dtype, size: int) -> None:
        super().__init__(b, address, dtype)
        self._size = size

    def _choices(self, place: Affine) -> list[tuple[Value, Affine]]:
        if not place.terms:
            return []
        b, reached = self._b, {place.offset}
        for _, stride, count in place.terms:
            reached = {start + i * stride for start in reached for i in range(count)}
        further = convert(b, summed(b, place.terms), I32)
        inside = sorted(reached & {*range(self._size)})
        return [(b.compare("eq", further, at - place.offset), Affine(at)) for at in inside]


class _Shared(Buffer):
    """An element at a known position is passed as a parameter, which costs no load or register."""

    def __init__(self, b: Builder, memory: ThreadMemory, number: int, dtype: np.dtype) -> None:
        super().__init__(b, "", dtype)
        self._memory, self._number = memory, number

    def _start(self) -> str:
        return self._memory.argument(self._number)

    def _read(self, place: Affine) -> Value:
        passed = not place.terms and self._memory.element(self._number, place.offset, self._stored)
        return passed or super()._read(place)
