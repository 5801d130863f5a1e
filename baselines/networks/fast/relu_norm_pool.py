"""Convolution, ReLU, batch norm and max pool in training, a few images at a time, on the CPU.

At 160x120 one activation of a batch of 1,500 takes 1.8 GB. Batch norm is a scale and an offset per
channel, so pooling can come first (taking the minimum where the scale is negative). Only the pooled
maps and two sums per channel leave the cache, and the statistics are still the whole batch's.
Under bf16 the maps stay in bf16 throughout, since converting them costs as much as convolving.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqbench_baselines.networks.fast import fallback
from seqbench_baselines.networks.fast.compiling import kernel
from seqbench_baselines.networks.fast.floats import as_array, read, stored_as

_CHUNK_VALUES = 2**20  # activations in flight: 4 MB
_KEPT_VALUES = 2**27  # a layer with more is computed again in the backward pass: 512 MB
_DTYPES = torch.float32, torch.bfloat16


@kernel()
def _pool(z: Any, sign: Any, pooled: Any, winner: Any, sums: Any) -> None:
    n_images, height, width, channels = z.shape
    zero = np.float32(0)
    plain, squared = np.empty((2, width * channels), np.float32)
    for n in range(n_images):
        plain[:] = squared[:] = 0
        for y in range(height):
            row = z[n, y].reshape(-1)
            for k in range(len(row)):
                active = max(read(row[k]), zero)
                plain[k] += active
                squared[k] += active * active
        for x in range(width):
            for c in range(channels):
                sums[0, c] += plain[x * channels + c]
                sums[1, c] += squared[x * channels + c]
        for i in range(height // 2):
            upper, lower = z[n, 2 * i], z[n, 2 * i + 1]
            for j in range(width // 2):
                for c in range(channels):
                    s = sign[c]
                    p, q = s * read(upper[2 * j, c]), s * read(upper[2 * j + 1, c])
                    r, t = s * read(lower[2 * j, c]), s * read(lower[2 * j + 1, c])
                    top, bottom = (q if q > p else p), (t if t > r else r)
                    best = max(s * (bottom if bottom > top else top), zero)
                    pooled[n, i, j, c] = stored_as(pooled, best)
                    winner[n, i, j, c] = 2 + (t > r) if bottom > top else 0 + (q > p)


@kernel()
def _unpool(z: Any, grad: Any, winner: Any, d_sums: Any, d_z: Any) -> None:
    n_images, height, width, channels = z.shape
    zero = np.float32(0)
    for n in range(n_images):
        for y in range(height):
            for x in range(width):
                i, j = min(y // 2, height // 2 - 1), min(x // 2, width // 2 - 1)
                # An odd last row or column is in no window, but counts in the statistics.
                place = np.uint8(2 * (y % 2) + x % 2 if (i, j) == (y // 2, x // 2) else 4)
                for c in range(channels):
                    value, g = read(z[n, y, x, c]), read(grad[n, i, j, c])
                    total = d_sums[0, c] + d_sums[1, c] * (value + value)
                    total += g if winner[n, i, j, c] == place else zero
                    d_z[n, y, x, c] = stored_as(d_z, total if value > zero else zero)


def _empty(*shape: int, dtype: torch.dtype) -> Tensor:
    # NumPy asks for huge pages; torch does not.
    return torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}")).view(dtype)


def _last(tensor: Tensor) -> np.ndarray:
    return as_array(tensor.permute(0, 2, 3, 1).contiguous())


class _PooledWithSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, offset: Tensor, sign: Tensor) -> Any:
        (n, _, height, width), channels = x.shape, len(weight)
        per_image = channels * height * width
        step = max(1, _CHUNK_VALUES // per_image)
        ctx.parts = [slice(start, start + step) for start in range(0, n, step)]
        ctx.dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        # The first layer's output is the largest to keep and the cheapest to compute again.
        ctx.kept, keep = [], ctx.needs_input_grad[0] and n * per_image <= _KEPT_VALUES
        pooled = _empty(n, height // 2, width // 2, channels, dtype=ctx.dtype)
        winner = torch.empty(pooled.shape, dtype=torch.uint8)
        sums = np.zeros((2, channels))
        for part in ctx.parts:
            z = _convolve(x[part], weight, offset[part], ctx.dtype)
            _pool(_last(z), sign.numpy(), as_array(pooled[part]), winner[part].numpy(), sums)
            if keep:
                ctx.kept.append(z)
        ctx.save_for_backward(x, weight, offset, sign, winner)
        return pooled.permute(0, 3, 1, 2), torch.from_numpy(sums)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, d_sums: Tensor) -> Any:
        x, weight, offset, sign, winner = ctx.saved_tensors
        if not fallback.may_run_backward(grad, d_sums.float(), x, weight, offset, dtypes=_DTYPES):
            in_bf16 = torch.autocast("cpu", torch.bfloat16, enabled=ctx.dtype == torch.bfloat16)
            inputs, grads = (x, weight, offset, sign), (grad, d_sums)
            return fallback.gradients(in_bf16(_by_torch), inputs, ctx.needs_input_grad, grads)
        d_x = (
            _empty(*x.permute(0, 2, 3, 1).shape, dtype=x.dtype).permute(0, 3, 1, 2)
            if ctx.needs_input_grad[0]
            else None
        )
        d_weight, d_offset = torch.zeros_like(weight), torch.empty(offset.shape)
        for part in ctx.parts:
            kept = ctx.kept  # a second backward pass finds none
            z = kept.pop(0) if kept else _convolve(x[part], weight, offset[part], ctx.dtype)
            d_z = torch.empty_like(z, memory_format=torch.channels_last)
            moments = d_sums.float().contiguous().numpy()
            _unpool(_last(z), _last(grad[part]), winner[part].numpy(), moments, _last(d_z))
            d_offset[part] = d_z.sum((2, 3))
            d_part, d_w, _ = torch.ops.aten.convolution_backward(
                *(tensor.to(ctx.dtype) for tensor in (d_z, x[part], weight)),
                *(None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [d_x is not None, True, False]),
            )
            d_weight += d_w
            if d_x is not None:
                d_x[part] = d_part
        return d_x, d_weight, d_offset, None


def _convolve(x: Tensor, weight: Tensor, offset: Tensor, dtype: torch.dtype) -> Tensor:
    x, weight = x.to(dtype), weight.to(dtype)
    if offset.stride(0) == 0:  # the same for every image
        return F.conv2d(x, weight, offset[0].to(dtype), padding=1)
    return F.conv2d(x, weight, padding=1).add_(offset[:, :, None, None])


def _by_torch(x: Tensor, weight: Tensor, offset: Tensor, sign: Tensor) -> tuple[Tensor, Tensor]:
    """Compute what `_PooledWithSums` does."""
    z = F.conv2d(x, weight, padding=1)
    active, sign = (z + offset[:, :, None, None]).relu(), sign[:, None, None]
    sums = [each.sum((0, 2, 3), dtype=torch.float64) for each in (active, active.square())]
    return (sign * F.max_pool2d(sign * active, 2)).to(z.dtype), torch.stack(sums)


def conv_relu_norm_pool(
    x: Tensor, weight: Tensor, offset: Tensor, norm: nn.BatchNorm2d, tap: nn.Module
) -> Tensor:
    """Return `max_pool2d(norm(relu(conv2d(x, weight, padding=1) + offset)), 2)`.

    The offset is [C], or [N, C] for one per image. `tap` is shown the pooled activations.
    """
    sign = torch.where(norm.weight.detach() < 0, -1.0, 1.0)
    inputs, dtype = (x, weight, offset.expand(x.shape[0], -1), sign), norm.weight.dtype
    is_usable = (
        fallback.may_run_forward(*inputs, dtypes=_DTYPES)
        and weight.shape == (offset.shape[-1], x.shape[1], 3, 3)
        and sign.shape == weight.shape[:1]
        and min(x.shape[2:]) >= 2
    )
    pooled, sums = _PooledWithSums.apply(*inputs) if is_usable else _by_torch(*inputs)
    count = x.numel() // x.shape[1]
    mean = sums[0] / count
    variance = (sums[1] / count - mean**2).clamp_min(0)
    assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
    with torch.no_grad():
        norm.running_mean.lerp_(mean.to(dtype), norm.momentum)
        norm.running_var.lerp_(variance.to(dtype) * count / (count - 1), norm.momentum)
        norm.get_buffer("num_batches_tracked").add_(1)
    scale = norm.weight * torch.rsqrt(variance + norm.eps).to(dtype)
    shift = norm.bias - mean.to(dtype) * scale
    # A batch norm with fixed, neutral statistics is the quickest scale and shift that torch has.
    zeros = torch.zeros_like(scale)
    return F.batch_norm(tap(pooled), zeros, zeros + 0.5, scale, shift, eps=0.5)
