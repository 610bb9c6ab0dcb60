"""Finding what the compiler lacks, before it writes any code."""

from typing import Any, NamedTuple

from jax import lax

from jaxbandits.compiler.elementwise import ELEMENTWISE
from jaxbandits.compiler.emitter import WRITERS
from jaxbandits.compiler.ir import F32, F64, Block, Op, Var
from jaxbandits.compiler.operations import RULES

CORE = frozenset({*RULES, *WRITERS})
MAX_ELEMENTS = 2**27  # with up to 16 lanes, a position then fits in 32 bits


class Unsupported(NamedTuple):
    """`what` is a phrase such as "the operation eig", and `traceback` JAX's record of its call."""

    what: str
    traceback: Any


def first_unsupported(graph: Block) -> Unsupported | None:
    for op in graph.walk():
        if what := _lack(op):
            return Unsupported(what, op.source and op.source.source_info.traceback)
    what = next(filter(None, map(_bad_array, [*graph.params, *graph.results])), None)
    return Unsupported(what, None) if what else None


def _lack(op: Op) -> str | None:
    name = op.name
    if what := next(filter(None, map(_bad_array, [*op.inputs, *op.outputs])), None):
        return f"the operation {name} on {what}"
    if op.name not in CORE or (op.name == "while" and not op.blocks):
        return f"the operation {name}"
    if op.name == "bitcast_convert_type" and op.inputs[0].shape != op.outputs[0].shape:
        return f"the operation {name} between types of different sizes"
    if op.params.get("mode") == lax.GatherScatterMode.ONE_HOT:
        return f"the operation {name} in mode 'one_hot'"
    combining = (
        [inner for block in op.blocks for inner in block.ops] if op.name == "scatter" else []
    )
    if any(inner.name not in ELEMENTWISE or inner.outputs[0].shape for inner in combining):
        return f"the operation {name} with a function that is not elementwise"
    return None


def _bad_array(var: Var) -> str | None:
    if var.dtype == object:
        return "keys of a generator other than threefry"
    if var.dtype.kind not in "biu" and var.dtype not in (F32, F64):
        return f"{var.dtype.name} numbers"
    return f"an array of {MAX_ELEMENTS:,} elements or more" if var.size >= MAX_ELEMENTS else None
