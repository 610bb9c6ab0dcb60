"""A conjecture: a user's function of the round, whose other parameters are filled in by name."""

import functools
import inspect
from collections.abc import Callable

import numpy as np

from jaxbandits.theory.bound import Bound, Holds, Side, Values, validated
from jaxbandits.theory.case import Case, Record

Conjecture = Callable[..., Values]


def as_bound(
    bound: Conjecture | Bound, case: Case, holds: Holds | None, delta: float | None, side: Side
) -> Bound:
    """The arguments of `check_bound`, as a bound on one case."""
    if isinstance(bound, Bound):
        given = {"holds": holds, "delta": delta, "side": None if side == "upper" else side}
        for name, value in given.items():
            if value not in (None, getattr(bound, name)):
                raise ValueError(f"{name}={value!r} contradicts the Bound's own: leave it out")
        return validated(bound)
    if not callable(bound):
        raise TypeError(f"bound must be a function of the round or a Bound, got {bound!r:.60}")
    if holds is None:
        raise TypeError("a function needs holds: 'always', 'expectation' or 'probability'")
    formula = functools.partial(_values, bound, named_arguments(bound, case))
    return validated(Bound("Conjecture", "", "", holds, formula, {}, delta, side))


def named_arguments(function: Conjecture, case: Case) -> Record:
    """Its parameters after the round, from the labels, the horizon and the case's constants."""
    swept = case.labels | {"horizon": case.horizon}
    known = case.truth | case.declared | case.tuned | swept
    named: Record = {}
    for name, parameter in _parameters(function).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= swept
        elif name in swept or (name in known and parameter.default is parameter.empty):
            named[name] = known[name]
        elif parameter.default is parameter.empty:
            advice = ". Write min_gap for the smallest, or max_gap" if name == "gap" else ""
            raise ValueError(
                f"bound names {name!r}, but {case.name} has only {sorted(known)}{advice}"
            )
    return named


def _parameters(function: Conjecture) -> dict[str, inspect.Parameter]:
    """Those after the round."""
    if isinstance(function, np.ufunc) or inspect.isbuiltin(function):
        return {}
    return dict([*inspect.signature(function).parameters.items()][1:])


def _values(function: Conjecture, named: Record, rounds: np.ndarray) -> np.ndarray:
    """It is called round by round, so it may use `math` and `if`."""
    values = np.array([np.ravel(function(t, **named)) for t in rounds[:, 0]], float)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(
            f"bound is not finite at round {rounds[finite.argmin(), 0]:.0f}: "
            "mend it, or leave that round out with rounds"
        )
    return values
