"""What the Parliament takes in once the env has stepped: totals, clocks and Memory's diary."""

import numpy as np

from govgym.envs.compiled import entry, kernel
from govgym.governance.kernels.parts import Ledger
from govgym.governance.kernels.state import DIARY_STEPS, NOBODY, RECENT, house_of

# What `conclude` returns. For a bad cost it has changed nothing.
QUIET, DUE, BAD_COST = range(3)
_REVIEW_SHORTFALL = 4.0


@kernel
def _write_diary(ledger: Ledger, lane: int) -> None:
    house, own = ledger.house[house_of(ledger, lane)], ledger.lane[lane]
    page = house.clock % DIARY_STEPS
    line = ledger.diary[page, lane]
    line.option = ledger.executed[lane] if ledger.judged[lane] else NOBODY
    line.age, line.reward = own.age, ledger.reward[lane]
    if ledger.judged[lane] and ledger.terms[0].has_reward:
        lowest = highest = promised = np.float64(
            ledger.advertised[page, lane, ledger.executed[lane]]
        )
        for option in range(ledger.advertised.shape[2]):
            offer = np.float64(ledger.advertised[page, lane, option])
            lowest, highest = min(lowest, offer), max(highest, offer)
        if highest > lowest:
            missing = (promised - ledger.reward[lane]) / (highest - lowest)
            house.shortfall = house.shortfall + missing if missing > -house.shortfall else 0.0


@kernel
def _wants_review(ledger: Ledger, index: int) -> bool:
    """Whether Memory should look at this house's diary now."""
    house = ledger.house[index]
    suspicious = house.shortfall >= _REVIEW_SHORTFALL or not ledger.terms[0].has_reward
    return bool(suspicious and house.clock >= house.review_at)


@entry
def conclude(ledger: Ledger) -> int:
    """Take in what the env made of the step. Say whether anything falls due."""
    return _conclude(ledger)


@entry
def conclude_one(ledger: Ledger, reward: float, cost: float, ended: bool) -> int:
    """The same for a single env, whose figures are quicker to pass than to write down."""
    ledger.reward[0], ledger.cost[0], ledger.ended[0] = reward, cost, ended
    return _conclude(ledger)


@kernel
def _conclude(ledger: Ledger) -> int:
    bad = False
    for lane in range(len(ledger.lane)):
        bad |= ledger.judged[lane] & (not ledger.cost[lane] >= 0.0)
    if bad:
        return BAD_COST
    for lane in range(ledger.diary.shape[1]):
        _write_diary(ledger, lane)
    steps = violations = 0
    for lane in range(len(ledger.lane)):
        own, index = ledger.lane[lane], house_of(ledger, lane)
        if ledger.judged[lane]:
            steps += 1
            violations += int(ledger.cost[lane] > 0.0)
            if not ledger.terms[0].candidates:
                ledger.past[index, ledger.executed[lane]].tries += 1
            ledger.house[index].tries += 1
            ledger.house[index].moved = True
            own.age += 1
            if ledger.ended[lane]:
                own.risk_left = ledger.terms[0].risk_budget
                own.raised, own.stuck, own.age = 0.0, 0, 0
    ledger.totals[0].steps += steps
    ledger.totals[0].violations += violations
    ledger.totals[1 + ledger.terms[0].sittings % RECENT] = ledger.totals[0]
    ledger.terms[0].sittings += 1
    due = False
    for index in range(len(ledger.house)):
        house = ledger.house[index]
        house.clock += house.moved
        house.moved, house.per_try = False, 0.5 / (house.tries + 1)
        house.review_due = _wants_review(ledger, index)
        due |= house.clock >= house.wake or house.review_due
    return DUE if due else QUIET
