"""Online linear optimisation against an adversary."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import as_action_set
from jaxbandits.core import (
    FEEDBACK_KINDS,
    Action,
    ActionSet,
    Environment,
    Feedback,
    FeedbackKind,
    Problem,
)
from jaxbandits.core.checks import (
    Condition,
    as_array,
    as_optional,
    expect_shape,
    finite,
    nonnegative,
)
from jaxbandits.core.cost_bounds import CostBounds
from jaxbandits.core.sums import Sum
from jaxbandits.environments.adversaries import Adversary, CostFunction
from jaxbandits.environments.noise import ROUNDING


class AdversarialState(NamedTuple):
    earned: Sum
    total_rewards: Sum
    adversary: Any


class Adversarial(Environment):
    r"""In round $t$, action $a$ costs $\langle a, c_t \rangle$.

    The regret after round $t$ is the cost paid, less that of the best fixed action on the same
    costs of rounds 1 to $t$. Learners see rewards, which are the costs negated.

    Args:
        actions: An action set, or an array of shape (arms, dim).
        costs: An `Adversary`; a function of `(t, key)`, as for `CostFunction`; or a table of shape
            (rounds, dim), at least as long as the horizon.
        feedback: "full" shows the whole vector, "semi" its coordinates where the action is not
            zero, and "bandit" only the action's total.
        cost_bound: The bound R on $|\langle a, c_t \rangle|$ that learners are told; by default
            the adversary's own, or a table's largest value up to the horizon.
        cost_l1_bound: The bound s on the l1 norm of $c_t$ that learners are told; likewise.
    """

    actions: ActionSet
    costs: Any
    feedback: FeedbackKind = eqx.field(static=True)
    cost_bound: float | None
    cost_l1_bound: float | None

    def __init__(
        self,
        actions: Any,
        costs: Any,
        feedback: FeedbackKind = "full",
        *,
        cost_bound: float | None = None,
        cost_l1_bound: float | None = None,
    ) -> None:
        if feedback not in FEEDBACK_KINDS:
            raise ValueError(f"feedback must be one of {FEEDBACK_KINDS}, got {feedback!r}")
        self.actions = as_action_set(actions)
        self.costs = _as_costs(costs, self.actions.dim)
        self.feedback = feedback
        self.cost_bound = as_optional("cost_bound", cost_bound)
        self.cost_l1_bound = as_optional("cost_l1_bound", cost_l1_bound)

    def conditions(self) -> Iterator[Condition]:
        if self._is_table:
            yield from finite(costs=self.costs)
        yield from nonnegative(cost_bound=self.cost_bound, cost_l1_bound=self.cost_l1_bound)

    @property
    def max_horizon(self) -> int | None:
        return len(self.costs) if self._is_table else None

    @property
    def nan_cause(self) -> str | None:
        return "the adversary's costs left their declared range" if self._is_policed else None

    def truth(self, horizon: ArrayLike) -> dict[str, ArrayLike]:
        actions, bounds = self.actions, self._true_bounds(horizon)
        truth: dict[str, Any] = {
            "diameter": actions.diameter,
            "max_norm": actions.max_norm,
            "nonnegative_actions": (actions.box >= 0).all(),
            "oblivious": self._is_table or type(self.costs).observe is Adversary.observe,
        }
        if bounds is None:
            return truth
        named = {f"cost_{f.name}": getattr(bounds, f.name) for f in dataclasses.fields(bounds)}
        return truth | {"cost": bounds.size, "gap": named.pop("cost_gap")} | named

    def problem(self, horizon: ArrayLike) -> Problem:
        bounds, R, s = self._true_bounds(horizon), self.cost_bound, self.cost_l1_bound
        if bounds is None:
            bounds = None if R is None or s is None else CostBounds.of_norms(R, s)
        elif R is not None:
            low = jnp.where(bounds.low >= 0, 0.0, -R)
            bounds = bounds.replace(low=low, high=R, gap=R - low)
        if bounds is not None and s is not None:
            bounds = bounds.replace(l1=s)
        return Problem(self.actions, horizon, self.feedback, costs=bounds)

    def hindsight(self, horizon: ArrayLike) -> Array:
        if not self._is_table:
            raise TypeError("env: costs must be a table for a policy that is told their mean")
        return -(jnp.arange(len(self.costs)) < horizon).astype(float) @ self.costs / horizon

    def init(self, key: Array) -> AdversarialState:
        adversary = None if self._is_table else self.costs.init(self.actions.dim, key)
        return AdversarialState(Sum.zeros(), Sum.zeros(self.actions.dim), adversary)

    def draw(self, key: Array) -> Any:
        return None if self._is_table else self.costs.draw(self.actions.dim, key)

    def reveal(self, state: AdversarialState, t: Array, noise: Any) -> Array:
        if self._is_table:
            return -jnp.asarray(self.costs).at[t - 1].get(mode="fill")
        costs = self.costs.costs(state.adversary, t, noise)
        if self._is_policed:
            low, high = self.costs.box()
            slack = ROUNDING * (jnp.abs(low) + jnp.abs(high))
            costs = jnp.where((low - slack <= costs) & (costs <= high + slack), costs, jnp.nan)
        return -jnp.broadcast_to(jnp.asarray(costs, float), (self.actions.dim,))

    def step(
        self, state: AdversarialState, action: Action, t: Array, noise: Any
    ) -> tuple[AdversarialState, Feedback]:
        rewards = self.reveal(state, t, noise)
        reward = action.vector @ rewards
        shown = {"full": rewards, "semi": jnp.where(action.vector != 0, rewards, 0), "bandit": None}
        adversary = None if self._is_table else self.costs.observe(state.adversary, action)
        totals = state.earned.plus(reward), state.total_rewards.plus(rewards)
        return AdversarialState(*totals, adversary), Feedback(reward, shown[self.feedback])

    def regret(self, state: AdversarialState) -> Array:
        return self.actions.support(state.total_rewards.value) - state.earned.value

    @property
    def _is_table(self) -> bool:
        return not isinstance(self.costs, Adversary)

    @property
    def _is_policed(self) -> bool:
        """Theorems trust the declared range, so a user's own costs are held to it."""
        built_in = type(self.costs).__module__ == Adversary.__module__
        own = not self._is_table and (isinstance(self.costs, CostFunction) or not built_in)
        return own and self.costs.box() is not None

    def _true_bounds(self, horizon: ArrayLike) -> CostBounds | None:
        if self._is_table:
            return CostBounds.of_rows(self.actions, self.costs, horizon)
        return self.costs.bounds(self.actions)


def _as_costs(costs: Any, dim: int) -> Any:
    if isinstance(costs, type):
        raise TypeError(f"costs must be an instance: write {costs.__name__}(...)")
    if not isinstance(costs, Adversary) and not callable(costs):
        table = as_array("costs", costs, ("rounds", "dim"))
        expect_shape("costs", table, (len(table), dim), "to match the actions")
        return table
    adversary = costs if isinstance(costs, Adversary) else CostFunction(costs)

    def check(vector: Any) -> None:
        if np.shape(vector):
            expect_shape("costs", np.empty(np.shape(vector)), (dim,), "to match the actions")

    def first_costs(key: Array) -> Array:
        noise = adversary.draw(dim, key)
        return adversary.costs(adversary.init(dim, key), jnp.ones((), int), noise)

    for edge in adversary.box() or ():
        check(edge)
    check(jax.eval_shape(first_costs, jax.random.key(0)))
    return adversary
