"""`tune`: race each policy's candidates, on runs that no comparison of the winners will meet."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Literal

import numpy as np

from jaxbandits.core import Policy
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import Plan, plan_for
from jaxbandits.engine.play.diagnostics import DIAGNOSTICS
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.simulate import Environments, carry_out
from jaxbandits.engine.sweep.grid import Grid
from jaxbandits.results.result import Result
from jaxbandits.results.tuned import Tuned
from jaxbandits.search.candidates import Candidate, Candidates
from jaxbandits.search.race import Heat, race
from jaxbandits.search.trials import MOST_RUNS
from jaxbandits.theory.case import Record
from jaxbandits.verdicts.limits import is_clearly_behind

# After each of these shares of its runs, at most that share of the candidates goes on.
_SCHEDULE = (1 / 16, 1), (1 / 8, 3 / 4), (1 / 4, 1 / 2), (1 / 2, 1 / 4), (1, 0)
_FEWEST_RUNS = 8
_AXIS = "candidate of tune"
Scorer = Callable[[list[Candidate], range], np.ndarray]  # a value for each candidate and run


def tune(
    env: Environments | Mapping[str, Environments],
    policies: Mapping[str, Policy | Grid],
    *,
    horizon: int,
    runs: int = 256,
    seed: int = 0,
    variable: str = "regret",
    dtype: str = "float64",
    probes: Mapping[str, Probe] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    jump: bool = True,
    backend: Literal["auto", "llvm", "xla"] = "auto",
) -> Tuned:
    """For each name, the policy of its grid with the lowest mean of `variable` at the horizon.

    The candidates race on shared noise, and losers are dropped early. Whatever the seeds, no call
    of `simulate` plays these runs, so a winner's luck does not flatter its later score. It warns
    if a winner lies at the edge of its grid. The arguments not listed are those of `simulate`.

    Args:
        env: As for `simulate`. With several environments, the mean over them decides.
        policies: By name, a `grid`, or a policy that needs no tuning. An axis may be a `Range`.
        runs: The most that a candidate gets.

    Returns:
        A dict of one policy for each name. Its `table()` has a row for each candidate: the "runs"
            that it got, its "mean" and "sem" on those, and whether it was "chosen".

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> commit = jb.grid(lambda m: jb.ExploreThenCommit(m), m=[1, 20, 400])
        >>> best = jb.tune(env, {"commit": commit}, horizon=1000)
        >>> best.table()["chosen"].tolist()
        [False, True, False]
    """
    is_by_name = isinstance(policies, Mapping) and all(isinstance(x, str) for x in policies)
    if not is_by_name or not policies:
        raise TypeError(
            f"policies must be a dict of grids or policies by name, got {policies!r:.60}"
        )
    horizon = as_integer("horizon", horizon, 1, MAX_HORIZON)
    runs = as_integer("runs", runs, 2, MOST_RUNS // 2)
    trace = [variable] if variable in DIAGNOSTICS else []
    options = Options.of(dtype, backend, jump, probes, executor, progress)

    def planned(entrants: list[Candidate], numbers: range) -> Plan:
        cells: list = [({_AXIS: i}, x.policy) for i, x in enumerate(entrants)]
        heat = Grid({_AXIS: [*range(len(cells))]}, cells, None, [x.labels for x in entrants])
        plan = plan_for(
            env,
            heat,
            options,
            horizon=horizon,
            runs=len(numbers),
            seed=seed,
            record=1,
            trace=trace,
            first_run=numbers.start,
        )
        if any(variable not in group.program.code.outputs for group in plan.groups):
            raise ValueError(
                f"variable must be one of {[*plan.outputs]} that all report, got {variable!r}"
            )
        return plan

    def values_of(place: int, entrants: list[Candidate], numbers: range) -> np.ndarray:
        name = f"policy-{place}-run-{numbers.start - FIRST_PRIVATE_RUN}"
        folder = None if checkpoint is None else Path(checkpoint, name)
        return _by_run(carry_out(planned(entrants, numbers), folder), variable, len(entrants))

    sources = {name: Candidates(name, given) for name, given in policies.items()}
    firsts = {name: source.coarse() for name, source in sources.items()}
    for candidates in firsts.values():  # so that a mistake in the last is found before any play
        planned(candidates, range(FIRST_PRIVATE_RUN, FIRST_PRIVATE_RUN + 1))
    winners, tried = {}, []
    for place, (name, source) in enumerate(sources.items()):
        winner, rows = _tuned(name, source, firsts[name], runs, functools.partial(values_of, place))
        winners[name] = winner.policy
        tried += rows
    return Tuned(winners, {"horizon": horizon, "variable": variable, "tried": tried})


def _tuned(
    name: str, source: Candidates, candidates: list[Candidate], runs: int, values_of: Scorer
) -> tuple[Candidate, list[Record]]:
    """With Ranges, half of the runs go to a coarse race and half to a finer one."""
    coarse_runs = runs // 2 if source.ranges else runs
    best, values = _raced(
        candidates, range(FIRST_PRIVATE_RUN, FIRST_PRIVATE_RUN + coarse_runs), values_of
    )
    if source.ranges:
        finer = source.around(candidates[best])
        numbers = range(FIRST_PRIVATE_RUN + coarse_runs, FIRST_PRIVATE_RUN + runs)
        place, (again, *more) = _raced(finer, numbers, values_of)
        values[best] = np.append(values[best], again)
        best = len(candidates) + place - 1 if place else best
        candidates, values = candidates + finer[1:], values + more
    is_tied = sum(np.array_equal(x, values[best]) for x in values) > 1
    if not is_tied and (edges := source.edges(candidates[best], candidates)):
        advice = "A better value may lie beyond it"
        warnings.warn(
            f"{name} won at the edge of its grid: {', '.join(edges)}. {advice}", stacklevel=3
        )
    rows: list[Record] = [
        {"policy": name, "labels": candidate.labels, "chosen": i == best} | _summary(x)
        for i, (candidate, x) in enumerate(zip(candidates, values, strict=True))
    ]
    if source.ranges:
        rows.sort(key=lambda row: [*row["labels"].values()])
    return candidates[best], rows


def _summary(values: np.ndarray) -> Record:
    runs = len(values)
    has_spread = runs > 1 and np.isfinite(values).all()
    sem = float(values.std(ddof=1) / runs**0.5) if has_spread else None
    return {"runs": runs, "mean": float(values.mean()) if runs else None, "sem": sem}


def _raced(
    candidates: list[Candidate], numbers: range, values_of: Scorer
) -> tuple[int, list[np.ndarray]]:
    """The winner's place, and each candidate's values on the runs that it got."""
    values = [np.zeros(0) for _ in candidates]
    if len(candidates) == 1:
        return 0, values

    def score(rows: np.ndarray, runs: int) -> np.ndarray:
        new = values_of([candidates[row] for row in rows], numbers[len(values[rows[0]]) :][:runs])
        for row, more in zip(rows, new, strict=True):
            values[row] = np.append(values[row], more)
        return -new.mean(axis=1)

    def is_beaten(row: int, leader: int) -> bool:
        worst = max(x.max() for x in values if len(x) == len(values[leader]))  # of this heat
        return is_clearly_behind(values[row], values[leader], worst)

    *_, (best, _) = race(score, len(candidates), _heats(len(candidates), len(numbers)), is_beaten)
    return best, values


def _heats(entrants: int, runs: int) -> list[Heat]:
    heats, done = [], 0
    for share, surviving in _SCHEDULE:
        if (total := int(share * runs)) >= min(_FEWEST_RUNS, runs):
            heats.append(Heat(total - done, max(int(surviving * entrants), 2)))
            done = total
    return heats


def _by_run(result: Result, variable: str, entrants: int) -> np.ndarray:
    """Each candidate's value in each run, averaged over the environments."""
    from jaxbandits.results.curves import Curves

    totals = np.zeros((entrants, result.data.sizes["run"]))
    for case in result.cases:
        totals[case.labels[_AXIS]] += Curves.of(result.data, variable, case).kept.values[:, -1]
    return totals * entrants / len(result.cases)
