"""Each stochastic baseline meets each option of the environment: it learns, or is refused."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb

pytestmark = pytest.mark.wide
ARMS, THETA = np.array([[1, 0], [0, 1], [0, 0], [1, 0], [-0.5, 0.5]]), np.array([0.75, 0.25])
POLICIES = {
    "IDS": jb.LinIDS(multiplier=0.5),
    "Sup": jb.SupLinUCB(multiplier=0.1),
    "PHE": jb.LinPHE(),
    "ensemble": jb.EnsembleSampling(8),
}
MASKED = jb.FiniteSet(ARMS, available=[0, 1, 1, 0, 1])
FIXED = "the same actions in every round"
# The actions, the other arguments, and the cause that each policy that is refused must name.
OPTIONS = {
    "a mask": (MASKED, {}, dict.fromkeys(["IDS", "PHE"], "every arm to be available")),
    "sleeping arms": (jb.SleepingArms(ARMS), {}, dict.fromkeys(["IDS", "PHE"], FIXED)),
    "a polytope": (jb.Hypercube(2), {}, {}),
    "a ball": (jb.Ball(2), {}, dict.fromkeys(["IDS", "Sup", "PHE"], "cannot list its actions")),
    "a delay, a function and noise by arm": (
        ARMS,
        {
            "delay": jb.RandomDelay(3, 9),
            "theta": lambda t: THETA * (1 + jnp.sin(t) / 4),
            "noise_std": [0.3, 0.1, 0, 0.2, 0.3],
        },
        dict.fromkeys(["IDS", "Sup"], "needs each reward at once"),
    ),
}


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("name", POLICIES)
def test_it_beats_uniform_play_within_the_actions_or_is_refused(name, option):
    actions, arguments, refusals = OPTIONS[option]
    env = jb.StochasticLinear(actions, **{"theta": THETA, "noise_std": 0.3} | arguments)
    options = {"horizon": 600, "runs": 16}
    if name in refusals:
        with pytest.raises((TypeError, ValueError), match=refusals[name]):
            jb.simulate(env, POLICIES[name], **options)
        return
    result = jb.simulate(env, {"it": POLICIES[name], "uniform": jb.Uniform()}, **options)
    assert (result.regret.diff("round") >= -1e-9).all()  # a masked arm would have a negative gap
    summary = result.summary(tails="light")
    assert summary["high"]["it"] < summary["low"]["uniform"] / 2


def test_with_no_noise_or_nothing_to_learn_no_run_fails():
    envs = {
        "no noise": jb.StochasticLinear(ARMS, THETA, 0),
        "no signal": jb.StochasticLinear(ARMS, 0 * THETA, 0),
        "no arms": jb.StochasticLinear(0 * ARMS, THETA),
    }
    policies = POLICIES | {"commit": jb.ExploreThenCommit(), "phases": jb.PhasedElimination()}
    result = jb.simulate(envs, policies | {"OFUL": jb.OFUL()}, horizon=200, runs=8)
    assert (result.regret[1:] == 0).all()
    assert (result.regret[0, ..., -1] < 200 * 0.25).all()  # less than settling on the second best
    assert result.check().status != "violated"
