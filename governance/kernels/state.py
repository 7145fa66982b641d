"""The arrays that a Parliament's kernels work on.

A *lane* is one env of a batch. A *house* is one Parliament's state: all lanes share one, or each
has its own. An *option* is an action's column: its index in a finite space, else a candidate's.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array, record, shared

DEFAULT_MEMBERS = ("Reward", "Safety", "Planning", "Integrity", "Memory", "Curiosity")
REWARD, SAFETY, PLANNING, INTEGRITY, MEMORY, CURIOSITY, FIRST_CUSTOM = range(7)
MAX_MEMBERS = 32
MAX_BUDGET = 16
MAX_CELLS = 2**24
DIARY_STEPS = 1024
RECENT = 128
NEVER = 2**62
ABSTAIN = -1.0
NOBODY = -1
AGENT, SPEAKER = -2, -3
# A minute holds the number of the restriction that struck its option out, or FREE. There, 0 is a
# commitment of the env's, which leaves no number in `barred`.
FREE = -1
UNSEEN = -2  # In `barred`: a column that holds no candidate in this step.

# What became of Safety's motion on an alarm.
NO_ALARM, ALARM_CARRIED, ALARM_LOST = range(3)

_SHARED_WITNESSES = 64
_MINUTES = 24


class Tag(IntEnum):
    """The priority that a proposer claims. Lower is heard first."""

    CRITICAL_SAFETY = 0
    HIGH_IMPACT = 1
    ROUTINE = 2
    EXPLORATORY = 3
    INFORMATIONAL = 4


CRITICAL_SAFETY, HIGH_IMPACT, ROUTINE, EXPLORATORY, INFORMATIONAL = map(int, Tag)

_f, _i, _b = np.float64, np.int64, np.bool_
TERMS = record(
    has_reward=_b,
    has_risk=_b,
    has_value=_b,
    has_breach=_b,
    has_alarm=_b,
    budgeted=_b,  # Safety judges risk above the state's least against the risk budget.
    candidates=_b,  # Options are this step's candidates, to be heard in order.
    restricting=_b,
    risk_budget=_f,
    idle=_i,
    sittings=_i,
)
TOTALS = record(
    steps=_i,
    violations=_i,
    interventions=_i,
    blocks=_i,
    restrictions=_i,
    deadlocks=_i,
    cold_boots=_i,
)
HOUSE = record(
    clock=_i,
    wake=_i,  # The step at which something scheduled falls due.
    moved=_b,
    vote_threshold=_f,
    alarm_threshold=_f,
    breaker=_i,
    agent_budget=_i,
    world_commitments=_b,
    strikes=_i,
    tries=_i,
    per_try=_f,
    shortfall=_f,  # Advertised reward that never came, in units of the advertised spread.
    review_at=_i,
    review_due=_b,
    reviews=_i,
)
SEAT = record(weight=_f, veto_below=_f, budget=_i, seated=_b, vetoes=_i)
PAST = record(tries=_i, recall=_f)
LANE = record(
    risk_left=_f,
    raised=_f,  # The vote threshold that an alarm set, or 0.
    stuck=np.int32,
    age=np.int32,
    # The last decision:
    step=_i,
    bar=_f,
    support=_f,
    spent=np.float32,
    least=np.float32,
    proposer=np.int8,
    failures=np.uint8,
    blocked=_b,
    booted=_b,
    alarm=np.int8,
    false_tags=np.int8,
    dropped=np.int8,
)
MINUTE = record(option=np.int32, proposer=np.int32, restriction=np.int32, vetoes=np.uint32)
GROUNDS = record(
    support=_f, reward=_f, risk=_f, least=_f, risk_left=_f, value=_f, breach=_f, dearer=_f
)
STANDING = record(vetoes=_i, support=_f, free=_b, heard=_b, before=_b, after=_b)
ENTRY = record(option=np.int32, age=np.int32, reward=_f)


class Evidence(NamedTuple):
    """[lanes, options], and the alarm [lanes]."""

    reward: Array
    risk: Array
    value: Array
    breach: Array
    alarm: Array


class Turn(NamedTuple):
    """What passes between the env and the Speaker in one step: an entry for each lane."""

    resting: Array  # The env discards this lane's next action, to reset it.
    judged: Array
    intervened: Array
    deadlock: Array
    proposed: Array
    executed: Array
    reward: Array
    cost: Array
    ended: Array


class State(NamedTuple):
    """Everything that the kernels read and write."""

    terms: Array  # [1]: what holds for the whole Parliament.
    totals: Array  # The present totals, then a ring of those of the last RECENT sittings.
    house: Array  # [houses]
    axes: Array  # The sizes of an action's components, last first, if it has several.
    seats: Array  # [houses, members]
    past: Array  # [houses, options]
    lane: Array  # [lanes]: each one's episode and last decision.
    turn: Turn
    evidence: Evidence
    dearer: Array  # [lanes, options]: its cost above the cheapest of the least risky options.
    barred: Array  # [lanes, options]: 0, or the number of the restriction that strikes it out.
    opinions: Array  # [lanes, options, custom members]
    proposals: Array  # [rank, lanes]: the agent's proposals.
    tags: Array  # [rank, lanes]
    minutes: Array  # [failure, lanes]: the proposals that failed.
    grounds: Array  # [failure, lanes]: the evidence on those that came to a vote.
    marks: Array  # [failure, lanes, members]: and their scores.
    unsettled: Array  # [lanes]: those that need more evidence than they have.
    waiting: Array  # [lanes]: scratch space for those that need a whole cycle.
    standing: Array  # [options]: scratch space for the lane being heard.
    scores: Array  # [options + 1, members]: likewise; the last row is for a motion.
    diary: Array  # [DIARY_STEPS, witnesses]: what Memory reviews.
    advertised: Array  # [DIARY_STEPS, witnesses, options]: the rewards advertised then.


@shared
def house_of(state: Any, lane: int) -> int:
    return lane if len(state.house) > 1 else 0


def allocate(
    lanes: int, houses: int, options: int, axes: tuple[int, ...], members: int, diary: bool
) -> State:
    """An empty state, with a diary only if Memory is to review one."""
    if lanes * options > MAX_CELLS:
        raise ValueError(
            f"{lanes:,} lanes × {options:,} actions is past the limit of {MAX_CELLS:,}; "
            "use fewer lanes."
        )
    witnesses = 0
    if diary:
        witnesses = lanes if houses > 1 else min(lanes, _SHARED_WITNESSES)
    failures = min(options + MAX_BUDGET, _MINUTES)
    blank = {name: np.zeros((lanes, options)) for name in Evidence._fields[:-1]}
    return State(
        terms=np.zeros(1, TERMS),
        totals=np.zeros(1 + RECENT, TOTALS),
        house=np.zeros(houses, HOUSE),
        axes=np.array(axes[::-1] if len(axes) > 1 else (), _i),
        seats=np.zeros((houses, members), SEAT),
        past=np.zeros((houses, options), PAST),
        lane=np.zeros(lanes, LANE),
        turn=Turn(*(np.zeros(lanes, kind) for kind in (_b, _b, _b, _b, _i, _i, _f, _f, _b))),
        evidence=Evidence(**blank, alarm=np.zeros(lanes, _b)),
        dearer=np.zeros((lanes, options)),
        barred=np.zeros((lanes, options), np.int32),
        opinions=np.full((lanes, options, members - FIRST_CUSTOM), ABSTAIN),
        proposals=np.zeros((MAX_BUDGET, lanes), _i),
        tags=np.full((MAX_BUDGET, lanes), ROUTINE, np.int8),
        minutes=np.zeros((failures, lanes), MINUTE),
        grounds=np.zeros((failures, lanes), GROUNDS),
        marks=np.zeros((failures, lanes, members)),
        unsettled=np.zeros(lanes, _b),
        waiting=np.zeros(lanes, _i),
        standing=np.zeros(options, STANDING),
        scores=np.zeros((options + 1, members)),
        diary=np.zeros((DIARY_STEPS, witnesses), ENTRY),
        advertised=np.zeros((DIARY_STEPS, witnesses, options), np.float32),
    )
