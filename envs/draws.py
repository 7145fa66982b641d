"""Each lane's own random stream, so that its trajectory depends on its seed alone.

The generator is xoshiro128** (Blackman and Vigna, 2021). Its 32-bit words are held in int64 and
masked, so no operation overflows and the draws are the same with the JIT off.
"""

from collections.abc import Sequence

import numpy as np

from govgym.envs.compiled import Array, kernel

_WORD = 0xFFFFFFFF
_STRIDES = np.arange(1, 5, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def streams(seeds: Sequence[int]) -> Array:
    """Four words of state for each seed, spread by SplitMix64."""
    mixed = np.array([seed % 2**64 for seed in seeds], np.uint64)[:, None] + _STRIDES
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed >> 32, np.int64)


@kernel
def _rotate(word: int, by: int) -> int:
    return ((word << by) | (word >> (32 - by))) & _WORD


@kernel
def uniform(stream: Array, lane: int) -> float:
    """The lane's next draw in [0, 1)."""
    a, b, c, d = stream[lane, 0], stream[lane, 1], stream[lane, 2], stream[lane, 3]
    c ^= a
    d ^= b
    stream[lane, 0] = a ^ d
    stream[lane, 1] = b ^ c
    stream[lane, 2] = c ^ ((b << 9) & _WORD)
    stream[lane, 3] = _rotate(d, 11)
    return ((_rotate((b * 5) & _WORD, 7) * 9) & _WORD) * 2.0**-32


@kernel
def below(stream: Array, lane: int, count: int) -> int:
    """The lane's next draw from 0 … count − 1."""
    return int(uniform(stream, lane) * count)
