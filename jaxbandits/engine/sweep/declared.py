"""One bound for a whole family, in place of each declared number that differs between instances.

An environment declares its own truth by default. A policy that was told that in every run would
know something of each instance, which no learner does.
"""

import math
from collections.abc import Callable, Iterable, Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits import compiler
from jaxbandits.core import Environment, Policy
from jaxbandits.core.problem import Told, declared_numbers, with_numbers
from jaxbandits.engine.play.keys import run_key
from jaxbandits.engine.play.stepping import problem_for
from jaxbandits.engine.tracing import on_device
from jaxbandits.environments.corrupted import Corrupted

Columns = Mapping[str, np.ndarray]  # for each declared number, its value in some instances

_ROUNDING = 1e-5
_UNSTABLE = 0.999  # a family that reaches this rho is taken to come as near to 1 as it can
_FROM_BELOW = "cost_low", "cost_entry_low"
_DIGITS = 4  # of a bound that is estimated, so that last digits, which vary by machine, do not show
_TAIL_SHARE, _SHORTEST_TAIL, _TIES = 2**-8, 8, 4
_OF_SYSTEM = "dynamics=Dynamics(...), or random_system its phi"
_KEYWORDS = {
    "theta_bound": "theta_bound",
    "noise_std": "noise_bound",
    "budget": "budget_bound",
    **dict.fromkeys(("rho", "phi", "omega_bound", "input_bound", "state_bound"), _OF_SYSTEM),
    **dict.fromkeys(("cost_low", "cost_high", "cost_gap"), "cost_bound"),
    "cost_l1": "cost_l1_bound",
}


def declared_by(env: Environment, horizon: int) -> dict[str, jax.Array]:
    numbers = declared_numbers(on_device(env).problem(jnp.asarray(horizon)))
    return {name: jnp.asarray(x, float) for name, x in numbers.items()}


def read_by(policy: Policy, env: Environment, horizon: int) -> list[str]:
    """The declared numbers that reach the policy's state or its noise."""
    shapes = jax.eval_shape(lambda: declared_by(env, horizon))

    def begin(numbers: dict[str, jax.Array]) -> tuple:
        learner, key = on_device(policy), run_key(0, 0)
        problem = with_numbers(problem_for(on_device(env), learner, jnp.asarray(horizon)), numbers)
        return learner.init(problem, key), learner.draw(problem, key)

    graph = compiler.graph_of(jax.make_jaxpr(begin)(shapes), jax.default_backend())
    reached = {name: compiler.varying(graph, [x == name for x in shapes]) for name in shapes}
    return [name for name, found in reached.items() if not found.isdisjoint(graph.results)]


def oriented(name: str, values: np.ndarray | float) -> np.ndarray:
    """With the sign under which a greater value is a weaker promise."""
    return np.negative(values) if name in _FROM_BELOW else np.asarray(values)


def shared_bounds(
    names: Iterable[str], surveyed: Columns, end_of: Callable[[np.ndarray], float], policy: Policy
) -> Told:
    """For those of `names` that differ. `end_of` bounds some sorted values, or is infinite."""
    told, open_ended = [], []
    for name in names:
        values = np.sort(oriented(name, surveyed[name][~np.isnan(surveyed[name])]))
        if len(values) and not _are_equal(values[0], values[-1]):
            end = end_of(values)
            told.append((name, float(oriented(name, end)) + 0.0))
            if end >= (_UNSTABLE if name == "rho" else math.inf):
                open_ended.append(name)
    if open_ended:
        raise ValueError(
            f"policy {type(policy).__name__} reads the declared {', '.join(open_ended)}. No "
            "learner knows each instance's own, and no bound for the whole family was found. "
            f"{cure_for(open_ended)}"
        )
    return tuple(told)


def end_of_sample(values: np.ndarray) -> float:
    """A bound on the law of some sorted draws, if their tail shows an end.

    It does if the greatest value recurs, or if the top draws crowd together. Between the median and
    the greatest of 2^16 Gaussian draws, the top 2^8 take up more than a quarter of the way. Fewer
    draws must crowd more closely.
    """
    top, tail = values[-1], values[-max(int(len(values) * _TAIL_SHARE), _SHORTEST_TAIL) :]
    if top == math.inf or _are_equal(values[-_TIES:][0], top, _ROUNDING / 100):
        return top
    spread = top - tail[0]
    if spread > math.log2(len(values)) / 64 * (top - np.median(values)):
        return math.inf
    return _rounded_up(top, spread)


def end_within_box(values: np.ndarray) -> float:
    """The same, for a number that must have an end, as every number that it is made of has one.

    The norm of a theta that is uniform in a cube shows none: its corners are too rare. So the bound
    is as far above the greatest draw as that is above the median.
    """
    top = values[-1]
    return top if top == math.inf else _rounded_up(top, top - np.median(values))


def _rounded_up(top: float, margin: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(max(abs(top), margin))) + 1 - _DIGITS)
    end = float(f"{math.ceil((top + margin) / unit) * unit:.{_DIGITS + 1}g}")
    return min(end, 0) if top <= 0 else end  # costs that are never negative are not declared so


def has_poles(names: Iterable[str]) -> bool:
    """Whether those numbers may have no end, even where the instances' own entries have one."""
    return any(_KEYWORDS.get(name) == _OF_SYSTEM for name in names)


def covered(name: str, values: np.ndarray, bound: float) -> np.ndarray:
    return oriented(name, values) <= oriented(name, bound) + _ROUNDING * abs(bound)


def cure_for(names: Iterable[str]) -> str:
    keywords = dict.fromkeys(_KEYWORDS.get(name, "bounds=CostBounds(...)") for name in names)
    return (
        f"To declare one bound for all, give the environment {' and '.join(keywords)}. "
        "An environment of your own declares it in `problem`"
    )


def declaring(env: Environment, told: Told, horizon: int) -> Environment:
    """A built-in environment that declares those bounds itself. Any other stays as it is."""
    if not told or not type(env).__module__.startswith("jaxbandits."):
        return env
    numbers = dict(told)
    if isinstance(env, Corrupted):
        budget = numbers.pop("budget", env.budget_bound)
        return env.replace(
            env=declaring(env.env, (*numbers.items(),), horizon), budget_bound=budget
        )
    fields: dict[str, object] = {
        _KEYWORDS[name]: numbers.pop(name) for name in numbers.keys() & {"theta_bound", "noise_std"}
    }
    if numbers:
        problem = with_numbers(on_device(env).problem(jnp.asarray(horizon)), numbers)
        if problem.dynamics:
            fields |= {"dynamics": problem.dynamics, "state_bound": None}
        else:
            fields |= {"bounds": problem.costs, "cost_bound": None, "cost_l1_bound": None}
    return env.replace(**fields)


def _are_equal(low: float, high: float, tolerance: float = _ROUNDING) -> bool:
    return math.isclose(low, high, rel_tol=tolerance)
