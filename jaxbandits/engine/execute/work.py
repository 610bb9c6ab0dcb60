"""A planned simulation, and the sizes that follow from it."""

import functools
import math
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass

import jax
import numpy as np

from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.tracing import nbytes
from jaxbandits.engine.checkpoint.folder import Checkpoint, opened
from jaxbandits.engine.checkpoint.identity import code_of, study_of, toolchain_of
from jaxbandits.engine.execute.plan import Batch
from jaxbandits.engine.play.diagnostics import LAST_DIMENSIONS
from jaxbandits.engine.play.driver import SLOTS
from jaxbandits.engine.play.states import assert_shape
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.engine.sweep.grid import Label
from jaxbandits.results.streaming import QUANTILE_RUNS, STATISTICS


@dataclass(frozen=True)
class Work:
    """A request to `simulate` that has been checked and planned."""

    axes: dict[str, list[Label]]
    cells: list[Cell]
    batches: list[Batch]
    rounds: np.ndarray  # to record
    settings: dict
    context: Context

    @property
    def runs(self) -> int:
        return self.settings["runs"]

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @property
    def keeps_runs(self) -> bool:
        return self.settings["keep"] == "runs"

    def checkpoint_at(self, path: str | os.PathLike[str]) -> AbstractContextManager[Checkpoint]:
        toolchain = toolchain_of(self.context.device.platform)
        codes = {cell: batch.program.code for batch in self.batches for cell in batch.cells}
        # Probes are listed as traces, so that a checkpoint without them is another study.
        probes = [f"{name} ({keep})" for name, keep in self.settings.get("probes", {}).items()]
        settings = self.settings | {"trace": self.settings["trace"] + probes}
        study = study_of(settings, self.cells, self.rounds)
        return opened(path, study, code_of({x: codes[x] for x in self.cells}, toolchain), toolchain)

    def check_names(self) -> None:
        """In a result, the variables and the dimensions share one set of names."""
        taken = dict.fromkeys(self.axes, "an axis of the sweep")
        own = ["run", "round", *(LAST_DIMENSIONS[n] for n, x in self.outputs.items() if x.shape)]
        own += [f"{name}_curves" for name in self.summarised]
        own += ["statistic", "curve_round"] if self.summarised else []
        for names, role in (
            (set(own), "a part of the result"),
            (self.outputs, "a metric, trace or probe"),
        ):
            for name in names:
                if name in taken:
                    raise ValueError(f"{name!r} names both {role} and {taken[name]}: rename one")
                taken[name] = role

    @property
    def total_rounds(self) -> int:
        return self.runs * sum(cell.case.horizon for cell in self.cells)

    @functools.cached_property
    def rounds_by_run(self) -> np.ndarray:
        """The rounds at which each run's value is kept, and not only statistics over runs."""
        return (
            self.rounds
            if self.keeps_runs
            else np.unique([cell.case.horizon for cell in self.cells])
        )

    @functools.cached_property
    def outputs(self) -> dict[str, jax.ShapeDtypeStruct]:
        outputs: dict[str, jax.ShapeDtypeStruct] = {}
        for batch in self.batches:
            for name, output in batch.program.code.outputs.items():
                if name not in LAST_DIMENSIONS:
                    assert_shape(output, (), f"{name} must be one number a round")
                if outputs.setdefault(name, output).shape != output.shape:
                    raise ValueError(
                        f"trace cannot keep {name!r} when the sweep changes its length: "
                        "leave it out, or simulate each size apart"
                    )
        return outputs

    @functools.cached_property
    def summarised(self) -> list[str]:
        """The outputs whose curves are kept as statistics."""
        parameters = [name for name, x in self.outputs.items() if not x.shape and name != "arm"]
        return [] if self.keeps_runs else parameters

    @property
    def result_bytes(self) -> int:
        places = math.prod(map(len, self.axes.values()))
        by_run = places * self.runs * len(self.rounds_by_run) * nbytes(self.outputs)
        rows = places * len(STATISTICS) + 3 * min(self.runs, QUANTILE_RUNS)
        return by_run + 8 * rows * len(self.rounds) * len(self.summarised)

    @property
    def tile_bytes(self) -> int:
        """The most that one tile holds: its inputs, its state and what it records."""

        def held(batch: Batch) -> int:
            recorded = (len(self.rounds) + SLOTS) * nbytes(batch.program.code.outputs)
            by_lane = sum(batch.program.footprint) + recorded
            return nbytes(batch.program.code.signature.parameters) + by_lane * batch.layout.width

        return max(map(held, {(b.program, b.layout): b for b in self.batches}.values()))
