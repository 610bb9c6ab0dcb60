"""Wherever two labelled objects meet, the second may come in any order."""

import copy
import dataclasses
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.cli import main

ARMS = pd.DataFrame([[1, 0], [0, 1], [0.5, 0.25]], ["x", "y", "z"], ["tv", "web"])
THETA, BY_ARM = pd.Series({"tv": 0.9, "web": 0.2}), pd.Series({"x": 0.1, "y": 0.5, "z": 1})
A = pd.DataFrame([[0.5, 0.1], [0, 0.2]], ["p", "q"], ["p", "q"])
B, OMEGA = pd.DataFrame([[1, 2], [3, 4]], ["p", "q"], ["tv", "web"]), pd.Series({"p": 1, "q": 7})


def system(f):
    matrices = {"A": f(A).loc[["p", "q"]], "B": f(B), "omega": f(OMEGA)}
    return jb.DynamicalLinear(ARMS, **matrices, theta=f(THETA), noise_std=1, state_noise_std=0)


# Each is given a function that leaves an argument as it is, or reverses its rows and columns.
MEETINGS = {
    "theta": lambda f: jb.StochasticLinear(ARMS, f(THETA), f(BY_ARM)),
    "a set": lambda f: jb.StochasticLinear(jb.FiniteSet(ARMS, available=f(BY_ARM > 0.2)), f(THETA)),
    "sleeping": lambda f: jb.StochasticLinear(jb.SleepingArms(ARMS, f(BY_ARM)), f(THETA)),
    "drift": lambda f: jb.StochasticLinear(ARMS, jb.Drift(f(THETA.to_frame().T), 5)),
    "a list of rows": lambda f: jb.StochasticLinear([THETA, f(2 * THETA)], f(THETA)),
    "ellipsoid": lambda f: jb.StochasticLinear(jb.Ellipsoid(ARMS.T), f(THETA)),
    "budget": lambda f: jb.StochasticLinear(jb.BudgetPolytope(2, 1, THETA / 4, f(THETA)), f(THETA)),
    "polytope": lambda f: jb.StochasticLinear(
        jb.Polytope(ARMS.mul([-1, -1, 1], axis=0), f(BY_ARM)), f(THETA)
    ),
    "costs": lambda f: jb.Adversarial(ARMS, f(THETA.to_frame().T)),
    "an adversary": lambda f: jb.Adversarial(ARMS, jb.Crowding(f(THETA), f(2 * THETA))),
    "limits": lambda f: jb.Adversarial(jb.Simplex(2), jb.UniformCosts(THETA, f(2 * THETA))),
    "a system": system,
    "composite": lambda f: jb.composite_system(ARMS, f(THETA), [0.5, 0.5]),
    "classes": lambda f: jb.Classification(ARMS, f(pd.Series(["a", "a", "b"], ARMS.index))),
    "an oracle": lambda f: [
        jb.FiniteSet(ARMS).argmax(f(THETA)),
        jb.FiniteSet(ARMS).argmin(f(THETA)),
    ],
    "the constant": lambda f: jb.asymptotic_constant(ARMS, f(THETA), f(BY_ARM)),
    "a policy": lambda f: (
        jb.simulate(
            jb.StochasticLinear(ARMS, THETA), jb.Constant(f(ARMS.loc["z"])), horizon=3, runs=1
        ).regret.values
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", MEETINGS)
def test_the_order_of_labels_changes_nothing(name):
    def reversed_(x):
        return x.iloc[::-1] if x.ndim == 1 else x.iloc[::-1, ::-1]

    assert eqx.tree_equal(MEETINGS[name](lambda x: x), MEETINGS[name](reversed_))


def test_labels_that_disagree_are_reported():
    def theta_for(names):
        return jb.StochasticLinear(ARMS, pd.Series([1, 2], names)).theta.tolist()

    assert theta_for(["Web ", "TV"]) == [2, 1] and theta_for([0, 1]) == [1, 2]
    assert theta_for([1, 2]) == theta_for(["0", "1"]) == [1, 2]
    with pytest.raises(ValueError, match=r"labelled \(b_web, b_tv\), but must match \(tv, web\)"):
        theta_for(["b_web", "b_tv"])
    with pytest.raises(ValueError, match="give both the same labels"):
        theta_for(["web", "radio"])


def test_an_array_is_matched_by_position():
    env = jb.Classification(np.eye(3), pd.Series(["a", "a", "b"], [2, 0, 1]))
    assert env.labels.tolist() == [0, 0, 1]


def pickled(module):
    return pickle.loads(pickle.dumps(module))


def first_leaf_set_again(module):
    leaves = jax.tree.leaves(module)
    if not leaves:
        return module
    return eqx.tree_at(lambda x: jax.tree.leaves(x)[0], module, np.array(leaves[0]))


COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": pickled,
    "replace": lambda module: module.replace(),
    "tree_at": first_leaf_set_again,
    "tree_map": lambda module: jax.tree.map(jnp.asarray, module),
}
BACKWARDS = THETA.iloc[::-1]


def regret_of(env, policy):
    return jb.simulate(env, policy, horizon=3, runs=1).regret.values[..., -1].item()


class Scaled(jb.StochasticLinear):
    """A user's subclass, with a field and a constructor of its own."""

    scale: float

    def __init__(self, arms, theta, scale):
        super().__init__(arms, theta)
        self.scale = scale


class Stubborn(jb.Uniform):
    arm: int


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_copy_still_matches_by_label(copied):
    for actions in (
        jb.FiniteSet(ARMS),
        jb.SleepingArms(ARMS),
        jb.Ellipsoid(ARMS.T),
        jb.BudgetPolytope(2, 1, high=THETA + 0.1),
    ):
        assert jb.StochasticLinear(copied(actions), BACKWARDS).theta.tolist() == [0.9, 0.2]
    drift = copied(jb.Drift(BACKWARDS.to_frame().T, 5))
    np.testing.assert_allclose(jb.StochasticLinear(ARMS, drift).theta.phases, [[0.9, 0.2]])
    crowding = copied(jb.Crowding(BACKWARDS))
    np.testing.assert_allclose(jb.Adversarial(ARMS, crowding).costs.base, [0.9, 0.2])
    dynamical = copied(system(lambda x: x))
    assert dynamical.impulse_response(pd.Series({"web": 0, "tv": 1}), 1) == pytest.approx([0.9])

    env, best = jb.StochasticLinear(ARMS, THETA), jb.Constant(ARMS.loc["x"].iloc[::-1])
    assert regret_of(copied(env), best) == regret_of(env, copied(best)) == 0
    assert regret_of(copied(Scaled(ARMS, THETA, 2.0)), best) == 0
    assert copied(env).replace(theta=2 * BACKWARDS).theta.tolist() == [1.8, 0.4]


def test_replace_matches_what_has_labels_and_takes_the_rest_by_position():
    env = pickled(jb.StochasticLinear(ARMS, THETA))
    assert env.replace(actions=jb.FiniteSet(ARMS[["web", "tv"]])).theta.tolist() == [0.2, 0.9]
    best = jb.Constant(ARMS.loc["x"].iloc[::-1])
    assert regret_of(env.replace(theta=np.array([0.9, 0.2]), noise_std=2.0), best) == 0
    assert regret_of(env, best.replace(action=np.array([0.0, 1.0]))) == pytest.approx(3 * 0.7)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, pickled])
def test_dataclasses_replace_keeps_labels(copied):
    actions = dataclasses.replace(copied(jb.FiniteSet(ARMS)), fixed=False)
    assert jb.StochasticLinear(actions, BACKWARDS).theta.tolist() == [0.9, 0.2]
    env = copied(jb.StochasticLinear(jb.Ball(2), THETA))
    assert dataclasses.replace(env, actions=ARMS[["web", "tv"]]).theta.tolist() == [0.2, 0.9]


def test_an_array_of_an_object_keeps_its_labels():
    theta = jb.StochasticLinear(ARMS, THETA).theta
    assert jb.StochasticLinear(ARMS[["web", "tv"]], theta).theta.tolist() == [0.2, 0.9]
    assert repr(theta) == "array([0.9, 0.2])" and type(2 * theta) is np.ndarray


def test_a_family_matches_by_label():
    def family(key):
        return jb.StochasticLinear(ARMS, THETA, jax.random.uniform(key), noise_bound=1)

    assert regret_of(family, jb.Constant(ARMS.loc["x"].iloc[::-1])) == 0


def test_labels_change_no_run_no_record_and_no_program(compilations):
    def play(arms, theta):
        return jb.simulate(jb.StochasticLinear(arms, theta), jb.LinUCB(), horizon=20, runs=2)

    plain = play(ARMS.to_numpy(), THETA.to_numpy())
    compilations.clear()
    for names in ["tv", "web"], ["radio", "print"]:
        result = play(ARMS.set_axis(names, axis=1), THETA.set_axis(names))
        assert result.data.equals(plain.data)
        assert repr(result.cases[0].environment) == repr(plain.cases[0].environment)
    assert not compilations
    assert [field.name for field in dataclasses.fields(Stubborn(1))] == ["arm"]
    assert [*plain.cases[0].environment["arguments"]["actions"]["arguments"]] == [
        "arms",
        "fixed",
        "available",
    ]


def test_a_jitted_function_never_hands_back_another_objects_labels():
    through = jax.jit(lambda actions: actions)
    through(jb.FiniteSet(ARMS))
    actions = through(jb.FiniteSet(ARMS[["web", "tv"]]))
    assert through._cache_size() == 1
    assert jb.StochasticLinear(actions, BACKWARDS).theta.tolist() == [0.2, 0.9]


@pytest.mark.wide
def test_a_studys_files_are_matched_by_their_headers(tmp_path):
    ARMS.to_csv(tmp_path / "arms.csv", index=False)
    (tmp_path / "theta.csv").write_text("channel,effect\nweb,0.2\ntv,0.9\n")
    (tmp_path / "study.toml").write_text("""
        horizon = 2
        runs = 1
        policy = { type = "Uniform" }
        [environment]
        type = "StochasticLinear"
        actions = "arms.csv"
        theta = { file = "theta.csv", index = "channel" }
    """)
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    [case] = jb.load(tmp_path / "out/result.nc").cases
    np.testing.assert_array_equal(case.environment["arguments"]["theta"], [0.9, 0.2])
