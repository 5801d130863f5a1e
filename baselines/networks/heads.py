"""The convnet with a head for each of thousands of tasks, at the cost of one head a step."""

from typing import Any

import torch
from torch import Tensor, nn

from seqbench import InputError, Spec, Stage
from seqbench_baselines.networks.architecture import PLAIN, Architecture
from seqbench_baselines.networks.plain import ConvNet


class ConvNetHeads(ConvNet):
    """`head` is the newest task's, and begins at zero. The others are kept, and not trained."""

    kept: Tensor  # [task, class, features + 1], with the bias last

    def __init__(self, spec: Spec, form: Architecture = PLAIN) -> None:
        super().__init__(spec, form, "convnet-heads")
        self.task = 0

    def add_head(self, n_features: int) -> None:
        self.head = nn.Linear(n_features, self.n_classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("kept", torch.zeros(self.n_tasks, self.n_classes, n_features + 1))

    @torch.no_grad()
    def begin_stage(self, stage: Stage) -> list[Tensor]:
        if len(stage.tasks) > 1:
            raise InputError(
                "convnet-heads trains one task at a time, and this stage has several. "
                "Use network=convnet."
            )
        if stage.tasks[0] == self.task:
            return []
        self.kept[self.task] = torch.column_stack([self.head.weight, self.head.bias])
        self.task = stage.tasks[0]
        self.head.weight.copy_(self.kept[self.task, :, :-1])
        self.head.bias.copy_(self.kept[self.task, :, -1])
        return self.swapped_weights()

    def swapped_weights(self) -> list[Tensor]:
        return [*self.head.parameters()]

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        features = self.features(images)
        if len(tasks) > len(images):
            features = features.repeat_interleave(len(tasks) // len(images), 0)
        newest, is_newest = self.head(features), tasks == self.task
        if is_newest.all():
            return newest
        kept = self.kept[tasks]
        older = torch.einsum("nf,ncf->nc", features, kept[..., :-1]) + kept[..., -1]
        return torch.where(is_newest[:, None], newest, older)

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        features = self.features(images)
        newest = self.head(features)[:, None]
        if tasks.tolist() == [self.task]:
            return newest
        kept = self.kept[tasks]
        older = torch.einsum("nf,tcf->ntc", features, kept[..., :-1]) + kept[..., -1]
        return torch.where((tasks == self.task)[:, None], newest, older)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.task)  # so that code which averages state dicts can handle it

    def set_extra_state(self, state: Any) -> None:
        self.task = int(state)
