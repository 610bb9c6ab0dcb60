"""Rewriting a jaxpr, and every jaxpr nested in it."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn
from jax.typing import ArrayLike


def rewritten(
    part: Any,
    equation: Callable[[JaxprEqn], JaxprEqn] = lambda x: x,
    constant: Callable[[ArrayLike], ArrayLike] = lambda x: x,
) -> Any:
    """Apply the two functions throughout `part`: a jaxpr, or any parameter of an equation.

    Whatever they leave unchanged stays the same object, and so keeps its place in JAX's caches.
    """

    inside = functools.partial(rewritten, equation=equation, constant=constant)

    def descended(old: JaxprEqn) -> JaxprEqn:
        params = {name: inside(value) for name, value in old.params.items()}
        return old if _same(params.values(), old.params.values()) else old.replace(params=params)

    changes: dict[str, Any] = {}
    if isinstance(part, Jaxpr):
        if not _same(equations := [equation(descended(x)) for x in part.eqns], part.eqns):
            changes["eqns"] = equations
    elif isinstance(part, ClosedJaxpr):  # the two are one class from JAX 0.12
        if (inner := inside(part.jaxpr)) is not part.jaxpr:
            changes["jaxpr"] = inner
    elif isinstance(part, tuple) and not _same(members := [*map(inside, part)], part):
        return getattr(part, "_make", tuple)(members)
    if isinstance(part, ClosedJaxpr) and not _same(
        new := [*map(constant, part.consts)], part.consts
    ):
        changes["consts"] = new
    return part.replace(**changes) if changes else part


def nested_in(jaxpr: Jaxpr) -> Iterator[Jaxpr]:
    for equation in jaxpr.eqns:
        for value in equation.params.values():
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(inner := getattr(part, "jaxpr", part), Jaxpr):
                    yield from (inner, *nested_in(inner))


def _same(left: Iterable, right: Iterable) -> bool:
    return all(x is y for x, y in zip(left, right, strict=True))
