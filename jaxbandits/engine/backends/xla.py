"""XLA: `jit(vmap(...))`. It is the reference, the fallback, and serves any accelerator."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from jaxbandits.compiler import Interface
from jaxbandits.engine.backends.base import Backend, Compiled, Footprint, width_on_cpu
from jaxbandits.engine.context import Context
from jaxbandits.engine.tracing import PROGRAMS_KEPT, Traced, rewritten

_CACHE_BYTES = 3 * 2**18  # a whole batch is played at a time, and should stay in a CPU's cache
_BYTES_ON_ACCELERATOR, _WIDEST_ON_ACCELERATOR = 2**30, 2**18
_WIDEST_REUSED = 2**12  # code is compiled for one width, which small batches must fill up to

_FACTORISATIONS = frozenset(
    {"cholesky", "eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu"}
    | {"ormqr", "qr", "schur", "svd", "triangular_solve", "tridiagonal"}
)
# The most that batch size times n^3 may be. Even at 48 n^3 operations for each matrix, that stays
# under the 200,000 from which jaxlib uses threads.
_MOST_CUBED = 2**12


@dataclass(frozen=True)
class XLA(Backend):
    name, title = "xla", "XLA"

    def lacks(self, traced: Traced) -> None:
        return None

    def compile(
        self, traced: Traced, interface: Interface, width: int, context: Context, runs_once: bool
    ) -> Compiled:
        with traced.compiling:
            return _compiled(traced, interface, width, context.on(self.platform))

    def ideal_width(self, footprint: Footprint) -> int:
        if self.platform == "cpu":
            return width_on_cpu(footprint, _CACHE_BYTES)
        fitting = _BYTES_ON_ACCELERATOR // max(sum(footprint), 1)
        return max(1, min(fitting, _WIDEST_ON_ACCELERATOR))

    def reusable_width(self, footprint: Footprint, runs: int, workers: int) -> int:
        return min(self.ideal_width(footprint), _WIDEST_REUSED)


class _Vmapped(Compiled):
    backend = XLA.name

    def __init__(self, traced: Traced, interface: Interface, width: int, context: Context) -> None:
        function, shapes = vmapped(traced, interface, width)
        function = in_small_batches(function) if context.device.platform == "cpu" else function
        with context.entered():
            lowered = jax.jit(function, donate_argnums=interface.in_place).lower(*shapes)
            self.executable, self._width = lowered.compile(), width
        self._device, self.device_kind = context.device, context.device.device_kind
        memory = self.executable.memory_analysis() if context.device.platform == "cpu" else None
        self.working_bytes = memory.temp_size_in_bytes if memory else 0

    def __call__(self, arguments: Sequence[jax.Array]) -> list[jax.Array]:
        return self.executable(*arguments)

    def put(self, array: np.ndarray, varies: bool) -> jax.Array:
        """Always a copy, since the loop writes over its state."""
        rows = np.arange(self._width)
        copy = array.take(rows, axis=0, mode="clip") if varies else np.array(array)
        return jax.device_put(copy, self._device)

    def get(self, buffer: jax.Array, varies: bool) -> np.ndarray:
        return np.array(buffer)


_compiled = functools.lru_cache(2 * PROGRAMS_KEPT)(_Vmapped)


def vmapped(traced: Traced, interface: Interface, width: int) -> tuple[Callable[..., list], list]:
    """The function for `width` runs, and the shapes of its arguments."""
    axes = [0 if varies else None for varies in interface.arguments]

    def over_runs(*arguments: jax.Array) -> list[jax.Array]:
        results = jax.vmap(jaxpr_as_fun(traced.jaxpr), axes, axis_size=width)(*arguments)
        return [x if varies else x[0] for x, varies in zip(results, interface.results, strict=True)]

    pairs = zip(traced.jaxpr.in_avals, interface.arguments, strict=True)
    shapes = [jax.ShapeDtypeStruct((width,) * varies + x.shape, x.dtype) for x, varies in pairs]
    return over_runs, shapes


def in_small_batches(function: Callable[..., list]) -> Callable[..., list]:
    """Keep its factorisations, a user's too, on the thread that asked for them.

    On a CPU, jaxlib spreads a large stack of matrices over XLA's pool of threads, and waits for it
    on one of them. With runs on every core, all of them can be waiting, for ever. So each such call
    is rewritten as a loop over stacks that are too small to be spread.
    """

    @functools.wraps(function)
    def batched(*arguments: jax.Array) -> list:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        jaxpr = rewritten(jaxpr, lambda x: _looped(x) if _is_large(x) else x)
        outputs = jaxpr_as_fun(jaxpr)(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return batched


def _inputs(equation: JaxprEqn) -> list:
    return [var.aval for var in equation.invars]


def _is_large(equation: JaxprEqn) -> bool:
    is_factorisation = equation.primitive.name in _FACTORISATIONS
    return is_factorisation and math.prod(_inputs(equation)[0].shape[:-2]) > _batch(equation)


def _batch(equation: JaxprEqn) -> int:
    axes = _inputs(equation)[0].ndim - 2
    side = max(size for x in _inputs(equation) for size in (1, *x.shape[axes:]))
    return max(1, _MOST_CUBED // side**3)


def _looped(equation: JaxprEqn) -> JaxprEqn:
    leading = _inputs(equation)[0].shape[:-2]

    @jax.jit
    def loop(*operands: jax.Array) -> list:
        outputs = jax.lax.map(
            lambda matrices: equation.primitive.bind(*matrices, **equation.params),
            [x.reshape(-1, *x.shape[len(leading) :]) for x in operands],
            batch_size=_batch(equation),
        )
        return jax.tree.map(lambda x: x.reshape(*leading, *x.shape[1:]), outputs)

    [call] = jax.make_jaxpr(loop)(*_inputs(equation)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)
