"""Playing a few saved runs again, so that new runs are never mixed with those of other code.

A checkpoint does this before it resumes, and `settle` before it plays further runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from jaxbandits.engine.batching import Group, Segment, with_rows
from jaxbandits.engine.collect import completed, constants_of
from jaxbandits.engine.dispatch import Dispatcher, Task
from jaxbandits.engine.options import Options
from jaxbandits.engine.runs import Outputs
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.workers import Stretch
from jaxbandits.results.replay import differences
from jaxbandits.theory.case import Record

RUNS_COMPARED = 16  # of each cell
# Under other rounding, most runs of LinUCB or Exp3 part ways in the end, but few by this round.
_BEFORE_TIES = {"float32": 64, "float64": 512}
_FALSE_ALARM = 1e-3  # the chance that the sign test blames rounding on the code, in any cell


class Saved(NamedTuple):
    """Some runs that were played in one batch of `group`.

    Attributes:
        outputs: Those that are one number, by run and round. One that was not kept is NaN.
        arithmetic: As much as is known of a `Stretch.arithmetic`.
        until: The round up to which they are played again.
    """

    group: Group
    segments: list[Segment]
    outputs: Outputs
    arithmetic: Record
    until: int


def first_change(
    saved: Sequence[Saved], rounds: np.ndarray, seed: int, options: Options
) -> str | None:
    """In words, the first cell whose runs are not what they were. `rounds` are those of `saved`.

    With the same arithmetic a run repeats. With another, it may part ways at a near tie, but
    seldom early, and as often for the better as for the worse.
    """
    found: dict[Cell, list[tuple]] = {cell: [] for batch in saved for cell, _ in batch.segments}
    tasks = (Task(x.group.batch(x.segments, seed), x, until=x.until) for x in saved)
    with Dispatcher(options) as dispatcher:
        for task, stretch in dispatcher.play(tasks, rounds, stops_if_broken=False):
            for (cell, _), rows in () if stretch.snapshot else with_rows(task.place.segments):
                found[cell].append(_compared(cell, task.place, stretch, rows, rounds))
    doubts = []
    for cell, comparisons in found.items():
        sure, early, parted, rise = map(np.concatenate, zip(*comparisons, strict=True))
        moved = rise[parted & (rise != 0)]
        chance = 2 * scipy.special.bdtr(min(sum(moved > 0), sum(moved < 0)), len(moved), 0.5)
        finding = f"{cell.name}: {parted.sum()} of {len(parted)} saved runs now go otherwise"
        if sure.any() or early.sum() > len(early) // 4 or chance < _FALSE_ALARM / len(found):
            return finding
        doubts += [finding] * int(parted.sum() > len(parted) // 4)
    if doubts:
        options.warn_once(
            "parted",
            f"{doubts[0]}, though they begin alike and are on the whole no better or worse. "
            "Rounding on another device, back end or version does that, and is harmless. If you "
            "changed the code, start afresh",
        )
    return None


def _compared(cell: Cell, saved: Saved, stretch: Stretch, rows: slice, rounds: np.ndarray) -> tuple:
    """For each run: whether it parts with no excuse, with little, or at all; and its loss."""
    regrets = saved.outputs["regret"][rows]
    [seen] = np.nonzero(~np.isnan(regrets[0]) & (rounds <= saved.until))
    constants = constants_of(stretch.constants, rows, len(regrets))
    case, differs = (
        completed(cell.case, [constants], (), rounds),
        np.zeros(regrets[:, seen].T.shape, bool),
    )
    for name in saved.outputs.keys() & stretch.outputs.keys():
        then, now = (x[name][rows][:, seen].T for x in (saved.outputs, stretch.outputs))
        is_kept = ~np.isnan(then)
        differs |= is_kept & differences(case, name, rounds[seen], np.where(is_kept, then, 0), now)
    is_same = saved.arithmetic.items() <= stretch.arithmetic.items()
    # If even the first round that was kept differs, nothing says that the code is the same.
    early = max(_BEFORE_TIES[saved.group.program.code.signature.dtype], rounds[seen[0]])
    rise = stretch.outputs["regret"][rows, seen[-1]] - regrets[:, seen[-1]]
    parted, is_exact = differs.any(axis=0), is_same and saved.group.program.backend.repeats_exactly
    return parted & is_exact, differs[is_same | (rounds[seen] <= early)].any(axis=0), parted, rise
