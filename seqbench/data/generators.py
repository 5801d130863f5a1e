"""The global random generators, which users' agents, Datasets and transformations may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from seqbench.data.keyed import KeyedRandom


class Generators:
    """The global generators of Python and NumPy, and those of torch for the CPU and one device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._accelerator = None if device.type == "cpu" else getattr(torch, device.type)

    def seed(self, *key: int | str) -> None:
        """Seed all the generators from a key."""
        seed = KeyedRandom("generators", *key).seed()
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        # torch.manual_seed would also reseed the caller's other devices.
        torch.default_generator.manual_seed(seed)
        if self._device.type == "cuda":
            with torch.cuda.device(self._device):
                torch.cuda.manual_seed(seed)
        elif self._accelerator:
            self._accelerator.manual_seed(seed)

    def state(self) -> list[Any]:
        """Return the states of all the generators."""
        on_device = self._accelerator and self._accelerator.get_rng_state(self._device)
        numpy = np.random.get_state(legacy=False)  # noqa: NPY002
        return [random.getstate(), numpy, torch.get_rng_state(), self._device.type, on_device]

    def restore(self, state: list[Any]) -> None:
        """Restore the states. The device's is restored only if it was saved on the same kind."""
        python, numpy, cpu, kind, on_device = state
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(cpu)
        if self._accelerator and kind == self._device.type:
            self._accelerator.set_rng_state(on_device, self._device)

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """Restore the generators after a `with` block, so that its draws affect nothing else."""
        state = self.state()
        try:
            yield
        finally:
            self.restore(state)

    @contextmanager
    def seeded(self, *key: int | str) -> Iterator[None]:
        """Seed the generators from a key for a `with` block, and restore them afterwards."""
        with self.shielded():
            self.seed(*key)
            yield
