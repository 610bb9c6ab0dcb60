"""Small array functions that several algorithms share."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.annotations import Array, Number, Rows

_BATCH = 64
Tree = TypeVar("Tree")


def is_traced(*values: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def namespace(*values: object) -> ModuleType:
    """NumPy, which keeps float64 whatever JAX's settings, unless a value belongs to JAX."""
    for value in values:  # it is slow to learn that a value is no `jax.Array`
        if not isinstance(value, (float, np.ndarray)) and isinstance(value, jax.Array):
            return jnp
    return np


def map_in_batches(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function` of each row. Batches limit memory, and are padded alike to trace just once."""
    batches = -(-len(rows) // _BATCH)
    size = -(-len(rows) // batches)
    places = jnp.minimum(jnp.arange(batches * size), len(rows) - 1).reshape(batches, size)
    results = jax.lax.map(lambda batch: jax.vmap(function)(rows[batch]), places)
    return jax.lax.collapse(results, 0, 2)[: len(rows)]


def symmetric_inverse(matrix: Array) -> Array:
    """The inverse of a positive definite matrix, by Gauss-Jordan elimination (sweeping)."""

    def sweep(i: Array, matrix: Array) -> Array:
        is_pivot = jnp.arange(len(matrix)) == i
        column = jnp.where(is_pivot, -1, matrix[i])
        rest = jnp.where(is_pivot[:, None] | is_pivot[None], 0, matrix)
        return rest - jnp.outer(column * (1 / matrix[i, i]), column)

    return -jax.lax.fori_loop(0, len(matrix), sweep, jnp.asarray(matrix))


def tree_where(condition: Array, chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), chosen, otherwise)


def seldom(condition: Array, change: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """`change(tree)` if `condition` holds, and else `tree`, for a change that is rare and costly.

    Under `vmap` a `cond` would make the change in every round. A loop waits until a run needs it.
    """
    return jax.lax.while_loop(lambda x: x[0], lambda x: (~x[0], change(x[1])), (condition, tree))[1]


def pick(table: Rows, index: Array) -> Array:
    """`table[index]`, or NaN for an index out of range, which `simulate` then reports."""
    rows = jnp.asarray(table).at[index]
    return rows.get(mode="fill", fill_value=np.nan, wrap_negative_indices=False)


def sample(weights: Array, uniform: Array) -> Array:
    """An index drawn in proportion to `weights`, or -1 if one is NaN."""
    totals = jnp.cumsum(weights)
    return jnp.where(totals[-1] > 0, (totals <= uniform * totals[-1]).sum(), -1)


def ratio(top: Number, bottom: Number) -> Array:
    """`top / bottom`, or 1 unless both are positive: then any tuning gives the same regret."""
    matters = (top > 0) & (bottom > 0)
    return jnp.where(matters, top / jnp.where(matters, bottom, 1), 1.0)


def in_numpy(tree: Tree) -> Tree:
    """With NumPy arrays and plain numbers, which keep their precision whatever JAX's setting."""

    def plain(leaf: object) -> object:
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic):
            return leaf
        return np.asarray(leaf) if leaf.ndim else leaf.item()

    return jax.tree.map(plain, tree)


class Sum(NamedTuple):
    """Kahan's compensated sum. In float64 a plain one is accurate enough, and `lost` is None."""

    value: Array
    lost: Array | None

    @classmethod
    def zeros(cls, *shape: int) -> "Sum":
        value = jnp.zeros(shape)
        return cls(value, None if value.dtype == jnp.float64 else value)

    def plus(self, term: Number) -> "Sum":
        if self.lost is None:
            return Sum(self.value + term, None)
        term = term + self.lost
        value = self.value + term
        return Sum(value, term - (value - self.value))
