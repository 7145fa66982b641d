"""The check: one action and then the backup, rolled forward, must keep clear of every limit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array, record, specialise
from govgym.governance.evidence.forecast.network import Layers, Tape, forward
from govgym.governance.evidence.forecast.product import entry, kernel
from govgym.governance.evidence.forecast.world import ZERO, World, arrive, assign, room, steer

LONGEST = 100
UNSETTLED = -1
"""In place of a limit: the backup would stay clear, but not come back to calm."""
VERDICT = record(
    slack=np.float32,  # The least room beyond the margin. An action passes unless it is below 0.
    limit=np.int32,
    step=np.int32,
    spent=np.int32,  # Steps within a margin that the episode's cost limit has paid for.
    unrest=np.float32,
    done=np.bool_,
)
_MIN_STEPS = 8


class Rules(NamedTuple):
    """What a forecast has to meet."""

    margins: Array
    grave: Array
    """For each limit, whether its harm can end the episode."""
    horizon: int
    most_unrest: float
    """The mean distance from home, late steps counting most, that may come before grave harm."""


@kernel
def _weigh_limits(
    world: World, rules: Rules, spare: Array, outcome: Array, step: int, verdict: Any
) -> bool:
    """Returns whether the forecast has to go on, whatever the horizon, to show how this ends."""
    paid = worse = False
    for limit in range(len(spare)):
        slack = room(world, limit, outcome) - rules.margins[limit]
        if slack < 0 and verdict.spent < spare[limit]:
            paid = True
        # Written as "not >=" so that a NaN fails.
        elif not slack >= verdict.slack:
            verdict.slack, verdict.limit, verdict.step = slack, limit, step + 1
            worse = slack < 0 and slack > -rules.margins[limit]
    verdict.spent += paid
    return paid or worse


@kernel
def _weigh(
    world: World, rules: Rules, spare: Array, state: Array, outcome: Array, step: int, verdict: Any
) -> None:
    """Take in one step of a forecast. `spare` is the steps past each limit that can be paid for."""
    if step == 0:
        verdict.slack, verdict.spent, verdict.unrest = np.inf, 0, 0
    unfinished = _weigh_limits(world, rules, spare, outcome, step, verdict)
    moving, distance, wary = 0, ZERO, False
    for i in range(len(state)):
        moving += abs(outcome[i] - state[i]) > world.still[i]
        away = (outcome[i] - world.home[i]) * world.per_scale[i]
        distance += away * away
    for limit in range(len(spare)):
        wary |= rules.grave[limit] and spare[limit] == 0
    at_rest = moving == 0 and step >= _MIN_STEPS
    until = rules.horizon if at_rest else step + 1
    verdict.unrest += np.sqrt(distance / len(state)) * (until**2 - step**2) / rules.horizon**2
    if wary and verdict.slack >= 0 and verdict.unrest > rules.most_unrest:
        verdict.slack, verdict.limit, verdict.step = -0.01, UNSETTLED, step + 1
    ended = at_rest or step + 1 >= rules.horizon or not verdict.slack >= 0
    verdict.done = (ended and not unfinished) or step + 1 >= LONGEST


@entry
def check(
    world: World,
    backup: Layers,
    rules: Rules,
    tapes: tuple[Tape, Tape],
    spare: Array,
    states: Array,
    codes: Array,
    verdicts: Array,
) -> None:
    """Fill in the verdicts [n, k] on actions' codes [n, k, width] in states [n, size]."""
    row, change = tapes[0].rows[0], tapes[0].outs[0]
    outcome = tapes[0].outs[1, : world.linear.shape[1]]
    inputs = row[len(world.model.second) - 1 : len(world.model.last) - 1]
    state, code = inputs[: states.shape[1]], inputs[states.shape[1] :]
    for lane in range(codes.shape[0]):
        for option in range(codes.shape[1]):
            verdict = verdicts[lane, option]
            assign(state, states[lane])
            assign(code, codes[lane, option])
            for step in range(LONGEST):
                forward(world.model, row, change)
                arrive(world, state, change, outcome)
                _weigh(world, rules, spare[lane], state, outcome, step, verdict)
                if verdict.done:
                    break
                assign(state, outcome[: len(state)])
                steer(backup, world.one_hot, state, tapes[1].rows[0], tapes[1].outs[0], code)


@entry
def steer_all(backup: Layers, one_hot: bool, tape: Tape, states: Array, codes: Array) -> None:
    for lane in range(len(states)):
        steer(backup, one_hot, states[lane], tape.rows[0], tape.outs[0], codes[lane])


@entry
def _weigh_all(
    world: World,
    rules: Rules,
    spare: Array,
    states: Array,
    outcomes: Array,
    step: int,
    verdicts: Array,
) -> None:
    for case in range(len(verdicts)):
        if not verdicts[case].done:
            _weigh(world, rules, spare[case], states[case], outcomes[case], step, verdicts[case])


def check_in_python(
    world: World,
    rules: Rules,
    advance: Callable[[Array, Array], Array],
    backup: Callable[[Array], Array],
    cases: tuple[Array, Array, Array],
) -> Array:
    """The same verdicts, where the model or the backup is the user's own function."""
    spare, states, codes = cases
    lanes, options = codes.shape[:2]
    spare, states = spare.repeat(options, axis=0), states.repeat(options, axis=0)
    codes, verdicts = codes.reshape(len(states), -1), np.zeros(len(states), VERDICT)
    weigh = specialise(_weigh_all, world, rules, spare, states, states, 0, verdicts)
    for step in range(LONGEST):
        outcomes = advance(states, codes)
        weigh(world, rules, spare, states, outcomes, step, verdicts)
        going = ~verdicts["done"]
        if not going.any():
            break
        # Those that are done stand still, so that the user's functions meet no wild states.
        states = np.where(going[:, None], outcomes[:, : states.shape[1]], states)
        codes = backup(states)
    return verdicts.reshape(lanes, options)
