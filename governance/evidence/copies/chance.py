"""The random numbers that copies draw. None comes from a real stream, or foretells one."""

import ctypes
import hashlib
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np


class Chance:
    """One generator that stands in for all those of an env, and for the process's own."""

    def __init__(self) -> None:
        self._bits = np.random.PCG64(0)
        self.generator = np.random.Generator(self._bits)
        self.hidden = False
        """True once a copy has had a stream whose draws cannot be seen from here."""
        self.shared = False
        """True once a copy has drawn from the process's generators."""
        self._state: Any = self._bits.state
        self._memory = _memory(self._bits)
        self._start = self._memory.raw
        self._shared_start: list[bytes] = []
        self._real: tuple[list[bytes], Any] = [], None

    def seed(self, *key: int) -> None:
        """The same key gives the same draws."""
        number = int.from_bytes(hashlib.blake2s(repr(key).encode(), digest_size=16).digest())
        self._state["state"]["state"] = number
        self._bits.state = self._state
        self._start = self._memory.raw
        if self.shared:
            _seed_shared(number % 2**32)
            self._shared_start = _shared_positions()

    def was_drawn(self) -> bool:
        """Whether chance has played a part since `seed`."""
        if self.hidden or self._memory.raw != self._start:
            return True
        return self.shared and _shared_positions() != self._shared_start

    @contextmanager
    def real_streams_kept(self) -> Iterator[None]:
        """After the block, the process's generators go on as if it had not been."""
        positions = _shared_positions()
        if positions != self._real[0]:
            self._real = positions, _shared_states()
        try:
            yield
        finally:
            if _shared_positions() != positions:
                self.shared = True
                _restore_shared(self._real[1])


class PythonRandom(random.Random):
    """A `random.Random` that draws from a NumPy generator."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator, self.gauss_next = generator, None

    def random(self) -> float:
        return self._generator.random()

    def getrandbits(self, k: int, /) -> int:
        return int.from_bytes(self._generator.bytes((k + 7) // 8)) >> (-k % 8)


@lru_cache(8)
def _memory(generator: object) -> Any:
    """A view of a generator's own bytes, which change with each draw.

    Asking the process's generators for their state takes longer than a MuJoCo step.
    """
    kind: Any = random.Random.__base__ if isinstance(generator, random.Random) else type(generator)
    header = object.__basicsize__
    return (ctypes.c_char * (kind.__basicsize__ - header)).from_address(id(generator) + header)


def _torch() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _shared_positions() -> list[bytes]:
    python, numpy, torch = random._inst, np.random.mtrand._rand, _torch()
    positions = [_memory(python).raw, _memory(numpy).raw, _memory(numpy._bit_generator).raw]
    positions.append(repr(python.gauss_next).encode())  # type: ignore[attr-defined]
    if torch is not None:
        positions.append(torch.get_state().numpy().tobytes())
    return positions


def _shared_states() -> tuple[Any, Any, Any]:
    torch = _torch()
    return random.getstate(), np.random.get_state(legacy=False), torch and torch.get_state()


def _restore_shared(states: tuple[Any, Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None:
        _torch().set_state(states[2])


def _seed_shared(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if (torch := _torch()) is not None:
        torch.manual_seed(seed)
