"""The worker process that carries out one run of a study."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from enum import IntEnum
from multiprocessing.connection import Connection, wait
from pathlib import Path

import filelock

from seqbench.errors import InputError
from seqbench.studies.jobs import LOG_NAME, CodeEdited, Job

SECONDS_TO_CHECKPOINT = 20.0  # the time that a worker has to save once it is told to stop


class Exit(IntEnum):
    """The exit status of a worker."""

    FINISHED = 0
    FAILED = 1  # because of the agent or its options, as when training diverges
    PREVENTED = 74  # by something else, such as a lack of memory or a damaged checkpoint
    BUSY = 75  # another command is working on this run


def work(job: Job, device: str, environment: dict[str, str], study: Connection) -> None:
    """Carry out the run, and exit with one of the statuses in `Exit`.

    Args:
        job: The run.
        device: The name of the device to run on.
        environment: The worker's environment variables.
        study: A pipe. The run stops when the study closes the other end, or dies. A signal would
            not work, because on Windows it ends the process before it can save a checkpoint.
    """
    from seqbench.runner.harness import stop

    gc.freeze()  # collecting among the imported modules would copy the server's memory pages
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study decides what Ctrl-C does
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if wait([study], timeout=0):  # it was stopped while this process was still importing
        return
    threading.Thread(target=_stop_when_study_ends, args=(study, stop), daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)  # an agent's workers start as under `run`
    _write_output_to(job.folder / LOG_NAME)
    sys.exit(int(_run(job, device)))


def _write_output_to(log: Path) -> None:
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    # On Windows the old streams would go on treating these descriptors as a console, and fail.
    sys.stdout, sys.stderr = (
        os.fdopen(each, "w", 1, "utf-8", "backslashreplace", closefd=False) for each in (1, 2)
    )


def _run(job: Job, device: str) -> Exit:
    try:
        job.run(device)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes the run.", file=sys.stderr)
        return Exit.PREVENTED
    except Exception as error:
        status = status_after(error, job.folder)
        if not isinstance(error, InputError):
            traceback.print_exc()
        elif status != Exit.BUSY:  # the log then belongs to the other command
            print(f"Error: {error}", file=sys.stderr)
        return status
    return Exit.FINISHED


def status_after(error: BaseException, folder: Path) -> Exit:
    """Return the exit status of a run in `folder` that has raised this error."""
    import torch

    is_about_folder = isinstance(error, InputError) and str(folder) in str(error)
    if is_about_folder and isinstance(error.__context__, filelock.Timeout):
        return Exit.BUSY
    outside = (OSError, MemoryError, torch.OutOfMemoryError, CodeEdited)
    is_prevented = is_about_folder or any(
        # torch has no type of error for a lack of main memory.
        isinstance(each, outside) or "DefaultCPUAllocator" in str(each)
        for each in _with_causes(error)
    )
    return Exit.PREVENTED if is_prevented else Exit.FAILED


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__


def _stop_when_study_ends(study: Connection, stop: threading.Event) -> None:
    wait([study])
    stop.set()
    time.sleep(SECONDS_TO_CHECKPOINT)
    os._exit(Exit.PREVENTED)
