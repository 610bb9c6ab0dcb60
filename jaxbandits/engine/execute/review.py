"""Holding each run's first state to its policy's `review`, before the loop is compiled."""

from collections.abc import Iterable

import numpy as np

from jaxbandits.core.checks import Condition
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.execute.compiled import starter_for
from jaxbandits.engine.execute.plan import Batch
from jaxbandits.engine.play.stepping import Review


def review(batches: Iterable[Batch], seed: int, context: Context) -> None:
    """Raise on the first fatal failure. Each piece of advice is given once, for its first cell."""
    advised: set[str] = set()
    for batch in batches:
        if not batch.program.code.is_reviewed:
            continue
        for tile in batch.tiles():
            # A cell's runs differ in what is reviewed only if each has its own instance.
            places = [p for p in tile.places() if p[0].cell.family or p[0].runs.start == 0]
            if not places:
                continue
            starter = starter_for(batch.program, batch.layout, context)
            found: Review = tile.job(seed, np.zeros(0)).start(batch.program, starter)[-1]
            for (cell, _), lanes in places:
                for (_, demand, fatal), (holds, value) in found.items():
                    failed = np.flatnonzero(~holds[lanes])
                    if failed.size and demand not in advised:
                        shown = None if value is None else value[lanes][failed[0]]
                        Condition(False, demand, shown, fatal).enforce(f"{cell.name}: ")
                        advised.add(demand)
