"""Information-directed sampling, in the frequentist form that is asymptotically optimal."""

import dataclasses
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxbandits.actions.oracle import best_by_rank
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Problem, Ridge
from jaxbandits.core.annotations import Arms, Array, Key, Number, Round
from jaxbandits.core.checks import as_number, as_optional, nonnegative, positive
from jaxbandits.policies.linucb import Radius
from jaxbandits.policies.weights import Listed

_TINY = 1e-12  # keeps the soft minimum defined where there is no noise, or no data yet


class IDSState(NamedTuple):
    ridge: Ridge  # of the exploring rounds alone
    radius: Radius
    ranks: Array  # for breaking ties
    explored: Array  # s, the number of those rounds
    evidence: Array  # the largest m in any of them
    is_exploring: Array


class LinIDS(Listed):
    r"""Information-directed sampling (Kirschner, Lattimore, Vernade and Szepesvari, COLT 2021).

    Let $\hat a$ be the best arm for the estimate, $\nu_z$ the nearest parameter, in the norm of
    $V$, at which arm $z$ ties with it, and $r(\delta)$ the radius of `OFUL`. While every $\nu_z$
    lies beyond $r(1 / (t \log t))$ it plays $\hat a$, and ignores the reward. In the $s$-th other
    round it mixes $\hat a$ with one arm, so as to minimise the squared mean gap over the mean
    information. An arm's gap runs to the highest upper confidence bound, at $r(1 / s^2)$. Its
    information is

    $$\sum_z q_z (|\langle \nu_z - \hat\theta, a \rangle| + b_a)^2,$$

    where $q$ is a soft minimum of the distances to the $\nu_z$, and $b_a$ is the confidence width
    for the arm with the highest bound, and otherwise 0: the paper's variant H-UCB.

    Under Gaussian noise its regret tends to `asymptotic_constant` times $\log T$, though slowly.
    That needs a `multiplier` of 1, and a `noise_std` that is every arm's true one, since how long
    it explores goes with the square of their product. It needs fixed actions, few enough to list,
    and all available.

    Args:
        reg, theta_bound, noise_std: As for `LinUCB`.
        multiplier: Scales both radii, and must be above 0.
    """

    reg: float
    theta_bound: float | None
    noise_std: float | None
    multiplier: float

    def __init__(
        self,
        reg: float = 1.0,
        theta_bound: float | None = None,
        noise_std: float | None = None,
        multiplier: float = 1.0,
    ) -> None:
        self.reg, self.multiplier = as_number("reg", reg), as_number("multiplier", multiplier)
        self.theta_bound = as_optional("theta_bound", theta_bound)
        self.noise_std = as_optional("noise_std", noise_std)

    def conditions(self) -> Conditions:
        yield from positive(reg=self.reg, multiplier=self.multiplier)
        yield from nonnegative(theta_bound=self.theta_bound, noise_std=self.noise_std)

    def tuned(self, problem: Problem) -> Self:
        return self.replace(
            theta_bound=problem.bound("theta_bound", self.theta_bound),
            noise_std=problem.bound("noise_std", self.noise_std),
        )

    def init(self, problem: Problem, key: Key) -> IDSState:
        tuned, actions, zero = self.tuned(problem), problem.fixed_actions(self), jnp.zeros(())
        assert tuned.theta_bound is not None and tuned.noise_std is not None
        bounds = tuned.theta_bound, tuned.noise_std, actions.max_norm
        radius = Radius(self.reg, 1.0, *bounds, actions.dim, self.multiplier)
        ridge = Ridge.empty(actions, self.reg, log_det=True)
        ranks = jax.random.permutation(key, len(actions.vertices())).astype(float)
        return IDSState(ridge, radius, ranks, jnp.zeros((), int), zero, jnp.array(True))

    def select(
        self, state: IDSState, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, IDSState]:
        arms = jnp.asarray(actions.vertices())
        greedy = best_by_rank(state.ridge.means(arms), state.ranks)
        shifts, distances = _alternatives(state.ridge, arms, greedy)
        is_exploring = distances.min() <= _radius(state, jnp.maximum(t * jnp.log(t), 1)) ** 2

        def explore() -> tuple[Array, IDSState]:
            means, s = state.ridge.means(arms), state.explored + 1
            widths = _radius(state, (1.0 * s) ** 2) * state.ridge.widths(arms)
            optimist = best_by_rank(means + widths, state.ranks)
            bonus = jnp.where(jnp.arange(len(arms)) == optimist, widths, 0)
            surprises = distances / (2 * jnp.maximum(state.radius.noise_std**2, _TINY))
            evidence = jnp.maximum(state.evidence, surprises.min())
            rate = math.log(max(len(arms), 2)) / jnp.sqrt(jnp.maximum(evidence, _TINY))
            weights = jax.nn.softmax(-rate * surprises)
            information = weights @ (jnp.abs(shifts @ arms.T) + bonus[None]) ** 2
            chances, ratios = _mixtures((means + widths).max() - means, information, greedy)
            other = best_by_rank(-ratios, state.ranks)
            row = jnp.where((noise < chances[other]) | (other < 0), other, greedy)
            return row, state._replace(explored=s, evidence=evidence)

        row, state = jax.lax.cond(is_exploring, explore, lambda: (greedy, state))
        return actions.vertex(row), state._replace(is_exploring=is_exploring)

    def update(
        self, state: IDSState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> IDSState:
        def observe() -> Ridge:
            return state.ridge.observe(actions, action, feedback.reward)

        return state._replace(ridge=jax.lax.cond(state.is_exploring, observe, lambda: state.ridge))


def _radius(state: IDSState, inverse_delta: Array) -> Number:
    assert state.ridge.log_det is not None
    return dataclasses.replace(state.radius, delta=1 / inverse_delta).given(state.ridge.log_det)


def _alternatives(ridge: Ridge, arms: Arms, greedy: Array) -> tuple[Arms, Array]:
    """For each arm z, nu_z less the estimate, and its squared norm: infinite if z is the greedy."""
    ahead = arms[greedy][None] - arms
    directions = ahead @ ridge.inverse
    leads, variances = ahead @ ridge.estimate, (directions * ahead).sum(axis=1)
    steps = jnp.where(variances > 0, leads / variances, 0)
    return -steps[:, None] * directions, jnp.where(variances > 0, steps * leads, jnp.inf)


def _mixtures(gaps: Array, information: Array, greedy: Array) -> tuple[Array, Array]:
    """For each arm, its best share in a mix with the greedy one, and that mix's ratio."""
    gap, gain = gaps[greedy], information[greedy]
    dearer, richer = gaps - gap, information - gain
    chances = jnp.where(dearer > 0, jnp.clip(gap / dearer - 2 * gain / richer, 0, 1), 1)
    chances = jnp.where(richer > 0, chances, 0)
    mixed = gain + chances * richer
    return chances, jnp.where(mixed == 0, jnp.inf, (gap + chances * dearer) ** 2 / mixed)
