"""The result of a simulation."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from jaxbandits.core.checks import as_integer, is_list, one_of
from jaxbandits.results.curves import check_request, grid_of
from jaxbandits.results.replay import RecordedRuns, Replay, Source, case_with
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.conjectures import Within
from jaxbandits.theory.theorems import bounds_for, same_bound
from jaxbandits.verdicts.judge import judge_all
from jaxbandits.verdicts.samples import Significance
from jaxbandits.verdicts.scales import Tails, Variable
from jaxbandits.verdicts.verdict import Verdicts

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jaxbandits.results.plots.panels import Where

_ROWS_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `simulate` and `load` return.

    Attributes:
        data: Every variable, with dimensions (..., run, round). Rounds past a shorter horizon in
            a list of them do not exist, and are NaN.
        settings: The seed, runs and other options, the device and the library versions.
        cases: For each cell of the sweep, its environment and policy, and the numbers they used.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> result = jb.simulate(env, jb.grid(jb.LinUCB, reg=[0.1, 1]), horizon=100, runs=8)
        >>> result
        <Result (reg: 2, run: 8, round: 100) of regret>
        >>> result.summary()["runs"].to_dict()
        {0.1: 8, 1.0: 8}
    """

    data: "xr.Dataset"
    settings: Record
    cases: list[Case]
    _source: Source | None = None

    @property
    def regret(self) -> "xr.DataArray":
        """The regret, with dimensions (..., run, round). `result[name]` gives any other."""
        return self["regret"]

    def __getitem__(self, name: str) -> "xr.DataArray":
        if name not in self.data.variables:
            raise KeyError(
                f"this result holds {list(self.data.data_vars)}, not {name!r}; "
                "simulate's trace names what else to keep"
            )
        return self.data[name]

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim}: {size}" for dim, size in self.regret.sizes.items())
        return f"<Result ({sizes}) of {', '.join(map(str, self.data.data_vars))}>"

    def _repr_html_(self) -> str:
        from jaxbandits.io.writing import html_table

        summary = self._summary_without_repeats("regret")
        more = f" The first {_ROWS_SHOWN} of {len(summary):,} rows:" * (len(summary) > _ROWS_SHOWN)
        return f"<p>Regret at the horizon.{more}</p>{html_table(summary.head(_ROWS_SHOWN))}"

    def check(
        self,
        *,
        level: float = 0.01,
        margin: float = 0.1,
        preconditions: bool = True,
        tails: Tails = "any",
    ) -> Verdicts:
        """Test every known bound that speaks of a cell of this result.

        Args:
            level: The most that true bounds risk any being called violated, all taken together.
            margin: "Consistent" rules out that a bound is broken by more than this, as
                `check_bound` describes.
            preconditions: If false, a theorem is tested even where its preconditions fail, and its
                verdict says so. A violation there is no evidence against the theorem.
            tails: As in `check_bound`.
        """
        significance = Significance.checked(level, margin)
        names = [*map(str, self.data.data_vars)]
        claims = [
            (
                self._runs_of(case),
                Variable(name, None, tails),
                functools.partial(same_bound, name, x),
            )
            for case in self.cases
            for name in names
            for x in bounds_for(case, name)
        ]
        for name in dict.fromkeys(variable.name for _, variable, _ in claims):
            check_request(self[name])
        return judge_all(claims, significance, None, preconditions)

    def replay(
        self,
        run: int,
        *,
        until: int | None = None,
        original: tuple[object, object] | None = None,
        probes: Mapping[str, object] | None = None,
        **labels: object,
    ) -> Replay:
        """Play one run again, and give back its instance, every round, and the policy's states.

        It is compared with what was recorded of that run, and warns if it does not match.

        Args:
            run: Its number, from 0.
            until: The last round to keep; by default the horizon.
            original: For a result that was loaded, `(env, policy)` as they were given to
                `simulate`. They are refused if they differ from what the result recorded.
            probes: Further probes to evaluate. A loaded result needs its own given again.
            **labels: The cell of a sweep, such as `policy="ucb", reg=0.1`.
        """
        case = case_with(self.data, self.cases, labels)
        run = as_integer("run", run, 0, self.data.sizes["run"] - 1)
        return self._runs_of(case).replay(run, until, original, probes)

    def summary(
        self,
        variable: str = "regret",
        *,
        round: int | None = None,
        level: float = 0.95,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        within: Within | None = None,
        tails: Tails = "any",
    ) -> "pd.DataFrame":
        """Statistics over runs, with a row for each cell of the sweep.

        The columns are the round, the runs, the mean, its standard error ("sem"), an interval for
        the mean that is valid for any law ("low", "high"), the quantiles ("q5", ...), and the
        regret bound with a note on it. A single run has no standard error, so that is NaN.

        Args:
            variable: "regret", or another variable with one number a round.
            round: A recorded round; by default each cell's horizon.
            level: The coverage of the interval.
            quantiles: Those of the runs to report.
            within: The variable's range, if that is not known, as in `check_bound`.
            tails: "light" gives Student's interval, as in `check_bound`.
        """
        from jaxbandits.results.tables import summarise

        measured = self._variable(variable, within, tails)
        return summarise(self.data, measured, self.cases, round, level, quantiles)

    def table(
        self,
        variable: str = "regret",
        *,
        level: float = 0.95,
        within: Within | None = None,
        tails: Tails = "any",
    ) -> "pd.DataFrame":
        """A paper's table: a row for each configuration that was played, at its horizon.

        The columns are the "mean", its standard error ("sem"), its interval at `level` ("low",
        "high"), and "best": whether the row cannot be told from the lowest of its environment and
        horizon. That is decided by paired tests, corrected for their number, so that `level` is
        the chance that no row as good as the best is left out. Where rows cannot be told apart,
        "runs_needed" is about how many would do it. `write_table` saves it as CSV, or as LaTeX with
        the best means in bold. `within` and `tails` are as in `summary`. Among policies that stop,
        the highest "stopped" leads, and no row is best whose mean the horizon has kept low.

        Examples:
            >>> import jaxbandits as jb
            >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
            >>> policies = {"ucb": jb.grid(jb.LinUCB, multiplier=[1, 5]), "blind": jb.Uniform()}
            >>> jb.simulate(env, policies, horizon=1000, runs=256).table()["best"].tolist()
            [True, False, False]
        """
        from jaxbandits.results.tables import ranked

        measured = self._variable(variable, within, tails)
        return ranked(self.data, measured, self.cases, self.settings["policy_axes"], level)

    def sel(self, **labels: object) -> "Result":
        """A smaller result, such as `result.sel(policy=["ucb", "ts"], reg=0.1)`.

        A list keeps its axis, and one label takes it away, as in xarray. A cell that does not have
        the axis is kept, and an axis that no cell is left with is dropped.
        """
        return Result(*_selected(self.data, self.settings, self.cases, labels), self._source)

    def differences(
        self,
        baseline: object = None,
        *,
        over: str = "policy",
        variable: str = "regret",
        level: float = 0.95,
        within: Within | None = None,
        tails: Tails = "any",
    ) -> "pd.DataFrame":
        """Paired differences at the horizon along the axis `over`: all, or those from `baseline`.

        The columns are the mean, its standard error, its interval at `level`, and "lower": the
        share of runs in which the first is lower. Each interval stands alone, uncorrected.
        `within` and `tails` are as in `summary`.
        """
        from jaxbandits.results.tables import differences

        measured = self._variable(variable, within, tails)
        return differences(self.data, measured, self.cases, over, baseline, level)

    def best(
        self,
        over: str | Sequence[str] | None = None,
        *,
        variable: str = "regret",
        level: float = 0.95,
        within: Within | None = None,
        tails: Tails = "any",
    ) -> "pd.DataFrame":
        """The lowest cell along `over`, by default the policies' axes, for each of the others.

        It is chosen on the even runs and scored on the odd ones, so its luck does not flatter it.
        An axis that the winner does not have is left empty.
        `within` and `tails` are as in `summary`.
        """
        from jaxbandits.results.tables import best

        over = self.settings["policy_axes"] if over is None else over
        return best(self.data, self._variable(variable, within, tails), self.cases, over, level)

    def plot(
        self,
        variable: str = "regret",
        *,
        ax: "Where" = None,
        band: Literal["auto", "runs", "mean"] | None = "auto",
        level: float = 0.9,
        bound: bool = True,
        log: bool | None = None,
    ) -> "Axes":
        """Draw each cell's mean against the round, with a band and, dashed, the bound that applies.

        Environments and horizons get a panel each, up to 12, and the first panel is returned.

        Args:
            variable: "regret", or another variable with one number a round.
            ax: Axes to draw every curve on, or a list with one for each panel. By default it makes
                a new figure.
            band: "runs" holds the middle `level` of the runs, "mean" is two standard errors each
                way, and None draws no band. "auto" is "runs" for up to 2 curves in a
                panel, "mean" for up to 12, and otherwise None.
            level: The share of the runs that the band "runs" holds.
            bound: Whether to show bounds. One that would flatten the curves is not drawn, and the
                legend says how far above them it is, or why it does not apply.
            log: Whether both axes are logarithmic. Every bound is then drawn.
        """
        from jaxbandits.results.plots.over_rounds import plot

        return plot(self, self._named(variable), ax, band, level, bound, log)

    def plot_tightness(self, variable: str = "regret", *, ax: "Where" = None) -> "Axes":
        """Draw each cell's value over its bound, against the round. At 1 the bound is tight."""
        from jaxbandits.results.plots.over_rounds import plot_tightness

        return plot_tightness(self, self._named(variable), ax)

    def plot_against(
        self,
        axis: str,
        variable: str = "regret",
        *,
        ax: "Where" = None,
        level: float | None = None,
        log: bool | None = None,
        within: Within | None = None,
        tails: Tails = "any",
    ) -> "Axes":
        """Draw the mean at the horizon, against a swept axis or "horizon".

        The bars are two standard errors each way or, with a `level`, the intervals of `summary`.
        A policy without that axis is a level line. By default a wide axis is logarithmic.
        """
        from jaxbandits.results.plots.at_horizon import against

        return against(self, self._variable(variable, within, tails), axis, ax, level, log)

    def plot_heatmap(
        self,
        x: str,
        y: str,
        variable: str = "regret",
        *,
        ax: "Axes | None" = None,
        at: Record | None = None,
    ) -> "Axes":
        """Draw the mean at the horizon over two axes. `at` gives a label for each other axis."""
        from jaxbandits.results.plots.at_horizon import heatmap

        return heatmap(self, self[variable], x, y, ax, at or {})

    def plot_distribution(self, variable: str = "regret", *, ax: "Where" = None) -> "Axes":
        """Draw each cell's cumulative distribution of the runs' values at the horizon."""
        from jaxbandits.results.plots.at_horizon import distribution

        return distribution(self, self._named(variable), ax)

    def plot_network(self, graph: "nx.Graph | None" = None, *, ax: "Where" = None) -> "Figure":
        """Draw each cell's network, with edges as wide as they are used. It needs `trace="usage"`.

        `graph` places the nodes, by "pos" or by "Longitude" and "Latitude", and adds its own edges.
        `ax` holds axes to draw on, one for each cell.
        """
        from jaxbandits.results.plots.at_horizon import plot_network

        return plot_network(self.data, self.cases, graph, ax)

    def report(self, path: str | os.PathLike[str], *, title: str = "A jaxbandits study") -> None:
        """Write one HTML file with the figures, the summary, the verdicts and the comparisons."""
        from jaxbandits.results.report import figures_of, main_variable, write_report

        with figures_of(self, main_variable(self)) as figures:
            write_report(self, self.check(), path, figures, title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file. One that is already there is replaced only by a complete one."""
        from jaxbandits.results.storage import write

        write(path, self.data, self.settings, self.cases)

    def _summary_without_repeats(self, variable: str) -> "pd.DataFrame":
        from jaxbandits.results.tables import summarise

        return summarise(self.data, Variable(variable), self.cases, repeats=False)

    def _runs_of(self, case: Case) -> RecordedRuns:
        return RecordedRuns(self.data, self.settings, case, self._source)

    def _variable(self, name: str, within: Within | None, tails: Tails) -> Variable:
        return Variable(self._named(name), within, tails)

    def _named(self, variable: str) -> str:
        return str(self[variable].name)


def _selected(
    data: "xr.Dataset", settings: Record, cases: list[Case], labels: Record
) -> tuple["xr.Dataset", Record, list[Case]]:
    """Part of the data, with the settings and the cases kept in step."""
    axes = grid_of(data["regret"])
    if counted := labels.keys() & {"run", "round"}:
        raise ValueError(f"sel chooses cells: for a {counted.pop()}, use result.data.sel")
    wanted = {
        one_of("the axis", n, axes): _listed(n, x, axes.get(n, [])) for n, x in labels.items()
    }
    cases = [x for x in cases if all(x.labels.get(n, xs[0]) in xs for n, xs in wanted.items())]
    if not cases:
        raise ValueError(f"no cell was played with the labels {labels}")
    if "policy" in axes:  # so that each keeps its colour
        settings = {"policies": axes["policy"]} | settings
    for axis in axes:
        present = {case.labels[axis] for case in cases if axis in case.labels}
        if axis in labels and not is_list(labels[axis]):
            data = data.sel({axis: wanted[axis][0]})
        elif present:
            data = data.sel({axis: [x for x in wanted.get(axis, axes[axis]) if x in present]})
        else:
            data = data.isel({axis: 0}, drop=True)
    horizons = sorted({case.horizon for case in cases})
    if "curve_round" in data.dims:
        data = data.sel(round=horizons, curve_round=slice(None, horizons[-1]))
    data = data.sel(round=slice(None, horizons[-1]))
    left = grid_of(data["regret"])
    order = [(axis, {x: i for i, x in enumerate(left[axis])}) for axis in left]
    order.sort(key=lambda pair: pair[0] != "horizon")  # as `simulate` lists them
    cases.sort(key=lambda case: [places.get(case.labels.get(n), 0) for n, places in order])
    own = [axis for axis in settings["policy_axes"] if axis in data.dims]
    return data, settings | {"policy_axes": own}, cases


def _listed(axis: str, given: object, labels: list) -> list:
    """The labels asked for, as the axis has them."""
    asked = list(given) if is_list(given) else [given]
    if not asked:
        raise ValueError(f"{axis} needs at least one label")
    return list(dict.fromkeys(labels[labels.index(one_of(axis, x, labels))] for x in asked))
