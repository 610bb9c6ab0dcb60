"""A user's function that returns an environment, compiled so that it builds many at once."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxbandits import compiler
from jaxbandits.core import Environment
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import Condition, all_conditions, is_number
from jaxbandits.engine.backends.batch import batched
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.layout import Layout
from jaxbandits.engine.backends.tracing import Traced, nbytes

_BYTES_AT_ONCE = 2**26
_MOST_AT_ONCE = 2**10


class Builder:
    """The function is traced in every call, so that a change to what it reads is never missed.

    Attributes:
        traced: The inputs -> the leaves that vary, and whether each of their conditions holds.
        shared: The environment, with None for each value that the inputs reach.
        varies: For each of its parameters, whether the inputs reach it. The others are shared.
        demands: Its conditions, in the order in which `built` says whether they hold.
    """

    def __init__(
        self, build: Callable[..., Environment], inputs: Sequence, most: int, backend: str
    ) -> None:
        """`inputs` are the shapes of `build`'s arguments. It is called for `most` at a time."""
        self._build = build
        self.traced = Traced(self._leaves_and_conditions, *inputs)
        affordable = 1 + _BYTES_AT_ONCE // (1 + nbytes(self.traced.outputs))
        self._width = min(1 << (most - 1).bit_length(), _MOST_AT_ONCE, affordable)
        results = (True,) * len(self.traced.jaxpr.out_avals)
        interface = compiler.Interface((True,) * len(inputs), results)
        context = Context.of(jax.dtypes.canonicalize_dtype(float).name, backend)
        on_kernel = backend != "xla" and context.device.platform == "cpu"
        layout = Layout(self._width, "llvm" if on_kernel else "xla")
        self._compiled = batched(self.traced, interface, layout, context, runs_once=True)
        self.shared: Environment = jax.tree.unflatten(self._structure, self._shared)

    def built(self, *inputs: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The leaves that vary, and whether each demand is met. All have a row for each input."""
        chunks = [
            self._chunk([x[first : first + self._width] for x in inputs])
            for first in range(0, len(inputs[0]), self._width)
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)

    def instance(self, leaves: list[np.ndarray], row: int) -> Environment:
        own = iter(x[row, ...].copy() for x in leaves)
        return jax.tree.unflatten(
            self._structure, [next(own) if x is None else x for x in self._shared]
        )

    def _chunk(self, inputs: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
        count, compiled = len(inputs[0]), self._compiled
        lanes = np.minimum(np.arange(self._width), count - 1)
        typed = (
            x[lanes].astype(like.dtype) for x, like in zip(inputs, self.traced.inputs, strict=True)
        )
        results = compiled([compiled.put(x, True) for x in typed])
        return self.traced.unflattened([compiled.get(x, True)[:count] for x in results])

    def _leaves_and_conditions(self, *inputs: jax.Array) -> tuple[list, list]:
        # What the inputs do not reach is computed at once, so it may fix a shape or a branch.
        with jax.ensure_compile_time_eval():
            env = self._build(*inputs)
            conditions = list(all_conditions(env))
        leaves, self._structure = jax.tree.flatten(env)
        self.varies = [is_traced(leaf) for leaf in leaves if is_number(leaf)]
        self._shared = [None if is_traced(leaf) else leaf for leaf in leaves]
        self.demands = [Condition(False, x.demand, fatal=x.fatal) for x in conditions]
        return [leaf for leaf in leaves if is_traced(leaf)], [x.holds for x in conditions]
