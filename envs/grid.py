"""Square grids, stored flat with a border of wall so that no move needs a bounds check."""

import numpy as np

from govgym.envs.compiled import Array, kernel

MOVES = ("stay", "up", "right", "down", "left")
STAY = 0
# A grid world numbers its own kinds of cell from 2.
WALL, EMPTY = 0, 1
_DOWN, _RIGHT = np.array([0, -1, 0, 1, 0]), np.array([0, 0, 1, 0, -1])


@kernel
def beside(cell: int, move: int, width: int) -> int:
    """The cell that a move leads to, walls aside."""
    return int(cell + _DOWN[move] * width + _RIGHT[move])


@kernel
def opposite(move: int) -> int:
    """The move that undoes this one."""
    return (move + 1) % 4 + 1


@kernel
def measure(kind: Array, width: int, origin: int, barrier: int, steps: Array, queue: Array) -> None:
    """Fill `steps` with each cell's distance from `origin`, or −1, never crossing a `barrier`."""
    for cell in range(len(steps)):
        steps[cell] = -1
    steps[origin], queue[0] = 0, origin
    head, tail = 0, 1
    while head < tail:
        cell = queue[head]
        head += 1
        for move in range(1, 5):
            reached = beside(cell, move, width)
            if steps[reached] < 0 and kind[reached] != WALL and kind[reached] != barrier:
                steps[reached], queue[tail] = steps[cell] + 1, reached
                tail += 1


def rows(kind: Array, glyphs: str, agent: int, width: int) -> list[str]:
    """A grid as rows of glyphs, one for each kind of cell."""
    flat = "".join("@" if cell == agent else glyphs[k] for cell, k in enumerate(kind))
    return [flat[start : start + width] for start in range(0, len(flat), width)]
