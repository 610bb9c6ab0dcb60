"""`simulate`: plan the runs, have them played, and label what comes back."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Literal

from jaxbandits.core import Environment, Policy
from jaxbandits.engine import checkpoint as checkpoints
from jaxbandits.engine.batching import with_rows
from jaxbandits.engine.collect import Collector, cases_of, check_probes
from jaxbandits.engine.dispatch import Dispatcher, Task, progress_bar
from jaxbandits.engine.failures import failure_of
from jaxbandits.engine.further import costs_of
from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import Plan, plan_for
from jaxbandits.engine.play.probes import Probe
from jaxbandits.engine.replay import Replayer
from jaxbandits.engine.sweep.grid import Grid
from jaxbandits.engine.workers import Stretch
from jaxbandits.results.result import Result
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
    backend: Literal["auto", "llvm", "cuda", "xla"] = "auto",
    probes: Mapping[str, Probe] | None = None,
) -> Result:
    """Play every policy in every environment, `runs` times.

    The randomness of run i depends on `seed` and i alone, and all policies meet the same noise, so
    they can be compared run by run. Memory does not grow with the horizon. For an `Identifying`
    policy the horizon is only a cap: a run that has stopped soon costs no time.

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
            lane, and "cuda" the same for an NVIDIA GPU, with a run in each thread. "xla" is
            `jit(vmap(...))`. "auto" takes the CPU kernel, unless JAX's default device is an
            accelerator and there are 2,048 runs in all. It warns where a kernel cannot serve.
        probes: Functions of a round to evaluate on every round, each kept under its name.

    Raises:
        ValueError: For bad input, before the loop is compiled; and for an action of your own policy
            that is not available, naming the run and the round.
        TypeError: The same, for an argument of the wrong kind or a mistake in your own code.
        FloatingPointError: If a run gives a NaN, or an infinite regret. It names the run, the
            first round and whose value it was.
        OverflowError: If a signed integer in your own code wraps around. It names the line.

    Examples:
        >>> import jaxbandits as jb
        >>> env = jb.StochasticLinear([[1, 0], [0, 1]], theta=[1, 0])
        >>> jb.simulate(env, jb.LinUCB(), horizon=1000, runs=64, record=10)
        <Result (run: 64, round: 10) of regret>
    """
    options = Options.of(dtype, backend, jump, probes, executor, progress)
    plan = plan_for(
        env,
        policy,
        options,
        horizon=horizon,
        runs=runs,
        seed=seed,
        record=record,
        trace=trace,
        keep=keep,
    )
    result = carry_out(plan, checkpoint)
    if isinstance(policy, Tuned) and policy.is_intact:
        result.settings["tuning"] = policy.record
    return result


def carry_out(plan: Plan, folder: str | os.PathLike[str] | None = None) -> Result:
    """Play all the runs that the checkpoint in `folder` does not yet hold."""
    options, collector, checkpoint = plan.options, Collector(plan), None

    def take_in(task: Task, whole: Stretch) -> None:
        if whole.broken.any():
            raise failure_of(task, whole, options.context)
        early = len(rounds) - len(plan.rounds)  # which only the checkpoint keeps
        stretch = whole._replace(outputs={name: x[:, early:] for name, x in whole.outputs.items()})
        for (cell, _), rows in with_rows(task.place) if with_ranges else ():
            check_probes(with_ranges[cell], plan.rounds, stretch.outputs, rows)
        if not stretch.snapshot:
            collector.note(task.place, stretch)
        collector.credit(stretch.arithmetic["backend"], stretch.played_on)
        kept = {} if stretch.snapshot else collector.kept_of(task.place, stretch.outputs)
        collector.add(task.place, kept)
        if checkpoint:
            checkpoint.save(task, whole, kept)

    with options.context.entered(), contextlib.ExitStack() as stack:
        if folder is not None:
            checkpoint = stack.enter_context(checkpoints.opened(folder, plan))
            checkpoint.restore(collector)
        done = checkpoint.rounds_restored if checkpoint else 0
        bar = stack.enter_context(progress_bar(plan.total_rounds, done, options.progress))
        dispatcher = stack.enter_context(Dispatcher(options, bar.update))
        if not done:
            dispatcher.compile_ahead(dict.fromkeys((x.program, x.width) for x in plan.groups))
        _ = collector.labelled  # it imports xarray, which is slow, while other threads compile
        with_ranges = cases_of(plan, {}) if any(x.within for _, x in options.probes) else {}
        tasks, rounds = _tasks(plan, checkpoint), checkpoint.rounds if checkpoint else plan.rounds
        try:
            for returned in dispatcher.play(
                tasks, rounds, bool(checkpoint), judged_from=plan.rounds[0]
            ):
                take_in(*returned)
        except KeyboardInterrupt:
            for returned in dispatcher.halted() if checkpoint else ():
                take_in(*returned)
            raise
        cases = cases_of(plan, collector.constants)
    data = collector.dataset()
    source = Replayer(plan.original, options.probes, costs_of(plan, data, collector.seconds))
    return Result(data, collector.settings(), [*cases.values()], source)


def _tasks(plan: Plan, checkpoint: checkpoints.Checkpoint | None) -> Iterator[Task]:
    if checkpoint:
        yield from checkpoint.unfinished()
    for group in plan.groups:
        for segments in group.cut(plan.runs, checkpoint.covered if checkpoint else None):
            yield Task(group.batch(segments, plan.seed), segments)
