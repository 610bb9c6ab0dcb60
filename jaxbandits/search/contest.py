"""The contest between one policy's candidates in `tune`: heats of doubling length on shared runs.

A policy that explores too little looks perfect until a run goes badly. So a candidate is dropped
only when it is surely behind, whatever the runs yet unseen may hold.
"""

import math
from collections.abc import Callable

import numpy as np

from jaxbandits.search.candidates import Candidate
from jaxbandits.theory.case import Record, name_of
from jaxbandits.verdicts.rivals import Finals, Standings
from jaxbandits.verdicts.samples import Significance
from jaxbandits.verdicts.settling import for_later_looks

LEVEL = 0.05  # the chance that the best candidate is ever dropped
FEWEST_RUNS = 256  # by default
_FIRST_HEAT = 64
_RUNS_A_RANGE = 50  # times the range over the mean, which bounds a mean to within about a tenth
_RIVALS_NAMED = 3

Scorer = Callable[[list[Candidate], range], list[Finals]]  # lower is better


class Contest:
    """`runs` is what the winner gets. If `is_flexible`, that is only the most that it may get.

    Attributes:
        left: The places of the candidates that have not been dropped.
    """

    def __init__(self, score: Scorer, runs: int, is_flexible: bool, most_candidates: int) -> None:
        self._score, self._most_runs, self._is_flexible = score, runs, is_flexible
        self._significance = Significance(LEVEL / max(most_candidates - 1, 1))
        self._runs = min(FEWEST_RUNS, runs) if is_flexible else runs
        self.candidates: list[Candidate] = []
        self.left: list[int] = []
        self._finals: dict[int, Finals] = {}

    def enter(self, entrants: list[Candidate]) -> None:
        """They start from the first run, against what those still left gave on the same runs."""
        self.left += range(len(self.candidates), len(self.candidates) + len(entrants))
        self.candidates += entrants
        done = 0
        while done < self._runs and len(self.candidates) > 1:
            heat = range(done, done := min(max(2 * done, _FIRST_HEAT), self._runs))
            if due := [i for i in self.left if self._runs_of(i) < done]:
                scores = self._score([self.candidates[i] for i in due], heat)
                for i, new in zip(due, scores, strict=True):
                    self._finals[i] = self._finals[i].joined(new) if i in self._finals else new
            behind = self._standings(done).is_behind()
            self.left = [i for i, is_out in zip(self.left, behind, strict=True) if not is_out]
            if self._is_flexible and done == self._runs:
                self._runs = min(done * (1 + (done < self._runs_called_for())), self._most_runs)

    @property
    def winner(self) -> Candidate:
        return self.candidates[self._leader]

    @property
    def is_tied(self) -> bool:
        """Whether another candidate gave just the winner's runs."""
        values = [self._finals[i].values for i in self.left if i in self._finals]
        return sum(np.array_equal(x, self._finals[self._leader].values) for x in values) > 1

    def doubt(self) -> str | None:
        """Which candidates could not be told from the winner, in words."""
        if self._is_flattered(self._leader):
            remark = self._finals[self._leader].scale.remark
            return f"no candidate always stopped, so the one that most often did wins. {remark}"
        if len(self.left) == 1:
            return None
        standings, scale = self._standings(self._runs), self._finals[self._leader].scale
        by_mean = sorted(self.left, key=lambda i: self._finals[i].rank)
        winner, *rivals = (f"({name_of(self.candidates[i].labels)})" for i in by_mean)
        more = f" and {len(rivals) - _RIVALS_NAMED} more" * (len(rivals) > _RIVALS_NAMED)
        advantage = np.delete(standings.greatest_advantage(), standings.leader).max()
        reach = f"None is better by more than {advantage:.3g}, and more runs would narrow that."
        advice = scale.remark if scale.is_unbounded else reach
        if any(self._finals[i].scale.unstopped for i in self.left):
            advice = "Some runs of those had not stopped: raise the horizon."
        return (
            f"{self._runs:,} runs could not tell the winner {winner} apart from "
            f"{', '.join(rivals[:_RIVALS_NAMED])}{more}. {advice}"
        )

    def rows(self, sign: int) -> list[Record]:
        """One for each candidate. Its scores are multiplied by `sign`."""
        rows = []
        for i, candidate in enumerate(self.candidates):
            row: Record = {
                "labels": candidate.labels,
                "runs": self._runs_of(i),
                "mean": None,
                "sem": None,
            }
            if i in self._finals:
                moments = self._finals[i].estimate.shown
                sem = float(moments.sem) if np.isfinite(moments.sem) else None
                row |= {"mean": sign * float(moments.mean), "sem": sem}
            is_best = i in self.left and not self._is_flattered(i)
            rows.append(row | {"best": is_best, "chosen": i == self._leader})
        return rows

    @property
    def _leader(self) -> int:
        if len(self.left) == 1:
            return self.left[0]
        return min(self.left, key=lambda i: self._finals[i].rank)

    def _is_flattered(self, place: int) -> bool:
        return place in self._finals and self._finals[place].flattering_runs > 0

    def _runs_of(self, place: int) -> int:
        return len(self._finals[place].values) if place in self._finals else 0

    def _standings(self, runs: int) -> Standings:
        rivals = [self._finals[i].rows(slice(runs)) for i in self.left]
        return Standings(
            rivals, for_later_looks(self._significance, rivals[0].scale.is_light).level
        )

    def _runs_called_for(self) -> float:
        _, tested, scale, *_ = self._finals[self._leader]
        if scale.is_light:
            return 0
        width, size = float(np.max(scale.highest - scale.lowest)), abs(float(tested.mean()))
        return _RUNS_A_RANGE * width / size if size else math.inf
