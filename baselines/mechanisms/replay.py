"""`replay`: keeps a uniform sample of all trials so far, and mixes some into every batch."""

from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory, Network
from seqbench_baselines.ranges import Count


class Replay(Mechanism):
    capacity: Count = 500
    """Trials in memory. Images are kept as bytes."""

    counts = ("trials replayed",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        self.memory = Memory(self.capacity)

    def change_batch(self, batch: Batch) -> Batch:
        random, mixed = self.random(self.memory.seen), batch
        if len(self.memory):
            old, _ = self.memory.sample(len(batch), random)
            mixed = Batch.join([batch, old])
            self.count("trials replayed", len(old))
        self.memory.add(batch, random)
        return mixed
