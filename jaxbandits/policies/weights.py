"""Exponential weights over listed actions. Weights are kept as logarithms, so none overflows."""

import math
from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.actions.design import Design, rough_design
from jaxbandits.actions.finite import none_masked
from jaxbandits.core import Action, ActionSet, Condition, Conditions, Feedback, Policy, Problem, Sum
from jaxbandits.core.annotations import Array, ArrayInput, Key, Number, Round, State
from jaxbandits.core.arrays import pick, ratio, sample
from jaxbandits.core.checks import as_array, as_optional, expect_shape, finite, positive
from jaxbandits.core.draws import fine_uniform


class Listed(Policy):
    """A policy that draws one of the listed actions by a uniform number, and so allows no mask."""

    tolerates_delay: ClassVar[bool] = False

    def review(self, problem: Problem, state: State) -> Conditions:
        return none_masked(problem.actions)

    def draw(self, problem: Problem, key: Key) -> Array:
        return fine_uniform(key)


class _Weights(Listed):
    """Weights that fall with the costs. Each state has `log_weights`, `eta` and the last `row`."""

    eta: float | None

    def conditions(self) -> Conditions:
        yield from positive(eta=self.eta)

    def select(
        self, state: State, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, State]:
        row = sample(self._probabilities(state), noise)
        return actions.vertex(row), state._replace(row=row)

    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        costs = self._costs(state, actions, feedback)
        return state._replace(log_weights=state.log_weights.plus(-state.eta * costs))

    def constants(self, state: State) -> dict[str, Number]:
        return {"eta": state.eta, "arms": len(state.log_weights.value)}

    @abstractmethod
    def _costs(self, state: State, actions: ActionSet, feedback: Feedback) -> Array:
        """Each action's cost in this round, or an estimate of it."""

    def _probabilities(self, state: State) -> Array:
        return jax.nn.softmax(state.log_weights.value)

    def _count(self, problem: Problem) -> tuple[int, float]:
        """K and log K, which is kept above zero so that a single action still tunes."""
        count = len(problem.fixed_actions(self).vertices())
        return count, math.log(max(count, 2))


class HedgeState(NamedTuple):
    log_weights: Sum
    eta: Number
    row: Array


class Hedge(_Weights):
    r"""Play each action with probability proportional to $\exp(-\eta \times$ its cost so far$)$.

    It needs full feedback, and actions few enough to list.

    Args:
        eta: $\eta > 0$; by default $\sqrt{8 \log K / T} / W$, for $K$ actions whose costs in one
            round differ by at most $W$.
    """

    needs = "full"

    def __init__(self, eta: float | None = None) -> None:
        self.eta = as_optional("eta", eta)

    def init(self, problem: Problem, key: Key) -> HedgeState:
        count, log_count = self._count(problem)
        eta: Number | None = self.eta
        if eta is None:
            eta = ratio(jnp.sqrt(8 * log_count / problem.horizon), problem.bound("costs").gap)
        return HedgeState(Sum.zeros(count), eta, jnp.zeros((), int))

    def _costs(self, state: HedgeState, actions: ActionSet, feedback: Feedback) -> Array:
        assert feedback.rewards is not None
        return jnp.negative(actions.vertices() @ feedback.rewards)


class Exp3State(NamedTuple):
    log_weights: Sum
    eta: Number
    row: Array
    reward_range: Array


class Exp3(_Weights):
    r"""Hedge on the estimate cost / probability for the action played, and 0 for the others.

    This is the form on losses, with no forced exploration. It ignores the linear structure.

    Args:
        eta: $\eta > 0$, for costs rescaled to [0, 1]; by default $\sqrt{2 \log K / (K T)}$.
        reward_range: The least and the greatest reward, for that rescaling; by default from the
            declared costs. Rewards outside it are clipped.
    """

    reward_range: Array | None

    def __init__(self, eta: float | None = None, reward_range: ArrayInput | None = None) -> None:
        self.eta, self.reward_range = as_optional("eta", eta), as_range(reward_range)

    def conditions(self) -> Conditions:
        yield from super().conditions()
        yield from range_conditions(self.reward_range)

    def tuned(self, problem: Problem) -> Self:
        count, log_count = self._count(problem)
        eta = jnp.sqrt(2 * log_count / count / problem.horizon)
        return self.replace(eta=eta) if self.eta is None else self

    def init(self, problem: Problem, key: Key) -> Exp3State:
        rewards, eta = reward_range_of(problem, self.reward_range), self.tuned(problem).eta
        assert eta is not None
        return Exp3State(Sum.zeros(self._count(problem)[0]), eta, jnp.zeros((), int), rewards)

    def constants(self, state: Exp3State) -> dict[str, Number]:
        low, high = state.reward_range
        return super().constants(state) | {"reward_low": low, "reward_high": high}

    def _costs(self, state: Exp3State, actions: ActionSet, feedback: Feedback) -> Array:
        low, high = state.reward_range
        loss = jnp.clip((high - feedback.reward) * ratio(1, high - low), 0, 1)
        is_chosen = jnp.arange(len(state.log_weights.value)) == state.row
        return is_chosen * loss / pick(self._probabilities(state), state.row)


class Exp2State(NamedTuple):
    log_weights: Sum
    eta: Number
    row: Array
    design: Design
    gamma: Array
    scale: Array  # R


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
    reward_range: Array | None

    def __init__(
        self,
        eta: float | None = None,
        gamma: float | None = None,
        reward_range: ArrayInput | None = None,
    ) -> None:
        self.eta, self.gamma = as_optional("eta", eta), as_optional("gamma", gamma)
        self.reward_range = as_range(reward_range)

    def conditions(self) -> Conditions:
        yield from positive(eta=self.eta, gamma=self.gamma)
        yield from range_conditions(self.reward_range)
        if self.gamma is not None:
            yield Condition(self.gamma <= 1, "gamma must be at most 1", self.gamma)

    def init(self, problem: Problem, key: Key) -> Exp2State:
        count, log_count = self._count(problem)
        design = rough_design(problem.actions.vertices())
        g = jnp.maximum(design.leverage, 1)
        eta: Number | None = self.eta
        if eta is None:
            eta = jnp.minimum(jnp.sqrt(log_count / (2 * g + design.rank) / problem.horizon), 1 / g)
        gamma = jnp.minimum(eta * g, 1) if self.gamma is None else jnp.asarray(self.gamma)
        scale = jnp.abs(reward_range_of(problem, self.reward_range)).max()
        return Exp2State(Sum.zeros(count), eta, jnp.zeros((), int), design, gamma, scale)

    def constants(self, state: Exp2State) -> dict[str, Number]:
        design = {"leverage": state.design.leverage, "rank": state.design.rank}
        return {**super().constants(state), "gamma": state.gamma, "scale": state.scale, **design}

    def _costs(self, state: Exp2State, actions: ActionSet, feedback: Feedback) -> Array:
        chosen = pick(state.design.features, state.row)
        direction = jnp.linalg.solve(state.design.moments(self._probabilities(state)), chosen)
        cost = -feedback.reward * ratio(1, state.scale)
        return (state.design.features @ direction) * cost

    def _probabilities(self, state: Exp2State) -> Array:
        gamma = state.gamma
        return (1 - gamma) * jax.nn.softmax(state.log_weights.value) + gamma * state.design.weights


class AdaHedgeState(NamedTuple):
    totals: Sum  # each action's cost so far, less the least of them
    mixability_gap: Sum  # Delta


class AdaHedge(Listed):
    r"""`Hedge` with no parameter (de Rooij, van Erven, Grunwald and Koolen, JMLR 2014).

    Its step is $\eta = \log K / \Delta$. Here $\Delta$ sums, over the rounds so far, the weights'
    mean cost less their mix cost, $-\log(\sum_a w_a e^{-\eta c_a}) / \eta$. It needs neither the
    horizon nor a bound on the costs, and on easy costs it nearly follows the leader. It needs full
    feedback, and actions few enough to list.
    """

    needs = "full"

    def init(self, problem: Problem, key: Key) -> AdaHedgeState:
        return AdaHedgeState(Sum.zeros(len(problem.fixed_actions(self).vertices())), Sum.zeros())

    def constants(self, state: AdaHedgeState) -> dict[str, Number]:
        return {"arms": len(state.totals.value)}

    def select(
        self, state: AdaHedgeState, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, AdaHedgeState]:
        weights = jax.nn.softmax(-_adaptive_eta(state) * state.totals.value)
        return actions.vertex(sample(weights, noise)), state

    def update(
        self, state: AdaHedgeState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> AdaHedgeState:
        assert feedback.rewards is not None
        rewards, eta = actions.vertices() @ feedback.rewards, _adaptive_eta(state)
        costs, log_weights = rewards.max() - rewards, jax.nn.log_softmax(-eta * state.totals.value)
        mean = jnp.exp(log_weights) @ costs
        gap = _log_mean_exp(log_weights, eta * (mean - costs)) / eta
        # While Delta is 0 the step is infinite, and the mix cost is the least cost, here 0.
        gap = jnp.where(state.mixability_gap.value > 0, jnp.maximum(gap, 0), mean)
        totals = state.totals.plus(costs - (state.totals.value + costs).min())
        return AdaHedgeState(totals, state.mixability_gap.plus(gap))


def _adaptive_eta(state: AdaHedgeState) -> Array:
    """While Delta is 0 all actions have cost the same, so that any step gives equal weights."""
    delta, count = state.mixability_gap.value, len(state.totals.value)
    return math.log(max(count, 2)) / jnp.where(delta > 0, delta, 1)


def _log_mean_exp(log_weights: Array, exponents: Array) -> Array:
    """The first form keeps the digits of a result near 0, and the second cannot overflow."""
    small = jnp.log1p(jnp.exp(log_weights) @ jnp.expm1(jnp.minimum(exponents, 1)))
    return jnp.where(exponents.max() <= 1, small, jax.nn.logsumexp(log_weights + exponents))


def as_range(reward_range: object) -> Array | None:
    if reward_range is None:
        return None
    ends = as_array("reward_range", reward_range, ("ends",))
    expect_shape("reward_range", ends, (2,), "for the least and the greatest reward")
    return ends


def range_conditions(ends: Array | None) -> Conditions:
    if ends is not None:
        yield from finite(reward_range=ends)
        yield Condition(ends[0] < ends[1], "reward_range must rise", ends)


def reward_range_of(problem: Problem, given: ArrayInput | None) -> Array:
    if given is not None:
        return jnp.asarray(given)
    if problem.costs is None:
        raise ValueError("reward_range must be set, since this environment declares no cost bounds")
    return jnp.stack([-problem.costs.high, -problem.costs.low]).astype(float)
