"""Rebuilding one run of a result from what `simulate` was given, and holding it to the record."""

import itertools
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import PyTree

from jaxbandits.core import Environment, Policy
from jaxbandits.core.annotations import Round
from jaxbandits.core.arrays import in_numpy
from jaxbandits.core.checks import as_integer
from jaxbandits.core.problem import Told, with_numbers
from jaxbandits.engine.backends import backend_to_repeat
from jaxbandits.engine.backends.base import Footprint
from jaxbandits.engine.batching import one_run, signature_of
from jaxbandits.engine.further import FurtherRuns, cell_of, share_of
from jaxbandits.engine.mistakes import explaining_mistakes
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import check_memory
from jaxbandits.engine.play.diagnostics import LAST_DIMENSIONS
from jaxbandits.engine.play.probes import Probes, named_probes
from jaxbandits.engine.play.program import ENDS_HOLD, code_for
from jaxbandits.engine.rare.playing import shown_tilted
from jaxbandits.engine.runs import Runs
from jaxbandits.engine.tracing import jitted, nbytes, on_device
from jaxbandits.environments.tilted import LEAN, NOISE
from jaxbandits.results.replay import RecordedRuns, Replay, first_mismatch, recorded_run
from jaxbandits.results.result import Result
from jaxbandits.theory.case import Case, Record
from jaxbandits.verdicts.rare import RareRun
from jaxbandits.verdicts.samples import Cost

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Replayer:
    """A result's `Source`: what `simulate` was given. No file or pickle holds it, as it is code."""

    original: object = None
    probes: Probes = ()
    costs: Mapping[tuple, Cost] = field(default_factory=dict)  # by a case's labels

    def __reduce__(self) -> tuple:
        return Replayer, ()

    def __deepcopy__(self, memo: dict) -> "Replayer":
        return self

    def cost(self, case: Case) -> Cost:
        unknown = Cost(share_of(case.horizon, Footprint(0, 0, 0)), None)
        return self.costs.get((*case.labels.items(),), unknown)

    def player(
        self,
        runs: RecordedRuns,
        cases: Sequence[Case],
        rounds: np.ndarray,
        *,
        original: object = None,
        probes: object = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> FurtherRuns:
        options = self._options(runs.settings, probes, math.inf, executor, progress)
        original = self.original if original is None else original
        return FurtherRuns(runs.data, runs.settings, cases, rounds, original, options)

    def _options(
        self,
        settings: Record,
        probes: object,
        runs: float,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Options:
        named = dict(self.probes) | dict(named_probes(probes))
        backend = backend_to_repeat(settings["backend"], runs > 1 and executor is None)
        options = Options.of(
            settings["dtype"], backend, settings["jump"], named, executor, progress
        )
        return replace(options, runs=runs)

    def replay(
        self,
        data: "xr.Dataset",
        settings: Record,
        case: Case,
        run: int | RareRun,
        until: int,
        original: object,
        probes: object,
    ) -> Replay:
        options = self._options(settings, probes, runs=1)
        original = self.original if original is None else original
        rare, run = (run, run.run) if isinstance(run, RareRun) else (None, run)
        with options.context.entered(), explaining_mistakes():
            cell = cell_of(case, original, settings["seed"], options)
            if rare and rare.tilt:
                cell, options = shown_tilted(cell, options, rare.tilt)
            signature = signature_of([cell], _trace(data, settings, case), options)
            code = code_for(signature._replace(records_holds=signature.jumps))
            if not signature.jumps:
                needed = 3 * until * nbytes(code.outputs)
                check_memory(needed, "the replay", "shorten it with until")
            batch = one_run(code, options.backend_for(code, cell.name), cell, run, settings["seed"])
            alone = Runs(batch, options.context)
            drawn = [*itertools.compress(batch.parameters, cell.drawn)]
            env = cell.family.instance(drawn, 0) if cell.family else cell.env
            policy = _tuned(*on_device((env, cell.policy)), np.array(case.horizon), cell.told)

        recorded = _recorded_value(rare) if rare else recorded_run(data, case, run)
        replayed = _replayed(alone, np.union1d(recorded["round"], [case.horizon]), until)
        names = {NOISE: "noise", LEAN: "tilt"}  # unless a probe has taken one
        replayed = replayed.rename(
            {x: y for x, y in names.items() if x in replayed and y not in replayed}
        )
        if mismatch := first_mismatch(recorded, replayed, case):
            warnings.warn(f"{case.name}, run {run}: {mismatch}", UserWarning, stacklevel=4)
        if signature.jumps:
            replayed = replayed.isel(round=replayed[ENDS_HOLD].values).drop_vars(ENDS_HOLD)
        replayed = replayed.sel(round=slice(until))
        states = _States(alone, options, replayed["round"].values, until)
        return Replay(*in_numpy((env, policy)), replayed, run, mismatch, states.after)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a file that `Result.save` wrote.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
        >>> jb.simulate(env, jb.LinUCB(), horizon=100, runs=8).save("study.nc")
        >>> jb.load("study.nc")
        <Result (run: 8, round: 100) of regret>
    """
    from jaxbandits.results.storage import read

    return Result(*read(path), Replayer())


def _trace(data: "xr.Dataset", settings: Record, case: Case) -> tuple[str, ...]:
    """What was traced, and each round's outcome, unless a metric has taken that name."""
    outcome = ["action", "reward", "arm?", *["earned?"] * bool(np.any(case.truth.get("delay", 0)))]
    return *settings["trace"], *(name for name in outcome if name.rstrip("?") not in data)


@jitted
def _tuned(env: Environment, policy: Policy, horizon: Round, told: Told) -> Policy:
    return policy.tuned(with_numbers(env.problem(horizon), dict(told)))


def _recorded_value(rare: RareRun) -> "xr.Dataset":
    import xarray as xr

    return xr.Dataset({rare.variable: ("round", [rare.value])}, {"round": [rare.round]})


def _replayed(run: Runs, recorded: np.ndarray, until: int) -> "xr.Dataset":
    """Every round or hold up to `until`, and the next recorded round, which checks those before."""
    import xarray as xr

    jumps = run.batch.program.code.signature.jumps
    rounds = np.union1d(recorded[recorded < until], [until]) if jumps else np.arange(1, until + 1)
    pieces = [run.advance(until, rounds)]
    if (following := recorded[recorded >= until][0]) > until:
        run.advance(following - 1)
        pieces.append(run.advance(following, [following]))
        rounds = np.append(rounds, following)
    outputs = {name: np.concatenate([piece[name][0] for piece in pieces]) for name in pieces[0]}
    rounds = outputs.pop("round", rounds)  # a run that jumps chooses its own
    variables = {
        name: (["round", LAST_DIMENSIONS[name]] if x.ndim > 1 else ["round"], x)
        for name, x in outputs.items()
    }
    return xr.Dataset(variables, {"round": rounds})


@dataclass
class _States:
    """The run goes on from the round last asked for, or starts again for an earlier one."""

    run: Runs
    options: Options
    rounds: np.ndarray  # after which it has a state
    until: int

    def after(self, t: object) -> PyTree:
        t = as_integer("t", t, 0, self.until)
        if t and t not in self.rounds:
            place = np.searchsorted(self.rounds, t)
            near = " and ".join(f"{x:,}" for x in self.rounds[max(place - 1, 0) : place + 1])
            raise ValueError(
                f"round {t:,} lies inside a hold, which this run jumped over: the nearest ends of "
                f"holds are {near or 'later'}. To see every round, simulate with jump=False"
            )
        if t < self.run.done:
            self.run = Runs(self.run.batch, self.options.context)
        self.run.advance(t)
        state = self.run.state(0)
        return state.learnt[0] if self.run.batch.program.code.signature.jumps else state.policy
