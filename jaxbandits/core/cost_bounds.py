"""Bounds on an adversary's costs, from which policies tune themselves."""

from typing import Self

import jax.numpy as jnp

from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.annotations import Array, Number, Rows
from jaxbandits.core.arrays import map_in_batches
from jaxbandits.core.checks import Checked


class CostBounds(Checked):
    """What holds of every cost vector c and all actions a, a'.

    Attributes:
        low: The least cost `<a, c>`.
        high: The greatest cost.
        gap: $W$, a bound on `<a - a', c>`.
        l1: A bound on the l1 norm of c, which Mansour's lecture calls $s$.
        l2: A bound on its Euclidean norm.
        entry_low: The least coordinate of c.
        entry_high: The greatest coordinate.
    """

    low: Number
    high: Number
    gap: Number
    l1: Number
    l2: Number
    entry_low: Number
    entry_high: Number

    @property
    def size(self) -> Array:
        """$R$, a bound on `|<a, c>|`."""
        return jnp.maximum(self.high, -self.low)

    @classmethod
    def of_rows(cls, actions: ActionSet, rows: Rows, count: Number = jnp.inf) -> Self:
        """The exact bounds for the first `count` of some cost vectors."""

        def sizes(c: Array) -> Array:
            low, high = -actions.support(-c), actions.support(c)
            norms = jnp.abs(c).sum(), jnp.linalg.norm(c)
            return jnp.stack([-low, high, high - low, *norms, -c.min(), c.max()])

        by_row = map_in_batches(sizes, jnp.asarray(rows, float))
        most = jnp.where(jnp.arange(len(by_row))[:, None] < count, by_row, -jnp.inf).max(axis=0)
        return cls(-most[0], most[1], most[2], most[3], most[4], -most[5], most[6])

    @classmethod
    def of_box(cls, actions: ActionSet, low: Number, high: Number) -> Self:
        """Bounds for costs whose coordinates lie between `low` and `high`."""
        low, high = (jnp.broadcast_to(jnp.asarray(x, float), (actions.dim,)) for x in (low, high))
        middle, half, box = (low + high) / 2, (high - low) / 2, actions.box

        def most(centre: Array) -> Array:
            """A bound on <a, centre> + <|a|, half>. The first form is exact if no a is negative."""
            if (arms := actions.fixed_arms) is not None:
                return (arms @ centre + jnp.abs(arms) @ half).max()
            shifted = actions.support(centre + half) + 2 * half @ jnp.maximum(-box[0], 0)
            by_box = half @ jnp.abs(box).max(axis=0)
            by_norm = actions.max_norm * jnp.linalg.norm(half)
            return jnp.minimum(shifted, actions.support(centre) + jnp.minimum(by_box, by_norm))

        cheapest, dearest = -most(-middle), most(middle)
        spread = actions.support(middle) + actions.support(-middle) + actions.diameter * half.max()
        corner = jnp.abs(middle) + half
        norms = corner.sum(), jnp.linalg.norm(corner)
        gap = jnp.minimum(dearest - cheapest, spread)
        return cls(cheapest, dearest, gap, *norms, low.min(), high.max())

    @classmethod
    def of_norms(cls, size: Number, l1: Number) -> Self:
        """The bounds implied by `|<a, c>| <= size` and by an l1 norm of at most `l1`."""
        return cls(-size, size, 2 * size, l1, l1, -l1, l1)
