"""A float32 matrix product for numba, whose factors and result lie anywhere in flat arrays."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from seqbench_baselines.networks.fast.simd import FUSE, LANES, repeated

# A tile of sums stays in registers: 12 of AVX2's 16, 24 of NEON's 32, and 8 of AVX-512's 32.
_ROWS, _COLUMNS = 8 if LANES == 16 else 6, 16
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
    for j in range(reach - _COLUMNS, -1, -_COLUMNS):
        for i in range(0, len(rows), _ROWS):
            _tile(a, rows, steps, b, width, c, c_rows, bias, i, j)  # type: ignore[call-arg]


@intrinsic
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
) -> Any:
    """Do the work of `multiply` for the tile that begins at row i and column j."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, rows, steps, b, width, c, c_rows, bias, i, j = (
            context.make_array(kind)(context, builder, arg) if kind != types.intp else arg
            for kind, arg in zip(signature.args, args, strict=True)
        )

        def item(pointer: Any, at: Any) -> Any:
            return builder.load(builder.gep(pointer, [at]))

        def vector_at(array: Any, at: Any) -> Any:
            pointer = builder.gep(builder.gep(array.data, [j]), [at])
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        # A row past the last repeats the tile's first row, and is not stored.
        numbers = [builder.add(i, i.type(n)) for n in range(_ROWS)]
        exists = [builder.icmp_signed("<", n, rows.nitems) for n in numbers]
        starts = [
            builder.gep(a.data, [item(rows.data, builder.select(is_row, n, i))])
            for n, is_row in zip(numbers, exists, strict=True)
        ]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(_ROWS)]
        with cgutils.for_range(builder, steps.nitems) as loop:
            step = item(steps.data, loop.index)
            right = builder.load(vector_at(b, builder.mul(loop.index, width)), align=4)
            for start, total in zip(starts, sums, strict=True):
                left = repeated(builder, item(start, step), _COLUMNS)
                term = builder.fmul(left, right, flags=FUSE)
                builder.store(builder.fadd(builder.load(total), term, flags=FUSE), total)

        n_columns = builder.trunc(builder.sub(width, j), cgutils.int32_t)
        is_column = builder.icmp_signed("<", _LANE_NUMBERS, repeated(builder, n_columns, _COLUMNS))
        has_bias = cgutils.is_not_null(builder, bias.nitems)
        for n, is_row, total in zip(numbers, exists, sums, strict=True):
            with builder.if_then(is_row, likely=True):
                target = vector_at(c, item(c_rows.data, n))
                before = builder.select(has_bias, vector_at(bias, i.type(0)), target)
                added = builder.select(is_column, builder.load(total), _VECTOR(None))
                builder.store(builder.fadd(builder.load(before, align=4), added), target, align=4)

    size = types.intp
    return types.void(a, rows, steps, b, size, c, c_rows, bias, size, size), build
