"""Names for the kinds of array that pass between environments, policies and the engine."""

from typing import TypeAlias

import numpy.typing
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

Key: TypeAlias = PRNGKeyArray
Round: TypeAlias = Int[Array, ""]  # counted from 1
Vector: TypeAlias = Float[Array, "dim"]
Matrix: TypeAlias = Float[Array, "dim dim"]
Arms: TypeAlias = Float[Array, "arms dim"]
Rows: TypeAlias = Arms | numpy.ndarray  # NumPy keeps float64 whatever JAX's settings

# A module's own numbers are plain where a user makes it, and traced inside a compiled run.
Number: TypeAlias = float | Array
Count: TypeAlias = int | Array
Flag: TypeAlias = bool | numpy.bool_ | Array

ArrayInput: TypeAlias = numpy.typing.ArrayLike  # what a user may pass: lists, arrays or a table

# Each policy and environment chooses the form of these: any nest of tuples, dicts and arrays.
State: TypeAlias = PyTree
Noise: TypeAlias = PyTree
Tie: TypeAlias = PyTree  # one run's priorities for breaking ties
