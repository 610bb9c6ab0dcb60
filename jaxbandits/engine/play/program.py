"""A pair of environment and policy, traced into the two functions that play one run."""

import copy
import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike
from jaxtyping import PyTree

from jaxbandits import compiler
from jaxbandits.core import (
    Clairvoyant,
    Environment,
    Holding,
    Identifying,
    Informed,
    Policy,
    Problem,
)
from jaxbandits.core.annotations import Key, Round
from jaxbandits.core.checks import is_built_in, is_number, scalar_fields
from jaxbandits.core.environment import has_own_truth
from jaxbandits.core.problem import Told, declared_numbers
from jaxbandits.engine.backends.base import Backend, Compiled, Footprint
from jaxbandits.engine.context import Context
from jaxbandits.engine.overflow import Guarded
from jaxbandits.engine.play import driver, jumping, stepping
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.play.probes import Probes
from jaxbandits.engine.purity import all_reached
from jaxbandits.engine.tracing import (
    PROGRAMS_KEPT,
    Traced,
    graph_for,
    nbytes,
    shapes_of,
    with_keys,
    without_keys,
)
from jaxbandits.theory.ranges import INHERITED, STOPS

ENDS_HOLD = "ends a hold"  # false for a round inside one, of which only the mean is known
_NOISE_BYTES = 2**8  # in a run's block of noise, so that a batch's stays in the cache
_LONGEST_NOISE_BLOCK = 32  # rounds


class Static(NamedTuple):
    """A pair without its parameters. Pairs with equal ones can share their compiled code."""

    places: PyTreeDef  # where the parameters belong
    rest: tuple[Environment, Policy]

    def combined(self, parameters: Sequence[ArrayLike]) -> tuple[Environment, Policy]:
        return eqx.combine(jax.tree.unflatten(self.places, parameters), self.rest)


def partitioned(env: Environment, policy: Policy) -> tuple[list[ArrayLike], Static]:
    dynamic, rest = eqx.partition((env, policy), is_number)
    parameters, places = jax.tree.flatten(dynamic)
    return parameters, Static(places, rest)


class Signature(NamedTuple):
    """All that the traced code depends on, except for globals that a user's own code reads."""

    static: Static
    parameters: tuple[jax.ShapeDtypeStruct, ...]
    trace: tuple[str, ...]
    jumps: bool
    dtype: str
    probes: Probes = ()
    told: Told = ()
    draws_ahead: bool = True  # the noise of several rounds at once
    records_holds: bool = False  # for a replay: a run that jumps records the end of every hold


class Code:
    """Keys pass in and out of its two functions as raw words, which NumPy can hold.

    Each also returns its `Overflows`, last.

    Attributes:
        start: (parameters, horizon, seed, run) -> (state, (key, problem), constants, review).
        advance: (state, kept, parameters, (key, problem), (done, stop, due, is_last)) -> (state,
            kept, whether the final state holds a NaN). It plays rounds `done` + 1 to `stop`, and
            writes the outputs of the rounds `due` into `kept`.
        outputs: The shapes of one row of `kept`.
        stops: Whether its runs may stop before the horizon.
    """

    def __init__(self, signature: Signature) -> None:
        self.signature, self._pair = signature, signature.static.combined
        self.stops = isinstance(signature.static.rest[1], Identifying)
        # Jitted, so that each is traced once, however often the engine asks for its shapes.
        self._round = jax.jit(lambda given, *rest: stepping.step(*self._pair(given), *rest))
        self._draw, self._measure = jax.jit(self._noise_of), jax.jit(self._outputs_of)
        parameters, word = list(signature.parameters), jax.ShapeDtypeStruct((), jnp.uint32)
        count = jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(int))
        self.start = Guarded(self._start, parameters, count, word, word)
        state, fixed, _, review, _ = self.start.outputs
        self.is_reviewed = bool(review)

        noise = self._draw.eval_shape(parameters, *self._fixed, count)
        fitting = _NOISE_BYTES // max(nbytes(noise), 1)
        longest = _LONGEST_NOISE_BLOCK if signature.draws_ahead and not signature.jumps else 1
        self._block = min(max(fitting, 1), longest)
        self.noise_bytes = self._block * nbytes(noise)
        self._traced: dict[str, Array] = {}  # a run that jumps keeps these in its state
        if not signature.jumps:
            outcome = self._round.eval_shape(parameters, self.state_shapes, count, noise)[1]
            self._traced = stepping.selected(outcome, signature.trace)
        measured = self._measure.eval_shape(parameters, self.state_shapes, count)
        self.outputs: dict[str, jax.ShapeDtypeStruct] = shapes_of(
            stepping.joined(measured, self._traced)
        )
        kept = jax.tree.map(lambda x: x.update(shape=(driver.SLOTS, *x.shape)), self.outputs)
        rounds = count, count, count.update(shape=(driver.SLOTS,)), jax.ShapeDtypeStruct((), bool)
        self.advance = Guarded(self._advance, state, kept, parameters, fixed, rounds)
        del self._round, self._draw, self._measure  # they would keep JAX's copies of NumPy globals

    def _noise_of(self, parameters: list, key: Key, problem: Problem, t: Array) -> tuple:
        draw = jumping.draw if self.signature.jumps else stepping.draw
        return draw(*self._pair(parameters), problem, key, t)

    def _outputs_of(self, parameters: list, state: PyTree, t: Round) -> dict[str, Array]:
        if not self.signature.jumps:
            return stepping.measure(*self._pair(parameters), state)
        outputs = jumping.measure(*self._pair(parameters), state, t)
        place = {"round": jnp.asarray(t), ENDS_HOLD: state.done == t}
        return stepping.joined(outputs, place) if self.signature.records_holds else outputs

    def _start(self, parameters: list, horizon: Round, seed: Array, run: Array) -> tuple:
        (env, policy), key, trace = self._pair(parameters), run_key(seed, run), self.signature.trace
        play_round = functools.partial(self._round, parameters)
        probes, told = self.signature.probes, self.signature.told
        problem, first = stepping.start(env, policy, horizon, key, trace, play_round, probes, told)
        state: PyTree = first
        if self.signature.jumps and isinstance(policy, Holding):
            keeps_learnt = self.signature.records_holds
            state = jumping.start(env, policy, problem, first, key, trace, keeps_learnt)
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
            state, outcome = self._round(parameters, state, t, noise)
            return state, stepping.selected(outcome, self.signature.trace)

        draw = functools.partial(self._draw, parameters, *with_keys(fixed, self._fixed))
        measure = functools.partial(self._measure, parameters)
        steps = driver.Steps(draw, step, measure, [*self._traced])
        at = driver.Position(done, jnp.zeros((), int), with_keys(state, self.state_shapes), kept)
        if self.signature.records_holds:
            at = driver.play_each_hold(steps, at, stop)
        elif self.signature.jumps:
            at = driver.play_holds(steps, at, stop, due)
        else:
            at = driver.play_rounds(steps, at, stop, due, self._block)
        # A policy may hold a NaN for what it has yet to learn, so only its final state is judged.
        is_last = is_last | at.state.clock.stopped if self.stops else is_last
        is_broken = jax.lax.cond(is_last, lambda: driver.contains_nan(at.state), lambda: False)
        return without_keys(at.state), at.kept, is_broken


@dataclass(frozen=True)
class _Request:
    """Equal to another if tracing would give the same code."""

    key: Hashable
    signature: Signature = field(compare=False)


@functools.lru_cache(PROGRAMS_KEPT)
def _kept_code(request: _Request) -> Code:
    return Code(request.signature)


def code_for(signature: Signature) -> Code:
    """A user's code is traced again, unless nothing that it can read has changed."""
    static, parameters, *settings = signature
    of_jax = repr([*jax.config.values.values()])  # such as the default generator
    if is_built_in(static.rest) and not signature.probes:
        return _kept_code(_Request((signature, of_jax), signature))
    reached = all_reached((static.combined([0] * len(parameters)), settings))
    if reached is None:
        return Code(signature)
    code = copy.copy(_kept_code(_Request((reached, parameters, of_jax), signature)))
    code.signature = signature  # the objects of the first call may have changed since
    return code


def _constants(env: Environment, policy: Policy, problem: Problem, state: stepping.State) -> dict:
    """The numbers that a result's `Case` records, and from which its bounds are worked out."""
    is_legal = not isinstance(policy, Clairvoyant | Informed)
    truth = env.truth(problem.horizon)
    is_inherited = truth and not has_own_truth(env)
    return {
        "tuned": scalar_fields(policy.tuned(problem)) | policy.constants(state.policy),
        "declared": declared_numbers(problem)
        | {"delay": problem.delay, "dim": problem.actions.dim},
        "truth": truth
        | {"policy_is_legal": is_legal}
        | ({INHERITED: True} if is_inherited else {})
        | ({STOPS: True} if isinstance(policy, Identifying) else {}),
    }


class Program(NamedTuple):
    """Traced code on one back end, and which of its arrays differ between the runs of a batch.

    Only those are kept for each run. So a value that runs share, such as LinUCB's radius, is
    computed once a round for all, and a `lax.cond` on a shared counter stays a real branch.

    Each mask has a flag for each leaf: of the parameters, of the state, and of (key, problem).
    """

    code: Code
    backend: Backend
    varies: tuple[bool, ...]
    state_varies: tuple[bool, ...]
    fixed_varies: tuple[bool, ...]
    footprint: Footprint

    @classmethod
    def of(cls, code: Code, backend: Backend, varies: tuple[bool, ...]) -> "Program":
        state = tuple(jax.tree.leaves(code.start.outputs[0]))
        state_varies, fixed_varies = _masks(code.start, code.advance, varies, backend.platform)
        parameters = nbytes(code.signature.parameters, varies)
        footprint = Footprint(nbytes(state, state_varies), code.noise_bytes, parameters)
        return cls(code, backend, varies, state_varies, fixed_varies, footprint)

    @property
    def holds_differ(self) -> bool:
        """Whether runs that jump do so at different rounds."""
        structure = jax.tree.structure(self.code.start.outputs[0])
        return self.code.signature.jumps and jax.tree.unflatten(structure, self.state_varies).ends

    @property
    def calls_blas(self) -> bool:
        return self.backend.calls_blas(self.code.start)

    @property
    def start_interface(self) -> compiler.Interface:
        constants = len(jax.tree.leaves(self.code.start.outputs[2:]))
        results = *self.state_varies, *self.fixed_varies, *[True] * constants
        return compiler.Interface((*self.varies, False, False, True), results)

    @property
    def advance_interface(self) -> compiler.Interface:
        carried = *self.state_varies, *[True] * len(self.code.outputs)
        arguments = *carried, *self.varies, *self.fixed_varies, False, False, False, False
        in_place = tuple(i for i, varies in enumerate(carried) if varies)
        flags = [True] * len(jax.tree.leaves(self.code.advance.outputs[2:]))
        return compiler.Interface(arguments, (*carried, *flags), in_place)

    def compiled_start(self, width: int, context: Context) -> Compiled:
        return self.backend.compile(self.code.start, self.start_interface, width, context, True)

    def compiled_loop(self, width: int, context: Context) -> Compiled:
        interface = self.advance_interface
        return self.backend.compile(self.code.advance, interface, width, context, False)


@functools.lru_cache(PROGRAMS_KEPT)
def _masks(
    start: Traced, advance: Traced, varies: tuple[bool, ...], platform: str
) -> tuple[tuple, tuple]:
    def results(traced: Traced, *flags: bool) -> list[bool]:
        graph = graph_for(traced, platform)
        found = compiler.varying(graph, flags)
        return [var in found for var in graph.results]

    states, kept, _, others, _ = (len(jax.tree.leaves(part)) for part in advance.inputs)
    first = results(start, *varies, False, False, True)
    state, fixed = first[:states], first[states : states + others]
    while True:  # a leaf that starts out shared may come to differ after some rounds
        after = results(advance, *state, *[True] * kept, *varies, *fixed, *[False] * 4)
        after = [old or new for old, new in zip(state, after, strict=False)]
        if after == state:
            return tuple(state), tuple(fixed)
        state = after
