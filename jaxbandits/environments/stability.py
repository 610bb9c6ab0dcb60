"""Bounds on how fast the powers of a stable matrix decay."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.arrays import is_traced

_POWERS = 512
_SQUARINGS = 64
_SETTLED = 1.001  # a ratio that grows by less than this factor counts as bounded


def spectral_radius(matrix: Array) -> Array:
    """JAX cannot lower `eig` for a TPU, so a traced matrix is squared repeatedly instead."""
    if is_traced(matrix):
        return _radius_by_squaring(matrix)
    if isinstance(matrix, np.ndarray):
        return np.abs(np.linalg.eigvals(matrix)).max()
    from scipy.linalg import eigvals  # unlike NumPy's, it computes in the matrix's precision

    return jnp.abs(eigvals(matrix)).max()


def _radius_by_squaring(matrix: Array) -> Array:
    """Gelfand's formula: the limit of |A^k|^(1 / k), taken at k = 2^64."""

    def normalised(power: Array) -> tuple[Array, Array]:
        size = jnp.abs(power).max()
        return power / jnp.where(size > 0, size, 1), size

    def square(power: Array, _: None) -> tuple[Array, Array]:
        return normalised(power @ power)

    unit, size = normalised(matrix)
    sizes = jax.lax.scan(square, unit, length=_SQUARINGS)[1]
    logs = jnp.log(jnp.where(sizes > 0, sizes, 1)) * 0.5 ** np.arange(1, _SQUARINGS + 1)
    radius = jnp.where((sizes > 0).all(), size * jnp.exp(logs[::-1].sum()), 0)
    # The length of an epoch jumps at radii such as 1/2, so a radius that can be read off is exact.
    is_triangular = (jnp.tril(matrix, -1) == 0).all() | (jnp.triu(matrix, 1) == 0).all()
    return jnp.where(is_triangular, jnp.abs(jnp.diagonal(matrix)).max(), radius)


class Decay(NamedTuple):
    """|A^k| <= phi * rho^k for every k, and the sum of |A^k B| over k is at most `reach`."""

    rho: Array
    phi: Array
    reach: Array


@jax.jit
def decay(A: Array, B: Array) -> Decay:
    """The spectral radius and sup |A^k| / rho^k, as read from the first 512 powers.

    Where that ratio is still growing, as it does for ever with a Jordan block or a nilpotent A,
    the radius is raised, to about where phi / (1 - rho)^2 is least. Norms are submultiplicative, so
    if the last ratio is then at most 1, no later one exceeds those seen. If not, a looser phi
    covers them all.
    """
    A, B = jax.lax.stop_gradient((A, B))
    radius, steps = spectral_radius(A), jnp.arange(_POWERS + 1)
    unit = jnp.where(radius > 0, radius, 1)  # logs near zero keep their digits in float32
    log_norms, log_input_norms = _log_norms_of_powers(A / unit, B)

    def log_ratios(rho: Array) -> Array:
        ratios = log_norms - jax.scipy.special.xlogy(steps, rho / unit)
        return jnp.where(jnp.isneginf(log_norms), -jnp.inf, ratios)

    early, late = (half.max() for half in jnp.array_split(log_ratios(radius), 2))
    # A computed radius of a nilpotent matrix is rounding noise, which shows as a huge ratio.
    bounded = (late <= early + jnp.log(_SETTLED)) & (early < -jnp.log(jnp.finfo(A.dtype).eps) / 2)
    raised = 1 - (1 - radius) * 0.75 ** jnp.arange(1, 21)
    ratios = jax.vmap(log_ratios)(raised)
    costs = jnp.where(ratios[:, -1] <= 0, ratios.max(axis=1) - 2 * jnp.log1p(-raised), jnp.inf)
    rho = jnp.where(bounded, radius, raised[costs.argmin()])
    seen_all = bounded | (log_ratios(rho)[-1] <= 0)
    phi = jnp.where(seen_all, jnp.exp(log_ratios(rho).max()), _bound_on_all_powers(A / rho))
    tail = phi * jnp.linalg.norm(B, 2) * rho ** (_POWERS + 1) / (1 - rho)
    return Decay(rho, phi, jnp.exp(log_input_norms + steps * jnp.log(unit)).sum() + tail)


def _log_norms_of_powers(A: Array, B: Array) -> tuple[Array, Array]:
    """log |A^k| and log |A^k B| from k = 0. Each power is rescaled, so that none underflows."""

    def multiply(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple]:
        unit, log_norm = carry
        log_input_norm = log_norm + jnp.log(jnp.linalg.norm(unit @ B, 2))
        following = unit @ A
        growth = jnp.linalg.norm(following, 2)
        carry = following / jnp.where(growth > 0, growth, 1), log_norm + jnp.log(growth)
        return carry, (log_norm, log_input_norm)

    start = jnp.eye(len(A), dtype=A.dtype), jnp.zeros((), A.dtype)
    return jax.lax.scan(multiply, start, length=_POWERS + 1)[1]


def _bound_on_all_powers(M: Array) -> Array:
    """The root of the sum of squares of all M^k, which no |M^k| exceeds."""

    def double(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        total, power = carry
        return total + power.T @ total @ power, power @ power

    total, _ = jax.lax.fori_loop(0, 64, double, (jnp.eye(len(M), dtype=M.dtype), M))
    return jnp.sqrt(jnp.trace(total))
