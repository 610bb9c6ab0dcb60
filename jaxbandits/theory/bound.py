"""A theorem about one case of a result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxbandits.core.checks import probability

Holds = Literal["always", "expectation", "probability"]
Side = Literal["upper", "lower", "equal"]
SIGNS = {"upper": (1,), "lower": (-1,), "equal": (1, -1)}  # the directions in which it can break
Values = float | np.ndarray  # one number, or one for each run or round
Formula = Callable[[np.ndarray], np.ndarray]
Preconditions = Mapping[str, ArrayLike]
IN_WORDS = {
    "always": "on every run",
    "expectation": "in expectation",
    "probability": "with probability 1 - delta",
    "order": "in order",
}
LECTURE = 'Mansour, "Linear Bandits" (2024)'
PAPER = 'Mussi, Metelli and Restelli, "Dynamical Linear Bandits" (2023)'
BOOK = 'Lattimore and Szepesvari, "Bandit Algorithms" (2020)'

_NUMBERS = float, int, np.generic
_ROUNDING = 1e-6  # a declared bound may fall short of the truth by a float32 rounding


@dataclass(frozen=True)
class Bound:
    """A theorem, with the constants of one cell of a result filled in.

    Attributes:
        name: The theorem, as its source numbers it.
        source: Where it is stated, or what it is derived from.
        statement: Its formula, as text.
        holds: "always", "expectation" or "probability".
        formula: Maps a column of rounds to the bound, with a column for each run if they differ.
        preconditions: Maps each assumption, in words such as "no delay", to whether it is met.
        delta: The chance of failure that "probability" allows.
        side: "upper", "lower" or "equal".
        every_round: If false, it speaks of the horizon alone.
        for_horizon: Like `formula`, but with the policy tuned anew to each round as its horizon.
    """

    name: str
    source: str
    statement: str
    holds: Holds
    formula: Callable[[np.ndarray], ArrayLike] = field(repr=False)
    preconditions: Preconditions = field(default_factory=dict)
    delta: float | None = None
    side: Side = "upper"
    every_round: bool = True
    for_horizon: Callable[[np.ndarray], ArrayLike] | None = field(default=None, repr=False)

    @property
    def unmet(self) -> list[str]:
        """The preconditions that fail."""
        return [name for name, met in self.preconditions.items() if not over_runs(np.all, met)]

    def at(self, rounds: Iterable[float]) -> np.ndarray:
        """The bound at each round, averaged over runs where each has its own instance."""
        return np.array([evaluate(self.formula, [t]).mean() for t in rounds])


def over_runs(reduce: Callable[[Any], Any], constant: ArrayLike) -> Any:
    """Such as its greatest. Most are one number, over which NumPy would take microseconds."""
    return constant if isinstance(constant, _NUMBERS) else reduce(constant)


def evaluate(formula: Callable[[np.ndarray], ArrayLike], rounds: ArrayLike) -> np.ndarray:
    """A row for each round, and one column, or one for each run if their instances differ."""
    t = np.asarray(rounds, float)[:, None]
    try:
        with jax.enable_x64(True):  # for a formula that is written in jax.numpy
            values = np.asarray(formula(t), float)
    except (TypeError, ValueError) as error:
        error.add_note("A Bound's formula is given a column of rounds, as a NumPy array.")
        raise
    if values.ndim == 2 and len(values) == len(t):
        return values
    # A constant or a flat array does not show which axis it runs along, but a single round does.
    columns = values.shape[1] if values.ndim == 2 else np.size(formula(t[:1]))
    if values.size not in (columns, len(t) * columns):
        raise ValueError(f"a Bound's formula gave shape {values.shape} for {len(t)} rounds")
    return np.broadcast_to(values.reshape(-1, columns), (len(t), columns))


def validated(bound: Bound) -> Bound:
    """The bound itself, or an error if its fields do not make a claim that can be tested."""
    try:
        check_side(bound.side)
        if bound.holds not in get_args(Holds):
            raise ValueError(
                f"holds must be 'always', 'expectation' or 'probability', got {bound.holds!r:.60}"
            )
        if (bound.holds == "probability") != (bound.delta is not None):
            raise ValueError("delta must be given with holds='probability', and only then")
        if not callable(bound.formula):
            raise TypeError(f"formula must be a function of the round, got {bound.formula!r:.60}")
        if not isinstance(bound.preconditions, Mapping):
            raise TypeError("preconditions must be a dict from each one to whether it is met")
        # A delta of 1 says nothing, but is the default of 1 / T when T = 1.
        for condition in probability(delta=None if bound.delta == 1 else bound.delta):
            condition.enforce()
    except (TypeError, ValueError) as error:
        error.add_note(f"It is about the bound {bound.name!r}.")
        raise
    return bound


def check_side(side: object) -> None:
    if side not in get_args(Side):
        raise ValueError(f"side must be 'upper', 'lower' or 'equal', got {side!r}")


def at_least(bound: Values | Array, truth: Values) -> np.ndarray:
    return np.greater_equal(bound, truth - _ROUNDING * np.abs(truth))
