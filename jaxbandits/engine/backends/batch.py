"""The two ways to run a function of one run for a whole tile: the CPU kernel, and `jit(vmap(...))`.

Each keeps arrays in a form of its own. `put` and `get` convert from and to NumPy, where an array
that varies has the runs on its first axis.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxbandits import compiler
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.lapack import in_small_batches
from jaxbandits.engine.backends.layout import Layout, lanes_for
from jaxbandits.engine.backends.tracing import PROGRAMS_KEPT, Traced, graph_for


class OnKernel(NamedTuple):
    """Machine code of our own, with a run in each vector lane. It serves tiles of any width."""

    kernel: compiler.Kernel
    lanes: int
    width: int

    def __call__(self, arguments: Sequence) -> list:
        return self.kernel(-(-self.width // self.lanes), arguments)

    def put(self, array: np.ndarray, varies: bool) -> np.ndarray:
        return compiler.in_lanes(array, self.lanes) if varies else np.asarray(array, order="C")

    def get(self, array: np.ndarray, varies: bool) -> np.ndarray:
        return compiler.by_run(array, self.width) if varies else np.array(array)


class OnXLA(NamedTuple):
    compiled: jax.stages.Compiled

    def __call__(self, arguments: Sequence) -> list:
        return self.compiled(*arguments)

    def put(self, array: np.ndarray, varies: bool) -> jax.Array:
        return jax.device_put(np.array(array))  # a copy, since the loop writes over its state

    def get(self, array: np.ndarray, varies: bool) -> np.ndarray:
        return np.array(array)


Batched = OnKernel | OnXLA


@functools.lru_cache(2 * PROGRAMS_KEPT)
def unsupported_in(traced: Traced) -> compiler.Unsupported | None:
    return compiler.first_unsupported(graph_for(traced))


def batched(
    traced: Traced,
    interface: compiler.Interface,
    layout: Layout,
    context: Context,
    runs_once: bool = False,
) -> Batched:
    """Speed hardly matters for what `runs_once`, so XLA takes it quietly if the kernel cannot."""
    if layout.backend == "xla" or (runs_once and unsupported_in(traced)):
        return OnXLA(_compiled_by_xla(traced, interface, layout.width, context))
    lanes = lanes_for(layout.width)
    return OnKernel(_kernel(traced, interface, lanes, runs_once), lanes, layout.width)


@functools.lru_cache(2 * PROGRAMS_KEPT)
def _kernel(
    traced: Traced, interface: compiler.Interface, lanes: int, runs_once: bool
) -> compiler.Kernel:
    return compiler.Kernel(graph_for(traced), interface, compiler.Target.host(), lanes, runs_once)


def vmapped(
    traced: Traced, interface: compiler.Interface, width: int
) -> tuple[Callable[..., list], list]:
    """The function for `width` runs, and the shapes of its arguments."""
    axes = [0 if varies else None for varies in interface.arguments]

    def over_runs(*arguments: jax.Array) -> list[jax.Array]:
        results = jax.vmap(jaxpr_as_fun(traced.jaxpr), axes, axis_size=width)(*arguments)
        return [x if varies else x[0] for x, varies in zip(results, interface.results, strict=True)]

    pairs = zip(traced.jaxpr.in_avals, interface.arguments, strict=True)
    return over_runs, [
        jax.ShapeDtypeStruct((width,) * flag + x.shape, x.dtype) for x, flag in pairs
    ]


@functools.lru_cache(2 * PROGRAMS_KEPT)
def _compiled_by_xla(
    traced: Traced, interface: compiler.Interface, width: int, context: Context
) -> jax.stages.Compiled:
    function, shapes = vmapped(traced, interface, width)
    function = in_small_batches(function) if context.device.platform == "cpu" else function
    return jax.jit(function, donate_argnums=interface.in_place).lower(*shapes).compile()
