"""Lazy track-and-stop: best-arm identification by following the lower bound's own design."""

from typing import NamedTuple, Self

import jax.numpy as jnp

from jaxbandits.actions.comparisons import Span, comparison_design
from jaxbandits.actions.finite import none_masked
from jaxbandits.actions.oracle import best_by_rank
from jaxbandits.core import (
    Action,
    ActionSet,
    Conditions,
    Feedback,
    Identifying,
    Problem,
    Ridge,
    Sum,
)
from jaxbandits.core.annotations import Array, Key, Matrix, Noise, Number, Round
from jaxbandits.core.arrays import pick, seldom
from jaxbandits.core.checks import above_underflow, as_number, as_optional, nonnegative, probability

_U = 0.1
_JUST_BELOW = 1 - 2**-14  # so that rounding never decides an eigenvalue that is exactly enough


class TrackingState(NamedTuple):
    span: Span
    noise_std: Number
    plays: Array  # of each arm
    gram: Sum  # V, in the coordinates of `span`
    moment: Sum
    design: Array
    forced: Array  # the plays of spanning arms in turn, so far
    row: Array  # of the arm just played


class TrackAndStop(Identifying):
    r"""The lazy track-and-stop of Jedra and Proutiere (NeurIPS 2020).

    It works in the coordinates of $d$ arms that span the rest, and fits by least squares, with no
    ridge. After $n$ plays, if the least eigenvalue of $V$ is below $\sqrt{n / d}$, it plays the
    next of those arms in turn. Otherwise it plays the arm that is furthest behind the design that
    is optimal for its estimate, which it works out anew at $n = d, 2d, 4d, \ldots$. With $b$ the
    arm of the best estimate and $u = 0.1$, it stops and answers $b$ once, for every other arm $a$,

    $$\frac{\langle \hat\theta, b - a \rangle^2}{2 \sigma^2 \|b - a\|^2_{V^{-1}}} >
    (1 + u) \log \frac{\sqrt{\det(I + V / u)}}{\delta}.$$

    That rule is proved, however the arms are played. It needs fixed actions, few enough to list.

    Args:
        delta: The most that it may risk a wrong answer.
        noise_std: $\sigma$; by default the declared one.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> result = jb.simulate(env, jb.TrackAndStop(delta=0.05), horizon=1000, runs=256)
        >>> result.check().status
        'consistent'
    """

    tolerates_delay = False
    delta: float
    noise_std: float | None

    def __init__(self, delta: float = 0.01, noise_std: float | None = None) -> None:
        self.delta, self.noise_std = as_number("delta", delta), as_optional("noise_std", noise_std)

    def conditions(self) -> Conditions:
        yield from probability(delta=self.delta)
        yield from nonnegative(noise_std=self.noise_std)

    def tuned(self, problem: Problem) -> Self:
        return self.replace(noise_std=problem.bound("noise_std", self.noise_std))

    def init(self, problem: Problem, key: Key) -> TrackingState:
        span = Span.of(problem.fixed_actions(self).vertices())
        (count, dim), zero = span.features.shape, jnp.zeros((), int)
        sigma, sums = (
            problem.bound("noise_std", self.noise_std),
            (Sum.zeros(dim, dim), Sum.zeros(dim)),
        )
        plays, uniform = jnp.zeros(count, int), jnp.full(count, 1 / count)
        return TrackingState(span, sigma, plays, *sums, uniform, zero, zero)

    def review(self, problem: Problem, state: TrackingState) -> Conditions:
        yield from none_masked(problem.actions)
        yield from state.span.resolves(problem.actions.vertices())
        yield from above_underflow("delta", self.delta)

    def select(
        self, state: TrackingState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, TrackingState]:
        span, played, rank = state.span, t - 1, jnp.maximum(state.span.rank, 1)
        turns = played // rank
        is_due = (turns > 0) & (played % rank == 0) & (turns & (turns - 1) == 0)
        design = seldom(is_due, lambda _: _design_for_estimate(state), state.design)

        least = jnp.sqrt(jnp.maximum(played / rank, 1)) * _JUST_BELOW
        excess = state.gram.value + jnp.diag(jnp.where(span.is_spare, 1, -least))
        is_forced = ~(jnp.diagonal(jnp.linalg.cholesky(excess)) > 0).all()
        behind = best_by_rank(t * design - state.plays, None)
        row = jnp.where(is_forced, span.members[state.forced % rank], behind)
        state = state._replace(design=design, forced=state.forced + is_forced, row=row)
        return actions.vertex(row), state

    def update(
        self, state: TrackingState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> TrackingState:
        feature = pick(state.span.features, state.row)
        return state._replace(
            plays=state.plays + (jnp.arange(len(state.plays)) == state.row),
            gram=state.gram.plus(jnp.outer(feature, feature)),
            moment=state.moment.plus(feedback.reward * feature),
        )

    def threshold(self, gram: Matrix, t: Round) -> Number:
        """What the statistic must pass after round t. Override it to try another rule."""
        factor = jnp.linalg.cholesky(jnp.eye(len(gram)) + gram / _U)
        return (1 + _U) * (jnp.log(jnp.diagonal(factor)).sum() - jnp.log(self.delta))

    def stop(self, state: TrackingState, t: Round) -> Array:
        fit, leader, is_rival = _standing(state)
        differences = pick(state.span.features, leader)[None] - state.span.features
        variances = state.noise_std**2 * (differences @ fit.inverse * differences).sum(axis=1)
        needed = 2 * variances * self.threshold(state.gram.value, t)
        is_beaten = jnp.square(differences @ fit.estimate) > needed
        return (t >= state.span.rank) & (is_beaten | ~is_rival).all()

    def recommend(self, state: TrackingState, actions: ActionSet) -> Action:
        return actions.vertex(_standing(state)[1])


def _standing(state: TrackingState) -> tuple[Ridge, Array, Array]:
    """The fit, the arm with the best estimate, and whether each arm is a rival of it."""
    span = state.span
    is_unseen = jnp.arange(len(span.members)) >= jnp.minimum(state.forced, span.rank)
    fit = Ridge.solve(state.gram.value + jnp.diag(is_unseen), state.moment.value)
    leader = best_by_rank(jnp.where(span.is_first, fit.means(span.features), -jnp.inf), None)
    return fit, leader, span.is_first & (jnp.arange(len(span.features)) != leader)


def _design_for_estimate(state: TrackingState) -> Array:
    """That of T*, for which each difference is divided by its gap. A gap may be 0."""
    (fit, leader, is_rival), features = _standing(state), state.span.features
    differences = pick(features, leader)[None] - features
    gaps = jnp.where(is_rival, jnp.maximum(differences @ fit.estimate, 0), jnp.inf)
    urgency = jnp.where(gaps > gaps.min(), gaps.min() / gaps, is_rival)
    return comparison_design(features, differences * urgency[:, None])[0]
