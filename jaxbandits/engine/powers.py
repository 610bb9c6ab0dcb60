"""Making `log2` and `exp2` exact at powers of two, on every back end.

They are worked out from `log` and `exp`, so `floor(log2(8))` may be 2, and a policy that doubles
its phases would start one a round late.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal


def exact_at_powers() -> Callable[[JaxprEqn], JaxprEqn]:
    """A rewrite, to be given each equation of a jaxpr in turn."""
    logarithms: dict[Any, Any] = {}  # each result of `log`, and what it is of

    def rewrite(equation: JaxprEqn) -> JaxprEqn:
        name, operands = equation.primitive.name, equation.invars
        if name == "log":
            logarithms[equation.outvars[0]] = operands[0]
        elif name == "div":  # before JAX 0.12, log2 is traced as a quotient
            x, base = (None if isinstance(x, Literal) else logarithms.get(x) for x in operands)
            if x is not None and isinstance(base, Literal) and base.val == 2:
                return _replaced(equation, _log2, x)
        elif name in ("log2", "exp2"):
            return _replaced(equation, _log2 if name == "log2" else _exp2, operands[0])
        return equation

    return rewrite


def _replaced(equation: JaxprEqn, function: Callable[[Array], Array], operand: Any) -> JaxprEqn:
    if operand.aval.dtype.kind != "f":
        return equation
    [call] = jax.make_jaxpr(function)(operand.aval).eqns
    return call.replace(invars=[operand], outvars=equation.outvars)


@jax.jit
def _log2(x: Array) -> Array:
    rough = jnp.log2(x)
    fraction, exponent = jnp.frexp(lax.stop_gradient(x))
    return _moved(rough, exponent.astype(x.dtype) - 1, fraction == 0.5)


@jax.jit
def _exp2(x: Array) -> Array:
    info, whole = jnp.finfo(x.dtype), lax.stop_gradient(x)
    biased = (whole + (info.maxexp - 1)).astype(f"int{info.bits}")
    is_power = (whole == jnp.floor(whole)) & (jnp.abs(whole) < -info.minexp)
    return _moved(jnp.exp2(x), lax.bitcast_convert_type(biased << info.nmant, x.dtype), is_power)


def _moved(rough: Array, exact: Array, where: Array) -> Array:
    """It keeps the derivative of `rough`."""
    return jnp.where(where, exact + (rough - lax.stop_gradient(rough)), rough)
