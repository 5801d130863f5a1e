"""Flat float32 arrays, as the convolution's kernels use them.

All functions but `offsets` are for kernels to call. Each checks its own bounds.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

SPARE = 16  # the floats in a cache line, and in the widest vector that may overhang an array's end


def offsets(*axes: tuple[int, int]) -> np.ndarray:
    """Return the flat position of each element of an array, given each axis's length and stride."""
    grid = np.ix_(*(np.arange(length, dtype=np.intp) * stride for length, stride in axes))
    return np.ravel(sum(grid))


@register_jitable
def empty(size: int) -> Any:
    """Return `size` floats and `SPARE` spare ones, which begin at a cache line."""
    spare = np.empty(size + 2 * SPARE, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % SPARE
    return spare[start : start + size + SPARE]


@register_jitable
def zeros(size: int) -> Any:
    """Return an array like that of `empty`, filled with zeros."""
    made = empty(size)
    for i in range(len(made)):
        made[i] = 0
    return made


@register_jitable
def transpose(source: Any, target: Any, n_rows: int, n_columns: int) -> None:
    """Write the transpose of a flat matrix to another."""
    assert n_rows * n_columns <= min(len(source), len(target))
    for j in range(n_columns):
        for i in range(n_rows):
            target[np.uintp(j * n_rows + i)] = source[np.uintp(i * n_columns + j)]


@intrinsic
def copy(_: Any, source: Any, start: Any, target: Any, at: Any, count: Any) -> Any:
    """Do `target[at : at + count] = source[start : start + count]`, which numba does slowly."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = []
        for kind, value, first in ((target, *args[2:4]), (source, *args[:2])):
            array = context.make_array(kind)(context, builder, value)
            is_outside = builder.icmp_unsigned(">", builder.add(first, args[4]), array.nitems)
            with builder.if_then(is_outside, likely=False):
                context.call_conv.return_user_exc(builder, AssertionError)
            pointers.append(builder.gep(array.data, [first]))
        cgutils.raw_memcpy(builder, pointers[0], pointers[1], args[4], itemsize=4)

    return types.void(source, types.intp, target, types.intp, types.intp), build
