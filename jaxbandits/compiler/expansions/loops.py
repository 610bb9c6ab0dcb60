"""Scans and running totals, as `while` loops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import PyTree

ZERO = np.int32(0)
_LONG_TOTAL = 128  # up to this many terms, adding in turn is off by about ten last places


def repeat(count: Any, step: Callable, first: PyTree, start: Any = ZERO) -> PyTree:
    """`lax.fori_loop`, traced straight to a `while`."""
    return lax.while_loop(lambda c: c[0] < count, lambda c: (c[0] + 1, step(*c)), (start, first))[1]


def row(x: Array | np.ndarray, i: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, i, axis, keepdims=False, allow_negative_indices=False)


def with_row(x: Array, i: Array, new: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(x, new, i, axis, allow_negative_indices=False)


def scan_parts(operands: Sequence[Array], params: dict) -> list[list[Array]]:
    """A scan's constants, its first carry, and the arrays that it runs over."""
    if "ft_in" in params:  # from JAX 0.11
        return [*map(list, params["ft_in"].update(operands).unpack())]
    first_carry, first_x = params["num_consts"], params["num_consts"] + params["num_carry"]
    return [*map(list, (operands[:first_carry], operands[first_carry:first_x], operands[first_x:]))]


def scan(
    *operands: Array, jaxpr: ClosedJaxpr, length: int, reverse: bool, **params: Any
) -> list[Array]:
    constants, carry, xs = scan_parts(operands, params)
    ys = [jnp.zeros((length, *y.shape), y.dtype) for y in jaxpr.out_avals[len(carry) :]]

    def step(i: Array, state: tuple[list[Array], list[Array]]) -> tuple[list[Array], list[Array]]:
        i = length - 1 - i if reverse else i
        outputs = jaxpr_as_fun(jaxpr)(*constants, *state[0], *(row(x, i) for x in xs))
        rows = zip(state[1], outputs[len(carry) :], strict=True)
        return outputs[: len(carry)], [with_row(y, i, new) for y, new in rows]

    if length >= 2**31:
        raise NotImplementedError
    last, ys = repeat(length, step, (carry, ys)) if length else (carry, ys)
    return [*last, *ys]


def batched_while(
    *operands: Array, cond_jaxpr: ClosedJaxpr, body_jaxpr: ClosedJaxpr, **counts: int
) -> list[Array]:
    """The loop that `vmap` makes: its test has an answer for each element, and each stops alone."""
    split, first_carry = counts["cond_nconsts"], counts["cond_nconsts"] + counts["body_nconsts"]

    def goes_on(carry: list[Array]) -> Array:
        return jaxpr_as_fun(cond_jaxpr)(*operands[:split], *carry)[0]

    def step(carry: list[Array]) -> list[Array]:
        flags = goes_on(carry)
        following = jaxpr_as_fun(body_jaxpr)(*operands[split:first_carry], *carry)
        return [
            lax.select(lax.broadcast_in_dim(flags, old.shape, range(flags.ndim)), new, old)
            for new, old in zip(following, carry, strict=True)
        ]

    return lax.while_loop(lambda carry: goes_on(carry).any(), step, list(operands[first_carry:]))


def cumulative(join: Callable[..., Array], x: Array, *, axis: int, reverse: bool) -> Array:
    size = x.shape[axis]
    if size < 2:
        return x

    def step(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        i = size - 1 - i if reverse else i
        total = join(state[0], row(state[1], i, axis))
        return total, with_row(state[1], i, total, axis)

    first = lax.index_in_dim(x, size - 1 if reverse else 0, axis, keepdims=False)
    return repeat(size, step, (first, x), start=ZERO + 1)[1]


def cumsum(x: Array, *, axis: int, reverse: bool) -> Array:
    """A long one is by Kahan's summation, under which a term of 0 still leaves the total alone."""
    if x.dtype.kind != "f" or x.shape[axis] <= _LONG_TOTAL:
        return cumulative(lax.add, x, axis=axis, reverse=reverse)

    def add(carry: tuple[Array, Array], term: Array) -> tuple[tuple[Array, Array], Array]:
        total, lost = carry
        part = term + lost
        new = jnp.where(term == 0, total, total + part)
        return (new, jnp.where(jnp.isfinite(new), part - (new - total), 0)), new

    terms = jnp.moveaxis(x, axis, 0)
    zero = jnp.zeros_like(terms[0])
    return jnp.moveaxis(lax.scan(add, (zero, zero), terms, reverse=reverse)[1], 0, axis)


def cumlogsumexp(x: Array, *, axis: int, reverse: bool) -> Array:
    if x.shape[axis] <= _LONG_TOTAL:
        return cumulative(jnp.logaddexp, x, axis=axis, reverse=reverse)
    return lax.associative_scan(jnp.logaddexp, x, reverse, axis)


EXPANSIONS = {
    "scan": scan,
    "while": batched_while,
    "cumsum": cumsum,
    "cumprod": functools.partial(cumulative, lax.mul),
    "cummax": functools.partial(cumulative, lax.max),
    "cummin": functools.partial(cumulative, lax.min),
    "cumlogsumexp": cumlogsumexp,
}
