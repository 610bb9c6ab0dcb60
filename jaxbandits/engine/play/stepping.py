"""One run of one policy in one environment: the protocol that `rollout` and `simulate` share."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core import (
    FEEDBACK_KINDS,
    Action,
    Clairvoyant,
    Environment,
    Holding,
    Informed,
    Policy,
    Problem,
)
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import Condition, as_integer, is_number
from jaxbandits.engine.backends.tracing import jitted
from jaxbandits.engine.play.keys import Stream, round_key, stream_key
from jaxbandits.engine.play.trackers import TRACKERS, Play, trace_names

MAX_HORIZON = 2 * 10**9  # rounds are counted in 32 bits when float64 is off


class State(NamedTuple):
    env: Any
    policy: Any
    tracked: dict[str, Any]


# A policy's conditions as a pytree: (position, demand, fatal) -> (holds, value).
Review = dict[tuple[int, str, bool], tuple[Any, Any]]


def rollout(
    env: Environment, policy: Policy, key: Array, horizon: int, *, trace: Iterable[str] = ()
) -> dict[str, Array]:
    """Play one run, in the caller's precision. It is pure: use it in `jit`, `vmap` or `grad`.

    Returns:
        An array with a row for every round under "regret", "reward", "action", "arm" (if the
        actions are listed) and each metric, and under each name in `trace`. Being pure, it cannot
        raise on a numerical failure as `simulate` does: the regret is NaN from that round on. So it
        is in every round, if traced numbers turn out to be ones that the policy refuses.
    """
    horizon = as_integer("horizon", horizon, 1, MAX_HORIZON)
    for name, value, kind in ("env", env, Environment), ("policy", policy, Policy):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be one {kind.__name__}, got {value!r:.60}")
    check_horizon(env, horizon)
    env, policy = on_device((env, policy))
    outputs, found = _rollout(env, policy, key, horizon, trace_names(trace))
    for (_, demand, fatal), (holds, value) in found.items():
        if not is_traced(holds):
            Condition(holds, demand, value, fatal).enforce(f"{type(policy).__name__}: ")
        elif fatal:
            outputs["regret"] = jnp.where(holds, outputs["regret"], jnp.nan)
    return outputs


@jitted
def _rollout(
    env: Environment, policy: Policy, key: Array, horizon: int, trace: tuple[str, ...]
) -> tuple[dict[str, Array], Review]:
    problem, state = start(env, policy, jnp.asarray(horizon, int), key, trace)
    rounds = jnp.arange(1, horizon + 1)
    noise = jax.vmap(lambda t: draw(env, policy, problem, key, t))(rounds)

    def play(state: State, inputs: tuple[Array, Any]) -> tuple[State, dict[str, Array]]:
        state, offered = step(env, policy, state, *inputs)
        traced(offered, trace)
        return state, measure(env, policy, state) | offered

    return jax.lax.scan(play, state, (rounds, noise))[1], review_of(policy, problem, state)


def on_device(modules: Any) -> Any:
    return jax.tree.map(lambda x: jnp.asarray(x) if is_number(x) else x, modules)


def check_horizon(env: Environment, horizon: int) -> None:
    if env.max_horizon is not None and horizon > env.max_horizon:
        raise ValueError(
            f"horizon is {horizon:,}, but the environment's costs cover only "
            f"{env.max_horizon:,} rounds: shorten the horizon or lengthen the table"
        )


def start(
    env: Environment,
    policy: Policy,
    horizon: Array,
    key: Array,
    trace: tuple[str, ...],
    play_round: Callable[..., tuple] | None = None,
) -> tuple[Problem, State]:
    """The problem and the state before round 1. A pair that cannot work is refused here.

    `play_round` is `step` for this pair, if the caller has a jitted one whose trace can be reused.
    """
    problem = env.problem(horizon)
    _check_feedback(env, policy, problem)
    if env.actions_change:
        problem = dataclasses.replace(
            problem, actions=problem.actions.varying(), actions_change=True
        )
    policy_state = policy.init(problem, stream_key(key, Stream.POLICY_INIT))
    if isinstance(policy, Informed):
        policy_state = policy.inform(policy_state, env.hindsight(horizon))
    tracked = {name: TRACKERS[name].start(policy, problem) for name in trace if name in TRACKERS}
    state = State(env.init(stream_key(key, Stream.ENV_INIT)), policy_state, tracked)
    first = jnp.ones((), int)
    noise = draw(env, policy, problem, key, first)
    play_round = play_round or functools.partial(step, env, policy)
    after, _ = jax.eval_shape(play_round, strong(state), first, noise)
    tracked = jax.tree.map(lambda x, y: jnp.broadcast_to(x, y.shape), tracked, after.tracked)
    return problem, _settled(state._replace(tracked=tracked), after)


def review_of(policy: Policy, problem: Problem, state: State) -> Review:
    return {
        (position, condition.demand, condition.fatal): (
            jnp.asarray(condition.holds),
            condition.value,
        )
        for position, condition in enumerate(policy.review(problem, state.policy))
    }


def draw(env: Environment, policy: Policy, problem: Problem, key: Array, t: Array) -> tuple:
    return (
        env.draw(round_key(key, Stream.ENV_NOISE, t)),
        policy.draw(problem, round_key(key, Stream.POLICY_NOISE, t)),
    )


def step(
    env: Environment, policy: Policy, state: State, t: Array, noise: tuple
) -> tuple[State, dict[str, Array]]:
    """Round t: the next state, and what was played."""
    action, state = choose(env, policy, state, t, noise)
    ends_hold = policy.held(state.policy) == 0 if isinstance(policy, Holding) else True
    state = track(env, policy, state, action, t, 1, ends_hold)
    return conclude(env, policy, state, action, t, noise[0])


def choose(
    env: Environment, policy: Policy, state: State, t: Array, noise: tuple
) -> tuple[Action, State]:
    actions, own, (env_noise, policy_noise) = env.offer(state.env, t), state.policy, noise
    if isinstance(policy, Clairvoyant):
        own = policy.foresee(own, env.reveal(state.env, t, env_noise))
    action, own = policy.select(own, actions, t, policy_noise)
    if not isinstance(action, Action) or jnp.shape(action.vector) != (actions.dim,):
        raise TypeError(
            f"policy: {type(policy).__name__}.select must return (action, state), with an Action "
            f"of {actions.dim} coordinates such as actions.argmax gives; got {action!r:.80}"
        )
    return action, state._replace(policy=own)


def track(
    env: Environment, policy: Policy, state: State, action: Action, t: Array, *hold: Any
) -> State:
    play = Play(env, state.env, policy, state.policy, env.offer(state.env, t), action, t, *hold)
    return state._replace(tracked={n: TRACKERS[n].add(x, play) for n, x in state.tracked.items()})


def conclude(
    env: Environment, policy: Policy, state: State, action: Action, t: Array, noise: Any
) -> tuple[State, dict[str, Array]]:
    actions = env.offer(state.env, t)
    env_state, feedback = env.step(state.env, action, t, noise)
    earner = action if feedback.action is None else feedback.action

    def update() -> Any:
        return policy.update(state.policy, actions, earner, feedback)

    own = update() if feedback.arrived is None else _if(feedback.arrived, update, state.policy)
    return strong((State(env_state, own, state.tracked), played(action, feedback.reward)))


def _if(arrived: Array, update: Callable[[], Any], before: Any) -> Any:
    """A branch and not a `where`, which would pass over the whole state in every round."""
    after = jax.eval_shape(update)
    before = _settled(strong(before), after)

    def updated() -> Any:
        return _settled(strong(update()), before)

    return jax.lax.cond(arrived, updated, lambda: before)


def played(action: Action, reward: Array) -> dict[str, Array]:
    arm = {} if action.index is None else {"arm": action.index}
    return {"action": action.vector, "reward": reward} | arm


def traced(offered: dict[str, Array], trace: tuple[str, ...]) -> dict[str, Array]:
    for name in trace:
        if name not in offered and name not in TRACKERS:
            raise ValueError(f"trace names {name!r}, but this run offers only {list(offered)}")
    return {name: offered[name] for name in trace if name in offered}


def measure(env: Environment, policy: Policy, state: State) -> dict[str, Array]:
    metrics = env.metrics(state.env) | policy.metrics(state.policy)
    totals = {name: TRACKERS[name].read(total) for name, total in state.tracked.items()}
    return {"regret": env.regret(state.env)} | metrics | totals


def _check_feedback(env: Environment, policy: Policy, problem: Problem) -> None:
    for name, kind in ("policy.needs", policy.needs), ("Problem.feedback", problem.feedback):
        if kind not in FEEDBACK_KINDS:
            raise ValueError(f"{name} must be one of {FEEDBACK_KINDS}, got {kind!r}")
    if FEEDBACK_KINDS.index(policy.needs) > FEEDBACK_KINDS.index(problem.feedback):
        raise ValueError(
            f"policy {type(policy).__name__} needs {policy.needs} feedback, "
            f"but env {type(env).__name__} gives only {problem.feedback} feedback"
        )
    if problem.delay and not policy.tolerates_delay:
        raise ValueError(
            f"policy {type(policy).__name__} needs each reward at once, "
            f"but env {type(env).__name__} has a delay of {problem.delay}"
        )


def strong(tree: Any) -> Any:
    """Give Python numbers a definite dtype, which a loop's state must have."""
    return jax.tree.map(lambda x: jnp.asarray(x, x.dtype), jax.tree.map(jnp.asarray, tree))


def _settled(state: Any, after: Any) -> Any:
    """`state` in the dtypes that it has after a round, so that a counter may start as plain 0."""
    structures: list[Any] = [jax.tree.structure(state), jax.tree.structure(after)]
    if structures[0] != structures[1]:
        raise TypeError(
            "the state of the environment and of the policy must keep its structure, "
            f"but init gives {structures[0]} and a round gives {structures[1]}"
        )

    def settle(path: Any, leaf: Any, following: jax.ShapeDtypeStruct) -> Array:
        if jnp.shape(leaf) != following.shape:
            raise TypeError(
                f"state{jax.tree_util.keystr(path)} must keep its shape, but init gives "
                f"{jnp.shape(leaf)} and a round {following.shape}"
            )
        if jax.dtypes.issubdtype(following.dtype, jax.dtypes.prng_key):
            return leaf
        return jnp.asarray(leaf, jnp.result_type(leaf, following.dtype))

    return jax.tree.map_with_path(settle, state, after)
