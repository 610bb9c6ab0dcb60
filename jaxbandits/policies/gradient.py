"""Gradient steps on a convex set: any optax optimiser under full feedback, and mirror descent.

Under full feedback the regret is differentiable in `eta`.
"""

import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxbandits.actions.ball import Ball, unit
from jaxbandits.actions.polytopes import Simplex
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Policy, Problem
from jaxbandits.core.annotations import Array, ArrayInput, Key, Noise, Number, Round, State, Vector
from jaxbandits.core.arrays import ratio
from jaxbandits.core.checks import as_optional, positive, probability
from jaxbandits.core.draws import fine_uniform, unit_uniform
from jaxbandits.policies.weights import as_range, range_conditions, reward_range_of


class GradientState(NamedTuple):
    parameters: Vector
    optimizer: State  # optax's own
    eta: Number | None


class _Gradient(Policy):
    needs = "full"
    eta: float | None
    optimizer: Any = eqx.field(static=True)

    def __init__(self, eta: float | None = None, optimizer: object = None) -> None:
        self.eta, self.optimizer = as_optional("eta", eta), optimizer
        if not (optimizer is None or callable(optimizer) or self._is_built):
            raise TypeError(
                "optimizer must be an optax optimiser, or a function from a learning rate to one, "
                f"such as optax.adam; got {optimizer!r:.60}"
            )
        if self._is_built and eta is not None:
            raise ValueError(
                "eta cannot be set for an optimizer that has its learning rate already: "
                "pass its function instead, such as optax.adam"
            )

    def conditions(self) -> Conditions:
        return positive(eta=self.eta)

    def update(
        self, state: GradientState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> GradientState:
        costs = jax.tree.map(jnp.negative, feedback.rewards)
        change, optimizer = self._built(state.eta).update(costs, state.optimizer, state.parameters)
        return GradientState(state.parameters + change, optimizer, state.eta)

    @property
    def _is_built(self) -> bool:
        return hasattr(self.optimizer, "init") and hasattr(self.optimizer, "update")

    def _first_state(self, problem: Problem, parameters: Vector) -> GradientState:
        eta = self.tuned(problem).eta
        return GradientState(parameters, self._built(eta).init(parameters), eta)

    def _built(self, eta: Number | None) -> Any:
        import optax

        return self.optimizer if self._is_built else (self.optimizer or optax.sgd)(eta)


class OGD(_Gradient):
    r"""Online gradient descent (Zinkevich, 2003): step against the costs, and project.

    It needs full feedback and a convex set, and starts at the point nearest to 0.

    Args:
        eta: The learning rate; by default $U / (G \sqrt T)$, where $U$ and $G$ bound the Euclidean
            norms of the actions and the costs.
        optimizer: A function from `eta` to an optax optimiser, such as `optax.adam`, or a finished
            optimiser; by default `optax.sgd`.
    """

    def tuned(self, problem: Problem) -> Self:
        if self.eta is not None or self._is_built:
            return self
        scale = problem.bound("costs").l2 * jnp.sqrt(problem.horizon)
        return self.replace(eta=ratio(problem.actions.max_norm, scale))

    def init(self, problem: Problem, key: Key) -> GradientState:
        actions = problem.fixed_actions(self)
        return self._first_state(problem, actions.nearest(jnp.zeros(actions.dim)).vector)

    def select(
        self, state: GradientState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, GradientState]:
        return Action(state.parameters), state

    def update(
        self, state: GradientState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> GradientState:
        state = super().update(state, actions, action, feedback)
        return state._replace(parameters=actions.nearest(state.parameters).vector)


class ExponentiatedGradient(_Gradient):
    r"""Play the softmax of log-weights that step against the costs (Kivinen and Warmuth, 1997).

    It needs full feedback and a `Simplex`. With plain steps it plays the mean of `Hedge`.

    Args:
        eta: The learning rate; by default $\sqrt{8 \log d / T} / W$, where $W$ bounds the
            difference of two costs in one round.
        optimizer: As for `OGD`.
    """

    def tuned(self, problem: Problem) -> Self:
        if self.eta is not None or self._is_built:
            return self
        rate = jnp.sqrt(8 * math.log(problem.actions.dim) / problem.horizon)
        return self.replace(eta=ratio(rate, problem.bound("costs").gap))

    def init(self, problem: Problem, key: Key) -> GradientState:
        if not isinstance(problem.actions, Simplex):
            raise TypeError(
                "actions must be a Simplex for ExponentiatedGradient; on other sets use Hedge"
            )
        return self._first_state(problem, jnp.zeros(problem.actions.dim))

    def select(
        self, state: GradientState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, GradientState]:
        return Action(jax.nn.softmax(state.parameters)), state


class MirrorState(NamedTuple):
    dual: Vector  # the regulariser's gradient at x. So x = dual / (1 + |dual|)
    eta: Number
    gamma: Number
    scale: Array  # R
    is_exploring: Array


class BallMirrorDescent(Policy):
    r"""Mirror descent on the `Ball`: a regret of order $\sqrt{d T \log T}$ from bandit feedback.

    This is the algorithm of Bubeck, Cesa-Bianchi and Kakade (COLT 2012). It keeps a point $x$ of
    norm at most $1 - \gamma$, under the regulariser $-\log(1 - \|x\|) - \|x\|$. With probability
    $\|x\|$ it plays $x / \|x\|$. Otherwise it plays a random $\pm e_i$, and steps against that
    action times $d / (1 - \|x\|)$ times its cost over $R$, which estimates the cost vector.

    Args:
        eta: The step; by default $\sqrt{\log T / (2 d T)}$, and at most $1 / (2 d)$.
        gamma: $\gamma$ in (0, 1); by default $1 / \sqrt T$.
        reward_range: The least and the greatest reward, whose larger size is $R$; by default from
            the declared costs.
    """

    tolerates_delay = False
    eta: float | None
    gamma: float | None
    reward_range: Array | None

    def __init__(
        self,
        eta: float | None = None,
        gamma: float | None = None,
        reward_range: ArrayInput | None = None,
    ) -> None:
        self.eta, self.gamma = as_optional("eta", eta), as_optional("gamma", gamma)
        self.reward_range = as_range(reward_range)

    def conditions(self) -> Conditions:
        yield from positive(eta=self.eta)
        yield from probability(gamma=self.gamma)
        yield from range_conditions(self.reward_range)

    def tuned(self, problem: Problem) -> Self:
        rounds, dim = jnp.maximum(1.0 * problem.horizon, 2), problem.actions.dim
        eta = jnp.minimum(jnp.sqrt(jnp.log(rounds) / (2 * dim * rounds)), 1 / (2 * dim))
        return self.replace(
            eta=eta if self.eta is None else self.eta,
            gamma=rounds**-0.5 if self.gamma is None else self.gamma,
        )

    def init(self, problem: Problem, key: Key) -> MirrorState:
        if not isinstance(actions := problem.fixed_actions(self), Ball):
            raise TypeError("actions must be a Ball for BallMirrorDescent; on a list, use Exp2")
        tuned, scale = self.tuned(problem), jnp.abs(reward_range_of(problem, self.reward_range))
        assert tuned.eta is not None and tuned.gamma is not None
        start = jnp.zeros(actions.dim)
        return MirrorState(start, tuned.eta, tuned.gamma, scale.max(), jnp.array(True))

    def constants(self, state: MirrorState) -> dict[str, Number]:
        return {"scale": state.scale}

    def draw(self, problem: Problem, key: Key) -> Array:
        coin_key, axis_key = jax.random.split(key)
        return jnp.stack([fine_uniform(coin_key), unit_uniform(axis_key)])

    def select(
        self, state: MirrorState, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, MirrorState]:
        axis, side = divmod((2 * actions.dim * noise[1]).astype(int), 2)
        probe = jnp.where(jnp.arange(actions.dim) == axis, 1.0 - 2 * side, 0)
        is_exploring = noise[0] < 1 / (1 + jnp.linalg.norm(state.dual))
        action = Action(jnp.where(is_exploring, probe, unit(state.dual)))
        return action, state._replace(is_exploring=is_exploring)

    def update(
        self, state: MirrorState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> MirrorState:
        weight = state.is_exploring * actions.dim * (1 + jnp.linalg.norm(state.dual))
        costs = -feedback.reward * ratio(1, state.scale) * weight * action.vector
        dual = state.dual - state.eta * costs
        longest = 1 / state.gamma - 1  # where |x| = 1 - gamma
        return state._replace(dual=dual * longest / jnp.maximum(jnp.linalg.norm(dual), longest))
