"""One run played by the decision: each hold is a jump, and then its last round as usual.

The noise of a hold is keyed by its number. A recorded round inside a hold is only previewed, by its
conditional mean, so what is recorded changes no draw.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import Action, Environment, Holding, Policy, Problem
from jaxbandits.engine.play import stepping
from jaxbandits.engine.play.keys import Stream, round_key


class State(NamedTuple):
    """A run in which `action` has been chosen for rounds `done` + 1 to `ends`."""

    run: stepping.State
    action: Action
    done: Array
    ends: Array
    holds: Array  # played so far
    horizon: Array
    played: dict[str, Array]  # in round `done`


def can_jump(env: Environment, policy: Policy) -> bool:
    jumps = type(env).jump is not Environment.jump
    return jumps and isinstance(policy, Holding) and not env.actions_change


def start(
    env: Environment, policy: Any, problem: Problem, state: stepping.State, key: Array, trace: tuple
) -> State:
    zero = jnp.zeros((), int)
    _, _, policy_noise = draw(env, policy, problem, key, zero)
    blank = State(state, Action(zero), zero, zero, zero, jnp.asarray(problem.horizon), {})
    chosen = _choose(env, policy, blank, policy_noise)
    return chosen._replace(
        played=stepping.traced(stepping.played(chosen.action, jnp.zeros(())), trace)
    )


def draw(env: Environment, policy: Policy, problem: Problem, key: Array, number: Array) -> tuple:
    """The noise of that hold's jump and last round, and of the choice that follows."""
    jump = env.draw_jump(round_key(key, Stream.JUMP_NOISE, number))
    return jump, *stepping.draw(env, policy, problem, key, number)


def measure(env: Environment, policy: Policy, state: State, t: Array) -> dict[str, Array]:
    """The outputs at round t, which is `done` or lies inside the chosen hold."""
    rounds, first = t - state.done, state.done + 1
    env_state, total = env.jump(state.run.env, state.action, first, rounds, None)
    seen = stepping.track(env, policy, state.run, state.action, first, rounds, False)
    outputs = stepping.measure(env, policy, seen._replace(env=env_state))
    if "reward" in state.played:
        total -= env.jump(state.run.env, state.action, first, jnp.maximum(rounds - 1, 0), None)[1]
    inside = stepping.played(state.action, total)
    return outputs | {n: jnp.where(rounds == 0, x, inside[n]) for n, x in state.played.items()}


def step(env: Environment, policy: Any, state: State, noise: tuple) -> State:
    """Play the chosen hold, and choose the next."""
    jump_noise, env_noise, policy_noise = noise
    action, first, jumped = state.action, state.done + 1, state.ends - state.done - 1
    is_whole = jumped == policy.held(state.run.policy)  # the horizon may have cut it
    own = stepping.track(env, policy, state.run, action, first, jumped + 1, is_whole)
    env_state, total = env.jump(own.env, action, first, jumped, jump_noise)
    own = own._replace(env=env_state, policy=policy.skip(own.policy, jumped, total))
    own, played = stepping.conclude(env, policy, own, action, state.ends, env_noise)
    played = {name: played[name] for name in state.played}
    state = state._replace(run=own, done=state.ends, holds=state.holds + 1, played=played)
    return _choose(env, policy, state, policy_noise)


def _choose(env: Environment, policy: Any, state: State, noise: Any) -> State:
    first = state.done + 1
    action, own = stepping.choose(env, policy, state.run, first, (None, noise))
    further = jnp.maximum(jnp.minimum(policy.held(own.policy), state.horizon - first), 0)
    return stepping.strong(state._replace(run=own, action=action, ends=first + further))
