"""The logistic bandit."""

from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core import Action, ActionSet, Conditions, Problem, checks, logistic
from jaxbandits.core.annotations import ArrayInput, Count, Key, Number, Round, State
from jaxbandits.core.draws import fine_uniform
from jaxbandits.environments.contexts import ArmSource, FreshArms
from jaxbandits.environments.delays import RandomDelay, as_delay, longest
from jaxbandits.environments.drift import Drift, ThetaFunction
from jaxbandits.environments.gaps import Payoffs, named_gaps
from jaxbandits.environments.parametric import NoiseKind, Parametric

_NOISE_LEVEL = 0.5  # a reward in [0, 1] is subgaussian with this scale


class Logistic(Parametric):
    r"""Action $a$ earns 1 with the chance $1 / (1 + e^{-\langle \theta, a \rangle})$, and else 0.

    The regret is the sum of the gaps between those chances. A result's `truth` has
    `kappa`, $2 + 2 \cosh(U S)$: the reciprocal of the link's least slope, over actions of norm up
    to $U$ and parameters of norm up to $S$. `GLMUCB` and `ECOLog` are its policies. A linear policy
    may play too, and is told a noise level of 1/2, but its theorems do not apply.

    Args:
        actions, theta, delay: As for `StochasticLinear`.
        theta_bound: $S$, the bound on the norm of `theta` that learners are told; by default the
            norm.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.Logistic([[1, 0], [0, 1]], theta=[2, 0])
        >>> regret = jb.simulate(env, jb.Constant([0, 1]), horizon=100, runs=1)["regret"]
        >>> round(regret[..., -1].item(), 1)  # the chances are 0.881 and 0.5
        38.1
    """

    actions: ActionSet | ArmSource
    theta: Array | Drift | ThetaFunction
    theta_bound: float | None
    delay: int | RandomDelay = eqx.field(converter=as_delay)
    noise: ClassVar[NoiseKind] = "bernoulli"

    def __init__(
        self,
        actions: ActionSet | ArmSource | ArrayInput,
        theta: ArrayInput | Drift | Callable[[Round], ArrayInput],
        theta_bound: float | None = None,
        *,
        delay: int | RandomDelay = 0,
    ) -> None:
        self.actions, self.theta = self._converted(actions, theta)
        self.theta_bound = checks.as_optional("theta_bound", theta_bound)
        self.delay = as_delay(delay)

    def conditions(self) -> Conditions:
        yield from super().conditions()
        yield from checks.nonnegative(theta_bound=self.theta_bound)

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        truth = super().truth(horizon)
        bound = jnp.maximum(truth["theta_norm"], self.problem(horizon).bound("theta_bound"))
        # Each end is convex in theta, as the gap between their chances is not.
        best = self._greatest(lambda theta: self._best_score(theta), horizon)
        worst = -self._greatest(lambda theta: self._best_score(-theta), horizon)
        least = None
        if not self._is_drawn and (behind := self._least_gap()) is not None:
            least = jnp.where(behind < jnp.inf, self._gap(best, best - behind), jnp.inf)
        return truth | {
            "noise_std": _NOISE_LEVEL,
            "subgaussian": True,
            "kappa": logistic.kappa(self._envelope.max_norm * bound),
            **named_gaps(least, self._gap(best, worst)),
        }

    def problem(self, horizon: Count) -> Problem:
        return Problem(
            self._envelope,
            horizon,
            noise_std=_NOISE_LEVEL,
            theta_bound=self._theta_norm(horizon) if self.theta_bound is None else self.theta_bound,
            actions_change=self.actions_change,
            delay=longest(self.delay),
        )

    def simple_regret(self, state: State, action: Action, t: Round) -> Array:
        best = self.offer(state, t).support(jnp.asarray(self.parameter(state, t), float))
        return jnp.abs(self._gap(best, best - super().simple_regret(state, action, t)))  # not -0

    def _draw_noise(self, key: Key) -> Array:
        return fine_uniform(key)

    def _reward_and_gap(
        self, actions: ActionSet, payoffs: Payoffs, action: Action, noise: Array
    ) -> tuple[Array, Array]:
        score = payoffs.mean(action)
        reward = jnp.where(jnp.isnan(score), jnp.nan, noise < logistic.chance(score))
        return reward, self._gap(payoffs.best, score)

    def _law(self, actions: ActionSet, payoffs: Payoffs, action: Action) -> tuple[Array, Number]:
        return self._bernoulli_law(logistic.chance(payoffs.mean(action)))

    def _best_score(self, theta: Array) -> Array:
        if isinstance(self.actions, FreshArms):
            return self.actions.max_norm * jnp.linalg.norm(theta)
        return Payoffs.of(self._envelope, theta).best

    @staticmethod
    def _gap(best: Array, score: Array) -> Array:
        """m(best) - m(score), in a form that keeps its digits where both are near 1."""
        return -jnp.expm1(score - best) * logistic.chance(best) * logistic.chance(-score)
