"""How every Numba kernel of govgym is compiled, kept on disk and called."""

import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import is_jitted, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which would triple a call's cost.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
_PATIENCE = 1.0  # Seconds. It is looked at only between kernels, and one may take as long again.


def kernel(function: F) -> F:
    """Compile a function that only other kernels call. Calling it from Python crashes."""
    return cast(F, numba.njit(**_OPTIONS, **_INLINED)(function))


def shared(function: F) -> F:
    """Leave a function as plain Python, and let kernels call it too."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def template(function: F) -> F:
    """Compile a function that takes kernels as arguments; Numba caches those only inlined."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def entry(function: F) -> F:
    """Compile a function that Python calls, and keep it on disk where a folder is writable."""
    return kept_on_disk(numba.njit(**_OPTIONS), function)


def kept_on_disk(compiler: Callable[[F], Any], function: F) -> F:
    """Compile with `compiler`, cached until a file beside this or an imported kernel changes."""
    # Numba's own cache watches one file, so it would miss a change to a kernel in another.
    imported: list[Any] = [one.py_func for one in function.__globals__.values() if is_jitted(one)]
    folders = {Path(one.__code__.co_filename).parent for one in (function, *imported)}
    function.__qualname__ += f"_{sum(map(_checksum, folders)):x}"
    compiled = compiler(function)
    if compiled is not function:
        with suppress(RuntimeError):  # No folder is writable.
            compiled._cache = _ForgivingCache(function)
    return cast(F, compiled)


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(
        b"".join(map(Path.read_bytes, sorted({Path(__file__), *folder.glob("*.py")})))
    )


_Cache: Any = caching.FunctionCache


class _ForgivingCache(_Cache):  # type: ignore[misc]
    """A cache whose damage, or a full disk, costs a compile and not the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class _Announcer(event.Listener):
    """Says once what the wait is for, when compiling govgym's kernels has gone on for a while."""

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._waited, self._has_spoken = 0.0, False

    def on_start(self, event: Any) -> None:
        if _is_ours(event):
            self._starts.append(time.monotonic())

    def on_end(self, event: Any) -> None:
        if not _is_ours(event):
            return
        waited = self._waited + time.monotonic() - self._starts[0]
        self._starts.pop()
        if not self._starts:
            self._waited = waited
        if waited > _PATIENCE and not self._has_spoken:
            self._has_spoken = True
            print("govgym: Compiling its kernels, which are then kept on disk...", file=sys.stderr)


def _is_ours(compiling: Any) -> bool:
    return str(compiling.data["dispatcher"].py_func.__module__).startswith("govgym.")


event.register("numba:compile", _Announcer())


def specialise(function: Any, *arguments: Any) -> Callable[..., Any]:
    """The entry for these arguments' types, without Numba's 2 µs type lookup on every call."""
    if is_jitted(function):
        function = function.compile(tuple(map(numba.typeof, arguments)))
    return cast(Callable[..., Any], function)


def interpreted(function: F) -> F:
    """An entry as plain Python, for types that Numba lacks. It may call only `shared` functions."""
    return cast(F, getattr(function, "py_func", function))


def record(**fields: Any) -> np.dtype[Any]:
    """A dtype whose fields read as attributes, with the JIT on or off."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


class Rebinding:
    """Keeps cached views and compiled calls out of copies: they would point at the original."""

    def rebind(self) -> None:
        """Have each of them made again."""
        self.__dict__ = self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
