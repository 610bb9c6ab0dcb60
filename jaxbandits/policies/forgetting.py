"""LinUCB for a theta that moves. Old data fades, but the regulariser never does.

Forgetting is not a rank-one change of V, so each round solves afresh, in O(dim^3). A direction that
is never played then returns to the prior, where updating the inverse would make it blow up.
"""

from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxbandits.core import Action, ActionSet, Feedback
from jaxbandits.core.checks import Condition, as_integer, as_number
from jaxbandits.core.ridge import Ridge
from jaxbandits.core.sums import Sum
from jaxbandits.policies.linucb import LinUCB, UCBState

_MAX_WINDOW = 10**7


class _Discounted(NamedTuple):
    moments: Sum  # of [a, r] a'
    squared: Sum  # of a a', discounted twice as fast


class DiscountedLinUCB(LinUCB):
    r"""D-LinUCB (Russac, Vernade and Cappe, 2019): data of age $k$ has the weight $\gamma^k$.

    The bonus is in the norm of $V^{-1} \tilde V V^{-1}$, where $\tilde V$ has the weights
    $\gamma^{2k}$. The radius is `LinUCB`'s, with $(1 - \gamma^{2t}) / (1 - \gamma^2)$ for $t$.

    Args:
        discount: $\gamma$ in (0, 1]. The other arguments are those of `LinUCB`.
    """

    discount: float

    def __init__(
        self,
        discount: float = 0.99,
        reg: float = 1.0,
        delta: float = 0.01,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(reg, delta, theta_bound, noise_std, multiplier)
        self.discount = as_number("discount", discount)

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        within = (self.discount > 0) & (self.discount <= 1)
        yield Condition(within, "discount must lie in (0, 1]", self.discount)

    def confidence(self, state: UCBState, t: Array) -> tuple[Ridge, Array]:
        ridge = _solved(state.data.moments, self.reg)
        squared = state.data.squared.value + self.reg * jnp.eye(len(ridge.estimate))
        shape = (ridge.inverse @ squared) @ ridge.inverse
        rate = jnp.minimum(2 * jnp.log(self.discount), -1e-30)
        return Ridge(shape, ridge.estimate), state.radius(jnp.expm1(rate * t) / jnp.expm1(rate))

    def update(
        self, state: UCBState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> UCBState:
        (moments, squared), fading = state.data, 1 - self.discount
        new = _moments(jnp.append(action.vector, feedback.reward))
        moments = moments.plus(new - fading * moments.value)
        squared = squared.plus(new[:-1] - fading * (2 - fading) * squared.value)
        return state._replace(data=_Discounted(moments, squared))

    def _no_data(self, actions: ActionSet) -> _Discounted:
        return _Discounted(
            Sum.zeros(actions.dim + 1, actions.dim), Sum.zeros(actions.dim, actions.dim)
        )


class _Window(NamedTuple):
    moments: Sum
    rows: Array  # [a, r], in a ring
    oldest: Array


class SlidingWindowLinUCB(LinUCB):
    """SW-UCB (Cheung, Simchi-Levi and Zhu, 2019): `LinUCB` on the latest observations alone.

    The radius is `LinUCB`'s, with min(t, `window`) for t.

    Args:
        window: How many it keeps. This fixes a shape, so each value compiles. The other arguments
            are those of `LinUCB`.
    """

    window: int = eqx.field(static=True)

    def __init__(
        self,
        window: int = 200,
        reg: float = 1.0,
        delta: float = 0.01,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(reg, delta, theta_bound, noise_std, multiplier)
        self.window = as_integer("window", window, 1, _MAX_WINDOW)

    def confidence(self, state: UCBState, t: Array) -> tuple[Ridge, Array]:
        return _solved(state.data.moments, self.reg), state.radius(jnp.minimum(t, self.window))

    def update(
        self, state: UCBState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> UCBState:
        (moments, rows, oldest), new = state.data, jnp.append(action.vector, feedback.reward)
        moments = moments.plus(_moments(new) - _moments(rows[oldest]))
        window = _Window(moments, rows.at[oldest].set(new), (oldest + 1) % self.window)
        return state._replace(data=window)

    def _no_data(self, actions: ActionSet) -> _Window:
        rows = jnp.zeros((self.window, actions.dim + 1))
        return _Window(Sum.zeros(actions.dim + 1, actions.dim), rows, jnp.zeros((), int))


def _moments(row: Array) -> Array:
    return jnp.outer(row, row[:-1])


def _solved(moments: Sum, reg: float) -> Ridge:
    gram, moment = moments.value[:-1], moments.value[-1]
    return Ridge.solve(gram + reg * jnp.eye(len(gram)), moment)
