"""The transforms of Winograd's convolution F(4x4, 3x3), for kernels to call.

The method treats a 3x3 filter and a 6x6 patch as polynomials. It evaluates both at 6x6 points,
multiplies the values, and turns the products into a 4x4 tile of the output.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from seqbench_baselines.networks.fast.simd import FUSE, LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)

# The sixth point is infinity. These five and their products are exact in float32.
_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])
_OTHERS = np.array([np.delete(_POINTS, i) for i in range(5)])
_SCALES = np.prod(_POINTS[:, None] - _OTHERS, axis=1, keepdims=True)
_PATCH = np.array([*([*np.poly(others)[::-1], 0] for others in _OTHERS), np.poly(_POINTS)[::-1]])
_FILTER = np.vstack([np.vander(_POINTS, 3, increasing=True) / _SCALES, [0, 0, 1]])
_TILE = np.vstack([np.vander(_POINTS, 4, increasing=True), [0, 0, 0, 1]])


class Grids(NamedTuple):
    """Where some small square grids of pixels lie in a flat array."""

    starts: np.ndarray  # the offset of each grid, in ascending order
    down: int  # the distance from a pixel to the one below it
    across: int  # the distance from a pixel to the one beside it
    channels: int  # the adjacent floats of one pixel, which must fill a vector register


def _times(builder: Any, matrix: np.ndarray, vectors: Any) -> list[Any]:
    """Emit the code for `matrix @ vectors`, without the terms whose factor is zero."""
    results = []
    for row in matrix:
        order = np.argsort(row != 1, kind="stable")  # a leading factor of one costs nothing
        terms = [
            builder.fmul(vectors[i], _VECTOR([float(row[i])] * LANES), flags=FUSE)
            for i in order
            if row[i]
        ]
        results.append(reduce(lambda total, term: builder.fadd(total, term, flags=FUSE), terms))
    return results


def _transform(matrix: np.ndarray) -> Any:
    """Return a function that writes `matrix @ grid @ matrix.T` for each of the first n grids."""
    side_out, side_in = matrix.shape

    @intrinsic
    def one_vector(_: Any, source: Any, read_at: Any, target: Any, write_at: Any) -> Any:
        """Transform `LANES` channels of one grid. A place is a start and the two distances."""

        def build(context: Any, builder: Any, _: Any, args: Any) -> None:
            def pixel(kind: Any, array: Any, place: Any, row: int, column: int) -> Any:
                pointer = context.make_array(kind)(context, builder, array).data
                for n, times in enumerate((1, row, column)):
                    distance = builder.extract_value(place, n)
                    pointer = builder.gep(pointer, [builder.mul(distance, distance.type(times))])
                return builder.bitcast(pointer, _VECTOR.as_pointer())

            rows = []
            for i in range(side_in):
                row = [
                    builder.load(pixel(source, args[0], args[1], i, j), align=4)
                    for j in range(side_in)
                ]
                rows.append(_times(builder, matrix, row))
            for j, column in enumerate(zip(*rows, strict=True)):
                for i, value in enumerate(_times(builder, matrix, column)):
                    builder.store(value, pixel(target, args[2], args[3], i, j), align=4)

        return types.void(source, read_at, target, write_at), build

    @register_jitable
    def transform(source: Any, given: Grids, target: Any, made: Grids, n: int) -> None:
        assert _fits(source, given, side_in, n) and _fits(target, made, side_out, n)
        assert LANES <= given.channels == made.channels
        for grid in range(n):
            for channel in range(0, given.channels, LANES):
                first = min(channel, given.channels - LANES)  # the last vector may overlap
                read_at = given.starts[grid] + first, given.down, given.across
                write_at = made.starts[grid] + first, made.down, made.across
                one_vector(source, read_at, target, write_at)  # type: ignore[call-arg]

    return transform


@register_jitable
def _fits(array: Any, grids: Grids, side: int, n: int) -> bool:
    reach = (side - 1) * (grids.down + grids.across) + grids.channels
    return 0 < n <= len(grids.starts) and grids.starts[n - 1] + reach <= len(array)


patches_to_points = _transform(_PATCH)
filters_to_points = _transform(_FILTER)
points_to_tiles = _transform(_TILE.T)
# The transposes of the last two carry the gradient back to the filters.
tiles_to_points = _transform(_TILE)
points_to_filters = _transform(_FILTER.T)
