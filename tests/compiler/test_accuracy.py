"""Long sums and badly scaled matrices, against values that are known exactly or from LAPACK."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import check, compiled, wide
from jax import lax

TERMS = 200_000
COUNTS = np.arange(1, TERMS + 1)
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
both_precisions = pytest.mark.parametrize("dtype", [np.float32, wide(np.float64)])


def assert_within(function, argument, expected, ulps):
    with jax.enable_x64(argument.dtype == np.float64):
        [[ours]] = compiled(function, argument[None])
    assert ours.dtype == argument.dtype
    np.testing.assert_allclose(ours, expected, ulps * np.finfo(argument.dtype).eps)


# Equal terms are the worst case, since their rounding errors all lean one way.
SUMS = {
    "sum": (jnp.sum, lambda x: TERMS * x),
    "mean": (jnp.mean, lambda x: x),
    "dot": (lambda x: x @ x, lambda x: TERMS * x * x),
    "norm": (jnp.linalg.norm, lambda x: math.sqrt(TERMS) * x),
    "columns": (lambda x: x.reshape(-1, 8).sum(axis=0), lambda x: TERMS / 8 * x),
    "gram": (lambda x: x.reshape(-1, 4).T @ x.reshape(-1, 4), lambda x: TERMS / 4 * x * x),
    "logsumexp": (
        lambda x: jax.nn.logsumexp(x.at[0].set(1)),
        lambda x: math.log(math.e + (TERMS - 1) * math.exp(x)),
    ),
    "cumsum": (jnp.cumsum, lambda x: COUNTS * x),
    "backwards": (
        lambda x: lax.cumsum(x.reshape(2, -1), 1, reverse=True)[1],
        lambda x: COUNTS[: TERMS // 2][::-1] * x,
    ),
    "cumlogsumexp": (lambda x: lax.cumlogsumexp(x[:9999]), lambda x: np.log(COUNTS[:9999]) + x),
}


@both_precisions
@pytest.mark.parametrize("name", [slow(x) if x == "cumlogsumexp" else x for x in SUMS])
def test_a_long_sum_is_right_to_its_last_digits(name, dtype):
    function, exact = SUMS[name]
    assert_within(function, np.full(TERMS, 0.1, dtype), exact(float(dtype(0.1))), ulps=4)


def test_a_long_sum_keeps_infinities_and_nans(x64):
    terms = np.ones((4, 2000))
    terms[0, 5], terms[1, 5], terms[2, 5:7], terms[3] = np.inf, np.nan, (np.inf, -np.inf), 1e308
    check(lambda x: (x.sum(), x.cumsum()[np.array([0, 4, 5, 1999])]), terms)


def test_a_weight_of_zero_adds_nothing_to_a_long_running_total():
    weights = np.random.default_rng(0).lognormal(0, 3, (4, 5000)).astype(np.float32)
    weights[:, 1::2] = 0
    [totals] = compiled(jnp.cumsum, weights)
    assert (totals[:, 1::2] == totals[:, ::2]).all() and (np.diff(totals) >= 0).all()


MIXING = np.eye(4) + np.random.default_rng(0).normal(size=(4, 4)) / 4


@both_precisions
@pytest.mark.parametrize("transposed", [False, True])
def test_the_least_singular_values_of_a_badly_scaled_matrix(transposed, dtype):
    a = (MIXING * np.geomspace(1, np.finfo(dtype).tiny ** 0.7, 4)).astype(dtype)
    # Columns this far apart in size have the diagonal of QR as their singular values.
    expected = abs(np.diag(np.linalg.qr(a.astype(float))[1]))
    assert_within(jnp.linalg.svdvals, a.T if transposed else a, expected, ulps=8)


@both_precisions
def test_the_least_eigenvalues_of_a_badly_scaled_matrix(dtype):
    units = np.geomspace(1, np.finfo(dtype).tiny ** 0.4, 4)
    a = (MIXING @ MIXING.T * np.outer(units, units)).astype(dtype)
    expected = np.diag(np.linalg.cholesky(a.astype(float)))[::-1] ** 2  # likewise
    assert_within(jnp.linalg.eigvalsh, a, expected, ulps=8)


@both_precisions
def test_entries_whose_ratio_is_out_of_range(dtype):
    entries = (float(np.finfo(dtype).max) ** np.array([-0.6, 0, 0.6])).astype(dtype)
    both = lambda a: jnp.stack([jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a)[::-1]])  # noqa: E731
    assert_within(both, np.diag(entries), [entries, entries], ulps=2)
