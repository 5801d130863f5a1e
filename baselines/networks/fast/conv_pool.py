"""A 3x3 convolution and a 2x2 max pool as one float32 operation on the CPU.

Pooling passes the gradient to one place in four, and the ReLU after it drops more. A library's
backward pass multiplies by all those zeros; this one skips them.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from numba.extending import register_jitable
from torch import Tensor
from torch.nn import functional as F

from seqbench_baselines.networks.fast import fallback
from seqbench_baselines.networks.fast.compiling import kernel
from seqbench_baselines.networks.fast.simd import LANES, add_scaled, load, store


@njit(inline="always")
def _zeros(size: int) -> Any:
    """They begin at a cache line, as torch's tensors do: a load across two takes twice as long."""
    spare = np.zeros(size + 16, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % 16
    return spare[start : start + size]


@njit(inline="always")
def _pad(image: Any, padded: Any, height: int, row: int, channels: int) -> None:
    """Copy a flat [H, W, C] image into the middle of a flat [H + 2, W + 2, C] one."""
    for y in range(height):
        start = (y + 1) * (row + 2 * channels) + channels
        for i in range(0, row, 8):
            store(padded, start + i, load(image, y * row + i, 8))


@njit(inline="always")
def _load_rows(array: Any, at: int, pitch: int, width: int) -> Any:
    return (
        load(array, at, width),
        load(array, at + pitch, width),
        load(array, at + 2 * pitch, width),
    )


@njit(inline="always")
def _store_rows(array: Any, at: int, pitch: int, rows: Any) -> None:
    store(array, at, rows[0])
    store(array, at + pitch, rows[1])
    store(array, at + 2 * pitch, rows[2])


@njit(inline="always")
def _add_rows(sums: Any, scale: float, rows: Any) -> Any:
    (a, b, c), (x, y, z) = sums, rows
    return add_scaled(a, scale, x), add_scaled(b, scale, y), add_scaled(c, scale, z)


@register_jitable
def _beats(later: float, earlier: float) -> bool:
    """As in torch's pooling, the earlier value wins a tie, and a NaN always wins."""
    return (later > earlier) | (later != later)


@cache
def _kernels(c_in: int, c_out: int) -> tuple[Any, Any]:
    """Kernels for these channel counts. As constants they let the compiler unroll."""
    tile = next(n for n in range(3 * LANES, 0, -8) if c_out % n == 0)  # four fit in the registers
    run = 3 * c_in  # one row of a 3x3 patch is contiguous
    span = next(n for n in range(96 if LANES == 16 else 32, 0, -8) if run % n == 0)  # three fit

    @kernel(c_in, c_out)
    def forward(x: Any, weight: Any, bias: Any, out: Any, winner: Any) -> None:
        n_images, height, width, _ = x.shape  # weight is [3, 3, c_in, c_out]
        pitch = (width + 2) * c_in
        padded = _zeros((height + 2) * pitch)
        window = np.empty((4, c_out), np.float32)
        for n in range(n_images):
            _pad(x[n], padded, height, width * c_in, c_in)
            for i in range(height // 2):
                for j in range(width // 2):
                    for o in range(0, c_out, tile):
                        s0 = s1 = s2 = s3 = load(bias, o, tile)
                        for r in range(3):
                            at = (2 * i + r) * pitch + 2 * j * c_in
                            for k in range(run):
                                w = load(weight, (r * run + k) * c_out + o, tile)
                                s0 = add_scaled(s0, padded[np.uint64(at + k)], w)
                                s1 = add_scaled(s1, padded[np.uint64(at + k + c_in)], w)
                                s2 = add_scaled(s2, padded[np.uint64(at + k + pitch)], w)
                                s3 = add_scaled(s3, padded[np.uint64(at + k + pitch + c_in)], w)
                        store(window, o, s0)
                        store(window, o + c_out, s1)
                        store(window, o + 2 * c_out, s2)
                        store(window, o + 3 * c_out, s3)
                    for o in range(c_out):
                        a, b, c, d = window[0, o], window[1, o], window[2, o], window[3, o]
                        top, bottom = (b if _beats(b, a) else a), (d if _beats(d, c) else c)
                        is_lower = _beats(bottom, top)
                        out[n, i, j, o] = bottom if is_lower else top
                        winner[n, i, j, o] = 2 + _beats(d, c) if is_lower else 0 + _beats(b, a)

    @kernel(c_in, c_out)
    def backward(x: Any, weight: Any, grad: Any, winner: Any, d_x: Any, d_weight: Any) -> None:
        n_images, height, width, _ = x.shape  # weight is [c_out, 3, 3, c_in]
        pitch = (width + 2) * c_in
        padded, d_padded = _zeros((height + 2) * pitch), _zeros((height + 2) * pitch)
        corners = np.empty((width // 2, c_out), np.int32)
        won, n_won = np.empty((4, c_out), np.uint32), np.empty(4, np.uint32)
        for n in range(n_images):
            _pad(x[n], padded, height, width * c_in, c_in)
            d_padded[:] = 0
            for i in range(height // 2):
                for j in range(width // 2):
                    window = 2 * i * pitch + 2 * j * c_in
                    for o in range(c_out):
                        place = winner[n, i, j, o]
                        corners[j, o] = window + (place >> 1) * pitch + (place & 1) * c_in
                    n_won[:] = 0
                    for o in range(c_out):
                        place = winner[n, i, j, o]
                        won[place, n_won[place]] = o
                        n_won[place] += grad[n, i, j, o] != 0
                    for place in range(4):
                        at = window + (place >> 1) * pitch + (place & 1) * c_in
                        for k in range(0, run, span):
                            sums = _load_rows(d_padded, at + k, pitch, span)
                            for m in range(n_won[place]):
                                used = _load_rows(weight, won[place, m] * 3 * run + k, run, span)
                                sums = _add_rows(sums, grad[n, i, j, won[place, m]], used)
                            _store_rows(d_padded, at + k, pitch, sums)
                for o in range(c_out):
                    for k in range(0, run, span):
                        sums = _load_rows(d_weight, o * 3 * run + k, run, span)
                        for j in range(width // 2):
                            seen = _load_rows(padded, corners[j, o] + k, pitch, span)
                            sums = _add_rows(sums, grad[n, i, j, o], seen)
                        _store_rows(d_weight, o * 3 * run + k, run, sums)
            for y in range(height):
                for k in range(0, width * c_in, 8):
                    row = load(d_padded, (y + 1) * pitch + c_in + k, 8)
                    store(d_x, (n * height + y) * width * c_in + k, row)

    return forward, backward


def _array(tensor: Tensor, *order: int) -> np.ndarray:
    return tensor.detach().permute(order).contiguous().numpy()


class _ConvPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        n, c_in, height, width = x.shape
        out = torch.empty(n, height // 2, width // 2, len(weight), dtype=torch.float32)
        winner = torch.empty(out.shape, dtype=torch.uint8)
        arrays = _array(x, 0, 2, 3, 1), _array(weight, 2, 3, 1, 0), _array(bias, 0)
        _kernels(c_in, len(weight))[0](*arrays, out.numpy(), winner.numpy())
        ctx.save_for_backward(x, weight, bias, winner)
        return out.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, winner = ctx.saved_tensors
        if not fallback.may_run_backward(grad, x, weight):
            return fallback.gradients(_by_torch, (x, weight, bias), ctx.needs_input_grad, grad)
        d_x = torch.empty_like(x, memory_format=torch.channels_last)
        d_weight = torch.zeros_like(weight, memory_format=torch.channels_last)
        x_, weight_, grad_, d_x_, d_weight_ = (
            _array(tensor, 0, 2, 3, 1) for tensor in (x, weight, grad, d_x, d_weight)
        )
        _kernels(x.shape[1], len(weight))[1](x_, weight_, grad_, winner.numpy(), d_x_, d_weight_)
        return d_x, d_weight, grad.sum((0, 2, 3))


def _by_torch(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.max_pool2d(F.conv2d(x, weight, bias, padding=1), 2)


def conv_pool(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return `max_pool2d(conv2d(x, weight, bias, padding=1), 2)`.

    The kernel takes channel counts that 8 divides, and leaves everything else to torch.
    """
    is_usable = (
        fallback.may_run_forward(x, weight, bias)
        and torch.get_num_threads() <= 2  # the kernel has one thread, and loses to torch on more
        and not torch.is_autocast_enabled("cpu")
        and x.ndim == 4
        and bias.ndim == 1
        and weight.shape == (len(bias), x.shape[1], 3, 3)
        and x.shape[1] % 8 == len(bias) % 8 == 0
        and min(x.shape[2:]) >= 2
    )
    return _ConvPool.apply(x, weight, bias) if is_usable else _by_torch(x, weight, bias)
