"""Further runs of a result's cases, for `settle`. None is kept once it is handed over."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from jaxbandits.core import Policy
from jaxbandits.core.decimals import spelling_among
from jaxbandits.engine.backends.base import Footprint
from jaxbandits.engine.batching import Group, grouped
from jaxbandits.engine.collect import check_probes, completed, constants_of
from jaxbandits.engine.dispatch import Dispatcher, Task, progress_bar
from jaxbandits.engine.failures import failure_of
from jaxbandits.engine.identity import as_json, first_difference
from jaxbandits.engine.mistakes import explaining_mistakes
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import Plan, enforce_review
from jaxbandits.engine.rare.playing import TiltedRuns
from jaxbandits.engine.rare.stages import FEWEST_RUNS, TiltSearch, default_runs
from jaxbandits.engine.recheck import RUNS_COMPARED, Saved, first_change
from jaxbandits.engine.runs import Runs
from jaxbandits.engine.sweep.cells import Cell, single_cell
from jaxbandits.engine.sweep.grid import as_grid
from jaxbandits.engine.workers import Stretch
from jaxbandits.environments.tilted import why_untiltable
from jaxbandits.results.curves import at_case
from jaxbandits.theory.case import Case, Record
from jaxbandits.theory.ranges import is_censored
from jaxbandits.verdicts.rare import Event, RareRuns
from jaxbandits.verdicts.samples import Cost, NewRuns

if TYPE_CHECKING:
    import xarray as xr

_BUDGET = 10  # that of `settle` by default, as a multiple of the affordable rounds
_OVERHEAD_ROUNDS = 500  # a run's start, and judging it, take about as long
_SECONDS_OF_BUDGET = 100  # a guess, for runs that all came from a checkpoint
_MANY_RUNS = 2**20  # so many that no two cells need share a batch
_SECONDS_TO_JUDGE = 1e-8  # one recorded value


class FurtherRuns:
    """A `Player`, and a context manager: on leaving it, all work is cancelled."""

    def __init__(
        self,
        data: "xr.Dataset",
        settings: Record,
        cases: Sequence[Case],
        rounds: np.ndarray,
        original: object,
        options: Options,
    ) -> None:
        if missing := settings.get("probes", {}).keys() - dict(options.probes).keys():
            raise ValueError(
                f"a result that was loaded holds no code: give the probes {sorted(missing)}"
            )
        self._data, self._seed, self._options = data, settings["seed"], options
        self._arithmetic = settings["versions"] | {x: settings[x] for x in ("device", "backend")}
        self._rounds = np.union1d(rounds, [case.horizon for case in cases])
        with options.context.entered(), explaining_mistakes():
            cells = {cell_of(x, original, self._seed, options, _MANY_RUNS): x for x in cases}
            groups = grouped([*cells], _MANY_RUNS, tuple(settings["trace"]), options)
        self._lengths = {case: _usual_length(data, case) for case in cases}
        self._groups = {cells[group.cells[0]]: group for group in groups}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._options.context.entered())
            self._bar = stack.enter_context(progress_bar(0, 0, self._options.progress))
            self._dispatcher = stack.enter_context(Dispatcher(self._options, self._bar.update))
            self._check_unchanged()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.total = self._bar.n
        self._resources.close()

    def share(self, case: Case) -> float:
        return share_of(self._lengths[case], self._groups[case].program.footprint)

    def play(
        self, wanted: Sequence[tuple[Case, range]], expected: Callable[[], int]
    ) -> Iterator[NewRuns]:
        rounds = sum(len(runs) * case.horizon for case, runs in wanted)
        self._bar.total = self._bar.n + max(0 if self._bar.disable else expected(), rounds)
        early: dict[int, NewRuns] = {}
        origins: list[Case] = []  # of each task sent

        def tasks() -> Iterator[Task]:
            for case, runs in wanted:
                group = self._group(
                    case, len(runs), workers=-(-self._options.workers // len(wanted))
                )
                for segments in group.cut(runs.stop, {group.cells[0]: [range(runs.start)]}):
                    origins.append(case)
                    yield Task(group.batch(segments, self._seed), (len(origins) - 1, segments))

        # They are handed over in order, so that the workers' timing changes no digit.
        handed = 0
        for task, stretch in self._dispatcher.play(tasks(), self._rounds):
            place, segments = task.place
            task = task._replace(place=segments)
            if stretch.broken.any():
                raise failure_of(task, stretch, self._options.context)
            if not stretch.snapshot:
                early[place] = self._new_runs(origins[place], task, stretch)
            while handed in early:
                yield early.pop(handed)
                handed += 1

    def play_tilted(self, case: Case, event: Event, first_run: int, most: int) -> RareRuns | None:
        group = self._groups[case]
        budget = default_runs(case.horizon, group.program.footprint, is_for_estimate=False)
        budget = min(budget, most)
        if why_untiltable(group.cells[0].env) or budget < FEWEST_RUNS:
            return None
        self._bar.total = self._bar.n + budget * case.horizon
        runs = TiltedRuns(group.cells[0], case, event, self._seed, self._options, self._dispatcher)
        return TiltSearch(runs, budget, first_run).carry_out(is_for_estimate=False)

    def _group(self, case: Case, runs: int, workers: int) -> Group:
        group = self._groups[case]
        backend, footprint = group.program.backend, group.program.footprint
        return group._replace(width=backend.reusable_width(footprint, runs, workers))

    def _new_runs(self, origin: Case, task: Task, stretch: Stretch) -> NewRuns:
        [(cell, numbers)], case, every = task.place, origin, slice(None)
        rounds = self._rounds[self._rounds <= origin.horizon]
        if cell.family:
            cell.family.check(numbers)
            if task.batch.program.code.is_reviewed:
                started = Runs(task.batch.on_host, self._options.context)
                enforce_review(started, every, cell, self._options)
            constants = constants_of(stretch.constants, every, len(numbers))
            case = completed(origin, [constants], self._options.probes, rounds)
        check_probes(case, rounds, stretch.outputs, every)
        return NewRuns(origin, case, numbers, rounds, stretch.outputs)

    def _check_unchanged(self) -> None:
        rounds, count = self._data["round"].values, min(RUNS_COMPARED, self._data.sizes["run"])
        saved = []
        for case in self._groups:
            group = self._group(case, count, workers=1)
            names = [x for x, like in group.program.code.outputs.items() if not like.shape]
            kept = at_case(self._data[[x for x in names if x in self._data]], case)
            kept = kept.isel(dict.fromkeys(kept.sizes.keys() - {"run", "round"}, 0))
            for segments in group.cut(count):
                outputs = {str(x): kept[x].values[segments[0].runs] for x in kept}
                saved.append(Saved(group, segments, outputs, self._arithmetic, case.horizon))
        if change := first_change(saved, rounds, self._seed, self._options):
            raise ValueError(
                f"{change}, so further runs would not be of the same experiment. The code, or "
                "something that it reads, has changed: simulate again"
            )


def _usual_length(data: "xr.Dataset", case: Case) -> float:
    """The rounds that a run plays, which for one that stops may be far fewer than the horizon."""
    if not is_censored(case, "samples"):
        return case.horizon
    return float(at_case(data["samples"], case).sel(round=case.horizon).mean())


def share_of(horizon: float, footprint: Footprint) -> float:
    """What one run takes of the default budget."""
    return (horizon + _OVERHEAD_ROUNDS) / (_BUDGET * footprint.affordable_rounds)


def costs_of(plan: Plan, data: "xr.Dataset", seconds: dict[Cell, float]) -> dict[tuple, Cost]:
    """By each case's labels, given the seconds that a run took, where any was played."""
    costs = {}
    for group in plan.groups:
        for cell in group.cells:
            share = share_of(_usual_length(data, cell.case), group.program.footprint)
            judging = _SECONDS_TO_JUDGE * len(plan.rounds)
            pace = seconds.get(cell, share * _SECONDS_OF_BUDGET) + judging
            costs[*cell.case.labels.items(),] = Cost(share, pace)
    return costs


def cell_of(case: Case, original: object, seed: int, options: Options, at_once: int = 1) -> Cell:
    """The live objects behind a case, from what `simulate` was given."""
    if original is None:
        raise ValueError(
            "a result that was loaded holds no code: give original=(env, policy), "
            "as they were given to simulate"
        )
    if not isinstance(original, tuple | list) or len(original) != 2:
        raise TypeError(f"original must be the pair (env, policy), got {original!r:.60}")

    def chosen(argument: object, dimension: str) -> object:
        given = as_grid(argument, dimension)
        labels = {n: spelling_among(x, given.axes.get(n, [])) for n, x in case.labels.items()}
        fitting = [cell for cell in given.cells if cell[0].items() <= labels.items()]
        if not fitting:
            raise ValueError(f"original has no {dimension} with the labels {case.labels}")
        return fitting[0][1]

    env, policy = map(chosen, original, ("environment", "policy"))
    for name, value in case.former_defaults.items():
        if isinstance(policy, Policy) and isinstance(getattr(policy, name, value), str | None):
            policy = policy.replace(**{name: value})
    cell = single_cell(env, policy, case.horizon, seed, options, at_once, (*case.told.items(),))
    recorded, given = (
        as_json({"env": x.environment, "policy": x.policy}) for x in (case, cell.case)
    )
    if difference := first_difference(recorded, given):
        raise ValueError(
            f"original is not what this result was simulated with: {difference} "
            "(there is the result, and here is original)"
        )
    return dataclasses.replace(cell, shown_labels=case.labels)
