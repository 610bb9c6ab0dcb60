"""Stochastic instances as functions of a key: random ones, and the lower-bound families."""

import math

import jax.numpy as jnp
from jax import Array

from jaxbandits.actions.ball import Ball
from jaxbandits.actions.polytopes import Hypercube
from jaxbandits.core.annotations import Key
from jaxbandits.core.checks import as_count, as_integer
from jaxbandits.core.draws import on_sphere, unit_uniform
from jaxbandits.environments.contexts import MAX_SIZE
from jaxbandits.environments.stochastic import StochasticLinear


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
    theta = random_signs(key, dim) * noise_std / math.sqrt(as_count("horizon", horizon))
    return StochasticLinear(Hypercube(dim), theta, noise_std)


def ball_instance(key: Key, horizon: int, dim: int = 4) -> StochasticLinear:
    """The hard family on the unit ball: each coordinate of theta is +-sqrt(d / (48 T)), at random.

    On average over it, if d <= 2 T, every learner's regret at T is at least d sqrt(T / 3) / 16
    (Lattimore and Szepesvari, "Bandit Algorithms", section 24.2).
    """
    theta = random_signs(key, dim) * math.sqrt(dim / (48 * as_count("horizon", horizon)))
    return StochasticLinear(Ball(dim), theta)


def random_signs(key: Key, dim: int) -> Array:
    return jnp.where(unit_uniform(key, (as_integer("dim", dim, 1, MAX_SIZE),)) < 0.5, -1.0, 1.0)
