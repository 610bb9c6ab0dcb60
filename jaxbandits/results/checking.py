"""Testing a result against the known theorems, or against a conjecture of your own."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandits.core.checks import Condition, as_number, nonnegative, probability
from jaxbandits.theory.bound import Bound, Holds, Side
from jaxbandits.theory.case import Case
from jaxbandits.theory.theorems import bounds_for, first_useful_horizon, worst_gap
from jaxbandits.theory.verdict import Verdict, Verdicts, most_telling

if TYPE_CHECKING:
    import pandas as pd

    from jaxbandits.results.result import Result


def check_bound(
    result: "Result",
    bound: Callable[..., Any],
    *,
    holds: Holds,
    delta: float | None = None,
    variable: str = "regret",
    side: Side = "upper",
    rounds: Iterable[int] | None = None,
    level: float = 0.01,
) -> Verdict:
    """Test a conjecture on every cell of a result, and give the most telling verdict.

    Args:
        result: What `simulate` or `load` gave.
        bound: A function of the round. Its further parameters are filled by name, from the swept
            axes, `horizon`, and the numbers in the case's `tuned`, `declared` and `truth`.
        holds: "always", "expectation" or "probability".
        delta: With "probability", the share of runs that may break it at any round looked at.
        variable: What it bounds.
        side: "upper", "lower" or "equal".
        rounds: The recorded rounds to look at; by default all.
        level: The most that a true bound risks being called violated, over all rounds and cells.
    """
    if holds not in ("always", "expectation", "probability"):
        raise ValueError(f"holds must be 'always', 'expectation' or 'probability', got {holds!r}")
    if (holds == "probability") != (delta is not None):
        raise ValueError("delta must be given with holds='probability', and only then")
    _check_options(result, variable, side, probability(level=level, delta=delta))
    if not callable(bound):
        raise TypeError(f"bound must be a function of the round, got {bound!r:.60}")
    rounds = None if rounds is None else np.asarray(list(rounds))
    recorded = result.data["curve_round" if "curve_round" in result.data.dims else "round"].values
    if rounds is not None and not (rounds.size and np.isin(rounds, recorded).all()):
        raise ValueError(f"rounds must be among those recorded, {recorded}")
    tests = [
        (case, variable, Bound("Conjecture", "", "", holds, _formula(bound, case), {}, delta, side))
        for case in result.cases
    ]
    return _overall(_judge_all(result, tests, level, rounds))


def check_order(
    result: "Result",
    order: Callable[[Any], Any],
    *,
    over: str = "horizon",
    size: Callable[[Any], Any] | None = None,
    variable: str = "regret",
    side: Side = "upper",
    slack: float = 0.05,
    level: float = 0.01,
) -> Verdict:
    """Test a claim with no constant: that the mean at the horizon grows no faster than `order`.

    It is violated if the fitted exponent's interval lies more than `slack` beyond the exponent that
    `order` has over the same sizes. The slack is for lower-order terms, which no finite sweep is
    free of. `over` and `size` are as in `fit_exponent`, and the rest as in `check_bound`.

    Example:
        `check_order(result, lambda T: T**0.5 * np.log(T))`
    """
    from jaxbandits.theory.order import judge_order

    _check_options(result, variable, side, [*probability(level=level), *nonnegative(slack=slack)])
    sizes, series = _series(result, variable, over, size)
    claimed = np.array([as_number("what order returns", order(x)) for x in sizes])
    Condition((np.isfinite(claimed) & (claimed > 0)).all(), "order must be positive").enforce()
    level /= len(series)
    verdicts = (
        dataclasses.replace(
            judge_order(values, sizes, claimed, side, slack=slack, level=level),
            variable=variable,
            cell=", ".join(map(str, labels)),
        )
        for labels, values in series.items()
    )
    return _overall(Verdicts(verdicts))


def fit_exponent(
    result: "Result",
    over: str = "horizon",
    *,
    size: Callable[[Any], Any] | None = None,
    variable: str = "regret",
    level: float = 0.95,
) -> "pd.DataFrame":
    """Fit mean = c size^exponent at the horizon, for each cell of the other axes.

    The columns are "exponent" and its bootstrap interval, "low" and "high".

    Args:
        result: One with a sweep along `over`.
        over: An axis, or "horizon" for a list of horizons, to each of which policies were tuned.
        size: Maps a label of that axis to the size, such as `lambda radius: 1 / (1 - radius)`.
        variable: What grows.
        level: The coverage of the interval.
    """
    import pandas as pd

    from jaxbandits.theory.order import exponent_of

    _check_options(result, variable, "upper", probability(level=level))
    sizes, series = _series(result, variable, over, size)
    table = pd.DataFrame([exponent_of(values, sizes, level) for values in series.values()])
    if names := [dim for dim in result[variable].dims[:-2] if dim != over]:
        index = pd.MultiIndex.from_tuples(series, names=names)
        table.index = index if len(names) > 1 else index.get_level_values(0)
    return table


def check_theorems(result: "Result", level: float) -> Verdicts:
    _check_options(result, "regret", "upper", probability(level=level))
    tests = [
        (case, variable, bound)
        for case in result.cases
        for variable in map(str, result.data.data_vars)
        for bound in bounds_for(case, variable)
    ]
    return _judge_all(result, tests, level, None)


def judge_case(
    result: "Result", case: Case, variable: str, bound: Bound, level: float, rounds: Any = None
) -> Verdict:
    """Whatever its preconditions."""
    from jaxbandits.results.curves import Curves
    from jaxbandits.theory.judge import Moments, in_expectation, judge, rounding, unless_vacuous

    # Statistics alone can test a mean, if all runs share the bound. Otherwise the ends must do.
    shared = bound.formula(np.array([[float(case.horizon)]])).size == 1
    curves = Curves.of(result.data, variable, case, not shared or bound.holds != "expectation")
    curves = curves if bound.every_round else curves.at([case.horizon])
    curves = curves if rounds is None else curves.at(rounds)
    t, gap = curves.rounds, worst_gap(case, variable)
    if not len(t) or np.isnan(curves.mean).all():
        return Verdict(
            "inapplicable", bound.holds, f"This cell kept no {variable} at those rounds."
        )
    limit = bound.formula(t[:, None].astype(float)).T
    # Adversarial regret is a difference of sums, whose rounding follows their size and not its own.
    size = t * np.mean(case.truth.get("cost", gap)) if gap < np.inf else 0.0
    if curves.has_runs:
        how: dict[str, Any] = {"delta": bound.delta, "level": level, "size": size}
        verdict = judge(curves.kept.values, limit, t, bound.holds, bound.side, **how)
    else:
        excess = Moments(curves.runs, curves.mean - limit[0], curves.variance)
        slack = rounding(limit[0], size, result[variable].dtype)
        verdict = in_expectation(excess, limit[0], t, bound.side, level, slack)
    verdict = unless_vacuous(verdict, gap) if bound.side == "upper" else verdict
    if verdict.status == "vacuous" and (start := first_useful_horizon(bound, gap, case.horizon)):
        evidence = f"{verdict.evidence} It would say something from a horizon of {start:.3g}."
        verdict = dataclasses.replace(verdict, useful_from=start, evidence=evidence)
    return verdict


def _judge_all(result: "Result", tests: list, level: float, rounds: Any) -> Verdicts:
    level /= max(sum(not b.unmet and b.holds != "always" for _, _, b in tests), 1)

    def one(case: Case, variable: str, bound: Bound) -> Verdict:
        if bound.unmet:
            verdict = Verdict("inapplicable", bound.holds, f"It needs {' and '.join(bound.unmet)}.")
        else:
            verdict = judge_case(result, case, variable, bound, level, rounds)
        return dataclasses.replace(verdict, bound=bound, variable=variable, cell=case.name)

    return Verdicts(one(*test) for test in tests)


def _overall(verdicts: Verdicts) -> Verdict:
    return dataclasses.replace(most_telling(verdicts), cells=verdicts)


def _check_options(result: "Result", variable: str, side: str, more: Iterable[Condition]) -> None:
    from jaxbandits.results.curves import check_request

    if not hasattr(result, "cases"):
        raise TypeError(f"result must be what simulate or load gave, got {result!r:.60}")
    check_request(result[variable])
    if side not in ("upper", "lower", "equal"):
        raise ValueError(f"side must be 'upper', 'lower' or 'equal', got {side!r}")
    for condition in more:
        condition.enforce()


def _formula(function: Callable[..., Any], case: Case) -> Callable[[np.ndarray], np.ndarray]:
    """The function is given one round at a time, so that it may use `math` and `if`."""
    swept = case.labels | {"horizon": case.horizon}
    known = case.truth | case.declared | case.tuned | swept
    named: dict[str, Any] = {}
    plain = isinstance(function, np.ufunc) or inspect.isbuiltin(function)
    for name, parameter in [] if plain else [*inspect.signature(function).parameters.items()][1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= swept
        elif name in swept or (name in known and parameter.default is parameter.empty):
            named[name] = known[name]
        elif parameter.default is parameter.empty:
            raise ValueError(f"bound names {name!r}, but {case.name} has only {sorted(known)}")

    def formula(rounds: np.ndarray) -> np.ndarray:
        values = np.array([np.ravel(function(t, **named)) for t in rounds[:, 0]], float)
        if not (finite := np.isfinite(values).all(axis=1)).all():
            raise ValueError(
                f"bound is not finite at round {rounds[finite.argmin(), 0]:.0f}: "
                "mend it, or leave that round out with rounds"
            )
        return values

    return formula


def _series(result: "Result", variable: str, over: str, size: Any) -> tuple[np.ndarray, dict]:
    """The sizes, and for each cell of the other axes the values by run and size."""
    from jaxbandits.results.curves import finals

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
        series[key] = ends.values[place]
    return sizes, series
