"""Times seqbench beside its peers, and prints the table of docs/speed.md.

python -m benchmarks.speed [ROW ...] [--repeats N]
"""

import argparse
import atexit
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import psutil
import torch

import seqbench
from benchmarks import loads, ours, peers
from seqbench.memory import keep_freed_memory
from seqbench_baselines.networks.fast.backend import has_native_bf16

RECORDS = Path(__file__).with_name("records")
_STUDY = """
scenario = "Stream-Novel-Patterns-Small-v0"
options = { tasks = 1 }
agent = "sequential"
seeds = "1000-1009"
"""

Timer = Callable[[], float]
Rows = Iterator[tuple[str, ...]]


@dataclass(frozen=True)
class Cost:
    """What one command took."""

    cpu_seconds: float
    elapsed_seconds: float
    peak_bytes: int


def _command(*arguments: object) -> Cost:
    """Run Python with these arguments in a new process."""
    before, started, peak = os.times(), time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        process = psutil.Popen(command, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{output.read()}This command failed: {' '.join(command)}")
    after = os.times()
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return Cost(cpu, time.perf_counter() - started, peak)


@cache
def _process(warm_up: Callable[[], None]) -> ProcessPoolExecutor:
    """Return a side's own process, which keeps freed memory as the `seqbench` command does."""
    process = ProcessPoolExecutor(1, get_context("spawn"), keep_freed_memory)
    atexit.register(process.shutdown)
    process.submit(warm_up).result()
    return process


def _in_our_process(measure: Timer) -> float:
    return _process(ours.warm_up).submit(measure).result()


def _in_peers_process(measure: Timer) -> float:
    return _process(peers.warm_up).submit(measure).result()


def _by_turns(label: str, own: Timer, peer: Timer, repeats: int) -> Rows:
    turns = [(own(), peer()) for _ in range(repeats)]
    ratios = [theirs / mine for mine, theirs in turns]
    seconds = (f"{median(side):.2f} s" for side in zip(*turns, strict=True))
    yield label, *seconds, f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def _training(label: str, own: Timer, peer: Timer, repeats: int) -> Rows:
    sides = partial(_in_our_process, own), partial(_in_peers_process, peer)
    return _by_turns(label, *sides, repeats)


def _shares(repeats: int) -> Rows:
    for name, share in (("the harness", ours.harness_share), ("Gymnasium", ours.gymnasium_share)):
        yield f"share of {name} in a mastery run", f"{_in_our_process(share):.1%}", "", ""


def _rendering(repeats: int) -> Rows:
    seconds = median(_in_our_process(ours.rendering) for _ in range(repeats))
    yield "rendering a scene at 160×120", f"{1000 * seconds / loads.PICTURES:.2f} ms", "", ""


def _study(repeats: int) -> Rows:
    _ = loads.novel().data  # so that the study finds its images rendered
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "study.toml"), Path(folder, "runs")
        file.write_text(_STUDY, "utf-8")
        cost = _command("-m", "seqbench", "study", file, "--out", out, "--workers", 1)
        runs = sorted(
            (path.stat().st_mtime, seqbench.load(path).seconds.total)
            for path in out.rglob("record.json")
        )
    ends, own = zip(*runs, strict=True)
    each = (ends[-1] - ends[0] - sum(own[1:])) / (len(runs) - 1)
    once = cost.elapsed_seconds - sum(own) - len(runs) * each
    measured = f"{once:.1f} s once, and {each:.2f} s a run ({each / 30:.1%} of a run of 30 s)"
    yield "a study's time outside its runs", measured, "", ""


def _report(label: str, runs: Path, repeats: int) -> Rows:
    with tempfile.TemporaryDirectory() as out:
        cost = _command("-m", "seqbench", "report", runs, "--out", out)
        figures = len([*Path(out, "figures").glob("*.png")])
    measured = f"{cost.cpu_seconds:.1f} s and {cost.peak_bytes / 1e6:,.0f} MB"
    yield f"`report` on {label} ({figures} figure{'s' * (figures != 1)})", measured, "", ""


def _largest_boards(repeats: int) -> Rows:
    for board in ("mastery", "unannounced"):
        pack = RECORDS / f"board-{board}.runs.tar.xz"
        yield from _report(f"the runs of the {board} board", pack, repeats)


def _start_up(repeats: int) -> Rows:
    yield from _by_turns(
        "`seqbench list`, against importing torch",
        lambda: _command("-m", "seqbench", "list").cpu_seconds,
        lambda: _command("-c", "import torch").cpu_seconds,
        repeats,
    )


ROWS: dict[str, Callable[[int], Rows]] = {  # each function takes the number of repeats
    "novel": partial(
        _training, "`Novel` with a user's mechanism, against a plain loop", ours.novel, peers.novel
    ),
    "permuted": partial(
        _training,
        "`Permuted` with a user's mechanism, against a plain loop",
        ours.permuted,
        peers.permuted,
    ),
    "path": partial(_training, "a path, against torchvision's pipeline", ours.path, peers.path),
    "mastery": partial(_training, "mastery, against Avalanche", ours.mastery, peers.mastery),
    "paper_step": partial(
        _training,
        "a step of the mastery paper's network, against stock layers",
        ours.paper_step,
        peers.paper_step,
    ),
    "shares": _shares,
    "rendering": _rendering,
    "study": _study,
    "report_board": _largest_boards,
    "report_all": partial(_report, "all stored runs", RECORDS),
    "start_up": _start_up,
}


def describe_machine() -> str:
    """Return a sentence that names the processor and the versions of the software."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, KeyError):  # only Linux has this file
        lines = Path("/proc/cpuinfo").read_text("utf-8").splitlines()
        facts = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
        processor = f"{facts['model name']}, family {facts['cpu family']}, model {facts['model']}"
    bf16 = "with" if has_native_bf16(torch.device("cpu")) else "without"
    return (
        f"Measured on one thread of this processor: {processor} "
        f"({torch.backends.cpu.get_cpu_capability()}, {bf16} native bf16).\n"
        f"The software was {platform.system()}, Python {platform.python_version()}, "
        f"torch {torch.__version__} and seqbench {seqbench.__version__}."
    )


def main() -> None:
    """Print the machine's description, and then each row of the table as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="the turns that each side takes")
    chosen = parser.parse_args()
    for name in sorted(set(chosen.rows) - ROWS.keys()):
        parser.error(f"There is no row {name!r}. Choose from {', '.join(ROWS)}.")
    if chosen.repeats < 1:
        parser.error("--repeats must be at least 1.")
    os.environ["OMP_NUM_THREADS"] = "1"
    print(describe_machine(), end="\n\n")
    print("| work | seqbench | peer | how many times as fast (range) |")
    print("| --- | --- | --- | --- |", flush=True)
    for name in chosen.rows or ROWS:
        for cells in ROWS[name](chosen.repeats):
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
