"""Planning for the cores, the memory and the workers that are really there."""

import builtins
import io
import os
import types
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from helpers import small_env

import jaxbandits as jb
from jaxbandits.engine import host, workers
from jaxbandits.engine.options import Options

GIB = 2**30


@pytest.fixture(autouse=True)
def asked_anew():
    for kept in (caches := (host._allowed_cores, host._limited_groups)):
        kept.cache_clear()
    yield
    for kept in caches:
        kept.cache_clear()


@pytest.fixture
def two_of_sixty_four(monkeypatch):
    quota, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {*range(64)}, raising=False)
    monkeypatch.setattr(os.path, "exists", lambda x: x == quota or exists(x))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda x, *a, **k: io.StringIO("200000 100000") if x == quota else opened(x, *a, **k),
    )


@pytest.mark.parametrize(("cap", "threads"), [("", 2), ("1", 1), ("8", 2)])
def test_threads_follow_the_quota_and_the_cap(two_of_sixty_four, monkeypatch, cap, threads):
    monkeypatch.setenv("JAXBANDITS_THREADS", cap)
    assert Options.of().threads == threads


@pytest.mark.parametrize("cap", ["0", "-1", "two", "1.5"])
def test_a_bad_cap_is_refused(monkeypatch, cap):
    monkeypatch.setenv("JAXBANDITS_THREADS", cap)
    with pytest.raises(ValueError, match="JAXBANDITS_THREADS must be a whole number from 1"):
        jb.simulate(small_env(), jb.Uniform(), horizon=5, runs=1)


V2 = "memory.max", "memory.current", "inactive_file"
V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


@pytest.mark.parametrize(
    ("own", "folder", "files", "limit", "free"),
    [
        ("0::/", "", V2, 4 * GIB, 2),
        ("0::/", "", V2, "max", 100),
        ("0::/slurm/job/step", "slurm/job", V2, 4 * GIB, 2),
        ("0::/slurm/job/step", "slurm/other", V2, 4 * GIB, 100),
        ("1:cpu:/\n4:memory:/docker/a", "memory", V1, 4 * GIB, 2),
        ("4:memory:/job", "memory/job", V1, 2**63 - 4096, 100),
    ],
)
def test_free_memory_is_what_the_limit_leaves(
    tmp_path, monkeypatch, own, folder, files, limit, free
):
    texts = {files[0]: limit, files[1]: 3 * GIB, "memory.stat": f"anon 7\n{files[2]} {GIB}"}
    texts = {f"sys/fs/cgroup/{folder}/{name}": x for name, x in texts.items()}
    for name, text in (texts | {"proc/self/cgroup": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    memory = types.SimpleNamespace(available=100 * GIB, total=128 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(host, "_ROOT", tmp_path)
    assert host.free_bytes() == free * GIB
    if free == 2:
        with pytest.raises(ValueError, match=r"and 2\.0 GiB is free"):
            jb.simulate(small_env(), jb.Uniform(), horizon=1000, runs=2 * 10**6)


class Cluster(Executor):
    """It looks like Dask's executor with 64 threads in all, and plays on one."""

    _client = types.SimpleNamespace(nthreads=lambda: dict.fromkeys(range(16), 4))

    def __init__(self, thread):
        self.submit = lambda job, *given: self.jobs.append(job) or thread.submit(job, *given)
        self.jobs = []


def test_each_worker_of_a_cluster_gets_a_batch_and_the_runs_are_the_same():
    def regret(executor=None):
        return jb.simulate(
            small_env(), jb.LinUCB(), horizon=20, runs=1024, executor=executor
        ).regret

    with ThreadPoolExecutor(1) as thread:
        np.testing.assert_array_equal(regret(cluster := Cluster(thread)), regret())
    assert cluster.jobs.count(workers.play_pickled) == 64


def test_the_size_of_a_pool_is_known_and_of_any_other_executor_guessed():
    with ThreadPoolExecutor(37) as pool:
        assert (workers.size_of(pool), workers.size_of(Executor())) == (37, host.cores())
