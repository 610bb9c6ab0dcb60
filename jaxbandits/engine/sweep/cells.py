"""A cell of a sweep: one environment, one policy and one horizon, taken apart for the compiler."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.core import Environment, Policy
from jaxbandits.core.checks import is_number
from jaxbandits.engine.play.stepping import check_horizon
from jaxbandits.engine.sweep.families import Instances
from jaxbandits.engine.sweep.grid import Grid, Label


class _Traced:
    """Marks the place of a number among a pair's leaves."""


class Skeleton(NamedTuple):
    """An environment and a policy without their numbers: all that fixes the code to compile."""

    structure: Any
    leaves: tuple[Hashable, ...]

    def filled(self, numbers: list[Any]) -> tuple[Environment, Policy]:
        remaining = iter(numbers)
        leaves = [next(remaining) if leaf is _Traced else leaf for leaf in self.leaves]
        return jax.tree.unflatten(self.structure, leaves)


def skeleton_of(env: Environment, policy: Policy) -> Skeleton:
    leaves, structure = jax.tree.flatten((env, policy))
    return Skeleton(structure, tuple(_Traced if is_number(leaf) else leaf for leaf in leaves))


@dataclass(frozen=True, eq=False)
class Cell:
    """With `instances`, `env` is run 0's, and `per_run` marks the numbers that each run draws."""

    labels: dict[str, Label]
    horizon: int
    env: Environment
    policy: Policy
    instances: Instances | None
    skeleton: Skeleton
    numbers: list[np.ndarray]
    per_run: tuple[bool, ...]

    @property
    def name(self) -> str:
        where = "".join(f", {axis}={label!r}" for axis, label in self.labels.items())
        return f"{type(self.policy).__name__} on {type(self.env).__name__}{where}"


def make_cells(
    envs: Grid, policies: Grid, horizons: Grid, draw: Callable[..., Instances]
) -> list[Cell]:
    """`draw` makes the instances of a family, from its function and the horizon."""
    cells = []
    for horizon_labels, horizon in horizons.cells:
        for env_labels, source in envs.cells:
            instances = draw(source, horizon) if _is_family(source) else None
            env = source if instances is None else instances.example
            check_horizon(env, horizon)
            for policy_labels, policy in policies.cells:
                labels = env_labels | policy_labels | horizon_labels
                cells.append(_cell(labels, horizon, env, _checked_policy(policy), instances))
    return cells


def _is_family(env: Any) -> bool:
    if isinstance(env, Environment):
        return False
    if isinstance(env, type) or not callable(env):
        raise TypeError(
            "env must be an Environment, a function from a key to one, a grid, "
            f"or a dict of these by name; got {env!r:.60}"
        )
    return True


def _checked_policy(policy: Any) -> Policy:
    if not isinstance(policy, Policy):
        raise TypeError(
            "policy must be a Policy, such as LinUCB() with its parentheses, a grid, "
            f"or a dict of these by name; got {policy!r:.60}"
        )
    return policy


def _cell(
    labels: dict[str, Label],
    horizon: int,
    env: Environment,
    policy: Policy,
    instances: Instances | None,
) -> Cell:
    leaves = jax.tree.leaves_with_path((env, policy))
    drawn = [] if instances is None else instances.varies
    numbers, per_run = [], []
    for position, (path, leaf) in enumerate(leaves):
        if is_number(leaf):
            numbers.append(np.asarray(leaf))
            per_run.append(position < len(drawn) and drawn[position])
            if np.isnan(numbers[-1]).any():
                owner = ("env", "policy")[path[0].idx]
                raise ValueError(f"{owner}{jax.tree_util.keystr(path[1:])} holds a NaN")
    skeleton = skeleton_of(env, policy)
    return Cell(labels, horizon, env, policy, instances, skeleton, numbers, tuple(per_run))
