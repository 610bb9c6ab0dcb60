"""Policies that drop arms stage by stage, and fit each stage on its own rewards alone."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.actions.design import rough_design
from jaxbandits.actions.finite import none_masked, playable
from jaxbandits.actions.oracle import best_by_rank
from jaxbandits.actions.spanner import resolution
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Policy, Problem, Ridge, Sum
from jaxbandits.core.annotations import Arms, Array, Key, Noise, Number, Round, State
from jaxbandits.core.checks import as_number, as_optional, nonnegative, positive, probability
from jaxbandits.policies.linucb import LinUCB

LEAST_VARIANCE = 1e-12  # so that phases lengthen even without noise
STAGES = 16  # 2^-16 is below 1 / sqrt(T) for the longest horizon
_LONGEST = 2 * 10**9


def unit_of(problem: Problem, given: Number | None, noise_std: Number, norm: Any) -> Number:
    """The published thresholds are for rewards of about 1, and stay where they are that size."""
    if given is not None:
        return given
    if norm is None:
        return 1.0
    size = jnp.maximum(noise_std, norm * problem.actions.max_norm)
    return jnp.where((size == 0) | ((size >= 1 / 2) & (size <= 2)), 1.0, size)


class Phase(NamedTuple):
    number: Array
    alive: Array  # whether each arm survives
    plays: Array  # how often this phase plays each arm
    left: Array  # how many of those plays remain
    rewards: Sum


class EliminationState(NamedTuple):
    phase: Phase
    noise_std: Number
    unit: Number
    ranks: Array  # for breaking ties
    row: Array  # of the arm just played


class PhasedElimination(Policy):
    r"""Estimate the surviving arms ever more closely, and drop those that are clearly worse.

    This follows chapter 22 of Lattimore and Szepesvari's "Bandit Algorithms".

    Phase $l$ has $\epsilon = 2^{-l} u$ and a G-optimal design $\pi$ on the survivors, whose largest
    leverage $g$ is within 1% of their rank. It plays each arm
    $\lceil 2 \sigma^2 g \pi(a) \log(K l (l + 1) / \delta) / \epsilon^2 \rceil$ times, fits on those
    plays alone, and drops the arms more than $2 \epsilon$ below the best. It needs fixed actions,
    few enough to list.

    Args:
        delta: The chance $\delta$ that an estimate ever errs by more than its $\epsilon$.
        noise_std: $\sigma$; by default the declared one.
        unit: $u$, the size of the rewards. The book has 1. By default it is the greater of $\sigma$
            and the largest mean that the declared bounds allow, or 1 if that lies from 1/2 to 2.
    """

    tolerates_delay = False
    delta: float
    noise_std: float | None
    unit: Number | None

    def __init__(
        self, delta: float = 0.01, noise_std: float | None = None, unit: float | None = None
    ) -> None:
        self.unit = as_optional("unit", unit)
        self.delta, self.noise_std = as_number("delta", delta), as_optional("noise_std", noise_std)

    def conditions(self) -> Conditions:
        yield from probability(delta=self.delta)
        yield from nonnegative(noise_std=self.noise_std)
        yield from positive(unit=self.unit)

    def tuned(self, problem: Problem) -> Self:
        sigma = problem.bound("noise_std", self.noise_std)
        unit = unit_of(problem, self.unit, sigma, problem.theta_bound)
        return self.replace(noise_std=sigma, unit=unit)

    def init(self, problem: Problem, key: Key) -> EliminationState:
        count = len(problem.fixed_actions(self).vertices())
        none = jnp.zeros(count, int)
        before_any = Phase(jnp.zeros(()), jnp.ones(count, bool), none, none, Sum.zeros(count))
        ranks = jax.random.permutation(key, count).astype(float)
        tuned = self.tuned(problem)
        assert tuned.noise_std is not None and tuned.unit is not None
        return EliminationState(before_any, tuned.noise_std, tuned.unit, ranks, none[0])

    def constants(self, state: EliminationState) -> dict[str, Number]:
        return {"arms": len(state.ranks), "resolution": resolution()}

    def review(self, problem: Problem, state: EliminationState) -> Conditions:
        return none_masked(problem.actions)

    def select(
        self, state: EliminationState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, EliminationState]:
        phase = jax.lax.cond(
            state.phase.left.max() == 0,
            lambda: self._next_phase(state, jnp.asarray(actions.vertices())),
            lambda: state.phase,
        )
        # Play the arm that is furthest behind, so a phase that ends early still follows the design.
        row = best_by_rank(phase.left / jnp.maximum(phase.plays, 1), state.ranks)
        return actions.vertex(row), state._replace(phase=phase, row=row)

    def update(
        self, state: EliminationState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> EliminationState:
        phase, is_chosen = state.phase, jnp.arange(len(state.ranks)) == state.row
        rewards = phase.rewards.plus(is_chosen * feedback.reward)
        return state._replace(phase=phase._replace(left=phase.left - is_chosen, rewards=rewards))

    def _next_phase(self, state: EliminationState, arms: Arms) -> Phase:
        number, alive, plays, _, rewards = state.phase
        design = rough_design(arms * alive[:, None])
        gram = design.moments(jnp.where(number == 0, design.weights, plays))
        means = Ridge.solve(gram, rewards.value @ design.features).means(design.features)
        alive &= means >= jnp.where(alive, means, -jnp.inf).max() - 2 * state.unit * 2.0**-number

        design, number = rough_design(arms * alive[:, None]), number + 1
        weights = jnp.where(design.rank > 0, design.weights * design.leverage, alive)
        logs = jnp.log(len(arms) * number * (number + 1) / self.delta)
        variance = jnp.maximum((state.noise_std / state.unit) ** 2, LEAST_VARIANCE)
        plays = jnp.minimum(jnp.ceil(2 * variance * weights * logs * 4.0**number), _LONGEST)
        # Carry a NaN in the fit into the regret, where simulate reports it.
        rewards = Sum.zeros(len(arms)).plus(0 * means)
        return Phase(number, alive, plays.astype(int), plays.astype(int), rewards)


class SupState(NamedTuple):
    ridges: Ridge  # with a row for each stage
    radius: Array
    unit: Number
    resolution: Array  # unit / sqrt(T)
    ranks: Array  # for breaking ties
    stage: Array  # the one that gets this round's reward, counted from 1; 0 if none does


class SupLinUCB(LinUCB):
    r"""SupLinUCB (Chu, Li, Reyzin and Schapire, AISTATS 2011), on $K$ listed arms.

    Stage $s = 1, 2, \ldots$ has a ridge state of its own, and gives each surviving arm the width
    $r \|a\|_{V_s^{-1}}$. If all are at most $1 / \sqrt T$, it plays the highest upper bound and
    keeps no data. If one is above $2^{-s}$, it plays the widest, for this stage alone. Otherwise it
    drops the arms more than $2^{1 - s}$ below the highest upper bound, and goes to the next stage.

    $$r = \sqrt\lambda S + \sigma \sqrt{2 \log(2 K L T / \delta)}$$

    covers all $L = \lceil \log_4 T \rceil$ stages. The paper has $\sigma = 1/2$ and neither $L$
    nor the first term, which its proof adds. In practice it needs a small `multiplier`. The three
    thresholds are multiples of `unit`, which is as for `PhasedElimination`. The other arguments are
    those of `LinUCB`.
    """

    tolerates_delay = False
    unit: Number | None

    def __init__(
        self,
        reg: float = 1.0,
        delta: float = 0.01,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
        unit: float | None = None,
    ) -> None:
        super().__init__(reg, delta, theta_bound, noise_std, multiplier)
        self.unit = as_optional("unit", unit)

    def conditions(self) -> Conditions:
        yield from super().conditions()
        yield from positive(unit=self.unit)

    def tuned(self, problem: Problem) -> Self:
        tuned = super().tuned(problem)
        assert tuned.noise_std is not None
        return tuned.replace(unit=unit_of(problem, self.unit, tuned.noise_std, tuned.theta_bound))

    def init(self, problem: Problem, key: Key) -> SupState:
        tuned, count = self.tuned(problem), len(problem.actions.vertices())
        assert tuned.theta_bound is not None and tuned.noise_std is not None
        horizon = jnp.asarray(problem.horizon, float)
        stages = jnp.maximum((4.0 ** jnp.arange(STAGES) < horizon).sum(), 1)
        logs = jnp.log(2 * count * stages * horizon / self.delta)
        radius = jnp.sqrt(self.reg) * tuned.theta_bound + tuned.noise_std * jnp.sqrt(2 * logs)
        empty = Ridge.empty(problem.actions, self.reg)
        ridges = jax.tree.map(lambda x: jnp.broadcast_to(x, (STAGES, *x.shape)), empty)
        ranks = jax.random.permutation(key, count).astype(float)
        assert tuned.unit is not None
        sizes = self.multiplier * radius, tuned.unit, tuned.unit * horizon**-0.5
        return SupState(ridges, *sizes, ranks, jnp.zeros((), int))

    def constants(self, state: SupState) -> dict[str, Number]:
        return {"radius": state.radius}

    def confidence(self, state: State, t: Round) -> tuple[Ridge, Number]:
        raise TypeError("policy SupLinUCB keeps no single `confidence` set to trace")

    def select(
        self, state: SupState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, SupState]:
        def scored(stage: Array, alive: Array) -> tuple[Array, Array, Array]:
            ridge, arms = _of_stage(state.ridges, stage), actions.vertices()
            widths = state.radius * ridge.widths(arms)
            bounds = ridge.means(arms) + widths
            return stage, jnp.where(alive, widths, -jnp.inf), jnp.where(alive, bounds, -jnp.inf)

        def goes_on(scores: tuple[Array, Array, Array]) -> Array:
            stage, widths, _ = scores
            return (state.resolution < widths.max()) & (widths.max() <= state.unit * 2.0**-stage)

        def next_stage(scores: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            stage, _, bounds = scores
            return scored(stage + 1, bounds >= bounds.max() - 2 * state.unit * 2.0**-stage)

        first = scored(jnp.ones((), int), playable(actions))
        stage, widths, bounds = jax.lax.while_loop(goes_on, next_stage, first)
        explores = widths.max() > state.resolution
        row = best_by_rank(jnp.where(explores, widths, bounds), state.ranks)
        return actions.vertex(row), state._replace(stage=jnp.where(explores, stage, 0))

    def update(
        self, state: SupState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> SupState:
        def observe() -> Ridge:
            ridge = _of_stage(state.ridges, state.stage).observe(actions, action, feedback.reward)
            return jax.tree.map(
                lambda rows, x: rows.at[state.stage - 1].set(x), state.ridges, ridge
            )

        return state._replace(ridges=jax.lax.cond(state.stage > 0, observe, lambda: state.ridges))


def _of_stage(ridges: Ridge, stage: Array) -> Ridge:
    return jax.tree.map(lambda rows: rows[stage - 1], ridges)
