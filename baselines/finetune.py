"""`finetune`: a ResNet that trains on. Each stage has a new Adam and its own cosine decay."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from seqbench import Batch, Stage
from seqbench_baselines.diagnostics import diagnose
from seqbench_baselines.learner import Learner, NonNegative, Positive
from seqbench_baselines.resnet import ResNet


@dataclass(eq=False, kw_only=True)
class Finetune(Learner[ResNet]):
    degraded_lr: Positive = 1e-3
    """Of every stage but the last."""
    clean_lr: Positive = 1e-3
    """Of the last stage."""
    weight_decay: NonNegative = 0.0

    kept: ClassVar[tuple[str, ...]] = ("peak_lr", "n_trials", "trials_done", "steps")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.peak_lr, self.trials_done, self.steps = self.clean_lr, 0, 0
        self.n_trials: int | None = None

    def make_network(self) -> ResNet:
        return ResNet(self.spec)

    def make_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            self.network.parameters(), weight_decay=self.weight_decay, fused=True
        )

    def prepare(self, stage: Stage) -> None:
        """Change the network before a stage. Most cures differ from `finetune` here alone."""

    def begin_stage(self, stage: Stage) -> None:
        with torch.no_grad():
            self.prepare(stage)
        self.optimiser = self.make_optimiser()
        self.peak_lr = self.clean_lr if stage.is_last else self.degraded_lr
        self.n_trials, self.trials_done = stage.n_trials, 0

    def learn(self, batch: Batch) -> None:
        done = self.trials_done / self.n_trials if self.n_trials else 0  # no end in sight, no decay
        self.optimiser.param_groups[0]["lr"] = self.peak_lr * (1 + math.cos(math.pi * done)) / 2
        super().learn(batch)
        self.trials_done += len(batch)
        self.steps += 1

    def diagnostics(self, images: Tensor) -> dict[str, float]:
        return diagnose(self.network, images)
