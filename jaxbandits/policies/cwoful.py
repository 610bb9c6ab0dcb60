"""CW-OFUL: optimism on a ridge state that gives little weight to what an attacker could sway."""

from typing import NamedTuple, Self

import jax.numpy as jnp

from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Problem, Ridge
from jaxbandits.core.annotations import Key, Number, Round, Tie
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import as_optional, nonnegative
from jaxbandits.policies.linucb import OFUL, Radius, Values


class CWState(NamedTuple):
    data: Ridge
    radius: Radius
    tie: Tie
    alpha: Number  # infinite if there is no budget
    beta: Number


class CWOFUL(OFUL):
    r"""`OFUL` for `Corrupted` rewards (He, Zhou, Zhang and Gu, 2022).

    A reward has the weight $\min(1, \alpha / \|a\|_{V^{-1}})$, with $V$ from before it, so that
    changes whose sizes add up to $C$ move the estimate by at most $\alpha C$ in the norm of $V$.
    Here $\alpha = (\sigma \sqrt d + \sqrt\lambda S) / C$. For the horizon $T$, the radius is

    $$\beta = \sigma \sqrt{d \log(1 + T U^2 / \lambda) + \max(d, 2) \log(1/\delta)}
    + \sqrt\lambda S + \alpha C.$$

    The paper has $d$ for $\max(d, 2)$, which is too small in one dimension. With $C = 0$ it is
    `OFUL`, radius and all. The other arguments are those of `LinUCB`.

    Args:
        budget: $C$; by default the declared one, or 0 where the rewards are honest.
    """

    budget: float | None

    def __init__(
        self,
        budget: float | None = None,
        reg: float = 1.0,
        delta: float = 0.01,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(reg, delta, theta_bound, noise_std, multiplier)
        self.budget = as_optional("budget", budget)

    def conditions(self) -> Conditions:
        yield from super().conditions()
        yield from nonnegative(budget=self.budget)

    def tuned(self, problem: Problem) -> Self:
        declared = 0.0 if problem.budget is None else problem.budget
        budget = declared if self.budget is None else self.budget
        return super().tuned(problem).replace(budget=budget)

    def init(self, problem: Problem, key: Key) -> CWState:
        data, radius, tie = super().init(problem, key)
        budget = jnp.asarray(self.tuned(problem).budget)
        alpha = jnp.where(budget > 0, sway(radius) / budget, jnp.inf)
        return CWState(data, radius, tie, alpha, beta(radius, budget, problem.horizon))

    def confidence(self, state: CWState, t: Round) -> tuple[Ridge, Number]:
        ridge, honest = super().confidence(state, t)
        return ridge, jnp.where(state.alpha < jnp.inf, state.beta, honest)

    def update(
        self, state: CWState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> CWState:
        squared_width = action.vector @ state.data.inverse @ action.vector
        is_wide = squared_width > state.alpha**2
        weight = jnp.where(is_wide, state.alpha / jnp.sqrt(squared_width), 1)
        return state._replace(data=state.data.observe(actions, action, feedback.reward, weight))


def sway(radius: Radius) -> Number:
    """alpha C: the most by which an attack moves the estimate, in the norm of V."""
    return radius.noise_std * radius.dim**0.5 + radius.reg**0.5 * radius.theta_bound


def beta(radius: Radius, budget: Number, horizon: Values) -> Values:
    xp = namespace(horizon, budget, radius.reg, radius.delta, radius.max_norm)
    log_det = radius.dim * xp.log1p(horizon * radius.max_norm**2 / radius.reg)
    honest = radius.given(log_det - max(radius.dim - 2, 0) * xp.log(radius.delta))
    return honest + radius.multiplier * xp.where(budget > 0, sway(radius), 0)
