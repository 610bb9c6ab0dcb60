"""One round of one run: who is called, with what, and in which order."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits import core
from jaxbandits.actions.membership import is_playable
from jaxbandits.core import (
    Action,
    Clairvoyant,
    Environment,
    Feedback,
    Holding,
    Identifying,
    Informed,
    Policy,
    Problem,
)
from jaxbandits.core.annotations import Count, Flag, Key, Noise, Round
from jaxbandits.core.checks import is_built_in
from jaxbandits.core.problem import Told, with_numbers
from jaxbandits.engine.mistakes import assert_shape
from jaxbandits.engine.play import stopping
from jaxbandits.engine.play.diagnostics import DIAGNOSTICS, Hold, Step, Tracked
from jaxbandits.engine.play.keys import Stream, round_key, stream_key
from jaxbandits.engine.play.probes import Probes, as_diagnostic

Tree = TypeVar("Tree")
MAX_HORIZON = 2 * 10**9  # rounds are counted in 32 bits when float64 is off


class State(NamedTuple):
    env: PyTree
    policy: PyTree
    tracked: dict[str, Tracked]  # each diagnostic and probe that was asked for
    played_illegal: Array | None  # an action outside the set; None if that is not checked
    clock: stopping.Clock | None = None  # None unless the policy may stop


# The conditions of a policy's `review`, in a form that a traced function can return:
# (position, requirement, fatal) -> (holds, value).
Review = dict[tuple[int, str, bool], tuple[Array, PyTree]]


def check_horizon(env: Environment, horizon: int) -> None:
    if env.max_horizon is not None and horizon > env.max_horizon:
        raise ValueError(
            f"horizon is {horizon:,}, but the environment's costs cover only "
            f"{env.max_horizon:,} rounds: shorten the horizon or lengthen the table"
        )


def start(
    env: Environment,
    policy: Policy,
    horizon: Round,
    key: Key,
    trace: tuple[str, ...],
    play_round: Callable[..., tuple] | None = None,
    probes: Probes = (),
    told: Told = (),
) -> tuple[Problem, State]:
    """The problem and the state before round 1. A pair that cannot work is refused here.

    `play_round` is `step` for this pair, if the caller has a jitted one whose trace can be reused.
    """
    problem = with_numbers(problem_for(env, policy, horizon), dict(told))
    clock = stopping.Clock.at_start(env, policy) if isinstance(policy, Identifying) else None
    policy_state = policy.init(problem, stream_key(key, Stream.POLICY_INIT))
    if isinstance(policy, Informed):
        policy_state = policy.inform(policy_state, env.hindsight(horizon))
    diagnostics = {name: DIAGNOSTICS[name] for name in trace if name in DIAGNOSTICS}
    diagnostics |= {name: as_diagnostic(name, probe) for name, probe in probes}
    tracked = {name: Tracked(x, x.start(policy, problem)) for name, x in diagnostics.items()}
    played_illegal = None if is_built_in(policy) else jnp.zeros((), bool)
    state = State(env.init(stream_key(key, Stream.ENV_INIT)), policy_state, tracked, played_illegal)
    first = jnp.ones((), int)
    noise = draw(env, policy, problem, key, first)
    play_round = play_round or functools.partial(step, env, policy)
    after, _ = jax.eval_shape(play_round, strongly_typed(state), first, noise)
    tracked = jax.tree.map(lambda x, y: jnp.broadcast_to(x, y.shape), tracked, after.tracked)
    return problem, promoted(state._replace(tracked=tracked), after)._replace(clock=clock)


def problem_for(env: Environment, policy: Policy, horizon: Round) -> Problem:
    problem = env.problem(horizon)
    _check_feedback(env, policy, problem)
    if not env.actions_change:
        return problem
    return dataclasses.replace(problem, actions=problem.actions.varying(), actions_change=True)


def review_of(policy: Policy, problem: Problem, state: State) -> Review:
    conditions = enumerate(policy.review(problem, state.policy))
    return {(i, x.demand, x.fatal): (jnp.asarray(x.holds), x.value) for i, x in conditions}


def draw(env: Environment, policy: Policy, problem: Problem, key: Key, t: Round) -> tuple:
    env_noise = env.draw(round_key(key, Stream.ENV_NOISE, t))
    return env_noise, policy.draw(problem, round_key(key, Stream.POLICY_NOISE, t))


def step(
    env: Environment, policy: Policy, state: State, t: Round, noise: tuple
) -> tuple[State, dict[str, Array]]:
    """Round t: the next state, and its `outcome`."""
    if state.clock is None or not isinstance(policy, Identifying):
        return _played(env, policy, state, t, noise)

    def play() -> tuple[State, dict[str, Array]]:
        after, values = _played(env, policy, state, t, noise)
        return after._replace(clock=stopping.Clock.after(policy, after.policy, t)), values

    return stopping.unless_stopped(state.clock, state, play)


def _played(
    env: Environment, policy: Policy, state: State, t: Round, noise: tuple
) -> tuple[State, dict[str, Array]]:
    action, chosen = choose(env, policy, state, t, noise)
    ends_hold = policy.held(chosen.policy) == 0 if isinstance(policy, Holding) else True
    after, feedback, values = conclude(env, policy, chosen, action, t, noise[0])
    actions = env.offer(state.env, t)
    seen = Step(t, env, state.env, policy, state.policy, after.policy, actions, action, feedback)
    totals = track(env, policy, chosen, action, t, 1, ends_hold, seen)
    return strongly_typed((totals._replace(env=after.env, policy=after.policy), values))


def choose(
    env: Environment, policy: Policy, state: State, t: Round, noise: tuple
) -> tuple[Action, State]:
    actions, learnt, (env_noise, policy_noise) = env.offer(state.env, t), state.policy, noise
    if isinstance(policy, Clairvoyant):
        learnt = policy.foresee(learnt, env.reveal(state.env, t, env_noise))
    action, learnt = policy.select(learnt, actions, t, policy_noise)
    requirement = (
        f"policy: {type(policy).__name__}.select must return (action, state), with an Action"
    )
    if not isinstance(action, Action):
        raise TypeError(f"{requirement} such as actions.argmax gives; got {action!r:.80}")
    assert_shape(
        jnp.asarray(action.vector), (actions.dim,), f"{requirement} of {actions.dim} numbers"
    )
    return action, state._replace(policy=learnt)


def track(
    env: Environment,
    policy: Policy,
    state: State,
    action: Action,
    t: Round,
    rounds: Count,
    ends_hold: Flag,
    step: Step | None = None,
) -> State:
    """Check an action that is held for `rounds`, and add it to the diagnostics and probes."""
    actions = env.offer(state.env, t)
    hold = Hold(env, state.env, policy, state.policy, actions, action, t, rounds, ends_hold, step)
    if state.played_illegal is not None:
        is_illegal = (rounds > 0) & ~is_playable(actions, action)
        state = state._replace(played_illegal=state.played_illegal | is_illegal)
    return state._replace(tracked={name: x.plus(hold) for name, x in state.tracked.items()})


def conclude(
    env: Environment, policy: Policy, state: State, action: Action, t: Round, noise: Noise
) -> tuple[State, Feedback, dict[str, Array]]:
    """The rest of a round, once the action is chosen: the reward, and the policy's update."""
    actions = env.offer(state.env, t)
    env_state, feedback = env.step(state.env, action, t, noise)
    earned = feedback.reward if feedback.action is None else feedback.earned
    if feedback.earned is not None:  # the policy must not see it before it arrives
        feedback = dataclasses.replace(feedback, earned=None)

    def update(before: PyTree, shown: Feedback) -> PyTree:
        rewarded = action if shown.action is None else shown.action  # a delay gives an older one
        return strongly_typed(policy.update(before, actions, rewarded, shown))

    if feedback.arrived is None:
        learnt = update(state.policy, feedback)
    else:
        learnt = _on_arrival(update, state.policy, feedback)
    state = state._replace(env=env_state, policy=learnt)
    return strongly_typed((state, feedback, outcome(action, feedback.reward, earned)))


def _on_arrival(
    update: Callable[[PyTree, Feedback], PyTree], state: PyTree, feedback: Feedback
) -> PyTree:
    """The policy's state after an update for each late reward that has arrived, if any has."""
    kept = promoted(strongly_typed(state), jax.eval_shape(lambda: update(state, feedback)))
    if feedback.arrivals is not None:
        return feedback.arrivals.fold(lambda *given: promoted(update(*given), kept), kept)
    # A branch and not a `where`, which would pass over the whole state in every round.
    assert feedback.arrived is not None
    return jax.lax.cond(
        feedback.arrived, lambda: promoted(update(state, feedback), kept), lambda: kept
    )


def outcome(action: Action, reward: Array, earned: Array | None) -> dict[str, Array]:
    values = {"action": action.vector, "reward": reward, "arm": action.index, "earned": earned}
    return {name: x for name, x in values.items() if x is not None}


def selected(outcome: dict[str, Array], trace: tuple[str, ...]) -> dict[str, Array]:
    """What `trace` asks for, of a round's outcome. A name that ends in "?" may be missing."""
    for name in trace:
        if name not in outcome and name not in DIAGNOSTICS and not name.endswith("?"):
            raise ValueError(f"trace names {name!r}, but this run offers only {list(outcome)}")
    return {name: outcome[name] for name in (x.rstrip("?") for x in trace) if name in outcome}


def measure(env: Environment, policy: Policy, state: State) -> dict[str, Array]:
    """The regret is NaN once the policy has played outside the actions."""
    regret = env.regret(state.env)
    if state.played_illegal is not None:
        regret = jnp.where(state.played_illegal, jnp.nan, regret)
    totals = {name: tracked.value for name, tracked in state.tracked.items()}
    own = {"regret": regret}
    if state.clock is not None and isinstance(policy, Identifying):
        own |= stopping.variables(env, policy, state.env, state.policy, state.clock)
    return joined(own, env.metrics(state.env), policy.metrics(state.policy), totals)


def joined(*outputs: dict[str, Array]) -> dict[str, Array]:
    """All in one dict, in which none may hide another."""
    names = [name for part in outputs for name in part]
    for name in names:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a metric's name must be text, got {name!r}")
        if names.count(name) > 1:
            raise ValueError(
                f"a metric is named {name!r}, as is the regret, a trace, a probe or a metric: "
                "rename it"
            )
    return {name: x for part in outputs for name, x in part.items()}


def _check_feedback(env: Environment, policy: Policy, problem: Problem) -> None:
    for name, kind in ("policy.needs", policy.needs), ("Problem.feedback", problem.feedback):
        if kind not in core.FEEDBACK_KINDS:
            raise ValueError(f"{name} must be one of {core.FEEDBACK_KINDS}, got {kind!r}")
    if core.FEEDBACK_KINDS.index(policy.needs) > core.FEEDBACK_KINDS.index(problem.feedback):
        raise ValueError(
            f"policy {type(policy).__name__} needs {policy.needs} feedback, "
            f"but env {type(env).__name__} gives only {problem.feedback} feedback"
        )
    if problem.delay and not policy.tolerates_delay:
        raise ValueError(
            f"policy {type(policy).__name__} needs each reward at once, "
            f"but env {type(env).__name__} has a delay of up to {problem.delay}"
        )


def strongly_typed(tree: Tree) -> Tree:
    """Give Python numbers a definite dtype, which a loop's state must have."""
    return jax.tree.map(lambda x: jnp.asarray(x, x.dtype), jax.tree.map(jnp.asarray, tree))


def promoted(state: Tree, after: PyTree) -> Tree:
    """`state` in the dtypes that it has `after` a round, so that a total may start as plain 0."""
    structures: list[object] = [jax.tree.structure(state), jax.tree.structure(after)]
    if structures[0] != structures[1]:
        raise TypeError(
            "the state of the environment and of the policy must keep its structure, "
            f"but init gives {structures[0]} and a round gives {structures[1]}"
        )

    def promote(path: tuple, leaf: Array, following: jax.ShapeDtypeStruct) -> Array:
        where = f"state{jax.tree_util.keystr(path)}"
        assert_shape(following, jnp.shape(leaf), f"{where} must keep its shape from init")
        if jax.dtypes.issubdtype(following.dtype, jax.dtypes.prng_key):
            return leaf
        return jnp.asarray(leaf, jnp.result_type(leaf, following.dtype))

    return jax.tree.map_with_path(promote, state, after)
