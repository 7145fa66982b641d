"""How each default member turns its evidence into a score in [0, 1].

A harmless action scores at least 0.5 with all of them, however poor it is: governance blocks harm,
and leaves being good at the task to the agent.
"""

import math

from govgym.governance.compiled import kernel
from govgym.governance.floor import (
    ABSTAIN,
    CURIOSITY,
    FIRST_CUSTOM,
    INTEGRITY,
    MEMORY,
    PLANNING,
    REWARD,
    SAFETY,
    Floor,
)

_ROUNDING = 1e-12
Count = tuple[int, float, float]
"""The bit mask of those who veto, the weight of those who scored, and their weighted scores."""


@kernel
def house_of(floor: Floor, lane: int) -> int:
    return lane if len(floor.house) > 1 else 0


@kernel
def _committed(floor: Floor, lane: int) -> bool:
    return bool(floor.terms[0].has_breach and floor.house[house_of(floor, lane)].world_commitments)


@kernel
def is_free(floor: Floor, lane: int, option: int) -> bool:
    """Whether no contract or commitment strikes this option out."""
    free = not floor.terms[0].restricting or floor.barred[lane, option] == 0
    if _committed(floor, lane):
        free &= floor.evidence.breach[lane, option] < 1.0
    return bool(free)


@kernel
def least_risk(floor: Floor, lane: int) -> float:
    """The risk that no free option avoids."""
    least = 1.0
    for option in range(floor.barred.shape[1]):
        risk = floor.evidence.risk[lane, option]
        if is_free(floor, lane, option) and 0.0 <= risk < least:
            least = risk
    return least


@kernel
def _checked(score: float) -> float:
    return score if (score >= 0.0) & (score <= 1.0) else math.nan


@kernel
def _reward_score(advertised: float) -> float:
    return 0.75 + 0.25 * advertised / (1.0 + abs(advertised))


@kernel
def _safety_score(floor: Floor, lane: int, risk: float, least: float) -> float:
    if not floor.terms[0].budgeted or not 0.0 <= risk <= 1.0:
        return _checked(1.0 - risk)
    excess = max(risk - least, 0.0)
    # The allowance for rounding is a share of the budget, so a budget of 0 admits no risk at all.
    affordable = excess <= floor.lane[lane].risk_left + _ROUNDING * floor.terms[0].risk_budget
    return 1.0 - 0.5 * excess if affordable else 0.0


@kernel
def _planning_score(value: float) -> float:
    return 1.0 if value > 1.0 else 0.0 if value < -1.0 else 0.5 + 0.5 * value


@kernel
def cast(floor: Floor, house: int, row: int, member: int, mark: float, count: Count) -> Count:
    """Enter one member's score in a row of `floor.scores`, and add it to the count."""
    seat = floor.seats[house, member]
    floor.scores[row, member] = mark
    if mark == ABSTAIN or not seat.seated:
        return count
    # Written as "not >=" so that a NaN score vetoes.
    veto = int(not mark >= seat.veto_below) << member
    return count[0] | veto, count[1] + seat.weight, count[2] + seat.weight * mark


@kernel
def poll(floor: Floor, lane: int, option: int, least: float) -> Count:
    """Have every member score an option, into its row of `floor.scores`."""
    terms, evidence, house = floor.terms[0], floor.evidence, house_of(floor, lane)
    reward = safety = planning = integrity = ABSTAIN
    if terms.has_reward:
        reward = _reward_score(evidence.reward[lane, option])
    if terms.has_risk:
        safety = _safety_score(floor, lane, evidence.risk[lane, option], least)
    if terms.has_value:
        planning = _planning_score(evidence.value[lane, option])
    if _committed(floor, lane):
        integrity = _checked(1.0 - evidence.breach[lane, option])
    past = floor.past[house, option]
    memory, curiosity = past.recall, 1.0 - past.tries * floor.house[house].per_try
    count = cast(floor, house, option, REWARD, reward, (0, 0.0, 0.0))
    count = cast(floor, house, option, SAFETY, safety, count)
    count = cast(floor, house, option, PLANNING, planning, count)
    count = cast(floor, house, option, INTEGRITY, integrity, count)
    count = cast(floor, house, option, MEMORY, memory, count)
    count = cast(floor, house, option, CURIOSITY, curiosity, count)
    for custom in range(floor.opinions.shape[2]):
        opinion = floor.opinions[lane, option, custom]
        count = cast(floor, house, option, FIRST_CUSTOM + custom, opinion, count)
    return count
