"""How well `tune` chooses, where the answer is known. It rewrites the manual's table."""

import re
import warnings
from pathlib import Path

import numpy as np
import scipy.special

import jaxbandits as jb

PAGE = Path(__file__).parent.parent / "docs" / "tuning.md"
HORIZON, SEEDS, PULLS = 1000, range(200), [1, 2, 4, 8, 16, 32, 64, 128, 256]


def row(gap, runs):
    pulls = np.array(PULLS)
    exact = gap * (pulls + (HORIZON - 2 * pulls) * scipy.special.ndtr(-gap * (pulls / 2) ** 0.5))
    env = jb.StochasticLinear(np.eye(2), [gap, 0])
    policies = {"commit": jb.grid(lambda m: jb.ExploreThenCommit(m), m=PULLS)}
    tables = [jb.tune(env, policies, horizon=HORIZON, runs=runs, seed=x).table() for x in SEEDS]
    right = np.mean([table["chosen"].argmax() == exact.argmin() for table in tables])
    work = np.max([table["runs"].mean() / runs for table in tables])
    sweeps = (
        jb.simulate(env, policies, horizon=HORIZON, runs=runs, seed=x, record=1) for x in SEEDS
    )
    swept = np.mean([x.table()["mean"].argmin() == exact.argmin() for x in sweeps])
    best, second = np.sort(exact)[:2]
    return (
        f"| {gap} | {best:.1f}, {second:.1f} | {runs:,} | {right:.1%} | {swept:.1%} | {work:.0%} |"
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*edge of its grid")
    head = "| gap | the two lowest regrets | `runs` | `tune` is right | a full sweep is right "
    head += "| most of the sweep's rounds that `tune` plays |"
    rows = [row(gap, runs) for gap in (1, 0.5) for runs in (256, 1024)]
    print(text := "\n".join([head, "| --- " * 6 + "|", *rows]))
    marked = re.compile(r"(?s)(?<=<!-- choices -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(f"{text}\n", PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")
