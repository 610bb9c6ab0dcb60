"""The stochastic linear bandit."""

import math
from collections.abc import Callable, Iterator
from typing import get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import FiniteSet, row_of
from jaxbandits.core import Action, ActionSet, Problem, checks
from jaxbandits.core.annotations import ArrayInput, Count, Key, Number, Round
from jaxbandits.core.arrays import namespace, pick
from jaxbandits.core.checks import Condition
from jaxbandits.core.draws import fine_uniform, standard_normal, unit_uniform
from jaxbandits.core.labels import labels_of, matched
from jaxbandits.environments.contexts import ArmSource
from jaxbandits.environments.delays import RandomDelay, as_delay, longest
from jaxbandits.environments.drift import Drift, ThetaFunction
from jaxbandits.environments.gaps import Payoffs, named_gaps
from jaxbandits.environments.parametric import NoiseKind, Parametric


class StochasticLinear(Parametric):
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
        self.actions, self.theta = self._converted(actions, theta)
        self.noise, self.dof = noise, checks.as_number("dof", dof)
        self.noise_std, self.delay = self._as_noise_std(noise_std), as_delay(delay)
        self.theta_bound = checks.as_optional("theta_bound", theta_bound)
        self.noise_bound = checks.as_optional("noise_bound", noise_bound)

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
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
    def _nan_causes(self) -> dict[str, object]:
        return super()._nan_causes | {
            "a Bernoulli mean left [0, 1]": self.noise == "bernoulli" and not self._has_known_means,
            "a mix of arms was played, which has no noise_std": jnp.ndim(self.noise_std),
        }

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        return super().truth(horizon) | {
            "noise_std": self._noise_level,
            "subgaussian": self.noise != "student",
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

    def _draw_noise(self, key: Key) -> Array:
        return _draw_noise(self.noise, self.dof, key)

    def _reward_and_gap(
        self, actions: ActionSet, payoffs: Payoffs, action: Action, noise: Array
    ) -> tuple[Array, Array]:
        mean = payoffs.mean(action)
        reward = _noisy_reward(self.noise, mean, self._noise_std_of(actions, action), noise)
        gap = payoffs.best - mean
        if self.noise == "bernoulli" or jnp.ndim(self.noise_std):
            # A reward that has no law is a NaN. Carry it into the regret, where simulate sees it.
            gap += 0 * reward
        return reward, gap

    def _law(self, actions: ActionSet, payoffs: Payoffs, action: Action) -> tuple[Array, Number]:
        if self.noise == "bernoulli":
            return self._bernoulli_law(payoffs.mean(action))
        return payoffs.mean(action), self._noise_std_of(actions, action)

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

    def _largest_gap(self, theta: Array) -> Array:
        if isinstance(self.actions, ArmSource):
            return self.actions.largest_gap(theta)
        return Payoffs.of(self.actions, theta).largest_gap

    @property
    def _has_known_means(self) -> bool:
        return not self._is_drawn and self._function is None

    @property
    def _noise_level(self) -> float | Array:
        if self.noise == "bernoulli":
            return 0.5
        levels = self.noise_std
        return namespace(levels).max(levels) if jnp.ndim(levels) else levels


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
