"""The interface of a policy, and of the four kinds that have further methods."""

from abc import abstractmethod
from typing import ClassVar, Self

from jaxbandits.core.action import Action
from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.annotations import Array, Flag, Key, Noise, Number, Round, State, Vector
from jaxbandits.core.checks import Checked, Conditions
from jaxbandits.core.problem import Feedback, FeedbackKind, Problem
from jaxbandits.core.ridge import Ridge


class Policy(Checked):
    """A learner, written for one run. It sees a `Problem` and `Feedback`, never the environment.

    Examples:
        >>> import jaxbandits as jb
        >>> class InTurn(jb.Policy):
        ...     def init(self, problem, key):
        ...         return None  # it learns nothing, so it needs no state
        ...     def select(self, state, actions, t, noise):
        ...         return actions.action(t % len(actions)), state
        ...     def update(self, state, actions, action, feedback):
        ...         return state
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> jb.simulate(env, InTurn(), horizon=100, runs=2)["regret"].values[..., -1].ravel()
        array([50., 50.])
    """

    needs: ClassVar[FeedbackKind] = "bandit"
    tolerates_delay: ClassVar[bool] = True  # if `update` does not assume the latest action

    def tuned(self, problem: Problem) -> Self:
        """This policy with its unset parameters filled in, by `self.replace(...)`.

        Use it for a constructor argument whose default depends on the problem. Results record the
        values, but the engine plays the policy as given: call `tuned` in `init`, and keep what
        later rounds need in the state. To record any other number, use `constants`.
        """
        return self

    @abstractmethod
    def init(self, problem: Problem, key: Key) -> State:
        """The state before round 1."""

    def draw(self, problem: Problem, key: Key) -> Noise:
        """The `noise` for one `select`. It is drawn separately, so that rounds can be batched."""
        return key

    @abstractmethod
    def select(
        self, state: State, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, State]:
        """Choose the action of round t."""

    @abstractmethod
    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        """Learn from the round just played."""

    def metrics(self, state: State) -> dict[str, Array]:
        """Further numbers that every result keeps beside the regret."""
        return {}

    def confidence(self, state: State, t: Round) -> tuple[Ridge, Number]:
        """Round t's confidence set, as a ridge state and a radius, for the diagnostics."""
        raise TypeError(f"policy {type(self).__name__} keeps no `confidence` set to trace")

    def constants(self, state: State) -> dict[str, Number]:
        """Numbers read from the first state, which results record beside the tuned parameters.

        Use it for what `init` works out, such as a rank, and `tuned` for a parameter's default.
        """
        return {}

    def review(self, problem: Problem, state: State) -> Conditions:
        """Yield what must hold of the problem or of the first state. It is checked before play.

        A check that needs only the policy's fields belongs in `conditions`, which fails earlier.
        """
        return ()


class Clairvoyant(Policy):
    """A policy that sees each round's rewards before it chooses, as no real learner can."""

    needs: ClassVar[FeedbackKind] = "full"

    @abstractmethod
    def foresee(self, state: State, rewards: Vector) -> State:
        """Take in the coming round's reward vector. It is called just before `select`."""


class Informed(Policy):
    """A reference policy that is told the mean rewards before play, as no real learner is."""

    @abstractmethod
    def inform(self, state: State, hindsight: Vector) -> State:
        """Take in the mean reward vector over all rounds. It is called just after `init`."""


class Identifying(Policy):
    """A policy that looks for the best action, and decides when it has seen enough.

    A run that has stopped plays no more, and the horizon is only a cap. Its results also hold
    "samples", "stopped", "wrong" and "simple_regret".

    Examples:
        >>> import jaxbandits as jb
        >>> class TwiceEach(jb.Identifying):
        ...     def init(self, problem, key):
        ...         return jb.Ridge.empty(problem.actions, reg=1.0)
        ...     def select(self, ridge, actions, t, noise):
        ...         return actions.action(t % 2), ridge
        ...     def update(self, ridge, actions, action, feedback):
        ...         return ridge.observe(actions, action, feedback.reward)
        ...     def stop(self, ridge, t):
        ...         return t == 4
        ...     def recommend(self, ridge, actions):
        ...         return actions.argmax(ridge.estimate)
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> jb.simulate(env, TwiceEach(), horizon=6, runs=1)["samples"].values
        array([[1., 2., 3., 4., 4., 4.]])
    """

    @abstractmethod
    def stop(self, state: State, t: Round) -> Flag:
        """Whether round t is the last. It is asked after that round's `update`."""

    @abstractmethod
    def recommend(self, state: State, actions: ActionSet) -> Action:
        """Its answer, were it to stop now. It is asked at recorded rounds, stopped or not."""


class Holding(Policy):
    """A policy that repeats an action for some rounds, and says how many.

    It still works round by round. But where the environment can `jump`, `simulate` passes over all
    but the last round of each hold at once.
    """

    tolerates_delay: ClassVar[bool] = False

    @abstractmethod
    def held(self, state: State) -> Array:
        """After `select`: for how many more rounds it will give the same action."""

    @abstractmethod
    def skip(self, state: State, rounds: Array, total_reward: Array) -> State:
        """The state after `rounds` <= `held` more pairs of `update` and `select`."""
