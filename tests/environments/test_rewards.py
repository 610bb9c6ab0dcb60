"""Corrupted and logistic rewards, alone and across the engine's options."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from helpers import ARMS, THETA, Always, assert_mean, small_env
from jax.tree_util import Partial
from scipy import stats
from scipy.special import expit

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.theory.ranges import range_of
from jaxbandits.theory.theorems import bounds_for

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def shifted(amount, action, reward, t):
    return reward + amount * (action.index == 1) * (t % 2)


def attacked(env, budget=3.0, amount=-0.8):
    return jb.Corrupted(env, Partial(shifted, amount), budget)


@pytest.mark.parametrize(
    "delay, dtype", [(0, "float64"), slow(2, "float32"), slow(jb.RandomDelay(2, 5), "float64")]
)
def test_an_attack_is_paid_from_its_budget_and_leaves_the_regret_alone(delay, dtype):
    honest, trace = small_env(delay=delay), ["reward", "earned"] if delay else ["reward"]
    envs = {"attacked": jb.grid(functools.partial(attacked, honest), budget=[0, 3, 99])}
    options = {"horizon": 30, "runs": 4, "record": 30, "trace": trace, "dtype": dtype}
    # Constant's action has no index, which the attack must be given all the same.
    policy = jb.Constant(ARMS[1])
    result, plain = (jb.simulate(x, policy, **options) for x in (envs, honest))
    for case in result.cases:
        own, budget = result.data.sel(case.labels), case.labels["budget"]
        spent = np.minimum((0.8 * (np.arange(1, 31) % 2)).cumsum(), budget)
        changes = (plain[trace[-1]] - own[trace[-1]]).values.cumsum(axis=1)
        np.testing.assert_allclose([*changes, *own.spent], [spent] * 8, atol=1e-5)
        np.testing.assert_array_equal(own.regret, plain.regret)
        if budget == 3:  # by now every changed reward has arrived
            np.testing.assert_allclose((plain["reward"] - own.reward).sum("round"), 3, atol=1e-5)


def test_logistic_rewards_have_their_chance_and_the_truth_its_closed_form():
    env, chances = jb.Logistic(ARMS, 4 * THETA, theta_bound=3), expit(ARMS @ (4 * THETA))
    result = jb.simulate(env, Always(2), horizon=200, runs=64, record=200, trace="reward")
    assert set(np.unique(result["reward"])) == {0, 1}
    assert_mean(result["reward"].values, chances[2])
    gaps, truth = np.unique(chances.max() - chances), result.cases[0].truth
    expected = [gaps[1], gaps[-1], 1 / (expit(3) * expit(-3))]
    np.testing.assert_allclose([truth[x] for x in ("min_gap", "max_gap", "kappa")], expected)


def playing(env, policy):
    return lambda: jb.simulate(env, policy, horizon=10, runs=2)


class Late(jb.StochasticLinear):
    def step(self, state, action, t, noise):
        return super().step(state, action, t, noise)


BAD = {
    "budget must be finite and at least 0, got -1": lambda: attacked(small_env(), -1),
    "budget must be finite and at least 0, got -2": lambda: jb.CWOFUL(-2),
    "budget must be finite and at least 0, got inf": lambda: attacked(small_env(), np.inf),
    "delta must lie strictly between 0 and 1, got 0": lambda: jb.GLMUCB(0),
    "delta must lie strictly between 0 and 1, got 1": lambda: jb.ECOLog(1),
    "delta must lie strictly between 0 and 1, got 2": lambda: jb.CWOFUL(delta=2),
    "theta_bound must be": lambda: jb.Logistic(ARMS, THETA, -1),
    "theta must have shape": lambda: jb.Logistic(ARMS, [1, 2]),
    "attack must be a function": lambda: jb.Corrupted(small_env(), 2, 1),
    r"must take \(action, reward, t\)": lambda: jb.Corrupted(small_env(), lambda r: r, 1),
    "attack must give one number": lambda: jb.Corrupted(small_env(), lambda a, r, t: a.vector, 1),
    "For a family": lambda: attacked(jb.random_instance),
    "Corrupted already": lambda: attacked(attacked(small_env())),
    "got Adversarial": lambda: attacked(jb.Adversarial(ARMS, jb.UniformCosts(), "bandit")),
    "delays its rewards": playing(attacked(Late(ARMS, THETA, delay=1)), Always()),
    "the same actions in every round": playing(jb.Logistic(jb.FreshArms(3, 4), THETA), jb.GLMUCB()),
    "cannot list its actions": playing(jb.Logistic(jb.Ball(3), THETA), jb.ECOLog()),
}
PLAYED = {
    "kappa overflows": playing(jb.Logistic(ARMS, THETA, 1000), jb.GLMUCB()),
    "the attack gave a NaN": playing(
        jb.Corrupted(small_env(), lambda a, r, t: jnp.log(5.0 - t), 99), Always()
    ),
}


@pytest.mark.parametrize("cause", [*BAD, *map(slow, PLAYED)])
def test_bad_input_is_refused_by_name(cause):
    with pytest.raises((TypeError, ValueError, FloatingPointError), match=cause):
        (BAD | PLAYED)[cause]()


SETTINGS = {
    "CWOFUL": (lambda *x, **y: attacked(jb.StochasticLinear(*x, 0.3, **y)), jb.CWOFUL),
    "GLMUCB": (jb.Logistic, jb.GLMUCB),
    "ECOLog": (jb.Logistic, jb.ECOLog),
}
each_setting = pytest.mark.parametrize("name", SETTINGS)
FLAT = np.array([[1, 0, 1], [0, 1, 1], [1, 0, 1], [0, 0, 0], [-1, -1, -2]]) / 2
# The actions, theta, the environment's other arguments, and those of `simulate`.
OPTIONS = {
    "arms that repeat and do not span": (FLAT, [2, 0, 0], {}, {"dtype": "float32"}),
    "a mask": (jb.FiniteSet(FLAT, available=[0, 1, 0, 1, 1]), [0, 2, 0], {}, {}),
    "a polytope": (jb.Hypercube(2), [0.8, -0.6], {}, {}),
    "fresh arms": (jb.FreshArms(2, 5, 0.8), [2, 0], {}, {}),
    "a delay and a drift": (FLAT, jb.Drift([[2, 0, 0], [1, 0, 0]], 50), {"delay": 3}, {}),
    "a random delay": (FLAT, [2, 0, 0], {"delay": jb.RandomDelay(3, 9)}, {"backend": "xla"}),
}


@each_setting
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.slow
def test_it_learns_within_the_ranges_and_replays(name, option):
    (make, policy), (actions, theta, arguments, options) = SETTINGS[name], OPTIONS[option]
    env = make(actions, theta, **arguments)
    play = functools.partial(jb.simulate, env, horizon=8000, runs=8, trace="reward", **options)
    if (name, option) == ("GLMUCB", "fresh arms"):
        with pytest.raises(ValueError, match="the same actions"):
            play(policy())
        return
    result = play(policy())
    assert result.regret[..., -1].mean() < play(jb.Uniform()).regret[..., -1].mean() / 2
    assert (result.regret.diff("round") >= -1e-9).all()  # a masked arm would have a negative gap
    for variable in result.data:
        low, high = range_of(result.cases[0], variable, result.data["round"].values)
        assert np.isfinite([low, high]).all()
        assert ((low <= result[variable]) & (result[variable] <= high)).all()
    assert result.replay(3).mismatch is None


@each_setting
@pytest.mark.slow
def test_a_single_arm_or_nothing_to_learn_gives_no_regret(name):
    make, policy = SETTINGS[name]
    envs = {
        "one": make([[1, 2]], [1, 1]),
        "0": make([[1, 2]], [0, 0]),
        "zero": make([[0, 0]], [1, 1]),
    }
    assert (jb.simulate(envs, policy(), horizon=200, runs=4).regret == 0).all()


@pytest.mark.slow
def test_a_family_is_told_one_budget_and_one_norm_and_has_no_lower_bound():
    def family(key):
        budget, size = jax.random.choice(key, jnp.array([1.0, 2, 4]), (2,))
        return attacked(jb.StochasticLinear(np.eye(2), size * jnp.array([1, 0])), budget)

    [case] = jb.simulate(family, jb.CWOFUL(), horizon=20, runs=32).cases
    assert case.told == {"budget": 4, "theta_bound": 4} and case.tuned["budget"] == 4
    assert set(case.truth["budget"]) == {1, 2, 4}
    assert [(x.name, x.unmet) for x in bounds_for(case, "regret")] == [("Corruption bound", [])]
    assert range_of(case, "reward", np.ones(1))[1] == 4 + 5.5 + 4


@pytest.mark.slow
def test_the_hard_familys_lower_bound_is_not_claimed_for_other_rewards():
    def hard(wrap, key, horizon):
        return wrap(jb.hypercube_instance(key, horizon))

    for wrap in attacked, lambda env: jb.Logistic(env.actions, env.theta):
        [case] = jb.simulate(functools.partial(hard, wrap), jb.OFUL(), horizon=20, runs=4).cases
        assert {(x.side, bool(x.unmet)) for x in bounds_for(case, "regret")} == {("upper", True)}


@pytest.mark.slow
def test_another_environment_can_be_attacked_and_gets_no_theorem():
    for honest in Late(ARMS, THETA), jb.Classification(ARMS, [0, 1, 0, 1, 2, 2]):
        result = jb.simulate(
            jb.Corrupted(honest, lambda a, r, t: r - 1, 2.5), jb.CWOFUL(), horizon=9, runs=2
        )
        assert np.allclose(result["spent"], np.minimum(np.arange(1, 10), 2.5))
        assert bounds_for(result.cases[0], "regret") == []


TOTAL = {"total": jb.Probe(lambda step: step.feedback.reward, "sum")}


@pytest.mark.parametrize(
    "env, above, truth",
    [
        slow(jb.Logistic([[1], [2]], [-0.5]), 29.5, stats.binom.sf(29, 40, expit(-1))),
        slow(attacked(jb.Logistic([[1], [2]], [-0.5])), 26.5, stats.binom.sf(29, 40, expit(-1))),
        slow(attacked(jb.StochasticLinear([[1], [2]], [0])), 35, stats.norm.sf(38 / 40**0.5)),
        slow(attacked(Late([[1], [2]], [0])), 10, stats.norm.sf(13 / 40**0.5)),
    ],
)
def test_tail_agrees_with_a_closed_form(env, above, truth):
    options = {"variable": "total", "probes": TOTAL, "budget": 40 * 2**15}
    rare = jb.tail(env, Always(1), horizon=40, above=above, **options)
    assert abs(rare.probability - truth) < 4 * rare.sem < 0.3 * truth
    assert ("plain" in rare.note) == (truth > 0.01)
    assert rare.replay().data["total"][-1] > above


@each_setting
@pytest.mark.slow
def test_it_is_saved_resumed_settled_tuned_and_searched(name, tmp_path, played):
    make, policy = SETTINGS[name]
    env, options = make(np.eye(2), [0.2, 1.5]), {"horizon": 300, "runs": 8}
    first = jb.simulate(env, policy(), checkpoint=tmp_path / "c", **options)
    played.clear()
    again = jb.simulate(env, policy(), checkpoint=tmp_path / "c", **options)
    assert not played
    xr.testing.assert_equal(first.data, again.data)
    first.save(tmp_path / "r.nc")
    loaded = jb.load(tmp_path / "r.nc")
    assert loaded.replay(1, original=(env, policy())).mismatch is None
    mean = first.regret[..., -1].mean().item()
    for factor, status in (1.5, "consistent"), (0.6, "violated"):
        claim = {"holds": "expectation", "rounds": [300]}
        verdict = jb.check_bound(loaded, lambda t, x=factor * mean: x, **claim)
        assert verdict.settle(original=(env, policy())).status == status

    with pytest.warns(UserWarning, match="edge of its grid"):
        tuned = jb.tune(env, jb.grid(policy, multiplier=[1, 100]), horizon=300)
    assert jb.simulate(env, tuned, **options).cases[0].tuned["multiplier"] == 1

    def family(gap):
        return make(np.eye(2), jnp.array([0, gap]))

    over = {"gap": jb.Range(0, 2)}
    found = jb.worst_case(family, policy(), over=over, horizon=100, budget=10**6)
    assert found.env.problem(100).theta_bound == pytest.approx(2)


@pytest.mark.slow
def test_a_search_over_attacks_breaks_a_budget_that_is_too_small_and_declares_the_largest():
    def family(amount, budget):
        return attacked(jb.StochasticLinear(np.eye(2), [0.3, 0.8], 0.1), budget, amount)

    options = {"horizon": 200, "variable": "distance", "budget": 10**6, "delta": 0.01}
    options |= {"over": {"amount": jb.Range(-9, 9), "budget": jb.Range(0, 20)}}
    options |= {"bound": lambda t: 1, "holds": "probability"}
    assert jb.worst_case(family, jb.CWOFUL(0.1), **options).verdict.status == "violated"
    found = jb.worst_case(family, jb.CWOFUL(), **options)
    assert found.verdict.status != "violated" and found.env.budget_bound == 20


STUDY = """
format = 1
horizon = 50
runs = 4
[environment]
type = "Corrupted"
budget = { sweep = [0, 2] }
attack = { type = "attacks:flipping" }
env = { type = "Logistic", actions = [[1, 0], [0, 1]], theta = [1, -1] }
[policies.online]
type = "ECOLog"
[policies.fitted]
type = "GLMUCB"
[policies.weighted]
type = "CWOFUL"
"""


@pytest.mark.slow
def test_a_study_file_nests_the_environments(tmp_path):
    (tmp_path / "attacks.py").write_text("def flipping():\n    return lambda a, r, t: 1 - r\n")
    (tmp_path / "study.toml").write_text(STUDY)
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    spent = jb.load(tmp_path / "out" / "result.nc")["spent"].sel(round=50)
    assert (spent == spent["budget"]).all()


class Hasty(jb.Identifying):
    """It answers the last arm after three rounds."""

    def init(self, problem, key):
        return ()

    def select(self, state, actions, t, noise):
        return actions.action(0), state

    def update(self, state, actions, action, feedback):
        return state

    def stop(self, state, t):
        return t >= 3

    def recommend(self, state, actions):
        return actions.action(1)


@pytest.mark.wide
@pytest.mark.parametrize("wrap", [lambda env: env, attacked])
@pytest.mark.parametrize("scores", [(2.0, -1.0), (-1.0, 2.0)])
def test_a_stopped_runs_answer_is_judged_by_the_honest_chances(wrap, scores):
    result = jb.simulate(wrap(jb.Logistic(np.eye(2), scores)), Hasty(), horizon=9, runs=2)
    ends = [result[name].values[0, -1] for name in ("samples", "wrong", "simple_regret")]
    assert ends == pytest.approx(
        [3, int(scores[0] > scores[1]), expit(2) - expit(scores[1])], abs=1e-15
    )


@pytest.mark.wide
def test_an_attack_fools_identification_and_voids_its_theorem():
    honest = jb.StochasticLinear(np.eye(2), [0.6, 0.3], 0.1)
    envs = jb.grid(
        functools.partial(jb.Corrupted, honest, lambda a, r, t: r + a.index), budget=[0, 50]
    )
    result = jb.simulate(envs, jb.LinGapE(), horizon=2000, runs=32, record=1)
    assert result["wrong"].values[:, :, -1].mean(axis=1).tolist() == [0, 1]
    statuses = [x.status for x in result.check() if x.bound.name == "Error bound"]
    assert statuses == ["inconclusive", "inapplicable"]
