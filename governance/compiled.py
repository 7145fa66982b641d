"""How governance's kernels are compiled and called.

The worlds have their own form of this file, because neither package may import the other.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

_compile = partial(numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
_INLINED = [Path(__file__).with_name(f"{name}.py") for name in ("floor", "scoring", "voting")]
_STAMP = zlib.crc32(b"".join(map(Path.read_bytes, _INLINED)))


def kernel(function: F) -> F:
    """Compile a function that only other kernels call. It may not allocate."""
    return cast(F, _compile(function, forceinline=True, no_cpython_wrapper=True))


def entry(function: F) -> F:
    """Compile a function that Python calls. It may not allocate."""
    # Numba's cache watches the function's own file, not those whose kernels it inlines.
    function.__qualname__ += f"_{_STAMP:08x}"
    dispatcher: Any = _compile(function)
    # No folder may be writable, and with the JIT off there is nothing to keep.
    with suppress(RuntimeError, AttributeError):
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def bind(function: Any, *arguments: Any) -> Callable[[], Any]:
    """The call with these arguments, without Numba's lookup of their types each time."""
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        function = function.compile(tuple(map(numba.typeof, arguments)))
    return partial(function, *arguments)


def record(**fields: Any) -> np.dtype[Any]:
    """A dtype with named fields, for kernels and Python alike."""
    return np.dtype((np.record, np.dtype([*fields.items()], align=True)))


class Rebinding:
    """Keeps cached views and compiled calls out of copies: they would point at the original."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
