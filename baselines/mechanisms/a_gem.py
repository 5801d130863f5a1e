"""`a-gem`: averaged gradient episodic memory (Chaudhry and others, 2019).

Let g be the step's gradient, and r that of the cross-entropy on a batch from the memory. If
g · r < 0, the step would raise the loss on the memory, and g becomes g − (g · r / r · r) r.
The memory is a uniform sample of all trials so far, so the method needs no task boundaries.
"""

import torch
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch
from seqbench_baselines import Mechanism, Memory, Network
from seqbench_baselines.ranges import Count


class AGem(Mechanism):
    """Removes the part of each gradient that would raise the loss on remembered examples."""

    capacity: Count = 500
    """The number of trials that the memory holds."""

    counts = ("trials replayed", "gradients projected")

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make an empty memory."""
        self.memory = Memory(self.capacity)
        self.new: Batch | None = None

    def change_batch(self, batch: Batch) -> Batch:
        """Note the batch, which is stored after its step."""
        self.new = batch
        return batch

    def before_step(self, network: Network) -> None:
        """Project the gradient against that of a remembered batch, and store the new batch."""
        assert self.new is not None
        new, self.new, random = self.new, None, self.random(self.steps)
        if len(self.memory):
            old, _ = self.memory.sample(len(new), random)
            self.count("trials replayed", len(old))
            self._project(network, old)
        self.memory.add(new, random)

    def _project(self, network: Network, old: Batch) -> None:
        weights = network.weights()
        if all(weight.grad is None for weight in weights):
            return  # as where another method has frozen every layer
        with torch.enable_grad():
            loss = F.cross_entropy(network(old.images, old.tasks), old.labels)
            grads = torch.autograd.grad(loss, weights, allow_unused=True)
        pairs = [(w, r) for w, r in zip(weights, grads, strict=True) if r is not None]
        product = torch.stack([(w.grad * r).sum() for w, r in pairs if w.grad is not None]).sum()
        square = torch.stack([r.square().sum() for _, r in pairs]).sum()
        factor = product.clamp(max=0) / square.clamp(min=1e-30)  # 0 unless the two are opposed
        for weight, r in pairs:
            weight.grad = -factor * r if weight.grad is None else weight.grad - factor * r
        self.count("gradients projected", product < 0)
