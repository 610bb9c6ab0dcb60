"""Tracing a family and a policy into the one program that plays all of a search's candidates."""

from concurrent.futures import Executor

import numpy as np

from jaxbandits.core import Policy
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.execute.fallback import BackendChoice
from jaxbandits.engine.execute.plan import signature_of
from jaxbandits.engine.execute.population import Setup
from jaxbandits.engine.execute.remote import platform_of
from jaxbandits.engine.play.code import code_for
from jaxbandits.engine.play.probes import Probes
from jaxbandits.engine.play.program import Program
from jaxbandits.engine.sweep.cells import single_cell
from jaxbandits.search.instances import Instances


def setup_for(
    instances: Instances,
    policy: Policy,
    horizon: int,
    rounds: np.ndarray,
    settings: dict,
    probes: Probes,
    variable: str,
    context: Context,
    backend: str,
    executor: Executor | None,
) -> Setup:
    if not isinstance(policy, Policy):
        raise TypeError(
            f"policy must be one Policy, such as LinUCB() with its parentheses; got {policy!r:.60}"
        )
    # Only the shapes of the numbers that vary are used.
    blanks = [np.zeros((1, *x.shape), x.dtype) for x in instances.traced.outputs[0]]
    cell = single_cell(instances.instance(blanks, 0), policy, horizon)
    code = code_for(signature_of([cell], settings, probes))
    if variable not in code.outputs or code.outputs[variable].shape:
        names = [name for name, x in code.outputs.items() if not x.shape]
        raise ValueError(
            f"variable must be one of {names}, or a diagnostic of one number a round; "
            f"got {variable!r:.60}"
        )
    platform = context.device.platform if executor is None else platform_of(executor)
    varies = *instances.varies, *[False] * (len(cell.parameters) - len(instances.varies))
    choice = BackendChoice(backend, platform)
    where = choice.backend_for(code, cell.name), platform
    choice.warn_of_fallback()
    program = Program.of(code, varies)
    return Setup(program, cell.parameters, settings["seed"], horizon, rounds, *where, context)
