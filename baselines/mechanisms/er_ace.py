"""`er-ace`: experience replay with an asymmetric cross-entropy (Caccia and others, 2022).

The loss is the sum of two cross-entropies. That of the new batch leaves out the classes which were
seen before and are absent from the batch, so that new classes do not push the old ones away. That
of a batch from the memory covers all classes. Each task's classes are counted separately.

The authors also turn the last layer into a cosine classifier, which `cosine_scale=10` does here.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch, InputError
from seqbench_baselines import Mechanism, Memory, Network
from seqbench_baselines.ranges import Count, Positive


class ErAce(Mechanism):
    """Replays remembered examples, and keeps a new batch from pushing old classes away."""

    capacity: Count = 500
    """The number of trials that the memory holds."""
    cosine_scale: Positive | None = None
    """If given, the last layer becomes a cosine classifier.

    A class's logit is then this number times the cosine similarity between the layer's input and
    that class's weights.
    """

    counts = ("trials replayed", "logits masked", "summed penalty")

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Make an empty memory, and the cosine classifier if it is asked for."""
        spec = self.spec
        self.seen = torch.zeros(spec.n_tasks, spec.n_classes, dtype=torch.bool, device=spec.device)
        self.memory = Memory(self.capacity)
        self.old: Batch | None = None
        if self.cosine_scale is not None:
            head = network.find_head()
            if not isinstance(head, nn.Linear) or network.swapped_weights():
                raise InputError(
                    "cosine_scale needs a network with one linear last layer for all tasks, and "
                    f"{network.network_name} has none. Leave the option out."
                )
            head.register_forward_hook(_CosineLogits(self.cosine_scale))

    def change_batch(self, batch: Batch) -> Batch:
        """Draw this step's batch from the memory, and offer it the new one."""
        random = self.random(self.steps)
        if len(self.memory):
            self.old, _ = self.memory.sample(len(batch), random)
            self.count("trials replayed", len(self.old))
        self.memory.add(batch, random)
        return batch

    def change_loss(self, logits: Tensor, batch: Batch, loss: Tensor) -> Tensor:
        """Leave the earlier classes that the batch lacks out of its cross-entropy."""
        present = torch.zeros_like(self.seen)
        present.view(-1).index_fill_(0, batch.tasks * self.spec.n_classes + batch.labels, True)
        self.seen |= present
        absent = (self.seen & ~present)[batch.tasks]
        self.count("logits masked", absent.sum())
        masked = F.cross_entropy(logits.masked_fill(absent, -torch.inf), batch.labels)
        # Only the plain cross-entropy is exchanged, so what other methods have added stays.
        return loss - F.cross_entropy(logits, batch.labels) + masked

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """Return the cross-entropy of the replayed batch."""
        if self.old is None:
            return None
        return F.cross_entropy(network(self.old.images, self.old.tasks), self.old.labels)

    def after_step(self, network: Network, optimiser: Optimizer) -> None:
        """Drop the replayed batch, so that no checkpoint holds it."""
        self.old = None


@dataclass
class _CosineLogits:
    """A hook that replaces the output of a linear layer."""

    scale: float

    def __call__(self, layer: nn.Linear, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
        features, weight = (F.normalize(each, dim=-1) for each in (given[0], layer.weight))
        return self.scale * F.linear(features, weight)
