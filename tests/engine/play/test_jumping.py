import functools

import numpy as np
import pytest
from compiled import wide
from helpers import standard_error

import jaxbandits as jb

REAL = jb.paper_instance("real")
QUIET = REAL.replace(noise_std=0.0, state_noise_std=0.0)


@pytest.mark.parametrize(
    ("env", "policy", "trace"),
    [
        (QUIET, jb.grid(jb.DynLinUCB, rho=[0.3, 0.9]), ["arm", "reward", "pulls", "log_det"]),
        wide(
            QUIET.replace(actions=jb.BudgetPolytope(3, 1.5)), jb.DynLinUCB(extra_hold=1), ["action"]
        ),
        wide(QUIET.replace(actions=jb.Ball(3)), jb.DynLinUCB(), []),
    ],
    ids=["swept rho", "budget", "ball"],
)
def test_without_noise_jumping_is_stepping_in_every_round(env, policy, trace):
    play = functools.partial(jb.simulate, env, policy, horizon=400, runs=2, record=400, trace=trace)
    jumped, stepped = play().data, play(jump=False).data
    for name in stepped:
        np.testing.assert_allclose(jumped[name], stepped[name], atol=1e-9, err_msg=name)


@pytest.mark.parametrize("policy", [jb.DynLinUCB(multiplier=0.01), jb.BatchedExp3(batch=7)])
@pytest.mark.wide
def test_with_noise_they_agree_in_mean_and_variance(policy):
    env = REAL.replace(noise_std=0.2, state_noise_std=0.3)
    play = functools.partial(jb.simulate, env, policy, horizon=300, runs=20_000, record=1)
    jumped, stepped = play().data, play(jump=False).data
    for name in stepped:
        pair = jumped[name].values.ravel(), stepped[name].values.ravel()
        for left, right in pair, [(x - x.mean()) ** 2 for x in pair]:
            error = np.hypot(standard_error(left), standard_error(right))
            assert abs(left.mean() - right.mean()) < 4 * error


def test_record_changes_no_draw():
    play = functools.partial(jb.simulate, REAL, jb.DynLinUCB(), horizon=2000, runs=8)
    dense, sparse = play(record=2000), play(record=[17, 1234])
    assert sparse.data.equals(dense.data.sel(round=[17, 1234, 2000]))


@pytest.mark.wide
def test_the_published_hold_is_one_round_too_short():
    system = {"A": [[0]], "B": [[1, 0]], "omega": [1], "theta": [0, 0.5]}
    env = jb.DynamicalLinear(np.eye(2), **system, noise_std=0, state_noise_std=0)
    policies = jb.grid(jb.DynLinUCB, reg=[1], extra_hold=[0, 1])
    with pytest.warns(UserWarning, match="extra_hold=1"):
        result = jb.simulate(env, policies, horizon=10**6, runs=1, record=1)
    found = result["steady_state_regret"].values.ravel()
    np.testing.assert_allclose(found, [498_305, 3_270], rtol=1e-3)
