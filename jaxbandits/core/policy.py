"""The interface of a policy, and of the three kinds that take a further step."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.action import Action
from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.checks import Checked, Condition
from jaxbandits.core.problem import Feedback, FeedbackKind, Problem
from jaxbandits.core.ridge import Ridge


class Policy(Checked):
    """Sees a `Problem` and `Feedback`, and never the environment."""

    needs: ClassVar[FeedbackKind] = "bandit"
    tolerates_delay: ClassVar[bool] = True  # if `update` does not assume the latest action

    def tuned(self, problem: Problem) -> Self:
        """This policy with every unset parameter filled in. Results record its numbers."""
        return self

    @abstractmethod
    def init(self, problem: Problem, key: Array) -> Any:
        """The state before round 1."""

    def draw(self, problem: Problem, key: Array) -> Any:
        """One round's randomness. It is apart from `select` so that many rounds draw at once."""
        return key

    @abstractmethod
    def select(self, state: Any, actions: ActionSet, t: Array, noise: Any) -> tuple[Action, Any]:
        """Choose the action of round t."""

    @abstractmethod
    def update(self, state: Any, actions: ActionSet, action: Action, feedback: Feedback) -> Any:
        """Learn from the round just played."""

    def metrics(self, state: Any) -> dict[str, Array]:
        """Further numbers that every result keeps beside the regret."""
        return {}

    def confidence(self, state: Any, t: Array) -> tuple[Ridge, ArrayLike]:
        """Round t's confidence set, as a ridge state and a radius, for the diagnostics."""
        raise TypeError(f"policy {type(self).__name__} keeps no `confidence` set to trace")

    def constants(self, state: Any) -> dict[str, Any]:
        """Numbers that `init` worked out, which results record beside the tuned parameters."""
        return {}

    def review(self, problem: Problem, state: Any) -> Iterable[Condition]:
        """What must hold of the problem's numbers and the first state, checked before play."""
        return ()


class Clairvoyant(Policy):
    """An illegal policy, useful in proofs, that sees each round's rewards before it chooses."""

    needs: ClassVar[FeedbackKind] = "full"

    @abstractmethod
    def foresee(self, state: Any, rewards: Array) -> Any:
        """Take in the coming round's reward vector. It is called just before `select`."""


class Informed(Policy):
    """An illegal policy, useful as a reference, that is told the truth before play."""

    @abstractmethod
    def inform(self, state: Any, hindsight: Array) -> Any:
        """Take in the mean reward vector over all rounds. It is called just after `init`."""


class Holding(Policy):
    """A policy that repeats an action for some rounds, and says how many.

    It still works round by round. But where the environment can `jump`, `simulate` passes over all
    but the last round of each hold at once.
    """

    tolerates_delay: ClassVar[bool] = False

    @abstractmethod
    def held(self, state: Any) -> Array:
        """After `select`: for how many more rounds it will give the same action."""

    @abstractmethod
    def skip(self, state: Any, rounds: Array, total_reward: Array) -> Any:
        """The state after `rounds` <= `held` more pairs of `update` and `select`."""
