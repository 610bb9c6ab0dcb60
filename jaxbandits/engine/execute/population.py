"""Many candidates that differ only in their numbers, played again and again on one compilation."""

import contextlib
import math
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.lapack import single_threaded_blas
from jaxbandits.engine.backends.layout import NARROWEST, Layout, choose_layout, ideal_width
from jaxbandits.engine.execute.compiled import compiled_for, starter_for
from jaxbandits.engine.execute.remote import submitter
from jaxbandits.engine.execute.tiles import CALL_SECONDS, Chunk, Constants, Job, play
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.play.stepping import Review

_WIDEST_ON_XLA = 2**12  # XLA compiles for one width, which small batches must fill up to
_SENT_AT_ONCE = 64


class Setup(NamedTuple):
    """What all candidates share. `parameters` has a value for each that the program shares."""

    program: Program
    parameters: list[np.ndarray]
    seed: int
    horizon: int
    rounds: np.ndarray
    backend: str
    platform: str
    context: Context


class Population:
    """A candidate is a row of `leaves`, which hold the parameters that the program varies."""

    def __init__(self, setup: Setup, executor: Executor | None) -> None:
        self.setup, self._submit = setup, submitter(executor) if executor else None
        self._contexts = setup.context.for_each_worker()
        self._pool = ThreadPoolExecutor(_SENT_AT_ONCE if executor else len(self._contexts))
        self._cancelled, self._compiling = threading.Event(), threading.Lock()

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        try:
            with single_threaded_blas():
                yield
        finally:
            self._cancelled.set()
            self._pool.shutdown(cancel_futures=True)

    def start(self, leaves: list[np.ndarray], count: int) -> tuple[Constants, Review]:
        """Each candidate's constants, and its policy's review, with nothing played."""
        program, layout = self.setup.program, self._layout(count, workers=1)
        starter = starter_for(program, layout, self.setup.context)
        firsts = range(0, count, layout.width)
        jobs = (self._job(leaves, count, range(1), layout, first) for first in firsts)
        parts = [job.start(program, starter)[1:] for job in jobs]
        return jax.tree.map(lambda *x: np.concatenate(x)[:count], *parts)

    def play(
        self, leaves: list[np.ndarray], count: int, runs: range, variable: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variable by candidate, run and round, and whether each candidate gave a NaN."""
        lanes = count * len(runs)
        layout = self._layout(lanes, len(self._contexts))

        def one(number: int) -> tuple[np.ndarray, np.ndarray]:
            job = self._job(leaves, count, runs, layout, number * layout.width)
            context = self._contexts[number % len(self._contexts)]
            chunks = [*self._chunks(job, layout, context)]
            values = np.concatenate([chunk.kept[variable] for chunk in chunks])
            return values[: len(self.setup.rounds)].T, np.any(
                [chunk.broken for chunk in chunks], axis=0
            )

        tiles = self._pool.map(one, range(math.ceil(lanes / layout.width)))
        values, broken = (np.concatenate(x)[:lanes] for x in zip(*tiles, strict=True))
        return values.reshape(count, len(runs), -1), np.any(broken.reshape(count, -1), axis=1)

    def _chunks(self, job: Job, layout: Layout, context: Context) -> Iterator[Chunk]:
        if self._submit is None:
            with self._compiling:  # so that two threads do not compile the same
                compiled = compiled_for(self.setup.program, layout, context)
            with context.entered():
                yield play(job, compiled, go_on=lambda _: not self._cancelled.is_set())
            return
        while job.done < job.horizon:
            future = self._submit(self.setup.program, layout, job)
            while wait([future], CALL_SECONDS).not_done:
                if self._cancelled.is_set():
                    future.cancel()
                    return
            yield (chunk := future.result())
            job = job._replace(done=chunk.done, state=chunk.state)

    def _layout(self, lanes: int, workers: int) -> Layout:
        footprint, where = self.setup.program.footprint, (self.setup.backend, self.setup.platform)
        if self.setup.backend == "xla":
            return Layout(min(ideal_width(footprint, *where), _WIDEST_ON_XLA), "xla")
        width = choose_layout(footprint, lanes, workers, *where).width
        # A narrower tile would need a second kernel, compiled for fewer lanes.
        return Layout(max(width, min(NARROWEST, ideal_width(footprint, *where))), "llvm")

    def _job(self, leaves: list, count: int, runs: range, layout: Layout, first: int) -> Job:
        """Candidates are laid end to end, each with all of `runs`. Spare lanes repeat the last."""
        setup, lanes = self.setup, np.arange(first, first + layout.width)
        owners, offsets = np.divmod(np.minimum(lanes, count * len(runs) - 1), len(runs))
        own, shapes = iter(leaves), setup.program.code.signature.parameters
        parameters = [
            np.asarray(next(own)[owners] if varies else shared, like.dtype)
            for varies, shared, like in zip(
                setup.program.varies, setup.parameters, shapes, strict=True
            )
        ]
        numbers = (runs.start + offsets).astype(np.uint32)
        rounds = np.union1d(setup.rounds, [setup.horizon])  # the loop ends at a recorded round
        return Job(parameters, numbers, setup.seed, setup.horizon, rounds, stops_if_broken=False)
