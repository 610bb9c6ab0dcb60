"""A result is saved whole or not at all, and under any name that a sweep can have."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import Always, linux_only, small_env

import jaxbandits as jb
from jaxbandits.io.files import DRAFT_PREFIX


@pytest.fixture(scope="module")
def result():
    return jb.simulate(small_env(), jb.Uniform(), horizon=200, runs=40)


@pytest.mark.wide
@linux_only
def test_a_full_disk_and_a_kill_lose_nothing_and_leave_nothing(result, tmp_path):
    result.save(tmp_path / "old.nc")
    script = """
import errno, os, resource, jaxbandits as jb
result, limits = jb.load("old.nc"), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
try:
    result.save("old.nc")
except OSError as error:
    print(errno.errorcode[error.errno], flush=True)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
result.save("new.nc")
os.fsync = lambda _: os.kill(os.getpid(), 9)
result.save("new.nc")
"""
    child = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (child.returncode, child.stdout) == (-9, b"EFBIG\n")
    assert len([*tmp_path.glob(f"{DRAFT_PREFIX}*")]) == 1
    for name in "old.nc", "new.nc":
        assert jb.load(tmp_path / name).data.identical(result.data)
    result.save(tmp_path / "new.nc")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.nc", "old.nc"]


def test_damage_anywhere_is_refused_and_other_readers_still_open_the_file(result, tmp_path):
    result.save(path := tmp_path / "r.nc")
    xr.testing.assert_equal(xr.load_dataset(path, engine="h5netcdf"), result.data)
    whole = path.read_bytes()
    for start in *range(0, len(whole), 4096), len(whole) - 4096, len(whole) - 10:
        path.write_bytes((whole[:start] + bytes(4096) + whole[start + 4096 :])[: len(whole)])
        if path.read_bytes() != whole:
            with pytest.raises(ValueError, match="damaged"):
                jb.load(path)
    path.write_bytes(whole[:-1])
    with pytest.raises(ValueError, match="damaged"):
        jb.load(path)


def test_a_sweep_of_environments_needs_no_variable_for_each(tmp_path):
    envs = jb.grid(lambda gap: jb.StochasticLinear(np.eye(2), [gap, 0]), gap=range(50))
    jb.simulate(envs, Always(1), horizon=3, runs=2).save(tmp_path / "r.nc")
    with h5py.File(tmp_path / "r.nc") as file:
        assert len(file["inputs"]) <= 2
    thetas = [case.environment["arguments"]["theta"] for case in jb.load(tmp_path / "r.nc").cases]
    np.testing.assert_array_equal(thetas, [[gap, 0] for gap in range(50)])


NAMES = ["high", "mean", "sem", "runs", "lower", "minus", "bound", "x.y", "λ ", "."]


@pytest.mark.parametrize(
    "name", ["low", "a/b", *(pytest.param(x, marks=pytest.mark.wide) for x in NAMES)]
)
def test_an_axis_of_any_name_works_everywhere(name, tmp_path):
    def sweep(axis, of_envs):
        def env(**x):
            return jb.Adversarial(np.eye(2), jb.UniformCosts(0, x.get(axis, 1)))

        envs = jb.grid(env, **{axis: [1.0, 2.0]}) if of_envs else env()
        etas = jb.grid(lambda **x: jb.FPL(*x.values()), **{"eta" if of_envs else axis: [0.1, 1]})
        return jb.simulate(envs, {"a": etas, "b": jb.FPL()}, horizon=20, runs=6, record=2)

    for of_envs in True, False:
        result, plain = sweep(name, of_envs), sweep("x", of_envs)
        result.save(tmp_path / "r.nc")
        loaded = jb.load(tmp_path / "r.nc")
        assert loaded.data.identical(result.data)
        for table in jb.Result.best, jb.Result.summary, jb.Result.differences, jb.Result.table:
            np.testing.assert_equal(table(loaded).values.tolist(), table(plain).values.tolist())
            jb.write_table(table(loaded), tmp_path / "t.csv")
            header = (tmp_path / "t.csv").read_text().splitlines()[0].split(",")
            assert len(set(header)) == len(header)
        assert loaded.plot_against(name).lines
    if name == "high":
        loaded.report(tmp_path / "r.html")
        assert "high (axis)" in (tmp_path / "r.html").read_text()
