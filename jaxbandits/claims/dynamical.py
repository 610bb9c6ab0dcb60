"""The claims of "Dynamical Linear Bandits"."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxbandits as jb
from jaxbandits import Result, Verdict
from jaxbandits.claims.claim import (
    Evidence,
    Search,
    Trial,
    at_horizons,
    by_theorem,
    claim,
    in_order,
    search_in,
    settled,
    tested,
)
from jaxbandits.environments.dynamical import DynamicalState

_STEADY = "steady_state_regret"


def _one_round_late(trial: Trial) -> Result:
    """No noise and no memory, but the first arm pays a round after it is played."""
    env = jb.DynamicalLinear(
        np.eye(2), A=[[0]], B=[[1, 0]], omega=[1], theta=[0, 0.5], noise_std=0, state_noise_std=0
    )
    policies = jb.grid(functools.partial(jb.DynLinUCB, reg=1, delta=0.05), extra_hold=[0, 1])
    horizons = [10**4, 10**5, 10**6]
    return trial.simulate(env, policies, horizons, 16, record=50, trace="distance", jump=False)


def _regret_difference(trial: Trial, env: jb.DynamicalLinear, gain: np.ndarray) -> Verdict:
    """R_T - R_off under random play, against omega' G (x_(T+1) - sum eps) - sum eta."""
    rng, shape = trial.rng(), (trial.runs(64), 100)
    arms, noise = rng.integers(6, size=shape), rng.normal(size=(*shape, 4))

    def play(state: DynamicalState, inputs: tuple) -> tuple:
        state, _ = env.step(state, env.actions.vertex(inputs[0]), jnp.ones((), int), inputs[1])
        return state, (env.regret(state) - env.metrics(state)[_STEADY], state.x)

    run = functools.partial(jax.lax.scan, play, env.init(jax.random.key(0)))
    difference, states = jax.device_get(jax.vmap(run)((arms, noise))[1])
    totals = noise.cumsum(axis=1)
    held_back = (states - env.state_noise_std * totals[..., 1:]) @ (env.omega @ gain)
    return tested(difference, held_back - env.noise_std * totals[..., 0], "always", "equal")


def _over_systems(**options: object) -> Search:
    def system(A: Array, B: Array, omega: Array, theta: Array, noise: Array) -> jb.DynamicalLinear:
        stds = {"noise_std": noise, "state_noise_std": noise, "dynamics": declared}
        return jb.DynamicalLinear(np.eye(2), A=A, B=B, omega=omega, theta=theta, **stds)  # type: ignore[arg-type]

    declared = jb.Dynamics(rho=0.5, phi=1.5, omega_bound=1.0, input_bound=1.0)
    matrix, vector = jb.Range(-1, 1, (2, 2)), jb.Range(-1, 1, (2,))
    over = {
        "A": jb.Range(-0.5, 0.5, (2, 2)),
        "B": matrix,
        "omega": vector,
        "theta": vector,
        "noise": jb.Range(0, 0.5),
    }
    words = "systems of two states and two arms, with |A^k| <= 1.5 / 2^k and |omega|, |B| <= 1"
    return search_in(words, system, jb.DynLinUCB(extra_hold=1), over=over, horizon=5000, **options)


@claim("optimal-action", "Paper, the optimal policy")
def optimal_action(trial: Trial) -> Evidence:
    """The constant action that maximises <h, u> earns J* a round in the long run, with
    h = theta + B' (I - A)^-T omega. No policy does better: its regret differs from the sum of its
    steady-state gaps only by noise and by what the last state holds back."""
    env = jb.paper_instance("real")
    arms, gain = np.asarray(env.actions.vertices()), np.linalg.inv(np.eye(3) - env.A)
    constants = jb.grid(lambda split: jb.Constant(split), split=list(arms))
    rewards = trial.simulate(env, constants, 100, 1024, record=[50, 75], trace="reward")

    def earns(chosen_by: jax.Array, promised_by: jax.Array) -> Verdict:
        earned, promise = rewards.sel(split=(arms @ chosen_by).argmax()), (arms @ promised_by).max()
        # Under a constant action a reward is exactly Gaussian, so Student's test is exact.
        how = {"side": "equal", "variable": "reward", "tails": "light"}
        return settled(earned, lambda t: promise, "expectation", **how)

    untransposed = env.theta + env.B @ gain @ env.omega
    return Evidence(
        {
            "the best action, on the advertising instance": earns(env.h, env.h),
            "the difference of the two regrets": _regret_difference(trial, env, gain),
        },
        {
            "the action that maximises <theta, u>": earns(env.theta, env.h),
            "h without its transposes": earns(untransposed, untransposed),
            "the difference, with (I - A)^-1 transposed": _regret_difference(trial, env, gain.T),
        },
    )


@claim("dynamical-floor", "Paper, the lower bound")
def dynamical_floor(trial: Trial) -> Evidence:
    """Every policy has a system on which its regret is of order d sqrt(T / (1 - rho)). On average
    over the hypercube family it is at least e^-2 sigma d sqrt(T / (1 - rho)) / 8."""
    horizons, radii = [2**8, 2**10, 2**12], [0.5, 0.75, 0.875]
    family = jb.grid(jb.hypercube_system, radius=radii)
    result = trial.simulate(family, jb.DynLinUCB(extra_hold=1), horizons, 64, record=1, jump=False)
    by_horizon, by_radius = result.sel(radius=0.5), result.sel(horizon=horizons[-1])
    floor = at_horizons(
        by_horizon, lambda T: np.exp(-2) / 8 * 4 * (2 * T) ** 0.5, "lower", variable=_STEADY
    )
    at_least_root = functools.partial(in_order, order=np.sqrt, side="lower", variable=_STEADY)
    by_memory = at_least_root(by_radius, over="radius", size=lambda radius: 1 / (1 - radius))
    told = trial.simulate(jb.hypercube_system, jb.BestFixed(), horizons[0], 64, record=1)
    return Evidence(
        {
            "DynLin-UCB: the bound, against T": floor,
            "the exponent of T": at_least_root(by_horizon),
            "the exponent of 1 / (1 - rho)": by_memory,
        },
        {"a policy that is told h": by_theorem(told, _STEADY)},
        "size",
    )


@claim(
    "dynamical-radius", "Paper, the radius; with extra_hold=1", _over_systems(variable="distance")
)
def dynamical_radius(trial: Trial) -> Evidence:
    """At the end of every epoch, |estimate - h| in the norm of V is at most beta_t: with
    probability 1 - delta, and without noise always. It needs one more round than is published."""
    distance = trial.shared(_one_round_late)["distance"].sel(horizon=10**6)
    published, longer = (tested(distance.sel(extra_hold=x), 1, "always") for x in (0, 1))
    return Evidence({"a reward that comes a round late": longer}, {"the published hold": published})


@claim(
    "dynlinucb-regret",
    "Paper, the upper bound; with extra_hold=1",
    _over_systems(variable="steady_state_regret"),
)
def dynlinucb_regret(trial: Trial) -> Evidence:
    """DynLin-UCB's mean regret is of order sqrt(T) log(T)^2 in T. With constants, its steady-state
    regret is at most max(gap, 2 beta_T) sqrt(2 d T L log(1 + M U^2 / (d lambda))) with probability
    1 - delta, for M epochs of at most L rounds."""
    late, names = trial.shared(_one_round_late), ["synthetic", "real"]
    instances = jb.grid(jb.paper_instance, name=names)
    papers = trial.simulate(instances, jb.DynLinUCB(extra_hold=1), 10**6, 16, record=50)

    def verdicts(extra_hold: int, name: str) -> dict[str, Verdict]:
        own = late.sel(extra_hold=extra_hold)
        return {
            f"{name}: the bound": by_theorem(own.sel(horizon=10**6), _STEADY),
            f"{name}: the exponent": in_order(own, lambda T: T**0.5 * np.log(T) ** 2),
        }

    tests = verdicts(1, "a reward that comes a round late")
    tests |= {f"the paper's {x} instance": by_theorem(papers.sel(name=x)) for x in names}
    return Evidence(tests, verdicts(0, "the published hold"))
