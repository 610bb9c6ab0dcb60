"""Rebuilding one run of a result from what `simulate` was given, and holding it to the record."""

import functools
import itertools
import os
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import PyTree

from jaxbandits.core import Environment, Policy
from jaxbandits.core.annotations import Round
from jaxbandits.core.arrays import in_numpy
from jaxbandits.core.checks import as_integer
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.backends.tracing import jitted, nbytes
from jaxbandits.engine.checkpoint.identity import as_json, first_difference
from jaxbandits.engine.execute.fallback import BackendChoice
from jaxbandits.engine.execute.plan import signature_of
from jaxbandits.engine.memory import check_memory
from jaxbandits.engine.mistakes import explaining_mistakes
from jaxbandits.engine.play.diagnostics import LAST_DIMENSIONS
from jaxbandits.engine.play.probes import Probes, named_probes
from jaxbandits.engine.play.states import on_device
from jaxbandits.engine.replay.player import IS_PLAYED, Player, ReplayCode, Rows
from jaxbandits.engine.sweep.cells import Cell, single_cell
from jaxbandits.engine.sweep.grid import as_grid
from jaxbandits.results.replay import Replay, first_mismatch, recorded_run
from jaxbandits.results.result import Result
from jaxbandits.theory.case import Case

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Replayer:
    """What a result keeps so that its runs can be played again. No file or pickle holds code."""

    original: object = None
    probes: Probes = ()

    def __reduce__(self) -> tuple:
        return Replayer, ()

    def __deepcopy__(self, memo: dict) -> "Replayer":
        return self

    def replay(
        self, data, settings, case: Case, run: int, until: int, original: object, probes: object
    ) -> Replay:
        result = Result(data, settings, [])
        probes = tuple((dict(self.probes) | dict(named_probes(probes))).items())
        was_xla = result.settings.get("backend") == "xla"
        backend, seed = "xla" if was_xla else "auto", result.settings["seed"]
        context = Context.of(result.settings["dtype"], backend)
        with context.entered(), explaining_mistakes():
            cell = _cell_of(case, self.original if original is None else original, seed, backend)
            settings = result.settings | {"trace": _trace(result, case)}
            code = ReplayCode(signature_of([cell], settings, probes))
            if not code.signature.jumps:
                check_memory(
                    3 * until * nbytes(code.outputs), "the replay", "shorten it with until"
                )
            where = BackendChoice(backend, context.device.platform).backend_for(code, cell.name)
            player = Player(code, cell, run, seed, where, context)
            env, policy = _pair_of(player, cell)

        recorded = recorded_run(result.data, case, run)
        rows = _rows(player, recorded["round"].values, until)
        mismatch = first_mismatch(recorded, _dataset(rows), case)
        if mismatch:
            warnings.warn(f"{case.name}, run {run}: {mismatch}", UserWarning, stacklevel=4)
        is_shown = rows[IS_PLAYED] & (rows["round"] <= until)
        data = _dataset({name: x[is_shown] for name, x in rows.items()})
        state = functools.partial(_state_after, player, data["round"].values, until)
        return Replay(env, policy, data, run, mismatch, state)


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


def _cell_of(case: Case, original: object, seed: int, backend: str) -> Cell:
    if original is None:
        raise ValueError(
            "a result that was loaded holds no code: give replay original=(env, policy), "
            "as they were given to simulate"
        )
    if not isinstance(original, tuple | list) or len(original) != 2:
        raise TypeError(f"original must be the pair (env, policy), got {original!r:.60}")

    def chosen(argument: object, dimension: str) -> object:
        cells = as_grid(argument, dimension).cells
        fitting = [cell for cell in cells if cell[0].items() <= case.labels.items()]
        if not fitting:
            raise ValueError(f"original has no {dimension} with the labels {case.labels}")
        return fitting[0][1]

    env, policy = map(chosen, original, ("environment", "policy"))
    cell = single_cell(env, policy, case.horizon, seed, backend)
    recorded, given = (
        as_json({"env": x.environment, "policy": x.policy}) for x in (case, cell.case)
    )
    if difference := first_difference(recorded, given):
        raise ValueError(
            f"original is not what this result was simulated with: {difference} "
            "(there is the result, and here is original)"
        )
    return cell


def _trace(result: Result, case: Case) -> list[str]:
    """What was traced, and what was played in a round, unless a metric has taken that name."""
    traced = result.settings["trace"]
    played = ["action", "reward", "arm?", *["earned?"] * bool(np.any(case.truth.get("delay", 0)))]
    return traced + [name for name in played if name.rstrip("?") not in result.data]


def _pair_of(player: Player, cell: Cell) -> tuple[Environment, Policy]:
    """The run's own instance, and the policy as tuned to it, with their numbers in NumPy."""
    env = cell.env
    if cell.family:
        env = cell.family.instance([*itertools.compress(player.job.parameters, cell.drawn)], 0)
    return in_numpy((env, _tuned(*on_device((env, cell.policy)), np.array(cell.case.horizon))))


@jitted
def _tuned(env: Environment, policy: Policy, horizon: Round) -> Policy:
    return policy.tuned(env.problem(horizon))


def _rows(player: Player, recorded: np.ndarray, until: int) -> Rows:
    """Every round up to `until`, and the next recorded one, which checks those before it."""
    stops = np.union1d(recorded[: np.searchsorted(recorded, until) + 1], [until])
    pieces = [player.play_to(int(stop), every_round=stop <= until) for stop in stops]
    return {name: np.concatenate([rows[name] for rows in pieces]) for name in pieces[0]}


def _dataset(rows: Rows) -> "xr.Dataset":
    import xarray as xr

    variables = {
        name: (["round", LAST_DIMENSIONS[name]] if x.ndim > 1 else ["round"], x)
        for name, x in rows.items()
        if name not in ("round", IS_PLAYED)
    }
    return xr.Dataset(variables, {"round": rows["round"]})


def _state_after(player: Player, played: np.ndarray, until: int, t: object) -> PyTree:
    t = as_integer("t", t, 0, until)
    if t and t not in played:
        place = np.searchsorted(played, t)
        near = " and ".join(f"{x:,}" for x in played[max(place - 1, 0) : place + 1]) or "later"
        raise ValueError(
            f"round {t:,} lies inside a hold, which this run jumped over: the nearest ends of "
            f"holds are {near}. To see every round, simulate with jump=False"
        )
    return player.state_after(t)
