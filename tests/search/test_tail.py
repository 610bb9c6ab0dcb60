"""`tail` against exact answers, and against events that are meant to fool it."""

import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import wide
from helpers import Always
from scipy import signal, stats

import jaxbandits as jb
from jaxbandits.engine.rare.scouts import tiles

TWO_ARMS, ONE_ARM = jb.StochasticLinear(np.eye(2), [1, 0]), jb.StochasticLinear([[1]], [0])
ARMS, THETA = np.array([[1, 0], [0, 1], [0.6, 0.8]]), np.array([0.7, 0.3])
TOTAL = {"total": jb.Probe(lambda step: step.feedback.reward, "sum")}
RUNS, sf = 2**14, stats.norm.sf


def slow(*values, id=None):
    return pytest.param(*values, marks=pytest.mark.slow, id=id)


def tail(env, policy, horizon, above, runs=RUNS, **options):
    return jb.tail(env, policy, horizon=horizon, above=above, budget=runs * horizon, **options)


def assert_near(rare, truth, doubt=0.0, share=0.1):
    assert abs(rare.probability - truth) < 4 * math.hypot(rare.sem, doubt), rare
    assert rare.sem < share * truth and 0.5 * truth < rare.low < truth + 3 * doubt


def test_one_run_in_a_billion_commits_wrongly_and_is_replayed(compilations, played):
    rare = tail(TWO_ARMS, jb.ExploreThenCommit(72), 200, above=100)
    assert_near(rare, sf(6))
    assert compilations.count("advance") == 2  # plain, and tilted for every stage
    assert rare.runs < RUNS and sum(played) <= (RUNS + 16) * 200 and rare.note == ""
    run = rare.replay()
    data, arm = run.data, run.data["arm"].values
    assert run.mismatch is None and type(run.env) is jb.StochasticLinear
    assert data["regret"][-1] == 128 and np.diff(run.state(144).ridge.estimate) > 0
    np.testing.assert_allclose(data["reward"] - data["noise"], arm == 0, atol=1e-12)
    assert data["tilt"][:100].where(arm[:100] == 0).mean() < -0.2
    ax = rare.plot()
    assert ax.get_yscale() == "log" and f"{rare.probability:.3g}" in str(rare)
    assert ax.lines[0].get_ydata().min() == pytest.approx(rare.probability)


def test_a_seed_repeats_an_answer_and_a_common_event_needs_no_tilt():
    first, again, other = (
        tail(TWO_ARMS, jb.ExploreThenCommit(8), 50, 20, seed=x) for x in (1, 1, 2)
    )
    assert first.probability == again.probability != other.probability
    common = tail(TWO_ARMS, jb.ExploreThenCommit(1), 50, 20, runs=4096)
    assert_near(common, sf(0.5**0.5))
    assert common.effective_runs == pytest.approx(common.probability * common.runs)


def test_an_impossible_event_has_no_estimate_and_no_run():
    rare = tail(TWO_ARMS, jb.ExploreThenCommit(8), 50, above=50, runs=2048)
    assert np.isnan([rare.probability, rare.sem]).all() and rare.low == rare.effective_runs == 0
    assert "happened in none" in str(rare) and rare.plot().get_yscale() == "log"
    with pytest.raises(ValueError, match="no run to replay"):
        rare.replay()


def sum_of_uniforms_below(count, x):
    terms = ((-1) ** k * math.comb(count, k) * (x - k) ** count for k in range(x + 1))
    return sum(terms) / math.factorial(count)


@pytest.mark.parametrize(
    ("noise", "mean", "above", "truth", "dtype"),
    [
        ("bernoulli", 0.3, 39.5, stats.binom.sf(39, 60, 0.3), "float64"),
        wide("bounded", 0, 12 * 12**0.5, sum_of_uniforms_below(60, 18), "float32"),
        slow("bernoulli", 0.75, 59.5, 0.75**60, "float32"),
        slow("bounded", 0, 12 * 12**0.5, sum_of_uniforms_below(60, 18), "float64"),
        slow("gaussian", 0, 7 * 60**0.5, sf(7), "float32"),
    ],
)
def test_a_sum_of_rewards_has_its_exact_tail(noise, mean, above, truth, dtype):
    env = jb.StochasticLinear([[1]], [mean], noise=noise)
    rare = tail(env, Always(0), 60, above, variable="total", probes=TOTAL, dtype=dtype)
    assert truth < 1e-7
    assert_near(rare, truth)


@pytest.mark.wide
def test_a_bound_is_looked_at_in_every_round():
    step, inside = 0.01, np.ones(1)  # the law of a walk that has yet to cross, on a grid
    moves, truth = step * stats.norm.pdf(step * np.arange(-900, 901)), 0.0
    for t in range(1, 21):
        places = step * (np.arange(len(inside)) - len(inside) // 2)
        truth += inside @ sf(5 * t**0.5 - places)
        inside = signal.convolve(inside, moves, method="direct")
        inside *= np.clip(
            (5 * t**0.5 / step - np.arange(len(inside)) + len(inside) // 2) + 0.5, 0, 1
        )
    options = {"variable": "total", "probes": TOTAL, "runs": 2**16}
    assert_near(tail(ONE_ARM, Always(0), 20, lambda t: 5 * t**0.5, **options), truth)
    floor = jb.Bound("floor", "", "", "always", lambda t: -5 * t**0.5, side="lower")
    assert_near(tail(ONE_ARM, Always(0), 20, floor, rounds=[9], **options), sf(5))


class Windows(Always):
    """Its metric is a function of its first, last and whole sums, its best reward, and its draw."""

    event: object = None
    draws: bool = False

    def init(self, problem, key):
        return (
            jnp.zeros(3),
            -jnp.inf,
            0,
            jax.random.normal(key, (), jnp.float32) if self.draws else 0,
        )

    def update(self, state, actions, action, feedback):
        sums, best, seen, draw = state
        scales = jnp.array([(seen < 4) / 2, (seen >= 60) / 2, 1 / 8])
        return sums + scales * feedback.reward, jnp.maximum(best, feedback.reward), seen + 1, draw

    def metrics(self, state):
        (first, last, whole), best, _, draw = state
        named = {"first": first, "last": last, "whole": whole, "best": best, "draw": draw}
        return {"x": jnp.asarray(self.event(**named), float)}


def windows(event, above, draws=False, **options):
    return tail(ONE_ARM, Windows(0, event, draws), 64, above, variable="x", **options)


@pytest.mark.wide
def test_two_separate_ways_are_both_counted():
    rare = windows(lambda first, whole, **_: (first > 5.6) | (whole < -5.7), 0.5)
    assert_near(rare, sf(5.6) + sf(5.7))


@pytest.mark.parametrize(
    ("event", "above", "truth", "draws", "reason"),
    [
        wide(lambda best, **_: best > 6, 0.5, 64 * sf(6), False, "burst|effective"),
        wide(lambda draw, first, **_: (draw > 4.5) | (first > 6), 0.5, sf(4.5), True, "at once"),
        slow(lambda best, **_: best, 6, 64 * sf(6), False, "on the way|effective"),
        slow(lambda last, **_: last, 6, sf(6), False, "none of|effective"),
        slow(lambda first, last, **_: (first > 6) | (last > 6), 0.5, 2 * sf(6), False, "burst"),
        slow(lambda draw, whole, **_: draw + whole, 8, sf(32**0.5), True, "effective"),
    ],
)
def test_an_event_that_the_tilts_miss_has_only_a_lower_limit(event, above, truth, draws, reason):
    rare = windows(event, above, draws, runs=2**15)
    assert np.isnan([rare.probability, rare.sem]).all() and rare.low < truth
    assert any(words in rare.note for words in reason.split("|")), rare.note
    assert (rare.plot().lines[0].get_xdata() < above).all()


def early_or_late(step):
    reward = step.feedback.reward
    return ((step.t == 1) & (reward > 5.3)) | ((step.t == 501) & (reward > 5))


@pytest.mark.wide
def test_a_flag_that_one_late_round_can_raise_has_no_estimate():
    options = {"variable": "x", "probes": {"x": jb.Probe(early_or_late, "max")}}
    rare = tail(jb.StochasticLinear(np.eye(2), [0, 0]), Always(0), 1000, 0.5, 2**15, **options)
    assert np.isnan(rare.probability) and "burst" in rare.note and 0 < rare.low < sf(5.3) + sf(5)


@pytest.mark.wide
def test_without_a_complete_sweep_a_jump_has_no_estimate_and_a_slope_has_a_note():
    jump = tail(TWO_ARMS, jb.ExploreThenCommit(50), 2000, 1000)
    assert np.isnan(jump.probability) and "every round" in jump.note and 0 < jump.low < sf(5)
    assert_near(tail(TWO_ARMS, jb.ExploreThenCommit(50), 2000, 1000, 2**16), sf(5))
    slope = tail(ONE_ARM, Always(0), 2000, 5 * 2000**0.5, variable="total", probes=TOTAL)
    assert_near(slope, sf(5))
    assert "every round" in slope.note


class TwoWays(Always):
    """It plays the arms in turn, and flags the first one's sum, or a contrast in rounds 101-124."""

    def init(self, problem, key):
        return jnp.zeros(2), 0

    def select(self, state, actions, t, noise):
        return actions.action(t % 4), (state[0], t)

    def update(self, state, actions, action, feedback):
        sums, t = state
        late = ((t > 100) & (t <= 124)) * (action.vector[2] - action.vector[3])
        return sums + jnp.array([action.vector[0], late]) * feedback.reward, t

    def metrics(self, state):
        return {"x": 1.0 * (state[0] > jnp.array([5.5 * 50**0.5, 5 * 12**0.5])).any()}


@pytest.mark.slow
def test_a_way_between_the_scouts_windows_and_directions_is_found():
    env = jb.StochasticLinear(np.eye(4), np.zeros(4))
    for seed in range(10):
        rare = tail(env, TwoWays(0), 200, 0.5, 2**16, variable="x", seed=seed)
        assert np.isnan(rare.probability) and 0 < rare.low < sf(5.5) + sf(5), rare


@pytest.mark.parametrize("horizon", [1, 2, 5, 16, 100])
def test_every_window_is_at_least_half_like_a_tile(horizon):
    start, stop, count = tiles(horizon, False, 1000)
    first, last = (x[:, None] for x in np.triu_indices(horizon + 1, 1))
    shared = np.minimum(last, stop) - np.maximum(first, start)
    assert (shared / np.sqrt((last - first) * (stop - start))).max(axis=1).min() >= 0.5
    assert count == len(start) and len(tiles(horizon, False, count - 1)[0]) == count - 1


@pytest.mark.wide
def test_rounding_is_part_of_the_error():
    def total(mean, std, dtype):
        options = {"variable": "total", "probes": TOTAL, "dtype": dtype}
        env = jb.StochasticLinear([[1]], [mean], std)
        return tail(env, Always(0), 100, 100 * mean + 50 * std, **options)

    for mean, std, dtype in (1000, 0.1, "float32"), (1e7, 0.1, "float64"):
        rare = total(mean, std, dtype)
        assert np.isnan(rare.probability) and "rounding" in rare.note and rare.low < sf(5)
    assert_near(total(100, 1, "float32"), sf(5))
    assert_near(total(1000, 0.1, "float64"), sf(5))


@pytest.mark.slow
def test_the_lower_limit_allows_for_rewards_that_are_coarsely_rounded():
    env, policy = jb.StochasticLinear(np.eye(2), [1000.02, 1000], 0.02), jb.ExploreThenCommit(36)
    for seed in range(3):
        rare = tail(env, policy, 200, 2, 2**15, dtype="float32", seed=seed)
        assert np.isnan(rare.probability) and 0.5 * sf(18**0.5) < rare.low < sf(18**0.5)


@pytest.mark.slow
def test_one_draw_beyond_the_end_of_plain_draws_has_a_gaussians_chance():
    assert_near(tail(ONE_ARM, Always(0), 1, 6.5, variable="reward"), sf(6.5))


@pytest.mark.slow
def test_errors_are_as_large_as_they_say_over_many_seeds():
    policy = jb.ExploreThenCommit(50)
    found = [tail(TWO_ARMS, policy, 120, 60, seed=x, level=0.2) for x in range(100)]
    errors = np.array([(x.probability - sf(5)) / x.sem for x in found if x.sem > 0])
    assert len(errors) >= 90, "so small a budget may leave a few with no estimate"
    assert abs(errors.mean()) < 0.4 and 0.75 < errors.std() < 1.25 and abs(errors).max() < 5
    assert np.mean([x.low > sf(5) for x in found]) <= 0.2


@pytest.mark.slow
def test_an_event_that_also_needs_a_rare_instance_has_no_wrong_estimate():
    def drawn(key):
        return jb.StochasticLinear([[1]], 0.75 / 32**0.5 * jax.random.normal(key, (1,)))

    flag = {"x": jb.Probe(lambda step: step.next_state.ridge.estimate[0] * 33 > 5 * 32**0.5)}
    for seed in range(20):  # the sum's standard deviation is 1.25 sqrt(32)
        rare = tail(drawn, jb.Greedy(), 32, 0.5, 2**16, variable="x", probes=flag, seed=seed)
        assert rare.low < sf(4) and not abs(rare.probability - sf(4)) > 5 * rare.sem


def turned(key):
    return jb.StochasticLinear(ARMS, THETA + jax.random.uniform(key, (2,), maxval=0.2))


class Flipping(jb.StochasticLinear):
    def parameter(self, state, t):
        return jnp.where(t % 2 == 0, self.theta, self.theta / 2)


def stochastic(actions=ARMS, theta=THETA, **options):
    return jb.StochasticLinear(actions, theta, **options)


def error(step):
    return (
        jnp.abs(step.next_state.data.estimate - step.env.theta)[0] + 0 * step.env_state.regret.value
    )


SLANTED = np.abs(np.random.default_rng(0).normal(size=(12, 8)))
SLANTED /= np.linalg.norm(SLANTED, axis=1, keepdims=True)
ACROSS = {
    "delay": (stochastic(delay=3), {}),
    "random delay": (stochastic(delay=jb.RandomDelay(2, 6), noise="bernoulli"), {}),
    "drift": (stochastic(theta=jb.Drift([THETA, THETA / 2], 15), noise="bounded"), {}),
    "fresh arms": (stochastic(jb.FreshArms(2, 3)), {}),
    "sleeping arms": (stochastic(jb.SleepingArms(ARMS, 0.7)), {}),
    "noise by arm": (stochastic(noise_std=[1, 0, 0.5]), {}),
    "no span": (stochastic(ARMS @ [[1, 1, 0], [0, 0, 1]], [0.4, 0.3, 0.3]), {"dtype": "float32"}),
    "a sure arm": (stochastic(SLANTED, SLANTED[0], noise="bernoulli"), {}),
    "many arms": (stochastic(SLANTED, SLANTED[0]), {}),
    "ball": (stochastic(jb.Ball(2)), {"policy": jb.LinTS()}),
    "family": (turned, {"dtype": "float32"}),
    "subclass": (Flipping(ARMS, THETA), {}),
    "diagnostic": (stochastic(), {"variable": "distance", "trace": "distance"}),
    "probe": (stochastic(), {"variable": "error", "probes": {"error": jb.Probe(error)}}),
    "xla": (stochastic(), {"backend": "xla"}),
    "xla, bernoulli": (stochastic(noise="bernoulli"), {"backend": "xla"}),
}


@pytest.mark.parametrize("name", [(wide if x == "probe" else slow)(x) for x in ACROSS])
def test_it_agrees_with_plain_runs_across_the_options(name):
    env, options = ACROSS[name][0], dict(ACROSS[name][1])
    policy, variable = options.pop("policy", jb.LinUCB()), options.pop("variable", "regret")
    trace, runs = options.pop("trace", ()), 10**5
    plain = jb.simulate(
        env, policy, horizon=40, runs=runs, record=1, seed=1, trace=trace, **options
    )
    values = plain[variable].values[:, 0]
    above = np.quantile(values, 0.995) - 1e-3
    truth = (values > above).mean()
    rare = tail(env, policy, 40, above, runs=2**15, variable=variable, **options)
    assert_near(rare, truth, doubt=(truth / runs) ** 0.5, share=0.15)
    run = rare.replay()
    assert run.mismatch is None and run.data[variable][-1] > above and run.data["tilt"].any()


@pytest.mark.wide
def test_a_familys_bound_is_each_instances_own():
    def scaled(key):
        return jb.StochasticLinear([[1]], [0], jax.random.uniform(key, minval=1, maxval=3))

    options = {"variable": "total", "probes": TOTAL, "rounds": [16]}
    rare = tail(scaled, Always(0), 16, lambda t, noise_std: 20 * noise_std, **options)
    assert_near(rare, sf(5))
    assert "the instances were not tilted" in rare.note


@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        slow(lambda n: ProcessPoolExecutor(n, multiprocessing.get_context("spawn"))),
    ],
)
def test_an_executor_changes_no_digit(pool):
    arguments = TWO_ARMS, jb.ExploreThenCommit(8), 50, 20
    with pool(1) as executor:
        assert tail(*arguments, executor=executor).probability == tail(*arguments).probability


@pytest.mark.wide
def test_another_environment_gets_plain_runs_and_is_told_so():
    env, policy = jb.Adversarial(jb.Hypercube(1), jb.RandomSigns()), jb.Constant([1])
    rare = tail(env, policy, 20, above=19)  # which takes 15 costs of +1
    assert_near(rare, stats.binom.sf(14, 20, 0.5))
    assert "plain" in rare.note and "Adversarial" in rare.note
    assert rare.replay().data["regret"][-1] > 19
    assert np.isnan(tail(env, policy, 20, above=35).probability)


@pytest.mark.slow
def test_noise_of_another_kind_is_not_tilted():
    class Doubled(jb.StochasticLinear):
        def draw(self, key):
            return 2 * super().draw(key)

    student = jb.StochasticLinear([[1]], [0], noise="student", dof=5)
    for env, truth in (Doubled([[1]], [0]), sf(1)), (student, stats.t.sf(2 * (5 / 3) ** 0.5, 5)):
        rare = tail(env, Always(0), 1, 2, variable="reward")
        assert_near(rare, truth)
        assert "plain" in rare.note


@pytest.mark.slow
def test_a_nan_that_only_a_tilted_run_meets_is_an_error():
    probes = {"root": jb.Probe(lambda step: jnp.sqrt(7 - step.feedback.reward))}
    with pytest.raises(FloatingPointError, match="the probe 'root' is a NaN") as error:
        tail(ONE_ARM, Always(0), 5, 3.6, variable="root", probes=probes)
    assert "tilted" in error.value.__notes__[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"above": np.nan}, "above must be a finite number"),
        ({"above": "high"}, "above must be one number"),
        ({"above": lambda t, width: width}, "names 'width'"),
        ({"rounds": [3]}, "above is of the horizon"),
        ({"above": np.sqrt, "rounds": [51]}, "each of rounds"),
        ({"horizon": [10, 20]}, "one horizon and one value"),
        ({"above": [1, 2]}, "one horizon and one value"),
        ({"budget": 100}, "budget, in rounds, must be between"),
        ({"level": 0.99}, "chance of error"),
        ({"variable": "luck"}, "variable must be one of"),
        ({"policy": jb.grid(jb.LinUCB, reg=[1, 2])}, "one environment and one policy"),
    ],
)
def test_bad_input_is_refused_before_any_long_work(options, message, played):
    arguments = {"policy": jb.ExploreThenCommit(8), "horizon": 50, "above": 20} | options
    with pytest.raises((TypeError, ValueError), match=message):
        jb.tail(TWO_ARMS, **arguments)
    assert sum(played) <= 16 * 50
