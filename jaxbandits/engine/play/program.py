"""Traced code, and which of its arrays differ between the runs of a tile."""

import functools
from typing import NamedTuple

import jax

from jaxbandits import compiler
from jaxbandits.engine.backends.layout import Footprint
from jaxbandits.engine.backends.tracing import PROGRAMS_KEPT, Traced, graph_for, nbytes
from jaxbandits.engine.play.code import Code


class Program(NamedTuple):
    """Only the arrays that differ between runs are kept for each run.

    So a value that they share, such as LinUCB's radius, is computed once a round for the whole
    tile, and a `lax.cond` on a shared counter stays a real branch.

    Each mask has a flag for each leaf: of the parameters, of the state, and of (key, problem).
    """

    code: Code
    varies: tuple[bool, ...]
    state_varies: tuple[bool, ...]
    fixed_varies: tuple[bool, ...]
    footprint: Footprint

    @classmethod
    def of(cls, code: Code, varies: tuple[bool, ...]) -> "Program":
        state = tuple(jax.tree.leaves(code.start.outputs[0]))
        state_varies, fixed_varies = _masks(code.start, code.advance, varies)
        parameters = nbytes(code.signature.parameters, varies)
        footprint = Footprint(nbytes(state, state_varies), code.noise_bytes, parameters)
        return cls(code, varies, state_varies, fixed_varies, footprint)

    @property
    def holds_differ(self) -> bool:
        """Whether runs that jump do so at different rounds."""
        structure = jax.tree.structure(self.code.start.outputs[0])
        return self.code.signature.jumps and jax.tree.unflatten(structure, self.state_varies).ends

    @property
    def start_interface(self) -> compiler.Interface:
        constants = len(jax.tree.leaves(self.code.start.outputs[2:]))
        results = *self.state_varies, *self.fixed_varies, *[True] * constants
        return compiler.Interface((*self.varies, False, False, True), results)

    @property
    def advance_interface(self) -> compiler.Interface:
        carried = *self.state_varies, *[True] * len(self.code.outputs)
        arguments = *carried, *self.varies, *self.fixed_varies, False, False, False, False
        in_place = tuple(i for i, varies in enumerate(carried) if varies)
        return compiler.Interface(arguments, (*carried, True), in_place)


@functools.lru_cache(PROGRAMS_KEPT)
def _masks(start: Traced, advance: Traced, varies: tuple[bool, ...]) -> tuple[tuple, tuple]:
    def results(traced: Traced, *flags: bool) -> list[bool]:
        graph = graph_for(traced)
        found = compiler.varying(graph, flags)
        return [var in found for var in graph.results]

    states, kept, _, others, _ = (len(jax.tree.leaves(part)) for part in advance.inputs)
    first = results(start, *varies, False, False, True)
    state, fixed = first[:states], first[states : states + others]
    while True:  # a leaf that starts out shared may come to differ after some rounds
        after = results(advance, *state, *[True] * kept, *varies, *fixed, *[False] * 4)
        after = [old or new for old, new in zip(state, after, strict=False)]
        if after == state:
            return tuple(state), tuple(fixed)
        state = after
