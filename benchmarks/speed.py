"""Times seqbench beside its peers, and prints the table of docs/speed.md.

python -m benchmarks.speed [--repeats N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import psutil

import seqbench
from benchmarks import loads, ours, peers

RECORDS = Path(__file__).with_name("records")
BLENDER_SECONDS = 10.2  # a stated figure for Cycles at 512 samples, not measured here

Timer = Callable[[], float]


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def spread(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def race(name: str, target: str, sides: list[Timer], repeats: int, trials: int = 0) -> float:
    """Runs our side and the peer by turns. Returns our median seconds."""
    own, peer = zip(*([side() for side in sides] for _ in range(repeats)), strict=True)
    times = median(own), median(peer)
    shown = [f"{trials / s:,.0f} trials/s" if trials else f"{s:.2f} s" for s in times]
    row(name, *shown, spread([b / a for a, b in zip(own, peer, strict=True)], ".2f"), target)
    return times[0]


def command(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def races(ask: Callable[[Timer], float], ask_peer: Callable[[Timer], float], repeats: int) -> None:
    def pair(own: Timer, peer: Timer) -> list[Timer]:
        return [partial(ask, own), partial(ask_peer, peer)]

    small = pair(ours.small_training, peers.small_training)
    for side in small:
        side()  # imports and compiled kernels
    small_seconds = race("training, Small network", "3", small, repeats, loads.SMALL_TRIALS)
    race("mastery's trials and checks", "5", pair(ours.mastery_work, peers.mastery_work), repeats)
    paper = pair(ours.paper_training, peers.paper_training)
    paper_seconds = race(
        "training, Paper network, batch 1,500", "9 with bf16, else 4.8", paper, repeats, 1500
    )
    race("a path run", "2.5", pair(ours.path_run, peers.path_run), repeats)
    race("`Permuted` at Paper size", "1.5", pair(ours.stream_run, peers.stream_run), repeats)

    each = [ask(ours.rendering) / loads.PICTURES for _ in range(repeats)]
    ratios = spread([BLENDER_SECONDS / seconds for seconds in each], ",.0f")
    row("rendering at 160×120", f"{median(each) * 1000:.2f} ms", "10.2 s, stated", ratios, "5,000")
    for adapter, share, target in (
        ("the harness", ours.harness_share, "under 3%"),
        ("Gymnasium", ours.gymnasium_share, "under 6%"),
    ):
        row(
            f"share of {adapter}",
            spread([ask(share) for _ in range(repeats)], ".1%"),
            "",
            "",
            target,
        )

    for size, rate in (
        ("Small", loads.SMALL_TRIALS / small_seconds),
        ("Paper", 1500 / paper_seconds),
    ):
        peak = median(ask(partial(ours.matrix_flops, size == "Paper")) for _ in range(repeats))
        flops = rate * ours.flops_per_trial(size == "Paper")
        cells = (f"{each / 1e9:.0f} GFLOP/s" for each in (flops, peak))
        row(f"{size} training against matrix multiply", *cells, f"{flops / peak:.0%}", "")


def commands(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        seqbench.run(loads.mastery(), "random", out=out)
        for arguments in (["--help"], ["list"], ["score", out]):
            sides: list[Timer] = [
                partial(command, "-m", "seqbench", *arguments),
                partial(command, "-c", "import torch"),
            ]
            race(f"`seqbench {arguments[0]}`", "2", sides, repeats)


def report() -> None:
    """Once, since it takes long."""
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        arguments = [sys.executable, "-m", "seqbench", "report", str(RECORDS), "--out", out]
        process, peak = psutil.Popen(arguments, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        seconds, memory = time.perf_counter() - started, peak / 1e6
        if process.returncode:
            sys.exit("The report failed.")
        page = Path(out, "index.html").stat().st_size / 1e6
    measured = f"{seconds:.0f} s, {memory:.0f} MB, a page of {page:.1f} MB"
    row("`report` on all stored records", measured, "", "", "40 s, 500 MB, 15 MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    os.environ["OMP_NUM_THREADS"] = "1"
    row("measure", "seqbench", "peer", "ratio (range)", "target")
    row(*["---"] * 5)
    report()
    own, peer = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    with own, peer:
        races(lambda f: own.submit(f).result(), lambda f: peer.submit(f).result(), repeats)
    commands(repeats)


if __name__ == "__main__":
    main()
