"""The policies that "Dynamical Linear Bandits" compares DynLin-UCB with."""

import jax

from jaxbandits.core import Environment, Policy
from jaxbandits.core.annotations import ArrayInput
from jaxbandits.core.checks import as_integer
from jaxbandits.policies.batched import BatchedExp3
from jaxbandits.policies.dynlinucb import DynLinUCB
from jaxbandits.policies.forgetting import DiscountedLinUCB
from jaxbandits.policies.linucb import LinUCB
from jaxbandits.policies.references import Constant


def paper_baselines(
    env: Environment, horizon: int, expert: ArrayInput | None = None
) -> dict[str, Policy]:
    """The paper's baselines by name, tuned as in its authors' code, for `simulate`.

    "LinUCB" and "D-LinUCB" have reg = log T and DynLin-UCB's radius without its term for the bias.
    Their "reg=1" forms assume no state, and LinUCB's also unit noise. Three bugs in that code are
    left out: here D-LinUCB does discount, the radius is the modulus of a complex eigenvalue, and a
    batch's rewards go to the arm that earned them.

    Args:
        env: The environment whose declared bounds they are tuned to.
        horizon: The number of rounds, T.
        expert: If given, "Expert" always plays it. The paper's is (0.0031, 0.4969, 1).
    """
    horizon = as_integer("horizon", horizon, 2, 2 * 10**9)
    with jax.enable_x64(True):
        radius = DynLinUCB().radius(env.problem(horizon)).static
        tuning = [
            float(x) for x in (radius.reg, radius.delta, radius.theta_bound, radius.noise_std)
        ]
    return {
        "LinUCB": LinUCB(*tuning),
        "LinUCB, reg=1": LinUCB(1.0, 1 / horizon, noise_std=1.0),
        "D-LinUCB": DiscountedLinUCB(1 - 1e-6, *tuning),
        "D-LinUCB, reg=1": DiscountedLinUCB(1 - 1e-9, 1.0, 1 / horizon),
        "Exp3": BatchedExp3(batch=1),
        "Batched Exp3": BatchedExp3(),
    } | ({} if expert is None else {"Expert": Constant(expert)})
