"""The stochastic linear bandit."""

from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet, as_action_set
from jaxbandits.core import Action, ActionSet, Environment, Feedback, Problem, checks
from jaxbandits.core.annotations import ArrayInput, Count, Key, Noise, Round
from jaxbandits.core.checks import Condition
from jaxbandits.core.inheritance import overrides
from jaxbandits.core.sums import Sum
from jaxbandits.environments.contexts import ArmSource
from jaxbandits.environments.drift import Drift
from jaxbandits.environments.noise import NOISE_KINDS, ROUNDING, NoiseKind, draw_noise, noisy
from jaxbandits.environments.payoffs import Payoffs

_MAX_DELAY = 10**7


class StochasticState(NamedTuple):
    payoffs: Payoffs | None  # None if they change from round to round
    regret: Sum
    offered: FiniteSet | None  # this round's arms, if they are drawn
    pending: tuple[Array, ...]  # the vectors, indices and rewards of the last `delay` rounds


class StochasticLinear(Environment):
    r"""Action $a$ earns $\langle \theta, a \rangle$ plus noise, under bandit feedback.

    The regret is the pseudo-regret: the sum of the gaps of the actions played. Where the arms or
    theta change, each gap is to the best action of its own round, which is the dynamic regret.

    Args:
        actions: An action set, an array of shape (arms, dim), `FreshArms` or `SleepingArms`.
        theta: The reward parameter, of shape (dim,), or a `Drift`.
        noise_std: The standard deviation of the noise.
        noise: "gaussian"; "bounded", which is uniform; "student", which is heavy-tailed; or
            "bernoulli", where a reward is 0 or 1, means must lie in [0, 1], `noise_std` is unused,
            and learners are told 1/2.
        dof: The degrees of freedom of Student's noise, above 2.
        delay: The reward of round t is shown after round t + `delay`, with its action.
        theta_bound: The bound on the norm of `theta` that learners are told; by default the norm.
        noise_bound: The noise level that learners are told; by default `noise_std`.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1.0, 0.5], noise_std=0.1)
        >>> jb.simulate(env, jb.Constant([0, 1]), horizon=100, runs=1).summary()["mean"].item()
        50.0
    """

    actions: ActionSet | ArmSource
    theta: Array | Drift
    noise_std: float
    noise: NoiseKind = eqx.field(static=True)
    dof: float
    delay: int = eqx.field(static=True)
    theta_bound: float | None
    noise_bound: float | None

    def __init__(
        self,
        actions: ActionSet | ArmSource | ArrayInput,
        theta: ArrayInput | Drift,
        noise_std: float = 1.0,
        *,
        noise: NoiseKind = "gaussian",
        dof: float = 3.0,
        delay: int = 0,
        theta_bound: float | None = None,
        noise_bound: float | None = None,
    ) -> None:
        if noise not in NOISE_KINDS:
            raise ValueError(f"noise must be one of {NOISE_KINDS}, got {noise!r}")
        self.actions = actions if isinstance(actions, ArmSource) else as_action_set(actions)
        self.theta = (
            theta if isinstance(theta, Drift) else checks.as_array("theta", theta, ("dim",))
        )
        self.noise_std, self.noise = checks.as_number("noise_std", noise_std), noise
        self.dof, self.delay = (
            checks.as_number("dof", dof),
            checks.as_integer("delay", delay, 0, _MAX_DELAY),
        )
        self.theta_bound = checks.as_optional("theta_bound", theta_bound)
        self.noise_bound = checks.as_optional("noise_bound", noise_bound)
        checks.expect_shape("theta", self._phases[0], (self.actions.dim,), "to match the actions")

    def conditions(self) -> Iterator[Condition]:
        yield from checks.finite(theta=self._phases, dof=self.dof)
        yield Condition(self.dof > 2, "dof must be above 2, or the noise has no variance", self.dof)
        yield from checks.nonnegative(
            noise_std=self.noise_std, theta_bound=self.theta_bound, noise_bound=self.noise_bound
        )
        if self.noise == "bernoulli" and not self._is_drawn:
            means = jax.vmap(lambda theta: Payoffs.of(self._envelope, theta))(self._phases)
            within = (means.worst.min() >= -ROUNDING) & (means.best.max() <= 1 + ROUNDING)
            yield Condition(within, "with Bernoulli noise, theta must give means in [0, 1]")

    @property
    def actions_change(self) -> bool:
        return self._is_drawn or type(self).offer is not StochasticLinear.offer

    @property
    def nan_cause(self) -> str | None:
        causes = {
            "a fresh arm was longer than max_norm": getattr(self.actions, "function", None),
            "a Bernoulli mean left [0, 1]": self._is_drawn and self.noise == "bernoulli",
        }
        return ", or ".join(cause for cause, is_possible in causes.items() if is_possible) or None

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        def largest_gap(theta: Array) -> Array:
            if isinstance(self.actions, ArmSource):
                return self.actions.largest_gap(theta)
            return Payoffs.of(self.actions, theta).largest_gap

        return {
            "theta_norm": self._theta_norm,
            "noise_std": self._noise_level,
            "subgaussian": self.noise != "student",
            "stationary": jnp.ptp(self._phases, axis=0).max() == 0,
            "delay": self.delay,
            "max_norm": self._envelope.max_norm,
            "gap": jax.lax.map(largest_gap, jnp.asarray(self._phases)).max(),
        }

    def problem(self, horizon: Count) -> Problem:
        return Problem(
            self._envelope,
            horizon,
            noise_std=self._noise_level if self.noise_bound is None else self.noise_bound,
            theta_bound=self._theta_norm if self.theta_bound is None else self.theta_bound,
            actions_change=self.actions_change,
            delay=self.delay,
        )

    def parameter(self, state: StochasticState, t: Round) -> Array:
        return self.theta.at(t) if isinstance(self.theta, Drift) else self.theta

    def hindsight(self, horizon: Count) -> Array:
        return self.theta.mean(horizon) if isinstance(self.theta, Drift) else self.theta

    def init(self, key: Key) -> StochasticState:
        moves = isinstance(self.theta, Drift) or overrides(self, StochasticLinear, "parameter")
        changes = self.actions_change or moves
        slots = jnp.zeros(self.delay)
        pending = jnp.zeros((self.delay, self.actions.dim)), slots.astype(int), slots
        return StochasticState(
            None if changes else Payoffs.of(self._envelope, self._phases[0]),
            Sum.zeros(),
            self.actions.draw(key) if isinstance(self.actions, ArmSource) else None,
            pending if self.delay else (),
        )

    def draw(self, key: Key) -> Noise:
        """The reward's noise and, if the arms are drawn, the next round's arms."""
        if not isinstance(self.actions, ArmSource):
            return draw_noise(self.noise, self.dof, key)
        noise_key, arms_key = jax.random.split(key)
        return draw_noise(self.noise, self.dof, noise_key), self.actions.draw(arms_key)

    def offer(self, state: StochasticState, t: Round) -> ActionSet:
        if not isinstance(self.actions, ArmSource):
            return self.actions
        assert state.offered is not None
        return state.offered

    def step(
        self, state: StochasticState, action: Action, t: Round, noise: Noise
    ) -> tuple[StochasticState, Feedback]:
        noise, offered = noise if self._is_drawn else (noise, None)
        payoffs = state.payoffs or Payoffs.of(self.offer(state, t), self.parameter(state, t))
        mean = payoffs.mean(action)
        reward = noisy(self.noise, mean, self.noise_std, noise)
        gap = payoffs.best - mean
        if self.noise == "bernoulli":
            # A mean outside [0, 1] gives a NaN. Carry it into the regret, where simulate sees it.
            gap += 0 * reward
        state = state._replace(regret=state.regret.plus(gap), offered=offered)
        return self._delayed(state, action, t, reward) if self.delay else (state, Feedback(reward))

    def regret(self, state: StochasticState) -> Array:
        return state.regret.value

    def _delayed(
        self, state: StochasticState, action: Action, t: Round, reward: Array
    ) -> tuple[StochasticState, Feedback]:
        slot, new = t % self.delay, (action.vector, action.index, reward)
        vector, index, due = (rows[slot] for rows in state.pending)
        pending = tuple(
            rows if x is None else rows.at[slot].set(x)
            for rows, x in zip(state.pending, new, strict=True)
        )
        earlier = Action(vector, None if action.index is None else index)
        return state._replace(pending=pending), Feedback(due, None, earlier, t > self.delay, reward)

    @property
    def _is_drawn(self) -> bool:
        return isinstance(self.actions, ArmSource)

    @property
    def _envelope(self) -> ActionSet:
        return self.actions.envelope if isinstance(self.actions, ArmSource) else self.actions

    @property
    def _phases(self) -> Array:
        return self.theta.phases if isinstance(self.theta, Drift) else self.theta[None]

    @property
    def _theta_norm(self) -> Array:
        return jnp.linalg.norm(self._phases, axis=1).max()

    @property
    def _noise_level(self) -> float:
        return 0.5 if self.noise == "bernoulli" else self.noise_std
