"""The mean rewards that a parameter gives to a set of actions, and the gaps between them."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp

from jaxbandits.actions.ball import Ball, Ellipsoid
from jaxbandits.actions.finite import FiniteSet
from jaxbandits.actions.paths import Paths, count_routes, table_of
from jaxbandits.actions.polytopes import ByVertices, Hypercube, TopM, sorted_positions
from jaxbandits.core import Action, ActionSet
from jaxbandits.core.annotations import Array, Vector
from jaxbandits.core.arrays import pick
from jaxbandits.core.checks import is_built_in, overrides

_MOST_ROUTES = 4096  # listing more would slow the start of a policy that needs only the oracle


class Payoffs(eqx.Module):
    """The mean rewards. Listed arms' are kept in a table, so the best arm's gap is exactly 0."""

    parameter: Array
    table: Array | None
    best: Array
    worst: Array

    @classmethod
    def of(cls, actions: ActionSet, parameter: Array) -> Self:
        parameter = jnp.asarray(parameter)
        if isinstance(actions, FiniteSet):
            table = actions.arms @ parameter
            best = actions.masked(table).max()
            if overrides(actions, FiniteSet, "argmax"):
                best = cls(parameter, table, best, best).mean(actions.argmax(parameter, None))
            return cls(parameter, table, best, -actions.masked(-table).max())
        top, bottom = actions.argmax(parameter, None), actions.argmin(parameter, None)
        return cls(parameter, None, top.vector @ parameter, bottom.vector @ parameter)

    def mean(self, action: Action) -> Array:
        if self.table is None or action.index is None:
            return action.vector @ self.parameter
        return pick(self.table, action.index)

    @property
    def largest_gap(self) -> Array:
        return self.best - self.worst


def least_gap(actions: ActionSet, theta: Vector) -> Array | None:
    """The least positive gap of an extreme point: infinite if all are best, and None if unknown."""
    if not is_built_in(actions):
        return None
    if isinstance(actions, Ball | Ellipsoid):
        return jnp.zeros(())
    if isinstance(actions, Hypercube):
        return least_positive(2 * jnp.abs(theta), 0.0)
    if isinstance(actions, TopM):  # the next best set swaps one item for another
        is_in = sorted_positions(theta, jnp.zeros_like(theta)) < actions.m
        worst_in = jnp.where(is_in, theta, jnp.inf).min()
        best_out = jnp.where(is_in, -jnp.inf, theta).max()
        swaps = jnp.where(is_in, theta - best_out, worst_in - theta)
        return least_positive(swaps, 2 * jnp.abs(theta))
    if not isinstance(actions, FiniteSet | ByVertices):
        return None
    if isinstance(actions, Paths) and count_routes(table_of(actions.network)) > _MOST_ROUTES:
        return None
    try:
        arms = jnp.asarray(actions.vertices())
    except ValueError:  # there are too many to list
        return None
    means = actions.masked(arms @ theta) if isinstance(actions, FiniteSet) else arms @ theta
    sizes = jnp.abs(arms) @ jnp.abs(theta)
    return least_positive(means.max() - means, sizes + sizes[means.argmax()])


def least_positive(gaps: Array, sizes: Array | float) -> Array:
    """The least gap that is more than rounding error, such as that between 0.1 + 0.2 and 0.3.

    `sizes` are the magnitudes of the terms that each gap was computed from.
    """
    is_positive = gaps > 2 * jnp.finfo(gaps.dtype).eps * sizes
    return jnp.where(is_positive, gaps, jnp.inf).min(initial=jnp.inf)


def named_gaps(least: Array | float | None, largest: Array | float) -> dict[str, Array | float]:
    """The gaps as an environment's `truth` names them."""
    return {"max_gap": largest} | ({} if least is None else {"min_gap": least})
