"""How many threads a run computes on. Their number changes its rounding, and so its result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import torch

from seqbench.engine.scenario import Scenario
from seqbench.errors import InputError

MOST_THREADS = 256
_SHORT_STEP = 32  # images


def default_threads(scenario: Scenario, at_paper_size: int) -> int:
    """A step at Small size, or on a small batch, is too short to gain from a second thread."""
    if os.environ.get("OMP_NUM_THREADS"):
        return torch.get_num_threads()
    is_short = scenario.registration.size == "small" or scenario.rules.batch_size <= _SHORT_STEP
    return 1 if is_short else at_paper_size


@contextmanager
def on_threads(scenario: Scenario, threads: int | None) -> Iterator[None]:
    """The caller's setting is restored afterwards."""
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
