import warnings

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from compiled import wide
from helpers import Always, assert_mean, small_env

import jaxbandits as jb
from jaxbandits.cli import main

TWO_ARMS = jb.StochasticLinear(np.eye(2), [1, 0])
pytestmark = pytest.mark.filterwarnings("ignore:.*(edge of its grid|could not tell)")


def commit(m):
    return jb.ExploreThenCommit(m)


def exact(m, horizon=200):
    return m + (horizon - 2 * m) * scipy.special.ndtr(-np.sqrt(m / 2))


@pytest.mark.parametrize("seeds", [2, wide(12)])
def test_by_default_rare_failures_do_not_fool_it(seeds):
    policies, regrets = jb.grid(commit, m=jb.Range(1, 40)), []
    for seed in range(seeds):
        best = jb.tune(TWO_ARMS, policies, horizon=1000, seed=seed)
        table = best.table().reset_index()
        regrets.append(exact(best["ExploreThenCommit"].repeats, 1000))
        assert table["m"].is_unique and table["runs"].min() <= 128
        assert table.query("chosen")["runs"].item() == table["runs"].max() >= 50 * 1000 / 20
        assert (table["runs"][table["best"]] == table["runs"].max()).all()
        assert table["best"][exact(table["m"], 1000).argmin()]
    assert np.mean(regrets) < 1.1 * exact(np.arange(1, 41), 1000).min()


def test_a_perfect_looking_leader_drops_no_rival_and_the_doubt_is_said():
    policies, fooled = jb.grid(commit, m=[16, 32, 9000]), 0
    for seed in range(5):
        with pytest.warns(UserWarning, match=r"128 runs could not tell the winner \(m=..\) apart"):
            table = jb.tune(TWO_ARMS, policies, horizon=20_000, runs=128, seed=seed).table()
        assert table["runs"].tolist() == [128, 128, 64]
        assert table["best"].tolist() == [True, True, False]
        fooled += table["mean"].iloc[0] == 16  # its true mean is 63, and that of the next is 33
    assert fooled


def test_a_sole_survivor_gets_the_full_runs_and_a_checkpoint_takes_more(tmp_path, played):
    def tuned(runs, **more):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*could not tell")
            return jb.tune(
                TWO_ARMS, jb.grid(commit, m=[10, 100]), horizon=200, runs=runs, **more
            ).table()

    assert tuned(300, checkpoint=tmp_path)["runs"].tolist() == [300, 64]
    played.clear()
    more = tuned(700, checkpoint=tmp_path)
    assert sum(played) == 400 * 200 and more.equals(tuned(700))


@pytest.mark.parametrize("tails", ["any", "light"])
def test_it_maximises_a_reward_or_a_probe_if_asked(tails):
    policies, how = (
        jb.grid(lambda k: Always(k), k=[1, 0]),
        {"horizon": 10, "maximise": True, "tails": tails},
    )
    table = jb.tune(TWO_ARMS, policies, variable="reward", **how).table()
    assert table["chosen"].tolist() == table["best"].tolist() == [False, True]
    assert abs(table["mean"].iloc[1] - 10) < 4 * table["sem"].iloc[1]
    how |= {
        "variable": "paid",
        "probes": {"paid": jb.Probe(lambda step: step.action.vector[0], "sum")},
        "runs": 99,
    }
    assert jb.tune(TWO_ARMS, policies, within=(0, 10), **how).table()["runs"].tolist() == [64, 99]
    if tails == "any":
        with pytest.warns(UserWarning, match="could not tell.*within="):
            assert jb.tune(TWO_ARMS, policies, **how)["Always"].arm == 0


class Coin(Always):
    """Each `arm` is the same policy, with random numbers of its own."""

    def select(self, state, actions, t, noise):
        heads = jax.random.bernoulli(jax.random.fold_in(noise, self.arm))
        return actions.action(heads.astype(int)), state


@pytest.mark.wide
def test_the_winner_among_equals_is_flattered_by_tuning_and_not_afterwards():
    policies, seen, later = {"coin": jb.grid(lambda k: Coin(k), k=range(50))}, [], []
    for seed in range(12):
        best = jb.tune(TWO_ARMS, policies, horizon=20, runs=16, seed=seed)
        seen += best.table().query("chosen")["mean"].tolist()
        later += [jb.simulate(TWO_ARMS, best, horizon=20, runs=16, seed=seed).regret[..., -1]]
    assert_mean(later, 10)
    assert scipy.stats.ttest_1samp(seen, 10, alternative="less").pvalue < 1e-4


def test_ranges_of_whole_numbers_and_of_fractions_beside_other_axes_and_environments():
    def mix(share, copy):
        return jb.Constant(np.array([1, 0]) + min(abs(np.log(share / 0.37)), 1) * np.array([-1, 1]))

    policies = {
        "commit": jb.grid(commit, m=jb.Range(1, 90, log=True)),
        "mix": jb.grid(mix, share=jb.Range(0.01, 10, log=True), copy=["a", "b"]),
        "fixed": (fixed := jb.Uniform()),
    }
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", ".*could not tell")
        best = jb.tune({"one": TWO_ARMS, "same": TWO_ARMS}, policies, horizon=200, runs=1024)
    chosen = best.table().query("chosen").reset_index().set_index("policy")
    assert exact(chosen["m"]["commit"]) < 1.1 * exact(np.arange(1, 91)).min()
    assert abs(np.log(chosen["share"]["mix"] / 0.37)) < np.log(1000) / 8 / 10 + 0.01
    assert best["fixed"] is fixed and best.table()["runs"].max() <= 1024
    assert (
        abs(chosen["mean"]["commit"] - exact(chosen["m"]["commit"])) < 4 * chosen["sem"]["commit"]
    )


def test_a_range_of_fractions_beside_one_of_whole_numbers_stays_inside_its_ends():
    def policy(a, m):
        assert 0.1 <= a <= 0.9
        return commit(m)

    policies = {"p": jb.grid(policy, a=jb.Range(0.1, 0.9), m=jb.Range(11, 50))}
    best = jb.tune(TWO_ARMS, policies, horizon=200, runs=16)
    assert (best | {"other": jb.Uniform()}).table().equals(best.table()) and best["p"].repeats < 20


def test_a_family_is_tuned_on_instances_of_its_own_and_an_edge_is_named():
    policies = {"arm": jb.grid(lambda k: Always(k), k=[1, 2])}
    with pytest.warns(UserWarning, match="arm won at the edge of its grid: k=. is the") as caught:
        table = jb.tune(jb.random_instance, policies, horizon=1, runs=4).table()
    swept = jb.simulate(jb.random_instance, policies, horizon=1, runs=4).summary()
    assert (
        sum("edge" in str(x.message) for x in caught) == 1
        and not np.isclose(table["mean"], swept["mean"]).any()
    )


def test_advice_is_given_once_for_all_heats_and_a_nan_names_its_candidate():
    class Advised(Always):
        def review(self, problem, state):
            yield jb.Condition(self.arm > 0, "arm should be positive", self.arm, fatal=False)

    with pytest.warns(UserWarning, match="k=0: arm should be positive, got 0") as caught:
        jb.tune(small_env(), {"a": jb.grid(lambda k: Advised(k), k=[1, 0, 5])}, horizon=5)
    assert [x.filename for x in caught if "positive" in str(x.message)] == [__file__]
    with pytest.raises(FloatingPointError, match="k=99: in round 1"):
        jb.tune(small_env(), {"a": jb.grid(lambda k: Advised(k), k=[1, 99])}, horizon=5)


@pytest.mark.wide
def test_a_study_tunes_first_and_resumes_through_it(tmp_path, played):
    (study := tmp_path / "s.toml").write_text(
        "horizon = 100\nruns = 8\n[tuning]\nruns = 32\n"
        '[environment]\ntype = "StochasticLinear"\nactions = [[1, 0], [0, 1]]\ntheta = [1, 0]\n'
        '[policies.a]\ntype = "LinUCB"\nreg = { sweep = [1, 1000] }\n'
        '[policies.b]\ntype = "LinUCB"\nreg = { sweep = { type = "Range", low = 2, high = 50 } }\n'
    )
    command = ["run", str(study), "--out", str(tmp_path)]
    assert main([*command, "--dry-run"]) == main(command) == 0
    first, tried = jb.load(tmp_path / "result.nc"), pd.read_csv(tmp_path / "tuning.csv")
    assert [case.tuned["reg"] for case in first.cases] == tried.query("chosen")["reg"].tolist()
    first.report(tmp_path / "again.html")
    assert "<h2>Tuning</h2>" in (tmp_path / "again.html").read_text(encoding="utf-8")
    played.clear()
    assert main(command) == 0 and not played
    assert jb.load(tmp_path / "result.nc").data.identical(first.data)


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: jb.tune(TWO_ARMS, [jb.LinUCB()], horizon=9), "must be a grid, or a dict"),
        (lambda: jb.tune(TWO_ARMS, {"a": Always()}, horizon=9, variable="pulls"), "is a vector"),
        (lambda: jb.tune(TWO_ARMS, {"a": Always()}, horizon=9, variable="reward"), "maximise=True"),
        (lambda: jb.tune(TWO_ARMS, {"a": jb.LinUCB}, horizon=9), "with its parentheses"),
        (lambda: jb.tune(TWO_ARMS, {"a": jb.FTL()}, horizon=9), "needs full feedback"),
        (lambda: jb.tune(TWO_ARMS, {"a": Always()}, horizon=9, variable="x"), "variable must be"),
        (lambda: jb.grid(jb.LinUCB, reg=jb.Range(1, 2, (2,))), "one number"),
        (
            lambda: jb.simulate(small_env(), jb.grid(commit, m=jb.Range(1, 9)), horizon=9, runs=1),
            "is for tune",
        ),
    ],
)
def test_bad_requests(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
