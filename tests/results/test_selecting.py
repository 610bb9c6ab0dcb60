"""Sweeps in which policies have different axes and values, across all that a result can do."""

import matplotlib.colors
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.stats
import xarray as xr
from helpers import small_env

import jaxbandits as jb

POLICIES = {
    "a": jb.grid(jb.LinUCB, reg=[0.1, 1, 30]),
    "b": jb.grid(jb.LinUCB, reg=[1, 5], multiplier=[0.2]),
    "c": jb.LinUCB(1),
}
ENVS = {"quiet": small_env(noise_std=0.1), "loud": small_env()}


@pytest.fixture(scope="module", params=["runs", pytest.param("statistics", marks=pytest.mark.wide)])
def result(request):
    return jb.simulate(ENVS, POLICIES, horizon=[60, 200], runs=40, record=20, keep=request.param)


def test_tables_have_a_row_for_each_configuration_played(result):
    table = result.table(tails="light")
    assert len(table) == 24 == result._repr_html_().count("<tr>")
    rows = table.reset_index().query("environment == 'loud' and horizon == 200")
    assert rows["reg"].fillna(0).tolist() == [0.1, 1, 30, 1, 5, 0]
    ends = result.regret.sel(environment="loud", horizon=200, round=200, multiplier=0.2)
    values = [ends.sel(policy=x.policy, reg=x.reg if x.reg > 0 else 1) for x in rows.itertuples()]
    np.testing.assert_allclose(rows["mean"], np.mean(values, axis=1))
    lowest = values[rows["mean"].argmin()]
    for row, best in zip(values, rows["best"], strict=True):
        differs = (row != lowest).any()
        p = scipy.stats.ttest_rel(row, lowest, alternative="greater").pvalue if differs else 1
        assert best == (p > 0.05 / 30)
    assert 0 < table["best"].sum() < 24
    winners = result.best(["reg", "multiplier"]).reset_index()
    assert winners["reg"].isna().tolist() == (winners["policy"] == "c").tolist()
    assert winners["multiplier"].notna().tolist() == (winners["policy"] == "b").tolist()
    assert len(result.best("reg")) == 12 and len(jb.fit_exponent(result, "reg")) == 12


def test_contests_and_differences_are_among_those_played(result, tmp_path):
    part = result.sel(environment="loud", horizon=200)
    assert part.best(["policy", "multiplier"]).index.tolist() == [0.1, 1, 5, 30]
    against_b = part.differences("b").reset_index().query("policy == 'a'")
    assert against_b["lower"].notna().tolist() == (against_b["reg"] == 1).tolist()
    jb.write_table(table := part.table(), tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text().count("textbf") == table["best"].sum()


@pytest.mark.parametrize(
    "labels, cells",
    [
        ({"policy": "a", "horizon": 60}, 6),
        ({"policy": ["c", "b"], "environment": "loud"}, 6),
        ({"reg": 1, "horizon": [200]}, 6),
        ({"policy": "c", "environment": "quiet", "horizon": 60}, 1),
    ],
)
def test_a_selection_is_a_whole_result(result, labels, cells, tmp_path):
    result.sel(**labels).save(tmp_path / "part.nc")
    part = jb.load(tmp_path / "part.nc")
    assert len(part.cases) == len(part.table()) == len(part.check()) == cells
    whole = {case.name: x for case, x in zip(result.cases, result.table()["mean"], strict=True)}
    assert part.table()["mean"].tolist() == [whole[case.name] for case in part.cases]
    case = part.cases[-1]
    run = part.replay(3, original=(ENVS, POLICIES), **case.labels)
    assert run.mismatch is None and run.data.sizes["round"] == case.horizon
    assert not part.summary()["mean"].isna().any()
    if result.settings["keep"] == "runs" and cells == 1:
        part.report(tmp_path / "report.html")
        expected = result.regret.sel(labels).sel(round=slice(60))[0, 0]
        xr.testing.assert_equal(
            part.regret.reset_coords(drop=True), expected.reset_coords(drop=True)
        )


def test_bad_selections(result):
    for labels, cause in [
        ({"polcy": "a"}, "nearest is 'policy'"),
        ({"reg": 2}, "reg 2 is not known"),
        ({"policy": "a", "reg": 5}, "no cell was played"),
        ({"run": 0}, "result.data.sel"),
    ]:
        with pytest.raises(ValueError, match=cause):
            result.sel(**labels)


def curves_of(ax):
    return {line.get_label(): line for line in ax.lines if line.get_linestyle() == "-"}


def test_a_policy_keeps_its_look_and_settings_get_panels(result):
    def look(line):
        return round(matplotlib.colors.rgb_to_hsv(line.get_color())[0], 6), line.get_marker()

    axes = result.plot().figure.axes
    assert [ax.get_title() for ax in axes[:2]] == ["quiet, horizon=60", "loud, horizon=60"]
    drawn = [*map(curves_of, axes), curves_of(result.sel(policy=["c", "b"]).plot_distribution())]
    drawn += [curves_of(result.plot_against("horizon")), curves_of(result.plot_tightness())]
    found = {(name[0], look(line)) for curves in drawn for name, line in curves.items()}
    assert len(found) == 3 == len({hue for _, (hue, _) in found}) == len({m for _, (_, m) in found})
    assert len({line.get_color() for line in drawn[0].values()}) == 6


def test_a_far_bound_is_named_and_sets_no_scale_and_no_legend_covers_data(result):
    part = result.sel(environment="loud", horizon=200)
    with plt.rc_context({"axes.prop_cycle": plt.cycler(color="rgb"), "lines.linewidth": 3}):
        axes = part.plot(), part.plot(ax=plt.subplots()[1])
        height = axes[1].get_position().height
        assert part.plot(ax=axes[1]).get_position().height == pytest.approx(height)
    for ax in axes:
        ax.figure.canvas.draw()
        box, texts = ax.get_legend().get_window_extent(), ax.get_legend().get_texts()
        assert box.y0 >= 0 and box.y1 < ax.xaxis.label.get_window_extent().y0
        assert ax.get_ylim()[1] < 2 * part.table()["mean"].max() and ax.get_yscale() == "linear"
        row = part.summary().loc["c"].iloc[0]
        times = float(f"{row['bound'] / row['mean']:.2g}")
        assert f"c: Theorem 12 (w.h.p., vacuous): {times:g}× higher" in [
            x.get_text() for x in texts
        ]
        line = curves_of(ax)["c"]
        assert (line.get_color(), line.get_linewidth()) == ((0, 0, 1), 3)
    assert "two standard errors" in axes[0].get_legend().get_title().get_text()
    assert "middle 90%" in part.plot(band="runs").get_legend().get_title().get_text()
    worst = part.regret.sel(policy="c", round=200).max() / row["bound"]
    assert curves_of(part.plot_tightness())["c: Theorem 12"].get_ydata()[-1] == pytest.approx(worst)
