from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
from compiled import wide
from helpers import ARMS, THETA, EpsilonGreedy, small_env

import jaxbandits as jb

OPTIONS = {"horizon": 40, "runs": 5, "record": [7, 40]}


def width(state, a):
    return a @ state[0].inverse @ a


PROBES = {
    "before": jb.Probe(lambda step: width(step.state, step.action.vector), "sum"),
    "after": jb.Probe(lambda step: width(step.next_state, step.action.vector), "min"),
    "paid": jb.Probe(lambda step: step.t * step.feedback.reward, "max"),
    "lost": jb.Probe(lambda step: step.env.regret(step.env_state)),
    "second": jb.Probe(lambda step: step.action.index == 1, "sum"),
}


def by_hand(run):
    """The five probes at every round, from a run's actions and rewards."""
    V, before, after = np.eye(3), [], []
    for a in run["action"].values:
        before.append(a @ np.linalg.solve(V, a))
        V = V + np.outer(a, a)
        after.append(a @ np.linalg.solve(V, a))
    return {
        "before": np.cumsum(before),
        "after": np.minimum.accumulate(after),
        "paid": np.maximum.accumulate(run["round"].values * run["reward"].values),
        "lost": np.r_[0, run["regret"].values[:-1]],
        "second": np.cumsum(run["arm"].values == 1),
    }


@pytest.mark.parametrize(
    "options",
    [
        {},
        wide({"backend": "xla"}),
        wide({"dtype": "float32"}),
        {"keep": "statistics"},
        {"executor": ThreadPoolExecutor(1)},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_probes_see_every_round_and_change_none(options):
    pair = small_env(), jb.grid(EpsilonGreedy, epsilon=[0.2, 0.6])
    probed = jb.simulate(*pair, **OPTIONS, probes=PROBES, **options).data
    every = OPTIONS | {"record": 40, "trace": ["action", "arm", "reward"]}
    plain = jb.simulate(*pair, **every, dtype=options.get("dtype", "float64")).data
    for epsilon, run in (0.2, 0), (0.6, 4):
        whole = plain.sel(epsilon=epsilon, run=run)
        for name, expected in (by_hand(whole) | {"regret": whole["regret"].values}).items():
            kept = probed[name].sel(epsilon=epsilon, run=run)
            np.testing.assert_allclose(kept, expected[kept["round"] - 1], 1e-5, 1e-6, err_msg=name)


def test_a_probe_sees_its_own_instance_the_tuned_policy_and_a_late_reward():
    def family(key):
        return jb.random_instance(key).replace(delay=2)

    probes = {
        "norm": jb.Probe(lambda step: step.policy.theta_bound - step.env.theta[0]),
        "arrived": jb.Probe(lambda step: step.feedback.arrived, "sum"),
    }
    result = jb.simulate(family, jb.LinUCB(), **OPTIONS, probes=probes)
    theta = result.replay(3).env.theta
    assert result["norm"].values[3] == pytest.approx(np.linalg.norm(theta) - theta[0])
    assert (result["arrived"] == [5, 38]).all()


def test_a_probe_that_reads_a_global_sees_it_change(tmp_path):
    factor = [1]
    probes = {"x": jb.Probe(lambda step: factor[0] * step.t)}
    pair, options = (small_env(), jb.Uniform()), OPTIONS | {"checkpoint": tmp_path}
    assert jb.simulate(*pair, **options, probes=probes)["x"].max() == 40
    factor[0] = 2
    assert jb.simulate(*pair, **OPTIONS, probes=probes)["x"].max() == 80
    for other in probes, None:
        with pytest.raises(ValueError, match="checkpoint"):
            jb.simulate(*pair, **options, probes=other)


def test_a_pair_that_jumps_needs_jump_false():
    pair, probes = (jb.paper_instance("real"), jb.DynLinUCB()), {"n": jb.Probe(lambda _: 1, "sum")}
    with pytest.raises(ValueError, match="jump=False"):
        jb.simulate(*pair, **OPTIONS, probes=probes)
    assert (jb.simulate(*pair, **OPTIONS, probes=probes, jump=False)["n"] == [7, 40]).all()


def test_infinity_is_kept_and_a_nan_is_named():
    def play(function, keep="sum"):
        probes = {"x": jb.Probe(function, keep)}
        return jb.simulate(small_env(), jb.Uniform(), **OPTIONS, dtype="float32", probes=probes)

    assert play(lambda step: 1 / (step.t - 9.0) ** 2)["x"].values[0, -1] == np.inf
    with pytest.raises(FloatingPointError, match=r"round 10 of run \d, the probe 'x' is a NaN"):
        play(lambda step: jnp.where(step.t == 10, jnp.nan, 0), "last")


@pytest.mark.parametrize(
    "probes, cause",
    [
        ([jb.Probe(abs)], "must be a dict"),
        ({"x": abs}, "must be a Probe"),
        ({"regret": jb.Probe(abs)}, "cannot be named"),
        ({"round": jb.Probe(lambda step: 1)}, "rename one"),
        ({"x": jb.Probe(lambda step: step.action.vector)}, "'x' must return one real number"),
        ({"x": jb.Probe(lambda step: None)}, "'x' must return one real number"),
        ({"x": jb.Probe(lambda step: 1 if step.t > 3 else 0)}, "branches in Python"),
    ],
)
def test_bad_probes(probes, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jb.simulate(jb.StochasticLinear(ARMS, THETA), jb.Uniform(), **OPTIONS, probes=probes)
