"""The core's elementwise operations, with JAX's meaning where LLVM's would be undefined."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jax import lax

from jaxbandits.compiler.builder import Builder, Value, element_type
from jaxbandits.compiler.ir import BOOL, F64, U32, U64, Op

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def add(b: Builder, x: Value, y: Value) -> Value:
    return b.binary({"f": "fadd", "b": "or"}.get(x.dtype.kind, "add"), x, y)


def _flushed(b: Builder, x: Value) -> Value:
    """What underflows is zero on every processor, so that a weight that decays ends alike."""
    if x.dtype != F64 or not b.keeps_subnormals:
        return x
    bits = b.cast("bitcast", x, U64)
    is_subnormal = b.compare("eq", b.binary("and", bits, 0x7FF << 52), 0)
    return b.cast("bitcast", b.select(is_subnormal, b.binary("and", bits, 1 << 63), bits), F64)


def multiply(b: Builder, x: Value, y: Value) -> Value:
    product = _flushed(b, b.binary("fmul" if x.dtype.kind == "f" else "mul", x, y))
    b.remember(("first factor", product), x)
    b.remember(("second factor", product), y)
    return product


def accumulate(b: Builder, term: Value, total: Value) -> Value:
    """`add`, but a term that has just been multiplied is added without being rounded first."""
    x, y = b.recall(("first factor", term)), b.recall(("second factor", term))
    if x is None or y is None or term.dtype.kind != "f":
        return add(b, term, total)
    return b.intrinsic("fmuladd", x, y, total)


def extreme(relation: str, b: Builder, x: Value, y: Value) -> Value:
    """The maximum ("gt") or the minimum ("lt"), or NaN if either is."""
    best = b.select(b.compare(relation, x, y), x, y)
    if x.dtype.kind != "f":
        return best
    # Equal numbers differ at most in the sign of a zero, and -0 counts as the lesser.
    bits = (b.cast("bitcast", value, np.dtype(f"u{x.dtype.itemsize}")) for value in (x, y))
    merged = b.cast("bitcast", b.binary("and" if relation == "gt" else "or", *bits), x.dtype)
    return b.select(b.compare("ne", x, x), x, b.select(b.compare("eq", x, y), merged, best))


def extreme_of(relation: str, b: Builder, values: Sequence[Value]) -> Value:
    """The same for many values. NaN is looked for apart, so that no comparison waits for that."""

    def winner(some: Sequence[Value]) -> Value:
        if len(some) == 1:
            return some[0]
        x, y = winner(some[: len(some) // 2]), winner(some[len(some) // 2 :])
        return b.select(b.compare(relation, x, y), x, y)

    if len(values) == 1 or values[0].dtype.kind != "f":
        return winner(values)
    pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
    flags = (b.binary("fcmp uno", x, y)._replace(dtype=BOOL) for x, y in pairs)
    return b.select(functools.reduce(functools.partial(add, b), flags), math.nan, winner(values))


def convert(b: Builder, x: Value, dtype: np.dtype) -> Value:
    if element_type(x.dtype) == element_type(dtype):
        return x._replace(dtype=dtype)
    if dtype == BOOL:
        return b.compare("ne", x, 0)
    grows, is_signed = x.dtype == BOOL or dtype.itemsize > x.dtype.itemsize, x.dtype.kind == "i"
    if x.dtype.kind != "f" and dtype.kind != "f":
        return b.cast("trunc" if not grows else "sext" if is_signed else "zext", x, dtype)
    if x.dtype.kind != "f":
        return b.cast("sitofp" if is_signed else "uitofp", x, dtype)
    if dtype.kind == "f":
        return b.cast("fpext" if grows else "fptrunc", x, dtype)
    # A float out of range gives the nearest integer that exists, and NaN gives 0.
    limits, whole = np.iinfo(dtype), b.cast("fptosi" if dtype.kind == "i" else "fptoui", x, dtype)
    whole = b.select(b.compare("gt", x, float(limits.min)), whole, limits.min)
    whole = b.select(b.compare("ge", x, float(limits.max + 1)), limits.max, whole)
    return b.select(b.compare("ne", x, x), 0, whole)


def _subtract(b: Builder, x: Value, y: Value) -> Value:
    return b.binary("fsub" if x.dtype.kind == "f" else "sub", x, y)


def _negate(b: Builder, x: Value) -> Value:
    if x.dtype.kind == "f":
        return x._replace(text=b.emit(f"fneg {b.typed(x)}"))
    return b.binary("sub", 0, x)


def _absolute(b: Builder, x: Value) -> Value:
    return b.intrinsic("fabs", x) if x.dtype.kind == "f" else b.intrinsic("abs", x, flag=False)


def _divide(b: Builder, x: Value, y: Value) -> Value:
    """For integers x / 0 is -1, and the least integer over -1 is itself."""
    if x.dtype.kind == "f":
        return _flushed(b, b.binary("fdiv", x, y))
    traps = by_zero = b.compare("eq", y, 0)
    if x.dtype.kind == "i":
        is_least = b.compare("eq", x, np.iinfo(x.dtype).min)
        traps = b.binary("or", by_zero, b.binary("and", is_least, b.compare("eq", y, -1)))
    y = b.select(traps, 1, y)
    if x.dtype.itemsize <= 4 and (x.varies or y.varies):  # only floats are divided in vectors
        quotient = b.binary("fdiv", convert(b, x, F64), convert(b, y, F64))
        answer = b.cast("fptosi" if x.dtype.kind == "i" else "fptoui", quotient, x.dtype)
    else:
        answer = b.binary("sdiv" if x.dtype.kind == "i" else "udiv", x, y)
    return b.select(by_zero, -1, answer)


def _shift(code: str, b: Builder, x: Value, places: Value) -> Value:
    """A shift by the whole width or more leaves only zeros, or copies of the sign."""
    bits = 8 * x.dtype.itemsize
    fits = b.binary("icmp ult", places, bits)._replace(dtype=BOOL)
    if code == "ashr":
        return b.binary(code, x, b.select(fits, places, bits - 1))
    if bits == 64:  # or LLVM's code for a GPU would heed only the low 32 bits of `places`
        return b.binary(code, b.select(fits, x, 0), b.binary("and", places, bits - 1))
    return b.select(fits, b.binary(code, x, places), 0)


def _select_n(b: Builder, which: Value, chosen: Value, *others: Value) -> Value:
    for number, case in enumerate(others, 1):
        flag = which if which.dtype == BOOL else b.compare("ge", which, number)
        chosen = b.select(flag, case, chosen)
    return chosen


def _threefry(b: Builder, pairs: Sequence[Sequence[Value]]) -> list[Value]:
    """Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011), of each (key, counter).

    Each step waits for the one before, so the pairs take their steps in turn.
    """

    def words(pair: Value) -> list[Value]:
        return [convert(b, half, U32) for half in (b.binary("lshr", pair, 32), pair)]

    def mixed(x: Value, y: Value, places: int) -> tuple[Value, Value]:
        x = add(b, x, y)
        return x, b.binary("xor", x, b.intrinsic("fshl", y, y, places))

    def keyed(x: Value, y: Value, key: list[Value], group: int) -> tuple[Value, Value]:
        return add(b, x, key[group % 3]), add(b, y, b.binary("add", key[(group + 1) % 3], group))

    keys = [words(key) for key, _ in pairs]
    keys = [[*key, b.binary("xor", b.binary("xor", key[0], key[1]), _PARITY)] for key in keys]
    states = [(x, y) for x, y in (words(counter) for _, counter in pairs)]
    for group in range(6):
        for places in _ROTATIONS[(group - 1) % 2] if group else ():
            states = [mixed(*state, places) for state in states]
        states = [keyed(*state, key, group) for state, key in zip(states, keys, strict=True)]
    wide = ((convert(b, x, U64), convert(b, y, U64)) for x, y in states)
    return [b.binary("or", b.binary("shl", x, 32), y) for x, y in wide]


def _method(method: Callable[..., Value], name: str, **options: bool) -> Callable[..., Value]:
    return lambda b, *values: method(b, name, *values, **options)


_RULES: dict[str, Callable[..., Value]] = {
    "add": add,
    "add_any": add,
    "sub": _subtract,
    "neg": _negate,
    "abs": _absolute,
    "div": _divide,
    "max": functools.partial(extreme, "gt"),
    "min": functools.partial(extreme, "lt"),
    "not": lambda b, x: b.binary("xor", x, 1 if x.dtype == BOOL else -1),
    "shift_left": functools.partial(_shift, "shl"),
    "shift_right_logical": functools.partial(_shift, "lshr"),
    "shift_right_arithmetic": functools.partial(_shift, "ashr"),
    "population_count": _method(Builder.intrinsic, "ctpop"),
    "clz": _method(Builder.intrinsic, "ctlz", flag=False),
    "is_finite": lambda b, x: b.compare("lt", _absolute(b, x), math.inf),
    "select_n": _select_n,
    **{name: _method(Builder.binary, name) for name in ("and", "or", "xor")},
    **{name: _method(Builder.compare, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: _method(Builder.intrinsic, name) for name in ("sqrt", "floor", "ceil")},
}
ELEMENTWISE = frozenset(
    {*_RULES, "threefry", "fma", "mul", "round", "convert_element_type", "bitcast_convert_type"}
)


def evaluate(b: Builder, op: Op, rows: Sequence[Sequence[Value]]) -> list[Value]:
    """Elements of the operation's output, each from a row of matching elements of its inputs."""
    return _threefry(b, rows) if op.name == "threefry" else [_element(b, op, *row) for row in rows]


def _element(b: Builder, op: Op, *values: Value) -> Value:
    dtype = op.outputs[0].dtype
    match op.name:
        case "mul":
            return multiply(b, *(convert(b, x, dtype) for x in values))
        case "fma":  # of a product and a term, each with its sign
            x, y, term = values
            is_constant = not term.text.startswith("%")  # as in a polynomial, which stays large
            x = _negate(b, x) if op.params["minus_product"] else x
            term = _negate(b, term) if op.params["minus_term"] else term
            total = b.intrinsic("fmuladd", x, y, term)
            return total if is_constant else _flushed(b, total)
        case "round":
            is_even = op.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
            return b.intrinsic("rint" if is_even else "round", *values)
        case "convert_element_type":
            return convert(b, values[0], dtype)
        case "bitcast_convert_type":
            return b.cast("bitcast", values[0], dtype)
    return _RULES[op.name](b, *values)


def instructions(op: Op) -> int:
    """Roughly how many it takes for one element."""
    return 70 if op.name == "threefry" else 1
