"""The interface of a set of actions."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Self

import equinox as eqx
import jax.numpy as jnp

from jaxbandits.core.action import Action
from jaxbandits.core.annotations import Array, Flag, Key, Noise, Number, Rows, Tie, Vector
from jaxbandits.core.arrays import map_in_batches, namespace, pick
from jaxbandits.core.checks import Checked
from jaxbandits.core.draws import standard_normal
from jaxbandits.core.labels import axes_of, labelled
from jaxbandits.core.ridge import Ridge


class ActionSet(Checked):
    """The actions that may be played. A subclass needs only `dim` and `argmax`."""

    if TYPE_CHECKING:

        @property
        def dim(self) -> int: ...

    else:
        dim: eqx.AbstractVar[int]  # a subclass may give it as a field or as a property

    @abstractmethod
    def argmax(self, direction: Vector, tie: Tie = None) -> Action:
        """The action with the largest inner product with `direction`."""

    def argmin(self, costs: Vector, tie: Tie = None) -> Action:
        """The cheapest action: the oracle $M$ of Mansour's lecture "Linear Bandits"."""
        return self.argmax(labelled(namespace(costs).negative(costs), axes_of(costs)), tie)

    def tie(self, key: Key) -> Tie:
        """Random priorities for breaking ties, drawn once a run and passed to `argmax`."""
        return None

    def optimistic(self, ridge: Ridge, radius: Number, tie: Tie = None) -> Action:
        r"""The action with the largest $\hat\theta^\top a$ + `radius` $\|a\|_{V^{-1}}$."""
        raise TypeError(f"actions: {type(self).__name__} must define `optimistic` for UCB policies")

    def nearest(self, point: Vector) -> Action:
        """The Euclidean projection of `point`, which only a convex set has."""
        raise TypeError(
            f"actions: {type(self).__name__} is not a convex set with a projection (`nearest`), "
            "as Ball, Hypercube and Simplex are"
        )

    def lottery(self, key: Key) -> Noise:
        """Draw the noise that `random` turns into an action. Call it from `Policy.draw`."""
        return standard_normal(key, (self.dim,))

    def random(self, lottery: Noise) -> Action:
        """A random action. The default is the best one for a uniformly random direction."""
        return self.argmax(lottery, None)

    def vertices(self) -> Rows:
        """Rows that include every extreme point, for policies that score each one."""
        raise TypeError(
            f"actions: {type(self).__name__} cannot list its actions (`vertices`): "
            "use a finite set or a polytope or, for regret, a policy that needs only the linear "
            "oracle, such as LinTS, FPL or BlockReduction"
        )

    def vertex(self, row: Array) -> Action:
        """The action in that row of `vertices`."""
        return Action(pick(self.vertices(), row))

    def support(self, direction: Vector) -> Array:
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
    def max_norm(self) -> Number:
        """The largest Euclidean norm of an action. The default bounds it by the enclosing box."""
        return jnp.linalg.norm(jnp.abs(self.box).max(axis=0))

    @property
    def diameter(self) -> Number:
        """The largest l1 distance between two actions. The default is the enclosing box's."""
        return jnp.ptp(self.box, axis=0).sum()

    @property
    def binary(self) -> Flag:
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
        """This set, marked as one of many that change by round, so nothing is cached by row."""
        return self
