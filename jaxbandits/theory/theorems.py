"""Declaring theorems, and finding those that speak of a case."""

import inspect
from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import TypeVar

from jaxbandits.core import Environment, Policy
from jaxbandits.theory.bound import Bound, validated
from jaxbandits.theory.case import Case, NotRecorded, is_family, stored_name
from jaxbandits.theory.lower_bounds import lower_bound

Theorem = Callable[[Case], Bound | None]
T = TypeVar("T", bound=Theorem)

# By policy, environment and variable. The keys are names, since a saved result holds no classes.
_DECLARED: dict[tuple[str, str, str], dict[Hashable, Theorem]] = {}


def theorem(
    policy: type[Policy], environment: type[Environment], *, variable: str = "regret"
) -> Callable[[T], T]:
    """Declare a function as a theorem about a policy in an environment.

    The function takes a `Case`, and returns a `Bound`, or None if it does not speak of that case.
    `Result.check` tests every theorem on the pair. `summary` and `plot` show the first declared
    whose preconditions hold. Declaring a function of the same name, from the same module, on the
    same pair and variable replaces the earlier one in its place. A lambda is never replaced.

    A result records a class by its module and name, and never holds a theorem. So a class that is
    defined again, as in a notebook, keeps its theorems, and a result loaded in a new process has
    those that are declared there, on classes of the same module and name.

    Args:
        policy: The policy's class. Its subclasses do not get the theorem.
        environment: The environment's class, likewise. For a family, the class that it returns.
        variable: What the theorem bounds. A result that did not keep it is not tested.

    Examples:
        >>> import jaxbandits as jb
        >>> class Stubborn(jb.Constant):
        ...     pass
        >>> @jb.theorem(Stubborn, jb.StochasticLinear)
        ... def half_the_gap(case):
        ...     slope = case.truth["max_gap"] / 2
        ...     return jb.Bound("Half", "a guess", "gap t / 2", "always", lambda t: slope * t)
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> jb.simulate(env, Stubborn([0, 1]), horizon=10, runs=2).check()
        Half, Stubborn: violated, tightness 2. Run 0 has 1 at round 1, against 0.5.
    """
    if not isinstance(variable, str):
        raise TypeError(f"variable must be a name, such as 'regret', got {variable!r:.60}")
    key = _class_name(policy, Policy), _class_name(environment, Environment), variable

    def declare(function: T) -> T:
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise TypeError(
                f"a theorem must be a function of one argument, a Case, got {function!r:.60}"
            ) from None
        name = getattr(function, "__name__", "<lambda>")
        identity = id(function) if name == "<lambda>" else (function.__module__, name)
        _DECLARED.setdefault(key, {})[identity] = function
        return function

    return declare


def declared_bounds(case: Case, variable: str) -> list[Bound]:
    """What the theorems on this case's pair say of `variable`, in the order of declaration."""
    key, bounds = (case.policy["type"], case.environment["type"], variable), []
    for function in _DECLARED.get(key, {}).values():
        try:
            bound = function(case)
        except NotRecorded:
            continue
        except Exception as error:
            error.add_note(f"It was raised by the theorem {stored_name(function)}, on {case.name}.")
            raise
        if isinstance(bound, Bound):
            bounds.append(validated(bound))
        elif bound is not None:
            raise TypeError(
                f"the theorem {stored_name(function)} must return a Bound or None, "
                f"but for {case.name} it returned {bound!r:.60}"
            )
    return bounds


def bound_for(case: Case, variable: str) -> Bound | None:
    """The first declared bound whose preconditions hold, or failing that the first of all."""
    return min(declared_bounds(case, variable), key=lambda bound: bool(bound.unmet), default=None)


def bounds_for(case: Case, variable: str) -> list[Bound]:
    """Every declared bound, and then any lower bound that holds for all policies."""
    return [x for x in (*declared_bounds(case, variable), lower_bound(case, variable)) if x]


def same_bound(variable: str, bound: Bound, case: Case) -> Bound | None:
    """What the theorem behind one of `bounds_for` says of a case, such as more of a family."""
    if not is_family(case):
        return bound
    stated = attrgetter("name", "source", "statement", "holds", "side")
    return next((x for x in bounds_for(case, variable) if stated(x) == stated(bound)), None)


def _class_name(given: object, base: type) -> str:
    role = base.__name__.lower()
    if not (isinstance(given, type) and issubclass(given, base)):
        raise TypeError(
            f"{role} must be a subclass of {base.__name__}, and not an instance or a function that "
            f"makes one, as in @theorem(LinUCB, StochasticLinear); got {given!r:.60}"
        )
    if inspect.isabstract(given):
        raise TypeError(
            f"{role} {given.__name__} is abstract, and subclasses inherit no theorem: "
            "name the exact class that is simulated"
        )
    return stored_name(given)
