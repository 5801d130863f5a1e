"""The plain mlp's step without autograd, whose bookkeeping takes longer than its arithmetic."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from seqbench_baselines.networks.fast import dense
from seqbench_baselines.networks.fast.simd import LANES
from seqbench_baselines.networks.plain import Layer, Mlp

MOST_IMAGES = 64  # with more, the library's products are as fast
_GLOBAL_HOOKS = [
    getattr(every_module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]


class Pull(NamedTuple):
    """The penalty (strength / 2) Σ (θ − anchor)² on these weights. By default, Σ θ² on all."""

    strength: float
    weights: list[Tensor] | None = None
    anchors: list[Tensor] | None = None

    def is_on(self, parameters: list[Tensor]) -> bool:
        return self.weights is None or [*map(id, self.weights)] == [*map(id, parameters)]


class Pass(NamedTuple):
    parameters: list[Tensor]  # each layer's weight and bias
    arrays: list[np.ndarray]  # on their memory
    rows: list[np.ndarray]  # each layer's inputs, and then the logits

    def loss_and_slope(self, labels: Tensor) -> tuple[Tensor, np.ndarray]:
        right, (n_images, n_classes) = labels.tolist(), self.rows[-1].shape
        if len(right) != n_images or not 0 <= min(right) <= max(right) < n_classes:
            raise IndexError(f"The batch needs a label from 0 to {n_classes - 1} for each image.")
        loss, slope = dense.cross_entropy(self.rows[-1], labels.numpy())
        return torch.from_numpy(np.array(loss, np.float32)), slope

    def backward(self, slope: np.ndarray, pull: Pull | None = None) -> float:
        """Sets each parameter's `grad`, and gives the penalty."""
        grads: list[np.ndarray] = []
        for layer in reversed(range(len(self.rows) - 1)):
            *own, slope = dense.backward(slope, self.rows[layer], self.arrays[2 * layer], layer > 0)
            grads = own + grads
        penalty = 0.0
        for i, (parameter, grad) in enumerate(zip(self.parameters, grads, strict=True)):
            if pull:
                anchor = pull.anchors[i].numpy().reshape(grad.shape) if pull.anchors else None
                penalty += dense.pull(grad, self.arrays[i], anchor, float(pull.strength))
            parameter.grad = torch.from_numpy(grad)
        return penalty


def forward(network: Any, images: Tensor) -> Pass | None:
    """None for any other network, and for one that has been changed, frozen or given a hook."""
    if (parameters := _parameters(network)) is None or images.requires_grad:
        return None
    pixels = np.ascontiguousarray(images.numpy()) if images.dtype == torch.float32 else None
    mean, std = (network._buffers[name].numpy() for name in ("mean", "std"))
    arrays = [each.data.numpy() for each in parameters]
    if pixels is None or not _fit(pixels, len(mean), arrays):
        return None
    own, across = dense.flattened(pixels, mean, std)
    rows = [own]
    for weight, bias in zip(arrays[::2], arrays[1::2], strict=True):
        own, across = dense.forward(across, len(own), weight, bias, bias is not arrays[-1])
        rows.append(own)
    return Pass(parameters, arrays, rows)


def _fit(pixels: np.ndarray, channels: int, arrays: list[np.ndarray]) -> bool:
    if pixels.ndim != 4 or pixels.shape[1] != channels or not 0 < len(pixels) <= MOST_IMAGES:
        return False
    width = pixels.size // len(pixels)
    for weight, bias in zip(arrays[::2], arrays[1::2], strict=True):
        if width < LANES or weight.shape != (*bias.shape, width):
            return False
        width = len(bias)
    return all(each.flags.c_contiguous for each in arrays)


def _parameters(network: Any) -> list[Tensor] | None:
    if not _is_bare(network, Mlp) or network.n_tasks > 1 or any(_GLOBAL_HOOKS):
        return None
    hidden, linear = network._modules["layers"], []
    if not _is_bare(hidden, nn.Sequential):
        return None
    for layer in hidden:
        is_plain = _is_bare(layer, Layer) and not layer.dropout and len(layer._modules) == 2
        if not (is_plain and _is_bare(layer._modules["activation"], nn.ReLU)):
            return None
        linear.append(layer._modules["linear"])
    found: list[Any] = []
    for each in (*linear, network._modules["head"]):
        if not _is_bare(each, nn.Linear) or len(each._parameters) > 2:
            return None
        found += each._parameters.get("weight"), each._parameters.get("bias")
    are_all = len(network._modules) == 2 and not any(x._parameters for x in (network, *hidden))
    are_separate = len({*map(id, found)}) == len(found)
    return found if are_all and are_separate and all(map(_is_trained, found)) else None


def _is_bare(module: Any, kind: Any) -> bool:
    return type(module) is kind and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in vars(module)
        or "features" in vars(module)
    )


def _is_trained(weight: Any) -> bool:
    return (
        weight is not None
        and weight.requires_grad
        and weight.dtype == torch.float32
        and not (weight._backward_hooks or weight._post_accumulate_grad_hooks)
    )
