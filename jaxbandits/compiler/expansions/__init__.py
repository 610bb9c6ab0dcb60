"""Operations outside the core, each written in `jax.numpy` in terms of simpler ones.

An expansion takes a primitive's operands and parameters, and returns its outputs. It may use any
other operation, which is then expanded in turn.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr

from jaxbandits.compiler.expansions import functions, linalg, loops, random, shapes, sorting
from jaxbandits.compiler.expansions.borrowed import definition_of
from jaxbandits.compiler.ir import U64
from jaxbandits.compiler.packed_keys import is_key, is_other_key

EXPANSIONS: dict[str, Callable] = {
    name: function
    for module in (functions, linalg, loops, random, shapes, sorting)
    for name, function in module.EXPANSIONS.items()
}


def expansion_of(equation: Any) -> ClosedJaxpr | None:
    """The jaxpr that can stand for an equation, or None if it has no expansion."""
    primitive, params = equation.primitive, equation.params
    if equation.effects and primitive.name != "scan":
        return None
    for atom in *equation.invars, *equation.outvars:
        if not isinstance(atom.aval, jax.core.ShapedArray) or is_other_key(atom.aval.dtype):
            return None
    function = EXPANSIONS.get(primitive.name) or definition_of(primitive)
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
        inputs = tuple(x.update(dtype=U64) if is_key(x.dtype) else x for x in inputs)
    with (
        jax.enable_x64(packs_keys or widest == U64),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        try:
            return jax.make_jaxpr(lambda *operands: function(*operands, **dict(params)))(*inputs)
        except NotImplementedError:  # for these parameters or dtypes
            return None
