"""`tune`: race each policy's candidates, on runs that no comparison of the winners will meet."""

import functools
import hashlib
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jax import Array

from jaxbandits.core import Identifying, Policy
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import Plan, check_memory, plan_for
from jaxbandits.engine.play.diagnostics import DIAGNOSTICS, Step
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.simulate import Environments, carry_out
from jaxbandits.engine.sweep.grid import Grid
from jaxbandits.results.curves import finals_to_compare
from jaxbandits.results.tuned import Tuned
from jaxbandits.search.candidates import Candidate, Candidates, by_name
from jaxbandits.search.contest import FEWEST_RUNS, Contest
from jaxbandits.search.trials import MOST_RUNS
from jaxbandits.theory.case import Record
from jaxbandits.theory.conjectures import Within
from jaxbandits.theory.ranges import TOTAL_REWARD
from jaxbandits.verdicts.rivals import Finals
from jaxbandits.verdicts.scales import Tails, Variable

_AXIS = "candidate of tune"
_MOST_DEFAULT_RUNS = 2**16


class _Default(str):
    """A name that the caller did not give, and that `is` tells from the same one given."""


_REGRET = _Default("regret")


def tune(
    env: Environments | Mapping[str, Environments],
    policies: Mapping[str, Policy | Grid] | Grid,
    *,
    horizon: int,
    runs: int | None = None,
    seed: int = 0,
    variable: str = _REGRET,
    dtype: str = "float64",
    probes: Mapping[str, Probe] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    jump: bool = True,
    backend: Literal["auto", "llvm", "cuda", "xla"] = "auto",
    maximise: bool = False,
    within: Within | None = None,
    tails: Tails = "any",
) -> Tuned:
    """For each name, the policy of its grid with the lowest mean of `variable` at the horizon.

    The candidates race on shared noise, and one is dropped only when it is surely behind. Whatever
    the seeds, no call of `simulate` plays these runs, so a winner's luck does not flatter its later
    score. It warns if it could not tell the best few apart, and if a winner lies at the edge of its
    grid. `within` and `tails` are as in `check_bound`, and the rest not listed as in `simulate`.

    Args:
        env: As for `simulate`. With several environments, the mean over them decides.
        policies: By name, a `grid`, or a policy that needs no tuning. An axis may be a `Range`.
            A bare grid is named after its class.
        runs: What the winner gets, and the most that any candidate does. By default it is at
            least 256, and 50 times the variable's range over the leader's mean, as far as 65,536
            runs and a budget of 10**9 rounds for each name allow; less as a run's state grows.
        variable: If it is not given, and every policy is `Identifying`, it is "samples".
        maximise: Whether the highest mean wins, as for the `variable` "reward", which is here
            summed over the rounds.

    Returns:
        A dict of one policy for each name. Its `table()` has a row for each candidate: the "runs"
            that it got, its "mean" and "sem" on those, whether it is among the "best", which could
            not be told from the winner, and whether it was "chosen".

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> commit = jb.grid(lambda m: jb.ExploreThenCommit(m), m=[1, 20, 400])
        >>> best = jb.tune(env, {"commit": commit}, horizon=1000)
        >>> best.table()["chosen"].tolist()
        [False, True, False]
    """
    sources = by_name(policies)
    all_stop = all(isinstance(x.policy, Identifying) for s in sources.values() for x in s.coarse())
    if variable is _REGRET:
        variable = "samples" if all_stop else "regret"
    if not maximise and (variable == "reward" or (variable == "stopped" and all_stop)):
        raise ValueError(f"the lowest mean wins, so give maximise=True with variable={variable!r}")
    if variable == "reward":
        variable, probes = TOTAL_REWARD, {TOTAL_REWARD: Probe(_reward_of, "sum")}
    measured = Variable(variable, within, tails)
    horizon = as_integer("horizon", horizon, 1, MAX_HORIZON)
    runs = None if runs is None else as_integer("runs", runs, 2, MOST_RUNS)
    options = Options.of(dtype, backend, jump, probes, executor, progress)
    heats = _Heats(env, horizon, seed, measured, bool(maximise), options, checkpoint)
    # All are planned first, so that a mistake in the last is found before any play.
    contests = {name: heats.contest(i, x, runs) for i, (name, x) in enumerate(sources.items())}
    winners, tried = {}, []
    for name, source in sources.items():
        contest = contests.pop(name)
        contest.enter(source.coarse())
        if source.ranges and (finer := source.around(contest.winner, contest.candidates)):
            contest.enter(finer)
        if not contest.is_tied and (edges := source.edges(contest.winner, contest.candidates)):
            advice = f"{', '.join(edges)}. A better value may lie beyond it"
            warnings.warn(f"{name} won at the edge of its grid: {advice}", stacklevel=2)
        if doubt := contest.doubt():
            warnings.warn(f"{name}: {doubt}", stacklevel=2)
        rows: list[Record] = [{"policy": name} | row for row in contest.rows(-1 if maximise else 1)]
        tried += sorted(rows, key=lambda row: [*row["labels"].values()]) if source.ranges else rows
        winners[name] = contest.winner.policy
    return Tuned(winners, {"horizon": horizon, "variable": variable, "tried": tried})


def _reward_of(step: Step) -> Array:
    return step.feedback.reward


@dataclass(frozen=True)
class _Heats:
    """What all heats of one call share. Each heat is a simulation of its own."""

    env: object
    horizon: int
    seed: int
    variable: Variable
    maximise: bool
    options: Options
    checkpoint: str | os.PathLike[str] | None

    def contest(self, place: int, source: Candidates, runs: int | None) -> Contest:
        coarse = source.coarse()
        plan, count = self._plan(coarse, range(1)), len(coarse) + source.most_around
        rounds = min(group.program.footprint.affordable_rounds for group in plan.groups)
        affordable = rounds * len(coarse) // (plan.total_rounds * count)
        most = runs or min(1 << max(affordable, FEWEST_RUNS).bit_length() - 1, _MOST_DEFAULT_RUNS)
        check_memory(48 * most * len(plan.cells), "the candidates' scores", "lower runs")
        return Contest(functools.partial(self._scores, place), most, runs is None, count)

    def _plan(self, entrants: list[Candidate], runs: range) -> Plan:
        cells: list = [({_AXIS: i}, x.policy) for i, x in enumerate(entrants)]
        heat, name = (
            Grid({_AXIS: [*range(len(cells))]}, cells, None, [x.labels for x in entrants]),
            self.variable.name,
        )
        plan = plan_for(
            self.env,
            heat,
            self.options,
            horizon=self.horizon,
            runs=len(runs),
            seed=self.seed,
            record=1,
            trace=[name] if name in DIAGNOSTICS else [],
            first_run=FIRST_PRIVATE_RUN + runs.start,
        )
        if any(name not in group.program.code.outputs for group in plan.groups):
            raise ValueError(
                f"variable must be one of {[*plan.outputs]} that all report, got {name!r}"
            )
        if plan.outputs[name].shape:
            raise ValueError(f"variable must have one number a round, but {name!r} is a vector")
        return plan

    def _scores(self, place: int, entrants: list[Candidate], runs: range) -> list[Finals]:
        """Each entrant's value in each run, averaged over the environments."""
        # With more runs, other candidates may reach a heat. They then get a folder of their own.
        digest = hashlib.sha256(repr([x.labels for x in entrants]).encode()).hexdigest()[:8]
        name = f"policy-{place}-run-{runs.start}-{digest}"
        folder = None if self.checkpoint is None else Path(self.checkpoint, name)
        result, parts = carry_out(self._plan(entrants, runs), folder), defaultdict(list)
        for case, finals in finals_to_compare(result.data, result.cases, self.variable).items():
            parts[case.labels[_AXIS]].append(finals.negated() if self.maximise else finals)
        return [Finals.averaged(parts[i]) for i in range(len(entrants))]
