"""Bandit feedback reduced to full information, from section 3 of Mansour's lecture."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxbandits.actions.spanner import Basis, InCoordinates, Spanned, exploration_basis
from jaxbandits.core import Action, ActionSet, Clairvoyant, Feedback, Policy, Problem
from jaxbandits.core.annotations import Array, Count, Key, Number, Round, State, Vector
from jaxbandits.core.arrays import ratio
from jaxbandits.core.checks import Condition, Conditions, as_count, scalar_fields
from jaxbandits.core.problem import CostBounds
from jaxbandits.policies.leaders import FPL


class Plan(NamedTuple):
    """What is fixed before play. `inner` is the learner's problem, with a round for each block."""

    basis: Basis
    block: Array
    inner: Problem


class ReductionState(NamedTuple):
    plan: Plan
    learner: State
    advice: Action  # the learner's action for this block, in its own coordinates
    queue: Array  # the members of the basis, of which the first `pending` are yet to be played
    pending: Array
    exploring: Array  # the member being played, or -1
    estimate: Vector  # each member's latest reward
    explored: Array  # the rounds spent on the basis so far
    t: Round


class BlockReduction(Policy):
    r"""Algorithm 4: a full-information learner that is consulted once in each block of rounds.

    In a block, each member of a basis is played once, in distinct and uniformly random rounds, and
    the learner's action in all others. The members' rewards are an unbiased estimate of the
    block's mean reward vector, which the learner is then shown. The horizon cuts the last block.

    The basis is the standard one where that is playable. Otherwise it is a 2-approximate
    barycentric spanner, and the learner sees each action as its coefficients. Results hold
    "exploring_share", the share of the rounds so far that went to the basis.

    Args:
        learner: Any policy but a clairvoyant one; by default `FPL()`. It tunes itself to the number
            of blocks, and to bounds on the estimates.
        block: The rounds in a block, at least the rank $r$ of the actions. The default,
            $(2 r^2 W^2 T / (\hat W s D))^{1/3}$, minimises FPL's bound. At short horizons that is
            $r$ or less, every round explores, and a warning says so.
    """

    tolerates_delay = False
    learner: Policy
    block: int | None

    def __init__(self, learner: Policy = FPL(), block: int | None = None) -> None:  # noqa: B008
        if not isinstance(learner, Policy) or isinstance(learner, Clairvoyant):
            raise TypeError(
                f"learner must be a Policy that is not clairvoyant, such as FPL(); got {learner!r}"
            )
        self.learner = learner
        self.block = None if block is None else as_count("block", block)

    def init(self, problem: Problem, key: Key) -> ReductionState:
        plan, dim, zero = self._plan(problem), problem.actions.dim, jnp.zeros((), int)
        learner = self.learner.init(plan.inner, key)
        advice, _ = jax.eval_shape(lambda: self._consult(plan, learner, zero + 1, key))
        return ReductionState(
            plan,
            learner,
            advice=jax.tree.map(jnp.zeros_like, advice),
            queue=jnp.arange(dim),
            pending=zero,
            exploring=zero,
            estimate=jnp.zeros(dim),
            explored=zero,
            t=zero,
        )

    def select(
        self, state: ReductionState, actions: ActionSet, t: Round, noise: Key
    ) -> tuple[Action, ReductionState]:
        basis, block, _ = plan = state.plan
        blocks_done, rounds_done = divmod(t - 1, block)

        def begin_block() -> tuple:
            key = jax.random.fold_in(noise, 1)
            advice, learner = self._consult(plan, state.learner, blocks_done + 1, key)
            return learner, advice, jnp.arange(actions.dim), basis.rank

        learner, advice, queue, pending = jax.lax.cond(
            rounds_done == 0,
            begin_block,
            lambda: (state.learner, state.advice, state.queue, state.pending),
        )
        # Each pending member takes this round with probability 1 / (rounds left in the block).
        word = jax.random.bits(noise, dtype=jnp.uint32)
        slot = (word % (block - rounds_done).astype(jnp.uint32)).astype(int)
        explores = slot < pending
        member = queue[jnp.where(explores, slot, 0)]
        queue = jnp.where(explores & (queue == member), queue[pending - 1], queue)

        action = basis.member(member).if_(explores, self._playable(basis, advice))
        return action, state._replace(
            learner=learner,
            advice=advice,
            queue=queue,
            pending=pending - explores,
            exploring=jnp.where(explores, member, -1),
            explored=state.explored + explores,
            t=t,
        )

    def update(
        self, state: ReductionState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> ReductionState:
        is_explored = jnp.arange(actions.dim) == state.exploring
        estimate = jnp.where(is_explored, feedback.reward, state.estimate)

        def end_block() -> State:
            shown = Feedback(state.advice.vector @ estimate, estimate)
            return self.learner.update(state.learner, state.plan.inner.actions, state.advice, shown)

        learner = jax.lax.cond(state.t % state.plan.block == 0, end_block, lambda: state.learner)
        return state._replace(learner=learner, estimate=estimate)

    def metrics(self, state: ReductionState) -> dict[str, Array]:
        return {"exploring_share": state.explored / jnp.maximum(state.t, 1).astype(float)}

    def constants(self, state: ReductionState) -> dict[str, Number]:
        basis, block, inner = state.plan
        learner = scalar_fields(self.learner.tuned(inner)) | self.learner.constants(state.learner)
        values = {"block": block, "rank": basis.rank, "estimate_diameter": inner.actions.diameter}
        if inner.costs is not None:
            values |= {"estimate_gap": inner.costs.gap, "estimate_l1": inner.costs.l1}
        return values | {f"learner_{name}": value for name, value in learner.items()}

    def review(self, problem: Problem, state: ReductionState) -> Conditions:
        basis, block, inner = state.plan
        yield Condition(
            block >= basis.rank, "the rank of the actions must not exceed block", basis.rank
        )
        yield Condition(
            block != basis.rank,
            "block is no longer than the rank of the actions, so every round explores and nothing "
            "learnt is used: lengthen the horizon or set a longer block",
            block,
            fatal=False,
        )
        yield from self.learner.review(inner, state.learner)

    def _plan(self, problem: Problem) -> Plan:
        actions = problem.fixed_actions(self)
        basis = exploration_basis(actions)
        seen = actions if actions.has_standard_basis else InCoordinates(actions, basis.dual)
        estimates = None if problem.costs is None else _estimate_bounds(problem.costs, basis, seen)
        block: Count | None = self.block
        if block is None:
            exploring = 2 * (basis.rank * problem.bound("costs").gap) ** 2 * problem.horizon
            assert estimates is not None
            best = jnp.cbrt(ratio(exploring, estimates.gap * estimates.l1 * seen.diameter))
            shortest = jnp.maximum(basis.rank, 1)
            block = jnp.maximum(jnp.minimum(best, problem.horizon).round().astype(int), shortest)
        blocks = -(-problem.horizon // block)
        return Plan(basis, jnp.asarray(block), Problem(seen, blocks, "full", costs=estimates))

    def _consult(self, plan: Plan, learner: State, number: Array, key: Key) -> tuple[Action, State]:
        noise = self.learner.draw(plan.inner, key)
        return self.learner.select(learner, plan.inner.actions, number, noise)

    def _playable(self, basis: Basis, advice: Action) -> Action:
        if isinstance(advice, Spanned) and advice.original is not None:
            return advice.original
        return Action(advice.vector @ basis.members.vector)


def _estimate_bounds(costs: CostBounds, basis: Basis, seen: ActionSet) -> CostBounds:
    """Bounds on a block's estimate of the costs.

    Its coordinates come from different rounds, so only each one's range is certain. The bound on
    the l1 norm holds for its mean.
    """
    standard = (basis.dual == jnp.eye(seen.dim)).all()
    low = jnp.where(standard, jnp.maximum(costs.low, costs.entry_low), costs.low)
    high = jnp.where(standard, jnp.minimum(costs.high, costs.entry_high), costs.high)
    bounds = CostBounds.of_box(seen, low * basis.used, high * basis.used)
    return bounds.replace(l1=jnp.where(standard, jnp.minimum(costs.l1, bounds.l1), bounds.l1))
