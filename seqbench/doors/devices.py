"""Choosing the device, and minding the global random generators that an agent may use."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from seqbench.data.streams import Stream
from seqbench.errors import InputError, unknown


def find_device(name: str | torch.device) -> torch.device:
    counts = {
        "cuda": torch.cuda.device_count,
        "mps": lambda: int(torch.backends.mps.is_available()),
    }
    if str(name) == "auto":
        name = next((kind for kind, count in counts.items() if count()), "cpu")
    kind, _, index = str(name).lower().partition(":")
    if kind not in ("cpu", *counts) or not (index or "0").isdecimal():
        raise unknown("device", str(name), ("cpu", *counts, "auto"))
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= counts[kind]():
        raise InputError(f"PyTorch finds no device {name} on this machine. Use cpu or auto.")
    return torch.device(kind, int(index or 0))


class Generators:
    """The global generators of Python, NumPy and torch."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._accelerator = None if device.type == "cpu" else getattr(torch, device.type)

    def seed(self, *key: int | str) -> None:
        seed = Stream("generators", *key).seed()
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.manual_seed(seed)

    def state(self) -> list[Any]:
        on_device = self._accelerator and self._accelerator.get_rng_state(self._device)
        numpy = np.random.get_state(legacy=False)  # noqa: NPY002
        return [random.getstate(), numpy, torch.get_rng_state(), self._device.type, on_device]

    def restore(self, state: list[Any]) -> None:
        python, numpy, cpu, kind, on_device = state
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(cpu)
        if self._accelerator and kind == self._device.type:
            self._accelerator.set_rng_state(on_device, self._device)

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """Whatever is drawn inside leaves no trace outside."""
        state = self.state()
        try:
            yield
        finally:
            self.restore(state)
