"""The backup run in the model, with the model's errors as noise, and the gradient of its loss."""

from typing import NamedTuple

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.forecast.network import Layers, Tape, backward, forward
from govgym.governance.evidence.forecast.product import entry, kernel
from govgym.governance.evidence.forecast.world import (
    ONE,
    TWO,
    ZERO,
    World,
    appraise,
    arrive,
    assign,
    ends,
    room,
    steer,
)

CALM = np.float32(2)
"""The weight of the distance from home, beside that of nearness to a limit."""
_HALF, _BRINK, _STEEPNESS = np.float32(0.5), np.float32(0.15), np.float32(30)
_LOST, _WORST, _ENDED = np.float32(-0.3), np.float32(5), np.float32(4)
"""With less room than `_LOST` a rehearsal stops, and each step after has the worst loss.

It also stops where the episode would end, which a backup that steadies should not bring about.
"""
_GOING, _HARMED, _OVER = range(3)
_DISCOUNT, _FADING, _FALL_OFF = np.float32(0.985), np.float32(0.995), np.float32(8)
"""By how much a loss, and a danger, count less with each step; and how danger falls with room."""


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
    prospects: Array
    """For each pass on the backup's tape, the loss and the danger that followed its state."""


@kernel
def _loss(world: World, outcome: Array, slope: Array, rooms: Array) -> float:
    """Of one outcome. It fills in the loss's slope there, and the room to each limit."""
    loss, calm = ZERO, world.steadying * CALM / np.float32(len(world.home))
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
        nearest = ZERO if world.harmless[limit] else max(_BRINK - rooms[limit], ZERO)
        weight = world.steadying if world.harmless[limit] else ONE
        loss += weight * (_HALF * near * near + nearer * nearer + _STEEPNESS * nearest * nearest)
        push = weight * (near + TWO * (nearer + _STEEPNESS * nearest))
        linear, square = world.linear[limit], world.square[limit]
        for i in range(len(outcome)):
            slope[i] -= push * (linear[i] + TWO * square[i] * outcome[i])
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
) -> tuple[int, int]:
    """One rehearsal, onto the backup's tape after `used` passes. Its steps, and how it ended."""
    steps, width = stage.outcomes.shape
    size, state = len(start), start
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
        fate = _OVER if ends(world, state, outcome[:size]) else _GOING
        state, rooms = outcome[:size], stage.rooms[case, step]
        stage.prospects[own, 0] = _loss(world, outcome, stage.slopes[step], rooms)
        least = np.float32(np.inf)
        for limit in range(len(rooms)):
            if not world.harmless[limit]:
                least = min(least, rooms[limit])
        stage.prospects[own, 1] = np.exp(-_FALL_OFF * max(least, ZERO))
        if not least > _LOST:
            fate = _HARMED
        if fate != _GOING:
            return step + 1, fate
    return steps, _GOING


@kernel
def _sum_up(world: World, critic: Part, stage: Stage, used: int, taken: int, fate: int) -> None:
    """Turn each step's loss and danger into those of all that follows; the critic ends the sum."""
    loss, danger = (_WORST, ONE) if fate == _HARMED else (world.steadying * _ENDED, ZERO)
    size = len(world.home)
    if fate == _GOING:
        row, out = critic.tape.rows[0], critic.tape.outs[0]
        danger = appraise(critic.layers, stage.outcomes[taken - 1, :size], row, out)  # type: ignore[assignment]
        loss = min(max(out[0], ZERO), _WORST)
        out[0], out[1] = _DISCOUNT / (ONE - _DISCOUNT), 0
        backward(critic.back, row, out, critic.tape.slopes[0], critic.tape.inputs)
        for i in range(size):
            stage.slopes[taken - 1, i] += critic.tape.inputs[i]
    for own in range(used + taken - 1, used - 1, -1):
        loss = (ONE - _DISCOUNT) * stage.prospects[own, 0] + _DISCOUNT * loss
        danger = max(stage.prospects[own, 1], _FADING * danger)
        stage.prospects[own, 0], stage.prospects[own, 1] = loss, danger


@kernel
def _to_logits(world: World, pull: Array, logits: Array) -> None:
    """Replace logits by the slope at them, given the slope at the action's code."""
    if world.one_hot:
        # The choice has no slope, so that of a softmax stands in.
        top, total, mean = logits[0], ZERO, ZERO
        for i in range(len(pull)):
            top = max(top, logits[i])
        for i in range(len(pull)):
            total += np.exp(logits[i] - top)
            mean += np.exp(logits[i] - top) * pull[i]
        for i in range(len(pull)):
            chance = np.exp(logits[i] - top) / total
            logits[i] = chance * (pull[i] - mean / total) + world.effort * logits[i]
    else:
        for i in range(len(pull)):
            bend = ONE + logits[i] * logits[i]
            logits[i] = pull[i] / (bend * np.sqrt(bend)) + world.effort * logits[i]


@kernel
def _trace_back(
    world: World, model: Part, backup: Part, stage: Stage, noise: Array, used: int, taken: int
) -> None:
    """Backpropagation through time, for the rehearsal just played."""
    size, width, longest = len(world.home), stage.outcomes.shape[1], TWO / (ONE - _DISCOUNT)
    for step in range(taken - 1, -1, -1):
        slope, errors, own = stage.slopes[step], model.tape.outs[step, width:], used + step
        for pair in range(len(world.circles)):
            i, j, outcome = world.circles[pair, 0], world.circles[pair, 1], stage.outcomes[step]
            outwards = slope[i] * outcome[i] + slope[j] * outcome[j]
            slope[i], slope[j] = slope[i] - outwards * outcome[i], slope[j] - outwards * outcome[j]
        # The noise depends on the state and the action, so the backup learns to be predictable.
        for i in range(width):
            slope[width + i] = slope[i] * noise[step, i] if errors[i] > 0 else ZERO
        backward(model.back, model.tape.rows[step], slope, model.tape.slopes[0], model.tape.inputs)
        logits = backup.tape.outs[own]
        _to_logits(world, model.tape.inputs[size : size + len(backup.back.last)], logits)
        backward(
            backup.back, backup.tape.rows[own], logits, backup.tape.slopes[own], backup.tape.inputs
        )
        length = ZERO
        for i in range(size):
            slope[i] += model.tape.inputs[i] + backup.tape.inputs[i]
            length += (slope[i] / world.per_scale[i]) ** 2
        # A few rehearsals that tumble would otherwise drown out all the rest.
        shrink = _DISCOUNT * longest / max(np.sqrt(length), longest)
        for i in range(size if step else 0):
            stage.slopes[step - 1, i] += shrink * slope[i]


@entry
def rehearse(
    world: World,
    model: Part,
    backup: Part,
    critic: Part,
    stage: Stage,
    starts: Array,
    noise: Array,
    learning: bool,
) -> int:
    """From each start. If `learning`, returns how many passes the backup's tape holds."""
    used = 0
    for case in range(len(starts)):
        taken, fate = _play(world, model, backup, stage, starts[case], noise[case], case, used)
        _sum_up(world, critic, stage, used, taken, fate)
        stage.losses[case] = stage.prospects[used, 0]
        if learning:
            _trace_back(world, model, backup, stage, noise[case], used, taken)
            used += taken
    return used
