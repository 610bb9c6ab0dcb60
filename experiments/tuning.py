"""How well `tune` chooses, where the answer is known. It rewrites the manual's table."""

import re
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.special

import jaxbandits as jb

PAGE = Path(__file__).parent.parent / "docs" / "tuning.md"
HORIZON, SEEDS = 1000, range(40)
AXES = {"1, 2, 4, ..., 256": 2 ** np.arange(9), "`Range(1, 40)`": jb.Range(1, 40)}


def exact(gap, pulls):
    return gap * (pulls + (HORIZON - 2 * pulls) * scipy.special.ndtr(-gap * (pulls / 2) ** 0.5))


def row(gap, name, runs):
    env, axis = jb.StochasticLinear(np.eye(2), [gap, 0]), AXES[name]
    policies, began = jb.grid(lambda m: jb.ExploreThenCommit(m), m=axis), time.perf_counter()
    tables = [jb.tune(env, policies, horizon=HORIZON, runs=runs, seed=x).table() for x in SEEDS]
    seconds = (time.perf_counter() - began) / len(SEEDS)
    winners = [x.query("chosen").reset_index().iloc[0] for x in tables]
    regrets = exact(gap, np.array([x["m"] for x in winners]))
    best = exact(gap, np.arange(1, 41) if isinstance(axis, jb.Range) else axis).min()
    asked = f"{runs:,}" if runs else f"default: {np.median([x['runs'] for x in winners]):,.0f}"
    cells = gap, name, asked, f"{best:.1f}", f"{regrets.mean():.1f}", f"{regrets.max():.1f}"
    return f"| {' | '.join(map(str, cells))} | {seconds:.1f} |"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*(edge of its grid|could not tell)")
    head = (
        "| gap | pulls | `runs` | least regret | of the winners, on average | at worst | seconds |"
    )
    rows = [row(gap, name, runs) for gap in (1, 0.5) for name in AXES for runs in (None, 256)]
    print(text := "\n".join([head, "| --- " * 7 + "|", *rows]))
    marked = re.compile(r"(?s)(?<=<!-- choices -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(f"{text}\n", PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")
