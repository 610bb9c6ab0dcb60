"""Whether an action may be played: it must be a member of the set, or a mix of members."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.actions.ball import Ball, Ellipsoid
from jaxbandits.actions.budget import BudgetPolytope
from jaxbandits.actions.finite import FiniteSet
from jaxbandits.actions.inequalities import Polytope
from jaxbandits.actions.paths import Paths
from jaxbandits.actions.polytopes import Hypercube, Simplex, TopM
from jaxbandits.core import Action, ActionSet
from jaxbandits.core.annotations import Array, Vector
from jaxbandits.core.arrays import is_traced, pick

# Of each coordinate's own size. A split written to four decimals may sum to more than its budget.
_ROUNDING = 1e-4
_STEPS_AMONG_ARMS, _STEPS_BY_ORACLE = 32, 4


def is_playable(actions: ActionSet, action: Action) -> Array:
    """It is false for an action that holds a NaN."""
    numbers, rest = eqx.partition((actions, jnp.asarray(action.vector, float)), is_traced)
    actions, x = eqx.combine(jax.lax.stop_gradient(numbers), rest)
    if isinstance(actions, FiniteSet):
        return jnp.isfinite(x).all() & _is_among_arms(actions, x, action.index)
    kind = type(actions)  # a subclass may mean another set
    if kind is Ball:
        return x @ x <= 1 + 2 * _ROUNDING
    if isinstance(actions, Ellipsoid) and kind is Ellipsoid:
        return _is_in_ellipsoid(jnp.asarray(actions.axes), x)
    if kind is Hypercube:
        return _between(-1, x, 1)
    if isinstance(actions, TopM) and kind in (TopM, Simplex):
        return _between(0, x, 1) & _sums_to(x, actions.m, actions.m, len(x))
    if isinstance(actions, BudgetPolytope) and kind is BudgetPolytope:
        least = actions.budget if actions.spend_all else -np.inf
        low = np.array(actions.low)
        high = np.minimum(actions.high, low + actions.budget - low.sum())
        size = np.maximum(np.abs(low), np.abs(high))
        return _between(low, x, high) & _sums_to(x, least, actions.budget, size.sum())
    if isinstance(actions, Polytope) and kind is Polytope:
        A, size = np.array(actions.A), jnp.abs(actions.box).max(axis=0)
        return (A @ x <= np.array(actions.b) + _ROUNDING * np.abs(A) @ size).all()
    if isinstance(actions, Paths) and kind is Paths and _allows_every_route(actions):
        return _between(0, x, 1) & _is_unit_flow(actions, x)
    start = actions.argmax(x, None).vector
    size = jnp.maximum(jnp.abs(x), jnp.abs(start))  # the set's box would cost many oracle calls
    size = jnp.maximum(
        size, jnp.maximum(size.max(), jnp.abs(actions.argmin(x, None).vector).max()) / 100
    )
    return jnp.isfinite(x).all() & ~_is_separated(actions, x, start, size, _STEPS_BY_ORACLE)


def _is_among_arms(actions: FiniteSet, x: Vector, index: Array | None) -> Array:
    size = jnp.abs(actions.arms).max(axis=0)
    size = jnp.where(size > 0, size, size.max() / 100)
    if index is None:
        nearest = actions.best(-jnp.square(actions.arms - x[None]).sum(axis=1)).vector
        return ~_is_separated(actions, x, nearest, size, _STEPS_AMONG_ARMS)
    arm = pick(actions.arms, index)
    is_available = True if actions.available is None else jnp.asarray(actions.available)[index]
    return (jnp.abs(x - arm) <= _ROUNDING * size).all() & is_available


def _is_in_ellipsoid(axes: Array, x: Vector) -> Array:
    """It is thickened by more than float32's error in its spectrum, so that it may be flat."""
    reach = jnp.linalg.norm(axes, axis=1)
    reach = jnp.where(reach > 0, reach, reach.max() / 100)
    axes, x = axes / reach[:, None], x / reach
    spectrum, basis = jnp.linalg.eigh(axes @ axes.T)
    squares: Array = jnp.square(x @ basis) / (spectrum + 1e-5 * spectrum[-1])
    return jnp.less_equal(squares.sum(), 1 + 2 * _ROUNDING)


def _between(low: np.ndarray | int, x: Vector, high: np.ndarray | int) -> Array:
    size = np.maximum(np.abs(low), np.abs(high))
    slack = _ROUNDING * np.where(size > 0, size, size.max() / 100)
    return jnp.asarray(((low - slack <= x) & (x <= high + slack)).all())


def _sums_to(x: Vector, least: float, most: float, size: float) -> Array:
    slack = _ROUNDING * size
    return (least - slack <= x.sum()) & (x.sum() <= most + slack)


def _allows_every_route(routes: Paths) -> bool:
    nodes = {node for edge in routes.edges for node in edge}
    return routes.binary and routes.network.directed and routes.network.max_hops >= len(nodes) - 1


def _is_unit_flow(routes: Paths, x: Vector) -> Array:
    """With no cycle, a mix of routes is a flow of 1 from the source to the target."""
    nodes = dict.fromkeys(node for edge in routes.edges for node in edge)
    numbers = {node: i for i, node in enumerate(nodes)}
    tails, heads = np.array([[numbers[node] for node in edge] for edge in routes.edges]).T
    surplus = np.zeros(len(numbers))
    surplus[[numbers[routes.network.source], numbers[routes.network.target]]] = 1, -1
    net = jnp.asarray(surplus).at[heads].add(x).at[tails].add(-x)
    return jnp.abs(net).max() <= 10 * _ROUNDING


def _is_separated(actions: ActionSet, x: Vector, start: Vector, size: Vector, steps: int) -> Array:
    """Gilbert's search for a direction in which x goes farther than any action.

    It never accuses a mix of actions. In so few steps it may miss a point that is just outside.
    Each coordinate is measured in units of its `size`.
    """
    size = jnp.where(size > 0, size, 1)
    x, start = x / size, jnp.asarray(start, float) / size

    def goes_on(search: tuple) -> Array:
        step, near, is_found = search
        is_far = jnp.abs(x - near).max() > _ROUNDING
        return (step < steps) & ~is_found & is_far

    def approach(search: tuple) -> tuple:
        step, near, _ = search
        direction = x - near
        best = actions.argmax(direction / size, None).vector / size
        slack = _ROUNDING * jnp.abs(direction) @ jnp.maximum(jnp.abs(best), 1)
        way = best - near
        share = jnp.clip(direction @ way / jnp.maximum(way @ way, 1e-30), 0, 1)
        return step + 1, near + share * way, direction @ (x - best) > slack

    return jax.lax.while_loop(goes_on, approach, (0, start, jnp.array(False)))[2]
