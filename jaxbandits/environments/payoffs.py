"""The mean rewards that a fixed parameter gives to a set of actions."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxbandits.actions.finite import FiniteSet
from jaxbandits.core import Action, ActionSet
from jaxbandits.core.arrays import pick
from jaxbandits.core.inheritance import overrides


class Payoffs(eqx.Module):
    """Listed arms are looked up in a table, so that the best arm's gap is exactly zero."""

    parameter: Array
    table: Array | None
    best: Array
    worst: Array

    @classmethod
    def of(cls, actions: ActionSet, parameter: Array) -> Self:
        parameter = jnp.asarray(parameter)
        if isinstance(actions, FiniteSet):
            table = actions.arms @ parameter
            best = actions.masked(table).max()
            if overrides(actions, FiniteSet, "argmax"):
                best = cls(parameter, table, best, best).mean(actions.argmax(parameter, None))
            return cls(parameter, table, best, -actions.masked(-table).max())
        top, bottom = actions.argmax(parameter, None), actions.argmin(parameter, None)
        return cls(parameter, None, top.vector @ parameter, bottom.vector @ parameter)

    def mean(self, action: Action) -> Array:
        if self.table is None or action.index is None:
            return action.vector @ self.parameter
        return pick(self.table, action.index)

    @property
    def largest_gap(self) -> Array:
        return self.best - self.worst
