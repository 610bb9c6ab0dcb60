"""The two settings of "Weighted Linear Bandits for Non-Stationary Environments" (2019)."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxbandits as jb


def fresh_arms(key):
    """Uniform on the square, and scaled back to the unit ball where they lie outside it."""
    points = jax.random.uniform(key, (50, 2), minval=-1, maxval=1)
    return points / jnp.maximum(jnp.linalg.norm(points, axis=1, keepdims=True), 1)


def abrupt():
    phases = [[1, 0], [-1, 0], [0, 1], [0, -1], [0, -1], [0, -1]]
    return _with(jb.Drift(phases, period=1000, abrupt=True))


def slow():
    angles = np.pi / 2 * np.minimum(np.arange(6000) / 3000, 1)
    return _with(jb.Drift(np.column_stack([np.cos(angles), np.sin(angles)]), period=1))


def _with(theta):
    return jb.StochasticLinear(jb.FreshArms(2, 50, function=fresh_arms), theta, noise_std=1)
