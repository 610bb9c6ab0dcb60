"""The Python functions by which JAX itself defines some primitives, such as its gamma sampler.

They serve as expansions, and keep the draws and the edge cases of each version of JAX. There is no
public way to ask for them: if a version keeps one elsewhere, that operation counts as unsupported.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jax._src.interpreters import mlir


@functools.cache
def definition_of(primitive: Any) -> Callable | None:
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
