"""Random keys as the compiler holds them: the two words of a threefry key in one uint64."""

from typing import Any

import jax
import numpy as np


def is_key(dtype: Any) -> bool:
    return dtype is not object and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def is_other_key(dtype: Any) -> bool:
    """Whether it is the key of a generator other than threefry, which the compiler lacks."""
    return is_key(dtype) and str(dtype) != "key<fry>"


def packed(keys: jax.Array) -> np.ndarray:
    words = np.asarray(jax.random.key_data(keys), np.uint64)
    return words[..., 0] << np.uint64(32) | words[..., 1]
