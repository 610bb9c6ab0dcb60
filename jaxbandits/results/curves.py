"""One case's curves, whether every run's was kept or only their statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy.special
import xarray as xr
from numpy.typing import ArrayLike

from jaxbandits.core.checks import probability
from jaxbandits.results.streaming import QUANTILES, quantile, quantile_name
from jaxbandits.theory.bound import IN_WORDS, Bound
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.vacuity import is_vacuous, worst_gap

A = TypeVar("A", np.ndarray, xr.DataArray)
L = TypeVar("L", xr.DataArray, xr.Dataset)


@dataclass(frozen=True)
class Curves:
    """`kept` has a column for each round, and a row for each run or else for each statistic."""

    kept: xr.DataArray
    runs: int

    @classmethod
    def of(cls, data: xr.Dataset, variable: str, case: Case, by_run: bool = False) -> "Curves":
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

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.has_runs:
            return self.kept.values.min(axis=0), self.kept.values.max(axis=0)
        return self.row("min"), self.row("max")

    def quantile(self, share: float) -> np.ndarray:
        if self.has_runs:
            return quantile(self.kept.values, share)
        if quantile_name(share) not in self.kept["statistic"]:
            raise ValueError(f"keep='statistics' has the quantiles {QUANTILES}, and not {share:g}")
        return self.row(quantile_name(share))

    def interval(self, level: float) -> dict[str, np.ndarray]:
        return mean_interval(self.mean, self.variance, self.runs, level)

    def row(self, statistic: str) -> np.ndarray:
        return self.kept.sel(statistic=statistic).values


def curves_by_case(
    data: xr.Dataset, variable: str, cases: list[Case], at_horizon: bool = False
) -> dict[Case, Curves]:
    """For the cases that have `variable`. With `at_horizon`, only each run's last value."""
    found = {case: Curves.of(data, variable, case, by_run=at_horizon) for case in cases}
    if at_horizon:
        found = {case: curves.at([case.horizon]) for case, curves in found.items()}
    return {case: curves for case, curves in found.items() if not np.isnan(curves.mean).all()}


def at_case(labelled: L, case: Case) -> L:
    """The part at a case's labels, passing over any axis that `Result.sel` has taken away."""
    return labelled.sel({axis: x for axis, x in case.labels.items() if axis in labelled.dims})


def check_request(variable: xr.DataArray, level: float = 0.5) -> None:
    if variable.dims[-2:] != ("run", "round"):
        raise ValueError(f"variable must have one number a round, but {variable.name!r} does not")
    for condition in probability(level=level):
        condition.enforce()


def finals(variable: xr.DataArray) -> xr.DataArray:
    """Each run's value at its horizon, with dimensions (..., run)."""
    check_request(variable)
    if "horizon" in variable.dims:
        return variable.sel(round=variable["horizon"]).drop_vars("round").transpose(..., "run")
    return variable.isel(round=-1, drop=True)


def mean_interval(mean: A, variance: A, runs: int, level: float) -> dict[str, A]:
    """The mean, its standard error, and the ends of Student's interval."""
    sem = np.sqrt(variance / runs)
    margin = scipy.special.stdtrit(runs - 1, (1 + level) / 2) * sem
    return {"mean": mean, "sem": sem, "low": mean - margin, "high": mean + margin}


def interval_over_runs(values: xr.DataArray, level: float) -> dict[str, xr.DataArray]:
    """A dict and not a Dataset, in which an axis named "low" or "mean" would clash."""
    runs, mean = values.sizes["run"], values.mean("run", skipna=False, dtype=float)
    with np.errstate(invalid="ignore"):  # an infinite metric has no variance
        variance = (
            values.var("run", ddof=1, skipna=False, dtype=float) if runs > 1 else mean * np.nan
        )
    return mean_interval(mean, variance, runs, level)


def bound_note(case: Case, variable: str, bound: Bound, t: int) -> str:
    """Name a bound, and say how it holds at round t or why it does not."""
    if bound.unmet:
        return f"{bound.name} needs {' and '.join(bound.unmet)}"
    vacuous = bound.side == "upper" and is_vacuous(bound.at([t])[0], t, worst_gap(case, variable))
    remark = {"lower": " (a lower bound)", "equal": " (an equality)"}.get(bound.side, "")
    return f"{bound.name}, {IN_WORDS[bound.holds]}" + (" (vacuous)" if vacuous else remark)
