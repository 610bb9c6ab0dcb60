"""A policy is told one bound for a whole family, and never each instance's own."""

import json
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from compiled import wide

import jaxbandits as jb
from jaxbandits.engine.sweep import declared

E = np.eye(2)


def simulate(env, policy, runs=6, **options):
    return jb.simulate(env, policy, horizon=40, runs=runs, record=4, **options)


def noisy(key, **bounds):
    level = jax.random.uniform(key, minval=0.1, maxval=2)
    return jb.StochasticLinear(E, [0.5, 0], level, **bounds)


def gaussian(key, **bounds):
    return jb.StochasticLinear(E, jax.random.normal(key, (2,)), **bounds)


def test_one_noise_level_is_told_whatever_the_runs_and_the_seed():
    result = simulate(noisy, jb.LinUCB())
    [case] = result.cases
    assert 2 <= case.tuned["noise_std"] < 2.02 and np.ptp(case.truth["noise_std"]) > 0.5
    assert case.told == {"noise_std": case.declared["noise_std"]}
    assert simulate(noisy, jb.LinUCB(), seed=9).cases[0].told == case.told
    np.testing.assert_array_equal(simulate(noisy, jb.LinUCB(), 2).regret, result.regret[:2])
    by_hand = simulate(noisy, jb.LinUCB(noise_std=case.tuned["noise_std"]))
    np.testing.assert_array_equal(by_hand.regret, result.regret)
    assert not by_hand.cases[0].told


def test_a_number_with_no_bound_is_asked_for_only_if_it_is_read(played):
    with pytest.raises(ValueError, match=r"LinUCB reads the declared theta_bound.*give the env"):
        simulate(gaussian, {"blind": jb.Uniform(), "told": jb.LinUCB()})
    assert not played
    assert not simulate(gaussian, jb.Uniform()).cases[0].told


@pytest.mark.parametrize(
    "law, end",
    [
        (scipy.stats.uniform(-3, 2), -1),
        (scipy.stats.uniform(-3, 3), 0),
        (scipy.stats.beta(2, 2), 1),
        (scipy.stats.bernoulli(0.002), 1),
        (scipy.stats.halfnorm(), np.inf),
        (scipy.stats.chi(100), np.inf),
        (scipy.stats.expon(), np.inf),
        (scipy.stats.lognorm(0.01), np.inf),
    ],
)
def test_the_end_of_a_law_is_covered_or_found_to_be_missing(law, end):
    for seed in range(8):
        found = declared.end_of_sample(np.sort(1.0 * law.rvs(2**16, random_state=seed)))
        assert end <= found <= end + 0.05 * abs(end)


@pytest.mark.parametrize(
    ("family", "policy", "name", "end"),
    [
        (
            lambda key: jb.StochasticLinear(np.eye(10), jax.random.uniform(key, (10,))),
            jb.LinUCB(),
            "theta_bound",
            10**0.5,
        ),
        wide(
            lambda key: jb.Adversarial(np.eye(5), jax.random.uniform(key, (40, 5))),
            jb.FPL(),
            "cost_l1",
            5,
        ),
    ],
)
def test_instances_in_a_box_get_a_bound_though_its_corners_are_never_drawn(
    family, policy, name, end
):
    assert end <= simulate(family, policy).cases[0].told[name] < 1.3 * end


def table(key):
    return jb.Adversarial(jb.Simplex(2), jax.random.uniform(key, (40, 2), minval=1, maxval=3))


def system(key):
    A = jax.random.uniform(key, (1, 1), maxval=0.8)
    return jb.DynamicalLinear(
        E, A=A, B=[[1, 0]], omega=[1], theta=[0, 1], noise_std=0.1, state_noise_std=0
    )


@pytest.mark.wide
@pytest.mark.parametrize(
    "family, policy, ends",
    [
        (table, jb.Exp3(), {"cost_low": 1, "cost_high": 3}),
        (system, jb.DynLinUCB(extra_hold=1), {"rho": 0.8, "state_bound": 5}),
    ],
)
def test_costs_and_dynamics_get_one_bound_and_keep_their_theorems(family, policy, ends):
    result = simulate(family, policy)
    [case] = result.cases
    assert case.told == pytest.approx(ends, rel=0.15)
    assert all(declared.covered(x, end, case.told[x]) for x, end in ends.items())
    assert not any(np.ndim(x) for x in case.tuned.values())
    assert np.isfinite(result.summary()["bound"].item())


@pytest.mark.wide
def test_the_bound_reaches_replay_settle_executors_and_checkpoints(tmp_path):
    policy = jb.LinUCB()
    result = simulate(noisy, policy, checkpoint=tmp_path / "saved")
    result.save(tmp_path / "result.nc")
    loaded, told = jb.load(tmp_path / "result.nc"), result.cases[0].told
    replay = loaded.replay(3, original=(noisy, policy))
    assert replay.mismatch is None and replay.policy.noise_std == told["noise_std"]
    verdict = jb.check_bound(loaded, lambda t: 0.2 * t, holds="expectation", rounds=[40])
    assert verdict.settle(original=(noisy, policy), max_runs=256).runs > 6
    with ThreadPoolExecutor(1) as executor:
        more = simulate(noisy, policy, 9, checkpoint=tmp_path / "saved", executor=executor)
    np.testing.assert_array_equal(more.regret, simulate(noisy, jb.LinUCB(**told), 9).regret)

    manifest = json.loads((path := tmp_path / "saved" / "study.json").read_text())
    del manifest["study"]["cells"][0]["told"]  # as when each run was told its own
    path.write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=r"different study.*told"):
        simulate(noisy, policy, checkpoint=tmp_path / "saved")


@pytest.mark.wide
def test_a_result_whose_runs_were_told_their_own_replays_and_keeps_its_remark(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(declared, "read_by", lambda *_: [])
        result = simulate(gaussian, jb.LinUCB())
    result.cases[0].truth["policy_is_told_norm"] = True
    assert result.replay(3).mismatch is None
    assert all("no learner knows" in x.evidence for x in result.check())


@pytest.mark.wide
def test_tune_asks_too():
    with pytest.raises(ValueError, match="reads the declared theta_bound"):
        jb.tune(gaussian, jb.grid(jb.LinUCB, reg=[1, 2]), horizon=40)


def test_a_run_beyond_the_bound_is_refused(monkeypatch, played):
    monkeypatch.setattr(declared, "end_of_sample", lambda values: np.median(values))
    with pytest.raises(ValueError, match=r"env of run \d+: its noise_std is .* noise_bound"):
        simulate(noisy, jb.LinUCB())
    assert not played


def arms_with(x):
    return jb.StochasticLinear(E, jnp.array([4 * x * (1 - x), 0]), noise_std=1 + x)


def costs(x):
    return jb.Adversarial(jb.Simplex(2), x)


@pytest.mark.wide
@pytest.mark.parametrize(
    "family, box, policy, ends",
    [
        (arms_with, jb.Range(0, 0.9), jb.LinUCB(), {"noise_std": 1.9, "theta_bound": 1}),
        (costs, jb.Range(-1, 2, shape=(8, 2)), jb.Hedge(), {"cost_gap": 3}),
    ],
)
def test_a_search_tells_the_greatest_in_its_box(family, box, policy, ends):
    found = jb.worst_case(family, policy, over={"x": box}, horizon=8, budget=10**5, max_runs=16)
    assert found.result.cases[0].told == pytest.approx(ends, rel=1e-6) and not found.skipped
    again = jb.simulate(found.env, policy, horizon=8, runs=16)
    np.testing.assert_array_equal(again.regret, found.result.regret)


@pytest.mark.wide
def test_a_search_asks_for_a_number_that_has_a_pole_in_its_box():
    def steep(x):
        return jb.StochasticLinear(E, jnp.array([1 / (x - 0.3), 0]))

    with pytest.raises(ValueError, match="reads the declared theta_bound"):
        jb.worst_case(steep, jb.LinUCB(), over={"x": jb.Range(0, 1)}, horizon=8)


@pytest.mark.wide
def test_declared_dynamics_must_cover_the_system():
    own = system(jax.random.key(0))
    with pytest.raises(ValueError, match=r"dynamics\.omega_bound must be at least the system's"):
        own.replace(dynamics=jb.Dynamics(0.9, 1.0, 0.5, 1.0))


@pytest.mark.slow
def test_random_systems_keep_within_the_phi_that_they_declare(x64):
    keys = jax.random.split(jax.random.key(0), 32)
    draw = jax.jit(jax.vmap(lambda key, phi: jb.random_system(key, phi=phi).A, (0, None)))
    free, held = draw(keys, None), draw(keys, 2.0)

    def phi(A):
        return max(np.linalg.norm(np.linalg.matrix_power(2 * A, k), 2) for k in range(200))

    fits = np.array([phi(A) <= 2 for A in np.asarray(free)])
    assert 0 < fits.sum() < 32 and max(map(phi, np.asarray(held))) <= 2
    np.testing.assert_array_equal(held[fits], free[fits])
    np.testing.assert_allclose(np.abs(np.linalg.eigvals(held)).max(axis=1), 0.5)
