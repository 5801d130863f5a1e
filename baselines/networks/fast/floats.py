"""float32 and bfloat16 arrays in one kernel. NumPy has no bfloat16, so it is held as int16."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

_BITS = ir.IntType(32)


def as_array(tensor: Tensor) -> np.ndarray:
    plain = tensor.detach()
    return (plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain).numpy()


@intrinsic
def read(_: Any, stored: Any) -> Any:
    """An element of such an array, as float32."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if stored == types.float32:
            return args[0]
        return builder.bitcast(builder.shl(builder.zext(args[0], _BITS), _BITS(16)), ir.FloatType())

    return types.float32(stored), build


@intrinsic
def stored_as(_: Any, array: Any, value: Any) -> Any:
    """A float32 as an element of this array, rounded to the nearest."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if array.dtype == types.float32:
            return args[1]
        rounded = builder.add(builder.bitcast(args[1], _BITS), _BITS(0x8000))
        return builder.trunc(builder.lshr(rounded, _BITS(16)), ir.IntType(16))

    return array.dtype(array, types.float32), build
