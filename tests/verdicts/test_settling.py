"""`settle`, and what rare runs do to verdicts and tables, on the engine's own runs."""

import functools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from compiled import wide, wide_but
from helpers import Always

import jaxbandits as jb
from jaxbandits.verdicts.judge import BoundTest

E2 = jb.StochasticLinear(np.eye(2), [1, 0])
NEAR_TIE = jb.StochasticLinear(np.eye(3), [1, 0.999, 0])
MEAN = {"holds": "expectation"}


def commit(m):
    return jb.ExploreThenCommit(m)


@functools.cache
def near_tie(seed):
    """Its mean is 19.6, and 0.6% of its runs lose everything."""
    return jb.simulate(NEAR_TIE, commit(7), horizon=2000, runs=128, seed=seed, record=1)


def unlucky_seeds():
    return [seed for seed in range(20) if near_tie(seed).regret.max() < 100]


@pytest.mark.parametrize(
    ("limit", "how", "right"),
    [
        (13, MEAN, "violated"),
        (17.6, MEAN | {"side": "lower"}, "consistent"),
        (100, {"holds": "probability", "delta": 1e-4}, "violated"),
        (100, {"holds": "probability", "delta": lambda horizon: 20 / horizon}, "consistent"),
    ],
)
def test_runs_that_missed_the_rare_loss_decide_nothing_until_they_are_settled(limit, how, right):
    seeds = unlucky_seeds()
    assert len(seeds) > 5
    verdicts = [jb.check_bound(near_tie(seed), lambda t: limit, **how) for seed in seeds]
    assert {verdict.status for verdict in verdicts} == {"inconclusive"}
    assert "Call .settle(), which takes about" in repr(verdicts[0])
    assert [verdict.settle().status for verdict in verdicts[:3]] == [right] * 3


def test_a_table_keeps_the_true_best_and_its_intervals_hold_the_exact_means():
    policies, exact = jb.grid(commit, m=[16, 32]), [62.7, 32.6]
    results = [
        jb.simulate(E2, policies, horizon=20_000, runs=128, seed=x, record=1) for x in range(8)
    ]
    tables = [result.table() for result in results]
    assert sum(x["mean"][16] == 16 for x in tables) > 2  # which is the trap
    for result, table in zip(results, tables, strict=True):
        assert table["best"][32] and ((table["low"] < exact) & (exact < table["high"])).all()
        assert table["runs_needed"].min() > 128
        assert (
            result.differences(over="m")["low"].item()
            < exact[0] - exact[1]
            < result.differences(over="m")["high"].item()
        )
        assert result.best()["high"].item() > max(exact)
    light = next(x for x in results if x.regret.max() == 32).table(tails="light")
    assert light["best"].tolist() == [True, False] and "tails='light'" in light["note"][16]


def gaps(key):
    return jb.StochasticLinear(np.eye(2), jax.random.uniform(key, (2,)), theta_bound=2)


def mistakes(step):
    return step.action.vector[1]


PROBED = {"probes": {"x": jb.Probe(mistakes, "sum", within=(0, lambda t: t))}}
SYSTEM = {"A": [[0.1]], "B": [[0.1, 0]], "omega": [1], "theta": [0, 1]}
DYNAMICAL = jb.DynamicalLinear(np.eye(2), **SYSTEM, noise_std=1, state_noise_std=0.1)
# Each changes the arguments of `simulate`. Uniform play loses half the gap a round.
FEATURES = {
    "plain": {},
    "statistics": {"keep": "statistics"},
    "family": {"env": gaps},
    "probe": PROBED,
    "family statistics": {"env": gaps, "keep": "statistics"},
    "family probe": {"env": gaps} | PROBED,
    "float32": {"dtype": "float32"},
    "xla": {"backend": "xla"},
    "delay": {"env": E2.replace(delay=3)},
    "sweeps": {"policy": {"a": jb.Uniform(), "b": jb.Uniform()}, "horizon": [40, 60]},
    "dynamical": {"env": DYNAMICAL},
    "jumps": {"env": DYNAMICAL, "policy": jb.DynLinUCB(extra_hold=1, multiplier=50)},
}


@pytest.mark.parametrize("feature", wide_but(["plain", "statistics", "family", "probe"], FEATURES))
@pytest.mark.parametrize(
    "how", [MEAN, {"holds": "probability", "delta": 0.2}], ids=["mean", "share"]
)
def test_a_settled_verdict_is_that_of_a_simulation_of_as_many_runs(feature, how, tmp_path):
    arguments = {"env": E2, "policy": jb.Uniform(), "horizon": 60, "record": 3} | FEATURES[feature]
    variable = "x" if "probes" in arguments else "regret"

    def bound(t, max_gap):
        return (0.55 * t + 2) * (max_gap if variable == "regret" else 1)

    def verdict(result):
        return jb.check_bound(result, bound, variable=variable, level=1e-9, **how)

    few = jb.simulate(**arguments, runs=3)
    few.save(tmp_path / "few.nc")
    settled = verdict(few).settle(max_runs=9000)
    assert verdict(few).status == "inconclusive" and 3 < settled.runs <= 9000
    whole = verdict(jb.simulate(**arguments | {"keep": "runs"}, runs=settled.runs))
    [same] = [x for x in whole.cells if x.cell == settled.cell]
    assert (settled.status, settled.run) == (
        same.status,
        same.run,
    ) and same.status != "inconclusive"
    assert settled.measured == pytest.approx(same.measured)
    assert settled.interval == pytest.approx(
        same.interval, rel=0.02 if "statistics" in feature else 1e-6
    )

    loaded = verdict(jb.load(tmp_path / "few.nc"))
    assert "original=(env, policy)" in repr(loaded) or loaded.runs_needed is None
    with pytest.raises(ValueError, match="holds no code"):
        loaded.settle()
    original = arguments["env"], arguments["policy"]
    with ThreadPoolExecutor(2) as executor:
        again = loaded.settle(
            max_runs=9000, original=original, probes=arguments.get("probes"), executor=executor
        )
    assert again.evidence == settled.evidence


def test_under_light_tails_later_looks_share_the_level():
    def verdict(runs, level):
        result = jb.simulate(E2, jb.Uniform(), horizon=60, runs=runs, record=1)
        return jb.check_bound(result, lambda t: 28, tails="light", level=level, **MEAN)

    settled = verdict(2, 0.01).settle()
    assert settled.runs > 2 and settled.evidence == verdict(settled.runs, 0.01 / 100).evidence


def test_an_order_is_settled_and_is_of_the_axis_that_its_parameter_names():
    def arms(dim):
        return jb.StochasticLinear(np.eye(2), [dim / 16, 0])

    result = jb.simulate(
        jb.grid(arms, dim=[1, 4, 16]), Always(1), horizon=[10, 40], runs=2, record=1
    )
    by_dim = jb.check_order(result, lambda dim: dim**0.5)
    assert (by_dim.status, by_dim.rounds.tolist()) == ("inconclusive", [1, 4, 16])
    assert "exponent of dim" in by_dim.evidence and by_dim.settle().status == "violated"
    assert jb.check_order(result, lambda dim: dim).settle().status == "consistent"
    assert jb.check_order(result, lambda T: T).rounds.tolist() == [10, 40]
    with pytest.raises(ValueError, match="axis 'horizon', but over is 'dim'"):
        jb.check_order(result, lambda horizon: horizon, over="dim")


def test_an_order_is_settled_beside_a_baseline_that_lacks_the_axis():
    policies = {"swept": jb.grid(commit, m=[20, 40, 80]), "fixed": commit(30)}
    verdict = jb.check_order(jb.simulate(E2, policies, horizon=200, runs=4, record=1), lambda m: m)
    assert [x.status for x in verdict.cells.settle(max_runs=5000)] == ["consistent"] * 2


def test_only_open_cells_are_played_and_one_violation_ends_a_conjecture(played):
    result = jb.simulate(E2, jb.grid(commit, m=[1, 16, 400]), horizon=1000, runs=16, record=1)
    limits = {1: 100, 16: 17, 400: 999}
    verdict = jb.check_bound(result, lambda t, m: limits[m], level=1e-6, **MEAN)
    assert [cell.status for cell in verdict.cells] == ["inconclusive", "inconclusive", "consistent"]
    settled = verdict.settle()
    assert [cell.status for cell in settled.cells] == ["violated", "inconclusive", "consistent"]
    assert settled.cells[2].runs == 16
    assert verdict.cells.settle()[1].status != "inconclusive"
    [among_others] = jb.Verdicts([verdict]).settle()
    assert (among_others.status, len(among_others.cells)) == ("violated", 3)
    played.clear()
    assert settled.settle() is settled and not played
    capped = verdict.cells[1].settle(max_runs=100)
    assert (capped.status, capped.runs) == ("inconclusive", 100)
    assert capped.settle(max_runs=150).runs == 150


def test_the_default_budget_ends_a_test_that_needs_more_and_the_verdict_says_what_to_call(
    monkeypatch,
):
    monkeypatch.setattr("jaxbandits.engine.further._BUDGET", 1e-3)  # up to a million rounds
    result = jb.simulate(E2, Always(0), horizon=500, runs=4, record=1)
    verdict = jb.check_bound(result, lambda t: 1, holds="probability", delta=1e-3).settle()
    assert verdict.status == "inconclusive" and 500 < verdict.runs <= 1005
    assert "Call .settle(max_runs=10_000)" in repr(verdict)
    assert verdict.settle(max_runs=10_000).status == "consistent"


def test_a_run_that_settle_found_is_replayed():
    verdict = jb.check_bound(
        near_tie(unlucky_seeds()[0]), lambda t: 100, holds="probability", delta=1e-4
    )
    settled = verdict.settle()
    run = settled.replay()
    assert run.run == settled.run >= 128 and run.data["regret"][-1] > 1900 and not run.mismatch


def test_breaks_that_statistics_could_not_count_are_counted_on_every_run_of_the_result():
    def one_gap(key):
        return jb.StochasticLinear(np.eye(2), [jax.random.uniform(key), 0], theta_bound=1)

    how = {"horizon": 10, "runs": 300, "record": 2}
    gaps = jb.simulate(one_gap, Always(1), **how).cases[0].truth["max_gap"]
    brief = jb.simulate(one_gap, Always(1), **how, keep="statistics")
    late = np.sort(gaps[100:])[len(gaps) // 3]  # one run alone breaks its bound, and early on

    def bound(t, max_gap, odd=late):
        return max_gap * np.where((max_gap == odd) & (t == 5), 4, t)

    verdict = jb.check_bound(brief, bound, holds="always")
    assert verdict.status == "inconclusive"
    assert (verdict.settle().status, gaps[verdict.settle().run]) == ("violated", late)


def test_ctrl_c_returns_the_verdict_so_far(monkeypatch):
    plus = BoundTest.plus

    def interrupted(test, new):
        if test.runs > 1000:
            raise KeyboardInterrupt
        return plus(test, new)

    monkeypatch.setattr(BoundTest, "plus", interrupted)
    verdict = jb.check_bound(near_tie(0), lambda t: 19.6, **MEAN).settle()
    assert verdict.status == "inconclusive" and 1000 < verdict.runs < 3000


def test_memory_does_not_grow_with_the_runs():
    result = jb.simulate(E2, jb.Uniform(), horizon=20, runs=4)
    verdict = jb.check_bound(result, lambda t: t / 2, margin=0, level=1e-9, **MEAN)
    peaks = []
    for runs in 20_000, 20_000, 200_000:
        tracemalloc.start()
        assert verdict.settle(max_runs=runs).runs == runs
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1] < 200_000 * 20 * 8


def test_changed_code_is_not_mixed_with_the_results_runs():
    arm = [0]

    class Reads(Always):
        def select(self, state, actions, t, noise):
            return actions.action(jnp.asarray(arm[0])), state

    verdict = jb.check_bound(jb.simulate(E2, Reads(), horizon=50, runs=8), lambda t: 1, **MEAN)
    arm[0] = 1
    with pytest.raises(ValueError, match="8 of 8 saved runs now go otherwise"):
        verdict.settle()


def test_a_bound_with_a_value_for_each_played_run_cannot_be_extended():
    result = jb.simulate(gaps, jb.Uniform(), horizon=60, runs=16, record=3)
    own = result.cases[0].truth["max_gap"]
    verdict = jb.check_bound(result, jb.Bound("Mine", "", "", "expectation", lambda t: own * t / 2))
    with pytest.raises(ValueError, match="a value for each of the result's runs"):
        verdict.settle()


@pytest.mark.parametrize("side", ["upper", "lower"])
@pytest.mark.parametrize("env", [E2, wide(gaps)])
def test_the_constant_holds_the_true_one_and_agrees_with_the_verdicts(env, side):
    result = jb.simulate(env, jb.Uniform(), horizon=60, runs=4000, record=3)

    def verdict(c, **how):
        return jb.check_bound(result, lambda t, max_gap: c * max_gap * t, side=side, **MEAN | how)

    low, high = verdict(1 / 8).constant
    assert 3.8 < low < 4 < high < 4.2
    # In a family the interval is a little wider than need be, as it rests on the runs' extremes.
    inside = (1.001 * low, 0.999 * high) if env is E2 else (4, 4)
    statuses = [verdict(x / 8, margin=0).status for x in (0.999 * low, *inside, 1.001 * high)]
    expected = ["violated", "inconclusive", "inconclusive", "consistent"]
    assert statuses[:: 1 if side == "upper" else -1] == expected
    low, high = verdict(1 / 8, holds="probability", delta=0.1, rounds=[60]).constant
    assert (
        3
        < low
        <= 8 * scipy.stats.binom.ppf(0.9 if side == "upper" else 0.1, 60, 0.5) / 60
        <= high
        < 5
    )
    ratios = result.regret / result["round"] / np.reshape(result.cases[0].truth["max_gap"], (-1, 1))
    seen = (8 * ratios.max().item(), np.inf) if side == "upper" else (0, 8 * ratios.min().item())
    assert verdict(1 / 8, holds="always").constant == pytest.approx(seen)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: jb.check_bound(x, np.sqrt, level=0.95, **MEAN),
        lambda x: jb.check_order(x, np.sqrt, level=0.95),
        lambda x: x.check(level=0.95),
        lambda x: jb.worst_case(
            gaps, jb.Uniform(), over={"x": jb.Range(0, 1)}, horizon=9, level=0.95
        ),
        lambda x: jb.fit_exponent(x, level=0.05),
        lambda x: x.summary(level=0.05),
        lambda x: x.table(level=0.05),
        lambda x: x.best(level=0.05),
        lambda x: x.differences(level=0.05),
        lambda x: x.plot(level=0.05),
        lambda x: x.plot_against("horizon", level=0.05),
        lambda x: jb.fit(np.eye(2), [0, 1], level=0.05),
    ],
)
def test_a_level_of_the_wrong_kind_is_refused(call):
    result = jb.simulate(E2, {"a": Always(0), "b": Always(1)}, horizon=[5, 9], runs=4)
    with pytest.raises(ValueError, match=r"(error.*mean 0\.05|coverage.*mean 0\.95)\?"):
        call(result)
