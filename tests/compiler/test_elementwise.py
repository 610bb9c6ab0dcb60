"""Each elementwise operation beside JAX, on seeded numbers of every size and on the edge values."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from compiled import ON_GPU, assert_same, check, compiled, reference, wide_but
from jax import lax
from jax.scipy import special

pytestmark = pytest.mark.usefixtures("x64")
FLOATS = [np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


def edges(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if dtype in FLOATS:
        info = np.finfo(dtype)
        sizes = [0, info.tiny, 0.5, 1, 1.5, 2, 2.5, 127.5, 256, 2.0**31, 2.0**63, info.max, np.inf]
        return np.array([*sizes, *(-float(x) for x in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    numbers = [info.min, info.min + 1, -2, -1, 0, 1, 2, info.bits - 1, info.bits, 100, info.max]
    return np.array([x for x in numbers if x >= info.min], dtype)


def samples(dtype, count=1):
    """Every combination of edge values, and then random ones."""
    rng, shape = np.random.default_rng(0), (count, 500)
    if dtype in FLOATS:
        random = rng.normal(size=shape) * 10.0 ** rng.choice([-8, -2, 0, 0, 0, 1, 2, 8], shape)
    else:
        random = rng.integers(-(2**62), 2**62, shape) >> rng.integers(0, 63, shape)
    corners = np.array(list(itertools.product(edges(dtype), repeat=count)), dtype).T
    return list(np.hstack([corners, random.astype(dtype)]))


def agree(functions, *arguments, ulps=0, floor=0.0):
    def together(*xs):
        return [function(*xs) for function in functions]

    expected = [np.asarray(x) for x in reference(together)(*arguments)]
    for lanes in 1, 8:
        assert_same(compiled(together, *arguments, lanes=lanes), expected, ulps, floor)


COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min]
ARITHMETIC = [lax.add, lax.sub, lax.mul, lax.div, lax.rem]


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_operations_on_floats(dtype):
    agree([*COMPARISONS, *ARITHMETIC], *samples(dtype, 2))
    unary = [lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, jnp.round, lax.is_finite]
    agree([*unary, lax.sqrt, lax.square, jnp.signbit, lambda x: x**5], *samples(dtype))
    agree([lax.clamp, lambda x, y, z: jnp.where(x > 0, y, z)], *samples(dtype, 3))


@pytest.mark.parametrize("dtype", wide_but([np.int32, np.uint8], INTEGERS))
def test_integers_overflow_divide_by_zero_and_shift_too_far_as_in_jax(dtype):
    shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    bitwise = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, jnp.floor_divide, jnp.mod]
    agree([*COMPARISONS, *ARITHMETIC, *shifts, *bitwise], *samples(dtype, 2))
    unary = [jnp.negative, jnp.abs, lax.sign, lax.bitwise_not, lax.population_count, lax.clz]
    agree([*unary, lambda x: x**3], *samples(dtype))


def test_booleans():
    logic = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lambda x, y: ~x]
    agree([*COMPARISONS, *logic], *samples(np.bool_, 2))


@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS, *FLOATS])
def test_conversions_saturate_and_take_nan_to_zero(dtype):
    targets = [np.bool_, *INTEGERS, *FLOATS]
    agree([lambda x, to=to: lax.convert_element_type(x, to) for to in targets], *samples(dtype))


def test_select_n_and_bitcasts():
    which, x = np.arange(300, dtype=np.int32) % 4, samples(np.float64)[0][:300]
    cases = lambda i, x: lax.select_n(i, x, -x, x * 2, x + 1)  # noqa: E731
    agree([cases, lambda i, x: lax.bitcast_convert_type(x, np.int64)], which, x)


# Beside the true value, and not XLA's, whose own error reaches tens of units in the last place.
ROUNDED = {
    **{name: (getattr(jnp, name), getattr(np, name)) for name in ("exp", "expm1", "log", "log1p")},
    **{name: (getattr(jnp, name), getattr(np, name)) for name in ("sin", "cos", "tan", "cbrt")},
    **{name: (getattr(lax, name), getattr(np, name)) for name in ("asin", "acos", "atan", "tanh")},
    **{name: (getattr(lax, name), getattr(np, name)) for name in ("sinh", "cosh", "asinh")},
    **{name: (getattr(lax, name), getattr(np, name)) for name in ("acosh", "atanh")},
    "rsqrt": (lax.rsqrt, lambda x: 1 / np.sqrt(x)),
    "logistic": (lax.logistic, scipy.special.expit),
    "erf": (lax.erf, scipy.special.erf),
    "inverse cube": (lambda x: x**-3, lambda x: 1 / x / x / x),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ROUNDED)
def test_elementary_functions_are_right_to_a_few_last_places(name, dtype):
    (ours, true), [x] = ROUNDED[name], samples(dtype)
    x = np.r_[x, np.linspace(-760, 760, 999), np.linspace(-1, 1, 999)].astype(dtype)
    with np.errstate(all="ignore"):
        expected = true(x.astype(np.float64)).astype(dtype)
    info = np.finfo(dtype)  # a subnormal result counts as zero
    assert_same(compiled(ours, x), [expected], ulps=4, floor=info.tiny / info.eps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_and_angles(dtype):
    x, y = samples(dtype, 2)
    with np.errstate(all="ignore"):
        expected = [f(x.astype(float), y.astype(float)).astype(dtype) for f in (np.pow, np.atan2)]
    ours = compiled(lambda x, y: (lax.pow(x, y), lax.atan2(x, y)), x, y)
    assert_same(ours, expected, ulps=2, floor=np.finfo(dtype).tiny / np.finfo(dtype).eps)
    x = np.linspace(-30, 30, 61, dtype=dtype)
    powers = [jnp.exp2, lambda x: jnp.log2(abs(x)), lambda x: 1.5 ** x.astype(np.int32) * x]
    agree([*powers, lambda x: lax.nextafter(x + 0.5, x)], x, ulps=64)  # exp(21) has 21 units' error


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_inverse_error_function_has_jaxs_edges_and_the_true_values(dtype):
    agree([lax.erf_inv], edges(dtype), ulps=4)
    x = np.linspace(-0.99, 0.99, 2001, dtype=dtype)
    assert_same(compiled(lax.erf_inv, x), [scipy.special.erfinv(x.astype(float)).astype(dtype)], 8)
    x = 1 - 2.0 ** -np.arange(1, np.finfo(dtype).nmant + 2, dtype=dtype)  # where x^2 is near exact
    np.testing.assert_allclose(scipy.special.erfc(compiled(lax.erf_inv, x)[0]), 1 - x, rtol=1e-3)


SPECIAL = {
    "gammaln": (special.gammaln, scipy.special.gammaln),
    "digamma": (special.digamma, scipy.special.digamma),
    "trigamma": (lambda x: special.polygamma(1, x), lambda x: scipy.special.polygamma(1, x)),
    "zeta": (lambda x: special.zeta(2.5, abs(x)), lambda x: scipy.special.zeta(2.5, abs(x))),
    "erfc": (special.erfc, scipy.special.erfc),
    "ndtr": (special.ndtr, scipy.special.ndtr),
    "log_ndtr": (special.log_ndtr, scipy.special.log_ndtr),
    "ndtri": (lambda x: special.ndtri(x % 1), lambda x: scipy.special.ndtri(x % 1)),
    "i0e": (special.i0e, scipy.special.i0e),
    "gammainc": (
        lambda x: special.gammainc(2.5, x * x),
        lambda x: scipy.special.gammainc(2.5, x * x),
    ),
    "gammaincc": (
        lambda x: special.gammaincc(abs(x), 3.0),
        lambda x: scipy.special.gammaincc(abs(x), 3),
    ),
    "betainc": (
        lambda x: special.betainc(abs(x), 2.0, x % 1),
        lambda x: scipy.special.betainc(abs(x), 2, x % 1),
    ),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(name):
    (ours, true), x = SPECIAL[name], np.random.default_rng(0).uniform(-12, 12, 400)
    np.testing.assert_allclose(compiled(ours, x)[0], true(x), rtol=1e-10, atol=1e-12)


def test_special_functions_at_their_poles():
    x = np.array([-2, -1, 0, 1, np.inf, np.nan])
    agree([special.gammaln, special.digamma, special.erfc], x, ulps=64, floor=1)
    agree(
        [
            lambda x: special.zeta(2.0, x),
            lambda x: special.zeta(3.0, x),
            lambda x: special.polygamma(1, x),
        ],
        x[:4],
        ulps=64,
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_subnormal_numbers_are_zero_inside_as_in_xla_and_not_afterwards(dtype):
    tiny = np.finfo(dtype).tiny
    if ON_GPU and dtype == np.float64:  # where only a product or a quotient is flushed
        x = tiny / 4.0 ** np.arange(20)
        assert_same(compiled(lambda x: (x * 4e20, jnp.log(x)), x), [x * 4e20, np.log(x)], ulps=2)
        return
    agree([lambda x: x * 0.25, lambda x: x > 0, jnp.log], np.array([tiny, tiny / 4], dtype), ulps=2)
    assert tiny / 4 > 0


def test_the_sign_of_a_zero_survives_a_maximum_or_a_minimum():
    x, y = np.float32([[0, 0, -0.0, -0.0], [0, -0.0, 0, -0.0]])
    check(lambda x, y: (1 / jnp.maximum(x, y), 1 / jnp.minimum(x, y), 1 / jnp.clip(x, 0, 1)), x, y)


def test_equal_products_cancel():
    check(lambda x: x * x - x * x, np.random.default_rng(0).normal(size=32).astype(np.float32))
