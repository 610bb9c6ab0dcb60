"""Playing tiles on a `concurrent.futures` executor, whose own scheduler places and retries them.

Workers are sent modules and NumPy data, and compile for their own device. Each task runs for a few
seconds, so a lost worker costs little, and the caller can save each state in between.
"""

import functools
import importlib.metadata
import pickle
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import TYPE_CHECKING

import jax

from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.layout import Layout
from jaxbandits.engine.backends.tracing import PROGRAMS_KEPT
from jaxbandits.engine.execute import local
from jaxbandits.engine.execute.compiled import compiled_for
from jaxbandits.engine.execute.devices import on_own_device
from jaxbandits.engine.execute.pickling import dumps
from jaxbandits.engine.execute.scheduler import Scheduler, Task
from jaxbandits.engine.execute.tiles import CALL_SECONDS, Chunk, Job, play
from jaxbandits.engine.play.code import Code, Signature, code_for
from jaxbandits.engine.play.partition import partitioned
from jaxbandits.engine.play.program import Program

if TYPE_CHECKING:
    from tqdm import tqdm

_MOST_IN_FLIGHT = 2048
_BYTES_IN_FLIGHT = 2**29


def platform_of(executor: object) -> str:
    """The kind of device on which its workers compute. One that cannot serve is refused."""
    if not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(); got {executor!r:.60}"
        )
    version, platform = executor.submit(_version_and_platform).result()
    if version != _version():
        raise ValueError(f"executor has jaxbandits {version}, and this process has {_version()}")
    return platform


def execute_on(executor: Executor, scheduler: Scheduler, bar: "tqdm") -> None:
    pending: dict[Future[Chunk], Task] = {}
    room = min(max(_BYTES_IN_FLIGHT // scheduler.work.tile_bytes, 2), _MOST_IN_FLIGHT)
    submit = submitter(executor)

    def send(task: Task) -> None:
        program, layout, _ = task.tile
        pending[submit(program, layout, scheduler.job(task))] = task

    try:
        while True:
            while len(pending) < room and (fresh := scheduler.take()):
                send(fresh)
            if not pending:
                return
            for future in wait(pending, CALL_SECONDS, FIRST_COMPLETED).done:
                task, chunk = pending.pop(future), future.result()
                bar.update((chunk.done - task.done) * task.tile.used)
                if unfinished := scheduler.record(task, chunk):
                    send(unfinished)
    finally:
        for future in pending:
            future.cancel()


def submitter(executor: Executor) -> Callable[[Program, Layout, Job], Future[Chunk]]:
    """A function that has a worker play a job for a few seconds, or to its end."""
    pickled = functools.cache(_pickled)

    def submit(program: Program, layout: Layout, job: Job) -> Future[Chunk]:
        # As bytes, so that the executor neither looks inside nor needs to pickle a user's class.
        payload = pickled(program.code), program.varies, layout, job
        return executor.submit(_play, pickle.dumps(payload), local.SAVE_SECONDS)

    return submit


def _pickled(code: Code) -> bytes:
    """The fingerprints make a worker trace again when what the user's code reads has changed."""
    static, parameters, *settings = code.signature
    shapes = [(x.shape, x.dtype) for x in parameters]
    fingerprints = code.start.fingerprint, code.advance.fingerprint
    return dumps((static.combined([0] * len(parameters)), shapes, settings, fingerprints))


def _version() -> str:
    return importlib.metadata.version("jaxbandits")


def _version_and_platform() -> tuple[str, str]:
    return _version(), Context.of("float64").device.platform


@functools.lru_cache(PROGRAMS_KEPT)
def _code(pickled: bytes) -> Code:
    pair, shapes, (trace, jumps, dtype, probes), _ = pickle.loads(pickled)
    parameters = tuple(jax.ShapeDtypeStruct(*shape) for shape in shapes)
    with Context.of(dtype).entered():
        return code_for(Signature(partitioned(*pair)[1], parameters, trace, jumps, dtype, probes))


def _play(payload: bytes, seconds: float) -> Chunk:
    pickled, varies, layout, job = pickle.loads(payload)
    code = _code(pickled)
    context = on_own_device(Context.of(code.signature.dtype, layout.backend))
    with context.entered():
        return play(job, compiled_for(Program.of(code, varies), layout, context), seconds)
