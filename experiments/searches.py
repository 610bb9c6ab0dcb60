"""How well `worst_case` searches, where the answer is known. It rewrites the manual's tables.

Name parts, such as `python experiments/searches.py exact`, to redo only those.
"""

import re
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.special

import jaxbandits as jb

PAGE = Path(__file__).parent.parent / "docs" / "searching.md"
SEEDS, SEARCHES = range(10), 50
TABLES = {"over": {"costs": jb.Range(0, 1, (32, 2))}, "horizon": 32}


def two_arms(theta):
    return jb.StochasticLinear(np.eye(2), theta)


def two_experts(costs):
    return jb.Adversarial(jb.Simplex(2), costs)


def regret_of_committing(theta):
    gap = abs(theta[0] - theta[1])
    return 20 * gap + 960 * gap * scipy.special.ndtr(-gap * 10**0.5)


def regret_of_weights(weights_of):
    """`weights_of` maps the totals before each round to the mean of the action then."""

    def regret(costs):
        before = costs.cumsum(axis=0) - costs
        return (weights_of(before) * costs).sum() - costs.sum(axis=0).min()

    return regret


def leaders(totals):
    is_leader = np.isclose(totals, totals.min(axis=1, keepdims=True), 0, 1e-12)
    return is_leader / is_leader.sum(axis=1, keepdims=True)


# The search, the exact value of an instance, and the largest value in the family.
EXACT = {
    "`ExploreThenCommit(20)`, θ in [-1, 1]², 1,000 rounds": (
        (two_arms, jb.ExploreThenCommit(20)),
        {"over": {"theta": jb.Range(-1, 1, (2,))}, "horizon": 1000},
        regret_of_committing,
        max(regret_of_committing([gap, 0]) for gap in np.linspace(0, 2, 20_001)),
    ),
    "`ExponentiatedGradient(0.5)`, any 32 by 2 costs in [0, 1]": (
        (two_experts, jb.ExponentiatedGradient(0.5)),
        TABLES,
        regret_of_weights(lambda totals: scipy.special.softmax(-0.5 * totals, axis=1)),
        3.116,  # by dynamic programming over the difference of the two totals
    ),
    "`FTL()`, the same tables": ((two_experts, jb.FTL()), TABLES, regret_of_weights(leaders), 16),
}


def timed(*arguments, **options):
    began = time.perf_counter()
    found = jb.worst_case(*arguments, **options)
    return found, time.perf_counter() - began


def exact():
    rows = [["search", "exact", "least of 10 seeds", "median", "longest (s)"], ["---"] * 5]
    for name, (arguments, options, value_of, largest) in EXACT.items():
        searches = [timed(*arguments, **options, seed=seed) for seed in SEEDS]
        shares = [value_of(**found.parameters) / largest for found, _ in searches]
        print(name, np.round(shares, 3), flush=True)
        percentages = (f"{x:.1%}" for x in (min(shares), np.median(shares)))
        rows.append([name, f"{largest:.4g}", *percentages, f"{max(x for _, x in searches):.0f}"])
    return table(rows)


def system(B, omega, theta):
    """The policy is told one spectral radius for the whole search, so that is fixed, at 0."""
    A = np.zeros((2, 2))
    noise = {"noise_std": 0.01, "state_noise_std": 0.01}
    return jb.DynamicalLinear(np.eye(2), A=A, B=B, omega=omega, theta=theta, **noise)


def broad():
    leader, seconds = timed(two_experts, jb.FTL(), **TABLES, bound=lambda t: 2 * t**0.5)
    outcome = f"{leader.verdict.status}, with tightness {leader.verdict.tightness:.2f}"
    rows = [["search", "outcome", "longest (s)"], ["---"] * 3]
    rows.append(["`FTL()` against 2√t, on those tables", outcome, f"{seconds:.0f}"])

    matrix, vector = jb.Range(-1, 1, (2, 2)), jb.Range(-1, 1, (2,))
    options = {"over": {"B": matrix, "omega": vector, "theta": vector}}
    options |= {"horizon": 20_000, "variable": (steady := "steady_state_regret")}
    options |= {"bound": lambda t, max_gap: 0.75 * max_gap * t, "rounds": [20_000]}

    def exponent(found, extra_hold):
        """Far past the search's horizon, within which a slow learner also loses nearly all."""
        policy = jb.DynLinUCB(extra_hold=extra_hold)
        result = jb.simulate(found.env, policy, horizon=[10**6, 10**7], runs=8, record=1)
        return jb.fit_exponent(result, variable=steady)["exponent"].item()

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of that very fault
        searches = [
            timed(system, jb.DynLinUCB(extra_hold=0), **options, seed=seed) for seed in SEEDS
        ]
        linear = [x for x, _ in searches if exponent(x, 0) > 0.99 and exponent(x, 1) < 0.5]
    print(linear[0])
    name = "DynLin-UCB, as printed, against 3/4 of the worst action's loss in 20,000 rounds"
    outcome = (
        f"on {len(linear)} of {len(SEEDS)} seeds, a system whose regret is still linear "
        f"from 10⁶ to 10⁷ rounds, and with `extra_hold=1` grows more slowly than √T"
    )
    return table([*rows, [name, outcome, f"{max(x for _, x in searches):.0f}"]])


def level():
    """Uniform play on two arms loses half the gap in each round, on average."""
    options = {"over": {"theta": jb.Range(-1, 1, (2,))}, "horizon": 100, "budget": 10**6}
    options["bound"] = lambda t, max_gap: max_gap * t / 2
    rows = [["`level`", "searches", "violated", "consistent", "inconclusive"], ["---"] * 5]
    for chance in 0.01, 0.2:
        statuses = Counter(
            jb.worst_case(two_arms, jb.Uniform(), **options, level=chance, seed=seed).verdict.status
            for seed in range(SEARCHES)
        )
        rows.append([str(chance), str(SEARCHES), *(str(statuses[x]) for x in rows[0][2:])])
    return table(rows)


def table(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["exact", "broad", "level"]:
        print(text := globals()[part](), flush=True)
        marked = re.compile(rf"(?s)(?<=<!-- {part} -->\n).*?(?=<!-- end -->)")
        PAGE.write_text(
            marked.sub(f"{text}\n", PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8"
        )
