"""Holding what a user's code returns to the shapes and dtypes that a compiled loop needs."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxbandits.core.checks import is_number

Tree = TypeVar("Tree")


def assert_shape(value: Array | jax.ShapeDtypeStruct, shape: tuple[int, ...], message: str) -> None:
    """It runs while the code is traced, and so costs nothing in a round."""
    import chex

    chex.assert_shape(value, shape, custom_message=message, exception_type=TypeError)


def on_device(modules: Tree) -> Tree:
    return jax.tree.map(lambda x: jnp.asarray(x) if is_number(x) else x, modules)


def strongly_typed(tree: Tree) -> Tree:
    """Give Python numbers a definite dtype, which a loop's state must have."""
    return jax.tree.map(lambda x: jnp.asarray(x, x.dtype), jax.tree.map(jnp.asarray, tree))


def promoted(state: Tree, after: PyTree) -> Tree:
    """`state` in the dtypes that it has `after` a round, so that a total may start as plain 0."""
    structures: list[object] = [jax.tree.structure(state), jax.tree.structure(after)]
    if structures[0] != structures[1]:
        raise TypeError(
            "the state of the environment and of the policy must keep its structure, "
            f"but init gives {structures[0]} and a round gives {structures[1]}"
        )

    def promote(path: tuple, leaf: Array, following: jax.ShapeDtypeStruct) -> Array:
        where = f"state{jax.tree_util.keystr(path)}"
        assert_shape(following, jnp.shape(leaf), f"{where} must keep its shape from init")
        if jax.dtypes.issubdtype(following.dtype, jax.dtypes.prng_key):
            return leaf
        return jnp.asarray(leaf, jnp.result_type(leaf, following.dtype))

    return jax.tree.map_with_path(promote, state, after)
