"""Compiles a JAX function of one run into code that plays a run in each vector lane, or thread.

    target = Target.host()
    graph = graph_of(jax.make_jaxpr(function)(*one_runs_arguments))
    interface = Interface(arguments=(False, True), results=(True,))
    kernel = Kernel(graph, interface, target, target.lanes)  # or, for a GPU, a DeviceCode

It knows nothing of bandits. The manual's page "The compiler" explains each stage.
"""

from jaxbandits.compiler.device_code import DeviceCode
from jaxbandits.compiler.fingerprint import fingerprint
from jaxbandits.compiler.gpu import WARP
from jaxbandits.compiler.ir import Block
from jaxbandits.compiler.kernel import Interface, Kernel, by_run, in_lanes
from jaxbandits.compiler.lowering import Unsupported, first_unsupported, graph_of
from jaxbandits.compiler.passes import varying
from jaxbandits.compiler.target import CPU, Target

__all__ = [
    "CPU",
    "WARP",
    "Block",
    "DeviceCode",
    "Interface",
    "Kernel",
    "Target",
    "Unsupported",
    "by_run",
    "fingerprint",
    "first_unsupported",
    "graph_of",
    "in_lanes",
    "varying",
]
