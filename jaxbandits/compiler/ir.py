"""The compiler's form of a program: blocks of operations on arrays, with no calls."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

BOOL, I32, I64, U8, U32, U64, F32, F64 = map(
    np.dtype, ("bool", "int32", "int64", "uint8", "uint32", "uint64", "float32", "float64")
)

Shape = tuple[int, ...]


@dataclass(eq=False)
class Var:
    """One run's array. A random key is a uint64, and a constant has a `value`."""

    shape: Shape
    dtype: np.dtype
    value: np.ndarray | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Block:
    """Operations in order. They may also read any variable of an enclosing block."""

    params: list[Var]
    ops: list["Op"]
    results: list[Var]

    @functools.cached_property
    def captured(self) -> list[Var]:
        """The variables that it reads from enclosing blocks. Ask only after the last rewrite."""
        own = {*self.params, *(var for op in self.ops for var in op.outputs)}
        read = [*(var for op in self.ops for var in op.reads()), *self.results]
        return [var for var in dict.fromkeys(read) if var not in own]

    def walk(self) -> Iterator["Op"]:
        """Its operations, and those of the blocks inside them."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Op:
    """An operation, with the name and the parameters of JAX's primitive. Three hold blocks:

    - "while": its inputs are the first carry, and its test and body share their `params`;
    - "cond": its one input chooses among its blocks;
    - "scatter": its block, if any, combines the old element with the update.
    """

    name: str
    params: dict
    inputs: list[Var]
    outputs: list[Var]
    blocks: list[Block] = field(default_factory=list)
    source: JaxprEqn | None = None  # the jaxpr equation that it came from, for messages
    has_effect: bool = False
    always_ends: bool = False  # known of a loop or a branch inside a function such as sin

    def reads(self) -> list[Var]:
        captured = dict.fromkeys(var for block in self.blocks for var in block.captured)
        return [*self.inputs, *captured]

    def keep_outputs(self, kept: list[int]) -> None:
        """Of a "while" or a "cond": drop the carries or the results at all other places."""

        def chosen(variables: list[Var]) -> list[Var]:
            return [variables[i] for i in kept]

        self.outputs = chosen(self.outputs)
        if self.name == "cond":
            for branch in self.blocks:
                branch.results = chosen(branch.results)
        else:
            test, body = self.blocks
            self.inputs, body.results = chosen(self.inputs), chosen(body.results)
            test.params = body.params = chosen(body.params)


def holds_keys(array: Any) -> bool:
    """`array` is a value, or JAX's record of its type."""
    return hasattr(array, "dtype") and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def holds_other_keys(array: Any) -> bool:
    """Whether they are of a generator other than threefry, which the compiler lacks."""
    return holds_keys(array) and str(array.dtype) != "key<fry>"


def packed(keys: jax.Array) -> np.ndarray:
    """The two words of each threefry key in one uint64."""
    words = np.asarray(jax.random.key_data(keys), np.uint64)
    return words[..., 0] << np.uint64(32) | words[..., 1]
