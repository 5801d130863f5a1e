"""Perceptrons and a small convolutional network, without normalisation."""

import math
from dataclasses import replace
from itertools import pairwise

from torch import Tensor, nn

from seqbench import InputError, Spec
from seqbench_baselines.networks.architecture import PLAIN, Architecture
from seqbench_baselines.networks.base import MultiHead
from seqbench_baselines.networks.fast import backend
from seqbench_baselines.networks.fast.conv import FastConv2d
from seqbench_baselines.networks.units import Units

MLP_WIDTHS = {"mlp": 100, "mlp-400": 400}


class Layer(nn.Module):
    """A dense or convolutional layer with its norm, activation and dropout."""

    def __init__(self, linear: nn.Linear | nn.Conv2d, form: Architecture) -> None:
        super().__init__()
        self.linear, self.norm = linear, form.make_norm(len(linear.weight))
        self.activation, self.is_dense = form.make_activation(), isinstance(linear, nn.Linear)
        self.dropout = nn.Dropout(form.dropout) if form.dropout and self.is_dense else None
        self.n_outputs = form.outputs(len(linear.weight))

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer's activations. A dense layer flattens a feature map first."""
        x = self.linear(x.permute(0, 2, 3, 1).flatten(1) if self.is_dense and x.ndim == 4 else x)
        x = self.activation(x if self.norm is None else self.norm(x))
        return x if self.dropout is None else self.dropout(x)

    @property
    def has_modes(self) -> bool:
        """Whether the layer computes differently in training and in evaluation."""
        is_relu = type(self.activation) is nn.ReLU
        return self.dropout is not None or getattr(self.activation, "has_modes", not is_relu)


class _Chain(MultiHead):
    def add_layers(self, layers: list[Layer]) -> None:
        self.layers = nn.Sequential(*layers)
        self.has_modes = any(layer.has_modes for layer in layers)
        self.add_head(layers[-1].n_outputs)

    def features(self, images: Tensor) -> Tensor:
        return self.layers(self.standardise(images))

    def find_units(self) -> list[Units]:
        layers = [layer for layer in self.layers if isinstance(layer, Layer)]
        following = [*(layer.linear for layer in layers[1:]), self.head]
        return [
            Units([layer.linear], after, layer.norm, interleaved=True)
            for layer, after in zip(layers, following, strict=True)
        ]


class Mlp(_Chain):
    """A perceptron with two hidden layers.

    `mlp` has 100 units in each, and scales the pixels to −1..1, as Kumar and others (2023) do.
    `mlp-400` has 400, and standardises the pixels, as Hsu and others (2018) do.
    """

    def __init__(self, spec: Spec, form: Architecture = PLAIN, name: str = "mlp") -> None:
        half = (0.5,) * spec.image_shape[0]
        super().__init__(replace(spec, mean=half, std=half) if name == "mlp" else spec, name)
        width = form.narrowed(MLP_WIDTHS[name])
        inputs = math.prod(spec.image_shape), form.outputs(width)
        self.add_layers([Layer(nn.Linear(n, width), form) for n in inputs])


class ConvNet(_Chain):
    """Three 4x4 convolutions of stride 2 with 16, 16 and 32 filters, and a hidden layer of 64."""

    def __init__(self, spec: Spec, form: Architecture = PLAIN, name: str = "convnet") -> None:
        super().__init__(spec, name)
        channels, height, width = spec.image_shape
        if min(height, width) < 8:
            raise InputError("The convnet needs images of at least 8x8 pixels. Use network=mlp.")
        filters = [form.narrowed(n) for n in (16, 16, 32)]
        inputs = [channels, *map(form.outputs, filters)]
        conv = FastConv2d if form.fused else nn.Conv2d
        layers = [
            Layer(conv(c_in, c_out, 4, stride=2, padding=1), form)
            for (c_in, _), c_out in zip(pairwise(inputs), filters, strict=True)
        ]
        n_features = inputs[-1] * (height // 8) * (width // 8)
        self.add_layers([*layers, Layer(nn.Linear(n_features, form.narrowed(64)), form)])
        self.to(memory_format=backend.memory_format(spec.device))
