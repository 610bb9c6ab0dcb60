"""Arrays as the emitter holds them: stored in a buffer, or as a rule for computing any element.

Reading an element of a rule writes its instructions in place. So a chain of operations becomes one
loop, with no array in between. `worth_storing` says where a chain must end.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from jaxbandits.compiler import vectors
from jaxbandits.compiler.buffers import Buffer
from jaxbandits.compiler.builder import Builder, Value, constant
from jaxbandits.compiler.elementwise import ELEMENTWISE
from jaxbandits.compiler.indices import Index, flattened, sweep, varies
from jaxbandits.compiler.ir import Block, Op, Shape, Var

Rule = Callable[[list[Index]], list[Value]]

# In one pass of a loop. More of them overlap better, and take longer to compile.
_PASS_INSTRUCTIONS = 1200


class Array:
    """Elements are read several at a time, so that their instructions interleave.

    Attributes:
        buffers: Those that its rule reads; for each, whether only at the element's own position.
        work: The instructions for one element, by the array whose rule writes them.
        is_view: Whether it only rearranges what is stored, so that reading twice costs nothing.
        depth: How many rules deep it is.
    """

    has_columns = False  # as `with_columns` gives them

    def __init__(
        self,
        b: Builder,
        shape: Shape,
        rule: Rule,
        sources: Sequence["Array"] = (),
        instructions: int = 0,
        is_elementwise: bool = False,
    ) -> None:
        self.shape, self._b, self._rule = shape, b, rule
        self.buffers: dict[Buffer, bool] = {}
        self.work: dict[object, int] = {}
        self.is_view, self.depth = True, 0
        if self.size == 1:  # computed at once, so that it no longer depends on any buffer
            only = rule([(0,) * len(shape)])
            self._rule = lambda indices: only * len(indices)
            return
        self.work[object()] = instructions
        for source in sources:
            self.work |= source.work
            for buffer, in_place in source.buffers.items():
                in_place &= is_elementwise and source.shape == shape
                self.buffers[buffer] = self.buffers.get(buffer, True) and in_place
        self.is_view = not instructions and all(source.is_view for source in sources)
        self.depth = 1 + max((source.depth for source in sources), default=0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self, indices: Sequence[Index]) -> list[Value]:
        known = {index: found for index in indices if (found := self._b.recall((self, index)))}
        if missing := [index for index in dict.fromkeys(indices) if index not in known]:
            for index, value in zip(missing, self._rule(missing), strict=True):
                known[index] = self._b.remember((self, index), value)
        return [known[index] for index in indices]

    def item(self, index: Index = ()) -> Value:
        return self.read([index])[0]


class Stored(Array):
    """What a buffer holds now. After a write, a new `Stored` stands for the new contents."""

    def __init__(self, b: Builder, shape: Shape, buffer: Buffer) -> None:
        super().__init__(
            b, shape, lambda indices: buffer.read([flattened(shape, i) for i in indices])
        )
        self.buffer = buffer
        if self.size != 1:
            self.buffers, self.work = {buffer: True}, {buffer: 1}


def with_columns(b: Builder, matrix: Array, spare: Buffer) -> Array:
    """The same matrix, with its transpose in `spare`, so that a column is one load too."""
    flipped = Array(b, matrix.shape[::-1], lambda at: matrix.read([i[::-1] for i in at]), [matrix])
    write(b, [spare], [flipped])
    columns, both = Stored(b, flipped.shape, spare), copy.copy(matrix)
    both.has_columns = True
    both._rule = lambda at: (
        columns.read([i[::-1] for i in at]) if varies(at[0][0]) else matrix.read(at)
    )
    return both


def literal(b: Builder, var: Var, table: Callable[[np.ndarray], Buffer]) -> Array:
    """A constant. Elements at known positions become part of the code."""
    numbers = var.value
    assert numbers is not None
    stored = None if var.size == 1 else Stored(b, var.shape, table(numbers))

    def rule(indices: list[Index]) -> list[Value]:
        places = [flattened(var.shape, index) for index in indices]
        if stored is not None and any(place.terms for place in places):
            return stored.read(indices)
        return [constant(numbers.flat[place.offset], var.dtype) for place in places]

    return Array(b, var.shape, rule, [stored] if stored else [])


def pass_width(b: Builder, arrays: Sequence[Array], most: int) -> int:
    """How many elements of these arrays one pass of a loop should compute."""
    affordable = _PASS_INSTRUCTIONS // instructions_of(arrays)
    return max(1, min(most, affordable)) if b.unrolling.elements > 1 else 1


def instructions_of(arrays: Sequence[Array]) -> int:
    work: dict[object, int] = {}
    for array in arrays:
        work |= array.work
    return sum(work.values()) + 1


def write(
    b: Builder,
    buffers: Sequence[Buffer],
    arrays: Sequence[Array],
    shape: Shape | None = None,
    start: Index | None = None,
) -> None:
    """Write arrays of one shape in one loop: whole, or at `start` within a larger `shape`."""
    own = arrays[0].shape

    def step(indices: list[Index], _: list[Value]) -> list[Value]:
        columns = [array.read(indices) for array in arrays]  # all reads come before any write
        if start is not None:
            indices = [tuple(a + i for a, i in zip(start, at, strict=True)) for at in indices]
        for buffer, values in zip(buffers, columns, strict=True):
            for index, value in zip(indices, values, strict=True):
                buffer.write(flattened(shape or own, index), value)
        return []

    work, width = instructions_of(arrays), pass_width(b, arrays, b.unrolling.elements)
    width = int(max(1, min(width, b.unrolling.instructions / work)))
    if vectors.pays(b, own, lambda indices: [x.read(indices) for x in arrays], work):
        list(vectors.sweeps(b, own, width, step))
    else:
        sweep(b, own, width, step)


def worth_storing(block: Block, also: Iterable[Var] = ()) -> set[Var]:
    """The arrays that would otherwise be computed twice: in several loops, or again in one."""
    loops: dict[Var, set[Hashable]] = defaultdict(set)  # in which each would be computed
    stored = set(also)
    for var in block.results:
        loops[var].add(var.shape)  # results of one shape are written together
    for op in reversed(block.ops):
        if not _is_cheap_flag(op, block):
            stored.update(var for var in op.outputs if len(loops[var]) > 1)
        for var in op.reads():
            if _reads_repeatedly(op, var):
                stored.add(var)
            elif op.name in ELEMENTWISE and op.outputs[0] not in stored:
                loops[var] |= loops[op.outputs[0]]
            else:
                loops[var].add(op)
    return stored


def _is_cheap_flag(op: Op, block: Block) -> bool:
    """Comparing a fixed array with a number, as for a one-hot row, is quicker than a store."""
    arrays = (var for var in op.inputs if var.size > 1)
    return op.name == "eq" and all(var in block.captured for var in arrays)


def _reads_repeatedly(op: Op, var: Var) -> bool:
    if op.name in ELEMENTWISE or op.name == "broadcast_in_dim":
        return var.size < op.outputs[0].size
    if op.name == "dot_general":
        summed = math.prod(op.inputs[0].shape[i] for i in op.params["dimension_numbers"][0][0])
        return var.size < op.outputs[0].size * summed
    if op.name in ("while", "cond"):
        return any(var in block.captured for block in op.blocks)
    return op.name in ("gather", "dynamic_slice", "scatter")
