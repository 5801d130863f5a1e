"""Prints where seqbench spends its time in a row of the speed benchmark, by operation and kernel.

python -m benchmarks.profile novel|permuted|path|mastery|paper_step
"""

import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks import ours

_MOST = 8


def main() -> None:
    """Profile the row that the command line names, and print its largest shares."""
    torch.set_num_threads(1)
    work = getattr(ours, sys.argv[1])
    work()  # data and compiled kernels
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        started = time.perf_counter()
        work()
        total = (time.perf_counter() - started) * 1e6
    spent = {event.key: event.self_cpu_time_total for event in profiler.key_averages()}
    for name in sorted(spent, key=spent.__getitem__, reverse=True)[:_MOST]:
        print(f"{spent[name] / total:6.1%}  {name}")
    print(f"{1 - sum(spent.values()) / total:6.1%}  outside torch's operations")


if __name__ == "__main__":
    main()
