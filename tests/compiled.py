"""Running a function through the compiler, beside JAX itself."""

import functools
import os

import jax
import numpy as np
import pytest

from jaxbandits import compiler
from jaxbandits.engine.backends import cuda_driver, cuda_kernel
from jaxbandits.engine.tracing import Traced

HOST = compiler.Target.host()
ON_GPU = os.environ.get("TEST_COMPILER_ON") == "gpu"  # as `make test-gpu` sets it
_UNOPTIMISED = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


def wide(*values):
    """A row of a test's table that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.wide)


def wide_but(quick, rows):
    return [row if row in quick else wide(row) for row in rows]


def reference(function):
    """`jax.jit` with XLA's optimiser off, which compiles five times sooner."""
    return jax.jit(function, compiler_options=optimiser_off())


@functools.cache
def optimiser_off():
    """The options that turn it off, of those that this version of XLA has."""

    def is_known(name):
        try:
            jax.jit(lambda: 0).lower().compile({name: _UNOPTIMISED[name]})
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return {name: value for name, value in _UNOPTIMISED.items() if is_known(name)}


def traced(function, arguments, shared=()):
    """The graph for one run, and its interface. Arguments hold runs first, unless `shared`."""
    varies = [i not in shared for i in range(len(arguments))]
    one_run = [x[0] if flag else x for x, flag in zip(arguments, varies, strict=True)]
    graph = compiler.graph_of(jax.make_jaxpr(function)(*one_run))
    return graph, compiler.Interface(tuple(varies), (True,) * len(graph.results))


def compiled(function, *arguments, shared=(), lanes=4, target=HOST):
    graph, interface = traced(function, arguments, shared)
    assert compiler.first_unsupported(graph) is None
    if ON_GPU:
        return _on_gpu(function, arguments, interface)
    kernel = compiler.Kernel(graph, interface, target, lanes)
    pairs = list(zip(arguments, interface.arguments, strict=True))
    runs = next(len(x) for x, varies in pairs if varies)
    given = [compiler.in_lanes(x, kernel.stride) if varies else np.array(x) for x, varies in pairs]
    before = [x.tobytes() for x in given]
    results = kernel(-(-runs // kernel.stride), given)
    assert before == [x.tobytes() for x in given]
    return [compiler.by_run(x, runs) for x in results]


def _on_gpu(function, arguments, interface):
    """Without the kernel's own check, so that the test is the judge."""
    pairs = list(zip(arguments, interface.arguments, strict=True))
    runs = next(len(x) for x, varies in pairs if varies)
    one_run = Traced(function, *(x[0] if varies else x for x, varies in pairs))
    device = cuda_driver.device_numbered(0)
    kernel = cuda_kernel._compiled(one_run, interface, compiler.WARP, False, device, None)
    given = [kernel.put(np.asarray(x), varies) for x, varies in pairs]
    return [kernel.get(x, True)[:runs] for x in kernel._launch(given, -(-runs // compiler.WARP))]


def by_jax(function, *arguments, shared=()):
    """Run by run, so that a loop or a branch means what it does for one run."""
    one = reference(function)
    runs = next(len(x) for i, x in enumerate(arguments) if i not in shared)
    rows = [
        one(*(x if i in shared else x[run] for i, x in enumerate(arguments))) for run in range(runs)
    ]
    return [np.stack(column) for column in zip(*map(jax.tree.leaves, rows), strict=True)]


def assert_same(ours, theirs, ulps=0, floor=0.0):
    """Floats may differ by `ulps` units in the last place of their size plus `floor`."""
    for i, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        share = ulps * np.finfo(y.dtype).eps if y.dtype.kind == "f" else 0
        if share:
            np.testing.assert_allclose(
                x, y, share, share * floor, strict=True, err_msg=f"result {i}"
            )
        else:
            np.testing.assert_array_equal(x, y, strict=True, err_msg=f"result {i}")


def check(function, *arguments, ulps=0, floor=0.0, shared=(), lanes=(1, 4), target=HOST):
    expected = by_jax(function, *arguments, shared=shared)
    for count in lanes:
        ours = compiled(function, *arguments, shared=shared, lanes=count, target=target)
        assert_same(ours, expected, ulps, floor)
