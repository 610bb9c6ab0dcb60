"""Arms that are drawn anew in each round."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import (
    Checked,
    Condition,
    as_coordinates,
    as_function,
    as_integer,
    as_number,
    expect_shape,
    positive,
)
from jaxbandits.core.draws import on_sphere, unit_uniform
from jaxbandits.environments.noise import ROUNDING
from jaxbandits.environments.payoffs import Payoffs

MAX_SIZE = 10**8


class ArmSource(Checked):
    """Each arm is available with the chance `availability`. If none is, the nearest miss is."""

    availability: Any

    def conditions(self) -> Iterator[Condition]:
        if self.availability is not None:
            within = (self.availability > 0) & (self.availability <= 1)
            yield Condition(namespace(within).all(within), "availability must lie in (0, 1]")

    @property
    @abstractmethod
    def envelope(self) -> FiniteSet:
        """A set with the shape of every offer, and a norm that none exceeds."""

    @property
    def dim(self) -> int:
        return self.envelope.dim

    @abstractmethod
    def draw(self, key: Array) -> FiniteSet:
        """One round's offer."""

    @abstractmethod
    def largest_gap(self, theta: Array) -> Array:
        """A bound on the difference between the means of two arms."""

    def _offer(self, arms: Any, key: Array) -> FiniteSet:
        if self.availability is None:
            return FiniteSet(arms, fixed=False)
        luck = unit_uniform(jax.random.fold_in(key, 1), (len(arms),)) / self.availability
        return FiniteSet(arms, available=(luck < 1) | (luck == luck.min()))


class FreshArms(ArmSource):
    """New arms in each round: uniform on the sphere of radius `max_norm`, or from your function.

    Args:
        dim, arms: Their length and their number.
        availability: The chance that an arm can be played, for all or for each. If none can, the
            nearest miss can.
        function: A JAX function from a key to an array of shape (arms, dim), or to a `FiniteSet`
            with a mask of its own. An arm longer than `max_norm` is an error.
        max_norm: The bound on their norms that learners are told.
    """

    shape: tuple[int, int] = eqx.field(static=True)
    function: Any = eqx.field(static=True)
    max_norm: float

    def __init__(
        self,
        dim: int,
        arms: int,
        availability: Any = None,
        function: Callable[[Array], Any] | None = None,
        max_norm: float = 1.0,
    ) -> None:
        self.shape = as_integer("arms", arms, 1, MAX_SIZE), as_integer("dim", dim, 1, MAX_SIZE)
        self.availability = _as_chances(availability, self.shape[0])
        self.max_norm = as_number("max_norm", max_norm)
        self.function = function and as_function("function", function, key=jax.random.key(0))
        drawn = jax.eval_shape(self.draw, jax.random.key(0))
        expect_shape("what function returns", drawn.arms, self.shape, "to match arms and dim")

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        yield from positive(max_norm=self.max_norm)

    @property
    def envelope(self) -> FiniteSet:
        corner = namespace(self.max_norm).full(self.shape, self.max_norm / math.sqrt(self.shape[1]))
        return FiniteSet(corner, fixed=False)

    def draw(self, key: Array) -> FiniteSet:
        if self.function is None:
            return self._offer(self.max_norm * on_sphere(key, self.shape), key)
        drawn = self.function(jax.random.fold_in(key, 0))
        if isinstance(drawn, FiniteSet) and self.availability is not None:
            raise ValueError("availability cannot be set when function returns a FiniteSet")
        offer = drawn.varying() if isinstance(drawn, FiniteSet) else self._offer(drawn, key)
        is_short = offer.max_norm <= self.max_norm * (1 + ROUNDING)
        return offer.replace(arms=jnp.where(is_short, offer.arms, jnp.nan))

    def largest_gap(self, theta: Array) -> Array:
        return 2 * self.max_norm * jnp.linalg.norm(theta)


class SleepingArms(ArmSource):
    """The rows of `arms`, each available with the chance `availability`: for all, or for each.

    If none is, the nearest miss is.
    """

    arms: FiniteSet

    def __init__(self, arms: Any, availability: Any = 0.5) -> None:
        self.arms = FiniteSet(arms, fixed=False)
        self.availability = _as_chances(availability, len(self.arms))

    @property
    def envelope(self) -> FiniteSet:
        return self.arms

    def draw(self, key: Array) -> FiniteSet:
        return self._offer(self.arms.arms, key)

    def largest_gap(self, theta: Array) -> Array:
        return Payoffs.of(self.arms, theta).largest_gap


def _as_chances(availability: Any, arms: int) -> Any:
    chances = None if availability is None else as_coordinates("availability", availability)
    if getattr(chances, "ndim", 0):
        expect_shape("availability", chances, (arms,), "to match the arms")
    return chances
