"""Policies that explore by playing the best action for a randomly perturbed estimate of theta."""

from typing import Any, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxbandits.actions.finite import FiniteSet, none_masked, row_of
from jaxbandits.actions.spanner import Basis, exploration_basis
from jaxbandits.core import Action, ActionSet, Condition, Conditions, Feedback, Problem, Ridge
from jaxbandits.core.annotations import Array, Key, Number, Round, State, Tie, Vector
from jaxbandits.core.arrays import pick, ratio
from jaxbandits.core.checks import as_integer, as_number, as_optional, nonnegative, positive
from jaxbandits.core.draws import standard_normal, sum_of_signs, unit_uniform
from jaxbandits.policies.greedy import Greedy

_NARROW = 1 / 3  # of the declared norm of theta
_FAINT = 0.01  # of the largest mean that the declared bounds allow
_MAX_MEMBERS = 10**5


def _matching_prior(problem: Problem, sigma: Any) -> tuple[Array, Array]:
    """The noise level, and the regulariser whose prior has the declared norm of theta."""
    if sigma is None or problem.theta_bound is None:
        raise ValueError("reg must be a number, as this environment does not declare its bounds")
    norm = jnp.asarray(problem.theta_bound)
    # With no noise at all the prior would be a point, and nothing would be explored.
    sigma = jnp.where(sigma > 0, sigma, _FAINT * norm * problem.actions.max_norm)
    return sigma, ratio(sigma**2 * problem.actions.dim, norm**2)


@jax.tree_util.register_static
class _Rule(str):
    """A rule's name in place of a number. Unlike plain text, it can pass through `jax.jit`."""


def _as_reg(reg: object) -> float | _Rule | None:
    return _Rule(reg) if isinstance(reg, str) and reg == "auto" else as_optional("reg", reg)


class _Posterior(Greedy):
    """The prior is N(0, scale^2 I / reg), and the noise is taken to be N(0, scale^2)."""

    reg: float | str | None  # type: ignore[assignment]
    scale: float | None

    def conditions(self) -> Conditions:
        yield from () if isinstance(self.reg, str) else super().conditions()
        yield from nonnegative(scale=self.scale)

    def tuned(self, problem: Problem) -> Self:
        is_auto = isinstance(self.reg, str)
        if is_auto and (problem.noise_std is None or problem.theta_bound is None):
            return self.replace(reg=1.0).tuned(problem)
        if self.reg is not None and not is_auto:
            return self.replace(scale=problem.bound("noise_std", self.scale))
        sigma, reg = _matching_prior(problem, problem.noise_std)
        reg = jnp.minimum(reg, 1) if is_auto else reg
        return self.replace(reg=reg, scale=sigma if self.scale is None else self.scale)

    def review(self, problem: Problem, state: State) -> Conditions:
        norm, sigma = problem.theta_bound, problem.noise_std
        if isinstance(self.reg, str | None) or norm is None or sigma is None:
            return
        # A scale below the noise is a choice to explore less, and no mistake about the prior.
        scale = jnp.maximum(state.scale, sigma)
        yield Condition(
            scale * jnp.sqrt(problem.actions.dim / self.reg) >= _NARROW * norm,
            "the prior is far narrower than the declared norm of theta, so the policy may settle "
            "on a poor action: pass reg=None for a prior of that norm",
            fatal=False,
        )


class LinTSState(NamedTuple):
    ridge: Ridge
    tie: Tie
    scale: Number


class LinTS(_Posterior):
    r"""Linear Thompson sampling: play the best action for a draw from $N(\hat\theta, v^2 V^{-1})$.

    With $v = \sigma$ that is the posterior for Gaussian noise and the prior
    $N(0, \sigma^2 I / \lambda)$, under which theta has a norm near $\sigma \sqrt{d / \lambda}$. It
    warns if a `reg` that you give puts that below a third of the declared bound $S$.

    Args:
        reg: The regulariser $\lambda > 0$. None means $\sigma^2 d / S^2$, which at the
            default scale is a prior of norm $S$. If there is no noise, $\sigma$ then counts as a
            hundredth of the largest possible mean. "auto" is the lesser of that and the usual 1, so
            that the prior is never narrower than $S$. It is 1 if no bounds are declared.
        scale: $v$; by default the declared noise level $\sigma$. The bound of Agrawal and Goyal
            (ICML 2013) is for $\lambda = 1$ and the far larger
            $v = \sigma \sqrt{24 d \log(1 / \delta) / \epsilon}$, with $\epsilon = 1 / \log T$.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0], noise_std=0.5)
        >>> regret = jb.simulate(env, jb.LinTS(), horizon=1000, runs=64)["regret"]
        >>> round(float(regret[..., -1].mean()))  # playing at random loses 500
        3
    """

    def __init__(
        self, reg: float | Literal["auto"] | None = "auto", scale: float | None = None
    ) -> None:
        self.reg, self.scale = _as_reg(reg), as_optional("scale", scale)

    def init(self, problem: Problem, key: Key) -> LinTSState:
        tuned = self.tuned(problem)
        assert not isinstance(tuned.reg, str | None)
        ridge = Ridge.empty(problem.actions, tuned.reg, root=True)
        return LinTSState(ridge, problem.actions.tie(key), problem.bound("noise_std", tuned.scale))

    def draw(self, problem: Problem, key: Key) -> Vector:
        return standard_normal(key, (problem.actions.dim,))

    def select(
        self, state: LinTSState, actions: ActionSet, t: Round, noise: Vector
    ) -> tuple[Action, LinTSState]:
        theta = state.ridge.sample(state.scale * noise)
        return actions.argmax(theta, state.tie), state


class EnsembleState(NamedTuple):
    ridge: Ridge
    tie: Tie
    scale: Number
    shifts: Array  # by member, what its prior draw and its noise add to the sum of reward * action
    key: Key  # for the noise of `update`, which a round may call more than once
    seen: Array


class EnsembleSampling(_Posterior):
    r"""Thompson sampling from a few models that are kept (Lu and Van Roy, NeurIPS 2017).

    Each member is the ridge estimate from its own draw of the prior, and from rewards to which it
    adds its own $N(0, v^2)$ noise, once. Each round plays the best action of a random member.

    Args:
        members: How many. It fixes a shape, so each new value recompiles.
        reg: As for `LinTS`, but by default None.
        scale: $v$, as for `LinTS`.
    """

    members: int = eqx.field(static=True)

    def __init__(
        self,
        members: int = 30,
        reg: float | Literal["auto"] | None = None,
        scale: float | None = None,
    ) -> None:
        self.members = as_integer("members", members, 1, _MAX_MEMBERS)
        self.reg, self.scale = _as_reg(reg), as_optional("scale", scale)

    def init(self, problem: Problem, key: Key) -> EnsembleState:
        tuned, actions = self.tuned(problem), problem.actions
        assert not isinstance(tuned.reg, str | None) and tuned.scale is not None
        tie_key, prior_key, noise_key = jax.random.split(key, 3)
        prior = standard_normal(prior_key, (self.members, actions.dim))
        ridge, shifts = Ridge.empty(actions, tuned.reg), tuned.scale * jnp.sqrt(tuned.reg) * prior
        seen = jnp.zeros((), int)
        return EnsembleState(ridge, actions.tie(tie_key), tuned.scale, shifts, noise_key, seen)

    def draw(self, problem: Problem, key: Key) -> Array:
        return (unit_uniform(key) * self.members).astype(int)

    def select(
        self, state: EnsembleState, actions: ActionSet, t: Round, noise: Array
    ) -> tuple[Action, EnsembleState]:
        theta = state.ridge.estimate + state.ridge.inverse @ pick(state.shifts, noise)
        return actions.argmax(theta, state.tie), state

    def update(
        self, state: EnsembleState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> EnsembleState:
        noise = standard_normal(jax.random.fold_in(state.key, state.seen), (self.members,))
        shifts = state.shifts + jnp.outer(state.scale * noise, action.vector)
        state = state._replace(shifts=shifts, seen=state.seen + 1)
        return super().update(state, actions, action, feedback)


class PHEState(NamedTuple):
    ridge: Ridge
    tie: Tie
    noise_std: Number
    basis: Basis
    plays: Array  # by arm


class LinPHE(Greedy):
    r"""Perturbed-history exploration (Kveton, Szepesvari, Ghavamzadeh and Boutilier, UAI 2019).

    It first plays each member of a spanner once. Then, afresh in each round, it adds
    $\lceil a n \rceil$ fair draws of $\pm\sigma$ to the rewards of an arm that was played $n$
    times, and plays the best arm for the ridge estimate. These are the paper's pseudo-rewards of 0
    and 1, centred, so that no constant feature is needed. Beyond 32 of them, their sum is drawn
    from a rounded normal law, whose distribution function is within 0.001 of the binomial one.

    It is meant for bounded rewards: under Gaussian noise one bad draw can lie beyond what they
    undo. Unlike `LinTS` it does not perturb the prior, so that its estimate has a covariance near
    $a \sigma^2 V^{-1} (V - \lambda I) V^{-1}$. It needs fixed actions, few enough to list, and all
    available.

    Args:
        pseudo_rewards: $a$, the number for each real reward.
        reg: The regulariser $\lambda$; by default $\sigma^2 d / S^2$, as for `LinTS(reg=None)` but
            with the $\sigma$ below. One that is large beside the noise hides what the
            pseudo-rewards would explore.
        noise_std: $\sigma$; by default the declared one.
    """

    reg: float | None  # type: ignore[assignment]
    pseudo_rewards: float
    noise_std: float | None

    def __init__(
        self, pseudo_rewards: float = 2.0, reg: float | None = None, noise_std: float | None = None
    ) -> None:
        self.pseudo_rewards = as_number("pseudo_rewards", pseudo_rewards)
        self.reg, self.noise_std = as_optional("reg", reg), as_optional("noise_std", noise_std)

    def conditions(self) -> Conditions:
        yield from positive(pseudo_rewards=self.pseudo_rewards, reg=self.reg)
        yield from nonnegative(noise_std=self.noise_std)

    def tuned(self, problem: Problem) -> Self:
        sigma = problem.bound("noise_std", self.noise_std)
        reg = _matching_prior(problem, sigma)[1] if self.reg is None else self.reg
        return self.replace(reg=reg, noise_std=sigma)

    def init(self, problem: Problem, key: Key) -> PHEState:
        arms = FiniteSet(problem.fixed_actions(self).vertices())
        tuned, actions, plays = self.tuned(problem), problem.actions, jnp.zeros(len(arms), int)
        assert tuned.reg is not None and tuned.noise_std is not None
        ridge = Ridge.empty(actions, tuned.reg)
        return PHEState(ridge, actions.tie(key), tuned.noise_std, exploration_basis(arms), plays)

    def review(self, problem: Problem, state: PHEState) -> Conditions:
        return none_masked(problem.actions)

    def select(
        self, state: PHEState, actions: ActionSet, t: Round, noise: Key
    ) -> tuple[Action, PHEState]:
        # Slightly less, so that a product that is whole on paper is not rounded up.
        counts = jnp.ceil(self.pseudo_rewards * state.plays * (1 - 1e-6))
        shift = state.noise_std * sum_of_signs(noise, counts) @ actions.vertices()
        best = actions.argmax(state.ridge.estimate + state.ridge.inverse @ shift, state.tie)
        assert state.basis.members.index is not None
        opening = actions.vertex(state.basis.members.index[jnp.minimum(t, actions.dim) - 1])
        return opening.if_(t <= state.basis.rank, best), state

    def update(
        self, state: PHEState, actions: ActionSet, action: Action, feedback: Feedback
    ) -> PHEState:
        plays = state.plays + (jnp.arange(len(state.plays)) == row_of(actions, action))
        return super().update(state._replace(plays=plays), actions, action, feedback)
