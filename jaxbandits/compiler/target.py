"""A processor to compile for, and the calls to LLVM."""

import functools
import weakref
from typing import NamedTuple

import llvmlite.binding as llvm

# Before LLVM 17 a pointer's type names what it points to.
HAS_TYPED_POINTERS = llvm.llvm_version_info < (17,)


class Target(NamedTuple):
    """In LLVM's words: a triple such as "x86_64-linux-gnu", a CPU, and features such as "+avx2"."""

    triple: str
    cpu: str
    features: str

    @staticmethod
    @functools.cache
    def host() -> "Target":
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM 15 cannot list them on Apple's ARM; the CPU's name implies them
            features = ""
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def lanes(self) -> int:
        """The 32-bit numbers in a vector register. Random bits and indices are that wide."""
        return self.vector_bytes // 4

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32

    def machine_code(self, text: str, vectorise: bool, owner: object) -> llvm.ExecutionEngine:
        """An execution engine, whose code lives as long as `owner`."""
        module, machine = self._optimised(text, vectorise)
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        # Left to the garbage collector, a module's context may be freed before its engine, and
        # LLVM then crashes. The finalizer holds the engine, and so the context, until it is closed.
        weakref.finalize(owner, lambda module: engine.close(), module).atexit = False
        return engine

    def assembly(self, text: str, vectorise: bool) -> str:
        module, machine = self._optimised(text, vectorise)
        return machine.emit_assembly(module)

    def _optimised(self, text: str, vectorise: bool) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
        """With `vectorise`, LLVM looks for vectors along the arrays' own axes."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        machine = target.create_target_machine(self.cpu, self.features, opt=2, jit=True)
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        module.verify()  # LLVM would abort the process on what this raises for
        _run_passes(module, machine, vectorise)
        return module, machine


def _run_passes(module: llvm.ModuleRef, machine: llvm.TargetMachine, vectorise: bool) -> None:
    """Code that is in vectors already needs only its small arrays lifted into registers.

    LLVM's usual passes would double the time to compile it, and make it no faster.
    """
    if not vectorise and hasattr(llvm, "create_module_pass_manager"):  # llvmlite 0.44
        passes = llvm.create_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module)
        return
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.slp_vectorization = options.loop_interleaving = False
    options.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    if vectorise:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
    passes.run(module, builder)
