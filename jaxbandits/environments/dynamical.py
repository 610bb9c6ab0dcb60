"""The dynamical linear bandit of Mussi, Metelli and Restelli (ICML 2023)."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.actions.finite import as_action_set
from jaxbandits.core import Action, ActionSet, Dynamics, Environment, Feedback, Problem, checks
from jaxbandits.core.annotations import ArrayInput, Count, Key, Round
from jaxbandits.core.arrays import Sum, namespace
from jaxbandits.core.checks import Condition
from jaxbandits.core.draws import standard_normal
from jaxbandits.core.labels import labels_of, matched, set_axes
from jaxbandits.environments.gaps import Payoffs, least_gap, named_gaps
from jaxbandits.environments.stability import decay, spectral_radius

# The computed radius of a rotation or of a stochastic matrix can fall just short of 1.
_STABILITY_MARGIN = 1e-12
_ROUNDING = 1e-4  # of a bound on the powers of A, in float32


class _Transition(NamedTuple):
    """Over some rounds, z = (reward so far, state) becomes `of_z` z + `of_u` u + noise."""

    of_z: Array
    of_u: Array
    covariance: Array

    def then(self, later: "_Transition") -> "_Transition":
        covariance = later.of_z @ self.covariance @ later.of_z.T + later.covariance
        return _Transition(later.of_z @ self.of_z, later.of_z @ self.of_u + later.of_u, covariance)


class HoldLaw(NamedTuple):
    """The exact distribution of the total reward and the last state, when one action is held.

    Its matrices map the first state, the action and standard normals to (reward, state).
    """

    rounds: Array
    of_state: Array
    of_action: Array
    of_noise: Array

    @classmethod
    def none(cls, states: int, dim: int) -> "HoldLaw":
        """A hold of zero rounds."""
        rows = states + 1
        zeros = jnp.zeros((rows, dim)), jnp.zeros((rows, rows))
        return cls(jnp.zeros((), int), jnp.eye(rows, states, -1), *zeros)

    @classmethod
    def of(cls, of_state: Array, of_action: Array, noise_stds: Array, rounds: Array) -> "HoldLaw":
        """Compose one round's transition with itself `rounds` times, by repeated squaring."""
        eye, rounds = jnp.eye(len(of_state)), jnp.asarray(rounds, int)
        one = _Transition(jnp.hstack([eye[:, :1], of_state]), of_action, jnp.diag(noise_stds**2))

        def double(loop: tuple) -> tuple:
            left, total, power = loop
            longer = total.then(power)
            total = jax.tree.map(lambda x, y: jnp.where(left % 2 == 1, x, y), longer, total)
            return left // 2, total, power.then(power)

        start = rounds, _Transition(eye, 0 * of_action, 0 * eye), one
        _, total, _ = jax.lax.while_loop(lambda loop: loop[0] > 0, double, start)
        return cls(rounds, total.of_z[:, 1:], total.of_u, _square_root(total.covariance))

    def outcome(self, state: Array, action: Array, noise: Array | None) -> tuple[Array, Array]:
        """The summed reward and the final state, or their means if `noise` is None."""
        joint = self.of_state @ state + self.of_action @ action
        joint = joint if noise is None else joint + self.of_noise @ noise
        return joint[0], joint[1:]


def _square_root(covariance: Array) -> Array:
    """A square root that allows a singular covariance and does not depend on eigenvector signs."""
    stds = jnp.sqrt(jnp.diag(covariance))
    units = jnp.where(stds > 0, stds, 1)
    spectrum, basis = jnp.linalg.eigh(covariance / jnp.outer(units, units))
    return stds[:, None] * (basis @ (jnp.sqrt(jnp.maximum(spectrum, 0))[:, None] * basis.T))


class DynamicalState(NamedTuple):
    x: Array
    steady_payoffs: Payoffs
    regret: Sum
    steady_state_regret: Sum
    law: HoldLaw  # cached from the last jump, since the next nearly always has the same length


class DynamicalLinear(Environment):
    r"""Actions move a hidden state, so their effects outlast the round.

    From $x_1 = 0$, with independent Gaussian noises and bandit feedback,

    $$y_t = \langle \omega, x_t \rangle + \langle \theta, u_t \rangle + \eta_t, \qquad
    x_{t+1} = A x_t + B u_t + \epsilon_t.$$

    Holding $u$ for ever earns $\langle h, u \rangle$ a round, and $J^*$ is the best such value.
    The regret is the sum of $J^* - y_t$. Results also hold "steady_state_regret", the sum of
    $J^* - \langle h, u_t \rangle$, which is what the paper plots.

    Args:
        actions: An action set, or an array of shape (arms, dim).
        A: Shape (states, states), with a spectral radius below 1.
        B: Shape (states, dim).
        omega: Shape (states,).
        theta: Shape (dim,).
        noise_std: The standard deviation of $\eta$.
        state_noise_std: That of each coordinate of $\epsilon$.
        theta_bound: The bound on the norm of `theta` that learners are told; by default the norm.
        noise_bound: The noise level that learners are told; by default the larger of the two.
        state_bound: The bound on the norm of the state that learners are told; by default
            $\Phi \|B\| U / (1 - \rho)$, which covers any play without noise.
        dynamics: The bounds on the system that learners are told; by default its own. They must
            cover those of `decay`, `omega` and `B`. A `state_bound` of 0 in it means the default.

    Examples:
        >>> import jaxbandits as jb
        >>> system = dict(A=[[0.5]], B=[[1, 0]], omega=[1], theta=[0, 1])
        >>> env = jb.DynamicalLinear([[1, 0], [0, 1]], **system, noise_std=0.1, state_noise_std=0.1)
        >>> env.h  # the first action pays nothing at once, but more in the long run
        array([2., 1.])
    """

    actions: ActionSet
    A: Array
    B: Array
    omega: Array
    theta: Array
    noise_std: float
    state_noise_std: float
    theta_bound: float | None
    noise_bound: float | None
    state_bound: float | None
    dynamics: Dynamics | None

    def __init__(
        self,
        actions: ActionSet | ArrayInput,
        *,
        A: ArrayInput,
        B: ArrayInput,
        omega: ArrayInput,
        theta: ArrayInput,
        noise_std: float,
        state_noise_std: float,
        theta_bound: float | None = None,
        noise_bound: float | None = None,
        state_bound: float | None = None,
        dynamics: Dynamics | None = None,
    ) -> None:
        self.actions = as_action_set(actions)
        self.A = checks.as_array("A", A, ("states", "states"))
        self.B = checks.as_array("B", B, ("states", "dim"))
        self.omega = checks.as_array("omega", omega, ("states",))
        self.theta = checks.as_array("theta", theta, ("dim",))
        self.noise_std = checks.as_number("noise_std", noise_std)
        self.state_noise_std = checks.as_number("state_noise_std", state_noise_std)
        self.theta_bound = checks.as_optional("theta_bound", theta_bound)
        self.noise_bound = checks.as_optional("noise_bound", noise_bound)
        self.state_bound = checks.as_optional("state_bound", state_bound)
        if not isinstance(dynamics, Dynamics | None):
            raise TypeError(f"dynamics must be a Dynamics, got {dynamics!r:.60}")
        self.dynamics = dynamics
        states, dim = len(self.A), self.actions.dim
        checks.expect_shape("A", self.A, (states, states), "to be square")
        checks.expect_shape("B", self.B, (states, dim), "to match A and the actions")
        checks.expect_shape("omega", self.omega, (states,), "to match A")
        checks.expect_shape("theta", self.theta, (dim,), "to match the actions")
        channels = labels_of(self.actions, self.theta, self.B)
        hidden = labels_of(self.A, self.omega, self.B, axis=0)
        self.A, self.omega = matched("A", self.A, hidden), matched("omega", self.omega, hidden)
        self.B = matched("B", matched("B", self.B, channels), hidden, axis=0)
        self.theta = matched("theta", self.theta, channels)
        set_axes(self, channels)

    def conditions(self) -> Iterator[Condition]:
        yield from checks.finite(A=self.A, B=self.B, omega=self.omega, theta=self.theta)
        yield from checks.nonnegative(
            noise_std=self.noise_std,
            state_noise_std=self.state_noise_std,
            theta_bound=self.theta_bound,
            noise_bound=self.noise_bound,
            state_bound=self.state_bound,
        )
        radius = spectral_radius(self.A)
        stable = radius < 1 - _STABILITY_MARGIN
        yield Condition(stable, "A must have a spectral radius below 1", radius)
        if self.dynamics:  # theorems and ranges take these for true
            yield Condition(self.dynamics.rho < 1, "dynamics.rho must be below 1")
            for name, own in self._own_dynamics().items():
                covers = getattr(self.dynamics, name) >= own * (1 - _ROUNDING)
                yield Condition(covers, f"dynamics.{name} must be at least the system's", own)

    @property
    def h(self) -> Array:
        r"""The long-run reward parameter, $\theta + B^\top (I - A)^{-\top} \omega$."""
        xp = namespace(self.A, self.B, self.omega, self.theta)
        return self.theta + self.B.T @ xp.linalg.solve(xp.eye(len(self.A)) - self.A.T, self.omega)

    @property
    def best_action(self) -> Array:
        """The constant action that earns most in the long run."""
        return self.actions.argmax(self.h).vector

    @property
    def best_value(self) -> Array:
        """$J^*$, what `best_action` earns a round."""
        return self.best_action @ self.h

    @property
    def spectral_radius(self) -> Array:
        """The largest modulus of an eigenvalue of A."""
        return spectral_radius(self.A)

    def decay(self) -> tuple[float, float]:
        r"""The pair $(\rho, \Phi)$ that is declared by default, with $\|A^k\| \le \Phi \rho^k$.

        $\rho$ is the spectral radius, unless no $\Phi$ exists for that, as with a Jordan block or a
        nilpotent `A`. It is then a larger radius.
        """
        with jax.enable_x64(True):
            rho, phi, _ = decay(self.A.copy(), self.B.copy())
            return float(rho), float(phi)

    def markov_parameters(self, rounds: int) -> Array:
        r"""Row $k$ weighs the action of $k$ rounds ago: $\theta$, then $\omega^\top A^{k-1} B$."""
        rows, seen = [self.theta], self.omega
        for _ in range(checks.as_integer("rounds", rounds, 1, 10**6) - 1):
            rows.append(seen @ self.B)
            seen = seen @ self.A
        return namespace(*rows).stack(rows)

    def impulse_response(self, action: ArrayInput, rounds: int) -> Array:
        """The mean rewards that follow from playing `action` once, from its own round on."""
        action = matched("action", checks.as_array("action", action, ("dim",)), labels_of(self))
        checks.expect_shape("action", action, (self.actions.dim,), "to match the actions")
        return self.markov_parameters(rounds) @ action

    def parameter(self, state: DynamicalState, t: Round) -> Array:
        return state.steady_payoffs.parameter

    def hindsight(self, horizon: Count) -> Array:
        return self.h

    def truth(self, horizon: Count) -> dict[str, ArrayLike]:
        return {
            "theta_norm": jnp.linalg.norm(self.theta),
            "noise_std": jnp.maximum(self.noise_std, self.state_noise_std),
            "max_norm": self.actions.max_norm,
            **named_gaps(
                least_gap(self.actions, self.h), Payoffs.of(self.actions, self.h).largest_gap
            ),
            "state_reach": decay(self.A, self.B).reach * self.actions.max_norm,
        }

    def problem(self, horizon: Count) -> Problem:
        truth = self.truth(horizon)
        system = self.dynamics or Dynamics(**self._own_dynamics())
        state_bound = system.phi * system.input_bound * self.actions.max_norm / (1 - system.rho)
        state_bound = jnp.where(system.state_bound > 0, system.state_bound, state_bound)
        return Problem(
            self.actions,
            horizon,
            noise_std=truth["noise_std"] if self.noise_bound is None else self.noise_bound,
            theta_bound=truth["theta_norm"] if self.theta_bound is None else self.theta_bound,
            dynamics=system.replace(
                state_bound=state_bound if self.state_bound is None else self.state_bound
            ),
        )

    def init(self, key: Key) -> DynamicalState:
        x, payoffs = jnp.zeros(len(self.A)), Payoffs.of(self.actions, self.h)
        return DynamicalState(x, payoffs, Sum.zeros(), Sum.zeros(), HoldLaw.none(*self.B.shape))

    def draw(self, key: Key) -> Array:
        """Standard normals: the reward's, and then one for each coordinate of the state."""
        return standard_normal(key, (1 + len(self.A),))

    def step(
        self, state: DynamicalState, action: Action, t: Round, noise: Array
    ) -> tuple[DynamicalState, Feedback]:
        x, u = state.x, action.vector
        reward = self.omega @ x + self.theta @ u + self.noise_std * noise[0]
        x = self.A @ x + self.B @ u + self.state_noise_std * noise[1:]
        return _with_regret(state._replace(x=x), action, 1, reward), Feedback(reward)

    def draw_jump(self, key: Key) -> Array:
        return self.draw(key)

    def jump(
        self, state: DynamicalState, action: Action, t: Round, rounds: Array, noise: Array | None
    ) -> tuple[DynamicalState, Array]:
        law = jax.lax.cond(state.law.rounds != rounds, lambda: self._law(rounds), lambda: state.law)
        reward, x = law.outcome(state.x, action.vector, noise)
        return _with_regret(state._replace(x=x, law=law), action, rounds, reward), reward

    def regret(self, state: DynamicalState) -> Array:
        return state.regret.value

    def metrics(self, state: DynamicalState) -> dict[str, Array]:
        return {"steady_state_regret": state.steady_state_regret.value}

    def _own_dynamics(self) -> dict[str, Array]:
        rho, phi, _ = decay(self.A, self.B)
        norms = jnp.linalg.norm(self.omega), jnp.linalg.norm(self.B, 2)
        return {"rho": rho, "phi": phi, "omega_bound": norms[0], "input_bound": norms[1]}

    def _law(self, rounds: Array) -> HoldLaw:
        noise = jnp.append(self.noise_std, jnp.full(len(self.A), self.state_noise_std))
        of_state, of_action = jnp.vstack([self.omega, self.A]), jnp.vstack([self.theta, self.B])
        return HoldLaw.of(of_state, of_action, noise, rounds)


def _with_regret(
    state: DynamicalState, action: Action, rounds: Count, reward: Array
) -> DynamicalState:
    best, mean = state.steady_payoffs.best, state.steady_payoffs.mean(action)
    return state._replace(
        regret=state.regret.plus(rounds * best - reward),
        steady_state_regret=state.steady_state_regret.plus(rounds * (best - mean)),
    )
