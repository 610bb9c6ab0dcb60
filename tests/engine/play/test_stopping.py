"""The driver's part in runs that stop, with a user's policy whose every number is known."""

import concurrent.futures

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import reference
from noise import env_noise

import jaxbandits as jb
from jaxbandits.engine import dispatch, roster, runs
from jaxbandits.engine.backends import Hardware
from jaxbandits.engine.roster import stage_around

MEANS = np.array([0.25, 0.0])
ENV = jb.StochasticLinear(np.eye(2), MEANS)
VARIABLES = ["regret", "samples", "stopped", "wrong", "simple_regret", "reward", "arm"]
OPTIONS = {"horizon": 700, "runs": 150, "record": 700, "trace": ["reward", "arm"]}


class Wald(jb.Identifying):
    """Two arms in turn, until the difference between their totals leaves a band."""

    band: float = 6.0

    def init(self, problem, key):
        return 0  # which a round turns into a float

    def select(self, lead, actions, t, noise):
        return actions.action((t - 1) % 2), lead

    def update(self, lead, actions, action, feedback):
        return lead + (1 - 2 * action.index) * feedback.reward

    def stop(self, lead, t):
        return jnp.abs(lead) > self.band

    def recommend(self, lead, actions):
        return actions.action(lead < 0)


def by_hand(band, runs, horizon, means=MEANS):
    t = np.arange(1, horizon + 1)
    arms = (t - 1) % 2
    rewards = means[arms] + env_noise(ENV, runs, horizon, jit=jax.jit)
    lead = np.cumsum(rewards * (1 - 2 * arms), axis=1)
    stopped = np.maximum.accumulate(np.abs(lead) > band, axis=1)
    samples = np.minimum(t, (~stopped).sum(axis=1, keepdims=True) + 1)
    gap = means[0] * (np.take_along_axis(lead, samples - 1, 1) < 0)
    played = np.where(samples == t, rewards, 0), np.where(samples == t, arms, -1)
    values = means[0] * (samples // 2), samples, stopped, stopped & (gap > 0), gap, *played
    return dict(zip(VARIABLES, values, strict=True))


def assert_as_by_hand(data, expected):
    for name in VARIABLES:
        wanted = expected[name][:, data["round"].values - 1]
        np.testing.assert_allclose(data[name], wanted, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.fixture(scope="module")
def expected():
    found = by_hand(6.0, 150, 700)
    assert found["wrong"].any() and np.ptp(found["samples"][:, -1]) > 128
    return found


@pytest.fixture
def calls(monkeypatch):
    """The rounds and the runs of each call of the compiled loop."""
    seen, call = [], runs.Runs._call

    def counted(self, *arguments):
        before, playing = self.done, len(self._roster.playing)
        rows = call(self, *arguments)
        seen.append((self.done - before, playing))
        return rows

    monkeypatch.setattr(runs.Runs, "_call", counted)
    return seen


def test_runs_stop_where_they_should_and_then_stand_still(expected):
    result = jb.simulate(ENV, Wald(), **OPTIONS)
    assert_as_by_hand(result.data, expected)
    run = int(expected["wrong"][:, -1].argmax())
    replay, samples = result.replay(run), int(expected["samples"][run, -1])
    assert replay.mismatch is None
    assert replay.state(700) == replay.state(samples) < -6 < replay.state(samples - 1)


def test_the_work_goes_with_the_sum_of_the_stopping_times(calls):
    def family(key):  # one run in fifty takes a hundred times as long
        gap = jnp.where(jax.random.uniform(key) < 0.02, 0.01, 1)
        return jb.StochasticLinear(np.eye(2), jnp.array([gap, 0]), 0.001)

    result = jb.simulate(family, Wald(100.0), horizon=2 * 10**9, runs=2048, record=3)
    samples = result["samples"].values[:, -1]
    assert samples.max() > 95 * samples.min() and result["stopped"].values.all()
    assert sum(rounds * 16 * -(-playing // 16) for rounds, playing in calls) < 1.5 * samples.sum()


def test_a_stage_is_short_beside_the_rounds_done():
    for done in [0, 1, 63, 64, *np.random.default_rng(0).integers(2 * 10**9, size=99).tolist()]:
        stage = stage_around(done)
        assert done in stage and len(stage) <= max(64, done / 4)
        assert stage_around(stage.stop).start == stage.stop


@pytest.mark.slow
def test_xla_goes_on_with_a_narrower_program(expected, calls, monkeypatch, unoptimised_xla):
    monkeypatch.setattr(roster, "_ROUNDS_WORTH_COMPILING", 1)
    monkeypatch.setattr(roster, "_NARROWEST", 2)
    assert_as_by_hand(jb.simulate(ENV, Wald(), backend="xla", **OPTIONS).data, expected)
    assert min(playing for _, playing in calls) < 150 / 8


@pytest.mark.skipif(not Hardware.here("cuda").gpus, reason="needs NVIDIA's driver")
def test_the_nvidia_kernel_retires_runs_too(expected, calls):
    assert_as_by_hand(jb.simulate(ENV, Wald(), backend="cuda", **OPTIONS).data, expected)
    assert min(playing for _, playing in calls) <= 32


@pytest.mark.wide
@pytest.mark.parametrize("way", ["checkpoint", "executor", "statistics", "sweep", "float32"])
def test_every_way_to_play_gives_the_same_runs(way, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0.0)  # each call ends in a snapshot
    options = OPTIONS | {"record": 7}
    if way == "checkpoint":
        jb.simulate(ENV, Wald(), checkpoint=tmp_path, **options | {"runs": 40})
        result = jb.simulate(ENV, Wald(), checkpoint=tmp_path, **options)
    elif way == "executor":
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            result = jb.simulate(ENV, Wald(), executor=pool, **options)
    elif way == "sweep":
        policies = {"wald": jb.grid(Wald, band=[2.0, 6.0]), "other": jb.Uniform()}
        result = jb.simulate(ENV, policies, **options)
        assert result.sel(policy="other")["samples"].isnull().all()
        result = result.sel(policy="wald", band=6.0)
    else:
        choice = {"keep": way} if way == "statistics" else {"dtype": way}
        result = jb.simulate(ENV, Wald(), **options | choice)
    assert_as_by_hand(result.data, expected)


@pytest.mark.slow
def test_probes_diagnostics_and_rollout_stand_still_too(expected, x64, unoptimised_xla):
    probes = {"rounds": jb.Probe(lambda step: 1, "sum")}
    result = jb.simulate(ENV, Wald(), probes=probes, **OPTIONS | {"trace": "pulls"})
    assert np.array_equal(result["rounds"], expected["samples"])
    assert np.array_equal(result["pulls"].sum("row"), expected["samples"])
    alone = jb.rollout(ENV, Wald(), jb.run_key(0, 3), 700)
    for name in VARIABLES:
        np.testing.assert_allclose(alone[name], expected[name][3], atol=1e-6)


def test_arms_that_tie_but_for_rounding_are_both_right(x64):
    env = jb.StochasticLinear([[1, 1, 0], [0, 0, 1], [0, 1, 0]], [0.1, 0.2, 0.3])
    gaps = reference(jax.vmap(lambda row: env.simple_regret(None, env.actions.action(row), 1)))
    assert gaps(np.arange(3)).tolist() == [0, 0, pytest.approx(0.1)]


def changed(**methods):
    return type("Mine", (Wald,), methods)()


@pytest.mark.parametrize(
    ("env", "policy", "cause"),
    [
        (jb.Adversarial(np.eye(2), jb.UniformCosts()), Wald(), "Adversarial has none"),
        (ENV, changed(stop=lambda self, lead, t: lead), "stop must return one boolean"),
        (ENV, changed(stop=lambda self, lead, t: jnp.ones(2) > lead), "stop must return one"),
        (ENV, changed(recommend=lambda self, lead, actions: 0), "must return an Action"),
        (ENV, changed(metrics=lambda self, lead: {"wrong": lead}), "a metric is named 'wrong'"),
    ],
)
def test_a_mistake_is_refused_before_any_play(env, policy, cause, played):
    with pytest.raises((TypeError, ValueError), match=cause):
        jb.simulate(env, policy, horizon=10, runs=2)
    assert not played


@pytest.mark.slow
@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"recommend": lambda self, lead, actions: jb.Action(jnp.full(2, 9.0))}, "recommend must"),
        (
            {
                "update": lambda self, lead, *_: jnp.sqrt(lead - 1.0),
                "stop": lambda self, lead, t: t == 5,
            },
            "policy's state is a NaN",
        ),
    ],
)
def test_a_run_that_stops_does_not_hide_a_fault(methods, cause):
    with pytest.raises(FloatingPointError, match=cause):
        jb.simulate(ENV, changed(**methods), horizon=10**6, runs=1)
