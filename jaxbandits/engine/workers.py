"""What a worker does: it plays a batch for a while, in this process or in one that it was sent to.

Another process is sent modules and NumPy data, and compiles for its own device.
"""

import dataclasses
import functools
import io
import pickle
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import NamedTuple

import cloudpickle
import equinox as eqx
import jax
import numpy as np

from jaxbandits.compiler import Target
from jaxbandits.engine.context import Context
from jaxbandits.engine.play.program import Code, Program, Signature, code_for, partitioned
from jaxbandits.engine.runs import Batch, Outputs, Runs, Snapshot
from jaxbandits.engine.tracing import PROGRAMS_KEPT
from jaxbandits.theory.case import versions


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
    runs = Runs(job.batch, context, job.snapshot, lambda: go_on(0))
    runs.judged_from, end = job.judged_from, job.until or job.batch.horizon
    program, width = job.batch.program, job.batch.width
    loop = program.compiled_loop(width, context)  # before the clock starts
    began = time.perf_counter()
    deadline = began + job.seconds

    def has_more_to_do(rounds: int) -> bool:
        is_hopeless = job.stops_if_broken and runs.broken.any()
        return go_on(rounds) and time.perf_counter() < deadline and not is_hopeless

    outputs = runs.advance(end, job.record, has_more_to_do)
    snapshot = None if runs.done == end else runs.snapshot()
    played_on = {"device": context.device.device_kind} | versions()
    seconds = time.perf_counter() - began
    arithmetic = played_on | {"backend": loop.backend, "host": Target.host().chip}
    arithmetic["batch"] = f"{width} wide, varying {np.flatnonzero(program.varies).tolist()}"
    notes = seconds, runs.constants, arithmetic, program.backend.failure(program.code.advance)
    return Stretch(runs.done, snapshot, outputs, runs.broken, played_on, *notes)


def platform_of(executor: object) -> str:
    """The kind of device on which its workers compute. One that cannot serve is refused."""
    if not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(); got {executor!r:.60}"
        )
    theirs, platform = executor.submit(_version_and_platform).result()
    if theirs != (ours := versions()["jaxbandits"]):
        raise ValueError(f"executor has jaxbandits {theirs}, and this process has {ours}")
    return platform


def _version_and_platform() -> tuple[str, str]:
    return versions()["jaxbandits"], Context.of("float64").device.platform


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
    return pickle.dumps((code, program.backend, program.varies, inputs, job[1:]))


def play_pickled(payload: bytes) -> Stretch:
    pickled, backend, varies, inputs, rest = pickle.loads(payload)
    code = _unpickled_code(pickled)
    context = Context.of(code.signature.dtype, backend.platform).on_own_device()
    with context.entered():
        return play(Job(Batch(Program.of(code, backend, varies), *inputs), *rest), context)


@functools.lru_cache(PROGRAMS_KEPT)
def _unpickled_code(pickled: bytes) -> Code:
    pair, shapes, settings, _ = pickle.loads(pickled)
    parameters = tuple(jax.ShapeDtypeStruct(*shape) for shape in shapes)
    signature = Signature(partitioned(*pair)[1], parameters, *settings)
    with Context.of(signature.dtype).entered():
        return code_for(signature)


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
