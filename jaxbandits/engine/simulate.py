"""`simulate`: check the request, plan its tiles, play them, and label what comes back."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Literal

import numpy as np

from jaxbandits.core import Environment, Policy
from jaxbandits.core.checks import as_integer
from jaxbandits.engine import arguments
from jaxbandits.engine.backends.context import Context
from jaxbandits.engine.execute.fallback import BackendChoice
from jaxbandits.engine.execute.local import execute, progress_bar
from jaxbandits.engine.execute.plan import plan
from jaxbandits.engine.execute.remote import execute_on, platform_of
from jaxbandits.engine.execute.review import review
from jaxbandits.engine.execute.scheduler import Scheduler
from jaxbandits.engine.execute.told import noting_told_norms
from jaxbandits.engine.execute.work import Work
from jaxbandits.engine.memory import check_memory, check_result_size
from jaxbandits.engine.mistakes import explaining_mistakes
from jaxbandits.engine.play.diagnostics import trace_names
from jaxbandits.engine.play.keys import FIRST_PRIVATE_RUN, MAX_INDEX
from jaxbandits.engine.play.probes import Probe, named_probes
from jaxbandits.engine.replay.replayer import Replayer
from jaxbandits.engine.sweep.cells import make_cells
from jaxbandits.engine.sweep.families import Family
from jaxbandits.engine.sweep.grid import Grid, as_grid, check_cell_count
from jaxbandits.results.result import Result
from jaxbandits.results.streaming import STATISTICS
from jaxbandits.results.tuned import Tuned

Environments = Environment | Callable[..., Environment] | Grid


def simulate(
    env: Environments | Mapping[str, Environments],
    policy: Policy | Grid | Mapping[str, Policy | Grid],
    *,
    horizon: int | Sequence[int],
    runs: int,
    seed: int = 0,
    record: int | Iterable[int] = 200,
    trace: Iterable[str] = (),
    dtype: str = "float64",
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    keep: Literal["runs", "statistics"] = "runs",
    jump: bool = True,
    backend: Literal["auto", "llvm", "xla"] = "auto",
    probes: Mapping[str, Probe] | None = None,
) -> Result:
    """Play every policy in every environment, `runs` times.

    The randomness of run i depends on `seed` and i alone, and all policies meet the same noise, so
    they can be compared run by run. Memory does not grow with the horizon.

    Args:
        env: An environment, a `grid`, or a dict of either by name (dimension "environment"). A
            function from a key to an environment gives each run its own; if it has a parameter
            named `horizon`, it receives that too.
        policy: A policy, a `grid`, or a dict of either by name (dimension "policy").
        horizon: The number of rounds, or a list of them (dimension "horizon"). Each is an
            experiment of its own, with the policies tuned to it.
        runs: The number of independent runs.
        seed: A whole number from 0 to 2**32 - 1.
        record: How many evenly spaced rounds to keep, or the rounds themselves, counted from 1.
            The horizon is always kept.
        trace: What else to keep at those rounds: any of "action", "arm", "reward" (as the policy
            saw it, so with a delay an earlier round's) and "earned" (the round's own reward), and
            these diagnostics over every round: "usage" (the sum of the actions), "pulls" (of each
            arm), "escaped" (1 once theta has left the confidence set), "distance" (the farthest
            that it has been from the estimate, in radii), "potential" and "log_det".
        dtype: "float64" or "float32".
        progress: Whether to show a bar. By default long work does, in a terminal or a notebook.
        checkpoint: A folder in which work is saved as it is done. The same call again resumes, and
            one with more runs plays only the new ones.
        executor: A `concurrent.futures.Executor` to play on, such as Dask's
            `client.get_executor()`. By default every local core or accelerator is used.
        keep: "runs" keeps every run's curve. "statistics" keeps each run's final value, and of
            the curves only their mean, variance, range and quantiles, as "regret_curves".
        jump: Whether a policy that holds its action passes over each hold at once, where the
            environment can. Runs that jump and runs that step agree in law, not path by path.
        backend: "llvm" is the CPU kernel, which compiles the whole loop with a run in each vector
            lane. "xla" is `jit(vmap(...))`. "auto" takes the kernel on a CPU, and XLA on an
            accelerator or, with a warning, where the kernel lacks an operation.
        probes: Functions of a round to evaluate on every round, each kept under its name.

    Raises:
        ValueError: For bad input, before the loop is compiled; and for an action of your own policy
            that is not available, naming the run and the round.
        TypeError: The same, for an argument of the wrong kind or a mistake in your own code.
        FloatingPointError: If a run gives a NaN, or an infinite regret. It names the run, the
            first round and whose value it was.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> jb.simulate(env, jb.LinUCB(), horizon=1000, runs=64, record=10)
        <Result (run: 64, round: 10) of regret>
    """
    work = prepare(
        env,
        policy,
        horizon,
        runs,
        seed,
        record,
        trace,
        dtype,
        keep,
        jump,
        backend,
        executor,
        probes,
    )
    result = played(work, checkpoint, executor, progress)
    tuning = {"tuning": policy.record} if isinstance(policy, Tuned) and policy.is_intact else {}
    original = tuple(dict(x) if isinstance(x, Mapping) else x for x in (env, policy))
    replayer = Replayer(original, named_probes(probes))
    return Result(result.data, result.settings | tuning, result.cases, replayer)


def played(
    work: Work,
    checkpoint: str | os.PathLike[str] | None,
    executor: Executor | None,
    progress: bool | None,
) -> Result:
    with work.context.entered(), contextlib.ExitStack() as stack:
        folder = None if checkpoint is None else stack.enter_context(work.checkpoint_at(checkpoint))
        scheduler = Scheduler(work, folder)
        bar = stack.enter_context(progress_bar(work.total_rounds, scheduler.reused, progress))
        if executor is None:
            execute(scheduler, bar)
        else:
            execute_on(executor, scheduler, bar)
        cases = noting_told_norms(work.cells, [*map(scheduler.collector.case, work.cells)])
    played_on = scheduler.played_on()
    settings = work.settings | {"device": played_on.pop("device"), "versions": played_on}
    settings["backend"] = "+".join(sorted(scheduler.backends))
    return Result(scheduler.collector.dataset(), settings, cases)


def prepare(
    env: object,
    policy: object,
    horizon: object,
    runs: int,
    seed: int,
    record: object,
    trace: object,
    dtype: str,
    keep: str,
    jump: bool,
    backend: str = "auto",
    executor: Executor | None = None,
    probes: object = None,
    first_run: int = 0,
) -> Work:
    """Refuse whatever is wrong with a request, and plan its tiles."""
    runs = as_integer("runs", runs, 1, 2**63 - 1)
    seed = as_integer("seed", seed, 0, MAX_INDEX)
    trace, dtype, keep = trace_names(trace), arguments.dtype_name(dtype), arguments.keep_name(keep)
    envs, policies = as_grid(env, "environment"), as_grid(policy, "policy")
    horizons = arguments.horizon_grid(horizon)
    if shared := sorted(envs.axes.keys() & policies.axes.keys()):
        raise ValueError(f"env and policy both have an axis named {shared[0]!r}: rename one")
    axes = envs.axes | policies.axes | horizons.axes
    check_cell_count(len(envs.cells) * len(policies.cells) * len(horizons.cells))
    bytes_a_run = math.prod(map(len, axes.values())) * np.dtype(dtype).itemsize
    check_result_size(bytes_a_run * runs)
    bytes_a_round = bytes_a_run * (runs if keep == "runs" else len(STATISTICS))
    rounds = arguments.recorded_rounds(record, [end for _, end in horizons.cells], bytes_a_round)
    as_integer("runs", runs, 1, FIRST_PRIVATE_RUN)
    settings = {"seed": seed, "runs": runs, "trace": list(trace), "dtype": dtype}
    settings |= {"keep": keep, "jump": bool(jump), "policy_axes": list(policies.axes)}
    if first_run:
        settings["first_run"] = first_run
    if named := named_probes(probes):
        settings["probes"] = {name: probe.keep for name, probe in named}

    context = Context.of(dtype, arguments.backend_name(backend))
    with context.entered(), explaining_mistakes():
        make_family = functools.partial(
            Family, seed=seed, runs=range(first_run, first_run + runs), backend=backend
        )
        cells = make_cells(envs, policies, horizons, make_family, first_run)
        platform = context.device.platform if executor is None else platform_of(executor)
        choice = BackendChoice(backend, platform)
        batches = plan(cells, settings, named, context, choice)
        work = Work(axes, cells, batches, rounds, settings, context)
        work.check_names()
        check_result_size(work.result_bytes)
        held = work.tile_bytes * len(context.for_each_worker())
        check_memory(held, "the state of the runs", "use a smaller dimension or fewer arms")
        for family in dict.fromkeys(cell.family for cell in cells if cell.family):
            family.check()
        review(work.batches, seed, context)
    choice.warn_of_fallback()
    return work
