"""Optimism on the ridge state: LinUCB with the lecture's radius, and OFUL with a tighter one."""

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Policy, Problem, Ridge
from jaxbandits.core.annotations import Array, Key, Noise, Number, Round, State, Tie
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import as_number, as_optional, nonnegative, positive, probability

Data = TypeVar("Data")
Values = TypeVar("Values", Number, np.ndarray)  # theorems evaluate the radius in NumPy


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Radius:
    """The radius of the confidence ellipsoid, as a function of the number of observations.

    It is no `eqx.Module`, whose every method call costs more than a theorem's whole formula.
    """

    reg: Number
    delta: Number
    theta_bound: Number
    noise_std: Number
    max_norm: Number
    dim: int = field(metadata={"static": True})
    multiplier: Number = 1.0

    def log_det_bound(self, count: Values) -> Values:
        """The most that log(det V / det V_0) can be after `count` observations."""
        xp = namespace(count, self.reg, self.max_norm)
        return self.dim * xp.log1p(count * self.max_norm**2 / (self.dim * self.reg))

    def given(self, log_det: Values) -> Values:
        """The radius when log(det V / det V_0) is `log_det`."""
        xp = namespace(log_det, self.reg, self.delta)
        noise = self.noise_std * xp.sqrt(log_det - 2 * xp.log(self.delta))
        return self.multiplier * (xp.sqrt(self.reg) * self.theta_bound + noise)

    def __call__(self, t: Values) -> Values:
        return self.given(self.log_det_bound(t))


class UCBState(NamedTuple, Generic[Data]):
    data: Data  # a Ridge, or the sums from which one is solved
    radius: Radius
    tie: Tie


class LinUCB(Policy):
    r"""Play the action with the highest upper confidence bound.

    This is Algorithm 5 of Mansour's lecture "Linear Bandits" (2024). Round $t$ maximises
    $\langle \hat\theta, a \rangle + r_t \|a\|_{V^{-1}}$, where $U$ is the largest action norm and

    $$r_t = \sqrt\lambda S + \sigma \sqrt{2 \log(1/\delta) + d \log(1 + t U^2 / (d \lambda))}.$$

    The lecture has $S = \sigma = U = 1$. It calls this quantity $\beta_t$ and compares it with a
    squared norm, but it is a radius: read literally, the confidence set is too small.

    Args:
        reg: The regulariser $\lambda > 0$.
        delta: The chance $\delta$ that the truth ever leaves the confidence set.
        theta_bound: $S$, a bound on the norm of theta; by default the declared one.
        noise_std: $\sigma$; by default the declared one.
        multiplier: Scales the radius. Below 1 it often does better, and the theorem is lost.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0], noise_std=0.5)
        >>> regret = jb.simulate(env, jb.LinUCB(), horizon=1000, runs=64)["regret"]
        >>> round(float(regret[..., -1].mean()))  # playing at random loses 500
        9
    """

    reg: float
    delta: float
    theta_bound: float | None
    noise_std: float | None
    multiplier: float

    def __init__(
        self,
        reg: float = 1.0,
        delta: float = 0.01,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        self.reg = as_number("reg", reg)
        self.delta = as_number("delta", delta)
        self.theta_bound = as_optional("theta_bound", theta_bound)
        self.noise_std = as_optional("noise_std", noise_std)
        self.multiplier = as_number("multiplier", multiplier)

    def conditions(self) -> Conditions:
        yield from positive(reg=self.reg)
        yield from probability(delta=self.delta)
        yield from nonnegative(
            theta_bound=self.theta_bound, noise_std=self.noise_std, multiplier=self.multiplier
        )

    def tuned(self, problem: Problem) -> Self:
        return self.replace(
            theta_bound=problem.bound("theta_bound", self.theta_bound),
            noise_std=problem.bound("noise_std", self.noise_std),
        )

    # The state is a `UCBState[Ridge]`. Subclasses may keep other data in it, or add fields.
    def init(self, problem: Problem, key: Key) -> State:
        tuned, actions = self.tuned(problem), problem.actions
        assert tuned.theta_bound is not None and tuned.noise_std is not None
        bounds = tuned.theta_bound, tuned.noise_std, actions.max_norm
        radius = Radius(tuned.reg, tuned.delta, *bounds, actions.dim, tuned.multiplier)
        return UCBState(self._no_data(actions), radius, actions.tie(key))

    def confidence(self, state: State, t: Round) -> tuple[Ridge, Number]:
        return state.data, state.radius(t)

    def select(
        self, state: State, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, State]:
        ridge, radius = self.confidence(state, t)
        return actions.optimistic(ridge, radius, state.tie), state

    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        return state._replace(data=state.data.observe(actions, action, feedback.reward))

    def _no_data(self, actions: ActionSet) -> State:
        return Ridge.empty(actions, self.reg)


class OFUL(LinUCB):
    r"""`LinUCB` with the radius of Abbasi-Yadkori, Pal and Szepesvari (2011), never a larger one:

    $$\sqrt\lambda S + \sigma \sqrt{2 \log(1/\delta) + \log(\det V / \lambda^d)}.$$

    The arguments are those of `LinUCB`.
    """

    def confidence(self, state: State, t: Round) -> tuple[Ridge, Number]:
        return state.data, state.radius.given(state.data.log_det)

    def _no_data(self, actions: ActionSet) -> Ridge:
        return Ridge.empty(actions, self.reg, log_det=True)


class SwitchingState(NamedTuple):
    data: Ridge
    radius: Radius
    tie: Tie
    held: Action
    log_det_then: Array  # when `held` was chosen
    choices: Array  # how often it has chosen


class RarelySwitchingOFUL(OFUL):
    r"""`OFUL` that chooses anew only once $\det V$ has grown by more than the share `growth`.

    It does so at most $d \log(1 + T U^2 / (d \lambda)) / \log(1 + C)$ times, with $C$ = `growth`,
    and results count them as "switches". The regret bound grows by $\sqrt{1 + C}$. The other
    arguments are those of `LinUCB`.
    """

    growth: float

    def __init__(
        self,
        reg: float = 1.0,
        delta: float = 0.01,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
        growth: float = 1.0,
    ) -> None:
        super().__init__(reg, delta, theta_bound, noise_std, multiplier)
        self.growth = as_number("growth", growth)

    def conditions(self) -> Conditions:
        yield from super().conditions()
        yield from positive(growth=self.growth)

    def init(self, problem: Problem, key: Key) -> SwitchingState:
        actions = problem.fixed_actions(self)
        unused = actions.argmax(jnp.zeros(actions.dim))
        data, radius, tie = super().init(problem, key)
        return SwitchingState(data, radius, tie, unused, jnp.array(-jnp.inf), jnp.zeros(()))

    def select(
        self, state: SwitchingState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, SwitchingState]:
        now = state.data.log_det
        assert now is not None

        def choose() -> tuple[Action, Array, Array]:
            return actions.optimistic(*self.confidence(state, t), state.tie), now, state.choices + 1

        has_grown = now > state.log_det_then + jnp.log1p(self.growth)
        held, log_det, choices = jax.lax.cond(
            has_grown, choose, lambda: (state.held, state.log_det_then, state.choices)
        )
        return held, state._replace(held=held, log_det_then=log_det, choices=choices)

    def metrics(self, state: SwitchingState) -> dict[str, Array]:
        return {"switches": jnp.maximum(state.choices - 1, 0)}
