"""Running a study file, and writing what it gives."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from jaxbandits.engine.options import Options
from jaxbandits.engine.plan import Plan, plan_for
from jaxbandits.engine.simulate import simulate
from jaxbandits.engine.workers import Job, play
from jaxbandits.io.writing import write_table
from jaxbandits.results.plots.style import save_figure
from jaxbandits.results.report import figures_of, main_variable, write_report
from jaxbandits.results.result import Result
from jaxbandits.search.candidates import Candidate, Candidates
from jaxbandits.search.tune import tune
from jaxbandits.studies.study import Study
from jaxbandits.verdicts.settling import duration
from jaxbandits.verdicts.verdict import Verdicts

_SAMPLE_SECONDS = 0.4


def run(study: Study, folder: Path, executor: Executor | None) -> tuple[Result, Verdicts]:
    arguments = study.arguments
    if study.tuning:
        _planned(study)  # so that a mistake in the comparison is found before the tuning
        winners = tune(**study.tuning, checkpoint=folder / "tuning", executor=executor)
        arguments = arguments | {"policy": winners}
    result = simulate(**arguments, checkpoint=folder / "checkpoint", executor=executor)
    result.save(folder / "result.nc")
    variable = main_variable(result)
    if study.tuning:
        write_table(winners.table(), folder / "tuning.csv")
    write_table(result.table(variable), folder / "table.csv")
    write_table(result.summary(), folder / "summary.csv")
    if variable != "regret":
        write_table(result.summary(variable), folder / f"{variable}.csv")
    verdicts = result.check()
    if study.settling is not None:
        verdicts = verdicts.settle(**study.settling, executor=executor)
        write_table(verdicts.table(), folder / "verdicts.csv")
    with figures_of(result, variable, study.graph) as figures:
        write_report(result, verdicts, folder / "report.html", figures, study.title, study.text)
    return result, verdicts


def _planned(study: Study) -> Plan:
    """The comparison, in which each policy that is yet to be tuned has its first candidate."""
    arguments = dict(study.arguments)
    options = Options.of(*(arguments.pop(name) for name in ("dtype", "backend", "jump")))
    if study.tuning:
        arguments["policy"] = {name: first.policy for name, (first, *_) in _candidates(study)}
    return plan_for(**arguments, options=options)


def _candidates(study: Study) -> list[tuple[str, list[Candidate]]]:
    given = study.tuning["policies"] if study.tuning else {}
    return [(name, Candidates(name, policies).coarse()) for name, policies in given.items()]


def dry_run(study: Study) -> str:
    plan, tuning = _planned(study), ""
    if study.tuning:
        count = sum(len(candidates) for _, candidates in _candidates(study))
        most = f"up to {study.tuning['runs']}" if "runs" in study.tuning else "256 or more"
        tuning = f"\ntuning: first, {count:,} candidates of {most} runs each"
    if study.settling is not None:
        tuning += "\nsettle: then further runs, of the cells whose verdicts are inconclusive"
    return (
        f"work:   {len(plan.cells):,} cells of {plan.runs:,} runs, {plan.total_rounds:,} rounds\n"
        f"memory: {plan.result_bytes / 2**20:,.1f} MiB for the result, and as much on disk; "
        f"{plan.bytes_a_worker / 2**20:,.1f} MiB for each of {plan.options.workers} workers\n"
        f"time:   {duration(_estimated_seconds(plan))} on this machine{tuning}"
    )


def _estimated_seconds(plan: Plan) -> float:
    """From a moment's play of each kind of batch. It is too high where holds grow longer."""
    batches: Counter[tuple] = Counter()
    examples, context = {}, plan.options.context
    for group in plan.groups:
        kind = group.program, group.width, group.cells[0].case.horizon
        batches[kind] += math.ceil(len(group.cells) * plan.runs / group.width)
        examples[kind] = group
    compiling, playing = 0.0, 0.0
    with context.entered():
        for kind, group in examples.items():
            began = time.perf_counter()
            group.program.compiled_start(group.width, context)
            group.program.compiled_loop(group.width, context)
            batch = group.batch(next(group.cut(plan.runs)), plan.seed)
            compiled = time.perf_counter()
            done = play(Job(batch, None, plan.rounds, _SAMPLE_SECONDS), context).done
            compiling += compiled - began
            playing += (time.perf_counter() - compiled) * batch.horizon / done * batches[kind]
    return compiling + playing / min(plan.options.workers, batches.total())


def draw(result: Result, folder: Path, variable: str | None, log: bool | None) -> list[Path]:
    variable = variable or main_variable(result)
    written = [folder / "summary.tex", folder / "table.tex"]
    write_table(result.summary(variable), written[0])
    write_table(result.table(variable), written[1])
    with figures_of(result, variable, log=log) as figures:
        for name, figure in figures.items():
            for suffix in "pdf", "png":
                written.append(folder / f"{name}.{suffix}")
                save_figure(figure, written[-1])
    return written


@contextlib.contextmanager
def cluster(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    """A Dask executor on new local processes or an existing scheduler. None if neither is set."""
    if workers is None and scheduler is None:
        yield None
        return
    try:
        from distributed import Client, LocalCluster
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "Dask is missing: install jaxbandits with its extra, pip install '.[cluster]'"
        ) from None
    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
        )
        yield stack.enter_context(Client(address)).get_executor(pure=False)
