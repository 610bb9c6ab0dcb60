"""Reading a result's data: one case's curves, whether every run's was kept or only statistics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from jaxbandits.core.checks import probability
from jaxbandits.results.streaming import QUANTILE_RUNS, QUANTILES, quantile, quantile_name
from jaxbandits.theory.case import Case, Record
from jaxbandits.verdicts.limits import Moments, mean_interval, skewness_of
from jaxbandits.verdicts.verdict import Statistics

if TYPE_CHECKING:
    import xarray as xr

L = TypeVar("L", "xr.DataArray", "xr.Dataset")


@dataclass(frozen=True)
class Curves:
    """`kept` has a column for each round, and a row for each run or else for each statistic."""

    kept: "xr.DataArray"
    runs: int

    @classmethod
    def of(cls, data: "xr.Dataset", variable: str, case: Case, by_run: bool = False) -> "Curves":
        """Up to the case's horizon. `by_run` asks for runs, even if only their ends were kept."""
        kept = data[variable]
        if f"{variable}_curves" in data:
            statistics = data[f"{variable}_curves"].rename(curve_round="round")
            kept = kept.sel(round=[case.horizon]) if by_run else statistics
        kept = at_case(kept, case).sel(round=slice(None, case.horizon))
        return cls(kept.isel(dict.fromkeys(kept.dims[:-2], 0)), data.sizes["run"])

    def at(self, rounds: ArrayLike) -> "Curves":
        return Curves(self.kept.isel(round=np.isin(self.rounds, rounds)), self.runs)

    @property
    def rounds(self) -> np.ndarray:
        return self.kept["round"].values

    @property
    def has_runs(self) -> bool:
        return "run" in self.kept.dims

    @cached_property
    def mean(self) -> np.ndarray:
        return self.kept.values.mean(axis=0, dtype=float) if self.has_runs else self.row("mean")

    @cached_property
    def variance(self) -> np.ndarray:
        if self.has_runs and self.runs > 1:
            with np.errstate(invalid="ignore"):  # an infinite metric has none
                return self.kept.values.var(axis=0, ddof=1, dtype=float)
        return np.full(len(self.mean), np.nan) if self.has_runs else self.row("variance")

    def quantile(self, share: float) -> np.ndarray:
        if self.has_runs:
            return quantile(self.kept.values, share)
        if quantile_name(share) not in self.kept["statistic"]:
            raise ValueError(f"keep='statistics' has the quantiles {QUANTILES}, and not {share:g}")
        return self.row(quantile_name(share))

    def interval(self, level: float) -> dict[str, np.ndarray]:
        return mean_interval(self.mean, self.variance, self.runs, level)

    def statistics(self, finals: np.ndarray, horizon: int) -> Statistics:
        """What a test can use, where no runs were kept but their `finals` at the horizon."""
        rows = np.stack([*map(self.row, ["min", *map(quantile_name, QUANTILES), "max"])])
        # A result of format 1 kept no skewness, so that at the horizon stands in.
        has_skewness = "skewness" in self.kept["statistic"]
        skewness = self.row("skewness") if has_skewness else skewness_of(finals)
        variance = np.nan_to_num(self.variance)
        moments = Moments(self.runs, self.mean, variance, skewness, rows[0], rows[-1])
        # A quantile lies between two neighbours among the runs that it was taken from.
        taken = min(self.runs, QUANTILE_RUNS)
        places = (taken - 1) * np.array(QUANTILES)
        above = np.r_[self.runs, taken - np.ceil(places), 1]
        below = np.r_[1, np.floor(places) + 1, self.runs]
        return Statistics(moments, rows, above, below, horizon in self.rounds)

    def row(self, statistic: str) -> np.ndarray:
        return self.kept.sel(statistic=statistic).values


def curves_by_case(
    data: "xr.Dataset", variable: str, cases: list[Case], at_horizon: bool = False
) -> dict[Case, Curves]:
    """For the cases that have `variable`. With `at_horizon`, only each run's last value."""
    found = {case: Curves.of(data, variable, case, by_run=at_horizon) for case in cases}
    if at_horizon:
        found = {case: curves.at([case.horizon]) for case, curves in found.items()}
    return {case: curves for case, curves in found.items() if not np.isnan(curves.mean).all()}


def at_case(labelled: L, case: Case) -> L:
    """The part at a case's labels, passing over any axis that `Result.sel` has taken away."""
    return labelled.sel({axis: x for axis, x in case.labels.items() if axis in labelled.dims})


def case_finder(cases: list[Case]) -> Callable[[Record], Case | None]:
    """From a label on every axis to the case that is stored there, if one is."""
    by_labels = {frozenset(case.labels.items()): case for case in cases}
    patterns = {tuple(case.labels) for case in cases}
    # An axis along which all cases agree may have been taken away by `Result.sel`.
    fixed = {axis: x for case in cases for axis, x in case.labels.items()}

    def case_at(place: Record) -> Case | None:
        keys = (frozenset((axis, (fixed | place)[axis]) for axis in axes) for axes in patterns)
        return next((by_labels[key] for key in keys if key in by_labels), None)

    return case_at


def check_request(variable: "xr.DataArray", level: float = 0.5) -> None:
    if variable.dims[-2:] != ("run", "round"):
        raise ValueError(f"variable must have one number a round, but {variable.name!r} does not")
    for condition in probability(level=level):
        condition.enforce()


def finals(variable: "xr.DataArray") -> "xr.DataArray":
    """Each run's value at its horizon, with dimensions (..., run)."""
    check_request(variable)
    if "horizon" in variable.dims:
        return variable.sel(round=variable["horizon"]).drop_vars("round").transpose(..., "run")
    return variable.isel(round=-1, drop=True)
