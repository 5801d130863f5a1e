"""Any network with a shift for each task before one layer's activation."""

from typing import Any

import torch
from torch import Tensor, nn

from seqbench import InputError, Spec, Stage
from seqbench_baselines.networks.base import Network
from seqbench_baselines.networks.units import Units


class Modulated(Network):
    """Wraps a network, and adds a learned shift for each task before one layer's activation."""

    def __init__(self, spec: Spec, network: Network, layer: int | None) -> None:
        super().__init__()
        layers = network.units
        if (layer or 1) > len(layers):
            raise InputError(f"{network.network_name} has {len(layers)} layers to modulate.")
        units = layers[layer - 1 if layer else -1]
        self.inner, self.network_name = network, network.network_name
        self.modulation = nn.Linear(spec.n_tasks, len(units), bias=False)
        self._is_map, self._tasks = isinstance(units.incoming[0], nn.Conv2d), torch.zeros(0)
        before_activation = units.norm if units.norm and not units.tap else units.incoming[0]
        before_activation.register_forward_hook(self._shift)

    def _shift(self, _: nn.Module, __: object, output: Tensor) -> Tensor:
        shifts = self.modulation.weight.T[self._tasks].to(output.dtype)
        if self._is_map:
            return output + shifts[:, :, None, None]
        return output + shifts.view(len(shifts), *[1] * (output.ndim - 2), -1)

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, classes], each with the shift of its own task."""
        self._tasks = tasks
        return self.inner(images.repeat_interleave(len(tasks) // len(images), 0), tasks)

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Return the logits [N, T, classes], with one pass for each of the tasks [T]."""
        return torch.stack([self(images, task.repeat(len(images))) for task in tasks], 1)

    def begin_stage(self, stage: Stage) -> list[Tensor]:
        """Prepare the wrapped network for the stage, and return the weights that it changed."""
        return self.inner.begin_stage(stage)

    def swapped_weights(self) -> list[Tensor]:
        """Return the wrapped network's parameters that each new task replaces."""
        return self.inner.swapped_weights()

    def hidden_matrices(self) -> list[Any]:
        """Return the wrapped network's hidden layers, which do not include the shifts."""
        return self.inner.hidden_matrices()

    def find_head(self) -> nn.Module:
        """Return the wrapped network's last layer."""
        self._tasks = self._tasks.new_zeros(1, dtype=torch.int64)
        return self.inner.find_head()

    def find_units(self) -> list[Units]:
        """Return the wrapped network's layers whose units can be replaced."""
        return self.inner.units
