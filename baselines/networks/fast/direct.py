"""A direct float32 convolution and its gradients, on NumPy arrays with the channels last.

Images are [N, H, W, C] and weights are [C_out, H, W, C_in]. All three results are matrix products
that read the image's patches where they lie, through tables of offsets. Every size is an argument,
so the kernels are compiled once for all layers.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from seqbench_baselines.networks.fast.compiling import kernel
from seqbench_baselines.networks.fast.flat import SPARE, copy, empty, offsets, transpose, zeros
from seqbench_baselines.networks.fast.product import multiply
from seqbench_baselines.networks.fast.simd import add_scaled, load, store

# Small images are taken in groups of this many output pixels, which must fit in this many floats.
_GROUP_PIXELS, _GROUP_FLOATS = 192, 2**16
_BLOCK_PIXELS = 128  # the weight's gradient is summed over this many at once, to stay in the cache


class _Layout(NamedTuple):
    """Where things lie in a flat buffer that holds a group of padded images."""

    size: int  # of the buffer
    group: int  # the number of images
    n_lines: int  # the number of contiguous rows in an image
    line: int  # the number of floats in one of them
    pixels: int  # of one image's output
    c_out: int
    lines: np.ndarray  # the offset of each row of each image
    corners: np.ndarray  # the offset of each output pixel's patch
    taps: np.ndarray  # the offset of each weight of a filter, from the patch's corner
    out_rows: np.ndarray  # the offset of each row of a matrix with `c_out` columns


class Direct:
    """The convolution for one shape of image and of weight, and for any number of images."""

    def __init__(
        self,
        image: tuple[int, ...],
        weight: tuple[int, ...],
        stride: tuple[int, int],
        padding: tuple[int, int],
    ) -> None:
        (height, width, c_in), (c_out, k_height, k_width, _) = image, weight
        rows = (height + 2 * padding[0] - k_height) // stride[0] + 1
        columns = (width + 2 * padding[1] - k_width) // stride[1] + 1
        pitch = (width + 2 * padding[1]) * c_in
        size, pixels = (height + 2 * padding[0]) * pitch, rows * columns
        group = math.ceil(min(_GROUP_PIXELS / pixels, _GROUP_FLOATS / size))
        self._layout = _Layout(
            size=group * size,
            group=group,
            n_lines=height,
            line=width * c_in,
            pixels=pixels,
            c_out=c_out,
            lines=offsets((group, size), (height, pitch)) + padding[0] * pitch + padding[1] * c_in,
            corners=offsets((group, size), (rows, stride[0] * pitch), (columns, stride[1] * c_in)),
            taps=offsets((k_height, pitch), (k_width * c_in, 1)),
            out_rows=offsets((max(group * pixels, k_height * k_width * c_in), c_out)),
        )
        # A network's input often has a plane for each channel, and is read as it is.
        plane, row = size // c_in, pitch // c_in
        self._planar_layout = self._layout._replace(
            n_lines=c_in * height,
            line=width,
            lines=offsets((group * c_in, plane), (height, row)) + padding[0] * row + padding[1],
            corners=offsets((group, size), (rows, stride[0] * row), (columns, stride[1])),
            taps=offsets((k_height, row), (k_width, 1), (c_in, plane)),
        )
        self._channels = offsets((c_out, 1))
        self._image, self._weight, self._output = image, weight, (rows, columns, c_out)

    def _flatten(self, x: np.ndarray) -> tuple[np.ndarray, _Layout]:
        if not x.flags.c_contiguous and (planes := x.transpose(0, 3, 1, 2)).flags.c_contiguous:
            return planes.ravel(), self._planar_layout
        return x.ravel(), self._layout

    def forward(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Return the output. An empty bias stands for none."""
        images, layout = self._flatten(x)
        out = _forward(images, weight.ravel(), bias.ravel(), len(x), layout)
        return out.reshape(len(x), *self._output)

    def input_gradient(self, weight: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """Return the gradient of the images, given that of the output."""
        sizes = len(grad), self._weight[1], self._channels, self._layout
        return _input_gradient(weight.ravel(), grad.ravel(), *sizes).reshape(-1, *self._image)

    def weight_gradients(self, x: np.ndarray, grad: np.ndarray, with_bias: bool) -> Any:
        """Return the gradients of the weight and, if asked for, of the bias."""
        images, layout = self._flatten(x)
        d_weight, d_bias = _weight_gradients(images, grad.ravel(), len(x), with_bias, layout)
        return d_weight.reshape(self._weight), d_bias if with_bias else None


@register_jitable
def pad(x: Any, first: int, n_images: int, padded: Any, at: Any) -> None:
    """Copy some images into their padded buffer, by the `n_lines`, `line` and `lines` of `at`."""
    for y in range(n_images * at.n_lines):
        copy(x, (first * at.n_lines + y) * at.line, padded, at.lines[y], at.line)


@kernel()
def _forward(x: Any, weight: Any, bias: Any, n_images: int, at: _Layout) -> Any:
    """Multiply the patches [pixels, taps] by the weights [taps, C_out]."""
    padded, matrix, start = zeros(at.size), zeros(len(weight)), zeros(at.c_out)
    out = empty(n_images * at.pixels * at.c_out)
    transpose(weight, matrix, at.c_out, len(at.taps))
    copy(bias, 0, start, 0, len(bias))
    for first in range(0, n_images, at.group):
        n = min(at.group, n_images - first)
        pad(x, first, n, padded, at)
        corners, target = at.corners[: n * at.pixels], out[first * at.pixels * at.c_out :]
        multiply(padded, corners, at.taps, matrix, at.c_out, target, at.out_rows, start)
    return out[:-SPARE]


@kernel()
def _input_gradient(
    weight: Any, grad: Any, n_images: int, k_height: int, channels: Any, at: _Layout
) -> Any:
    """Multiply the gradient [pixels, C_out] by the weights, and add the rows to their patches."""
    run = len(at.taps) // k_height  # one row of a patch is contiguous
    matrices, d_x = zeros(len(weight)), empty(n_images * at.n_lines * at.line)
    for r in range(k_height):
        for o in range(at.c_out):
            copy(weight, (o * k_height + r) * run, matrices, (r * at.c_out + o) * run, run)
    for first in range(0, n_images, at.group):
        n = min(at.group, n_images - first)
        slopes, rows = grad[first * at.pixels * at.c_out :], at.out_rows[: n * at.pixels]
        padded = zeros(at.size)
        for r in range(k_height):
            matrix, target = matrices[r * at.c_out * run :], padded[at.taps[r * run] :]
            multiply(slopes, rows, channels, matrix, run, target, at.corners, matrix[:0])
        for y in range(n * at.n_lines):
            copy(padded, at.lines[y], d_x, (first * at.n_lines + y) * at.line, at.line)
    return d_x[:-SPARE]


@kernel()
def _weight_gradients(x: Any, grad: Any, n_images: int, with_bias: bool, at: _Layout) -> Any:
    """Multiply the patches [taps, pixels] by the gradient [pixels, C_out]."""
    size = len(at.taps) * at.c_out
    padded, block, sums = zeros(at.size), zeros(_BLOCK_PIXELS * at.c_out), zeros(size)
    d_weight, d_bias = empty(size), zeros(at.c_out)
    for first in range(0, n_images, at.group):
        n = min(at.group, n_images - first)
        pad(x, first, n, padded, at)
        for pixel in range(0, n * at.pixels, _BLOCK_PIXELS):
            count = min(_BLOCK_PIXELS, n * at.pixels - pixel)
            copy(grad, (first * at.pixels + pixel) * at.c_out, block, 0, count * at.c_out)
            corners = at.corners[pixel : pixel + count]
            multiply(padded, at.taps, corners, block, at.c_out, sums, at.out_rows, sums[:0])
            for o in range(0, at.c_out if with_bias else 0, SPARE):
                total = load(block, o, SPARE)
                for i in range(1, count):
                    total = add_scaled(total, np.float32(1), load(block, i * at.c_out + o, SPARE))
                store(d_bias, o, add_scaled(total, np.float32(1), load(d_bias, o, SPARE)))
    transpose(sums, d_weight, len(at.taps), at.c_out)
    return d_weight[:-SPARE], d_bias[:-SPARE]
