"""Noticing when a family tells a policy each run's own norm of theta, which no learner knows."""

import dataclasses
import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits import compiler
from jaxbandits.core import Environment, Policy
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.play.states import on_device
from jaxbandits.engine.sweep.cells import Cell
from jaxbandits.theory.case import Case

_ROUNDING = 1e-5


def noting_told_norms(cells: list[Cell], cases: list[Case]) -> list[Case]:
    """The cases, with "policy_is_told_norm" in the truth of those where it is so. It warns once."""
    reads = functools.cache(lambda static: _reads_theta_bound(*examples[static]))
    examples = {cell.static: (cell.env, cell.policy) for cell in cells if cell.family}
    told = [
        i for i, case in enumerate(cases) if _declares_own_norm(case) and reads(cells[i].static)
    ]
    for i in told:
        cases[i] = dataclasses.replace(
            cases[i], truth=cases[i].truth | {"policy_is_told_norm": True}
        )
    if told:
        warnings.warn(
            f"{cells[told[0]].name}: the policy was told each run's own norm of theta, which no "
            "learner knows. To declare one bound for all, give the environment theta_bound",
            UserWarning,
            stacklevel=4,
        )
    return cases


def _declares_own_norm(case: Case) -> bool:
    declared, norm = case.declared.get("theta_bound", 0), case.truth.get("theta_norm", np.nan)
    differs = np.ptp(declared) > _ROUNDING * np.max(declared)
    return bool(differs and np.allclose(declared, norm, _ROUNDING, 0))


def _reads_theta_bound(env: Environment, policy: Policy) -> bool:
    """Whether the declared bound flows into the policy's first state or into its noise."""

    def begin(theta_bound: jax.Array) -> tuple:
        problem = on_device(env).problem(jnp.ones((), int)).replace(theta_bound=theta_bound)
        learner, key = on_device(policy), run_key(0, 0)
        return learner.init(problem, key), learner.draw(problem, key)

    graph = compiler.graph_of(jax.make_jaxpr(begin)(1.0))
    return not compiler.varying(graph, [True]).isdisjoint(graph.results)
