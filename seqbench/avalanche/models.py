"""Getting task ids into a network, and answers for any task out of an Avalanche model."""

from typing import Any

import torch
from avalanche.models import MultiTaskModule, avalanche_forward
from torch import Tensor, nn

from seqbench.errors import InputError


class TaskConditioned(MultiTaskModule):
    """Lets Avalanche call `network(images, tasks)`; it gives a plain module no task ids.

    If the network has `every_task(images, tasks)`, that answers several tasks at once.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        # Plugins flatten weights and gradients with `view`, which channels-last would break.
        self.network: Any = network
        self.network.to(memory_format=torch.contiguous_format)

    def forward(self, x: Tensor, task_labels: Any = ...) -> Any:
        """Return the logits for each image's own task label."""
        if task_labels is ...:
            if self.known_train_tasks_labels - {0}:
                raise InputError(
                    "This strategy calls its model without task labels, so it cannot tell the "
                    "scenario's tasks apart. Use it on a scenario with one task."
                )
            task_labels = 0
        # The base class would split the batch by task, and so change batch norm's statistics.
        if isinstance(task_labels, Tensor):
            return self.network(x, task_labels)
        return super().forward(x, task_labels)

    def forward_single_task(self, x: Tensor, task_label: int) -> Tensor:
        """Return the logits for one task."""
        return self.network(x, torch.full((len(x),), task_label, device=x.device))

    def forward_all_tasks(self, x: Tensor) -> dict[int, Tensor]:
        """Return the logits for each task that has been trained."""
        known = sorted(self.known_train_tasks_labels)
        return dict(zip(known, self.every_task(x, known).unbind(1), strict=True))

    def every_task(self, x: Tensor, tasks: list[int]) -> Tensor:
        """Return the logits [N, T, classes] for these tasks."""
        if hasattr(self.network, "every_task"):
            return self.network.every_task(x, torch.tensor(tasks, device=x.device))
        return torch.stack([self.forward_single_task(x, task) for task in tasks], 1)


def has_head(model: nn.Module, task: int) -> bool:
    """Return whether the model can answer this task yet."""
    grows = isinstance(model, MultiTaskModule) and not isinstance(model, TaskConditioned)
    return not grows or task in model.known_train_tasks_labels  # type: ignore[operator]


@torch.no_grad()
def answer(model: nn.Module, images: Tensor, tasks: list[int], n_classes: int) -> Tensor:
    """Return logits [N, T, classes] in evaluation mode. A task without a head gets zeros."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        if isinstance(model, TaskConditioned):
            return model.every_task(images, tasks)
        logits = images.new_zeros(len(images), len(tasks), n_classes)
        for column, task in enumerate(tasks):
            if has_head(model, task):
                ids = torch.full((len(images),), task, device=images.device)
                output = avalanche_forward(model, images, ids)[:, :n_classes]
                logits[:, column, : output.shape[1]] = output  # a head may still have to grow
        return logits
    finally:
        for module, training in modes.items():
            module.training = training
