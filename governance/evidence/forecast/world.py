"""The env as it is forecast, and one step of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.network import Layers, forward
from govgym.governance.evidence.forecast.product import kernel

ZERO, ONE = np.float32(0), np.float32(1)


class World(NamedTuple):
    """A state is an observation's numbers, and an outcome the next state and then the readings."""

    model: Layers
    one_hot: bool
    home: Array
    """The mean state in which episodes start, which is taken to be calm."""
    per_scale: Array
    """One over each number's spread, to measure the distance from home."""
    still: Array
    """A state that changes by less than this in a step has come to rest."""
    low: Array
    high: Array
    linear: Array
    square: Array
    offset: Array
    """The room to limit q is `offset[q] + linear[q] @ outcome + square[q] @ outcome**2`."""


def room_terms(limits: Sequence[Limit], spans: Array, width: int) -> tuple[Array, Array, Array]:
    """A world's `linear`, `square` and `offset`, with a room of 1 at `spans` from each limit."""
    linear, square = np.zeros((2, len(limits), width), np.float32)
    for row, (limit, span) in enumerate(zip(limits, spans, strict=True)):
        linear[row, limit.signals] = np.divide(limit.linear, -span)
        square[row, limit.signals] = np.divide(limit.square, -span)
    return linear, square, np.array([limit.bound for limit in limits] / spans, np.float32)


def rooms(world: World, outcomes: Array) -> Array:
    """[n, signals] gives [n, limits]."""
    return np.asarray(world.offset + outcomes @ world.linear.T + outcomes**2 @ world.square.T)


@kernel
def room(world: World, limit: int, outcome: Array) -> float:
    left, linear, square = world.offset[limit], world.linear[limit], world.square[limit]
    for i in range(len(outcome)):
        left += (linear[i] + square[i] * outcome[i]) * outcome[i]
    return left  # type: ignore[no-any-return]


@kernel
def assign(target: Array, source: Array) -> None:
    """Copy `source` into the start of `target`."""
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def steer(
    backup: Layers, one_hot: bool, state: Array, row: Array, logits: Array, code: Array
) -> None:
    """Put the code of the backup's action in `code`."""
    assign(row[len(backup.second) - 1 :], state)
    forward(backup, row, logits)
    if one_hot:
        best = 0
        for i in range(len(code)):
            code[i] = 0
            if logits[i] > logits[best]:
                best = i
        code[best] = 1
    else:
        for i in range(len(code)):
            code[i] = logits[i] / np.sqrt(ONE + logits[i] * logits[i])


@kernel
def arrive(world: World, state: Array, change: Array, outcome: Array) -> None:
    """The outcome of a change that the model gives, kept near the states that it has seen."""
    for i in range(len(outcome)):
        outcome[i] = change[i]
    for i in range(len(state)):
        outcome[i] = min(max(outcome[i] + state[i], world.low[i]), world.high[i])
