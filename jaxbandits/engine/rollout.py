"""`rollout`: one run as a pure JAX function, with every round kept."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits.core import Environment, Policy
from jaxbandits.core.annotations import Key, Noise, Round
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import Condition, as_integer, is_built_in
from jaxbandits.core.labels import labels_of, matched_within
from jaxbandits.engine import overflow
from jaxbandits.engine.play import stepping
from jaxbandits.engine.play.diagnostics import trace_names
from jaxbandits.engine.tracing import jitted, on_device


def rollout(
    env: Environment, policy: Policy, key: Key, horizon: int, *, trace: Iterable[str] = ()
) -> dict[str, Array]:
    """Play one run, in the caller's precision. It is pure: use it in `jit`, `vmap` or `grad`.

    Being pure, it cannot raise on a numerical failure as `simulate` does: the regret is NaN from
    that round on, as it is after an action that is not available. It is NaN in every round if the
    policy refuses parameters that were traced, or if an integer in your code overflows under `jit`
    or `vmap`.

    Returns:
        An array with a row for every round under "regret", "reward", "action", "arm" (if the
            actions are listed) and each metric, and under each name in `trace`.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> jb.rollout(env, jb.Constant([0, 1]), jb.run_key(0, 0), 3)["regret"].tolist()
        [1.0, 2.0, 3.0]
    """
    horizon = as_integer("horizon", horizon, 1, stepping.MAX_HORIZON)
    for name, value, kind in ("env", env, Environment), ("policy", policy, Policy):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be one {kind.__name__}, got {value!r:.60}")
    stepping.check_horizon(env, horizon)
    policy = matched_within("policy", policy, labels_of(env))
    pair = on_device((env, policy))
    outputs, review, overflows = _rollout(*pair, key, horizon, trace_names(trace))
    if is_traced(overflows):
        wraps = jnp.stack([*overflows.values()]).any()
        outputs["regret"] = jnp.where(wraps, jnp.nan, outputs["regret"])
    else:
        overflow.refuse(overflows)
    for (_, requirement, fatal), (holds, value) in review.items():
        if not is_traced(holds):
            Condition(holds, requirement, value, fatal).enforce(f"{type(policy).__name__}: ")
        elif fatal:
            outputs["regret"] = jnp.where(holds, outputs["regret"], jnp.nan)
    return outputs


def each_round(
    env: Environment,
    policy: Policy,
    key: Key,
    horizon: int,
    trace: tuple[str, ...],
    look: Callable[[Round, stepping.State, stepping.State, dict[str, Array]], PyTree],
) -> tuple[PyTree, stepping.Review]:
    """What `look` makes of each round, from its number, the states around it and its outcome."""
    problem, first = stepping.start(env, policy, jnp.asarray(horizon, int), key, trace)
    rounds = jnp.arange(1, horizon + 1)
    noise = jax.vmap(lambda t: stepping.draw(env, policy, problem, key, t))(rounds)

    def play(before: stepping.State, inputs: tuple[Round, Noise]) -> tuple:
        after, outcome = stepping.step(env, policy, before, *inputs)
        return after, look(inputs[0], before, after, outcome)

    return jax.lax.scan(play, first, (rounds, noise))[1], stepping.review_of(policy, problem, first)


@jitted
def _rollout(
    env: Environment, policy: Policy, key: Key, horizon: int, trace: tuple[str, ...]
) -> tuple:
    """The outputs, the policy's `Review`, and the `Overflows`."""

    def outputs(t: Round, _: stepping.State, after: stepping.State, outcome: dict) -> dict:
        shown = stepping.selected(outcome, ("action", "reward", "arm?", *trace))
        return stepping.joined(stepping.measure(env, policy, after), shown)

    def play() -> tuple:
        return each_round(env, policy, key, horizon, trace, outputs)

    return (*play(), {}) if is_built_in((env, policy)) else overflow.Guarded(play)()
