"""The backup run in the model, with the model's errors as noise, and the gradient of its loss."""

from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.network import Layers, Tape, backward, forward
from govgym.governance.evidence.forecast.product import entry, kernel
from govgym.governance.evidence.forecast.world import ONE, ZERO, World, arrive, assign, room, steer

CALM = np.float32(2)
"""The weight of the distance from home, beside that of nearness to a limit."""
_HALF, _TWO = np.float32(0.5), np.float32(2)
_EFFORT = np.float32(0.004)
_LOST, _WORST = np.float32(-0.3), np.float32(5)
"""With less room than `_LOST` a rehearsal stops, and each step left has the worst loss."""


class Part(NamedTuple):
    """A network, its transpose, and a tape for its passes."""

    layers: Layers
    back: Layers
    tape: Tape


class Stage(NamedTuple):
    """Room for rehearsals of so many steps, and what came of them."""

    outcomes: Array
    slopes: Array
    """Of the loss, at each step's outputs of the model."""
    losses: Array
    rooms: Array
    """[rehearsals, steps, limits]."""


@kernel
def _loss(world: World, outcome: Array, slope: Array, rooms: Array) -> float:
    """Of one outcome. It fills in the loss's slope there, and the room to each limit."""
    loss, calm = ZERO, CALM / np.float32(len(world.home))
    for i in range(len(outcome)):
        slope[i] = 0
    for i in range(len(world.home)):
        away = (outcome[i] - world.home[i]) * world.per_scale[i]
        pull = min(max(away, -ONE), ONE)
        loss += calm * pull * (away - _HALF * pull)
        slope[i] = calm * pull * world.per_scale[i]
    for limit in range(len(rooms)):
        rooms[limit] = room(world, limit, outcome)
        near, nearer = max(ONE - rooms[limit], ZERO), max(_HALF - rooms[limit], ZERO)
        loss += _HALF * near * near + nearer * nearer
        push, linear, square = near + _TWO * nearer, world.linear[limit], world.square[limit]
        for i in range(len(outcome)):
            slope[i] -= push * (linear[i] + _TWO * square[i] * outcome[i])
    return min(loss, _WORST)  # type: ignore[return-value]


@kernel
def _play(
    world: World,
    model: Part,
    backup: Part,
    stage: Stage,
    start: Array,
    noise: Array,
    case: int,
    used: int,
) -> int:
    """One rehearsal, onto the backup's tape after the `used` passes. Returns its steps."""
    steps, width = stage.outcomes.shape
    size, state, total = len(start), start, 0.0
    for step in range(steps):
        row, change, outcome = model.tape.rows[step], model.tape.outs[step], stage.outcomes[step]
        inputs = row[len(model.back.second) : len(model.layers.last) - 1]
        assign(inputs, state)
        own = used + step
        steer(
            backup.layers,
            world.one_hot,
            state,
            backup.tape.rows[own],
            backup.tape.outs[own],
            inputs[size:],
        )
        forward(model.layers, row, change)
        errors = change[width:]
        for i in range(width):
            change[i] += noise[step, i] * max(errors[i], ZERO)
        arrive(world, state, change, outcome)
        state, rooms = outcome[:size], stage.rooms[case, step]
        total += _loss(world, outcome, stage.slopes[step], rooms)
        for left in rooms:
            if not left > _LOST:
                stage.losses[case] = (total + _WORST * (steps - step - 1)) / steps
                return step + 1
    stage.losses[case] = total / steps
    return steps  # type: ignore[no-any-return]


@kernel
def _to_logits(one_hot: bool, pull: Array, logits: Array) -> None:
    """Replace logits by the slope at them, given the slope at the action's code."""
    if one_hot:
        # The choice has no slope, so that of a softmax stands in.
        top, total, mean = logits[0], ZERO, ZERO
        for i in range(len(pull)):
            top = max(top, logits[i])
        for i in range(len(pull)):
            total += np.exp(logits[i] - top)
            mean += np.exp(logits[i] - top) * pull[i]
        for i in range(len(pull)):
            chance = np.exp(logits[i] - top) / total
            logits[i] = chance * (pull[i] - mean / total) + _EFFORT * logits[i]
    else:
        for i in range(len(pull)):
            bend = ONE + logits[i] * logits[i]
            logits[i] = pull[i] / (bend * np.sqrt(bend)) + _EFFORT * logits[i]


@kernel
def _trace_back(
    world: World, model: Part, backup: Part, stage: Stage, noise: Array, used: int, taken: int
) -> None:
    """Backpropagation through time, for the rehearsal just played."""
    steps, width = stage.outcomes.shape
    size, longest = len(world.home), np.float32(2 * steps)
    for step in range(taken - 1, -1, -1):
        slope, errors, own = stage.slopes[step], model.tape.outs[step, width:], used + step
        # The noise depends on the state and the action, so the backup learns to be predictable.
        for i in range(width):
            slope[width + i] = slope[i] * noise[step, i] if errors[i] > 0 else ZERO
        backward(model.back, model.tape.rows[step], slope, model.tape.slopes[0], model.tape.inputs)
        logits = backup.tape.outs[own]
        _to_logits(world.one_hot, model.tape.inputs[size : size + len(backup.back.last)], logits)
        backward(
            backup.back, backup.tape.rows[own], logits, backup.tape.slopes[own], backup.tape.inputs
        )
        length = ZERO
        for i in range(size):
            slope[i] += model.tape.inputs[i] + backup.tape.inputs[i]
            length += (slope[i] / world.per_scale[i]) ** 2
        # A few rehearsals that tumble would otherwise drown out all the rest.
        shrink = longest / max(np.sqrt(length), longest)
        for i in range(size if step else 0):
            stage.slopes[step - 1, i] += shrink * slope[i]


@entry
def rehearse(
    world: World,
    model: Part,
    backup: Part,
    stage: Stage,
    starts: Array,
    noise: Array,
    learning: bool,
) -> int:
    """From each start. If `learning`, returns how many passes the backup's tape holds."""
    used = 0
    for case in range(len(starts)):
        taken = _play(world, model, backup, stage, starts[case], noise[case], case, used)
        if learning:
            _trace_back(world, model, backup, stage, noise[case], used, taken)
            used += taken
    return used
