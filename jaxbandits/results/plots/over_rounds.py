"""Figures against the round: a result's curves, and how near they come to their bounds."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbandits.core.checks import check_level
from jaxbandits.results.curves import Curves, check_request
from jaxbandits.results.plots.panels import Contents, Curve, Panels, Where
from jaxbandits.results.plots.style import MOST_ENTRIES, PLAIN, bound_label, title_of
from jaxbandits.theory.bound import Bound, evaluate
from jaxbandits.theory.case import Case
from jaxbandits.theory.lower_bounds import lower_bound
from jaxbandits.theory.theorems import bound_for
from jaxbandits.verdicts.closeness import tightest, tightness
from jaxbandits.verdicts.scales import is_vacuous_at

_FAR = 3  # a bound that ends this many times above the highest curve would flatten them all
_MOST_BANDS = 2  # of runs; more would merge
_MOST_NOTES = 4


class _Note(NamedTuple):
    """What the legend says of a bound. `line` is None if it is not drawn."""

    policy: str | None
    text: str
    line: Line2D | None
    times: float | None  # if it is too high to draw, how many times its curve it ends at


def plot(
    result: Contents,
    variable: str,
    ax: Where,
    band: str | None,
    level: float,
    show_bounds: bool,
    log: bool | None,
) -> Axes:
    check_request(result.data[variable])
    check_level(level, is_coverage=True)
    if band not in ("auto", "runs", "mean", None):
        raise ValueError(f"band must be 'auto', 'runs', 'mean' or None, got {band!r}")
    kept = _curves_by_case(result, variable)
    panels, runs, notes = Panels(result, variable, [*kept], ax), result.data.sizes["run"], []
    if band == "auto":
        most = max(len(curves) for _, curves in panels)
        band = "runs" if most <= _MOST_BANDS else "mean" if most <= MOST_ENTRIES else None
    for panel, curves in panels:
        means = np.concatenate([kept[curve.cases[0]].mean for curve in curves])
        ceiling = np.inf if log else _FAR * np.abs(means[np.isfinite(means)]).max(initial=0)
        found = []
        for curve in curves:
            [case], colour = curve.cases, curve.look["color"]
            own = kept[case]
            panels.draw(panel, curve, own.rounds, own.mean)
            if band is not None:
                low, high = _edges(own, band, level)
                panel.fill_between(own.rounds, low, high, color=colour, alpha=0.2, lw=0)
            bounds = (bound_for(case, variable), lower_bound(case, variable)) if show_bounds else ()
            for bound in filter(None, bounds):
                found.append(_drawn(panel, bound, variable, curve, own, ceiling or np.inf))
        notes.append(_entries(found))
        if log:
            panel.set(xscale="log", yscale="log")
        panel.set_xlabel("round")
        panel.set_ylabel(title_of(variable), **PLAIN)
    title = f"mean of {runs:,} runs" if runs > 1 else "one run"
    if band is not None and runs > 1:
        title += f", middle {level:.0%}" if band == "runs" else " ± two standard errors"
    return panels.finish(title, notes)


def plot_tightness(result: Contents, variable: str, ax: Where) -> Axes:
    check_request(result.data[variable])
    kept = _curves_by_case(result, variable)
    bounds = {case: x for case in kept if (x := applicable_bound(case, variable))}
    if not bounds:
        raise ValueError(f"no bound on {variable} applies to this result: check() says why")
    panels = Panels(result, variable, [*bounds], ax)
    for panel, curves in panels:
        for curve in curves:
            [case], bound = curve.cases, bounds[curve.cases[0]]
            own = kept[case] if bound.every_round else kept[case].at([case.horizon])
            line = panels.draw(panel, curve, own.rounds, _tightness(own, bound))
            line.set_label(f"{curve.name}: {bound.name}")
        panel.axhline(1, color="0.5", ls="--", lw=1)
        panel.set_xlabel("round")
        panel.set_ylabel(f"{title_of(variable)} over its bound", **PLAIN)
        if any((np.asarray(line.get_ydata()) > 0).any() for line in panel.lines[:-1]):
            panel.set_yscale("log")
    shown = {"mean" if x.holds == "expectation" else "worst run" for x in bounds.values()}
    return panels.finish(" or ".join(sorted(shown)))


def applicable_bound(case: Case, variable: str) -> Bound | None:
    bounds = bound_for(case, variable), lower_bound(case, variable)
    return next((bound for bound in bounds if bound and not bound.unmet), None)


def _curves_by_case(result: Contents, variable: str) -> dict[Case, Curves]:
    found = {case: Curves.of(result.data, variable, case) for case in result.cases}
    return {case: curves for case, curves in found.items() if not np.isnan(curves.mean).all()}


def _tightness(curves: Curves, bound: Bound) -> np.ndarray:
    limit = evaluate(bound.formula, curves.rounds).T
    if bound.holds == "expectation":
        return tightness(curves.mean, limit.mean(axis=0))
    if not curves.has_runs:
        return tightness(curves.row("min" if bound.side == "lower" else "max"), limit.mean(axis=0))
    return tightest(tightness(curves.kept, limit), bound.side, axis=0)


def _edges(curves: Curves, band: str, level: float) -> tuple[np.ndarray, np.ndarray]:
    if band == "runs":
        return curves.quantile((1 - level) / 2), curves.quantile((1 + level) / 2)
    margin = 2 * curves.moments().sem
    return curves.mean - margin, curves.mean + margin


def _drawn(
    ax: Axes, bound: Bound, variable: str, curve: Curve, own: Curves, ceiling: float
) -> _Note:
    [case] = curve.cases
    policy = case.labels.get("policy")
    if bound.unmet:
        return _Note(policy, f"{bound.name} (needs {' and '.join(bound.unmet)})", None, None)
    text = bound_label(bound, "vacuous" * is_vacuous_at(bound, case, variable, case.horizon))
    rounds = own.rounds if bound.every_round else own.rounds[-1:]
    values = bound.at(rounds)
    if values[-1] > ceiling:
        return _Note(policy, text, None, values[-1] / own.mean[-1] if own.mean[-1] > 0 else np.inf)
    marker = None if len(rounds) > 1 else "^" if bound.side == "lower" else "v"
    [line] = ax.plot(rounds, values, "--", color=curve.look["color"], marker=marker, label=text)
    return _Note(policy, text, line, None)


def _entries(notes: list[_Note]) -> list[Line2D]:
    """Legend entries for the notes. A policy's curves share one where their notes agree."""
    alike = defaultdict(list)
    for note in notes:
        alike[note.policy, note.text, note.line is None, note.times is None].append(note)
    entries = []
    for same in alike.values():
        policy, text, line, times = same[0]
        if times is not None:
            ends = dict.fromkeys(_rounded(f(x.times or 0 for x in same)) for f in (min, max))
            text += f": {' to '.join(ends)}× higher"
        if line is not None:  # its colour shows the policy
            entries.append(line)
        else:
            is_named = not policy or text.startswith(f"{policy} ")
            entries.append(Line2D([], [], ls="", label=text if is_named else f"{policy}: {text}"))
    if len(entries) > _MOST_NOTES:
        rest = f"{len(entries) - _MOST_NOTES + 1} more bounds in summary()"
        entries[_MOST_NOTES - 1 :] = [Line2D([], [], ls="", label=rest)]
    return entries


def _rounded(times: float) -> str:
    return f"{float(f'{times:.2g}'):,g}"
