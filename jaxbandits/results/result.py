"""The result of a simulation."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from jaxbandits.core.checks import as_integer
from jaxbandits.results.replay import Replay, case_with
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.verdict import Verdicts

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
    _replayer: Callable[..., Replay] | None = None  # the engine's, which is a layer above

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

        summary = self.summary()
        more = f" The first {_ROWS_SHOWN} of {len(summary):,} rows:" * (len(summary) > _ROWS_SHOWN)
        return f"<p>Regret at the horizon.{more}</p>{html_table(summary.head(_ROWS_SHOWN))}"

    def check(
        self, *, level: float = 0.01, margin: float = 0.1, preconditions: bool = True
    ) -> Verdicts:
        """Test every known bound that speaks of a cell of this result.

        Args:
            level: The most that true bounds risk any being called violated, all taken together.
            margin: "Consistent" rules out that a bound is broken by more than this, as
                `check_bound` describes.
            preconditions: If false, a theorem is tested even where its preconditions fail, and its
                verdict says so. A violation there is no evidence against the theorem.
        """
        from jaxbandits.results.judging import check_theorems
        from jaxbandits.theory.judge import Standard

        standard = Standard(level, margin)
        return check_theorems(self.data, self.cases, standard, preconditions, self._replay_case)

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
        return self._replay_case(case, run, until, original, probes)

    def _replay_case(
        self, case: Case, run: int, until: int | None, original: object, probes: object
    ) -> Replay:
        if self._replayer is None:
            raise ValueError("only a result that simulate or load gave can be replayed")
        run = as_integer("run", run, 0, int(self.data["run"].max()))
        until = as_integer("until", case.horizon if until is None else until, 1, case.horizon)
        return self._replayer(self, case, run, until, original, probes)

    def summary(
        self,
        variable: str = "regret",
        *,
        round: int | None = None,
        level: float = 0.95,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
    ) -> "pd.DataFrame":
        """Statistics over runs, with a row for each cell of the sweep.

        The columns are the round, the runs, the mean, its standard error ("sem"), Student's
        interval for the mean at `level` ("low", "high"), the quantiles ("q5", ...), and the regret
        bound with a note on it. A single run has no standard error, so those three are NaN.

        Args:
            variable: "regret", or another variable with one number a round.
            round: A recorded round; by default each cell's horizon.
            level: The coverage of the interval.
            quantiles: Those of the runs to report.
        """
        from jaxbandits.results.summary import summarise

        return summarise(self.data, self._named(variable), self.cases, round, level, quantiles)

    def differences(
        self,
        baseline: object = None,
        *,
        over: str = "policy",
        variable: str = "regret",
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """Paired differences at the horizon along the axis `over`: all, or those from `baseline`.

        The columns are the mean, its standard error, its interval at `level`, and "lower": the
        share of runs in which the first is lower. Each interval stands alone, uncorrected.
        """
        from jaxbandits.results.compare import differences

        return differences(self[variable], over, baseline, level)

    def best(
        self,
        over: str | Sequence[str] | None = None,
        *,
        variable: str = "regret",
        level: float = 0.95,
    ) -> "pd.DataFrame":
        """The lowest cell along `over`, by default the policies' axes, for each of the others.

        It is chosen on the even runs and scored on the odd ones, so its luck does not flatter it.
        """
        from jaxbandits.results.compare import best

        return best(self[variable], self.settings["policy_axes"] if over is None else over, level)

    def plot(
        self,
        variable: str = "regret",
        *,
        ax: "Axes | None" = None,
        band: Literal["runs", "mean"] | None = "runs",
        level: float = 0.9,
        bound: bool = True,
        log: bool | None = None,
    ) -> "Axes":
        """Draw each cell's mean against the round, with a band and, dashed, the bound that applies.

        Args:
            variable: "regret", or another variable with one number a round.
            ax: The axes to draw on; by default those of a new figure.
            band: "runs" holds the middle `level` of the runs, "mean" is the mean's confidence
                interval at `level`, and None draws no band.
            level: See `band`.
            bound: Whether to draw bounds. The legend says why one does not apply.
            log: Whether both axes are logarithmic. By default they are if a bound would otherwise
                flatten the curves.
        """
        from jaxbandits.results.plots.over_rounds import plot

        return plot(self.data, self._named(variable), self.cases, ax, band, level, bound, log)

    def plot_against(
        self,
        axis: str,
        variable: str = "regret",
        *,
        ax: "Axes | None" = None,
        level: float = 0.95,
        log: bool | None = None,
    ) -> "Axes":
        """Draw the mean at the horizon, with its interval, against a swept axis or "horizon".

        By default an axis is logarithmic if it spans a factor of 20.
        """
        from jaxbandits.results.plots.at_horizon import against

        return against(self[variable], axis, ax, level, log)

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

        return heatmap(self[variable], x, y, ax, at or {})

    def plot_distribution(self, variable: str = "regret", *, ax: "Axes | None" = None) -> "Axes":
        """Draw each cell's cumulative distribution of the runs' values at the horizon."""
        from jaxbandits.results.plots.at_horizon import distribution

        return distribution(self.data, self._named(variable), self.cases, ax)

    def plot_network(self, graph: "nx.Graph | None" = None) -> "Figure":
        """Draw each cell's network, with edges as wide as they are used. It needs `trace="usage"`.

        `graph` places the nodes, by "pos" or by "Longitude" and "Latitude", and adds its own edges.
        """
        from jaxbandits.results.plots.routes import plot_network

        return plot_network(self.data, self.cases, graph)

    def report(self, path: str | os.PathLike[str], *, title: str = "A jaxbandits study") -> None:
        """Write one HTML file with the figures, the summary, the verdicts and the comparisons."""
        from jaxbandits.results.report import figures_of, main_variable, write_report

        with figures_of(self, main_variable(self)) as figures:
            write_report(self, path, figures, title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file. One that is already there is replaced only by a complete one."""
        from jaxbandits.results.storage import write

        write(path, self.data, self.settings, self.cases)

    def _named(self, variable: str) -> str:
        return str(self[variable].name)
