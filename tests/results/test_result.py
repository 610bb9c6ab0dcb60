import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.stats
from helpers import ARMS, EpsilonGreedy, small_env

import jaxbandits as jb


@pytest.fixture(scope="module")
def result():
    policies = {"ucb": jb.grid(jb.LinUCB, reg=[0.1, 1]), "_$a_b$ é": EpsilonGreedy()}
    trace = "action", "arm", "reward"
    return jb.simulate(small_env(), policies, horizon=[50, 80], runs=30, seed=9, trace=trace)


def test_summary_agrees_with_scipy(result):
    table = result.summary(level=0.9, quantiles=[0.25], tails="light")
    assert table.index.names == ["policy", "reg", "horizon"] and len(table) == 8
    values = result.regret.sel(policy="ucb", reg=1, horizon=50, round=50).values
    interval = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.9)
    expected = 50, 30, values.mean(), scipy.stats.sem(values), *interval, np.quantile(values, 0.25)
    columns = ["round", "runs", "mean", "sem", "low", "high", "q25"]
    np.testing.assert_allclose(table[columns].sort_index().loc["ucb", 1, 50], expected)


def test_summary_at_a_round_leaves_out_shorter_horizons(result):
    assert set(result.summary(round=60).index.get_level_values("horizon")) == {80}


def test_one_run_of_one_round_has_a_mean_and_a_mark_but_no_error():
    single = jb.simulate(small_env(), jb.LinUCB(), horizon=1, runs=1)
    row = single.summary().loc["LinUCB"]
    assert row["mean"] == single.regret.item() and np.isnan(row["sem"])
    assert single.plot().lines[0].get_marker() == "o"


def test_plot_draws_each_case_once_with_its_band_and_bound(result):
    ax = result.plot(ax=plt.subplots()[1], log=True)
    ax.figure.canvas.draw()
    curves = [line for line in ax.lines if line.get_linestyle() == "-"]
    bounds = [line for line in ax.lines if line.get_linestyle() == "--"]
    assert (len(curves), len(ax.collections), len(bounds)) == (6, 6, 4)
    first = result.regret.sel(policy="ucb", reg=0.1, horizon=50, round=slice(50))
    np.testing.assert_allclose(curves[0].get_ydata(), first.mean("run"))
    assert bounds[0].get_ydata()[-1] == result.summary()["bound"].iloc[0]
    names = {text.get_text(): text for text in ax.get_legend().get_texts()}
    assert not names["_$a_b$ é, horizon=50"].get_parse_math()


def test_plot_of_a_large_sweep_thins_its_legend():
    swept = jb.simulate(small_env(), jb.grid(jb.LinUCB, reg=range(1, 41)), horizon=9, runs=2)
    ax = swept.plot(band="mean", bound=False, log=False)
    assert len(ax.lines) == 40 and len(ax.get_legend().get_texts()) == 4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda r: r["rewards"], "holds"),
        (lambda r: r.summary("action"), "one number a round"),
        (lambda r: r.summary(round=81), "nearest that was is 80"),
        (lambda r: r.summary(level=95), "level"),
        (lambda r: r.summary(quantiles=[50]), "quantiles"),
        (lambda r: r.plot(band="std"), "band"),
    ],
)
def test_bad_requests(result, mistake, message):
    with pytest.raises((KeyError, ValueError), match=message):
        mistake(result)


def test_a_file_holds_the_whole_result_and_all_that_repeats_it(result, tmp_path):
    result.save(tmp_path / "study.nc")
    loaded = jb.load(tmp_path / "study.nc")
    assert loaded.data.identical(result.data)
    assert loaded.summary().equals(result.summary())
    assert loaded.settings == result.settings
    assert loaded.settings["versions"]["jax"] == jax.__version__
    np.testing.assert_equal(list(map(vars, loaded.cases)), list(map(vars, result.cases)))

    case, settings = loaded.cases[0], loaded.settings
    arguments = case.environment["arguments"]
    actions = jb.FiniteSet(**arguments["actions"]["arguments"])
    env = getattr(jb, case.environment["type"])(**arguments | {"actions": actions})
    policy = getattr(jb, case.policy["type"])(**case.policy["arguments"])
    again = jb.simulate(env, policy, horizon=50, runs=settings["runs"], seed=settings["seed"])
    np.testing.assert_array_equal(again.regret, loaded.regret.sel(case.labels)[:, :50])

    loaded.save(tmp_path / "study.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["study.nc"]
    assert jb.load(tmp_path / "study.nc").data.identical(result.data)


def test_instances_by_run_survive_a_file(tmp_path):
    def instance(key, flip):
        theta = jax.random.normal(key, (3,)) * (-1 if flip else 1)
        return jb.StochasticLinear(ARMS, theta, theta_bound=5)

    result = jb.simulate(jb.grid(instance, flip=[False, True]), jb.LinUCB(), horizon=9, runs=4)
    result.save(tmp_path / "r.nc")
    loaded = jb.load(tmp_path / "r.nc")
    assert loaded.summary().equals(result.summary())
    assert loaded.cases[1].environment["drawn_by"]["arguments"] == {"flip": True}


def test_a_failed_save_keeps_the_old_file(result, tmp_path, monkeypatch):
    def run_out_of_disk(path, content):
        path.write_text("half")
        raise OSError("no space left")

    result.save(tmp_path / "r.nc")
    monkeypatch.setattr(type(tmp_path), "write_bytes", run_out_of_disk)
    with pytest.raises(OSError, match="no space"):
        result.save(tmp_path / "r.nc")
    assert jb.load(tmp_path / "r.nc").data.identical(result.data)
    assert len(list(tmp_path.iterdir())) == 1


def test_files_that_cannot_be_read_say_why(result, tmp_path):
    path = tmp_path / "r.nc"
    with pytest.raises(FileNotFoundError, match="no file"):
        jb.load(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        result.save(tmp_path / "missing" / "r.nc")
    result.save(path)
    for content in path.read_bytes()[:2000], b"round,regret\n", b"":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a jaxbandits result, or is damaged"):
            jb.load(path)
    for attrs, message in ({}, "but not a jaxbandits"), ({"jaxbandits_format": 99}, "upgrade"):
        result.data.assign_attrs(attrs).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ValueError, match=message):
            jb.load(path)
