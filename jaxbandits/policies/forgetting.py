"""LinUCB for a theta that moves. Old data fades, but the regulariser never does.

Forgetting is not a rank-one change of V, so each round solves afresh, in O(dim^3). A direction that
is never played then returns to the prior, where updating the inverse would make it blow up.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp

from jaxbandits.core import Action, ActionSet, Condition, Conditions, Feedback, Ridge, Sum
from jaxbandits.core.annotations import Array, Number, Round
from jaxbandits.core.checks import as_integer, as_number
from jaxbandits.policies.linucb import LinUCB, UCBState

_MAX_WINDOW = 10**7


class _Discounted(NamedTuple):
    moments: Sum  # of a a', with r a' as a last row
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

    def conditions(self) -> Conditions:
        yield from super().conditions()
        within = (self.discount > 0) & (self.discount <= 1)
        yield Condition(within, "discount must lie in (0, 1]", self.discount)

    def confidence(self, state: UCBState[_Discounted], t: Round) -> tuple[Ridge, Number]:
        ridge = _solved(state.data.moments, self.reg)
        squared = state.data.squared.value + self.reg * jnp.eye(len(ridge.estimate))
        shape = (ridge.inverse @ squared) @ ridge.inverse
        rate = jnp.minimum(2 * jnp.log(self.discount), -1e-30)
        return Ridge(shape, ridge.estimate), state.radius(jnp.expm1(rate * t) / jnp.expm1(rate))

    def update(
        self, state: UCBState[_Discounted], actions: ActionSet, action: Action, feedback: Feedback
    ) -> UCBState[_Discounted]:
        (moments, squared), fading = state.data, 1 - self.discount
        new = _moments(jnp.append(action.vector, feedback.reward))
        moments = moments.plus(new - fading * moments.value)
        squared = squared.plus(new[:-1] - fading * (2 - fading) * squared.value)
        return state._replace(data=_Discounted(moments, squared))

    def _no_data(self, actions: ActionSet) -> _Discounted:
        dim = actions.dim
        return _Discounted(Sum.zeros(dim + 1, dim), Sum.zeros(dim, dim))


class _Window(NamedTuple):
    moments: Sum
    rows: Array  # a ring buffer of the latest actions, each with its reward appended
    oldest: Array


class SlidingWindowLinUCB(LinUCB):
    """SW-UCB (Cheung, Simchi-Levi and Zhu, 2019): `LinUCB` on the latest observations alone.

    The radius is `LinUCB`'s, with min(t, `window`) for t.

    Args:
        window: How many it keeps. It fixes a shape, so each new value recompiles. The other
            arguments are those of `LinUCB`.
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

    def confidence(self, state: UCBState[_Window], t: Round) -> tuple[Ridge, Number]:
        return _solved(state.data.moments, self.reg), state.radius(jnp.minimum(t, self.window))

    def update(
        self, state: UCBState[_Window], actions: ActionSet, action: Action, feedback: Feedback
    ) -> UCBState[_Window]:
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
