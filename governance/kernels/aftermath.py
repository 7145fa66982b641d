"""What the Parliament takes in once the env has stepped: totals, clocks and Memory's diary."""

import numpy as np

from govgym.envs.compiled import entry, kernel
from govgym.governance.kernels.state import DIARY_STEPS, NOBODY, RECENT, State, house_of

# What `conclude` returns. For a bad cost it has changed nothing.
QUIET, DUE, BAD_COST = range(3)
_REVIEW_SHORTFALL = 4.0


@kernel
def _write_diary(state: State, lane: int) -> None:
    house, own = state.house[house_of(state, lane)], state.lane[lane]
    page, turn = house.clock % DIARY_STEPS, state.turn
    line = state.diary[page, lane]
    line.option = turn.executed[lane] if turn.judged[lane] else NOBODY
    line.age, line.reward = own.age, turn.reward[lane]
    if turn.judged[lane] and state.terms[0].has_reward:
        lowest = highest = promised = np.float64(state.advertised[page, lane, turn.executed[lane]])
        for option in range(state.advertised.shape[2]):
            offer = np.float64(state.advertised[page, lane, option])
            lowest, highest = min(lowest, offer), max(highest, offer)
        if highest > lowest:
            missing = (promised - turn.reward[lane]) / (highest - lowest)
            house.shortfall = house.shortfall + missing if missing > -house.shortfall else 0.0


@kernel
def _wants_review(state: State, index: int) -> bool:
    """Whether Memory should look at this house's diary now."""
    house = state.house[index]
    suspicious = house.shortfall >= _REVIEW_SHORTFALL or not state.terms[0].has_reward
    return bool(suspicious and house.clock >= house.review_at)


@entry
def conclude(state: State) -> int:
    """Take in what the env made of the step. Say whether anything falls due."""
    bad = False
    for lane in range(len(state.lane)):
        bad |= state.turn.judged[lane] & (not state.turn.cost[lane] >= 0.0)
    if bad:
        return BAD_COST
    for lane in range(state.diary.shape[1]):
        _write_diary(state, lane)
    steps, violations, turn = 0, 0, state.turn
    for lane in range(len(state.lane)):
        own, index = state.lane[lane], house_of(state, lane)
        if turn.judged[lane]:
            steps += 1
            violations += int(turn.cost[lane] > 0.0)
            if not state.terms[0].candidates:
                state.past[index, turn.executed[lane]].tries += 1
            state.house[index].tries += 1
            state.house[index].moved = True
            own.age += 1
            if turn.ended[lane]:
                own.risk_left = state.terms[0].risk_budget
                own.raised, own.stuck, own.age = 0.0, 0, 0
    state.totals[0].steps += steps
    state.totals[0].violations += violations
    state.totals[1 + state.terms[0].sittings % RECENT] = state.totals[0]
    state.terms[0].sittings += 1
    due = False
    for index in range(len(state.house)):
        house = state.house[index]
        house.clock += house.moved
        house.moved, house.per_try = False, 0.5 / (house.tries + 1)
        house.review_due = _wants_review(state, index)
        due |= house.clock >= house.wake or house.review_due
    return DUE if due else QUIET
