"""The policies that `tune` tries under one name: a grid's cells, or samples of its Ranges."""

import contextlib
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from jaxbandits.core import Policy
from jaxbandits.engine.sweep.grid import Grid, Label, Range, grid
from jaxbandits.search.space import Space

_POINTS = {1: 9, 2: 5}  # along each Range, by the number of Ranges; with more, 3
_MOST_RANGES = 5


class Candidate(NamedTuple):
    labels: dict[str, Label]
    policy: Policy


def by_name(policies: object) -> dict[str, "Candidates"]:
    """A bare grid or policy is named after the class of its first candidate."""
    if isinstance(policies, Grid | Policy):
        name = type(Candidates("given", policies).coarse()[0].policy).__name__
        policies = {name: policies}
    if not (
        isinstance(policies, Mapping) and policies and all(isinstance(x, str) for x in policies)
    ):
        raise TypeError(
            f"policies must be a grid, or a dict of grids or policies by name; got {policies!r:.60}"
        )
    return {name: Candidates(name, given) for name, given in policies.items()}


class Candidates:
    """A Range is tried at evenly spaced values, and then more finely around the winner."""

    def __init__(self, name: str, given: object) -> None:
        self._name, self._given = name, given
        recipe = given._recipe if isinstance(given, Grid) else None
        self._factory: Callable[..., object] | None = recipe[0] if recipe else None
        self._axes = recipe[1] if recipe else {}
        self.ranges = {axis: x for axis, x in self._axes.items() if isinstance(x, Range)}
        if len(self.ranges) > _MOST_RANGES:
            raise ValueError(
                f"policy {name!r} has {len(self.ranges)} Ranges, and the limit is {_MOST_RANGES}"
            )
        self._points = _POINTS.get(len(self.ranges), 3)
        self._whole = self._whole_axes(self._factory) if self._factory else set()

    def coarse(self) -> list[Candidate]:
        if not self.ranges:
            return self._checked(
                self._given.cells if isinstance(self._given, Grid) else [({}, self._given)]
            )
        return self._sampled({axis: np.linspace(0, 1, self._points) for axis in self.ranges})

    @property
    def most_around(self) -> int:
        return self._points ** len(self.ranges) if self.ranges else 0

    def around(self, winner: Candidate, tried: list[Candidate]) -> list[Candidate]:
        """New points up to the coarse spacing from the winner, with its other axes fixed."""
        steps = np.linspace(-1, 1, self._points + 2)[1:-1] / (self._points - 1)
        units = {
            axis: np.clip(Space({axis: box}).unit(np.array([winner.labels[axis]])) + steps, 0, 1)
            for axis, box in self.ranges.items()
        }
        fixed = {n: x for n, x in winner.labels.items() if n not in self.ranges}
        near = [x for x in self._sampled(units) if fixed.items() <= x.labels.items()]
        known = [x.labels for x in tried]
        return [x for x in near if x.labels not in known]

    def _sampled(self, units: dict[str, np.ndarray]) -> list[Candidate]:
        assert self._factory is not None
        values = {
            axis: self._values(axis, unit, axis in self._whole) for axis, unit in units.items()
        }
        return self._checked(grid(self._factory, **self._axes | values).cells)

    def _values(self, axis: str, unit: np.ndarray, is_whole: bool, digits: int = 3) -> list[float]:
        """To a few digits, so that the winner can be written down."""
        space = Space({axis: self.ranges[axis]})
        values = space.values(unit[:, None])[:, 0]
        if is_whole:
            ends = np.ceil(space.low), np.floor(space.high)
            return np.unique(np.clip(values.round(), *ends)).astype(int).tolist()
        digits += max(int(np.log10(np.abs(values).max() / (np.ptp(values) or np.inf) + 1e-9)), 0)
        rounded = [float(f"{x:.{digits}g}") for x in values]
        return np.unique(np.clip(rounded, space.low, space.high)).tolist()

    def _whole_axes(self, factory: Callable[..., object]) -> set[str]:
        """The fewest Ranges that must be of whole numbers for the factory to accept them."""
        firsts = {
            n: [next(iter(x.values()))] for n, x in self._axes.items() if n not in self.ranges
        }
        possible = [n for n, x in self.ranges.items() if np.ceil(x.low) <= np.floor(x.high)]
        inside = np.array([2**-0.5])  # which is a fraction in any Range of round numbers
        for count in range(len(possible) + 1):
            for whole in itertools.combinations(possible, count):
                with contextlib.suppress(TypeError):
                    grid(
                        factory,
                        **firsts,
                        **{n: self._values(n, inside, n in whole, 12) for n in self.ranges},
                    )
                    return set(whole)
        return set()

    def _checked(self, cells: list) -> list[Candidate]:
        for _, policy in cells:
            if not isinstance(policy, Policy):
                raise TypeError(
                    f"policy {self._name!r} must be a Policy, such as LinUCB() with its "
                    f"parentheses, or a grid of them; got {policy!r:.60}"
                )
        return [Candidate(*cell) for cell in cells]

    def edges(self, winner: Candidate, tried: list[Candidate]) -> list[str]:
        """Each axis of numbers on which the winner has the least or the greatest value tried."""
        found = []
        for axis, label in winner.labels.items():
            values = {x.labels[axis] for x in tried}
            is_ordered = len(values) > 1 and not any(isinstance(x, str | bool) for x in values)
            # Labels 0, 1, ... may only number a list of objects, which has no edge. And a winner
            # at 0 gets no warning, since few parameters may be negative.
            is_numbered = values == set(range(len(values))) and not hasattr(winner.policy, axis)
            if (
                is_ordered
                and not is_numbered
                and label != 0
                and label in (min(values), max(values))
            ):
                end = "least" if label == min(values) else "greatest"
                found.append(f"{axis}={label:g} is the {end} tried")
        return found
