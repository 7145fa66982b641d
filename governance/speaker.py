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
    FALLBACK,
    HIGH_IMPACT,
    INFORMATIONAL,
    INTEGRITY,
    MEMORY,
    NO_ALARM,
    NOBODY,
    OUTVOTED,
    PASSED,
    PLANNING,
    RECENT,
    RESTRICTED,
    REWARD,
    ROUTINE,
    SAFETY,
    SPEAKER,
    VETOED,
    Floor,
)
from govgym.governance.scoring import house_of, is_free, least_risk, score
from govgym.governance.voting import (
    alarm_carries,
    fallback,
    mark_possible,
    passes,
    score_motion,
    tally,
    weigh,
)

# What `decide` returns, having changed nothing, when it cannot sit.
OUT_OF_RANGE, NOTHING_LEFT = -1, -2
# Otherwise it returns the sum of these.
NOTABLE, BOOTED = 1, 2
REVIEW_SHORTFALL = 4.0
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
            stray |= ((option < 0) | (option >= options)) & (not floor.lane[lane].resting)
    if terms.restricting or terms.has_breach:
        for lane in range(len(floor.lane)):
            some = floor.lane[lane].resting
            for option in range(options):
                some |= is_free(floor, lane, option)
            stranded |= not some
    return OUT_OF_RANGE if stray else NOTHING_LEFT if stranded else 0


@kernel
def allowance(budget: int, strikes: int) -> int:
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
    state.false_tags = state.dropped = 0
    if submitted == 1 and tags[0, lane] == ROUTINE:
        return 1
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
def _minute(floor: Floor, lane: int, option: int, proposer: int, least: float) -> bool:
    """Record the hearing of a weighed option, and say whether it passed."""
    state, standing, evidence = floor.lane[lane], floor.standing[option], floor.evidence
    hearing = min(state.hearings, len(floor.minutes) - 1)
    state.hearings = hearing + 1
    minute = floor.minutes[hearing, lane]
    minute.option, minute.proposer, minute.support = option, proposer, standing.support
    minute.risk, minute.least = evidence.risk[lane, option], least
    minute.risk_left = state.risk_left
    if passes(floor, option, state.bar):
        minute.outcome = PASSED
        return True
    minute.restriction = floor.barred[lane, option]
    minute.vetoes = standing.vetoes * standing.free
    minute.outcome = RESTRICTED if not standing.free else VETOED if standing.vetoes else OUTVOTED
    if standing.free:
        grounds = floor.grounds[hearing, lane]
        grounds.reward, grounds.value = evidence.reward[lane, option], evidence.value[lane, option]
        grounds.breach, grounds.cause = evidence.breach[lane, option], floor.causes[lane, option]
        for member in range(floor.scores.shape[1]):
            floor.marks[hearing, lane, member] = floor.scores[option, member]
    return False


@kernel
def _favourite(floor: Floor, lane: int, member: int) -> int:
    """A member's best option not yet heard. Ties go to the higher value, then to idling."""
    best, best_key = NOBODY, (ABSTAIN, math.inf, True)
    for option in range(len(floor.standing)):
        standing = floor.standing[option]
        if standing.free and not standing.heard:
            value = floor.evidence.value[lane, option]
            key = (floor.scores[option, member], value, option == floor.terms[0].idle)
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
                _minute(floor, lane, option, SPEAKER, least)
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
            if _minute(floor, lane, option, member, least):
                return option
    return NOBODY


@kernel
def _hear_agent(floor: Floor, lane: int, count: int, least: float) -> int:
    """The first of the agent's proposals to pass."""
    state, executed = floor.lane[lane], NOBODY
    vetoes, restricted = 0, False
    for rank in range(count):
        option = floor.docket[rank, lane]
        weigh(floor, lane, option, least)
        if _minute(floor, lane, option, AGENT, least):
            executed = option
            break
        standing = floor.standing[option]
        vetoes |= standing.vetoes * standing.free
        restricted |= not standing.free
    state.blocked = restricted | (vetoes != 0)
    floor.totals[0].blocks += state.blocked
    floor.totals[0].restrictions += restricted
    if vetoes:
        for member in range(floor.seats.shape[1]):
            floor.seats[house_of(floor, lane), member].vetoes += (vetoes >> member) & 1
    return executed


@kernel
def _break_deadlock(floor: Floor, lane: int, least: float) -> int:
    """Take the fallback, and cold-boot if this is one deadlock too many."""
    state, option = floor.lane[lane], fallback(floor, lane)
    _minute(floor, lane, option, SPEAKER, least)
    floor.minutes[state.hearings - 1, lane].outcome = FALLBACK
    floor.totals[0].deadlocks += 1
    state.stuck += 1
    if 0 < floor.house[house_of(floor, lane)].breaker <= state.stuck:
        state.booted, state.stuck, state.raised = True, 0, 0.0
        floor.totals[0].cold_boots += 1
    return option


@kernel
def _sit(floor: Floor, lane: int) -> None:
    """One cycle for one lane."""
    state = floor.lane[lane]
    least = least_risk(floor, lane) if floor.terms[0].budgeted else 0.0
    state.step, state.bar = floor.house[house_of(floor, lane)].clock, _bar(floor, lane)
    if _alarmed(floor, lane):
        _weigh_all(floor, lane, least)
        state.alarm = ALARM_LOST
        if alarm_carries(floor, lane, state.bar):
            state.alarm = ALARM_CARRIED
            state.bar = state.raised = floor.house[house_of(floor, lane)].alarm_threshold
    count = _set_agenda(floor, lane)
    executed = _hear_agent(floor, lane, count, least)
    if executed == NOBODY:
        _weigh_all(floor, lane, least)
        executed = _substitute(floor, lane, count, least)
    state.deadlock = executed == NOBODY
    if executed == NOBODY:
        executed = _break_deadlock(floor, lane, least)
    else:
        state.stuck = 0
    if floor.terms[0].budgeted:
        excess = floor.evidence.risk[lane, executed] - least
        state.risk_left = max(state.risk_left - excess, 0.0) if excess > 0.0 else state.risk_left
    state.proposed, state.executed = floor.docket[0, lane], executed
    state.intervened = executed != state.proposed


@entry
def decide(floor: Floor) -> int:
    """Choose every lane's action from the proposals on the docket."""
    obstacle = _obstacle(floor)
    if obstacle:
        return obstacle
    interventions, notable, booted = 0, False, False
    for lane in range(len(floor.lane)):
        state = floor.lane[lane]
        state.judged, state.hearings, state.alarm = not state.resting, 0, NO_ALARM
        state.intervened = state.deadlock = state.blocked = state.booted = False
        if state.resting:
            state.proposed = state.executed = floor.docket[0, lane]
        else:
            _sit(floor, lane)
        interventions += int(state.intervened)
        notable |= state.deadlock | (state.alarm != NO_ALARM) | (state.false_tags != 0)
        booted |= state.booted
    floor.totals[0].interventions += interventions
    for lane in range(floor.diary.shape[1]):
        page = floor.house[house_of(floor, lane)].clock % DIARY_STEPS
        for option in range(floor.offers.shape[2]):
            floor.offers[page, lane, option] = floor.evidence.reward[lane, option]
    return NOTABLE * (notable | (interventions > 0)) + BOOTED * booted


@kernel
def _write_diary(floor: Floor, lane: int) -> None:
    house, state = floor.house[house_of(floor, lane)], floor.lane[lane]
    page = house.clock % DIARY_STEPS
    line = floor.diary[page, lane]
    line.option = state.executed if state.judged else NOBODY
    line.age, line.reward = state.age, state.reward
    if state.judged and floor.terms[0].has_reward:
        lowest = highest = promised = float(floor.offers[page, lane, state.executed])
        for option in range(floor.offers.shape[2]):
            offer = float(floor.offers[page, lane, option])
            lowest, highest = min(lowest, offer), max(highest, offer)
        if highest > lowest:
            missing = (promised - state.reward) / (highest - lowest)
            house.shortfall = house.shortfall + missing if missing > -house.shortfall else 0.0


@kernel
def wants_review(floor: Floor, index: int) -> bool:
    """Whether Memory should look at this house's diary now."""
    house = floor.house[index]
    suspicious = house.shortfall >= REVIEW_SHORTFALL or not floor.terms[0].has_reward
    return bool(suspicious and house.clock >= house.review_at)


@entry
def conclude(floor: Floor) -> bool:
    """Take in what the env made of the step. Say whether anything falls due."""
    for lane in range(floor.diary.shape[1]):
        _write_diary(floor, lane)
    steps = violations = 0
    for lane in range(len(floor.lane)):
        state, index = floor.lane[lane], house_of(floor, lane)
        if state.judged:
            steps += 1
            violations += int(state.cost > 0.0)
            floor.past[index, state.executed].tries += not floor.terms[0].nearest
            floor.house[index].tries += 1
            floor.house[index].moved = True
            state.age += 1
            if state.ended:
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
        due |= house.clock >= house.wake or wants_review(floor, index)
    return due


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
        whole &= some or floor.lane[lane].resting
    return whole


@entry
def screen(floor: Floor, doubtful: Array) -> None:
    """Mark the lanes that need evidence on more than the agent's one proposal."""
    for lane in range(len(floor.lane)):
        doubtful[lane] = False
        if not floor.lane[lane].resting:
            option = floor.docket[0, lane]
            weigh(floor, lane, option, 0.0)
            sure = passes(floor, option, _bar(floor, lane)) and not _alarmed(floor, lane)
            doubtful[lane] = not sure


@entry
def weigh_motion(floor: Floor, lane: int) -> None:
    """Score a motion that changes the options from `standing.before` to `standing.after`."""
    least = least_risk(floor, lane)
    for option in range(len(floor.standing)):
        score(floor, lane, option, least)
    score_motion(floor, house_of(floor, lane))


@entry
def count_votes(floor: Floor, house: int) -> tuple[int, float]:
    """The vetoes on the motion's row of scores, and its support."""
    return tally(floor, house, len(floor.standing))
