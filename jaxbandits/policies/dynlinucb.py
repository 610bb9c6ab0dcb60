"""DynLin-UCB, from Mussi, Metelli and Restelli, "Dynamical Linear Bandits" (ICML 2023)."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core import Action, ActionSet, Dynamics, Feedback, Holding, Problem, Ridge
from jaxbandits.core.annotations import Array, Count, Key, Number, Round, Tie
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import (
    Condition,
    Conditions,
    as_count,
    as_number,
    as_optional,
    nonnegative,
    positive,
    probability,
)
from jaxbandits.policies.linucb import Radius, Values

# Below this rho, epochs are a round longer. In the published ones, the bias of earlier actions is
# (1/rho - 1) / log(1/rho) times what the radius allows for: 4 times here, and more as rho falls.
_SMALL_RHO = 0.1


class DynamicalRadius(eqx.Module):
    r"""$\beta_t$: LinUCB's radius for $h$, plus the bias that earlier actions leave behind."""

    c1: Number
    static: Radius

    @classmethod
    def of(cls, direct: Radius, dynamics: Dynamics) -> Self:
        """Widen the radius for theta alone by all that reaches the reward through the state."""
        rho, phi, omega = dynamics.rho, dynamics.phi, dynamics.omega_bound
        U, B, X = direct.max_norm, dynamics.input_bound, dynamics.state_bound
        c1 = U * omega * phi * (U * B / (1 - rho) + X)
        c2 = direct.theta_bound + omega * B * phi / (1 - rho)
        sigma = direct.noise_std * (1 + (omega * phi) ** 2 / (1 - rho**2)) ** 0.5
        static = Radius(direct.reg, direct.delta, c2, sigma, U, direct.dim, direct.multiplier)
        return cls(c1, static)

    def __call__(self, t: Values) -> Values:
        bias = self.c1 / self.static.reg**0.5 * (1 + namespace(t).log1p(t))
        return self.static.multiplier * bias + self.static(t)


class DynLinUCBState(NamedTuple):
    ridge: Ridge
    radius: DynamicalRadius
    rho: Number
    extra_hold: Count
    tie: Tie
    epoch: Array
    rounds_left: Round
    action: Action


class DynLinUCB(Holding):
    r"""Hold an optimistic action until the state has settled, and learn from the last reward only.

    Epoch $m$ starts at round $t$ with the $u$ that maximises
    $\langle \hat h, u \rangle + \beta_{t-1} \|u\|_{V^{-1}}$, and holds it for
    $1 + \lfloor \log m / \log(1/\bar\rho) \rfloor$ rounds. The horizon cuts the last one.

    $$\beta_t = \frac{c_1}{\sqrt\lambda} \log(e(t+1)) + c_2 \sqrt\lambda
    + \bar\sigma \sqrt{2 \log(1/\delta) + d \log(1 + t U^2 / (d\lambda))}$$

    With the declared bounds, $c_1 = U \Omega \Phi (U B / (1 - \bar\rho) + X)$,
    $c_2 = \Theta + \Omega B \Phi / (1 - \bar\rho)$ and
    $\bar\sigma^2 = \sigma^2 (1 + \Omega^2 \Phi^2 / (1 - \bar\rho^2))$.

    Args:
        reg: $\lambda > 0$; by default $\log T$, and $\log 2$ when $T = 1$.
        rho: $\bar\rho$ in [0, 1), a bound on the spectral radius; by default the declared one.
        delta: $\delta$; by default $1/T$.
        noise_std: $\sigma$; by default the declared one.
        state_bound: $X$; by default the declared one.
        extra_hold: Rounds added to every epoch. The published rule has 0, which is one round short
            of what the regret bound needs, since an action reaches the state a round late. With a
            very small `rho` its regret can be linear. So the default is 1 if there is a state and
            `rho` is below 0.1, and otherwise 0.
        multiplier: Scales the radius, as for `LinUCB`.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.paper_instance("synthetic")
        >>> result = jb.simulate(env, jb.DynLinUCB(extra_hold=1), horizon=1000, runs=4)
        >>> tuned = result.cases[0].tuned  # with the defaults filled in
        >>> round(tuned["rho"], 3), round(tuned["delta"], 3)
        (0.2, 0.001)
    """

    reg: float | None
    rho: float | None
    delta: float | None
    noise_std: float | None
    state_bound: float | None
    extra_hold: Count | None
    multiplier: float

    def __init__(
        self,
        reg: float | None = None,
        rho: float | None = None,
        delta: float | None = None,
        noise_std: float | None = None,
        state_bound: float | None = None,
        extra_hold: int | None = None,
        multiplier: float = 1.0,
    ) -> None:
        self.reg = as_optional("reg", reg)
        self.rho = as_optional("rho", rho)
        self.delta = as_optional("delta", delta)
        self.noise_std = as_optional("noise_std", noise_std)
        self.state_bound = as_optional("state_bound", state_bound)
        self.extra_hold = None if extra_hold is None else as_count("extra_hold", extra_hold, 0)
        self.multiplier = as_number("multiplier", multiplier)

    def conditions(self) -> Conditions:
        yield from positive(reg=self.reg)
        yield from probability(delta=self.delta)
        yield from nonnegative(rho=self.rho, noise_std=self.noise_std, state_bound=self.state_bound)
        yield from nonnegative(multiplier=self.multiplier)
        if self.rho is not None:
            yield Condition(self.rho < 1, "rho, a spectral radius, must be below 1", self.rho)

    def tuned(self, problem: Problem) -> Self:
        dynamics = problem.dynamics or Dynamics()
        rho = dynamics.rho if self.rho is None else self.rho
        needs_longer = jnp.asarray((rho < _SMALL_RHO) & (dynamics.omega_bound > 0), int)
        return self.replace(
            reg=jnp.log(jnp.maximum(problem.horizon, 2)) if self.reg is None else self.reg,
            rho=rho,
            extra_hold=needs_longer if self.extra_hold is None else self.extra_hold,
            delta=1 / problem.horizon if self.delta is None else self.delta,
            noise_std=problem.bound("noise_std", self.noise_std),
            state_bound=dynamics.state_bound if self.state_bound is None else self.state_bound,
        )

    def radius(self, problem: Problem) -> DynamicalRadius:
        tuned, actions = self.tuned(problem), problem.actions
        assert tuned.reg is not None and tuned.delta is not None and tuned.noise_std is not None
        bounds = problem.bound("theta_bound"), tuned.noise_std, actions.max_norm
        return DynamicalRadius.of(
            Radius(tuned.reg, tuned.delta, *bounds, actions.dim, tuned.multiplier),
            (problem.dynamics or Dynamics()).replace(rho=tuned.rho, state_bound=tuned.state_bound),
        )

    def init(self, problem: Problem, key: Key) -> DynLinUCBState:
        actions = problem.fixed_actions(self)
        radius, tuned, tie = self.radius(problem), self.tuned(problem), actions.tie(key)
        assert tuned.rho is not None and tuned.extra_hold is not None
        return DynLinUCBState(
            Ridge.empty(actions, radius.static.reg),
            radius,
            tuned.rho,
            tuned.extra_hold,
            tie,
            epoch=jnp.zeros((), int),
            rounds_left=jnp.zeros((), int),
            action=actions.argmax(jnp.zeros(actions.dim), tie),  # replaced in round 1
        )

    def review(self, problem: Problem, state: DynLinUCBState) -> Conditions:
        yield Condition(
            (state.extra_hold > 0) | (state.rho >= _SMALL_RHO) | (state.radius.c1 == 0),
            "the published rule holds one round too few, and its regret can be linear: "
            f"set extra_hold=1 when rho is below {_SMALL_RHO}",
            state.rho,
            fatal=False,
        )

    def confidence(self, state: DynLinUCBState, t: Round) -> tuple[Ridge, Number]:
        return state.ridge, state.radius(t - 1)

    def held(self, state: DynLinUCBState) -> Array:
        return state.rounds_left

    def skip(self, state: DynLinUCBState, rounds: Array, total_reward: Array) -> DynLinUCBState:
        return state._replace(rounds_left=state.rounds_left - rounds)

    def select(
        self, state: DynLinUCBState, actions: ActionSet, t: Round, noise: None
    ) -> tuple[Action, DynLinUCBState]:
        def begin_epoch() -> tuple[Array, Array, Action]:
            epoch = state.epoch + 1
            action = actions.optimistic(*self.confidence(state, t), state.tie)
            return epoch, epoch_length(epoch, state.rho, state.extra_hold), action

        epoch, rounds_left, action = jax.lax.cond(
            state.rounds_left == 0,
            begin_epoch,
            lambda: (state.epoch, state.rounds_left, state.action),
        )
        return action, state._replace(epoch=epoch, rounds_left=rounds_left - 1, action=action)

    def update(
        self, state: DynLinUCBState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> DynLinUCBState:
        ridge = jax.lax.cond(
            state.rounds_left == 0,
            lambda: state.ridge.observe(actions, action, feedback.reward),
            lambda: state.ridge,
        )
        return state._replace(ridge=ridge)


def epoch_length(epoch: Count | np.ndarray, rho: Number, extra_hold: Count) -> Array:
    """The rounds in epoch m = 1, 2, ...: 1 + floor(log m / log(1 / rho)), plus `extra_hold`."""
    xp = namespace(epoch, rho, extra_hold)
    with np.errstate(divide="ignore"):  # rho = 0 rightly gives a quotient of 0
        quotient = xp.log(epoch) / -xp.log(rho)
    # At an exact power, such as m = 1000 with rho = 0.1, the quotient can round to just too little.
    return 1 + xp.floor(quotient * (1 + 8 * xp.finfo(quotient.dtype).eps)).astype(int) + extra_hold


def _first_longer_than(length: Array | np.ndarray, rho: Number, rounding: float) -> Array:
    """The rule's inverse. `rounding` stops an exact power from being rounded up to the next."""
    return namespace(length, rho).ceil(rho**-length * (1 - rounding))


def last_epoch_length(rho: Number, horizon: Count) -> Array:
    """The length of the epoch in which the horizon falls, for use inside a compiled run."""
    rho = jnp.asarray(rho, float)
    rounding = 8 * float(jnp.finfo(rho.dtype).eps)

    def skip_equal_epochs(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        epoch, rounds, _ = carry
        length = epoch_length(epoch, rho, 0)
        longer = jnp.maximum(_first_longer_than(length, rho, rounding), epoch + 1)
        return longer, rounds + (longer - epoch) * length, length

    start = jnp.ones(()), jnp.zeros(()), jnp.ones((), int)
    return jax.lax.while_loop(lambda carry: carry[1] < horizon, skip_equal_epochs, start)[2]


def epochs_by_round(rounds: np.ndarray, rho: float, extra_hold: int) -> np.ndarray:
    """For each round, the number of epochs begun and the length of the latest, in NumPy."""
    rho = max(rho, 1e-30)
    holds = np.arange(2 + np.log(rounds.max()) / -np.log(rho))
    firsts, lengths = _first_longer_than(holds, rho, 1e-13), 1 + holds + extra_hold
    before = np.r_[0, np.cumsum(np.diff(firsts) * lengths[:-1])]
    stage = np.searchsorted(before, rounds) - 1
    begun = firsts[stage] - 1 + np.ceil((rounds - before[stage]) / lengths[stage])
    return np.stack([begun, lengths[stage]])
