"""Kernels for linear layers on a small batch, in float32 on the CPU.

`across` is an array [units, images], with the images padded to whole vectors. The caller checks the
layers' shapes, and that each has at least `LANES` inputs.
"""

from typing import Any

import numpy as np
from numba import njit

from seqbench_baselines.networks.fast.compiling import kernel
from seqbench_baselines.networks.fast.simd import LANES, add_scaled, load, store


@njit(inline="always")
def _five(a: Any, first: int) -> Any:
    """Rows from `first` on. Past the end, the last one is repeated."""
    last = len(a) - 1
    return (
        min(first, last),
        min(first + 1, last),
        min(first + 2, last),
        min(first + 3, last),
        min(first + 4, last),
    )


@njit(inline="always")
def _add_five(sums: Any, a: Any, rows: Any, k: Any, vector: Any) -> Any:
    return (
        add_scaled(sums[0], a[np.uint64(rows[0]), k], vector),
        add_scaled(sums[1], a[np.uint64(rows[1]), k], vector),
        add_scaled(sums[2], a[np.uint64(rows[2]), k], vector),
        add_scaled(sums[3], a[np.uint64(rows[3]), k], vector),
        add_scaled(sums[4], a[np.uint64(rows[4]), k], vector),
    )


@njit(inline="always")
def _store_five(out: Any, rows: Any, column: int, sums: Any) -> None:
    for i in range(5):
        store(out, rows[i] * out.shape[1] + column, sums[i])


@njit
def _product(a: Any, b: Any) -> Any:
    """a @ b, ten rows at a time, where b is contiguous. Its last vector may overlap another."""
    inner, width = b.shape
    out, zero = np.empty((len(a), width), np.float32), load(np.zeros(LANES, np.float32), 0, LANES)
    for row in range(0, len(a), 10):
        upper, lower = _five(a, row), _five(a, row + 5)
        for start in range(0, width, LANES):
            column = min(start, width - LANES)
            above = below = (zero, zero, zero, zero, zero)
            for k in range(inner):
                vector = load(b, k * width + column, LANES)
                above = _add_five(above, a, upper, np.uint64(k), vector)
                below = _add_five(below, a, lower, np.uint64(k), vector)
            _store_five(out, upper, column, above)
            _store_five(out, lower, column, below)
    return out


@njit(inline="always")
def _blank(units: int, n_images: int) -> Any:
    return np.zeros((units, -(-n_images // LANES) * LANES), np.float32)


@kernel()
def flattened(images: Any, mean: Any, std: Any) -> Any:
    """Standardised images [N, C, H, W] as rows [N, H W C], and across."""
    n_images, channels, height, width = images.shape
    pixels = images.reshape(n_images, channels, height * width)
    rows = np.empty((n_images, height * width * channels), np.float32)
    across = _blank(rows.shape[1], n_images)
    for n in range(n_images):
        for c in range(channels):
            shift, scale = mean[c, 0, 0], np.float32(1) / std[c, 0, 0]
            for p in range(height * width):
                at = np.uint64(p * channels + c)
                rows[n, at] = across[at, n] = (pixels[n, c, p] - shift) * scale
    return rows, across


@kernel()
def forward(across: Any, n_images: int, weight: Any, bias: Any, relu: bool) -> Any:
    """A layer's outputs as rows, and across."""
    out, rows = _product(weight, across), np.empty((n_images, len(bias)), np.float32)
    for unit in range(len(bias)):
        for n in range(n_images):
            value = out[unit, n] + bias[unit]
            rows[n, unit] = out[unit, n] = np.float32(0) if relu and value < 0 else value
    return rows, out


@kernel()
def cross_entropy(logits: Any, labels: Any) -> Any:
    """The mean loss, and its gradient at the logits, across."""
    n_images, n_classes = logits.shape
    slope, loss = _blank(n_classes, n_images), 0.0
    for n in range(n_images):
        top, total = logits[n].max(), 0.0
        for c in range(n_classes):
            slope[c, n] = np.exp(logits[n, c] - top)
            total += slope[c, n]
        for c in range(n_classes):
            slope[c, n] = (slope[c, n] / total - (c == labels[n])) / n_images
        loss += np.log(total) + top - logits[n, labels[n]]
    return loss / n_images, slope


@kernel()
def backward(slope: Any, rows: Any, weight: Any, goes_on: bool) -> Any:
    """The gradients of the weight and the bias, and the slope before the ReLU that gave `rows`."""
    earlier = _product(weight.T, slope) if goes_on else slope
    for unit in range(rows.shape[1] if goes_on else 0):
        for n in range(len(rows)):
            earlier[unit, n] *= rows[n, unit] > 0
    return _product(slope, rows), slope.sum(1), earlier


@kernel(fastmath={"reassoc"})
def pull(grad: Any, weight: Any, anchor: Any, strength: float) -> float:
    """Adds the gradient of (strength / 2) Σ (weight − anchor)², and gives that. None is zero."""
    total = np.float32(0)
    for i in range(grad.size):
        apart = weight.flat[i] if anchor is None else weight.flat[i] - anchor.flat[i]
        grad.flat[i] += np.float32(strength) * apart
        total += apart * apart
    return strength / 2 * float(total)


@kernel(error_model="numpy")
def counting_adam(weight: Any, grad: Any, m: Any, v: Any, c1: Any, c2: Any, rates: Any) -> None:
    """A step of `CountingAdam` without weight decay. `rates` are lr, β1 and β2."""
    if not weight.size == grad.size == m.size == v.size == c1.size == c2.size:
        raise ValueError("A weight has changed its size. Clear its state in the optimiser.")
    lr, new1, new2 = np.float32(rates[0]), np.float32(1 - rates[1]), np.float32(1 - rates[2])
    one, epsilon = np.float32(1), np.float32(1e-8)
    for i in range(weight.size):
        g = grad.flat[i]
        m.flat[i] = mean = m.flat[i] + new1 * (g - m.flat[i])
        v.flat[i] = square = v.flat[i] + new2 * (g * g - v.flat[i])
        c1.flat[i] = first = c1.flat[i] + new1 * (one - c1.flat[i])
        c2.flat[i] = second = c2.flat[i] + new2 * (one - c2.flat[i])
        weight.flat[i] -= lr * mean / ((np.sqrt(square / second) + epsilon) * first)
