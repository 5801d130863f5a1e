"""Lets one kernel work on float32 and bfloat16. NumPy has no bfloat16, so it is held as int16."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

_BITS = ir.IntType(32)


def as_array(tensor: Tensor) -> np.ndarray:
    """Return a NumPy view of the tensor, in which bfloat16 appears as int16."""
    plain = tensor.detach()
    return (plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain).numpy()


@intrinsic
def read(_: Any, stored: Any) -> Any:
    """Return an element of an array from `as_array` as a float32."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if stored == types.float32:
            return args[0]
        return builder.bitcast(builder.shl(builder.zext(args[0], _BITS), _BITS(16)), ir.FloatType())

    return types.float32(stored), build


@intrinsic
def stored_as(_: Any, array: Any, value: Any) -> Any:
    """Return a float32 rounded to the nearest value that this array can hold."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if array.dtype == types.float32:
            return args[1]
        rounded = builder.add(builder.bitcast(args[1], _BITS), _BITS(0x8000))
        return builder.trunc(builder.lshr(rounded, _BITS(16)), ir.IntType(16))

    return array.dtype(array, types.float32), build
