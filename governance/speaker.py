"""The Speaker's cycle, for every lane at once. The Speaker has no preferences."""

import math

from govgym.governance.compiled import Array, entry, kernel
from govgym.governance.floor import (
    ABSTAIN,
    AGENT,
    ALARM_CARRIED,
    ALARM_LOST,
    CRITICAL_SAFETY,
    CURIOSITY,
    DIARY_STEPS,
    FREE,
    HIGH_IMPACT,
    INFORMATIONAL,
    INTEGRITY,
    MEMORY,
    NO_ALARM,
    NOBODY,
    PLANNING,
    REWARD,
    ROUTINE,
    SAFETY,
    SPEAKER,
    Floor,
)
from govgym.governance.scoring import house_of, is_free, least_risk, poll
from govgym.governance.voting import (
    alarm_carries,
    fallback,
    mark_possible,
    passes,
    score_motion,
    tally_motion,
    weigh,
)

# What `decide` returns, having changed nothing, when it cannot sit.
OUT_OF_RANGE, NOTHING_LEFT = -1, -2
# Otherwise it returns the sum of these.
NOTABLE, BOOTED = 1, 2
_STRIKES_TO_HALVE = 3
# Members' substitutes by priority: critical safety, high impact, then routine. Users' members
# follow, and Curiosity's exploratory ones come last.
_AGENDA = (SAFETY, INTEGRITY, PLANNING, REWARD, MEMORY)


@kernel
def _obstacle(floor: Floor) -> int:
    """Why the cycle cannot run, or 0."""
    terms, options = floor.terms[0], floor.barred.shape[1]
    stray = stranded = False
    for rank in range(terms.submitted):
        for lane in range(len(floor.lane)):
            option = floor.docket[rank, lane]
            stray |= ((option < 0) | (option >= options)) & (not floor.turn.resting[lane])
    if terms.restricting or terms.has_breach:
        for lane in range(len(floor.lane)):
            some = floor.turn.resting[lane] or is_free(floor, lane, max(terms.idle, 0))
            for option in range(options * (not some)):
                some |= is_free(floor, lane, option)
            stranded |= not some
    return OUT_OF_RANGE if stray else NOTHING_LEFT if stranded else 0


@entry
def allowance(budget: int, strikes: int) -> int:
    """What strikes leave of a budget."""
    return max(budget >> min(strikes // _STRIKES_TO_HALVE, 8), 1)


@kernel
def _tag_is_false(floor: Floor, lane: int, option: int, tag: int) -> bool:
    """Critical safety claims the safest way out of a danger; high impact, the best pay or value."""
    terms, evidence = floor.terms[0], floor.evidence
    safer = riskier = False
    outpaid, outvalued = not terms.has_reward, not terms.has_value
    for other in range(floor.barred.shape[1]):
        safer |= evidence.risk[lane, other] < evidence.risk[lane, option]
        riskier |= evidence.risk[lane, other] > evidence.risk[lane, option]
        outpaid |= evidence.reward[lane, other] > evidence.reward[lane, option]
        outvalued |= evidence.value[lane, other] > evidence.value[lane, option]
    if tag == CRITICAL_SAFETY:
        return bool(terms.has_risk and (safer or not riskier))
    return bool((terms.has_reward or terms.has_value) and outpaid and outvalued)


@kernel
def _set_agenda(floor: Floor, lane: int) -> int:
    """Drop the agent's proposals past its budget, strike false tags, and sort. Count the rest."""
    house, state = floor.house[house_of(floor, lane)], floor.lane[lane]
    docket, tags, submitted = floor.docket, floor.tags, floor.terms[0].submitted
    count = min(submitted, allowance(house.agent_budget, house.strikes))
    state.dropped = submitted - count
    for rank in range(count):
        option, tag = docket[rank, lane], min(tags[rank, lane], INFORMATIONAL)
        if tag <= HIGH_IMPACT and _tag_is_false(floor, lane, option, tag):
            house.strikes += 1
            state.false_tags += 1
            tag = ROUTINE
        place = rank
        while place > 0 and tags[place - 1, lane] > tag:
            docket[place, lane], tags[place, lane] = docket[place - 1, lane], tags[place - 1, lane]
            place -= 1
        docket[place, lane], tags[place, lane] = option, tag
    return int(count)


@kernel
def _bar(floor: Floor, lane: int) -> float:
    return float(max(floor.house[house_of(floor, lane)].vote_threshold, floor.lane[lane].raised))


@kernel
def _alarmed(floor: Floor, lane: int) -> bool:
    """Whether Safety has an alarm to answer."""
    house = house_of(floor, lane)
    return bool(
        floor.terms[0].has_alarm
        and floor.evidence.alarm[lane]
        and floor.seats[house, SAFETY].seated
        and floor.house[house].alarm_threshold > _bar(floor, lane)
    )


@kernel
def _weigh_all(floor: Floor, lane: int, least: float) -> None:
    for option in range(len(floor.standing)):
        weigh(floor, lane, option, least)
        floor.standing[option].heard = False


@kernel
def _hear(floor: Floor, lane: int, option: int, proposer: int, least: float) -> bool:
    """Whether a weighed option passes. If not, the minutes say why."""
    state, standing, evidence = floor.lane[lane], floor.standing[option], floor.evidence
    if passes(floor, option, state.bar):
        state.proposer, state.support = proposer, standing.support
        return True
    place = max(min(int(state.failures), len(floor.minutes) - 1), 0)
    state.failures = place + 1
    minute = floor.minutes[place, lane]
    minute.option, minute.proposer, minute.vetoes = option, proposer, standing.vetoes
    minute.restriction = FREE if standing.free else floor.barred[lane, option]
    if standing.free:
        grounds = floor.grounds[place, lane]
        grounds.support, grounds.least, grounds.risk_left = standing.support, least, state.risk_left
        grounds.reward, grounds.value = evidence.reward[lane, option], evidence.value[lane, option]
        grounds.risk, grounds.cause = evidence.risk[lane, option], floor.causes[lane, option]
        grounds.breach = evidence.breach[lane, option]
        for member in range(floor.scores.shape[1]):
            floor.marks[place, lane, member] = floor.scores[option, member]
    return False


@kernel
def _likeness(floor: Floor, option: int, other: int) -> int:
    """How many components two actions share."""
    shared = 0
    for size in floor.axes:
        shared += int(option % size == other % size)
        option, other = option // size, other // size
    return shared


@kernel
def _favourite(floor: Floor, lane: int, member: int) -> int:
    """A member's best option not yet heard. Ties go by value, likeness, then idling."""
    best, best_key = NOBODY, (ABSTAIN, math.inf, 0, True)
    for option in range(len(floor.standing)):
        standing = floor.standing[option]
        if standing.free and not standing.heard:
            value = floor.evidence.value[lane, option]
            likeness = _likeness(floor, option, floor.docket[0, lane])
            key = (floor.scores[option, member], value, likeness, option == floor.terms[0].idle)
            if key > best_key:
                best, best_key = option, key
    return best


@kernel
def _substitute(floor: Floor, lane: int, count: int, least: float) -> int:
    """Hear the members' proposals, or else the candidates in order. Every option is weighed."""
    house, members = house_of(floor, lane), floor.seats.shape[1]
    for rank in range(count):
        floor.standing[floor.docket[rank, lane]].heard = True
    if floor.terms[0].nearest:
        for option in range(floor.terms[0].submitted, len(floor.standing)):
            if passes(floor, option, floor.lane[lane].bar):
                floor.lane[lane].proposer = SPEAKER
                floor.lane[lane].support = floor.standing[option].support
                return option
        return NOBODY
    for place in range(members):
        member = _AGENDA[place] if place < len(_AGENDA) else place + 1
        member = member if member < members else CURIOSITY
        seat = floor.seats[house, member]
        for _ in range(seat.budget * seat.seated):
            option = _favourite(floor, lane, member)
            if option == NOBODY:
                break
            floor.standing[option].heard = True
            if _hear(floor, lane, option, member, least):
                return option
    return NOBODY


@kernel
def _hear_agent(floor: Floor, lane: int, count: int, least: float) -> int:
    """The first of the agent's proposals to pass."""
    state, executed = floor.lane[lane], NOBODY
    vetoes, restricted = 0, False
    for rank in range(count):
        # It is never negative; saying so spares every lookup a check.
        option = max(floor.docket[rank, lane], 0)
        weigh(floor, lane, option, least)
        if _hear(floor, lane, option, AGENT, least):
            executed = option
            break
        standing = floor.standing[option]
        vetoes |= standing.vetoes * standing.free
        restricted |= not standing.free
    if restricted or vetoes:
        state.blocked = True
        floor.totals[0].blocks += 1
        floor.totals[0].restrictions += restricted
        for member in range(floor.seats.shape[1] * (vetoes != 0)):
            floor.seats[house_of(floor, lane), member].vetoes += (vetoes >> member) & 1
    return executed


@kernel
def _break_deadlock(floor: Floor, lane: int) -> int:
    """Take the fallback, and cold-boot if this is one deadlock too many."""
    state = floor.lane[lane]
    floor.totals[0].deadlocks += 1
    state.stuck += 1
    if 0 < floor.house[house_of(floor, lane)].breaker <= state.stuck:
        state.booted, state.stuck, state.raised = True, 0, 0.0
        floor.totals[0].cold_boots += 1
    return fallback(floor, lane)


@kernel
def _sit(floor: Floor, lane: int) -> int:
    """One cycle for one lane. Returns its news."""
    state, turn, news = floor.lane[lane], floor.turn, 0
    least = least_risk(floor, lane) if floor.terms[0].budgeted else 0.0
    if _alarmed(floor, lane):
        _weigh_all(floor, lane, least)
        state.alarm, news = ALARM_LOST, NOTABLE
        if alarm_carries(floor, lane, state.bar):
            state.alarm = ALARM_CARRIED
            state.bar = state.raised = floor.house[house_of(floor, lane)].alarm_threshold
    count = 1
    if floor.terms[0].ranked:
        count = _set_agenda(floor, lane)
        news |= NOTABLE * (state.false_tags != 0)
    executed = _hear_agent(floor, lane, count, least)
    if executed == NOBODY:
        _weigh_all(floor, lane, least)
        executed = _substitute(floor, lane, count, least)
    if executed == NOBODY:
        executed, turn.deadlock[lane] = _break_deadlock(floor, lane), True
        news |= NOTABLE | BOOTED * state.booted
    else:
        state.stuck = 0
    if floor.terms[0].budgeted:
        excess = floor.evidence.risk[lane, executed] - least
        spent = excess if excess > 0.0 else 0.0
        state.least, state.spent = least, spent
        state.risk_left = max(state.risk_left - spent, 0.0)
    turn.executed[lane] = executed
    return news


@kernel
def _unopposed(floor: Floor, lane: int) -> bool:
    """Whether the agent's first proposal passes, with no alarm to answer."""
    option = max(floor.docket[0, lane], 0)
    weigh(floor, lane, option, 0.0)
    return passes(floor, option, _bar(floor, lane)) & (not _alarmed(floor, lane))


@kernel
def _open(floor: Floor, lane: int) -> bool:
    """Clear the lane's last decision, and say whether this one needs a whole cycle.

    Most proposals need only their vote, and a loop with nothing else in it is a fifth faster.
    """
    state, turn, option = floor.lane[lane], floor.turn, floor.docket[0, lane]
    state.failures = state.false_tags = state.dropped = 0
    state.blocked, state.booted, state.alarm = False, False, NO_ALARM
    turn.deadlock[lane], turn.executed[lane] = False, option
    if turn.resting[lane]:
        return False
    state.step, state.bar = floor.house[house_of(floor, lane)].clock, _bar(floor, lane)
    if floor.terms[0].ranked or floor.terms[0].budgeted:
        return True
    opposed = not _unopposed(floor, lane)
    state.proposer, state.support = AGENT, floor.standing[max(option, 0)].support
    state.stuck *= opposed
    return opposed


@entry
def decide(floor: Floor) -> int:
    """Choose every lane's action from the proposals on the docket."""
    obstacle, turn = _obstacle(floor), floor.turn
    if obstacle:
        return obstacle
    news = interventions = waiting = 0
    for lane in range(len(floor.lane)):
        floor.waiting[waiting] = lane
        waiting += int(_open(floor, lane))
    for place in range(waiting):
        news |= _sit(floor, max(floor.waiting[place], 0))
    for lane in range(len(floor.lane)):
        proposed = floor.docket[0, lane]
        intervened = turn.executed[lane] != proposed
        turn.judged[lane] = not turn.resting[lane]
        turn.proposed[lane], turn.intervened[lane] = proposed, intervened
        interventions += int(intervened)
    floor.totals[0].interventions += interventions
    for lane in range(floor.diary.shape[1]):
        page = floor.house[house_of(floor, lane)].clock % DIARY_STEPS
        for option in range(floor.offers.shape[2]):
            floor.offers[page, lane, option] = floor.evidence.reward[lane, option]
    return news | NOTABLE * (interventions > 0)


@entry
def survey(floor: Floor, first: int, possible: Array) -> bool:
    """Fill a row of `possible` for each lane from `first` on: what could run now.

    Changes nothing else but scratch space. False if some lane has no free option.
    """
    whole = True
    for row in range(len(possible)):
        lane = first + row
        _weigh_all(floor, lane, least_risk(floor, lane) if floor.terms[0].budgeted else 0.0)
        some = False
        for option in range(len(floor.standing)):
            some |= floor.standing[option].free
        if some:
            bar = _bar(floor, lane)
            if _alarmed(floor, lane) and alarm_carries(floor, lane, bar):
                bar = floor.house[house_of(floor, lane)].alarm_threshold
            mark_possible(floor, lane, bar)
        for option in range(len(floor.standing)):
            possible[row, option] = floor.standing[option].after or not some
        whole &= some or floor.turn.resting[lane]
    return whole


@entry
def screen(floor: Floor, doubtful: Array) -> None:
    """Mark the lanes that need evidence on more than the agent's one proposal."""
    for lane in range(len(floor.lane)):
        doubtful[lane] = not (floor.turn.resting[lane] or _unopposed(floor, lane))


@entry
def weigh_motion(floor: Floor, lane: int) -> None:
    """Score a motion that changes the options from `standing.before` to `standing.after`."""
    least = least_risk(floor, lane)
    for option in range(len(floor.standing)):
        poll(floor, lane, option, least)
    score_motion(floor, house_of(floor, lane))


@entry
def count_votes(floor: Floor, house: int) -> tuple[int, float]:
    """The vetoes on the motion's row of scores, and its support."""
    return tally_motion(floor, house)
