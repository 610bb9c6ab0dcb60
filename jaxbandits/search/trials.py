"""Scoring candidates: it screens them, plays them on shared noise, and keeps the search's books."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN, MAX_INDEX
from jaxbandits.engine.tracing import nbytes
from jaxbandits.search.instances import Instances
from jaxbandits.search.objective import Objective, Scores, Threshold, joined, scores_of
from jaxbandits.search.population import Constants, Population
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.ranges import CENSORED

MOST_RUNS = MAX_INDEX + 1 - FIRST_PRIVATE_RUN
BROKEN = "a run gave a NaN, or played outside the actions"
ROUNDING = 1e-4  # a value past 1 by less is not taken for a break of the bound
_MOST_AT_ONCE = 2**22  # recorded values


class Milestone(NamedTuple):
    """A row of the search's history."""

    stage: str
    rounds: int
    candidates: int
    value: float


class Trials:
    """Each call of `score` plays runs that no earlier one has, so no luck is ever met twice.

    Attributes:
        leader: The point that would be the answer if the search stopped now.
        skipped: For each reason, how many candidates it kept from being scored.
        breaks: How many candidates had a run that broke a bound that should hold on every run.
        first_broken: The first point that gave a NaN, if any did.
        has_noise: Whether any candidate's runs have differed. If so, runs that agree on another
            may only have missed a rare one.
    """

    def __init__(
        self,
        instances: Instances,
        population: Population,
        objective: Objective,
        policy: Record,
        on_rounds: Callable[[int], object],
    ) -> None:
        self.instances, self.population, self.objective = instances, population, objective
        self.space, self._policy, self._on_rounds = instances.space, policy, on_rounds
        self.leader: np.ndarray | None = None
        self.first_broken: np.ndarray | None = None
        self.skipped: Counter[str] = Counter()
        self.history: list[Milestone] = []
        self.runs_played = self.candidates = self.breaks = 0
        self.has_noise = False
        self._next_run = FIRST_PRIVATE_RUN

    def fresh_runs(self, count: int) -> range:
        runs = range(self._next_run, self._next_run + count)
        self._next_run = runs.stop
        return runs

    def score(self, points: np.ndarray, runs: int) -> Scores:
        """Play every point on the same `runs` new runs."""
        numbers, recorded = self.fresh_runs(runs), len(self.population.rounds)
        drawn = nbytes(self.instances.traced.outputs) // 8 * self.instances.is_drawn
        step = max(1, _MOST_AT_ONCE // (runs * (recorded + drawn)))
        parts = [self._scored(points[i : i + step], numbers) for i in range(0, len(points), step)]
        return joined(parts)

    def lead(self, stage: str, point: np.ndarray, value: float) -> None:
        if value > -np.inf:
            self.leader = point
            rounds = self.runs_played * self.population.horizon
            self.history.append(Milestone(stage, rounds, self.candidates, float(value)))

    def count(self, runs: int) -> None:
        self.runs_played += runs
        self._on_rounds(runs * self.population.horizon)

    def _scored(self, points: np.ndarray, runs: range) -> Scores:
        count = len(points)
        scores = Scores(*(np.full(count, blank) for blank in (-np.inf, -np.inf, False, 0)))
        self.candidates += count
        rows, leaves, thresholds = self._screened(points, runs)
        if not len(rows):
            return scores
        variable, population = self.objective.variable, self.population
        # A run that has not stopped breaks no lower bound, and must not draw the search to itself.
        is_final = population.program.code.stops and population.rounds[0] == population.horizon
        cut = (
            is_final and variable in CENSORED and bool(thresholds and thresholds[0].side == "lower")
        )
        values, broken = population.play(leaves, len(rows), runs, variable, cut)
        self.count(len(rows) * len(runs))
        for whole, part in zip(scores, scores_of(values, thresholds), strict=True):
            whole[rows[~broken]] = part[~broken]
        self.has_noise |= bool(scores.is_noisy.any())
        if broken.any():
            self.skipped[BROKEN] += int(broken.sum())
            if self.first_broken is None:
                self.first_broken = points[rows[broken][0]]
        if thresholds and thresholds[0].holds == "always":
            self.breaks += int((scores.value > 1 + ROUNDING).sum())
        return scores

    def _screened(
        self, points: np.ndarray, runs: range
    ) -> tuple[np.ndarray, list, list[Threshold] | None]:
        """The rows that may be played, with their leaves and their bounds."""
        leaves, tests = self.instances.tests(points, runs)
        rows = np.flatnonzero(self._passing(len(points), tests))
        is_reviewed = self.population.program.code.is_reviewed
        if not len(rows) or (self.objective.bound is None and not is_reviewed):
            return rows, [x[rows] for x in leaves], None

        constants, review = self.population.start([x[rows] for x in leaves], len(rows))
        tests = [
            (reason, holds.all(axis=1))
            for (_, reason, fatal), (holds, _) in review.items()
            if fatal
        ]
        kept, thresholds = np.flatnonzero(self._passing(len(rows), tests)), None
        if len(kept) and self.objective.bound is not None:

            def case_of(i: int) -> Case:
                environment = self.instances.description(leaves, rows[kept[i]])
                return self._case(points[rows[kept[i]]], environment, constants, kept[i])

            found = self.objective.thresholds(case_of, len(kept), self.population.rounds)
            self.skipped.update(x for x in found if isinstance(x, str))
            thresholds = [x for x in found if isinstance(x, Threshold)]
            kept = kept[[isinstance(x, Threshold) for x in found]]
        return rows[kept], [x[rows[kept]] for x in leaves], thresholds

    def _passing(self, count: int, tests: list[tuple]) -> np.ndarray:
        """A candidate is counted under the first test that it fails."""
        passes = np.ones(count, bool)
        for reason, holds in tests:
            if failed := int((passes & ~holds).sum()):
                self.skipped[reason] += failed
            passes &= holds
        return passes

    def _case(self, point: np.ndarray, environment: Record, constants: Constants, row: int) -> Case:
        own = {
            group: {n: _one_or_each(x[row]) for n, x in named.items()}
            for group, named in constants.items()
        }
        labels, horizon = self.space.parameters(point), self.population.horizon
        return Case(labels, horizon, environment, self._policy, **own)


def _one_or_each(values: np.ndarray) -> np.ndarray | float:
    """As a `Case` has a constant of its runs."""
    return values.item(0) if len(values) == 1 or (values == values[0]).all() else values
