"""Exp3 that holds each arm until a system has settled: a baseline of "Dynamical Linear Bandits"."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core import Action, ActionSet, Dynamics, Feedback, Holding, Problem
from jaxbandits.core.arrays import pick, ratio, sample
from jaxbandits.core.checks import Condition, as_count, as_optional, positive
from jaxbandits.core.draws import fine_uniform
from jaxbandits.core.sums import Sum
from jaxbandits.policies.dynlinucb import epoch_length
from jaxbandits.policies.weights import as_range, range_conditions, reward_range_of


class BatchedState(NamedTuple):
    log_weights: Sum
    own: "BatchedExp3"  # as tuned
    row: Array
    chance: Array
    rounds_left: Array
    earned: Array


class BatchedExp3(Holding):
    r"""Hold an arm for `batch` rounds, and show Exp3 their mean reward.

    This is the Exp3 of Auer, Cesa-Bianchi, Freund and Schapire (2002), on rewards rescaled to
    [0, 1], with uniform mixing $\gamma$ and the rate $\gamma / K$.

    Args:
        batch: The rounds in a batch; by default the length of DynLin-UCB's last epoch.
        gamma: $\gamma$ in (0, 1]; by default $\sqrt{3 K \log K / (2 (e - 1) N)}$ for $N$ batches.
        reward_range: The least and the greatest reward; by default from the declared costs, or else
            $\pm 2 U (\Theta + \Omega B / (1 - \rho))$. Means outside it are clipped.
    """

    batch: Any
    gamma: Any
    reward_range: Any

    def __init__(
        self, batch: int | None = None, gamma: float | None = None, reward_range: Any = None
    ) -> None:
        self.batch = None if batch is None else as_count("batch", batch)
        self.gamma, self.reward_range = as_optional("gamma", gamma), as_range(reward_range)

    def conditions(self) -> Iterator[Condition]:
        yield from positive(gamma=self.gamma)
        yield from range_conditions(self.reward_range)
        if self.gamma is not None:
            yield Condition(self.gamma <= 1, "gamma must be at most 1", self.gamma)

    def tuned(self, problem: Problem) -> Self:
        system, count = problem.dynamics or Dynamics(), len(problem.fixed_actions(self).vertices())
        batch = _last_epoch(system.rho, problem.horizon) if self.batch is None else self.batch
        gamma = jnp.sqrt(1.5 * count * math.log(count) / (math.e - 1) * batch / problem.horizon)
        ends = self.reward_range
        if ends is None and problem.costs is None:
            lasting = system.omega_bound * system.input_bound / (1 - system.rho)
            size = problem.actions.max_norm * (problem.bound("theta_bound") + lasting)
            ends = jnp.array([-2.0, 2.0]) * size
        return self.replace(
            batch=batch,
            gamma=jnp.minimum(gamma, 1) if self.gamma is None else self.gamma,
            reward_range=reward_range_of(problem, ends),
        )

    def init(self, problem: Problem, key: Array) -> BatchedState:
        zeros, zero = Sum.zeros(len(problem.actions.vertices())), jnp.zeros((), int)
        return BatchedState(zeros, self.tuned(problem), zero, jnp.ones(()), zero, jnp.zeros(()))

    def draw(self, problem: Problem, key: Array) -> Array:
        return fine_uniform(key)

    def select(
        self, state: BatchedState, actions: ActionSet, t: Array, noise: Array
    ) -> tuple[Action, BatchedState]:
        def begin_batch() -> BatchedState:
            weights, gamma = jax.nn.softmax(state.log_weights.value), state.own.gamma
            chances = (1 - gamma) * weights + gamma / len(weights)
            row, batch = sample(chances, noise), jnp.asarray(state.own.batch, int)
            return BatchedState(*state[:2], row, pick(chances, row), batch, jnp.zeros(()))

        state = jax.lax.cond(state.rounds_left == 0, begin_batch, lambda: state)
        return actions.vertex(state.row), state._replace(rounds_left=state.rounds_left - 1)

    def update(
        self, state: BatchedState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> BatchedState:
        earned, (low, high) = state.earned + feedback.reward, state.own.reward_range
        gain = jnp.clip((earned / state.own.batch - low) * ratio(1, high - low), 0, 1)
        count = len(state.log_weights.value)
        credited = (jnp.arange(count) == state.row) & (state.rounds_left == 0)
        step = credited * state.own.gamma / count * gain / state.chance
        return state._replace(log_weights=state.log_weights.plus(step), earned=earned)

    def held(self, state: BatchedState) -> Array:
        return state.rounds_left

    def skip(self, state: BatchedState, rounds: Array, total_reward: Array) -> BatchedState:
        earned = state.earned + total_reward
        return state._replace(rounds_left=state.rounds_left - rounds, earned=earned)


def _last_epoch(rho: Any, horizon: Any) -> Array:
    """Its length, by the published rule. Each step passes over all the epochs of one length."""
    rho = jnp.asarray(rho, float)

    def onward(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        epoch, played, _ = search
        length = epoch_length(epoch, rho, 0)
        longer = jnp.maximum(jnp.ceil(rho**-length * (1 - 8 * jnp.finfo(rho.dtype).eps)), epoch + 1)
        return longer, played + (longer - epoch) * length, length

    start = jnp.ones(()), jnp.zeros(()), jnp.ones((), int)
    return jax.lax.while_loop(lambda search: search[1] < horizon, onward, start)[2]
