"""`lwf`: keeps the last stage's answers to earlier tasks on the new images (Li and Hoiem, 2016)."""

import copy

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch, Shown, Stage
from seqbench_baselines import Mechanism, Network
from seqbench_baselines.ranges import NonNegative, Positive


class Lwf(Mechanism):
    """Distils the answers of the last stage's network into the present one."""

    strength: NonNegative = 1.0
    """The weight of the distillation loss."""
    temperature: Positive = 2.0
    """The number by which both networks' logits are divided."""

    counts = ("summed penalty",)
    needs_boundaries = True

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Begin without a teacher."""
        spec = self.spec
        self.seen = torch.zeros(spec.n_tasks, spec.n_classes, dtype=torch.bool, device=spec.device)
        self.teacher: Network | None = None

    def change_batch(self, batch: Batch) -> Batch:
        """Note which classes each task has had."""
        self.seen[batch.tasks, batch.labels] = True
        return batch

    def end_stage(self, network: Network, stage: Stage, shown: Shown) -> None:
        """Keep a frozen copy of the network as the teacher."""
        self.teacher, self.tasks = copy.deepcopy(network).eval(), self.seen.any(1).nonzero()[:, 0]
        self.unknown = ~self.seen[self.tasks]  # classes of which the teacher has no opinion

    def penalty(self, network: Network, batch: Batch) -> Tensor | None:
        """Return the divergence of the softened answers, summed over the earlier tasks."""
        if self.teacher is None:
            return None

        def softened(model: Network) -> Tensor:
            logits = model.every_task(batch.distinct_images, self.tasks).float()
            return (logits / self.temperature).masked_fill(self.unknown, -1e4).log_softmax(-1)

        with torch.no_grad():
            target = softened(self.teacher)
        divergence = F.kl_div(softened(network), target, reduction="batchmean", log_target=True)
        return self.strength * divergence
