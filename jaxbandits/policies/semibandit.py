"""Policies for 0/1 actions that see the cost of each coordinate that they use."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.core import Action, ActionSet, Condition, Conditions, Feedback, Policy, Problem
from jaxbandits.core.annotations import Array, Count, Key, Noise, Number, Round, State, Tie
from jaxbandits.core.arrays import ratio
from jaxbandits.core.checks import as_count, as_optional, positive


class _SemiBandit(Policy):
    needs = "semi"

    def review(self, problem: Problem, state: State) -> Conditions:
        yield Condition(
            problem.actions.binary,
            "actions must hold only zeros and ones; if they are walks, use dag_towards",
        )


class ResamplingState(NamedTuple):
    estimated_losses: Array
    waits: Array  # by coordinate, the draws until the leader used it again
    tie: Tie
    eta: Number
    resamples: Count
    shift: Array  # a loss is (cost - shift) / scale, which lies in [0, 1]
    scale: Array
    most_ones: Array


class ResamplingFPL(_SemiBandit):
    r"""FPL with geometric resampling (Neu and Bartok, JMLR 2016).

    It plays $M(\hat L_{t-1} - Z / \eta)$, with $Z$ standard exponential. A used coordinate's loss
    is multiplied by the number of redraws until the leader uses it again, which estimates one over
    its probability. Costs are rescaled to [0, 1]. Below, $m$ is the most ones in an action, and
    $L = 1 + \log(d / m)$.

    Args:
        eta: $\eta > 0$; by default $\sqrt{L / (2 d T)}$.
        resamples: The most redraws in a round; by default
            $\lceil \sqrt{d T} / (e m \sqrt{2 L}) \rceil$.
    """

    tolerates_delay = False  # it weighs a loss by the redraws of the latest round
    eta: float | None
    resamples: int | None

    def __init__(self, eta: float | None = None, resamples: int | None = None) -> None:
        self.eta = as_optional("eta", eta)
        self.resamples = None if resamples is None else as_count("resamples", resamples)

    def conditions(self) -> Conditions:
        yield from positive(eta=self.eta)

    def tuned(self, problem: Problem) -> Self:
        m, rounds = _most_ones(problem.actions), problem.actions.dim * (1.0 * problem.horizon)
        spread = 1 + jnp.log(problem.actions.dim / m)
        resamples = jnp.ceil(jnp.sqrt(rounds / (2 * spread)) / (math.e * m)).astype(int)
        return self.replace(
            eta=jnp.sqrt(spread / (2 * rounds)) if self.eta is None else self.eta,
            resamples=resamples if self.resamples is None else self.resamples,
        )

    def init(self, problem: Problem, key: Key) -> ResamplingState:
        tuned, actions, costs = self.tuned(problem), problem.actions, problem.bound("costs")
        shift = jnp.where(_same_size(actions), costs.entry_low, 0.0)
        zeros, scale = jnp.zeros(actions.dim), costs.entry_high - shift
        assert tuned.eta is not None and tuned.resamples is not None
        tie, m = actions.tie(key), _most_ones(actions)
        return ResamplingState(zeros, zeros, tie, tuned.eta, tuned.resamples, shift, scale, m)

    def review(self, problem: Problem, state: ResamplingState) -> Conditions:
        yield from super().review(problem, state)
        lowest = problem.bound("costs").entry_low
        requirement = "costs must not be negative, unless all actions have equally many ones"
        yield Condition(lowest >= state.shift, requirement, lowest)

    def constants(self, state: ResamplingState) -> dict[str, Number]:
        return {"shift": state.shift, "scale": state.scale, "most_ones": state.most_ones}

    def select(
        self, state: ResamplingState, actions: ActionSet, t: Round, noise: Key
    ) -> tuple[Action, ResamplingState]:
        def leader(attempt: Count) -> Action:
            key = jax.random.fold_in(noise, attempt)
            bonus = jax.random.exponential(key, (actions.dim,), jnp.float32).astype(float)
            return actions.argmin(state.estimated_losses - bonus / state.eta, state.tie)

        def redraw(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            attempt, waiting, waits = search
            waiting &= leader(attempt).vector == 0
            return attempt + 1, waiting, waits + waiting

        action = leader(0)
        _, _, waits = jax.lax.while_loop(
            lambda search: search[1].any() & (search[0] < state.resamples),
            redraw,
            (jnp.ones((), int), action.vector == 1, action.vector),
        )
        return action, state._replace(waits=waits)

    def update(
        self, state: ResamplingState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> ResamplingState:
        assert feedback.rewards is not None
        losses = -(state.shift + feedback.rewards) * ratio(1, state.scale)
        return state._replace(estimated_losses=state.estimated_losses + state.waits * losses)


class CombUCBState(NamedTuple):
    counts: Array
    total_rewards: Array
    usable: Array  # whether some action uses the coordinate
    spread: Array  # the declared range of a coordinate's cost
    tie: Tie


class CombUCB1(_SemiBandit):
    r"""Optimism for each coordinate (Kveton, Wen, Ashkan and Szepesvari, AISTATS 2015).

    It first plays to see every coordinate that some action uses. Then round $t$ gives the oracle
    each mean reward plus $\sqrt{1.5 \log(t - 1) / n_i}$ times the declared range of a coordinate.
    It is meant for i.i.d. costs.
    """

    def init(self, problem: Problem, key: Key) -> CombUCBState:
        actions, costs = problem.fixed_actions(self), problem.bound("costs")
        zeros, spread = jnp.zeros(actions.dim), costs.entry_high - costs.entry_low
        return CombUCBState(zeros, zeros, actions.box[1] > 0, spread, actions.tie(key))

    def select(
        self, state: CombUCBState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, CombUCBState]:
        unseen, counts = state.usable & (state.counts == 0), jnp.maximum(state.counts, 1)
        bonus = state.spread * jnp.sqrt(1.5 * jnp.log(jnp.maximum(t - 1, 1)) / counts)
        optimistic = state.total_rewards / counts + bonus
        return actions.argmax(jnp.where(unseen.any(), unseen, optimistic), state.tie), state

    def update(
        self, state: CombUCBState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> CombUCBState:
        assert feedback.rewards is not None
        seen = action.vector * feedback.rewards  # under full feedback too, only what was used
        return state._replace(
            counts=state.counts + action.vector, total_rewards=state.total_rewards + seen
        )


def _most_ones(actions: ActionSet) -> Array:
    return jnp.maximum(actions.support(jnp.ones(actions.dim)), 1)


def _same_size(actions: ActionSet) -> Array:
    """Whether all actions have equally many ones, so that shifting all costs changes no regret."""
    ones = jnp.ones(actions.dim)
    return actions.support(ones) == -actions.support(-ones)
