"""A hint to the processor, for tables too large for its cache. It changes no result."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from govgym.envs.compiled import Array, kernel


@kernel
def coming(lane: int, count: int) -> int:
    """The lane whose state to ask for now, so that it has arrived when its turn comes."""
    return min(lane + 8, count - 1)


def prefetch(array: Array, index: int) -> None:
    """Start loading `array.flat[index]`. An index past the end is harmless."""


@extending.type_callable(prefetch)
def _type(_context: Any) -> Any:
    return lambda array, index: types.none


@extending.lower_builtin(prefetch, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
    read, keep, is_data = map(cgutils.int32_t, (0, 3, 1))
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(hint, [address, read, keep, is_data])
    return context.get_dummy_value()
