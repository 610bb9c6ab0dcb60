"""Whether a user's own policy or environment keeps the rules on which `simulate` relies."""

import operator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxbandits.actions.polytopes import Simplex
from jaxbandits.core import Environment, Identifying, Policy
from jaxbandits.engine.context import Context
from jaxbandits.engine.mistakes import assert_shape, explaining_mistakes
from jaxbandits.engine.play import stepping
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.rollout import rollout
from jaxbandits.engine.simulate import simulate
from jaxbandits.engine.tracing import on_device
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import UniformCosts
from jaxbandits.environments.stochastic import StochasticLinear
from jaxbandits.policies.references import Uniform

_RUNS = 3
_DIRECTIONS = 32
_ROUNDING = 1e-6


def check_conformance(
    subject: Policy | Environment, partner: Policy | Environment | None = None, *, horizon: int = 50
) -> None:
    """Play a few short runs, and raise an error that explains the first rule broken.

    The steps must compile; be pure; keep the structure, shapes and dtypes of their state, in both
    precisions; give no NaN; repeat exactly; give the same run alone as beside others; and play
    within the actions, where those are fixed. Passing says nothing of regret.

    Args:
        subject: A policy or an environment.
        partner: What it plays with. A policy's default has three dimensions and gives the feedback
            that it needs, and an environment's is `Uniform()`.
        horizon: The rounds in each run.

    Raises:
        TypeError: If a rule is broken.
        FloatingPointError: If a run gives a NaN or an infinity.
    """
    env, policy = _pair(subject, partner)
    with explaining_mistakes():
        for dtype in "float32", "float64":
            with Context.of(dtype).entered():
                _check_steps(env, policy, horizon)
    options: dict = {"horizon": horizon, "record": horizon, "trace": "action"}
    first, again = (simulate(env, policy, runs=_RUNS, jump=False, **options) for _ in range(2))
    if not first.data.equals(again.data):
        raise TypeError(
            "the same call gave other numbers the second time: a callback draws or counts "
            "on its own. Take all randomness from the key that draw is given"
        )
    with Context.of("float64").entered():
        alone = rollout(env, policy, run_key(0, _RUNS - 1), horizon)["regret"]
        if not np.allclose(first.regret[-1], alone, _ROUNDING, _ROUNDING * np.abs(alone).max()):
            raise TypeError(
                "a run differs beside others from what it is alone: a callback or a custom "
                "batching rule mixes runs, or ties are left to rounding (pass argmax a `tie`)"
            )
        played = first["action"].values
        if isinstance(policy, Identifying):
            played = played[first["samples"].values == first["round"].values[None]]
        _check_actions(env, played, horizon)


def _pair(subject: object, partner: object) -> tuple[Environment, Policy]:
    pair: tuple[object, object]
    if isinstance(subject, Environment):
        pair = subject, Uniform() if partner is None else partner
    elif isinstance(subject, Policy):
        pair = _env_for(subject) if partner is None else partner, subject
    else:
        raise TypeError(
            f"subject must be a Policy or an Environment, with its parentheses; got {subject!r:.60}"
        )
    if not isinstance(pair[0], Environment) or not isinstance(pair[1], Policy):
        raise TypeError(
            f"partner must be an Environment for a Policy, or the reverse; got {partner!r:.60}"
        )
    return pair[0], pair[1]


def _env_for(policy: Policy) -> Environment:
    if policy.needs == "bandit":
        return StochasticLinear(np.vstack([np.eye(3), [0.6, 0.8, 0]]), [0.5, 0.2, -0.1])
    return Adversarial(Simplex(3), UniformCosts(), policy.needs)


def _check_steps(env: Environment, policy: Policy, horizon: int) -> None:
    """Each method is traced on its own, so that an error can name it."""
    env, policy = on_device((env, policy))
    key, t = run_key(0, 0), jnp.ones((), int)
    problem, state = eqx.filter_eval_shape(stepping.start, env, policy, t * horizon, key, ())
    _pure(env, "init", key)
    _pure(policy, "init", problem, key)
    env_noise, noise = _pure(env, "draw", key), _pure(policy, "draw", problem, key)
    actions = _pure(env, "offer", state.env, t)
    action, chosen = _pure(policy, "select", state.policy, actions, t, noise)
    world, feedback = _pure(env, "step", state.env, action, t, env_noise)
    belief = _pure(policy, "update", chosen, actions, action, feedback)
    if isinstance(policy, Identifying):
        _pure(policy, "stop", belief, t)
        _pure(policy, "recommend", belief, actions)
    for name, value in ("reward", feedback.reward), ("regret", _pure(env, "regret", world)):
        assert_shape(value, (), f"the {name} must be one number")
    for module, before, after in (env, state.env, world), (policy, state.policy, belief):
        for (path, x), y in zip(
            jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
        ):
            if hasattr(y, "dtype") and x.dtype != y.dtype:
                raise TypeError(
                    f"{type(module).__name__}'s state{jax.tree_util.keystr(path)} must keep its "
                    f"dtype, but a round turns {x.dtype} into {y.dtype}"
                )


def _pure(module: Policy | Environment, name: str, *arguments: PyTree) -> PyTree:
    """The shapes that a method returns, if it does the same thing each time that it is traced."""
    where = f"{type(module).__name__}.{name}"

    def traced() -> tuple:
        def call(*inputs: PyTree) -> PyTree:  # new each time, so that JAX remembers nothing
            leaves, structure = jax.tree.flatten(inputs)
            outputs = getattr(inputs[0], name)(*inputs[1:])
            now, new_structure = jax.tree.flatten(inputs)
            if operator.ne(new_structure, structure) or any(map(operator.is_not, now, leaves)):
                raise TypeError(f"{where} changes what it is given: return a new state instead")
            return outputs

        return eqx.filter_make_jaxpr(call)(module, *arguments)

    (first, shapes, rest), (second, _, other_rest) = traced(), traced()
    constants = [jax.tree.leaves((x.consts, y)) for x, y in ((first, rest), (second, other_rest))]
    if str(first) != str(second) or not all(map(_equal, *constants)):
        raise TypeError(
            f"{where} is not pure: it does something else each time that it is called. Python runs "
            "it only to compile it, so numpy.random, a clock or a counter would give every round "
            "and run the same value. Draw from the key with jax.random, and count in the state"
        )
    return eqx.combine(shapes, rest)


def _equal(left: PyTree, right: PyTree) -> bool:
    return left is right or bool(jnp.array_equal(left, right))


def _check_actions(env: Environment, played: np.ndarray, horizon: int) -> None:
    """No action may go farther in any direction than the oracle's best."""
    if env.actions_change:
        return
    actions = env.problem(horizon).actions
    played = played.reshape(-1, actions.dim)
    random = np.random.default_rng(0).normal(size=(_DIRECTIONS, actions.dim))
    directions = np.vstack([random, played])
    reach = np.asarray(jax.jit(jax.vmap(actions.support))(directions))
    slack = 1e-4 * np.abs(played) @ np.abs(directions).T + _ROUNDING * np.abs(reach).max()
    if (outside := (played @ directions.T > reach + slack).any(axis=1)).any():
        raise TypeError(
            f"select gave {played[outside.argmax()]}, which lies outside the actions: "
            "take it from actions.argmax, actions.optimistic or actions.nearest"
        )
