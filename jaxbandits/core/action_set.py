"""The interface of a set of actions."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.action import Action
from jaxbandits.core.arrays import map_in_batches, namespace, pick
from jaxbandits.core.checks import Checked
from jaxbandits.core.draws import standard_normal
from jaxbandits.core.ridge import Ridge


class ActionSet(Checked):
    """The geometry of the actions. It knows nothing of rewards."""

    if TYPE_CHECKING:

        @property
        def dim(self) -> int: ...

    else:
        dim: eqx.AbstractVar[int]  # a subclass may give it as a field or as a property

    @abstractmethod
    def argmax(self, direction: Any, tie: Any = None) -> Action:
        """The action with the largest inner product with `direction`."""

    def argmin(self, costs: Any, tie: Any = None) -> Action:
        """The cheapest action: the oracle M of the lecture."""
        return self.argmax(namespace(costs).negative(costs), tie)

    def tie(self, key: Array) -> Any:
        """One run's priorities for breaking ties."""
        return None

    def optimistic(self, ridge: Ridge, radius: ArrayLike, tie: Any = None) -> Action:
        """The action a with the largest <estimate, a> + radius * sqrt(a' V^-1 a)."""
        raise TypeError(f"actions: {type(self).__name__} must define `optimistic` for UCB policies")

    def nearest(self, point: Array) -> Action:
        """The Euclidean projection of `point`, which only a convex set has."""
        raise TypeError(
            f"actions: {type(self).__name__} is not a convex set with a projection (`nearest`), "
            "as Ball, Hypercube and Simplex are"
        )

    def lottery(self, key: Array) -> Any:
        """The randomness that `random` needs."""
        return standard_normal(key, (self.dim,))

    def random(self, lottery: Any) -> Action:
        """A random action. The default is the best one for a uniformly random direction."""
        return self.argmax(lottery, None)

    def vertices(self) -> Array:
        """Rows that include every extreme point, for policies that weigh each one."""
        raise TypeError(
            f"actions: {type(self).__name__} cannot list its actions (`vertices`): "
            "use a policy that needs only the linear oracle, such as FPL or BlockReduction"
        )

    def vertex(self, row: Array) -> Action:
        """The action in that row of `vertices`."""
        return Action(pick(self.vertices(), row))

    def support(self, direction: Array) -> Array:
        """The largest inner product of an action with `direction`."""
        return self.argmax(direction, None).vector @ direction

    @property
    def box(self) -> Array:
        """Each coordinate's least and greatest value, in two rows."""

        def extent(coordinate: Array) -> Array:
            axis = (jnp.arange(self.dim) == coordinate).astype(float)
            return jnp.stack([-self.support(-axis), self.support(axis)])

        return map_in_batches(extent, jnp.arange(self.dim)).T

    @property
    def max_norm(self) -> Array:
        """The largest Euclidean norm of an action. The default bounds it by the enclosing box."""
        return jnp.linalg.norm(jnp.abs(self.box).max(axis=0))

    @property
    def diameter(self) -> Array:
        """The largest l1 distance between two actions. The default is the enclosing box's."""
        return jnp.ptp(self.box, axis=0).sum()

    @property
    def binary(self) -> Any:
        """Whether every action that the oracle can return holds only zeros and ones."""
        return False

    @property
    def has_standard_basis(self) -> bool:
        """Whether it is known, from the type and shape alone, that each unit vector is playable."""
        return False

    @property
    def fixed_arms(self) -> Array | None:
        """Every action as a row, if the same list is offered in every round."""
        return None

    def varying(self) -> Self:
        """This set, as the stand-in for sets that change from round to round."""
        return self
