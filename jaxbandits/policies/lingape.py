"""LinGapE: best-arm identification by narrowing the most doubtful gap."""

from typing import NamedTuple, Self

import jax.numpy as jnp

from jaxbandits.actions.comparisons import first_copies
from jaxbandits.actions.finite import none_masked
from jaxbandits.actions.oracle import best_by_rank
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Identifying, Problem, Ridge
from jaxbandits.core.annotations import Array, Key, Noise, Number, Round
from jaxbandits.core.arrays import pick
from jaxbandits.core.checks import (
    above_underflow,
    as_number,
    as_optional,
    nonnegative,
    positive,
    probability,
)
from jaxbandits.policies.linucb import Radius


class LinGapEState(NamedTuple):
    ridge: Ridge
    radius: Radius
    is_first: Array  # whether each arm differs from all before it
    doubt: Array  # B, the most by which any arm may yet beat the leader
    direction: Array  # V^-1 y


class LinGapE(Identifying):
    r"""The linear gap-based exploration of Xu, Honda and Sugiyama (AISTATS 2018), greedy form.

    It plays each of the $K$ arms once. From then on, with $i$ the arm of the best ridge estimate,
    $j$ is the other arm with the greatest

    $$B = \langle \hat\theta, a_j - a_i \rangle + c \|a_j - a_i\|_{V^{-1}}, \qquad
    c = \sigma \sqrt{2 \log(K^2 / \delta) + \log(\det V / \lambda^d)} + \sqrt\lambda S.$$

    It stops and answers $i$ once $B \le 0$. Until then it plays the arm, of all the arms, that most
    narrows $\|a_j - a_i\|_{V^{-1}}$. It needs fixed actions, few enough to list.

    Args:
        delta: The most that it may risk a wrong answer.
        reg: The regulariser $\lambda > 0$.
        theta_bound: $S$, a bound on the norm of theta; by default the declared one.
        noise_std: $\sigma$; by default the declared one.
        multiplier: Scales $c$. Below 1 it stops sooner, and the theorem is lost.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> result = jb.simulate(env, jb.LinGapE(delta=0.05), horizon=10**6, runs=256)
        >>> result.summary("stopped")["mean"].item(), result.summary("wrong")["mean"].item()
        (1.0, 0.0)
    """

    tolerates_delay = False
    delta: float
    reg: float
    theta_bound: float | None
    noise_std: float | None
    multiplier: float

    def __init__(
        self,
        delta: float = 0.01,
        reg: float = 1.0,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        self.delta, self.reg = as_number("delta", delta), as_number("reg", reg)
        self.theta_bound = as_optional("theta_bound", theta_bound)
        self.noise_std = as_optional("noise_std", noise_std)
        self.multiplier = as_number("multiplier", multiplier)

    def conditions(self) -> Conditions:
        yield from probability(delta=self.delta)
        yield from positive(reg=self.reg)
        yield from nonnegative(
            theta_bound=self.theta_bound, noise_std=self.noise_std, multiplier=self.multiplier
        )

    def tuned(self, problem: Problem) -> Self:
        return self.replace(
            theta_bound=problem.bound("theta_bound", self.theta_bound),
            noise_std=problem.bound("noise_std", self.noise_std),
        )

    def init(self, problem: Problem, key: Key) -> LinGapEState:
        tuned, actions = self.tuned(problem), problem.fixed_actions(self)
        assert tuned.theta_bound is not None and tuned.noise_std is not None
        arms = jnp.asarray(actions.vertices())
        bounds = tuned.theta_bound, tuned.noise_std, actions.max_norm
        radius = Radius(
            self.reg, self.delta / len(arms) ** 2, *bounds, actions.dim, self.multiplier
        )
        ridge = Ridge.empty(actions, self.reg, log_det=True)
        return LinGapEState(ridge, radius, first_copies(arms), jnp.array(jnp.inf), 0 * arms[0])

    def review(self, problem: Problem, state: LinGapEState) -> Conditions:
        yield from none_masked(problem.actions)
        yield from above_underflow("delta over the squared number of arms", state.radius.delta)

    def confidence(self, state: LinGapEState, t: Round) -> tuple[Ridge, Number]:
        return state.ridge, _radius(state)

    def select(
        self, state: LinGapEState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, LinGapEState]:
        arms, squared_widths = actions.vertices(), state.ridge.arm_squared_widths
        if squared_widths is None:  # which only a `FiniteSet` has tracked
            squared_widths = state.ridge.widths(arms) ** 2
        narrowing = jnp.square(arms @ state.direction) / (1 + squared_widths)
        return actions.vertex(
            jnp.where(t <= len(arms), t - 1, best_by_rank(narrowing, None))
        ), state

    def update(
        self, state: LinGapEState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> LinGapEState:
        state = state._replace(ridge=state.ridge.observe(actions, action, feedback.reward))
        arms, ridge = jnp.asarray(actions.vertices()), state.ridge
        leader, means = _leader(state, arms), ridge.means(arms)
        widths = _widths(arms - pick(arms, leader)[None], ridge.inverse)
        doubts = means - means.max() + _radius(state) * widths
        doubts = jnp.where(state.is_first & (jnp.arange(len(arms)) != leader), doubts, -jnp.inf)
        difference = pick(arms, best_by_rank(doubts, None)) - pick(arms, leader)
        return state._replace(doubt=doubts.max(), direction=difference @ ridge.inverse)

    def stop(self, state: LinGapEState, t: Round) -> Array:
        return (t >= len(state.is_first)) & (state.doubt <= 0)

    def recommend(self, state: LinGapEState, actions: ActionSet) -> Action:
        return actions.vertex(_leader(state, jnp.asarray(actions.vertices())))


def _radius(state: LinGapEState) -> Number:
    assert state.ridge.log_det is not None
    return state.radius.given(state.ridge.log_det)


def _widths(rows: Array, inverse: Array) -> Array:
    """On nearly parallel arms the terms of y' V^-1 y cancel, and too low a sum would stop a run.

    So it is widened by their rounding. A sum that is still negative shows how large that is.
    """
    rounding = 4 * len(inverse) * jnp.finfo(inverse.dtype).eps
    widened = inverse * (1 + rounding * jnp.eye(len(inverse)))
    return jnp.sqrt(jnp.abs((rows @ widened * rows).sum(axis=1)))


def _leader(state: LinGapEState, arms: Array) -> Array:
    return best_by_rank(jnp.where(state.is_first, state.ridge.means(arms), -jnp.inf), None)
