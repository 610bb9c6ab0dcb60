"""How often verdicts are wrong, and how often they are settled. It rewrites the manual's table."""

import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.stats

import jaxbandits as jb
from jaxbandits.verdicts.judge import judge
from jaxbandits.verdicts.means import judge_order
from jaxbandits.verdicts.scales import Scale
from jaxbandits.verdicts.verdict import Sample, Significance

PAGE = Path(__file__).parent.parent / "docs" / "verdicts.md"
ROUNDS = np.array([16, 64, 256])
RUNS, REPEATS = (2, 5, 30, 1000), 1000
SIGNIFICANCE, SLACK = Significance(level=0.01, margin=0.1), 0.05
TESTS = "mean", "probability", "order"
# Each has mean 1. The regret is that times sqrt(t), drawn anew at each round.
LAWS = {
    "Gaussian": lambda rng, shape: rng.normal(1, 0.5, shape),
    "exponential": lambda rng, shape: rng.exponential(1, shape),
    "mirrored exponential": lambda rng, shape: 2 - rng.exponential(1, shape),
}
REGRETS = *LAWS, "RandomSigns"


def regrets(name, count):
    """A row for each of that many runs, their true mean, and the range that they must lie in."""
    if name in LAWS:
        draws = LAWS[name](np.random.default_rng(0), (count, len(ROUNDS)))
        return draws * ROUNDS**0.5, ROUNDS**0.5, Scale(-4 * ROUNDS, 4 * ROUNDS)
    env = jb.Adversarial(jb.Hypercube(1), jb.RandomSigns())
    result = jb.simulate(env, jb.FTL(), horizon=256, runs=count, record=ROUNDS)
    mean = ROUNDS * scipy.stats.binom.pmf(ROUNDS / 2, ROUNDS, 0.5)  # of a random walk's distance
    return result.regret.values, mean, Scale(-2 * ROUNDS, 2 * ROUNDS)


def statuses(name, runs, repeats):
    """For each kind of test, the counts of its statuses on a true bound, and on a false one."""
    values, mean, scale = regrets(name, max(runs * repeats, 10**5))
    ceiling = np.quantile(values, 0.92, axis=0)
    failing = (values > ceiling).any(axis=1).mean()  # about 0.2
    steeper = ROUNDS ** (SLACK + SIGNIFICANCE.margin)

    def status(test, values, is_true):
        sample = Sample(ROUNDS, values)
        if test == "mean":
            limit = mean if is_true else 0.75 * mean
            return judge(sample, limit, "expectation", "upper", SIGNIFICANCE, scale).status
        if test == "probability":
            delta = failing if is_true else failing - SIGNIFICANCE.margin
            return judge(sample, ceiling, test, "upper", SIGNIFICANCE, scale, delta).status
        if (values.mean(axis=0) <= 0).any():  # `check_order` refuses these
            return "inconclusive"
        order = mean / ROUNDS**SLACK if is_true else mean / steeper
        return judge_order(values, ROUNDS, order, "upper", SIGNIFICANCE, scale, SLACK).status

    samples = values[: runs * repeats].reshape(repeats, runs, -1)
    return {
        test: [Counter(status(test, x, is_true) for x in samples) for is_true in (True, False)]
        for test in TESTS
    }


def table():
    head = "regret", "runs", *(f"{test}: {x}" for test in TESTS for x in ("wrong", "settled"))
    rows = [head, ["---"] * len(head)]
    for name, runs in itertools.product(REGRETS, RUNS):
        row = [name, f"{runs:,}"]
        for true, false in statuses(name, runs, REPEATS).values():
            settled = (REPEATS - counts["inconclusive"] for counts in (true, false))
            row.append(
                f"{100 * true['violated'] / REPEATS:.1f}, {100 * false['consistent'] / REPEATS:.1f}"
            )
            row.append(", ".join(f"{100 * count / REPEATS:.0f}" for count in settled))
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(text := table())
    marked = re.compile(r"(?s)(?<=<!-- calibration -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(f"{text}\n", PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")
