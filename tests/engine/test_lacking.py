"""A machine that lacks something: memory, `flock`, a working LLVM, or float64."""

import errno
import functools
import os
import subprocess
import sys
import tempfile
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from compiled import wide
from helpers import Always, planned, small_env

import jaxbandits as jb
from jaxbandits import compiler
from jaxbandits.engine import context, locks, options
from jaxbandits.engine.backends import Hardware, cpu_kernel


def simulate(**options):
    return jb.simulate(small_env(), Always(), horizon=20, runs=3, **options)


@pytest.fixture
def a_gibibyte_free(monkeypatch):
    memory = types.SimpleNamespace(available=2**30, total=2**40)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)


def many_arms(count):
    return jb.StochasticLinear(np.random.default_rng(0).normal(size=(count, 2)), [1, 0])


class Pairs(Always):
    """It scores every pair of arms, and with `sorts` needs all the scores at once."""

    sorts = False

    def select(self, state, actions, t, noise):
        scores = (actions.arms[:, 0, None] * t - actions.arms[None, :, 1]) ** 2
        scores = scores.sort(axis=1)[:, 9] if self.sorts else scores.max(axis=1)
        return actions.action(scores.argmax()), state


@pytest.mark.wide
def test_lin_ids_on_many_arms_is_refused_for_its_temporary_arrays(a_gibibyte_free):
    with pytest.raises(ValueError, match=r"temporary arrays would take .* fewer arms"):
        planned(many_arms(2**14), jb.LinIDS(), runs=16, backend="xla")


@pytest.mark.wide
def test_on_the_kernel_only_arrays_that_are_stored_count(a_gibibyte_free):
    class Sorts(Pairs):
        sorts = True

    planned(many_arms(11_000), Pairs(), runs=16)
    with pytest.raises(ValueError, match="temporary arrays"):
        planned(many_arms(11_000), Sorts(), runs=16)


@pytest.mark.parametrize("record", [10**8, range(1, 10**8)], ids=["count", "range"])
def test_the_list_of_recorded_rounds_counts_even_for_one_run(a_gibibyte_free, record):
    with pytest.raises(ValueError, match="lower runs or record"):
        jb.simulate(small_env(), Always(), horizon=10**8, runs=1, record=record)


@pytest.fixture(params=["ENOSYS", wide("ENOLCK")])
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    code = getattr(errno, request.param)
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    return code


def test_a_checkpoint_needs_no_flock_and_is_still_held_by_one_process(tmp_path, no_flock):
    (tmp_path / "lock").touch()  # as a folder has that comes from another file system
    assert simulate(checkpoint=tmp_path).data.identical(simulate(checkpoint=tmp_path).data)
    lock = locks.acquired(tmp_path / "lock")
    with pytest.raises(ValueError, match=r"in use.*delete .*lock\.soft"):
        simulate(checkpoint=tmp_path)
    lock.release()


def test_without_flock_the_lock_of_a_process_that_died_is_taken_over(tmp_path, no_flock):
    script = f"""
import fcntl, os, pathlib, runpy
def flock(*_):
    raise OSError({no_flock}, "no locks")
fcntl.flock = flock
lock = runpy.run_path({locks.__file__!r})["acquired"](pathlib.Path("lock"))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert any(x.stat().st_size for x in tmp_path.iterdir())
    simulate(checkpoint=tmp_path)


def test_workers_tell_their_devices_apart_without_flock(tmp_path, monkeypatch, no_flock):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        assert [x.submit(context.worker_number).result() for x in (one, other)] == [0, 1]


@pytest.mark.wide
def test_where_llvm_fails_xla_plays_with_one_warning(monkeypatch):
    def fail(*_, **__):
        raise OSError("cannot allocate executable memory")

    pair, options = (small_env(), {"a": Always(), "b": Always(2)}), {"horizon": 8, "runs": 40}
    with monkeypatch.context() as patch:
        patch.setattr(compiler.CPU, "load", fail)
        patch.setattr(cpu_kernel, "_compiled", cpu_kernel._InLanes)  # with nothing kept
        with pytest.warns(UserWarning, match="failed to compile.*executable.*XLA") as warned:
            result = jb.simulate(*pair, **options)
        with pytest.raises(ValueError, match=r"failed to compile.*backend='auto'"):
            jb.simulate(*pair, **options, backend="llvm")
    assert len(warned) == 1 and result.settings["backend"] == "xla"
    assert (result.regret[..., -1] == np.array([[2], [5]])).all()
    assert jb.simulate(*pair, **options).settings["backend"] == "llvm"


def test_float64_on_a_tpu_is_said_to_be_emulated(monkeypatch, recwarn):
    monkeypatch.setattr(options, "hardware_of", lambda *_: Hardware("tpu"))
    plan = functools.partial(planned, small_env(), Always(), 2048, executor=object())
    plan(dtype="float32")
    plan(backend="llvm")
    assert not recwarn
    with pytest.warns(UserWarning, match="TPU has no float64.*dtype='float32'"):
        plan()
