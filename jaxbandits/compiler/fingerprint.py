"""A digest of a traced program, under which its compiled code can be kept."""

import functools
import hashlib
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var

from jaxbandits.compiler.ir import holds_keys

# These hold rules for differentiating, which are new objects each time and are not run.
_RULES = frozenset({"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "computation"})


def fingerprint(jaxpr: ClosedJaxpr) -> str:
    """Equal for jaxprs that do the same operations on the same constants, wherever traced.

    A callback is told apart by its address. So keep the jaxpr for as long as its fingerprint.
    """
    inner: dict[int, str] = {}  # a jitted function is one object, however often it is called

    def as_text(value: object) -> str:
        if isinstance(value, ClosedJaxpr | Jaxpr):
            if id(value) not in inner:
                inner[id(value)] = hashlib.sha256(listing(value).encode()).hexdigest()
            return inner[id(value)]
        if isinstance(value, tuple | list):
            return f"({','.join(map(as_text, value))})"
        return repr(value)

    def listing(closed: ClosedJaxpr | Jaxpr) -> str:
        body = closed.jaxpr if isinstance(closed, ClosedJaxpr) else closed
        numbers: dict[Var, int] = {}

        def name(atom: Var | Literal) -> str:
            if isinstance(atom, Literal):
                return _contents(atom.val)
            return str(numbers.setdefault(atom, len(numbers)))

        def typed(var: Var) -> str:
            return f"{name(var)}:{_type_name(var.aval)}"

        lines = [*map(_contents, getattr(closed, "consts", ()))]
        lines += map(typed, [*body.constvars, *body.invars])
        for equation in body.eqns:
            params = [f"{k}={as_text(x)}" for k, x in equation.params.items() if k not in _RULES]
            if "callback" in equation.params:
                params.append(str(id(equation.params["callback"])))
            inputs, outputs = map(name, equation.invars), map(typed, equation.outvars)
            lines.append(" ".join([equation.primitive.name, *params, *inputs, *outputs]))
        return "\n".join([*lines, *map(name, body.outvars)])

    return as_text(jaxpr)


@functools.lru_cache(1024)
def _type_name(aval: object) -> str:
    """A shape and a dtype as text, which NumPy is slow to write."""
    return repr(aval)


def _contents(value: Any) -> str:
    array = np.asarray(jax.random.key_data(value) if holds_keys(value) else value)
    return f"{array.dtype.str}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
