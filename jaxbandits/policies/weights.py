"""Exponential weights over listed actions. The state is the logarithm, so nothing overflows."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.actions.design import Design, optimal_design
from jaxbandits.core import Action, ActionSet, Feedback, FeedbackKind, Policy, Problem
from jaxbandits.core.arrays import pick, ratio, sample
from jaxbandits.core.checks import Condition, as_array, as_optional, expect_shape, finite, positive
from jaxbandits.core.draws import fine_uniform
from jaxbandits.core.sums import Sum


class WeightsState(NamedTuple):
    log_weights: Sum
    eta: Any
    row: Array  # of the action just played
    extra: Any = None

    def penalised(self, costs: Array) -> "WeightsState":
        return self._replace(log_weights=self.log_weights.plus(-self.eta * costs))


class _Weights(Policy):
    tolerates_delay: ClassVar[bool] = False
    eta: Any

    def conditions(self) -> Iterator[Condition]:
        yield from positive(eta=self.eta)

    def draw(self, problem: Problem, key: Array) -> Array:
        return fine_uniform(key)

    def select(
        self, state: WeightsState, actions: ActionSet, t: Array, noise: Array
    ) -> tuple[Action, WeightsState]:
        row = sample(self._probabilities(state), noise)
        return actions.vertex(row), state._replace(row=row)

    def constants(self, state: WeightsState) -> dict[str, Any]:
        return {"eta": state.eta, "arms": len(state.log_weights.value)}

    def _probabilities(self, state: WeightsState) -> Array:
        return jax.nn.softmax(state.log_weights.value)

    def _count(self, problem: Problem) -> tuple[int, float]:
        """K and log K, which is kept above zero so that a single action still tunes."""
        count = len(problem.fixed_actions(self).vertices())
        return count, math.log(max(count, 2))


class Hedge(_Weights):
    r"""Play each action with probability proportional to $\exp(-\eta \times$ its cost so far$)$.

    It needs full feedback, and actions few enough to list.

    Args:
        eta: $\eta > 0$; by default $\sqrt{8 \log K / T} / W$, for $K$ actions whose costs in one
            round differ by at most $W$.
    """

    needs: ClassVar[FeedbackKind] = "full"

    def __init__(self, eta: float | None = None) -> None:
        self.eta = as_optional("eta", eta)

    def init(self, problem: Problem, key: Array) -> WeightsState:
        (count, log_count), eta = self._count(problem), self.eta
        if eta is None:
            eta = ratio(jnp.sqrt(8 * log_count / problem.horizon), problem.bound("costs").gap)
        return WeightsState(Sum.zeros(count), eta, jnp.zeros((), int))

    def update(
        self, state: WeightsState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> WeightsState:
        return state.penalised(-(actions.vertices() @ feedback.rewards))


class Exp3(_Weights):
    r"""Hedge on the estimate cost / probability for the action played, and 0 for the others.

    This is the form on losses, with no forced exploration. It ignores the linear structure.

    Args:
        eta: $\eta > 0$, for costs rescaled to [0, 1]; by default $\sqrt{2 \log K / (K T)}$.
        reward_range: The least and the greatest reward, for that rescaling; by default from the
            declared costs. Rewards outside it are clipped.
    """

    reward_range: Any

    def __init__(self, eta: float | None = None, reward_range: Any = None) -> None:
        self.eta, self.reward_range = as_optional("eta", eta), as_range(reward_range)

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        yield from range_conditions(self.reward_range)

    def tuned(self, problem: Problem) -> Self:
        count, log_count = self._count(problem)
        eta = jnp.sqrt(2 * log_count / count / problem.horizon)
        return self.replace(eta=eta) if self.eta is None else self

    def init(self, problem: Problem, key: Array) -> WeightsState:
        rewards = reward_range_of(problem, self.reward_range)
        log_weights = Sum.zeros(self._count(problem)[0])
        return WeightsState(log_weights, self.tuned(problem).eta, jnp.zeros((), int), rewards)

    def constants(self, state: WeightsState) -> dict[str, Any]:
        low, high = state.extra
        return super().constants(state) | {"reward_low": low, "reward_high": high}

    def update(
        self, state: WeightsState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> WeightsState:
        low, high = state.extra
        loss = jnp.clip((high - feedback.reward) * ratio(1, high - low), 0, 1)
        played = jnp.arange(len(state.log_weights.value)) == state.row
        return state.penalised(played * loss / pick(self._probabilities(state), state.row))


class _Exploration(NamedTuple):
    design: Design
    gamma: Array
    scale: Array


class Exp2(_Weights):
    r"""Exponential weights on a linear estimate of the costs, exploring by a G-optimal design.

    It plays from $p = (1 - \gamma) w + \gamma \pi$, and estimates the cost vector by
    $Q^{-1} a_t$ times the observed cost over $R$, with $Q = \sum_a p(a) a a^\top$. This follows
    chapter 27 of Lattimore and Szepesvari's "Bandit Algorithms". Below, $d$ is the rank of the
    actions, and $g$, within 1% of $d$, the design's largest leverage.

    Args:
        eta: $\eta > 0$; by default $\sqrt{\log K / ((2g + d) T)}$, and at most $1 / g$.
        gamma: $\gamma$ in (0, 1]; by default $\eta g$, and at most 1.
        reward_range: The least and the greatest reward, whose larger size is $R$; by default from
            the declared costs.
    """

    gamma: float | None
    reward_range: Any

    def __init__(
        self, eta: float | None = None, gamma: float | None = None, reward_range: Any = None
    ) -> None:
        self.eta, self.gamma = as_optional("eta", eta), as_optional("gamma", gamma)
        self.reward_range = as_range(reward_range)

    def conditions(self) -> Iterator[Condition]:
        yield from positive(eta=self.eta, gamma=self.gamma)
        yield from range_conditions(self.reward_range)
        if self.gamma is not None:
            yield Condition(self.gamma <= 1, "gamma must be at most 1", self.gamma)

    def init(self, problem: Problem, key: Array) -> WeightsState:
        (count, log_count), eta = self._count(problem), self.eta
        design = optimal_design(problem.actions.vertices())
        g = jnp.maximum(design.leverage, 1)
        if eta is None:
            eta = jnp.minimum(jnp.sqrt(log_count / (2 * g + design.rank) / problem.horizon), 1 / g)
        gamma = jnp.minimum(eta * g, 1) if self.gamma is None else self.gamma
        size = jnp.abs(reward_range_of(problem, self.reward_range)).max()
        exploration = _Exploration(design, jnp.asarray(gamma), size)
        return WeightsState(Sum.zeros(count), eta, jnp.zeros((), int), exploration)

    def constants(self, state: WeightsState) -> dict[str, Any]:
        design, gamma, scale = state.extra
        own = {"gamma": gamma, "scale": scale, "leverage": design.leverage, "rank": design.rank}
        return super().constants(state) | own

    def update(
        self, state: WeightsState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> WeightsState:
        design, _, scale = state.extra
        played = pick(design.features, state.row)
        direction = jnp.linalg.solve(design.moments(self._probabilities(state)), played)
        cost = -feedback.reward * ratio(1, scale)
        return state.penalised((design.features @ direction) * cost)

    def _probabilities(self, state: WeightsState) -> Array:
        design, gamma, _ = state.extra
        return (1 - gamma) * jax.nn.softmax(state.log_weights.value) + gamma * design.weights


def as_range(reward_range: Any) -> Any:
    if reward_range is None:
        return None
    ends = as_array("reward_range", reward_range, ("ends",))
    expect_shape("reward_range", ends, (2,), "for the least and the greatest reward")
    return ends


def range_conditions(ends: Any) -> Iterator[Condition]:
    if ends is not None:
        yield from finite(reward_range=ends)
        yield Condition(ends[0] < ends[1], "reward_range must rise", ends)


def reward_range_of(problem: Problem, given: Any) -> Array:
    if given is not None:
        return jnp.asarray(given)
    if problem.costs is None:
        raise ValueError("reward_range must be set, since this environment declares no cost bounds")
    return jnp.stack([-problem.costs.high, -problem.costs.low]).astype(float)
