"""The run of an `Identifying` policy: when it stops, how it stands still, and its variables."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits.actions.membership import is_playable
from jaxbandits.core import Action, Environment, Identifying
from jaxbandits.core.annotations import Round, State
from jaxbandits.core.checks import is_built_in, overrides
from jaxbandits.engine.mistakes import assert_shape


class Clock(NamedTuple):
    samples: Array  # the rounds played
    stopped: Array

    @classmethod
    def at_start(cls, env: Environment, policy: Identifying) -> "Clock":
        if not overrides(env, Environment, "simple_regret", "parameter"):
            raise ValueError(
                f"policy {type(policy).__name__} looks for the best action, but env "
                f"{type(env).__name__} has none: it defines neither `parameter` nor `simple_regret`"
            )
        return cls(jnp.zeros((), int), jnp.zeros((), bool))

    @classmethod
    def after(cls, policy: Identifying, state: State, t: Round) -> "Clock":
        stops = policy.stop(state, t)
        requirement = f"policy: {type(policy).__name__}.stop must return one boolean"
        if not isinstance(stops, bool) and getattr(stops, "dtype", None) != jnp.bool_:
            raise TypeError(f"{requirement}, got {stops!r:.60}")
        assert_shape(stops := jnp.asarray(stops, bool), (), requirement)
        return cls(jnp.asarray(t, int), stops)


def unless_stopped(clock: Clock, state: PyTree, play: Callable[[], tuple]) -> tuple:
    """The state and the outcome that `play` gives; or the same state, no arm (-1) and zeros."""
    traced = jax.jit(play)  # so that its shapes cost no second trace
    shapes = traced.eval_shape()[1]
    blank = {name: jnp.full(x.shape, -(name == "arm"), x.dtype) for name, x in shapes.items()}
    return jax.lax.cond(clock.stopped, lambda: (state, blank), traced)


def variables(
    env: Environment, policy: Identifying, env_state: State, state: State, clock: Clock
) -> dict[str, Array]:
    """They are floats, so that a result can mark with NaN the cells that do not have them."""
    actions = env.offer(env_state, clock.samples)
    answer = policy.recommend(state, actions)
    requirement = f"policy: {type(policy).__name__}.recommend must return an Action"
    if not isinstance(answer, Action):
        raise TypeError(f"{requirement}, such as actions.argmax gives; got {answer!r:.80}")
    assert_shape(
        jnp.asarray(answer.vector), (actions.dim,), f"{requirement} of {actions.dim} numbers"
    )
    gap = jnp.asarray(env.simple_regret(env_state, answer, clock.samples), float)
    if not is_built_in(policy):
        gap = jnp.where(is_playable(actions, answer), gap, jnp.nan)
    return {
        "samples": clock.samples.astype(float),
        "stopped": clock.stopped.astype(float),
        "wrong": (clock.stopped & (gap != 0)).astype(float),
        "simple_regret": gap,
    }
