"""From the arguments of `simulate` to a `Plan`. Whatever is wrong is refused here, before play."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxbandits.core.checks import Condition, as_integer, is_list
from jaxbandits.core.problem import Told
from jaxbandits.engine.batching import Group, Segment, grouped, with_rows
from jaxbandits.engine.dispatch import batch_bytes
from jaxbandits.engine.host import free_bytes
from jaxbandits.engine.mistakes import assert_shape, explaining_mistakes
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.diagnostics import LAST_DIMENSIONS, trace_names
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN, MAX_INDEX
from jaxbandits.engine.play.stepping import MAX_HORIZON
from jaxbandits.engine.runs import Runs
from jaxbandits.engine.sweep.cells import Cell, make_cells
from jaxbandits.engine.sweep.grid import Grid, Label, as_grid, check_cell_count
from jaxbandits.engine.tracing import nbytes
from jaxbandits.results.streaming import QUANTILE_RUNS, STATISTICS
from jaxbandits.theory.case import Record

_BYTES_TO_LIST_A_ROUND = 64  # its number, and the copies made to sort and label the rounds
_NEGLIGIBLE_BYTES = 2**20  # asking what is free would take longer than filling them


@dataclass(frozen=True)
class Plan:
    """A simulation that has been checked, traced and cut up.

    Attributes:
        original: The environments and the policies, as they were given.
        rounds: Those to record.
        settings: What a result and a checkpoint record of the arguments.
    """

    original: tuple
    axes: dict[str, list[Label]]
    cells: list[Cell]
    groups: list[Group]
    runs: int
    seed: int
    rounds: np.ndarray
    settings: Record
    options: Options

    @property
    def keeps_runs(self) -> bool:
        return self.settings["keep"] == "runs"

    @property
    def total_rounds(self) -> int:
        return self.runs * sum(cell.case.horizon for cell in self.cells)

    @functools.cached_property
    def rounds_by_run(self) -> np.ndarray:
        """The rounds at which each run's value is kept, and not only statistics over runs."""
        horizons = np.unique([cell.case.horizon for cell in self.cells])
        return self.rounds if self.keeps_runs else horizons

    @functools.cached_property
    def outputs(self) -> dict[str, jax.ShapeDtypeStruct]:
        outputs: dict[str, jax.ShapeDtypeStruct] = {}
        for group in self.groups:
            for name, output in group.program.code.outputs.items():
                if name not in LAST_DIMENSIONS:
                    assert_shape(output, (), f"{name} must be one number a round")
                if outputs.setdefault(name, output).shape != output.shape:
                    raise ValueError(
                        f"trace cannot keep {name!r} when the sweep changes its length: "
                        "leave it out, or simulate each size apart"
                    )
        return outputs

    @functools.cached_property
    def summarised(self) -> list[str]:
        """The outputs whose curves are kept as statistics."""
        numbers = [name for name, x in self.outputs.items() if not x.shape and name != "arm"]
        return [] if self.keeps_runs else numbers

    @property
    def result_bytes(self) -> int:
        places = math.prod(map(len, self.axes.values()))
        by_run = places * self.runs * len(self.rounds_by_run) * nbytes(self.outputs)
        rows = places * len(STATISTICS) + 3 * min(self.runs, QUANTILE_RUNS)
        return by_run + 8 * rows * len(self.rounds) * len(self.summarised)

    @property
    def bytes_a_worker(self) -> int:
        kinds = {(group.program, group.width) for group in self.groups}
        return max(batch_bytes(*kind, len(self.rounds)) for kind in kinds)

    def starts(
        self, group: Group, skipped: Mapping[Cell, list[range]] | None = None
    ) -> Iterator[tuple[Segment, slice, Runs]]:
        """Its runs before round 1. They start alike unless each has its own instance."""
        for segments in group.cut(self.runs if group.cells[0].family else 1, skipped):
            runs = Runs(group.batch(segments, self.seed).on_host, self.options.context)
            yield from ((segment, rows, runs) for segment, rows in with_rows(segments))


def plan_for(
    env: object,
    policy: object,
    options: Options,
    *,
    horizon: object,
    runs: int,
    seed: int,
    record: object,
    trace: object,
    keep: str = "runs",
    first_run: int = 0,
    told: Told | None = None,
) -> Plan:
    """The arguments are those of `simulate`. The runs are numbered from `first_run`."""
    runs, seed = as_integer("runs", runs, 1, 2**63 - 1), as_integer("seed", seed, 0, MAX_INDEX)
    trace, dtype = trace_names(trace), options.dtype
    if keep not in ("runs", "statistics"):
        raise ValueError(f"keep must be 'runs' or 'statistics', got {keep!r}")
    envs, policies = as_grid(env, "environment"), as_grid(policy, "policy")
    horizons = _horizon_grid(horizon)
    if shared := sorted(envs.axes.keys() & policies.axes.keys()):
        raise ValueError(f"env and policy both have an axis named {shared[0]!r}: rename one")
    axes = envs.axes | policies.axes | horizons.axes
    check_cell_count(count := len(envs.cells) * len(policies.cells) * len(horizons.cells))
    options = replace(options, runs=count * runs)
    bytes_a_run = math.prod(map(len, axes.values())) * np.dtype(dtype).itemsize
    check_result_size(bytes_a_run * runs)
    bytes_a_round = bytes_a_run * (runs if keep == "runs" else len(STATISTICS))
    rounds = recorded_rounds(record, [end for _, end in horizons.cells], bytes_a_round)
    numbers = range(first_run, first_run + as_integer("runs", runs, 1, FIRST_PRIVATE_RUN))

    settings = {"seed": seed, "runs": runs, "trace": list(trace), "dtype": dtype}
    settings |= {"keep": keep, "jump": options.jump, "policy_axes": list(policies.axes)}
    if first_run:
        settings["first_run"] = first_run
    if options.probes:
        settings["probes"] = {name: probe.keep for name, probe in options.probes}
    original = tuple(dict(x) if isinstance(x, Mapping) else x for x in (env, policy))

    with options.context.entered(), explaining_mistakes():
        cells = make_cells(envs, policies, horizons, seed, numbers, options, told)
        groups = grouped(cells, runs, trace, options)
        plan = Plan(original, axes, cells, groups, runs, seed, rounds, settings, options)
        _check_names(plan)
        _check_room(plan)
        for family in dict.fromkeys(cell.family for cell in cells if cell.family):
            family.check()
        _review(plan)
    return plan


def recorded_rounds(record: object, horizons: list[int], bytes_a_round: int = 0) -> np.ndarray:
    """The sorted rounds to keep, every horizon among them."""
    bytes_a_round += _BYTES_TO_LIST_A_ROUND
    if is_list(record):
        check_result_size(len(record) * bytes_a_round if isinstance(record, range) else 0)
        chosen = [as_integer("each round in record", t, 1, max(horizons)) for t in record]
        return np.unique(chosen + horizons)
    count = as_integer("record", record, 1, 2**63 - 1)
    check_result_size(min(count, max(horizons)) * bytes_a_round)
    spread = [np.arange(1, min(count, end) + 1) * end // min(count, end) for end in horizons]
    return np.unique(np.concatenate(spread))


def listed_rounds(rounds: object, horizon: int) -> np.ndarray:
    """The argument `rounds`, which says where a bound is to hold."""
    if not is_list(rounds) or not (listed := list(rounds)):
        raise TypeError(f"rounds must list at least one round, got {rounds!r:.60}")
    return np.unique([as_integer("each of rounds", t, 1, horizon) for t in listed])


def check_memory(needed: int, what: str, advice: str) -> None:
    if needed > _NEGLIGIBLE_BYTES and needed > (available := free_bytes()):
        raise ValueError(
            f"{what} would take {needed / 2**30:,.1f} GiB of memory, "
            f"and {available / 2**30:,.1f} GiB is free: {advice}"
        )


def _check_room(plan: Plan) -> None:
    """For the result, and beside it the batches under way and the arrays that their rounds make."""
    batches = sum(math.ceil(len(x.cells) * plan.runs / x.width) for x in plan.groups)
    busy, advice = min(plan.options.threads, batches), "use a smaller dimension or fewer arms"
    held, free = plan.result_bytes + busy * plan.bytes_a_worker, free_bytes()
    kinds = dict.fromkeys((x.program, x.width) for x in plan.groups)
    if held > free:
        check_result_size(plan.result_bytes)
        for program, width in kinds:
            check_memory(busy * batch_bytes(program, width, 0), "the state of the runs", advice)
        check_result_size(held)
    for program, width in kinds:
        functions = program.code.start, program.code.advance
        numbers = max(x.numbers_computed for x in functions) * width * busy
        # Most numbers are never stored. Only the compiler knows which, so it is asked if in doubt.
        backend = program.backend
        if backend.platform == "cpu" and backend.on_host is backend and held + 8 * numbers > free:
            for compiled in program.compiled_loop, program.compiled_start:
                working = busy * compiled(width, plan.options.context).working_bytes
                check_memory(held + working, "the runs and their temporary arrays", advice)


def check_result_size(needed: int) -> None:
    advice = "lower runs or record, trace less, sweep fewer cells, or set keep='statistics'"
    check_memory(needed, "the result", advice)


def _horizon_grid(horizon: object) -> Grid:
    if not is_list(horizon):
        return Grid({}, [({}, as_integer("horizon", horizon, 1, MAX_HORIZON))])
    horizons = [as_integer("horizon", one, 1, MAX_HORIZON) for one in horizon]
    if not horizons or len(set(horizons)) < len(horizons):
        raise ValueError(f"horizon must list at least one value, and none twice; got {horizons}")
    return Grid({"horizon": [*horizons]}, [({"horizon": one}, one) for one in horizons])


def _check_names(plan: Plan) -> None:
    """In a result, the variables and the dimensions share one set of names."""
    own = {"run", "round", *(LAST_DIMENSIONS[name] for name, x in plan.outputs.items() if x.shape)}
    if plan.summarised:
        own |= {"statistic", "curve_round", *(f"{name}_curves" for name in plan.summarised)}
    taken = dict.fromkeys(plan.axes, "an axis of the sweep")
    for names, role in (own, "a part of the result"), (plan.outputs, "a metric, trace or probe"):
        for name in names:
            if name in taken:
                raise ValueError(f"{name!r} names both {role} and {taken[name]}: rename one")
            taken[name] = role


def _review(plan: Plan) -> None:
    """Hold each run's first state to its policy's `review`."""
    for group in (x for x in plan.groups if x.program.code.is_reviewed):
        for (cell, _), rows, runs in plan.starts(group):
            enforce_review(runs, rows, cell, plan.options)


def enforce_review(runs: Runs, rows: slice, cell: Cell, options: Options) -> None:
    for (_, requirement, fatal), (holds, values) in runs.review.items():
        if not holds[rows].all():
            value = None if values is None else values[rows][holds[rows].argmin()]
            options.enforce(Condition(False, requirement, value, fatal), cell.name)
