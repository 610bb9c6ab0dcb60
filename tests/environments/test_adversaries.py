import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.io
from helpers import Always, assert_mean, dyadic, random_dag, shared_file

import jaxbandits as jb


def costs_of(adversary, dim, horizon, runs=1):
    """(run, round, coordinate), read off by playing each coordinate for ever."""
    env, probes = (
        jb.Adversarial(np.eye(dim), adversary),
        jb.grid(lambda probe: Always(probe), probe=range(dim)),
    )
    result = jb.simulate(env, probes, horizon=horizon, runs=runs, record=horizon, trace="reward")
    return -np.moveaxis(result["reward"].values, 0, -1)


@pytest.mark.parametrize(
    ("adversary", "expected"),
    [
        (jb.Alternating(), [[1 / 3, 2 / 3], [1, 0], [0, 1], [1, 0]]),
        (jb.Zigzag(2), [[-1], [-1], [1], [-1], [1]]),
        (jb.Zigzag(1, hold=2), [[-1], [-1], [1], [1], [-1]]),
        (jb.SwitchingCosts([[1, 2], [3, 4]], 2), [[1, 2], [1, 2], [3, 4], [3, 4], [1, 2]]),
        (jb.Congestion(2, amplitude=3, period=4, jitter=0), [[5], [8], [5], [2]]),
        (jb.Crowding(1, strength=4, memory=0.5), [[1], [3], [4]]),
        (lambda t, key: jnp.array([t, -t]), [[1, -1], [2, -2]]),
    ],
)
def test_costs_round_by_round(adversary, expected):
    np.testing.assert_allclose(costs_of(adversary, len(expected[0]), len(expected))[0], expected)


def test_independent_costs_have_their_means():
    for adversary, means in [
        (jb.UniformCosts([0, 2], 3), [1.5, 2.5]),
        (jb.BernoulliCosts([0.1, 0.7]), [0.1, 0.7]),
    ]:
        costs = costs_of(adversary, 2, 100, runs=100) - means
        for centred in costs[..., 0], costs[..., 1], costs.prod(axis=2), costs[:, :2, 0].prod(1):
            assert_mean(centred, 0)


@pytest.mark.wide
def test_random_signs_cost_every_learner_the_same():
    env, T = jb.Adversarial(jb.Hypercube(3), jb.RandomSigns()), 100
    result = jb.simulate(env, {"FTL": jb.FTL(), "OGD": jb.OGD()}, horizon=T, runs=4096, record=1)
    for final in result.regret.values:
        assert_mean(final, 3 * T * math.comb(T, T // 2) / 2**T)


@pytest.mark.wide
@pytest.mark.parametrize(
    "actions",
    [jb.FiniteSet(dyadic(0, 9, 3)), jb.Ball(3), jb.Hypercube(3), jb.Paths(*random_dag(0))],
    ids=lambda actions: type(actions).__name__,
)
def test_bounds_from_a_box_cover_its_corners(x64, actions):
    rng = np.random.default_rng(0)
    low = rng.normal(size=actions.dim)
    high = low + rng.exponential(size=actions.dim)
    corners = np.r_[np.where(rng.random((200, actions.dim)) < 0.5, low, high), [low, high]]
    box = jax.device_get(jax.jit(jb.CostBounds.of_box)(actions, low, high))
    seen = jax.device_get(jax.jit(jb.CostBounds.of_rows)(actions, corners))
    for name in "high", "gap", "l1", "l2", "entry_high":
        assert getattr(seen, name) - 1e-12 <= getattr(box, name) <= 2 * abs(getattr(seen, name))
    assert box.low <= seen.low + 1e-12


@pytest.mark.wide
def test_an_adaptive_adversary_voids_the_bound_of_a_draw_that_is_kept():
    env = jb.Adversarial(jb.Simplex(3), jb.Crowding(memory=0))
    result = jb.simulate(env, {"FPL": jb.FPL(redraw=False), "OGD": jb.OGD()}, horizon=100, runs=2)
    notes = result.summary()["bound_note"]
    assert notes.tolist() == ["Theorem 1 needs an oblivious adversary", "OGD bound, on every run"]


@pytest.mark.wide
def test_a_function_is_held_to_its_range_and_read_afresh():
    def play(adversary, policy):
        return jb.simulate(jb.Adversarial([[0], [1]], adversary), policy, horizon=9, runs=1)

    with pytest.raises(FloatingPointError, match="declared range"):
        play(jb.CostFunction(lambda t, key: t / 5, 0, 1), jb.FPL())
    level = [1.0]

    def costs(t, key):
        return level[0]

    assert play(costs, Always(1)).regret[0, -1] == 9
    level[0] = 2.0
    assert play(costs, Always(1)).regret[0, -1] == 18
    assert "needs a declared range" in play(costs, jb.FPL(0.1)).summary()["bound_note"].iloc[0]


def test_a_function_cannot_hide_a_runs_own_numbers():
    def instance(key):
        level = jax.random.normal(key)
        return jb.Adversarial([[0], [1]], lambda t, _: level * t)

    with pytest.raises(TypeError, match="differ by run"):
        jb.simulate(instance, jb.FTL(), horizon=2, runs=2)


@pytest.mark.wide
@pytest.mark.parametrize(("name", "m"), [("djia.mat", 1), ("msci.mat", 5)])
def test_daily_prices_as_signed_costs(name, m):
    costs = 1 - scipy.io.loadmat(shared_file(name))["data"]
    days, assets = costs.shape
    env = jb.Adversarial(jb.Simplex(assets) if m == 1 else jb.TopM(assets, m), costs)
    policies = {"FTL": jb.FTL(), "FPL": jb.FPL()}
    result = jb.simulate(env, policies, horizon=days, runs=16, record=days, trace="action")
    paid = (result["action"].values * costs).sum(axis=-1).cumsum(axis=-1)
    best = np.sort(costs.cumsum(axis=0))[:, :m].sum(axis=1)
    np.testing.assert_allclose(result.regret, paid - best, atol=1e-12)
    assert (result["action"].sum("coordinate") == m).all()
