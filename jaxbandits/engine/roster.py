"""Which runs of a batch are still played, where runs stop; and what is kept of the others."""

import numpy as np

from jaxbandits.engine.backends.base import Backend

_SHORTEST_STAGE = 64  # rounds
_WORTH_MOVING = 15 / 16  # the most of its cost that a batch may keep, if runs are to be retired
# Where code is compiled for one width, a much narrower one repays its compilation only in a batch
# that has already played this many rounds, summed over its runs.
_NARROWING, _NARROWEST, _ROUNDS_WORTH_COMPILING = 8, 16, 2**23


def stage_around(done: int) -> range:
    """A call ends with its stage. Each adds at most a quarter to the rounds, and so to any run."""
    length = max(1 << max(done.bit_length() - 3, 0), _SHORTEST_STAGE)
    return range(start := done - done % length, start + length)


class Roster:
    """A run is *idle* once a whole round has passed without it. Its outputs then stay as they are.

    Attributes:
        playing: The rows of the batch that the loop holds, in order.
        width: The runs that the loop is compiled for.
        leaves: Those of the state of the whole batch, from when runs were last retired.
    """

    def __init__(self, runs: int, width: int, backend: Backend) -> None:
        self.playing: np.ndarray = np.arange(runs)
        self.width, self._backend = width, backend
        self.leaves: list[np.ndarray] = []
        self._runs, self._latest = runs, dict[str, np.ndarray]()

    def of_all(self, outputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """A call's outputs by run and round, with those of the retired runs among them."""
        if len(self.playing) < self._runs:
            whole = self.repeated(outputs["samples"].shape[1])
            for name, rows in outputs.items():
                whole[name][self.playing] = rows
            outputs = whole
        self._latest = {name: rows[:, -1:] for name, rows in outputs.items()}
        return [*outputs.values()]

    def repeated(self, rounds: int) -> dict[str, np.ndarray]:
        """Each run's latest outputs, for that many rounds."""
        return {name: x.repeat(rounds, axis=1) for name, x in self._latest.items()}

    def is_over(self, done: int) -> bool:
        return bool(self._latest) and not self._played(done).any()

    def smaller(self, done: int) -> tuple[np.ndarray, int] | None:
        """The loop's places that are not idle, and a width for them, if that would save time."""
        [kept], width = np.nonzero(self._played(done)[self.playing]), self.width
        # The width may change a last digit, so it follows the stages and never the clock.
        start = stage_around(done).start
        if start * width >= _ROUNDS_WORTH_COMPILING:
            needed = max(self._played(start).sum(), _NARROWEST)
            while width // _NARROWING >= needed:
                width //= _NARROWING
        cost = self._backend.rows_played
        saves = cost(width, len(kept)) <= _WORTH_MOVING * cost(self.width, len(self.playing))
        return (kept, width) if saves and len(kept) else None

    def retire(self, kept: np.ndarray, width: int, leaves: list[np.ndarray]) -> None:
        self.playing, self.width, self.leaves = self.playing[kept], width, leaves

    def _played(self, t: int) -> np.ndarray:
        """Whether each run played round t. In float32 it may say so of one that just did not."""
        samples = self._latest["samples"][:, 0]
        return samples >= samples.dtype.type(t)
