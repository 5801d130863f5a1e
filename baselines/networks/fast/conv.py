"""A drop-in replacement for `nn.Conv2d` that is faster with few channels on one CPU thread."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqbench_baselines.networks.fast import fallback
from seqbench_baselines.networks.fast.direct import Direct
from seqbench_baselines.networks.fast.simd import LANES
from seqbench_baselines.networks.fast.winograd import Winograd

_NO_BIAS = np.zeros(0, np.float32)


class FastConv2d(nn.Conv2d):
    """An `nn.Conv2d` that uses our kernel where that is faster, and torch's own everywhere else.

    The kernel takes float32 on one CPU thread, where the images or the weight have their channels
    last. The choice never depends on the number of images, and neither does an image's output.

    A `TorchDispatchMode`, such as `FlopCounterMode`, does not see the kernel's work, since torch
    has no public way to tell that one is active. Count on the meta device, or with `fused=False`.
    """

    def forward(self, input: Tensor) -> Tensor:
        """Return the convolution of the images [N, C, H, W]."""
        if self.padding_mode != "zeros":
            return super().forward(input)
        weight, bias = self.weight, self.bias  # a parametrisation runs each time one is read
        if plan := self._choose_kernel(input, weight, bias):
            return Convolution.apply(input, weight, bias, plan, self.stride, self.padding)
        return F.conv2d(input, weight, bias, self.stride, self.padding, self.dilation, self.groups)

    def _choose_kernel(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Direct | None:
        """Return None for wrong arguments too, so that torch raises its usual error."""
        is_usable = (
            fallback.may_run_forward(*((x, weight) if bias is None else (x, weight, bias)))
            and torch.get_num_threads() == 1
            and not torch.is_autocast_enabled("cpu")
            and x.ndim == weight.ndim == 4
            and (bias is None or bias.shape == weight.shape[:1])
            and (_has_channels_last(x) or _has_channels_last(weight))
            and (self.groups, self.dilation) == (1, (1, 1))
            and type(self.stride) is type(self.padding) is tuple
        )
        return _plan(x.shape[1:], weight.shape, self.stride, self.padding) if is_usable else None


@lru_cache(128)
def _plan(image: torch.Size, weight: torch.Size, stride: Any, padding: Any) -> Direct | None:
    (channels, height, width), (c_out, c_in, k_height, k_width) = image, weight
    is_valid = (
        channels == c_in
        and len(stride) == len(padding) == 2
        and min(stride) > 0
        and min(padding) >= 0
        and height + 2 * padding[0] >= k_height
        and width + 2 * padding[1] >= k_width
    )
    if not is_valid:
        return None
    shapes = (height, width, c_in), (c_out, k_height, k_width, c_in)
    is_winograd = Winograd.suits(*shapes, stride, padding)
    if not _beats_torch(image, weight, stride, is_winograd):
        return None
    return Winograd(*shapes) if is_winograd else Direct(*shapes, stride, padding)


def _beats_torch(image: torch.Size, weight: torch.Size, stride: Any, is_winograd: bool) -> bool:
    """Return whether our kernel is the faster one, by what `benchmarks.kernels` has measured."""
    if LANES < 16:
        return weight.numel() <= (250_000 if is_winograd else 50_000)
    # With AVX-512, torch's own convolution is nearer to the processor's limit.
    (channels, height, width), n_filters = image, weight[0]
    if not is_winograd:
        if stride == (1, 1) and channels >= 16:
            return False
        if n_filters <= 16 and height * width > 512 * stride[0] * stride[1]:
            return False
    return weight.numel() <= 120_000


def _has_channels_last(tensor: Tensor) -> bool:
    """If neither argument has, torch's output has the default layout, which callers may rely on."""
    strides = tensor.stride()
    return strides[1] == 1 < strides[2]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True).transpose(0, 2, 3, 1)


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.transpose(0, 3, 1, 2))


class Convolution(torch.autograd.Function):
    """Runs a kernel under autograd: `apply(x, weight, bias, kernel, stride, padding)`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        """Return the kernel's output, with the channels last."""
        ctx.plan, ctx.stride, ctx.padding = settings
        ctx.save_for_backward(x, weight)
        biases = _NO_BIAS if bias is None else bias.numpy(force=True)
        return _tensor(ctx.plan.forward(_array(x), _array(weight), biases))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients from the kernel, or from torch if they are differentiated again."""
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = needed = ctx.needs_input_grad[:3]
        if not fallback.may_run_backward(grad, x, weight):
            settings = [len(weight)], ctx.stride, ctx.padding, (1, 1), False, (0, 0), 1, needed
            return (
                *torch.ops.aten.convolution_backward(grad, x, weight, *settings),
                None,
                None,
                None,
            )
        slopes = np.ascontiguousarray(_array(grad))
        d_x = d_weight = d_bias = None
        if needs_x:
            d_x = _tensor(ctx.plan.input_gradient(_array(weight), slopes))
        if needs_weight or needs_bias:
            of_weight, of_bias = ctx.plan.weight_gradients(_array(x), slopes, needs_bias)
            d_weight = _tensor(of_weight) if needs_weight else None
            d_bias = torch.from_numpy(of_bias) if needs_bias else None
        return d_x, d_weight, d_bias, None, None, None
