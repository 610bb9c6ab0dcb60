"""Saved runs are never mixed with those of other code, and rounding is not taken for other code."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import wide
from helpers import Always, small_env

import jaxbandits as jb
from jaxbandits.engine import checkpoint, dispatch, identity, workers
from jaxbandits.theory.case import versions

refused = lambda: pytest.raises(ValueError, match=r"different study.*now go otherwise")  # noqa: E731


def simulate(folder, policy, **options):
    options = {"horizon": 3000, "runs": 16, "record": 7} | options
    return jb.simulate(options.pop("env", small_env()), policy, checkpoint=folder, **options)


@pytest.fixture
def upgrade(monkeypatch):
    def pretend():
        for module in identity, workers:
            monkeypatch.setattr(module, "versions", lambda: versions() | {"jax": "99"})

    return pretend


def switching(at):
    """Each has the same name and fields."""

    class Switches(Always):
        def select(self, state, actions, t, noise):
            return actions.action(jnp.where(t < at, 1, 0)), state

    return Switches()


@pytest.mark.parametrize("keep", ["runs", pytest.param("statistics", marks=pytest.mark.slow)])
def test_a_changed_callback_is_refused_and_nothing_is_lost(tmp_path, keep):
    best = [0]

    class Asks(Always):
        def select(self, state, actions, t, noise):
            shape = jax.ShapeDtypeStruct((6,), np.float32)
            scores = jax.pure_callback(lambda: np.eye(6, dtype=np.float32)[best[0]], shape)
            return actions.action(scores.argmax()), state

    options = {"policy": Asks(), "horizon": 20, "backend": "xla", "keep": keep}
    simulate(tmp_path, runs=4, **options)
    best[0] = 1
    with refused():
        simulate(tmp_path, runs=8, **options)
    best[0] = 0
    assert (simulate(tmp_path, runs=4, **options).regret[:, -1] == 0.25 * 20).all()


@pytest.mark.parametrize("at", [wide(3), 2900])
def test_code_that_changed_is_refused_after_an_upgrade_of_jax(tmp_path, upgrade, played, at):
    simulate(tmp_path, switching(10**6))
    upgrade()
    with refused():
        simulate(tmp_path, switching(at), runs=32)
    played.clear()
    assert not simulate(tmp_path, switching(10**6), runs=32).regret.any()
    assert sum(played) == 16 * 3000


def test_a_built_in_policy_that_behaved_otherwise_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # as if an earlier release had ignored this argument
        patch.setattr(checkpoint, "study_of", lambda plan: {})
        simulate(tmp_path, jb.LinUCB(reg=1.0))
        with refused():
            simulate(tmp_path, jb.LinUCB(reg=1.1))


@pytest.mark.wide
def test_unfinished_runs_are_rechecked_before_their_first_recorded_round(tmp_path, monkeypatch):
    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    save, options = checkpoint.Checkpoint.save, {"horizon": 10**9, "record": 1}
    monkeypatch.setattr(checkpoint, "code_digests", lambda plan: {})  # as for a callback
    monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path, switching(10**6), **options)
    with refused():
        simulate(tmp_path, switching(10), **options)


def test_rechecking_long_runs_is_cheap_whatever_they_record(tmp_path, monkeypatch):
    rounds, play = [], workers.play

    def counted(job, *arguments):
        rounds.append((stretch := play(job, *arguments)).done * len(job.batch.numbers))
        return stretch

    options = {"horizon": 10**6, "record": 1}
    first = simulate(tmp_path, jb.LinUCB(), **options)
    monkeypatch.setattr(workers, "play", counted)
    assert simulate(tmp_path, jb.LinUCB(), **options).data.identical(first.data)
    assert 0 < sum(rounds) <= 10**6


@pytest.mark.wide
def test_runs_that_part_at_near_ties_on_another_back_end_resume(tmp_path, played):
    env = jb.Adversarial(np.eye(8), jb.BernoulliCosts(), "bandit")
    options = {"env": env, "policy": jb.Exp3(0.02), "horizon": 10_000, "dtype": "float32"}
    first = simulate(tmp_path, **options)
    played.clear()
    with pytest.warns(UserWarning, match="saved runs now go otherwise, though they begin alike"):
        resumed = simulate(tmp_path, backend="xla", **options)
    assert resumed.data.identical(first.data) and not played


@pytest.mark.wide
def test_a_metric_may_be_nan_in_the_early_rounds_that_only_a_checkpoint_keeps(tmp_path):
    class Counts(Always):
        def init(self, problem, key):
            return 0.0

        def update(self, state, actions, action, feedback):
            return state + 1

        def metrics(self, state):
            return {"ratio": (state - 1) / (state - 1)}

    for _ in range(2):
        assert (simulate(tmp_path, Counts())["ratio"] == 1).all()


def test_on_the_kernel_one_changed_run_of_sixteen_is_refused(tmp_path):
    simulate(tmp_path, jb.LinUCB(), horizon=50)
    path = sorted(tmp_path.glob("tile-*"))[0]
    with np.load(path) as file:
        arrays = dict(file)
    arrays["0/runs/regret"][0, -1] += 1
    np.savez(path, **arrays)
    with refused():
        simulate(tmp_path, jb.LinUCB(), horizon=50)


@pytest.mark.parametrize("delay", [0, 5])
def test_stored_runs_that_did_not_wait_for_late_rewards_are_not_added_to(
    delay, tmp_path, monkeypatch
):
    env, policy = small_env(delay=delay), jb.ExploreThenCommit(3)
    with monkeypatch.context() as earlier:
        earlier.setattr(checkpoint, "FORMAT_VERSION", 1)
        earlier.setattr("jaxbandits.results.storage.FORMAT_VERSION", 2)
        simulate(tmp_path / "c", policy, env=env, horizon=50).save(tmp_path / "r.nc")
    for add_to in (
        lambda: simulate(tmp_path / "c", policy, env=env, horizon=50, runs=20),
        lambda: jb.load(tmp_path / "r.nc").replay(0, original=(env, policy)),
    ):
        with (
            pytest.raises(ValueError, match="waits_for_late") if delay else contextlib.nullcontext()
        ):
            add_to()
