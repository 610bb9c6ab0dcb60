"""Traced functions, which are equal when their code is, so that compiled code can be kept by them.

JAX keeps compiled code by the Python function. A user's policy that reads a global would then go on
playing with the value of its first call. So a user's code is traced again in every call.
"""

import functools
import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.typing import ArrayLike
from jaxtyping import PyTree

from jaxbandits import compiler
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import is_built_in
from jaxbandits.engine.backends.jaxprs import nested_in, rewritten
from jaxbandits.engine.mistakes import is_users

PROGRAMS_KEPT = 128
_cache_key = jax.make_user_context()  # under a new value, JAX reuses no earlier trace


class Traced:
    """`function` for arguments shaped like `inputs`. `outputs` are the shapes that it returns."""

    def __init__(self, function: Callable[..., PyTree], *inputs: PyTree) -> None:
        self.inputs = inputs
        jaxpr, self.outputs = jax.make_jaxpr(function, return_shape=True)(*inputs)
        if _nests_users_function(jaxpr):
            with _cache_key(object()):
                jaxpr, self.outputs = jax.make_jaxpr(function, return_shape=True)(*inputs)
        # JAX converts a NumPy constant once, and reuses that for as long as any jaxpr holds it: in
        # the first precision, and with the first contents. A jaxpr that is kept must hold copies.
        self.jaxpr = rewritten(jaxpr, constant=_copied)

    @functools.cached_property
    def fingerprint(self) -> str:
        return compiler.fingerprint(self.jaxpr)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self.fingerprint == other.fingerprint

    def __call__(self, *arguments: PyTree) -> PyTree:
        """Run it through XLA. It may be called under `jit`, `vmap` and `grad`."""
        reads_tracers = is_traced(self.jaxpr.consts)  # which have no value to take a digest of
        function = jaxpr_as_fun(self.jaxpr) if reads_tracers else _jitted(self)
        return self.unflattened(function(*jax.tree.leaves(arguments)))

    def unflattened(self, leaves: list) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(self.outputs), leaves)


def _nests_users_function(jaxpr: ClosedJaxpr) -> bool:
    """A function that is given to `jit`, `cond` or a loop may come from JAX's cache of traces."""
    sources = {inner.debug_info.func_filename for inner in nested_in(jaxpr.jaxpr)}
    return any(is_users(source) for source in sources if source)


def _copied(value: ArrayLike) -> ArrayLike:
    return value if isinstance(value, jax.Array) else np.array(value)


@functools.lru_cache(PROGRAMS_KEPT)
def _jitted(traced: Traced) -> Callable[..., list]:
    return jax.jit(jaxpr_as_fun(traced.jaxpr))


@functools.lru_cache(2 * PROGRAMS_KEPT)
def graph_for(traced: Traced) -> compiler.Block:
    return compiler.graph_of(traced.jaxpr)


def jitted(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Like `equinox.filter_jit`, but if the arguments hold a user's code it is traced each time."""
    kept = eqx.filter_jit(function)

    @functools.wraps(function)
    def call(*arguments: PyTree) -> PyTree:
        if is_built_in(arguments):
            return kept(*arguments)
        arrays, rest = eqx.partition(arguments, eqx.is_array)
        return Traced(lambda x: function(*eqx.combine(x, rest)), shapes_of(arrays))(arrays)

    return call


def without_keys(tree: PyTree) -> PyTree:
    """Random keys as their raw words, which NumPy can hold."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, tree)


def with_keys(tree: PyTree, like: PyTree) -> PyTree:
    """The reverse: `like` has the shapes from before."""

    def restored(words: jax.Array, old: jax.ShapeDtypeStruct) -> jax.Array:
        if not _is_key(old):
            return words
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(jnp.zeros((), old.dtype)))

    return jax.tree.map(restored, tree, like)


def _is_key(leaf: object) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def shapes_of(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(jnp.shape(x), jax.typeof(x).dtype), tree)


def nbytes(shapes: PyTree, varies: PyTree = True) -> int:
    """The size of the leaves that vary."""
    chosen = jax.tree.map(lambda flag, tree: tree if flag else None, varies, shapes)
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(chosen))
