"""Running jobs on this machine, each in a process of its own, so that none can affect another."""

import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Generator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from seqbench.errors import InputError
from seqbench.files import cannot_write
from seqbench.notices import log
from seqbench.records.record import FILE_NAME
from seqbench.studies.jobs import LOG_NAME, Job, Outcome

_SECONDS_TO_CHECKPOINT = 20.0  # that a worker is given once it is told to stop
_LEAST_ROOM = 2**16  # bytes
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def usable_cores() -> int:
    """Physical ones, as far as this process may run on them."""
    allowed = psutil.Process().cpu_affinity() if sys.platform == "linux" else None
    return min(psutil.cpu_count(logical=False) or 1, len(allowed) if allowed else 10**6)


def devices_of_workers(device: str, workers: int | None, threads: int) -> list[str]:
    """By default a worker for each GPU, or for each `threads` cores."""
    import torch

    from seqbench.runner.devices import find_device

    found = find_device(device)
    if found.type == "cpu":
        return ["cpu"] * (workers or max(1, usable_cores() // threads))
    every = found.type == "cuda" and ":" not in device
    names = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if every else [str(found)]
    return [names[i % len(names)] for i in range(workers or len(names))]


def run_locally(jobs: list[Job], devices: list[str]) -> Generator[Outcome, None, None]:
    """One worker at a time on each of the devices. Closing the generator stops them."""
    # Forking from a server that has imported torch saves each run some seconds.
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["seqbench.runner.harness", "torch._dynamo"])
    waiting, free = deque((job, False) for job in jobs), devices[::-1]
    running: dict[Any, tuple[Any, Job, str, bool]] = {}
    try:
        while waiting or running:
            while waiting and free:
                (job, retried), device = waiting.popleft(), free.pop()
                worker = _start(context, job, device)
                running[worker.sentinel] = worker, job, device, retried
            for sentinel in wait(running):
                worker, job, device, retried = running.pop(sentinel)
                worker.join()
                free.append(device)
                if worker.exitcode < 0 and not retried:
                    log.warning("The worker of %s was killed. Resuming the run.", job)
                    waiting.appendleft((job, True))
                else:
                    yield _outcome(job, worker.exitcode)
    finally:
        _stop([worker for worker, *_ in running.values()])


def _start(context: Any, job: Job, device: str) -> BaseProcess:
    try:
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / LOG_NAME).touch()
    except OSError as error:
        raise cannot_write(job.folder, error) from None
    before = dict(os.environ)
    os.environ.update(dict.fromkeys(_THREADS, str(job.threads)))  # libraries read it on import
    try:
        worker = context.Process(target=_work, args=(job, device, os.environ | job.environment))
        worker.start()
    finally:
        os.environ.clear()
        os.environ.update(before)
    return worker


def _outcome(job: Job, status: int) -> Outcome:
    path = job.folder / LOG_NAME
    if status == 0 and (job.folder / FILE_NAME).exists():
        path.unlink(missing_ok=True)
        return Outcome(job)
    if path.exists() and shutil.disk_usage(path).free < _LEAST_ROOM:  # then the log cannot say so
        return Outcome(job, "The disk is full. Make room, and repeat the command.", path)
    if status < 0:
        return Outcome(job, f"Killed twice, by signal {-status}. Is there enough memory?", path)
    lines = path.read_text(errors="replace").strip().splitlines() if path.exists() else []
    return Outcome(job, lines[-1] if lines and status else "The worker ended early.", path)


def _stop(workers: list[BaseProcess]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_CHECKPOINT
    try:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
    finally:  # also on a second Ctrl-C
        for worker in workers:
            worker.kill()
            worker.join()


def _work(job: Job, device: str, environment: dict[str, str]) -> None:
    from seqbench.runner.harness import stop

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study decides what Ctrl-C does
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    study = multiprocessing.parent_process()
    if not (study and study.is_alive()):  # it was stopped while the server was still importing
        return
    threading.Thread(target=_end_with, args=(study, stop), daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method(None, force=True)  # an agent's workers start as under `run`
    with (job.folder / LOG_NAME).open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    try:
        job.run(device)
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes the run.")


def _end_with(study: BaseProcess, stop: threading.Event) -> None:
    study.join()
    stop.set()
    time.sleep(_SECONDS_TO_CHECKPOINT)
    os._exit(1)
