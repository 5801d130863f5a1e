"""Choosing a run's number of threads, which affects its rounding and therefore its result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import torch

from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError

MOST_THREADS = 256
_SMALL_BATCH = 32  # images


def default_threads(scenario: Scenario, at_paper_size: int) -> int:
    """Return the number of threads for a run whose caller has not chosen one.

    OMP_NUM_THREADS is respected. Otherwise a Small scenario or a small batch gets one thread,
    because its steps are too short to gain from a second.
    """
    if os.environ.get("OMP_NUM_THREADS"):
        return torch.get_num_threads()
    is_short = scenario.registration.size == "small" or scenario.rules.batch_size <= _SMALL_BATCH
    return 1 if is_short else at_paper_size


@contextmanager
def on_threads(scenario: Scenario, threads: int | None) -> Iterator[None]:
    """Set torch's number of threads within this context, and restore it afterwards."""
    before = torch.get_num_threads()
    if threads is None:
        threads = default_threads(scenario, at_paper_size=before)
    elif not isinstance(threads, Integral) or not 1 <= threads <= MOST_THREADS:
        raise InputError(
            f"threads must be a whole number from 1 to {MOST_THREADS}, not {threads!r:.80}."
        )
    torch.set_num_threads(int(threads))
    try:
        yield
    finally:
        torch.set_num_threads(before)
