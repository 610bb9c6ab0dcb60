"""A reward parameter that moves: between given values, or by a user's function."""

from collections.abc import Callable, Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.annotations import ArrayInput, Count, Round
from jaxbandits.core.arrays import Sum, pick
from jaxbandits.core.checks import (
    Checked,
    Condition,
    as_array,
    as_count,
    as_pytree_function,
    finite,
)


class Drift(Checked):
    """A theta that visits the rows of `phases`, of shape (phases, dim), in a cycle.

    It is on the first row in round 1, and takes `period` rounds to reach the next in a straight
    line. If `abrupt`, it stays that long and then switches. With `period=1` the rows are any path.
    """

    phases: Array
    period: int
    abrupt: bool = eqx.field(static=True)

    def __init__(self, phases: ArrayInput, period: int, abrupt: bool = False) -> None:
        self.phases = as_array("phases", phases, ("phases", "dim"))
        self.period, self.abrupt = as_count("period", period), bool(abrupt)

    def conditions(self) -> Iterator[Condition]:
        return finite(phases=self.phases)

    def at(self, t: Round) -> Array:
        passed, spent = divmod(t - 1, self.period)
        here, ahead = (pick(self.phases, (passed + i) % len(self.phases)) for i in (0, 1))
        return here if self.abrupt else here + (ahead - here) * (spent / self.period)

    def mean(self, horizon: Count) -> Array:
        """The average of theta over rounds 1 to `horizon`."""
        passed, spent = divmod(horizon, self.period)
        cycles, current = divmod(passed, len(self.phases))
        rows = jnp.arange(len(self.phases))
        whole, part = 1.0 * (cycles + (rows < current)), 1.0 * spent * (rows == current)
        total = (whole * self.period + part) @ self.phases
        if not self.abrupt:
            travelled = whole * (self.period - 1) / 2 + part * (spent - 1) / (2.0 * self.period)
            total += travelled @ (jnp.roll(self.phases, -1, axis=0) - self.phases)
        return total / horizon


class ThetaFunction(Checked):
    """A user's function from the round to theta.

    It is no static field, since it may be a pytree, such as a `jax.tree_util.Partial`, whose
    numbers are then traced like any others.
    """

    function: Callable[[Round], ArrayInput]

    def __init__(self, function: Callable[[Round], ArrayInput]) -> None:
        self.function = as_pytree_function("theta", function, t=1)

    def at(self, t: Round) -> Array:
        return jnp.asarray(self.function(t), float)

    @property
    def layout(self) -> jax.ShapeDtypeStruct:
        return jax.eval_shape(lambda t: self.at(t), 1)

    def mean(self, horizon: Count) -> Array:
        start = Sum.zeros(*self.layout.shape)
        total = jax.lax.fori_loop(1, horizon + 1, lambda t, total: total.plus(self.at(t)), start)
        return total.value / horizon

    def greatest(self, measure: Callable[[Array], Array], horizon: Count) -> Array:
        """The largest `measure(theta)` in rounds 1 to `horizon`. It takes a pass over them all."""

        def higher(t: Round, most: Array) -> Array:
            return jnp.maximum(most, measure(self.at(t)))

        return jax.lax.fori_loop(2, horizon + 1, higher, measure(self.at(jnp.ones((), int))))
