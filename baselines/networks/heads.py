"""The convnet with a head for each of thousands of tasks, at the cost of one head a step."""

from typing import Any

import torch
from torch import Tensor, nn

from seqbench import InputError, Spec, Stage
from seqbench_baselines.networks.architecture import PLAIN, Architecture
from seqbench_baselines.networks.plain import ConvNet


class ConvNetHeads(ConvNet):
    """The convnet with a separate last layer for each task.

    `head` is the current task's last layer, and begins at zero. Those of the other tasks are stored
    in `kept`, and are not trained.
    """

    kept: Tensor  # [task, class, features + 1], with the bias last

    def __init__(self, spec: Spec, form: Architecture = PLAIN) -> None:
        super().__init__(spec, form, "convnet-heads")
        self.task = 0

    def add_head(self, n_features: int) -> None:
        """Make the current task's last layer, and the room to store those of all tasks."""
        self.head = nn.Linear(n_features, self.n_classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("kept", torch.zeros(self.n_tasks, self.n_classes, n_features + 1))

    @torch.no_grad()
    def begin_stage(self, stage: Stage) -> list[Tensor]:
        """Store the last layer, load that of the stage's task, and return the changed weights."""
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
        """Return the last layer's parameters, which each new task replaces."""
        return [*self.head.parameters()]

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, classes], each from the last layer of its own task."""
        features = self.features(images)
        if len(tasks) > len(images):
            features = features.repeat_interleave(len(tasks) // len(images), 0)
        newest, is_newest = self.head(features), tasks == self.task
        if tasks.is_cpu and is_newest.all():  # reading the tasks would wait for a GPU
            return newest
        kept = self.kept[tasks]
        older = torch.einsum("nf,ncf->nc", features, kept[..., :-1]) + kept[..., -1]
        return torch.where(is_newest[:, None], newest, older)

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes] of each image for each of the tasks [T]."""
        features = self.features(images)
        newest = self.head(features)[:, None]
        if tasks.is_cpu and tasks.tolist() == [self.task]:
            return newest
        kept = self.kept[tasks]
        older = torch.einsum("nf,tcf->ntc", features, kept[..., :-1]) + kept[..., -1]
        return torch.where((tasks == self.task)[:, None], newest, older)

    def get_extra_state(self) -> Tensor:
        """Return the current task, for the state dict."""
        return torch.tensor(self.task)  # so that code which averages state dicts can handle it

    def set_extra_state(self, state: Any) -> None:
        """Take the current task from a state dict."""
        self.task = int(state)
