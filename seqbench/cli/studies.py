"""The commands for many runs: study, report and compare."""

import json
from pathlib import Path
from typing import Annotated

import typer

from seqbench.cli.arguments import Folders, Import, Workers
from seqbench.cli.settings import parse_pairs
from seqbench.cli.stopping import stoppable
from seqbench.errors import InputError
from seqbench.files import user_path
from seqbench.metrics import comparison
from seqbench.notices import log
from seqbench.records.groups import grouped, load_all
from seqbench.reports import tables

_DAY = 1440


def study(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The grid of runs.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The runs go below it. By default runs/ and the file's name."),
    ] = None,
    workers: Workers = None,
    threads: Annotated[
        int, typer.Option(min=1, max=256, help="Of each run. They change its rounding.")
    ] = 1,
    device: Annotated[
        str | None,
        typer.Option(help="cpu, cuda, mps or auto. By default cpu, or cuda with --gpus."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs, and stop.")] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the runs as job arrays.")] = False,
    partition: Annotated[str | None, typer.Option(help="Slurm's partition.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="GPUs for each Slurm job.")] = None,
    minutes: Annotated[
        int | None,
        typer.Option(
            min=2, help="A Slurm job's time limit, at which it is requeued. By default a day."
        ),
    ] = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Any other option of sbatch.")
    ] = None,
    import_: Import = None,
) -> None:
    """Run a grid of scenarios, options, agents and seeds. The same command goes on with it."""
    from seqbench.studies import jobs, local, tracking
    from seqbench.studies.slurm import Request, require_slurm, run_on_slurm

    if not slurm and (partition or gpus is not None or minutes or sbatch):
        raise InputError("--partition, --gpus, --minutes and --sbatch are for Slurm. Add --slurm.")
    out, device = user_path(out or Path("runs", file.stem)), device or ("cuda" if gpus else "cpu")
    planned = jobs.plan_study(user_path(file), out, threads)
    left = [each.job for each in planned if not each.finished]
    log.info("Runs: %d, of which %d are finished.", len(planned), len(planned) - len(left))
    if dry_run:
        print(*(f"{'done ' if done else 'to do'}  {job}" for job, done in planned), sep="\n")
        return
    if slurm:
        require_slurm()
        more = parse_pairs(sbatch, "--sbatch")
        request = Request(device, gpus or 0, minutes or _DAY, partition, workers, more)
        outcomes = run_on_slurm(left, request, out / "slurm")
    else:
        outcomes = local.run_locally(left, local.devices_of_workers(device, workers, threads))
    with stoppable("Stopped. The same command goes on with the study."):
        failures = tracking.follow(left, outcomes)
    for failure in failures:
        log.error(tracking.describe_failure(failure))
    print(f"{len(planned) - len(failures)} of {len(planned)} runs are finished, below {out}")
    raise typer.Exit(int(bool(failures)))


def report(
    folders: Folders,
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("report"),
    import_: Import = None,
) -> None:
    """Write figures, tables and one HTML page about finished runs."""
    groups = grouped(load_all(folders))
    from seqbench.reports.report import write_report

    print(write_report(groups, user_path(out)))


def compare(
    a: Annotated[Path, typer.Argument(metavar="DIR_A", help="The reference's runs.")],
    b: Annotated[Path, typer.Argument(metavar="DIR_B", help="The candidate's runs.")],
    tolerance: Annotated[
        float | None,
        typer.Option(help="Exit with 1 if B is worse by more: a share for trials, else an amount."),
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="What to guard. By default the family's headline.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    import_: Import = None,
) -> None:
    """Compare two sets of runs, paired by seed."""
    guarding = tolerance is not None or bool(metric)
    pairs = comparison.pairs(a, b, whole=guarding)
    found = comparison.regressions(pairs, tolerance or 0.0, metric or ()) if guarding else []
    if as_json:
        print(json.dumps([comparison.describe(*pair) for pair in pairs], allow_nan=False))
    else:
        print(*(tables.comparison(*pair) for pair in pairs), sep="\n\n\n")
    for line in found:
        log.error("REGRESSION  %s", line)
    raise typer.Exit(int(bool(found)))
