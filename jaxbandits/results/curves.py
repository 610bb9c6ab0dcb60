"""Reading a result's data by case: its curves, and each run's value at the horizon."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.results.streaming import QUANTILE_RUNS, QUANTILES, quantile, quantile_name
from jaxbandits.theory.case import Case
from jaxbandits.theory.ranges import may_rise
from jaxbandits.verdicts.limits import Moments
from jaxbandits.verdicts.rivals import Finals
from jaxbandits.verdicts.samples import Sample, Statistics
from jaxbandits.verdicts.scales import Variable

if TYPE_CHECKING:
    import xarray as xr

L = TypeVar("L", "xr.DataArray", "xr.Dataset")
Grid = dict[str, list]  # the labels along each axis of a sweep


@dataclass(frozen=True)
class Curves:
    """One variable of one case, whether every run's curve was kept or only statistics of them.

    Attributes:
        rounds: Those of the columns of `kept`.
        kept: A row for each run, or else for each of `statistics`.
        ends: A row for each run, and one column: that of the `horizon`.
    """

    rounds: np.ndarray
    kept: np.ndarray
    horizon: int
    ends: np.ndarray
    statistics: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: "xr.Dataset", variable: str, case: Case) -> "Curves":
        rounds, runs = _up_to_horizon(data, variable, case)
        ends = rounds[-1], runs[:, -1:]
        if (name := f"{variable}_curves") not in data.variables:
            return cls(rounds, runs, *ends)
        return cls(*_up_to_horizon(data, name, case), *ends, tuple(data.get_index("statistic")))

    def at(self, rounds: ArrayLike | None) -> "Curves":
        """A copy of those rounds, or of all. At the horizon alone, every run is known."""
        is_wanted = slice(None) if rounds is None else _is_among(self.rounds, rounds)
        found, ends = self.rounds[is_wanted].copy(), (self.horizon, self.ends.copy())
        if len(found) == 1 and found[0] == self.horizon:
            return Curves(found, ends[1], *ends)
        return Curves(found, self.kept[:, is_wanted].copy(), *ends, self.statistics)

    @property
    def has_runs(self) -> bool:
        return not self.statistics

    @functools.cached_property
    def mean(self) -> np.ndarray:
        return self.kept.mean(axis=0, dtype=float) if self.has_runs else self.row("mean")

    def moments(self) -> Moments:
        if self.has_runs:
            return Moments.of(self.kept)
        runs = len(self.ends)
        variance = np.nan_to_num(self.row("variance")) * (runs - 1) / runs
        return Moments(runs, self.mean, variance, self.row("min"), self.row("max"))

    def quantile(self, share: float) -> np.ndarray:
        if self.has_runs:
            return quantile(self.kept, share)
        if quantile_name(share) not in self.statistics:
            raise ValueError(f"keep='statistics' has the quantiles {QUANTILES}, and not {share:g}")
        return self.row(quantile_name(share))

    def sample(self) -> Sample:
        """All that a test can use."""
        if self.has_runs:
            return Sample(self.rounds, self.kept)
        rows = np.stack([self.row("min"), *map(self.quantile, QUANTILES), self.row("max")])
        # A quantile lies between two neighbours among the runs that it was taken from.
        runs, taken = len(self.ends), min(len(self.ends), QUANTILE_RUNS)
        places = (taken - 1) * np.array(QUANTILES)
        above = np.r_[runs, taken - np.ceil(places), 1]
        below = np.r_[1, np.floor(places) + 1, runs]
        statistics = Statistics(self.moments(), rows, above, below, self.horizon in self.rounds)
        return Sample(self.rounds, self.ends, statistics)

    def row(self, statistic: str) -> np.ndarray:
        return self.kept[self.statistics.index(statistic)]


def _up_to_horizon(data: "xr.Dataset", name: str, case: Case) -> tuple[np.ndarray, np.ndarray]:
    """A case's rounds and rows. It indexes in NumPy, since xarray takes a millisecond a case."""
    variable, labels = data.variables[name], case.labels
    *axes, _, along = variable.dims
    place = [data.get_index(x).get_loc(labels[x]) if x in labels else 0 for x in map(str, axes)]
    rounds = data.get_index(along).values
    count = rounds.searchsorted(case.horizon, "right")
    return rounds[:count], variable.values[tuple(place)][:, :count]


def _is_among(recorded: np.ndarray, rounds: ArrayLike) -> np.ndarray:
    wanted = np.asarray(rounds)
    return recorded == wanted.item() if wanted.size == 1 else np.isin(recorded, wanted)


def quantile_of_each(cases: Sequence[Curves], share: float) -> Sequence[float]:
    """Each is of one round."""
    if cases and all(x.has_runs for x in cases):
        runs = np.concatenate([x.kept for x in cases], axis=1)
        if np.isfinite(runs).all():  # else one case would change the method for all
            return [*quantile(runs, share)]
    return [x.quantile(share)[0] for x in cases]


def finals(variable: "xr.DataArray") -> "xr.DataArray":
    """Each run's value at its horizon, with dimensions (..., run)."""
    check_request(variable)
    if "horizon" in variable.dims:
        return variable.sel(round=variable["horizon"]).drop_vars("round").transpose(..., "run")
    return variable.isel(round=-1, drop=True)


def finals_by_case(variable: "xr.DataArray", cases: list[Case]) -> dict[Case, np.ndarray]:
    """The same, for each of the cases that have the variable."""
    grid = grid_of(variable)
    values = finals(variable).transpose(*grid, "run").values
    numbers = {axis: {label: i for i, label in enumerate(grid[axis])} for axis in grid}
    found = {}
    for case in cases:
        index = (numbers[axis][case.labels[axis]] if axis in case.labels else 0 for axis in grid)
        found[case] = values[tuple(index)]
    return {case: runs for case, runs in found.items() if not np.isnan(runs).any()}


def cut_short(data: "xr.Dataset", cases: list[Case], variable: str) -> dict[Case, int]:
    """How many runs the horizon cut short, for each case in which that keeps `variable` low."""
    if "stopped" not in data.variables:
        return {}
    stopped = finals_by_case(data["stopped"], [x for x in cases if may_rise(x, variable)])
    return {case: int((runs == 0).sum()) for case, runs in stopped.items() if not runs.all()}


def finals_to_compare(
    data: "xr.Dataset", cases: list[Case], variable: Variable
) -> dict[Case, Finals]:
    """The same, with what limits on their means need."""
    # All cases are read at once, since xarray is too slow to ask for each cell of a large sweep.
    ends = functools.cache(lambda name: finals_by_case(data[name], cases))

    def sample(case: Case, name: str, rounds: ArrayLike | None) -> Sample:
        return Sample(np.array([case.horizon]), ends(name)[case][:, None])

    return {
        x: Finals.of(Reader(x, functools.partial(sample, x)), variable) for x in ends(variable.name)
    }


class Reader(NamedTuple):
    """A case's runs as `Sampled`, read through a function of the variable and the rounds."""

    case: Case
    sample: Any


def grid_of(variable: "xr.DataArray") -> Grid:
    return {str(dim): variable[dim].values.tolist() for dim in variable.dims[:-2]}


def cases_by_place(cases: list[Case], grid: Grid) -> dict[tuple, list[Case]]:
    """For each combination of labels, the cases there. A case lies all along an axis it lacks."""
    found: dict[tuple, list[Case]] = {place: [] for place in itertools.product(*grid.values())}
    for case in cases:
        labels = ([case.labels[axis]] if axis in case.labels else grid[axis] for axis in grid)
        for place in itertools.product(*labels):
            found[place].append(case)
    return {place: there for place, there in found.items() if there}


def at_case(labelled: L, case: Case) -> L:
    """The part at a case's labels, passing over any axis that `Result.sel` has taken away."""
    return labelled.sel({axis: x for axis, x in case.labels.items() if axis in labelled.dims})


def check_request(variable: "xr.DataArray") -> None:
    if variable.dims[-2:] != ("run", "round"):
        raise ValueError(f"variable must have one number a round, but {variable.name!r} does not")
