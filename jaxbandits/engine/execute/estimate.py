"""How long a simulation would take on this machine, from a moment's play of each kind of tile."""

import time
from collections import Counter

from jaxbandits.engine.execute.compiled import compiled_for
from jaxbandits.engine.execute.tiles import play
from jaxbandits.engine.execute.work import Work

_SAMPLE_SECONDS = 0.4


def estimated_seconds(work: Work) -> float:
    """Compiling included. It is an upper estimate where holds lengthen as rounds pass."""
    tiles: Counter[tuple] = Counter()
    examples = {}
    for batch in work.batches:
        kind = batch.program, batch.layout, batch.cells[0].case.horizon
        tiles[kind] += -(-len(batch.cells) * batch.runs // batch.layout.width)
        examples[kind] = batch
    compiling, playing = 0.0, 0.0
    with work.context.entered():
        for kind, batch in examples.items():
            began = time.perf_counter()
            code = compiled_for(batch.program, batch.layout, work.context)
            job = next(batch.tiles()).job(work.seed, work.rounds)
            compiled = time.perf_counter()
            done = play(job, code, _SAMPLE_SECONDS).done
            compiling += compiled - began
            playing += (time.perf_counter() - compiled) * job.horizon / done * tiles[kind]
    return compiling + playing / min(len(work.context.for_each_worker()), tiles.total())
