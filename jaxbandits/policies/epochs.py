"""DynLin-UCB's schedule: epoch m holds one action for 1 + floor(log m / log(1 / rho)) rounds."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.annotations import Count, Number
from jaxbandits.core.arrays import namespace


def epoch_length(epoch: Count | np.ndarray, rho: Number, extra_hold: Count) -> Array:
    """The rounds in an epoch, counted from 1, with `extra_hold` added to the published rule."""
    xp = namespace(epoch, rho, extra_hold)
    with np.errstate(divide="ignore"):  # rho = 0 rightly gives a quotient of 0
        quotient = xp.log(epoch) / -xp.log(rho)
    # At an exact power, such as m = 1000 with rho = 0.1, the quotient can round to just too little.
    return 1 + xp.floor(quotient * (1 + 8 * xp.finfo(quotient.dtype).eps)).astype(int) + extra_hold


def _first_longer_than(length: Array | np.ndarray, rho: Number, rounding: float) -> Array:
    """The rule's inverse. `rounding` stops an exact power from being rounded up to the next."""
    return namespace(length, rho).ceil(rho**-length * (1 - rounding))


def last_epoch_length(rho: Number, horizon: Count) -> Array:
    """The length of the epoch in which the horizon falls, for use inside a compiled run."""
    rho = jnp.asarray(rho, float)
    rounding = 8 * float(jnp.finfo(rho.dtype).eps)

    def skip_equal_epochs(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        epoch, played, _ = carry
        length = epoch_length(epoch, rho, 0)
        longer = jnp.maximum(_first_longer_than(length, rho, rounding), epoch + 1)
        return longer, played + (longer - epoch) * length, length

    start = jnp.ones(()), jnp.zeros(()), jnp.ones((), int)
    return jax.lax.while_loop(lambda carry: carry[1] < horizon, skip_equal_epochs, start)[2]


def epochs_by_round(rounds: np.ndarray, rho: float, extra_hold: int) -> np.ndarray:
    """For each round, the number of epochs begun and the length of the latest, in NumPy."""
    rho = max(rho, 1e-30)
    holds = np.arange(2 + np.log(rounds.max()) / -np.log(rho))
    firsts, lengths = _first_longer_than(holds, rho, 1e-13), 1 + holds + extra_hold
    before = np.r_[0, np.cumsum(np.diff(firsts) * lengths[:-1])]
    stage = np.searchsorted(before, rounds) - 1
    begun = firsts[stage] - 1 + np.ceil((rounds - before[stage]) / lengths[stage])
    return np.stack([begun, lengths[stage]])
