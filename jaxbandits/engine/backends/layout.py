"""How many runs are played side by side: every tuning constant of the engine is here."""

import math
from typing import NamedTuple

from jaxbandits.compiler import Target

_WIDEST_ON_CPU = 1024  # past this, a tile's overhead in Python is already negligible
_KERNEL_TILE_BYTES = 2**23  # the kernel plays a few lanes at a time, so this bounds only memory
_XLA_CACHE_BYTES = 3 * 2**18  # XLA plays a whole tile at a time, which should stay in the cache
NARROWEST = 16  # the most lanes that any processor has, since a worker's may not be this one
_CPU_TILE_BYTES = 2**28
_ACCELERATOR_TILE_BYTES = 2**30
_WIDEST_ON_ACCELERATOR = 2**18
_NOISE_BYTES = 2**8  # a run's block of noise, so that a tile's stays in the cache
_LONGEST_BLOCK = 32


class Footprint(NamedTuple):
    """Bytes that each run adds to a tile."""

    state: int
    noise: int
    inputs: int


class Layout(NamedTuple):
    width: int  # runs in a tile
    backend: str  # "llvm" or "xla"


def noise_block(bytes_a_round: int) -> int:
    """The number of rounds whose noise is drawn together."""
    return min(max(_NOISE_BYTES // max(bytes_a_round, 1), 1), _LONGEST_BLOCK)


def ideal_width(footprint: Footprint, backend: str, platform: str) -> int:
    total = max(sum(footprint), 1)
    if backend == "xla" and platform != "cpu":
        return max(1, min(_WIDEST_ON_ACCELERATOR, _ACCELERATOR_TILE_BYTES // total))
    room = _XLA_CACHE_BYTES if backend == "xla" else _KERNEL_TILE_BYTES
    width = min(max(room // total, NARROWEST), _WIDEST_ON_CPU)
    return max(1, min(width, _CPU_TILE_BYTES // total))


def choose_layout(
    footprint: Footprint, runs: int, workers: int, backend: str, platform: str
) -> Layout:
    """Equal tiles, near the ideal width, in a number that keeps every worker busy to the end."""
    tiles = workers * max(1, round(runs / ideal_width(footprint, backend, platform) / workers))
    width = math.ceil(runs / tiles)
    if backend == "llvm" and width > NARROWEST:  # so that no lane is idle
        width = NARROWEST * math.ceil(width / NARROWEST)
    return Layout(width, backend)


def lanes_for(width: int) -> int:
    """The runs that the kernel plays at once on this processor: a power of two."""
    return min(Target.host().lanes, 1 << (width - 1).bit_length())
