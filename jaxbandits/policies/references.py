"""Policies that do not learn, to compare with those that do."""

import jax.numpy as jnp

from jaxbandits.actions.membership import is_playable
from jaxbandits.core import Action, ActionSet, Feedback, Informed, Policy, Problem
from jaxbandits.core.annotations import Array, ArrayInput, Key, Noise, Round, State, Vector
from jaxbandits.core.checks import Condition, Conditions, as_array, expect_shape, finite


class _Reference(Policy):
    def init(self, problem: Problem, key: Key) -> State:
        return None

    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        return state


class Uniform(_Reference):
    """Play an available arm at random, or on other sets the best action for a random direction."""

    def draw(self, problem: Problem, key: Key) -> Noise:
        return problem.actions.lottery(key)

    def select(
        self, state: None, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, None]:
        return actions.random(noise), state


class BestFixed(_Reference, Informed):
    """See the mean reward vector over all rounds, and always play the best action for it.

    No learner can do this. Its regret is zero unless theta drifts. Where the arms change, it plays
    the best of each round's arms for that one vector.
    """

    def inform(self, state: None, hindsight: Vector) -> Array:
        return hindsight

    def select(
        self, state: Array, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, Array]:
        return actions.argmax(state, None), state


class Constant(_Reference):
    """Always play the vector `action`, such as an expert's split of a budget.

    It may be a mix of actions, and is refused if it is found not to be.
    """

    action: Array

    def __init__(self, action: ArrayInput) -> None:
        self.action = as_array("action", action, ("dim",))

    def conditions(self) -> Conditions:
        return finite(action=self.action)

    def init(self, problem: Problem, key: Key) -> None:
        dim = problem.fixed_actions(self).dim
        expect_shape("action", self.action, (dim,), "to match the actions")

    def review(self, problem: Problem, state: None) -> Conditions:
        is_legal = is_playable(problem.actions, Action(self.action))
        yield Condition(is_legal, "action must be among the actions, or a mix of them")

    def select(self, state: None, actions: ActionSet, t: Round, noise: Key) -> tuple[Action, None]:
        return Action(jnp.asarray(self.action)), state
