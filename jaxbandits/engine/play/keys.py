"""Where each run's randomness comes from.

Every key is a function of the seed, the run, the stream and the round alone. So a run does not
depend on how the work is cut up, and all policies meet the same environment noise.
"""

import enum

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.arrays import is_traced
from jaxbandits.core.checks import as_integer

# JAX would silently cut larger seeds and run numbers down to 32 bits.
MAX_INDEX = 2**32 - 1
# Tuning and searching play the runs from here up. No result that fits in memory reaches them.
FIRST_PRIVATE_RUN = 2**32 - 2**29


class Stream(enum.IntEnum):
    INSTANCE = 0
    ENV_INIT = 1
    ENV_NOISE = 2
    POLICY_INIT = 3
    POLICY_NOISE = 4
    JUMP_NOISE = 5


def run_key(seed: ArrayLike, run: ArrayLike) -> Array:
    """The key with which `rollout` plays run `run` of `simulate(..., seed=seed, jump=False)`."""
    seed = seed if is_traced(seed) else as_integer("seed", seed, 0, MAX_INDEX)
    run = run if is_traced(run) else as_integer("run", run, 0, MAX_INDEX)
    # Of JAX's generators, only threefry gives the same numbers with and without vmap.
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), run)


def stream_key(key: Array, stream: Stream) -> Array:
    return jax.random.fold_in(key, stream.value)


def round_key(key: Array, stream: Stream, t: ArrayLike) -> Array:
    return jax.random.fold_in(stream_key(key, stream), t)
