import copy
import dataclasses
import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ARMS, small_env

import jaxbandits as jb
from jaxbandits.theory import theorems

ENV = jb.StochasticLinear(np.eye(2), [1, 0])


class Stubborn(jb.Constant):
    """Its regret on ENV is t."""


@pytest.fixture(autouse=True)
def forget_theorems(monkeypatch):
    monkeypatch.setattr(theorems, "_DECLARED", copy.deepcopy(theorems._DECLARED))


def play(policy=None, env=ENV, **options):
    return jb.simulate(env, policy or Stubborn([0, 1]), horizon=10, runs=4, **options)


@pytest.fixture(scope="module")
def result():
    return play()


def linear(name, slope=0.5, **fields):
    return dataclasses.replace(jb.Bound(name, "", "", "always", lambda t: slope * t), **fields)


def declare(bound, policy=Stubborn, **options):
    jb.theorem(policy, jb.StochasticLinear, **options)(lambda case: bound)


def names(result):
    return [verdict.bound.name for verdict in result.check()]


def test_all_are_checked_and_the_first_that_applies_is_shown(result, tmp_path):
    for bound in None, linear("Unmet", preconditions={"luck": False}), linear("A"), linear("B", 2):
        declare(bound)
    result.save(tmp_path / "r.nc")
    for each in result, jb.load(tmp_path / "r.nc"):
        assert [x.status for x in each.check()] == ["inapplicable", "violated", "vacuous"]
        row = each.summary().iloc[0]
        assert (row["bound"], row["bound_note"]) == (5, "A, on every run")
        _, dashed = each.plot().lines
        assert (dashed.get_label(), dashed.get_ydata()[-1]) == ("A (every run)", 5)
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "A, on every run" in page and "It needs luck." in page


def test_the_same_name_replaces_in_place_and_spares_the_built_in(result):
    def named(name, bound, policy=Stubborn):
        def function(case):
            return bound

        function.__name__ = name
        assert jb.theorem(policy, jb.StochasticLinear)(function) is function

    for name, bound in ("first", "old"), ("second", "B"), ("first", "new"):
        named(name, linear(bound))
    assert names(result) == ["new", "B"]
    named("_optimist", linear("mine"), jb.LinUCB)
    assert names(play(jb.LinUCB())) == ["Theorem 12", "mine"]


def test_only_the_exact_classes_have_it():
    class LinUCB(jb.LinUCB):
        pass

    class Child(Stubborn):
        pass

    class StochasticLinear(jb.StochasticLinear):
        pass

    declare(linear("parent"))
    declare(linear("namesake"), LinUCB)
    assert names(play(LinUCB())) == ["namesake"] and names(play(jb.LinUCB())) == ["Theorem 12"]
    assert not play(Child([0, 1])).check()
    assert not play(env=StochasticLinear(np.eye(2), [1, 0])).check()


def test_a_class_that_is_defined_again_keeps_its_theorem():
    def cell():
        class Mine(jb.Constant):
            pass

        return Mine

    declare(linear("A"), cell())
    assert names(play(cell()([0, 1]))) == ["A"]


@pytest.mark.slow
def test_a_new_process_finds_the_theorem_of_a_class_in_main(tmp_path):
    script = """
import os, jaxbandits as jb
class Mine(jb.Constant): pass
if os.path.exists("r.nc"):
    assert not jb.load("r.nc").check()
    jb.theorem(Mine, jb.StochasticLinear)(lambda case: jb.Bound("A", "", "", "always", abs))
    print(jb.load("r.nc").summary()["bound"].item())
else:
    jb.simulate(jb.StochasticLinear([[1], [0]], [1]), Mine([0]), horizon=7, runs=2).save("r.nc")
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) for _ in "12"]
    assert float(outputs[1]) == 7


@pytest.mark.parametrize("keep", ["runs", "statistics"])
def test_a_family_gives_each_run_its_own_bound(keep):
    def family(key):
        return jb.StochasticLinear(ARMS, jax.random.normal(key, (3,)))

    @jb.theorem(jb.Uniform, jb.StochasticLinear)
    def by_run(case):
        return linear("A", case.truth["max_gap"] / 1000)

    result = play(jb.Uniform(), family, keep=keep)
    [verdict], gaps = result.check(), result.cases[0].truth["max_gap"]
    assert verdict.status == "violated" and gaps.shape == (4,)
    assert result.summary()["bound"].item() == pytest.approx(gaps.mean() / 100)


def test_another_variable_is_tested_where_it_was_kept(result):
    declare(linear("A", formula=lambda t: 100.0), variable="reward")
    kept = play(trace="reward")
    assert not result.check() and kept.summary()["bound_note"].item() == ""
    assert [(x.variable, x.status) for x in kept.check()] == [("reward", "consistent")]
    assert kept.summary("reward")["bound"].item() == 100
    declare(linear("B"), variable="action")
    with pytest.raises(ValueError, match="one number a round"):
        play(trace="action").check()


def test_a_bound_on_the_horizon_says_nothing_earlier(result):
    declare(linear("A", every_round=False))
    assert result.summary()["bound"].item() == 5 and result.summary(round=4)["bound"].isna().all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: jb.theorem(jb.LinUCB(), jb.StochasticLinear), "policy must be a subclass"),
        (lambda: jb.theorem(jb.StochasticLinear, jb.LinUCB), "policy must be a subclass"),
        (lambda: jb.theorem(jb.LinUCB, jb.random_instance), "environment must be a subclass"),
        (lambda: jb.theorem(jb.Policy, jb.StochasticLinear), "exact class"),
        (lambda: jb.theorem(jb.LinUCB, jb.Environment), "exact class"),
        (lambda: jb.theorem(jb.FTL, jb.Adversarial, variable=["regret"]), "variable must be"),
        (lambda: jb.theorem(jb.FTL, jb.Adversarial)(linear("A")), "function of one argument"),
        (lambda: jb.theorem(jb.FTL, jb.Adversarial)(lambda: None), "function of one argument"),
    ],
)
def test_bad_declarations(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake()


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (3.0, "<lambda> must return a Bound or None"),
        (linear("A", holds="often"), "holds must be"),
        (linear("A", holds="probability"), "delta must be given"),
        (linear("A", holds="probability", delta=2), "delta must lie"),
        (linear("A", side="above"), "side must be"),
        (linear("A", formula=3), "formula must be"),
        (linear("A", preconditions=["luck"]), "preconditions must be"),
    ],
)
def test_bad_theorems(result, returned, message):
    declare(returned)
    for use in result.check, result.summary, result.plot:
        with pytest.raises((TypeError, ValueError), match=message):
            use()


def test_an_error_in_a_theorem_names_it(result):
    @jb.theorem(Stubborn, jb.StochasticLinear)
    def careless(case):
        return case.tuned["eta"]

    with pytest.raises(KeyError, match="careless, on Stubborn"):
        result.check()


def test_check_bound_takes_a_bound(result):
    bound = linear("A")
    verdict = jb.check_bound(result, bound)
    assert (verdict.status, verdict.bound, verdict.tightness) == ("violated", bound, 2)
    assert jb.check_bound(result, linear("A", side="lower"), holds="always").status == "consistent"
    assert jb.check_bound(result, linear("A", preconditions={"x": False})).status == "inapplicable"
    assert jb.check_bound(result, linear("A", formula=lambda t: t.ravel() / 2)).tightness == 2
    with pytest.raises(ValueError, match="holds='expectation' contradicts"):
        jb.check_bound(result, bound, holds="expectation")
    with pytest.raises(TypeError, match="needs holds"):
        jb.check_bound(result, np.sqrt)
    with pytest.raises(ValueError, match="'A' is not finite at round 1"):
        jb.check_bound(result, linear("A", np.nan))
    with pytest.raises(TypeError, match="column of rounds"):
        jb.check_bound(result, linear("A", formula=lambda t: math.sqrt(t.tolist())))


def test_preconditions_can_be_ignored_and_the_verdict_says_so():
    policies = {"unmet": jb.LinUCB(theta_bound=0.1), "met": jb.LinUCB()}
    unmet, met = play(policies, small_env()).check(preconditions=False)
    assert unmet.status == "vacuous" and "preconditions were ignored" in unmet.evidence
    assert "theta_bound >= |theta|" in unmet.evidence and "ignored" not in met.evidence


def test_a_bound_with_no_constants_stays_inapplicable():
    env = jb.Adversarial(jb.Simplex(2), jb.CostFunction(lambda t, key: jnp.ones(2) * t))
    [verdict] = play(jb.FPL(0.1), env).check(preconditions=False)
    assert verdict.status == "inapplicable" and "no value" in verdict.evidence


def test_a_formula_in_jax_numpy_keeps_double_precision():
    env = jb.StochasticLinear(np.eye(2), [0.12, 0])
    result = jb.simulate(env, jb.Constant([0, 1]), horizon=20, runs=2)
    exact = jb.Bound("Exact", "", "", "always", lambda t: jnp.asarray(t) * 0.12, side="equal")
    assert jb.check_bound(result, exact).status == "consistent"
