"""Where our side of a race spends its time, by torch operation and kernel.

python -m benchmarks.profile small_training|mastery_work|paper_training|path_run|stream_run
"""

import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks import ours

_MOST = 8


def main() -> None:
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
