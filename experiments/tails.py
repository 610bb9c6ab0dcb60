"""How well `tail` estimates, where the answer is known. It rewrites the manual's tables and figure.

To run only some parts, name them: `python experiments/tails.py commit speed`.
"""

import inspect
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxbandits as jb

PAGE = Path(__file__).parent.parent / "docs" / "rare.md"
SEEDS, OTHER_SEED, DELTA = range(10), 100, 1e-6
HEAD = "event", "truth", "estimates", "estimate ÷ truth", "within 30%"
HEAD += "largest error in `sem`", "`low` too high", "seconds"
ARMS = [[1, 0], [0, 1], [0.6, 0.8]]


class Recorder(jb.Policy):
    """It plays the arms in turn. Its metric is a function of all its rewards, and of its draw."""

    function: Callable = eqx.field(static=True)
    draws: bool

    def init(self, problem, key):
        return jnp.zeros(100), 0, jax.random.normal(key, (), jnp.float32) if self.draws else 0

    def select(self, state, actions, t, noise):
        return actions.action((t - 1) % actions.dim), state

    def update(self, state, actions, action, feedback):
        rewards, seen, draw = state
        return rewards.at[seen].set(feedback.reward), seen + 1, draw

    def metrics(self, state):
        return {"x": jnp.asarray(self.function(state[0], state[2]), float)}


def timed(call, *arguments, **options):
    began = time.process_time()
    return call(*arguments, **options), time.process_time() - began


def row(name, truth, env, policy, doubt=0.0, **options):
    """`doubt` is the standard error of the truth."""
    calls = [timed(jb.tail, env, policy, seed=seed, **options) for seed in SEEDS]
    given = [x for x, _ in calls if not np.isnan(x.probability)]
    ratios = np.array([x.probability / truth for x in given])
    errors = [abs(x.probability - truth) / np.hypot(x.sem, doubt) for x in given]
    cells = (
        name,
        f"{truth:.2e}" + f" ± {doubt / (truth or 1):.0%}" * bool(doubt) if truth else 0,
        len(given),
        f"{ratios.min():.2f} to {ratios.max():.2f}" if given else "",
        (abs(ratios - 1) <= 0.3).sum() if given else "",
        f"{max(errors):.1f}" if given else "",
        sum(x.low > truth + 3 * doubt for x, _ in calls),
        f"{max(seconds for _, seconds in calls):.0f}",
    )
    print(*cells, sep=" | ", flush=True)
    return cells


def recorded(name, truth, function, above, dim=1):
    env = jb.StochasticLinear(np.eye(dim), np.zeros(dim))
    policy = Recorder(function, draws="own" in inspect.signature(function).parameters)
    return row(name, truth, env, policy, horizon=100, variable="x", above=above)


def commit():
    yield HEAD
    for chance in 1e-3, 1e-6, 1e-9, 1e-12:
        gap = stats.norm.isf(chance) / (100 / 2) ** 0.5
        env, policy = jb.StochasticLinear(np.eye(2), [gap, 0]), jb.ExploreThenCommit(100)
        yield row(f"Δ = {gap:.3f}", chance, env, policy, horizon=300, above=150 * gap)
    wins = np.arange(101)
    first, second = stats.binom(100, 0.69), stats.binom(100, 0.31)
    chance = first.pmf(wins) @ (second.sf(wins) + second.pmf(wins) / 2)  # a tie is tossed for
    env = jb.StochasticLinear(np.eye(2), [0.69, 0.31], noise="bernoulli")
    yield row("Bernoulli, 0.69 and 0.31", chance, env, policy, horizon=300, above=150 * 0.38)


def ellipsoid():
    yield HEAD
    for dim in 2, 5, 10, 20:

        def squared_distance(rewards, _, dim=dim):
            return jnp.square(rewards.reshape(-1, dim).sum(axis=0)).sum() * dim / len(rewards)

        yield recorded(f"{dim} dimensions", 1e-8, squared_distance, stats.chi2.isf(1e-8, dim), dim)


def regret():
    yield HEAD
    env, runs = jb.StochasticLinear(ARMS, [1, 0.3]), 10**7
    for policy, thresholds in (jb.LinUCB(), (40.5, 53.5, 67.5)), (jb.LinTS(), (89.5, 136.5, 138.5)):
        plain = jb.simulate(env, policy, horizon=200, runs=runs, record=1, seed=OTHER_SEED)
        for above in thresholds:
            count = int((plain.regret.values > above + 1e-6).sum())
            name, doubt = f"`{type(policy).__name__}`, above {above}", count**0.5 / runs
            yield row(name, count / runs, env, policy, doubt, horizon=200, above=above)


def hard():
    def z(rewards):
        return rewards.sum() / len(rewards) ** 0.5

    sf = stats.norm.sf
    yield HEAD
    events = {
        "the first 4 are high, or all are low": (
            2 * sf(5.6),
            lambda x, _: (z(x[:4]) > 5.6) | (z(x) < -5.6),
            0.5,
        ),
        "the first draw is above 6": (sf(6), lambda x, _: x[0], 6),
        "the greatest draw is above 6": (100 * sf(6), lambda x, _: x.max(), 6),
        "the same, as a flag": (100 * sf(6), lambda x, _: x.max() > 6, 0.5),
        "the last 5 are high": (sf(5.6), lambda x, _: z(x[-5:]), 5.6),
        "the first 5 are high, or the last 5": (
            2 * sf(5.6),
            lambda x, _: (z(x[:5]) > 5.6) | (z(x[-5:]) > 5.6),
            0.5,
        ),
        "the first draw is above 5.3, or the 51st above 5": (
            sf(5.3) + sf(5),
            lambda x, _: (x[0] > 5.3) | (x[50] > 5),
            0.5,
        ),
        "the sum of squares is high": (1e-7, lambda x, _: x @ x, stats.chi2.isf(1e-7, 100)),
        "the policy's draw is high": (sf(3), lambda _, own: own, 3),
        "it and the noise are high together": (sf(5), lambda x, own: 0.6 * own + 0.8 * z(x), 5),
        "it is high, or else the noise": (
            sf(4.5) + sf(5.6),
            lambda x, own: (own > 4.5) | (z(x) > 5.6),
            0.5,
        ),
        "impossible": (0.0, lambda x, _: jnp.tanh(z(x)), 1.5),
    }
    for name, event in events.items():
        yield recorded(name, *event)


def coverage(multiplier, seed=OTHER_SEED):
    env, policy = jb.StochasticLinear(ARMS, [0.5, 0.4]), jb.OFUL(delta=DELTA, multiplier=multiplier)
    return env, policy, {"horizon": 1000, "seed": seed}


def radius():
    def log_chance(multiplier):
        env, policy, options = coverage(multiplier)
        return np.log(jb.tail(env, policy, variable="distance", above=1, **options).probability)

    def settled(multiplier, seed):
        env, policy, options = coverage(multiplier, seed)
        result = jb.simulate(env, policy, runs=64, trace="distance", **options)
        claim = {"holds": "probability", "delta": DELTA, "variable": "distance"}
        return jb.check_bound(result, lambda t: 1, **claim).settle(max_runs=2**16).status

    tried = [0.8, 0.7]
    shrunk = round(np.interp(np.log(100 * DELTA), [*map(log_chance, tried)], tried), 3)
    yield "`multiplier`", "fails, by `tail`", "in 10⁶ plain runs", "violated", "seconds"
    for multiplier in shrunk, 1.0:
        env, policy, options = coverage(multiplier)
        plain = jb.simulate(env, policy, runs=10**6, record=1, trace="escaped", **options)
        calls = [timed(settled, multiplier, seed) for seed in SEEDS]
        yield (
            multiplier,
            f"{np.exp(log_chance(multiplier)):.2e}",
            int(plain["escaped"].sum()),
            sum(status == "violated" for status, _ in calls),
            f"{max(seconds for _, seconds in calls):.0f}",
        )


def speed():
    many = np.random.default_rng(0).normal(size=(32, 8)) * [0, *[1] * 7]
    many = (many / np.linalg.norm(many, axis=1, keepdims=True) + np.eye(8)[0]) / 2**0.5
    yield "`LinUCB`", "noise", "plain (ns a round)", "`tail`", "its speed"
    for name, arms, theta in (
        ("3 arms in 2 dimensions", ARMS, [0.8, 0.3]),
        ("32 in 8", many, many[0]),
    ):
        for noise in "gaussian", "bernoulli", "bounded":
            pair = jb.StochasticLinear(arms, theta, noise=noise), jb.LinUCB()
            options, runs = {"horizon": 1000}, 2**17
            above = 1.2 * jb.simulate(*pair, runs=4096, record=1, **options).regret.max().item()
            jb.tail(*pair, above=above, budget=10**6, **options)  # which compiles it
            plain = timed(jb.simulate, *pair, runs=runs, record=1, **options)[1] / runs * 1e6
            rare, seconds = timed(jb.tail, *pair, above=above, budget=runs * 1000, **options)
            tilted = seconds / rare._found.next_run * 1e6
            yield name, noise, f"{plain:.0f}", f"{tilted:.0f}", f"{plain / tilted:.0%}"


def figure():
    env, policy, options = coverage(1.0, seed=0)
    bound = jb.Bound("Confidence set", "", "1", "probability", np.ones_like, delta=DELTA)
    ax = jb.tail(env, policy, variable="distance", above=bound, **options).plot()
    ax.figure.savefig(PAGE.with_suffix(".png"), dpi=100)
    return []


PARTS = {x.__name__: x for x in (commit, ellipsoid, regret, hard, radius, speed, figure)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"the parts are {[*PARTS]}, and not {sorted(unknown)}")
    for part in sys.argv[1:] or PARTS:
        if rows := [*PARTS[part]()]:
            rows.insert(1, ["---"] * len(rows[0]))
            print(text := "".join(f"| {' | '.join(map(str, x))} |\n" for x in rows), flush=True)
            marked = re.compile(rf"(?s)(?<=<!-- {part} -->\n).*?(?=<!-- end -->)")
            PAGE.write_text(marked.sub(text, PAGE.read_text(encoding="utf-8"), 1), encoding="utf-8")
