"""`jaxbandits verify`: every claim, tried, and the findings as lines of text and as a page."""

import functools
import textwrap
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbandits.claims import adversarial, baselines, dynamical, identification, stochastic
from jaxbandits.claims.claim import LEVEL, Claim, Evidence, Finding, Trial
from jaxbandits.results.plots.style import COLOURS
from jaxbandits.results.report import write_page
from jaxbandits.theory.bound import IN_WORDS
from jaxbandits.theory.case import versions
from jaxbandits.verdicts.verdict import STATUSES, Verdict

_COLUMNS = 3
# In the order of their sources.
CLAIMS = {
    claim.name: claim
    for module in (adversarial, stochastic, dynamical, baselines, identification)
    for claim in vars(module).values()
    if isinstance(claim, Claim)
}


def findings(claims: list[Claim], trial: Trial) -> Iterator[Finding]:
    # Most of the time goes on compiling, which leaves a core idle.
    with warnings.catch_warnings(), ThreadPoolExecutor(2) as pool:
        # One claim's control, its deliberately false variant, triggers this warning.
        warnings.filterwarnings("ignore", ".*the published rule holds")
        yield from pool.map(lambda claim: claim.tried(trial), claims)


def line(finding: Finding) -> str:
    main, controls = _main(finding), len(finding.evidence.controls)
    caught = f"{controls - len(finding.missed)} of {controls} controls caught"
    if worst := finding.searched:
        caught += f"  searched: {worst.status}, tightness {_tightness(worst)}"
    flag = "" if finding.is_sound else "  FAILED"
    return f"{finding.claim.name:22}{main.status:14}tightness {_tightness(main):8}{caught}{flag}"


def write_report(path: Path, findings: list[Finding], trial: Trial) -> None:
    options = " --thorough" * trial.thorough + f" --seed {trial.seed}" * bool(trial.seed)
    options += " --search" * trial.searches
    helpers = {"main": _main, "tightness": _tightness, "figure": _figure, "in_words": IN_WORDS}
    content = {"findings": findings, "options": options, "level": LEVEL, "versions": versions()}
    content["searches"] = trial.searches
    write_page(path, "claims.html", title="The claims, by experiment", **content, **helpers)


def _main(finding: Finding) -> Verdict:
    """The verdict to show: the worst status, and then the first, which is the tightest instance."""
    return min(finding.evidence.tests.values(), key=lambda x: STATUSES.index(x.status))


def _tightness(verdict: Verdict) -> str:
    return "-" if verdict.tightness is None else f"{verdict.tightness:.3g}"


def _figure(evidence: Evidence) -> Figure:
    panels = evidence.tests | {f"control: {name}": x for name, x in evidence.controls.items()}
    rows = -(-len(panels) // _COLUMNS)
    figure = Figure(figsize=(3.4 * _COLUMNS, 2.4 * rows))
    figure.subplots_adjust(0.07, 0.2 / rows, 0.99, 1 - 0.17 / rows, 0.3, 0.65)
    for place, (name, verdict) in enumerate(panels.items(), 1):
        ax = figure.add_subplot(rows, _COLUMNS, place)
        _draw(ax, verdict)
        ax.set_title(textwrap.fill(name, 44), fontsize=8)
        ax.set_xlabel(evidence.axis, fontsize=8)
    return figure


def _draw(ax: Axes, verdict: Verdict) -> None:
    is_mean = verdict.holds in ("expectation", "order")
    colour = COLOURS[verdict.status == "violated"]
    marker = "o" if len(verdict.rounds) < 9 else None
    label = "mean" if is_mean else "worst run"
    plot = functools.partial(ax.plot, verdict.rounds, marker=marker, markersize=3)
    plot(verdict.measured, color=colour, label=label)
    plot(verdict.limit, "--", color="black", lw=1, label="claim")
    is_geometric = marker and verdict.rounds[-1] >= 16 * verdict.rounds[0]
    if (verdict.holds == "order" or is_geometric) and np.all(verdict.measured > 0):
        ax.set(xscale="log", yscale="log")
        ax.minorticks_off()
        ax.set_xticks(verdict.rounds, [f"{x:,.0f}" for x in verdict.rounds])
    ax.tick_params(labelsize=7)
    ax.legend(fontsize=7, frameon=False)
