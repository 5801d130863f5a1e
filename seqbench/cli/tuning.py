"""The command `seqbench tune`."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seqbench.cli.arguments import Device, Import, Workers
from seqbench.cli.stopping import stoppable
from seqbench.files import user_path, write_text
from seqbench.notices import log
from seqbench.records.record import load
from seqbench.text import aligned, cell, labelled, printable

if TYPE_CHECKING:
    from seqbench.studies.tuning import Setting

_STOPPED = "Stopped. The same command resumes the tuning."


def tune(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.toml", help="A study on seeds from 1000 up.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the runs. By default runs/NAME, after the file's name."),
    ] = None,
    workers: Workers = None,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Threads for each run.")] = 1,
    device: Device = "cpu",
    import_: Import = None,
) -> None:
    """Choose each agent's options on validation images, and write the study for seeds 0 to 9."""
    from seqbench.studies import jobs, local, tracking, tried, tuning

    file, out = user_path(file), user_path(out or Path("runs", file.stem))
    planned = jobs.plan_study(file, out, threads)
    every = [job for job, _ in planned]
    tuning.require_fair(every)
    tuning.study_file(file)
    left = tracking.unfinished(planned)
    devices = local.devices_of_workers(device, workers, threads)
    with stoppable(_STOPPED):
        failures = tracking.follow(left, local.run_locally(left, devices))
    for failure in failures:
        log.error(tracking.describe_failure(failure))

    failed = {failure.job.folder for failure in failures}
    records = {
        job.folder: done.record if done else load(job.folder)
        for job, done in planned
        if job.folder not in failed
    }
    prevented = [failure.job.folder for failure in failures if failure.was_prevented]
    methods = tuning.choose(every, records, prevented)
    for name, settings in methods.items():
        print(printable(name), *_table(settings), "", sep="\n")

    from seqbench.studies.sensitivity import save_sensitivity

    table = tried.Tuning(tried=[each.tried() for own in methods.values() for each in own])
    chosen = [each for own in methods.values() for each in own if each.chosen]
    with stoppable(_STOPPED):
        # An earlier tuning's choice no longer holds.
        tuning.study_file(file).unlink(missing_ok=True)
        write_text(out / tried.FILE_NAME, table.model_dump_json(indent=1) + "\n")
        study = tuning.write_study(file, chosen) if chosen else None
        save_sensitivity(methods, out / "sensitivity.png")
    log.info("Table: %s\nFigure: %s", out / tried.FILE_NAME, out / "sensitivity.png")
    if study:
        print("Next:", _study_command(study, threads, device))
    for name, settings in methods.items():
        if any(each.is_untried for each in settings):
            log.error(
                "Nothing is chosen for %s, because a setting that may be the best could not be "
                "tried. Remove the cause above, or that setting, and repeat the command.",
                printable(name),
            )
        elif not any(each.chosen for each in settings):
            log.error("No setting of %s completed on every seed. Try others.", printable(name))
    raise typer.Exit(int(len(chosen) < len(methods)))


def _table(settings: "list[Setting]") -> list[str]:
    rows = [["", "options", settings[0].measure.name]]
    for each in settings:
        given = labelled("", each.job.agent_options).strip() or "defaults"
        lack = "could not be tried" if each.is_untried else "failed or did not finish"
        mean = lack if each.mean is None else cell(each.mean, each.measure.form)
        rows.append(["chosen" if each.chosen else "", given, mean])
    return aligned(rows, left=2)


def _study_command(study: Path, threads: int, device: str) -> str:
    """Return the command that runs the study as the tuning was run, quoted for the shell."""
    words = ["seqbench", "study", str(study)]
    words += ["--threads", str(threads)] if threads != 1 else []
    words += ["--device", device] if device != "cpu" else []
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
