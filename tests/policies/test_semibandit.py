import jax
import numpy as np
from helpers import best_by_priority, dyadic
from noise import at_start, by_round

import jaxbandits as jb
from jaxbandits.engine.play.keys import Stream

ARMS = np.array([[1.0, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 1, 0], [1, 0, 1, 1, 0]])
COSTS = np.abs(dyadic(0, 80, 5)) * 2


def arms_played(policy):
    envs = jb.grid(lambda kind: jb.Adversarial(ARMS, COSTS, kind), kind=["semi", "full"])
    semi, full = jb.simulate(envs, policy, horizon=80, runs=3, trace="arm")["arm"].values
    np.testing.assert_array_equal(semi, full)
    return semi


def test_resampling_agrees_with_its_pseudocode():
    def exponentials(key):
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, np.arange(7))
        return jax.vmap(lambda key: jax.random.exponential(key, (5,), np.float32))(keys)

    bonuses = 4 * by_round(exponentials, Stream.POLICY_NOISE, 3, 80)
    for run, played in enumerate(arms_played(jb.ResamplingFPL(eta=0.25, resamples=6))):
        losses = np.zeros(5)
        for t, cost in enumerate(COSTS, 1):
            arm, *redrawn = ((losses - bonuses[run, t - 1]) @ ARMS.T).argmin(1)
            assert played[t - 1] == arm
            for i in np.flatnonzero(ARMS[arm]):
                wait = next((k for k, other in enumerate(redrawn, 1) if ARMS[other, i]), 6)
                losses[i] += wait * cost[i] / 2


def test_combucb1_agrees_with_its_pseudocode():
    ties = at_start(jb.FiniteSet(ARMS).tie, 3)
    for played, tie in zip(arms_played(jb.CombUCB1()), ties, strict=True):
        counts, totals = np.zeros(4), np.zeros(4)
        for t, cost in enumerate(COSTS[:, :4], 1):
            if counts.all():
                index = -totals / counts + 2 * np.sqrt(1.5 * np.log(t - 1) / counts)
            else:
                index = counts == 0
            assert played[t - 1] == best_by_priority(ARMS[:, :4] @ index, tie)
            counts += ARMS[played[t - 1], :4]
            totals += ARMS[played[t - 1], :4] * cost
