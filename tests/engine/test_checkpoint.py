import errno
import json
import shutil
import subprocess
import sys

import filelock
import jax
import numpy as np
import pytest
import tqdm
from helpers import EpsilonGreedy, small_env

import jaxbandits as jb
from jaxbandits.engine import dispatch

POLICIES = jb.grid(jb.LinUCB, reg=[0.5, 2])


def simulate(folder, env=None, policy=POLICIES, **options):
    options = {"horizon": 3000, "runs": 40, "record": 7} | options
    return jb.simulate(env or small_env(), policy, checkpoint=folder, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupt(monkeypatch, folder, **options):
    """Save after every call, until the disk is full."""
    save, saves = np.savez, iter(range(100))

    def filling(path, **arrays):
        if next(saves) > 5:
            path.write_bytes(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, **arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="All that was saved"):
        patch.setattr(dispatch, "STRETCH_SECONDS", 0)
        patch.setattr(np, "savez", filling)
        simulate(folder, **options)


class KeepsAKey(EpsilonGreedy):
    def init(self, problem, key):
        return super().init(problem, key), key

    def select(self, state, actions, t, noise):
        key, noise = jax.random.split(state[1])
        return super().select(state[0], actions, t, noise)[0], (state[0], key)

    def update(self, state, actions, action, feedback):
        return super().update(state[0], actions, action, feedback), state[1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep": "statistics"},
        {"env": jb.random_instance, "policy": KeepsAKey()},
        {"env": jb.paper_instance("real"), "policy": jb.DynLinUCB()},
    ],
    ids=["sweep", "statistics", "own code", "jumps"],
)
def test_a_full_disk_loses_nothing_and_resuming_changes_no_bit(
    tmp_path, monkeypatch, played, options
):
    unbroken = simulate(None, **options)
    whole = sum(played)
    interrupt(monkeypatch, tmp_path, **options)
    played.clear()
    resumed = simulate(tmp_path, **options)
    assert 0 < sum(played) < whole
    played.clear()
    for result in resumed, simulate(tmp_path, **options):
        assert result.data.identical(unbroken.data)
        np.testing.assert_equal([*map(vars, result.cases)], [*map(vars, unbroken.cases)])
    assert not played


@pytest.mark.parametrize(("first", "second"), [("llvm", "xla"), ("xla", "llvm")])
@pytest.mark.wide
def test_unfinished_work_resumes_on_the_other_back_end(
    tmp_path, monkeypatch, played, first, second
):
    interrupt(monkeypatch, tmp_path, backend=first)
    played.clear()
    resumed = simulate(tmp_path, backend=second)
    assert 0 < sum(played) < 2 * 40 * 3000
    assert resumed.settings["backend"] == "llvm+xla"
    np.testing.assert_allclose(resumed.regret, simulate(None).regret, atol=1e-9)


def test_ctrl_c_saves_the_rounds_played_since_the_last_save(tmp_path, monkeypatch, played):
    def interrupted(bar, rounds):
        if rounds:
            raise KeyboardInterrupt

    options = {"horizon": 10**6, "runs": 16}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tqdm.tqdm, "update", interrupted)
        simulate(tmp_path, **options)
    before = sum(played)
    resumed = simulate(tmp_path, **options)
    assert 0 < before < sum(played) == 2 * 16 * 10**6
    assert resumed.data.identical(simulate(None, **options).data)


def test_more_runs_reuse_those_begun_and_fewer_still_work(tmp_path, monkeypatch, played):
    interrupt(monkeypatch, tmp_path)
    simulate(tmp_path, runs=100)
    played.clear()
    more = simulate(tmp_path, runs=160)
    assert sum(played) == 2 * 60 * 3000
    np.testing.assert_allclose(more.regret, simulate(None, runs=160).regret, atol=1e-9)
    np.testing.assert_allclose(simulate(tmp_path, runs=40).regret, more.regret[:, :40], atol=1e-9)


def test_runs_that_two_files_overlap_on_count_once(tmp_path):
    options = {"policy": jb.LinUCB(), "keep": "statistics", "horizon": 50}
    for folder, runs in ("a", 10), ("b", 64):
        simulate(tmp_path / folder, runs=runs, **options)
    shutil.copytree(tmp_path / "a", tmp_path / "b", dirs_exist_ok=True)
    merged, fresh = (simulate(x, runs=64, **options).data for x in (tmp_path / "b", None))
    assert merged.identical(fresh)


def test_an_edit_to_a_probe_is_another_study(tmp_path):
    def probed(factor):
        return simulate(tmp_path, probes={"x": jb.Probe(lambda step: factor * step.t)}, horizon=9)

    assert probed(2).data.identical(probed(2).data)
    with pytest.raises(ValueError, match="your own code has changed"):
        probed(3)
    with pytest.raises(ValueError, match=r"different study.*probes"):
        simulate(tmp_path, horizon=9)


def test_a_checkpoint_begun_without_a_probe_is_another_study_with_one(tmp_path):
    simulate(tmp_path, horizon=9)
    with pytest.raises(ValueError, match=r"different study.*probes"):
        simulate(tmp_path, probes={"x": jb.Probe(lambda step: step.t)}, horizon=9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"horizon": 10}, "horizon"),
        ({"record": 8}, "record"),
        ({"policy": jb.grid(jb.OFUL, reg=[0.5, 2])}, "'LinUCB' there and 'OFUL' here"),
        ({"env": small_env().replace(theta=np.ones(3))}, "theta"),
    ],
)
def test_another_study_is_refused_and_the_folder_untouched(tmp_path, change, cause):
    simulate(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"different study.*{cause}"):
        simulate(tmp_path, **change)
    assert contents(tmp_path) == before


def test_numbers_that_differ_by_rounding_are_the_same_study(tmp_path):
    first = simulate(tmp_path)
    env = small_env()
    nudged = env.replace(theta=np.nextafter(env.theta, 1), noise_std=np.nextafter(1.0, 2))
    assert (simulate(tmp_path, env=nudged).regret == first.regret).all()
    with pytest.raises(ValueError, match=r"different study.*noise_std"):
        simulate(tmp_path, env=env.replace(noise_std=1 + 1e-9))


def test_an_edit_to_own_code_is_another_study(tmp_path):
    def policy(arm):
        class Own(jb.Uniform):
            def select(self, state, actions, t, noise):
                return actions.action(arm), state

        return Own()

    simulate(tmp_path, policy=policy(0))
    simulate(tmp_path, policy=policy(0))
    with pytest.raises(ValueError, match="your own code has changed"):
        simulate(tmp_path, policy=policy(1))


def test_a_folder_in_use_of_other_files_or_of_a_later_format_is_refused(tmp_path):
    with filelock.FileLock(tmp_path / "lock"), pytest.raises(ValueError, match="in use"):
        simulate(tmp_path)
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(ValueError, match=r"holds thesis\.tex"):
        simulate(tmp_path)
    later = {"jaxbandits_format": 3, "study": {}, "code": {}}
    (tmp_path / "study.json").write_text(json.dumps(later))
    with pytest.raises(ValueError, match="upgrade"):
        simulate(tmp_path)


def test_a_damaged_or_pickled_batch_is_played_again(tmp_path):
    whole = simulate(tmp_path)
    tile = next(tmp_path.glob("*.npz"))
    for spoil in lambda: tile.write_bytes(b"PK\3\4"), lambda: np.savez(tile, about=[{}]):
        spoil()
        with pytest.warns(UserWarning, match="damaged"):
            assert simulate(tmp_path).data.identical(whole.data)


@pytest.mark.wide
def test_ten_kills_at_random_moments_change_no_number(tmp_path):
    # Each child is forked before JAX has computed anything, which saves importing it ten times.
    script = """
import os, random, signal, threading, filelock, tqdm, xarray, jaxbandits as jb
from jaxbandits.engine import checkpoint, dispatch
dispatch.STRETCH_SECONDS, moments, save = 0.02, random.Random(0), checkpoint.Checkpoint.save
env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.25])

def play(folder):
    policies = jb.grid(jb.LinUCB, reg=[1, 2, 3])
    return jb.simulate(env, policies, horizon=30_000, runs=1500, checkpoint=folder)

for _ in range(10):
    kill = threading.Timer(moments.uniform(0, 0.1), signal.raise_signal, [signal.SIGKILL])
    if not (child := os.fork()):
        once = threading.Lock()
        def record(*arguments):
            if once.acquire(blocking=False):
                kill.start()
            return save(*arguments)
        checkpoint.Checkpoint.save = record
        play("a")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
assert any(name.endswith(".npz") for name in os.listdir("a"))
assert play("a").data.identical(play(None).data)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
