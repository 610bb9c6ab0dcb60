"""The diagnostics that `trace` can name: totals over every round, recorded or not."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits.core import Action, ActionSet, Environment, Feedback, Policy, Problem
from jaxbandits.core.annotations import Count, Flag, State
from jaxbandits.core.arrays import Sum
from jaxbandits.core.ridge import Ridge


class Step(NamedTuple):
    """One round, as a `Probe` sees it.

    Attributes:
        t: The round, counted from 1.
        env: The run's environment.
        env_state: Its state before the round.
        policy: The policy, with the defaults that depend on the problem filled in.
        state: The policy's state before `select`.
        next_state: Its state after `update`.
        actions: What was offered.
        action: What was chosen.
        feedback: What the policy was shown.
    """

    t: Array
    env: Environment
    env_state: State
    policy: Policy
    state: State
    next_state: State
    actions: ActionSet
    action: Action
    feedback: Feedback


class Hold(NamedTuple):
    """An action, held for `rounds` from round t. Both states are those from before its rewards."""

    env: Environment
    env_state: State
    policy: Policy
    policy_state: State
    actions: ActionSet
    action: Action
    t: Array
    rounds: Count
    ends_hold: Flag  # always so, for a policy that does not hold
    step: Step | None  # None if the rounds are jumped over


class Diagnostic(NamedTuple):
    """A total's first value, how a hold adds to it, and the output that is read from it."""

    start: Callable[[Policy, Problem], PyTree]
    add: Callable[[PyTree, Hold], PyTree]
    read: Callable[[PyTree], Array]


class Tracked(eqx.Module):
    """A diagnostic and its running total, as a run's state carries them."""

    diagnostic: Diagnostic = eqx.field(static=True)
    total: PyTree

    def plus(self, hold: Hold) -> "Tracked":
        return Tracked(self.diagnostic, self.diagnostic.add(self.total, hold))

    @property
    def value(self) -> Array:
        return self.diagnostic.read(self.total)


def _add_pull(total: Array, hold: Hold) -> Array:
    if hold.action.index is None:
        raise ValueError("trace names 'pulls', which needs a FiniteSet: trace 'usage' instead")
    return total + hold.rounds * (jnp.arange(len(hold.actions.vertices())) == hold.action.index)


def _add_distance(farthest: Array, hold: Hold) -> Array:
    ridge, radius = hold.policy.confidence(hold.policy_state, hold.t)
    distance = ridge.distance(hold.env.parameter(hold.env_state, hold.t))
    return jnp.maximum(farthest, jnp.where(distance == 0, 0, distance / radius))


def _start_design(policy: Policy, problem: Problem) -> tuple[Ridge, Sum]:
    """V is rebuilt from the actions alone, so that it can be had for any policy."""
    reg = getattr(policy.tuned(problem), "reg", 1.0)
    return Ridge.empty(problem.actions.varying(), reg, log_det=True), Sum.zeros()


def _add_design(total: tuple[Ridge, Sum], hold: Hold) -> tuple[Ridge, Sum]:
    (ridge, potential), vector = total, jnp.where(hold.ends_hold, hold.action.vector, 0)
    potential = potential.plus(jnp.minimum(vector @ (vector @ ridge.inverse), 1))
    return ridge.observe(hold.actions.varying(), Action(vector), 0.0), potential


DIAGNOSTICS = {
    "usage": Diagnostic(
        lambda policy, problem: Sum.zeros(problem.actions.dim),
        lambda total, hold: total.plus(hold.rounds * hold.action.vector),
        lambda total: total.value,
    ),
    "pulls": Diagnostic(lambda policy, problem: jnp.zeros((), int), _add_pull, lambda total: total),
    "distance": Diagnostic(lambda policy, problem: jnp.zeros(()), _add_distance, lambda most: most),
    "escaped": Diagnostic(
        lambda policy, problem: jnp.zeros(()),
        _add_distance,
        lambda most: jnp.where(jnp.isnan(most), jnp.nan, most > 1),
    ),
    "potential": Diagnostic(_start_design, _add_design, lambda total: total[1].value),
    "log_det": Diagnostic(_start_design, _add_design, lambda total: total[0].log_det),
}

# The last dimension, in a result, of the traces that have one.
LAST_DIMENSIONS = {"action": "coordinate", "usage": "coordinate", "pulls": "row"}
TRACES = ("action", "arm", "reward", "earned", *DIAGNOSTICS)
BUILT_IN_VARIABLES = ("regret", "steady_state_regret", "exploring_share", "switches", *TRACES)


def trace_names(trace: object) -> tuple[str, ...]:
    names = [trace] if isinstance(trace, str) or not isinstance(trace, Iterable) else list(trace)
    for name in names:
        if name not in TRACES:
            raise ValueError(f"trace must name some of {TRACES}, got {name!r}")
    return tuple(sorted(set(map(str, names))))


def trace_for(variable: str) -> tuple[str, ...]:
    """What must be traced for the runs to have that variable."""
    return (variable,) if variable in (*DIAGNOSTICS, "reward", "earned") else ()
