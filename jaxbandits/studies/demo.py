"""The demo: the main algorithm of each of the three settings, with its regret beside its bound."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
from matplotlib.figure import Figure

import jaxbandits as jb


class Panel(NamedTuple):
    title: str
    result: jb.Result
    variable: str = "regret"

    @property
    def verdicts(self) -> jb.Verdicts:
        """Those on its variable, settled."""
        return jb.Verdicts(x for x in self.result.check() if x.variable == self.variable).settle()


def panels() -> Iterator[Panel]:
    horizon, real = 10**6, jb.paper_instance("real")
    holding = {"DynLin-UCB": jb.DynLinUCB(), "DynLin-UCB, extra_hold=1": jb.DynLinUCB(extra_hold=1)}
    myopic = {"LinUCB": jb.paper_baselines(real, horizon)["LinUCB"]}
    for title, env, policies in (
        ("Dynamical, fitted to advertising data", real, holding | myopic),
        ("Dynamical, synthetic", jb.paper_instance("synthetic"), holding),
    ):
        result = jb.simulate(env, policies, horizon=horizon, runs=16)
        yield Panel(title, result, "steady_state_regret")

    instance = jb.random_instance(jax.random.key(0), dim=5, arms=20)
    result = jb.simulate(instance, jb.LinUCB(), horizon=20_000, runs=1024)
    yield Panel("Stochastic, 20 random arms in 5 dimensions", result)

    alternating = jb.Adversarial(jb.Simplex(2), jb.Alternating())
    result = jb.simulate(alternating, {"FTL": jb.FTL(), "FPL": jb.FPL()}, horizon=10_000, runs=2048)
    yield Panel("Adversarial, alternating costs", result)


def table(panel: Panel) -> str:
    summary = panel.result.summary(panel.variable)
    rounds, runs = summary["round"].iloc[0], summary["runs"].iloc[0]
    lines = [
        f"{panel.title}: {panel.variable} after {rounds:,} rounds, {runs:,} runs",
        f"  {'policy':25}{'mean':>10}{'s.e.':>9}{'bound':>11}",
    ]
    for name, row in summary.iterrows():
        bound = "-" if math.isnan(row["bound"]) else f"{row['bound']:,.0f}"
        figures = f"{row['mean']:10,.1f}{row['sem']:9,.1f}{bound:>11}"
        lines.append(f"  {name:25}{figures}  {row['bound_note']}".rstrip())
    for verdict in panel.verdicts:
        runs = f", on {verdict.runs:,} runs" * (verdict.status in ("consistent", "violated"))
        lines.append(f"  verdict on the bound of {verdict.cell}: {verdict.status}{runs}")
    return "\n".join(lines) + "\n"


def draw(done: list[Panel], path: Path) -> None:
    figure = Figure(figsize=(11, 10), layout="constrained")
    for panel, ax in zip(done, figure.subplots(2, 2).flat, strict=True):
        panel.result.plot(panel.variable, ax=ax, log=True).set_title(panel.title)
    figure.savefig(path, dpi=100)
