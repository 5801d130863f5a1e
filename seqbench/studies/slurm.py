"""Running jobs as Slurm job arrays, through submitit."""

import getpass
import os
import re
import shutil
import subprocess
import time
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqbench.errors import InputError, missing_extra
from seqbench.files import cannot_write
from seqbench.notices import log
from seqbench.records.record import FILE_NAME
from seqbench.studies.jobs import Job, Outcome

_MAX_ARRAY_SIZE = 1000  # Slurm's default limit
_MAX_REQUEUES = 50
_MAX_IDLE_REQUEUES = 2  # in a row, with nothing new saved; pre-emption can cause a few
_POLL_SECONDS = 5.0
_POLLS_FOR_FILES = 4  # after a job has left the queue; a shared file system shows them late
_NO_RECORD = "The job ended without a record. It was cancelled, or ran out of memory or time."
_JOB_VARIABLE = re.compile(r"SLURM_(?!CONF|CLUSTERS|JWT)")
_RESERVED_OPTIONS = {  # sbatch options that are needed to track and requeue the jobs
    "time": "Use --minutes.",
    "array": "Use --workers to limit how many jobs run at once.",
    **dict.fromkeys(("output", "open_mode", "signal", "nodes", "ntasks"), "Drop it."),
}


@dataclass(frozen=True)
class Request:
    """The resources that each run requests from the cluster."""

    device: str
    gpus: int
    minutes: int
    partition: str | None
    at_once: int | None
    sbatch: dict[str, str]

    def __post_init__(self) -> None:
        """Check the options, since submitit writes them into a script without escaping them."""
        for key, value in (("partition", self.partition or ""), *self.sbatch.items()):
            if key in _RESERVED_OPTIONS:
                raise InputError(f"A study sets sbatch's {key} itself. {_RESERVED_OPTIONS[key]}")
            if not (re.fullmatch(r"\w+", key, re.ASCII) and value.isprintable()):
                raise InputError(f"{key!r} = {value!r} is not an option of sbatch. Correct it.")


def require_slurm() -> None:
    """Raise `InputError` unless submitit and Slurm's commands are available."""
    if find_spec("submitit") is None:
        raise missing_extra("submitit", "slurm")
    for command in ("sbatch", "srun", "squeue", "scancel"):
        if not shutil.which(command):
            raise InputError(f"{command} is not found. Run on a login node, or drop --slurm.")


@dataclass
class _Task:
    idle: int = 0

    def __call__(self, job: Job, device: str) -> str | None:
        """Carry out the run, and return the reason if it fails."""
        import submitit

        try:
            job.run(device)
        except (InputError, submitit.core.utils.UncompletedJobError) as error:
            return f"Error: {error}"
        except Exception as error:
            traceback.print_exc()
            return f"{type(error).__name__}: {error}"
        return None

    def checkpoint(self, job: Job, device: str) -> Any:
        """Requeue the job. submitit calls this shortly before the time limit."""
        import submitit

        from seqbench.runner.harness import progressed

        self.idle = 0 if progressed.is_set() else self.idle + 1
        if self.idle > _MAX_IDLE_REQUEUES:
            raise InputError(
                f"The job was stopped {self.idle} times without saving any progress. Raise "
                "--minutes, or give the agent state_dict() and load_state_dict(state)."
            )
        return submitit.helpers.DelayedSubmission(self, job, device)


def run_on_slurm(jobs: list[Job], request: Request, logs: Path) -> Generator[Outcome, None, None]:
    """Submit the jobs, and yield each outcome. Closing the generator cancels the rest."""
    for start in range(0, len(jobs), _MAX_ARRAY_SIZE):
        waiting = _submit(jobs[start : start + _MAX_ARRAY_SIZE], request, logs)
        absent = dict.fromkeys(waiting, 0)
        try:
            while waiting:
                time.sleep(_POLL_SECONDS)
                queued = _queued()
                for name, (job, submitted) in list(waiting.items()):
                    absent[name] = 0 if queued is None or name in queued else absent[name] + 1
                    answered = submitted.paths.result_pickle.exists()
                    failure = _failure(job, submitted, answered)
                    if (answered and failure != _NO_RECORD) or absent[name] >= _POLLS_FOR_FILES:
                        del waiting[name]
                        yield Outcome(job, failure, submitted.paths.stdout)
        finally:
            if waiting:
                subprocess.run(["scancel", "--quiet", *waiting], check=False)


def _submit(jobs: list[Job], request: Request, logs: Path) -> dict[str, tuple[Job, Any]]:
    import submitit

    if re.search(r"[%\\\n]", str(logs.absolute())):
        raise InputError(
            f"Slurm reads a % or \\ in {logs.absolute()} as a pattern. Choose another --out."
        )
    try:
        executor = submitit.SlurmExecutor(logs.absolute(), max_num_timeout=_MAX_REQUEUES)
        executor.update_parameters(
            job_name="seqbench",
            wckey=None,  # a cluster that enforces these would refuse submitit's default
            partition=request.partition,
            time=request.minutes,
            gpus_per_node=request.gpus or None,
            cpus_per_task=jobs[0].threads,
            array_parallelism=request.at_once or _MAX_ARRAY_SIZE,
            signal_delay_s=30,
            stderr_to_stdout=True,
            setup=[
                f"export OMP_NUM_THREADS={jobs[0].threads}",
                "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK",  # not inherited in 22.05 to 23.02
            ],
            additional_parameters={
                key: value.lower() == "true" or value for key, value in request.sbatch.items()
            },
        )
        with _outside_any_job():
            submitted = executor.map_array(_Task(), jobs, [request.device] * len(jobs))
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        reason = " ".join(str(error).split())
        raise InputError(
            f"Slurm refused the jobs ({reason}). Check --partition, --gpus, --minutes and --sbatch."
        ) from None
    except OSError as error:
        raise cannot_write(logs, error) from None
    log.info("Submitted as job %s. Its logs are in %s.", submitted[0].job_id.split("_")[0], logs)
    return {each.job_id: (job, each) for job, each in zip(jobs, submitted, strict=True)}


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Hide the variables of the study's own Slurm job, which its jobs would otherwise inherit."""
    names = [
        name for name in os.environ if "SLURM_JOB_ID" in os.environ and _JOB_VARIABLE.match(name)
    ]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _queued() -> set[str] | None:
    """Return the ids of the user's queued and running jobs, or None if Slurm does not answer.

    submitit would ask `sacct` for them, which not every cluster has.
    """
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i", "-u", getpass.getuser()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else set(done.stdout.split())


def _failure(job: Job, submitted: Any, answered: bool) -> str | None:
    if (job.folder / FILE_NAME).exists():
        return None
    if answered and submitted.exception() is None:
        return submitted.result() or _NO_RECORD
    return _NO_RECORD
