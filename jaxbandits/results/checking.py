"""Testing a result against a conjecture: a bound, or an order of growth."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandits.core.checks import Condition, as_number, nonnegative, probability
from jaxbandits.results.curves import case_finder, check_request, finals
from jaxbandits.results.result import Result
from jaxbandits.theory.bound import Bound, Holds, Side, Values, check_side
from jaxbandits.theory.conjectures import as_bound, warn_if_gap_is_unclear
from jaxbandits.verdicts.judge import caveat, judge_all
from jaxbandits.verdicts.means import exponent_of, judge_order
from jaxbandits.verdicts.scales import scale_at_horizons
from jaxbandits.verdicts.verdict import Significance, Verdict, overall

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

SizeOfLabel = Callable[[Any], float]  # a label is a number or text, as the user's axis has it


def check_bound(
    result: Result,
    bound: Callable[..., Values] | Bound,
    *,
    holds: Holds | None = None,
    delta: float | None = None,
    variable: str = "regret",
    side: Side = "upper",
    rounds: Iterable[int] | None = None,
    level: float = 0.01,
    margin: float = 0.1,
) -> Verdict:
    """Test a conjecture on every cell of a result, and give the most severe verdict.

    Args:
        result: What `simulate` or `load` gave.
        bound: A function of the round. Its further parameters are filled by name, from the swept
            axes, `horizon`, and the numbers in the case's `tuned`, `declared` and `truth`.
            Or a `Bound`, which brings its own `holds`, `delta`, `side` and preconditions.
        holds: "always", "expectation" or "probability". A function needs it.
        delta: With "probability", the share of runs that may break it at any round looked at.
        variable: What it bounds.
        side: "upper", "lower" or "equal".
        rounds: The recorded rounds to look at; by default all.
        level: The most that a true bound risks being called violated, over all rounds and cells.
            It is also the most that one broken by `margin` risks being called consistent.
        margin: "Consistent" needs the runs to rule out that the mean is past the bound by this
            share of the bound's largest value, or that a share `delta + margin` of runs fail.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> result = jb.simulate(env, jb.Uniform(), horizon=100, runs=64)
        >>> jb.check_bound(result, lambda t: 2 * t**0.5, holds="expectation").status
        'violated'
        >>> jb.check_bound(result, lambda t, max_gap: 0.6 * max_gap * t, holds="expectation").status
        'consistent'
    """
    conditions = [*probability(level=level, delta=delta), *nonnegative(margin=margin)]
    _check_options(result, variable, side, conditions)
    searched = result.settings.get("searched", {})  # by `worst_case`
    named = [dataclasses.replace(case, labels=case.labels | searched) for case in result.cases]
    warn_if_gap_is_unclear(bound, named)
    bounds = [as_bound(bound, case, holds, delta, side) for case in named]
    rounds = None if rounds is None else np.asarray(list(rounds))
    recorded = result.data["curve_round" if "curve_round" in result.data.dims else "round"].values
    if rounds is not None and not (rounds.size and np.isin(rounds, recorded).all()):
        raise ValueError(f"rounds must be among those recorded, {recorded}")
    runs = map(result._runs_of, result.cases)
    tests = [(x, variable, bound) for x, bound in zip(runs, bounds, strict=True)]
    return overall(judge_all(tests, Significance(level, margin), rounds))


def check_order(
    result: Result,
    order: Callable[[float], float],
    *,
    over: str = "horizon",
    size: SizeOfLabel | None = None,
    variable: str = "regret",
    side: Side = "upper",
    slack: float = 0.05,
    level: float = 0.01,
    margin: float = 0.1,
) -> Verdict:
    """Test a claim with no constant: that the mean at the horizon grows no faster than `order`.

    It is violated if the fitted exponent's interval lies more than `slack` beyond the exponent that
    `order` has over the same sizes. The slack is for lower-order terms, which no finite sweep is
    free of. It is consistent if the interval ends within `slack + margin` of that exponent.
    `over` and `size` are as in `fit_exponent`, and the rest as in `check_bound`.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> result = jb.simulate(env, jb.Uniform(), horizon=[100, 1000], runs=64)
        >>> jb.check_order(result, lambda T: T**0.5).status
        'violated'
    """
    conditions = [*probability(level=level), *nonnegative(slack=slack, margin=margin)]
    _check_options(result, variable, side, conditions)
    series = _series(result, variable, over, size)
    significance, case_at = Significance(level, margin, len(series)), case_finder(result.cases)

    def one(labels: tuple, sizes: np.ndarray, ends: "xr.DataArray") -> Verdict:
        claimed = np.array([as_number("what order returns", order(x)) for x in sizes])
        Condition((np.isfinite(claimed) & (claimed > 0)).all(), "order must be positive").enforce()
        place = {str(axis): x.item() for axis, x in ends.coords.items() if not x.ndim}
        cases = [x for label in ends[over].values.tolist() if (x := case_at(place | {over: label}))]
        scale = scale_at_horizons(cases, variable, ends.values)
        verdict = judge_order(ends.values, sizes, claimed, side, significance, scale, slack)
        evidence, cell = verdict.evidence + max(map(caveat, cases)), ", ".join(map(str, labels))
        return dataclasses.replace(verdict, evidence=evidence, variable=variable, cell=cell)

    return overall(one(labels, *each) for labels, each in series.items())


def fit_exponent(
    result: Result,
    over: str = "horizon",
    *,
    size: SizeOfLabel | None = None,
    variable: str = "regret",
    level: float = 0.95,
) -> "pd.DataFrame":
    """Fit mean = c size^exponent at the horizon, for each cell of the other axes.

    The columns are "exponent" and its interval, "low" and "high".

    Args:
        result: One with a sweep along `over`.
        over: An axis, or "horizon" for a list of horizons, to each of which policies were tuned.
        size: Maps a label of that axis to the size, such as `lambda radius: 1 / (1 - radius)`.
        variable: What grows.
        level: The coverage of the interval.
    """
    import pandas as pd

    from jaxbandits.results.tables import labelled_index

    _check_options(result, variable, "upper", probability(level=level))
    series = _series(result, variable, over, size)
    table = pd.DataFrame([exponent_of(x.values, sizes, level) for sizes, x in series.values()])
    if names := [dim for dim in result[variable].dims[:-2] if dim != over]:
        table.index = labelled_index(series, names)
    return table


def _check_options(result: Result, variable: str, side: str, more: Iterable[Condition]) -> None:
    if not isinstance(result, Result):
        raise TypeError(f"result must be what simulate or load gave, got {result!r:.60}")
    check_request(result[variable])
    check_side(side)
    for condition in more:
        condition.enforce()


def _series(
    result: Result, variable: str, over: str, size: SizeOfLabel | None
) -> dict[tuple, tuple[np.ndarray, "xr.DataArray"]]:
    """For each cell of the other axes, the sizes played, and the values by run and size."""
    ends = finals(result[variable])
    if over not in ends.dims[:-1] or ends.sizes[over] < 2:
        raise ValueError(
            f"over must name an axis of two or more values, and this result has {ends.dims[:-1]}; "
            "for growth in time, give simulate a list of horizons"
        )
    labels = ends[over].values.tolist()
    sizes = np.array(labels if size is None else [size(label) for label in labels])
    if (
        sizes.dtype.kind not in "if"
        or not (np.isfinite(sizes) & (sizes > 0)).all()
        or not sizes.std()
    ):
        raise ValueError(f"the sizes along {over!r} must be positive and differ, got {sizes}")
    ends, series = ends.transpose(..., "run", over), {}
    for place in np.ndindex(ends.shape[:-2]):
        key = tuple(ends[dim].values.tolist()[i] for dim, i in zip(ends.dims, place, strict=False))
        is_played = ends[place].notnull().all("run").values
        if is_played.sum() > 1:
            series[key] = sizes[is_played], ends[place].isel({over: is_played})
    if not series:
        raise ValueError(f"no cell has {variable} at two values of {over!r}")
    return series
