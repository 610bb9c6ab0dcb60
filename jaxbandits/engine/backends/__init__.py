"""The back ends, each of which runs a function of one run for many runs at once."""

from typing import NamedTuple

from jaxbandits.engine.backends.base import Backend, DeviceError
from jaxbandits.engine.backends.cpu_kernel import CpuKernel
from jaxbandits.engine.backends.cuda_driver import count_devices
from jaxbandits.engine.backends.cuda_kernel import CudaKernel
from jaxbandits.engine.backends.xla import XLA
from jaxbandits.engine.context import default_device

BACKEND_NAMES = ("auto", CpuKernel.name, CudaKernel.name, XLA.name)
# A guess, not a measurement: fewer runs would leave most of an accelerator idle.
_FEWEST_RUNS_ON_ACCELERATOR = 2048


class Hardware(NamedTuple):
    """What a process can compute on.

    Attributes:
        platform: That of JAX's default device.
        gpus: Those that NVIDIA's driver offers, if they were looked for.
        problem: Why there are none, if they were looked for.
    """

    platform: str
    gpus: int = 0
    problem: str = ""

    @classmethod
    def here(cls, name: str) -> "Hardware":
        """As far as `backend=name` needs to know it."""
        device = default_device()
        is_nvidia = device.platform == "gpu" and "rocm" not in device.client.platform_version
        if name != CudaKernel.name and not (name == "auto" and is_nvidia):
            return cls(device.platform)
        try:
            return cls(device.platform, count_devices())
        except DeviceError as error:
            return cls(device.platform, problem=str(error))


def backends_for(name: str, hardware: Hardware, runs: float) -> tuple[Backend, ...]:
    """Those that `backend=name` allows for a call of that many runs, the preferred first."""
    platform, gpus, _ = hardware
    if name != "auto":
        return tuple(
            x for x in (CpuKernel(), CudaKernel(gpus=gpus), XLA(platform)) if x.name == name
        )
    if platform == "cpu" or runs < _FEWEST_RUNS_ON_ACCELERATOR:
        return CpuKernel(falls_back=True), XLA("cpu")
    return (CudaKernel(gpus=gpus, falls_back=True), XLA(platform)) if gpus else (XLA(platform),)


def backend_to_repeat(played_by: str, plays_many_here: bool) -> str:
    """The `backend=` for a replay, or for further runs. A kernel may lack a new probe."""
    if played_by == CudaKernel.name and plays_many_here:
        platform, gpus, _ = Hardware.here(played_by)
        if gpus and platform == "cpu":  # where "auto" would not look for them
            return played_by
    return XLA.name if played_by == XLA.name else "auto"
