"""Each test's decision, on results that are made from given numbers."""

import itertools

import numpy as np
import pytest
import scipy.stats
import xarray as xr

import jaxbandits as jb
from jaxbandits.results.streaming import STATISTICS, Running, summarised
from jaxbandits.verdicts.closeness import closeness
from jaxbandits.verdicts.limits import Moments, mean_limits, share_limits
from jaxbandits.verdicts.samples import Cost
from jaxbandits.verdicts.scales import Scale

ROUNDS = np.array([10, 20, 40])
NOISE = scipy.stats.zscore(np.random.default_rng(0).normal(size=(50, 3)))
KEEPS, MEAN, WITHIN = ("runs", "statistics"), {"holds": "expectation"}, (0, 20)


class RunNumbers:
    """A source whose replay is the number of the run that was asked for."""

    def replay(self, data, settings, case, run, until, original, probes):
        return run

    def cost(self, case):
        return Cost(0, 0)


def case(labels, horizon, truth):
    return jb.Case(labels, horizon, {"type": "Mine"}, {"type": "Mine"}, {}, {"dim": 1}, truth)


def result_of(values, cells=1, keep="runs", **truth):
    """`values` has a row for each run and a column for each of ROUNDS. All cells are alike."""
    values, runs = np.asarray(values, float), range(len(values))
    coords = {"cell": range(cells), "run": runs, "round": ROUNDS}
    data = xr.Dataset({"regret": ([*coords], [values] * cells)}, coords)
    if keep == "statistics":
        running = Running(len(runs))
        running.add(runs, *summarised(values, runs))
        coords = {"cell": range(cells), "statistic": [*STATISTICS], "curve_round": ROUNDS}
        curves = xr.DataArray([running.statistics()] * cells, coords)
        data = data.isel(round=[-1]).assign(regret_curves=curves)
    cases = [case({"cell": i}, ROUNDS[-1], truth) for i in range(cells)]
    return jb.Result(data, {}, cases, RunNumbers())


def result_by_size(values, cells=1, **truth):
    """The same numbers at one horizon, along an axis "size" whose labels are ROUNDS."""
    coords = {"cell": range(cells), "size": ROUNDS, "run": range(len(values)), "round": [100]}
    data = xr.Dataset({"regret": ([*coords], [values.T[..., None]] * cells)}, coords)
    places = itertools.product(range(cells), ROUNDS)
    return jb.Result(data, {}, [case({"cell": i, "size": x}, 100, truth) for i, x in places])


def by_round(limits):
    return lambda t: np.interp(t, ROUNDS, limits)


def limits_of(values, level, tails):
    scale = Scale(is_light=True) if tails == "light" else Scale(*WITHIN)
    return mean_limits(Moments.of(values), scale, level)


@pytest.mark.parametrize("tails", ["any", "light"])
@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("side", ["upper", "lower", "equal"])
def test_a_mean_is_violated_past_its_limit_at_a_level_that_all_tests_share(side, keep, tails):
    result, how = result_of(10 + NOISE, cells=2, keep=keep), {"within": WITHIN, "tails": tails}
    low, high = limits_of(10 + NOISE, 0.01 / 2 / 3 / (2 if side == "equal" else 1), tails)
    edge, outwards = (high[1], 1e-3) if side == "lower" else (low[1], -1e-3)
    inside, outside = (
        jb.check_bound(result, by_round([10, x, 10]), **MEAN, side=side, margin=0, **how)
        for x in (edge - outwards, edge + outwards)
    )
    assert (inside.status, outside.status, outside.round) == ("inconclusive", "violated", 20)
    assert outside.tightness == pytest.approx(10 / (edge + outwards))
    assert outside.interval == pytest.approx(np.array([low[1], high[1]]) / (edge + outwards))


def test_rounds_that_each_fall_short_refute_a_bound_together():
    values = 10 + NOISE[:, [0, 0, 0]]
    edge = limits_of(values, 0.01, "any")[0][0]  # with no share of the level for each round
    inside, outside = (
        jb.check_bound(result_of(values), lambda t, c=edge + x: c, **MEAN, margin=0, within=WITHIN)
        for x in (1e-6, -1e-6)
    )
    assert (inside.status, outside.status) == ("inconclusive", "violated")
    assert outside.interval[0] < 1 and "rounds together" in outside.evidence


@pytest.mark.parametrize("tails", ["any", "light"])
@pytest.mark.parametrize(("side", "end"), [("upper", 1), ("lower", 0)])
def test_a_mean_is_consistent_only_within_the_margin_at_every_round(side, end, tails):
    values, how = 10 + NOISE * [1, 2, 1], {"side": side, "within": WITHIN, "tails": tails}
    far = abs(limits_of(values[:, 1], 0.01, tails)[end] / 10 - 1)  # the level is not shared
    statuses = [
        jb.check_bound(
            result_of(values, cells=2), lambda t: 10, **MEAN, margin=x * far, **how
        ).status
        for x in (0.999, 1.001)
    ]
    assert statuses == ["inconclusive", "consistent"]


def test_statistics_assume_the_worst_pairing_of_runs_with_their_own_bounds():
    own = 10 - NOISE[:, 0]  # as the runs go up, their bounds go down
    for keep in KEEPS:
        result = result_of(10.5 + NOISE[:, [0, 0, 0]], keep=keep, own=own)
        verdict = jb.check_bound(result, lambda t, own: own, **MEAN, margin=0, tails="light")
        assert verdict.status == "inconclusive"
    low = limits_of(10.5 + NOISE[:, 0], 0.01 / 3, "light")[0]
    assert low > 10  # so one bound of 10 for all runs would be violated


def test_an_infinite_run_has_no_mean_and_hides_behind_no_other_cell_and_a_nan_is_refused():
    result = result_of(np.ones((2, 3)), cells=2)
    result.regret[1, 0, 1] = np.inf
    verdict = jb.check_bound(result, np.sqrt, tails="light", **MEAN)
    assert [cell.status for cell in verdict.cells] == ["consistent", "inapplicable"]
    assert (verdict.status, verdict.constant) == ("inapplicable", None)
    assert "round 20" in verdict.evidence
    with pytest.raises(FloatingPointError, match="NaN"):
        jb.check_bound(result_of([[1, np.nan, 1]]), np.sqrt, holds="always")


def test_a_share_counts_the_runs_that_fail_at_any_round_and_shares_the_level():
    values = np.zeros((40, 3))
    values[:12] = 2 * np.eye(3)[np.arange(12) % 3]
    low, high = share_limits(12, 40, 0.01 / 2)[0], share_limits(12, 40, 0.01)[1]

    def verdict(delta):
        return jb.check_bound(result_of(values, 2), lambda t: 1, holds="probability", delta=delta)

    deltas = np.repeat([low, high / 1.1], 2) + np.tile([-1e-6, 1e-6], 2)
    statuses = ["violated", "inconclusive", "inconclusive", "consistent"]
    assert [verdict(delta).status for delta in deltas] == statuses
    assert verdict(0.5).interval == pytest.approx([low, high])


@pytest.mark.parametrize(
    ("side", "limit", "of_all", "of_most", "run"),
    [("upper", 200, 101 / 200, 91 / 200, 100), ("lower", 0.5, 1 / 0.5, 11 / 0.5, 0)],
)
def test_tightness_and_replay_are_those_of_the_nearest_run(side, limit, of_all, of_most, run):
    result = result_of(np.arange(1, 102)[:, None] * np.ones(3))
    bound = by_round(limit * np.array([1, 2, 1]) ** (1 if side == "upper" else -1.0))
    sure = jb.check_bound(result, bound, holds="always", side=side)
    assert (sure.status, sure.tightness, sure.replay()) == ("consistent", of_all, run)
    likely = jb.check_bound(result, bound, holds="probability", delta=0.1, side=side)
    assert likely.tightness == pytest.approx(of_most)


def test_a_bound_is_broken_only_by_more_than_rounding_and_the_first_break_is_named():
    values = np.zeros((3, 3))
    assert jb.check_bound(result_of(values), lambda t: 0, holds="always").status == "consistent"
    values[0, 2], values[2, 1] = 5, 1 + 1e-8
    verdict = jb.check_bound(result_of(values), lambda t: 1, holds="always")
    assert (verdict.status, verdict.run, verdict.round, verdict.replay()) == ("violated", 2, 20, 2)
    assert jb.check_bound(result_of(values), lambda t: 1 + 9.5e-9, holds="always").round == 40


@pytest.mark.parametrize(("side", "sign"), [("upper", 1), ("lower", -1)])
def test_quantiles_count_only_the_runs_that_surely_fail(side, sign):
    result = result_of(sign * np.arange(100)[:, None] * [1, 0, 0], keep="statistics")
    options = {"holds": "probability", "delta": 0.5, "side": side}
    verdict = jb.check_bound(result, lambda t: sign * 70, **options)
    assert verdict.evidence.startswith("At least 25 of 100 runs fail")  # of the 29 that do
    assert (verdict.status, verdict.interval[1]) == ("inconclusive", 1)
    with pytest.raises(ValueError, match="keep='runs'"):
        verdict.replay()


def test_statistics_give_a_shares_tightness_over_every_round_and_no_constant():
    values, how = np.arange(100)[:, None] * [1, 0.1, 0.1], {"holds": "probability", "delta": 0.1}
    whole, brief = (jb.check_bound(result_of(values, keep=x), lambda t: 200, **how) for x in KEEPS)
    assert brief.tightness == pytest.approx(whole.tightness, rel=0.07) and whole.tightness > 0.4
    assert brief.constant is None and whole.constant[0] < whole.tightness < whole.constant[1]


def test_a_quantile_may_belong_to_the_run_with_the_highest_bound():
    own = np.arange(1.0, 21)
    for keep, status in zip(KEEPS, ["consistent", "inconclusive"], strict=True):
        result = result_of(own[:, None] * [0.9, 0, 0], keep=keep, own=own)
        assert jb.check_bound(result, lambda t, own: own, holds="always").status == status


def test_a_bound_is_vacuous_only_if_no_run_could_break_it_at_any_round():
    def status(bound, holds="always", values=0, gap=1):
        result = result_of(values + NOISE, max_gap=gap)
        return jb.check_bound(result, bound, holds=holds, tails="light").status

    for holds in "always", "expectation":
        assert status(lambda t: t, holds) == "vacuous"
        assert status(by_round([10, 19, 40]), holds) == "consistent"
        assert status(lambda t: t, holds, values=50) == "violated"
    assert status(lambda t: t, gap=np.tile([0.5, 1.5], 25)) == "consistent"


def test_a_vacuous_bound_says_from_which_horizon_it_would_not_be():
    def formula(t):
        return 30 * np.sqrt(t)

    bound = jb.Bound("Root", "", "", "expectation", formula, for_horizon=formula)
    verdict = jb.check_bound(result_of(NOISE, max_gap=0.5), bound)
    assert (verdict.status, verdict.useful_from) == ("vacuous", pytest.approx(3600, rel=1e-3))


@pytest.mark.parametrize(("instances", "calls"), [(1, 2), (50, 6)])
def test_that_horizon_is_the_one_of_plain_bisection_in_few_calls(instances, calls):
    asked, factors = [], np.linspace(20, 40, instances)

    def formula(t):  # it crosses the worst loss several times
        return factors * np.sqrt(t) * (2 + np.sin(9 * np.log(t)))

    def for_horizon(t):
        asked.append(len(t))
        return formula(t)

    low, high = 40.0, 1e18
    while high > 1.0005 * low:
        middle = (low * high) ** 0.5
        low, high = (middle, high) if formula(middle).mean() >= middle / 2 else (low, middle)
    bound = jb.Bound("Wavy", "", "", "always", formula, for_horizon=for_horizon)
    assert jb.check_bound(result_of(NOISE, max_gap=0.5), bound).useful_from == np.ceil(high)
    assert len(asked) == calls


def test_a_bound_that_is_vacuous_for_ever_names_no_horizon():
    bound = jb.Bound("Line", "", "", "always", lambda t: t, for_horizon=lambda t: t)
    verdict = jb.check_bound(result_of(NOISE, max_gap=0.5), bound)
    assert (verdict.status, verdict.useful_from) == ("vacuous", None)


@pytest.mark.parametrize("keep", KEEPS)
def test_a_change_to_the_data_reaches_later_verdicts_and_no_earlier_one(keep):
    result = result_of(NOISE + 5, keep=keep)
    before = jb.check_bound(result, lambda t: 6, within=(0, 200), **MEAN)
    for values in result.data.values():
        values += 50
    after = jb.check_bound(result, lambda t: 6, within=(0, 200), **MEAN)
    assert [*before.measured, *after.measured] == pytest.approx([5] * 3 + [55] * 3)


def test_more_cells_need_no_more_indexing_by_xarray(monkeypatch):
    def calls(cells):
        result, counted = result_of(NOISE, cells), []
        with monkeypatch.context() as patch:
            index = xr.Variable.__getitem__
            patch.setattr(xr.Variable, "__getitem__", lambda *x: counted.append(x) or index(*x))
            result.summary()
            jb.check_bound(result, lambda t: 9, holds="always")
        return len(counted)

    assert calls(8) == calls(2)


def test_an_infinite_run_leaves_the_quantiles_of_other_cells_alone():
    result = result_of(NOISE, cells=2)
    result.regret[0, 0] = np.inf
    infinite, finite = result.summary(quantiles=[0.3])["q30"]
    assert infinite in NOISE[:, -1]
    assert finite == np.quantile(NOISE[:, -1], 0.3)


def test_only_a_sum_of_gaps_is_known_not_to_be_negative():
    def status(**truth):
        result = result_of(np.zeros((2, 3)), max_gap=1, **truth)
        return jb.check_bound(result, lambda t: 0, holds="expectation", side="lower").status

    assert (status(subgaussian=True), status(theta_norm=1)) == ("consistent", "inconclusive")


def test_an_order_is_violated_past_the_slack_at_a_level_that_all_cells_share():
    values = ROUNDS * (10 + NOISE)
    weights = np.polyfit(np.log(ROUNDS), np.eye(3), 1)[0]
    errors = values / values.mean(axis=0) @ weights  # by the delta method
    low, high = 1 + np.array(limits_of(errors, 0.01 / 2, "light"))
    inside, outside = (
        jb.check_order(
            result_by_size(values, 2), lambda x, p=power: x**p, over="size", margin=0, tails="light"
        )
        for power in (low - 0.05 + 1e-6, low - 0.05 - 1e-6)
    )
    assert (inside.status, outside.status) == ("inconclusive", "violated")
    assert outside.interval == pytest.approx([low, high])
    fitted = jb.fit_exponent(result_by_size(values), "size", level=0.99, tails="light")
    assert fitted.loc[0].tolist()[:3] == pytest.approx([1, low, high])


def test_an_order_allows_every_slope_between_the_limits_of_the_means():
    """The middle size has no weight in the slope, and so takes no share of the level."""
    result = result_by_size(np.tile(1.0 * ROUNDS, (100, 1)), max_gap=1, subgaussian=True)
    low, high = mean_limits(Moments.of(np.tile(ROUNDS, (100, 1))), Scale(0, 100), 0.01 / 2)
    slopes = np.log([low[2] / high[0], high[2] / low[0]]) / np.log(4)
    assert jb.check_order(result, np.sqrt, over="size").interval == pytest.approx(slopes)


@pytest.mark.parametrize(
    ("side", "limit", "scores"),
    [
        ("upper", 4, [0.5, 1, 2]),
        ("lower", 4, [1.5, 1, 0.5]),
        ("equal", 4, [1.5, 1, 2]),
        ("upper", -2, [3, 4, 6]),
        ("lower", 0, [-2, -4, -8]),
        ("upper", np.nan, [-np.inf] * 3),
    ],
)
def test_closeness_is_above_1_just_where_a_bound_of_any_sign_is_broken(side, limit, scores):
    assert closeness(np.array([2.0, 4, 8]), np.array(limit), side).tolist() == scores


@pytest.mark.parametrize(("side", "limits"), [("upper", [3, 2]), ("lower", [0.2, 0.5])])
def test_among_equal_statuses_the_tightest_cell_is_shown(side, limits):
    result = result_of(np.ones((2, 3)), cells=2)
    verdict = jb.check_bound(result, lambda t, cell: limits[cell], holds="always", side=side)
    assert (verdict.status, verdict.cell) == ("consistent", "Mine, cell=1")
