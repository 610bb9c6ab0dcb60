"""Operations outside the core, each written in `jax.numpy` in terms of simpler ones.

An expansion takes a primitive's operands and parameters, and returns its outputs. It may use any
other operation, which is then expanded in turn.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
from jax._src.interpreters import mlir
from jax.extend.core import ClosedJaxpr

from jaxbandits.compiler.expansions import (
    arithmetic,
    arrays,
    elementary,
    hyperbolic,
    linalg,
    loops,
    random,
    special,
    trigonometric,
)
from jaxbandits.compiler.ir import U64, holds_keys, holds_other_keys

_FUNCTIONS = arithmetic, elementary, hyperbolic, trigonometric, special
EXPANSIONS: dict[str, Callable] = {
    name: function
    for module in (*_FUNCTIONS, arrays, linalg, loops, random)
    for name, function in module.EXPANSIONS.items()
}
# Those in which an element depends only on the operands' elements at its own place.
ELEMENTWISE_EXPANSIONS = frozenset(name for module in _FUNCTIONS for name in module.EXPANSIONS)


def expansion_of(equation: Any) -> ClosedJaxpr | None:
    """The jaxpr that can stand for an equation, or None if it has no expansion."""
    primitive, params = equation.primitive, equation.params
    if equation.effects and primitive.name != "scan":
        return None
    for atom in *equation.invars, *equation.outvars:
        if not isinstance(atom.aval, jax.core.ShapedArray) or holds_other_keys(atom.aval):
            return None
    function = EXPANSIONS.get(primitive.name) or _jaxs_definition(primitive)
    if function is None:
        return None
    inputs = tuple(jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
    jaxpr = _traced(function, inputs, tuple(params.items()), jax.dtypes.canonicalize_dtype(U64))
    # With another shape, the machine code would read outside an array.
    shapes = [x.aval.shape for x in equation.outvars]
    return jaxpr if jaxpr and [x.shape for x in jaxpr.out_avals] == shapes else None


@functools.lru_cache(1024)
def _traced(function: Callable, inputs: tuple, params: tuple, widest: object) -> ClosedJaxpr | None:
    """`widest` tells whether 64-bit types are on, which changes what `jax.numpy` traces."""
    if packs_keys := function in random.EXPANSIONS.values():
        inputs = tuple(x.update(dtype=U64) if holds_keys(x) else x for x in inputs)
    with (
        jax.enable_x64(packs_keys or widest == U64),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        try:
            return jax.make_jaxpr(lambda *operands: function(*operands, **dict(params)))(*inputs)
        except NotImplementedError:  # for these parameters or dtypes
            return None


@functools.cache
def _jaxs_definition(primitive: Any) -> Callable | None:
    """The Python function by which JAX itself defines a primitive, such as its gamma sampler.

    As an expansion it keeps the draws and the edge cases of each version of JAX. There is no public
    way to ask for it: if a version keeps one elsewhere, that operation counts as unsupported.
    """
    if primitive.name == "call_hi_primitive":
        return primitive.to_lojax
    rule = getattr(getattr(mlir, "_lowerings", {}).get(primitive), "rule", None)
    if getattr(rule, "__qualname__", "").startswith("lower_fun."):
        return inspect.getclosurevars(rule).nonlocals.get("fun")  # type: ignore[arg-type]
    if isinstance(rule, functools.partial) and rule.func.__name__ == "_trig_unary_lowering":
        return rule.args[0]
    # From JAX 0.12 the samplers' rules also deal with sharding, and call these for the rest.
    name = f"_{primitive.name.removeprefix('random_')}_impl_local"
    if (sampler := getattr(rule, "__globals__", {}).get(name)) is None:
        return None
    return lambda *operands, out_sharding, **params: sampler(*operands, **params)
