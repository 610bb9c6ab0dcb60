"""A stochastic bandit whose rewards an attacker changes, within a budget."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet, row_of
from jaxbandits.core import Action, ActionSet, Conditions, Environment, Feedback, Problem, checks
from jaxbandits.core.annotations import Count, Key, Noise, Number, Round, State
from jaxbandits.core.arrays import Sum
from jaxbandits.core.environment import has_own_truth
from jaxbandits.core.labels import axes_of, set_axes
from jaxbandits.environments.logistic import Logistic
from jaxbandits.environments.parametric import Parametric
from jaxbandits.environments.stochastic import StochasticLinear

Attack = Callable[[Action, Array, Round], Number]


class CorruptedState(NamedTuple):
    honest: State
    spent: Sum


class Corrupted(Environment):
    """`env`, with an attacker who sees each action and its noisy reward, and changes the reward.

    The sizes of the changes add up to at most `budget`: the one that would overdraw it is cut
    short, and later rewards are honest. Results keep that sum as "spent". The regret stays that of
    the true rewards, and the traces "reward" and "earned" are of the changed ones. A late reward is
    attacked in the round that earns it. `CWOFUL` is the policy for this setting.

    Args:
        env: A stochastic environment with bandit feedback, such as `StochasticLinear`.
        attack: A JAX function of the `Action`, its reward and the round, which gives the reward
            that the attacker wants shown. On a `FiniteSet` the action has its `index`. To sweep,
            draw or search its numbers, bind them with `jax.tree_util.Partial`.
        budget: The most that it may change in all.
        budget_bound: The budget that learners are told; by default the true one.

    Examples:
        >>> import jaxbandits as jb
        >>> honest = jb.StochasticLinear([[1, 0], [0, 1]], theta=[0.8, 0.3], noise_std=0.1)
        >>> env = jb.Corrupted(honest, lambda a, reward, t: reward - 2 * a.vector[0], budget=20)
        >>> policies = {"OFUL": jb.OFUL(), "CW": jb.CWOFUL()}
        >>> jb.simulate(env, policies, horizon=2000, runs=16).summary()["mean"].round(-2).tolist()
        [1000.0, 100.0]
    """

    env: Environment
    attack: Attack
    budget: float
    budget_bound: float | None

    def __init__(
        self, env: Environment, attack: Attack, budget: float, *, budget_bound: float | None = None
    ) -> None:
        self.env = env
        self.attack = _as_attack(attack, _actions_of(env))
        self.budget = checks.as_number("budget", budget)
        self.budget_bound = checks.as_optional("budget_bound", budget_bound)
        set_axes(self, *axes_of(env))

    def conditions(self) -> Conditions:
        return checks.nonnegative(budget=self.budget, budget_bound=self.budget_bound)

    @property
    def actions_change(self) -> bool:
        return self.env.actions_change or checks.overrides(self, Corrupted, "offer")

    @property
    def max_horizon(self) -> int | None:
        return self.env.max_horizon

    @property
    def nan_cause(self) -> str | None:
        return ", or ".join(filter(None, ["the attack gave a NaN", self.env.nan_cause]))

    def problem(self, horizon: Count) -> Problem:
        told = self.budget if self.budget_bound is None else self.budget_bound
        return dataclasses.replace(self.env.problem(horizon), budget=told)

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        # A theorem is about one exact class, and a family's result records only the outer one.
        return (self.env.truth(horizon) if has_own_truth(self.env) else {}) | {
            "budget": self.budget,
            "wraps_linear": type(self.env) is StochasticLinear,
            "wraps_logistic": type(self.env) is Logistic,
        }

    def init(self, key: Key) -> CorruptedState:
        return CorruptedState(self.env.init(key), Sum.zeros())

    def draw(self, key: Key) -> Noise:
        return self.env.draw(key)

    def offer(self, state: CorruptedState, t: Round) -> ActionSet:
        return self.env.offer(state.honest, t)

    def step(
        self, state: CorruptedState, action: Action, t: Round, noise: Noise
    ) -> tuple[CorruptedState, Feedback]:
        env = self.env
        if isinstance(env, Parametric) and not checks.overrides(env, Parametric, "step"):
            honest, reward = env._earned(state.honest, action, t, noise)
            shown, spent = self._attacked(state, action, reward, t)
            honest, feedback = env._delivered(honest, action, shown, t, noise)
            return CorruptedState(honest, spent), feedback
        honest, feedback = env.step(state.honest, action, t, noise)
        if feedback.arrived is not None:
            raise TypeError(
                f"env: {type(env).__name__} delays its rewards in a `step` of its own, "
                "so Corrupted cannot reach them in the round that earns them"
            )
        shown, spent = self._attacked(state, action, feedback.reward, t)
        return CorruptedState(honest, spent), Feedback(shown)

    def regret(self, state: CorruptedState) -> Array:
        return self.env.regret(state.honest)

    def metrics(self, state: CorruptedState) -> dict[str, Array]:
        # The last change may be rounded up, by a reward's last digit.
        return self.env.metrics(state.honest) | {
            "spent": jnp.minimum(state.spent.value, self.budget)
        }

    def parameter(self, state: CorruptedState, t: Round) -> Array:
        return self.env.parameter(state.honest, t)

    def simple_regret(self, state: CorruptedState, action: Action, t: Round) -> Array:
        return self.env.simple_regret(state.honest, action, t)

    def hindsight(self, horizon: Count) -> Array:
        return self.env.hindsight(horizon)

    def _attacked(
        self, state: CorruptedState, action: Action, reward: Array, t: Round
    ) -> tuple[Array, Sum]:
        """The reward to show, and what has then been spent."""
        if isinstance(actions := self.offer(state, t), FiniteSet):
            action = Action(action.vector, row_of(actions, action))
        wanted = jnp.asarray(self.attack(action, reward, t), float)
        left = jnp.maximum(self.budget - state.spent.value, 0)
        shown = jnp.clip(wanted, reward - left, reward + left)
        return shown, state.spent.plus(jnp.abs(shown - reward))


def _actions_of(env: object) -> ActionSet:
    """Their shapes. An environment that cannot be attacked is refused."""
    if not isinstance(env, Environment):
        raise TypeError(
            f"env must be an Environment, got {env!r:.60}. For a family, write "
            "lambda key: Corrupted(family(key), attack, budget)"
        )
    if isinstance(env, Corrupted):
        raise TypeError("env is Corrupted already: join the two attacks in one function")
    problem = eqx.filter_eval_shape(lambda t: env.problem(t), jnp.ones((), int))
    if problem.feedback != "bandit" or problem.costs is not None or problem.dynamics is not None:
        raise TypeError(
            "env must be stochastic, with bandit feedback, such as StochasticLinear or Logistic; "
            f"got {type(env).__name__}"
        )
    return problem.actions


def _as_attack(attack: Attack, actions: ActionSet) -> Attack:
    if not callable(attack):
        raise TypeError(f"attack must be a function of (action, reward, t), got {attack!r:.60}")
    action = Action(
        jnp.zeros(actions.dim), jnp.array(0) if isinstance(actions, FiniteSet) else None
    )
    try:
        attack = checks.as_pytree_function("attack", attack, action=action, reward=0.0, t=1)
    except TypeError as error:
        error.add_note("The action is an Action, with a `vector` and, on a FiniteSet, an `index`.")
        raise
    wanted = jax.eval_shape(lambda *given: attack(*given), action, 0.0, 1)
    if getattr(wanted, "shape", None) != ():
        raise ValueError(f"attack must give one number, the reward to show; got {wanted!r:.60}")
    return attack
