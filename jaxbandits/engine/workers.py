"""What a worker does: it plays a batch for a while, in this process or in one that it was sent to.

Another process is sent modules and NumPy data, and compiles for its own device.
"""

import dataclasses
import functools
import io
import math
import pickle
import time
import traceback
import uuid
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import cloudpickle
import equinox as eqx
import jax
import numpy as np

from jaxbandits.compiler import WARP, Target
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.backends import Hardware
from jaxbandits.engine.backends.base import DeviceError, DeviceFull
from jaxbandits.engine.context import Context, worker_number
from jaxbandits.engine.host import cores
from jaxbandits.engine.play.program import Code, Program, Signature, code_for, partitioned
from jaxbandits.engine.runs import Batch, Outputs, Runs, Snapshot
from jaxbandits.engine.tracing import PROGRAMS_KEPT
from jaxbandits.theory.case import versions

_THIS_PROCESS = uuid.uuid4()
_sent = weakref.WeakValueDictionary[int, Code]()  # to an executor, by its id


class Job(NamedTuple):
    """Play `batch` on from `snapshot`, to its horizon or round `until`, or for about `seconds`."""

    batch: Batch
    snapshot: Snapshot | None
    record: np.ndarray
    seconds: float
    stops_if_broken: bool = True  # a search plays on, and drops only the candidates that broke
    judged_from: int = 0  # as `Runs` has it
    until: int | None = None


class Stretch(NamedTuple):
    """What some rounds of a batch gave."""

    done: int
    snapshot: Snapshot | None  # None at the end
    outputs: Outputs
    broken: np.ndarray
    played_on: dict[str, str]  # the kind of device, and each library's version
    seconds: float = 0.0  # that it took to play, without compiling
    constants: dict | None = None  # as `Runs` has them
    arithmetic: Mapping[str, str] = {}  # all that may change a last digit, such as the "backend"
    warning: str | None = None


def play(job: Job, context: Context, go_on: Callable[[int], bool] = lambda rounds: True) -> Stretch:
    return _recovering(job, context, go_on, job.until or job.batch.horizon)


def _recovering(job: Job, context: Context, go_on: Callable[[int], bool], stop: int) -> Stretch:
    """Where the device fails, the job starts over: in halves, or on what stands in for it."""
    reported = 0

    def tallied(rounds: int) -> bool:
        nonlocal reported
        reported += rounds
        return go_on(rounds)

    try:
        return _played(job, context, tallied, stop)
    except DeviceError as error:
        traceback.clear_frames(error.__traceback__)  # they hold the device's memory
        failure = type(error)(*error.args)
    go_on(-reported)
    if isinstance(failure, DeviceFull) and len(job.batch.numbers) > WARP:
        return _in_halves(job, context, go_on, stop)
    job.batch.program.backend.give_up(failure)
    return _played(job, context, go_on, stop)


def _in_halves(job: Job, context: Context, go_on: Callable[[int], bool], stop: int) -> Stretch:
    program, count = job.batch.program, len(job.batch.numbers)
    middle, reported = WARP * math.ceil(count / 2 / WARP), 0

    def half(rows: slice, **changes: Any) -> Job:
        snapshot = job.snapshot and job.snapshot.part(rows, program)
        return job._replace(batch=job.batch.part(rows), snapshot=snapshot, **changes)

    def go_on_at_half_speed(rounds: int) -> bool:
        nonlocal reported
        reported += rounds
        return go_on(reported // 2 - (reported - rounds) // 2)

    early = half(slice(middle), seconds=job.seconds / 2)
    first = _recovering(early, context, go_on_at_half_speed, stop)
    late = half(slice(middle, None), seconds=math.inf, stops_if_broken=False)
    second = _recovering(late, context, go_on_at_half_speed, first.done)
    if second.done < first.done:
        raise KeyboardInterrupt  # the work was cancelled, and halves at two rounds are no state

    def joined(*parts: Any) -> Any:
        return jax.tree.map(lambda *x: np.concatenate(x), *parts)

    snapshot = None
    if first.snapshot and second.snapshot:
        leaves = zip(
            first.snapshot.leaves, second.snapshot.leaves, program.state_varies, strict=True
        )
        snapshot = Snapshot(first.done, [joined(x, y) if varies else x for x, y, varies in leaves])
    by_run = "outputs", "broken", "constants"
    whole = {name: joined(getattr(first, name), getattr(second, name)) for name in by_run}
    return second._replace(snapshot=snapshot, seconds=first.seconds + second.seconds, **whole)


def _played(job: Job, context: Context, go_on: Callable[[int], bool], stop: int) -> Stretch:
    runs = Runs(job.batch, context, job.snapshot, lambda: go_on(0))
    runs.judged_from, end = job.judged_from, job.until or job.batch.horizon
    program, width = job.batch.program, job.batch.width
    loop = program.compiled_loop(width, context)  # before the clock starts
    began = time.perf_counter()
    deadline = began + job.seconds

    def has_more_to_do(rounds: int) -> bool:
        is_hopeless = job.stops_if_broken and runs.broken.any()
        return go_on(rounds) and time.perf_counter() < deadline and not is_hopeless

    outputs = runs.advance(stop, job.record, has_more_to_do)
    snapshot = None if runs.done == end else runs.snapshot()
    played_on = {"device": loop.device_kind} | versions()
    seconds = time.perf_counter() - began
    arithmetic = played_on | {"backend": loop.backend, "host": Target.host().chip}
    arithmetic["batch"] = f"{width} wide, varying {np.flatnonzero(program.varies).tolist()}"
    notes = seconds, runs.constants, arithmetic, program.backend.failure(program.code.advance)
    return Stretch(runs.done, snapshot, outputs, runs.broken, played_on, *notes)


def hardware_of(executor: object, backend: str) -> Hardware:
    """What its workers compute on. One that cannot serve is refused."""
    if not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(); got {executor!r:.60}"
        )
    theirs, hardware = executor.submit(_version_and_hardware, backend).result()
    if theirs != (ours := versions()["jaxbandits"]):
        raise ValueError(f"executor has jaxbandits {theirs}, and this process has {ours}")
    return hardware


def size_of(executor: Any) -> int:
    """How many jobs it runs at once. Each kind of executor tells that in its own way."""
    if hasattr(client := getattr(executor, "_client", None), "nthreads"):  # Dask
        return max(sum(client.nthreads().values()), 1)  # type: ignore[union-attr]
    sizes = (getattr(executor, name, None) for name in ("num_workers", "_max_workers"))
    size = next((x for x in sizes if x is not None), None)
    return cores() if size is None else as_integer("executor.num_workers", size, 1, 2**31)


def _version_and_hardware(backend: str) -> tuple[str, Hardware]:
    return versions()["jaxbandits"], Hardware.here(backend)


def pickled_code(code: Code) -> bytes:
    """The fingerprints make a worker trace again when what the user's code reads has changed."""
    static, parameters, *settings = code.signature
    shapes = [(x.shape, x.dtype) for x in parameters]
    fingerprints = code.start.fingerprint, code.advance.fingerprint
    buffer = io.BytesIO()
    _Pickler(buffer).dump((static.combined([0] * len(parameters)), shapes, settings, fingerprints))
    return buffer.getvalue()


def pickled_job(job: Job, code: bytes) -> bytes:
    """As bytes, so that the executor neither looks inside nor needs to pickle a user's class."""
    program, *inputs = job.batch
    dtype = program.code.signature.dtype
    _sent[id(program.code)] = program.code
    origin = _THIS_PROCESS, id(program.code)
    return pickle.dumps((code, origin, dtype, program.backend, program.varies, inputs, job[1:]))


def play_pickled(payload: bytes) -> Stretch:
    pickled, (process, number), dtype, backend, varies, inputs, rest = pickle.loads(payload)
    context = Context.of(dtype, backend.platform)
    context = context.for_worker(worker_number()) if backend.devices > 1 else context
    with context.entered():
        # Unpickling a class where it was made would give its methods a frozen copy of the globals.
        code = _sent[number] if process == _THIS_PROCESS else _unpickled_code(pickled)
        return play(Job(Batch(Program.of(code, backend, varies), *inputs), *rest), context)


@functools.lru_cache(PROGRAMS_KEPT)
def _unpickled_code(pickled: bytes) -> Code:
    pair, shapes, settings, _ = pickle.loads(pickled)
    parameters = tuple(jax.ShapeDtypeStruct(*shape) for shape in shapes)
    return code_for(Signature(partitioned(*pair)[1], parameters, *settings))


class _Pickler(cloudpickle.Pickler):
    """It sends a user's classes, from a script or a notebook, by value."""

    def reducer_override(self, obj: object) -> object:
        """cloudpickle makes an empty class and then fills it. But a module is registered as a
        pytree when it is made, so its fields must be there from the start."""
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type) and issubclass(obj, eqx.Module):
            namespace = next(part for part in reduced[1] if isinstance(part, dict))
            fields = dataclasses.fields(obj)
            namespace["__annotations__"] = {field.name: object for field in fields}
            for field in fields:
                namespace[field.name] = dataclasses.field(default=None, metadata=field.metadata)
        return reduced
