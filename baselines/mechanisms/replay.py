"""`replay`: keeps a uniform sample of all trials so far, and mixes some into every batch."""

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines.mechanism import Mechanism
from seqbench_baselines.networks.base import Network
from seqbench_baselines.ranges import Count


class Replay(Mechanism):
    capacity: Count = 500
    """Trials in memory. Images are kept as bytes."""

    counts = ("trials replayed",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.memory: list[Tensor] = []  # images, tasks, labels, ids
        self.seen = 0

    def change_batch(self, batch: Batch) -> Batch:
        random = self.random(self.seen)
        parts = [batch.images, batch.tasks, batch.labels, batch.ids]
        mixed = parts
        if self.memory:
            held = len(self.memory[0])
            rows = random.choice(held, min(held, len(batch)), replace=False)
            images, *rest = (part[rows] for part in self.memory)
            mixed = [torch.cat(pair) for pair in zip(parts, [images / 255, *rest], strict=True)]
            self.count("trials replayed", len(rows))
        self._remember([(batch.images * 255).round().byte(), *parts[1:]], random)
        return Batch(*mixed)

    def _remember(self, parts: list[Tensor], random: np.random.Generator) -> None:
        """Reservoir sampling: the n-th trial takes a random place with chance capacity / n."""
        n = len(parts[0])
        room = min(max(self.capacity - self.seen, 0), n)
        if room:
            old = self.memory or [part[:0] for part in parts]
            self.memory = [torch.cat([a, b[:room]]) for a, b in zip(old, parts, strict=True)]
        places = random.integers(self.seen + np.arange(room, n) + 1).tolist()
        rows = {place: row for row, place in enumerate(places, room) if place < self.capacity}
        for kept, part in zip(self.memory, parts, strict=True):
            kept[list(rows)] = part[list(rows.values())]
        self.seen += n
