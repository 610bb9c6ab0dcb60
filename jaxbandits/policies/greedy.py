"""Policies that give the linear oracle an estimate of theta, and so work on sets of any size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxbandits.actions.spanner import Basis, InCoordinates, exploration_basis, resolution
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Policy, Problem, Ridge
from jaxbandits.core.annotations import Array, Count, Key, Noise, Number, Round, State, Tie, Vector
from jaxbandits.core.checks import as_count, as_number, as_optional, fraction, positive
from jaxbandits.core.draws import unit_uniform


class GreedyState(NamedTuple):
    ridge: Ridge
    tie: Tie


class Greedy(Policy):
    """Play the best action for the ridge estimate. With fixed arms its regret can be linear.

    Args:
        reg: The regulariser, above 0.
    """

    reg: float

    def __init__(self, reg: float = 1.0) -> None:
        self.reg = as_number("reg", reg)

    def conditions(self) -> Conditions:
        yield from positive(reg=self.reg)

    # Each subclass has a state of its own, with at least the fields of a `GreedyState`.
    def init(self, problem: Problem, key: Key) -> State:
        return GreedyState(Ridge.empty(problem.actions, self.reg), problem.actions.tie(key))

    def select(
        self, state: State, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, State]:
        return actions.argmax(state.ridge.estimate, state.tie), state

    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        return state._replace(ridge=state.ridge.observe(actions, action, feedback.reward))


class EpsilonGreedyState(NamedTuple):
    ridge: Ridge
    tie: Tie
    basis: Basis | None  # None if the arms change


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

    def conditions(self) -> Conditions:
        yield from super().conditions()
        yield from fraction(epsilon=self.epsilon)

    def init(self, problem: Problem, key: Key) -> EpsilonGreedyState:
        ridge, tie = super().init(problem, key)
        return EpsilonGreedyState(ridge, tie, _basis(problem))

    def draw(self, problem: Problem, key: Key) -> tuple[Array, Noise]:
        return unit_uniform(key, (2,)), problem.actions.lottery(jax.random.fold_in(key, 2))

    def select(
        self, state: EpsilonGreedyState, actions: ActionSet, t: Round, noise: tuple[Array, Noise]
    ) -> tuple[Action, EpsilonGreedyState]:
        (coin, uniform), action_noise = noise
        if state.basis is None:
            explore = actions.random(action_noise)
        else:
            explore = state.basis.member((uniform * state.basis.rank).astype(int))
        epsilon = 1 / jnp.cbrt(1.0 * t) if self.epsilon is None else self.epsilon
        return explore.if_(coin < epsilon, actions.argmax(state.ridge.estimate, state.tie)), state


class CommitState(NamedTuple):
    ridge: Ridge
    tie: Tie
    basis: Basis | None  # None if the arms change
    repeats: Count
    exploring_rounds: Array
    commits_at: Array  # the first round by which all their rewards have come
    estimate: Vector  # frozen from then on
    geometry: dict[str, Number]  # what its theorem needs to know of the actions


class ExploreThenCommit(Greedy):
    """Play the members of a spanner in turn, and then the best action for that data for ever.

    Where the arms change, it explores with random arms for as long, and commits to the estimate.
    Where rewards come late, it waits out the longest delay before it commits, and meanwhile plays
    the best action for those that have come.

    Args:
        repeats: The plays of each member; by default (T / rank)^(2/3), rounded up.
        reg: The regulariser, above 0.
    """

    repeats: int | None

    def __init__(self, repeats: int | None = None, reg: float = 1.0) -> None:
        self.repeats = None if repeats is None else as_count("repeats", repeats)
        self.reg = as_number("reg", reg)

    def init(self, problem: Problem, key: Key) -> CommitState:
        (ridge, tie), basis = super().init(problem, key), _basis(problem)
        rank = problem.actions.dim if basis is None else jnp.maximum(basis.rank, 1)
        repeats: Count | None = self.repeats
        if repeats is None:  # slightly less, so that an exact cube is not rounded up
            repeats = jnp.ceil(jnp.cbrt(problem.horizon / rank) ** 2 * (1 - 1e-6)).astype(int)
        rounds = rank * jnp.minimum(repeats, problem.horizon // rank + 1)
        geometry = {} if basis is None else _geometry(problem.actions, basis)
        commits_at = rounds + problem.delay + 1
        return CommitState(ridge, tie, basis, repeats, rounds, commits_at, ridge.estimate, geometry)

    def constants(self, state: CommitState) -> dict[str, Number]:
        return {"repeats": state.repeats} | state.geometry

    def draw(self, problem: Problem, key: Key) -> Noise:
        return problem.actions.lottery(key) if problem.actions_change else None

    def select(
        self, state: CommitState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, CommitState]:
        if state.basis is None:
            explore = actions.random(noise)
        else:
            explore = state.basis.member((t - 1) % jnp.maximum(state.basis.rank, 1))
        estimate = jnp.where(t <= state.commits_at, state.ridge.estimate, state.estimate)
        action = explore.if_(t <= state.exploring_rounds, actions.argmax(estimate, state.tie))
        return action, state._replace(estimate=estimate)


def _basis(problem: Problem) -> Basis | None:
    return None if problem.actions_change else exploration_basis(problem.actions)


def _geometry(actions: ActionSet, basis: Basis) -> dict[str, Number]:
    """The distance is a bound on that between two actions' coefficients in the basis."""
    seen = actions if actions.has_standard_basis else InCoordinates(actions, basis.dual)
    arms = jnp.inf if actions.fixed_arms is None else len(actions.fixed_arms)
    distance = jnp.linalg.norm(jnp.ptp(seen.box, axis=0))
    span: dict[str, Number] = {"rank": basis.rank, "resolution": resolution()}
    return span | {"coefficient_distance": distance, "arms": arms}
