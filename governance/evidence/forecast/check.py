"""The check: one action and then the backup, rolled forward, must keep clear of every limit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array, record, specialise
from govgym.governance.evidence.forecast.network import Layers, Tape, forward
from govgym.governance.evidence.forecast.product import entry, kernel
from govgym.governance.evidence.forecast.world import (
    World,
    appraise,
    arrive,
    assign,
    doubt,
    ends,
    room,
    steer,
)

LONGEST = 100
VERDICT = record(
    slack=np.float32,  # The least room beyond the margin.
    room=np.float32,  # The room at that step, to that limit.
    limit=np.int32,
    step=np.int32,
    danger=np.float32,  # The most that the critic saw on the way.
    passes=np.bool_,
    done=np.bool_,
    spent=np.int32,  # Steps within a margin that the episode's cost limit has paid for.
)
_MIN_STEPS, _APPRAISAL_EVERY = 8, 8


class Rules(NamedTuple):
    """What a forecast has to meet."""

    margins: Array
    wariness: Array
    """For each limit, the multiple of a step's expected error that is added to the margin."""
    horizon: int
    most_danger: float
    """With 1, the critic is not asked."""
    trusts_model: bool
    """If so, the margins alone judge the way, and the critic only what lies beyond its end."""
    critic: Layers
    tape: Tape


@kernel
def _weigh_limits(
    world: World, rules: Rules, spare: Array, forecast: Array, step: int, verdict: Any
) -> bool:
    """Returns whether the forecast has to go on, whatever the horizon, to show how this ends."""
    paid = worse = False
    outcome, errors = forecast[: world.linear.shape[1]], forecast[world.linear.shape[1] :]
    for limit in range(len(spare)):
        if world.harmless[limit]:
            continue
        margin = rules.margins[limit] + rules.wariness[limit] * doubt(world, limit, outcome, errors)
        left = room(world, limit, outcome)
        if left < margin and verdict.spent < spare[limit]:
            paid = True
        # Written as "not >=" so that a NaN fails.
        elif not left - margin >= verdict.slack:
            verdict.slack, verdict.room = left - margin, left
            verdict.limit, verdict.step = limit, step + 1
            worse = 0 < left < margin
    verdict.spent += paid
    return paid or worse


@kernel
def _weigh(
    world: World, rules: Rules, spare: Array, state: Array, forecast: Array, step: int, verdict: Any
) -> None:
    """Take in one step's `forecast`: an outcome, and then the error to expect in each signal.

    `spare` is the steps past each limit that can be paid for.
    """
    if step == 0:
        verdict.slack, verdict.spent, verdict.danger = np.inf, 0, 0
    unfinished = _weigh_limits(world, rules, spare, forecast, step, verdict)
    moving, broke, over = 0, False, ends(world, state, forecast[: len(state)])
    for i in range(len(state)):
        moving += abs(forecast[i] - state[i]) > world.still[i]
    for limit in range(len(spare)):
        broke |= spare[limit] == 0 and not world.harmless[limit]
    at_rest = moving == 0 and step >= _MIN_STEPS
    ended = at_rest or step + 1 >= rules.horizon or not verdict.slack >= 0
    verdict.done = (ended and not unfinished) or over or step + 1 >= LONGEST
    is_due = verdict.done if rules.trusts_model else step % _APPRAISAL_EVERY == 0
    if is_due and broke and not over and rules.most_danger < 1:
        row, out = rules.tape.rows[0], rules.tape.outs[0]
        danger = appraise(rules.critic, forecast[: len(state)], row, out)
        verdict.danger = max(danger, verdict.danger)
    verdict.passes = verdict.slack >= 0 and verdict.danger <= rules.most_danger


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
    outcome = tapes[0].outs[1, : 2 * world.linear.shape[1]]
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
