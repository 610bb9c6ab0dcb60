"""The interface of an environment."""

from abc import abstractmethod

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.core.action import Action
from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.annotations import Array, Count, Key, Noise, Round, State
from jaxbandits.core.checks import Checked
from jaxbandits.core.problem import Feedback, Problem


class Environment(Checked):
    """The world that a policy plays in. It gives the rewards, and computes the regret."""

    @abstractmethod
    def problem(self, horizon: Count) -> Problem:
        """What a learner is told."""

    @abstractmethod
    def init(self, key: Key) -> State:
        """The state before round 1."""

    def draw(self, key: Key) -> Noise:
        """The `noise` for one `step`. It is drawn separately, so that rounds can be batched."""
        return key

    def offer(self, state: State, t: Round) -> ActionSet:
        """The actions of round t. Override it only if they change: fixed ones are much faster."""
        actions = getattr(self, "actions", None)
        return actions if isinstance(actions, ActionSet) else self.problem(t).actions

    @abstractmethod
    def step(self, state: State, action: Action, t: Round, noise: Noise) -> tuple[State, Feedback]:
        """Play `action` in round t."""

    @abstractmethod
    def regret(self, state: State) -> Array:
        """The regret so far."""

    def metrics(self, state: State) -> dict[str, Array]:
        """Further numbers that every result keeps beside the regret."""
        return {}

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        """True constants, hidden from the learner, that decide whether a theorem applies."""
        return {}

    def reveal(self, state: State, t: Round, noise: Noise) -> Array:
        """Round t's reward vector ahead of play. Only a `Clairvoyant` is shown it."""
        raise TypeError(f"env: {type(self).__name__} must define `reveal` for a clairvoyant policy")

    def parameter(self, state: State, t: Round) -> Array:
        """The true reward parameter of round t, against which diagnostics judge an estimate."""
        raise TypeError(f"env: {type(self).__name__} has no true `parameter` to compare with")

    def simple_regret(self, state: State, action: Action, t: Round) -> Array:
        """By how much an `Identifying` policy's answer falls short of the best: exactly 0 if not.

        By default it is linear in `parameter`, and actions that tie but for rounding are all best.
        """
        theta = jnp.asarray(self.parameter(state, t), float)
        best = self.offer(state, t).argmax(theta, None).vector
        gap = (best - action.vector) @ theta
        size = (jnp.abs(best) + jnp.abs(action.vector)) @ jnp.abs(theta)
        return jnp.where(gap <= 2 * jnp.finfo(gap.dtype).eps * size, 0, gap)

    def hindsight(self, horizon: Count) -> Array:
        """The mean reward vector over all rounds. Only an `Informed` policy is shown it."""
        raise TypeError(f"env: {type(self).__name__} must define `hindsight` for this policy")

    def draw_jump(self, key: Key) -> Noise:
        """The randomness of one `jump`."""
        return key

    def jump(
        self, state: State, action: Action, t: Round, rounds: Array, noise: Noise
    ) -> tuple[State, Array]:
        """Hold `action` for `rounds` >= 0 rounds from t, with the same law as that many steps.

        It returns the state and the summed reward, or their conditional means if `noise` is None.
        If it is defined, the time to simulate a `Holding` policy grows with the number of its
        decisions, and not with the number of rounds.
        """
        raise NotImplementedError

    @property
    def actions_change(self) -> bool:
        """Whether rounds offer different actions; by default, whether `offer` is overridden."""
        return type(self).offer is not Environment.offer

    @property
    def max_horizon(self) -> int | None:
        """The number of rounds of data, if it runs out."""
        return None

    @property
    def nan_cause(self) -> str | None:
        """What a NaN would most likely mean, if this environment gives one on purpose."""
        return None
