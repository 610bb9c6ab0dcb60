"""The usual JAX mistakes in a user's own step, explained in this project's terms."""

import contextlib
import dataclasses
import traceback
from collections.abc import Iterator
from pathlib import Path

import equinox
import jax
import numpy

_TRACED = "t, the horizon, the state and a module's numbers are traced, so have no value in Python"
_STATIC = "A number that fixes a shape needs equinox.field(static=True)"
_ADVICE: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: (
        f"branches in Python (if, and, or, while, min, max), but {_TRACED}. "
        "Use jnp.where, & and |, jnp.minimum, or jax.lax.cond"
    ),
    jax.errors.TracerArrayConversionError: (
        f"uses NumPy, or indexes a NumPy array, but {_TRACED}. Use jax.numpy, and jnp.asarray"
    ),
    jax.errors.TracerIntegerConversionError: (
        f"needs a Python integer, as range and lists do, but {_TRACED}. "
        f"Index a JAX array, or loop with jax.lax.fori_loop. {_STATIC}"
    ),
    jax.errors.ConcretizationTypeError: (
        f"needs a Python number, as math, float and int do, but {_TRACED}. Use jax.numpy. {_STATIC}"
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects by a mask, which would give each run another shape. Use jnp.where"
    ),
    jax.errors.UnexpectedTracerError: (
        "reads a value that an earlier call kept outside the state. Return it in the state"
    ),
    dataclasses.FrozenInstanceError: (
        "assigns to a module, which is immutable. Keep what changes in the state, and return it"
    ),
}
# JAX gives these no class of their own.
_ADVICE_BY_WORDS = {
    "Shapes must be 1D sequences": f"makes an array whose shape is traced. {_STATIC}",
    "item assignment": "assigns into a JAX array. Use x = x.at[i].set(value), and return it",
    "same dtypes, got float": (
        "mixes float32 and float64. If it reads a NumPy array from outside, JAX may have kept the "
        "precision in which it first saw it: write jnp.asarray(array), or make it a field"
    ),
}
_LIBRARIES = [Path(file).parent for file in (jax.__file__, equinox.__file__, numpy.__file__)]
_LIBRARIES += [Path(__file__).parents[1], Path(contextlib.__file__)]


@contextlib.contextmanager
def explaining_mistakes() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fitting = [advice for kind, advice in _ADVICE.items() if isinstance(error, kind)]
        fitting += [advice for words, advice in _ADVICE_BY_WORDS.items() if words in str(error)]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
        if not fitting or not frames:
            raise
        last = frames[-1]
        place = f"{last.name} ({Path(last.filename).name}, line {last.lineno})"
        raise TypeError(f"{place} {fitting[0]}.\n    {last.line}") from error


def assert_shape(
    value: jax.Array | jax.ShapeDtypeStruct, shape: tuple[int, ...], message: str
) -> None:
    """It runs while the code is traced, and so costs nothing in a round."""
    import chex

    chex.assert_shape(value, shape, custom_message=message, exception_type=TypeError)


def is_users(filename: str) -> bool:
    is_generated = filename == "<string>"  # such as the __setattr__ of a frozen dataclass
    return not is_generated and not any(map(Path(filename).is_relative_to, _LIBRARIES))
