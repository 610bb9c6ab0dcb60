"""Traced functions, which are equal when their code is, so that compiled code can be kept by them.

JAX keeps compiled code by the Python function. A user's policy that reads a global would then go on
playing with the value of its first call. So a user's code is traced past JAX's caches.
"""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun
from jax.typing import ArrayLike
from jaxtyping import PyTree

from jaxbandits import compiler
from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import is_built_in, is_number
from jaxbandits.engine.mistakes import is_users
from jaxbandits.engine.powers import exact_at_powers
from jaxbandits.garbage import collector_paused

PROGRAMS_KEPT = 128
_EQUINOX = os.path.dirname(eqx.__file__)  # whose `filter_jit` hides the function that it wraps
_cache_key = jax.make_user_context()  # under a new value, JAX reuses no earlier trace


class Traced:
    """`function` for arguments shaped like `inputs`. `outputs` are the shapes that it returns."""

    @collector_paused()
    def __init__(self, function: Callable[..., PyTree], *inputs: PyTree) -> None:
        self.inputs = inputs
        self.compiling = threading.Lock()  # held by a back end, so that one thread does the work
        jaxpr, self.outputs = jax.make_jaxpr(function, return_shape=True)(*inputs)
        if _nests_users_function(jaxpr):
            with _cache_key(object()):
                jaxpr, self.outputs = jax.make_jaxpr(function, return_shape=True)(*inputs)
        # JAX converts a NumPy constant once, and reuses that for as long as any jaxpr holds it: in
        # the first precision, and with the first contents. A jaxpr that is kept must hold copies.
        self.jaxpr = rewritten(jaxpr, exact_at_powers(), _copied)
        self.as_written = self.jaxpr  # without what a subclass adds

    @functools.cached_property
    def fingerprint(self) -> str:
        return compiler.fingerprint(self.jaxpr)

    @functools.cached_property
    def numbers_computed(self) -> int:
        """Roughly, if each loop of unknown length takes one turn."""
        return work_of(self.jaxpr.jaxpr, 1)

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
    sources = {inner.debug_info.func_filename for inner in _nested_in(jaxpr.jaxpr)}
    return any(is_users(x) or x.startswith(_EQUINOX) for x in sources if x)


def _copied(value: ArrayLike) -> ArrayLike:
    return value if isinstance(value, jax.Array) else np.array(value)


@functools.lru_cache(PROGRAMS_KEPT)
def _jitted(traced: Traced) -> Callable[..., list]:
    return jax.jit(jaxpr_as_fun(traced.jaxpr))


@functools.lru_cache(2 * PROGRAMS_KEPT)
@collector_paused()
def graph_for(traced: Traced, platform: str) -> compiler.Block:
    return compiler.graph_of(traced.jaxpr, platform)


def depends_on_input(function: Callable[[jax.Array], PyTree], example: ArrayLike) -> bool:
    """Whether its one argument flows into any of its results."""
    graph = compiler.graph_of(jax.make_jaxpr(function)(example), jax.default_backend())
    return not compiler.varying(graph, [True]).isdisjoint(graph.results)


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


def on_device(modules: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jnp.asarray(x) if is_number(x) else x, modules)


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


def work_of(jaxpr: Jaxpr, turns: int) -> int:
    """Roughly how many numbers it computes, if each loop of unknown length takes `turns`."""
    total = 0
    for equation in jaxpr.eqns:
        inner = sum(work_of(x, turns) for x in called_by(equation))
        repeats = turns if equation.primitive.name == "while" else equation.params.get("length", 1)
        sizes = [math.prod(getattr(x.aval, "shape", ())) for x in equation.outvars]
        total += inner * repeats or sum(sizes)
    return total


def rewritten(
    part: Any,
    equation: Callable[[JaxprEqn], JaxprEqn] = lambda x: x,
    constant: Callable[[ArrayLike], ArrayLike] = lambda x: x,
) -> Any:
    """Apply the two functions throughout `part`: a jaxpr, or any parameter of an equation.

    Whatever they leave unchanged stays the same object, and so keeps its place in JAX's caches.
    """
    inside = functools.partial(rewritten, equation=equation, constant=constant)

    def descended(old: JaxprEqn) -> JaxprEqn:
        params = {name: inside(value) for name, value in old.params.items()}
        return old if _same(params.values(), old.params.values()) else old.replace(params=params)

    changes: dict[str, Any] = {}
    if isinstance(part, Jaxpr):
        if not _same(equations := [equation(descended(x)) for x in part.eqns], part.eqns):
            changes["eqns"] = equations
    elif isinstance(part, ClosedJaxpr):  # the two are one class from JAX 0.12
        if (inner := inside(part.jaxpr)) is not part.jaxpr:
            changes["jaxpr"] = inner
    elif isinstance(part, tuple) and not _same(members := [*map(inside, part)], part):
        return getattr(part, "_make", tuple)(members)
    if isinstance(part, ClosedJaxpr) and not _same(
        new := [*map(constant, part.consts)], part.consts
    ):
        changes["consts"] = new
    return part.replace(**changes) if changes else part


def _nested_in(jaxpr: Jaxpr) -> Iterator[Jaxpr]:
    for equation in jaxpr.eqns:
        for inner in called_by(equation):
            yield from (inner, *_nested_in(inner))


def called_by(equation: JaxprEqn) -> Iterator[Jaxpr]:
    for value in equation.params.values():
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(inner := getattr(part, "jaxpr", part), Jaxpr):
                yield inner


def _same(left: Iterable, right: Iterable) -> bool:
    return all(x is y for x, y in zip(left, right, strict=True))
