"""Logs as people keep them: in another order, by region, and with a total."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxbandits as jb
from jaxbandits.fitting.logs import align

WEEKS = pd.date_range("2023-01-02", periods=60, freq="7D", name="week")
MONTHS = pd.date_range("2020-01-01", periods=60, freq="MS", name="month")
QUARTERS = pd.period_range("2010Q1", periods=60, freq="Q")
HOURS = pd.date_range("2023-01-02", periods=60, freq="h")


def logs(seed, baseline=5.0, state=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(60, 2)), WEEKS, ["search", "video"])
    afterglow = lfilter([0, 0.3], [1, -0.7], table.video, zi=[state])[0]
    return table.assign(sales=baseline + 0.6 * table.search + afterglow + rng.normal(0, 0.02, 60))


def fitted(table, **options):
    return jb.fit(table.drop(columns="sales"), table.sales, order=1, **options)


def sales_as_arranged(table, groups=None):
    rows = align({"actions": table[["search", "video"]], "rewards": table.sales}, groups)
    return rows.tables["rewards"]["sales"].tolist()


@pytest.mark.wide
def test_rows_and_columns_are_matched_by_label():
    table, plans = logs(0), pd.DataFrame({"video": [1, 0], "search": [0, 1]})
    clean = fitted(table)
    found = jb.fit(
        table[::-1][["search", "video"]],
        table.sales.sample(frac=1, random_state=0),
        order=1,
        candidates=plans,
    )
    np.testing.assert_array_equal(found.h, clean.h)
    assert found.candidates["chance"].to_dict() == {(0, 1): 1, (1, 0): 0}
    limits = jb.BudgetPolytope(2, 1, high=pd.Series({"video": 0.75, "search": 0.5}))
    assert fitted(table, candidates=limits).candidates.index[0] == (0.25, 0.75)


def levels(**named):
    return pd.MultiIndex.from_arrays([*named.values()], names=[*named])


@pytest.mark.parametrize(
    "index",
    [
        WEEKS,
        WEEKS.tz_localize("Europe/Rome"),
        WEEKS.to_period("W"),
        WEEKS.date,
        *(
            WEEKS.strftime(x)
            for x in ("%F", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%G-W%V", "%b %d, %Y")
        ),
        MONTHS.strftime("%d/%m/%Y"),
        pd.date_range("2020-01-01", periods=60, freq="B"),
        pd.RangeIndex(1, 61, name="week_no"),
        *(WEEKS.strftime(x) for x in ("%y-%m-%d", "%GW%V", "%G-%V")),
        *(WEEKS.strftime(x).astype(int) for x in ("%Y%m%d", "%m%d%Y")),
        *(MONTHS.strftime(x) for x in ("%b-%y", "%m/%Y", "%YM%m", "%Y-%m")),
        pd.Index([f"Week {i}" for i in range(1, 61)], name="week"),
        QUARTERS.astype(str),
        QUARTERS.strftime("Q%q %Y"),
        levels(week=np.arange(60) // 7, day=np.arange(60) % 7),
        levels(day=WEEKS.day, month=WEEKS.month, year=WEEKS.year),
        levels(year=MONTHS.year, month=MONTHS.month_name()),
        levels(year=MONTHS.year, quarter=MONTHS.quarter, month=MONTHS.month),
        levels(year=QUARTERS.year, quarter=QUARTERS.quarter),
        levels(date=HOURS.date, hour=HOURS.hour),
        levels(year=WEEKS.year, date=WEEKS, day=WEEKS.day_name()),
        levels(year=WEEKS.year, week=range(1, 61)),
        levels(year=2020 + np.arange(60) // 52, week=1 + np.arange(60) % 52),  # ISO's 2020 has 53
        pd.MultiIndex.from_frame(WEEKS.isocalendar()[["week", "year"]]),
    ],
    ids=lambda x: str(x[1]),
)
def test_dates_put_the_rows_in_order_and_show_which_are_missing(index):
    table = logs(0).set_axis(index)
    assert sales_as_arranged(table.sample(frac=1, random_state=0)) == table.sales.tolist()
    with pytest.raises(ValueError, match="rounds are missing"):
        sales_as_arranged(table[np.arange(60) % 4 != 2])


def test_labels_that_are_no_times_leave_the_order_alone():
    for index in (
        np.random.default_rng(0).permutation(60),
        [f"order-{9000 - i * i}" for i in range(60)],
    ):
        assert sales_as_arranged(logs(0).set_axis(index)) == logs(0).sales.tolist()


def test_times_that_cannot_be_read_are_refused():
    index = pd.Index([f"{i}. Woche" for i in range(60, 0, -1)], name="week")
    with pytest.raises(ValueError, match=r"'60\. Woche', .* cannot be read as times"):
        sales_as_arranged(logs(0).set_axis(index))


def test_a_year_from_july_to_june_is_not_ordered_by_its_weeks_alone():
    table = logs(0)[:52].set_axis(levels(year=[2023] * 26 + [2024] * 26, week=np.r_[27:53, 1:27]))
    assert sales_as_arranged(table[::-1]) == table.sales.tolist()
    with pytest.raises(ValueError, match="rounds are missing"):
        sales_as_arranged(table.drop((2024, 1)))


def test_row_numbers_that_were_shuffled_are_matched_and_an_array_is_not():
    table = logs(0).reset_index(drop=True)
    shuffled = table.sales.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="reordered by its labels"):
        rows = align({"actions": table, "rewards": shuffled}, None)
    assert rows.tables["rewards"]["sales"].tolist() == table.sales.tolist()
    rows = align({"actions": table.to_numpy(), "rewards": shuffled}, None)
    assert rows.tables["rewards"]["sales"].tolist() == shuffled.tolist()


def test_every_fourth_week_missing_is_refused_with_the_dates():
    dates = "14 place.*between 2023-01-16 and 2023-01-30, between 2023-02-13 and 2023-02-27"
    with pytest.raises(ValueError, match=dates):
        fitted(logs(0).drop(WEEKS[3::4]))


@pytest.mark.parametrize(
    ("table", "groups"),
    [
        (logs(0).drop(WEEKS[2::3])[:39], None),  # as many steps of two weeks as of one
        (pd.concat([logs(0), logs(1)[::2]]), ["weekly"] * 60 + ["fortnightly"] * 30),
        (logs(0).reset_index(drop=True).query("search > 0.1"), None),
    ],
    ids=["every third", "a sparser group", "rows dropped"],
)
def test_other_holes_are_refused(table, groups):
    with pytest.raises(ValueError, match="rounds are missing"):
        sales_as_arranged(table, groups)


def test_regions_picked_from_a_longer_table_have_no_holes():
    table, regions = logs(0).reset_index(drop=True), np.tile([*"abc"], 20)
    found = sales_as_arranged(table[regions != "c"], regions[regions != "c"])
    assert found == [*table.sales[::3], *table.sales[1::3]]


@pytest.mark.wide
def test_unbroken_stretches_as_groups_give_the_true_effects():
    rng, weeks = np.random.default_rng(0), pd.date_range("2020-01-06", periods=179, freq="7D")
    table = pd.DataFrame(rng.uniform(size=(179, 2)), weeks, ["search", "video"])
    afterglow = lfilter([0, 0.3], [1, -0.7], table.video)
    table["sales"] = 5 + 0.6 * table.search + afterglow + rng.normal(0, 0.02, 179)
    table = table.drop(holes := weeks[[60, 120]])
    effects = fitted(table, groups=holes.searchsorted(table.index)).effects
    assert (effects.low < [0.6, 1]).all() and (effects.high > [0.6, 1]).all()
    assert (effects.high - effects.low < 0.15).all()


def test_repeated_dates_are_refused():
    with pytest.raises(ValueError, match=r"2023-01-02 .* in 6 rows\. .* with groups"):
        fitted(pd.concat(map(logs, range(6))))


@pytest.mark.wide
def test_groups_share_a_system_and_have_their_own_states_and_baselines():
    regions = {name: logs(i, 50.0 * i, 9.0 * i)[i:] for i, name in enumerate("abc")}
    table = pd.concat(regions, names=["region"]).sample(frac=1, random_state=0)
    by_level = fitted(table, groups="region")
    effects = by_level.effects
    assert (effects.low < [0.6, 1]).all() and (effects.high > [0.6, 1]).all()
    assert (effects.high - effects.low < 0.15).all()
    assert by_level.env.noise_std == pytest.approx(0.02, rel=0.25)
    flat = table.reset_index("region")
    by_column, by_rows = (
        fitted(flat, groups="region"),
        fitted(flat.drop(columns="region"), groups=flat.region),
    )
    np.testing.assert_array_equal([by_column.h, by_rows.h], [by_level.h] * 2)
    with pytest.raises(ValueError, match=r"be one of \['search', 'video', 'region', 'week'\]"):
        fitted(table, groups="country")


@pytest.mark.parametrize(
    ("label", "how"), [("Grand Total", "sum"), ("Average", "mean"), (60, "sum"), (60, "mean")]
)
def test_a_row_that_sums_up_the_others_is_refused(label, how):
    table = logs(0).reset_index(drop=True)
    table.loc[label] = table.agg(how).round(2 if label != 60 or how == "sum" else 15)
    with pytest.raises(ValueError, match="sums up the others"):
        fitted(table)
