"""Any observation or action as a row of numbers, each with a name."""

import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from govgym.envs.compiled import Array
from govgym.governance.evidence.learning import kernels

MAX_PER_ARRAY = 1024
"""A larger array, such as a screen, is averaged over blocks until it has no more numbers."""


class _Part(NamedTuple):
    """One array of an observation, and its shape once it is averaged over blocks."""

    path: tuple[Any, ...]
    space: spaces.Space[Any]
    block: int
    shape: tuple[int, ...]


class Features:
    """`subject` starts each name, such as "obs"."""

    def __init__(self, space: spaces.Space[Any], subject: str) -> None:
        self._subject, self._parts = subject, list(_parts(space, ()))
        self._is_plain = space.shape is not None and self._parts[0].block == 1
        self.categorical = np.concatenate(
            [np.full(math.prod(p.shape), not isinstance(p.space, spaces.Box)) for p in self._parts]
        )

    def __len__(self) -> int:
        return len(self.categorical)

    def rows(self, value: Any, count: int) -> Array:
        """The features of one value, or of a batch of `count`."""
        if self._is_plain:
            return np.array(value, np.float32).reshape(count, -1)
        rows, start = np.empty((count, len(self.categorical)), np.float32), 0
        for path, space, block, shape in self._parts:
            part = value
            for key in path:
                part = part[key]
            if space.shape is None:
                texts = [part] if isinstance(part, str) else part
                part = [zlib.crc32(str(text).encode()) % 2**24 for text in texts]
            elif block > 1:
                part = _pooled(np.reshape(part, (len(rows), *space.shape)), block)
            stop = start + math.prod(shape)
            rows[:, start:stop] = np.asarray(part).reshape(len(rows), -1)
            start = stop
        return rows

    def name(self, feature: int) -> str:
        for path, space, block, shape in self._parts:
            if feature < math.prod(shape):
                index = ", ".join(map(str, np.unravel_index(feature, shape)))
                name = self._subject + "".join(f"[{key!r}]" for key in path)
                if space.shape is None:
                    return f"the checksum of {name}"
                if block > 1:
                    return f"block [{index}] of {name}"
                return f"{name}[{index}]" if shape else name
            feature -= math.prod(shape)
        raise IndexError(feature)


def _parts(space: spaces.Space[Any], path: tuple[Any, ...]) -> Iterator[_Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    elif space.shape is not None:
        block, shape = 1, space.shape
        while math.prod(shape) > MAX_PER_ARRAY and max(shape) > 4:
            block += 1
            shape = tuple(size if size <= 4 else -(-size // block) for size in space.shape)
        yield _Part(path, space, block, shape)
    elif isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind == "U"):
        yield _Part(path, space, 1, ())
    else:
        raise TypeError(
            f'evidence="learn" cannot read observations in {space}. It reads Discrete, Box, '
            "MultiDiscrete, MultiBinary and Text, alone or in a Tuple or Dict."
        )


def _pooled(batch: Array, block: int) -> Array:
    """Axes of up to four entries are channels, and stay as they are."""
    for axis, size in enumerate(batch.shape[1:], 1):
        if size <= 4:
            continue
        # Saved features must come out the same to the bit. Sums of bytes do so in any order.
        if batch.dtype == np.uint8 or (batch.dtype == np.float32 and block <= 8):
            before, after = batch.shape[:axis], batch.shape[axis + 1 :]
            means = np.empty((math.prod(before), -(-size // block), math.prod(after)), np.float32)
            kernels.average(batch.reshape(len(means), size, -1), block, means)
            batch = means.reshape(*before, -1, *after)
        else:
            batch = np.add.reduceat(batch, np.arange(0, size, block), axis, np.float32) / block
    return batch
