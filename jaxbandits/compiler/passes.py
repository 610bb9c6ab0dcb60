"""Rewrites that make a graph cheaper to run, and the analysis of what differs between runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jaxbandits.compiler.ir import Block, Op, Var

MAY_OVERWRITE = frozenset({"dynamic_update_slice", "scatter", "while", "cond"})


def simplified(graph: Block, aliases: dict[Var, Var]) -> Block:
    """Each variable in `aliases` is replaced by the one that it maps to."""
    _fuse_products(graph)
    _Hoister(aliases).rewrite(graph, is_loop=False)
    _drop_unused(graph)
    _postpone_updates(graph)
    return graph


def varying(graph: Block, varies: Iterable[bool]) -> set[Var]:
    """The variables that may differ between runs, if the parameters marked in `varies` do."""
    found = {var for var, flag in zip(graph.params, varies, strict=True) if flag}
    ops, count = list(graph.walk()), -1
    while count != len(found):  # a carry that starts out shared may come to differ in a later pass
        count = len(found)
        for op in ops:
            found.update(_made_to_vary(op, found))
    return found


def _made_to_vary(op: Op, found: set[Var]) -> Iterable[Var]:
    if op.has_effect and not op.blocks:  # it may read what a run wrote to a mutable array
        yield from op.outputs
    elif op.name == "while" and op.blocks:
        test, body = op.blocks
        for first, carry, following, last in zip(
            op.inputs, body.params, body.results, op.outputs, strict=True
        ):
            if not found.isdisjoint((first, following, test.results[0])):
                yield from (carry, last)
    elif op.name == "cond":
        for i, output in enumerate(op.outputs):
            if not found.isdisjoint([*op.inputs, *(branch.results[i] for branch in op.blocks)]):
                yield output
    elif not found.isdisjoint(op.inputs):
        yield from op.outputs


def _fuse_products(graph: Block) -> None:
    """Make a sum and a product that only it reads one operation, "fma", with a single rounding.

    LLVM could choose these, but would choose differently for another number of lanes.
    """
    ops = list(graph.walk())
    blocks = [graph, *(block for op in ops for block in op.blocks)]
    uses = Counter(var for op in ops for var in op.inputs)
    uses.update(var for block in blocks for var in block.results)
    for block in blocks:
        products = {op.outputs[0]: op for op in block.ops if op.name == "mul"}
        for op in block.ops:
            if op.name not in ("add", "add_any", "sub") or op.outputs[0].dtype.kind != "f":
                continue
            if op.name == "sub" and all(var in products for var in op.inputs):
                continue  # rounding only one of two equal products would leave a difference
            for side, var in enumerate(op.inputs):
                factors = products[var].inputs if var in products and uses[var] == 1 else []
                if factors and var.shape == op.outputs[0].shape and factors[0].dtype == var.dtype:
                    is_difference = op.name == "sub"
                    op.params = {"minus_product": is_difference and side == 1}
                    op.params["minus_term"] = is_difference and side == 0
                    op.name, op.inputs = "fma", [*factors, op.inputs[1 - side]]
                    break


class _Scope(NamedTuple):
    is_loop: bool
    ops: list[Op]
    computed: dict[tuple, Op]


class _Hoister:
    """Computes nothing twice, and moves out of each loop what is the same in all its passes.

    Moving is safe even out of a branch, since no operation of the core can fail. A user's loops
    stay where they are, because one that a branch guards might never end.
    """

    def __init__(self, aliases: dict[Var, Var]) -> None:
        self._aliases, self._scopes = aliases, list[_Scope]()
        self._depths: dict[Var, int] = {}

    def rewrite(self, block: Block, is_loop: bool) -> None:
        self._depths |= dict.fromkeys(block.params, len(self._scopes))
        self._scopes.append(_Scope(is_loop, [], {}))
        for op in block.ops:
            op.inputs = [self._resolved(var) for var in op.inputs]
            for inner in op.blocks if op.name != "scatter" else ():
                self.rewrite(inner, is_loop=op.name == "while")
            self._place(op)
        block.results = [self._resolved(var) for var in block.results]
        block.ops = self._scopes.pop().ops

    def _resolved(self, var: Var) -> Var:
        while var in self._aliases:
            var = self._aliases[var]
        return var

    def _place(self, op: Op) -> None:
        depth = len(self._scopes) - 1
        if not op.has_effect:
            key = _identity(op, {})
            if earlier := next((s.computed[key] for s in self._scopes if key in s.computed), None):
                self._aliases.update(zip(op.outputs, earlier.outputs, strict=True))
                return
            if op.always_ends or op.name not in ("while", "cond"):
                depths = (self._depths.get(var, 0) for var in _all_read(op))
                needed = max(
                    (x for x in depths if x <= depth), default=0
                )  # deeper ones are its own
                depth = next(
                    (i for i in range(needed, depth) if self._scopes[i + 1].is_loop), depth
                )
            self._scopes[depth].computed[key] = op
        self._scopes[depth].ops.append(op)
        self._depths |= dict.fromkeys(op.outputs, depth)


def _all_read(op: Op) -> Iterator[Var]:
    yield from op.inputs
    for block in op.blocks if op.name != "scatter" else ():
        yield from (*block.results, *(var for inner in block.ops for var in _all_read(inner)))


def _identity(op: Op, local: dict[Var, int]) -> tuple:
    """Equal for operations that compute the same. Variables made inside them go by their number."""

    def made(variables: list[Var]) -> tuple:
        return tuple((local.setdefault(var, len(local)), var.shape, var.dtype) for var in variables)

    def read(variables: list[Var]) -> tuple:
        return tuple(local.get(var, var) for var in variables)

    blocks = (
        (made(block.params), *(_identity(x, local) for x in block.ops), read(block.results))
        for block in op.blocks
    )
    return op.name, *op.params.items(), read(op.inputs), *blocks, made(op.outputs)


def _drop_unused(graph: Block) -> None:
    """Remove the operations, loop carries and branch results that no result depends on."""
    ops, used, count = list(graph.walk())[::-1], set(graph.results), -1
    while count != len(used):
        count = len(used)
        for op in ops:
            if op.has_effect or not used.isdisjoint(op.outputs):
                used.update(_needed_by(op, used))

    def prune(block: Block) -> None:
        block.ops = [op for op in block.ops if op.has_effect or not used.isdisjoint(op.outputs)]
        for op in block.ops:
            if op.name in ("while", "cond"):
                op.keep_outputs([i for i, var in enumerate(op.outputs) if var in used])
            for inner in op.blocks:
                prune(inner)

    prune(graph)


def _needed_by(op: Op, used: set[Var]) -> Iterable[Var]:
    if op.name == "while":
        test, body = op.blocks
        yield from test.results
        for slot in zip(op.inputs, body.params, body.results, op.outputs, strict=True):
            if slot[1] in used or slot[3] in used:
                yield from slot
        return
    yield from op.inputs
    for block in op.blocks:
        yield from (
            x for x, output in zip(block.results, op.outputs, strict=True) if output in used
        )


def _postpone_updates(block: Block) -> None:
    """Put each update after the reads of the old array, so that it can work in place."""
    ops, waiting, awaited = list[Op](), list[Op](), set[Var]()
    for op in block.ops:
        for inner in op.blocks:
            _postpone_updates(inner)
        if op.name in MAY_OVERWRITE:
            waiting.append(op)
            awaited.update(op.outputs)
            continue
        if not awaited.isdisjoint(op.inputs):
            ops += waiting
            waiting, awaited = [], set()
        ops.append(op)
    block.ops = ops + waiting
