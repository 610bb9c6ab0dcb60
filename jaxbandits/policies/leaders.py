"""Follow The Leader and its relatives, from section 2 of Mansour's lecture "Linear Bandits"."""

import math
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.random import fold_in

from jaxbandits.core import Action, ActionSet, Clairvoyant, Feedback, FeedbackKind, Policy, Problem
from jaxbandits.core.annotations import Array, Key, Noise, Number, Round, State, Tie, Vector
from jaxbandits.core.arrays import Sum, ratio
from jaxbandits.core.checks import Conditions, as_optional, positive
from jaxbandits.core.draws import unit_uniform


class LeaderState(NamedTuple):
    total_costs: Sum
    tie: Tie


class PerturbedState(NamedTuple):
    total_costs: Sum
    tie: Tie
    eta: Number
    kept_noise: Vector | None = None  # the one draw that serves all rounds, unless each redraws


class FTL(Policy):
    r"""Follow The Leader (Algorithm 1): play $M(C_{t-1})$, the cheapest action so far.

    It needs full feedback, and its regret can be linear.
    """

    needs: ClassVar[FeedbackKind] = "full"

    # Subclasses may have another state, with at least the fields of a `LeaderState`.
    def init(self, problem: Problem, key: Key) -> State:
        return LeaderState(Sum.zeros(problem.actions.dim), problem.actions.tie(key))

    def select(
        self, state: State, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, State]:
        return actions.argmin(state.total_costs.value, state.tie), state

    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        assert feedback.rewards is not None
        return state._replace(total_costs=state.total_costs.plus(-feedback.rewards))


class FPL(FTL):
    r"""Follow The Perturbed Leader (Algorithm 2): play $M(C_{t-1} + q_t)$.

    Each $q_t$ is uniform on $[0, 1/\eta]^d$. It needs full feedback.

    Args:
        eta: $\eta > 0$; by default Corollary 2's $\sqrt{D / (R s T)}$, from the diameter of the
            actions and the declared cost bounds.
        redraw: If false, one draw serves all rounds. Against an oblivious adversary the mean
            regret is the same, but runs differ much more.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.Adversarial(jb.Simplex(2), jb.Alternating())  # the worst case for FTL
        >>> regret = jb.simulate(env, jb.FPL(), horizon=1000, runs=64)["regret"]
        >>> round(float(regret[..., -1].mean()))  # FTL loses about 500
        22
    """

    eta: float | None
    redraw: bool = eqx.field(static=True)

    def __init__(self, eta: float | None = None, redraw: bool = True) -> None:
        self.eta, self.redraw = as_optional("eta", eta), bool(redraw)

    def conditions(self) -> Conditions:
        return positive(eta=self.eta)

    def tuned(self, problem: Problem) -> Self:
        if self.eta is not None:
            return self
        costs = problem.bound("costs")
        scale = costs.size * costs.l1 * problem.horizon
        return self.replace(eta=jnp.sqrt(ratio(problem.actions.diameter, scale)))

    def init(self, problem: Problem, key: Key) -> PerturbedState:
        kept = None if self.redraw else unit_uniform(fold_in(key, 1), (problem.actions.dim,))
        (total_costs, tie), eta = super().init(problem, key), self.tuned(problem).eta
        assert eta is not None
        return PerturbedState(total_costs, tie, eta, kept)

    def draw(self, problem: Problem, key: Key) -> Array | None:
        return unit_uniform(key, (problem.actions.dim,)) if self.redraw else None

    def select(
        self, state: PerturbedState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, PerturbedState]:
        uniform = noise if state.kept_noise is None else state.kept_noise
        return actions.argmin(state.total_costs.value + uniform / state.eta, state.tie), state


class LazyLeader(FPL):
    r"""Follow The Lazy Leader (Kalai and Vempala, 2005): FPL's mean cost, with few switches.

    A grid of spacing $1/\eta$ is shifted at random, once. Round $t$ gives the oracle the one grid
    point in $C_{t-1} + [0, 1/\eta)^d$, which moves with probability at most $\eta s$ a round.

    Args:
        eta: As for `FPL`.
    """

    def __init__(self, eta: float | None = None) -> None:
        super().__init__(eta, redraw=False)

    def select(
        self, state: PerturbedState, actions: ActionSet, t: Round, noise: Noise
    ) -> tuple[Action, PerturbedState]:
        shift = state.kept_noise
        assert shift is not None
        point = (jnp.ceil(state.total_costs.value * state.eta - shift) + shift) / state.eta
        return actions.argmin(point, state.tie), state


class MultiplicativeFPL(FTL):
    r"""FPL* (Kalai and Vempala, 2005), with $q_t$ of density proportional to $e^{-\eta \|q\|_1}$.

    With $\eta = \epsilon / (2s)$ and no negative action or cost, its mean cost is at most
    $1 + \epsilon$ times the best action's, plus $4 s D (1 + \log d) / \epsilon$.

    Args:
        epsilon: $\epsilon > 0$; by default the best value up to 1 when the best action costs $RT$.
    """

    epsilon: float | None

    def __init__(self, epsilon: float | None = None) -> None:
        self.epsilon = as_optional("epsilon", epsilon)

    def conditions(self) -> Conditions:
        return positive(epsilon=self.epsilon)

    def tuned(self, problem: Problem) -> Self:
        if self.epsilon is not None:
            return self
        actions, costs = problem.actions, problem.bound("costs")
        penalty = 4 * costs.l1 * actions.diameter * (1 + math.log(actions.dim))
        best = jnp.sqrt(ratio(penalty, costs.size * problem.horizon))
        return self.replace(epsilon=jnp.minimum(best, 1))

    def init(self, problem: Problem, key: Key) -> PerturbedState:
        (total_costs, tie), epsilon = super().init(problem, key), self.tuned(problem).epsilon
        assert epsilon is not None
        return PerturbedState(total_costs, tie, ratio(epsilon, 2 * problem.bound("costs").l1))

    def constants(self, state: PerturbedState) -> dict[str, Number]:
        return {"eta": state.eta}

    def draw(self, problem: Problem, key: Key) -> Array:
        return jax.random.laplace(key, (problem.actions.dim,), jnp.float32).astype(float)

    def select(
        self, state: PerturbedState, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, PerturbedState]:
        return actions.argmin(state.total_costs.value + noise / state.eta, state.tie), state


class BeTheLeader(Clairvoyant, FTL):
    r"""Be The Leader (Algorithm 3): see $c_t$ first, and play $M(C_t)$.

    No learner can do this. Its regret is never positive (Theorem 3).
    """

    def foresee(self, state: State, rewards: Vector) -> State:
        return state._replace(total_costs=state.total_costs.plus(-rewards))

    def update(self, state: State, actions: ActionSet, action: Action, feedback: Feedback) -> State:
        return state  # `foresee` has already added this round's costs


class PerturbedBeTheLeader(FPL, BeTheLeader):
    r"""See $c_t$ first, and play $M(C_t + q_t)$: the step between Be The Leader and FPL.

    Its mean regret is at most $D / \eta$ (Corollary 5), and with `redraw=False` so is every
    run's. The arguments are those of `FPL`.
    """
