"""The dispatcher gives batches to workers: a thread for each core or device, or an executor."""

import functools
import math
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from jaxbandits.engine import workers
from jaxbandits.engine.context import Context
from jaxbandits.engine.options import Options
from jaxbandits.engine.pacing import CALL_SECONDS
from jaxbandits.engine.play.driver import SLOTS
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.runs import Batch
from jaxbandits.engine.tracing import PROGRAMS_KEPT, nbytes
from jaxbandits.engine.workers import Job, Stretch

if TYPE_CHECKING:
    from tqdm import tqdm

# An unfinished batch comes back this often if it is to be saved, or if its worker may be lost.
STRETCH_SECONDS = 10.0
_MOST_SENT, _MOST_BYTES_SENT = 2048, 2**29  # to an executor, and not yet back
_SECONDS_WITHOUT_THREADS = 0.005  # work so brief is done sooner than it is handed over
_PATIENCE_SECONDS = 0.5  # how long to wait for the calls under way, once work is cancelled
_QUIET_SECONDS = 2.0  # work shorter than this shows no bar, unless one is asked for


class Task(NamedTuple):
    """A batch, all that it has played so far, and the caller's note of where its runs belong."""

    batch: Batch
    place: Any
    so_far: Stretch | None = None
    until: int | None = None  # the last round to play, if not the horizon

    @property
    def done(self) -> int:
        return self.so_far.done if self.so_far else 0


class Dispatcher:
    """A context manager: on leaving it, as after Ctrl-C or an error, all work is cancelled.

    `on_rounds` is given the rounds played since it was last called, summed over runs.
    """

    def __init__(
        self, options: Options, on_rounds: Callable[[int], object] = lambda rounds: None
    ) -> None:
        self._executor, self._on_rounds, self._warn = options.executor, on_rounds, options.warn_once
        self._contexts = [*map(options.context.for_worker, range(options.threads))]
        self._idle: queue.SimpleQueue[Context] = queue.SimpleQueue()
        for context in self._contexts:
            self._idle.put(context)
        self._rounds: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._pending: dict[Future[Stretch], Task] = {}
        self._cancelled = threading.Event()
        self._seconds_to_spare = _SECONDS_WITHOUT_THREADS
        self._pickled_code = functools.cache(workers.pickled_code)

    def __enter__(self) -> Self:
        self._resources = ExitStack()
        self._threads = ThreadPoolExecutor(len(self._contexts))
        self._has_limited_blas = False
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        under_way = [future for future in self._pending if not future.cancel()]
        # A call that is longer than usual is left to end alone, so that Ctrl-C is prompt.
        wait(() if self._executor else under_way, _PATIENCE_SECONDS)
        self._resources.close()

    def compile_ahead(self, loops: Iterable[tuple[Program, int]]) -> None:
        """Compile programs side by side, each for a width, so that no worker waits for another."""
        for program, width in loops if self._executor is None else ():
            if _pace_of(program, width).seconds == math.inf:  # one that has played is compiled
                self._threads.submit(program.compiled_loop, width, self._contexts[0])

    def play(
        self,
        tasks: Iterable[Task],
        record: np.ndarray,
        in_stretches: bool = False,
        stops_if_broken: bool = True,
        judged_from: int = 0,
    ) -> Iterator[tuple[Task, Stretch]]:
        """Play each task to its horizon, and yield it with all that it gave, in any order.

        With `in_stretches`, or on an executor, it is also yielded unfinished from time to time.
        """
        seconds = STRETCH_SECONDS if in_stretches or self._executor else math.inf

        def send(task: Task) -> None:
            snapshot = task.so_far.snapshot if task.so_far else None
            job = Job(
                task.batch, snapshot, record, seconds, stops_if_broken, judged_from, task.until
            )
            self._pending[self._submitted(job)] = task

        def returned() -> Iterator[tuple[Task, Stretch]]:
            for future in wait(self._pending, CALL_SECONDS, FIRST_COMPLETED).done:
                task, stretch = self._pending.pop(future), future.result()
                if stretch.warning:
                    self._warn("fallback", stretch.warning)
                if self._executor:
                    self._rounds.put((stretch.done - task.done) * len(task.batch.numbers))
                stretch = _joined(task.so_far, stretch)
                yield task, stretch
                if stretch.snapshot:
                    send(task._replace(so_far=stretch))
            self._on_rounds(sum(self._rounds.get() for _ in range(self._rounds.qsize())))

        for task in tasks:
            send(task)
            while len(self._pending) >= self._room(task.batch, len(record)):
                yield from returned()
        while self._pending:
            yield from returned()

    def halted(self) -> Iterator[tuple[Task, Stretch]]:
        """After Ctrl-C: stop this process's workers, and yield what each had played."""
        self._cancelled.set()
        for future, task in self._pending.items():
            if self._executor is None and not future.cancel() and not future.exception():
                yield task, _joined(task.so_far, future.result())

    def _room(self, batch: Batch, recorded: int) -> int:
        """How many batches to have under way: enough that no worker is ever left idle."""
        if self._executor is None:
            return 2 * len(self._contexts)
        fitting = _MOST_BYTES_SENT // batch_bytes(batch.program, batch.width, recorded)
        return min(max(fitting, 2), _MOST_SENT)

    def _submitted(self, job: Job) -> Future[Stretch]:
        batch = job.batch
        if not self._has_limited_blas and batch.program.calls_blas:
            # BLAS must start no threads of its own, to fight the workers for their cores.
            self._resources.enter_context(_blas().limit(limits=1))
            self._has_limited_blas = True
        if self._executor is not None:
            payload = workers.pickled_job(job, self._pickled_code(batch.program.code))
            return self._executor.submit(workers.play_pickled, payload)
        seconds = _pace_of(batch.program, batch.width).seconds * batch.horizon * len(batch.numbers)
        if seconds > self._seconds_to_spare or job.seconds < math.inf:
            return self._threads.submit(self._play_here, job)
        finished = Future[Stretch]()
        finished.set_result(stretch := self._play_here(job))
        self._seconds_to_spare -= stretch.seconds
        return finished

    def _play_here(self, job: Job) -> Stretch:
        def go_on(rounds: int) -> bool:
            self._rounds.put(rounds * len(job.batch.numbers))
            return not self._cancelled.is_set()

        context = self._idle.get()
        try:
            stretch = workers.play(job, context, go_on)
        finally:
            self._idle.put(context)
        rounds = (stretch.done - (job.snapshot.done if job.snapshot else 0)) * len(stretch.broken)
        _pace_of(job.batch.program, job.batch.width).seconds = stretch.seconds / max(rounds, 1)
        return stretch


@dataclass
class _Pace:
    seconds: float = math.inf  # that a round of one run took, the last time


def _pace_of(program: Program, width: int) -> _Pace:
    return _pace(program.code.advance.fingerprint, program.backend.name, program.varies, width)


@functools.lru_cache(2 * PROGRAMS_KEPT)
def _pace(*key: object) -> _Pace:
    return _Pace()


def batch_bytes(program: Program, width: int, recorded: int) -> int:
    """The most that one batch holds: its inputs, its state and the rounds that it records."""
    # Recorded rounds are held in pieces, and again as those are joined.
    by_run = sum(program.footprint) + (2 * recorded + SLOTS) * nbytes(program.code.outputs)
    return nbytes(program.code.signature.parameters) + by_run * width


def progress_bar(total: int, done: int, progress: bool | None) -> "tqdm":
    from tqdm import tqdm  # `tqdm.auto` warns in a notebook that lacks widgets

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        initial=done,
        unit=" rounds",
        unit_scale=True,
        leave=progress is not None,
        disable=not (watched if progress is None else progress),
        delay=_QUIET_SECONDS if progress is None else 0,
    )


def _joined(earlier: Stretch | None, later: Stretch) -> Stretch:
    if earlier is None:
        return later
    outputs = {name: np.hstack([earlier.outputs[name], x]) for name, x in later.outputs.items()}
    broken, seconds = earlier.broken | later.broken, earlier.seconds + later.seconds
    return later._replace(outputs=outputs, broken=broken, seconds=seconds)


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads the library that jaxlib calls)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
