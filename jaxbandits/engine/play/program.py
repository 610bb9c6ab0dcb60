"""A pair of environment and policy, traced for one run."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits import compiler
from jaxbandits.core import Clairvoyant, Environment, Informed, Policy, Problem
from jaxbandits.core.checks import is_built_in, scalar_fields
from jaxbandits.engine.backends.layout import Footprint, noise_block
from jaxbandits.engine.backends.tracing import (
    PROGRAMS_KEPT,
    Traced,
    graph_for,
    nbytes,
    shapes_of,
    with_keys,
    without_keys,
)
from jaxbandits.engine.play import driver, jumping, stepping
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.sweep.cells import Skeleton


class Signature(NamedTuple):
    """All that the traced code depends on, but for what a user's own code reads from outside."""

    skeleton: Skeleton
    numbers: tuple[jax.ShapeDtypeStruct, ...]
    trace: tuple[str, ...]
    jumps: bool
    dtype: str


class Code:
    """The two functions that play one run. Keys pass in and out of them as raw words.

    Attributes:
        start: (numbers, horizon, seed, run) -> (state, (key, problem), facts, review).
        advance: (state, kept, numbers, (key, problem), (done, stop, due, is_last)) -> (state, kept,
            whether the last state holds a NaN). It plays rounds `done` + 1 to `stop`, and writes
            the outputs of the rounds `due` into `kept`.
        outputs: The shapes of one row of `kept`.
    """

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        # Jitted, so that each is traced once, however often the engine looks at its shapes.
        self._round = jax.jit(self._round_of)
        self._draw, self._measure = jax.jit(self._noise_of), jax.jit(self._outputs_of)
        numbers, count = list(signature.numbers), count_shape()
        word = jax.ShapeDtypeStruct((), jnp.uint32)
        self.start = Traced(self._start, numbers, count, word, word)
        state, given, _, review = self.start.outputs
        self.is_reviewed = bool(review)

        noise = self._draw.eval_shape(numbers, *self._given, count)
        self._block = 1 if signature.jumps else noise_block(nbytes(noise))
        self.noise_bytes = self._block * nbytes(noise)
        outputs = self._measure.eval_shape(numbers, self._state, count)
        self._traced: dict[str, Any] = {}
        if not signature.jumps:
            played = self._round.eval_shape(numbers, self._state, count, noise)[1]
            self._traced = stepping.traced(played, signature.trace)
        self.outputs: dict[str, jax.ShapeDtypeStruct] = shapes_of(outputs | self._traced)
        kept = jax.tree.map(lambda x: x.update(shape=(driver.SLOTS, *x.shape)), self.outputs)
        rounds = count, count, count.update(shape=(driver.SLOTS,)), jax.ShapeDtypeStruct((), bool)
        self.advance = Traced(self._advance, state, kept, numbers, given, rounds)
        del self._round, self._draw, self._measure  # their traces hold JAX's copies of constants

    def _round_of(self, numbers: list, state: Any, t: Array, noise: tuple) -> tuple:
        return stepping.step(*self.signature.skeleton.filled(numbers), state, t, noise)

    def _noise_of(self, numbers: list, key: Array, problem: Problem, number: Array) -> tuple:
        protocol: Any = jumping if self.signature.jumps else stepping
        return protocol.draw(*self.signature.skeleton.filled(numbers), problem, key, number)

    def _outputs_of(self, numbers: list, state: Any, t: Array) -> dict[str, Array]:
        env, policy = self.signature.skeleton.filled(numbers)
        if self.signature.jumps:
            return jumping.measure(env, policy, state, t)
        return stepping.measure(env, policy, state)

    def _start(self, numbers: list, horizon: Array, seed: Array, index: Array) -> tuple:
        env, policy = self.signature.skeleton.filled(numbers)
        key, trace = run_key(seed, index), self.signature.trace
        play_round = functools.partial(self._round, numbers)
        problem, first = stepping.start(env, policy, horizon, key, trace, play_round)
        facts, review = (
            _facts(env, policy, problem, first),
            stepping.review_of(policy, problem, first),
        )
        state = (
            jumping.start(env, policy, problem, first, key, trace)
            if self.signature.jumps
            else first
        )
        self._state, self._given = shapes_of((state, (key, problem)))
        return *without_keys((state, (key, problem))), facts, review

    def _advance(self, state: Any, kept: dict, numbers: list, given: tuple, rounds: tuple) -> tuple:
        (done, stop, due, is_last), signature = rounds, self.signature

        def step(state: Any, t: Array, noise: tuple) -> tuple:
            """Advance one round, or one whole hold. Returns the new state and the traced values."""
            if signature.jumps:
                return jumping.step(*signature.skeleton.filled(numbers), state, noise), {}
            state, played = self._round(numbers, state, t, noise)
            return state, stepping.traced(played, signature.trace)

        draw = functools.partial(self._draw, numbers, *with_keys(given, self._given))
        steps = driver.Steps(draw, step, functools.partial(self._measure, numbers), [*self._traced])
        at = driver.Progress(done, jnp.zeros((), int), with_keys(state, self._state), kept)
        if signature.jumps:
            at = driver.play_holds(steps, at, stop, due)
        else:
            at = driver.play_rounds(steps, at, stop, due, self._block)
        # A policy may hold a NaN for what it has yet to learn, so its state is judged at the end.
        is_broken = jax.lax.cond(is_last, lambda: driver.holds_nan(at.state), lambda: False)
        return without_keys(at.state), at.kept, is_broken


_built_in_code = functools.lru_cache(PROGRAMS_KEPT)(Code)


def code_for(signature: Signature) -> Code:
    """Built-in classes read nothing that can change, so only they need not be traced again."""
    pair = signature.skeleton.filled([0] * len(signature.numbers))
    return _built_in_code(signature) if is_built_in(pair) else Code(signature)


class Program(NamedTuple):
    """Code, with what differs between runs told from what they share.

    Only what differs is kept for each run. So a radius is computed once a round and not once a run,
    and a `lax.cond` on a shared counter stays a real branch. Making one compiles nothing.

    Each mask has a flag for each leaf: of the numbers, of the state, and of (key, problem).
    """

    code: Code
    varies: tuple[bool, ...]
    state_varies: tuple[bool, ...]
    given_varies: tuple[bool, ...]
    footprint: Footprint

    @classmethod
    def of(cls, code: Code, varies: tuple[bool, ...]) -> "Program":
        state, given = map(jax.tree.leaves, code.start.outputs[:2])
        state_varies, given_varies = _masks(code.start, code.advance, varies)
        numbers = nbytes(code.signature.numbers, varies)
        footprint = Footprint(nbytes(tuple(state), state_varies), code.noise_bytes, numbers)
        return cls(code, varies, state_varies, given_varies[: len(given)], footprint)

    @property
    def holds_differ(self) -> bool:
        """Whether runs that jump do so at different rounds."""
        structure = jax.tree.structure(self.code.start.outputs[0])
        return self.code.signature.jumps and jax.tree.unflatten(structure, self.state_varies).ends

    @property
    def start_interface(self) -> compiler.Interface:
        facts = len(jax.tree.leaves(self.code.start.outputs[2:]))
        results = *self.state_varies, *self.given_varies, *[True] * facts
        return compiler.Interface((*self.varies, False, False, True), results)

    @property
    def advance_interface(self) -> compiler.Interface:
        carried = *self.state_varies, *[True] * len(self.code.outputs)
        arguments = *carried, *self.varies, *self.given_varies, False, False, False, False
        in_place = tuple(i for i, varies in enumerate(carried) if varies)
        return compiler.Interface(arguments, (*carried, True), in_place)


@functools.lru_cache(PROGRAMS_KEPT)
def _masks(start: Traced, advance: Traced, varies: tuple[bool, ...]) -> tuple[tuple, tuple]:
    def results(traced: Traced, *flags: bool) -> list[bool]:
        graph = graph_for(traced)
        found = compiler.varying(graph, flags)
        return [var in found for var in graph.results]

    states, kept, _, givens, _ = (len(jax.tree.leaves(part)) for part in advance.inputs)
    first = results(start, *varies, False, False, True)
    state, given = first[:states], first[states : states + givens]
    while True:  # a leaf that starts out shared may come to differ after some rounds
        after = results(advance, *state, *[True] * kept, *varies, *given, *[False] * 4)
        after = [old or new for old, new in zip(state, after, strict=False)]
        if after == state:
            return tuple(state), tuple(given)
        state = after


def count_shape() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(int))


def _facts(
    env: Environment, policy: Policy, problem: Problem, state: stepping.State
) -> dict[str, Any]:
    """The numbers that a result records, and from which its bounds are worked out."""
    declared = scalar_fields(problem) | scalar_fields(problem.dynamics)
    declared |= {f"cost_{name}": x for name, x in scalar_fields(problem.costs).items()}
    declared.pop("horizon", None)
    is_legal = not isinstance(policy, Clairvoyant | Informed)
    return {
        "tuned": scalar_fields(policy.tuned(problem)) | policy.constants(state.policy),
        "declared": declared | {"dim": problem.actions.dim},
        "truth": env.truth(problem.horizon) | {"policy_is_legal": is_legal},
    }
