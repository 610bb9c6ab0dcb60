"""GLM-UCB: optimism around the maximum-likelihood fit of a logistic model."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.actions.finite import playable, row_of
from jaxbandits.actions.oracle import best_by_rank
from jaxbandits.core import (
    Action,
    ActionSet,
    Condition,
    Conditions,
    Feedback,
    Policy,
    Problem,
    Ridge,
    Sum,
    logistic,
)
from jaxbandits.core.annotations import Array, Key, Noise, Number, Round, Vector
from jaxbandits.core.arrays import symmetric_inverse
from jaxbandits.core.checks import as_number, as_optional, nonnegative, positive, probability


class GLMState(NamedTuple):
    estimate: Vector
    design: Ridge  # of which only V is used
    wins: Sum  # by arm
    losses: Sum
    reg: Number
    theta_bound: Number
    kappa: Number
    tie: Array


class GLMUCB(Policy):
    r"""Optimism for `Logistic` rewards (Filippi, Cappe, Garivier and Szepesvari, 2010).

    The estimate minimises the logistic loss of all rewards so far, plus $\lambda \|x\|^2 / 2$. With
    $m$ the logistic function and $V = \lambda I + \sum a a^\top$, it plays the arm with the highest
    $m(\langle \hat\theta, a \rangle) + r \|a\|_{V^{-1}}$, where

    $$r = \frac\kappa4 \sqrt{2 \log(1/\delta) + \log(\det V / \lambda^d)} + \sqrt\lambda S.$$

    Here $\kappa = 2 + 2 \cosh(U S)$, for the largest action norm $U$. This is the form in the code
    of Faury, Abeille, Jun and Calauzenes (2022), which does not project the estimate, so no theorem
    is checked. It keeps each arm's wins and losses, so it needs fixed actions, few enough to list.

    Args:
        delta: $\delta$.
        reg: The regulariser $\lambda > 0$; by default the dimension.
        theta_bound: $S$, a bound on the norm of theta; by default the declared one.
        multiplier: Scales the radius.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.Logistic([[1, 0], [0, 1]], theta=[1, -1])
        >>> regret = jb.simulate(env, jb.GLMUCB(), horizon=1000, runs=64)["regret"]
        >>> bool(regret[..., -1].mean() < 75)  # playing at random loses 231
        True
    """

    delta: float
    reg: float | None
    theta_bound: float | None
    multiplier: float

    def __init__(
        self,
        delta: float = 0.01,
        reg: float | None = None,
        theta_bound: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        self.delta = as_number("delta", delta)
        self.reg = as_optional("reg", reg)
        self.theta_bound = as_optional("theta_bound", theta_bound)
        self.multiplier = as_number("multiplier", multiplier)

    def conditions(self) -> Conditions:
        yield from probability(delta=self.delta)
        yield from positive(reg=self.reg)
        yield from nonnegative(theta_bound=self.theta_bound, multiplier=self.multiplier)

    def tuned(self, problem: Problem) -> Self:
        return self.replace(
            reg=float(problem.actions.dim) if self.reg is None else self.reg,
            theta_bound=problem.bound("theta_bound", self.theta_bound),
        )

    def init(self, problem: Problem, key: Key) -> GLMState:
        tuned, actions = self.tuned(problem), problem.fixed_actions(self)
        reg, bound = tuned.reg, tuned.theta_bound
        assert reg is not None and bound is not None
        design, none = Ridge.empty(actions, reg, log_det=True), Sum.zeros(len(actions.vertices()))
        kappa, tie = logistic.kappa(actions.max_norm * bound), ranks_for(actions, key)
        return GLMState(jnp.zeros(actions.dim), design, none, none, reg, bound, kappa, tie)

    def review(self, problem: Problem, state: GLMState) -> Conditions:
        demand = "kappa overflows: lower theta_bound, or the norms of the actions"
        yield Condition(jnp.isfinite(jnp.square(state.kappa)), demand)

    def confidence(self, state: GLMState, t: Round) -> tuple[Ridge, Number]:
        assert state.design.log_det is not None
        noise = state.kappa / 4 * jnp.sqrt(state.design.log_det - 2 * jnp.log(self.delta))
        radius = noise + jnp.sqrt(state.reg) * state.theta_bound
        return Ridge(state.design.inverse, state.estimate), self.multiplier * radius

    def select(
        self, state: GLMState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, GLMState]:
        _, radius = self.confidence(state, t)
        return most_hopeful(actions, state.estimate, state.design, radius, state.tie), state

    def update(
        self, state: GLMState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> GLMState:
        arms = jnp.asarray(actions.vertices())
        played = jnp.arange(len(arms)) == row_of(actions, action)
        wins = state.wins.plus(jnp.where(played, feedback.reward, 0))
        losses = state.losses.plus(jnp.where(played, 1 - feedback.reward, 0))

        def newton_step(x: Vector) -> tuple[Vector, Array]:
            scores = arms @ x
            gradient = logistic.loss_slope(scores, wins.value, losses.value) @ arms + state.reg * x
            curvatures = (wins.value + losses.value) * logistic.slope(scores)
            hessian = arms.T @ (curvatures[:, None] * arms) + state.reg * jnp.eye(len(x))
            step = -symmetric_inverse(hessian) @ gradient
            return step, jnp.abs(arms @ step).max()

        estimate = logistic.minimised(newton_step, state.estimate)
        design = state.design.observe(actions, action, 0.0)
        return state._replace(estimate=estimate, design=design, wins=wins, losses=losses)


def ranks_for(actions: ActionSet, key: Key) -> Array:
    """A random rank for each listed action, to break ties."""
    return jax.random.permutation(key, len(actions.vertices())).astype(float)


def most_hopeful(
    actions: ActionSet, estimate: Vector, design: Ridge, radius: Number, ranks: Array
) -> Action:
    """The listed action with the highest estimated chance plus `radius` times its width."""
    arms = jnp.asarray(actions.vertices())
    scores = logistic.chance(arms @ estimate) + radius * design.widths(arms)
    return actions.vertex(best_by_rank(jnp.where(playable(actions), scores, -jnp.inf), ranks))
