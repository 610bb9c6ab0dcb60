"""Runs that stop, in verdicts, tables and searches, on laws that are known exactly."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.cli import main

ENV, CAP, NEVER = jb.StochasticLinear(np.eye(2), [1, 0]), 1000, 10**9


class Timer(jb.Identifying):
    """It stops at round `usual` and is right, or with some `chance` at round `rare` and is not."""

    usual: int = 100
    chance: float = 0.0
    rare: int = NEVER

    def init(self, problem, key):
        return jax.random.uniform(key) < self.chance

    def draw(self, problem, key):
        return None

    def select(self, is_rare, actions, t, noise):
        return actions.action(0), is_rare

    def update(self, is_rare, actions, action, feedback):
        return is_rare

    def stop(self, is_rare, t):
        return t >= jnp.where(is_rare, self.rare, self.usual)

    def recommend(self, is_rare, actions):
        return actions.action(is_rare)


def played(policy, runs=4096, **options):
    return jb.simulate(ENV, policy, **{"horizon": CAP, "runs": runs, "record": 20} | options)


@pytest.fixture(scope="module")
def results():
    found = {"whole": played(Timer()), "cut": played(Timer(chance=1e-3))}
    assert not found["cut"]["stopped"][:, -1].all()
    return found


MEAN, ALWAYS = {"holds": "expectation"}, {"holds": "always"}
LOWER, WRONG = {"side": "lower"}, {"variable": "wrong"}


def share(delta):
    return {"holds": "probability", "delta": delta}


# The bound, the claim, and its status where all runs stop, and where one in a thousand never does.
CLAIMS = [
    (200, MEAN, "consistent", "inconclusive"),
    (200, MEAN | {"tails": "light"}, "consistent", "inconclusive"),
    (200, MEAN | {"within": (0, CAP)}, "consistent", "inconclusive"),
    (5000, MEAN, "consistent", "inconclusive"),
    (50, MEAN, "violated", "violated"),
    (80, MEAN | LOWER, "consistent", "consistent"),
    (200, MEAN | LOWER, "violated", "inconclusive"),
    (100, MEAN | {"side": "equal"}, "consistent", "inconclusive"),
    (200, ALWAYS, "consistent", "violated"),
    (5000, ALWAYS, "consistent", "inconclusive"),
    (80, ALWAYS | LOWER, "consistent", "consistent"),
    (5000, share(0.05), "consistent", "consistent"),
    (0, ALWAYS | WRONG, "consistent", "inconclusive"),
    (0, share(0.05) | WRONG, "consistent", "consistent"),
    (0.05, MEAN | WRONG, "consistent", "inconclusive"),
]


@pytest.mark.parametrize(("bound", "claim", "whole", "cut"), CLAIMS)
def test_a_run_that_is_cut_short_decides_only_what_it_can(results, bound, claim, whole, cut):
    for name, status in ("whole", whole), ("cut", cut):
        verdict = jb.check_bound(results[name], lambda t: bound, **{"variable": "samples"} | claim)
        assert verdict.status == status
        assert status != "inconclusive" or "raise the horizon" in verdict.evidence


def test_rounds_cannot_hide_the_runs_that_go_on(results):
    for variable, bound in ("samples", 600), ("wrong", 0):
        claim = {"variable": variable, "rounds": [500]} | ALWAYS
        verdict = jb.check_bound(results["cut"], lambda t, x=bound: x, **claim)
        assert verdict.status == "inapplicable" and "horizon alone" in verdict.evidence


def test_a_cut_leaves_no_upper_limit_but_a_bound_on_the_regret_is_still_tested(results):
    for variable in "wrong", "regret":
        assert np.isfinite(results["whole"].summary(variable)["high"].item())
        assert np.isinf(results["cut"].summary(variable)["high"].item())
    assert jb.check_bound(results["cut"], lambda t: t / 2, **MEAN).status == "consistent"


def test_where_no_run_stops_nothing_is_confirmed_and_settle_plays_no_more():
    result = played(Timer(NEVER), runs=256)
    for bound, claim in (5000, share(0.05)), (5000, ALWAYS | LOWER), (0, share(0.05) | WRONG):
        verdict = jb.check_bound(result, lambda t, x=bound: x, **{"variable": "samples"} | claim)
        assert (verdict.settle().status, verdict.settle().runs) == ("inconclusive", 256)
    verdict = jb.check_bound(result, lambda t: 10, variable="samples", **MEAN)
    assert verdict.status == "violated" and verdict.constant[1] == verdict.interval[1] == np.inf


@pytest.mark.slow
def test_settle_meets_the_run_that_never_stops_and_budgets_by_the_rounds_played():
    few = played(Timer(chance=1e-3), runs=16, horizon=10**6, keep="statistics")
    verdict = jb.check_bound(few, lambda t: 300, variable="samples", **MEAN).settle()
    assert verdict.status == "violated"  # even up to the horizon, the mean is 1,100
    few = played(Timer(chance=1e-3, rare=100), runs=16, horizon=2 * 10**9)
    verdict = jb.check_bound(few, lambda t: 0, **WRONG, **share(2e-4)).settle()
    assert verdict.status == "violated"


@pytest.mark.wide
def test_no_table_or_tuning_prefers_what_the_horizon_flatters():
    timers = jb.grid(lambda kind: [Timer(10, 0.02), Timer(400), Timer(800)][kind], kind=[0, 1, 2])
    result = played(timers, runs=512)
    table = result.table("samples")
    assert table["best"].tolist() == [False, True, False]
    assert np.isinf(table["high"]).tolist() == [True, False, False]
    assert result.table("wrong")["best"].tolist() == [False, True, True]
    assert result.best(variable="samples")["kind"].item() == 1
    assert np.isfinite(result.summary("samples", round=500)["high"]).all()
    assert (result.differences(0, over="kind", variable="samples")["low"] == -np.inf).all()
    with pytest.warns(UserWarning, match="had not stopped"):
        tuned = jb.tune(ENV, {"it": timers}, horizon=CAP, variable="samples", runs=512)
    assert (
        tuned.table()["chosen"].tolist() == tuned.table()["best"].tolist() == [False, True, False]
    )
    with pytest.warns(UserWarning, match="no candidate always stopped|edge"):
        tuned = jb.tune(ENV, {"it": timers}, horizon=300, variable="samples", runs=512)
    assert not tuned.table()["best"].any()


class Costly(Timer):
    """It loses 1 in each round, unless it is never going to stop."""

    def select(self, is_rare, actions, t, noise):
        return actions.action(jnp.where(self.usual < NEVER, 1, 0)), is_rare


COSTLY = jb.grid(Costly, usual=[10, NEVER, 400, 2 * CAP])


@pytest.fixture(scope="module")
def costly():
    return played(COSTLY, runs=256)


@pytest.mark.wide
def test_neither_the_regret_nor_stopped_makes_a_cut_policy_best(costly):
    assert costly.table()["mean"].tolist() == [10, 0, 400, CAP]
    assert costly.table()["best"].tolist() == [True, False, False, False]
    assert costly.table("stopped")["best"].tolist() == [True, False, True, False]
    assert costly.best()["usual"].item() == costly.best(variable="stopped")["usual"].item() == 10


@pytest.mark.wide
def test_a_note_counts_each_run_once(costly):
    cut = costly.sel(usual=[NEVER, 2 * CAP])
    assert "cut 256 runs" in cut.differences(over="usual", variable="samples")["note"].item()
    assert "cut 128 runs" in cut.best(variable="samples")["note"].item()


@pytest.mark.wide
def test_figures_mark_the_runs_that_were_cut_short(costly):
    for ax in costly.plot("samples"), costly.plot_distribution("samples"):
        marked = [x.get_text().endswith("(256 cut short)") for x in ax.get_legend().get_texts()]
        assert marked == [False, True, False, True]
    arrows = costly.plot_against("usual", "samples").texts
    assert sorted(x.xy for x in arrows) == [(2 * CAP, CAP), (NEVER, CAP)]
    cells = jb.grid(
        lambda usual, rare: Timer(usual, 0.5, rare), usual=[9, NEVER], rare=[5, 7, NEVER]
    )
    arrows = played(cells, runs=64).plot_heatmap("rare", "usual", "samples").texts
    assert sorted(x.xy for x in arrows) == [(0, 1), (1, 1), (2, 0), (2, 1)]
    plt.close("all")


@pytest.mark.wide
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tune_goes_by_samples_and_is_flattered_on_nothing():
    def tuned(policies=COSTLY, **options):
        found = jb.tune(ENV, {"it": policies}, horizon=CAP, runs=64, **options)
        return found.record["variable"], found["it"].usual

    assert tuned() == ("samples", 10)
    assert tuned(variable="regret") == ("regret", 10)
    assert tuned(jb.grid(Costly, usual=[10, NEVER]), maximise=True) == ("samples", NEVER)
    with pytest.raises(ValueError, match="maximise=True"):
        tuned(variable="stopped")


@pytest.mark.slow
def test_an_order_is_not_confirmed_by_runs_that_level_off_at_the_horizon():
    result = played(jb.grid(Timer, usual=[500, 5000, 50_000]), runs=512)
    assert (
        jb.check_order(result, lambda usual: usual**0.5, variable="samples").status
        == "inconclusive"
    )


class Ruin(Timer):
    """It adds up 2 reward - 1, until that is `usual` from 0: a gambler's ruin."""

    def init(self, problem, key):
        return 0

    def update(self, lead, actions, action, feedback):
        return lead + 2 * feedback.reward - 1

    def stop(self, lead, t):
        return jnp.abs(lead) >= self.usual

    def recommend(self, lead, actions):
        return actions.action(lead < 0)


@pytest.mark.parametrize(
    ("noise", "noise_std", "exact"),
    [
        # Siegmund's correction for the overshoot is right to a part in a thousand here.
        pytest.param("gaussian", 0.5, np.exp(-0.8 * 20.583), marks=pytest.mark.wide),
        pytest.param("bernoulli", 1.0, 1 / (1 + (7 / 3) ** 20), marks=pytest.mark.slow),
    ],
)
def test_tail_weighs_a_run_where_it_stops(noise, noise_std, exact):
    env = jb.StochasticLinear(np.eye(2), [0.7, 0], noise_std, noise=noise)
    rare = jb.tail(env, Ruin(20), horizon=10**6, variable="wrong", above=0)
    assert rare.low < exact and abs(rare.probability - exact) < 4 * rare.sem < exact / 3
    assert rare.replay(until=1000).state(1000) <= -20


@pytest.mark.slow
def test_tail_withholds_what_the_cut_makes_too_low():
    env = jb.StochasticLinear(np.eye(2), [0.55, 0], noise="bernoulli")
    exact = 1 / (1 + (55 / 45) ** 10)

    def tail(horizon, **event):
        return jb.tail(env, Ruin(10), horizon=horizon, budget=8000 * horizon, **event)

    cut, whole = (tail(x, variable="wrong", above=0) for x in (40, 2000))
    assert np.isnan(cut.probability) and 0 < cut.low < exact and "Raise the horizon" in cut.note
    assert abs(whole.probability - exact) < 4 * whole.sem < exact / 3
    assert "Raise the horizon" in tail(40, variable="samples", above=50).note
    assert 0.5 < tail(40, variable="samples", above=30).probability < 1
    with pytest.raises(ValueError, match="rounds must include the horizon"):
        tail(40, variable="samples", above=lambda t: 30, rounds=[20])


@pytest.mark.slow
def test_a_search_for_a_lower_bounds_break_is_not_drawn_to_runs_that_are_cut_short():
    def family(mean):
        return jb.StochasticLinear(np.eye(2), jnp.array([mean, 0]))

    # It takes about 10 / (mean - 1/2) rounds, so the bound is false only for a large mean.
    claim = {"bound": lambda t, mean: max(6, 0.2 / (mean - 0.5)), "side": "lower"}
    claim["budget"] = 10**6
    over = {"mean": jb.Range(0.501, 4)}
    found = jb.worst_case(family, Ruin(20), over=over, horizon=20, variable="samples", **claim)
    assert found.verdict.status == "violated" and found.parameters["mean"] > 2


class Peeking(jb.TrackAndStop):
    def threshold(self, gram, t):
        return jax.scipy.special.ndtri(self.delta) ** 2 / 2


@pytest.mark.slow
def test_at_a_small_delta_settle_refutes_a_rule_that_peeks_and_not_the_proven_one():
    env = jb.StochasticLinear(np.eye(2), [0.05, 0])
    for kind, status in (Peeking, "violated"), (jb.TrackAndStop, "inconclusive"):
        result = jb.simulate(env, kind(1e-6), horizon=300, runs=256)
        assert not result["wrong"].any()
        verdict = jb.check_bound(result, lambda t: 0, **WRONG, **share(1e-6))
        assert verdict.status == "inconclusive"
        verdict = verdict.settle(max_runs=30_000)
        assert verdict.status == status
        assert status != "violated" or verdict.replay().data["wrong"][-1] == 1


STUDY = """
horizon = 100000
runs = 64
settle = true
[environment]
type = "StochasticLinear"
actions = [[1, 0], [0, 1]]
theta = [1, 0]
[policies.gap]
type = "LinGapE"
delta = { sweep = [0.05, 0.1] }
"""


@pytest.mark.slow
def test_a_study_file_ranks_by_samples_and_its_result_opens(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    result = jb.load(tmp_path / "out" / "result.nc")
    table = jb.read_table(tmp_path / "out" / "table.csv")
    np.testing.assert_allclose(table["mean"], result.table("samples")["mean"], rtol=1e-3)
    assert (tmp_path / "out" / "verdicts.csv").read_text().count("consistent") == 4
    assert [x.variable for x in result.check()] == ["samples", "wrong"] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_study_tunes_by_samples_and_prints_the_runs_that_were_cut_short(tmp_path, capsys):
    study = STUDY.replace("100000", "300").replace("settle = true", "[tuning]\nruns = 64")
    study += '[policies.slow]\ntype = "LinGapE"\nmultiplier = 50\n'
    (tmp_path / "study.toml").write_text(study)
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    assert jb.load(tmp_path / "out" / "result.nc").settings["tuning"]["variable"] == "samples"
    printed = capsys.readouterr().out
    ends = {line.split()[0]: line.split()[-1] for line in printed.splitlines() if " 300 " in line}
    assert (ends["gap"], ends["slow"]) == ("0", "64") and "raise the horizon" in printed
