"""An action set given as a list of arms."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxbandits.actions.oracle import best_by_rank, oracle
from jaxbandits.core import Action, ActionSet, Condition, Conditions, Ridge
from jaxbandits.core.annotations import Arms, Array, ArrayInput, Key, Number, Vector
from jaxbandits.core.arrays import namespace, pick, sample
from jaxbandits.core.checks import as_array, expect_shape, finite, overrides
from jaxbandits.core.draws import fine_uniform
from jaxbandits.core.labels import axes_of, labelled, labels_of, matched, set_axes


class FiniteSet(ActionSet):
    """The rows of `arms`, an array of shape (arms, dim). Duplicates and zero rows are legal.

    `fixed=False` says that other arms may be offered in other rounds, so that nothing is
    remembered about a row. `simulate` and `rollout` set it when the environment overrides `offer`.
    Such a set may have a mask `available`, with at least one true entry: no other arm is played.
    A policy that weighs every arm, such as `Hedge`, refuses a mask that hides any.

    Examples:
        >>> import jaxbandits as jb
        >>> best = jb.FiniteSet([[1, 0], [0, 1], [0.6, 0.6]]).argmax([1, 1])
        >>> int(best.index), best.vector.tolist()
        (2, [0.6, 0.6])
    """

    arms: Arms
    fixed: bool = eqx.field(static=True)
    available: Array | None

    def __init__(
        self, arms: ArrayInput, *, fixed: bool = True, available: ArrayInput | None = None
    ) -> None:
        self.arms = as_array("arms", arms, ("arms", "dim"))
        self.fixed, self.available = fixed and available is None, None
        if available is not None:
            mask = as_array("available", available, ("arms",))
            self.available = matched("available", mask, labels_of(self.arms, axis=0)) != 0
            expect_shape("available", self.available, (len(self.arms),), "to match the arms")
        set_axes(self, *axes_of(self.arms))

    def conditions(self) -> Conditions:
        yield from finite(arms=self.arms)
        if self.available is not None:
            yield Condition(self.available.any(), "available must allow at least one arm")

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def dim(self) -> int:
        return self.arms.shape[1]

    @property
    def max_norm(self) -> Array:
        return namespace(self.arms).linalg.norm(self.arms, axis=1).max()

    @property
    def diameter(self) -> Array:
        arms = jnp.asarray(self.arms)
        return jax.lax.map(lambda arm: jnp.abs(arms - arm[None]).sum(axis=1).max(), arms).max()

    @property
    def box(self) -> Array:
        highest = jax.vmap(lambda coordinate: self.masked(coordinate).max(), 1)
        return jnp.stack([-highest(-self.arms), highest(self.arms)])

    @property
    def binary(self) -> Array:
        return ((self.arms == 0) | (self.arms == 1)).all()

    @property
    def fixed_arms(self) -> Array | None:
        return self.arms if self.fixed and self.available is None else None

    def varying(self) -> Self:
        return type(self)(labelled(self.arms, axes_of(self)), fixed=False, available=self.available)

    def tie(self, key: Key) -> Array:
        """A random rank for each arm. Of the arms that tie, the highest rank wins."""
        return jax.random.permutation(key, len(self)).astype(float)

    def action(self, index: ArrayLike) -> Action:
        """The action in row `index`."""
        index = jnp.asarray(index, int)
        return Action(pick(self.arms, index), index)

    def vertices(self) -> Arms:
        return self.arms

    def vertex(self, row: Array) -> Action:
        return self.action(row)

    def support(self, direction: Vector) -> Array:
        if overrides(self, FiniteSet, "argmax"):
            return super().support(direction)
        return self.masked(self.arms @ direction).max()

    def best(self, scores: Array, tie: Array | None = None) -> Action:
        """The arm with the highest score. With no `tie`, the first of those that tie."""
        return self.action(best_by_rank(self.masked(scores), tie))

    @oracle
    def argmax(self, direction: Vector, tie: Array | None = None) -> Action:
        return self.best(self.arms @ direction, tie)

    def optimistic(self, ridge: Ridge, radius: Number, tie: Array | None = None) -> Action:
        return self.best(ridge.means(self.arms) + radius * ridge.widths(self.arms), tie)

    def lottery(self, key: Key) -> Array:
        return fine_uniform(key)

    def random(self, lottery: Array) -> Action:
        """Uniform over the available arms."""
        if self.available is None:
            return self.action(jnp.minimum(lottery * len(self), len(self) - 1).astype(int))
        return self.action(sample(self.available.astype(float), lottery))

    def masked(self, scores: Array) -> Array:
        """The scores, with minus infinity for the arms that are not available."""
        return scores if self.available is None else jnp.where(self.available, scores, -jnp.inf)


def none_masked(actions: ActionSet) -> Conditions:
    """For the `review` of a policy that may play any row of `vertices`."""
    if (available := getattr(actions, "available", None)) is not None:
        requirement = (
            "the policy needs every arm to be available: leave out the rows that are masked"
        )
        yield Condition(available.all(), requirement)


def playable(actions: ActionSet) -> Array:
    """For each row of `vertices`, whether it may be played in this round."""
    available = getattr(actions, "available", None)
    return jnp.ones(len(actions.vertices()), bool) if available is None else available


def row_of(actions: ActionSet, action: Action) -> Array:
    """An action's row of `vertices`, or -1 if it is none of them, such as a mix."""
    if action.index is not None:
        return action.index
    distances = jnp.abs(actions.vertices() - action.vector[None]).max(axis=1)
    rounding = 64 * jnp.finfo(distances.dtype).eps * jnp.abs(action.vector).max()
    matches = (distances <= rounding) & playable(actions)
    return jnp.where(matches.any(), matches.argmax(), -1)


def as_action_set(actions: ActionSet | ArrayInput) -> ActionSet:
    """A bare array of shape (arms, dim) stands for a `FiniteSet`."""
    if isinstance(actions, ActionSet):
        return actions
    try:
        return FiniteSet(actions)
    except (TypeError, ValueError) as error:
        raise type(error)(f"actions: {error}") from None
