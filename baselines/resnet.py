"""The ResNet of the path learners, with PyTorch's default initialisation and zero biases."""

import torch
from torch import Tensor, nn

from seqbench import InputError, Spec

_LAYOUTS = {  # the stem's stride, and each block's filters and stride
    "small": (2, ((16, 1), (32, 2), (64, 2))),
    "paper": (1, ((64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1))),
}
_LEAST_SIDE = 9  # below it the last map is one pixel, and batch norm fails on a single image


def _conv_norm(c_in: int, c_out: int, side: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(c_in, c_out, side, stride, side // 2, bias=False), nn.BatchNorm2d(c_out)]


class Block(nn.Module):
    def __init__(self, c_in: int, c_out: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.norm1 = (
            nn.Conv2d(c_in, c_out, 3, stride, 1, bias=False),
            nn.BatchNorm2d(c_out),
        )
        self.conv2, self.norm2 = nn.Conv2d(c_out, c_out, 3, 1, 1, bias=False), nn.BatchNorm2d(c_out)
        self.relu1, self.relu2 = nn.ReLU(inplace=True), nn.ReLU(inplace=True)
        same = (c_in, stride) == (c_out, 1)
        self.shortcut = nn.Sequential(*([] if same else _conv_norm(c_in, c_out, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        inner = self.relu1(self.norm1(self.conv1(x)))
        return self.relu2(self.norm2(self.conv2(inner)) + self.shortcut(x))


class ResNet(nn.Module):
    """Three blocks at Small size; at Paper size ResNet-18, with the 3x3 stem for small images.

    The last layer has outputs for every task.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        channels, height, width = spec.image_shape
        if max(height, width) < _LEAST_SIDE:
            raise InputError(
                f"The ResNet needs images of at least {_LEAST_SIDE} pixels a side, and these are "
                f"{width}x{height}. Use larger images or another agent."
            )
        stem_stride, layout = _LAYOUTS[spec.size]
        filters = layout[0][0]
        self.stem = nn.Sequential(*_conv_norm(channels, filters, 3, stem_stride), nn.ReLU(True))
        self.blocks = nn.Sequential()
        for c_out, stride in layout:
            self.blocks.append(Block(filters, c_out, stride))
            filters = c_out
        self.head = nn.Linear(filters, spec.n_tasks * spec.n_classes)
        nn.init.zeros_(self.head.bias)
        self.n_classes = spec.n_classes
        self.register_buffer("mean", torch.tensor(spec.mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(spec.std)[:, None, None], persistent=False)
        self.to(memory_format=torch.channels_last)

    def features(self, images: Tensor) -> Tensor:
        x = (images - self.mean).div_(self.std).contiguous(memory_format=torch.channels_last)
        return self.blocks(self.stem(x)).mean((2, 3))

    def forward(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Logits [N, classes] for tasks [N], where each of the images has equally many in a row."""
        chosen = tasks.view(len(images), -1, 1).expand(-1, -1, self.n_classes)
        return self._all(images).gather(1, chosen).flatten(0, 1)

    def every_task(self, images: Tensor, tasks: Tensor) -> Tensor:
        """Logits [N, T, classes] for all tasks [T]."""
        return self._all(images)[:, tasks]

    def _all(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)).view(len(images), -1, self.n_classes)
