"""How to play: the options that `simulate`, `tune`, `worst_case` and replay share."""

import functools
import inspect
import math
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from jaxbandits.core.checks import Condition
from jaxbandits.engine.backends import BACKEND_NAMES, Backend, Hardware, backends_for
from jaxbandits.engine.backends.disk_cache import cache_folder
from jaxbandits.engine.context import Context, default_device
from jaxbandits.engine.mistakes import is_users
from jaxbandits.engine.play.probes import Probe, Probes, named_probes
from jaxbandits.engine.play.program import Code
from jaxbandits.engine.workers import hardware_of, size_of

_DTYPES = ("float64", "float32")


@dataclass(frozen=True)
class Options:
    """Those of one call, checked.

    Attributes:
        backend: Its name, as it was given.
        hardware: That of the executor, if there is one.
        runs: How many the call has in all, if that is known. With few, "auto" stays on the CPU.
    """

    dtype: str
    backend: str
    hardware: Hardware
    jump: bool
    probes: Probes
    executor: Executor | None
    progress: bool | None
    runs: float = math.inf
    _warned: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        dtype: object = "float64",
        backend: str = "auto",
        jump: bool = True,
        probes: Mapping[str, Probe] | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> "Options":
        """From the arguments of `simulate`."""
        precision = getattr(dtype, "__name__", str(dtype))
        if precision not in _DTYPES:
            raise ValueError(f"dtype must be one of {_DTYPES}, got {dtype!r}")
        if backend not in BACKEND_NAMES:
            raise ValueError(f"backend must be one of {BACKEND_NAMES}, got {backend!r}")
        cache_folder()  # a bad setting is refused here, and not as a failure to compile
        named = named_probes(probes)
        hardware = Hardware.here(backend) if executor is None else hardware_of(executor, backend)
        if backend == "cuda" and not hardware.gpus:
            raise ValueError(f"backend='cuda' cannot run, since {hardware.problem}")
        return cls(precision, backend, hardware, bool(jump), named, executor, progress)

    @functools.cached_property
    def backends(self) -> tuple[Backend, ...]:
        """Those that may play the runs, the preferred first."""
        return backends_for(self.backend, self.hardware, self.runs)

    @functools.cached_property
    def local_backend(self) -> Backend:
        """The one that draws instances, which this process does itself."""
        name = "auto" if self.backend == "cuda" else self.backend
        return backends_for(name, Hardware(default_device().platform), runs=1)[0]

    @functools.cached_property
    def context(self) -> Context:
        """The precision, and the device on which JAX computes in this process."""
        return Context.of(self.dtype, self._in_this_process.platform)

    @functools.cached_property
    def threads(self) -> int:
        """How many batches this process can play at once."""
        return self._in_this_process.workers

    @functools.cached_property
    def workers(self) -> int:
        """How many batches are played at once: here, or by the executor."""
        return self.threads if self.executor is None else size_of(self.executor)

    @property
    def _in_this_process(self) -> Backend:
        return self.backends[0] if self.executor is None else self.local_backend

    def backend_for(self, code: Code, pair_name: str) -> Backend:
        """The first that can compile the loop. If that is not the best for the device, it warns."""
        preferred = self.backends[0]
        if self.dtype == "float64" and preferred.platform == "tpu":
            self.warn_once(
                "tpu",
                "a TPU has no float64 hardware. At best XLA emulates it with pairs of float32, "
                "which is slower and less exact. Use dtype='float32', "
                "or backend='llvm' to play on the CPU",
            )
        if self.hardware.problem and preferred.platform != "cpu":
            self.warn_once(
                "no kernel",
                f"the NVIDIA kernel cannot run, since {self.hardware.problem}. So this runs "
                f"through {preferred.title}; backend={preferred.name!r} silences this",
            )
        if (lack := preferred.lacks(code.advance)) is None:
            return preferred
        frames = lack.traceback.frames if lack.traceback else []
        own = next((frame for frame in frames if is_users(frame.file_name)), None)
        place = f" ({Path(own.file_name).name}, line {own.line_num})" if own else ""
        cause = f"{pair_name}: {preferred.title} lacks {lack.what}{place}"
        fallback = next((x for x in self.backends if not x.lacks(code.advance)), None)
        if fallback is None:
            raise ValueError(f"{cause}. Use backend='auto' or 'xla'")
        self.warn_once(
            "fallback",
            f"{cause}, so this runs through {fallback.title}, which is slower. "
            f"backend={fallback.name!r} silences this",
        )
        return fallback

    def enforce(self, condition: Condition, where: str) -> None:
        """Raise if a fatal condition fails. Advice is given once, for the first that needs it."""
        if condition.fatal:
            condition.enforce(f"{where}: ")
        elif not condition.holds:
            self.warn_once(condition.demand, f"{where}: {condition}")

    def warn_once(self, topic: str, message: str) -> None:
        """One warning on a topic for the user's whole call, however many cells or heats it has."""
        if topic not in self._warned:
            self._warned.add(topic)
            frame, level = inspect.currentframe(), 1
            while frame and not is_users(frame.f_code.co_filename):
                frame, level = frame.f_back, level + 1
            warnings.warn(message, UserWarning, stacklevel=level)
