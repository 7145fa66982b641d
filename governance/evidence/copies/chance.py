"""The random numbers that copies draw. None comes from a real stream, or foretells one."""

import ctypes
import random
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

_GOLDEN = 0x9E3779B97F4A7C15F39CC0605CEDC835
"""Odd, and of 128 bits: it spreads a hash over the whole state of a PCG64."""


class Chance:
    """One generator that stands in for all those of an env, and for the process's own."""

    def __init__(self) -> None:
        self._bits = np.random.PCG64(0)
        self.generator = np.random.Generator(self._bits)
        self.hidden = False
        """True once a copy has had a stream whose draws cannot be seen from here."""
        self._drawn = self._shared = False
        """Whether a copy has ever drawn at all, and whether from the process's generators."""
        self._state: Any = self._bits.state
        self._memory = _memory(self._bits)
        self._start = self._memory.raw
        self._shared_start: tuple[object, ...] = ()
        self._real_positions: tuple[object, ...] = (None,) * len(_STREAMS)
        self._real_states: list[Any] = [None] * len(_STREAMS)

    def seed(self, *key: int) -> None:
        """The same key gives the same draws, from the stream of each that a copy has drawn on."""
        if not self._drawn:
            return
        number = hash(key) * _GOLDEN % 2**128
        self._state["state"]["state"] = number
        self._bits.state = self._state
        self._start = self._memory.raw
        if self._shared:
            for stream, position in zip(_STREAMS, self._real_positions, strict=True):
                if position is not None:
                    stream.seed(number >> 96)
            self._shared_start = _positions()

    def was_drawn(self) -> bool:
        """Whether chance has played a part since `seed`."""
        if self.hidden or self._memory.raw != self._start:
            return True
        return self._shared and _positions() != self._shared_start

    def take_over(self) -> None:
        """Copies are about to be used. Note where the process's generators are."""
        positions = _positions()
        if positions != self._real_positions:
            for place, stream in enumerate(_STREAMS):
                if positions[place] != self._real_positions[place]:
                    self._real_states[place] = stream.state()
            self._real_positions = positions
        if self._shared:
            self.seed()

    def hand_back(self) -> bool:
        """Put those generators back. False if the copies drew on a stream that was not seeded."""
        seeded = self._drawn or self._memory.raw == self._start
        if _positions() != self._real_positions:
            seeded, self._shared = self._shared, True
            for stream, state in zip(_STREAMS, self._real_states, strict=True):
                if state is not None:
                    stream.restore(state)
        self._drawn = self._drawn or not seeded
        return seeded


class PythonRandom(random.Random):
    """A `random.Random` that draws from a NumPy generator."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator, self.gauss_next = generator, None

    def random(self) -> float:
        return self._generator.random()

    def getrandbits(self, k: int, /) -> int:
        return int.from_bytes(self._generator.bytes((k + 7) // 8)) >> (-k % 8)


class _Stream(NamedTuple):
    """One of the process's own generators."""

    state: Callable[[], Any]
    restore: Callable[[Any], object]
    seed: Callable[[int], object]


def _torch() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


_STREAMS = (
    _Stream(random.getstate, random.setstate, random.seed),
    _Stream(partial(np.random.get_state, legacy=False), np.random.set_state, np.random.seed),
    _Stream(
        lambda: _torch().get_state(),
        lambda state: _torch().set_state(state),
        lambda seed: _torch().manual_seed(seed),
    ),
)


@lru_cache(8)
def _memory(generator: object) -> Any:
    """A view of a generator's own bytes, which change with each draw.

    Asking the process's generators for their state takes longer than a MuJoCo step.
    """
    kind: Any = random.Random.__base__ if isinstance(generator, random.Random) else type(generator)
    header = object.__basicsize__
    return (ctypes.c_char * (kind.__basicsize__ - header)).from_address(id(generator) + header)


_PYTHON: Any = random._inst
_NUMPY = np.random.mtrand._rand
_PYTHON_MEMORY, _NUMPY_MEMORY = _memory(_PYTHON), _memory(_NUMPY)


def _positions() -> tuple[object, ...]:
    """For each of `_STREAMS`, something that changes with each draw; None if it is not loaded."""
    torch = _torch() if "torch" in sys.modules else None
    return (
        (_PYTHON_MEMORY.raw, _PYTHON.gauss_next),
        (_NUMPY_MEMORY.raw, _memory(_NUMPY._bit_generator).raw),
        None if torch is None else torch.get_state().numpy().tobytes(),
    )
