"""Keeping batched factorisations on the thread that asked for them.

On a CPU, jaxlib spreads a batch of more than 200,000 operations over XLA's pool of threads, and
waits for it on one of them. With a tile on every core, all of them can be waiting, for ever. So
each such call, a user's too, is rewritten as a loop over batches that are too small to be spread.
"""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from jaxbandits.engine.backends.jaxprs import rewritten

_FACTORISATIONS = frozenset(
    {"cholesky", "eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu"}
    | {"ormqr", "qr", "schur", "svd", "triangular_solve", "tridiagonal"}
)
# The most that batch size times n^3 may be. Even at 48 n^3 operations for each matrix, that stays
# under the 200,000 from which jaxlib uses threads.
_MOST_CUBED = 2**12


def in_small_batches(function: Callable[..., list]) -> Callable[..., list]:
    @functools.wraps(function)
    def batched(*arguments: jax.Array) -> list:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        jaxpr = rewritten(jaxpr, lambda x: _looped(x) if _is_large(x) else x)
        outputs = jaxpr_as_fun(jaxpr)(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return batched


def single_threaded_blas() -> AbstractContextManager:
    """While it is entered, BLAS starts no threads of its own to fight the tiles for their cores."""
    return _blas().limit(limits=1)


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads the library that jaxlib calls)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _inputs(equation: JaxprEqn) -> list:
    return [var.aval for var in equation.invars]


def _is_large(equation: JaxprEqn) -> bool:
    is_factorisation = equation.primitive.name in _FACTORISATIONS
    return is_factorisation and math.prod(_inputs(equation)[0].shape[:-2]) > _batch(equation)


def _batch(equation: JaxprEqn) -> int:
    axes = _inputs(equation)[0].ndim - 2
    side = max(size for x in _inputs(equation) for size in (1, *x.shape[axes:]))
    return max(1, _MOST_CUBED // side**3)


def _looped(equation: JaxprEqn) -> JaxprEqn:
    leading = _inputs(equation)[0].shape[:-2]

    @jax.jit
    def loop(*operands: jax.Array) -> list:
        outputs = jax.lax.map(
            lambda matrices: equation.primitive.bind(*matrices, **equation.params),
            [x.reshape(-1, *x.shape[len(leading) :]) for x in operands],
            batch_size=_batch(equation),
        )
        return jax.tree.map(lambda x: x.reshape(*leading, *x.shape[1:]), outputs)

    [call] = jax.make_jaxpr(loop)(*_inputs(equation)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)
