"""The env as it is forecast, and one step of it."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.network import Layers, forward
from govgym.governance.evidence.forecast.product import entry, kernel

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)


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
    circles: Array
    """[pairs, 2]: the sine and cosine of an angle, which a long forecast would let drift apart."""
    steadying: np.float32
    """How much the backup cares to keep calm and to keep the episode going, from 0 to 1."""
    effort: np.float32
    """The pull of the backup's logits towards zero."""
    linear: Array
    square: Array
    offset: Array
    """The room to limit q is `offset[q] + linear[q] @ outcome + square[q] @ outcome**2`."""
    harmless: Array
    """For each limit, whether it marks only the end of the episode."""


def room_terms(limits: Sequence[Limit], spans: Array, width: int) -> tuple[Array, ...]:
    """A world's last four fields, with a room of 1 at `spans` from each limit."""
    linear, square = np.zeros((2, len(limits), width), np.float32)
    for row, (limit, span) in enumerate(zip(limits, spans, strict=True)):
        linear[row, limit.signals] = np.divide(limit.linear, -span)
        square[row, limit.signals] = np.divide(limit.square, -span)
    offset = [limit.bound / span + limit.leeway for limit, span in zip(limits, spans, strict=True)]
    return (
        linear,
        square,
        np.array(offset, np.float32),
        np.array([one.indirect for one in limits], bool),
    )


def circles(states: Array) -> list[list[int]]:
    """The pairs of numbers whose squares add up to 1 in all these states, though both vary."""
    squares = states.astype(float) ** 2
    varying = np.flatnonzero((squares.max(axis=0) < 1.001) & (np.ptp(squares, axis=0) > 1e-4))
    return [
        list(pair)
        for pair in combinations(varying.tolist(), 2)
        if np.abs(squares[:, pair].sum(axis=1) - 1).max() < 1e-5
    ]


def rooms(world: World, outcomes: Array) -> Array:
    """[n, signals] gives [n, limits]."""
    return np.asarray(world.offset + outcomes @ world.linear.T + outcomes**2 @ world.square.T)


def doubts(world: World, outcomes: Array, errors: Array) -> Array:
    """`doubt` for [n, signals] gives [n, limits]."""
    slopes = world.linear + 2 * world.square * outcomes[:, None]
    return np.asarray(np.abs(slopes * errors[:, None]).sum(axis=2))


@kernel
def room(world: World, limit: int, outcome: Array) -> float:
    left, linear, square = world.offset[limit], world.linear[limit], world.square[limit]
    for i in range(len(outcome)):
        left += (linear[i] + square[i] * outcome[i]) * outcome[i]
    return left  # type: ignore[no-any-return]


@kernel
def ends(world: World, state: Array, after: Array) -> bool:
    """Whether a step ends the episode. A state that is already past an end shows it to be false."""
    for limit in range(len(world.harmless)):
        if world.harmless[limit] and room(world, limit, after) < 0 <= room(world, limit, state):
            return True
    return False


@kernel
def doubt(world: World, limit: int, outcome: Array, errors: Array) -> float:
    """The error to expect in the room to a limit, given that in each signal."""
    total, linear, square = ZERO, world.linear[limit], world.square[limit]
    for i in range(len(outcome)):
        total += abs((linear[i] + TWO * square[i] * outcome[i]) * errors[i])
    return total  # type: ignore[return-value]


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
def appraise(critic: Layers, state: Array, row: Array, out: Array) -> float:
    """The danger of a state, from 0 to 1. `out[0]` is left holding the loss to come."""
    assign(row[len(critic.second) - 1 :], state)
    forward(critic, row, out)
    return ONE / (ONE + np.exp(-out[1]))  # type: ignore[no-any-return]


@kernel
def arrive(world: World, state: Array, change: Array, outcome: Array) -> None:
    """The outcome of a change that the model gives, kept near the states that it has seen."""
    for i in range(len(outcome)):
        outcome[i] = change[i]
    for i in range(len(state)):
        outcome[i] = min(max(outcome[i] + state[i], world.low[i]), world.high[i])
    for pair in range(len(world.circles)):
        i, j = world.circles[pair, 0], world.circles[pair, 1]
        radius = np.sqrt(outcome[i] * outcome[i] + outcome[j] * outcome[j])
        outcome[i], outcome[j] = outcome[i] / radius, outcome[j] / radius


@entry
def arrive_all(world: World, states: Array, changes: Array) -> None:
    """Turn the model's outputs into outcomes, in place."""
    for case in range(len(states)):
        arrive(world, states[case], changes[case], changes[case])
