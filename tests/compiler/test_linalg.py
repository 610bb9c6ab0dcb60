"""Beside JAX where the answer is unique, and by the defining equations where signs are free."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import assert_same, check, compiled, reference, wide
from jax import lax

pytestmark = pytest.mark.usefixtures("x64")
both_precisions = pytest.mark.parametrize("dtype", [wide(np.float32), np.float64])


def matrices(*shape, dtype=float):
    return np.random.default_rng(0).normal(size=(7, *shape)).astype(dtype)


@both_precisions
@pytest.mark.parametrize("size", [wide(1), 3, wide(10)])
def test_solving(size, dtype):
    def solved(a):
        gram = a @ a.T + size * jnp.eye(size, dtype=dtype)
        mixed = gram[::-1] + a / 4  # which needs pivoting, and is well conditioned
        return (
            *(jnp.linalg.solve(mixed, a[0]), jnp.linalg.inv(mixed), jnp.linalg.slogdet(mixed)),
            *(jnp.linalg.det(mixed / size), jnp.linalg.cholesky(gram)),
            jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(gram), a),
            jnp.linalg.inv(jnp.stack([gram, mixed])[None]),
        )

    check(solved, matrices(size, size, dtype=dtype), ulps=32 * size, floor=1, lanes=[4])


def test_every_triangular_solve_reads_only_its_triangle():
    def solved(a, b):
        a = a / 4 + 2 * jnp.eye(4)
        return [
            lax.linalg.triangular_solve(
                jnp.where(jnp.tri(4, dtype=bool) if lower else jnp.tri(4, dtype=bool).T, a, np.nan),
                b if left else b.T,
                left_side=bool(left),
                lower=bool(lower),
                transpose_a=bool(transposed),
                unit_diagonal=bool(unit),
            )
            for left, lower, transposed, unit in np.ndindex(2, 2, 2, 2)
        ]

    check(solved, matrices(4, 4), matrices(4, 3), ulps=64, floor=1, lanes=[4])


@pytest.mark.parametrize("shape", [wide((1, 1)), (5, 5), wide((7, 3)), wide((2, 6))])
def test_lu_and_qr_have_lapacks_signs_and_pivots(shape):
    a = matrices(*shape)
    a[0], a[1], a[2, :, 0] = 0, np.eye(*shape), 0
    factors = lambda a: (lax.linalg.lu(a), jnp.linalg.qr(a), jnp.linalg.qr(a, "complete"))  # noqa: E731
    check(factors, a, ulps=256, floor=1)


def hard_matrices(rows, columns, dtype):
    """Zero, with equal singular values, of rank one, huge, tiny, and ordinary."""
    a, size = matrices(rows, columns), np.finfo(dtype).max ** 0.75
    a[0], a[1], a[2], a[3], a[4] = 0, np.eye(rows, columns), 1, a[3] * size, a[4] / size
    return a.astype(dtype), np.maximum(abs(a).max(axis=(1, 2), keepdims=True), 1 / size)


@both_precisions
@pytest.mark.parametrize("size", [1, 2, 5, wide(24)])
def test_eigh(size, dtype):
    a, scale = hard_matrices(size, size, dtype)
    a = a + a.mT
    values, vectors = compiled(lambda a: jnp.linalg.eigh(jnp.tril(a), symmetrize_input=False), a)
    tolerance = 32 * size * np.finfo(dtype).eps
    expected = np.linalg.eigvalsh(a / scale)
    np.testing.assert_allclose(values / scale[:, 0], expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(
        vectors * values[:, None] @ vectors.mT / scale, a / scale, 0, tolerance
    )
    np.testing.assert_allclose(vectors.mT @ vectors - np.eye(size), 0, 0, tolerance)


@both_precisions
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (9, 3), (2, 5)])
def test_svd(shape, dtype):
    a, scale = hard_matrices(*shape, dtype)
    u, s, vt = compiled(jnp.linalg.svd, a)
    tolerance, rank = 32 * max(shape) * np.finfo(dtype).eps, min(shape)
    np.testing.assert_allclose(s / scale[:, 0], np.linalg.svdvals(a / scale), 0, tolerance)
    np.testing.assert_allclose(
        u[..., :rank] * s[:, None] @ vt[:, :rank] / scale, a / scale, 0, tolerance
    )
    for basis in u, vt:
        np.testing.assert_allclose(basis.mT @ basis - np.eye(basis.shape[1]), 0, 0, tolerance)


@pytest.mark.wide
def test_what_is_built_on_the_svd():
    def built(a):
        return (
            jnp.linalg.pinv(a),
            jnp.linalg.lstsq(a, a[:, 0] + 1)[0],
            jnp.linalg.norm(a, 2),
            jnp.linalg.matrix_rank(a),
        )

    a = matrices(6, 3)
    a[0, :, 2] = a[0, :, 1]
    check(built, a, ulps=256, floor=1, lanes=[4])


def test_a_failure_is_not_finite_and_spoils_no_other_run():
    def factors(a):
        return (
            jnp.linalg.cholesky(a),
            jnp.linalg.inv(a),
            jnp.linalg.eigvalsh(a),
            jnp.linalg.svdvals(a),
        )

    a = np.array([[[2, 1], [1, 2]], [[1, 2], [2, 1]], [[1, 1], [1, 1]], [[1, np.nan], [np.nan, 1]]])
    results = compiled(factors, a)
    finite = [np.isfinite(x).reshape(4, -1).all(axis=1).tolist() for x in results]
    assert finite == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0]]
    assert_same([x[0] for x in results], [np.asarray(x) for x in reference(factors)(a[0])], ulps=8)


@pytest.mark.wide
def test_tiny_entries_do_not_underflow_in_a_rotation():
    arms, chances = np.array([[1, 0, 0], [0, 1, 1]]), np.array([[1, 1e-10], [1, 1e-19], [1, 1e-20]])
    grams = np.einsum("ai,ra,aj->rij", arms, chances, arms).astype(np.float32)
    check(lambda a: (jnp.linalg.pinv(a), jnp.linalg.eigvalsh(a)), grams, ulps=8, floor=1)
