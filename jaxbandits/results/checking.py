"""Testing a result against a conjecture: a bound, or an order of growth."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandits.core.checks import Condition, as_number, check_level, nonnegative
from jaxbandits.results.curves import cases_by_place, check_request, finals_to_compare, grid_of
from jaxbandits.results.result import Result
from jaxbandits.theory.bound import Bound, Holds, Side, Values, check_side
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.conjectures import Conjecture, Delta, Within, as_bound, parameters_of
from jaxbandits.verdicts.judge import judge_all
from jaxbandits.verdicts.orders import Growth, OrderTest
from jaxbandits.verdicts.samples import Significance
from jaxbandits.verdicts.scales import Tails, Variable
from jaxbandits.verdicts.verdict import Verdict, overall

if TYPE_CHECKING:
    import pandas as pd

SizeOfLabel = Callable[[Any], float]  # a label is a number or text, as the user's axis has it


def check_bound(
    result: Result,
    bound: Callable[..., Values] | Bound,
    *,
    holds: Holds | None = None,
    delta: Delta = None,
    variable: str = "regret",
    side: Side = "upper",
    rounds: Iterable[int] | None = None,
    level: float = 0.01,
    margin: float = 0.1,
    within: Within | None = None,
    tails: Tails = "any",
) -> Verdict:
    """Test a conjecture on every cell of a result, and give the most severe verdict.

    Args:
        result: What `simulate` or `load` gave.
        bound: A function of the round. Its further parameters are filled by name, from the swept
            axes, `horizon`, and the numbers in the case's `tuned`, `declared` and `truth`.
            Or a `Bound`, which brings its own `holds`, `delta`, `side` and preconditions.
        holds: "always", "expectation" or "probability". A function needs it.
        delta: With "probability", the share of runs that may break it at any round looked at. It
            may be a function, filled in by name, such as `lambda horizon: 1 / horizon`.
        variable: What it bounds.
        side: "upper", "lower" or "equal".
        rounds: The recorded rounds to look at; by default all.
        level: The most that a true bound risks being called violated, over all rounds and cells.
            It is also the most that one broken by `margin` risks being called consistent.
        margin: "Consistent" needs the runs to rule out that the mean is past the bound by this
            share of the bound's largest value, or that a share `delta * (1 + margin)` of runs fail.
        within: The range `(low, high)` of a variable whose range is not known, which limits on its
            mean need. An end is a number, a function that is filled in like `bound`, or None.
        tails: "light" vouches that no rare run matters, and gets Student's test, with no range.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> result = jb.simulate(env, jb.Uniform(), horizon=100, runs=64)
        >>> jb.check_bound(result, lambda t: 2 * t**0.5, holds="expectation").status
        'violated'
        >>> jb.check_bound(result, lambda t, max_gap: 0.6 * max_gap * t, holds="expectation").status
        'consistent'
    """
    significance = Significance.checked(level, margin)
    measured = _checked(result, variable, side, within, tails)
    searched = result.settings.get("searched", {})  # by `worst_case`
    bound_on = functools.partial(_bound_on, searched, bound, holds, delta, side)
    rounds = None if rounds is None else np.asarray(list(rounds))
    recorded = result.data["curve_round" if "curve_round" in result.data.dims else "round"].values
    if rounds is not None and not (rounds.size and np.isin(rounds, recorded).all()):
        raise ValueError(f"rounds must be among those recorded, {recorded}")
    claims = [(result._runs_of(case), measured, bound_on) for case in result.cases]
    return overall(judge_all(claims, significance, rounds))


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
    within: Within | None = None,
    tails: Tails = "any",
) -> Verdict:
    """Test a claim with no constant: that the mean at the horizon grows no faster than `order`.

    It is violated if the fitted exponent's interval lies more than `slack` beyond the exponent that
    `order` has over the same sizes. The slack is for lower-order terms, which no finite sweep is
    free of. It is consistent if the interval ends within `slack + margin` of that exponent.

    If the parameter of `order` is named after an axis, as in `lambda dim: dim**0.5`, that axis is
    tested, and otherwise `over`. `over` and `size` are as in `fit_exponent`, and the rest as in
    `check_bound`.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> result = jb.simulate(env, jb.Uniform(), horizon=[100, 1000], runs=64)
        >>> jb.check_order(result, lambda T: T**0.5).status
        'violated'
    """
    significance = Significance.checked(level, margin)
    measured = _checked(result, variable, side, within, tails)
    for condition in nonnegative(slack=slack):
        condition.enforce()
    over = _axis_of(order, over, result)
    series, verdicts = _series(result, measured, over, size), []
    shared = significance._replace(tests=len(series))
    for place, (cases, growth) in series.items():
        claimed = np.array([as_number("what order returns", order(x)) for x in growth.sizes])
        Condition((np.isfinite(claimed) & (claimed > 0)).all(), "order must be positive").enforce()
        sources, cell = [*map(result._runs_of, cases)], ", ".join(map(str, place))
        test = OrderTest(growth, claimed, side, slack, shared, sources, measured, over, cell)
        verdicts.append(test.verdict())
    return overall(verdicts)


def fit_exponent(
    result: Result,
    over: str = "horizon",
    *,
    size: SizeOfLabel | None = None,
    variable: str = "regret",
    level: float = 0.95,
    within: Within | None = None,
    tails: Tails = "any",
) -> "pd.DataFrame":
    """Fit mean = c size^exponent at the horizon, for each cell of the other axes.

    The columns are "exponent" and its interval, "low" and "high".

    Args:
        result: One with a sweep along `over`.
        over: An axis, or "horizon" for a list of horizons, to each of which policies were tuned.
        size: Maps a label of that axis to the size, such as `lambda radius: 1 / (1 - radius)`.
        variable: What grows.
        level: The coverage of the interval.
        within: As in `check_bound`.
        tails: As in `check_bound`.
    """
    from jaxbandits.results.tables import table_by_place

    check_level(level, is_coverage=True)
    measured = _checked(result, variable, "upper", within, tails)
    rows: dict[tuple, Record] = {}
    series = _series(result, measured, over, size)
    has_note = any(growth.scale.remark for _, growth in series.values())
    for place, (_, growth) in series.items():
        low, high = growth.limits((1 - level) / 2)
        rows[place] = {"exponent": growth.slope, "low": low, "high": high}
        rows[place] |= {"note": growth.scale.remark} if has_note else {}
    return table_by_place(rows, [axis for axis in grid_of(result[variable]) if axis != over])


def _checked(
    result: Result, variable: str, side: str, within: Within | None, tails: Tails
) -> Variable:
    if not isinstance(result, Result):
        raise TypeError(f"result must be what simulate or load gave, got {result!r:.60}")
    check_request(result[variable])
    check_side(side)
    return Variable(variable, within, tails)


def _bound_on(
    searched: Record,
    bound: Conjecture | Bound,
    holds: Holds | None,
    delta: Delta,
    side: Side,
    case: Case,
) -> Bound:
    return as_bound(bound, replace(case, labels=case.labels | searched), holds, delta, side)


def _axis_of(order: Callable[[float], float], over: str, result: Result) -> str:
    """The axis that the parameter of `order` is named after, or else `over`."""
    if not callable(order):
        raise TypeError(f"order must be a function of the size, got {order!r:.60}")
    parameters = parameters_of(order)
    required = [
        x for x, p in parameters.items() if p.default is p.empty and p.kind != p.VAR_KEYWORD
    ]
    if len(required) > 1:
        raise TypeError(f"order must be a function of one size, but it needs {required}")
    name = next(iter(parameters), "")
    if not any(name in case.labels for case in result.cases):
        return over
    if over not in (name, "horizon"):
        raise ValueError(f"order is a function of the axis {name!r}, but over is {over!r}")
    return name


def _series(
    result: Result, variable: Variable, over: str, size: SizeOfLabel | None
) -> dict[tuple, tuple[list[Case], Growth]]:
    """One for each cell of the other axes that was played at two sizes or more."""
    ends, grid = (
        finals_to_compare(result.data, result.cases, variable),
        grid_of(result[variable.name]),
    )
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
            series[place] = cases, Growth.of(own, [ends[case] for case in cases], cases[0].name)
    if not series:
        raise ValueError(f"no cell has {variable.name} at two values of {over!r}")
    return series
