"""An environment and a policy, split into the numbers that are traced and all the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from jaxbandits.core import Environment, Policy
from jaxbandits.core.checks import is_number


class Static(NamedTuple):
    """A pair without its parameters. Pairs with equal ones can share their compiled code."""

    places: PyTreeDef  # where the parameters belong
    rest: tuple[Environment, Policy]

    def combined(self, parameters: Sequence[ArrayLike]) -> tuple[Environment, Policy]:
        return eqx.combine(jax.tree.unflatten(self.places, parameters), self.rest)


def partitioned(env: Environment, policy: Policy) -> tuple[list[ArrayLike], Static]:
    dynamic, rest = eqx.partition((env, policy), is_number)
    parameters, places = jax.tree.flatten(dynamic)
    return parameters, Static(places, rest)
