"""`replay`: keeps a uniform sample of all trials so far, and mixes some into every batch."""

from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory, Network
from seqbench_baselines.ranges import Count


class Replay(Mechanism):
    """Adds one remembered example to the batch for each new one."""

    capacity: Count = 500
    """The number of trials that the memory holds."""

    counts = ("trials replayed",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make an empty memory."""
        self.memory = Memory(self.capacity)

    def change_batch(self, batch: Batch) -> Batch:
        """Return the batch with as many remembered examples, and offer it to the memory."""
        random, mixed = self.random(self.memory.seen), batch
        if len(self.memory):
            old, _ = self.memory.sample(len(batch), random)
            mixed = Batch.join([batch, old])
            self.count("trials replayed", len(old))
        self.memory.add(batch, random)
        return mixed
