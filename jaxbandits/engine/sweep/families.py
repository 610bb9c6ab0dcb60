"""Families: a user's function that returns an environment, compiled to build many at once."""

import functools
import inspect
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits import compiler
from jaxbandits.core import Environment, Policy
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import Condition, all_conditions, is_number
from jaxbandits.core.labels import keeping_labels
from jaxbandits.engine.backends import Backend
from jaxbandits.engine.context import Context
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.keys import Stream, run_key, stream_key
from jaxbandits.engine.tracing import (
    PROGRAMS_KEPT,
    Traced,
    depends_on_input,
    nbytes,
    on_device,
    work_of,
)
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.ranges import SIZES

_BYTES_AT_ONCE, _MOST_AT_ONCE = 2**26, 2**10
_ROUNDING = 1e-5
# Instances drawn to find a family's range: fewer, if each takes many operations on numbers.
_MOST_SURVEYED, _FEWEST_SURVEYED, _SURVEY_WORK = 2**16, 2**8, 2**29


class InstanceFactory:
    """The function is traced in every call, so that a change to what it reads is never missed.

    Attributes:
        traced: The inputs -> the leaves that vary, and whether each of their conditions holds.
        shared: The environment, with None for each value that the inputs reach.
        varies: For each of its parameters, whether the inputs reach it. The others are shared.
        conditions: Its conditions, in the order in which `built` says whether they hold.
    """

    def __init__(
        self, build: Callable[..., Environment], inputs: Sequence, most: int, options: Options
    ) -> None:
        """`inputs` are the shapes of `build`'s arguments. It is called for `most` at a time."""
        self._build = build
        self.traced = Traced(self._leaves_and_conditions, *inputs)
        affordable = 1 + _BYTES_AT_ONCE // (1 + nbytes(self.traced.outputs))
        self._width = min(1 << (most - 1).bit_length(), _MOST_AT_ONCE, affordable)
        results = (True,) * len(self.traced.jaxpr.out_avals)
        interface = compiler.Interface((True,) * len(inputs), results)
        self._compiled = options.local_backend.compile(
            self.traced, interface, self._width, options.context, runs_once=True
        )
        self.shared: Environment = jax.tree.unflatten(self._structure, self._shared)

    def built(self, *inputs: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The leaves that vary, and whether each condition holds. All have a row for each input."""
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
        compiled, pairs = self._compiled, zip(inputs, self.traced.inputs, strict=True)
        results = compiled([compiled.put(x.astype(like.dtype), True) for x, like in pairs])
        return self.traced.unflattened([compiled.get(x, True)[: len(inputs[0])] for x in results])

    def _leaves_and_conditions(self, *inputs: jax.Array) -> tuple[list, list]:
        # What the inputs do not reach is computed at once, so it may fix a shape or a branch.
        with jax.ensure_compile_time_eval(), keeping_labels():
            env = self._build(*inputs)
            conditions = list(all_conditions(env))
        leaves, self._structure = jax.tree.flatten(env)
        self.varies = [is_traced(leaf) for leaf in leaves if is_number(leaf)]
        self._shared = [None if is_traced(leaf) else leaf for leaf in leaves]
        self.conditions = [Condition(False, x.demand, fatal=x.fatal) for x in conditions]
        return [leaf for leaf in leaves if is_traced(leaf)], [x.holds for x in conditions]


class Family(InstanceFactory):
    """A function that draws an environment from each run's key. `example` is that of run 0."""

    def __init__(
        self,
        function: Callable[..., object],
        horizon: int,
        seed: int,
        runs: range,
        options: Options,
    ) -> None:
        self._function, self._horizon, self._seed, self._runs = function, horizon, seed, runs
        self._options = options
        word = jax.ShapeDtypeStruct((), np.uint32)
        try:
            super().__init__(self._drawn, (word, word), len(runs), options)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                "env, as a function, is vmapped over keys: it must draw with jax.random and "
                "compute with jax.numpy, and cannot branch in Python on what it drew"
            ) from error
        self.example = self.instance(self.leaves(np.zeros(1)), 0)

    def leaves(self, runs: np.ndarray) -> list[np.ndarray]:
        """The leaves that vary, with the runs along their first axis."""
        return self.built(np.full(len(runs), self._seed), runs)[0]

    def check(self, numbers: range | None = None) -> None:
        """Hold every run's environment to the conditions that a fixed one meets on construction."""
        numbers = numbers or self._runs
        for first in numbers[:: self._width]:
            runs = np.arange(first, min(first + self._width, numbers.stop))
            met = self.built(np.full(len(runs), self._seed), runs)[1]
            for condition, holds in zip(self.conditions, met, strict=True):
                where = f"env of run {runs[holds.argmin()]}"
                self._options.enforce(condition._replace(holds=holds.all()), where)

    def greatest_sizes(self) -> Record:
        """The greatest of each of `SIZES`, among many more instances than are usually played.

        A rare large instance can carry a mean, and the runs that are played may all miss it.
        """

        def sizes(seed: jax.Array, run: jax.Array) -> dict[str, jax.Array]:
            with jax.ensure_compile_time_eval(), keeping_labels():
                env = self._drawn(seed, run)
            truth = on_device(env).truth(jnp.asarray(self._horizon))
            return {name: jnp.asarray(truth[name], float) for name in SIZES if name in truth}

        traced = Traced(sizes, *self.traced.inputs)
        affordable = _SURVEY_WORK // max(work_of(traced.jaxpr.jaxpr, self._horizon), 1)
        count = min(max(affordable, _FEWEST_SURVEYED), _MOST_SURVEYED)
        width = min(count, _MOST_AT_ONCE, 1 + _BYTES_AT_ONCE // (1 + nbytes(self.traced.outputs)))
        backend, context = self._options.local_backend, self._options.context
        return traced.unflattened(_greatest(traced, self._seed, count, width, backend, context))

    def _drawn(self, seed: jax.Array, run: jax.Array) -> Environment:
        key = stream_key(run_key(seed, run), Stream.INSTANCE)
        parameters = inspect.signature(self._function).parameters
        horizon = {"horizon": self._horizon} if "horizon" in parameters else {}
        is_named = "key" in parameters
        env = self._function(key=key, **horizon) if is_named else self._function(key, **horizon)
        if not isinstance(env, Environment):
            raise TypeError(f"env, as a function, must return an Environment; got {env!r:.60}")
        return env


@functools.lru_cache(PROGRAMS_KEPT)
def _greatest(
    traced: Traced, seed: int, runs: int, width: int, backend: Backend, context: Context
) -> list[float]:
    """Of each result of a function of the seed and the run, over the first runs."""
    if not traced.outputs:
        return []
    interface, found = compiler.Interface((True, True), (True,) * len(traced.outputs)), []
    compiled = backend.compile(traced, interface, width, context, runs_once=True)
    for first in range(0, runs, width):
        words = np.array([np.full(width, seed), first + np.arange(width)], np.uint32)
        results = compiled([compiled.put(x, True) for x in words])
        found.append([np.fmax.reduce(compiled.get(x, True)) for x in results])
    return np.fmax.reduce(found).tolist()


def reveals_own_norm(case: Case, env: Environment, policy: Policy) -> bool:
    """Whether each run declares its own norm of theta, and the policy's state or noise reads it."""
    declared, norm = case.declared.get("theta_bound", 0), case.truth.get("theta_norm", np.nan)
    differs = np.ndim(declared) and np.ptp(declared) > _ROUNDING * np.max(declared)

    def begin(theta_bound: jax.Array) -> tuple:
        problem = on_device(env).problem(jnp.ones((), int)).replace(theta_bound=theta_bound)
        learner, key = on_device(policy), run_key(0, 0)
        return learner.init(problem, key), learner.draw(problem, key)

    is_own = differs and np.allclose(declared, norm, _ROUNDING, 0)
    return bool(is_own and depends_on_input(begin, 1.0))
