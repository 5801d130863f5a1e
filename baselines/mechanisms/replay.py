"""`replay`: keeps a uniform sample of all trials so far, and mixes some into every batch."""

from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory, Network
from seqbench_baselines.ranges import Count


class Replay(Mechanism):
    """Adds one remembered example to the batch for each new one."""

    capacity: Count = 500
    """The number of trials that the memory holds."""
    own_batch: bool | None = None
    """If true, the stored examples form a second batch. By default they join the new batch."""

    counts = ("trials replayed",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make an empty memory."""
        self.memory = Memory(self.capacity)
        self.old: Batch | None = None

    def change_batch(self, batch: Batch) -> Batch:
        """Draw as many remembered examples as there are new ones, and offer those to the memory."""
        random, mixed = self.random(self.memory.seen), batch
        if len(self.memory):
            old, _ = self.memory.sample(len(batch), random)
            self.count("trials replayed", len(old))
            if self.own_batch:
                self.old = old
            else:
                mixed = Batch.join([batch, old])
        self.memory.add(batch, random)
        return mixed

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """Return the cross-entropy of the remembered examples, if they form their own batch."""
        if self.old is None:
            return None
        return F.cross_entropy(network(self.old.images, self.old.tasks), self.old.labels)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Drop the second batch, so that no checkpoint holds it."""
        self.old = None
