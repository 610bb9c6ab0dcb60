"""The functions that a C library would supply, beside true values, densely and at exact cases."""

import itertools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from compiled import HOST, compiled, traced, wide, wide_but
from jax import lax

from jaxbandits import compiler
from jaxbandits.compiler.kernel import emit

FLOATS = [np.float32, np.float64]
UNFUSED = compiler.CPU(HOST.triple, "x86-64", "+sse2") if "+sse2" in HOST.features else HOST
needs_long_doubles = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="true values need more digits than float64 has"
)


@pytest.fixture(params=FLOATS)
def dtype(request):
    """64-bit types are on only where they are needed."""
    with jax.enable_x64(request.param is np.float64):
        yield request.param


def true_lgamma(x):
    """Stirling's series at |x| + 20, and Taylor's at the zeros, where the former would cancel."""
    size, pi = abs(x), np.arccos(np.longdouble(-1))
    far, bernoulli = size + 20, [(1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730)]
    value = (far - 0.5) * np.log(far) - far + np.log(2 * pi) / 2
    for k, (above, below) in enumerate(bernoulli, 1):
        value += above / far ** (2 * k - 1) / (below * 2 * k * (2 * k - 1))
    value -= sum(np.log(math.prod(size + n for n in range(half, 20, 2))) for half in (0, 1))
    for zero in 1, 2:
        z, slope = size - zero, np.longdouble(zero - 1) - np.longdouble("0.57721566490153286061")
        terms = [scipy.special.zeta(n, zero) / n for n in range(24, 1, -1)]
        series = z * (slope + z * np.polyval(terms, -z.clip(-1, 1)))
        value = np.where(abs(z) < 0.15, series, value)
    return np.where(x < 0, np.log(pi / abs(x * np.sin(pi * (x - np.round(x))))) - value, value)


# The most units in the last place by which each may be wrong.
UNARY = {
    **dict.fromkeys(["sin", "cos", "atan", "cbrt", "tanh"], 1),
    **dict.fromkeys(["expm1", "tan", "asin", "acos", "sinh", "cosh"], 2),
    **dict.fromkeys(["asinh", "acosh", "atanh"], 3),
    **dict.fromkeys(["erf", "erfc"], 4),  # the C library's, taken as true, has up to 3 of its own
    "lgamma": 8,
}
BINARY = {"pow": 1, "atan2": 1, "rem": 0}
TRUE = {"erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc), "lgamma": true_lgamma}


def of_every_size(rng, dtype, count):
    info = np.finfo(dtype)
    sizes = np.ldexp(rng.uniform(1, 1.999, count), rng.integers(info.minexp, info.maxexp, count))
    return sizes * rng.choice([-1, 1], count)


def arguments(name, dtype, count=4000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    spans = [rng.uniform(-end, end, count) for end in (1, 3, 30, math.log(info.max) + 1, 1e4, 1e8)]
    small = rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant, 0, count)
    right_angles = rng.integers(1, 2 ** rng.integers(1, 31, count)) * (np.pi / 2)
    x = np.concatenate(
        [*spans, of_every_size(rng, dtype, count), small, 1 + small, 2 + small, right_angles]
    ).astype(dtype)
    if name == "pow":  # so that the powers are of every size
        x = abs(x[(x != 0) & (abs(x) != 1)])
        y = rng.uniform(info.minexp, info.maxexp, len(x)) / np.log2(x.astype(float))
        return x, (y * rng.choice([1, 0.02], len(x))).astype(dtype)
    if name in BINARY:
        return x, rng.permutation(x)
    return (x[x > 0] if name == "lgamma" else x,)


def true_values(name, *arguments):
    function = TRUE.get(name) or getattr(np, "fmod" if name == "rem" else name)
    with np.errstate(all="ignore"):
        return function(*(x.astype(np.longdouble) for x in arguments)).astype(np.longdouble)


def errors(found, true):
    """In units in the last place of the true value. A subnormal result may count as zero."""
    info = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        rounded = true.astype(found.dtype)
        unit = np.ldexp(np.longdouble(1), np.frexp(true)[1] - info.nmant - 1)
        gaps = abs(found - true) / unit
    is_zero = (abs(true) < info.tiny) & (abs(found) <= info.tiny)
    is_same = (found == rounded) & np.isinf(found) | np.isnan(found) & np.isnan(true)
    return np.where(is_zero | is_same, 0, np.where(np.isnan(gaps), np.inf, gaps))


def assert_accurate(name, *arguments, target=HOST):
    [found] = compiled(getattr(lax, name), *arguments, target=target)
    gaps = errors(found, true_values(name, *arguments))
    assert gaps.max() <= (UNARY | BINARY)[name], [x[gaps.argmax()] for x in arguments]


def assert_identical(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[is_number]), np.signbit(expected[is_number]))


@needs_long_doubles
@pytest.mark.parametrize("name", wide_but(["sin", "pow", "rem", "erfc"], [*UNARY, *BINARY]))
def test_the_last_places_are_right(name, dtype):
    assert_accurate(name, *arguments(name, dtype))


@pytest.mark.wide
@needs_long_doubles
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_they_are_as_right_on_a_processor_that_fuses_no_products(name, dtype):
    assert_accurate(name, *arguments(name, dtype, 1000), target=UNFUSED)


@needs_long_doubles
def test_the_floats_nearest_to_a_multiple_of_a_right_angle(dtype):
    hardest = 16367173 * 2.0**72 if dtype is np.float32 else 6381956970095103 * 2.0**797
    x = np.array([hardest, np.finfo(dtype).max, *np.arange(1, 9000) * (np.pi / 2)], dtype)
    assert_accurate("cos", x)


@needs_long_doubles
def test_lgamma_below_zero_is_right_beside_the_terms_that_cancel(dtype):
    x = -arguments("lgamma", dtype, 500)[0]
    [found], true = compiled(lax.lgamma, x), true_values("lgamma", x)
    is_pole, is_huge = x == np.floor(x), abs(true) > np.finfo(dtype).max
    assert (found[is_pole] == np.inf).all()
    size = (1 + abs(true) + abs(true_values("lgamma", -x)))[~is_pole & ~is_huge]
    gaps = abs(found[~is_pole & ~is_huge] - true[~is_pole & ~is_huge])
    assert (gaps <= 4 * np.finfo(dtype).eps * size).all()


def test_a_power_that_is_a_float_is_exact(dtype):
    info = np.finfo(dtype)
    whole = [(b, n) for b in range(2, 300) for n in range(54) if b**n < 2 ** (info.nmant + 1)]
    cases = [(sign * b, n, (sign * b) ** n) for b, n in whole for sign in (1, -1)]
    cases += [(b * b, n / 2, b**n) for b, n in whole] + [(b / 4, n, b**n / 4**n) for b, n in whole]
    cases += [(2, n, 2.0**n) for n in range(info.minexp, info.maxexp)]
    cases += [(x, 1, x) for x in arguments("sin", dtype)[0]]
    cases += [(x, 2, x * x) for x in np.random.default_rng(0).normal(size=999).astype(dtype)]
    x, y, expected = np.array(cases, dtype).T
    assert_identical(compiled(lax.pow, x, y)[0], expected)


def test_exact_cube_roots_and_the_zeros_of_lgamma(dtype):
    roots = np.outer(np.arange(-255, 256), 2.0 ** np.arange(-40, 34, 7)).ravel().astype(dtype)
    assert_identical(compiled(lax.cbrt, roots * roots * roots)[0], roots)
    assert_identical(compiled(lax.lgamma, np.array([1, 2], dtype))[0], np.zeros(2, dtype))


def test_an_integer_exponent_keeps_its_parity(dtype):
    x, n = np.array([10, -2, -2, -0.0, -1], dtype), np.int32([3, 5, -2, -1, 2**30 + 1])
    assert_identical(compiled(lax.pow, x, n)[0], np.array([1000, -32, 0.25, -np.inf, -1], dtype))


@pytest.mark.wide
@pytest.mark.parametrize("name", [*UNARY, *BINARY, "nextafter"])
def test_zeros_infinities_and_nan_are_as_in_c(name, dtype):
    sizes = [0, 0.5, 1, 2, 3, np.finfo(dtype).max, np.inf]
    values = [*sizes, *(-float(x) for x in sizes), np.nan]
    given = np.array([*itertools.product(values, repeat=1 if name in UNARY else 2)], dtype).T
    [found] = compiled(getattr(lax, name), *given)
    with np.errstate(all="ignore"):
        if name == "nextafter":
            return assert_identical(found, np.nextafter(*given))
        expected = true_values(name, *given).astype(dtype)
    if name == "lgamma":
        expected[np.isinf(given[0]) | (given[0] <= 0) & (given[0] == np.floor(given[0]))] = np.inf
        expected = np.where(expected == 0, 0, expected)
    is_edge = ~np.isfinite(expected) | (expected == 0)
    assert_identical(found[is_edge], expected[is_edge])
    np.testing.assert_allclose(found, expected, 1e-6, np.finfo(dtype).tiny)


@pytest.mark.parametrize("name", wide_but(["rem"], [*BINARY, "nextafter"]))
def test_a_scalar_is_broadcast_on_either_side(name):
    function, rng = getattr(lax, name), np.random.default_rng(0)
    x, y = np.float32(rng.uniform(0, 9, (5, 3))), np.float32(rng.uniform(0, 9, 5))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = compiled(lambda x, y: (function(x, y), function(y, x)), x, y)
    expected = true_values(name, x, y[:, None]), true_values(name, y[:, None], x)
    np.testing.assert_allclose(found, expected, 1e-6)


def test_a_rare_path_changes_nothing_for_other_runs_and_elements():
    def both(x):
        return jnp.sin(x), lax.rem(x, np.float32(0.7))

    x = np.random.default_rng(0).uniform(-4000, 4000, (64, 5)).astype(np.float32)
    is_huge = np.arange(x.size).reshape(x.shape) % 11 == 0
    found = np.array(compiled(both, np.r_[x, np.where(is_huge, 1e30, x)]))
    assert_identical(found[:, :64][:, ~is_huge], found[:, 64:][:, ~is_huge])


@pytest.mark.parametrize("shape", [(2, 3), *map(wide, [(1, 1), (0,), (40, 7)])])
def test_huge_angles_in_an_array_of_any_shape(shape):
    x = np.float32(of_every_size(np.random.default_rng(0), np.float32, (6, *shape)))
    np.testing.assert_allclose(compiled(jnp.tan, x)[0], np.tan(x.astype(float)), 1e-6)


def everything(x):
    binary = [*BINARY, "nextafter"]
    return [getattr(lax, f)(x) for f in UNARY] + [getattr(lax, f)(x, 1 - x) for f in binary]


def test_float32_needs_no_float64(x64):
    """But for constants, which JAX rounds in the graph and LLVM before the code runs."""
    graph, _ = traced(everything, [np.ones(1, np.float32)])
    for op in graph.walk():
        assert all(var.dtype != np.float64 for var in op.outputs)
        if any(var.dtype == np.float64 for var in op.inputs):
            assert op.name == "convert_element_type" and op.inputs[0].value is not None


def test_no_c_library_is_called(dtype):
    text, _ = emit(*traced(everything, [np.ones(1, dtype)]), HOST, 4)
    declared = {name.split(".")[1] for name in re.findall(r"declare .* @(llvm\.\S+)\(", text)}
    assert not re.search(r"declare .* @(?!llvm\.)|frem", text)
    arithmetic = {"fabs", "abs", "sqrt", "fmuladd", "floor", "rint"}
    assert declared <= arithmetic | {"masked", "x86", "aarch64"}
