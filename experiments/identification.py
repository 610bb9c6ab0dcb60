"""Stopping times on Soare's instance: the figure and the table of docs/identification.md."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxbandits as jb
from jaxbandits.studies.timing import table

PAGE = Path(__file__).parent.parent / "docs" / "identification.md"
DIMS, DELTAS, RUNS = (2, 5), [0.05, 1e-6, 1e-12, 1e-18, 1e-24], 1024
COLOURS = {"RAGE": "#0072B2", "LinGapE": "#D55E00", "TrackAndStop": "#009E73"}


def soare(dim):
    close = np.r_[np.cos(0.1), np.sin(0.1), np.zeros(dim - 2)]
    return np.vstack([np.eye(dim), close]), 2 * np.eye(dim)[0]


class AnySpan(jb.TrackAndStop):
    """Its spanning arms are drawn at random, and count only by their least eigenvalue."""

    def init(self, problem, key):
        state, arms = super().init(problem, key), problem.actions.arms
        left_out = jnp.array([0, 1, len(arms) - 1])[jax.random.randint(key, (), 0, 3)]
        members = jnp.arange(len(arms) - 1) + (jnp.arange(len(arms) - 1) >= left_out)
        least = jnp.linalg.eigvalsh(arms[members].T @ arms[members])[0]
        span = state.span._replace(features=arms / jnp.sqrt(least), members=members)
        return state._replace(span=span)


def stopping_times(dim, policy):
    env = jb.StochasticLinear(*soare(dim))
    result = jb.simulate(env, policy, horizon=10**7, runs=RUNS, record=1)
    assert result["stopped"].all()
    return result.summary("samples")


def lower_bound(dim, delta):
    return jb.characteristic_time(*soare(dim)) * (1 - 2 * delta) * np.log((1 - delta) / delta)


def rewrite(rows):
    text = table(["mean samples", *(f"dim {dim}" for dim in DIMS)], rows)
    marked = re.compile(r"(?s)(?<=<!-- stopping times -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(f"{text}\n", PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")


def cell(summary):
    return f"{summary['mean'].iloc[0]:,.0f} ± {summary['sem'].iloc[0]:.0f}"


def main():
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    rows = {name: [f"`{name}`"] for name in COLOURS}
    rows |= {"any": ["the same, with random spanning arms"], "bound": ["the lower bound"]}
    digits = -np.log10(DELTAS)
    for dim, ax in zip(DIMS, axes, strict=True):
        for name, colour in COLOURS.items():
            summary = stopping_times(dim, jb.grid(getattr(jb, name), delta=DELTAS))
            ax.errorbar(digits, summary["mean"], 2 * summary["sem"], fmt="o-", c=colour, label=name)
            rows[name].append(cell(summary))
        ax.plot(digits, lower_bound(dim, np.array(DELTAS)), "k--", label="lower bound")
        rows["any"].append(cell(stopping_times(dim, AnySpan(DELTAS[0]))))
        rows["bound"].append(f"{lower_bound(dim, DELTAS[0]):.0f}")
        ax.set(title=f"Soare's instance, dim {dim}", xlabel="delta")
        ax.set_xticks(digits, ["0.05", *(f"$10^{{-{x:.0f}}}$" for x in digits[1:])])
    axes[0].set(ylabel="mean samples", ylim=(0, None))
    axes[0].legend(frameon=False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)
    rewrite([*rows.values()])


if __name__ == "__main__":
    main()
