"""Policies that do not learn, to stand beside those that do."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core import Action, ActionSet, Feedback, Informed, Policy, Problem
from jaxbandits.core.checks import Condition, as_array, expect_shape, finite

_ROUNDING = 1e-4  # a split written to four decimals may sum to a little more than its budget


class _Reference(Policy):
    def init(self, problem: Problem, key: Array) -> Any:
        return None

    def update(self, state: Any, actions: ActionSet, action: Action, feedback: Feedback) -> Any:
        return state


class Uniform(_Reference):
    """Play an available arm at random, or on other sets the best action for a random direction."""

    def draw(self, problem: Problem, key: Array) -> Any:
        return problem.actions.lottery(key)

    def select(self, state: None, actions: ActionSet, t: Array, noise: Any) -> tuple[Action, None]:
        return actions.random(noise), state


class BestFixed(_Reference, Informed):
    """Be told the mean reward vector over all rounds, and always play the best action for it.

    No learner can do this. Its regret is zero unless theta drifts. Where the arms change it is the
    best fixed parameter that it plays by.
    """

    def inform(self, state: None, hindsight: Array) -> Array:
        return hindsight

    def select(
        self, state: Array, actions: ActionSet, t: Array, noise: Any
    ) -> tuple[Action, Array]:
        return actions.argmax(state, None), state


class Constant(_Reference):
    """Always play the vector `action`, such as an expert's split of a budget.

    It may be a mix of actions. One that lies outside their enclosing box, or beyond them in its own
    direction, is refused; no fuller check is made.
    """

    action: Array

    def __init__(self, action: Any) -> None:
        self.action = as_array("action", action, ("dim",))

    def conditions(self) -> Iterator[Condition]:
        return finite(action=self.action)

    def init(self, problem: Problem, key: Array) -> None:
        dim = problem.fixed_actions(self).dim
        expect_shape("action", self.action, (dim,), "to match the actions")

    def review(self, problem: Problem, state: None) -> Iterator[Condition]:
        low, high = problem.actions.box
        slack = _ROUNDING * jnp.maximum(high, -low)
        boxed = ((low - slack <= self.action) & (self.action <= high + slack)).all()
        reach = problem.actions.support(self.action) + slack @ jnp.abs(self.action)
        yield Condition(
            boxed & (self.action @ self.action <= reach),
            "action must be among the actions, or a mix of them",
        )

    def select(self, state: None, actions: ActionSet, t: Array, noise: Any) -> tuple[Action, None]:
        return Action(jnp.asarray(self.action)), state
