"""Online gradient methods, driven by any optax optimiser. Regret is differentiable in `eta`."""

import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxbandits.actions.polytopes import Simplex
from jaxbandits.core import Action, ActionSet, Conditions, Feedback, Policy, Problem
from jaxbandits.core.annotations import Key, Noise, Number, Round, State, Vector
from jaxbandits.core.arrays import ratio
from jaxbandits.core.checks import as_optional, positive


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

    @property
    def _is_built(self) -> bool:
        return hasattr(self.optimizer, "init") and hasattr(self.optimizer, "update")

    def _first_state(self, problem: Problem, parameters: Vector) -> GradientState:
        eta = self.tuned(problem).eta
        return GradientState(parameters, self._built(eta).init(parameters), eta)

    def _descend(self, state: GradientState, feedback: Feedback) -> GradientState:
        costs = jax.tree.map(jnp.negative, feedback.rewards)
        change, optimizer = self._built(state.eta).update(costs, state.optimizer, state.parameters)
        return GradientState(state.parameters + change, optimizer, state.eta)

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
        state = self._descend(state, feedback)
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

    def update(
        self, state: GradientState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> GradientState:
        return self._descend(state, feedback)
