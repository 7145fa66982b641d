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


@kernel
def house_of(floor: Floor, lane: int) -> int:
    return min(lane, len(floor.house) - 1)


@kernel
def _committed(floor: Floor, lane: int) -> bool:
    return bool(floor.terms[0].has_breach & floor.house[house_of(floor, lane)].world_commitments)


@kernel
def is_free(floor: Floor, lane: int, option: int) -> bool:
    """Whether no contract or commitment strikes this option out."""
    free = floor.barred[lane, option] == 0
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
def score(floor: Floor, lane: int, option: int, least: float) -> None:
    """Fill the option's row of `floor.scores`."""
    terms, evidence, scores = floor.terms[0], floor.evidence, floor.scores
    house = house_of(floor, lane)
    for member in range(MEMORY):
        scores[option, member] = ABSTAIN
    if terms.has_reward:
        scores[option, REWARD] = _reward_score(evidence.reward[lane, option])
    if terms.has_risk:
        scores[option, SAFETY] = _safety_score(floor, lane, evidence.risk[lane, option], least)
    if terms.has_value:
        scores[option, PLANNING] = _planning_score(evidence.value[lane, option])
    if _committed(floor, lane):
        scores[option, INTEGRITY] = _checked(1.0 - evidence.breach[lane, option])
    past = floor.past[house, option]
    scores[option, MEMORY] = past.recall
    scores[option, CURIOSITY] = 1.0 - past.tries * floor.house[house].per_try
    for custom in range(floor.opinions.shape[2]):
        scores[option, FIRST_CUSTOM + custom] = floor.opinions[lane, option, custom]
