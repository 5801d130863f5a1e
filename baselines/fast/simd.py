"""Vectors of float32 for numba, which LLVM maps onto whatever registers the processor has.

numba's own loop vectoriser cannot keep a tile of sums in registers. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_PART = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)
_FUSE = ("contract",)  # lets a multiply and an add fuse, and allows no other change


class Vector(types.Type):
    """Several parts of eight lanes. LLVM would break one vector of 24 lanes into scalars."""

    def __init__(self, width: int) -> None:
        self.parts = width // LANES
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_PART, vector.parts))


def _pointers(context: Any, builder: Any, kind: Any, array: Any, at: Any, parts: int) -> list[Any]:
    data = cgutils.create_struct_proxy(kind)(context, builder, value=array).data
    first = builder.bitcast(builder.gep(data, [at]), _PART.as_pointer())
    return [builder.gep(first, [_INDEX(part)]) for part in range(parts)]


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, width: Any) -> Any:
    """`width` floats from the flat position `at`. `width` is a constant that 8 divides."""
    vector = Vector(width.literal_value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, array, args[0], args[1], vector.parts)
        return cgutils.pack_array(builder, [builder.load(p, align=4) for p in pointers])

    return vector(array, types.intp, width), build


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, array, args[0], args[1], vector.parts)
        for part, pointer in zip(cgutils.unpack_tuple(builder, args[2]), pointers, strict=True):
            builder.store(part, pointer, align=4)

    return types.void(array, types.intp, vector), build


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, vector: Any) -> Any:
    """total + scale * vector"""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        first = builder.insert_element(_PART(None), args[1], _INDEX(0))
        factor = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))
        totals, parts = (cgutils.unpack_tuple(builder, arg) for arg in args[::2])
        sums = [
            builder.fadd(so_far, builder.fmul(factor, part, flags=_FUSE), flags=_FUSE)
            for so_far, part in zip(totals, parts, strict=True)
        ]
        return cgutils.pack_array(builder, sums)

    return vector(total, types.float32, vector), build
