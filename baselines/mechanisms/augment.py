"""`augment`: trains on randomly cropped and mirrored images (as in Buzzega and others, 2020).

Each image gets a black border, is cropped to its own size at a random place, and is mirrored left
to right with probability one half. Like dropout, this happens inside the network whenever it is in
training mode. So replayed images are augmented too, while a memory stores the unchanged ones.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import nn
from torch.nn import functional as F
from torch.optim import Optimizer

from seqbench import Batch, InputError
from seqbench_baselines import Mechanism, Network


class Augment(Mechanism):
    """Shifts and mirrors the training images at random."""

    padding: Annotated[int, Field(ge=0)] = 4
    """The width of the border in pixels, and so the furthest that an image is shifted."""
    flip: bool = True
    """Whether half of the images are mirrored."""

    counts = ("steps augmented",)

    def setup(self, network: Network, optimiser: Optimizer) -> None:
        """Attach the crop to the network's input."""
        if not any(isinstance(module, nn.Conv2d) for module in network.modules()):
            raise InputError(
                f"augment shifts and mirrors images, and {network.network_name} has no "
                "convolution, so it would take each shifted image for an unrelated one. Drop "
                "augment, or use network=convnet if the images' pixels are in their natural order."
            )
        if self.padding >= (side := min(self.spec.image_shape[1:])):
            raise InputError(
                f"With padding={self.padding} a crop could miss the whole image, whose shorter "
                f"side has {side} pixels. Use less padding."
            )
        self.crop = _CropAndFlip(self.padding, self.flip)
        network.register_forward_pre_hook(self.crop)

    def change_batch(self, batch: Batch) -> Batch:
        """Give the crop this step's seed."""
        self.crop.seed = int(self.random(self.steps).integers(2**62))
        self.count("steps augmented", self.padding > 0 or self.flip)
        return batch


@dataclass
class _CropAndFlip:
    """A hook for the network's input. It is copied with the network, so it holds little."""

    padding: int
    flip: bool
    seed: int = 0  # one for each step, so that two passes over a batch see the same images

    def __call__(self, network: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...]:
        if not network.training:
            return given
        images, *others = given
        n, _, height, width = images.shape
        random = np.random.default_rng(self.seed)
        top, left = random.integers(2 * self.padding + 1, size=(2, n, 1))
        rows, columns = top + np.arange(height), left + np.arange(width)
        if self.flip:
            columns = np.where(random.random((n, 1)) < 0.5, columns[:, ::-1], columns)
        padded = F.pad(images, [self.padding] * 4)
        places = rows[:, :, None] * padded.shape[3] + columns[:, None, :]
        index = torch.from_numpy(places).to(images.device, non_blocking=True).view(n, 1, -1)
        cropped = padded.flatten(2).gather(2, index.expand(-1, images.shape[1], -1))
        return cropped.view(images.shape), *others
