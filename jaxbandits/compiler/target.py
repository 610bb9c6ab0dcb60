"""What the compiler asks of a processor, a CPU's answers, and the calls to LLVM."""

import abc
import ctypes
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from jaxbandits.compiler.buffers import ALIGNMENT, BYTES, Allocator, pointer_to
from jaxbandits.compiler.builder import Builder, Unrolling, Value
from jaxbandits.compiler.ir import I64, Shape

# It is given all arrays, the bytes of working memory that it needs, and the number of groups.
Launch = Callable[[Sequence[np.ndarray], int, int], None]
# It is given all that decides some machine code, and a function that would compile it.
Cache = Callable[[str, Callable[[], bytes]], bytes]

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
# XLA takes subnormal numbers as zero on a CPU, where they are slow. For each architecture: the bits
# of the control register that ask for that.
_X86_FLUSH, _ARM_FLUSH = 0x8040, 1 << 24


def uncached(source: str, compile_it: Callable[[], bytes]) -> bytes:
    return compile_it()


@dataclass(frozen=True)
class Target(abc.ABC):
    """A processor, which decides the unrolling, the memory layout and the entry point.

    Its fields are LLVM's: a triple such as "x86_64-linux-gnu", a chip such as "haswell", and
    features such as "+avx2".
    """

    triple: str
    chip: str
    features: str

    @staticmethod
    @functools.cache
    def host() -> "CPU":
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM 15 cannot list them on Apple's ARM; the CPU's name implies them
            features = ""
        return CPU(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

    @property
    @abc.abstractmethod
    def unrolling(self) -> Unrolling: ...

    def memory(self, b: Builder, first_constant: int) -> Allocator:
        """It says where the arguments and the temporary arrays lie."""
        return Allocator(b, first_constant)

    @abc.abstractmethod
    def entry_point(
        self,
        b: Builder,
        memory: Allocator,
        shared_work: Callable[[], None],
        group_work: Callable[[Value], None],
    ) -> str:
        """The text of a function that does what all runs share, and then the work of each group."""

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.chip, self.features, opt=2, jit=True)

    def compiled(self, text: str, cache: Cache = uncached, is_thorough: bool = False) -> bytes:
        """An object file or, for a GPU, PTX. If it `is_thorough`, LLVM's usual passes run."""

        def compile_it() -> bytes:
            machine, module = self.machine(), llvm.parse_assembly(text, llvm.create_context())
            module.triple, module.data_layout = self.triple, str(machine.target_data)
            module.verify()  # LLVM would abort the process on what this raises for
            _run_passes(module, machine, is_thorough)
            return self._written(module, machine)

        versions = llvmlite.__version__, llvm.llvm_version_info
        return cache(f"{self} {versions} {is_thorough}\n{text}", compile_it)

    def _written(self, module: llvm.ModuleRef, machine: llvm.TargetMachine) -> bytes:
        return machine.emit_object(module)


class CPU(Target):
    """It plays one group after another, with a run in each lane of its vector registers."""

    @property
    def lanes(self) -> int:
        """The 32-bit numbers in a vector register. Random bits and indices are that wide."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4

    @property
    def unrolling(self) -> Unrolling:
        registers = 16 if self.triple.startswith("x86") and self.lanes < 16 else 32
        return Unrolling(elements=registers // 4, vector=self.lanes)

    def empty(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        """A new array. It starts on a cache line, so that no vector straddles two."""
        room = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, room, -room.ctypes.data % ALIGNMENT)

    def entry_point(
        self,
        b: Builder,
        memory: Allocator,
        shared_work: Callable[[], None],
        group_work: Callable[[Value], None],
    ) -> str:
        def step(group: Value, totals: list[Value]) -> list[Value]:
            group_work(group)
            return totals

        restore = self._flush_subnormals(b)
        shared_work()
        b.repeat(Value("%groups", I64), step)
        b.lines += restore
        bits = 32 * self.lanes
        return b.function(
            f"void @kernel({pointer_to(BYTES)} %arguments, {BYTES} %heap, i64 %groups) "
            f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        )

    def load(self, object_file: bytes) -> Launch:
        module = llvm.parse_assembly("", llvm.create_context())
        engine = llvm.create_mcjit_compiler(module, self.machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
        entry = _SIGNATURE(engine.get_function_address("kernel"))  # it releases the GIL

        def launch(arrays: Sequence[np.ndarray], heap_bytes: int, groups: int) -> None:
            heap = self.empty((heap_bytes,), np.dtype(np.uint8))
            addresses = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
            entry(addresses, heap.ctypes.data, groups)

        # Left to the garbage collector, a module's context may be freed before its engine, and
        # LLVM then crashes. The finalizer holds the engine, and so the context, until it is closed.
        weakref.finalize(launch, lambda module: engine.close(), module).atexit = False
        return launch

    def _flush_subnormals(self, b: Builder) -> list[str]:
        """Set the processor to take them as zero, and give the instructions that set it back."""
        if self.triple.startswith("x86"):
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
        if self.triple.startswith(("aarch64", "arm64")):
            before = b.emit_anew(b.call("llvm.aarch64.get.fpcr", "i64"))
            flushing = b.emit(f"or i64 {before}, {_ARM_FLUSH}")
            b.lines.append(b.call("llvm.aarch64.set.fpcr", "void", ("i64", flushing)))
            return [b.call("llvm.aarch64.set.fpcr", "void", ("i64", before))]
        return []


def _run_passes(module: llvm.ModuleRef, machine: llvm.TargetMachine, is_thorough: bool) -> None:
    """With many runs in its vectors, code needs only its small arrays lifted into registers.

    LLVM's usual passes would make it no faster. A single run waits on each step, and does gain.
    """
    if not is_thorough and hasattr(llvm, "create_module_pass_manager"):  # llvmlite 0.44
        passes = llvm.create_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module)
        return
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_interleaving = False
    options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    if is_thorough:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
    passes.run(module, builder)
