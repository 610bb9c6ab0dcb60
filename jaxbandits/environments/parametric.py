"""What `StochasticLinear` and `Logistic` share: all but the law of a reward, given its score."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet, as_action_set
from jaxbandits.core import Action, ActionSet, Conditions, Environment, Feedback, checks
from jaxbandits.core.annotations import ArrayInput, Count, Key, Noise, Number, Round
from jaxbandits.core.arrays import Sum
from jaxbandits.core.checks import overrides
from jaxbandits.core.labels import labelled_leaves, labels_of, matched_within, set_axes
from jaxbandits.environments.contexts import ArmSource, least_gap_among
from jaxbandits.environments.delays import Pending, Queues, RandomDelay, draw_delay, longest
from jaxbandits.environments.drift import Drift, ThetaFunction
from jaxbandits.environments.gaps import Payoffs, least_gap

NoiseKind = Literal["gaussian", "bounded", "bernoulli", "student"]
_Moving = Drift | ThetaFunction


class StochasticState(NamedTuple):
    payoffs: Payoffs | None  # None if they change from round to round
    regret: Sum
    offered: FiniteSet | None  # this round's arms, if they are drawn
    pending: Pending | Queues | tuple[()]  # the rewards that have yet to arrive


class Parametric(Environment):
    """A bandit in which the law of a reward depends on the action's score, <theta, a>."""

    if TYPE_CHECKING:  # each subclass has these as fields, in an order of its own
        actions: ActionSet | ArmSource
        theta: Array | Drift | ThetaFunction
        delay: int | RandomDelay

        @property
        def noise(self) -> NoiseKind: ...

    @abstractmethod
    def _draw_noise(self, key: Key) -> Array:
        """The randomness of one reward."""

    @abstractmethod
    def _reward_and_gap(
        self, actions: ActionSet, payoffs: Payoffs, action: Action, noise: Array
    ) -> tuple[Array, Array]:
        """What the action earns, and what it adds to the regret. `payoffs` has the scores."""

    @abstractmethod
    def _law(self, actions: ActionSet, payoffs: Payoffs, action: Action) -> tuple[Array, Number]:
        """The mean and the standard deviation of that reward."""

    def conditions(self) -> Conditions:
        return checks.finite(theta=self._phases) if self._function is None else ()

    @property
    def actions_change(self) -> bool:
        return self._is_drawn or type(self).offer is not Parametric.offer

    @property
    def nan_cause(self) -> str | None:
        return ", or ".join(cause for cause, may_be in self._nan_causes.items() if may_be) or None

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        first = self._phases[0] if self._function is None else self._function.at(jnp.array(1))
        return {
            "theta_norm": self._theta_norm(horizon),
            "stationary": not overrides(self, Parametric, "parameter")
            and self._greatest(lambda x: jnp.abs(x - first).max(), horizon) == 0,
            "delay": longest(self.delay),
            "max_norm": self._envelope.max_norm,
        }

    def parameter(self, state: StochasticState, t: Round) -> Array:
        return self.theta.at(t) if isinstance(self.theta, _Moving) else self.theta

    def hindsight(self, horizon: Count) -> Array:
        return self.theta.mean(horizon) if isinstance(self.theta, _Moving) else self.theta

    def init(self, key: Key) -> StochasticState:
        changes, dim = self.actions_change or self._moves, self.actions.dim
        pending: Pending | Queues | tuple[()] = ()
        if isinstance(self.delay, RandomDelay):
            pending = Queues.empty(self.delay, dim)
        elif self.delay:
            pending = Pending.empty(int(self.delay), dim)
        return StochasticState(
            None if changes else Payoffs.of(self._envelope, self._phases[0]),
            Sum.zeros(),
            self.actions.draw(key) if isinstance(self.actions, ArmSource) else None,
            pending,
        )

    def draw(self, key: Key) -> Noise:
        """The reward's noise and, where they are drawn, the next round's arms and the delay."""
        if isinstance(self.actions, ArmSource):
            noise_key, arms_key = jax.random.split(key)
            noise: Noise = self._draw_noise(noise_key), self.actions.draw(arms_key)
        else:
            noise = self._draw_noise(key)
        if isinstance(self.delay, RandomDelay):  # the draws above use the key's counters 0 and 1
            return noise, draw_delay(self.delay, jax.random.fold_in(key, 2))
        return noise

    def offer(self, state: StochasticState, t: Round) -> ActionSet:
        if not isinstance(self.actions, ArmSource):
            return self.actions
        assert state.offered is not None
        return state.offered

    def step(
        self, state: StochasticState, action: Action, t: Round, noise: Noise
    ) -> tuple[StochasticState, Feedback]:
        state, reward = self._earned(state, action, t, noise)
        return self._delivered(state, action, reward, t, noise)

    def regret(self, state: StochasticState) -> Array:
        return state.regret.value

    def _earned(
        self, state: StochasticState, action: Action, t: Round, noise: Noise
    ) -> tuple[StochasticState, Array]:
        """The first half of a step: the action's reward."""
        noise = noise[0] if isinstance(self.delay, RandomDelay) else noise
        noise, offered = noise if self._is_drawn else (noise, None)
        reward, gap = self._reward_and_gap(*self._scored(state, t), action, noise)
        return state._replace(regret=state.regret.plus(gap), offered=offered), reward

    def _delivered(
        self, state: StochasticState, action: Action, reward: Array, t: Round, noise: Noise
    ) -> tuple[StochasticState, Feedback]:
        """The second half: that reward is sent on its way, and those that are due are shown."""
        pending, feedback = state.pending, Feedback(reward)
        if isinstance(pending, Queues):
            pending, feedback = pending.step(action, reward, t, noise[1])
        elif isinstance(pending, Pending):
            pending, feedback = pending.step(action, reward, t)
        return state._replace(pending=pending), feedback

    def _mean_and_std(
        self, state: StochasticState, action: Action, t: Round
    ) -> tuple[Array, Number]:
        """Of the reward that `step` would draw."""
        return self._law(*self._scored(state, t), action)

    def _scored(self, state: StochasticState, t: Round) -> tuple[ActionSet, Payoffs]:
        actions = self.offer(state, t)
        return actions, state.payoffs or Payoffs.of(actions, self.parameter(state, t))

    @staticmethod
    def _bernoulli_law(mean: Array) -> tuple[Array, Array]:
        variance = mean * (1 - mean)  # a mean that is 0 or 1 but for rounding has none
        return mean, jnp.sqrt(jnp.where(variance > 8 * jnp.finfo(mean.dtype).eps, variance, 0))

    def _converted(
        self, actions: ActionSet | ArmSource | ArrayInput, theta: object
    ) -> tuple[ActionSet | ArmSource, Array | Drift | ThetaFunction]:
        """A constructor's two arguments, checked against each other. It takes on their labels."""
        actions = actions if isinstance(actions, ArmSource) else as_action_set(actions)
        theta = matched_within("theta", _as_theta(theta), labels_of(actions))
        set_axes(self, labels_of(actions, *labelled_leaves(theta)))
        first = theta.phases[0] if isinstance(theta, Drift) else theta
        layout = theta.layout if isinstance(theta, ThetaFunction) else first
        checks.expect_shape("theta", layout, (actions.dim,), "to match the actions")
        return actions, theta

    def _greatest(self, measure: Callable[[Array], Array], horizon: Count) -> Array:
        """Over the values of theta. A convex measure peaks at one of a `Drift`'s phases."""
        if self._function is not None:
            return self._function.greatest(measure, horizon)
        return jax.lax.map(measure, jnp.asarray(self._phases)).max()

    def _theta_norm(self, horizon: Count) -> Array:
        if self._function is not None:
            return self._function.greatest(jnp.linalg.norm, horizon)
        return jnp.linalg.norm(self._phases, axis=1).max()

    def _least_gap(self) -> Array | None:
        if self._moves or overrides(self, Parametric, "offer"):
            return None
        theta = jnp.asarray(self._phases[0])
        if isinstance(self.actions, ArmSource):
            return least_gap_among(self.actions, theta)
        return least_gap(self.actions, theta)

    @property
    def _nan_causes(self) -> dict[str, object]:
        """Each, and whether it is possible here."""
        return {
            "a fresh arm was longer than max_norm": getattr(self.actions, "function", None),
            "theta's function gave a NaN": self._function,
        }

    @property
    def _is_drawn(self) -> bool:
        return isinstance(self.actions, ArmSource)

    @property
    def _moves(self) -> bool:
        return isinstance(self.theta, _Moving) or overrides(self, Parametric, "parameter")

    @property
    def _envelope(self) -> ActionSet:
        return self.actions.envelope if isinstance(self.actions, ArmSource) else self.actions

    @property
    def _function(self) -> ThetaFunction | None:
        return self.theta if isinstance(self.theta, ThetaFunction) else None

    @property
    def _phases(self) -> Array:
        assert not isinstance(self.theta, ThetaFunction)
        return self.theta.phases if isinstance(self.theta, Drift) else self.theta[None]


def _as_theta(theta: object) -> Array | Drift | ThetaFunction:
    if isinstance(theta, _Moving):
        return theta
    return ThetaFunction(theta) if callable(theta) else checks.as_array("theta", theta, ("dim",))
