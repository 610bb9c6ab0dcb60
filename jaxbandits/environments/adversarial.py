"""Online linear optimisation against an adversary."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import as_action_set
from jaxbandits.core import Action, ActionSet, Environment, Feedback, Problem, checks
from jaxbandits.core.annotations import ArrayInput, Count, Key, Noise, Number, Round, State
from jaxbandits.core.arrays import Sum
from jaxbandits.core.checks import Condition, is_built_in, stands_for
from jaxbandits.core.draws import key_shape
from jaxbandits.core.labels import labelled_leaves, labels_of, matched_within, set_axes
from jaxbandits.core.problem import FEEDBACK_KINDS, CostBounds, FeedbackKind
from jaxbandits.environments.adversaries import (
    Adversary,
    BernoulliCosts,
    Box,
    CostFunction,
    CostRule,
    RandomSigns,
    UniformCosts,
)
from jaxbandits.environments.gaps import named_gaps


class AdversarialState(NamedTuple):
    earned: Sum
    total_rewards: Sum
    adversary: State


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
        cost_l1_bound: The bound s on the l1 norm of $c_t$ that learners are told; same default.
        bounds: All the bounds that learners are told, such as `CostBounds.of_box` gives; by default
            the true ones. The two above go over them.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.Adversarial(jb.Simplex(2), [[0.0, 0.5], [1.0, 0.0], [0.0, 1.0]])
        >>> jb.simulate(env, jb.Constant([0, 1]), horizon=3, runs=1).summary()["mean"].item()
        0.5
    """

    actions: ActionSet
    costs: Adversary | Array
    feedback: FeedbackKind = eqx.field(static=True)
    cost_bound: float | None
    cost_l1_bound: float | None
    bounds: CostBounds | None

    def __init__(
        self,
        actions: ActionSet | ArrayInput,
        costs: Adversary | CostRule | ArrayInput,
        feedback: FeedbackKind = "full",
        *,
        cost_bound: float | None = None,
        cost_l1_bound: float | None = None,
        bounds: CostBounds | None = None,
    ) -> None:
        if feedback not in FEEDBACK_KINDS:
            raise ValueError(f"feedback must be one of {FEEDBACK_KINDS}, got {feedback!r}")
        self.actions = as_action_set(actions)
        costs = _as_costs(costs, self.actions.dim)
        coordinates = labels_of(self.actions, *labelled_leaves(costs))
        self.costs = matched_within("costs", costs, coordinates)
        set_axes(self, coordinates)
        self.feedback = feedback
        self.cost_bound = checks.as_optional("cost_bound", cost_bound)
        self.cost_l1_bound = checks.as_optional("cost_l1_bound", cost_l1_bound)
        if not isinstance(bounds, CostBounds | None):
            raise TypeError(f"bounds must be a CostBounds, got {bounds!r:.60}")
        self.bounds = bounds

    def conditions(self) -> Iterator[Condition]:
        if not isinstance(self.costs, Adversary):
            yield from checks.finite(costs=self.costs)
        yield from checks.nonnegative(cost_bound=self.cost_bound, cost_l1_bound=self.cost_l1_bound)

    @property
    def max_horizon(self) -> int | None:
        return None if isinstance(self.costs, Adversary) else len(self.costs)

    @property
    def nan_cause(self) -> str | None:
        if is_built_in(self.costs):
            return None
        return "the adversary's costs left their declared range"

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        actions, bounds = self.actions, self._true_bounds(horizon)
        costs = self.costs
        adaptive = isinstance(costs, Adversary) and type(costs).observe is not Adversary.observe
        truth: dict[str, ArrayLike] = {
            "diameter": actions.diameter,
            "max_norm": actions.max_norm,
            "nonnegative_actions": (actions.box >= 0).all(),
            "oblivious": not adaptive,
            "iid": type(costs) in (UniformCosts, BernoulliCosts, RandomSigns),
        }
        if bounds is None:
            return truth
        named = {f"cost_{f.name}": getattr(bounds, f.name) for f in dataclasses.fields(bounds)}
        return truth | {"cost": bounds.size} | named_gaps(None, named.pop("cost_gap")) | named

    def problem(self, horizon: Count) -> Problem:
        bounds = self.bounds or self._true_bounds(horizon)
        R, s = self.cost_bound, self.cost_l1_bound
        if bounds is None:
            bounds = None if R is None or s is None else CostBounds.of_norms(R, s)
        elif R is not None:
            low = jnp.where(bounds.low >= 0, 0.0, -R)
            bounds = bounds.replace(low=low, high=R, gap=R - low)
        if bounds is not None and s is not None:
            bounds = bounds.replace(l1=s)
        return Problem(self.actions, horizon, self.feedback, costs=bounds)

    def hindsight(self, horizon: Count) -> Array:
        if isinstance(self.costs, Adversary):
            raise TypeError("env: costs must be a table for a policy that is told their mean")
        return -(jnp.arange(len(self.costs)) < horizon).astype(float) @ self.costs / horizon

    def init(self, key: Key) -> AdversarialState:
        dim = self.actions.dim
        adversary = self.costs.init(dim, key) if isinstance(self.costs, Adversary) else None
        return AdversarialState(Sum.zeros(), Sum.zeros(dim), adversary)

    def draw(self, key: Key) -> Noise:
        return self.costs.draw(self.actions.dim, key) if isinstance(self.costs, Adversary) else None

    def reveal(self, state: AdversarialState, t: Round, noise: Noise) -> Array:
        if not isinstance(self.costs, Adversary):
            return -jnp.asarray(self.costs).at[t - 1].get(mode="fill")
        costs = self.costs.costs(state.adversary, t, noise)
        if box := self._enforced_box:
            low, high = box
            slack = checks.RANGE_TOLERANCE * (jnp.abs(low) + jnp.abs(high))
            costs = jnp.where((low - slack <= costs) & (costs <= high + slack), costs, jnp.nan)
        return -jnp.broadcast_to(jnp.asarray(costs, float), (self.actions.dim,))

    def step(
        self, state: AdversarialState, action: Action, t: Round, noise: Noise
    ) -> tuple[AdversarialState, Feedback]:
        rewards = self.reveal(state, t, noise)
        reward = action.vector @ rewards
        shown = {"full": rewards, "semi": jnp.where(action.vector != 0, rewards, 0), "bandit": None}
        if isinstance(self.costs, Adversary):
            seen = self.costs._as_seen(self.actions, action)
            state = state._replace(adversary=self.costs.observe(state.adversary, seen))
        totals = state.earned.plus(reward), state.total_rewards.plus(rewards)
        return AdversarialState(*totals, state.adversary), Feedback(reward, shown[self.feedback])

    def regret(self, state: AdversarialState) -> Array:
        return self.actions.support(state.total_rewards.value) - state.earned.value

    @property
    def _enforced_box(self) -> Box | None:
        """The declared range of costs that a user's code makes, which theorems rely on."""
        if not isinstance(self.costs, Adversary):
            return None
        built_in = type(self.costs).__module__ == Adversary.__module__
        if built_in and not isinstance(self.costs, CostFunction):
            return None
        if self.costs.box() is None and not stands_for(self.costs, "bounds", "costs"):
            inherited = self.costs.bounds(self.actions)  # which were written for other costs
            return None if inherited is None else (inherited.entry_low, inherited.entry_high)
        return self.costs.box()

    def _true_bounds(self, horizon: Count) -> CostBounds | None:
        if isinstance(self.costs, Adversary):
            return self.costs.bounds(self.actions)
        return CostBounds.of_rows(self.actions, self.costs, horizon)


def _as_costs(costs: object, dim: int) -> Adversary | Array:
    if isinstance(costs, type):
        raise TypeError(f"costs must be an instance: write {costs.__name__}(...)")
    if isinstance(costs, Adversary):
        adversary = costs
    elif callable(costs):
        adversary = CostFunction(costs)
    else:
        table = checks.as_array("costs", costs, ("rounds", "dim"))
        checks.expect_shape("costs", table, (len(table), dim), "to match the actions")
        return table

    def first_costs(key: Key) -> Array:
        noise = adversary.draw(dim, key)
        return adversary.costs(adversary.init(dim, key), jnp.ones((), int), noise)

    def check(vector: Number) -> None:
        if shape := np.shape(vector):
            checks.expect_shape("costs", np.empty(shape), (dim,), "to match the actions")

    for edge in adversary.box() or ():
        check(edge)
    check(jax.eval_shape(first_costs, key_shape()))
    return adversary
