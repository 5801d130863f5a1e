"""Time and memory as the work grows. Each run has a new process and one thread.

python -m benchmarks.scaling
"""

import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import psutil

import seqbench

_SHORT_PAPER = {"train_size": 3000, "epoch_size": 3000, "validation_size": 500, "test_size": 500}
CASES: list[tuple[str, str, dict[str, Any]]] = [
    ("24,000 scenes, 10 epochs", "Retention-Color-Small-v0", {"epochs": 1}),
    ("ten times the scenes", "Retention-Color-Small-v0", {"epochs": 1, "train_size": 240_000}),
    ("ten times the epochs", "Retention-Color-Small-v0", {"epochs": 10}),
    ("Paper size, one batch", "Mastery-Color-Paper-v0", _SHORT_PAPER | {"max_epochs": 1}),
]


def measure(scenario_id: str, options: dict[str, Any]) -> tuple[float, float, int, int]:
    """Seconds to render and to run, trials, and the peak of bytes that are not mapped files."""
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
    return rendering, record.seconds.total, seqbench.score(record)["total_trials"], peaks[0]


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    print(
        "| run | trials | rendering | running | memory beside mapped files |\n" + "| --- " * 5 + "|"
    )
    for name, scenario_id, options in CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            render, run, trials, peak = pool.submit(measure, scenario_id, options).result()
        print(
            f"| {name} | {trials:,} | {render:.0f} s | {run:.0f} s | {peak / 1e9:.2f} GB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
