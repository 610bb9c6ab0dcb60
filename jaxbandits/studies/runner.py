"""Running a study file, and writing what it gives."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from jaxbandits.engine.execute.estimate import estimated_seconds
from jaxbandits.engine.execute.work import Work
from jaxbandits.engine.simulate import prepare, simulate
from jaxbandits.io.writing import write_table
from jaxbandits.results.plots.style import save_figure
from jaxbandits.results.report import figures_of, main_variable, write_report
from jaxbandits.results.result import Result
from jaxbandits.search.candidates import Candidate, Candidates
from jaxbandits.search.tune import tune
from jaxbandits.studies.study import Study


def run(study: Study, folder: Path, executor: Executor | None) -> Result:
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
    with figures_of(result, variable, study.graph) as figures:
        write_report(result, folder / "report.html", figures, study.title, study.text)
    return result


def _planned(study: Study) -> Work:
    """The comparison, in which each policy that is yet to be tuned has its first candidate."""
    if not study.tuning:
        return prepare(**study.arguments)
    firsts = {name: candidates[0].policy for name, candidates in _candidates(study)}
    arguments: dict = study.arguments | {"policy": firsts}
    return prepare(**arguments)


def _candidates(study: Study) -> list[tuple[str, list[Candidate]]]:
    given = study.tuning["policies"] if study.tuning else {}
    return [(name, Candidates(name, policies).coarse()) for name, policies in given.items()]


def dry_run(study: Study) -> str:
    work = _planned(study)
    tuning = ""
    if study.tuning:
        count = sum(len(candidates) for _, candidates in _candidates(study))
        tuning = f"\ntuning: first, {count:,} candidates of up to {study.tuning['runs']} runs each"
    workers = len(work.context.for_each_worker())
    seconds = estimated_seconds(work)
    unit, size = ("hours", 3600) if seconds > 7200 else ("minutes", 60)
    time = f"{seconds / size:.1f} {unit}" if seconds > 120 else f"{seconds:.0f} seconds"
    return (
        f"work:   {len(work.cells):,} cells of {work.runs:,} runs, {work.total_rounds:,} rounds\n"
        f"memory: {work.result_bytes / 2**20:,.1f} MiB for the result, and as much on disk; "
        f"{work.tile_bytes / 2**20:,.1f} MiB for each of {workers} workers\n"
        f"time:   about {time} on this machine{tuning}"
    )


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
