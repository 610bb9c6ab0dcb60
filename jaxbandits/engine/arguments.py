"""Reading the arguments of `simulate` that say how long to play and what to keep."""

import numpy as np

from jaxbandits.core.checks import as_integer, is_list
from jaxbandits.engine.memory import check_result_size
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.sweep.grid import Grid

_DTYPES = ("float64", "float32")


def horizon_grid(horizon: object) -> Grid:
    if not is_list(horizon):
        return Grid({}, [({}, as_integer("horizon", horizon, 1, MAX_HORIZON))])
    horizons = [as_integer("horizon", one, 1, MAX_HORIZON) for one in horizon]
    if not horizons or len(set(horizons)) < len(horizons):
        raise ValueError(f"horizon must list at least one value, and none twice; got {horizons}")
    return Grid({"horizon": [*horizons]}, [({"horizon": one}, one) for one in horizons])


def recorded_rounds(record: object, horizons: list[int], bytes_a_round: int) -> np.ndarray:
    """The sorted rounds to keep, every horizon among them."""
    if is_list(record):
        check_result_size(len(record) * bytes_a_round if isinstance(record, range) else 0)
        chosen = [as_integer("each round in record", t, 1, max(horizons)) for t in record]
        return np.unique(chosen + horizons)
    count = as_integer("record", record, 1, 2**63 - 1)
    check_result_size(min(count, max(horizons)) * bytes_a_round)
    spread = [np.arange(1, min(count, end) + 1) * end // min(count, end) for end in horizons]
    return np.unique(np.concatenate(spread))


def dtype_name(dtype: object) -> str:
    name = getattr(dtype, "__name__", str(dtype))
    if name not in _DTYPES:
        raise ValueError(f"dtype must be one of {_DTYPES}, got {dtype!r}")
    return name


def keep_name(keep: str) -> str:
    if keep not in ("runs", "statistics"):
        raise ValueError(f"keep must be 'runs' or 'statistics', got {keep!r}")
    return keep


def backend_name(backend: str) -> str:
    if backend not in ("auto", "llvm", "xla"):
        raise ValueError(f"backend must be 'auto', 'llvm' or 'xla', got {backend!r}")
    return backend
