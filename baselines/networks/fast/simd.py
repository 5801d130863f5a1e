"""Vectors of float32 for numba, which LLVM maps onto whatever registers the processor has.

numba's own loop vectoriser cannot keep a tile of sums in registers. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_INDEX = ir.IntType(32)
FUSE = ("contract",)  # lets a multiply and an add fuse, and allows no other change


class Vector(types.Type):
    """The numba type of a vector of floats, which is held in parts of one register each.

    Without the parts, LLVM would break a vector of 24 lanes into single floats.
    """

    def __init__(self, width: int) -> None:
        self.lanes = {start: min(LANES, width - start) for start in range(0, width, LANES)}
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        parts = [ir.VectorType(ir.FloatType(), lanes) for lanes in vector.lanes.values()]
        super().__init__(manager, vector, ir.LiteralStructType(parts))


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    """Emit the code for an LLVM vector that has this value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes)(None))


def _pointers(context: Any, builder: Any, kind: Any, array: Any, at: Any, of: Any) -> list[Any]:
    data = cgutils.create_struct_proxy(kind)(context, builder, value=array).data
    first = builder.gep(data, [at])
    return [
        builder.bitcast(builder.gep(first, [_INDEX(start)]), part.as_pointer())
        for start, part in zip(of.lanes, context.get_value_type(of), strict=True)
    ]


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, width: Any) -> Any:
    """Return `width` floats from the flat position `at`. `width` is a constant multiple of 8."""
    vector = Vector(width.literal_value)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, array, args[0], args[1], vector)
        return cgutils.pack_struct(builder, [builder.load(p, align=4) for p in pointers])

    return vector(array, types.intp, width), build


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write the vector to the array at the flat position `at`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, array, args[0], args[1], vector)
        for part, pointer in zip(cgutils.unpack_tuple(builder, args[2]), pointers, strict=True):
            builder.store(part, pointer, align=4)

    return types.void(array, types.intp, vector), build


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, vector: Any) -> Any:
    """Return `total + scale * vector`."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        totals, parts = (cgutils.unpack_tuple(builder, arg) for arg in args[::2])
        sums = []
        for so_far, part in zip(totals, parts, strict=True):
            factor = repeated(builder, args[1], part.type.count)
            sums.append(builder.fadd(so_far, builder.fmul(factor, part, flags=FUSE), flags=FUSE))
        return cgutils.pack_struct(builder, sums)

    return vector(total, types.float32, vector), build
