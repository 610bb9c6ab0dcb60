"""ECOLog: optimism around an online estimate of a logistic model, which keeps no history."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.core import (
    Action,
    ActionSet,
    Conditions,
    Feedback,
    Policy,
    Problem,
    Ridge,
    Sum,
    logistic,
)
from jaxbandits.core.annotations import Array, Key, Matrix, Noise, Number, Round, Vector
from jaxbandits.core.arrays import symmetric_inverse
from jaxbandits.core.checks import as_number, as_optional, nonnegative, probability
from jaxbandits.policies.glmucb import most_hopeful, ranks_for

_MOST_PRICES = 200  # that are tried for the ball's constraint; it takes two or three


class ECOLogState(NamedTuple):
    estimate: Sum
    design: Ridge  # of which only V is used
    excess: Sum  # Q
    theta_bound: Number
    tie: Array


class ECOLog(Policy):
    r"""The adaptive ECOLog of Faury, Abeille, Jun and Calauzenes (2022), for `Logistic` rewards.

    Let $m$ be the logistic function, and $\ell(y, r)$ the logistic loss of the action $a$. It
    starts with $x = 0$, $V = I$ and $Q = 0$, and plays the arm with the highest
    $m(\langle x, a \rangle) + r_t \|a\|_{V^{-1}}$, where

    $$r_t^2 = 2 S^2 + (1 + S)^2 (1/2 + 2 \log(2 \sqrt{1 + t/4} / \delta)) + Q.$$

    After the reward $r$, the new $x$ minimises $\|y - x\|_V^2 / 2 + \ell(y, r)$ over
    $\|y\| \le S$. From there $z$ does the same for $\ell(y, 0) + \ell(y, 1)$. Then $Q$ gains
    $2 (1 + S)(\ell(z, r) - \ell(x, r)) - \|x - z\|_V / 2$, and $V$ gains
    $m'(\langle x, a \rangle) a a^\top$.

    That radius is the one in the authors' code, and not their theorem's, so no theorem is checked.
    Its $Q$ falls like $-\sqrt t$, until $r_t^2$ is negative. So here the radius is never below
    $S + \sqrt{2 \log(1/\delta) + \log \det V}$, which is `OFUL`'s for a reward of variance $m'$.
    The actions must be few enough to list, and may change between rounds.

    Args:
        delta: $\delta$.
        theta_bound: $S$, a bound on the norm of theta; by default the declared one.
        multiplier: Scales the radius.
    """

    delta: float
    theta_bound: float | None
    multiplier: float

    def __init__(
        self, delta: float = 0.01, theta_bound: float | None = None, multiplier: float = 1.0
    ) -> None:
        self.delta = as_number("delta", delta)
        self.theta_bound = as_optional("theta_bound", theta_bound)
        self.multiplier = as_number("multiplier", multiplier)

    def conditions(self) -> Conditions:
        yield from probability(delta=self.delta)
        yield from nonnegative(theta_bound=self.theta_bound, multiplier=self.multiplier)

    def tuned(self, problem: Problem) -> Self:
        return self.replace(theta_bound=problem.bound("theta_bound", self.theta_bound))

    def init(self, problem: Problem, key: Key) -> ECOLogState:
        actions, bound = problem.actions, problem.bound("theta_bound", self.theta_bound)
        design, tie = Ridge.empty(actions, 1.0, log_det=True), ranks_for(actions, key)
        return ECOLogState(Sum.zeros(actions.dim), design, Sum.zeros(), bound, tie)

    def confidence(self, state: ECOLogState, t: Round) -> tuple[Ridge, Number]:
        assert state.design.log_det is not None
        S, surprise = state.theta_bound, -2 * jnp.log(self.delta)
        logs = 0.5 + jnp.log(4.0 + t) + surprise
        squared = 2 * S**2 + (1 + S) ** 2 * logs + state.excess.value
        floor = S + jnp.sqrt(surprise + state.design.log_det)
        radius = jnp.sqrt(jnp.maximum(squared, floor**2))
        return Ridge(state.design.inverse, state.estimate.value), self.multiplier * radius

    def select(
        self, state: ECOLogState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, ECOLogState]:
        _, radius = self.confidence(state, t)
        return most_hopeful(actions, state.estimate.value, state.design, radius, state.tie), state

    def update(
        self, state: ECOLogState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> ECOLogState:
        a, r, S, inverse = action.vector, feedback.reward, state.theta_bound, state.design.inverse
        step, _ = proximal_step(state.estimate.value, inverse, a, r, 1 - r, S)
        x = state.estimate.plus(step)
        to_z, distance = proximal_step(x.value, inverse, a, 1.0, 1.0, S)
        score = x.value @ a
        extra_loss = logistic.loss(score + to_z @ a, r) - logistic.loss(score, r)
        excess = state.excess.plus(2 * (1 + S) * extra_loss - distance / 2)
        design = state.design.observe(actions, action, 0.0, logistic.slope(score))
        return state._replace(estimate=x, design=design, excess=excess)


class _Priced(NamedTuple):
    """The minimum once `price` |y|^2 / 2 is added, in place of the ball's constraint."""

    price: Array
    step: Vector
    squared_length: Array  # of the step, in the norm of V
    overshoot: Array  # |y| / radius - 1
    proposal: Array  # Newton's next price, for the equation 1 / |y| = 1 / radius


def proximal_step(
    x: Vector, inverse: Matrix, a: Vector, wins: Number, losses: Number, radius: Number
) -> tuple[Vector, Array]:
    """The step from x to the y in the ball that minimises |y - x|_V^2 / 2 plus the loss of so many
    ones and zeros from action a, and the step's length in the norm of V. `inverse` is V^-1.
    """
    epsilon = jnp.finfo(x.dtype).eps

    def solved(price: Array, shifted: Matrix) -> _Priced:
        """`shifted` is the inverse of V + price I. What is left is an equation in <y, a>."""
        inward, direction = -price * (shifted @ x), shifted @ a
        score, reach = (x + inward) @ a, direction @ a

        def newton_step(force: Array) -> tuple[Array, Array]:
            now = score - reach * force
            stiffness = 1 + reach * (wins + losses) * logistic.slope(now)
            change = (logistic.loss_slope(now, wins, losses) - force) / stiffness
            return change, jnp.abs(reach * change)

        force = logistic.minimised(newton_step, jnp.zeros_like(score))
        step = inward - force * direction
        y, curvature = x + step, (wins + losses) * logistic.slope(score - reach * force)
        give = y @ shifted @ y - curvature * (y @ direction) ** 2 / (1 + curvature * reach)
        overshoot = jnp.where(radius > 0, jnp.linalg.norm(y) / radius - 1, 0)
        proposal = price + overshoot * (y @ y) / give
        return _Priced(price, step, -step @ (force * a + price * y), overshoot, proposal)

    def is_open(carry: tuple[_Priced, Array, Array, Array]) -> Array:
        found, low, high, tries = carry
        is_off = jnp.where(found.price > 0, jnp.abs(found.overshoot), found.overshoot) > 4 * epsilon
        is_close = jnp.abs(found.proposal - found.price) <= epsilon**0.5 * found.price
        return is_off & ~is_close & (high - low > epsilon**0.5 * low) & (tries < _MOST_PRICES)

    def reprice(carry: tuple[_Priced, Array, Array, Array]) -> tuple[_Priced, Array, Array, Array]:
        found, low, high, tries = carry
        low = jnp.where(found.overshoot > 0, found.price, low)
        high = jnp.where(found.overshoot > 0, high, found.price)
        fallback = jnp.minimum((low + high) / 2, 2 * low + 1)
        price = jnp.where(
            (low < found.proposal) & (found.proposal < high), found.proposal, fallback
        )
        shifted = symmetric_inverse(jnp.eye(len(x)) + price * inverse) @ inverse
        return solved(price, shifted), low, high, tries + 1

    zero = jnp.zeros((), x.dtype)
    first = solved(zero, inverse), zero, zero + jnp.inf, jnp.zeros((), int)
    found, _, _, tries = jax.lax.while_loop(is_open, reprice, first)
    # A ball of radius 0 has no finite price, and x is its one point.
    share = jnp.where(tries < _MOST_PRICES, radius > 0, jnp.nan)
    return share * found.step, share * jnp.sqrt(jnp.maximum(found.squared_length, 0))
