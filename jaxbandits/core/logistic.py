"""The logistic link m(z) = 1 / (1 + exp(-z)), its loss, and Newton's method for that loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxbandits.core.annotations import Array, Number

_MOST_STEPS = 1000  # a warm start takes two or three, unless rewards lie far outside [0, 1]


def chance(score: Number) -> Array:
    return jax.nn.sigmoid(score)


def slope(score: Number) -> Array:
    """m', which is also the variance of the reward."""
    return chance(score) * chance(-score)


def kappa(largest_score: Number) -> Array:
    """1 / m' at its flattest."""
    return 2 + 2 * jnp.cosh(largest_score)


def loss(score: Array, reward: Number) -> Array:
    return jax.nn.softplus(score) - reward * score


def loss_slope(score: Array, wins: Number, losses: Number) -> Array:
    """The derivative of the loss of so many ones and zeros, in a form that does not cancel."""
    return losses * chance(score) - wins * chance(-score)


def minimised(newton_step: Callable[[Array], tuple[Array, Array]], start: Array) -> Array:
    """The minimum of logistic losses plus a quadratic, or NaN if it is not reached.

    `newton_step` gives the step from a point, and the most that it moves any score. A move of s
    changes m' by at most the factor e^s. So a whole step descends if s <= 1, and any other does
    when it is cut to log(1 + s), as in Sun and Tran-Dinh, "Generalized Self-Concordant Functions".
    """
    tolerance = jnp.finfo(start.dtype).eps ** (1 / 3)  # the error left is about its square

    def descend(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        point, _, count = carry
        step, move = newton_step(point)
        share = jnp.where(move <= 1, 1, jnp.log1p(move) / jnp.maximum(move, 1))
        return point + share * step, move, count + 1

    def is_moving(carry: tuple[Array, Array, Array]) -> Array:
        return (carry[1] > tolerance) & (carry[2] < _MOST_STEPS)

    first = start, jnp.ones((), start.dtype), jnp.zeros((), int)
    point, move, _ = jax.lax.while_loop(is_moving, descend, first)
    return jnp.where(move <= tolerance, point, jnp.nan)
