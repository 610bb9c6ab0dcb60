"""Tracing a pair of environment and policy into the two functions that play one run."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits.core import Clairvoyant, Environment, Holding, Informed, Policy, Problem
from jaxbandits.core.annotations import Key, Round
from jaxbandits.core.checks import is_built_in, scalar_fields
from jaxbandits.engine.backends import tracing
from jaxbandits.engine.backends.layout import noise_block
from jaxbandits.engine.backends.tracing import Traced, nbytes, shapes_of, with_keys, without_keys
from jaxbandits.engine.play import driver, jumping, stepping
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.play.partition import Static
from jaxbandits.engine.play.probes import Probes


class Signature(NamedTuple):
    """All that the traced code depends on, except for globals that a user's own code reads."""

    static: Static
    parameters: tuple[jax.ShapeDtypeStruct, ...]
    trace: tuple[str, ...]
    jumps: bool
    dtype: str
    probes: Probes = ()


class Code:
    """Keys pass in and out of its two functions as raw words, which NumPy can hold.

    Attributes:
        start: (parameters, horizon, seed, run) -> (state, (key, problem), constants, review).
        advance: (state, kept, parameters, (key, problem), (done, stop, due, is_last)) -> (state,
            kept, whether the final state holds a NaN). It plays rounds `done` + 1 to `stop`, and
            writes the outputs of the rounds `due` into `kept`.
        outputs: The shapes of one row of `kept`.
    """

    _keeps_learnt = False  # whether a run that jumps fills `jumping.State.learnt`

    def __init__(self, signature: Signature) -> None:
        self.signature, self._pair = signature, signature.static.combined
        # Jitted, so that each is traced once, however often the engine asks for its shapes.
        self._round = jax.jit(lambda given, *rest: stepping.step(*self._pair(given), *rest))
        self._draw, self._measure = jax.jit(self._noise_of), jax.jit(self._outputs_of)
        parameters, word = list(signature.parameters), jax.ShapeDtypeStruct((), jnp.uint32)
        count = jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(int))
        self.start = Traced(self._start, parameters, count, word, word)
        state, fixed, _, review = self.start.outputs
        self.is_reviewed = bool(review)

        noise = self._draw.eval_shape(parameters, *self._fixed, count)
        self._block = 1 if signature.jumps else noise_block(nbytes(noise))
        self.noise_bytes = self._block * nbytes(noise)
        self._traced: dict[str, Array] = {}  # a run that jumps keeps these in its state
        if not signature.jumps:
            played = self._round.eval_shape(parameters, self.state_shapes, count, noise)[1]
            self._traced = stepping.traced(played, signature.trace)
        measured = self._measure.eval_shape(parameters, self.state_shapes, count)
        self.outputs: dict[str, jax.ShapeDtypeStruct] = shapes_of(
            stepping.joined(measured, self._traced)
        )
        kept = jax.tree.map(lambda x: x.update(shape=(driver.SLOTS, *x.shape)), self.outputs)
        rounds = count, count, count.update(shape=(driver.SLOTS,)), jax.ShapeDtypeStruct((), bool)
        self.advance = Traced(self._advance, state, kept, parameters, fixed, rounds)
        del self._round, self._draw, self._measure  # they would keep JAX's copies of NumPy globals

    def _noise_of(self, parameters: list, key: Key, problem: Problem, t: Array) -> tuple:
        draw = jumping.draw if self.signature.jumps else stepping.draw
        return draw(*self._pair(parameters), problem, key, t)

    def _outputs_of(self, parameters: list, state: PyTree, t: Round) -> dict[str, Array]:
        if self.signature.jumps:
            return jumping.measure(*self._pair(parameters), state, t)
        return stepping.measure(*self._pair(parameters), state)

    def _start(self, parameters: list, horizon: Round, seed: Array, run: Array) -> tuple:
        (env, policy), key, trace = self._pair(parameters), run_key(seed, run), self.signature.trace
        play_round = functools.partial(self._round, parameters)
        probes = self.signature.probes
        problem, first = stepping.start(env, policy, horizon, key, trace, play_round, probes)
        state: PyTree = first
        if self.signature.jumps and isinstance(policy, Holding):
            state = jumping.start(env, policy, problem, first, key, trace, self._keeps_learnt)
        self.state_shapes, self._fixed = shapes_of((state, (key, problem)))
        review = stepping.review_of(policy, problem, first)
        constants = _constants(env, policy, problem, first)
        return *without_keys((state, (key, problem))), constants, review

    def _advance(
        self, state: PyTree, kept: dict, parameters: list, fixed: tuple, rounds: tuple
    ) -> tuple:
        (done, stop, due, is_last), (env, policy) = rounds, self._pair(parameters)

        def step(state: PyTree, t: Round, noise: tuple) -> tuple:
            """Advance one round, or one whole hold. Returns the new state and the traced values."""
            if self.signature.jumps and isinstance(policy, Holding):
                return jumping.step(env, policy, state, noise), {}
            state, played = self._round(parameters, state, t, noise)
            return state, stepping.traced(played, self.signature.trace)

        draw = functools.partial(self._draw, parameters, *with_keys(fixed, self._fixed))
        measure = functools.partial(self._measure, parameters)
        steps = driver.Steps(draw, step, measure, [*self._traced])
        at = driver.Progress(done, jnp.zeros((), int), with_keys(state, self.state_shapes), kept)
        at = self._played(steps, at, stop, due)
        # A policy may hold a NaN for what it has yet to learn, so only its final state is judged.
        is_broken = jax.lax.cond(is_last, lambda: driver.contains_nan(at.state), lambda: False)
        return without_keys(at.state), at.kept, is_broken

    def _played(
        self, steps: driver.Steps, at: driver.Progress, stop: Array, due: Array
    ) -> driver.Progress:
        if self.signature.jumps:
            return driver.play_holds(steps, at, stop, due)
        return driver.play_rounds(steps, at, stop, due, self._block)


_built_in_code = functools.lru_cache(tracing.PROGRAMS_KEPT)(Code)


def code_for(signature: Signature) -> Code:
    """Built-in classes read nothing that can change, so only they need not be traced again."""
    is_ours = is_built_in(signature.static.rest) and not signature.probes
    return _built_in_code(signature) if is_ours else Code(signature)


def _constants(env: Environment, policy: Policy, problem: Problem, state: stepping.State) -> dict:
    """The numbers that a result's `Case` records, and from which its bounds are worked out."""
    declared = scalar_fields(problem) | scalar_fields(problem.dynamics)
    declared |= {f"cost_{name}": x for name, x in scalar_fields(problem.costs).items()}
    declared.pop("horizon", None)
    is_legal = not isinstance(policy, Clairvoyant | Informed)
    return {
        "tuned": scalar_fields(policy.tuned(problem)) | policy.constants(state.policy),
        "declared": declared | {"dim": problem.actions.dim},
        "truth": env.truth(problem.horizon) | {"policy_is_legal": is_legal},
    }
