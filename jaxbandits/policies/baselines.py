"""The policies that "Dynamical Linear Bandits" compares DynLin-UCB with."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.core import Action, ActionSet, Conditions, Environment, Holding, Policy
from jaxbandits.core.annotations import Array, ArrayInput, Count, Key, Number, Round
from jaxbandits.core.arrays import Sum, pick, ratio, sample
from jaxbandits.core.checks import Condition, as_count, as_integer, as_optional, positive
from jaxbandits.core.problem import Dynamics, Feedback, Problem
from jaxbandits.policies.dynlinucb import DynLinUCB, last_epoch_length
from jaxbandits.policies.forgetting import DiscountedLinUCB
from jaxbandits.policies.linucb import LinUCB
from jaxbandits.policies.references import Constant
from jaxbandits.policies.weights import Listed, as_range, range_conditions, reward_range_of


class BatchedState(NamedTuple):
    log_weights: Sum
    batch: Count
    gamma: Number
    reward_range: Array
    arm: Array
    chance: Array  # with which that arm was drawn
    rounds_left: Array
    earned: Array  # so far in this batch


class BatchedExp3(Holding, Listed):
    r"""Hold an arm for `batch` rounds, and show Exp3 their mean reward.

    This is the Exp3 of Auer, Cesa-Bianchi, Freund and Schapire (2002), on rewards rescaled to
    [0, 1], with uniform mixing $\gamma$ and the rate $\gamma / K$.

    Args:
        batch: The rounds in a batch; by default the length of DynLin-UCB's last epoch.
        gamma: $\gamma$ in (0, 1]; by default $\sqrt{3 K \log K / (2 (e - 1) N)}$ for $N$ batches.
        reward_range: The least and the greatest reward; by default from the declared costs, or else
            $\pm 2 U (\Theta + \Omega B / (1 - \rho))$. Means outside it are clipped.
    """

    batch: Count | None
    gamma: Number | None
    reward_range: Array | None

    def __init__(
        self,
        batch: int | None = None,
        gamma: float | None = None,
        reward_range: ArrayInput | None = None,
    ) -> None:
        self.batch = None if batch is None else as_count("batch", batch)
        self.gamma, self.reward_range = as_optional("gamma", gamma), as_range(reward_range)

    def conditions(self) -> Conditions:
        yield from positive(gamma=self.gamma)
        yield from range_conditions(self.reward_range)
        if self.gamma is not None:
            yield Condition(self.gamma <= 1, "gamma must be at most 1", self.gamma)

    def tuned(self, problem: Problem) -> Self:
        system, count = problem.dynamics or Dynamics(), len(problem.fixed_actions(self).vertices())
        batch = last_epoch_length(system.rho, problem.horizon) if self.batch is None else self.batch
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

    def init(self, problem: Problem, key: Key) -> BatchedState:
        zeros, zero = Sum.zeros(len(problem.actions.vertices())), jnp.zeros((), int)
        tuned = self.tuned(problem)
        batch, gamma, ends = tuned.batch, tuned.gamma, tuned.reward_range
        assert batch is not None and gamma is not None and ends is not None
        return BatchedState(zeros, batch, gamma, ends, zero, jnp.ones(()), zero, jnp.zeros(()))

    def select(
        self, state: BatchedState, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, BatchedState]:
        def begin_batch() -> BatchedState:
            weights, gamma = jax.nn.softmax(state.log_weights.value), state.gamma
            chances = (1 - gamma) * weights + gamma / len(weights)
            arm, batch = sample(chances, noise), jnp.asarray(state.batch, int)
            chance = pick(chances, arm)
            return state._replace(arm=arm, chance=chance, rounds_left=batch, earned=jnp.zeros(()))

        state = jax.lax.cond(state.rounds_left == 0, begin_batch, lambda: state)
        return actions.vertex(state.arm), state._replace(rounds_left=state.rounds_left - 1)

    def update(
        self, state: BatchedState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> BatchedState:
        earned, (low, high) = state.earned + feedback.reward, state.reward_range
        gain = jnp.clip((earned / state.batch - low) * ratio(1, high - low), 0, 1)
        count = len(state.log_weights.value)
        credited = (jnp.arange(count) == state.arm) & (state.rounds_left == 0)
        step = credited * state.gamma / count * gain / state.chance
        return state._replace(log_weights=state.log_weights.plus(step), earned=earned)

    def held(self, state: BatchedState) -> Array:
        return state.rounds_left

    def skip(self, state: BatchedState, rounds: Array, total_reward: Array) -> BatchedState:
        earned = state.earned + total_reward
        return state._replace(rounds_left=state.rounds_left - rounds, earned=earned)


def paper_baselines(
    env: Environment, horizon: int, expert: ArrayInput | None = None
) -> dict[str, Policy]:
    """The paper's baselines by name, tuned as in its authors' code, for `simulate`.

    "LinUCB" and "D-LinUCB" have reg = log T and DynLin-UCB's radius without its term for the bias.
    Their "reg=1" forms assume no state, and LinUCB's also unit noise. Three bugs in that code are
    left out: here D-LinUCB does discount, the radius is the modulus of a complex eigenvalue, and a
    batch's rewards go to the arm that earned them.

    Args:
        env: The environment whose declared bounds they are tuned to.
        horizon: The number of rounds, T.
        expert: If given, "Expert" always plays it. The paper's is (0.0031, 0.4969, 1).
    """
    horizon = as_integer("horizon", horizon, 2, 2 * 10**9)
    with jax.enable_x64(True):
        radius = DynLinUCB().radius(env.problem(horizon)).static
        tuning = [
            float(x) for x in (radius.reg, radius.delta, radius.theta_bound, radius.noise_std)
        ]
    return {
        "LinUCB": LinUCB(*tuning),
        "LinUCB, reg=1": LinUCB(1.0, 1 / horizon, noise_std=1.0),
        "D-LinUCB": DiscountedLinUCB(1 - 1e-6, *tuning),
        "D-LinUCB, reg=1": DiscountedLinUCB(1 - 1e-9, 1.0, 1 / horizon),
        "Exp3": BatchedExp3(batch=1),
        "Batched Exp3": BatchedExp3(),
    } | ({} if expert is None else {"Expert": Constant(expert)})
