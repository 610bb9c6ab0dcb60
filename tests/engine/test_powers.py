import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import wide
from helpers import Always, small_env

import jaxbandits as jb
from jaxbandits.engine.tracing import Traced


@pytest.mark.parametrize("backend", ["llvm", wide("xla")])
@pytest.mark.parametrize("dtype", ["float32", wide("float64")])
def test_doublings_are_counted_exactly(backend, dtype):
    probes = {
        "log": jb.Probe(lambda step: jnp.log2(2.0**step.t)),
        "exp": jb.Probe(lambda step: jnp.exp2(step.t)),
    }
    options = {"horizon": 60, "runs": 1, "probes": probes, "backend": backend, "dtype": dtype}
    result = jb.simulate(small_env(), Always(), **options)
    np.testing.assert_array_equal(result["log"][0], np.arange(1, 61))
    np.testing.assert_array_equal(result["exp"][0], 2.0 ** np.arange(1, 61))


@pytest.mark.wide
@pytest.mark.parametrize("function", [jnp.log2, jnp.exp2])
def test_other_values_and_derivatives_stay(function):
    x = np.array([-np.inf, -300, -0.5, 0, 0.3, 3.5, 300, np.inf, np.nan], np.float32)
    np.testing.assert_allclose(Traced(function, x)(x), function(x), 1e-6)
    slope = jax.grad(Traced(function, np.float32(4)))(np.float32(4))
    np.testing.assert_allclose(slope, jax.grad(function)(4.0), 1e-6)
