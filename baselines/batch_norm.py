"""Bringing batch norm's statistics up to date with the weights before a validation.

Running statistics average over the last ten or so steps. Where an epoch has only a few steps they
describe older weights, and a validation would score the network far below what it can do.
"""

import math

import torch
from torch import Tensor, nn

from seqbench import evaluating
from seqbench_baselines.networks.base import Network

# The statistics come from this many of the latest training images. With 500, an accuracy in mastery
# could still be three points away from what a whole epoch's statistics give.
IMAGES = 2_000
_DEFAULT_MOMENTUM = 0.1


def adapting_layers(network: nn.Module) -> dict[str, nn.BatchNorm2d]:
    """Return by name the batch-norm layers that no mechanism has frozen or set a momentum for."""
    return {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.BatchNorm2d)
        and (layer.training and layer.track_running_stats and layer.momentum == _DEFAULT_MOMENTUM)
    }


class RecentImages:
    """The images of the latest training passes since the last validation, with a task for each."""

    def __init__(self) -> None:
        self.passes: list[tuple[Tensor, Tensor]] = []

    def add(self, images: Tensor, tasks: Tensor) -> None:
        """Keep a training pass. Each image may serve several of `tasks` in a row."""
        if len(tasks) > len(images):
            rows = torch.arange(len(images), device=tasks.device)
            by_image = tasks.view(len(images), -1)
            tasks = by_image[rows, rows % by_image.shape[1]]
        every = math.ceil(len(images) / IMAGES)
        kept = images.detach()[::every].to(torch.float16, copy=True)  # to halve a checkpoint
        self.passes.append((kept, tasks[::every].clone()))
        while sum(each.shape[0] for each, _ in self.passes[1:]) >= IMAGES:
            del self.passes[0]

    @torch.no_grad()
    def recompute_statistics(self, trained: Network, evaluated: Network) -> None:
        """Give both networks the statistics of the kept images, and then forget the images."""
        passes, self.passes = self.passes, []
        names = adapting_layers(trained).keys()
        if not (passes and names):
            return
        shape = passes[-1][0].shape[1:]  # a mechanism may also train on crops of another size
        alike = [each for each in passes if each[0].shape[1:] == shape]
        images = torch.cat([each.float() for each, _ in alike])  # autocast cannot join float16
        tasks = torch.cat([each for _, each in alike])
        for network in dict.fromkeys([trained, evaluated]):
            layers = [
                layer
                for name, layer in network.named_modules()
                if name in names and isinstance(layer, nn.BatchNorm2d)
            ]
            momenta = [layer.momentum for layer in layers]
            with evaluating(network):
                for layer in layers:
                    layer.training, layer.momentum = True, 1.0
                try:
                    network(images, tasks)
                finally:
                    for layer, momentum in zip(layers, momenta, strict=True):
                        layer.momentum = momentum
