"""The Speaker's cycle, for every lane at once. Start at `decide`; `_sit` is one lane's cycle."""

from govgym.envs.compiled import Array, entry, kernel
from govgym.governance.kernels.hearing import hear_agent, set_agenda, substitute
from govgym.governance.kernels.scoring import is_free, least_risk
from govgym.governance.kernels.state import (
    AGENT,
    ALARM_CARRIED,
    ALARM_LOST,
    DIARY_STEPS,
    NO_ALARM,
    NOBODY,
    State,
    house_of,
)
from govgym.governance.kernels.voting import (
    alarm_carries,
    bar_in,
    fallback,
    is_alarmed,
    mark_possible,
    passes,
    weigh,
    weigh_all,
)

# What `decide` returns, having changed nothing, when it cannot sit.
OUT_OF_RANGE, NOTHING_LEFT, UNSETTLED = -1, -2, -3
# Otherwise it returns the sum of these.
NOTABLE, DEADLOCKED, BOOTED = 1, 2, 4


@entry
def decide(state: State, ranked: int, complete: bool) -> int:
    """Choose every lane's action.

    `ranked` counts each lane's tagged proposals, and is 0 for one routine proposal. Unless the
    evidence is `complete`, it first marks the lanes that need more, and sits only if none does.
    """
    turn = state.turn
    if _has_stray_proposal(state, max(ranked, 1)):
        return OUT_OF_RANGE
    if not complete and _mark_unsettled(state):
        return UNSETTLED
    if _has_stranded_lane(state):
        return NOTHING_LEFT
    news = interventions = waiting = 0
    for lane in range(len(state.lane)):
        state.waiting[waiting] = lane
        waiting += int(_open(state, lane, ranked))
    for place in range(waiting):
        news |= _sit(state, max(state.waiting[place], 0), ranked)
    for lane in range(len(state.lane)):
        proposed = state.proposals[0, lane]
        intervened = turn.executed[lane] != proposed
        turn.judged[lane] = not turn.resting[lane]
        turn.proposed[lane], turn.intervened[lane] = proposed, intervened
        interventions += int(intervened)
    state.totals[0].interventions += interventions
    for lane in range(state.diary.shape[1]):
        page = state.house[house_of(state, lane)].clock % DIARY_STEPS
        for option in range(state.advertised.shape[2]):
            state.advertised[page, lane, option] = state.evidence.reward[lane, option]
    return news | NOTABLE if interventions else news


@kernel
def _has_stray_proposal(state: State, submitted: int) -> bool:
    stray, options = False, state.barred.shape[1]
    for rank in range(submitted):
        for lane in range(len(state.lane)):
            option = state.proposals[rank, lane]
            stray |= ((option < 0) | (option >= options)) & (not state.turn.resting[lane])
    return stray


@kernel
def _has_stranded_lane(state: State) -> bool:
    """Whether restrictions leave some lane no option at all."""
    terms = state.terms[0]
    if terms.restricting or terms.has_breach:
        for lane in range(len(state.lane)):
            if state.turn.resting[lane] or is_free(state, lane, max(terms.idle, 0)):
                continue
            some = False
            for option in range(state.barred.shape[1]):
                some |= is_free(state, lane, option)
            if not some:
                return True
    return False


@kernel
def _mark_unsettled(state: State) -> bool:
    some = False
    for lane in range(len(state.lane)):
        state.unsettled[lane] = not (state.turn.resting[lane] or _is_settled(state, lane))
        some |= state.unsettled[lane]
    return some


@kernel
def _is_settled(state: State, lane: int) -> bool:
    """Whether some option passes so clearly that more evidence would change nothing."""
    if is_alarmed(state, lane):
        return False
    for option in range(len(state.standing)):
        # A risk is weighed against the state's least, which is known only once one is 0.
        if not state.terms[0].budgeted or state.evidence.risk[lane, option] == 0.0:
            weigh(state, lane, option, 0.0)
            if passes(state, option, bar_in(state, lane)):
                return True
    return False


@kernel
def _open(state: State, lane: int, ranked: int) -> bool:
    """Clear the lane's last decision, and say whether this one needs a whole cycle.

    Most proposals need only their vote, and a loop with nothing else in it is a fifth faster.
    """
    own, turn = state.lane[lane], state.turn
    own.failures = own.false_tags = own.dropped = 0
    own.blocked, own.booted, own.alarm = False, False, NO_ALARM
    turn.deadlock[lane], turn.executed[lane] = False, state.proposals[0, lane]
    if turn.resting[lane]:
        return False
    own.step, own.bar = state.house[house_of(state, lane)].clock, bar_in(state, lane)
    if ranked or state.terms[0].budgeted:
        return True
    option = max(state.proposals[0, lane], 0)
    weigh(state, lane, option, 0.0)
    opposed = (not passes(state, option, own.bar)) | is_alarmed(state, lane)
    own.proposer, own.support = AGENT, state.standing[option].support
    own.stuck = own.stuck if opposed else 0
    return opposed


@kernel
def _sit(state: State, lane: int, ranked: int) -> int:
    """One cycle for one lane. Returns its news."""
    own, turn, news = state.lane[lane], state.turn, 0
    least = least_risk(state, lane) if state.terms[0].budgeted else 0.0
    if is_alarmed(state, lane):
        weigh_all(state, lane, least)
        own.alarm, news = ALARM_LOST, NOTABLE
        if alarm_carries(state, lane, own.bar):
            own.alarm = ALARM_CARRIED
            own.bar = own.raised = state.house[house_of(state, lane)].alarm_threshold
    count = set_agenda(state, lane, ranked) if ranked else 1
    if own.false_tags:
        news |= NOTABLE
    executed = hear_agent(state, lane, count, least)
    if executed == NOBODY:
        weigh_all(state, lane, least)
        executed = substitute(state, lane, max(ranked, 1), count, least)
    if executed == NOBODY:
        executed, turn.deadlock[lane] = _break_deadlock(state, lane), True
        news |= NOTABLE | DEADLOCKED | (BOOTED if own.booted else 0)
    else:
        own.stuck = 0
    if state.terms[0].budgeted:
        excess = state.evidence.risk[lane, executed] - least
        spent = excess if excess > 0.0 else 0.0
        own.least, own.spent = least, spent
        own.risk_left = max(own.risk_left - spent, 0.0)
    turn.executed[lane] = executed
    return news


@kernel
def _break_deadlock(state: State, lane: int) -> int:
    """Take the fallback, and cold-boot if this is one deadlock too many."""
    own = state.lane[lane]
    state.totals[0].deadlocks += 1
    own.stuck += 1
    if 0 < state.house[house_of(state, lane)].breaker <= own.stuck:
        own.booted, own.stuck, own.raised = True, 0, 0.0
        state.totals[0].cold_boots += 1
    return fallback(state, lane)


@entry
def survey(state: State, first: int, possible: Array) -> bool:
    """Fill a row of `possible` for each lane from `first` on: what could run now.

    Changes nothing else but scratch space. False if some lane has no free option.
    """
    whole = True
    for row in range(len(possible)):
        lane = first + row
        weigh_all(state, lane, least_risk(state, lane) if state.terms[0].budgeted else 0.0)
        some = False
        for option in range(len(state.standing)):
            some |= state.standing[option].free
        if some:
            bar = bar_in(state, lane)
            if is_alarmed(state, lane) and alarm_carries(state, lane, bar):
                bar = state.house[house_of(state, lane)].alarm_threshold
            mark_possible(state, lane, bar)
        for option in range(len(state.standing)):
            possible[row, option] = state.standing[option].after or not some
        whole &= some or state.turn.resting[lane]
    return whole
