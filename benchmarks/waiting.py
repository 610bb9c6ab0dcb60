"""What a day in a notebook waits for: a new process, first calls, small calls, and idle workers."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import jax.numpy as jnp
import numpy as np
from workloads import SHAPES, linucb_on

import jaxbandits as jb
from jaxbandits.engine import workers
from jaxbandits.engine.pacing import Pacer
from jaxbandits.studies.benchmark import instance, textbook_jax
from jaxbandits.studies.timing import race, table, timed

STUDY = """
import numpy, jaxbandits as jb
env = jb.StochasticLinear(numpy.eye(3), [1, 0.5, 0])
jb.simulate(env, jb.LinUCB(), horizon=1000, runs=64)["regret"].values
"""
LIBRARIES = """
import gc; gc.disable()
import equinox, llvmlite.binding, xarray
xarray.Dataset({"regret": ("run", jax.numpy.zeros(1).tolist())})
"""


def starting():
    def seconds(script, cache):
        clock = f"import jax, time\nbegan = time.time(){script}print(time.time() - began)"
        settings = os.environ | {"JAXBANDITS_CACHE": cache}
        return float(subprocess.check_output([sys.executable, "-c", clock], env=settings))

    with tempfile.TemporaryDirectory() as folder:
        jobs = (STUDY, "off"), (STUDY, folder), (LIBRARIES, "off")
        best = np.min([[seconds(*job) for job in jobs] for _ in range(3)], axis=0)
    heads = ["compiling (s)", "with its kernels on disk (s)", "only importing the libraries (s)"]
    return table(heads, [[f"{x:.2f}" for x in best]])


class Own(jb.LinUCB):
    """Its own constant makes it a program that nothing has compiled yet."""

    def confidence(self, state, t):
        return state.data, state.radius(t + 0.5)


class Opaque(jb.LinUCB):
    def confidence(self, state, t):
        return state.data, state.radius(t + float(os.environ.get("LAG", 0.5)))


def compiling():
    linucb_on(2, 2, 1, 1)()
    rows = []
    for dim, count, runs, _ in SHAPES:
        ours = partial(linucb_on, dim, count, runs, 10, Own())
        textbook = textbook_jax(*instance(dim, count), runs, 10)
        _, first = race(ours(), ours(backend="xla"), textbook, same_job=False)
        rows.append([f"{dim}, {count}", *(f"{x:.2f}" for x in first)])
    return table(["dim, arms", "the kernel (s)", "XLA (s)", "textbook JAX (s)"], rows)


def later():
    plays = [linucb_on(8, 32, 64, 10, policy) for policy in (jb.LinUCB(), Own(), Opaque())]
    warm = [race(play, repeats=20)[0][0] for play in plays]
    heads = ["a built-in (ms)", "your own policy (ms)", "one that is traced each time (ms)"]
    return table(heads, [[f"{1000 * x:.1f}" for x in warm]])


class Costly(jb.LinUCB):
    """All the rounds of a call share a long sum, which the compiler moves out of the loop."""

    def confidence(self, state, t):
        terms = jnp.arange(10_000.0) * self.reg
        total = jnp.exp(-jnp.square(terms[:, None] - terms[None, :4000])).sum()
        return state.data, state.radius(t) + 1e-12 * total


def overhead():
    """The seconds that a call takes besides its rounds, and their share of a long job."""
    short, long = (linucb_on(8, 32, 16, t, Costly(), record=1) for t in (1, 4 * 10**7))
    with mock.patch.dict(os.environ, JAXBANDITS_THREADS="1"):
        [each], _ = race(short)
        with mock.patch.object(Pacer, "note", autospec=True, side_effect=Pacer.note) as calls:
            seconds, _ = timed(long)
    figures = f"{each:.2f}", f"{seconds:.0f}", str(calls.call_count)
    heads = ["overhead of a call (s)", "the job (s)", "calls", "share of the overhead"]
    return table(heads, [[*figures, f"{calls.call_count * each / seconds:.1%}"]])


def processes():
    """The calling process is held to one core, so any further batch is planned for a worker."""
    rows, spawn = [], multiprocessing.get_context("spawn")
    for count in sorted({1, len(os.sched_getaffinity(0))}):
        with (
            mock.patch.dict(os.environ, JAXBANDITS_THREADS="1"),
            ProcessPoolExecutor(count, spawn) as pool,
        ):
            list(pool.map(time.sleep, [0.5] * count))  # so that all are started
            play = linucb_on(8, 32, 1024, 40_000, executor=pool)
            [seconds], _ = race(play, repeats=2)
            with mock.patch.object(pool, "submit", wraps=pool.submit) as submit:
                play()
        batches = sum(x.args[0] is workers.play_pickled for x in submit.call_args_list)
        rows.append([count, batches, seconds])
    shown = [[str(a), str(b), f"{x:.2f}", f"{rows[0][2] / x:.2f}"] for a, b, x in rows]
    return table(["worker processes", "batches", "seconds", "speed-up"], shown)
