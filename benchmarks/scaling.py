"""Measures time and memory as the work grows. Each run has a new process and one thread.

python -m benchmarks.scaling [WORD]    # only the rows whose names have the word
"""

import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

import seqbench

_SHORT_PAPER = {"train_size": 3000, "epoch_size": 3000, "validation_size": 500, "test_size": 500}
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("24,000 scenes, 10 epochs", "Retention-Color-Small-v0", {"epochs": 1}),
    ("ten times the scenes", "Retention-Color-Small-v0", {"epochs": 1, "train_size": 240_000}),
    ("ten times the epochs", "Retention-Color-Small-v0", {"epochs": 10}),
    ("20 tasks", "Stream-Novel-Patterns-Small-v0", {"tasks": 20, "trials": 128}),
    ("200 tasks", "Stream-Novel-Patterns-Small-v0", {"tasks": 200, "trials": 128}),
    ("2,000 tasks", "Stream-Novel-Patterns-Small-v0", {"tasks": 2_000, "trials": 128}),
    ("Paper size, one batch", "Mastery-Color-Paper-v0", _SHORT_PAPER | {"max_epochs": 1}),
]


def measure(scenario_id: str, options: dict[str, Any]) -> tuple[float, float, int, int, int]:
    """Make one run, and return what it cost.

    The result has the seconds to render, the seconds to run, the number of trials, the peak bytes
    of memory without mapped files, and the bytes of the record.
    """
    peaks = [0]

    def watch() -> None:
        while True:
            memory = psutil.Process().memory_info()
            peaks[0] = max(peaks[0], memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SEQBENCH_CACHE"] = scratch
        scenario, started = seqbench.make(scenario_id, **options), time.perf_counter()
        _ = scenario.data
        rendering = time.perf_counter() - started
        record = seqbench.run(scenario, "sequential", 1000, out=f"{scratch}/run")
        size = Path(scratch, "run/record.json").stat().st_size
    return rendering, record.seconds.total, seqbench.score(record)["total_trials"], peaks[0], size


def main() -> None:
    """Print a row for each case."""
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| run | trials | rendering | running | memory beside mapped files | record |")
    print("| --- " * 6 + "|")
    for name, scenario_id, options in (each for each in CASES if "".join(sys.argv[1:]) in each[0]):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            render, run, trials, peak, size = pool.submit(measure, scenario_id, options).result()
        times, sizes = (
            f"{render:.0f} s | {run:.0f} s",
            f"{peak / 1e9:.2f} GB | {size / 1e3:,.0f} kB",
        )
        print(f"| {name} | {trials:,} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
