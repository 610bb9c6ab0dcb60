"""Follow The Leader and its relatives, from section 2 of Mansour's lecture "Linear Bandits"."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.random import fold_in

from jaxbandits.core import (
    Action,
    ActionSet,
    Clairvoyant,
    Feedback,
    FeedbackKind,
    Policy,
    Problem,
)
from jaxbandits.core.arrays import ratio
from jaxbandits.core.checks import Condition, as_optional, positive
from jaxbandits.core.draws import unit_uniform
from jaxbandits.core.sums import Sum


class LeaderState(NamedTuple):
    total_costs: Sum
    tie: Any
    eta: Any = None
    kept_noise: Any = None

    def after(self, rewards: Any) -> "LeaderState":
        return self._replace(total_costs=self.total_costs.plus(-rewards))


class FTL(Policy):
    r"""Follow The Leader (Algorithm 1): play $M(C_{t-1})$, the cheapest action so far.

    It needs full feedback, and its regret can be linear.
    """

    needs: ClassVar[FeedbackKind] = "full"

    def init(self, problem: Problem, key: Array) -> LeaderState:
        return LeaderState(Sum.zeros(problem.actions.dim), problem.actions.tie(key))

    def select(
        self, state: LeaderState, actions: ActionSet, t: Array, noise: Any
    ) -> tuple[Action, LeaderState]:
        return actions.argmin(state.total_costs.value, state.tie), state

    def update(
        self, state: LeaderState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> LeaderState:
        return state.after(feedback.rewards)


class FPL(FTL):
    r"""Follow The Perturbed Leader (Algorithm 2): play $M(C_{t-1} + q_t)$.

    Each $q_t$ is uniform on $[0, 1/\eta]^d$. It needs full feedback.

    Args:
        eta: $\eta > 0$; by default Corollary 2's $\sqrt{D / (R s T)}$, from the diameter of the
            actions and the declared cost bounds.
        redraw: If false, one draw serves all rounds. Against an oblivious adversary the mean
            regret is the same, but runs differ much more.
    """

    eta: float | None
    redraw: bool = eqx.field(static=True)

    def __init__(self, eta: float | None = None, redraw: bool = True) -> None:
        self.eta, self.redraw = as_optional("eta", eta), bool(redraw)

    def conditions(self) -> Iterable[Condition]:
        return positive(eta=self.eta)

    def tuned(self, problem: Problem) -> Self:
        if self.eta is not None:
            return self
        costs = problem.bound("costs")
        scale = costs.size * costs.l1 * problem.horizon
        return self.replace(eta=jnp.sqrt(ratio(problem.actions.diameter, scale)))

    def init(self, problem: Problem, key: Array) -> LeaderState:
        kept = None if self.redraw else unit_uniform(fold_in(key, 1), (problem.actions.dim,))
        return super().init(problem, key)._replace(eta=self.tuned(problem).eta, kept_noise=kept)

    def draw(self, problem: Problem, key: Array) -> Array | None:
        return unit_uniform(key, (problem.actions.dim,)) if self.redraw else None

    def select(
        self, state: LeaderState, actions: ActionSet, t: Array, noise: Any
    ) -> tuple[Action, LeaderState]:
        uniform = noise if self.redraw else state.kept_noise
        return actions.argmin(state.total_costs.value + uniform / state.eta, state.tie), state


class LazyLeader(FPL):
    r"""Follow The Lazy Leader (Kalai and Vempala, 2005): FPL's mean cost, with few switches.

    A grid of spacing $1/\eta$ is shifted at random, once. Round $t$ gives the oracle the one grid
    point in $C_{t-1} + [0, 1/\eta)^d$, which moves with probability at most $\eta s$ a round.

    Args:
        eta: As for `FPL`.
    """

    def __init__(self, eta: float | None = None) -> None:
        super().__init__(eta, redraw=False)

    def select(
        self, state: LeaderState, actions: ActionSet, t: Array, noise: Any
    ) -> tuple[Action, LeaderState]:
        shift = state.kept_noise
        point = (jnp.ceil(state.total_costs.value * state.eta - shift) + shift) / state.eta
        return actions.argmin(point, state.tie), state


class MultiplicativeFPL(FTL):
    r"""FPL* (Kalai and Vempala, 2005), with $q_t$ of density proportional to $e^{-\eta \|q\|_1}$.

    With $\eta = \epsilon / (2s)$ and no negative action or cost, its mean cost is at most
    $1 + \epsilon$ times the best action's, plus $4 s D (1 + \log d) / \epsilon$.

    Args:
        epsilon: $\epsilon > 0$; by default the best value up to 1 when the best action costs $RT$.
    """

    epsilon: float | None

    def __init__(self, epsilon: float | None = None) -> None:
        self.epsilon = as_optional("epsilon", epsilon)

    def conditions(self) -> Iterable[Condition]:
        return positive(epsilon=self.epsilon)

    def tuned(self, problem: Problem) -> Self:
        if self.epsilon is not None:
            return self
        actions, costs = problem.actions, problem.bound("costs")
        penalty = 4 * costs.l1 * actions.diameter * (1 + math.log(actions.dim))
        best = jnp.sqrt(ratio(penalty, costs.size * problem.horizon))
        return self.replace(epsilon=jnp.minimum(best, 1))

    def init(self, problem: Problem, key: Array) -> LeaderState:
        eta = ratio(self.tuned(problem).epsilon, 2 * problem.bound("costs").l1)
        return super().init(problem, key)._replace(eta=eta)

    def constants(self, state: LeaderState) -> dict[str, Any]:
        return {"eta": state.eta}

    def draw(self, problem: Problem, key: Array) -> Array:
        return jax.random.laplace(key, (problem.actions.dim,), jnp.float32).astype(float)

    def select(
        self, state: LeaderState, actions: ActionSet, t: Array, noise: Array
    ) -> tuple[Action, LeaderState]:
        return actions.argmin(state.total_costs.value + noise / state.eta, state.tie), state


class BeTheLeader(Clairvoyant, FTL):
    r"""Be The Leader (Algorithm 3): see $c_t$ first, and play $M(C_t)$.

    No learner can do this. Its regret is never positive (Theorem 3).
    """

    def foresee(self, state: LeaderState, rewards: Array) -> LeaderState:
        return state.after(rewards)

    def update(
        self, state: LeaderState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> LeaderState:
        return state


class PerturbedBeTheLeader(FPL, BeTheLeader):
    r"""See $c_t$ first, and play $M(C_t + q_t)$: the step between Be The Leader and FPL.

    Its mean regret is at most $D / \eta$ (Corollary 5), and with `redraw=False` so is every
    run's. The arguments are those of `FPL`.
    """
