"""Testing a result against a conjecture: a bound, or an order of growth."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxbandits.core.checks import Condition, as_number, nonnegative, probability
from jaxbandits.results.curves import cases_by_place, check_request, finals_by_case, grid_of
from jaxbandits.results.result import Result
from jaxbandits.theory.bound import Bound, Holds, Side, Values, check_side
from jaxbandits.theory.case import Case
from jaxbandits.theory.conjectures import as_bound
from jaxbandits.verdicts.judge import caveat, judge_all
from jaxbandits.verdicts.means import exponent_of, judge_order
from jaxbandits.verdicts.scales import scale_at_horizons
from jaxbandits.verdicts.verdict import Significance, Verdict, overall

if TYPE_CHECKING:
    import pandas as pd

SizeOfLabel = Callable[[Any], float]  # a label is a number or text, as the user's axis has it


class _Series(NamedTuple):
    """Cases that differ along one axis. `values` has a row for each run and a column for each."""

    cases: list[Case]
    sizes: np.ndarray
    values: np.ndarray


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
    named = [replace(case, labels=case.labels | searched) for case in result.cases]
    bounds = [as_bound(bound, case, holds, delta, side) for case in named]
    rounds = None if rounds is None else np.asarray(list(rounds))
    recorded = result.data["curve_round" if "curve_round" in result.data.dims else "round"].values
    if rounds is not None and not (rounds.size and np.isin(rounds, recorded).all()):
        raise ValueError(f"rounds must be among those recorded, {recorded}")
    pairs = zip(result.cases, bounds, strict=True)
    tests = [(result._runs_of(case), variable, own) for case, own in pairs]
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
    significance, verdicts = Significance(level, margin, len(series)), []
    for place, (cases, sizes, values) in series.items():
        claimed = np.array([as_number("what order returns", order(x)) for x in sizes])
        Condition((np.isfinite(claimed) & (claimed > 0)).all(), "order must be positive").enforce()
        scale = scale_at_horizons(cases, variable, values)
        verdict = judge_order(values, sizes, claimed, side, significance, scale, slack)
        evidence, cell = verdict.evidence + max(map(caveat, cases)), ", ".join(map(str, place))
        verdicts.append(replace(verdict, evidence=evidence, variable=variable, cell=cell))
    return overall(verdicts)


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
    from jaxbandits.results.tables import table_by_place

    _check_options(result, variable, "upper", probability(level=level))
    series = _series(result, variable, over, size)
    rows = {place: exponent_of(x.values, x.sizes, level) for place, x in series.items()}
    return table_by_place(rows, [axis for axis in grid_of(result[variable]) if axis != over])


def _check_options(result: Result, variable: str, side: str, more: Iterable[Condition]) -> None:
    if not isinstance(result, Result):
        raise TypeError(f"result must be what simulate or load gave, got {result!r:.60}")
    check_request(result[variable])
    check_side(side)
    for condition in more:
        condition.enforce()


def _series(
    result: Result, variable: str, over: str, size: SizeOfLabel | None
) -> dict[tuple, _Series]:
    """One for each cell of the other axes that was played at two sizes or more."""
    ends, grid = finals_by_case(result[variable], result.cases), grid_of(result[variable])
    if len(grid.get(over, ())) < 2:
        raise ValueError(
            f"over must name an axis of two or more values, and this result has {tuple(grid)}; "
            "for growth in time, give simulate a list of horizons"
        )
    labels = grid.pop(over)
    sizes = np.array(labels if size is None else [size(label) for label in labels])
    are_positive = sizes.dtype.kind in "if" and (np.isfinite(sizes) & (sizes > 0)).all()
    if not (are_positive and sizes.std()):
        raise ValueError(f"the sizes along {over!r} must be positive and differ, got {sizes}")
    series = {}
    for place, there in cases_by_place([*ends], grid).items():
        along = cases_by_place(there, {over: labels})
        if len(cases := [case for [case] in along.values()]) > 1:
            own = sizes[[(label,) in along for label in labels]]
            series[place] = _Series(cases, own, np.column_stack([ends[case] for case in cases]))
    if not series:
        raise ValueError(f"no cell has {variable} at two values of {over!r}")
    return series
