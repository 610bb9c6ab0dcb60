"""Kernels kept on disk: found again by another process, and never run unless they are sound."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from compiled import HOST

import jaxbandits as jb
from jaxbandits import compiler
from jaxbandits.engine.backends import disk_cache
from jaxbandits.engine.backends.disk_cache import cache_folder, kept_on_disk


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBANDITS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


def fetched(source, code):
    return kept_on_disk(source, lambda: code)


def test_an_entry_is_found_again_and_is_private(folder):
    assert [fetched("a", b"first"), fetched("a", b"second")] == [b"first", b"first"]
    assert fetched("b", b"third") == b"third"
    assert {x.stat().st_mode & 0o777 for x in folder.iterdir()} == {0o600}
    assert folder.stat().st_mode & 0o777 == 0o700


def another_users(path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)


def of_another_program(path, _):
    fetched("other", b"other code")
    next(x for x in path.parent.iterdir() if x != path).replace(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, _: path.write_bytes(path.read_bytes()[:-1]),
        lambda path, _: path.write_bytes(path.read_bytes()[:-1] + b"?"),
        lambda path, _: path.write_bytes(b""),
        lambda path, _: path.chmod(0o666),
        lambda path, _: (path.unlink(), path.mkdir()),
        another_users,
        of_another_program,
    ],
)
def test_a_damaged_or_foreign_entry_is_compiled_anew(folder, monkeypatch, spoil):
    fetched("a", b"old code")
    spoil(*folder.iterdir(), monkeypatch)
    assert fetched("a", b"new code") == b"new code"


def test_nothing_is_written_where_others_can_write(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    assert fetched("a", b"code") == b"code" and not [*folder.iterdir()]


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.parent.write_text("a file")
    assert fetched("a", b"code") == b"code"


def test_the_longest_unused_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 3 * 1100)
    for age, name in enumerate("cba"):
        before = {*folder.glob("*")}
        fetched(name, name.encode() * 1000)
        os.utime(*{*folder.glob("*")} - before, (1000 - age, 1000 - age))
    (folder / "notes.txt").write_bytes(bytes(9000))
    fetched("a", b"")  # the oldest, until it is used
    fetched("d", b"d" * 1000)
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 10**6)
    assert [fetched(name, b"-")[:1] for name in "abcd"] == [b"a", b"-", b"c", b"d"]
    assert (folder / "notes.txt").exists()


def test_it_can_be_turned_off_and_by_default_is_in_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAXBANDITS_CACHE", "Off")
    assert [fetched("a", b"1"), fetched("a", b"2")] == [b"1", b"2"] and not [*tmp_path.iterdir()]
    monkeypatch.delenv("JAXBANDITS_CACHE")
    assert cache_folder() == tmp_path / "jaxbandits"


def test_another_number_table_or_processor_never_meets_old_code(folder):
    def value(number, table, target=HOST):
        graph = compiler.graph_of(jax.make_jaxpr(lambda i: number * jax.numpy.array(table)[i])(0))
        interface = compiler.Interface((True,), (True,))
        kernel = compiler.Kernel(graph, interface, target, 1, cache=kept_on_disk)
        return kernel(1, [np.ones((1, 1), np.int32)])[0].item(), len([*folder.iterdir()])

    assert [value(2, [1, 3]), value(2, [1, 3]), value(5, [1, 3])] == [(6, 1), (6, 1), (15, 2)]
    assert value(5, [1, 4]) == (20, 2)  # a table is an argument of the code
    assert value(5, [1, 4], compiler.CPU(HOST.triple, "generic", "")) == (20, 3)


@pytest.mark.wide
def test_a_second_process_compiles_nothing_and_gives_the_same_runs(folder):
    script = """
import jaxbandits as jb
from jaxbandits.compiler import target
passes, calls = target._run_passes, []
target._run_passes = lambda *given: calls.append(passes(*given))
env = jb.StochasticLinear([[1, 0], [0, 1], [0.6, 0.8]], [0.5, 0.4])
result = jb.simulate(env, jb.LinTS(), horizon=100, runs=64, dtype="float32", backend="llvm")
print(len(calls), result.regret.values.tobytes().hex())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert (first[:2], second[:2]) == (b"2 ", b"0 ") and first[2:] == second[2:]


@pytest.mark.parametrize("value", ["1", "on", " off"])
def test_a_setting_that_is_no_full_path_is_refused(monkeypatch, value):
    monkeypatch.setenv("JAXBANDITS_CACHE", value)
    with pytest.raises(ValueError, match="JAXBANDITS_CACHE must be 'off' or a folder's full path"):
        jb.simulate(jb.StochasticLinear(np.eye(2), [1, 0]), jb.Uniform(), horizon=1, runs=1)
