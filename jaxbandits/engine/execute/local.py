"""Playing tiles on this machine: a thread for each core, or for each accelerator."""

import functools
import math
import sys
import threading
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.lapack import single_threaded_blas
from jaxbandits.engine.backends.layout import Layout
from jaxbandits.engine.execute.compiled import Compiled, compiled_for
from jaxbandits.engine.execute.scheduler import Scheduler, Task
from jaxbandits.engine.execute.tiles import CALL_SECONDS, play
from jaxbandits.engine.play.program import Program

if TYPE_CHECKING:
    from tqdm import tqdm

SAVE_SECONDS = 10.0  # between saves of an unfinished tile
_QUIET_SECONDS = 2.0  # work shorter than this shows no bar, unless one is asked for


def execute(scheduler: Scheduler, bar: "tqdm") -> None:
    contexts = scheduler.work.context.for_each_worker()
    cancelled, played = threading.Event(), [0] * len(contexts)
    compiling: dict[tuple, Future[Compiled]] = {}
    asking = threading.Lock()

    def compiled(program: Program, layout: Layout, context: Context) -> Future[Compiled]:
        wanted = program, layout, context
        with asking:
            if wanted not in compiling:
                compiling[wanted] = compilers.submit(compiled_for, program, layout, context)
            return compiling[wanted]

    def go_on(worker: int, task: Task, rounds: int) -> bool:
        played[worker] += rounds * task.tile.used
        return not cancelled.is_set()

    def work(worker: int) -> None:
        context, task = contexts[worker], None
        seconds = SAVE_SECONDS if scheduler.is_saved else math.inf
        with context.entered():
            while not cancelled.is_set() and (task := task or scheduler.take()):
                code = compiled(task.tile.program, task.tile.layout, context).result()
                chunk = play(
                    scheduler.job(task), code, seconds, functools.partial(go_on, worker, task)
                )
                task = scheduler.record(task, chunk)

    with (
        single_threaded_blas(),
        ThreadPoolExecutor(len(contexts)) as compilers,
        ThreadPoolExecutor(len(contexts)) as pool,
    ):
        try:
            for batch in () if scheduler.reused else scheduler.work.batches:
                compiled(batch.program, batch.layout, contexts[0])  # all compile side by side
            pending = {pool.submit(work, worker) for worker in range(len(contexts))}
            while pending:
                finished, pending = wait(pending, CALL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                bar.update(scheduler.reused + sum(played) - bar.n)
        finally:
            cancelled.set()
            compilers.shutdown(wait=False, cancel_futures=True)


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
