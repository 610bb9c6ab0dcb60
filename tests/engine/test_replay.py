import pickle

import jax
import numpy as np
import pytest
from compiled import wide_but
from helpers import Always, EpsilonGreedy, alternating, small_env

import jaxbandits as jb

POLICIES = {"ucb": jb.grid(jb.LinUCB, reg=[0.1, 2]), "own": EpsilonGreedy()}
SYSTEM = jb.paper_instance("real")
CASES = {
    "sweep": (small_env(), POLICIES, {"horizon": [50, 300]}, {"policy": "ucb", "reg": 2}),
    "no such axis": (small_env(delay=2), POLICIES, {"trace": "pulls"}, {"policy": "own"}),
    "family": (jb.random_instance, jb.LinTS(), {"dtype": "float32"}, {}),
    "statistics": (alternating(), jb.FPL(), {"keep": "statistics", "backend": "xla"}, {}),
    "jumps": (SYSTEM, jb.DynLinUCB(), {"trace": "reward", "horizon": 3000}, {}),
}


@pytest.mark.filterwarnings("error:.*does not match")
@pytest.mark.parametrize("name", wide_but(["sweep", "jumps"], CASES))
def test_a_loaded_run_comes_back_whole(name, tmp_path):
    env, policy, options, labels = CASES[name]
    options = {"horizon": 300, "runs": 20, "record": 7, "seed": 3} | options
    labels = labels | ({"horizon": 300} if name == "sweep" else {})
    jb.simulate(env, policy, **options).save(tmp_path / "r.nc")
    loaded = jb.load(tmp_path / "r.nc")
    run = loaded.replay(17, original=(env, policy), **labels)
    horizon = np.max(options["horizon"])
    every = jb.simulate(env, policy, **options | {"record": horizon, "keep": "runs"}).data
    every = every.sel(labels | {"run": 17}).sel(round=run.data["round"])
    assert run.mismatch is None and run.data["round"][-1] == horizon
    assert name == "jumps" or run.data.sizes["round"] == horizon
    for variable in every:
        expected = every[variable][0] if "reg" in every.dims else every[variable]
        np.testing.assert_allclose(run.data[variable], expected, 1e-6, 1e-6)
    with pytest.raises(ValueError, match="original="):
        loaded.replay(17, **labels)


def test_the_state_is_the_ridge_regression_of_the_rounds_before():
    result = jb.simulate(jb.random_instance, jb.LinUCB(), horizon=400, runs=9, record=1)
    run = pickle.loads(pickle.dumps(result)).replay(8, original=(jb.random_instance, jb.LinUCB()))
    actions, rewards = run.data["action"].values, run.data["reward"].values
    for t in 200, 3, 0, 400:
        V = np.eye(actions.shape[1]) + actions[:t].T @ actions[:t]
        estimate = np.linalg.solve(V, rewards[:t] @ actions[:t])
        np.testing.assert_allclose(run.state(t).data.estimate, estimate, 1e-8, 1e-10)
    best = (run.env.actions.arms @ run.env.theta).max()
    np.testing.assert_allclose(run.data["regret"], np.cumsum(best - actions @ run.env.theta), 1e-9)
    assert run.policy.theta_bound == pytest.approx(np.linalg.norm(run.env.theta))
    assert result.replay(8, until=5).data.identical(run.data.sel(round=slice(5)))


def test_a_run_that_jumped_has_a_state_at_the_end_of_each_hold():
    run = jb.simulate(SYSTEM, jb.DynLinUCB(), horizon=3000, runs=2, record=7).replay(1)
    ends = run.data["round"].values
    lengths = 1 + np.floor(np.log(np.arange(1, len(ends))) / -np.log(SYSTEM.spectral_radius))
    assert (ends[:-1] == lengths.cumsum()).all()
    actions, rewards = run.data["action"].values[:150], run.data["reward"].values[:150]
    V = run.policy.reg * np.eye(3) + actions.T @ actions
    state = run.state(ends[149])
    np.testing.assert_allclose(state.ridge.estimate, np.linalg.solve(V, rewards @ actions), 1e-8)
    np.testing.assert_array_equal(state.action.vector, actions[-1])  # and not the next hold's
    with pytest.raises(ValueError, match=f"nearest ends of holds are {ends[149]:,} and"):
        run.state(ends[149] + 1)


def test_a_false_lemma_leads_to_the_state_that_broke_it():
    def width(step):
        return step.action.vector @ step.state[0].inverse @ step.action.vector

    probes = {"widths": jb.Probe(width, "sum")}
    result = jb.simulate(small_env(), POLICIES["own"], horizon=100, runs=64, probes=probes)

    def check(factor):
        def lemma(t, dim):
            return factor * dim * np.log1p(t / dim)

        return jb.check_bound(result, lemma, holds="always", variable="widths")

    true, false = check(2), check(1.2)
    assert (true.status, false.status) == ("consistent", "violated")
    run, t = false.replay(), false.round
    a, widths = run.data["action"].values[t - 1], np.r_[0, run.data["widths"].values]
    assert run.run == false.run
    assert widths[t - 1] + a @ run.state(t - 1)[0].inverse @ a == pytest.approx(widths[t])
    assert widths[t] > false.limit[t - 1]
    closest = true.replay().data["widths"] / true.limit
    assert closest.max() == pytest.approx(true.tightness)


def test_a_verdict_on_a_mean_hands_over_the_worst_run_of_its_cell():
    result = jb.simulate(jb.grid(small_env, noise_std=[0, 1]), jb.Greedy(), horizon=50, runs=64)
    verdict = jb.check_bound(result, lambda t, noise_std: 9 - 8 * noise_std, holds="expectation")
    regrets = result.regret.sel(noise_std=1, round=verdict.round)
    assert verdict.replay().run == regrets.argmax("run")


def test_what_cannot_be_replayed_says_why():
    arm = [0]

    class Global(Always):
        def select(self, state, actions, t, noise):
            return actions.action(jax.numpy.where(t > 20, arm[0], 0)), state

    policies = jb.grid(lambda k: Global(k), k=[0, 1])
    result = jb.simulate(small_env(), policies, horizon=100, runs=2, record=4)
    arm[0] = 1
    with pytest.warns(UserWarning, match="does not match the recorded run. At round 25, regret"):
        assert result.replay(0, k=0, until=10).mismatch
    for run, options, cause in [
        (0, {}, "choose one by its labels, such as k=0"),
        (0, {"k": 5}, "k must be one of"),
        (0, {"reg": 1}, "none named 'reg'"),
        (2, {"k": 0}, "run must be between 0 and 1"),
        (0, {"k": 0, "until": 101}, "until must be between"),
        (0, {"k": 0, "original": (small_env(noise_std=2), policies)}, "noise_std is 1.0 there"),
    ]:
        with pytest.raises(ValueError, match=cause):
            result.replay(run, **options)
    summed = jb.simulate(small_env(), jb.Uniform(), horizon=100, runs=8, keep="statistics")
    with pytest.raises(ValueError, match="keep='runs'"):
        jb.check_bound(summed, lambda t: 0.01 * t**2, holds="always").replay()
