"""A user's claims as functions, whose parameters are filled in by name: a bound, and a range."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from numbers import Real

import numpy as np

from jaxbandits.theory.bound import Bound, Holds, Side, Values, validated
from jaxbandits.theory.case import Case, Record

Conjecture = Callable[..., Values]
Delta = float | Callable[..., float] | None
End = float | Conjecture | None
Within = tuple[End, End]


def as_bound(
    bound: Conjecture | Bound, case: Case, holds: Holds | None, delta: Delta, side: Side
) -> Bound:
    """The arguments of `check_bound`, as a bound on one case."""
    if callable(delta):
        values = np.unique(delta(**named_arguments(delta, case, "delta", takes_round=False)))
        if len(values) != 1:
            raise ValueError(f"delta must give one number for all runs, got {values!s:.60}")
        delta = float(values[0])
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
    formula = functools.partial(_finite_values, bound, named_arguments(bound, case))
    return validated(Bound("Conjecture", "", "", holds, formula, {}, delta, side))


def check_within(within: object) -> None:
    if within is None:
        return
    ends = within if isinstance(within, tuple | list) else ()
    if len(ends) != 2 or not all(x is None or isinstance(x, Real) or callable(x) for x in ends):
        raise TypeError(
            f"within must be (low, high), each a number, a function or None; got {within!r:.60}"
        )
    numbers = [float(x) for x in ends if isinstance(x, Real)]
    if np.isnan(numbers).any() or numbers != sorted(numbers):
        raise ValueError(f"within must have low <= high, got {within}")


def ends_of(within: Within, case: Case, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range at the rounds `t`. For a family, it holds for its extreme instances too."""

    def values(end: End, unknown: float) -> np.ndarray:
        if not callable(end):
            return np.full((len(t), 1), unknown if end is None else end, float)
        # As in `lambda horizon: 2 * horizon`, an end need not depend on the round.
        first = next(iter(parameters_of(end)), "t")
        takes_round = first == "t" or first not in known_numbers(case)
        function = end if takes_round else lambda _, **named: end(**named)
        cases = case, *extreme_cases(case)
        named = (named_arguments(end, x, "within", takes_round) for x in cases)
        return np.hstack([_values(function, x, t[:, None].astype(float)) for x in named])

    low, high = values(within[0], -np.inf).min(axis=1), values(within[1], np.inf).max(axis=1)
    for at in np.flatnonzero(~(low <= high)):
        raise ValueError(f"within gives ({low[at]:g}, {high[at]:g}) at round {t[at]:,}")
    return low, high


def extreme_cases(case: Case) -> list[Case]:
    """A family's case as it would be if every run drew one of its `extremes`, for each of those."""
    instances = zip(*case.extremes.values(), strict=True)
    truths = (case.truth | dict(zip(case.extremes, x, strict=True)) for x in instances)
    return [dataclasses.replace(case, truth=truth, extremes={}) for truth in truths]


def named_arguments(
    function: Conjecture, case: Case, role: str = "bound", takes_round: bool = True
) -> Record:
    """Its parameters after the round, from the labels, the horizon and the case's constants."""
    swept, known = case.labels | {"horizon": case.horizon}, known_numbers(case)
    named: Record = {}
    for name, parameter in [*parameters_of(function).items()][takes_round:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= swept
        elif name in swept or (name in known and parameter.default is parameter.empty):
            named[name] = known[name]
        elif parameter.default is parameter.empty:
            advice = ". Write min_gap for the smallest, or max_gap" if name == "gap" else ""
            raise ValueError(
                f"{role} names {name!r}, but {case.name} has only {sorted(known)}{advice}"
            )
    return named


def parameters_of(function: Callable) -> dict[str, inspect.Parameter]:
    if isinstance(function, np.ufunc) or inspect.isbuiltin(function):
        return {}
    return dict(inspect.signature(function).parameters)


def known_numbers(case: Case) -> Record:
    """All that a user's function may name."""
    return case.truth | case.declared | case.tuned | case.labels | {"horizon": case.horizon}


def _values(function: Conjecture, named: Record, rounds: np.ndarray) -> np.ndarray:
    """It is called round by round, so it may use `math` and `if`."""
    return np.array([np.ravel(function(t, **named)) for t in rounds[:, 0]], float)


def _finite_values(function: Conjecture, named: Record, rounds: np.ndarray) -> np.ndarray:
    values = _values(function, named, rounds)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        advice = ", or leave that round out with rounds" if finite.any() else ""
        raise ValueError(
            f"bound is not finite at round {rounds[finite.argmin(), 0]:.0f}: mend it{advice}"
        )
    return values
