"""Probes: a user's functions of a round, each kept as a running total like a diagnostic."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core import Policy, Problem
from jaxbandits.core.arrays import Sum
from jaxbandits.core.checks import is_number, scalar_fields
from jaxbandits.engine.mistakes import assert_shape
from jaxbandits.engine.play.diagnostics import BUILT_IN_VARIABLES, Diagnostic, Hold, Step
from jaxbandits.theory.conjectures import Within, check_within

Keep = Literal["last", "sum", "max", "min"]
_FIRST = {"last": 0.0, "sum": 0.0, "max": -jnp.inf, "min": jnp.inf}


@dataclasses.dataclass(frozen=True)
class Probe:
    """A function of a round. It is evaluated on every round, inside the compiled loop.

    The function is written in `jax.numpy`. It is given a `Step`, and returns one number, or a flag,
    which counts as 0 or 1.

    Attributes:
        function: From a `Step` to a number.
        keep: What a recorded round holds: the function's "last" value, or its "sum", "max" or
            "min" over all rounds so far, recorded or not.
        within: The range `(low, high)` of what is kept, which limits on its mean need. An end is a
            number, a function of the round that is filled in like a bound, or None. A run outside
            it is an error.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> probes = {"mistakes": jb.Probe(lambda step: step.action.vector[1] > 0, "sum")}
        >>> result = jb.simulate(env, jb.Constant([0, 1]), horizon=3, runs=1, probes=probes)
        >>> result["mistakes"].values
        array([[1., 2., 3.]])
    """

    function: Callable[[Step], ArrayLike]
    keep: Keep = "last"
    within: Within | None = dataclasses.field(default=None, compare=False)  # it changes no code

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"a Probe needs a function of one step, got {self.function!r:.60}")
        if self.keep not in get_args(Keep):
            raise ValueError(f"keep must be one of {get_args(Keep)}, got {self.keep!r:.60}")
        check_within(self.within)

    def __hash__(self) -> int:
        return hash(self.keep)  # the function may be any callable, hashable or not


Probes = tuple[tuple[str, Probe], ...]


def named_probes(probes: object) -> Probes:
    """The `probes` argument, in the order of its names."""
    probes = {} if probes is None else probes
    if not isinstance(probes, Mapping):
        raise TypeError(f"probes must be a dict, as in {{'name': Probe(...)}}; got {probes!r:.60}")
    for name, probe in probes.items():
        if not isinstance(name, str) or not name:
            raise TypeError(f"a probe's name must be text, got {name!r:.60}")
        if name in BUILT_IN_VARIABLES:
            raise ValueError(f"a probe cannot be named {name!r}, which results use themselves")
        if not isinstance(probe, Probe):
            raise TypeError(
                f"probes[{name!r}] must be a Probe, as in Probe(function, 'sum'); got {probe!r:.60}"
            )
    return tuple(sorted(probes.items()))


def as_diagnostic(name: str, probe: Probe) -> Diagnostic:
    """Its total is a pair: the policy's tuned defaults, and what is kept of the function."""

    def start(policy: Policy, problem: Problem) -> tuple[dict, Sum]:
        tuned = scalar_fields(policy.tuned(problem))
        fields = (x.name for x in dataclasses.fields(policy) if not x.metadata.get("static"))
        defaults = {x: tuned[x] for x in fields if x in tuned and getattr(policy, x) is None}
        return defaults, Sum.zeros()._replace(value=jnp.asarray(_FIRST[probe.keep], float))

    def add(total: tuple[dict, Sum], hold: Hold) -> tuple[dict, Sum]:
        defaults, kept = total
        assert hold.step is not None
        step = hold.step._replace(policy=hold.policy.replace(**defaults))
        return defaults, _kept(probe.keep, kept, _value(name, probe, step))

    return Diagnostic(start, add, lambda total: total[1].value)


def _value(name: str, probe: Probe, step: Step) -> Array:
    try:
        value = probe.function(step)
    except Exception as error:
        layout = jax.tree.map(lambda x: jnp.shape(x) if is_number(x) else x, step.state)
        error.add_note(f"It was raised by the probe {name!r}. A step has {step._fields}.")
        error.add_note(f"By its shapes, step.state is {layout!r:.600}")
        raise
    requirement = f"the probe {name!r} must return one real number"
    if not (isinstance(value, bool) or is_number(value)) or jnp.iscomplexobj(value):
        raise TypeError(f"{requirement}, got {value!r:.60}")
    assert_shape(number := jnp.asarray(value, float), (), requirement)
    return number


def _kept(keep: Keep, total: Sum, value: Array) -> Sum:
    if keep == "sum":
        total = total.plus(value)
        # An infinite sum is legal, but its rounding error would be a NaN.
        is_finite = jnp.isfinite(total.value)
        return Sum(total.value, jax.tree.map(lambda x: jnp.where(is_finite, x, 0), total.lost))
    if keep == "last":
        # A NaN is never overwritten, so that one in a round that is not recorded is reported.
        return total._replace(value=jnp.where(jnp.isnan(total.value), jnp.nan, value))
    return total._replace(value=(jnp.maximum if keep == "max" else jnp.minimum)(total.value, value))
