"""The `jaxbandits` command: arguments in, library calls out."""

import argparse
import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import jax

from jaxbandits import __version__, load
from jaxbandits.core.checks import as_integer, one_of
from jaxbandits.engine.backends.base import DeviceError
from jaxbandits.engine.backends.disk_cache import cache_folder
from jaxbandits.theory.case import name_of

_INTERRUPTED = 130
_MAX_WORKERS = 1024
_EXPLAINED = OSError, ValueError, TypeError, ArithmeticError, ModuleNotFoundError, DeviceError


def start() -> int:
    """The console entry point. Unlike `main`, it changes settings of the whole process."""
    os.environ["MPLBACKEND"] = "Agg"
    warnings.formatwarning = lambda message, *_, **__: f"jaxbandits: note: {message}\n"
    with contextlib.suppress(ValueError):  # which the command reports, once it plays
        if jax.config.jax_compilation_cache_dir is None and cache_folder():  # type: ignore[attr-defined]
            jax.config.update("jax_compilation_cache_dir", str(cache_folder()))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return arguments.command(arguments) or 0
    except KeyboardInterrupt:
        print("jaxbandits: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except _EXPLAINED as error:
        if arguments.traceback:
            raise
        print(f"jaxbandits: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jaxbandits", description="Simulate linear bandits.")
    parser.add_argument("--version", action="version", version=f"jaxbandits {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        function: Callable[..., int | None], summary: str, out: str = "", metavar: str = "FOLDER"
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(function.__name__.strip("_"), help=summary, description=summary)
        if out:
            sub.add_argument("--out", type=Path, metavar=metavar, help=f"default: {out}")
        sub.add_argument("--traceback", action="store_true", help="show where an error arose")
        sub.set_defaults(command=function)
        return sub

    command(_demo, "run all three settings, and draw regrets and bounds", "jaxbandits-demo")

    run = command(_run, "run a study, or resume it", "the study's name, then -results")
    run.add_argument("study", help="a study file, or the name of a built-in study")
    run.add_argument("--dry-run", action="store_true", help="print the work, memory and time")
    run.add_argument("--runs", type=int, help="in place of the study's number of runs")
    where = run.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="start a local Dask cluster")
    where.add_argument("--scheduler", metavar="ADDRESS", help="join a running Dask cluster")

    studies = command(_studies, "list the built-in studies, or copy one", "NAME.toml", "FILE")
    studies.add_argument("name", nargs="?", help="the study to copy")

    plot = command(_plot, "draw a result as PDF, PNG and LaTeX", "the result's folder")
    plot.add_argument("result", type=Path, help="a result.nc, or the folder that holds it")
    plot.add_argument("--variable", help="what to draw, in place of the regret")
    plot.add_argument("--log", action=argparse.BooleanOptionalAction, help="log-log axes")

    verify = command(_verify, "test the sources' claims by experiment", "jaxbandits-verify")
    verify.add_argument("claims", nargs="*", metavar="CLAIM", help="by default all")
    verify.add_argument("--list", action="store_true", help="name the claims, and stop")
    verify.add_argument("--thorough", action="store_true", help="start from 16 times the runs")
    verify.add_argument("--search", action="store_true", help="also search for worst cases")
    verify.add_argument("--seed", type=int, default=0)

    benchmark = command(_benchmark, "race the back ends and textbook JAX, and print a table")
    benchmark.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    benchmark.add_argument("--runs", type=int, help="default: 2,048 on a CPU, and else 131,072")
    benchmark.add_argument("--horizon", type=int, help="default: 250 to 2,000, by the shape")
    benchmark.add_argument("--shape", type=int, nargs=2, action="append", metavar=("DIM", "ARMS"))
    return parser


def _folder(given: Path | None, default: str | Path) -> Path:
    folder = Path(given or default)
    if folder.is_file():
        raise NotADirectoryError(f"--out must be a folder, but {folder} is a file")
    return folder


def _demo(arguments: argparse.Namespace) -> None:
    from jaxbandits.studies import demo

    folder, done = _folder(arguments.out, "jaxbandits-demo"), []
    folder.mkdir(parents=True, exist_ok=True)
    for panel in demo.panels():
        print(demo.table(panel), flush=True)
        done.append(panel)
    demo.draw(done, folder / "demo.png")
    print(f"Wrote {folder / 'demo.png'}")


def _run(arguments: argparse.Namespace) -> None:
    from jaxbandits.results.curves import cut_short
    from jaxbandits.results.report import main_variable
    from jaxbandits.studies import runner
    from jaxbandits.studies.study import find, read_study

    path = find(arguments.study)
    folder, study = _folder(arguments.out, f"{path.stem}-results"), read_study(path)
    if arguments.runs is not None:
        study.arguments["runs"] = arguments.runs
    if arguments.workers is not None:
        as_integer("--workers", arguments.workers, 1, _MAX_WORKERS)
    if arguments.dry_run:
        print(runner.dry_run(study))
        return
    with runner.cluster(arguments.workers, arguments.scheduler) as executor:
        result, verdicts = runner.run(study, folder, executor)
    variable = main_variable(result)
    table = result._summary_without_repeats(variable)[["round", "runs", "mean", "sem", "bound"]]
    if cut := cut_short(result.data, result.cases, variable):
        table = table.assign(cut_short=[cut.get(case, 0) for case in result.cases])
    print(f"{study.title}: {variable}")
    print(table.to_string(max_rows=60, float_format="{:,.2f}".format, na_rep="-"))
    if cut:
        print("The horizon cut runs short, so those means may yet rise: raise the horizon.")
    for row in result.settings.get("tuning", {}).get("tried", []):
        if row["chosen"] and row["labels"]:
            print(f"{row['policy']} was tuned to {name_of(row['labels'])}, as tuning.csv shows")
    if study.settling is not None:
        print(verdicts)
    settled = ", verdicts.csv" * (study.settling is not None)
    print(f"Wrote result.nc, summary.csv, table.csv{settled} and report.html in {folder}")


def _studies(arguments: argparse.Namespace) -> None:
    from jaxbandits.studies.study import built_in, title_of

    studies = built_in()
    if arguments.name is None:
        print("\n".join(f"{name:12}{title_of(path)}" for name, path in studies.items()))
        return
    original = studies[one_of("the built-in study", arguments.name, studies)]
    copy = arguments.out or Path(original.name)
    with copy.open("xb") as file:  # fails if the file exists, which may hold a user's edits
        file.write(original.read_bytes())
    print(f"Wrote {copy}")


def _plot(arguments: argparse.Namespace) -> None:
    from jaxbandits.studies.runner import draw

    path = arguments.result / "result.nc" if arguments.result.is_dir() else arguments.result
    result, folder = load(path), _folder(arguments.out, path.parent)
    if arguments.variable is not None:
        one_of("--variable", arguments.variable, result.data.data_vars)
    folder.mkdir(parents=True, exist_ok=True)
    written = draw(result, folder, arguments.variable, arguments.log)
    print(f"Wrote {', '.join(path.name for path in written)} in {folder}")


def _verify(arguments: argparse.Namespace) -> int:
    from jaxbandits.claims import verify
    from jaxbandits.claims.claim import Trial

    claims = [verify.CLAIMS[one_of("the claim", x, verify.CLAIMS)] for x in arguments.claims]
    claims = claims or list(verify.CLAIMS.values())
    if arguments.list:
        print("\n".join(f"{claim.name:20}{claim.source}" for claim in claims))
        return 0
    trial, findings = Trial(arguments.seed, arguments.thorough, arguments.search), []
    folder = _folder(arguments.out, "jaxbandits-verify")
    folder.mkdir(parents=True, exist_ok=True)
    for finding in verify.findings(claims, trial):
        print(verify.line(finding), flush=True)
        findings.append(finding)
    report = folder / "report.html"
    verify.write_report(report, findings, trial)
    failed = sum(not finding.is_sound for finding in findings)
    print(f"{len(findings) - failed} of {len(findings)} as expected. Wrote {report}")
    return int(failed > 0)


def _benchmark(arguments: argparse.Namespace) -> None:
    from jaxbandits.studies import benchmark

    def checked(name: str, value: int | None, least: int) -> int | None:
        return None if value is None else as_integer(name, value, least, 2**24)

    shapes = [(dim, arms) for dim, arms in arguments.shape or benchmark.HORIZONS]
    checked("--shape", min(map(min, shapes)), 2)
    sizes = checked("--runs", arguments.runs, 32), checked("--horizon", arguments.horizon, 10)
    for line in benchmark.report(shapes, arguments.dtype, *sizes):
        print(line, flush=True)
