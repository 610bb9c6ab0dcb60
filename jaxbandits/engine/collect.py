"""Gathering what batches give into the labelled arrays of a result, and into its cases."""

import dataclasses
import functools
import itertools
import math
from collections import defaultdict
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxbandits.engine.batching import Segment, with_rows
from jaxbandits.engine.plan import Plan
from jaxbandits.engine.play.diagnostics import LAST_DIMENSIONS
from jaxbandits.engine.play.probes import Probes
from jaxbandits.engine.runs import Outputs
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.sweep.families import Family
from jaxbandits.engine.workers import Stretch
from jaxbandits.garbage import collector_paused
from jaxbandits.results.streaming import STATISTICS, Running, summarised
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.conjectures import ends_of
from jaxbandits.theory.ranges import range_of
from jaxbandits.verdicts.scales import check_inside

if TYPE_CHECKING:
    import xarray as xr

# All that a result keeps of a finished batch, which a checkpoint saves too. An array's name is
# "segment/kind/variable", and its kind is "runs", or for statistics "moments" and "sample".
Kept = dict[str, np.ndarray]
Constants = dict[Cell, dict[range, dict]]  # those of `Runs`, by cell and runs


class Collector:
    """An entry that does not exist, such as a round past a shorter horizon, is NaN, or -1.

    Attributes:
        constants: Those of the runs that were played. Where all start alike, one run's serve.
        seconds: For each cell that was played, what a run takes when every worker is busy.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._positions = {axis: {x: i for i, x in enumerate(xs)} for axis, xs in plan.axes.items()}
        self._curves: dict[tuple[Cell, str], Running] = defaultdict(lambda: Running(plan.runs))
        self.constants: Constants = defaultdict(dict)
        self.seconds: dict[Cell, float] = {}
        self._backends: set[str] = set()
        self._played_on: dict[str, set[str]] = defaultdict(set)
        shape = (*map(len, plan.axes.values()), plan.runs, len(plan.rounds_by_run))
        self._arrays = {
            name: np.full((*shape, *x.shape), np.nan if x.dtype.kind == "f" else -1, x.dtype)
            for name, x in plan.outputs.items()
        }

    def kept_of(self, segments: list[Segment], outputs: Outputs) -> Kept:
        kept, places = {}, enumerate(with_rows(segments))
        for (i, (segment, rows)), name in itertools.product(places, outputs):
            curves = outputs[name][rows]
            kept[f"{i}/runs/{name}"] = curves if self._plan.keeps_runs else curves[:, -1:]
            if name in self._plan.summarised:
                moments, sample = summarised(curves, segment.runs)
                kept |= {f"{i}/moments/{name}": moments, f"{i}/sample/{name}": sample}
        return kept

    def add(self, segments: list[Segment], kept: Kept) -> None:
        plan = self._plan
        for key, values in kept.items():
            i, kind, name = key.split("/", 2)
            cell, runs = segments[int(i)]
            if kind == "runs":
                last = np.searchsorted(plan.rounds_by_run, cell.case.horizon) + 1
                place = slice(runs.start, runs.stop), slice(last - values.shape[1], last)
                self._arrays[name][(*self._place(cell), *place)] = values
            elif kind == "moments":
                self._curves[cell, name].add(runs, values, kept[f"{i}/sample/{name}"])

    def note(self, segments: list[Segment], finished: Stretch) -> None:
        """The constants and the pace of a batch that was played to its horizon."""
        pace = finished.seconds / len(finished.broken) / self._plan.options.workers
        for (cell, runs), rows in with_rows(segments):
            self.seconds[cell] = min(self.seconds.get(cell, pace), pace)
            if cell.family or cell not in self.constants:
                own = constants_of(finished.constants, rows, len(runs))
                self.constants[cell][runs if cell.family else range(1)] = own

    def credit(self, backend: str, played_on: dict[str, str]) -> None:
        """Note a back end, a kind of device and the libraries' versions that played some runs."""
        self._backends.add(backend)
        for name, value in played_on.items():
            self._played_on[name].add(value)

    def settings(self) -> Record:
        versions = {name: " + ".join(sorted(values)) for name, values in self._played_on.items()}
        played_by = {"device": versions.pop("device"), "versions": versions}
        return self._plan.settings | played_by | {"backend": "+".join(sorted(self._backends))}

    def dataset(self) -> "xr.Dataset":
        for (cell, name), running in self._curves.items():
            rows, curves = running.statistics(), self.labelled[f"{name}_curves"].values
            curves[(*self._place(cell), ..., slice(rows.shape[1]))] = rows
        return self.labelled

    @functools.cached_property
    @collector_paused()
    def labelled(self) -> "xr.Dataset":
        """The arrays that are being filled. The first one takes a second, to import xarray."""
        import xarray as xr

        plan, variables = self._plan, {}
        for name, array in self._arrays.items():
            last = [LAST_DIMENSIONS[name]] if plan.outputs[name].shape else []
            variables[name] = (*plan.axes, "run", "round", *last), array
        coordinates = plan.axes | {"run": np.arange(plan.runs), "round": plan.rounds_by_run}
        shape = (*map(len, plan.axes.values()), len(STATISTICS), len(plan.rounds))
        for name in plan.summarised:
            dims = *plan.axes, "statistic", "curve_round"
            variables[f"{name}_curves"] = dims, np.full(shape, math.nan)
            coordinates |= {"statistic": list(STATISTICS), "curve_round": plan.rounds}
        return xr.Dataset(variables, coordinates)

    def _place(self, cell: Cell) -> list:
        """Where a cell lies in the arrays. It is repeated along an axis that it does not have."""
        return [
            positions[cell.case.labels[axis]] if axis in cell.case.labels else slice(None)
            for axis, positions in self._positions.items()
        ]


def cases_of(plan: Plan, played: Constants) -> dict[Cell, Case]:
    """With their constants: one number where all runs agree, and otherwise one for each run.

    Runs that are not among those `played`, as they came from a checkpoint, are started again.
    """
    parts = defaultdict(dict, {cell: dict(by_runs) for cell, by_runs in played.items()})
    for group in plan.groups:
        for (cell, runs), rows, started in plan.starts(
            group, {x: [*parts[x]] for x in group.cells}
        ):
            parts[cell][runs] = constants_of(started.constants, rows, len(runs))
    cases, extremes = {}, functools.cache(Family.extremes)
    for cell in plan.cells:
        case = dataclasses.replace(cell.case, extremes=extremes(cell.family) if cell.family else {})
        in_order = [parts[cell][runs] for runs in sorted(parts[cell], key=lambda x: x.start)]
        cases[cell] = completed(case, in_order, plan.options.probes, plan.rounds)
    return cases


def constants_of(of_batch: dict | None, rows: slice, runs: int) -> dict:
    return jax.tree.map(lambda x: _compact(x[rows], runs), of_batch)


def completed(case: Case, constants: list[dict], probes: Probes, rounds: np.ndarray) -> Case:
    """With the constants of some batches, and the ranges that its probes declare."""
    case = dataclasses.replace(case, **jax.tree.map(_joined, *constants))
    t, declared = rounds[rounds <= case.horizon], [(n, x.within) for n, x in probes if x.within]
    ranges = {name: np.array([t, *ends_of(within, case, t)]) for name, within in declared}
    return dataclasses.replace(case, probe_ranges=case.probe_ranges | ranges)


def check_probes(case: Case, rounds: np.ndarray, outputs: Outputs, rows: slice) -> None:
    """Refuse runs that leave the range that a probe declares. `rounds` are those of `outputs`."""
    for name in case.probe_ranges.keys() & outputs.keys():
        values = outputs[name][rows]
        t = rounds[: values.shape[1]]
        check_inside(
            case, name, t, values.min(axis=0), values.max(axis=0), *range_of(case, name, t)
        )


def _compact(values: np.ndarray, runs: int) -> np.ndarray:
    """A constant that the runs share takes no memory for each."""
    if (values != values[0]).any():
        return values.copy()
    return np.ndarray(runs, values.dtype, values[:1].copy(), strides=0)


def _joined(*parts: np.ndarray) -> np.ndarray | float:
    first = parts[0][0]
    differs = sum(map(len, parts)) > 1 and any((part != first).any() for part in parts)
    return np.concatenate(parts) if differs else first.item()
