"""Run every experiment, and redraw its figure. Study files resume from the folder "results"."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxbandits as jb

HERE = Path(__file__).parent
REGRET = "steady_state_regret"
# The axis, the size that it gives, and that size's exponent in the lower and in the upper bound.
RATES = {
    "radius": ("radius", "1 / (1 - radius)", lambda radius: 1 / (1 - radius), 0.5, 1.5),
    "dimension": ("dim", "dimension", float, 1, 1),
    "noise": ("noise_std", "noise", float, 1, 1),
}


def run(study, built_in=False):
    folder, source = HERE / "results" / study, study if built_in else HERE / f"{study}.toml"
    command = [sys.executable, "-m", "jaxbandits", "run", source, "--out", folder]
    subprocess.run(command, check=True)
    return jb.load(folder / "result.nc")


def misstated_radius():
    ax = run("misstated_radius").plot_against("rho", REGRET, log=False)
    for panel in ax.figure.axes:
        panel.set(yscale="log", xlabel="the radius that DynLin-UCB is told")
    ax.figure.savefig(HERE / "misstated_radius.png", dpi=100)


def rates():
    figure, axes = plt.subplots(1, len(RATES), figsize=(13, 5), layout="constrained")
    for ax, (study, (axis, label, size, lower, upper)) in zip(axes, RATES.items(), strict=True):
        result = run(study)
        sizes = np.array([size(x) for x in result[axis].values])
        fits = jb.fit_exponent(result, axis, size=size, variable=REGRET, tails="light")
        for (family, fit), colour in zip(fits.iterrows(), ["#0072B2", "#D55E00"], strict=True):
            ends = result.summary(REGRET, tails="light").loc[family]
            text = f"{family}: {fit.exponent:.2f} ({fit.low:.2f} to {fit.high:.2f})"
            ax.errorbar(
                sizes, ends["mean"], ends.high - ends["mean"], fmt="o-", c=colour, label=text
            )
        ax.set(xscale="log", yscale="log", xlabel=label, ylabel="steady-state regret at 10^6")
        ax.set_xticks(sizes, [f"{x:.3g}" for x in sizes])
        ax.set_xticks([], minor=True)
        ax.set_title(f"Exponent of the lower bound: {lower}; of the upper: {upper}", fontsize=10)
        ax.legend(
            title="fitted exponent (95% interval)", loc="upper left", bbox_to_anchor=(0, -0.2)
        )
    figure.savefig(HERE / "rates.png", dpi=100)


def drifting():
    """Each setting is a study of its own, since the policies are tuned to its drift."""
    figure, axes = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
    for ax, setting in zip(axes, ("abrupt", "slow"), strict=True):
        run(f"drift_{setting}").plot(ax=ax, bound=False).set_title(f"The {setting} drift")
    figure.savefig(HERE / "drift.png", dpi=100)


def tournament():
    """Rewrite the manual's table of the built-in study."""
    result = run("tournament", built_in=True)
    table, tuning = result.table(), pd.read_csv(HERE / "results/tournament/tuning.csv", index_col=0)
    chosen = tuning[tuning["chosen"]].drop(columns=["runs", "mean", "sem", "best", "chosen"])
    families = [*result["environment"].values]
    lines = [f"| policy | tuned to | {' | '.join(families)} |", "| --- " * 5 + "|"]
    for policy in table["mean"].groupby("policy").mean().sort_values().index:
        [(name, value)] = chosen.loc[policy].dropna().items()
        rows = (table.loc[family, policy] for family in families)
        cells = (
            ("**{}**" if x.best else "{}").format(f"{x['mean']:.0f} ± {x['sem']:.1f}") for x in rows
        )
        lines.append(f"| `{policy}` | `{name}={value:g}` | {' | '.join(cells)} |")
    page = HERE.parent / "docs" / "policies.md"
    marked = re.compile(r"(?s)(?<=<!-- tournament -->\n).*?(?=<!-- end -->)")
    text = marked.sub("\n".join([*lines, ""]), page.read_text(encoding="utf-8"), 1)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    runpy.run_path(str(HERE / "paper.py"))
    misstated_radius()
    rates()
    drifting()
    runpy.run_path(str(HERE / "baselines.py"), run_name="__main__")
    runpy.run_path(str(HERE / "identification.py"), run_name="__main__")
    tournament()
