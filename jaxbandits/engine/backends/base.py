"""All that the engine asks of a back end. A new one subclasses these two."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from jaxbandits.compiler import Interface, Unsupported
from jaxbandits.engine.context import Context
from jaxbandits.engine.host import cores
from jaxbandits.engine.tracing import Traced

Buffer = Any  # an array in a back end's own memory and layout

_NARROWEST_ON_CPU, _WIDEST_ON_CPU = 16, 1024  # past the widest, Python's overhead is negligible
_MOST_BYTES_ON_CPU = 2**28


class DeviceError(RuntimeError):
    """A device or its driver failed, or gave other runs than the CPU does."""


class DeviceFull(DeviceError, MemoryError):
    """A narrower batch might fit."""


class Footprint(NamedTuple):
    """The bytes that each run adds to a batch."""

    state: int
    noise: int
    inputs: int

    @property
    def affordable_rounds(self) -> int:
        """What default budgets are made of: rounds that take some seconds, with no clock read.

        A round takes time in rough proportion to these bytes.
        """
        return min(2 * 10**11 // max(sum(self), 1), 10**9)


class Compiled(ABC):
    """A function of one run, compiled for a batch.

    An array that `varies` between runs has them on its first axis in NumPy. A batch may have fewer
    runs than lanes: `put` then repeats its last run, and `get` gives those rows back too.

    Attributes:
        backend: The name of the back end that compiled it.
        device_kind: The name of the device's model.
        most_seconds: That one call should take, even if its overhead then counts.
        working_bytes: The host's memory that a call takes for its temporary arrays.
    """

    backend: ClassVar[str]
    device_kind: str = "cpu"
    most_seconds: float = math.inf
    working_bytes: int

    @abstractmethod
    def __call__(self, arguments: Sequence[Buffer]) -> list[Buffer]: ...

    def reach(self, done: int) -> int:
        """Of a loop over rounds: how far a call may go that begins after round `done`."""
        return sys.maxsize

    def advance(self, arguments: Sequence[Buffer], done: int, stop: int) -> list[Buffer]:
        """That call, which goes up to round `stop`."""
        return self(arguments)

    @abstractmethod
    def put(self, array: np.ndarray, varies: bool) -> Buffer: ...

    @abstractmethod
    def get(self, buffer: Buffer, varies: bool) -> np.ndarray: ...

    def room(self, shape: tuple[int, ...], dtype: np.dtype, spare: Buffer = None) -> Buffer:
        """For an array that varies. It may lie in `spare`, which was made for more runs."""
        return self.put(np.zeros(shape, dtype), True)

    def get_first(self, buffer: Buffer, count: int) -> np.ndarray:
        """Each run's first `count` entries. This serves if they lie along the buffer's axis 1."""
        return self.get(np.asarray(buffer)[:, :count], True)

    def take_over(self, other: "Compiled", runs: int, buffer: Buffer, varies: bool) -> Buffer:
        """A result of `other` for that many runs, as an argument of this function."""
        if type(other) is type(self):
            return buffer
        array = other.get(buffer, varies)
        return self.put(array[:runs] if varies else array, varies)


@dataclass(frozen=True)
class Backend(ABC):
    """`platform` names the kind of device that JAX computes on for it, such as "cpu"."""

    name: ClassVar[str]  # as `backend=` takes it
    title: ClassVar[str]  # as messages call it
    repeats_exactly: ClassVar[bool] = False  # whether a run has the same bits in any batch
    draws_ahead: ClassVar[bool] = True  # whether it gains by drawing several rounds' noise at once
    platform: str

    @property
    def on_host(self) -> "Backend":
        """The one for work that is too small to be worth a launch, such as one run's."""
        return self

    @property
    def devices(self) -> int:
        """How many this process has."""
        return len(jax.local_devices(backend=self.platform))

    @property
    def workers(self) -> int:
        """How many batches it plays at once."""
        return max(self.devices, cores() if self.platform == "cpu" else 1)

    @abstractmethod
    def lacks(self, traced: Traced) -> Unsupported | None:
        """The first thing in a function that it cannot compile."""

    @abstractmethod
    def compile(
        self, traced: Traced, interface: Interface, width: int, context: Context, runs_once: bool
    ) -> Compiled:
        """For batches of up to `width` runs. Speed hardly matters for code that `runs_once`."""

    def give_up(self, error: DeviceError) -> None:
        """Have another back end stand in from now on, or else raise."""
        raise error

    def failure(self, traced: Traced) -> str | None:
        """A warning, if it failed at that function and another back end stood in."""
        return None

    def calls_blas(self, start: Traced) -> bool:
        """Whether it may, for a program that has this start."""
        return True

    def rows_played(self, width: int, runs: int) -> int:
        """What that many runs cost in a batch of `width`, counting those that fill it up."""
        return width

    @abstractmethod
    def ideal_width(self, footprint: Footprint) -> int:
        """How many runs it likes to play at once."""

    def width_for(self, footprint: Footprint, runs: int, workers: int) -> int:
        """Of equal batches near the ideal, in a number that keeps every worker busy to the end."""
        batches = workers * max(1, round(runs / self.ideal_width(footprint) / workers))
        return math.ceil(runs / batches)

    @abstractmethod
    def reusable_width(self, footprint: Footprint, runs: int, workers: int) -> int:
        """The same for a search, whose calls of every size must share one compilation."""


def width_on_cpu(footprint: Footprint, room: int) -> int:
    """The runs that fit in `room` bytes, within the limits that hold for any CPU."""
    size = max(sum(footprint), 1)
    width = min(max(room // size, _NARROWEST_ON_CPU), _WIDEST_ON_CPU)
    return max(1, min(width, _MOST_BYTES_ON_CPU // size))
