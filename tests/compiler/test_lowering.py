"""What the compiler refuses, and which programs it takes for the same."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import check, traced
from jax import lax

from jaxbandits import compiler

X = np.ones((1, 4), np.float32)
LACKED = {
    "the operation reduce_window_sum": lambda x: lax.reduce_window(x, 0.0, lax.add, [2]),
    "convert_element_type on float16 numbers": lambda x: x.astype(np.float16).astype(x.dtype),
    "between types of different sizes": lambda x: lax.bitcast_convert_type(x, np.uint8),
    "an array of 134,217,728 elements or more": lambda x: jnp.full(2**27, x[0]),
    "keys of a generator other than threefry": lambda x: jax.random.key(0, impl="rbg"),
    "not elementwise": lambda x: x.at[1].apply(lambda y: (y * jnp.arange(3.0)).sum()),
}


@pytest.mark.parametrize("phrase", LACKED)
def test_what_is_lacked_is_named_even_inside_a_branch(phrase):
    def guarded(x):
        return lax.cond(x[0] > 0, LACKED[phrase], lambda x: LACKED[phrase](-x), x)

    graph, _ = traced(guarded, [X])
    assert phrase in compiler.first_unsupported(graph).what


def test_a_fingerprint_follows_the_operations_and_constants_and_not_the_function():
    def fingerprint(table, join):
        inner = jax.jit(lambda x: join(x, table))
        return compiler.fingerprint(jax.make_jaxpr(inner)(X[0]))

    first = fingerprint(np.arange(4.0), lax.add)
    assert fingerprint(np.arange(4.0), lax.add) == first
    assert fingerprint(np.arange(4.0), lax.sub) != first
    assert fingerprint(np.array([0, 1, 2, 4.0]), lax.add) != first


def test_a_sine_or_a_remainder_that_a_loop_does_not_change_moves_out_of_it(x64):
    def looped(angles, x):
        def step(_, x):
            return jnp.exp(jnp.cos(angles) % 0.3) * x + jnp.sin(x)

        return jax.lax.fori_loop(0, 3, step, x)

    arguments = np.array([[1.0, 1e30], [2, 3]]), np.ones((2, 2))
    check(looped, *arguments, ulps=64)
    body = traced(looped, arguments)[0].ops[-1].blocks[1]
    assert [op.name for op in body.ops if op.blocks] == ["cond"]
