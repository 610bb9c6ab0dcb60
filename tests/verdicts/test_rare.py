"""Weighted runs, and their use against a bound with a small delta."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import jaxbandits as jb
from jaxbandits.verdicts.rare import Sums

TWO_ARMS, COMMIT = jb.StochasticLinear(np.eye(2), [1, 0]), jb.ExploreThenCommit(50)
TRUTH = norm.sf(5)  # that it commits wrongly, and so loses more than 60 by round 120


def claim(result, delta):
    return jb.check_bound(result, lambda t: 60, holds="probability", delta=delta)


def test_sums_are_those_of_the_weights_however_small():
    rng = np.random.default_rng(0)
    logs, reached = rng.normal(size=500), rng.integers(0, 4, 500)
    halves = (Sums.of(logs[rows] - 600, reached[rows], 4) for rows in (slice(99), slice(99, None)))
    sums, weights = Sums.merged(*halves), np.exp(logs) * (reached > np.arange(4)[:, None])
    np.testing.assert_allclose(sums.chance * np.exp(600), weights.mean(axis=1))
    np.testing.assert_allclose(sums.sem * np.exp(600), weights.std(axis=1, ddof=1) / 500**0.5)
    effective = weights[:3].sum(axis=1) ** 2 / (weights[:3] ** 2).sum(axis=1)
    np.testing.assert_allclose(sums.effective_runs, [*effective, 0])
    of_roots = (weights[:3] ** 0.5).sum(axis=1) ** 2 / weights[:3].sum(axis=1)
    np.testing.assert_allclose(sums.unevenness, [*(of_roots / effective), 1])
    assert (sums.low(0.01)[:3] > sums.chance[:3] / 2).all() and sums.low(0.01)[3] == 0


@pytest.mark.parametrize("spread", [0.3, 3])
def test_the_lower_limit_holds_whatever_the_weights(spread):
    logs = spread * np.random.default_rng(0).normal(size=(300, 200)) - spread**2 / 2
    lows = [Sums.of(x - 20, np.ones(200, int), 1).low(0.1)[0] for x in logs]
    assert np.mean(np.greater(lows, np.exp(-20))) <= 0.1


def test_settle_refutes_a_small_delta_and_shows_the_run(tmp_path):
    result = jb.simulate(TWO_ARMS, COMMIT, horizon=120, runs=16, record=12)
    assert "tilted" in claim(result, TRUTH / 2).evidence
    verdict = claim(result, TRUTH / 2).settle(max_runs=2**15)
    assert (verdict.status, verdict.runs) == ("violated", 16)
    assert TRUTH / 2 < verdict.interval[0] < TRUTH and verdict.evidence.startswith("By ")
    assert 1 <= verdict.constant[0] <= verdict.tightness <= 70 / 60
    run = verdict.replay()
    assert run.mismatch is None and run.data["regret"][-1] == 70 and run.data["tilt"].any()

    result.save(tmp_path / "runs.nc")
    loaded, original = claim(jb.load(tmp_path / "runs.nc"), TRUTH / 2), (TWO_ARMS, COMMIT)
    again = loaded.settle(max_runs=2**15, original=original)
    assert again.interval == verdict.interval
    assert again.replay(original=original, until=50).run == run.run


def test_tilted_runs_never_confirm_and_each_search_has_new_runs_and_less_of_the_level():
    result = jb.simulate(TWO_ARMS, COMMIT, horizon=120, runs=16, record=1)
    first = claim(result, 100 * TRUTH).settle(max_runs=2048)
    second = first.settle(max_runs=4096)
    assert (first.status, first.runs, second.status) == ("inconclusive", 2048, "inconclusive")
    assert "does not refute" in first.evidence
    tests = first._test.tilted, second._test.tilted
    assert [(x.level, x.runs.next_run) for x in tests] == [(0.0025, 2048), (0.00125, 6144)]
    again = first.settle(max_runs=2048)
    assert (again.runs, again._test.tilted.runs.next_run) == (2048, 4096)
    assert first._test.found.significance.tests == 2
    assert "tilted" not in claim(result, 0.001).settle(max_runs=2048).evidence


@pytest.mark.slow
def test_a_true_and_tight_delta_is_seldom_called_violated():
    def status(seed):
        result = jb.simulate(TWO_ARMS, COMMIT, horizon=120, runs=2, record=1, seed=seed)
        tight = jb.check_bound(result, lambda t: 60, holds="probability", delta=TRUTH, level=0.2)
        return tight.settle(max_runs=2**13).status

    assert [*map(status, range(100))].count("violated") <= 5  # a search has a quarter of the level


@pytest.mark.wide
def test_a_search_refutes_a_small_delta():
    def two_arms(gap):
        return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]))

    options = {"holds": "probability", "delta": 1e-10, "budget": 10**5, "max_runs": 2**13}
    over, bound = {"gap": jb.Range(1, 1.1)}, lambda t, gap: 60 * gap
    found = jb.worst_case(two_arms, COMMIT, over=over, horizon=120, bound=bound, **options)
    gap = found.parameters["gap"]
    assert found.verdict.status == "violated" and found.verdict.interval[0] < norm.sf(5 * gap)
    assert found.verdict.replay().data["regret"][-1] == pytest.approx(70 * gap)
