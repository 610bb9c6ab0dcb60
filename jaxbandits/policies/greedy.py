"""Policies that give the linear oracle an estimate of theta, and so work on sets of any size."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.actions.spanner import exploration_basis
from jaxbandits.core import Action, ActionSet, Feedback, Policy, Problem
from jaxbandits.core.checks import (
    Condition,
    as_count,
    as_number,
    as_optional,
    nonnegative,
    positive,
)
from jaxbandits.core.draws import standard_normal, unit_uniform
from jaxbandits.core.ridge import Ridge


class GreedyState(NamedTuple):
    ridge: Ridge
    tie: Any
    extra: Any = None


class Greedy(Policy):
    """Play the best action for the ridge estimate. With fixed arms its regret can be linear.

    Args:
        reg: The regulariser, above 0.
    """

    reg: float

    def __init__(self, reg: float = 1.0) -> None:
        self.reg = as_number("reg", reg)

    def conditions(self) -> Iterator[Condition]:
        yield from positive(reg=self.reg)

    def init(self, problem: Problem, key: Array) -> GreedyState:
        return GreedyState(Ridge.empty(problem.actions, self.reg), problem.actions.tie(key))

    def select(
        self, state: GreedyState, actions: ActionSet, t: Array, noise: Any
    ) -> tuple[Action, GreedyState]:
        return actions.argmax(state.ridge.estimate, state.tie), state

    def update(
        self, state: GreedyState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> GreedyState:
        return state._replace(ridge=state.ridge.observe(actions, action, feedback.reward))


class LinTS(Greedy):
    r"""Linear Thompson sampling: play the best action for a draw from $N(\hat\theta, v^2 V^{-1})$.

    Args:
        reg: The regulariser, above 0.
        scale: $v$; by default the declared noise level, which makes this the Gaussian posterior.
            The bound of Agrawal and Goyal (2013) needs a $v$ as large as `OFUL`'s radius.
    """

    scale: float | None

    def __init__(self, reg: float = 1.0, scale: float | None = None) -> None:
        self.reg, self.scale = as_number("reg", reg), as_optional("scale", scale)

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        yield from nonnegative(scale=self.scale)

    def tuned(self, problem: Problem) -> Self:
        return self.replace(scale=problem.bound("noise_std", self.scale))

    def init(self, problem: Problem, key: Array) -> GreedyState:
        ridge = Ridge.empty(problem.actions, self.reg, root=True)
        return GreedyState(ridge, problem.actions.tie(key), self.tuned(problem).scale)

    def draw(self, problem: Problem, key: Array) -> Array:
        return standard_normal(key, (problem.actions.dim,))

    def select(
        self, state: GreedyState, actions: ActionSet, t: Array, noise: Array
    ) -> tuple[Action, GreedyState]:
        return actions.argmax(state.ridge.sample(state.extra * noise), state.tie), state


class EpsilonGreedy(Greedy):
    """`Greedy`, except that with probability `epsilon` it plays a random member of a spanner.

    Where the arms change, it explores with a random arm instead.

    Args:
        epsilon: In [0, 1]; by default t^(-1/3) in round t, for a regret of order T^(2/3).
        reg: The regulariser, above 0.
    """

    epsilon: float | None

    def __init__(self, epsilon: float | None = None, reg: float = 1.0) -> None:
        self.epsilon, self.reg = as_optional("epsilon", epsilon), as_number("reg", reg)

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        if self.epsilon is not None:
            within = (self.epsilon >= 0) & (self.epsilon <= 1)
            yield Condition(within, "epsilon must lie in [0, 1]", self.epsilon)

    def init(self, problem: Problem, key: Array) -> GreedyState:
        return super().init(problem, key)._replace(extra=_basis(problem))

    def draw(self, problem: Problem, key: Array) -> tuple[Array, Any]:
        return unit_uniform(key, (2,)), problem.actions.lottery(jax.random.fold_in(key, 2))

    def select(
        self, state: GreedyState, actions: ActionSet, t: Array, noise: tuple[Array, Any]
    ) -> tuple[Action, GreedyState]:
        ((coin, place), lottery), basis = noise, state.extra
        probe = (
            actions.random(lottery)
            if basis is None
            else basis.member((place * basis.rank).astype(int))
        )
        explores = coin < (1 / jnp.cbrt(1.0 * t) if self.epsilon is None else self.epsilon)
        return probe.if_(explores, actions.argmax(state.ridge.estimate, state.tie)), state


class _Commitment(NamedTuple):
    basis: Any
    repeats: Any
    exploring: Any  # the number of rounds
    estimate: Array


class ExploreThenCommit(Greedy):
    """Play the members of a spanner in turn, and then the best action for that data for ever.

    Where the arms change, it explores with random arms for as long, and commits to the estimate.

    Args:
        repeats: The plays of each member; by default (T / rank)^(2/3), rounded up.
        reg: The regulariser, above 0.
    """

    repeats: int | None

    def __init__(self, repeats: int | None = None, reg: float = 1.0) -> None:
        self.repeats = None if repeats is None else as_count("repeats", repeats)
        self.reg = as_number("reg", reg)

    def init(self, problem: Problem, key: Array) -> GreedyState:
        state, basis = super().init(problem, key), _basis(problem)
        rank = problem.actions.dim if basis is None else jnp.maximum(basis.rank, 1)
        repeats: Any = self.repeats
        if repeats is None:  # a hair less, so that an exact cube is not rounded up
            repeats = jnp.ceil(jnp.cbrt(problem.horizon / rank) ** 2 * (1 - 1e-6)).astype(int)
        rounds = rank * jnp.minimum(repeats, problem.horizon // rank + 1)
        return state._replace(extra=_Commitment(basis, repeats, rounds, state.ridge.estimate))

    def constants(self, state: GreedyState) -> dict[str, Any]:
        return {"repeats": state.extra.repeats}

    def draw(self, problem: Problem, key: Array) -> Any:
        return problem.actions.lottery(key) if problem.actions_change else None

    def select(
        self, state: GreedyState, actions: ActionSet, t: Array, noise: Any
    ) -> tuple[Action, GreedyState]:
        basis, _, exploring, estimate = state.extra
        probe = (
            actions.random(noise)
            if basis is None
            else basis.member((t - 1) % jnp.maximum(basis.rank, 1))
        )
        estimate = jnp.where(t <= exploring + 1, state.ridge.estimate, estimate)
        action = probe.if_(t <= exploring, actions.argmax(estimate, state.tie))
        return action, state._replace(extra=state.extra._replace(estimate=estimate))


def _basis(problem: Problem) -> Any:
    return None if problem.actions_change else exploration_basis(problem.actions)
