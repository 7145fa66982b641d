"""How the worlds' kernels are compiled and called."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which would triple a call's cost.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
_SOURCES = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: F) -> F:
    """Compile a function that only other kernels call."""
    return cast(F, numba.njit(**_OPTIONS, **_INLINED)(function))


def template(function: F) -> F:
    """Compile a function that takes kernels as arguments; Numba caches those only inlined."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def entry(function: F) -> F:
    """Compile a function that Python calls, and keep it on disk where a folder is writable."""
    # Numba's cache watches one file, so it would miss a change to a kernel in another.
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    if compiled is not function:
        with suppress(RuntimeError):
            compiled.enable_caching()
    return cast(F, compiled)


def specialise(function: Any, *arguments: Any) -> Callable[..., Any]:
    """The entry for these arguments' types, without Numba's 2 µs type lookup on every call."""
    if hasattr(function, "compile"):
        function = function.compile(tuple(map(numba.typeof, arguments)))
    return cast(Callable[..., Any], function)


def record(**fields: Any) -> np.dtype[Any]:
    """A dtype whose fields read as attributes, with the JIT on or off."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))
