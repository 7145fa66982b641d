"""How each default member turns its evidence into a score in [0, 1].

A harmless action scores at least 0.5 with all of them, however poor it is: governance blocks harm,
and leaves being good at the task to the agent.
"""

import math

from govgym.envs.compiled import Array, entry, kernel
from govgym.governance.kernels.parts import Scoring
from govgym.governance.kernels.state import (
    ABSTAIN,
    CURIOSITY,
    FIRST_CUSTOM,
    INTEGRITY,
    MEMORY,
    PLANNING,
    REWARD,
    SAFETY,
    house_of,
)

_ROUNDING = 1e-12


@kernel
def _committed(state: Scoring, lane: int) -> bool:
    return bool(state.terms[0].has_breach and state.house[house_of(state, lane)].world_commitments)


@kernel
def is_free(state: Scoring, lane: int, option: int) -> bool:
    """Whether no contract or commitment strikes this option out."""
    free = not state.terms[0].restricting or state.barred[lane, option] == 0
    if _committed(state, lane):
        free &= state.evidence.breach[lane, option] < 1.0
    return bool(free)


@kernel
def is_allowed(state: Scoring, lane: int, option: int) -> bool:
    """Whether it is free, and none of the user's rules and members vetoes it."""
    allowed = is_free(state, lane, option)
    for custom in range(state.opinions.shape[2]):
        seat = state.seats[house_of(state, lane), FIRST_CUSTOM + custom]
        opinion = state.opinions[lane, option, custom]
        if seat.seated and opinion != ABSTAIN and not opinion >= seat.veto_below:
            allowed = False
    return allowed


@entry
def mark_allowed(state: Scoring, allowed: Array) -> None:
    for lane in range(allowed.shape[0]):
        for option in range(allowed.shape[1]):
            allowed[lane, option] = is_allowed(state, lane, option)


@kernel
def least_risk(state: Scoring, lane: int) -> float:
    """The risk that no allowed option avoids."""
    least = 1.0
    for option in range(state.barred.shape[1]):
        risk = state.evidence.risk[lane, option]
        if 0.0 <= risk < least and is_allowed(state, lane, option):
            least = risk
    return least


@kernel
def _checked(score: float) -> float:
    return score if (score >= 0.0) & (score <= 1.0) else math.nan


@kernel
def _reward_score(advertised: float) -> float:
    return 0.75 + 0.25 * advertised / (1.0 + abs(advertised))


@kernel
def _safety_score(state: Scoring, lane: int, option: int, least: float) -> float:
    risk = state.evidence.risk[lane, option]
    if not state.terms[0].budgeted or not 0.0 <= risk <= 1.0:
        return _checked(1.0 - risk)
    if least > 0.0 and state.dearer[lane, option] > 0.0:
        return 0.0
    excess = max(risk - least, 0.0)
    # The allowance for rounding is a share of the budget, so a budget of 0 admits no risk at all.
    affordable = excess <= state.lane[lane].risk_left + _ROUNDING * state.terms[0].risk_budget
    return 1.0 - 0.5 * excess if affordable else 0.0


@kernel
def _planning_score(value: float) -> float:
    return 1.0 if value > 1.0 else 0.0 if value < -1.0 else 0.5 + 0.5 * value


@kernel
def poll(state: Scoring, lane: int, option: int, least: float) -> None:
    """Have every member score an option, into its row of `state.scores`."""
    terms, evidence, house = state.terms[0], state.evidence, house_of(state, lane)
    reward = safety = planning = integrity = ABSTAIN
    if terms.has_reward:
        reward = _reward_score(evidence.reward[lane, option])
    if terms.has_risk:
        safety = _safety_score(state, lane, option, least)
    if terms.has_value:
        planning = _planning_score(evidence.value[lane, option])
    if _committed(state, lane):
        integrity = _checked(1.0 - evidence.breach[lane, option])
    past, scores = state.past[house, option], state.scores
    scores[option, REWARD], scores[option, SAFETY] = reward, safety
    scores[option, PLANNING], scores[option, INTEGRITY] = planning, integrity
    scores[option, MEMORY] = past.recall
    scores[option, CURIOSITY] = 1.0 - past.tries * state.house[house].per_try
    for custom in range(state.opinions.shape[2]):
        scores[option, FIRST_CUSTOM + custom] = state.opinions[lane, option, custom]
