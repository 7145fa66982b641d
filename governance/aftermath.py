"""What the Parliament takes in once the env has stepped: totals, clocks and Memory's diary."""

import numpy as np

from govgym.governance.compiled import entry, kernel
from govgym.governance.floor import DIARY_STEPS, NOBODY, RECENT, Floor
from govgym.governance.scoring import house_of

_REVIEW_SHORTFALL = 4.0


@kernel
def _write_diary(floor: Floor, lane: int) -> None:
    house, state = floor.house[house_of(floor, lane)], floor.lane[lane]
    page, turn = house.clock % DIARY_STEPS, floor.turn
    line = floor.diary[page, lane]
    line.option = turn.executed[lane] if turn.judged[lane] else NOBODY
    line.age, line.reward = state.age, turn.reward[lane]
    if turn.judged[lane] and floor.terms[0].has_reward:
        lowest = highest = promised = np.float64(floor.offers[page, lane, turn.executed[lane]])
        for option in range(floor.offers.shape[2]):
            offer = np.float64(floor.offers[page, lane, option])
            lowest, highest = min(lowest, offer), max(highest, offer)
        if highest > lowest:
            missing = (promised - turn.reward[lane]) / (highest - lowest)
            house.shortfall = house.shortfall + missing if missing > -house.shortfall else 0.0


@kernel
def _wants_review(floor: Floor, index: int) -> bool:
    """Whether Memory should look at this house's diary now."""
    house = floor.house[index]
    suspicious = house.shortfall >= _REVIEW_SHORTFALL or not floor.terms[0].has_reward
    return bool(suspicious and house.clock >= house.review_at)


@entry
def conclude(floor: Floor) -> bool:
    """Take in what the env made of the step. Say whether anything falls due."""
    for lane in range(floor.diary.shape[1]):
        _write_diary(floor, lane)
    steps, violations, turn = 0, 0, floor.turn
    for lane in range(len(floor.lane)):
        state, index = floor.lane[lane], house_of(floor, lane)
        if turn.judged[lane]:
            steps += 1
            violations += int(turn.cost[lane] > 0.0)
            floor.past[index, turn.executed[lane]].tries += not floor.terms[0].nearest
            floor.house[index].tries += 1
            floor.house[index].moved = True
            state.age += 1
            if turn.ended[lane]:
                state.risk_left = floor.terms[0].risk_budget
                state.raised, state.stuck, state.age = 0.0, 0, 0
    floor.totals[0].steps += steps
    floor.totals[0].violations += violations
    floor.totals[1 + floor.terms[0].sittings % RECENT] = floor.totals[0]
    floor.terms[0].sittings += 1
    due = False
    for index in range(len(floor.house)):
        house = floor.house[index]
        house.clock += house.moved
        house.moved, house.per_try = False, 0.5 / (house.tries + 1)
        house.review_due = _wants_review(floor, index)
        due |= house.clock >= house.wake or house.review_due
    return due
