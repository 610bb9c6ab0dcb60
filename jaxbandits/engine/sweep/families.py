"""Families: a user's function that returns an environment, compiled to build many at once."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits import compiler
from jaxbandits.core import Environment, Policy
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import Condition, all_conditions, is_number
from jaxbandits.core.labels import keeping_labels
from jaxbandits.core.problem import Told
from jaxbandits.engine.backends import Backend
from jaxbandits.engine.backends.base import Compiled
from jaxbandits.engine.context import Context
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.keys import Stream, run_key, stream_key
from jaxbandits.engine.play.program import partitioned
from jaxbandits.engine.sweep import declared
from jaxbandits.engine.tracing import (
    Traced,
    nbytes,
    on_device,
    work_of,
)
from jaxbandits.engine.waiting import interruptibly
from jaxbandits.theory.case import Record

_BYTES_AT_ONCE, _MOST_AT_ONCE = 2**26, 2**10
# Instances drawn to find a family's range: fewer, if each takes many operations on numbers.
_MOST_SURVEYED, _FEWEST_SURVEYED, _SURVEY_WORK = 2**16, 2**8, 2**29
_SURVEYS_KEPT = 16
_COSTLY = ("state_reach",)  # constants that would leave time to survey only a few instances


class InstanceFactory:
    """The function is traced in every call, so that a change to what it reads is never missed.

    Attributes:
        traced: The inputs -> the leaves that vary, and whether each of their conditions holds.
        shared: The environment, with None for each value that the inputs reach.
        varies: For each of its parameters, whether the inputs reach it. The others are shared.
        conditions: Its conditions, in the order in which `built` says whether they hold.
    """

    def __init__(
        self,
        build: Callable[..., Environment],
        inputs: Sequence,
        most: int,
        horizon: int,
        options: Options,
    ) -> None:
        """`inputs` are the shapes of `build`'s arguments. It is called for `most` at a time."""
        self._build, self._horizon, self._options = build, horizon, options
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
        return _applied(self._compiled, self.traced, self._width, inputs)

    def instance(self, leaves: list[np.ndarray], row: int) -> Environment:
        own = iter(x[row, ...].copy() for x in leaves)
        return jax.tree.unflatten(
            self._structure, [next(own) if x is None else x for x in self._shared]
        )

    def measure_of(self, measure: Callable[[Environment], dict[str, jax.Array]]) -> Traced:
        """A function of the inputs, which gives some numbers of their instance by name."""

        def measured(*inputs: jax.Array) -> dict[str, jax.Array]:
            with jax.ensure_compile_time_eval(), keeping_labels():
                env = self._build(*inputs)
            return measure(env)

        return Traced(measured, *self.traced.inputs)

    def measured(self, measure: Traced, *inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Those numbers, for each row of the inputs."""
        return _measured(measure, inputs, *self._place)

    @functools.cached_property
    def _declared(self) -> Traced:
        return self.measure_of(lambda env: declared.declared_by(env, self._horizon))

    @property
    def _place(self) -> tuple[int, Backend, Context]:
        """How many instances are measured at once, and where. Their number changes neither."""
        width = min(_FEWEST_SURVEYED, 1 + _BYTES_AT_ONCE // (1 + nbytes(self.traced.outputs)))
        return width, self._options.local_backend, self._options.context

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
        self._function, self._seed, self._runs = function, seed, runs
        self._read: dict[tuple, list[str]] = {}  # by kind of policy
        self._told: dict[str, float] = {}
        word = jax.ShapeDtypeStruct((), np.uint32)
        try:
            super().__init__(self._drawn, (word, word), len(runs), horizon, options)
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
        for first in numbers[::_MOST_SURVEYED] if self._told else ():
            runs = np.arange(first, min(first + _MOST_SURVEYED, numbers.stop))
            own = self.measured(self._declared, np.full(len(runs), self._seed), runs)
            for name, bound in self._told.items():
                if not (holds := declared.covered(name, own[name], bound)).all():
                    raise ValueError(
                        f"env of run {runs[holds.argmin()]}: its {name} is "
                        f"{own[name][holds.argmin()]:.6g}, beyond the {bound:.6g} that seemed to "
                        f"bound the family's. {declared.cure_for([name])}"
                    )

    def tell(self, policy: Policy, recorded: Told | None) -> Told:
        """The bounds that a policy is told, unless a result `recorded` them. `check` holds to them.

        They come from the same instances whatever the seed and the runs.
        """
        told = recorded
        if told is None:
            parameters, static = partitioned(self.example, policy)
            if (kind := (static, *map(np.shape, parameters))) not in self._read:
                self._read[kind] = declared.read_by(policy, self.example, self._horizon)
            surveyed = self._survey(self._declared, 0) if self._read[kind] else {}
            try:
                end_of = functools.partial(self._end_of, self._read[kind])
                told = declared.shared_bounds(self._read[kind], surveyed, end_of, policy)
            except ValueError:
                self.check()  # an instance that is not legal, such as an unstable one, may be why
                raise
        self._told |= dict(told)
        return told

    def _end_of(self, names: list[str], values: np.ndarray) -> float:
        end = declared.end_of_sample(values)
        if end < np.inf or declared.has_poles(names) or not self._lies_in_a_box:
            return end
        return declared.end_within_box(values)

    @functools.cached_property
    def _lies_in_a_box(self) -> bool:
        """Whether the entries of every array that the instances draw show an end."""

        def sizes(env: Environment) -> dict[str, jax.Array]:
            drawn = [x for x in jax.tree.leaves(env) if is_traced(x) and x.size]
            return {str(i): jnp.abs(jnp.asarray(x, float)).max() for i, x in enumerate(drawn)}

        surveyed = self._survey(self.measure_of(sizes), 0).values()
        return all(declared.end_of_sample(np.sort(x)) < np.inf for x in surveyed)

    def extremes(self) -> Record:
        """The true constants of each instance, among many, at which one is least or greatest.

        A rare instance can carry a mean, and the runs that are played may all miss it.
        """

        def constants(env: Environment) -> dict[str, jax.Array]:
            truth = on_device(env).truth(jnp.asarray(self._horizon))
            numbers = {name: jnp.asarray(x) for name, x in truth.items() if name not in _COSTLY}
            return {name: x for name, x in numbers.items() if x.dtype.kind == "f" and not x.ndim}

        surveyed = self._survey(self.measure_of(constants), self._seed)
        varying = {
            n: x for n, x in surveyed.items() if not np.allclose(x, x[0], equal_nan=True, atol=0)
        }
        rows = sorted(
            {int(end(x)) for x in varying.values() for end in (np.nanargmin, np.nanargmax)}
        )
        return {name: x[rows].astype(float) for name, x in varying.items()}

    def _survey(self, measure: Traced, seed: int) -> dict[str, np.ndarray]:
        affordable = _SURVEY_WORK // max(work_of(measure.jaxpr.jaxpr, self._horizon), 1)
        count = min(max(affordable, _FEWEST_SURVEYED), _MOST_SURVEYED)
        # A power of two, which seldom changes with the operations that a version of JAX traces.
        return measure.unflattened(
            _surveyed(measure, seed, 1 << count.bit_length() - 1, *self._place)
        )

    def _drawn(self, seed: jax.Array, run: jax.Array) -> Environment:
        key = stream_key(run_key(seed, run), Stream.INSTANCE)
        parameters = inspect.signature(self._function).parameters
        horizon = {"horizon": self._horizon} if "horizon" in parameters else {}
        is_named = "key" in parameters
        env = self._function(key=key, **horizon) if is_named else self._function(key, **horizon)
        if not isinstance(env, Environment):
            raise TypeError(f"env, as a function, must return an Environment; got {env!r:.60}")
        return env


@functools.lru_cache(_SURVEYS_KEPT)
def _surveyed(
    measure: Traced, seed: int, runs: int, width: int, backend: Backend, context: Context
) -> list[np.ndarray]:
    """Without their names, which equal code need not share."""
    first_runs = np.full(runs, seed), np.arange(runs)
    return jax.tree.leaves(_measured(measure, first_runs, width, backend, context))


def _measured(
    measure: Traced, inputs: Sequence[np.ndarray], width: int, backend: Backend, context: Context
) -> dict[str, np.ndarray]:
    if not measure.outputs:
        return {}
    interface = compiler.Interface((True,) * len(inputs), (True,) * len(measure.outputs))
    compiled = backend.compile(measure, interface, width, context, runs_once=True)
    return interruptibly(lambda: _applied(compiled, measure, width, inputs), context)


def _applied(compiled: Compiled, traced: Traced, width: int, inputs: Sequence[np.ndarray]) -> Any:
    """Its results for each row of the inputs, of which it takes `width` at a time."""
    chunks, typed = (
        [],
        [x.astype(like.dtype) for x, like in zip(inputs, traced.inputs, strict=True)],
    )
    for first in range(0, len(inputs[0]), width):
        results = compiled([compiled.put(x[first : first + width], True) for x in typed])
        chunks.append([compiled.get(x, True)[: len(inputs[0]) - first] for x in results])
    return traced.unflattened([*map(np.concatenate, zip(*chunks, strict=True))])
