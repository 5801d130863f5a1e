"""Residual networks, with PyTorch's default initialisation and zero biases."""

from torch import Tensor, nn
from torch.nn import functional as F

from seqbench import InputError, Spec
from seqbench_baselines.networks.architecture import PLAIN, Architecture
from seqbench_baselines.networks.base import MultiHead
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.networks.fast.conv import FastConv2d
from seqbench_baselines.networks.units import Units

_WIDE = ((64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1))
RESNET_LAYOUTS = {  # the stem's stride, and each block's filters and stride
    "resnet-small": (2, ((16, 1), (32, 2), (64, 2))),
    "resnet-18": (1, _WIDE),
    "resnet-18-slim": (1, tuple((filters * 20 // 64, stride) for filters, stride in _WIDE)),
}
_LEAST_SIDE = 9  # below it the last map is one pixel, and batch norm fails on a single image


def resnet_name(spec: Spec) -> str:
    """Return the name of the scenario's own ResNet, or else the one for the scenario's size."""
    if spec.reference and spec.reference.network in RESNET_LAYOUTS:
        return spec.reference.network
    return {"small": "resnet-small", "paper": "resnet-18"}[spec.size]


def _conv_norm(
    c_in: int, c_out: int, side: int, stride: int, form: Architecture
) -> list[nn.Module]:
    kind = FastConv2d if form.fused else nn.Conv2d
    conv = kind(c_in, c_out, side, stride, side // 2, bias=False)
    return [conv, form.make_norm(c_out) or nn.BatchNorm2d(c_out)]


class Block(nn.Module):
    """A residual block of two 3x3 convolutions."""

    def __init__(self, c_in: int, c_out: int, stride: int, form: Architecture) -> None:
        super().__init__()
        inner = form.narrowed(c_out)
        self.conv1, self.norm1 = _conv_norm(c_in, inner, 3, stride, form)
        self.conv2, self.norm2 = _conv_norm(form.outputs(inner), c_out, 3, 1, form)
        self.relu1, self.relu2 = form.make_activation(), form.make_activation(keep_width=True)
        same = (c_in, stride) == (c_out, 1)
        self.shortcut = nn.Sequential(*([] if same else _conv_norm(c_in, c_out, 1, stride, form)))

    def forward(self, x: Tensor) -> Tensor:
        """Return the block's output."""
        inner = self.relu1(self.norm1(self.conv1(x)))
        return self.relu2(self.norm2(self.conv2(inner)) + self.shortcut(x))


class ResNet(MultiHead):
    """A residual network for small images, whose last layer has outputs for every task.

    Args:
        spec: The facts of the run.
        name: `resnet-small` has three blocks. `resnet-18` has a 3x3 stem, and `resnet-18-slim` is
            the same with 20 filters in place of 64. By default the scenario decides.
        form: Layer norm replaces batch norm. An activation that doubles its outputs goes only
            between a block's convolutions, because the residual stream must keep its width.
    """

    def __init__(self, spec: Spec, *, name: str | None = None, form: Architecture = PLAIN) -> None:
        super().__init__(spec, name or resnet_name(spec))
        channels, height, width = spec.image_shape
        if max(height, width) < _LEAST_SIDE:
            raise InputError(
                f"The ResNet needs images of at least {_LEAST_SIDE} pixels a side, and these are "
                f"{width}x{height}. Use larger images or another network."
            )
        stem_stride, layout = RESNET_LAYOUTS[self.network_name]
        filters, self._dropout = layout[0][0], form.dropout
        self.stem = nn.Sequential(
            *_conv_norm(channels, filters, 3, stem_stride, form),
            form.make_activation(keep_width=True),
        )
        self.blocks = nn.Sequential()
        for c_out, stride in layout:
            self.blocks.append(Block(filters, c_out, stride, form))
            filters = c_out
        self.add_head(filters)
        self.to(memory_format=backend.memory_format(spec.device))

    def features(self, images: Tensor) -> Tensor:
        """Return the last feature map's mean over all positions."""
        pooled = self.blocks(self.stem(self.standardise(images))).mean((2, 3))
        return F.dropout(pooled, self._dropout, self.training) if self._dropout else pooled

    def find_units(self) -> list[Units]:
        """Return the units between the two convolutions of each block."""
        blocks = [block for block in self.blocks if isinstance(block, Block)]
        return [Units([b.conv1], b.conv2, b.norm1, interleaved=True) for b in blocks]
