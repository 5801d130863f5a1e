"""`derpp`: dark experience replay, DER++ (Buzzega and others, 2020).

A memory keeps a uniform sample of all trials, each with the logits that the network gave just
before it trained on that trial. Every step draws two batches from it. The loss gains α times the
mean squared error to the stored logits of the first, and β times the cross-entropy of the second.
"""

from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory, Network
from seqbench_baselines.ranges import Count, NonNegative


class Derpp(Mechanism):
    """Replays remembered examples with their labels and with the network's earlier logits."""

    capacity: Count = 500
    """The number of trials that the memory holds."""
    alpha: NonNegative = 0.1
    """α, the weight of the squared error to the stored logits."""
    beta: NonNegative = 0.5
    """β, the weight of the cross-entropy on replayed trials."""

    counts = ("trials replayed", "summed penalty")

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make an empty memory."""
        self.memory = Memory(self.capacity)
        self.drawn: list[tuple[Batch, dict[str, Tensor]]] = []
        self.to_store: dict[Batch, Tensor] = {}

    def change_batch(self, batch: Batch) -> Batch:
        """Draw this step's two batches from the memory."""
        if len(self.memory):
            random = self.random(0, self.steps)
            self.drawn = [self.memory.sample(len(batch), random) for _ in range(2)]
            self.count("trials replayed", sum(len(old) for old, _ in self.drawn))
        return batch

    def change_loss(self, logits: Tensor, batch: Batch, loss: Tensor) -> Tensor:
        """Note the batch's logits, and leave the loss as it is."""
        # If a method such as `sam` passes a batch twice, the first pass is the one to store.
        self.to_store.setdefault(batch, logits.detach().float())
        return loss

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """Return the weighted losses of the two replayed batches."""
        if not self.drawn:
            return None
        (first, stored), (second, _) = self.drawn
        error = F.mse_loss(network(first.images, first.tasks).float(), stored["logits"])
        entropy = F.cross_entropy(network(second.images, second.tasks), second.labels)
        return self.alpha * error + self.beta * entropy

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Offer the batch and its logits to the memory."""
        random = self.random(1, self.steps)
        for batch, logits in self.to_store.items():
            self.memory.add(batch, random, logits=logits)
        self.drawn, self.to_store = [], {}
