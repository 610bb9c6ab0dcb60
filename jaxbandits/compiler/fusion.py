"""Which arrays of a block must be stored, so that no element is computed twice."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from jaxbandits.compiler.elementwise import ELEMENTWISE
from jaxbandits.compiler.ir import Block, Op, Var


def worth_storing(block: Block, also: Iterable[Var] = ()) -> set[Var]:
    """Those that more than one loop would read, or that one loop would read repeatedly."""
    loops: dict[Var, set[Hashable]] = defaultdict(set)  # in which each would be computed
    stored = set(also)
    for var in block.results:
        loops[var].add(var.shape)  # results of one shape are written together
    for op in reversed(block.ops):
        stored.update(var for var in op.outputs if len(loops[var]) > 1)
        for var in op.reads():
            if _reads_repeatedly(op, var):
                stored.add(var)
            elif op.name in ELEMENTWISE and op.outputs[0] not in stored:
                loops[var] |= loops[op.outputs[0]]
            else:
                loops[var].add(op)
    return stored


def _reads_repeatedly(op: Op, var: Var) -> bool:
    if op.name in ELEMENTWISE or op.name == "broadcast_in_dim":
        return var.size < op.outputs[0].size
    if op.name == "dot_general":
        summed = math.prod(op.inputs[0].shape[i] for i in op.params["dimension_numbers"][0][0])
        return var.size < op.outputs[0].size * summed
    if op.name in ("while", "cond"):
        return any(var in block.captured for block in op.blocks)
    return op.name in ("gather", "dynamic_slice", "scatter")
