import numpy as np
import pytest

from jaxbandits.compiler import Interface
from jaxbandits.engine.backends import CpuKernel
from jaxbandits.engine.backends.base import DeviceError
from jaxbandits.engine.backends.cross_check import CrossCheck
from jaxbandits.engine.context import Context
from jaxbandits.engine.tracing import Traced

X = np.arange(1, 49, dtype=np.float32).reshape(16, 3)


def is_refused(rounded=0, parted=0, by=1.01, count=3, calls=1):
    traced, interface = Traced(lambda x: (2 * x, 3), X[0]), Interface((True,), (True, False))
    reference = CpuKernel().compile(traced, interface, 16, Context.of("float32"), True)
    check, results = CrossCheck(reference, interface), 2 * X
    results[:parted, 2] *= by
    results[16 - rounded :] *= 1 + 2e-7
    try:
        for _ in range(calls):
            check.enforce([X], [results, np.int32(count)])
    except DeviceError:
        return True
    return False


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, False),
        ({"rounded": 16}, False),
        ({"parted": 1}, True),
        ({"parted": 1, "by": np.nan}, True),
        ({"rounded": 1, "parted": 4}, False),
        ({"rounded": 1, "parted": 5}, True),
        ({"rounded": 1, "parted": 2, "calls": 3}, True),
        ({"parted": 16, "by": 1.0004}, True),
        ({"count": 4}, True),
    ],
    ids=str,
)
def test_only_other_rounding_excuses_a_few_runs_that_part_ways(fault, expected):
    assert is_refused(**fault) == expected
