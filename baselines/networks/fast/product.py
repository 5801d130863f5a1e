"""A float32 matrix product for numba, whose factors and result lie anywhere in flat arrays."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from seqbench_baselines.networks.fast.simd import FUSE, LANES, repeated

# A tile of sums stays in registers. Each of its rows has one vector of 16 columns, which takes 12
# of AVX2's 16 registers and 24 of NEON's 32. AVX-512 has room for three vectors in each row.
_COLUMNS = 16
_ROWS, _MOST_VECTORS = (8, 3) if LANES == 16 else (6, 1)
_VECTOR = ir.VectorType(ir.FloatType(), _COLUMNS)
_LANE_NUMBERS = ir.VectorType(cgutils.int32_t, _COLUMNS)(list(range(_COLUMNS)))


@register_jitable
def multiply(
    a: Any, rows: Any, steps: Any, b: Any, width: int, c: Any, c_rows: Any, bias: Any
) -> None:
    """Sum `a[rows[i] + steps[k]] * b[k * width + j]` over k into `c[c_rows[i] + j]`, for j < width.

    With a bias, the sum plus `bias[j]` replaces what was in `c`. With an empty one, the sum is
    added to it. Each sum is formed in the order of k, whatever the other rows are.

    Each table must end with its largest offset. `b`, `c` and `bias` need spare room up to a whole
    tile's width. With a bias, the rows of `c` must be adjacent, and its spare room is overwritten.
    """
    reach = width + -width % _COLUMNS  # the width of a row of whole tiles
    assert 0 < len(rows) <= len(c_rows) and rows[-1] + steps[-1] < len(a)
    assert (len(steps) - 1) * width + reach <= len(b) and c_rows[len(rows) - 1] + reach <= len(c)
    assert len(bias) == 0 or reach <= len(bias)
    # The last columns come first, because a tile that is too wide writes into the next row.
    left = reach // _COLUMNS
    while left:
        vectors = math.ceil(left / math.ceil(left / _MOST_VECTORS))  # as equal as they can be
        left -= vectors
        j = left * _COLUMNS
        for i in range(0, len(rows), _ROWS):
            # numba needs the number of vectors as a constant.
            if vectors == 1:
                _tile(a, rows, steps, b, width, c, c_rows, bias, i, j, 1)  # type: ignore[call-arg]
            elif vectors == 2:
                _tile(a, rows, steps, b, width, c, c_rows, bias, i, j, 2)  # type: ignore[call-arg]
            else:
                _tile(a, rows, steps, b, width, c, c_rows, bias, i, j, 3)  # type: ignore[call-arg]


@intrinsic(prefer_literal=True)
def _tile(
    _: Any,
    a: Any,
    rows: Any,
    steps: Any,
    b: Any,
    width: Any,
    c: Any,
    c_rows: Any,
    bias: Any,
    i: Any,
    j: Any,
    vectors: Any,
) -> Any:
    """Do the work of `multiply` for the tile that begins at row i and column j."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, rows, steps, b, width, c, c_rows, bias, i, j = (
            context.make_array(kind)(context, builder, arg) if kind != types.intp else arg
            for kind, arg in zip(signature.args[:-1], args[:-1], strict=True)
        )
        columns = [builder.add(j, j.type(n * _COLUMNS)) for n in range(vectors.literal_value)]

        def item(pointer: Any, at: Any) -> Any:
            return builder.load(builder.gep(pointer, [at]))

        def vector_at(array: Any, at: Any, column: Any) -> Any:
            pointer = builder.gep(builder.gep(array.data, [column]), [at])
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        # A row past the last repeats the tile's first row, and is not stored.
        numbers = [builder.add(i, i.type(n)) for n in range(_ROWS)]
        exists = [builder.icmp_signed("<", n, rows.nitems) for n in numbers]
        starts = [
            builder.gep(a.data, [item(rows.data, builder.select(is_row, n, i))])
            for n, is_row in zip(numbers, exists, strict=True)
        ]
        sums = [
            [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in columns] for _ in starts
        ]
        with cgutils.for_range(builder, steps.nitems) as loop:
            step, b_row = item(steps.data, loop.index), builder.mul(loop.index, width)
            rights = [builder.load(vector_at(b, b_row, column), align=4) for column in columns]
            for start, totals in zip(starts, sums, strict=True):
                left = repeated(builder, item(start, step), _COLUMNS)
                for right, total in zip(rights, totals, strict=True):
                    term = builder.fmul(left, right, flags=FUSE)
                    builder.store(builder.fadd(builder.load(total), term, flags=FUSE), total)

        def lanes_within_width(column: Any) -> Any:
            count = builder.trunc(builder.sub(width, column), cgutils.int32_t)
            return builder.icmp_signed("<", _LANE_NUMBERS, repeated(builder, count, _COLUMNS))

        masks = [*map(lanes_within_width, columns)]
        has_bias = cgutils.is_not_null(builder, bias.nitems)
        for n, is_row, totals in zip(numbers, exists, sums, strict=True):
            with builder.if_then(is_row, likely=True):
                c_row = item(c_rows.data, n)
                for column, mask, total in zip(columns, masks, totals, strict=True):
                    target = vector_at(c, c_row, column)
                    before = builder.select(has_bias, vector_at(bias, i.type(0), column), target)
                    added = builder.select(mask, builder.load(total), _VECTOR(None))
                    result = builder.fadd(builder.load(before, align=4), added)
                    builder.store(result, target, align=4)

    size = types.intp
    return types.void(a, rows, steps, b, size, c, c_rows, bias, size, size, vectors), build
