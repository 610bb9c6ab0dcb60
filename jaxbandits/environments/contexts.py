"""Arms that are drawn anew in each round."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.core import checks
from jaxbandits.core.annotations import ArrayInput, Key, Number
from jaxbandits.core.arrays import namespace
from jaxbandits.core.checks import Checked, Condition
from jaxbandits.core.draws import key_shape, on_sphere, unit_uniform
from jaxbandits.core.labels import axes_of, labels_of, matched, set_axes
from jaxbandits.environments.gaps import Payoffs, least_positive

MAX_SIZE = 10**8


class ArmSource(Checked):
    """Draws each round's arms. Each is available with the chance `availability`."""

    availability: Number | None

    def conditions(self) -> Iterator[Condition]:
        if self.availability is not None:
            within = (self.availability > 0) & (self.availability <= 1)
            yield Condition(namespace(within).all(within), "availability must lie in (0, 1]")

    @property
    @abstractmethod
    def envelope(self) -> FiniteSet:
        """A stand-in for the arms of any round: it has their shape, and bounds their norms."""

    @property
    def dim(self) -> int:
        return self.envelope.dim

    @abstractmethod
    def draw(self, key: Key) -> FiniteSet:
        """One round's arms."""

    @abstractmethod
    def largest_gap(self, theta: Array) -> Array:
        """A bound on the difference between the means of two arms."""

    def _masked(self, arms: Array, key: Key) -> FiniteSet:
        if self.availability is None:
            return FiniteSet(arms, fixed=False)
        draws = unit_uniform(jax.random.fold_in(key, 1), (len(arms),)) / self.availability
        return FiniteSet(arms, available=(draws < 1) | (draws == draws.min()))


class FreshArms(ArmSource):
    """New arms in each round: uniform on the sphere of radius `max_norm`, or from your function.

    Args:
        dim, arms: The dimension of an arm, and the number of arms.
        availability: The chance that an arm can be played, for all or for each. If the draw leaves
            none, the arm that came closest to being available is offered.
        function: A JAX function from a key to an array of shape (arms, dim), or to a `FiniteSet`
            with a mask of its own. An arm longer than `max_norm` is an error.
        max_norm: The bound on their norms that learners are told.
    """

    shape: tuple[int, int] = eqx.field(static=True)
    function: Callable[[Key], Array | FiniteSet] | None = eqx.field(static=True)
    max_norm: float

    def __init__(
        self,
        dim: int,
        arms: int,
        availability: ArrayInput | None = None,
        function: Callable[[Key], Array | FiniteSet] | None = None,
        max_norm: float = 1.0,
    ) -> None:
        arms = checks.as_integer("arms", arms, 1, MAX_SIZE)
        self.shape = arms, checks.as_integer("dim", dim, 1, MAX_SIZE)
        self.availability = _as_chances(availability, arms)
        self.max_norm = checks.as_number("max_norm", max_norm)
        self.function = function and checks.as_function("function", function, key=key_shape())
        drawn = jax.eval_shape(self.draw, key_shape()).arms
        checks.expect_shape("what function returns", drawn, self.shape, "to match arms and dim")

    def conditions(self) -> Iterator[Condition]:
        yield from super().conditions()
        yield from checks.positive(max_norm=self.max_norm)

    @property
    def envelope(self) -> FiniteSet:
        corner = namespace(self.max_norm).full(self.shape, self.max_norm / math.sqrt(self.shape[1]))
        return FiniteSet(corner, fixed=False)

    def draw(self, key: Key) -> FiniteSet:
        if self.function is None:
            return self._masked(self.max_norm * on_sphere(key, self.shape), key)
        drawn = self.function(jax.random.fold_in(key, 0))
        if isinstance(drawn, FiniteSet) and self.availability is not None:
            raise ValueError("availability cannot be set when function returns a FiniteSet")
        offer = drawn.varying() if isinstance(drawn, FiniteSet) else self._masked(drawn, key)
        within_bound = offer.max_norm <= self.max_norm * (1 + checks.RANGE_TOLERANCE)
        return offer.replace(arms=jnp.where(within_bound, offer.arms, jnp.nan))

    def largest_gap(self, theta: Array) -> Array:
        return 2 * self.max_norm * jnp.linalg.norm(theta)


class SleepingArms(ArmSource):
    """The rows of `arms`, each available with the chance `availability`: for all, or for each.

    If the draw leaves none, the arm that came closest to being available is offered.
    """

    arms: FiniteSet

    def __init__(self, arms: ArrayInput, availability: ArrayInput = 0.5) -> None:
        self.arms = FiniteSet(arms, fixed=False)
        self.availability = _as_chances(availability, len(self.arms))
        self.availability = matched("availability", self.availability, labels_of(self.arms, axis=0))
        set_axes(self, *axes_of(self.arms))

    @property
    def envelope(self) -> FiniteSet:
        return self.arms

    def draw(self, key: Key) -> FiniteSet:
        return self._masked(self.arms.arms, key)

    def largest_gap(self, theta: Array) -> Array:
        return Payoffs.of(self.arms, theta).largest_gap


def least_gap_among(source: ArmSource, theta: Array) -> Array:
    """The greatest lower bound on a positive gap, over all that a round may offer."""
    if not isinstance(source, SleepingArms):
        return jnp.zeros(())
    # An arm may be the best of its round, unless a better one is always available.
    means, sizes = source.arms.arms @ theta, jnp.abs(source.arms.arms) @ jnp.abs(theta)
    floor, order = jnp.where(source.availability == 1, means, -jnp.inf).max(), jnp.argsort(means)
    steps = jnp.diff(means[order]) * (means[order][1:] >= floor)
    return least_positive(steps, sizes[order][1:] + sizes[order][:-1])


def _as_chances(availability: ArrayInput | None, arms: int) -> Number | None:
    chances = None if availability is None else checks.as_coordinates("availability", availability)
    if getattr(chances, "ndim", 0):
        checks.expect_shape("availability", chances, (arms,), "to match the arms")
    return chances
