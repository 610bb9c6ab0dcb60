"""The stochastic linear bandit."""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet, as_action_set, row_of
from jaxbandits.core import Action, ActionSet, Environment, Feedback, Problem, checks
from jaxbandits.core.annotations import ArrayInput, Count, Key, Noise, Number, Round
from jaxbandits.core.arrays import Sum, namespace, pick
from jaxbandits.core.checks import Condition, overrides
from jaxbandits.core.draws import fine_uniform, standard_normal, unit_uniform
from jaxbandits.core.labels import labelled_leaves, labels_of, matched, matched_within, set_axes
from jaxbandits.environments.contexts import ArmSource, least_gap_among
from jaxbandits.environments.delays import (
    Pending,
    Queues,
    RandomDelay,
    as_delay,
    draw_delay,
    longest,
)
from jaxbandits.environments.drift import Drift, ThetaFunction
from jaxbandits.environments.gaps import Payoffs, least_gap, named_gaps

NoiseKind = Literal["gaussian", "bounded", "bernoulli", "student"]
_Moving = Drift | ThetaFunction


class StochasticState(NamedTuple):
    payoffs: Payoffs | None  # None if they change from round to round
    regret: Sum
    offered: FiniteSet | None  # this round's arms, if they are drawn
    pending: Pending | Queues | tuple[()]  # the rewards that have yet to arrive


class StochasticLinear(Environment):
    r"""Action $a$ earns $\langle \theta, a \rangle$ plus noise, under bandit feedback.

    The regret is the pseudo-regret: the sum of the gaps of the actions played. Where the arms or
    theta change, each gap is to the best action of its own round, which is the dynamic regret.

    Args:
        actions: An action set, an array of shape (arms, dim), `FreshArms` or `SleepingArms`.
        theta: The reward parameter, of shape (dim,); a `Drift`; or a JAX function from the round,
            counted from 1, to the parameter.
        noise_std: The standard deviation of the noise: one number, or one for each listed arm.
        noise: "gaussian"; "bounded", which is uniform; "student", which is heavy-tailed; or
            "bernoulli", where a reward is 0 or 1, means must lie in [0, 1], `noise_std` is unused,
            and learners are told 1/2.
        dof: The degrees of freedom of Student's noise, above 2.
        delay: The reward of round t is shown after round t + `delay`, with its action. It may
            also be a `RandomDelay`.
        theta_bound: The bound on the norm of `theta` that learners are told; by default the norm.
            For a function, that is the largest up to the horizon.
        noise_bound: The noise level that learners are told; by default the largest `noise_std`.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1.0, 0.5], noise_std=0.1)
        >>> jb.simulate(env, jb.Constant([0, 1]), horizon=100, runs=1).summary()["mean"].item()
        50.0
    """

    actions: ActionSet | ArmSource
    theta: Array | Drift | ThetaFunction
    noise_std: float | Array
    noise: NoiseKind = eqx.field(static=True)
    dof: float
    delay: int | RandomDelay = eqx.field(converter=as_delay)
    theta_bound: float | None
    noise_bound: float | None

    def __init__(
        self,
        actions: ActionSet | ArmSource | ArrayInput,
        theta: ArrayInput | Drift | Callable[[Round], ArrayInput],
        noise_std: ArrayInput = 1.0,
        *,
        noise: NoiseKind = "gaussian",
        dof: float = 3.0,
        delay: int | RandomDelay = 0,
        theta_bound: float | None = None,
        noise_bound: float | None = None,
    ) -> None:
        if noise not in get_args(NoiseKind):
            raise ValueError(f"noise must be one of {get_args(NoiseKind)}, got {noise!r}")
        self.actions = actions if isinstance(actions, ArmSource) else as_action_set(actions)
        self.theta = matched_within("theta", _as_theta(theta), labels_of(self.actions))
        self.noise, self.dof = noise, checks.as_number("dof", dof)
        self.noise_std, self.delay = self._as_noise_std(noise_std), as_delay(delay)
        self.theta_bound = checks.as_optional("theta_bound", theta_bound)
        self.noise_bound = checks.as_optional("noise_bound", noise_bound)
        set_axes(self, labels_of(self.actions, *labelled_leaves(self.theta)))
        first = self._phases[0] if self._function is None else self._function.layout
        checks.expect_shape("theta", first, (self.actions.dim,), "to match the actions")

    def conditions(self) -> Iterator[Condition]:
        if self._function is None:
            yield from checks.finite(theta=self._phases)
        yield from checks.finite(dof=self.dof)
        yield Condition(self.dof > 2, "dof must be above 2, or the noise has no variance", self.dof)
        yield from checks.nonnegative(
            noise_std=self.noise_std, theta_bound=self.theta_bound, noise_bound=self.noise_bound
        )
        if self.noise == "bernoulli" and self._has_known_means:
            means = jax.vmap(lambda theta: Payoffs.of(self._envelope, theta))(self._phases)
            within = _is_chance(means.worst.min()) & _is_chance(means.best.max())
            yield Condition(within, "with Bernoulli noise, theta must give means in [0, 1]")

    @property
    def actions_change(self) -> bool:
        return self._is_drawn or type(self).offer is not StochasticLinear.offer

    @property
    def nan_cause(self) -> str | None:
        causes = {
            "a fresh arm was longer than max_norm": getattr(self.actions, "function", None),
            "theta's function gave a NaN": self._function,
            "a Bernoulli mean left [0, 1]": self.noise == "bernoulli" and not self._has_known_means,
            "a mix of arms was played, which has no noise_std": jnp.ndim(self.noise_std),
        }
        return ", or ".join(cause for cause, is_possible in causes.items() if is_possible) or None

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        first = self._phases[0] if self._function is None else self._function.at(jnp.array(1))
        return {
            "theta_norm": self._theta_norm(horizon),
            "noise_std": self._noise_level,
            "subgaussian": self.noise != "student",
            "stationary": not overrides(self, StochasticLinear, "parameter")
            and self._greatest(lambda x: jnp.abs(x - first).max(), horizon) == 0,
            "delay": longest(self.delay),
            "max_norm": self._envelope.max_norm,
            **named_gaps(self._least_gap(), self._greatest(self._largest_gap, horizon)),
        }

    def problem(self, horizon: Count) -> Problem:
        return Problem(
            self._envelope,
            horizon,
            noise_std=self._noise_level if self.noise_bound is None else self.noise_bound,
            theta_bound=self._theta_norm(horizon) if self.theta_bound is None else self.theta_bound,
            actions_change=self.actions_change,
            delay=longest(self.delay),
        )

    def parameter(self, state: StochasticState, t: Round) -> Array:
        return self.theta.at(t) if isinstance(self.theta, _Moving) else self.theta

    def hindsight(self, horizon: Count) -> Array:
        return self.theta.mean(horizon) if isinstance(self.theta, _Moving) else self.theta

    def init(self, key: Key) -> StochasticState:
        changes, dim = self.actions_change or self._moves, self.actions.dim
        pending: Pending | Queues | tuple[()] = ()
        if isinstance(self.delay, RandomDelay):
            pending = Queues.empty(self.delay, dim)
        elif self.delay:
            pending = Pending.empty(int(self.delay), dim)
        return StochasticState(
            None if changes else Payoffs.of(self._envelope, self._phases[0]),
            Sum.zeros(),
            self.actions.draw(key) if isinstance(self.actions, ArmSource) else None,
            pending,
        )

    def draw(self, key: Key) -> Noise:
        """The reward's noise and, where they are drawn, the next round's arms and the delay."""
        if isinstance(self.actions, ArmSource):
            noise_key, arms_key = jax.random.split(key)
            noise: Noise = _draw_noise(self.noise, self.dof, noise_key), self.actions.draw(arms_key)
        else:
            noise = _draw_noise(self.noise, self.dof, key)
        if isinstance(self.delay, RandomDelay):  # the draws above use the key's counters 0 and 1
            return noise, draw_delay(self.delay, jax.random.fold_in(key, 2))
        return noise

    def offer(self, state: StochasticState, t: Round) -> ActionSet:
        if not isinstance(self.actions, ArmSource):
            return self.actions
        assert state.offered is not None
        return state.offered

    def step(
        self, state: StochasticState, action: Action, t: Round, noise: Noise
    ) -> tuple[StochasticState, Feedback]:
        noise, delay = noise if isinstance(self.delay, RandomDelay) else (noise, 0)
        noise, offered = noise if self._is_drawn else (noise, None)
        actions = self.offer(state, t)
        payoffs = state.payoffs or Payoffs.of(actions, self.parameter(state, t))
        mean = payoffs.mean(action)
        reward = _noisy_reward(self.noise, mean, self._noise_std_of(actions, action), noise)
        gap = payoffs.best - mean
        if self.noise == "bernoulli" or jnp.ndim(self.noise_std):
            # A reward that has no law is a NaN. Carry it into the regret, where simulate sees it.
            gap += 0 * reward
        pending, feedback = state.pending, Feedback(reward)
        if isinstance(pending, Queues):
            pending, feedback = pending.step(action, reward, t, delay)
        elif isinstance(pending, Pending):
            pending, feedback = pending.step(action, reward, t)
        regret = state.regret.plus(gap)
        return state._replace(regret=regret, offered=offered, pending=pending), feedback

    def regret(self, state: StochasticState) -> Array:
        return state.regret.value

    def _mean_and_std(
        self, state: StochasticState, action: Action, t: Round
    ) -> tuple[Array, Number]:
        """Of the reward that `step` would draw."""
        actions = self.offer(state, t)
        mean = (state.payoffs or Payoffs.of(actions, self.parameter(state, t))).mean(action)
        if self.noise == "bernoulli":
            variance = mean * (1 - mean)  # a mean that is 0 or 1 but for rounding has none
            return mean, jnp.sqrt(jnp.where(variance > 8 * jnp.finfo(mean.dtype).eps, variance, 0))
        return mean, self._noise_std_of(actions, action)

    def _as_noise_std(self, given: ArrayInput) -> float | Array:
        if not checks.is_list(given):
            return checks.as_number("noise_std", given)
        if self.noise == "bernoulli" or not isinstance(self._envelope, FiniteSet):
            raise ValueError(
                "noise_std must be one number, unless the arms are listed and the noise is not "
                "Bernoulli; to try several values, use grid"
            )
        levels = checks.as_array("noise_std", given, ("arms",))
        checks.expect_shape("noise_std", levels, (len(self._envelope),), "to match the arms")
        return matched("noise_std", levels, labels_of(self.actions, axis=0))

    def _noise_std_of(self, actions: ActionSet, action: Action) -> float | Array:
        if not jnp.ndim(self.noise_std):
            return self.noise_std
        levels, count = jnp.asarray(self.noise_std), len(actions.vertices())
        checks.expect_shape("noise_std", levels, (count,), "to match the arms")  # after a `replace`
        return pick(levels, row_of(actions, action))

    def _greatest(self, measure: Callable[[Array], Array], horizon: Count) -> Array:
        """Over the values of theta. A convex measure peaks at one of a `Drift`'s phases."""
        if self._function is not None:
            return self._function.greatest(measure, horizon)
        return jax.lax.map(measure, jnp.asarray(self._phases)).max()

    def _theta_norm(self, horizon: Count) -> Array:
        if self._function is not None:
            return self._function.greatest(jnp.linalg.norm, horizon)
        return jnp.linalg.norm(self._phases, axis=1).max()

    def _largest_gap(self, theta: Array) -> Array:
        if isinstance(self.actions, ArmSource):
            return self.actions.largest_gap(theta)
        return Payoffs.of(self.actions, theta).largest_gap

    def _least_gap(self) -> Array | None:
        if self._moves or overrides(self, StochasticLinear, "offer"):
            return None
        theta = jnp.asarray(self._phases[0])
        if isinstance(self.actions, ArmSource):
            return least_gap_among(self.actions, theta)
        return least_gap(self.actions, theta)

    @property
    def _is_drawn(self) -> bool:
        return isinstance(self.actions, ArmSource)

    @property
    def _moves(self) -> bool:
        return isinstance(self.theta, _Moving) or overrides(self, StochasticLinear, "parameter")

    @property
    def _has_known_means(self) -> bool:
        return not self._is_drawn and self._function is None

    @property
    def _envelope(self) -> ActionSet:
        return self.actions.envelope if isinstance(self.actions, ArmSource) else self.actions

    @property
    def _function(self) -> ThetaFunction | None:
        return self.theta if isinstance(self.theta, ThetaFunction) else None

    @property
    def _phases(self) -> Array:
        assert not isinstance(self.theta, ThetaFunction)
        return self.theta.phases if isinstance(self.theta, Drift) else self.theta[None]

    @property
    def _noise_level(self) -> float | Array:
        if self.noise == "bernoulli":
            return 0.5
        levels = self.noise_std
        return namespace(levels).max(levels) if jnp.ndim(levels) else levels


def _as_theta(theta: object) -> Array | Drift | ThetaFunction:
    if isinstance(theta, _Moving):
        return theta
    return ThetaFunction(theta) if callable(theta) else checks.as_array("theta", theta, ("dim",))


def _draw_noise(kind: NoiseKind, dof: Number, key: Key) -> Array:
    """Noise of mean 0 and variance 1, or the uniform that decides a Bernoulli reward."""
    if kind == "gaussian":
        return standard_normal(key)
    if kind == "bounded":
        return math.sqrt(3) * (2 * unit_uniform(key) - 1)
    if kind == "bernoulli":
        return fine_uniform(key)
    # Bailey's polar form of Student's t, which needs no rejection loop.
    radius_key, angle_key = jax.random.split(key)
    radius = jnp.sqrt((dof - 2) * jnp.expm1(-2 / dof * jnp.log1p(-fine_uniform(radius_key))))
    return radius * jnp.cos(2 * jnp.pi * unit_uniform(angle_key))


def _noisy_reward(kind: NoiseKind, mean: Array, noise_std: Number, noise: Array) -> Array:
    if kind != "bernoulli":
        return mean + noise_std * noise
    return jnp.where(_is_chance(mean), noise < mean, jnp.nan)


def _is_chance(mean: Array) -> Array:
    return (mean >= -checks.RANGE_TOLERANCE) & (mean <= 1 + checks.RANGE_TOLERANCE)
