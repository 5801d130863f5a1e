"""Runs the CUDA tests, resumes killed runs, times the Paper-size networks, and prints a table.

python -m benchmarks.gpu_check
"""

import logging
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from logging.handlers import BufferingHandler
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import psutil
import torch

import seqbench
from seqbench.engine import events as on
from seqbench.engine.batches import BatchMaker
from seqbench.engine.plan import batch_slices
from seqbench.notices import log
from seqbench.runner import harness
from seqbench.runner.devices import find_device, repeatable, require_working, wait_for
from seqbench.runner.driver import Driver
from seqbench.runner.recording import describe_platform
from seqbench_baselines import Learner
from seqbench_baselines.networks.fast.backend import has_native_bf16

# The networks, images and batches are of Paper size. Only the number of images and epochs is cut.
_HELD_OUT = {"validation_size": 500, "test_size": 500}
_STAGES = {"epoch_size": 4_500, "stages": 3, "criterion": 0.05}
LOADS: dict[str, dict[str, Any]] = {
    "Mastery-Color-Paper-v2": _HELD_OUT | _STAGES | {"train_size": 4_500},
    "Path-Blur-Textures-Paper-v0": _HELD_OUT | {"train_size": 2_560, "epochs": 2},
}
TEST_SECONDS, KILLED_RUN_SECONDS, TIMED_SECONDS = 300, 60, 5

Check = tuple[str, Callable[[], str]]  # its name, and what gives its result


class Failed(Exception):
    """A check ran and gave the wrong result."""


def marked_tests(marker: str, folder: Path = Path(__file__).parents[1] / "tests") -> str:
    """Run the tests with this marker, and say how many passed. A skipped test is a failure."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-m", marker, f"--junitxml={report}"]
        done = subprocess.run(
            [*command, str(folder)], stdout=subprocess.PIPE, timeout=TEST_SECONDS, check=False
        )
        print(done.stdout.decode(errors="replace"), file=sys.stderr)
        suite = ElementTree.parse(report).getroot()[0].attrib
    counts = {key: int(suite[key]) for key in ("tests", "failures", "errors", "skipped")}
    if done.returncode or counts["skipped"]:
        raise Failed(", ".join(f"{n} {what}" for what, n in counts.items()))
    return f"{counts['tests']} passed"


def _run(name: str, options: dict[str, Any], device: torch.device, out: str | None) -> Any:
    return seqbench.run(seqbench.make(name, **options), Learner, device=device, out=out)


def _run_until_killed(*arguments: Any) -> None:
    """Begin a run, and kill the process in the second batch of the second stage."""
    handle, batches = Driver.handle, []

    def handle_or_die(driver: Driver, event: on.Event) -> None:
        handle(driver, event)
        if isinstance(event, on.BeginStage):
            batches.append(0)
        elif isinstance(event, on.Train):
            batches[-1] += 1
            if batches[1:] == [2]:
                psutil.Process().kill()

    harness.CHECKPOINT_SECONDS = 0
    Driver.handle = handle_or_die  # type: ignore[method-assign, assignment]
    _run(*arguments)


def killed_and_resumed(name: str, options: dict[str, Any], device: torch.device) -> str:
    """Kill a run, resume it, and require that it equals an unbroken run."""
    unbroken, said, level = _run(name, options, device, None), BufferingHandler(10**6), log.level
    with tempfile.TemporaryDirectory() as out:
        arguments = name, options, device, out
        child = get_context("spawn").Process(target=_run_until_killed, args=arguments)
        child.start()
        child.join(KILLED_RUN_SECONDS)
        child.kill()
        child.join()
        log.addHandler(said)
        log.setLevel(logging.INFO)
        try:
            resumed = _run(*arguments)
        finally:
            log.removeHandler(said)
            log.setLevel(level)
    if not any(line.getMessage().startswith("Resuming") for line in said.buffer):
        raise Failed("there was no unfinished run to resume")
    if resumed.observations != unbroken.observations:
        raise Failed("differs from an unbroken run")
    return "equals an unbroken run"


def throughput(name: str, options: dict[str, Any], device: torch.device, precision: Any) -> str:
    """Measure the trials a second in the second stage, including the making of batches."""
    scenario = seqbench.make(name, **options)
    maker, plan = BatchMaker(scenario, device), scenario.plan(0)
    learner, trials = Learner(maker.spec, 0, precision=precision), plan.epoch(2, 1)
    parts = batch_slices(len(trials.ids), scenario.rules.batch_size)

    def epoch() -> int:
        for batch in maker.batches(trials, parts, plan.transform(2)):
            learner.learn(batch)
        wait_for(device)
        return trials.tasks.size

    with repeatable(device):
        epoch()  # loads the kernels
        started, done = time.perf_counter(), 0
        while not done or time.perf_counter() - started < TIMED_SECONDS:
            done += epoch()
        rate = done / (time.perf_counter() - started)
    if not all(weight.isfinite().all() for weight in learner.network.parameters()):
        raise Failed("the weights are no longer finite")
    _, height, width = maker.spec.image_shape
    return (
        f"{rate:,.0f} trials/s ({learner.network.network_name}, {width}×{height}, "
        f"batches of {scenario.rules.batch_size:,})"
    )


def checks(device: torch.device, loads: dict[str, dict[str, Any]]) -> Iterator[Check]:
    """Yield the checks of resuming and of speed for each scenario."""
    for name, options in loads.items():
        yield f"`{name}`, killed and resumed", partial(killed_and_resumed, name, options, device)
        for precision in ("fp32", "bf16") if has_native_bf16(device) else ("fp32",):
            timed = partial(throughput, name, options, device, precision)
            yield f"`{name}`, training in {precision}", timed


def print_table(device: torch.device, rows: list[Check]) -> bool:
    """Run every check, even after a failure, print a table, and return whether all passed."""
    where, lines, passed = describe_platform("harness", device), [], True
    for name, check in rows:
        print(f"{name} ...", file=sys.stderr)
        try:
            result = check()
        except Failed as failure:
            result, passed = f"FAILED: {failure}", False
        except Exception as error:
            traceback.print_exception(error)
            result, passed = f"FAILED: {type(error).__name__}", False
        lines.append(f"| {name} | {result} |")
    heading = f"| check | {where.device}, PyTorch {where.versions['torch']} |"
    print(heading, "| --- | --- |", *lines, sep="\n")
    return passed


def main() -> None:
    """Run all checks on the GPU, and exit with 1 if one fails."""
    if not torch.cuda.device_count():
        sys.exit("The GPU check needs an NVIDIA GPU, and PyTorch finds none on this machine.")
    try:
        device = require_working(find_device("cuda"))
    except seqbench.InputError as error:
        sys.exit(str(error))
    rows: list[Check] = [("CUDA tests", partial(marked_tests, "gpu")), *checks(device, LOADS)]
    sys.exit(0 if print_table(device, rows) else 1)


if __name__ == "__main__":
    main()
