"""A search's candidates, which differ only in their numbers, played on one compilation."""

from collections.abc import Iterator

import jax
import numpy as np

from jaxbandits.core import Policy
from jaxbandits.engine.batching import signature_of
from jaxbandits.engine.dispatch import Dispatcher, Task
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.program import Program, code_for
from jaxbandits.engine.play.stepping import Review
from jaxbandits.engine.runs import Batch, Outputs, Runs
from jaxbandits.engine.sweep.cells import single_cell
from jaxbandits.search.instances import Instances

Constants = dict[str, dict[str, np.ndarray]]  # "tuned", "declared" and "truth", by name


class Population:
    """A candidate is a row of `leaves`, which hold the parameters that the program varies.

    Their second axis is of its instances: one for all runs, or one for each.

    Attributes:
        rounds: Those at which candidates are scored.
        dispatcher: To be entered for as long as the search plays.
    """

    def __init__(
        self,
        instances: Instances,
        policy: Policy,
        horizon: int,
        rounds: np.ndarray,
        seed: int,
        trace: tuple[str, ...],
        options: Options,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(
                "policy must be one Policy, such as LinUCB() with its parentheses; "
                f"got {policy!r:.60}"
            )
        # Only the shapes of the numbers that vary are used.
        blanks = [np.zeros((1, *x.shape), x.dtype) for x in instances.traced.outputs[0]]
        cell = single_cell(instances.instance(blanks, 0), policy, horizon, seed, options)
        instances.tell(cell.policy, cell.env)
        code = code_for(signature_of([cell], trace, options)._replace(told=instances.told))
        varies = *instances.varies, *[False] * (len(cell.parameters) - len(instances.varies))
        self.program = Program.of(code, options.backend_for(code, cell.name), varies)
        self.horizon, self.rounds, self.seed = horizon, rounds, seed
        self._shared, self._context, self._workers = (
            cell.parameters,
            options.context,
            options.workers,
        )
        self.dispatcher = Dispatcher(options)

    def start(self, leaves: list[np.ndarray], count: int) -> tuple[Constants, Review]:
        """The constants and the policy's review, by candidate and instance, with nothing played."""
        batches = self._batches(leaves, count, range(leaves[0].shape[1]), workers=1)
        started = (Runs(batch.on_host, self._context) for batch in batches)
        return jax.tree.map(
            lambda *x: np.concatenate(x).reshape(count, -1, *x[0].shape[1:]),
            *[(x.constants, x.review) for x in started],
        )

    def play(
        self, leaves: list[np.ndarray], count: int, runs: range, variable: str, cut: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variable by candidate, run and round, and whether each candidate gave a NaN.

        With `cut`, it is infinite in a run that the horizon cut short.
        """

        def read(outputs: Outputs) -> np.ndarray:
            values = outputs[variable]
            return np.where(outputs["stopped"] == 0, np.inf, values) if cut else values

        batches = self._batches(leaves, count, runs, self._workers)
        tasks = (Task(batch, place) for place, batch in enumerate(batches))
        record = np.union1d(self.rounds, [self.horizon])  # so that a NaN at the end is seen
        finished = {
            task.place: (read(stretch.outputs)[:, : len(self.rounds)], stretch.broken)
            for task, stretch in self.dispatcher.play(tasks, record, stops_if_broken=False)
            if stretch.done == self.horizon
        }
        values, broken = map(np.concatenate, zip(*map(finished.get, sorted(finished)), strict=True))
        return values.reshape(count, len(runs), -1), np.any(broken.reshape(count, -1), axis=1)

    def _batches(self, leaves: list, count: int, runs: range, workers: int) -> Iterator[Batch]:
        """Candidates are laid end to end, each with all of `runs`."""
        program, total = self.program, count * len(runs)
        width = program.backend.reusable_width(program.footprint, total, workers)
        for first in range(0, total, width):
            owners, offsets = np.divmod(np.arange(first, min(first + width, total)), len(runs))
            own = (x[owners, offsets % x.shape[1]] for x in leaves)
            pairs = zip(program.varies, self._shared, strict=True)
            parameters = [next(own) if varies else shared for varies, shared in pairs]
            yield Batch(program, width, parameters, runs.start + offsets, self.seed, self.horizon)
