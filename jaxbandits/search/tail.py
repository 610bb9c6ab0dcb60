"""`tail`: the chance of an event that is too rare for plain runs to show."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from jaxbandits.core import Environment, Policy
from jaxbandits.core.checks import as_integer, as_number, check_level, is_list
from jaxbandits.engine.dispatch import Dispatcher, progress_bar
from jaxbandits.engine.mistakes import explaining_mistakes
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import listed_rounds, plan_for, recorded_rounds
from jaxbandits.engine.play.diagnostics import trace_for
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.rare.playing import TiltedRuns
from jaxbandits.engine.rare.stages import FEWEST_RUNS, TiltSearch, default_runs
from jaxbandits.engine.simulate import carry_out
from jaxbandits.engine.sweep.grid import Grid
from jaxbandits.results.replay import RecordedRuns, Replay
from jaxbandits.theory.bound import Bound, Values, evaluate
from jaxbandits.theory.case import Case, is_family
from jaxbandits.theory.conjectures import as_bound
from jaxbandits.theory.ranges import is_censored
from jaxbandits.verdicts.rare import Event, RareRuns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIRST_RUNS = 16  # plain ones, which give the case its constants and show any mistake early
_MOST_ROUNDS = 4096  # at which a bound is looked at, so that memory does not grow with the horizon


@dataclass(frozen=True, eq=False, repr=False)
class Tail:
    """What `tail` found, on runs that were played after its tilts were chosen.

    Attributes:
        probability: An unbiased estimate of the chance, or NaN if it cannot be believed.
        sem: Its standard error, or NaN with it. It includes what rounding may have changed, and the
            chance of any way to the event that was found but not estimated.
        low: A lower confidence limit, which is valid however poor the tilts are.
        effective_runs: How many runs of equal weight those in which it happened are worth.
        runs: How many the estimate rests on.
        note: Why there is no estimate, why the runs were plain, and what it could not see.
    """

    probability: float
    sem: float
    low: float
    effective_runs: float
    runs: int
    note: str
    _found: RareRuns
    _source: RecordedRuns
    _variable: str
    _bound: Bound | None

    def replay(
        self, *, until: int | None = None, probes: Mapping[str, Probe] | None = None
    ) -> Replay:
        """A typical run among those in which it happens. The arguments are as in `Result.replay`.

        Where noise can be tilted, its `data` also has each round's "noise", and the "tilt": the
        mean with which that was drawn.
        """
        if (typical := self._found.typical) is None:
            raise ValueError(f"there is no run to replay: {self._found.refusal}")
        return self._source.replay(typical, until, None, probes)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the chance against the threshold, on a logarithmic axis, as far as it is resolved.

        The band is two standard errors each way. For a bound, the threshold is a multiple of it.
        """
        from jaxbandits.search.plot import plot_tail

        return plot_tail(self._found, self._variable, self._bound, self.low, ax)

    def __repr__(self) -> str:
        event = "breaks the bound" if self._bound else f"ends above {self._found.target:,.6g}"
        chance = f"at least {self.low:.3g}"
        if not math.isnan(self.probability):
            chance = (
                f"{self.probability:.3g} ± {self.sem:.2g}, and {chance}, by "
                f"{self.effective_runs:,.0f} effective runs of {self.runs:,}"
            )
        return f"The chance that {self._variable} {event} is {chance}. {self.note}".rstrip()


def tail(
    env: Environment | Callable[..., Environment],
    policy: Policy,
    *,
    horizon: int,
    above: float | Callable[..., Values] | Bound,
    variable: str = "regret",
    seed: int = 0,
    budget: int | None = None,
    level: float = 0.01,
    rounds: Iterable[int] | None = None,
    dtype: str = "float64",
    probes: Mapping[str, Probe] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    jump: bool = True,
    backend: Literal["auto", "llvm", "cuda", "xla"] = "auto",
) -> Tail:
    """Estimate the chance of a rare run, down to one in a trillion and beyond.

    It plays runs whose noise leans as if theta were a little different, and weighs each by its
    likelihood ratio. That needs a `StochasticLinear` with Gaussian, bounded or Bernoulli noise, or
    a `Logistic`, and either may be `Corrupted`. Elsewhere the runs are plain, and the answer says
    so. The policy may be any.

    `dtype`, `probes`, `executor`, `progress`, `jump` and `backend` are as in `simulate`.

    Args:
        env: One environment, or a function from a key to one.
        policy: One policy.
        horizon: The number of rounds.
        above: A number, for the chance that the variable ends above it. Or a bound, as in
            `check_bound`, for the chance that a run ever breaks it.
        variable: The regret, a diagnostic, a metric or a probe.
        seed: The same seed and budget repeat an answer.
        budget: The rounds of all its runs together. Adapting plays up to a third of them twice.
            The default takes some seconds, and pays for at least 16,384 runs.
        level: The most that `low` risks being above the true chance.
        rounds: The only rounds at which a bound is looked at. By default it is every round, or
            4,096 of them if the horizon is longer.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> rare = jb.tail(env, jb.ExploreThenCommit(72), horizon=200, above=100)
        >>> f"{rare.probability:.0e}"  # that it commits to the wrong arm
        '1e-09'
    """
    if isinstance(env, Grid | Mapping) or isinstance(policy, Grid | Mapping):
        raise TypeError("tail takes one environment and one policy: call it for each of a sweep")
    if is_list(horizon) or is_list(above):
        raise TypeError("tail takes one horizon and one value of above: call it for each")
    horizon = as_integer("horizon", horizon, 1, MAX_HORIZON)
    check_level(level, is_coverage=False)
    if budget is not None:
        ends = FEWEST_RUNS * horizon, FIRST_PRIVATE_RUN * horizon
        budget = as_integer("budget, in rounds,", budget, *ends) // horizon
    is_bound = callable(above) or isinstance(above, Bound)
    if not is_bound and not math.isfinite(as_number("above", above)):
        raise ValueError(f"above must be a finite number or a bound, got {above}")
    watched = _rounds_for(horizon, rounds, above if is_bound else None)
    options = Options.of(dtype, backend, jump, probes, executor, progress)
    settings = {"horizon": horizon, "runs": _FIRST_RUNS, "seed": seed, "record": 1}
    plan = plan_for(env, policy, options, trace=trace_for(variable), **settings)  # type: ignore[arg-type]
    if variable not in (names := [name for name, x in plan.outputs.items() if not x.shape]):
        raise ValueError(
            f"variable must be one of {names}, or a diagnostic of one number a round; "
            f"got {variable!r:.60}"
        )
    first = carry_out(plan)
    [case], [cell] = first.cases, plan.cells
    if is_censored(case, variable) and watched[-1] < horizon:
        raise ValueError(f"rounds must include the horizon, since {variable!r} may rise until then")
    event, bound = _event(above, variable, watched, case)

    with (
        options.context.entered(),
        progress_bar(0, 0, progress) as bar,
        Dispatcher(options, bar.update) as dispatcher,
    ):
        with explaining_mistakes():
            runs = TiltedRuns(cell, case, event, plan.seed, options, dispatcher)
        budget = budget or default_runs(horizon, runs.program.footprint)
        bar.total = budget * horizon
        found = TiltSearch(runs, budget).carry_out()
        bar.total = bar.n

    notes = [f"There is no estimate: {found.refusal}."] if found.refusal else []
    if found.undecided and not found.refusal:
        notes.append(
            f"With a chance of {found.undecided:.2g} the horizon cuts a run short, in which it may "
            "yet happen. The standard error includes that."
        )
    if found.why_plain:
        notes.append(f"The runs were plain, since {found.why_plain}.")
    if found.blind_spot and not found.refusal:
        notes.append(
            f"The draws of {' and '.join(found.other_luck)} were not tilted: a way that needs them "
            f"to be rarer than {found.blind_spot:.0e} may have been missed."
        )
    if not found.is_swept and not found.refusal:
        notes.append(
            "The budget was too small to try a burst of noise in every round: a way that nothing "
            "leads up to may have been missed."
        )
    if rounds is None and 1 < len(runs.event.rounds) < horizon:
        notes.append(f"The bound was looked at in {len(watched):,} of {horizon:,} rounds.")
    chance, sem = (math.nan, math.nan) if found.refusal else (found.chance, found.sem)
    figures = chance, sem, found.low(level), found.effective_runs, found.event.runs
    return Tail(*figures, " ".join(notes), found, first._runs_of(case), variable, bound)


def _rounds_for(horizon: int, rounds: Iterable[int] | None, bound: object) -> np.ndarray:
    speaks_of_all = bound is not None and getattr(bound, "every_round", True)
    if rounds is not None:
        if not speaks_of_all:
            raise ValueError("rounds says where a bound is to hold, but above is of the horizon")
        return listed_rounds(rounds, horizon)
    if not speaks_of_all:
        return np.array([horizon])
    early = np.geomspace(1, horizon, _MOST_ROUNDS // 2).round().astype(int)
    even = recorded_rounds(_MOST_ROUNDS // (1 if horizon <= _MOST_ROUNDS else 2), [horizon])
    return np.union1d(early, even)


def _event(
    above: float | Callable[..., Values] | Bound, variable: str, rounds: np.ndarray, case: Case
) -> tuple[Event, Bound | None]:
    if not callable(above) and not isinstance(above, Bound):
        number = float(above)
        return Event(variable, rounds, lambda _: np.array([[number]]), threshold=number), None
    holds = None if isinstance(above, Bound) else "always"
    bound_on = functools.partial(as_bound, above, holds=holds, delta=None, side="upper")  # type: ignore[arg-type]

    def limit_on(case: Case) -> np.ndarray:
        limit = evaluate(bound_on(case).formula, rounds).T
        if np.isnan(limit).any():
            raise ValueError(f"above has no value at round {rounds[np.isnan(limit).any(0)][0]:,}")
        return limit

    bound, limit = bound_on(case), limit_on(case)
    if bound is above and len(limit) > 1:
        raise ValueError(
            f"the Bound {bound.name!r} has a value for each of some runs, and none for others: "
            "give above a function, whose parameters are filled in for each instance"
        )
    return Event(
        variable, rounds, limit_on if is_family(case) else lambda _: limit, bound.side
    ), bound
