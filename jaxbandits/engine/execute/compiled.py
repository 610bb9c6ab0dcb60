"""A program's two functions, compiled for a tile."""

from typing import NamedTuple

from jaxbandits.engine.backends.batch import Batched, batched
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.layout import Layout
from jaxbandits.engine.play.program import Program


class Compiled(NamedTuple):
    program: Program
    start: Batched
    advance: Batched
    device: str  # its kind, such as "cpu"


def starter_for(program: Program, layout: Layout, context: Context) -> Batched:
    return batched(program.code.start, program.start_interface, layout, context, runs_once=True)


def compiled_for(program: Program, layout: Layout, context: Context) -> Compiled:
    """For that context's device, from any thread."""
    with context.entered():
        advance = batched(program.code.advance, program.advance_interface, layout, context)
        start = starter_for(program, layout, context)
        return Compiled(program, start, advance, context.device.device_kind)
