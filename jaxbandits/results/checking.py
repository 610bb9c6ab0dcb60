"""Testing a result against a conjecture: a bound, or an order of growth."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jaxbandits.core.checks import check_level, is_list, nonnegative
from jaxbandits.results.curves import check_request, grid_of
from jaxbandits.results.growth import Order, Size, series_of
from jaxbandits.results.result import Result
from jaxbandits.theory.bound import Bound, Holds, Side, Values, check_side
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.conjectures import Conjecture, Delta, Within, as_bound
from jaxbandits.verdicts.judge import judge_all
from jaxbandits.verdicts.orders import OrderTest
from jaxbandits.verdicts.samples import Significance
from jaxbandits.verdicts.scales import Tails, Variable
from jaxbandits.verdicts.verdict import Verdict, overall

if TYPE_CHECKING:
    import pandas as pd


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
    order: Callable[..., float],
    *,
    over: str = "horizon",
    size: Size = None,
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
    free of. It is consistent if the interval ends within `slack + margin` of that exponent. If
    `order` is a sum, an upper claim has the exponent of its steepest term, and a lower one is
    violated only below that of its flattest.

    If the parameter of `order` is named after an axis, as in `lambda dim: dim**0.5`, that axis is
    tested, and otherwise `over`. Several parameters, as in `lambda dim, T: dim * T**0.5`, are
    filled in by name like a bound's, and one that is not known stands for `over`. The exponents of
    those that the sweep changes are fitted together, and each has a verdict among `cells`. A name
    that may not mean the horizon, such as `d`, is refused.

    `size` is as in `fit_exponent`, and the rest as in `check_bound`.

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
    claim = Order(order, over, size, result)
    found, verdicts = series_of(result, measured, [*claim.axes.values()], claim.size), []
    shared = significance._replace(tests=len(found) * len(claim.axes))
    for place, series in found.items():
        claimed, sources = claim.along(series), [*map(result._runs_of, series.cases)]
        for axis, (name, growth) in enumerate(zip(claim.axes, series.growths, strict=True)):
            cell = ", ".join([*map(str, place), *[f"in {name}"] * (len(claim.axes) > 1)])
            test = OrderTest(growth, claimed, side, slack, shared, sources, measured, name, cell)
            verdicts.append(test.of_sum(*claim.terms(series, axis)).verdict())
    return overall(verdicts)


def fit_exponent(
    result: Result,
    over: str | Sequence[str] = "horizon",
    *,
    size: Size = None,
    variable: str = "regret",
    level: float = 0.95,
    within: Within | None = None,
    tails: Tails = "any",
) -> "pd.DataFrame":
    """Fit mean = c size^exponent at the horizon, for each cell of the other axes.

    The columns are "exponent" and its interval, "low" and "high". With a list of axes it fits a
    product of powers, and has a row for each, under the index "over".

    Args:
        result: One with a sweep along `over`.
        over: An axis, or "horizon" for a list of horizons, to each of which policies were tuned.
            Or a list of axes.
        size: Maps a label of that axis to the size, such as `lambda radius: 1 / (1 - radius)`.
            For several axes, it is a dict of such functions.
        variable: What grows.
        level: The coverage of the interval.
        within: As in `check_bound`.
        tails: As in `check_bound`.
    """
    from jaxbandits.results.tables import table_by_place

    check_level(level, is_coverage=True)
    measured = _checked(result, variable, "upper", within, tails)
    rows: dict[tuple, Record] = {}
    is_joint = is_list(over)
    axes = [*over] if is_joint else [str(over)]
    growths = {
        (*place, *[axis] * is_joint): growth
        for place, series in series_of(result, measured, axes, size).items()
        for axis, growth in zip(axes, series.growths, strict=True)
    }
    has_note = any(growth.scale.remark for growth in growths.values())
    for place, growth in growths.items():
        low, high = growth.limits((1 - level) / 2)
        rows[place] = {"exponent": growth.slope, "low": low, "high": high}
        rows[place] |= {"note": growth.scale.remark} if has_note else {}
    others = [axis for axis in grid_of(result[variable]) if axis not in axes]
    return table_by_place(rows, others + ["over"] * is_joint)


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
