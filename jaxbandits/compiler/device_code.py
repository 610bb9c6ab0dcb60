"""A graph as PTX for a GPU, less the work that all runs share, which the host does.

One thread would be slow at that work, and every thread would keep its own copy of the outcome.
"""

import numpy as np

from jaxbandits.compiler.gpu import GPU, ThreadMemory
from jaxbandits.compiler.ir import I32, Block, Op, Var
from jaxbandits.compiler.kernel import Interface, Kernel, emit
from jaxbandits.compiler.target import Cache, Target, uncached

# These cost no instruction and no memory, so each side has its own.
_VIEWS = frozenset({"broadcast_in_dim", "iota", "reshape", "squeeze", "transpose", "slice", "rev"})


class DeviceCode:
    """It takes over `graph`, which it changes. An array that varies is (groups, ..., `stride`).

    Attributes:
        on_host: From the shared arguments to the other shared arrays that are needed.
        arguments: The kernel's: those of `graph`, and then the results of `on_host`.
        known: For each of the graph's `results` that is among `arguments`, its number there.
        parameters: What a launch is given after the heap's address, `heap_bytes` and a zero. They
            are numbered through `arguments`, `results` and `constants`.
        heap_bytes: The working memory of one group.
    """

    def __init__(
        self,
        graph: Block,
        interface: Interface,
        stride: int,
        runs_once: bool,
        cache: Cache = uncached,
    ) -> None:
        # With constants worked out, a position that is known picks its register.
        constant_ops, ops, _ = _parted(graph.ops, {*graph.params})
        folded = _missing(Block(graph.params, ops, graph.results))
        values = _on_host(Block([], constant_ops, folded), runs_once, cache)(1, [])
        for var, value in zip(folded, values, strict=True):
            var.value = value

        flags = zip(graph.params, interface.arguments, strict=True)
        shared = [var for var, varies in flags if not varies]
        shared_ops, ops, reached = _parted(ops, {*graph.params} - {*shared})
        pairs = enumerate(zip(graph.results, interface.results, strict=True))
        settled = {i: var for i, (var, varies) in pairs if not varies and var not in reached}
        nothing = Var((0,), I32, np.zeros(0, I32))
        results = [nothing if i in settled else var for i, var in enumerate(graph.results)]
        needed = dict.fromkeys([*_missing(Block(graph.params, ops, results)), *settled.values()])
        made = [var for var in needed if var not in shared]
        self.on_host = _on_host(Block(shared, shared_ops, made), runs_once, cache)
        self.arguments, self.results = [*graph.params, *made], graph.results
        self.known = {i: self.arguments.index(var) for i, var in settled.items()}

        interface = interface._replace(arguments=(*interface.arguments, *[False] * len(made)))
        target = GPU(stride=stride)
        text, memory = emit(Block(self.arguments, ops, results), interface, target, 1, runs_once)
        assert isinstance(memory, ThreadMemory)
        self.ptx = target.compiled(text, cache).decode()
        self.parameters, self.constants = [*memory.parameters], memory.constants
        self.heap_bytes = memory.heap_bytes


def _parted(ops: list[Op], sources: set[Var]) -> tuple[list[Op], list[Op], set[Var]]:
    """The operations that `sources` do not reach; the others, with all views; what they reach."""
    reached, apart, others = set(sources), [], []
    for op in ops:
        if is_apart := reached.isdisjoint(op.reads()):
            apart.append(op)
        else:
            reached.update(op.outputs)
        if not is_apart or op.name in _VIEWS:
            others.append(op)
    return apart, others, reached


def _missing(block: Block) -> list[Var]:
    return [var for var in block.captured if var.value is None]


def _on_host(graph: Block, runs_once: bool, cache: Cache) -> Kernel:
    interface = Interface((False,) * len(graph.params), (False,) * len(graph.results))
    return Kernel(graph, interface, Target.host(), Target.host().lanes, runs_once, cache)
