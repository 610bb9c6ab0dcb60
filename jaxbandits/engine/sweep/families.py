"""A family: a function that draws an environment for each run, from the run's key."""

import inspect
from collections.abc import Callable

import jax
import numpy as np

from jaxbandits.core import Environment
from jaxbandits.engine.play.keys import Stream, run_key, stream_key
from jaxbandits.engine.sweep.builder import Builder


class Family(Builder):
    """Its inputs are the seed and the run. `example` is run 0's environment."""

    def __init__(
        self, function: Callable[..., object], horizon: int, seed: int, runs: range, backend: str
    ) -> None:
        self._function, self._horizon, self._seed, self._runs = function, horizon, seed, runs
        word = jax.ShapeDtypeStruct((), np.uint32)
        try:
            super().__init__(self._drawn, (word, word), len(runs), backend)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                "env, as a function, is vmapped over keys: it must draw with jax.random and "
                "compute with jax.numpy, and cannot branch in Python on what it drew"
            ) from error
        self.example = self.instance(self.leaves(np.zeros(1)), 0)

    def leaves(self, runs: np.ndarray) -> list[np.ndarray]:
        """The leaves that vary, with the runs along their first axis."""
        return self.built(np.full(len(runs), self._seed), runs)[0]

    def check(self) -> None:
        """Hold every run's environment to the conditions that a fixed one meets on construction."""
        for first in self._runs[:: self._width]:
            runs = np.arange(first, min(first + self._width, self._runs.stop))
            met = self.built(np.full(len(runs), self._seed), runs)[1]
            for demand, holds in zip(self.demands, met, strict=True):
                demand._replace(holds=holds.all()).enforce(f"env of run {runs[holds.argmin()]}: ")

    def _drawn(self, seed: jax.Array, run: jax.Array) -> Environment:
        key = stream_key(run_key(seed, run), Stream.INSTANCE)
        parameters = inspect.signature(self._function).parameters
        horizon = {"horizon": self._horizon} if "horizon" in parameters else {}
        is_named = "key" in parameters
        env = self._function(key=key, **horizon) if is_named else self._function(key, **horizon)
        if not isinstance(env, Environment):
            raise TypeError(f"env, as a function, must return an Environment; got {env!r:.60}")
        return env
