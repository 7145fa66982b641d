"""How the proposals of one lane are heard: the agent's first, then substitutes."""

import math

from govgym.envs.compiled import Array, kernel, shared
from govgym.governance.kernels.parts import Papers, Scoring
from govgym.governance.kernels.state import (
    ABSTAIN,
    AGENT,
    CRITICAL_SAFETY,
    CURIOSITY,
    FREE,
    HIGH_IMPACT,
    INFORMATIONAL,
    INTEGRITY,
    MEMORY,
    NOBODY,
    PLANNING,
    REWARD,
    ROUTINE,
    SAFETY,
    SPEAKER,
    house_of,
)
from govgym.governance.kernels.voting import passes, weigh

_STRIKES_TO_HALVE = 3
# Members' substitutes by priority: critical safety, high impact, then routine. Users' members
# follow, and Curiosity's exploratory ones come last.
_AGENDA = (SAFETY, INTEGRITY, PLANNING, REWARD, MEMORY)


@shared
def allowance(budget: int, strikes: int) -> int:
    """What strikes leave of a budget."""
    return max(budget >> min(strikes // _STRIKES_TO_HALVE, 8), 1)


@kernel
def _tag_is_false(state: Scoring, lane: int, option: int, tag: int) -> bool:
    """Critical safety claims the safest way out of a danger; high impact, the best pay or value."""
    terms, evidence = state.terms[0], state.evidence
    safer = riskier = False
    outpaid, outvalued = not terms.has_reward, not terms.has_value
    for other in range(state.barred.shape[1]):
        safer |= evidence.risk[lane, other] < evidence.risk[lane, option]
        riskier |= evidence.risk[lane, other] > evidence.risk[lane, option]
        outpaid |= evidence.reward[lane, other] > evidence.reward[lane, option]
        outvalued |= evidence.value[lane, other] > evidence.value[lane, option]
    if tag == CRITICAL_SAFETY:
        return bool(terms.has_risk and (safer or not riskier))
    return bool((terms.has_reward or terms.has_value) and outpaid and outvalued)


@kernel
def set_agenda(state: Scoring, proposals: Array, tags: Array, lane: int, submitted: int) -> int:
    """Drop the agent's proposals past its budget, strike false tags, and sort. Count the rest."""
    house, own = state.house[house_of(state, lane)], state.lane[lane]
    count = min(submitted, allowance(house.agent_budget, house.strikes))
    own.dropped = submitted - count
    for rank in range(count):
        option, tag = proposals[rank, lane], min(tags[rank, lane], INFORMATIONAL)
        if tag <= HIGH_IMPACT and _tag_is_false(state, lane, option, tag):
            house.strikes += 1
            own.false_tags += 1
            tag = ROUTINE
        place = rank
        while place > 0 and tags[place - 1, lane] > tag:
            proposals[place, lane], tags[place, lane] = (
                proposals[place - 1, lane],
                tags[place - 1, lane],
            )
            place -= 1
        proposals[place, lane], tags[place, lane] = option, tag
    return int(count)


@kernel
def hear_agent(state: Scoring, papers: Papers, lane: int, count: int, least: float) -> int:
    """The first of the agent's proposals to pass."""
    own, executed = state.lane[lane], NOBODY
    vetoes, restricted = 0, False
    for rank in range(count):
        # It is never negative; saying so spares every lookup a check.
        option = max(papers.proposals[rank, lane], 0)
        weigh(state, lane, option, least)
        if _hear(state, papers, lane, option, AGENT, least):
            executed = option
            break
        standing = state.standing[option]
        if standing.free:
            vetoes |= standing.vetoes
        else:
            restricted = True
    if restricted or vetoes:
        own.blocked = True
        papers.totals[0].blocks += 1
        papers.totals[0].restrictions += restricted
        for member in range(state.seats.shape[1]):
            state.seats[house_of(state, lane), member].vetoes += (vetoes >> member) & 1
    return executed


@kernel
def substitute(
    state: Scoring, papers: Papers, lane: int, submitted: int, count: int, least: float
) -> int:
    """Hear the members' proposals, or else the candidates in order. Every option is weighed."""
    house, members = house_of(state, lane), state.seats.shape[1]
    for rank in range(count):
        state.standing[papers.proposals[rank, lane]].heard = True
    if state.terms[0].candidates:
        for option in range(submitted, len(state.standing)):
            if passes(state, option, state.lane[lane].bar):
                state.lane[lane].proposer = SPEAKER
                state.lane[lane].support = state.standing[option].support
                return option
        return NOBODY
    for place in range(members):
        member = _AGENDA[place] if place < len(_AGENDA) else place + 1
        member = member if member < members else CURIOSITY
        seat = state.seats[house, member]
        if not seat.seated:
            continue
        for _ in range(seat.budget):
            option = _favourite(state, papers, lane, member)
            if option == NOBODY:
                break
            state.standing[option].heard = True
            if _hear(state, papers, lane, option, member, least):
                return option
    return NOBODY


@kernel
def _hear(
    state: Scoring, papers: Papers, lane: int, option: int, proposer: int, least: float
) -> bool:
    """Whether a weighed option passes. If not, the minutes say why."""
    own, standing, evidence = state.lane[lane], state.standing[option], state.evidence
    if passes(state, option, own.bar):
        own.proposer, own.support = proposer, standing.support
        return True
    place = max(min(int(own.failures), len(papers.minutes) - 1), 0)
    own.failures = place + 1
    minute = papers.minutes[place, lane]
    minute.option, minute.proposer, minute.vetoes = option, proposer, standing.vetoes
    minute.restriction = FREE if standing.free else state.barred[lane, option]
    if standing.free:
        grounds = papers.grounds[place, lane]
        grounds.support, grounds.least, grounds.risk_left = standing.support, least, own.risk_left
        grounds.reward, grounds.value = evidence.reward[lane, option], evidence.value[lane, option]
        grounds.risk, grounds.dearer = evidence.risk[lane, option], state.dearer[lane, option]
        grounds.breach = evidence.breach[lane, option]
        for member in range(state.scores.shape[1]):
            papers.marks[place, lane, member] = state.scores[option, member]
    return False


@kernel
def _favourite(state: Scoring, papers: Papers, lane: int, member: int) -> int:
    """A member's best option not yet heard. Ties go by value, likeness, then idling."""
    best, best_key = NOBODY, (ABSTAIN, math.inf, 0, True)
    for option in range(len(state.standing)):
        standing = state.standing[option]
        if standing.free and not standing.heard:
            value = state.evidence.value[lane, option]
            likeness = _likeness(papers.axes, option, papers.proposals[0, lane])
            key = (state.scores[option, member], value, likeness, option == state.terms[0].idle)
            if key > best_key:
                best, best_key = option, key
    return best


@kernel
def _likeness(axes: Array, option: int, other: int) -> int:
    """How many components two actions share."""
    shared = 0
    for size in axes:
        shared += int(option % size == other % size)
        option, other = option // size, other // size
    return shared
