import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import pytest
from helpers import small_env

import jaxbandits as jb
from jaxbandits.engine import dispatch


def run_script(script, tmp_path, **environment):
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "script.py"]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | environment, timeout=280)


def test_any_executor_gives_the_local_result_stretch_by_stretch(monkeypatch):
    def simulate(**options):
        policies = jb.grid(jb.LinUCB, reg=[0.5, 2])
        return jb.simulate(small_env(), policies, horizon=3000, runs=40, **options)

    here = simulate()
    monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
    with ThreadPoolExecutor(2) as threads:
        assert simulate(executor=threads).data.identical(here.data)
    with pytest.raises(TypeError, match="get_executor"):
        simulate(executor=4)


def test_a_result_records_the_versions_and_device_of_those_that_played(tmp_path):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            def relabelled():
                answer = function(*arguments)
                if hasattr(answer, "played_on"):
                    answer.played_on.update(device="abacus", jax="9.9")
                return answer

            return super().submit(relabelled)

    def settings(runs, **options):
        options |= {"horizon": 5, "runs": runs, "checkpoint": tmp_path}
        found = jb.simulate(small_env(), jb.LinUCB(), **options).settings
        return found["device"], found["versions"]["jax"]

    assert settings(4, executor=Elsewhere(1)) == settings(4) == ("abacus", "9.9")
    assert settings(8) == ("abacus + cpu", f"{jax.__version__} + 9.9")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_are_refused_and_do_not_hang():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with pool, pytest.raises(ValueError, match="spawn"):
        jb.simulate(small_env(), jb.LinUCB(), horizon=5, runs=2, executor=pool)


@pytest.mark.wide
def test_a_dask_cluster_that_loses_a_worker_plays_a_policy_from_a_script(tmp_path):
    script = """
import os, signal, threading, time
from pathlib import Path
import equinox as eqx
from distributed import Client, LocalCluster
import jaxbandits as jb
from jaxbandits.engine import dispatch

def kill_midway(pid):
    while not list(Path("saved").glob("*.npz")):
        time.sleep(0.01)
    os.kill(pid, signal.SIGKILL)
    killed.set()

if __name__ == "__main__":
    class Bold(jb.Policy):
        radius: float
        reg: float = 1.0
        times: int = eqx.field(static=True, default=2)

        def init(self, problem, key):
            return jb.Ridge.empty(problem.actions, self.reg), problem.actions.tie(key)

        def select(self, state, actions, t, noise):
            return actions.optimistic(state[0], sum([self.radius] * self.times), state[1]), state

        def update(self, state, actions, action, feedback):
            return state[0].observe(actions, action, feedback.reward), state[1]

    env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.25])
    job = dict(env=env, policy=jb.grid(Bold, radius=[0.5, 1, 2]), horizon=20_000, runs=2000)
    dispatch.STRETCH_SECONDS, killed = 0.1, threading.Event()
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        pid = min(client.run(os.getpid).values())
        threading.Thread(target=kill_midway, args=[pid], daemon=True).start()
        result = jb.simulate(**job, executor=client.get_executor(), checkpoint="saved")
        assert killed.is_set()
    assert result.data.identical(jb.simulate(**job).data)
"""
    run_script(script, tmp_path)


@pytest.mark.wide
def test_every_local_device_is_used(tmp_path):
    script = """
import threading, jax, jaxbandits as jb
from concurrent.futures import ThreadPoolExecutor
from jaxbandits.engine.context import Context, worker_number
from jaxbandits.engine.runs import Runs
used, advance = set(), Runs.advance

def watched(runs, *arguments):
    used.update(leaf.device.id for leaf in runs._loop.state)
    return advance(runs, *arguments)

Runs.advance = watched
env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.25])
jb.simulate(env, jb.LinUCB(), horizon=5000, runs=64, backend="xla").save("many.nc")
assert used == {0, 1, 2, 3}, used

used.clear()
together = threading.Barrier(4)
with ThreadPoolExecutor(4) as workers:
    def device(_):
        together.wait()
        return Context.of("float64").for_worker(worker_number()).device

    assert len(set(workers.map(device, range(4)))) == 4
    jb.simulate(env, jb.LinUCB(), horizon=5000, runs=64, backend="xla", executor=workers)
assert len(used) > 1, used
"""
    run_script(script, tmp_path, XLA_FLAGS="--xla_force_host_platform_device_count=4")
    env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.25])
    one = jb.simulate(env, jb.LinUCB(), horizon=5000, runs=64)
    assert abs(jb.load(tmp_path / "many.nc").regret - one.regret).max() < 1e-9
