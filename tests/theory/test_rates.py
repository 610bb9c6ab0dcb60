import numpy as np
import pytest
from helpers import alternating, random_dag

import jaxbandits as jb

# At these, FPL's 1 / eta = sqrt(T / 2) is even and whole, as its zigzag needs.
HORIZONS = [2**11, 2**13, 2**15, 2**17]


def tuned_zigzag(key, horizon):
    return jb.Adversarial(jb.Hypercube(1), jb.Zigzag(round((horizon / 2) ** 0.5)))


def tuned_block_zigzag(key, horizon):
    block = round((2 * horizon) ** (1 / 3))
    lead = round((horizon / block / 2) ** 0.5)
    return jb.Adversarial(jb.Hypercube(1), jb.Zigzag(lead, block), "bandit")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "policy", "exponent"),
    [
        (alternating(), jb.FTL(), 1),
        (tuned_zigzag, jb.FPL(), 1 / 2),
        (tuned_block_zigzag, jb.BlockReduction(), 2 / 3),
    ],
)
def test_fitted_exponents(env, policy, exponent):
    summary = jb.simulate(env, policy, horizon=HORIZONS, runs=256, record=1).summary()
    slope = np.polyfit(np.log(HORIZONS), np.log(summary["mean"]), 1)[0]
    centred = np.log(HORIZONS) - np.log(HORIZONS).mean()
    error = np.abs(centred) @ (summary["sem"] / summary["mean"]) / (centred @ centred)
    # The reduction's regret has the factor 1 - 1/B, and B runs from 16 to 64: 0.012 of slope.
    assert abs(slope - exponent) < 0.02 + 3 * error


@pytest.mark.slow
def test_on_the_ball_mirror_descent_beats_the_reductions_exponent():
    env = jb.Adversarial(jb.Ball(2), jb.UniformCosts([0.2, -1], [1, -0.6]), "bandit")
    policies = {"mirror": jb.BallMirrorDescent(), "reduction": jb.BlockReduction()}
    result = jb.simulate(env, policies, horizon=[2**14, 2**16, 2**18], runs=32, record=1)
    mirror, reduction = (result.sel(policy=name) for name in policies)
    for one, order in (
        (mirror, lambda T: (T * np.log(T)) ** 0.5),
        (reduction, lambda T: T ** (2 / 3)),
    ):
        assert jb.check_order(one, order, side="equal", tails="light").status == "consistent"
    slower = jb.check_order(mirror, lambda T: T ** (2 / 3), side="lower", tails="light")
    assert slower.status == "violated"


FULL = [jb.FPL(), jb.LazyLeader(), jb.MultiplicativeFPL(), jb.PerturbedBeTheLeader(), jb.Hedge()]
FULL += [jb.AdaHedge()]
PARTIAL = [jb.ResamplingFPL(), jb.Exp3(), jb.Exp2(), jb.BlockReduction(), jb.CombUCB1()]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("actions", "policy"),
    [(jb.Paths(*random_dag(3, 4, 3)), policy) for policy in FULL + PARTIAL]
    + [(jb.Simplex(5), jb.ExponentiatedGradient()), (jb.Ball(5), jb.OGD())],
    ids=lambda x: type(x).__name__,
)
def test_each_tuned_policy_stays_under_a_bound_that_says_something(actions, policy):
    env = jb.Adversarial(actions, jb.BernoulliCosts([0.1, 0.9, 0.1, 0.8, 0.9]), policy.needs)
    result = jb.simulate(env, policy, horizon=20_000, runs=16, record=1)
    row = result.summary(tails="light").iloc[0]
    assert 0 < row["high"] < row["bound"]
    assert "vacuous" not in row["bound_note"]
