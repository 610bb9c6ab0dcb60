"""Random draws. They are made in float32 and cast, so both precisions meet the same noise."""

import jax
import jax.numpy as jnp

from jaxbandits.core.annotations import Array, Key


def standard_normal(key: Key, shape: tuple[int, ...] = ()) -> Array:
    return jax.random.normal(key, shape, jnp.float32).astype(float)


def on_sphere(key: Key, shape: tuple[int, ...]) -> Array:
    points = standard_normal(key, shape)
    return points / jnp.linalg.norm(points, axis=-1, keepdims=True)


def fine_uniform(key: Key) -> Array:
    """A uniform with 46 bits in float64, for events too rare for `unit_uniform` to resolve."""
    coarse, fine = unit_uniform(key, (2,))
    return jnp.minimum(coarse + fine * 2.0**-23, 1 - jnp.finfo(coarse.dtype).eps)


def unit_uniform(key: Key, shape: tuple[int, ...] = ()) -> Array:
    return jax.random.uniform(key, shape, jnp.float32).astype(float)
