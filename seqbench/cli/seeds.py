"""`seqbench run` on several seeds, which is a study of one scenario and one agent."""

import typer

from seqbench.cli.stopping import stoppable
from seqbench.notices import log
from seqbench.records.groups import grouped
from seqbench.records.record import load
from seqbench.reports.summary import across_seeds
from seqbench.studies import local, tracking
from seqbench.studies.jobs import Planned


def run_seeds(planned: list[Planned], device: str, workers: int | None) -> None:
    """Carry out the runs that have not finished, and print the means over all the seeds."""
    jobs, left = [each.job for each in planned], tracking.unfinished(planned)
    devices = local.devices_of_workers(device, workers, jobs[0].threads)
    with stoppable("Stopped. The same command resumes the runs."):
        failures = tracking.follow(left, local.run_locally(left, devices))
    for failure in failures:
        log.error(tracking.describe_failure(failure))
    below = jobs[0].folder.parent
    if failures:  # a mean without the failed runs could be too good
        print(f"{len(jobs) - len(failures)} of {len(jobs)} runs are finished, below {below}")
        raise typer.Exit(1)
    records = (done.record if done else load(job.folder) for job, done in planned)
    print(*map(across_seeds, grouped(records)), sep="\n\n\n")
    log.info("Records: %s", below)
