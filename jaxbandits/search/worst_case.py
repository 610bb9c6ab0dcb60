"""`worst_case`: check the request, search, and confirm what was found on new runs."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Literal

import numpy as np

from jaxbandits.core import Environment, Identifying, Policy
from jaxbandits.core.checks import as_integer, probability
from jaxbandits.engine.dispatch import progress_bar
from jaxbandits.engine.mistakes import explaining_mistakes
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import check_result_size, listed_rounds, plan_for, recorded_rounds
from jaxbandits.engine.play.diagnostics import trace_for
from jaxbandits.engine.play.keys import MAX_INDEX
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.simulate import carry_out
from jaxbandits.engine.sweep.grid import Range
from jaxbandits.results.result import Result
from jaxbandits.search.confirm import confirmed
from jaxbandits.search.found import WorstCase
from jaxbandits.search.instances import Instances
from jaxbandits.search.objective import Objective
from jaxbandits.search.population import Population
from jaxbandits.search.space import Space
from jaxbandits.search.stages import effort_for, search
from jaxbandits.search.trials import BROKEN, Trials
from jaxbandits.theory.bound import Bound, Holds, Side, Values, check_side
from jaxbandits.theory.case import as_record
from jaxbandits.theory.conjectures import Delta, Within
from jaxbandits.theory.ranges import CENSORED
from jaxbandits.verdicts.samples import Significance
from jaxbandits.verdicts.scales import Tails, Variable

_RUNS_KEPT, _RUNS_AFTER_CTRL_C = 256, 64
_RECORDED, _WATCHED = 200, 100


def worst_case(
    family: Callable[..., Environment],
    policy: Policy,
    *,
    over: Mapping[str, Range],
    horizon: int,
    bound: Callable[..., Values] | Bound | Literal["theorem"] | None = None,
    holds: Holds = "expectation",
    delta: Delta = None,
    variable: str = "regret",
    seed: int = 0,
    budget: int | None = None,
    max_runs: int | None = None,
    side: Side = "upper",
    rounds: Iterable[int] | None = None,
    level: float = 0.01,
    margin: float = 0.1,
    preconditions: bool = True,
    dtype: str = "float64",
    probes: Mapping[str, Probe] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    jump: bool = True,
    backend: Literal["auto", "llvm", "cuda", "xla"] = "auto",
    within: Within | None = None,
    tails: Tails = "any",
) -> WorstCase:
    """Search a family for the instance with the most regret, or that comes nearest to a bound.

    The answer is rounded as far as its value allows, and then played on runs that the search never
    saw. Only those are reported, so a "violated" is wrong no more often than `level`. A search can
    miss: "consistent" speaks of the instance found, and not of the family.

    `holds`, `delta`, `variable`, `side`, `level`, `margin`, `within` and `tails` are as in
    `check_bound`, and `dtype`, `probes`, `executor`, `progress`, `jump` and `backend` as in
    `simulate`. Ctrl-C ends the search, and returns the best so far, tested on a few runs.

    Args:
        family: A function from the names in `over` to an environment, in `jax.numpy`. If it has a
            parameter named `horizon`, it receives that too. If it has one named `key`, each run
            draws an instance of its own, and the search is for the worst distribution.
        policy: One policy.
        over: A `Range` for each parameter, with up to 10,000 numbers in all.
        horizon: The number of rounds.
        bound: As in `check_bound`, and a function may also name the searched parameters. "theorem"
            is the policy's own. With None, the mean of `variable` at the horizon is maximised.
        seed: The same seed and budget repeat a search.
        budget: The most rounds that the search plays, summed over runs. The default takes some
            seconds: it is 10**9 for the smallest problems, and less as a run's state grows.
        max_runs: The most runs on which the answer is tested. A verdict stops once it is settled,
            and may by default take as many as the search. With no bound, up to 16,384 are played.
        rounds: The only rounds at which the bound is to hold; by default all. If it is not
            given and the horizon is over 100, candidates are scored at up to 96 rounds, and the
            answer is tested at those and at 200 evenly spaced ones.
        preconditions: If false, a candidate is not skipped for failing the bound's preconditions.

    Examples:
        >>> import jaxbandits as jb
        >>> def table(costs):
        ...     return jb.Adversarial(jb.Simplex(2), costs)
        >>> over = {"costs": jb.Range(0, 1, shape=(16, 2))}
        >>> found = jb.worst_case(table, jb.FTL(), over=over, horizon=16, bound=lambda t: t**0.5,
        ...                       budget=10**6)
        >>> found.verdict.status
        'violated'
    """
    import pandas as pd

    space, horizon = Space(over), as_integer("horizon", horizon, 1, MAX_HORIZON)
    seed = as_integer("seed", seed, 0, MAX_INDEX)
    options = Options.of(dtype, backend, jump, probes, executor, progress)
    check_side(side)
    significance, measured = Significance.checked(level, margin), Variable(variable, within, tails)
    for condition in probability(delta=None if callable(delta) else delta):
        condition.enforce()
    objective = Objective(bound, holds, delta, side, variable, preconditions)
    watched, recorded = _rounds_for(horizon, rounds, has_bound=bound is not None)
    if isinstance(policy, Identifying) and variable in CENSORED and horizon in watched:
        watched = watched[-1:]  # as the verdict will be
    trace = trace_for(variable)
    with options.context.entered(), explaining_mistakes():
        instances = Instances(family, space, horizon, seed, options)
        population = Population(instances, policy, horizon, watched, seed, trace, options)
    code = population.program.code
    if variable not in (names := [name for name, x in code.outputs.items() if not x.shape]):
        raise ValueError(
            f"variable must be one of {names}, or a diagnostic of one number a round; "
            f"got {variable!r:.60}"
        )
    effort = effort_for(population, space, budget, max_runs, bound is not None)
    kept = effort.max_runs if bound is None else min(_RUNS_KEPT, effort.max_runs)
    check_result_size(8 * kept * len(recorded) * len(code.outputs))

    is_interrupted = False
    with progress_bar(effort.runs * horizon, 0, progress) as bar:
        trials = Trials(instances, population, objective, as_record(policy), bar.update)
        try:
            with options.context.entered(), population.dispatcher:
                search(trials, policy, effort.runs, effort.candidates, seed)
        except KeyboardInterrupt:
            if trials.leader is None:
                raise
            is_interrupted = True
        bar.total = bar.n  # runs that would all agree are not played

    def simulated(point: np.ndarray, runs: int) -> Result:
        env = instances.at(point)
        plan = plan_for(
            env,
            policy,
            options,
            horizon=horizon,
            runs=runs,
            seed=seed,
            record=recorded,
            trace=trace,
            told=instances.told,
        )
        return carry_out(plan)

    point = _answer(trials, simulated)
    parameters, few, verdict = space.parameters(point), min(_RUNS_AFTER_CTRL_C, kept), None
    try:
        result = simulated(point, few if is_interrupted else kept)
    except KeyboardInterrupt:
        if is_interrupted:
            raise
        is_interrupted, result = True, simulated(point, few)
    result.settings["searched"] = parameters  # so that a conjecture may name them there too
    if bound is not None:
        test = objective, measured, significance, None if rounds is None else watched, trials.breaks
        most = few if is_interrupted else effort.max_runs
        verdict, is_cut = confirmed(result, *test, most, executor=executor, progress=progress)
        is_interrupted |= is_cut
    history = pd.DataFrame(trials.history)
    if verdict and verdict.bound and verdict.bound.side == "lower":
        value = history["value"]  # as a tightness, which falls towards 1
        history["value"] = (1 / value.where(value > 0)).where(value < 1, 2 - value)
    history.attrs["candidates"] = trials.candidates
    skipped = dict(trials.skipped.most_common())
    env = instances.at(point)
    found = parameters, env, result, verdict, history, skipped, variable, is_interrupted
    return WorstCase(*found, within, tails)


def _rounds_for(
    horizon: int, rounds: Iterable[int] | None, has_bound: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rounds at which candidates are scored, and those that the answer's result records."""
    if rounds is not None and not has_bound:
        raise ValueError("rounds says where a bound is to hold, and none was given")
    if rounds is not None:
        watched = listed_rounds(rounds, horizon)
    elif has_bound and horizon > _WATCHED:
        early = np.geomspace(1, horizon, _WATCHED // 2 - 2).round().astype(int)
        watched = np.union1d(early, recorded_rounds(_WATCHED // 2 - 2, [horizon]))
    else:
        watched = np.arange(1 if has_bound else horizon, horizon + 1)
    return watched, np.union1d(watched, recorded_rounds(_RECORDED, [horizon]))


def _answer(trials: Trials, simulated: Callable[[np.ndarray, int], Result]) -> np.ndarray:
    """The leader. A NaN is never passed over in silence, as it may be a mistake in the policy."""
    if trials.first_broken is not None:
        example = trials.space.parameters(trials.first_broken)
        if trials.leader is None:
            simulated(
                trials.first_broken, _RUNS_AFTER_CTRL_C
            )  # which names the round and the cause
        warnings.warn(
            f"{trials.skipped[BROKEN]:,} candidates were skipped because {BROKEN}. To see why, "
            f"simulate the first, {example!s:.400}",
            UserWarning,
            stacklevel=3,
        )
    if trials.leader is None:
        reasons = "; ".join(f"{count:,} as {x}" for x, count in trials.skipped.most_common(3))
        raise ValueError(f"every candidate was skipped: {reasons}")
    return trials.leader
