"""RAGE, LinGapE and TrackAndStop, beside their pseudocode in NumPy and fed the same noise."""

import functools
import itertools

import jax
import numpy as np
import pytest
from compiled import reference
from noise import env_noise

import jaxbandits as jb
from jaxbandits.actions.comparisons import Span, comparison_design
from jaxbandits.theory.lower_bounds import nearest_alternatives

KINDS = jb.RAGE, jb.LinGapE, jb.TrackAndStop
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
ARMS, THETA = np.array([[1, 0], [0, 1], [0.9, 0.4]]), np.array([1.25, -0.25])
DELTA, SIGMA, RUNS, HORIZON = 0.05, 0.7, 16, 2000
ENV = jb.StochasticLinear(ARMS, THETA, SIGMA)
_design = reference(comparison_design)


def design(targets):
    """The one step that is not transcribed. It has its own test, beside the lower bound's."""
    with jax.enable_x64(True):
        return tuple(map(np.array, _design(ARMS, np.array(targets))))


def width(y, gram):
    return np.sqrt(y @ np.linalg.solve(gram, y))


def first_best(scores):
    return int(np.argmax(scores >= scores.max() - 1e-12 * abs(scores.max())))


def rage(pull):
    active, pairs = {0, 1, 2}, [*itertools.combinations(range(3), 2)]
    for phase in itertools.count(1):
        g = np.log(2 * 3**2 * phase**2 / DELTA)
        w, rho = design([(ARMS[i] - ARMS[j]) * ({i, j} <= active) for i, j in pairs])
        [used] = np.nonzero(w >= 1e-5)
        w = w[used] / w[used].sum()
        total = max(np.ceil(2 * 4**phase * 1.1 * SIGMA**2 * rho * g), 20 * len(w))
        n = np.ceil((total - len(w) / 2) * w)
        while n.sum() < total:
            n[np.argmin(n / w)] += 1
        while n.sum() > total:
            n[np.argmax((n - 1) / w)] -= 1
        left, rows = np.maximum(np.bincount(used, n, 3), [1, 1, 0]), []
        while left.any():
            rows.append(left.argmax())
            left[rows[-1]] -= 1
        estimate = np.linalg.lstsq(ARMS[rows], [*map(pull, rows)])[0]
        gram = ARMS[rows].T @ ARMS[rows]
        for i, j in itertools.permutations([*active], 2):
            if (y := ARMS[i] - ARMS[j]) @ estimate > SIGMA * width(y, gram) * np.sqrt(2 * g):
                active.discard(j)
        if len(active) == 1:
            return active.pop()


def lingape(pull):
    gram, moment = np.eye(2) + ARMS.T @ ARMS, ARMS.T @ [*map(pull, range(3))]
    while True:
        means = ARMS @ np.linalg.solve(gram, moment)
        c = SIGMA * np.sqrt(2 * np.log(9 * np.sqrt(np.linalg.det(gram)) / DELTA))
        c, i = c + np.linalg.norm(THETA), means.argmax()
        doubt, j = max(
            (means[j] - means[i] + c * width(ARMS[j] - ARMS[i], gram), j) for j in {0, 1, 2} - {i}
        )
        if doubt <= 0:
            return i
        after = [width(ARMS[i] - ARMS[j], gram + np.outer(a, a)) for a in ARMS]
        row = first_best(-np.array(after))
        gram, moment = gram + np.outer(ARMS[row], ARMS[row]), moment + pull(row) * ARMS[row]


def track_and_stop(pull):
    gram, moment, plays = np.eye(2), np.array([pull(0), pull(1)]), np.array([1, 1, 0])
    turns = itertools.cycle([0, 1])
    for n in itertools.count(2):
        estimate = np.linalg.solve(gram, moment)
        best = (ARMS @ estimate).argmax()
        ys = np.delete(ARMS[best] - ARMS, best, axis=0)
        z = min((y @ estimate / width(y, gram) / SIGMA) ** 2 / 2 for y in ys)
        if z > 1.1 * np.log(np.sqrt(np.linalg.det(np.eye(2) + gram / 0.1)) / DELTA):
            return best
        if n & (n - 1) == 0:
            w, _ = design(np.insert(ys / (ys @ estimate)[:, None], best, 0, axis=0))
        is_forced = np.linalg.eigvalsh(gram)[0] < np.sqrt(n / 2) * (1 - 1e-9)
        row = next(turns) if is_forced else first_best((n + 1) * w - plays)
        gram, moment = gram + np.outer(ARMS[row], ARMS[row]), moment + pull(row) * ARMS[row]
        plays[row] += 1


@functools.cache
def all_noise():
    return env_noise(ENV, RUNS, HORIZON, jit=jax.jit)


def simulated(env, policy, **options):
    return jb.simulate(env, policy, **{"horizon": HORIZON, "runs": RUNS, "trace": "arm"} | options)


@pytest.mark.parametrize(
    ("kind", "transcription"),
    [
        pytest.param(jb.RAGE, rage, marks=pytest.mark.wide),
        (jb.LinGapE, lingape),
        pytest.param(jb.TrackAndStop, track_and_stop, marks=pytest.mark.wide),
    ],
)
def test_it_plays_stops_and_answers_as_its_pseudocode(kind, transcription):
    result = simulated(ENV, kind(DELTA), record=HORIZON)
    for run, noise in enumerate(all_noise()[:6]):
        rows = []

        def pull(row, rows=rows, noise=noise):
            rows.append(row)
            return ARMS[row] @ THETA + SIGMA * noise[len(rows) - 1]

        answer, last = transcription(pull), result.data.isel(run=run, round=-1)
        assert result["arm"].values[run].tolist() == rows + [-1] * (HORIZON - len(rows))
        assert (last["samples"], last["stopped"], last["wrong"]) == (len(rows), 1, answer != 0)


@pytest.mark.parametrize(
    "kind", [jb.LinGapE, *(pytest.param(x, marks=pytest.mark.wide) for x in KINDS[::2])]
)
def test_arms_may_repeat_or_not_span_and_need_no_noise(kind):
    envs = {
        "repeated": jb.StochasticLinear([[1, 0], [0, 1], [1, 0]], THETA, SIGMA),
        "on a line": jb.StochasticLinear([[0.6, 0.3], [-1, -0.5], [0, 0]], THETA, SIGMA),
        "all alike": jb.StochasticLinear([[0.6, 0.3]] * 3, THETA, SIGMA),
        "all zero": jb.StochasticLinear(0 * ARMS, THETA, SIGMA),
        "no noise": jb.StochasticLinear(ARMS, THETA, 0),
        "tiny": jb.StochasticLinear(ARMS, THETA * 1e-9, SIGMA * 1e-9),
        "huge": jb.StochasticLinear(ARMS, THETA * 1e9, SIGMA * 1e9),
    }
    for name, env in envs.items():
        result = simulated(env, kind(DELTA), horizon=10 * HORIZON, record=1)
        assert result["stopped"].all() and not result["wrong"].any(), name
        assert result.check().status != "violated", name
    tied = simulated(jb.StochasticLinear(ARMS, [1, 1 / 4], SIGMA), kind(1e-6), record=1)
    assert not tied["stopped"].any()
    assert "a single best arm" in tied.check()[0].evidence


@pytest.mark.slow
@each_kind
def test_it_finds_the_best_of_any_fixed_list(kind):
    envs = {
        "one arm": jb.StochasticLinear([[1.0, 2.0]], THETA),
        "a polytope": jb.StochasticLinear(jb.Hypercube(2), THETA),
        "Bernoulli": jb.StochasticLinear(ARMS, [0.9, 0.1], noise="bernoulli"),
        "noise by arm": jb.StochasticLinear(ARMS, THETA, [0.1, 0.5, 0]),
        "a family": lambda key: jb.StochasticLinear(ARMS, THETA + jax.random.uniform(key) / 9),
    }
    for name, env in envs.items():
        result = simulated(env, kind(DELTA), horizon=10**6, record=1, trace=())
        assert result["stopped"].all() and not result["wrong"].any(), name
        assert name != "one arm" or (result["samples"] == 1).all()
        assert {x.status for x in result.check().settle()} <= {"consistent", "inapplicable"}


def test_a_design_on_small_whole_arms_is_never_a_nan():
    """Such arms are often orthogonal to every target, in the norm of V."""
    for arms in np.random.default_rng(0).integers(-2, 3, (400, 3, 2)).astype(float):
        if np.linalg.matrix_rank(arms) == 2 and (arms[0] != arms[1]).any():
            with jax.enable_x64(True):
                w, rho = map(np.array, _design(arms, np.array([arms[0] - arms[1], [0, 0], [0, 0]])))
            assert w.min() >= 0 and w.sum() == pytest.approx(1)
            exact = width(arms[0] - arms[1], arms.T @ (w[:, None] * arms) + 1e-7 * np.eye(2)) ** 2
            assert rho == pytest.approx(exact, rel=1e-6)


@pytest.mark.wide
@each_kind
def test_an_arm_that_tells_nothing_stops_no_run_from_ending(kind):
    env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [1, 0.5])
    result = simulated(env, kind(DELTA), horizon=10 * HORIZON, record=1)
    assert result["stopped"].all() and not result["wrong"].any()


@pytest.mark.slow
def test_rage_does_not_hide_a_design_that_is_a_nan(monkeypatch):
    class Own(jb.RAGE):
        """So that it is traced anew."""

    def broken(features, targets):
        return jax.tree.map(lambda x: x * np.nan, comparison_design(features, targets))

    monkeypatch.setattr("jaxbandits.policies.rage.comparison_design", broken)
    with pytest.raises(FloatingPointError, match="in round 1 of run 0"):
        simulated(ENV, Own())


def nearly_parallel(step):
    """The first arm is best by 0.3, though the second is longer along their common direction."""
    arms = np.array([[1, 1], [1 + step, 1], [0.5, 0.5]]) * 0.3 / step
    return jb.StochasticLinear(arms, [-1, 1 + step / 0.3], 0.1)


@pytest.mark.parametrize("kind", [pytest.param(x, marks=pytest.mark.slow) for x in KINDS[::2]])
def test_nearly_parallel_arms_are_told_apart_or_refused(kind):
    for dtype, near, too_near in ("float32", 1e-3, 3e-4), ("float64", 1e-7, 1e-8):
        result = simulated(nearly_parallel(near), kind(DELTA), horizon=10**5, record=1, dtype=dtype)
        assert result["stopped"].all() and not result["wrong"].any()
        with pytest.raises(ValueError, match=f"too nearly dependent for {dtype}"):
            simulated(nearly_parallel(too_near), kind(DELTA), record=1, dtype=dtype)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arms_that_miss_their_span_only_by_rounding_are_not_refused(dtype):
    rng = np.random.default_rng(0)
    resolves = jax.jit(lambda arms: next(iter(Span.of(arms).resolves(arms))).holds)
    with jax.enable_x64(dtype == "float64"):
        for rank in np.tile([1, 2, 4, 6], 50):
            arms = rng.normal(size=(12, rank)) @ np.linalg.qr(rng.normal(size=(6, rank)))[0].T
            assert resolves((arms * 10 ** rng.uniform(-3, 3, 6)).astype(dtype))


@pytest.mark.slow
def test_lingape_on_nearly_parallel_arms_in_float32():
    env = nearly_parallel(3e-4)
    double, single = (
        simulated(env, jb.LinGapE(DELTA), horizon=10**5, record=1, dtype=dtype)
        for dtype in ("float64", "float32")
    )
    assert single["stopped"].all() and not single["wrong"].any()
    assert single["samples"].mean() == pytest.approx(double["samples"].mean().item(), rel=0.25)


@pytest.mark.slow
@each_kind
def test_a_delta_that_float32_cannot_hold_is_refused(kind):
    with pytest.raises(ValueError, match=r"delta.* must be at least 1.2e-38 in float32"):
        simulated(ENV, kind(1e-40), record=1, dtype="float32")
    assert simulated(ENV, kind(1e-36), horizon=10**5, record=1, dtype="float32")["stopped"].all()


@pytest.mark.wide
def test_the_lower_bound_spares_a_policy_whose_theta_bound_rules_out_the_alternatives():
    env = jb.StochasticLinear(np.diag([1, 0.1, 0.1]), [1, 0, 0])
    told, wide = (
        simulated(env, jb.LinGapE(theta_bound=x), horizon=10**5, record=1).check()[0]
        for x in (None, 10)
    )
    assert told.status == "inapplicable" and "nearest theta" in told.evidence
    assert wide.bound.unmet == [] and wide.tightness > 1


def test_the_nearest_alternative_ties_two_arms_in_proportion_to_their_noise():
    time, nearest = nearest_alternatives([[1, 0, 0], [0, 0.1, 0]], [1, 0, 7], [1, 3])
    assert time == pytest.approx(2 * (1 + 3) ** 2)
    np.testing.assert_allclose(nearest, [[0.75, 7.5, 0]], atol=1e-4)


def soare(dim, angle=0.1):
    close = np.r_[np.cos(angle), np.sin(angle), np.zeros(dim - 2)]
    return jb.StochasticLinear(np.vstack([np.eye(dim), close]), 2 * np.eye(dim)[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "means", "slack"), [(jb.RAGE, (6181, 7508), 0.15), (jb.LinGapE, (5211, 7300), 0.05)]
)
def test_stopping_times_on_soares_instance(kind, means, slack):
    """Those of RAGE's authors' code, and of another implementation of LinGapE's rule."""
    for dim, mean in zip((2, 5), means, strict=True):
        result = jb.simulate(soare(dim), kind(DELTA), horizon=10**6, runs=1024, record=1)
        assert result["samples"].mean() == pytest.approx(mean, rel=slack)


@pytest.mark.slow
@each_kind
def test_float32_stops_when_float64_does_though_it_takes_a_million_rounds(kind):
    turned = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    plain = soare(3, angle=0.01)
    env = jb.StochasticLinear(plain.actions.arms @ turned, plain.theta @ turned)
    double, single = (
        jb.simulate(env, kind(DELTA), horizon=10**7, runs=16, record=1, dtype=dtype)
        for dtype in ("float64", "float32")
    )
    assert single["stopped"].all() and not single["wrong"].any()
    assert single["samples"].mean() == pytest.approx(double["samples"].mean().item(), rel=0.25)


@each_kind
def test_bad_input_is_refused_by_name(kind, played):
    for delta in 0, 1, -0.1, np.nan:
        with pytest.raises(ValueError, match="delta must lie strictly between 0 and 1"):
            kind(delta)
    with pytest.raises(ValueError, match="noise_std must be finite and at least 0"):
        kind(noise_std=-1)
    causes = {
        "the same actions in every round": jb.StochasticLinear(jb.FreshArms(2, 3), THETA),
        "cannot list its actions": jb.StochasticLinear(jb.Ball(2), THETA),
        "needs each reward at once": jb.StochasticLinear(ARMS, THETA, delay=1),
    }
    for cause, env in causes.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            simulated(env, kind())
    assert not played


@pytest.mark.slow
@each_kind
def test_a_masked_arm_is_refused(kind):
    with pytest.raises(ValueError, match="every arm to be available"):
        simulated(jb.StochasticLinear(jb.FiniteSet(ARMS, available=[1, 1, 0]), THETA), kind())


@pytest.mark.wide
def test_a_theorem_names_what_it_lacks():
    def unmet(env=ENV, **arguments):
        verdicts = simulated(env, jb.LinGapE(**arguments), record=1).check()
        return [x.bound.unmet for x in verdicts]

    assert unmet() == [[], []]
    assert unmet(delta=0.6) == [["delta < 1/2"], []]
    assert unmet(multiplier=0.5) == [["multiplier >= 1"]] * 2
    assert unmet(ENV.replace(noise_bound=0.1)) == [["noise_std >= the true noise"]] * 2
