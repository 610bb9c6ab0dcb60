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


def sum_of_signs(key: Key, counts: Array) -> Array:
    """For each count, the sum of that many fair signs: exact up to 32, and then nearly normal."""
    bits_key, normal_key = jax.random.split(key)
    bits = jax.random.bits(bits_key, counts.shape, jnp.uint32)
    unused = (32 - jnp.clip(counts, 1, 32)).astype(jnp.uint32)
    few = jax.lax.population_count(bits >> unused).astype(float)
    many = jnp.round((counts + jnp.sqrt(counts) * standard_normal(normal_key, counts.shape)) / 2)
    return 2 * jnp.clip(jnp.where(counts <= 32, few, many), 0, counts) - counts


def key_shape() -> jax.ShapeDtypeStruct:
    """For tracing. A real key would be placed on a GPU, whose memory JAX would then claim."""
    return jax.eval_shape(jax.random.key, 0)
