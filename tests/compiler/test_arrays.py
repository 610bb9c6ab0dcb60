"""Reshaping, reductions, indexing and sorting beside JAX. Whole numbers keep the sums exact."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import check, wide
from jax import lax

pytestmark = pytest.mark.usefixtures("x64")
RUNS = 11  # which fills no group of lanes
WILD = np.array([0, 1, -1, 2, 5, -7, 33, -(2**31), 2**31 - 1, 2**62, -(2**63)])


def numbers(*shape, dtype=float, edges=False, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.integers(-4, 5, (RUNS, *shape)).astype(dtype)
    if edges:  # each run has its own share of them, from none on
        chance = np.linspace(0, 1, RUNS).reshape(-1, *[1] * len(shape)) ** 3
        odd = rng.choice([np.nan, np.inf, -np.inf, -0.0], values.shape)
        values = np.where(rng.random(values.shape) < chance, odd, values).astype(dtype)
    return values


@pytest.mark.parametrize("shape", [(2, 1, 3), wide((5, 4, 13))])
def test_rearranging(shape):
    def rearranged(x):
        y = x + 1
        return (
            *(
                y.T,
                y.reshape(-1),
                y.T.reshape(shape),
                y[::-1, :, 1::2],
                y[None, ..., 1],
                y.ravel("F"),
            ),
            *(jnp.roll(y, 2, 2), jnp.tile(y, (2, 1, 2)), jnp.repeat(y, 2, 1), jnp.tril(y)),
            *(jnp.stack([x, y], 2), jnp.concatenate([x, y[:0], y]), jnp.split(y, [1], 2)),
            *(jnp.unstack(y), jnp.diagonal(y, 0, 0, 2), jnp.broadcast_to(y[:, :1], shape)),
            lax.pad(y, x[0, 0, 0], [(1, 2, 0), (0, -1, 2), (-1, 3, 1)]),
            lax.broadcasted_iota(np.int8, shape, 2),
            y[:0] * 2,
        )

    check(rearranged, numbers(*shape))


@pytest.mark.parametrize("dtype", [np.float32, *map(wide, [np.float64, np.int32, np.uint8, bool])])
@pytest.mark.parametrize("shape", [(1, 3), (9, 37)])
def test_reductions(shape, dtype):
    def reduced(x):
        kinds = jnp.sum, jnp.max, jnp.min, jnp.any, jnp.all, jnp.argmax, jnp.argmin
        results = [kind(x, axis) for kind in kinds for axis in (None, 0, 1)]
        results += [x[:, :9].prod(1), x[:0].sum(0), jnp.cumsum(x, 1), jnp.cumprod(x[:, :9], 1)]
        if dtype is not bool:
            results += [lax.cummax(x, 0, reverse=True), lax.cummin(x, 1)]
        if x.dtype.kind != "f":
            results += [kind(x, (1,)) for kind in (lax.reduce_xor, lax.reduce_and, lax.reduce_or)]
        return results

    check(reduced, numbers(*shape, dtype=dtype, edges=np.dtype(dtype).kind == "f"))


def test_a_long_sum_keeps_its_digits_in_float32():
    check(lambda x: jnp.full(2**22, x).sum(), np.float32([0.1, 1.1]), ulps=32)


@pytest.mark.parametrize("dtype", [float, wide(np.int32), wide(bool)])
@pytest.mark.parametrize("shared", [(), (0,)])
@pytest.mark.parametrize("size", [3, 19])
def test_products(size, shared, dtype):
    def products(a, b):
        mixed = jnp.matmul(a, b, preferred_element_type=float) if dtype is not bool else a
        return (
            *(a @ b, a[0, 0] @ b, a @ b[:, 0], a[0, 0] @ b[:, 0], a[..., :0] @ b[:0], mixed),
            *(jnp.einsum("bij,bkj->kbi", a, a), jnp.einsum("bij,ji->b", a, b)),
        )

    a, b = numbers(2, 5, size, dtype=dtype), numbers(size, 5, dtype=dtype, seed=1)
    check(products, a[0] if shared else a, b, shared=shared)


@pytest.mark.parametrize("rows", [wide(1), 6, 40])
@pytest.mark.parametrize("shared", [(), (0,), wide((1, 2))])
@pytest.mark.parametrize("dtype", [np.float32, wide(bool)])
def test_reading_out_of_range(rows, shared, dtype):
    def read(x, i, many):
        modes = [x.at[i].get(mode=mode) for mode in ("clip", "fill")]
        return (
            *(x[i], x[:, i], x[i, i], x[many], x[many, many], x[i.astype(np.uint8)], *modes),
            x.at[many, 2:].get(mode="fill", fill_value=1, wrap_negative_indices=False),
            jnp.take_along_axis(x, jnp.resize(many, (rows, 2)), 1),
            lax.dynamic_slice(~x if dtype is bool else -x, (i, i), (1, 4)),
            lax.dynamic_slice_in_dim(x, i.astype(np.int8), 1),
            jnp.arange(50.0)[i],
        )

    arguments = numbers(rows, 11, dtype=dtype), WILD, 9 * numbers(5, dtype=int)
    arguments = [x[4] if i in shared else x for i, x in enumerate(arguments)]
    check(read, *arguments, shared=shared, lanes=(1, 16))


@pytest.mark.parametrize("rows", [wide(1), 6, 40])
@pytest.mark.parametrize("shared", [(), wide((0,)), wide((1, 2))])
def test_writing_out_of_range(rows, shared):
    def written(x, i, many):
        y, row = x + 1, x[0]
        return (
            *(y.at[i].set(row), y.at[:, i].add(2), y.at[i, i].mul(3), y.at[i].set(7, mode="clip")),
            *(y.at[many].add(row), y.at[many, many].min(-1), y.at[many, 1:3].max(2)),
            *(y.at[many].subtract(1), y.at[i].apply(jnp.negative), (y > 0).at[many].set(True)),
            jax.vmap(lambda column, j: column.at[j].set(9))(y.T, jnp.resize(many, 11)),
            lax.dynamic_update_slice(y, y[:1, :3] * 2, (i, i)),
            jnp.bincount(many, length=rows),
            y,
        )

    arguments = numbers(rows, 11), WILD, 9 * numbers(5, dtype=int)
    arguments = [x[4] if i in shared else x for i, x in enumerate(arguments)]
    check(written, *arguments, shared=shared, lanes=(1, 16))


@pytest.mark.parametrize("size", [1, wide(2), 7, wide(16), wide(45)])
def test_sorting_is_stable_and_puts_nan_last(size):
    def ordered(x, y):
        return (
            *(jnp.sort(x), jnp.argsort(x, 0), jnp.argsort(x, descending=True), jnp.sort(y > 0)),
            *(lax.sort((y, x, -y), num_keys=2), lax.top_k(x, min(3, size)), lax.top_k(y, 1)),
            jnp.searchsorted(jnp.sort(x[0]), x[1]),
            jnp.searchsorted(jnp.sort(y[0]), y[1], "right"),
        )

    check(ordered, numbers(3, size, edges=True), numbers(3, size, dtype=np.int32, seed=1))


@pytest.mark.wide
def test_statistics():
    def statistics(x):
        return (
            *(jnp.quantile(x, jnp.array([0, 0.3, 1])), jnp.median(x), x.std(), jnp.nanmean(x)),
            *(jnp.unique(x, size=4), jnp.nonzero(x > 0, size=3), lax.cumlogsumexp(x)),
            *(jax.nn.softmax(x), jax.nn.logsumexp(x), jnp.interp(0.3, jnp.sort(x), x)),
        )

    check(statistics, np.random.default_rng(0).normal(size=(RUNS, 20)), ulps=64, floor=1)
