"""The interface of an environment."""

from abc import abstractmethod
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.action import Action
from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.checks import Checked
from jaxbandits.core.problem import Feedback, Problem


class Environment(Checked):
    """Holds the truth, and keeps the regret."""

    @abstractmethod
    def problem(self, horizon: ArrayLike) -> Problem:
        """What a learner is told."""

    @abstractmethod
    def init(self, key: Array) -> Any:
        """The state before round 1."""

    def draw(self, key: Array) -> Any:
        """One round's randomness. It is apart from `step` so that many rounds draw at once."""
        return key

    def offer(self, state: Any, t: Array) -> ActionSet:
        """The actions of round t. Override it only if they change: fixed ones are much faster."""
        actions = getattr(self, "actions", None)
        return actions if isinstance(actions, ActionSet) else self.problem(t).actions

    @abstractmethod
    def step(self, state: Any, action: Action, t: Array, noise: Any) -> tuple[Any, Feedback]:
        """Play `action` in round t."""

    @abstractmethod
    def regret(self, state: Any) -> Array:
        """The regret so far."""

    def metrics(self, state: Any) -> dict[str, Array]:
        """Further numbers that every result keeps beside the regret."""
        return {}

    def truth(self, horizon: ArrayLike) -> dict[str, ArrayLike]:
        """True constants, hidden from the learner, that decide whether a theorem applies."""
        return {}

    def reveal(self, state: Any, t: Array, noise: Any) -> Array:
        """Round t's reward vector ahead of play. Only a `Clairvoyant` is shown it."""
        raise TypeError(f"env: {type(self).__name__} must define `reveal` for a clairvoyant policy")

    def parameter(self, state: Any, t: Array) -> Array:
        """The true reward parameter of round t, against which diagnostics judge an estimate."""
        raise TypeError(f"env: {type(self).__name__} has no true `parameter` to compare with")

    def hindsight(self, horizon: ArrayLike) -> Array:
        """The mean reward vector over all rounds. Only an `Informed` policy is shown it."""
        raise TypeError(f"env: {type(self).__name__} must define `hindsight` for this policy")

    def draw_jump(self, key: Array) -> Any:
        """The randomness of one `jump`."""
        return key

    def jump(
        self, state: Any, action: Action, t: Array, rounds: Array, noise: Any
    ) -> tuple[Any, Array]:
        """Hold `action` for `rounds` >= 0 rounds from t, with the same law as that many steps.

        It returns the state and the summed reward, or their conditional means if `noise` is None.
        Where it is defined, a `Holding` policy costs by the decision and not by the round.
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
