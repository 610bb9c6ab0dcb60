import gc
import os
import tempfile

import compiled
import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

from jaxbandits import compiler
from jaxbandits.engine import workers
from jaxbandits.engine.backends import cpu_kernel, xla

if "PYTEST_XDIST_WORKER" not in os.environ:  # workers and child processes share the empty cache
    _cache = tempfile.TemporaryDirectory()
    os.environ["JAXBANDITS_CACHE"] = _cache.name
gc.set_threshold(100_000)  # tracing makes many objects, and JAX's caches keep them
jax.config.update("jax_traceback_in_locations_limit", 0)  # debug labels, which change no code
matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def unoptimised_xla(monkeypatch):
    """For a test in which XLA only gives the reference. No other test is left its programs."""
    usual = jax._src.compiler.get_compile_options

    def options(*arguments, env_options_overrides=None, **more):
        overrides = {**known, **(env_options_overrides or {})}
        return usual(*arguments, env_options_overrides=overrides, **more)

    known = compiled.optimiser_off()
    monkeypatch.setattr(jax._src.compiler, "get_compile_options", options)
    yield
    xla._compiled.cache_clear()


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains a name for each program compiled: "advance" for a loop over rounds."""
    names, kernel = [], compiler.Kernel

    def counted(graph, interface, *options):
        names.append("advance" if interface.in_place else "start")
        return kernel(graph, interface, *options)

    monkeypatch.setattr(compiler, "Kernel", counted)
    cpu_kernel._compiled.cache_clear()

    def listen(event, duration, fun_name="", **_):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.clear_event_listeners()


@pytest.fixture
def played(monkeypatch):
    """A list that gains the rounds, summed over runs, of each stretch that this process plays.

    It leaves out the few saved runs that are rechecked, which alone are given a last round.
    """
    counts, play = [], workers.play

    def counted(job, *arguments):
        stretch = play(job, *arguments)
        before = job.snapshot.done if job.snapshot else 0
        if job.until is None:
            counts.append((stretch.done - before) * len(job.batch.numbers))
        return stretch

    monkeypatch.setattr(workers, "play", counted)
    return counts


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
