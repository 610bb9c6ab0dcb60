"""The range of each variable: that it holds, that it is narrow, and where the user gives it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import wide_but
from helpers import ARMS, THETA, Always

import jaxbandits as jb
from jaxbandits.theory.ranges import range_of, transient_of

E2 = jb.StochasticLinear(np.eye(2), [1, 0])
MEAN = {"holds": "expectation"}
DIAGNOSED = ["reward", "earned", "escaped", "distance", "potential", "log_det"]


def stochastic(**options):
    return (
        jb.StochasticLinear(ARMS, np.abs(THETA) / 2, **options),
        jb.RarelySwitchingOFUL(),
        DIAGNOSED,
    )


def adversarial(actions, costs):
    policies = {"ahead": jb.BeTheLeader(), "behind": jb.FTL()}
    return jb.Adversarial(actions, costs), policies, ["reward"]


CASES = {
    "gaussian": stochastic(noise_std=3.0),
    "bounded": stochastic(noise="bounded"),
    "delayed": stochastic(noise="bounded", noise_std=0.01, delay=jb.RandomDelay(2, 3)),
    "signs": adversarial(jb.Hypercube(2), jb.RandomSigns()),
    "narrow box": adversarial(jb.Simplex(3), jb.UniformCosts([0.5, 0.5, 0], [0.6, 0.6, 0.01])),
    "coins": adversarial(jb.Simplex(5), jb.BernoulliCosts(0.8)),
    "ball": adversarial(jb.Ball(2), jb.UniformCosts(-1, 1)),
    "table": adversarial(jb.TopM(4, 2), np.random.default_rng(0).normal(size=(40, 4))),
    "adaptive": adversarial(jb.Simplex(2), jb.Crowding(memory=0)),
    "family": (jb.random_instance, jb.LinUCB(), DIAGNOSED),
    "reduction": (
        jb.Adversarial(jb.Hypercube(2), jb.RandomSigns(), "bandit"),
        jb.BlockReduction(block=2),
        [],
    ),
}


@pytest.mark.parametrize("name", wide_but(["gaussian", "signs", "narrow box"], CASES))
def test_every_run_lies_in_a_finite_range(name):
    env, policy, trace = CASES[name]
    result = jb.simulate(env, policy, horizon=40, runs=500, trace=trace)
    for case in result.cases:
        for variable, values in result.sel(**case.labels).data.items():
            low, high = range_of(case, variable, result["round"].values)
            assert (low - 1e-9 <= values).all() and (values <= high + 1e-9).all(), variable
            assert np.isfinite(low).all() and (variable == "distance" or np.isfinite(high).all())


@pytest.mark.wide
def test_an_adversarial_range_is_no_wider_than_a_clairvoyant_can_reach():
    def at_round_10(actions, costs):
        [case] = jb.simulate(jb.Adversarial(actions, costs), jb.FTL(), horizon=10, runs=1).cases
        return np.ravel(range_of(case, "regret", np.array([10])))

    # Against signs that sum to 0, playing each round's best gains 1 a round on any fixed action.
    assert at_round_10(jb.Hypercube(1), jb.RandomSigns()).tolist() == [-10, 20]
    assert at_round_10(jb.Hypercube(1), jb.UniformCosts(1, 1)).tolist() == [0, 20]


def test_no_normal_draw_passes_the_end_that_a_rewards_range_assumes(monkeypatch):
    def extreme_bits(key, bit_width, shape):
        return jnp.array([0, 2**32 - 1], jnp.uint32)

    monkeypatch.setattr(
        "jax._src.random.core._random_bits"
        if hasattr(jax._src.random, "core")
        else "jax._src.random._random_bits",
        extreme_bits,
    )
    with jax.disable_jit():
        draws = np.abs(jax.random.normal(jax.random.key(0), (2,), jnp.float32))
    assert draws.min() > 5 and draws.max() < 5.5


def one_in_a_thousand_is_large(key):
    gap = jnp.where(jax.random.uniform(key) < 1e-3, 1000.0, 1.0)
    return jb.StochasticLinear(np.eye(2), [gap, 0], theta_bound=1000)


def test_a_familys_range_allows_for_instances_that_were_not_played(tmp_path):
    result = jb.simulate(one_in_a_thousand_is_large, Always(1), horizon=10, runs=64)
    result.save(tmp_path / "r.nc")
    assert (
        result.cases[0].truth["max_gap"] == 1 and result.cases[0].extremes["max_gap"].max() == 1000
    )
    for x in result, jb.load(tmp_path / "r.nc"):
        assert x.summary()["high"].item() > 19.99  # the true mean
    verdict = jb.check_bound(result, lambda t: 0.99 * t, **MEAN)
    assert verdict.status == "inconclusive" and "within the extremes" in verdict.evidence
    assert verdict.settle().status == "violated"
    assert jb.check_bound(result, lambda t: t, **MEAN).status == "inconclusive"  # and not vacuous
    assert jb.check_bound(result, lambda t, max_gap: t * max_gap, **MEAN).status == "vacuous"
    # The large instances carry this bound, and a fixed loss of 10 falls short of it on average.
    floor = jb.check_bound(result, lambda t, max_gap: 0.1 * t * max_gap**2, side="lower", **MEAN)
    assert floor.status == "inconclusive" and floor.settle().status == "violated"


def test_a_bounds_range_allows_for_a_rare_small_gap():
    def family(key):
        gap = jnp.where(jax.random.uniform(key) < 1e-3, 1e-5, 1.0)
        return jb.StochasticLinear(np.eye(2), [gap, 0], theta_bound=1)

    result = jb.simulate(family, Always(1), horizon=10, runs=64, record=1)
    assert result.cases[0].truth["min_gap"] == 1  # so each run loses 10, against a bound of 1
    upper, lower = (
        jb.check_bound(result, lambda t, min_gap: 1 / min_gap, side=side, **MEAN)
        for side in ("upper", "lower")
    )
    assert upper.status == lower.status == "inconclusive"  # the bound's mean is 101
    assert (upper.settle().status, lower.settle().status) == ("consistent", "violated")


def test_a_subclass_that_changes_the_rounds_does_not_inherit_a_range():
    class Shock(jb.StochasticLinear):
        def parameter(self, state, t):
            return self.theta * jnp.where(t > 20, 1000.0, 1.0)

    result = jb.simulate(Shock(np.eye(2), [1, 0]), Always(0), horizon=100, runs=999, record=1)
    assert result.summary()["high"].item() == np.inf and not result.cases[0].truth["stationary"]
    assert jb.check_bound(result, lambda t: t, **MEAN).status == "inconclusive"


def test_a_slow_system_can_lose_more_than_its_gaps():
    system = {"A": [[0.9]], "B": [[1.0]], "omega": [1.0], "theta": [-9.5]}
    env = jb.DynamicalLinear([[1.0], [-1.0]], **system, noise_std=0.01, state_noise_std=0.01)
    result = jb.simulate(env, Always(0), horizon=20, runs=64, record=1)
    statuses = [
        jb.check_bound(result, lambda t, max_gap: t * max_gap, tails=x, **MEAN).status
        for x in ("any", "light")
    ]
    assert statuses == ["inconclusive", "violated"]


def test_a_dynamical_regret_gets_its_limits_from_the_steady_state():
    system = {"A": [[0.5]], "B": [[1, 0]], "omega": [1], "theta": [0, 1]}
    env = jb.DynamicalLinear(np.eye(2), **system, noise_std=1, state_noise_std=1)
    result = jb.simulate(env, Always(0), horizon=100, runs=4096, record=1)
    # The best action has no steady-state regret. It loses 2 + 1 + 1/2 + ... as the state builds up.
    assert transient_of(result.cases[0]) == pytest.approx(4)
    row = result.summary().iloc[0]
    assert row["low"] == pytest.approx(-4, abs=1e-6) and 4 < row["high"] < 4.5
    verdicts = [jb.check_bound(result, lambda t, c=c: c, **MEAN).settle() for c in (-5, 3, 5)]
    assert [x.status for x in verdicts] == ["violated", "inconclusive", "consistent"]
    assert verdicts[1].runs < 2**15 and "within 4 of this one" in verdicts[1].evidence


def mistakes(step):
    return step.action.vector[1]


def probed(within=None, runs=400):
    probes = {"x": jb.Probe(mistakes, "sum", within)}
    policies = {"a": jb.Uniform(), "b": Always(1)}
    return jb.simulate(E2, policies, horizon=[10, 40], runs=runs, record=2, probes=probes)


def test_an_unknown_range_gives_infinite_limits_that_name_within(played):
    result, of_x = probed(), {"variable": "x"}
    tables = [
        result.summary("x"),
        result.table("x"),
        result.best(**of_x),
        result.differences(**of_x),
    ]
    for table in *tables, jb.fit_exponent(result, **of_x):
        assert (table["low"] == -np.inf).all() and (table["high"] == np.inf).all()
        assert table["note"].str.contains("within=").all()
    assert tables[1]["best"].all() and np.isinf(tables[1]["runs_needed"]).all()
    played.clear()
    for verdict in (
        jb.check_bound(result, lambda t: 2 * t, **of_x, **MEAN),
        jb.check_order(result, np.sqrt, **of_x),
    ):
        assert verdict.settle().status == "inconclusive" and "within=" in verdict.evidence
    assert not played
    half = {"within": (0, None)} | of_x | MEAN
    statuses = [jb.check_bound(result, lambda t, c=c: c * t, **half).status for c in (0.1, 2)]
    assert statuses == ["violated", "inconclusive"]
    light = jb.check_bound(result, lambda t: 2 * t, tails="light", **of_x, **MEAN)
    assert light.status == "consistent" and "tails='light'" in light.evidence


@pytest.mark.parametrize(
    "high", [lambda t: t, lambda t, max_gap: max_gap * t, lambda horizon: horizon]
)
def test_a_range_that_is_given_serves_as_one_that_is_known(high, tmp_path):
    probed((0, high)).save(tmp_path / "r.nc")
    declared, bare = jb.load(tmp_path / "r.nc"), probed()
    assert declared.table("x").equals(bare.table()) and "note" not in bare.table()
    assert bare.table("x", within=(0, high)).equals(bare.table())
    assert jb.fit_exponent(bare, variable="x", within=(0, high)).equals(jb.fit_exponent(bare))


def test_with_one_end_known_settle_still_looks_for_the_rare_run_that_refutes():
    probes = {"x": jb.Probe(mistakes, "sum", within=(0, None))}
    for seed in range(3):
        policy, how = jb.ExploreThenCommit(8), {"horizon": 2000, "runs": 2, "record": 1}
        result = jb.simulate(E2, policy, seed=seed, probes=probes, **how)
        false, true = (
            jb.check_bound(result, lambda t, c=c: c, variable="x", **MEAN) for c in (12, 99)
        )
        assert false.settle().status == "violated"
    assert true.settle().status == "inconclusive" and 2**14 <= true.settle().runs < 2**15


def test_a_run_outside_a_range_that_is_given_is_an_error():
    with pytest.raises(ValueError, match=r"x lies from 0 to 9 at round .0, but a run has"):
        probed((0, 9))
    with pytest.raises(ValueError, match="but a run has 40"):
        probed().summary("x", within=(0, 39))
    with pytest.raises(ValueError, match="regret lies from 0 to 60 at round 2,000, but a run has"):
        env = jb.StochasticLinear(np.eye(2), [1, 0])
        result = jb.simulate(env, jb.ExploreThenCommit(14), horizon=2000, runs=2, record=1)
        jb.check_bound(result, lambda t: 14, margin=0.001, within=(0, 60), **MEAN).settle()


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"within": 3}, r"must be \(low, high\)"),
        ({"within": (1, 0)}, "low <= high"),
        ({"within": (0, np.nan)}, "low <= high"),
        ({"within": (0, lambda t: np.nan)}, "within gives"),
        ({"within": (0, lambda t, nope: t)}, "within names 'nope'"),
        ({"tails": "thin"}, "tails"),
    ],
)
def test_bad_ranges(how, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        probed().table("x", **how)
