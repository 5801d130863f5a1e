"""Running jobs on this machine. Each gets its own process, so that none can affect another."""

import multiprocessing
import os
import shutil
import sys
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

import filelock
import psutil

from seqbench.files import cannot_write
from seqbench.notices import log
from seqbench.records.record import FILE_NAME
from seqbench.runner.agents import parts_of, registered
from seqbench.studies.jobs import LOG_NAME, Job, Outcome, Starter
from seqbench.studies.worker import SECONDS_TO_CHECKPOINT, Exit, work

_MIN_FREE_BYTES = 2**16
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_POLL_SECONDS = 1.0
_MAX_HANDLES = 60  # the most that Windows can wait for at once
_WINDOWS_CRASH = 0xC0000000  # on Windows, an exit status from here up means a crash
_IMPORTED_BY_EVERY_RUN = (
    "seqbench.cli",
    "seqbench.data.sources.rendered",
    "seqbench.runner.harness",
    "seqbench.studies.worker",
    "torch._dynamo",  # every optimiser imports it
)


@dataclass(frozen=True, eq=False)
class _Worker:
    job: Job
    device: str
    process: BaseProcess
    keep_running: Connection  # closing it tells the worker to take a checkpoint and end


def usable_cores() -> int:
    """Return the number of physical cores that this process may use."""
    allowed = psutil.Process().cpu_affinity() if sys.platform == "linux" else None
    return min(psutil.cpu_count(logical=False) or 1, len(allowed) if allowed else 10**6)


def devices_of_workers(device: str, workers: int | None, threads: int) -> list[str]:
    """Return the device of each worker. By default there is one per GPU, or per `threads` cores."""
    import torch

    from seqbench.runner.devices import find_device

    found = find_device(device)
    if found.type == "cpu":
        return ["cpu"] * (workers or max(1, usable_cores() // threads))
    every = found.type == "cuda" and ":" not in device
    names = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if every else [str(found)]
    return [names[i % len(names)] for i in range(workers or len(names))]


def starter(device: str, workers: int | None) -> Starter:
    """Return a function that runs jobs on this machine."""

    def start(jobs: list[Job], out: Path) -> Generator[Outcome, None, None]:
        threads = max((job.threads for job in jobs), default=1)
        return run_locally(jobs, devices_of_workers(device, workers, threads))

    return start


def run_locally(jobs: list[Job], devices: list[str]) -> Generator[Outcome, None, None]:
    """Run the jobs with one worker for each item of `devices`, and yield each outcome.

    Closing the generator stops the workers. A run that another command is working on is postponed
    until that command releases it.
    """
    context, waiting, free = _context(jobs), deque(jobs), devices[::-1]
    running, busy, killed = list[_Worker](), list[Job](), set[Path]()
    try:
        while waiting or running or busy:
            while waiting and free:
                running.append(_start(context, waiting.popleft(), free.pop()))
            for worker in _ended(running):
                job, status = worker.job, worker.process.exitcode or 0
                running.remove(worker)
                worker.keep_running.close()
                free.append(worker.device)
                if status == Exit.BUSY:
                    log.info("Another command is making the run %s. Waiting for it.", job)
                    busy.append(job)
                elif _was_killed(status) and job.folder not in killed:
                    log.warning("The worker of %s was killed. Resuming the run.", job)
                    killed.add(job.folder)
                    waiting.appendleft(job)
                else:
                    yield _outcome(job, status)
            for job in [each for each in busy if not _is_locked(each)]:
                busy.remove(job)
                waiting.append(job)
    finally:
        _stop(running)


def _context(jobs: list[Job]) -> Any:
    """Return the multiprocessing context in which to start workers.

    On Linux, workers are forked from a server that has already imported what they need. The server
    runs no agent and imports none of the user's files, so every run starts in the same state.
    Forking is impossible on Windows and unsafe on macOS, so there each worker does its own imports.
    """
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    names = {part for agent in {job.agent for job in jobs} for part in parts_of(agent)}
    names.add("sequential")  # the learner that a user's mechanism runs in
    points = [point for name, point in registered().items() if name in names]
    ours = [point.module for point in points if point.dist and point.dist.name == "seqbench"]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_IMPORTED_BY_EVERY_RUN, *ours])
    return context


def _start(context: Any, job: Job, device: str) -> _Worker:
    try:
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / LOG_NAME).touch()
    except OSError as error:
        raise cannot_write(job.folder, error) from None
    before, (theirs, ours) = dict(os.environ), context.Pipe(duplex=False)
    os.environ.update(
        dict.fromkeys(_THREAD_VARIABLES, str(job.threads))
    )  # libraries read it on import
    try:
        arguments = (job, device, os.environ | job.environment, theirs)
        process = context.Process(target=work, args=arguments)
        with _without_main_module():
            process.start()
    finally:
        theirs.close()
        os.environ.clear()
        os.environ.update(before)
    return _Worker(job, device, process, ours)


@contextmanager
def _without_main_module() -> Iterator[None]:
    """Hide the user's script from multiprocessing, which would run it again in every worker."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _ended(running: list[_Worker]) -> list[_Worker]:
    """Wait until a worker ends, but no longer than a moment, and return those that have ended."""
    if not running:
        time.sleep(_POLL_SECONDS)
        return []
    wait([worker.process.sentinel for worker in running[:_MAX_HANDLES]], _POLL_SECONDS)
    return [worker for worker in running if not worker.process.is_alive()]


def _is_locked(job: Job) -> bool:
    try:
        with filelock.FileLock(job.folder / ".lock", timeout=0):
            return False
    except filelock.Timeout:
        return True


def _was_killed(status: int) -> bool:
    return status < 0 or status >= _WINDOWS_CRASH


def _outcome(job: Job, status: int) -> Outcome:
    path = job.folder / LOG_NAME
    if status == Exit.FINISHED and (job.folder / FILE_NAME).exists():
        with suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is open
            path.unlink()
        return Outcome(job)
    if (
        path.exists() and shutil.disk_usage(path).free < _MIN_FREE_BYTES
    ):  # then the log cannot say so
        full = "The disk is full. Make room, and repeat the command."
        return Outcome(job, full, path, was_prevented=True)
    if _was_killed(status):
        how = f"by signal {-status}" if status < 0 else f"with status {status:#x}"
        killed = f"The worker was killed twice, {how}. Is there enough memory?"
        return Outcome(job, killed, path, was_prevented=True)
    lines = path.read_text("utf-8", "replace").strip().splitlines() if path.exists() else []
    failure = lines[-1] if lines and status else "The worker ended early."
    return Outcome(job, failure, path, was_prevented=status != Exit.FAILED)


def _stop(workers: list[_Worker]) -> None:
    deadline = time.monotonic() + SECONDS_TO_CHECKPOINT
    try:
        for worker in workers:
            worker.keep_running.close()
        for worker in workers:
            worker.process.join(max(0, deadline - time.monotonic()))
    finally:  # also on a second Ctrl-C
        for worker in workers:
            worker.process.kill()
            worker.process.join()
