"""Totals over every round, whether recorded or not. One that is not asked for costs nothing."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import Action, ActionSet, Environment, Policy, Problem
from jaxbandits.core.ridge import Ridge
from jaxbandits.core.sums import Sum


class Play(NamedTuple):
    """An action, held for `rounds` from round t. Both states are those from before its rewards."""

    env: Environment
    env_state: Any
    policy: Policy
    policy_state: Any
    actions: ActionSet
    action: Action
    t: Array
    rounds: Any
    ends_hold: Any  # always so, for a policy that does not hold


class Tracker(NamedTuple):
    start: Callable[[Policy, Problem], Any]
    add: Callable[[Any, Play], Any]
    read: Callable[[Any], Array]


def _add_pull(total: Any, play: Play) -> Array:
    if play.action.index is None:
        raise ValueError("trace names 'pulls', which needs a FiniteSet: trace 'usage' instead")
    return total + play.rounds * (jnp.arange(len(play.actions.vertices())) == play.action.index)


def _add_distance(farthest: Array, play: Play) -> Array:
    ridge, radius = play.policy.confidence(play.policy_state, play.t)
    distance = ridge.distance(play.env.parameter(play.env_state, play.t))
    return jnp.maximum(farthest, jnp.where(distance == 0, 0, distance / radius))


def _start_design(policy: Policy, problem: Problem) -> tuple[Ridge, Sum]:
    """V is rebuilt from the actions alone, so that it can be had for any policy."""
    reg = getattr(policy.tuned(problem), "reg", 1.0)
    return Ridge.empty(problem.actions.varying(), reg, log_det=True), Sum.zeros()


def _add_design(total: tuple[Ridge, Sum], play: Play) -> tuple[Ridge, Sum]:
    (ridge, potential), vector = total, jnp.where(play.ends_hold, play.action.vector, 0)
    potential = potential.plus(jnp.minimum(vector @ (vector @ ridge.inverse), 1))
    return ridge.observe(play.actions.varying(), Action(vector), 0.0), potential


TRACKERS = {
    "usage": Tracker(
        lambda policy, problem: Sum.zeros(problem.actions.dim),
        lambda total, play: total.plus(play.rounds * play.action.vector),
        lambda total: total.value,
    ),
    "pulls": Tracker(lambda policy, problem: jnp.zeros((), int), _add_pull, lambda total: total),
    "distance": Tracker(lambda policy, problem: jnp.zeros(()), _add_distance, lambda most: most),
    "escaped": Tracker(
        lambda policy, problem: jnp.zeros(()),
        _add_distance,
        lambda most: jnp.where(jnp.isnan(most), jnp.nan, most > 1),
    ),
    "potential": Tracker(_start_design, _add_design, lambda total: total[1].value),
    "log_det": Tracker(_start_design, _add_design, lambda total: total[0].log_det),
}

# The last dimension, in a result, of the traces that have one.
LAST_DIMENSIONS = {"action": "coordinate", "usage": "coordinate", "pulls": "row"}
TRACES = ("action", "arm", "reward", *TRACKERS)


def trace_names(trace: Any) -> tuple[str, ...]:
    names = [trace] if isinstance(trace, str) or not isinstance(trace, Iterable) else list(trace)
    for name in names:
        if name not in TRACES:
            raise ValueError(f"trace must name some of {TRACES}, got {name!r}")
    return tuple(sorted(set(names)))
