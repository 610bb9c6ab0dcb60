"""Writes the code for a block: its loops and branches, and the updates that work in place."""

import math
from collections.abc import Sequence

from jax import lax

from jaxbandits.compiler import elementwise, operations
from jaxbandits.compiler.buffers import Allocator, Buffer
from jaxbandits.compiler.builder import Builder, Value, constant
from jaxbandits.compiler.fusion import (
    Array,
    Stored,
    literal,
    pass_width,
    with_columns,
    worth_storing,
    write,
)
from jaxbandits.compiler.indices import Index, flattened, sweep
from jaxbandits.compiler.ir import Block, Op, Var

WRITERS = frozenset({"concatenate", "dynamic_update_slice", "scatter", "while", "cond"})
_DEEPEST_RULE = 100  # reading a rule recurses, and Python's stack is limited


class Emitter:
    """Emits one block. `literals` are the constants met so far, which all blocks share.

    It may overwrite the buffers that it makes and those in `owned`, and does so once nothing that
    is still needed reads them. That is why a step costs what it touches, whatever the state's size.
    """

    def __init__(
        self,
        b: Builder,
        memory: Allocator,
        literals: dict[Var, Array],
        block: Block,
        known: dict[Var, Array],
        owned: Sequence[Buffer] = (),
    ) -> None:
        self._b, self._memory, self._literals, self._block = b, memory, literals, block
        self._known, self._owned, self._position = dict(known), set(owned), 0
        self._last_use = {var: i for i, op in enumerate(block.ops) for var in op.reads()}
        self._last_use |= dict.fromkeys(block.results, len(block.ops))

    def results(self, also_stored: Sequence[Var] = ()) -> list[Array]:
        stored = worth_storing(self._block, also_stored)
        for position, op in enumerate(self._block.ops):
            self._position = position
            arrays = self._apply(op)
            for var in op.reads():
                if self._last_use[var] == position:
                    self._known.pop(var, None)
            for var, array in zip(op.outputs, arrays, strict=True):
                must_store = (var in stored and not array.is_view) or array.depth > _DEEPEST_RULE
                self._known[var] = self._store(var, array) if must_store else array
        return [self._array(var) for var in self._block.results]

    def assign(self, buffers: Sequence[Buffer]) -> None:
        """Emit the block, and put its results into `buffers` as if all at once."""
        pending = {
            buffer: (var, array)
            for buffer, var, array in zip(buffers, self._block.results, self.results(), strict=True)
            if not (isinstance(array, Stored) and array.buffer is buffer)
        }
        # Whatever still reads a buffer is copied before that is overwritten. Going from the largest
        # to the smallest keeps those copies small.
        shapes = dict.fromkeys(var.shape for var, _ in pending.values())
        for shape in sorted(shapes, key=math.prod, reverse=True):
            group = [buffer for buffer, (var, _) in pending.items() if var.shape == shape]
            for buffer, (var, array) in pending.items():
                reads = [in_place for other, in_place in array.buffers.items() if other in group]
                if reads and not (buffer in group and all(reads)):
                    pending[buffer] = var, self._copy(var, array)
            write(self._b, group, [pending.pop(buffer)[1] for buffer in group])

    def _array(self, var: Var) -> Array:
        if var.value is None or var in self._known:
            return self._known[var]
        if var not in self._literals:
            self._literals[var] = literal(self._b, var, self._memory.constant)
        return self._literals[var]

    def _allocate(self, var: Var) -> Buffer:
        buffer = self._memory.temporary(var.size, var.dtype, var in self._b.varying)
        self._owned.add(buffer)
        return buffer

    def _filled(self, var: Var, array: Array) -> Buffer:
        write(self._b, [buffer := self._allocate(var)], [array])
        return buffer

    def _copy(self, var: Var, array: Array) -> Stored:
        return Stored(self._b, var.shape, self._filled(var, array))

    def _store(self, var: Var, array: Array) -> Stored:
        """Over an array that it is computed from element by element, if nothing else needs that."""
        for buffer, in_place in array.buffers.items():
            fits = (buffer.dtype, buffer.varies) == (var.dtype, var in self._b.varying)
            is_needed = any(buffer in other.buffers for other in self._known.values())
            if in_place and fits and buffer in self._owned and not is_needed:
                write(self._b, [buffer], [array])
                return Stored(self._b, var.shape, buffer)
        return self._copy(var, array)

    def _zeros(self, var: Var) -> Array:
        return Array(self._b, var.shape, lambda indices: [constant(0, var.dtype)] * len(indices))

    def _reusable(self, op: Op, old: Var, new: Var) -> Buffer | None:
        """The buffer of `old`, if `op` may turn it into `new`. Its other readers are copied."""
        array = self._array(old)
        if not isinstance(array, Stored) or array.size < 2 or array.buffer not in self._owned:
            return None
        is_last_use = self._last_use[old] == self._position and op.reads().count(old) == 1
        if not is_last_use or array.buffer.varies != (new in self._b.varying):
            return None
        readers = [v for v, x in self._known.items() if v is not old and array.buffer in x.buffers]
        if sum(var.size for var in readers) >= old.size:
            return None
        for var in readers:
            self._known[var] = self._copy(var, self._known[var])
        return array.buffer

    def _writable(self, op: Op, old: Var, new: Var) -> Buffer:
        return self._reusable(op, old, new) or self._filled(new, self._array(old))

    def _apply(self, op: Op) -> list[Array]:
        if not any(var.size for var in op.outputs):
            return [self._zeros(var) for var in op.outputs]
        if op.name in WRITERS:
            buffers = getattr(self, f"_{op.name}")(op)
            return self._contents(op.outputs, buffers)
        inputs = [self._array(var) for var in op.inputs]
        if op.name == "reshape" and operations.regroups(op) and not isinstance(inputs[0], Stored):
            inputs = [self._copy(op.inputs[0], inputs[0])]
        if op.name == "gather" and not inputs[0].size:
            return [self._zeros(op.outputs[0])]
        return [operations.RULES[op.name](self._b, op, *inputs)]

    def _contents(self, variables: Sequence[Var], buffers: Sequence[Buffer]) -> list[Array]:
        return [Stored(self._b, v.shape, x) for v, x in zip(variables, buffers, strict=True)]

    def _inner(self, block: Block, given: Sequence[Array], owned: Sequence[Buffer]) -> "Emitter":
        known = {var: self._known[var] for var in block.captured if var in self._known}
        known.update(zip(block.params, given, strict=True))
        return Emitter(self._b, self._memory, self._literals, block, known, owned)

    def _concatenate(self, op: Op) -> list[Buffer]:
        [output], axis = op.outputs, op.params["dimension"]
        buffer, start = self._allocate(output), [0] * len(output.shape)
        for var in op.inputs:
            write(self._b, [buffer], [self._array(var)], output.shape, tuple(start))
            start[axis] += var.shape[axis]
        return [buffer]

    def _dynamic_update_slice(self, op: Op) -> list[Buffer]:
        [output], buffer = op.outputs, self._writable(op, op.inputs[0], op.outputs[0])
        update, *starts = map(self._array, op.inputs[1:])
        start = operations.window_start(self._b, starts, output.shape, update.shape)
        write(self._b, [buffer], [update], output.shape, start)
        return [buffer]

    def _scatter(self, op: Op) -> list[Buffer]:
        """Updates are made in order. One whose window does not fit is dropped, or else moved."""
        b, shape, numbers = self._b, op.outputs[0].shape, op.params["dimension_numbers"]
        buffer = self._writable(op, op.inputs[0], op.outputs[0])
        starts, updates = map(self._array, op.inputs[1:])
        dropped = *numbers.inserted_window_dims, *numbers.operand_batching_dims
        along = dict(
            zip(operations.other_axes(shape, *dropped), numbers.update_window_dims, strict=True)
        )
        window = tuple(updates.shape[along[i]] if i in along else 1 for i in range(len(shape)))
        axes = (
            numbers.scatter_dims_to_operand_dims,
            numbers.operand_batching_dims,
            numbers.scatter_indices_batching_dims,
        )
        clips = op.params["mode"] == lax.GatherScatterMode.CLIP

        def step(indices: list[Index], _: list[Value]) -> list[Value]:
            for index, value in zip(indices, updates.read(indices), strict=True):
                batch = tuple(at for axis, at in enumerate(index) if axis not in along.values())
                target, fits = operations.locate(b, shape, window, starts, batch, axes)
                for axis, own in along.items():
                    target[axis] += index[own]
                place = flattened(shape, tuple(target))
                if op.blocks:
                    value = self._combined(op.blocks[0], *buffer.read([place]), value)
                buffer.write(place, value, None if clips else fits)
            return []

        sweep(b, updates.shape, pass_width(b, [updates], 2), step)
        return [buffer]

    def _combined(self, block: Block, *pair: Value) -> Value:
        """The result of a scatter's block, whose operations are all elementwise."""
        known = dict(zip(block.params, pair, strict=True))

        def value(var: Var) -> Value:
            return known[var] if var.value is None else constant(var.value.item(), var.dtype)

        for op in block.ops:
            [known[op.outputs[0]]] = elementwise.evaluate(self._b, op, [[*map(value, op.inputs)]])
        return value(block.results[0])

    def _while(self, op: Op) -> list[Buffer]:
        """It goes on while any run does. The mask keeps the carry of the runs that have left."""
        test, body = op.blocks
        for var in _multiplied_by_rows(body) if self._b.unrolling.vector > 1 else ():
            if not (matrix := self._array(var)).has_columns:
                spare = self._memory.temporary(var.size, var.dtype, False)
                self._known[var] = with_columns(self._b, matrix, spare)
        buffers = [self._carried(op, place) for place in range(len(op.inputs))]

        def goes_on() -> Value:
            [flag] = self._inner(test, self._contents(test.params, buffers), ()).results()
            return flag.item()

        with self._b.looping(goes_on):
            self._inner(body, self._contents(body.params, buffers), buffers).assign(buffers)
        return buffers

    def _carried(self, op: Op, place: int) -> Buffer:
        """A small array that every pass reads moves into registers, if the target has it so."""
        old, new, first = op.inputs[place], op.outputs[place], self._array(op.inputs[place])
        is_far = isinstance(first, Stored) and not first.buffer.is_registers
        if is_far and old.size <= self._b.unrolling.whole and _is_read_in_every_pass(op, place):
            return self._filled(new, first)
        return self._writable(op, old, new)

    def _cond(self, op: Op) -> list[Buffer]:
        """Each branch that some run takes is run, and writes the results of those runs."""
        b, index = self._b, self._array(op.inputs[0]).item()
        buffers: list[Buffer] = []
        for i, output in enumerate(op.outputs):
            olds = (_updated(branch, branch.results[i]) for branch in op.blocks)
            found = (self._reusable(op, old, output) for old in olds if old in self._known)
            buffer = next((x for x in found if x is not None and x not in buffers), None)
            # Lanes that no branch writes must not hold what LLVM calls undefined.
            if buffer is None and index.varies:
                buffer = self._filled(output, self._zeros(output))
            buffers.append(buffer or self._allocate(output))
        for number, branch in enumerate(op.blocks):
            relation = "ge" if number == len(op.blocks) - 1 else "eq" if number else "le"
            with b.when(b.compare(relation, index, number)):
                if b.unrolling.whole and _is_rare(branch):
                    self._in_memory(branch, buffers)
                else:
                    self._inner(branch, (), buffers).assign(buffers)
        return buffers

    def _in_memory(self, branch: Block, buffers: list[Buffer]) -> None:
        """Emit it on copies of what is in registers, so that it can have those for its own work."""
        b, known = self._b, {x: self._array(x) for x in branch.captured if x.value is None}
        held = {x.buffer: var for var, x in known.items() if isinstance(x, Stored)}
        held |= zip(buffers, branch.results, strict=True)
        with b.rolled():
            moved = {
                buffer: self._memory.temporary(var.size, var.dtype, False)
                for buffer, var in held.items()
                if buffer.is_registers and var.size > 1
            }
        for var, array in known.items():
            if isinstance(array, Stored) and array.buffer in moved:
                write(b, [moved[array.buffer]], [array])
                known[var] = Stored(b, var.shape, moved[array.buffer])
        inner = [moved.get(buffer, buffer) for buffer in buffers]
        with b.rolled():
            Emitter(b, self._memory, self._literals, branch, known, inner).assign(inner)
        for buffer, var in zip(buffers, branch.results, strict=True):
            if buffer in moved:
                write(b, [buffer], [Stored(b, var.shape, moved[buffer])])


def _multiplied_by_rows(body: Block) -> list[Var]:
    """The matrices from outside a loop whose rows give the last axis of a product inside it."""
    found = set()
    for op in (op for op in body.walk() if op.name == "dot_general"):
        summed, (batch, _) = op.params["dimension_numbers"]
        side = int(len(op.inputs[1].shape) > len(summed[1]))
        if not batch and len(op.inputs[side].shape) == 2 and tuple(summed[side]) == (1,):
            found.add(op.inputs[side])
    return [var for var in body.captured if var in found and min(var.shape) > 1]


def _is_rare(branch: Block) -> bool:
    """A guess: one with a loop in it, such as a factorisation, is there to be skipped."""
    return any(op.name == "while" for op in branch.walk())


def _is_read_in_every_pass(loop: Op, place: int) -> bool:
    """Whether that carry is read outside rare branches, by this loop or by one inside it."""
    body = loop.blocks[1]
    carry = body.params[place]

    def reads(op: Op) -> bool:
        if op.name == "while" and carry in op.inputs:
            return _is_read_in_every_pass(op, op.inputs.index(carry))
        return carry in op.reads() and not (op.name == "cond" and any(map(_is_rare, op.blocks)))

    return any(map(reads, body.ops))


def _updated(block: Block, var: Var) -> Var:
    """The array of which `var` is an updated copy, traced back as far as the block's start."""
    for op in reversed(block.ops):
        if var not in op.outputs:
            continue
        if op.name == "cond":
            olds = [_updated(x, x.results[op.outputs.index(var)]) for x in op.blocks]
            var = next((old for old in olds if old in op.reads()), var)
        elif op.name in ("dynamic_update_slice", "scatter", "while"):
            var = op.inputs[op.outputs.index(var)]
    return var
