"""`tune`: race each policy's candidates, on runs that no comparison of the winners will meet."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Literal

import numpy as np

from jaxbandits.core import Policy
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.execute.work import Work
from jaxbandits.engine.play.diagnostics import DIAGNOSTICS
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.simulate import Environments, played, prepare
from jaxbandits.engine.sweep.grid import Grid
from jaxbandits.results.result import Result
from jaxbandits.results.tuned import Tuned
from jaxbandits.search.candidates import Candidate, Candidates
from jaxbandits.search.race import Heat, race
from jaxbandits.search.trials import MOST_RUNS
from jaxbandits.theory.case import Record

# After each of these shares of its runs, at most that share of the candidates goes on.
_SCHEDULE = (1 / 16, 1), (1 / 8, 3 / 4), (1 / 4, 1 / 2), (1 / 2, 1 / 4), (1, 0)
_FEWEST_RUNS, _CLEARLY = 8, 3  # a clear loser is that many standard errors behind
_AXIS = "candidate of tune"
Play = Callable[[list[Policy], range], np.ndarray]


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
    if (
        not isinstance(policies, Mapping)
        or not policies
        or not all(isinstance(x, str) for x in policies)
    ):
        raise TypeError(
            f"policies must be a dict of grids or policies by name, got {policies!r:.60}"
        )
    horizon = as_integer("horizon", horizon, 1, MAX_HORIZON)
    runs = as_integer("runs", runs, 2, MOST_RUNS // 2)
    trace = [variable] if variable in DIAGNOSTICS else []

    def prepared(entrants: list[Policy], numbers: range) -> Work:
        cells = Grid(
            {_AXIS: [*range(len(entrants))]}, [({_AXIS: i}, x) for i, x in enumerate(entrants)]
        )
        options = trace, dtype, "runs", jump, backend, executor, probes
        work = prepare(env, cells, horizon, len(numbers), seed, 1, *options, numbers.start)
        if any(variable not in batch.program.code.outputs for batch in work.batches):
            raise ValueError(
                f"variable must be one of {[*work.outputs]} that all report, got {variable!r}"
            )
        return work

    def player(place: int) -> Play:
        def play(entrants: list[Policy], numbers: range) -> np.ndarray:
            name = f"policy-{place}-run-{numbers.start - FIRST_PRIVATE_RUN}"
            folder = None if checkpoint is None else Path(checkpoint, name)
            result = played(prepared(entrants, numbers), folder, executor, progress)
            return _by_run(result, variable, len(entrants))

        return play

    sources = {name: Candidates(name, given) for name, given in policies.items()}
    firsts = {name: source.coarse() for name, source in sources.items()}
    winners, tried = {}, []
    with _each_warning_once():
        for candidates in firsts.values():  # so that a mistake in the last is found before any play
            prepared(
                [x.policy for x in candidates], range(FIRST_PRIVATE_RUN, FIRST_PRIVATE_RUN + 1)
            )
        for place, (name, source) in enumerate(sources.items()):
            winner, rows = _tuned(name, source, firsts[name], runs, player(place))
            winners[name] = winner.policy
            tried += rows
    return Tuned(winners, {"horizon": horizon, "variable": variable, "tried": tried})


def _tuned(
    name: str, source: Candidates, candidates: list[Candidate], runs: int, play: Play
) -> tuple[Candidate, list[Record]]:
    """With Ranges, half of the runs go to a coarse race and half to a finer one."""
    coarse_runs = runs // 2 if source.ranges else runs
    best, values = _raced(
        candidates, range(FIRST_PRIVATE_RUN, FIRST_PRIVATE_RUN + coarse_runs), play
    )
    if source.ranges:
        finer = source.around(candidates[best])
        numbers = range(FIRST_PRIVATE_RUN + coarse_runs, FIRST_PRIVATE_RUN + runs)
        place, (again, *more) = _raced(finer, numbers, play)
        values[best] = np.append(values[best], again)
        best = len(candidates) + place - 1 if place else best
        candidates, values = candidates + finer[1:], values + more
    is_tied = sum(np.array_equal(x, values[best]) for x in values) > 1
    if not is_tied and (edges := source.edges(candidates[best], candidates)):
        advice = "A better value may lie beyond it"
        warnings.warn(
            f"{name} won at the edge of its grid: {', '.join(edges)}. {advice}", stacklevel=3
        )
    rows = [
        {"policy": name, "labels": candidate.labels, "runs": len(x), "chosen": i == best}
        | {"mean": float(x.mean()) if len(x) else None}
        | {
            "sem": float(x.std(ddof=1) / len(x) ** 0.5)
            if len(x) > 1 and np.isfinite(x).all()
            else None
        }
        for i, (candidate, x) in enumerate(zip(candidates, values, strict=True))
    ]
    return candidates[best], sorted(
        rows, key=lambda row: [*row["labels"].values()]
    ) if source.ranges else rows


def _raced(candidates: list[Candidate], numbers: range, play: Play) -> tuple[int, list[np.ndarray]]:
    """The winner's place, and each candidate's values on the runs that it got."""
    values = [np.zeros(0) for _ in candidates]
    if len(candidates) == 1:
        return 0, values

    def score(rows: np.ndarray, runs: int) -> np.ndarray:
        new = play([candidates[row].policy for row in rows], numbers[len(values[rows[0]]) :][:runs])
        for row, more in zip(rows, new, strict=True):
            values[row] = np.append(values[row], more)
        return -new.mean(axis=1)

    def is_beaten(row: int, leader: int) -> bool:
        # A leader that explores too little looks perfect until a run goes badly. So it is charged
        # one more run, as bad as the worst that any candidate of this heat has had.
        worst = max(x.max() for x in values if len(x) == len(values[leader]))
        with np.errstate(invalid="ignore"):
            behind = np.append(values[row] - values[leader], values[row].mean() - worst)
            return bool(behind.mean() > _CLEARLY * behind.std(ddof=1) / len(behind) ** 0.5)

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


@contextlib.contextmanager
def _each_warning_once() -> Iterator[None]:
    """Every heat is a simulation of its own, and would repeat the advice of the first."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    # The engine starts a warning with its cell's name, which differs between candidates.
    once = {
        str(x.message).split(": ", 1)[-1] if _AXIS in str(x.message) else str(x.message): x
        for x in caught
    }
    for text, warning in once.items():
        warnings.warn(text, warning.category, stacklevel=4)
