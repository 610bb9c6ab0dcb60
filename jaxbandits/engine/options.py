"""How to play: the options that `simulate`, `tune`, `worst_case` and replay share."""

import inspect
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from jaxbandits.core.checks import Condition
from jaxbandits.engine.backends import BACKEND_NAMES, Backend, backends_for
from jaxbandits.engine.context import Context
from jaxbandits.engine.mistakes import is_users
from jaxbandits.engine.play.probes import Probe, Probes, named_probes
from jaxbandits.engine.play.program import Code
from jaxbandits.engine.workers import platform_of

_DTYPES = ("float64", "float32")


@dataclass(frozen=True)
class Options:
    """Those of one call, checked.

    Attributes:
        context: The precision, and the device on which this process computes.
        backends: Those that may play the runs, on the executor if there is one. The first is
            preferred.
        local_backend: The one that draws instances, which this process does itself.
    """

    context: Context
    backends: tuple[Backend, ...]
    local_backend: Backend
    jump: bool
    probes: Probes
    executor: Executor | None
    progress: bool | None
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
        named = named_probes(probes)
        local = backends_for(backend, Context.of(precision).device.platform)
        backends = local if executor is None else backends_for(backend, platform_of(executor))
        context = Context.of(precision, local[0].platform)
        options = cls(context, backends, local[0], bool(jump), named, executor, progress)
        if precision == "float64" and backends[0].platform == "tpu":
            options.warn_once(
                "tpu",
                "a TPU has no float64 hardware. At best XLA emulates it with pairs of float32, "
                "which is slower and less exact. Use dtype='float32', "
                "or backend='llvm' to play on the CPU",
            )
        return options

    @property
    def workers(self) -> int:
        return len(self.context.for_each_worker())

    def backend_for(self, code: Code, pair_name: str) -> Backend:
        """The first that can compile the loop. If that is not the preferred one, it says why."""
        preferred = self.backends[0]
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
