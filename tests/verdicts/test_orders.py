"""Orders in several parameters."""

import numpy as np
import pytest
from helpers import Always

import jaxbandits as jb

DIMS, HORIZONS = [2, 4, 8], [4, 16, 64]


def losing(dim):
    """Arm 1 loses dim / (2 sqrt(T)) in each round, and so dim sqrt(T) / 2 in all."""
    return lambda key, horizon: jb.StochasticLinear(np.eye(2), [dim / horizon**0.5 / 2, 0])


@pytest.fixture(scope="module")
def result():
    return jb.simulate(jb.grid(losing, dim=DIMS), Always(1), horizon=HORIZONS, runs=512, record=1)


def test_a_joint_fit_recovers_both_exponents(result):
    fits = jb.fit_exponent(result, ["dim", "horizon"])
    assert fits["exponent"].to_dict() == pytest.approx({"dim": 1, "horizon": 0.5})
    assert (fits["low"] < fits["exponent"]).all() and (fits["high"] - fits["low"] < 0.1).all()
    squared = jb.fit_exponent(result, ["horizon", "dim"], size={"dim": np.square})
    assert squared["exponent"].to_dict() == pytest.approx({"dim": 0.5, "horizon": 0.5})


def test_cells_that_are_missing_do_not_pass_one_exponent_off_as_the_other(result):
    cases = [x for x in result.cases if x.labels["dim"] ** 2 <= x.horizon]
    triangle = jb.Result(result.data, result.settings, cases)
    assert jb.fit_exponent(triangle, ["dim", "horizon"])["exponent"].tolist() == pytest.approx(
        [1, 0.5]
    )


@pytest.mark.parametrize(
    ("order", "statuses"),
    [
        (lambda dim, horizon: dim * horizon**0.5, ["consistent", "consistent"]),
        (lambda dim, T: (dim * T) ** 0.5, ["violated", "consistent"]),
        (lambda horizon, dim: dim**3 * horizon**0.25, ["violated", "consistent"]),
        (lambda T, dim=2: (dim * T) ** 0.5, ["violated", "consistent"]),
        (lambda dim, T: dim * T**0.5 + 1000 * dim**2, ["consistent", "consistent"]),
        (lambda dim, T: dim * T**0.25 + 1000 * dim**2, ["consistent", "violated"]),
        (lambda dim, T: dim * T**0.5 / np.log(T), ["consistent", "violated"]),
        (lambda dim, T, max_gap: T * max_gap, ["consistent", "consistent"]),
    ],
)
def test_each_exponent_has_its_own_verdict(result, order, statuses):
    assert [x.status for x in jb.check_order(result, order).cells] == statuses


def test_a_lower_claim_that_is_a_sum_is_violated_only_below_its_flattest_term(result):
    between = jb.check_order(result, lambda dim, T: (dim + 1000 * dim**2) * T**0.5, side="lower")
    assert (between.status, between.settle().runs) == ("inconclusive", 512)
    assert "test each alone" in between.cells[0].evidence
    below = jb.check_order(result, lambda dim, T: (dim**1.5 + dim**3) * T**0.5, side="lower")
    assert below.status == "violated"


@pytest.mark.parametrize(
    ("order", "over"),
    [
        (lambda d: d, "horizon"),
        (lambda Delta: Delta, "horizon"),
        (lambda dim, K: dim * K**0.5, "horizon"),
        (lambda T: T, "dim"),
    ],
)
def test_a_name_is_not_taken_for_an_axis_that_it_may_not_mean(result, order, over):
    with pytest.raises(ValueError, match="would be taken for the axis"):
        jb.check_order(result, order, over=over)


def test_a_lone_name_stands_for_the_axis_where_that_is_clear(result):
    one = result.sel(dim=2)
    for order in lambda length: length**0.5, lambda T, power=0.5: T**power, np.sqrt:
        assert jb.check_order(one, order).status == "consistent"
    assert jb.check_order(result, lambda d: d, over="dim").status == "consistent"
    assert jb.check_order(one, lambda max_norm: max_norm).status == "violated"
    with pytest.raises(ValueError, match="would be taken for the axis"):
        jb.check_order(one, lambda K: K)


def test_the_constant_is_that_of_the_order(result):
    for side in "upper", "lower":
        low, high = jb.check_order(result, lambda dim, T: dim * T**0.5, side=side).constant
        assert 0.48 < low <= 0.5 <= high < 0.52
    assert jb.check_order(result, lambda dim, T: T**0.5).constant[1] == pytest.approx(4)
    assert jb.check_order(result, lambda dim, T: T**0.5, side="lower").constant[1] == pytest.approx(
        1
    )


def test_a_constant_is_tested_along_the_axis_that_changes_it_and_is_settled():
    envs = {x: jb.StochasticLinear(np.eye(2), [gap, 0]) for x, gap in (("near", 1), ("far", 4))}
    result = jb.simulate(envs, Always(1), horizon=[4, 16], runs=2, record=1)
    verdict = jb.check_order(result, lambda max_gap, T: max_gap**0.5 * T)
    assert [(x.cell, x.status) for x in verdict.cells.settle()] == [
        ("in T", "consistent"),
        ("in max_gap", "violated"),
    ]


def test_what_cannot_be_filled_in_or_fitted_is_refused(result):
    with pytest.raises(ValueError, match=r"order names \['d', 'T'\]"):
        jb.check_order(result, lambda d, T: d * T)
    with pytest.raises(ValueError, match=r"order names \['d'\]"):
        jb.check_order(result, lambda d, horizon: d * horizon)
    for over in [], ["dim", "dim"], ["dim", "arms"]:
        with pytest.raises(ValueError, match="over must name an axis"):
            jb.fit_exponent(result, over)
    with pytest.raises(TypeError, match="size must be a dict"):
        jb.fit_exponent(result, ["dim", "horizon"], size=float)
