"""The back ends, each of which runs a function of one run for many runs at once."""

from jaxbandits.engine.backends.base import Backend
from jaxbandits.engine.backends.cpu_kernel import CpuKernel
from jaxbandits.engine.backends.xla import XLA

BACKEND_NAMES = ("auto", CpuKernel.name, XLA.name)


def backends_for(name: str, platform: str) -> tuple[Backend, ...]:
    """Those that `backend=name` allows where JAX computes on `platform`, the preferred first."""
    kernel, xla = CpuKernel(falls_back=name == "auto"), XLA(platform)
    if name == "auto":
        return (kernel, xla) if platform == kernel.platform else (xla,)
    return tuple(backend for backend in (kernel, xla) if backend.name == name)


def backend_to_repeat(played_by: str) -> str:
    """The `backend=` for a replay. XLA can play any run again; a kernel may lack a new probe."""
    return XLA.name if played_by == XLA.name else "auto"
