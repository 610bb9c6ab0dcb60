"""A family: a function that draws an environment for each run, from the run's key."""

import inspect
from collections.abc import Callable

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
from jaxbandits.engine.play.keys import Stream, run_key, stream_key

_BYTES_AT_ONCE = 2**26
_RUNS_AT_ONCE = 2**10


class Family:
    """The function is traced in every call, so that a change to what it reads is never missed.

    Attributes:
        traced: (seed, run) -> the leaves that vary, and whether each of their conditions holds.
        example: Run 0's environment.
        shared: The same, with None for each value that the key reaches.
        varies: For each of its parameters, whether the key reaches it. The others are shared.
    """

    def __init__(
        self, function: Callable[..., object], horizon: int, seed: int, runs: int, backend: str
    ) -> None:
        self._function, self._horizon, self._seed, self._runs = function, horizon, seed, runs
        word = jax.ShapeDtypeStruct((), np.uint32)
        try:
            self.traced = Traced(self._drawn, word, word)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                "env, as a function, is vmapped over keys: it must draw with jax.random and "
                "compute with jax.numpy, and cannot branch in Python on what it drew"
            ) from error
        affordable = 1 + _BYTES_AT_ONCE // (1 + nbytes(self.traced.outputs))
        self._width = min(1 << (runs - 1).bit_length(), _RUNS_AT_ONCE, affordable)
        interface = compiler.Interface((False, True), (True,) * len(self.traced.jaxpr.out_avals))
        context = Context.of(jax.dtypes.canonicalize_dtype(float).name, backend)
        on_kernel = backend != "xla" and context.device.platform == "cpu"
        layout = Layout(self._width, "llvm" if on_kernel else "xla")
        self._draw = batched(self.traced, interface, layout, context, runs_once=True)

        first = iter(x[0, ...].copy() for x in self.leaves(np.zeros(1)))
        leaves = [next(first) if leaf is None else leaf for leaf in self._shared]
        self.example: Environment = jax.tree.unflatten(self._structure, leaves)
        self.shared: Environment = jax.tree.unflatten(self._structure, self._shared)

    def leaves(self, runs: np.ndarray) -> list[np.ndarray]:
        """The leaves that vary, with the runs along their first axis."""
        chunks = [
            self._chunk(runs[i : i + self._width])[0] for i in range(0, len(runs), self._width)
        ]
        return [np.concatenate(column) for column in zip(*chunks, strict=True)]

    def check(self) -> None:
        """Hold every run's environment to the conditions that a fixed one meets on construction."""
        for first in range(0, self._runs, self._width):
            runs = np.arange(first, min(first + self._width, self._runs))
            for demand, holds in zip(self._demands, self._chunk(runs)[1], strict=True):
                demand._replace(holds=holds.all()).enforce(f"env of run {runs[holds.argmin()]}: ")

    def _chunk(self, runs: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        padded = np.pad(runs.astype(np.uint32), (0, self._width - len(runs)), "edge")
        results = self._draw([np.array(self._seed, np.uint32), self._draw.put(padded, True)])
        return self.traced.unflattened([self._draw.get(x, True)[: len(runs)] for x in results])

    def _drawn(self, seed: jax.Array, run: jax.Array) -> tuple[list, list]:
        key = stream_key(run_key(seed, run), Stream.INSTANCE)
        parameters = inspect.signature(self._function).parameters
        horizon = {"horizon": self._horizon} if "horizon" in parameters else {}
        # What the key does not reach is computed at once, so it may fix a shape or a branch.
        with jax.ensure_compile_time_eval():
            is_named = "key" in parameters
            env = self._function(key=key, **horizon) if is_named else self._function(key, **horizon)
            if not isinstance(env, Environment):
                raise TypeError(f"env, as a function, must return an Environment; got {env!r:.60}")
            conditions = list(all_conditions(env))
        leaves, self._structure = jax.tree.flatten(env)
        self.varies = [is_traced(leaf) for leaf in leaves if is_number(leaf)]
        self._shared = [None if is_traced(leaf) else leaf for leaf in leaves]
        self._demands = [Condition(False, x.demand, fatal=x.fatal) for x in conditions]
        return [leaf for leaf in leaves if is_traced(leaf)], [x.holds for x in conditions]
