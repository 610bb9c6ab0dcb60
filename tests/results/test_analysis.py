import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import PRINT_PEAK, linux_only, small_env

import jaxbandits as jb
from jaxbandits.results import streaming

NAMES = ["<b>x</b>", "=1+1", "$a_b$"]


def simulate(**options):
    policies = {name: jb.grid(jb.LinUCB, reg=[0.1, 1], multiplier=[0.1, 1]) for name in NAMES[:1]}
    policies |= {NAMES[1]: jb.LinUCB(5), NAMES[2]: jb.LinUCB(50)}
    return jb.simulate(small_env(), policies, **{"horizon": 200, "runs": 60, "record": 9} | options)


def test_differences_are_paired():
    result = simulate(horizon=[100, 200])
    row = result.differences(NAMES[1], tails="light").loc[NAMES[0], NAMES[1], 0.1, 1, 100]
    first, second, _ = result.regret.sel(reg=0.1, multiplier=1, horizon=100, round=100).values
    interval = scipy.stats.ttest_rel(first, second).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(interval)
    assert row["lower"] == (first < second).mean()
    with pytest.raises(ValueError, match="nearest is '=1\\+1'"):
        result.differences("1+1")


def test_the_best_cell_is_not_scored_on_the_runs_that_chose_it():
    result = simulate()
    result.regret.loc[{"policy": NAMES[0], "reg": 1, "multiplier": 1, "run": slice(0, None, 2)}] = 0
    [best] = result.best().to_dict("records")
    assert (best["policy"], best["reg"], best["multiplier"], best["runs"]) == (NAMES[0], 1, 1, 30)
    assert best["mean"] == pytest.approx(result.regret[0, 1, 1, 1::2, -1].mean())
    assert list(result.best(["reg", "multiplier"]).index) == NAMES


def test_statistics_match_those_of_the_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "QUANTILE_RUNS", 1500)
    full = simulate(horizon=[100, 200], runs=2500)
    simulate(horizon=[100, 200], runs=2500, keep="statistics").save(tmp_path / "light.nc")
    light = jb.load(tmp_path / "light.nc")
    assert light.regret.sizes["round"] == 2 and light.summary().equals(full.summary())
    regret = full.regret.values
    expected = {
        "mean": regret.mean(axis=-2),
        "variance": regret.var(axis=-2, ddof=1),
        "max": regret.max(axis=-2),
        "q90": np.quantile(regret[..., :1500, :], 0.9, axis=-2),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(light["regret_curves"].sel(statistic=name), values, rtol=1e-12)
    np.testing.assert_allclose(light.summary(round=22)["sem"], full.summary(round=22)["sem"])
    np.testing.assert_allclose(light.plot().lines[0].get_ydata(), full.plot().lines[0].get_ydata())


@pytest.mark.slow
@linux_only
def test_a_million_runs_fit_in_two_gigabytes():
    script = f"""
import jaxbandits as jb
env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.25])
jb.simulate(env, jb.LinUCB(), horizon=400, runs=10**6, keep="statistics").summary()
{PRINT_PEAK}
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 2e9


def test_figures_show_the_numbers_of_the_result():
    result = simulate()
    ends = result.regret.isel(round=-1)
    line = result.plot_against("reg").lines[1]
    np.testing.assert_allclose(line.get_ydata(), ends[0, :, 1].mean("run"))
    image = result.plot_heatmap("reg", "multiplier", at={"policy": NAMES[0]}).images[0]
    np.testing.assert_allclose(image.get_array(), ends[0].mean("run").T)
    steps = result.plot_distribution().lines[0]
    np.testing.assert_array_equal(steps.get_xdata()[1:], np.sort(ends[0, 0, 0]))
    with pytest.raises(ValueError, match="choose a value of 'policy'"):
        result.plot_heatmap("reg", "multiplier")


def test_latex_is_laid_out_whole_and_escaped_once(tmp_path):
    path = tmp_path / "table.tex"
    jb.write_table(pd.DataFrame({"a_b": ["[1]", "*|\\"], "n": [1000, 2], "x": [0.5, None]}), path)
    assert path.read_text().splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_b & n & x \\",
        r"\midrule",
        r"{[}1{]} & 1,000 & 0.5 \\",
        r"{*}\textbar{}\textbackslash{} & 2 &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    with pd.option_context("styler.render.max_elements", 10):
        jb.write_table(pd.DataFrame({"n": range(50)}), path)
    assert path.read_text().count(r"\\") == 51


def test_names_stay_text(tmp_path):
    result = simulate()
    result.report(tmp_path / "report.html", title="<i>")
    for page in (
        (tmp_path / "report.html").read_text(),
        result._repr_html_(),
        result.check()._repr_html_(),
    ):
        assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>" not in page and "<i>" not in page
    for suffix in "csv", "tex":
        jb.write_table(result.differences(), tmp_path / f"table.{suffix}")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert rows[0]["minus"] == "'=1+1" and min(float(row["mean"]) for row in rows) < 0
    latex = (tmp_path / "table.tex").read_text()
    assert r"\$a\_b\$" in latex and r"\textless{}b\textgreater{}" in latex
    texts = result.plot().get_legend().get_texts() + result.plot_against("policy").get_xticklabels()
    shown = [text for text in texts if text.get_text() == NAMES[2]]
    assert len(shown) == 2 and not any(text.get_parse_math() for text in shown)
