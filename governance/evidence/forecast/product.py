"""A vector times a small matrix, with the sums held in registers.

A forecast is a few hundred of these. Each is so small that a call of BLAS, or a loop that keeps its
sums in memory, would take most of a decision's time.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from govgym.envs.compiled import Array, F, kept_on_disk

BLOCK = 32
# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that only other kernels call."""
    return cast(F, numba.njit(**_OPTIONS, **_INLINED)(function))


def entry(function: F) -> F:
    """Compile a function that Python calls."""
    return kept_on_disk(numba.njit(**_OPTIONS), function)


def whole(columns: int) -> int:
    """Rounded up to whole blocks."""
    return columns + -columns % BLOCK


def padded(matrix: Array) -> Array:
    """A copy in the form that `product` takes: float32, in whole blocks of columns."""
    copy = np.zeros((len(matrix), whole(matrix.shape[1])), np.float32)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def product(vector: Array, matrix: Array, out: Array) -> None:
    """Fill the start of `out` with the start of `vector` times a `padded` matrix."""
    out[: matrix.shape[1]] = vector[: len(matrix)] @ matrix


def _columns(width: int) -> Any:
    """A compiled `product` for this many columns, from the one given."""
    floats = ir.VectorType(ir.FloatType(), width)
    first = ir.Constant(ir.IntType(32), 0)
    everywhere = ir.Constant(ir.VectorType(first.type, width), None)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, matrix, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        rows, stride = cgutils.unpack_tuple(builder, matrix.shape)

        def block(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), floats.as_pointer())

        total = cgutils.alloca_once_value(builder, ir.Constant(floats, None))
        with cgutils.for_range(builder, rows) as row:
            number = builder.load(builder.gep(vector.data, [row.index]))
            spread = builder.insert_element(ir.Constant(floats, None), number, first)
            spread = builder.shuffle_vector(spread, spread, everywhere)
            offset = builder.add(builder.mul(row.index, stride), arguments[3])
            weights = builder.load(block(matrix, offset), align=4)
            term = builder.fmul(spread, weights, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), block(out, arguments[3]), align=4)

    @intrinsic
    def columns(typing: Any, vector: Any, matrix: Any, out: Any, column: Any) -> Any:
        return types.void(vector, matrix, out, types.intp), build

    return columns


_one_block, _two_blocks = _columns(BLOCK), _columns(2 * BLOCK)


@overload(product, jit_options=cast(Any, {"_nrt": False, "forceinline": True}))
def _compiled(vector: Any, matrix: Any, out: Any) -> Callable[..., None] | None:
    if any(array.dtype != types.float32 or array.layout != "C" for array in (vector, matrix, out)):
        return None

    def in_blocks(vector: Any, matrix: Any, out: Any) -> None:
        width = matrix.shape[1]
        for column in range(0, width - BLOCK, 2 * BLOCK):
            _two_blocks(vector, matrix, out, column)
        if width % (2 * BLOCK):
            _one_block(vector, matrix, out, width - BLOCK)

    return in_blocks
