"""The cells of a sweep. Each is one environment, one policy and one horizon."""

import itertools
from dataclasses import dataclass

import jax
import numpy as np

from jaxbandits.core import Environment, Policy
from jaxbandits.core.labels import labels_of, matched_within
from jaxbandits.core.problem import Told
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.program import Static, partitioned
from jaxbandits.engine.play.stepping import check_horizon
from jaxbandits.engine.sweep.families import Family
from jaxbandits.engine.sweep.grid import Grid
from jaxbandits.theory.case import Case, Record, as_record


@dataclass(frozen=True, eq=False)
class Cell:
    """The live objects behind a `Case`, which is all that a result or a checkpoint records of them.

    With a `family`, each run draws an environment of its own, and `env` is that of run 0.
    """

    case: Case  # with no constants yet, since the first state gives those
    env: Environment
    policy: Policy
    family: Family | None
    parameters: list[np.ndarray]
    static: Static
    first_run: int  # added to each run's number, to make its key
    shown_labels: Record

    @property
    def name(self) -> str:
        """For messages, which name the environment too."""
        where = "".join(f", {axis}={label!r}" for axis, label in self.shown_labels.items())
        return f"{type(self.policy).__name__} on {type(self.env).__name__}{where}"

    @property
    def told(self) -> Told:
        return (*self.case.told.items(),)

    @property
    def drawn(self) -> tuple[bool, ...]:
        """For each parameter, whether each run draws its own."""
        flags = self.family.varies if self.family else []
        return *flags, *[False] * (len(self.parameters) - len(flags))


def make_cells(
    envs: Grid,
    policies: Grid,
    horizons: Grid,
    seed: int,
    runs: range,
    options: Options,
    told: Told | None = None,
) -> list[Cell]:
    """Unless `told` is given, a family finds the bounds that each policy is told."""
    cells, shown = [], policies._shown_labels or [labels for labels, _ in policies.cells]
    for (horizon_labels, horizon), (env_labels, source) in itertools.product(
        horizons.cells, envs.cells
    ):
        family = Family(source, horizon, seed, runs, options) if _is_family(source) else None
        env = source if family is None else family.example
        check_horizon(env, horizon)
        environment = as_record(env)
        if family:
            environment = {"type": environment["type"], "drawn_by": as_record(source)}
        for (policy_labels, given), shown_labels in zip(policies.cells, shown, strict=True):
            policy = matched_within("policy", given, labels_of(env))
            labels, split = env_labels | policy_labels | horizon_labels, _split(env, policy)
            bounds = dict(family.tell(policy, told) if family else told or ())
            case = Case(labels, horizon, environment, as_record(policy), {}, {}, {}, told=bounds)
            labels = env_labels | shown_labels | horizon_labels
            cells.append(Cell(case, env, policy, family, *split, runs.start, labels))
    return cells


def single_cell(
    env: object,
    policy: object,
    horizon: int,
    seed: int,
    options: Options,
    at_once: int = 1,
    told: Told | None = None,
) -> Cell:
    """`env` may be a family, of whose runs up to `at_once` are then drawn together."""
    envs, policies, horizons = (Grid({}, [({}, x)]) for x in (env, policy, horizon))
    return make_cells(envs, policies, horizons, seed, range(at_once), options, told)[0]


def _is_family(env: object) -> bool:
    if not isinstance(env, Environment) and (isinstance(env, type) or not callable(env)):
        raise TypeError(
            "env must be an Environment, a function from a key to one, a grid, "
            f"or a dict of these by name; got {env!r:.60}"
        )
    return not isinstance(env, Environment)


def _split(env: Environment, policy: object) -> tuple[list[np.ndarray], Static]:
    if not isinstance(policy, Policy):
        raise TypeError(
            "policy must be a Policy, such as LinUCB() with its parentheses, a grid, "
            f"or a dict of these by name; got {policy!r:.60}"
        )
    parameters, static = partitioned(env, policy)
    arrays = [np.asarray(x) for x in parameters]
    for position in (i for i, x in enumerate(arrays) if np.isnan(x).any()):
        (owner, *path), _ = jax.tree.leaves_with_path(static.places.unflatten(arrays))[position]
        raise ValueError(
            f"{('env', 'policy')[owner.idx]}{jax.tree_util.keystr(tuple(path))} holds a NaN"
        )
    return arrays, static
