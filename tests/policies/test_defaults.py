"""Default parameters in any units of reward, and policies with phases whose rewards come late."""

import warnings

import jax
import numpy as np
import pytest
from compiled import wide

import jaxbandits as jb
from jaxbandits.results import storage

ARMS = np.array([[1, 0], [0, 1], [0.6, 0.8], [-0.8, 0.6]])
THETA = np.array([0.8, -0.6])
SCALES = [1 / 128, 1 / 8, 1, 128]  # powers of two, which change no rounding
STOCHASTIC = [
    *[jb.LinUCB, jb.OFUL, jb.RarelySwitchingOFUL, jb.DiscountedLinUCB, jb.SlidingWindowLinUCB],
    *[jb.LinIDS, jb.EnsembleSampling, jb.LinPHE, jb.Greedy, jb.EpsilonGreedy],
    *[jb.ExploreThenCommit, jb.DynLinUCB, jb.BatchedExp3],
]
ADVERSARIAL = [
    *[jb.FPL, jb.LazyLeader, jb.MultiplicativeFPL, jb.Hedge, jb.AdaHedge, jb.OGD, jb.Exp2, jb.Exp3],
    *[jb.ExponentiatedGradient, jb.ResamplingFPL, jb.CombUCB1, jb.BlockReduction],
]


def stochastic(scale):
    return jb.StochasticLinear(ARMS, scale * THETA, scale * 0.1)


def adversarial(scale):
    return jb.Adversarial(jb.Simplex(3), jb.UniformCosts(0, scale * np.array([1, 0.8, 0.5])))


@pytest.mark.parametrize(
    "env, policy",
    [
        (stochastic, jb.LinTS),
        wide(stochastic, jb.PhasedElimination),
        wide(stochastic, jb.SupLinUCB),
        *(pytest.param(stochastic, x, marks=pytest.mark.slow) for x in STOCHASTIC),
        *(pytest.param(adversarial, x, marks=pytest.mark.slow) for x in ADVERSARIAL),
    ],
)
def test_the_regret_and_its_bound_scale_with_the_rewards(env, policy):
    result = jb.simulate(jb.grid(env, scale=SCALES), policy(), horizon=2000, runs=8, record=1)
    in_units = result.regret.values[..., 0] / np.c_[SCALES]
    np.testing.assert_allclose(in_units, in_units[[2] * 4], rtol=1e-9)
    if policy in (jb.PhasedElimination, jb.SupLinUCB):
        bounds = result.summary()["bound"].values / SCALES
        np.testing.assert_allclose(bounds, bounds[2], rtol=1e-9)
        assert in_units.max() < bounds[2]


@pytest.mark.parametrize(
    "problem, reg",
    [
        ({"noise_std": 0.1, "theta_bound": 1.0}, 0.02),
        ({"noise_std": 1.0, "theta_bound": 100.0}, 2e-4),
        ({"noise_std": 1.0, "theta_bound": 1.0}, 1),
        ({"noise_std": 0.1}, 1),
    ],
)
def test_the_default_prior_is_never_narrower_than_the_declared_norm(problem, reg):
    problem = jb.Problem(jb.FiniteSet(ARMS), 100, **problem)
    assert jax.jit(jb.LinTS.tuned)(jb.LinTS(), problem).reg == pytest.approx(reg)


@pytest.mark.wide
def test_dynlinucb_holds_a_round_longer_where_the_published_rule_never_learns():
    def system(rho):
        return jb.DynamicalLinear(
            np.eye(2), A=[[rho]], B=[[1, 0]], omega=[1], theta=[0, 0.5], noise_std=0.1,
            state_noise_std=0,
        )  # fmt: skip

    envs = jb.grid(system, rho=[0.0, 0.2])
    default = jb.simulate(envs, jb.DynLinUCB(), horizon=10**5, runs=4, record=1)
    with pytest.warns(UserWarning, match="extra_hold=1"):
        policies = jb.grid(jb.DynLinUCB, extra_hold=[0, 1])
        by_hand = jb.simulate(envs, policies, horizon=10**5, runs=4, record=1).regret
    np.testing.assert_array_equal(default.regret, [by_hand[0, 1], by_hand[1, 0]])
    assert by_hand[0, 1].max() < by_hand[0, 0].min() / 10


@pytest.mark.wide
@pytest.mark.parametrize(
    "then, now",
    [(jb.LinTS(1), jb.LinTS()), (jb.PhasedElimination(unit=1), jb.PhasedElimination())],
    ids=["reg", "unit"],
)
def test_a_result_stored_under_a_former_default_replays_as_it_was(then, now, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier, warnings.catch_warnings(action="ignore"):
        earlier.setattr(storage, "FORMAT_VERSION", 2)
        stored = jb.simulate(stochastic(8), then, horizon=2000, runs=2)
        stored.save(tmp_path / "result.nc")
    assert not stored.regret.equals(jb.simulate(stochastic(8), now, horizon=2000, runs=2).regret)
    for policy in then, now:
        replay = jb.load(tmp_path / "result.nc").replay(1, original=(stochastic(8), policy))
        assert replay.mismatch is None


def arms_played(policy, delay):
    env = jb.StochasticLinear(np.eye(3), [0.5, 0.3, 0], delay=delay)
    result = jb.simulate(env, policy, horizon=400, runs=32, record=400, trace=["arm", "earned"])
    return result["arm"].values, result["earned"].values


@pytest.mark.parametrize("delay", [150, wide(1)])
def test_explore_then_commit_waits_for_its_rewards(delay):
    arms, earned = arms_played(jb.ExploreThenCommit(20), delay)
    best = earned[:, :60].reshape(-1, 20, 3).sum(axis=1).argmax(axis=1)
    assert (arms[:, 60 + delay :] == best[:, None]).all() and len(set(best)) > 1


@pytest.mark.wide
def test_explore_then_commit_waits_out_a_random_delay():
    env = jb.StochasticLinear(np.eye(3), [0, 0.5, 0.3], 0.0, delay=jb.RandomDelay(100, 150))
    result = jb.simulate(
        env, jb.ExploreThenCommit(1, reg=1e-3), horizon=200, runs=32, record=200, trace="arm"
    )
    assert (result["arm"][:, 153:] == 1).all()


@pytest.mark.wide
def test_perturbed_history_learns_although_its_opening_rewards_come_late():
    env = jb.StochasticLinear(ARMS, THETA, 0.1, delay=150)
    regret = jb.simulate(env, jb.LinPHE(), horizon=2000, runs=16, record=2).regret.mean("run")
    assert regret[1] - regret[0] < 10


class Late(jb.Adversarial):
    def problem(self, horizon):
        return super().problem(horizon).replace(delay=3)


@pytest.mark.parametrize(
    "policy",
    [jb.PhasedElimination, jb.SupLinUCB, jb.BlockReduction, jb.BatchedExp3, jb.ResamplingFPL],
)
def test_a_policy_that_cannot_wait_is_refused(policy):
    with pytest.raises(ValueError, match="needs each reward at once"):
        jb.simulate(Late(jb.Simplex(2), jb.UniformCosts()), policy(), horizon=10, runs=1)
