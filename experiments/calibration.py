"""How often verdicts are wrong, and how often they are settled. It rewrites the manual's tables.

A law is a large pool of runs that is drawn from with replacement, so its mean is known exactly.
The draws go through the package's own tests and its own `settle`.
"""

import contextlib
import functools
import itertools
import multiprocessing
import re
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxbandits as jb
from jaxbandits.verdicts.judge import BoundTest
from jaxbandits.verdicts.limits import mean_limits
from jaxbandits.verdicts.orders import Growth, OrderTest
from jaxbandits.verdicts.rivals import Finals, Standings
from jaxbandits.verdicts.samples import NewRuns, Sample, Significance
from jaxbandits.verdicts.scales import Variable
from jaxbandits.verdicts.settling import settle

PAGE = Path(__file__).parent.parent / "docs" / "verdicts.md"
ROUNDS, POOL = np.array([16, 64, 256]), 200_000
REPEATS = {2: 1000, 30: 1000, 128: 1000, 1000: 1000, "settle": 100}
SIGNIFICANCE, SLACK, COVERAGE = Significance(level=0.01, margin=0.1), 0.05, 0.95
JUST_PAST = 1.001 * (1 + SIGNIFICANCE.margin)
X, MOST_RUNS, BATCH = Variable("x"), 2**26, 2**16
KINDS = "mean", "share", "order", "interval", "best"
RARE = {"5% lose all": 0.05, "0.5% lose all": 0.005, "0.05% lose all": 0.0005}
MIRRORED = {name.replace("lose", "win"): name for name in RARE}
LIGHT = {
    "Gaussian": lambda rng, shape: rng.normal(1, 0.5, shape),
    "exponential": lambda rng, shape: rng.exponential(1, shape),
    "mirrored exponential": lambda rng, shape: 2 - rng.exponential(1, shape),
}
LAWS = *LIGHT, "RandomSigns", *RARE, *MIRRORED


class Law(NamedTuple):
    """The pool and the range have a column for each round. A run above `ceiling` fails."""

    pool: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ceiling: np.ndarray


def with_rare_losses(share, top):
    """Runs of mean 1 and light tails, of which exactly that share lose `top` instead."""
    pool = np.random.default_rng(0).gamma(10, 0.1, (POOL, len(ROUNDS))).clip(0, top)
    pool[: round(share * POOL)] = top
    return Law(*(x * ROUNDS**0.5 for x in (pool, 0, top, top / 2)))


@functools.cache
def law_of(name):
    if name in RARE:
        return with_rare_losses(RARE[name], top=1 / RARE[name])
    if name in MIRRORED:
        law = law_of(MIRRORED[name])
        return law._replace(pool=law.high - law.pool)
    if name in LIGHT:
        pool = LIGHT[name](np.random.default_rng(0), (POOL, len(ROUNDS))) * ROUNDS**0.5
        ends = -4 * ROUNDS, 4 * ROUNDS
    else:
        env = jb.Adversarial(jb.Hypercube(1), jb.RandomSigns())
        pool = jb.simulate(env, jb.FTL(), horizon=256, runs=POOL, record=ROUNDS).regret.values
        ends = -ROUNDS, 2 * ROUNDS
    return Law(pool.clip(*ends), *ends, np.quantile(pool, 0.92, axis=0))


class Draws:
    """In place of a result and the engine: runs of a law, and more of them on demand."""

    data = None

    def __init__(self, law, runs, rng, horizon=ROUNDS[-1]):
        ranges = {X.name: np.array([ROUNDS, law.low, law.high])}
        self.case = jb.Case({}, horizon, {"type": "Law"}, {"type": "Law"}, {}, {}, {}, {}, ranges)
        self._pool, self._rng = law.pool, rng
        self.values = self.drawn(runs)

    def sample(self, variable, rounds):
        is_wanted = np.isin(ROUNDS, ROUNDS if rounds is None else rounds)
        return Sample(ROUNDS[is_wanted], self.values[:, is_wanted])

    def player(self, cases, rounds):
        return contextlib.nullcontext(self)

    def share(self, case):
        return 0

    def play(self, wanted, expected):
        for case, runs in wanted:
            for first in runs[::BATCH]:
                numbers = range(first, min(first + BATCH, runs.stop))
                yield NewRuns(case, case, numbers, ROUNDS, {X.name: self.drawn(len(numbers))})

    def drawn(self, runs):
        return self._pool.take(self._rng.integers(len(self._pool), size=runs), axis=0)


def bound_test(draws, limit, delta=None, rounds=None):
    def formula(t):
        return np.interp(t, ROUNDS, limit)

    bound = jb.Bound("", "", "", "probability" if delta else "expectation", formula, delta=delta)
    return BoundTest(draws, X, lambda case: bound, bound, SIGNIFICANCE, True).begun(rounds)


def order_test(law, runs, rng, order):
    """Each size has runs of its own. None where `check_order` would refuse a mean below 0."""
    sources = [Draws(law, runs, rng, horizon) for horizon in ROUNDS]
    finals = [Finals.of(x, X) for x in sources]
    if min(x.values.mean() for x in finals) <= 0:
        return None
    return OrderTest(
        Growth.of(ROUNDS, finals, ""), order, "upper", SLACK, SIGNIFICANCE, sources, X, "", ""
    )


def left_out(draws, rival_mean):
    """Which of the runs, and of a rival that always gives its mean, `table` would not call best."""
    finals = Finals.of(draws, X)
    steady = np.full(len(finals.values), rival_mean)
    rivals = [finals, finals._replace(values=steady, tested=steady)]
    return Standings(rivals, (1 - COVERAGE) / 2).is_behind()


def first_told_apart(law, rng, rival_mean):
    """The same, on twice the runs until one is left out, and how many that took."""
    draws = Draws(law, 128, rng)
    while not (behind := left_out(draws, rival_mean)).any():
        draws.values = np.vstack([draws.values, draws.drawn(len(draws.values))])
    return behind, len(draws.values)


def outcomes(name, runs, repeats):
    """For each kind, a row for each experiment, and in it a triple for a true and a false claim.

    A triple is whether the answer was wrong, whether it was settled, and the runs that it took.
    """
    law, rng, found = law_of(name), np.random.default_rng(1), defaultdict(list)
    mean, failing = law.pool.mean(axis=0), (law.pool > law.ceiling).any(axis=1).mean()
    first = 128 if runs == "settle" else runs

    def ended(test):
        return settle([test], MOST_RUNS)[0][0] if test and runs == "settle" else test

    def judged(test, wrong):
        status = test.status() if test else "inconclusive"
        return status == wrong, status != "inconclusive", test.runs if test else first

    for _ in range(repeats):
        draws, steeper = Draws(law, first, rng), SLACK + 1.001 * SIGNIFICANCE.margin
        pairs = {
            "mean": [bound_test(draws, mean / x) for x in (1, JUST_PAST)],
            "share": [bound_test(draws, law.ceiling, failing / x) for x in (1, JUST_PAST)],
            "order": [order_test(law, first, rng, mean / ROUNDS**x) for x in (SLACK, steeper)],
        }
        pairs = {kind: [*map(ended, pair)] for kind, pair in pairs.items()}
        for kind, (true, false) in pairs.items():
            found[kind].append([judged(true, "violated"), judged(false, "consistent")])
        tally = pairs["mean"][0].found
        low, high = (x[-1] for x in mean_limits(tally.values, tally.scale, (1 - COVERAGE) / 2))
        is_narrow = high - low <= 2 * SIGNIFICANCE.margin * mean[-1]
        found["interval"].append([(not low <= mean[-1] <= high, is_narrow, tally.runs)])
        if runs == "settle":
            behind, count = first_told_apart(law, rng, mean[-1] / 1.25)
            found["best"].append([(behind[1], behind[0], count)])
        else:
            tied, behind = left_out(draws, mean[-1]), left_out(draws, mean[-1] / 1.25)
            found["best"].append([(tied.any() or behind[1], behind[0], runs)])
    return {kind: np.array(found[kind], float) for kind in KINDS}


def rows_of(name):
    """The law's rows in the table of errors, and its row in that of the runs that `settle` took."""
    rows = []
    for runs, repeats in REPEATS.items():
        row, found = (
            [name, runs if runs == "settle" else f"{runs:,}"],
            outcomes(name, runs, repeats),
        )
        for x in found.values():
            wrong, settled, _ = 100 * x.mean(axis=0).T
            row.append(
                f"{', '.join(f'{y:.1f}' for y in wrong)} ({', '.join(f'{y:.0f}' for y in settled)})"
            )
        rows.append(row)
    counts = [np.median(found[kind][..., 2], axis=0) for kind in KINDS if kind != "interval"]
    print(*rows, counts, sep="\n", flush=True)
    return rows, [name, *(" / ".join(map(rounded, x)) for x in counts)]


def runs_to_settle(law, factor, repeats=100):
    """What nine in ten calls need, from 2 runs, for that multiple of the mean at one round."""
    rng, limit = np.random.default_rng(2), factor * law.pool.mean(axis=0)
    tests = (bound_test(Draws(law, 2, rng), limit, rounds=ROUNDS[-1:]) for _ in range(repeats))
    return int(
        np.quantile([settle([x], MOST_RUNS)[0][0].runs for x in tests], 0.9, method="higher")
    )


def prices():
    laws = {
        f"light tails, range {x:,} times the mean": with_rare_losses(0, x) for x in (10, 100, 1000)
    }
    laws["0.5% lose all, range 100 times the mean"] = law_of("0.5% lose all")
    head = (
        "law",
        "to confirm a tight bound",
        "to confirm 3 times the mean",
        "to refute the mean / 1.5",
    )
    rows = [
        [name, *(f"{runs_to_settle(law, x):,}" for x in (1, 3, 1 / 1.5))]
        for name, law in laws.items()
    ]
    return [head, *rows]


def rounded(runs):
    return f"{float(f'{runs:.2g}'):,.0f}"


def write(mark, rows):
    head, *body = rows
    text = "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])
    marked = re.compile(rf"(?s)(?<=<!-- {mark} -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(f"{text}\n", PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")


if __name__ == "__main__":
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        errors, counts = zip(*pool.map(rows_of, LAWS), strict=True)
    write("calibration", [("law", "runs", *KINDS), *itertools.chain(*errors)])
    write("settling", [("law", "mean", "share", "order", "best"), *counts])
    write("prices", prices())
