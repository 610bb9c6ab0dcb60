import jax
import jax.numpy as jnp
import numpy as np
from helpers import best_by_priority, dyadic, priorities_of

import jaxbandits as jb
from jaxbandits.engine.play.keys import Stream, round_key

ARMS = np.array([[1.0, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 1, 0], [1, 0, 1, 1, 0]])
COSTS = np.abs(dyadic(0, 80, 5)) * 2


def arms_played(policy):
    envs = jb.grid(lambda kind: jb.Adversarial(ARMS, COSTS, kind), kind=["semi", "full"])
    semi, full = jb.simulate(envs, policy, horizon=80, runs=3, trace="arm")["arm"].values
    np.testing.assert_array_equal(semi, full)
    return semi


def test_resampling_agrees_with_its_pseudocode():
    @jax.jit
    def exponentials(run, t):
        key = round_key(jb.run_key(0, run), Stream.POLICY_NOISE, t)
        keys = [jax.random.fold_in(key, attempt) for attempt in range(7)]
        return jnp.stack([jax.random.exponential(key, (5,), jnp.float32) for key in keys])

    for run, played in enumerate(arms_played(jb.ResamplingFPL(eta=0.25, resamples=6))):
        losses = np.zeros(5)
        for t, cost in enumerate(COSTS, 1):
            arm, *redrawn = ((losses - 4 * np.asarray(exponentials(run, t))) @ ARMS.T).argmin(1)
            assert played[t - 1] == arm
            for i in np.flatnonzero(ARMS[arm]):
                wait = next((k for k, other in enumerate(redrawn, 1) if ARMS[other, i]), 6)
                losses[i] += wait * cost[i] / 2


def test_combucb1_agrees_with_its_pseudocode():
    for run, played in enumerate(arms_played(jb.CombUCB1())):
        counts, totals, tie = np.zeros(4), np.zeros(4), priorities_of(jb.FiniteSet(ARMS), 0, run)
        for t, cost in enumerate(COSTS[:, :4], 1):
            if counts.all():
                index = -totals / counts + 2 * np.sqrt(1.5 * np.log(t - 1) / counts)
            else:
                index = counts == 0
            assert played[t - 1] == best_by_priority(ARMS[:, :4] @ index, tie)
            counts += ARMS[played[t - 1], :4]
            totals += ARMS[played[t - 1], :4] * cost
