"""Factorisations of one small matrix for each run, with LAPACK's conventions.

The sign of an eigenvector or a singular vector is arbitrary, and may differ from LAPACK's.
"""

import functools
import itertools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.compiler.expansions.loops import ZERO, repeat, row, with_row

_MOST_SWEEPS = 60  # Jacobi's method converges quadratically, and usually needs under ten
_HEADROOM = 24  # bits between a matrix's largest entry, once it is scaled, and overflow


def _positions(size: int) -> Array:
    return lax.iota(np.int32, size)


def cholesky(a: Array) -> Array:
    """It reads the lower triangle, and gives NaN unless the matrix is positive definite."""
    i = _positions(len(a))

    def add_column(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        columns, is_definite = state
        column = repeat(j, lambda k, c: c - row(columns, k) * row(row(columns, k), j), row(a, j, 1))
        pivot = row(column, j)
        root = lax.sqrt(pivot)
        column = jnp.where(i > j, column * (1 / root), jnp.where(i == j, root, 0))
        return with_row(columns, j, column), is_definite & (pivot > 0)

    columns, is_definite = repeat(len(a), add_column, (jnp.zeros_like(a), np.True_))
    return jnp.where(is_definite, columns.T, np.nan)


def triangular_solve(
    a: Array, b: Array, *, left_side: bool, lower: bool, transpose_a: bool, **params: bool
) -> Array:
    if transpose_a == left_side:  # x a = b is a' x' = b'
        a, lower = a.T, not lower
    order = slice(None, None, 1 if lower else -1)
    a, b = a[order, order], (b if left_side else b.T)[order]

    def substitute(i: Array, x: Array) -> Array:
        rest = repeat(i, lambda k, rest: rest - row(row(a, i), k) * row(x, k), row(x, i))
        return with_row(x, i, rest if params["unit_diagonal"] else rest / row(row(a, i), i))

    x = repeat(len(a), substitute, b)[order]
    return x if left_side else x.T


def lu(a: Array) -> tuple[Array, Array, Array]:
    """Gaussian elimination with partial pivoting: L and U in one matrix, the pivots, the order."""
    i, j = _positions(a.shape[0]), _positions(a.shape[1])

    def eliminate(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        a, pivots, order = state
        p = lax.argmax(jnp.where(i >= k, jnp.abs(row(a, k, 1)), -1), 0, np.int32)
        top = row(a, p)
        a = jnp.where((i == k)[:, None], top, jnp.where((i == p)[:, None], row(a, k), a))
        order = jnp.where(i == k, row(order, p), jnp.where(i == p, row(order, k), order))
        pivot = row(top, k)
        factors = (row(a, k, 1) / jnp.where(pivot == 0, 1, pivot))[:, None]
        below = jnp.where(j > k, a - factors * top, jnp.where(j == k, factors, a))
        return jnp.where((i > k)[:, None], below, a), with_row(pivots, k, p), order

    return repeat(min(a.shape), eliminate, (a, jnp.zeros(min(a.shape), np.int32), i))


def qr(
    a: Array, *, full_matrices: bool, pivoting: bool = False, **_: object
) -> tuple[Array, Array]:
    """By Householder reflections I - tau v v'."""
    if pivoting:
        raise NotImplementedError
    i, steps = _positions(len(a)), min(a.shape)

    def reflect(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        r, vectors, taus = state
        column = jnp.where(i >= k, row(r, k, 1), 0)
        head, is_done = row(column, k), jnp.where(i > k, column == 0, True).all()
        beta = -jnp.copysign(_norm(column), head)
        tau = jnp.where(is_done, 0, (beta - head) / beta)
        v = jnp.where(i == k, 1, jnp.where(is_done, 0, column / (head - beta)))
        return r - jnp.outer(tau * v, v @ r), with_row(vectors, k, v), with_row(taus, k, tau)

    def apply(count: Array, q: Array) -> Array:
        v, tau = (row(x, steps - 1 - count) for x in (vectors, taus))
        return q - jnp.outer(tau * v, v @ q)

    blank = jnp.zeros((steps, len(a)), a.dtype), jnp.zeros(steps, a.dtype)
    r, vectors, taus = repeat(steps, reflect, (a, *blank))
    kept = len(a) if full_matrices else steps
    return repeat(steps, apply, jnp.eye(len(a), kept, dtype=a.dtype)), jnp.triu(r[:kept])


def _scale(a: Array) -> Array:
    """The largest size, by which to divide so that no square overflows or vanishes."""
    largest = jnp.abs(a).max()
    return jnp.where(largest < np.finfo(a.dtype).tiny, 1, largest)  # a GPU keeps subnormal numbers


def _norm(x: Array) -> Array:
    return _scale(x) * lax.sqrt(jnp.square(x / _scale(x)).sum())


def _roomy_scale(a: Array) -> Array:
    """What to divide a matrix by, so that no sum overflows and no small entry vanishes."""
    largest = _scale(a)
    return jnp.where(largest > 1, largest * 2.0 ** (_HEADROOM - np.finfo(a.dtype).maxexp), largest)


def _in_units(x: Array) -> tuple[Array, Array]:
    """A vector whose squares stay in range, and its unit: a power of 2, so nothing is rounded."""
    places = np.finfo(x.dtype).nmant
    bits = lax.bitcast_convert_type(_scale(x), np.dtype(f"int{8 * x.dtype.itemsize}"))
    unit = lax.bitcast_convert_type(bits >> places << places, x.dtype)
    return x * (1 / unit), unit


def _length(x: Array) -> Array:
    x, unit = _in_units(x)
    return lax.sqrt(jnp.square(x).sum()) * unit


def _products(u: Array, v: Array, *_: Array) -> tuple[Array, Array, Array]:
    """A multiple of (u'u, v'v, u'v)."""
    (u, u_unit), (v, v_unit) = _in_units(u), _in_units(v)
    return u @ u * (u_unit / v_unit), v @ v * (v_unit / u_unit), u @ v


def _jacobi(
    a: Array, entries: Callable[..., tuple[Array, Array, Array]], both_sides: bool
) -> tuple[Array, Array]:
    """Rotate pairs of rows until each 2 by 2 symmetric matrix that `entries` gives is diagonal.

    It returns the rotated matrix, and the product of the rotations.
    """
    size, epsilon = len(a), float(np.finfo(a.dtype).eps)
    pairs = np.array(list(itertools.combinations(range(size), 2)), np.int32)

    def rotate(number: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (a, basis, moved), (p, q) = state, row(pairs, number)
        first, second, off = entries(row(a, p), row(a, q), p, q)
        matters = jnp.abs(off) > epsilon * lax.sqrt(jnp.abs(first)) * lax.sqrt(jnp.abs(second))
        ratio = (second - first) / (2 * off)  # squaring `off` itself could underflow
        root = jnp.where(jnp.abs(ratio) < 1 / epsilon, lax.sqrt(1 + ratio**2), ratio)
        tangent = jnp.where(matters, 1 / (ratio + jnp.copysign(root, ratio)), 0)
        cosine = lax.rsqrt(1 + tangent**2)

        def turned(x: Array, axis: int = 0) -> Array:
            u, v = row(x, p, axis), row(x, q, axis)
            x = with_row(x, p, cosine * (u - tangent * v), axis)
            return with_row(x, q, cosine * (v + tangent * u), axis)

        a = turned(a)
        if both_sides:  # the 2 by 2 block is known exactly, and rounding would not make it diagonal
            a, rest = turned(a, 1), jnp.where(matters, 0, off)
            block = (p, p, first - tangent * off), (q, q, second + tangent * off)
            for i, j, value in (*block, (p, q, rest), (q, p, rest)):
                a = lax.dynamic_update_slice(a, value[None, None], (i, j))
        return a, turned(basis), moved | (tangent != 0)

    def sweep(state: tuple) -> tuple:
        return *repeat(len(pairs), rotate, (*state[:2], np.False_)), state[3] + 1

    first = a, jnp.eye(size, dtype=a.dtype), np.True_, ZERO
    if size < 2:
        return first[:2]
    return lax.while_loop(lambda state: state[2] & (state[3] < _MOST_SWEEPS), sweep, first)[:2]


def _in_order(keys: Array) -> Array:
    return lax.sort((keys, _positions(len(keys))), num_keys=1)[1]


def eigh(
    a: Array, *, lower: bool, subset_by_index: tuple | None, **_: object
) -> tuple[Array, Array]:
    if subset_by_index not in (None, (0, len(a))):
        raise NotImplementedError
    a = jnp.where(jnp.tri(len(a), dtype=bool) == lower, a, a.T)
    scale = _roomy_scale(a)
    a, basis = _jacobi(a / scale, lambda u, v, p, q: (row(u, p), row(v, q), row(u, q)), True)
    values = jnp.where(jnp.eye(len(a), dtype=bool), a, 0).sum(axis=1)
    order, unless_nan = _in_order(values), 0 * scale
    return basis[order].T + unless_nan, values[order] * scale + unless_nan


def svd(a: Array, *, full_matrices: bool, compute_uv: bool, **params: object) -> list[Array]:
    """One-sided Jacobi: once the columns are orthogonal, their norms are the singular values."""
    if params["subset_by_index"] not in (None, (0, min(a.shape))):
        raise NotImplementedError
    is_wide, scale = a.shape[0] < a.shape[1], _roomy_scale(a)
    columns, right = _jacobi((a if is_wide else a.T) / scale, _products, False)
    values = jax.vmap(_length)(columns)
    order, unless_nan = _in_order(-values), 0 * scale
    values = values[order] * scale + unless_nan
    if not compute_uv:
        return [values]
    # QR completes the basis where columns are zero.
    left, triangle = qr(columns[order].T, full_matrices=full_matrices)
    signs = jnp.where(jnp.diagonal(triangle) < 0, -1, 1).astype(a.dtype)
    left, right = left + unless_nan, right[order] * signs[:, None] + unless_nan
    return [values, right.T, left.T] if is_wide else [values, left, right]


def _for_each_matrix(factorise: Callable, *operands: Array, **params: object) -> tuple:
    if operands[0].dtype.kind != "f" or not all(x.size for x in operands):
        raise NotImplementedError
    batch = operands[0].shape[:-2]
    if not batch:
        return factorise(*operands, **params)
    stacks = [x.reshape(math.prod(batch), *x.shape[-2:]) for x in operands]
    outputs = lax.map(lambda matrices: factorise(*matrices, **params), stacks)
    return jax.tree.map(lambda x: x.reshape(*batch, *x.shape[1:]), outputs)


EXPANSIONS = {
    function.__name__: functools.partial(_for_each_matrix, function)
    for function in (cholesky, triangular_solve, lu, qr, eigh, svd)
}
