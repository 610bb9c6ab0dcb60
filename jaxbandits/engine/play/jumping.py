"""A run that passes over each hold at once. A hold is a stretch of rounds with the same action.

The environment jumps over all of a hold but its last round, which is played as usual. The noise of
a hold is keyed by the hold's number. A recorded round inside a hold is only previewed, by its
conditional mean, so what is recorded changes no draw.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits.core import Action, Environment, Holding, Identifying, Policy, Problem
from jaxbandits.core.annotations import Key, Noise, Round
from jaxbandits.core.checks import stands_for
from jaxbandits.engine.play import stepping
from jaxbandits.engine.play.keys import Stream, round_key


class State(NamedTuple):
    """A run in which `action` has been chosen for rounds `done` + 1 to `ends`."""

    run: stepping.State
    action: Action
    done: Round
    ends: Round
    holds: Array  # played so far
    horizon: Round
    outcome: dict[str, Array]  # in round `done`
    # For a replay alone: the policy's state after round `done`, before it chose `action`. It is
    # in a tuple since a policy's state may itself be None.
    learnt: tuple[PyTree] | None


def can_jump(env: Environment, policy: Policy) -> bool:
    """A subclass that changes a round, and inherits the jump over rounds, is played by steps."""
    jumps = type(env).jump is not Environment.jump and stands_for(env, "jump", "step", "draw")
    skips = isinstance(policy, Holding) and stands_for(policy, "skip", "select", "update")
    # A policy that may stop is asked after every round.
    return jumps and skips and not env.actions_change and not isinstance(policy, Identifying)


def start(
    env: Environment,
    policy: Holding,
    problem: Problem,
    run: stepping.State,
    key: Key,
    trace: tuple,
    keeps_learnt: bool = False,
) -> State:
    zero = jnp.zeros((), int)
    learnt = (run.policy,) if keeps_learnt else None
    blank = State(run, Action(zero), zero, zero, zero, jnp.asarray(problem.horizon), {}, learnt)
    state = _choose(env, policy, blank, draw(env, policy, problem, key, zero)[2])
    outcome = stepping.outcome(state.action, jnp.zeros(()), jnp.zeros(()))
    return state._replace(outcome=stepping.selected(outcome, trace))


def draw(env: Environment, policy: Policy, problem: Problem, key: Key, hold: Array) -> tuple:
    """The noise of that hold's jump, of its last round, and of the choice that follows."""
    jump = env.draw_jump(round_key(key, Stream.JUMP_NOISE, hold))
    return jump, *stepping.draw(env, policy, problem, key, hold)


def step(env: Environment, policy: Holding, state: State, noise: tuple) -> State:
    """Play the chosen hold, and choose the next."""
    jump_noise, env_noise, policy_noise = noise
    action, first, jumped = state.action, state.done + 1, state.ends - state.done - 1
    is_whole = jumped == policy.held(state.run.policy)  # the horizon may have cut it short
    run = stepping.track(env, policy, state.run, action, first, jumped + 1, is_whole)
    env_state, total = env.jump(run.env, action, first, jumped, jump_noise)
    run = run._replace(env=env_state, policy=policy.skip(run.policy, jumped, total))
    run, _, outcome = stepping.conclude(env, policy, run, action, state.ends, env_noise)
    outcome = {name: outcome[name] for name in state.outcome}
    state = state._replace(run=run, done=state.ends, holds=state.holds + 1, outcome=outcome)
    return _choose(env, policy, state, policy_noise)


def measure(env: Environment, policy: Policy, state: State, t: Round) -> dict[str, Array]:
    """The outputs at round t, which is `done` or lies inside the chosen hold."""
    rounds, first = t - state.done, state.done + 1
    env_state, total = env.jump(state.run.env, state.action, first, rounds, None)
    run = stepping.track(env, policy, state.run, state.action, first, rounds, False)
    outputs = stepping.measure(env, policy, run._replace(env=env_state))
    if state.outcome.keys() & {"reward", "earned"}:
        total -= env.jump(state.run.env, state.action, first, jnp.maximum(rounds - 1, 0), None)[1]
    inside = stepping.outcome(state.action, total, total)
    outcome = {n: jnp.where(rounds == 0, x, inside[n]) for n, x in state.outcome.items()}
    return stepping.joined(outputs, outcome)


def _choose(env: Environment, policy: Holding, state: State, noise: Noise) -> State:
    if state.learnt is not None:
        state = state._replace(learnt=(state.run.policy,))
    first = state.done + 1
    action, run = stepping.choose(env, policy, state.run, first, (None, noise))
    further = jnp.maximum(jnp.minimum(policy.held(run.policy), state.horizon - first), 0)
    return stepping.strongly_typed(state._replace(run=run, action=action, ends=first + further))
