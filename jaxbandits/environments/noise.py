"""The kinds of reward noise. Each has mean 0, and all but Bernoulli's have variance 1."""

import math
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.annotations import Key, Number
from jaxbandits.core.draws import fine_uniform, standard_normal, unit_uniform

NoiseKind = Literal["gaussian", "bounded", "bernoulli", "student"]
NOISE_KINDS = ("gaussian", "bounded", "bernoulli", "student")
ROUNDING = 1e-6  # the tolerance for rounding error when a value is checked against its range


def draw_noise(kind: NoiseKind, dof: Number, key: Key) -> Array:
    if kind == "gaussian":
        return standard_normal(key)
    if kind == "bounded":
        return math.sqrt(3) * (2 * unit_uniform(key) - 1)
    if kind == "bernoulli":
        return fine_uniform(key)
    # Bailey's polar form of Student's t, which needs no rejection loop.
    radius_key, angle_key = jax.random.split(key)
    radius = jnp.sqrt((dof - 2) * jnp.expm1(-2 / dof * jnp.log1p(-fine_uniform(radius_key))))
    return radius * jnp.cos(2 * jnp.pi * unit_uniform(angle_key))


def noisy(kind: NoiseKind, mean: Array, noise_std: Number, noise: Array) -> Array:
    if kind != "bernoulli":
        return mean + noise_std * noise
    return jnp.where((mean >= -ROUNDING) & (mean <= 1 + ROUNDING), noise < mean, jnp.nan)
