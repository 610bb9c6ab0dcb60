"""A claim from a paper, the experiment that tests it, and the helpers that experiments use."""

import dataclasses
import functools
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

import jaxbandits as jb
from jaxbandits import Result, Verdict, WorstCase
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.play.keys import MAX_INDEX
from jaxbandits.theory.bound import Formula, Holds, Side, Values
from jaxbandits.theory.conjectures import Conjecture
from jaxbandits.theory.lower_bounds import lower_bound
from jaxbandits.theory.theorems import declared_bounds, same_bound
from jaxbandits.verdicts.judge import judge_all, tally
from jaxbandits.verdicts.samples import Sample, Significance
from jaxbandits.verdicts.scales import Scale, Variable

LEVEL = 0.001  # for each test
TABLE_ROWS = 32  # of a table of costs that is searched
_SIGNIFICANCE = Significance(LEVEL)
_ROUNDING = 1e-9
_THOROUGH = 16  # times as many runs
T = TypeVar("T")


class Trial:
    """One pass over the claims: its seed, its number of runs, and the experiments already done."""

    def __init__(self, seed: int = 0, thorough: bool = False, searches: bool = False) -> None:
        self.seed, self.thorough = as_integer("seed", seed, 0, MAX_INDEX), thorough
        self.searches = searches
        self._done: dict[Callable, Any] = {}
        self._doing: dict[Callable, threading.Lock] = defaultdict(threading.Lock)

    def runs(self, quick: int) -> int:
        return quick * (_THOROUGH if self.thorough else 1)

    def simulate(
        self, env: Any, policy: Any, horizon: int | list[int], runs: int, **options: Any
    ) -> Result:
        options |= {"horizon": horizon, "runs": self.runs(runs), "seed": self.seed}
        return jb.simulate(env, policy, progress=False, **options)

    def shared(self, experiment: Callable[["Trial"], T]) -> T:
        """Run an experiment that several claims use only once, even from several threads."""
        with self._doing[experiment]:
            if experiment not in self._done:
                self._done[experiment] = experiment(self)
            return self._done[experiment]

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


class Evidence(NamedTuple):
    """Verdicts by name. A control is a false statement, which the same test must reject."""

    tests: dict[str, Verdict]
    controls: dict[str, Verdict]
    axis: str = "round"


class Search(NamedTuple):
    """Where `jaxbandits verify --search` looks for a claim's worst case."""

    family: str  # in words
    run: Callable[..., WorstCase]  # given the seed and the level


def search_in(words: str, family: Callable, policy: jb.Policy, **options: Any) -> Search:
    """The `options` are those of `worst_case`. By default it attacks the policy's theorem."""
    options.setdefault("bound", "theorem")
    run = functools.partial(jb.worst_case, family, policy, progress=False, **options)
    return Search(words, run)


class Claim(NamedTuple):
    name: str
    source: str
    statement: str
    experiment: Callable[[Trial], Evidence]
    search: Search | None

    def tried(self, trial: Trial) -> "Finding":
        with jax.enable_x64(True):
            evidence = self.experiment(trial)
        if self.search is None or not trial.searches:
            return Finding(self, evidence)
        return Finding(self, evidence, self.search.run(seed=trial.seed, level=LEVEL))


class Finding(NamedTuple):
    claim: Claim
    evidence: Evidence
    found: WorstCase | None = None

    @property
    def searched(self) -> Verdict | None:
        """The verdict on the worst instance of the claim's family, if that was searched."""
        return None if self.found is None else self.found.verdict

    @property
    def missed(self) -> list[str]:
        return [name for name, x in self.evidence.controls.items() if x.status != "violated"]

    @property
    def is_sound(self) -> bool:
        statuses = {verdict.status for verdict in self.evidence.tests.values()}
        is_broken = self.searched is not None and self.searched.status == "violated"
        return statuses <= {"consistent", "vacuous"} and not self.missed and not is_broken


def claim(
    name: str, source: str, search: Search | None = None
) -> Callable[[Callable[[Trial], Evidence]], Claim]:
    """The experiment's docstring is the statement."""
    return lambda experiment: Claim(
        name, source, " ".join(str(experiment.__doc__).split()), experiment, search
    )


def tested(
    values: np.ndarray | xr.DataArray,
    limit: ArrayLike | Callable[..., ArrayLike],
    holds: Holds,
    side: Side = "upper",
    *,
    at: ArrayLike | None = None,
    delta: float | None = None,
    within: tuple[Values, Values] = (-np.inf, np.inf),
) -> Verdict:
    """Numbers that an experiment worked out itself, and of which it cannot ask for more.

    `values` has a row for each run, and a column for each of `at`, or for each round that labels
    it. `within` is the range in which they must lie, which a mean needs.
    """
    if isinstance(values, xr.DataArray):
        at, values = values["round"].values, values.transpose("run", "round").values
    at = np.arange(1, values.shape[1] + 1) if at is None else np.asarray(at)
    limit = np.asarray(limit(1.0 * at) if callable(limit) else limit)
    scale = Scale(*within, _ROUNDING * np.maximum(np.abs(values).max(axis=0), 1))
    return tally(Sample(at, values), limit, holds, side, _SIGNIFICANCE, scale, delta).verdict()


def settled(
    result: Result, bound: Conjecture | jb.Bound, holds: Holds | None, **options: Any
) -> Verdict:
    """The `options` are those of `check_bound`."""
    return jb.check_bound(result, bound, holds=holds, level=LEVEL, **options).settle(progress=False)


def at_horizons(result: Result, limit: Formula, side: Side = "upper", **options: Any) -> Verdict:
    """A bound on the mean at each horizon of a sweep, as one verdict along the horizons."""
    bound = jb.Bound("", "", "", "expectation", limit, side=side, every_round=False)
    verdict = settled(result, bound, None, **options)
    curves: dict[str, Any] = {
        name: np.concatenate([getattr(cell, name) for cell in verdict.cells])
        for name in ("rounds", "measured", "limit")
    }
    return dataclasses.replace(verdict, **curves)


def by_theorem(result: Result, variable: str = "regret") -> Verdict:
    """The package's own bound for its one cell, tested whether or not its preconditions hold."""
    [case] = result.cases
    bound = lower_bound(case, variable) or declared_bounds(case, variable)[0]
    claim = (
        result._runs_of(case),
        Variable(variable),
        functools.partial(same_bound, variable, bound),
    )
    return judge_all([claim], _SIGNIFICANCE, preconditions=False)[0].settle(progress=False)


def in_order(result: Result, order: Callable, side: Side = "upper", **options: Any) -> Verdict:
    """The `options` are those of `check_order`."""
    return jb.check_order(result, order, side=side, level=LEVEL, **options).settle(progress=False)
