import numpy as np
import pytest
from helpers import ARMS, THETA, small_env

import jaxbandits as jb

TRACKED = ["usage", "pulls", "distance", "escaped", "potential", "log_det"]


def test_totals_cover_every_round_whatever_is_recorded():
    env, policy, options = small_env(), jb.LinUCB(2.0, multiplier=0.4), {"horizon": 200, "runs": 8}
    every = jb.simulate(env, policy, record=200, trace=["arm", "reward"], **options)
    last = jb.simulate(env, policy, record=1, trace=TRACKED, **options).data.isel(round=0)
    for run in range(8):
        arms, V, b, potential, farthest = every["arm"][run].values, 2 * np.eye(3), 0 * THETA, 0, 0
        for t, (a, reward) in enumerate(zip(ARMS[arms], every["reward"][run].values, strict=True)):
            noise = np.sqrt(2 * np.log(100) + 3 * np.log1p((t + 1) / 6))
            radius = 0.4 * (2**0.5 * np.linalg.norm(THETA) + noise)
            error = np.linalg.solve(V, b) - THETA
            farthest = max(farthest, np.sqrt(error @ V @ error) / radius)
            potential += min(1, a @ np.linalg.solve(V, a))
            V, b = V + np.outer(a, a), b + a * reward
        counts, log_det = np.bincount(arms, minlength=6), np.linalg.slogdet(V / 2)[1]
        expected = counts @ ARMS, counts, farthest, farthest > 1, potential, log_det
        for name, value in zip(TRACKED, expected, strict=True):
            np.testing.assert_allclose(last[name][run], value, rtol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("actions", "policy", "name", "cause"),
    [
        (jb.Ball(3), jb.LinUCB(), "pulls", "needs a FiniteSet"),
        (ARMS, jb.Greedy(), "escaped", "no `confidence`"),
    ],
)
def test_what_cannot_be_tracked_is_refused(actions, policy, name, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jb.simulate(jb.StochasticLinear(actions, THETA), policy, horizon=5, runs=1, trace=name)
