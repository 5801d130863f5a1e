"""The reservoir of past examples that the replay methods share."""

import numpy as np
import torch
from torch import Tensor

from seqbench import Batch, InputError

_BATCH_FIELDS = ("images", "tasks", "labels", "ids")


class Memory:
    """A uniform sample of all the trials that have been added (reservoir sampling).

    Images are stored as bytes, so their values are rounded to multiples of 1/255 within 0..1.

    Args:
        capacity: the most trials that it holds.
    """

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise InputError(f"A Memory needs a capacity of at least 1, not {capacity}.")
        self.capacity = capacity
        self.seen = 0  # the trials added so far, whether or not they were kept
        self.stored: dict[str, Tensor] = {}  # each has a row for every trial that is held

    def __len__(self) -> int:
        return min(self.seen, self.capacity)

    def add(self, batch: Batch, random: np.random.Generator, **extras: Tensor) -> None:
        """Offer the batch's trials. The n-th trial is kept with probability capacity / n.

        Args:
            batch: the trials to offer.
            random: decides which trials are kept, such as `self.random(self.steps)`.
            **extras: further tensors to store, such as `logits=...`, with a row for each trial.
        """
        pixels = (batch.images.detach() * 255).round().clamp(0, 255).byte()
        new = dict(zip(_BATCH_FIELDS, (pixels, batch.tasks, batch.labels, batch.ids), strict=True))
        for name in new.keys() & extras:
            raise InputError(f"A Memory already stores the batch's {name}. Rename this extra.")
        new |= {name: values.detach() for name, values in extras.items()}
        self._require_fit(new, len(batch))

        room = min(self.capacity - len(self), len(batch))
        if room:
            self.stored = {
                name: torch.cat([self.stored.get(name, values[:0]), values[:room]])
                for name, values in new.items()
            }
        places = random.integers(self.seen + np.arange(room, len(batch)) + 1).tolist()
        # If two trials draw one place, the later one takes it.
        rows = {place: row for row, place in enumerate(places, room) if place < self.capacity}
        if rows:
            targets, sources = self._on_device(np.array([[*rows], [*rows.values()]]))
            for name, values in new.items():
                self.stored[name][targets] = values[sources]
        self.seen += len(batch)

    def sample(self, n: int, random: np.random.Generator) -> tuple[Batch, dict[str, Tensor]]:
        """Return `n` different trials, or all if it holds fewer, and their extras by name."""
        if not len(self):
            raise InputError("This Memory is still empty. Sample from it only `if len(memory):`.")
        rows = self._on_device(random.choice(len(self), min(n, len(self)), replace=False))
        drawn = {name: values[rows] for name, values in self.stored.items()}
        images, *others = (drawn.pop(name) for name in _BATCH_FIELDS)
        return Batch(images / 255, *others), drawn

    def _on_device(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows).to(self.stored["images"].device, non_blocking=True)

    def _require_fit(self, new: dict[str, Tensor], n_trials: int) -> None:
        if self.stored and new.keys() != self.stored.keys():
            differing = ", ".join(sorted(new.keys() ^ self.stored.keys()))
            raise InputError(
                f"Give Memory.add the same extras each time. These differ: {differing}."
            )
        for name, values in new.items():
            if values.shape[:1] != (n_trials,):
                raise InputError(
                    f"Memory.add needs a row of {name} for each of the batch's {n_trials} trials, "
                    f"and got the shape {list(values.shape)}."
                )
            if self.stored and values.shape[1:] != self.stored[name].shape[1:]:
                raise InputError(
                    f"This Memory holds {name} of the shape {list(self.stored[name].shape[1:])} "
                    f"for each trial, and cannot add the shape {list(values.shape[1:])}."
                )
