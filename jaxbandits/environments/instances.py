"""Ready-made environments: random ones, hard families, the paper's systems, and routing."""

import itertools
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.actions.ball import Ball
from jaxbandits.actions.finite import FiniteSet, as_action_set
from jaxbandits.actions.paths import Paths, dag_towards
from jaxbandits.actions.polytopes import Hypercube
from jaxbandits.core import ActionSet, Dynamics, FeedbackKind
from jaxbandits.core.annotations import ArrayInput, Key
from jaxbandits.core.arrays import is_traced, namespace
from jaxbandits.core.checks import (
    Condition,
    as_array,
    as_count,
    as_integer,
    as_number,
    expect_shape,
)
from jaxbandits.core.draws import on_sphere, standard_normal, unit_uniform
from jaxbandits.core.labels import labels_of, matched
from jaxbandits.environments.adversarial import Adversarial
from jaxbandits.environments.adversaries import Congestion
from jaxbandits.environments.contexts import MAX_SIZE
from jaxbandits.environments.dynamical import DynamicalLinear
from jaxbandits.environments.stability import decay, spectral_radius
from jaxbandits.environments.stochastic import StochasticLinear

if TYPE_CHECKING:
    import networkx as nx

_MAX_STATES = 256
_PAPER_SYSTEMS: dict[str, dict[str, Any]] = {
    "synthetic": {
        "A": np.diag([0.2, 0.0, 0.1]),
        "B": np.diag([0.45, 0.0, 0.1]),
        "omega": [1.0, 0.0, 0.1],
        "theta": [0.0, 0.5, 0.1],
    },
    "real": {
        "A": np.array([[0.38, 0.33, 0.6], [0.07, 0.76, -0.54], [0.18, 0.34, 0.05]]),
        "B": np.array([[0.14, 0.34, -0.05], [-0.17, 0.03, -0.01], [0.04, -0.09, 0.17]]),
        "omega": [-0.61, -0.04, -0.13],
        "theta": [0.13, 0.41, 0.02],
    },
}


def random_instance(
    key: Key, dim: int = 5, arms: int = 20, noise_std: float = 1.0
) -> StochasticLinear:
    """A stochastic bandit whose arms and theta are uniform on the unit sphere."""
    arms, dim = as_integer("arms", arms, 1, MAX_SIZE), as_integer("dim", dim, 1, MAX_SIZE)
    points = on_sphere(key, (1 + arms, dim))
    return StochasticLinear(points[1:], points[0], noise_std)


def hypercube_instance(
    key: Key, horizon: int, dim: int = 4, noise_std: float = 1.0
) -> StochasticLinear:
    """The hard family on [-1, 1]^d: each coordinate of theta is +-sigma / sqrt(T), at random.

    On average over it, every learner's regret at T is at least e^-2 sigma d sqrt(T) / 8 (Lattimore
    and Szepesvari, "Bandit Algorithms", section 24.1).
    """
    theta = _random_signs(key, dim) * noise_std / math.sqrt(as_count("horizon", horizon))
    return StochasticLinear(Hypercube(dim), theta, noise_std)


def ball_instance(key: Key, horizon: int, dim: int = 4) -> StochasticLinear:
    """The hard family on the unit ball: each coordinate of theta is +-sqrt(d / (48 T)), at random.

    On average over it, if d <= 2 T, every learner's regret at T is at least d sqrt(T / 3) / 16
    (Lattimore and Szepesvari, "Bandit Algorithms", section 24.2).
    """
    theta = _random_signs(key, dim) * math.sqrt(dim / (48 * as_count("horizon", horizon)))
    return StochasticLinear(Ball(dim), theta)


def paper_instance(name: str) -> DynamicalLinear:
    """An instance of Mussi, Metelli and Restelli, "Dynamical Linear Bandits" (ICML 2023).

    `name` is "synthetic", or "real" for the one fitted to advertising data. In both, an action
    splits a budget over three channels as a permutation of (1, 0.5, 0), and the declared state
    bound is the authors', U / (1 - rho). They tell their policy `noise_std=0.01`, a little under
    the true 0.0173 that the instance declares.
    """
    if name not in _PAPER_SYSTEMS:
        raise ValueError(f"name must be one of {tuple(_PAPER_SYSTEMS)}, got {name!r}")
    system = _PAPER_SYSTEMS[name]
    splits = FiniteSet(list(itertools.permutations([1.0, 0.5, 0.0])))
    return DynamicalLinear(
        splits,
        **system,
        noise_std=0.01 * np.sqrt(3),  # the sum of three outputs, each with noise 0.01
        state_noise_std=0.01,
        state_bound=float(splits.max_norm / (1 - spectral_radius(system["A"]))),
    )


def random_system(
    key: Key,
    dim: int = 3,
    states: int = 3,
    radius: float = 0.5,
    arms: int = 10,
    noise_std: float = 0.01,
    phi: float | None = None,
) -> DynamicalLinear:
    """A system whose A is a Gaussian matrix, scaled to the spectral radius `radius`.

    B is Gaussian too, with norm 1. The arms, omega and theta are uniform on their unit spheres, and
    both noises have the standard deviation `noise_std`.

    No one number bounds |A^k| / radius^k for all such A, and `DynLinUCB` must be told one. Give
    it as `phi`, at least 1: an A that exceeds it is then replaced by its symmetric part, rescaled.
    """
    dim, states = as_integer("dim", dim, 1, 10**4), as_integer("states", states, 1, _MAX_STATES)
    keys = jax.random.split(key, 4)
    A, B = standard_normal(keys[0], (states, states)), standard_normal(keys[1], (states, dim))
    points = on_sphere(keys[2], (1 + as_integer("arms", arms, 1, 10**6), dim))
    radius = _as_radius(radius)
    A, mirrored, dynamics = A * radius / spectral_radius(A), A + A.T, None
    if phi is not None:
        own, dynamics = decay(A, B), Dynamics(radius, as_number("phi", phi), 1.0, 1.0)
        fits = (own.phi <= phi) & (own.rho <= radius * (1 + 1e-5))  # but for rounding
        A = jnp.where(fits, A, mirrored * radius / spectral_radius(mirrored))
    return DynamicalLinear(
        points[1:],
        A=A,
        B=B / jnp.linalg.norm(B, 2),
        omega=on_sphere(keys[3], (states,)),
        theta=points[0],
        noise_std=noise_std,
        state_noise_std=noise_std,
        dynamics=dynamics,
    )


def hypercube_system(
    key: Key, horizon: int, dim: int = 4, radius: float = 0.5, noise_std: float = 1.0
) -> DynamicalLinear:
    """The hard family on [-1, 1]^d: each coordinate of h is +-sigma / sqrt((1 - rho) T), at random.

    All reward passes through one state, whose noise is sigma sqrt(1 - rho). Even a learner that saw
    that state would face `hypercube_instance` with noise sigma / sqrt(1 - rho). So on average every
    learner's steady-state regret at T is at least e^-2 sigma d sqrt(T / (1 - rho)) / 8.
    """
    radius = _as_radius(radius)
    h = _random_signs(key, dim) * noise_std / ((1 - radius) * as_count("horizon", horizon)) ** 0.5
    return DynamicalLinear(
        Hypercube(dim),
        A=[[radius]],
        B=(1 - radius) * h[None],
        omega=[1.0],
        theta=np.zeros(dim),
        noise_std=0.0,
        state_noise_std=noise_std * (1 - radius) ** 0.5,
    )


def composite_system(
    actions: ActionSet | ArrayInput, theta: ArrayInput, shares: ArrayInput, noise_std: float = 1.0
) -> DynamicalLinear:
    """Composite rewards: the share `shares[k]` of `<theta, u>` is paid k rounds later.

    A round's reward is the sum of all the shares that fall due in it.
    """
    actions, theta = as_action_set(actions), as_array("theta", theta, ("dim",))
    theta = matched("theta", theta, labels_of(actions))
    shares = as_array("shares", shares, ("rounds",))
    expect_shape("theta", theta, (actions.dim,), "to match the actions")
    states = as_integer("the number of shares after the first", len(shares) - 1, 1, _MAX_STATES)
    return DynamicalLinear(
        actions,
        A=np.eye(states, k=-1),
        B=namespace(theta).outer(np.eye(states)[0], theta),
        omega=shares[1:],
        theta=shares[0] * theta,
        noise_std=noise_std,
        state_noise_std=0.0,
    )


def delayed_system(
    actions: ActionSet | ArrayInput, theta: ArrayInput, delay: int, noise_std: float = 1.0
) -> DynamicalLinear:
    """Delayed rewards: `<theta, u>` is paid `delay` rounds later, without saying for which u."""
    delay = as_integer("delay", delay, 1, _MAX_STATES)
    return composite_system(actions, theta, np.eye(delay + 1)[delay], noise_std)


def routing_instance(
    graph: "nx.Graph",
    source: Hashable,
    target: Hashable,
    weight: str | None = None,
    feedback: FeedbackKind = "full",
    amplitude: float = 1.0,
    period: float = 1000,
    jitter: float = 0.1,
) -> Adversarial:
    """The routes from `source` on which every hop leads closer to `target`, under `Congestion`.

    A link's base delay is its attribute `weight`, or else 1, in units of the shortest route. Only
    links on some route are kept. The last three arguments are those of `Congestion`.
    """
    import networkx as nx

    dag = dag_towards(graph, target, weight)
    Paths(dag, source, target)  # refuses a source that is missing or cut off
    dag.remove_nodes_from(set(dag) - nx.descendants(dag, source) - {source})
    lengths = np.array([edge[weight] if weight else 1.0 for *_, edge in dag.edges(data=True)])
    base = lengths / (nx.shortest_path_length(dag, source, target, weight) or 1)
    costs = Congestion(base, amplitude, period, jitter)
    return Adversarial(Paths(dag, source, target), costs, feedback)


def _random_signs(key: Key, dim: int) -> Array:
    return jnp.where(unit_uniform(key, (as_integer("dim", dim, 1, MAX_SIZE),)) < 0.5, -1.0, 1.0)


def _as_radius(radius: float) -> float:
    radius = as_number("radius", radius)
    if not is_traced(radius):
        Condition(0 <= radius < 1, "radius must lie in [0, 1)", radius).enforce()
    return radius
