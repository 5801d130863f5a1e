"""A 3x3 convolution of stride 1 with a quarter of the multiplications (Lavin and Gray, 2016).

For such a layer torch's own convolution already runs at the speed of a matrix product, so only
less arithmetic can beat it. `winograd_transforms` gives each patch and each filter a value at 36
points, and the work at each point is one matrix product over the channels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from seqbench_baselines.networks.fast.compiling import kernel
from seqbench_baselines.networks.fast.direct import Direct, pad
from seqbench_baselines.networks.fast.flat import SPARE, empty, offsets, zeros
from seqbench_baselines.networks.fast.product import multiply
from seqbench_baselines.networks.fast.winograd_transforms import (
    Grids,
    filters_to_points,
    patches_to_points,
    points_to_filters,
    points_to_tiles,
    tiles_to_points,
)

_GROUP_TILES = 48  # small images are taken in groups of this many 4x4 tiles
_FEWEST_CHANNELS = 16  # they fill the widest vector register


class Winograd(Direct):
    """The convolution for one shape of image and of weight, with a padding of one.

    The method would spread a NaN over a whole tile, so whatever is not finite is computed again
    directly. So is a layer with a bias.
    """

    def __init__(self, image: tuple[int, ...], weight: tuple[int, ...]) -> None:
        super().__init__(image, weight, (1, 1), (1, 1))
        (height, width, c_in), c_out = image, weight[0]
        self._forth = _lay_out(height, width, c_in, c_out)
        self._back = _lay_out(height, width, c_out, c_in)

    @staticmethod
    def suits(image: tuple[int, ...], weight: tuple[int, ...], stride: Any, padding: Any) -> bool:
        """Return whether the method applies to a convolution with these arguments of `Direct`."""
        (height, width, c_in), c_out = image, weight[0]
        return (
            (weight[1:3], stride, padding) == ((3, 3), (1, 1), (1, 1))
            and height % 4 == width % 4 == 0
            and min(c_in, c_out) >= _FEWEST_CHANNELS
        )

    def forward(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Return the output. An empty bias stands for none."""
        if len(bias):
            return super().forward(x, weight, bias)
        filters = weight.transpose(1, 2, 3, 0).ravel()
        out = _convolve(x.ravel(), filters, len(x), self._forth).reshape(-1, *self._output)
        if (spoilt := _are_spoilt(out)).any():
            out[spoilt] = super().forward(x[spoilt], weight, bias)
        return out

    def input_gradient(self, weight: np.ndarray, grad: np.ndarray) -> np.ndarray:
        """Return the gradient of the images, given that of the output."""
        mirrored = weight[:, ::-1, ::-1].transpose(1, 2, 0, 3).ravel()
        d_x = _convolve(grad.ravel(), mirrored, len(grad), self._back).reshape(-1, *self._image)
        if (spoilt := _are_spoilt(d_x)).any():
            d_x[spoilt] = super().input_gradient(weight, grad[spoilt])
        return d_x

    def weight_gradients(self, x: np.ndarray, grad: np.ndarray, with_bias: bool) -> Any:
        """Return the gradients of the weight and, if asked for, of the bias."""
        if not with_bias:
            d_filters = _filter_gradient(x.ravel(), grad.ravel(), len(x), self._forth)
            if np.isfinite(d_filters).all():
                return d_filters.reshape(-1, self._weight[0]).T.copy().reshape(self._weight), None
        return super().weight_gradients(x, grad, with_bias)


def _are_spoilt(images: np.ndarray) -> np.ndarray:
    """Between them, these pixels are computed from every float of an image's input."""
    return ~np.isfinite(images[:, 1::4, 1::4, 0]).all((1, 2))


class _Layout(NamedTuple):
    """Where things lie in the flat buffers for a group of images."""

    size: int  # of the buffer of padded images
    group: int  # the number of images
    n_lines: int  # the number of rows in an image
    line: int  # the number of floats in one of them
    tiles: int  # of one image
    lines: np.ndarray  # the offset of each row of each padded image
    channels: np.ndarray  # 0, 1, ... for each input channel
    patches: Grids
    outputs: Grids
    filters: Grids  # in an array [3, 3, C_in, C_out]
    patch_points: Grids
    output_points: Grids
    filter_points: Grids


def _lay_out(height: int, width: int, c_in: int, c_out: int) -> _Layout:
    tiles, pitch = height * width // 16, (width + 2) * c_in
    group, size = math.ceil(_GROUP_TILES / tiles), (height + 2) * pitch

    def in_images(image: int, row: int, channels: int) -> Grids:
        starts = offsets((group, image), (height // 4, 4 * row), (width // 4, 4 * channels))
        return Grids(starts, row, channels, channels)

    def at_points(count: int, channels: int) -> Grids:
        """Each of the 36 points has a matrix [count, channels]."""
        matrix = count * channels + SPARE
        return Grids(offsets((count, channels)), 6 * matrix, matrix, channels)

    return _Layout(
        size=group * size,
        group=group,
        n_lines=height,
        line=width * c_in,
        tiles=tiles,
        lines=offsets((group, size), (height, pitch)) + pitch + c_in,
        channels=offsets((c_in, 1)),
        patches=in_images(size, pitch, c_in),
        outputs=in_images(height * width * c_out, width * c_out, c_out),
        filters=Grids(offsets((c_in, c_out)), 3 * c_in * c_out, c_in * c_out, c_out),
        patch_points=at_points(group * tiles, c_in),
        output_points=at_points(group * tiles, c_out),
        filter_points=at_points(c_in, c_out),
    )


@kernel()
def _convolve(x: Any, filters: Any, n_images: int, at: _Layout) -> Any:
    """At each point, multiply the patches [tiles, C_in] by the filters [C_in, C_out]."""
    c_in, c_out = at.patches.channels, at.outputs.channels
    patches, products = empty(6 * at.patch_points.down), empty(6 * at.output_points.down)
    padded, weights, no_bias = zeros(at.size), zeros(6 * at.filter_points.down), zeros(c_out)
    out_size = 16 * at.tiles * c_out
    out = empty(n_images * out_size)
    filters_to_points(filters, at.filters, weights, at.filter_points, c_in)
    for first in range(0, n_images, at.group):
        n = min(at.group, n_images - first)
        pad(x, first, n, padded, at)
        patches_to_points(padded, at.patches, patches, at.patch_points, n * at.tiles)
        rows = at.patch_points.starts[: n * at.tiles]
        for point in range(36):
            a = patches[point * at.patch_points.across :]
            b = weights[point * at.filter_points.across :]
            c = products[point * at.output_points.across :]
            multiply(a, rows, at.channels, b, c_out, c, at.output_points.starts, no_bias)
        target = out[first * out_size :]
        points_to_tiles(products, at.output_points, target, at.outputs, n * at.tiles)
    return out[:-SPARE]


@kernel()
def _filter_gradient(x: Any, grad: Any, n_images: int, at: _Layout) -> Any:
    """At each point, multiply the patches [C_in, tiles] by the gradient [tiles, C_out]."""
    c_in, c_out = at.patches.channels, at.outputs.channels
    patches, slopes = empty(6 * at.patch_points.down), zeros(6 * at.output_points.down)
    padded, sums = zeros(at.size), zeros(6 * at.filter_points.down)
    d_filters, accumulate = empty(9 * c_in * c_out), sums[:0]
    for first in range(0, n_images, at.group):
        n = min(at.group, n_images - first)
        pad(x, first, n, padded, at)
        patches_to_points(padded, at.patches, patches, at.patch_points, n * at.tiles)
        source = grad[first * 16 * at.tiles * c_out :]
        tiles_to_points(source, at.outputs, slopes, at.output_points, n * at.tiles)
        steps = at.patch_points.starts[: n * at.tiles]
        for point in range(36):
            a = patches[point * at.patch_points.across :]
            b = slopes[point * at.output_points.across :]
            c = sums[point * at.filter_points.across :]
            multiply(a, at.channels, steps, b, c_out, c, at.filter_points.starts, accumulate)
    points_to_filters(sums, at.filter_points, d_filters, at.filters, c_in)
    return d_filters[:-SPARE]
