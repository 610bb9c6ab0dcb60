"""A kernel of one lane takes its vectors along an array, and must give the bits of any other."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import HOST, assert_same, check, compiled, traced, wide_but

from jaxbandits.compiler.kernel import emit

RNG = np.random.default_rng(0)


def power_method(matrix, square, vector):
    def step(_, carry):
        vector, square = carry
        image = matrix @ vector
        back = image @ matrix + square @ vector
        square = square - jnp.outer(back, vector) / (1 + image @ image)
        return back / jnp.abs(back).max() + jnp.tanh(square).sum(axis=1), square

    return jax.lax.fori_loop(0, 3, step, (vector, square))


@pytest.mark.parametrize(
    "shape",
    wide_but([(19, 9)], [(19, 9), (2, 2), (3, 17), (130, 3), (1100, 2), (1100, 5)]),
    ids=str,
)
def test_products_and_sums_have_the_same_bits_in_any_lanes(x64, shape):
    columns = shape[1]
    given = [RNG.normal(size=x) for x in (shape, (2, columns, columns), (2, columns))]
    alone, side_by_side = (
        compiled(power_method, *given, shared=[0], lanes=lanes) for lanes in (1, HOST.lanes)
    )
    assert np.isfinite(alone[0]).all()
    assert_same(alone, side_by_side)


@pytest.mark.parametrize("length", wide_but([35], [3, 16, 17, 35, 150]))
def test_reductions_across_lanes_find_each_place(length):
    def reductions(x, n):
        flags = n == 7
        floats = x.max(), x.min(), jnp.stack([x, -x]).max(axis=1)
        return *floats, n.sum(), n.prod(), n.max(), (-n).min(), flags.any(), (~flags).all()

    x = np.float32(RNG.normal(size=(3, length, length)))
    for block, odd_one in zip(x, (9, -9, np.nan), strict=True):
        np.fill_diagonal(block, odd_one)
    n = np.int32(np.tile(1 + 6 * np.eye(length), (3, 1)))
    n[-1] = 1
    check(reductions, x.reshape(-1, length), n, lanes=[1])


def test_a_repeated_maximum_is_no_guess_for_the_next():
    def maxima(rows):
        return jax.lax.map(jnp.max, rows)

    rows = np.float32([[0, 0, 0], [1, 2, 3], [3, 2, 1], [0, 5, 0], [np.nan, 0, 0], [-1, 0, -1]])
    check(maxima, np.stack([rows, rows[::-1]]), lanes=[1])


def test_a_fixed_matrix_is_multiplied_in_vectors(x64):
    def step(matrix, vector):
        return jax.lax.fori_loop(0, 3, lambda _, x: jnp.sqrt(matrix @ x), vector)

    text, _ = emit(*traced(step, [np.ones((32, 32)), np.ones((1, 32))], shared=[0]), HOST, 1)
    assert f"call <{HOST.lanes} x double> @llvm.fmuladd" in text
    assert "call double @llvm.fmuladd" not in text


def test_the_sign_of_a_zero_extreme_is_the_same_in_any_lanes():
    zeros = np.float32(RNG.choice([0.0, -0.0], (8, 11)))
    for lanes in 1, HOST.lanes:
        ends = compiled(lambda x: (x.max(), x.min()), zeros, lanes=lanes)
        assert not np.signbit(ends).any()
