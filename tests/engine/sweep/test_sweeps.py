import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ARMS, THETA, EpsilonGreedy, alternating, small_env

import jaxbandits as jb


def regret(env, policy, horizon=60, runs=3, **options):
    return jb.simulate(env, policy, horizon=horizon, runs=runs, **options).regret


def loops(compilations):
    return sum("advance" in name for name in compilations)


@pytest.mark.parametrize("runs", [3, 1500], ids=["cells share tiles", "cells have their own"])
def test_a_users_policy_sweeps_with_one_compilation(compilations, runs):
    class Fresh(EpsilonGreedy):
        pass

    policies = jb.grid(Fresh, epsilon=[0, 0.3, 1], reg=[1, 0.1])
    envs = jb.grid(small_env, noise_std=[0.5, 2])
    swept = regret(envs, policies, [40, 60], runs)
    assert loops(compilations) == 1
    assert swept.dims == ("noise_std", "epsilon", "reg", "horizon", "run", "round")

    compilations.clear()
    assert regret(envs, policies, [40, 60], runs).identical(swept)
    assert compilations == []

    for epsilon, reg, noise_std in (0.0, 1.0, 0.5), (0.3, 0.1, 2.0), (1.0, 1.0, 2.0):
        alone = regret(small_env(noise_std=noise_std), EpsilonGreedy(epsilon, reg))
        cell = swept.sel(epsilon=epsilon, reg=reg, noise_std=noise_std, horizon=60)
        np.testing.assert_array_equal(cell[:3], alone)


def test_a_users_policy_is_traced_at_most_twice_in_a_call_whatever_the_sweep():
    class Counted(EpsilonGreedy):
        @chex.assert_max_traces(n=2)  # once to find the state's dtypes, and once with them
        def select(self, state, actions, t, noise):
            return super().select(state, actions, t, noise)

    chex.clear_trace_counter()
    policies = jb.grid(Counted, epsilon=[0.1, 0.3], reg=[1, 0.1])
    assert regret(jb.grid(small_env, noise_std=[0.5, 2]), policies, [40, 60]).sizes["horizon"] == 2
    with pytest.raises(AssertionError, match="traced > 2 times"):
        regret(small_env(), policies)


def test_new_numbers_seeds_horizons_and_records_do_not_compile(compilations):
    regret(small_env(), jb.LinUCB())
    compilations.clear()
    regret(jb.StochasticLinear(2 * ARMS, -THETA, 3), jb.LinUCB(reg=7), 999, seed=4, record=5)
    assert compilations == []


def test_named_policies_broadcast_over_each_others_axes():
    policies = {
        "ucb": jb.grid(jb.LinUCB, reg=[1, 9]),
        "eps": jb.grid(EpsilonGreedy, epsilon=[0, 1]),
    }
    result = jb.simulate(small_env(), policies, horizon=60, runs=3)
    assert result.regret.dims == ("policy", "reg", "epsilon", "run", "round")
    assert len(result.cases) == 4
    for copy in result.regret.sel(policy="ucb", reg=9):
        np.testing.assert_array_equal(copy, regret(small_env(), jb.LinUCB(9)))


def test_an_axis_may_change_shapes(compilations):
    envs = jb.grid(
        lambda dim, scale: jb.StochasticLinear(np.eye(dim), scale * np.arange(dim)),
        dim=[11, 13],
        scale=[0, 1],
    )
    swept = regret(envs, jb.LinUCB(), record=1)
    assert loops(compilations) == 2
    assert (swept.sel(scale=0) == 0).all() and (swept.sel(scale=1) > 0).all()


def test_labels():
    def axis(values):
        return jb.grid(lambda x: x, x=values).axes["x"]

    assert axis(np.array([0.1, 1])) == [0.1, 1.0]
    assert axis(jnp.arange(2)) == [0, 1]
    assert axis([None, 0.5]) == ["None", "0.5"]
    assert axis([THETA, -THETA]) == [0, 1]
    assert axis({"up": THETA, "down": -THETA}) == ["up", "down"]
    assert jb.grid(lambda x: x, x={"one": 1}).cells == [({"x": "one"}, 1)]


@pytest.mark.parametrize(
    "values, labels",
    [
        (np.float32([0.1, 0.3, 123.456]), [0.1, 0.3, 123.456]),
        (np.arange(0.1, 0.45, 0.1), [0.1, 0.2, 0.3, 0.4]),
        (np.arange(-1, 1, 0.01), [k / 100 for k in range(-100, 100)]),
        (np.float32(0.1) * np.arange(-9, 9, dtype="f"), [k / 10 for k in range(-9, 9)]),
        ([2.0**-20, 1e-30, np.pi, 0.1000001], None),
        ([0.3, 0.1 + 0.2], None),
    ],
)
def test_a_number_is_labelled_as_it_would_be_written(values, labels):
    swept = jb.grid(lambda x: x, x=values)
    assert swept.axes["x"] == (labels or values)
    assert [made for _, made in swept.cells] == list(values)


@pytest.mark.wide
@pytest.mark.parametrize("is_old", [False, True], ids=["today's labels", "labels stored unrounded"])
def test_a_label_is_found_in_any_spelling(is_old, monkeypatch):
    regs, deltas = jnp.array([0.1, 0.3, 1.0]), np.arange(0.1, 0.35, 0.1)

    def policies():
        return jb.grid(jb.LinUCB, reg=regs, delta=deltas, multiplier=deltas)

    with monkeypatch.context() as earlier:
        if is_old:
            earlier.setitem(jb.grid.__globals__, "axis_as_written", list)
        result = jb.simulate(small_env(), policies(), horizon=20, runs=4)
    expected = result.regret.isel(reg=0, delta=2, multiplier=0)
    if not is_old:
        assert result.regret.sel(reg=0.1, delta=0.3, multiplier=0.1).equals(expected)
    for reg, delta in (0.1, 0.3), (regs[0], deltas[2]):
        labels = {"reg": reg, "delta": delta, "multiplier": 0.1}
        np.testing.assert_array_equal(result.sel(**labels).regret, expected)
        assert result.replay(1, original=(small_env(), policies()), **labels).mismatch is None
        assert len(result.differences(over="reg", baseline=reg)) == 2 * 9
    result.plot_heatmap("delta", "multiplier", at={"reg": regs[0]})
    with pytest.raises(ValueError, match=r"nearest is 0\.3"):
        result.sel(reg=0.41)


def test_each_horizon_is_an_experiment_of_its_own():
    env = alternating()
    both = regret(env, jb.FPL(), [400, 100], record=4)
    assert both["round"].values.tolist() == [25, 50, 75, 100, 200, 300, 400]
    short = both.sel(horizon=100)
    np.testing.assert_array_equal(short[:, :4], regret(env, jb.FPL(), 100, record=4))
    assert np.isnan(short[:, 4:]).all()


@pytest.mark.parametrize("runs", [1, 2, 37])
@pytest.mark.parametrize("horizon", [1, 2, 129, 1000])
def test_any_runs_and_horizon(runs, horizon):
    values = regret(alternating(), jb.BeTheLeader(), horizon, runs)
    assert values.shape == (runs, min(horizon, 200))
    rounds = values["round"].values
    assert rounds[-1] == horizon
    best = np.where(rounds % 2, rounds / 2 - 1 / 6, rounds / 2 - 1 / 3)
    np.testing.assert_allclose(values, np.tile(1 / 3 - best, (runs, 1)), atol=1e-10)


def scaled_instance(key, horizon, scale=1.0):
    theta = scale * jax.random.normal(key, (3,)) / horizon**0.5
    return jb.StochasticLinear(ARMS, theta, theta_bound=1)


@pytest.mark.wide
def test_each_run_has_its_own_instance(x64, compilations):
    result = jb.simulate(scaled_instance, jb.LinUCB(), horizon=[25, 100], runs=2100, record=1)
    norms = [case.truth["theta_norm"] for case in result.cases]
    assert len(set(norms[0])) == 2100
    np.testing.assert_allclose(norms[0], 2 * norms[1])
    for run in 0, 2099:
        key = jb.run_key(0, run)
        env = scaled_instance(jax.random.fold_in(key, 0), 100)
        replay = jb.rollout(env, jb.LinUCB(), key, 100)["regret"][-1]
        assert result.regret.sel(horizon=100, round=100, run=run) == pytest.approx(float(replay))

    compilations.clear()
    jb.simulate(scaled_instance, jb.LinUCB(), horizon=[25, 100], runs=2100, record=1)
    assert compilations == []


def test_a_grid_of_instance_functions():
    swept = regret(jb.grid(scaled_instance, scale=[0.0, 1.0]), jb.LinUCB())
    assert (swept.sel(scale=0) == 0).all()
    np.testing.assert_allclose(swept.sel(scale=1), regret(scaled_instance, jb.LinUCB()))


def test_an_instance_function_sees_a_changed_global():
    scale = 1.0

    def instance(key):
        return jb.StochasticLinear(ARMS, scale * jax.random.normal(key, (3,)), theta_bound=5)

    assert regret(instance, jb.LinUCB()).max() > 0
    scale = 0.0
    assert regret(instance, jb.LinUCB()).max() == 0


def random_system(key, largest=0.9):
    A = jnp.diag(jax.random.uniform(key, (2,), maxval=largest))
    return jb.DynamicalLinear(
        np.eye(2), A=A, B=np.eye(2), omega=[1, 1], theta=[0, 1], noise_std=0.1, state_noise_std=0
    )


@pytest.mark.wide
def test_each_run_has_its_own_system_and_is_told_one_bound(x64):
    result = jb.simulate(random_system, jb.DynLinUCB(extra_hold=1), horizon=200, runs=6, jump=False)
    told = jb.Dynamics(phi=1.0, omega_bound=2**0.5, input_bound=1.0, **result.cases[0].told)
    key = jb.run_key(0, 5)
    env = random_system(jax.random.fold_in(key, 0))
    replay = jb.rollout(env.replace(dynamics=told), jb.DynLinUCB(extra_hold=1), key, 200)
    np.testing.assert_allclose(result.regret[5], replay["regret"], atol=1e-10)
    assert 0.9 <= result.cases[0].tuned["rho"] < 0.91
    assert result.summary()["bound"].item() > result.summary()["mean"].item()


def test_a_bad_instance_is_refused_by_run_before_the_loop_compiles(compilations):
    with pytest.raises(ValueError, match=r"env of run \d+: A must have a spectral radius below 1"):
        regret(lambda key: random_system(key, 1.01), jb.DynLinUCB(), runs=2000)
    assert loops(compilations) == 0
