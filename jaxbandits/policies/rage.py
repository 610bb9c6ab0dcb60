"""RAGE: best-arm identification by phases of elimination."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from jaxbandits.actions.comparisons import LEAST_WEIGHT, Span, comparison_design
from jaxbandits.actions.finite import none_masked
from jaxbandits.actions.oracle import best_by_rank
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Identifying, Problem, Sum
from jaxbandits.core.annotations import Array, Key, Noise, Number, Round
from jaxbandits.core.arrays import seldom
from jaxbandits.core.checks import (
    above_underflow,
    as_number,
    as_optional,
    nonnegative,
    positive,
    probability,
)
from jaxbandits.policies.elimination import unit_of

_EPSILON = 0.1  # the share of a phase that rounding its design may add
_LONGEST = 2**30  # so that a phase's plays add up in 32 bits


class Phase(NamedTuple):
    number: Array
    active: Array  # whether each arm may yet be the best
    means: Array  # as the phase before estimated them
    rho: Array  # the value of its design
    plays: Array  # how often this phase plays each arm
    left: Array  # how many of those plays remain
    rewards: Sum


class RAGEState(NamedTuple):
    phase: Phase
    span: Span
    noise_std: Number
    unit: Number


class RAGE(Identifying):
    r"""Randomized adaptive gap elimination (Fiez, Jain, Jamieson and Ratliff, NeurIPS 2019).

    Phase $l$ finds the design, over all $K$ arms, that minimises $\rho$: the largest
    $\|z - z'\|^2_{V(w)^{-1}}$ over pairs of active arms. With $g = \log(2 K^2 l^2 / \delta)$ it
    plays that design for $2.2 \cdot 4^l (\sigma / u)^2 \rho g$ rounds, or 20 for each arm in its
    support if that is more. It fits on those plays alone, and drops $z$ if some active $z'$ has

    $$\langle \hat\theta, z' - z \rangle > \sigma \|z' - z\|_{V^{-1}} \sqrt{2 g}.$$

    It stops when one arm is left. Unlike the authors' code, each phase plays some spanning arms at
    least once, so the fit needs no pseudo-inverse and is never biased. It needs fixed actions, few
    enough to list.

    Args:
        delta: The most that it may risk a wrong answer.
        noise_std: $\sigma$; by default the declared one.
        unit: $u$, the size of the rewards, as for `PhasedElimination`. The paper has 1.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0], noise_std=0.1)
        >>> result = jb.simulate(env, jb.RAGE(delta=0.05), horizon=10**6, runs=16)
        >>> result.summary("samples")["mean"].item()
        40.0
    """

    tolerates_delay = False
    delta: float
    noise_std: float | None
    unit: Number | None

    def __init__(
        self, delta: float = 0.01, noise_std: float | None = None, unit: float | None = None
    ) -> None:
        self.delta, self.noise_std = as_number("delta", delta), as_optional("noise_std", noise_std)
        self.unit = as_optional("unit", unit)

    def conditions(self) -> Conditions:
        yield from probability(delta=self.delta)
        yield from nonnegative(noise_std=self.noise_std)
        yield from positive(unit=self.unit)

    def tuned(self, problem: Problem) -> Self:
        sigma = problem.bound("noise_std", self.noise_std)
        unit = unit_of(problem, self.unit, sigma, problem.theta_bound)
        return self.replace(noise_std=sigma, unit=unit)

    def init(self, problem: Problem, key: Key) -> RAGEState:
        span, tuned = Span.of(problem.fixed_actions(self).vertices()), self.tuned(problem)
        assert tuned.noise_std is not None and tuned.unit is not None
        count = len(span.features)
        zero, none = jnp.zeros(()), jnp.zeros(count, int)
        before_any = Phase(zero, span.is_first, 0.0 * none, zero, none, none, Sum.zeros(count))
        state = RAGEState(before_any, span, tuned.noise_std, tuned.unit)
        return state._replace(phase=self._planned(state, before_any))

    def review(self, problem: Problem, state: RAGEState) -> Conditions:
        yield from none_masked(problem.actions)
        yield from state.span.resolves(problem.actions.vertices())
        yield from above_underflow("delta", self.delta)

    def select(
        self, state: RAGEState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, RAGEState]:
        # Whole plays cannot hold a NaN, so a design that is one must give no action.
        row = jnp.where(jnp.isnan(state.phase.rho), -1, state.phase.left.argmax())
        return actions.vertex(row), state

    def update(
        self, state: RAGEState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> RAGEState:
        phase = state.phase
        is_played = jnp.arange(len(phase.left)) == phase.left.argmax()
        rewards = phase.rewards.plus(is_played * feedback.reward)
        phase = phase._replace(left=phase.left - is_played, rewards=rewards)

        def next_phase(phase: Phase) -> Phase:
            return self._planned(state, self._eliminated(state, phase))

        return state._replace(phase=seldom(phase.left.max() == 0, next_phase, phase))

    def stop(self, state: RAGEState, t: Round) -> Array:
        return state.phase.active.sum() == 1

    def recommend(self, state: RAGEState, actions: ActionSet) -> Action:
        means = jnp.where(state.phase.active, state.phase.means, -jnp.inf)
        return actions.vertex(best_by_rank(means, None))

    def _logarithm(self, phase: Phase) -> Array:
        return 2 * jnp.log(len(phase.active) * phase.number) + jnp.log(2 / self.delta)

    def _planned(self, state: RAGEState, last: Phase) -> Phase:
        span, phase = state.span, last._replace(number=last.number + 1)
        count = len(phase.active)
        first, second = np.triu_indices(count, 1 if count > 1 else 0)
        differences = span.features[first] - span.features[second]
        is_open = phase.active[first] & phase.active[second]
        weights, rho = comparison_design(span.features, differences * is_open[:, None])

        weights = jnp.where(weights >= jnp.minimum(LEAST_WEIGHT, weights.max()), weights, 0)
        variance = (state.noise_std / state.unit) ** 2 * rho
        needed = 2 * (1 + _EPSILON) * 4**phase.number * variance * self._logarithm(phase)
        length = jnp.clip(jnp.ceil(needed), round(2 / _EPSILON) * (weights > 0).sum(), _LONGEST)
        is_member = ((jnp.arange(count)[:, None] == span.members[None]) & ~span.is_spare[None]).any(
            1
        )
        plays = jnp.maximum(_apportioned(weights / weights.sum(), length.astype(int)), is_member)
        return phase._replace(rho=rho, plays=plays, left=plays, rewards=Sum.zeros(count))

    def _eliminated(self, state: RAGEState, phase: Phase) -> Phase:
        features, dim = state.span.features, len(state.span.members)
        # Least squares by QR, which never forms V: one arm may have a million times the plays.
        roots = jnp.sqrt(phase.plays.astype(float))
        rows = jnp.column_stack([features * roots[:, None], phase.rewards.value / roots.clip(1)])
        spare = jnp.eye(dim, dim + 1) * state.span.is_spare[:, None]
        triangle = jnp.linalg.qr(jnp.vstack([rows, spare]), mode="r")
        root = solve_triangular(triangle[:dim, :dim], jnp.eye(dim))
        estimate = root @ triangle[:dim, dim]

        differences = features[:, None] - features[None]
        widths = jnp.linalg.norm(differences @ root, axis=2)
        beats = differences @ estimate > state.noise_std * widths * jnp.sqrt(
            2 * self._logarithm(phase)
        )
        active = phase.active & ~(beats & phase.active[:, None]).any(axis=0)
        return phase._replace(active=active, means=features @ estimate)


def _apportioned(weights: Array, total: Array) -> Array:
    """Whole plays that add up to `total`, by Pukelsheim and Rieder's efficient rounding."""
    is_used = weights > 0

    def adjust(plays: Array) -> Array:
        most_behind = jnp.where(is_used, plays / weights, jnp.inf).argmin()
        most_ahead = jnp.where(is_used, (plays - 1) / weights, -jnp.inf).argmax()
        is_short = plays.sum() < total
        row = jnp.where(is_short, most_behind, most_ahead)
        return plays + jnp.where(is_short, 1, -1) * (jnp.arange(len(plays)) == row)

    def goes_on(plays: Array) -> Array:
        return (plays.sum() != total) & (weights.sum() > 0)  # which a NaN is not

    first = jnp.ceil((total - is_used.sum() / 2) * weights).astype(int)
    return jax.lax.while_loop(goes_on, adjust, first)
