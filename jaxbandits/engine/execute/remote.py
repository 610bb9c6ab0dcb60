"""Playing tiles on a `concurrent.futures` executor, whose own scheduler places and retries them.

Workers are sent modules and NumPy data, and compile for their own device. A tile travels in legs of
some seconds, so a lost worker costs only its leg, and the caller can save each state in between.
"""

import functools
import importlib.metadata
import pickle
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

import jax

from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.layout import Layout
from jaxbandits.engine.backends.tracing import PROGRAMS_KEPT
from jaxbandits.engine.execute import local
from jaxbandits.engine.execute.compiled import kernels_for
from jaxbandits.engine.execute.pickling import dumps
from jaxbandits.engine.execute.scheduler import Ledger, Task
from jaxbandits.engine.execute.tiles import CALL_SECONDS, Leg, play
from jaxbandits.engine.play.program import Code, Program, Signature, code_for
from jaxbandits.engine.sweep.cells import skeleton_of

_MOST_IN_FLIGHT = 2048
_BYTES_IN_FLIGHT = 2**29


def platform_of(executor: Any) -> str:
    """The kind of device on which its workers compute. One that cannot serve is refused."""
    if not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(); got {executor!r:.60}"
        )
    version, platform = executor.submit(_introduce).result()
    if version != _version():
        raise ValueError(f"executor has jaxbandits {version}, and this process has {_version()}")
    return platform


def execute_on(executor: Executor, ledger: Ledger, bar: Any) -> None:
    flying: dict[Future[Leg], Task] = {}
    room = min(max(_BYTES_IN_FLIGHT // ledger.work.tile_bytes, 2), _MOST_IN_FLIGHT)
    recipe = functools.cache(_recipe)

    def send(task: Task) -> None:
        # As bytes, so that the executor neither looks inside nor needs to pickle a user's class.
        program, layout, _ = task.tile
        parcel = (
            recipe(program.code),
            program.varies,
            layout,
            ledger.job(task),
            local.SAVE_SECONDS,
        )
        flying[executor.submit(_play, pickle.dumps(parcel))] = task

    try:
        while True:
            while len(flying) < room and (fresh := ledger.take()):
                send(fresh)
            if not flying:
                return
            for future in wait(flying, CALL_SECONDS, FIRST_COMPLETED).done:
                task, leg = flying.pop(future), future.result()
                bar.update((leg.done - task.done) * task.tile.used)
                if unfinished := ledger.enter(task, leg):
                    send(unfinished)
    finally:
        for future in flying:
            future.cancel()


def _recipe(code: Code) -> bytes:
    """The fingerprints make a worker trace again when what the user's code reads has changed."""
    skeleton, numbers, *settings = code.signature
    shapes = [(number.shape, number.dtype) for number in numbers]
    fingerprints = code.start.fingerprint, code.advance.fingerprint
    return dumps((skeleton.filled([0] * len(numbers)), shapes, settings, fingerprints))


def _version() -> str:
    return importlib.metadata.version("jaxbandits")


def _introduce() -> tuple[str, str]:
    return _version(), Context.of("float64").device.platform


@functools.lru_cache(PROGRAMS_KEPT)
def _code(recipe: bytes) -> Code:
    pair, shapes, (trace, jumps, dtype), _ = pickle.loads(recipe)
    numbers = tuple(jax.ShapeDtypeStruct(*shape) for shape in shapes)
    with Context.of(dtype).entered():
        return code_for(Signature(skeleton_of(*pair), numbers, trace, jumps, dtype))


def _play(parcel: bytes) -> Leg:
    layout: Layout
    recipe, varies, layout, job, seconds = pickle.loads(parcel)
    code = _code(recipe)
    context = Context.of(code.signature.dtype, layout.backend)
    with context.entered():
        return play(job, kernels_for(Program.of(code, varies), layout, context), seconds)
