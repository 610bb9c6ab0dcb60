"""A stochastic bandit whose noise leans as if theta were theta + u, and the weight that undoes it.

With f the action over the noise's standard deviation, and x the noise in those units, let G be the
sum of f f' and S that of f x. For Gaussian noise the likelihood ratio of a shift u is
exp(u'S - u'Gu / 2), whatever the policy, and its mean over a Gaussian u has a closed form. Other
noise has none, so there the ratio of every component is multiplied up round by round.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jaxbandits.core import Action, ActionSet, Environment, Feedback, Problem
from jaxbandits.core.annotations import Count, Key, Noise, Number, Round
from jaxbandits.core.arrays import Sum
from jaxbandits.core.checks import overrides
from jaxbandits.environments.stochastic import StochasticLinear, StochasticState

# Metrics. Each has a space in its name, so as not to meet a user's own.
LOG_WEIGHT, LOG_RATIO, NOISE, LEAN = "log weight", "log ratio", "tilted noise", "tilted mean"
PLAIN = 0.1  # the share of runs left unchanged, which bounds the weights
_MOST_DIMENSIONS = 128  # past which adapting the tilt takes longer than the runs do
_ROUNDS_A_PRODUCT = 16  # which saves logarithms, and is few enough never to underflow float32
_BERNOULLI_REACH, _BOUNDED_REACH = 0.98, 0.9  # of the way to an end, which a tilted mean may go
_HALF_WIDTH = math.sqrt(3)  # of uniform noise with variance 1


class Mixture(eqx.Module):
    """The law of the tilts. Component k shifts theta by about `means[k]`, up to round `ends[k]`.

    They are in the order of their ends. Rows with no chance come last, and only fill it up: their
    end is 0 for Gaussian noise, and otherwise the last one's.

    Attributes:
        precisions, log_dets: For Gaussian noise, those of the Gaussian law of the shift.
        spreads: For other noise, as `Tilt` has it.
    """

    ends: Array
    log_chances: Array
    means: Array
    precisions: Array | None
    log_dets: Array | None
    spreads: Array | None


class Tilt(eqx.Module):
    """One run's own shift of theta, in the rounds after `start` up to `stop`.

    Attributes:
        spread: Unless the noise is Gaussian, no shift is drawn. It moves from `shift` towards the
            run's own estimate, as its posterior mean would if its covariance were this over G.
    """

    start: Array
    stop: Array
    shift: Array
    spread: Array | None


class _ClosedForms(NamedTuple):
    """The mixture's ratio for Gaussian noise, over the components that have ended."""

    ended: Array
    log_ratio: Array

    def plus(self, mixture: Mixture, t: Round, information: Array, score: Array) -> "_ClosedForms":
        # All runs share the count, so this stays a branch.
        return self._while(lambda end: end == t, mixture, information, score)

    def cut_short(self, mixture: Mixture, information: Array, score: Array) -> Array:
        """The `log_ratio` of a run that stops here, which ends every component."""
        return self._while(lambda end: end > 0, mixture, information, score).log_ratio

    def _while(
        self, is_due: Callable[[Array], Array], mixture: Mixture, information: Array, score: Array
    ) -> "_ClosedForms":
        def take(done: _ClosedForms) -> _ClosedForms:
            assert mixture.precisions is not None and mixture.log_dets is not None
            k = done.ended
            rest = score - information @ mixture.means[k]
            factor = jnp.linalg.cholesky(
                mixture.precisions[k] + information, symmetrize_input=False
            )
            whitened = solve_triangular(factor, rest, lower=True)
            volume = mixture.log_dets[k] - 2 * jnp.log(jnp.diagonal(factor)).sum()
            own = (mixture.means[k] @ (score + rest) + whitened @ whitened + volume) / 2
            return _ClosedForms(k + 1, jnp.logaddexp(done.log_ratio, mixture.log_chances[k] + own))

        return jax.lax.while_loop(lambda done: is_due(mixture.ends[done.ended]), take, self)


class _Products(NamedTuple):
    """The same for other noise. It is worked out when the last component ends.

    Attributes:
        recent: The `factors` of each component's ratio, multiplied over the last few rounds.
        earlier: The logarithm of its ratio before those.
        means, pulls: The lean of each is `means @ f` plus `pulls` times that of the estimate.
        next_end: The first round, from this one on, at which a component ends.
        estimate, inverse: Of the shift, by ridge regression of the noise on the actions.
    """

    recent: tuple[Array, ...]
    earlier: Sum
    means: Array
    pulls: Array
    next_end: Array
    estimate: Array
    inverse: Array
    log_ratio: Array

    @classmethod
    def empty(cls, mixture: Mixture, factors: int, max_norm: Number) -> "_Products":
        count, dim = mixture.means.shape
        inverse = jnp.eye(dim) * _reciprocal(max_norm) ** 2
        recent, plan = (jnp.ones(count),) * factors, _plan(mixture, jnp.ones((), int))
        return cls(recent, Sum.zeros(count), *plan, jnp.zeros(dim), inverse, jnp.zeros(()))

    def plus(self, mixture: Mixture, t: Round, factors: tuple[Array, ...]) -> "_Products":
        # All runs share these flags, so they stay branches.
        now = self._replace(recent=jax.tree.map(jnp.multiply, self.recent, factors))
        now = jax.lax.cond(t % _ROUNDS_A_PRODUCT == 0, _Products._carried, lambda same: same, now)
        now = jax.lax.cond(
            t == mixture.ends[-1], lambda x: x._ended(mixture), lambda same: same, now
        )
        means, pulls, next_end = jax.lax.cond(
            (_rounds_heeded(t + 1) == t) | (t == self.next_end),
            lambda: _plan(mixture, t + 1),
            lambda: (self.means, self.pulls, self.next_end),
        )
        return now._replace(means=means, pulls=pulls, next_end=next_end)

    def cut_short(self, mixture: Mixture, information: Array, score: Array) -> Array:
        """As that of `_ClosedForms`."""
        return self._ended(mixture).log_ratio

    def _carried(self) -> "_Products":
        ratio = _ratio(self.recent)
        logs = jnp.log(jnp.minimum(ratio, jnp.finfo(ratio.dtype).max))
        return self._replace(
            recent=jax.tree.map(jnp.ones_like, self.recent), earlier=self.earlier.plus(logs)
        )

    def _ended(self, mixture: Mixture) -> "_Products":
        now = self._carried()
        return now._replace(log_ratio=jax.nn.logsumexp(mixture.log_chances + now.earlier.value))

    def observed(self, vector: Array, noise: Array) -> "_Products":
        """Rounding can only blunt the tilt, and never bias a weight."""
        reach = self.inverse @ vector
        gain = reach * (1 / (1 + jnp.abs(vector @ reach)))
        estimate = self.estimate + gain * (noise - vector @ self.estimate)
        return self._replace(estimate=estimate, inverse=self.inverse - jnp.outer(gain, reach))


class TiltedState(NamedTuple):
    untilted: StochasticState
    information: Sum  # G
    score: Sum  # S
    log_ratio: Sum  # of the run's own tilt
    mixed: _ClosedForms | _Products
    shown: dict[str, Array]


def why_untiltable(env: Environment) -> str | None:
    if not isinstance(env, StochasticLinear):
        return f"only the noise of StochasticLinear can be tilted, and this is {type(env).__name__}"
    if overrides(env, StochasticLinear, "step", "draw"):
        return f"{type(env).__name__} draws its rewards in its own way"
    if env.noise == "student":
        return "Student's noise cannot be tilted"
    if env.actions.dim > _MOST_DIMENSIONS:
        return f"noise is tilted in up to {_MOST_DIMENSIONS} dimensions"
    return None


class Tilted(Environment):
    """`env` with other noise. Its regret, its truth and all that it declares stay as they are.

    It comes first among the fields, so that a family's leaves keep their places.
    """

    env: StochasticLinear
    mixture: Mixture
    tilt: Tilt
    shows_noise: bool = eqx.field(static=True, default=False)  # for a replay
    may_stop: bool = eqx.field(static=True, default=False)

    @property
    def actions_change(self) -> bool:
        return self.env.actions_change

    @property
    def nan_cause(self) -> str | None:
        return self.env.nan_cause

    def problem(self, horizon: Count) -> Problem:
        return self.env.problem(horizon)

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        return self.env.truth(horizon)

    def hindsight(self, horizon: Count) -> Array:
        return self.env.hindsight(horizon)

    def parameter(self, state: TiltedState, t: Round) -> Array:
        return self.env.parameter(state.untilted, t)

    def simple_regret(self, state: TiltedState, action: Action, t: Round) -> Array:
        return self.env.simple_regret(state.untilted, action, t)

    def offer(self, state: TiltedState, t: Round) -> ActionSet:
        return self.env.offer(state.untilted, t)

    def regret(self, state: TiltedState) -> Array:
        return self.env.regret(state.untilted)

    def draw(self, key: Key) -> Noise:
        return self.env.draw(key)

    def init(self, key: Key) -> TiltedState:
        dim, zero = self.env.actions.dim, jnp.zeros(())
        mixed: _ClosedForms | _Products = _ClosedForms(jnp.zeros((), int), zero - jnp.inf)
        if self.env.noise != "gaussian":
            factors = 1 if self.env.noise == "bernoulli" else 2
            mixed = _Products.empty(self.mixture, factors, self.env._envelope.max_norm)
        sums = Sum.zeros(dim, dim), Sum.zeros(dim), Sum.zeros()
        shown = {NOISE: zero, LEAN: zero} if self.shows_noise else {}
        return TiltedState(self.env.init(key), *sums, mixed, shown)

    def step(
        self, state: TiltedState, action: Action, t: Round, noise: Noise
    ) -> tuple[TiltedState, Feedback]:
        tilt, mixture, mixed = self.tilt, self.mixture, state.mixed
        mean, std = self.env._mean_and_std(state.untilted, action, t)
        feature = action.vector * _reciprocal(std)
        (draw, *others), layout = jax.tree.flatten(noise)  # the reward's noise comes first
        is_within = (tilt.start < t) & (t <= tilt.stop)
        information = state.information.plus(jnp.outer(feature, feature))

        if isinstance(mixed, _ClosedForms):
            lean = jnp.where(is_within, feature @ tilt.shift, 0)
            x = draw = draw + lean
            score, log_ratio = state.score.plus(feature * x), lean * (x - lean / 2)
            mixed = mixed.plus(mixture, t, information.value, score.value)
        else:
            law = _Bernoulli(mean, std) if self.env.noise == "bernoulli" else _Bounded()
            seen, pull = feature @ mixed.estimate, _pull(tilt.spread, t, tilt.stop)
            own = (1 - pull) * (feature @ tilt.shift) + pull * seen
            lean = law.reachable(jnp.where(is_within, own, 0))
            draw, x = law.drawn(draw, lean)
            score, log_ratio = state.score.plus(feature * x), jnp.log(_ratio(law.factors(lean, x)))
            leans = law.reachable(mixed.means @ feature + mixed.pulls * seen)
            mixed = mixed.plus(mixture, t, law.factors(leans, x))
            mixed = mixed.observed(action.vector, std * x)

        noise = jax.tree.unflatten(layout, [draw, *others])
        untilted, feedback = self.env.step(state.untilted, action, t, noise)
        shown = {NOISE: std * x, LEAN: std * lean} if self.shows_noise else {}
        sums = information, score, state.log_ratio.plus(log_ratio)
        return TiltedState(untilted, *sums, mixed, shown), feedback

    def metrics(self, state: TiltedState) -> dict[str, Array]:
        """The weight holds once every component has ended, or the run has stopped."""
        mixed = state.mixed.log_ratio
        if self.may_stop:
            mixed = state.mixed.cut_short(self.mixture, state.information.value, state.score.value)
        ratio = jnp.logaddexp(math.log(PLAIN), math.log1p(-PLAIN) + mixed)
        log_weight = jnp.where(self.mixture.ends[0] > 0, -ratio, 0)
        own = state.shown or {LOG_WEIGHT: log_weight, LOG_RATIO: state.log_ratio.value}
        return self.env.metrics(state.untilted) | own


def _plan(mixture: Mixture, t: Round) -> tuple[Array, Array, Array]:
    """The `means`, `pulls` and `next_end` of `_Products`, for round t."""
    is_on, pulls = t <= mixture.ends, _pull(mixture.spreads, t, mixture.ends)
    means = jnp.where(is_on, 1 - pulls, 0)[:, None] * mixture.means
    return means, jnp.where(is_on, pulls, 0), jnp.where(is_on, mixture.ends, mixture.ends[-1]).min()


def _pull(spread: Array | None, t: Round, end: Array) -> Array:
    """The share of the estimate in the posterior mean, if actions are played at steady rates."""
    assert spread is not None
    evidence = spread * _rounds_heeded(t)
    return evidence * _reciprocal(end + evidence)


def _rounds_heeded(t: Round) -> Array:
    """Those before round t, rounded down once they are many, so that the pulls seldom change."""
    return jnp.where(t <= _ROUNDS_A_PRODUCT, t - 1, t - 1 - (t - 1) % _ROUNDS_A_PRODUCT)


def _ratio(factors: tuple[Array, ...]) -> Array:
    """The first, over the square of the second if there is one. Dividing is slow, so it waits."""
    return factors[0] / factors[1] / factors[1] if len(factors) > 1 else factors[0]


def _reciprocal(x: Number) -> Array:
    """It is 0 at 0, so that a reward with no noise is not tilted."""
    return jnp.where(x > 0, 1 / jnp.where(x > 0, x, 1), 0)


# A lean is the mean that is wanted of the noise x, in standard deviations. `drawn` turns a plain
# draw into the one to play and its x, and `factors` are those of the likelihood ratio.
class _Bernoulli(NamedTuple):
    mean: Array
    std: Number

    def reachable(self, lean: Array) -> Array:
        reach = _BERNOULLI_REACH * _reciprocal(self.std)
        return jnp.clip(lean, -reach * self.mean, reach * (1 - self.mean))

    def drawn(self, draw: Array, lean: Array) -> tuple[Array, Array]:
        wins = draw < self.mean + self.std * lean
        return jnp.where(wins, -1.0, 2.0), (wins - self.mean) * _reciprocal(self.std)

    def factors(self, lean: Array, x: Array) -> tuple[Array, ...]:
        return (1 + lean * x,)


class _Bounded:
    """A uniform y on [-1, 1] becomes (y + b) / (1 + b y), whose ratio needs no exponential."""

    def reachable(self, lean: Array) -> Array:
        return jnp.clip(lean, -_BOUNDED_REACH * _HALF_WIDTH, _BOUNDED_REACH * _HALF_WIDTH)

    def drawn(self, draw: Array, lean: Array) -> tuple[Array, Array]:
        b = self._bend(lean)
        x = (draw + b * _HALF_WIDTH) / (1 + b * draw / _HALF_WIDTH)
        return x, x

    def factors(self, lean: Array, x: Array) -> tuple[Array, ...]:
        b = self._bend(lean)
        return 1 - b * b, 1 - b * (x / _HALF_WIDTH)

    def _bend(self, lean: Array) -> Array:
        """The b that gives about that mean."""
        return lean * (1.5 / _HALF_WIDTH - 0.5 / _HALF_WIDTH**3 * (lean * lean))
