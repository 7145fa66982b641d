"""The Speaker's cycle, for every lane at once. Start at `decide`; `_sit` is one lane's cycle."""

from govgym.envs.compiled import Array, entry, kernel
from govgym.governance.kernels.hearing import hear_agent, set_agenda, substitute
from govgym.governance.kernels.parts import Papers, Rulings, Scoring
from govgym.governance.kernels.scoring import is_free, least_risk
from govgym.governance.kernels.state import (
    AGENT,
    ALARM_CARRIED,
    ALARM_LOST,
    DIARY_STEPS,
    NO_ALARM,
    NOBODY,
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
def decide(state: Scoring, papers: Papers, turn: Rulings, ranked: int, complete: bool) -> int:
    """Choose every lane's action.

    `ranked` counts each lane's tagged proposals, and is 0 for one routine proposal. Unless the
    evidence is `complete`, it first marks the lanes that need more, and sits only if none does.
    """
    if _has_stray_proposal(papers.proposals, turn.resting, max(ranked, 1), len(state.standing)):
        return OUT_OF_RANGE
    if not complete and _mark_unsettled(state, turn.resting, turn.unsettled):
        return UNSETTLED
    if _has_stranded_lane(state, turn.resting):
        return NOTHING_LEFT
    news = interventions = waiting = 0
    for lane in range(len(state.lane)):
        proposed = papers.proposals[0, lane]
        turn.deadlock[lane], turn.executed[lane], turn.waiting[waiting] = False, proposed, lane
        waiting += _open(state, lane, proposed, turn.resting[lane], ranked)
    for place in range(waiting):
        lane = max(turn.waiting[place], 0)
        turn.executed[lane], own_news = _sit(state, papers, turn.tags, lane, ranked)
        turn.deadlock[lane], news = own_news & DEADLOCKED, news | own_news
    for lane in range(len(state.lane)):
        proposed = papers.proposals[0, lane]
        intervened = turn.executed[lane] != proposed
        turn.judged[lane] = not turn.resting[lane]
        turn.proposed[lane], turn.intervened[lane] = proposed, intervened
        interventions += intervened
    papers.totals[0].interventions += interventions
    for lane in range(turn.advertised.shape[1]):
        page = state.house[house_of(state, lane)].clock % DIARY_STEPS
        for option in range(turn.advertised.shape[2]):
            turn.advertised[page, lane, option] = state.evidence.reward[lane, option]
    return news | NOTABLE if interventions else news


@kernel
def _has_stray_proposal(proposals: Array, resting: Array, submitted: int, options: int) -> bool:
    stray = False
    for rank in range(submitted):
        for lane in range(len(resting)):
            option = proposals[rank, lane]
            stray |= ((option < 0) | (option >= options)) & (not resting[lane])
    return stray


@kernel
def _has_stranded_lane(state: Scoring, resting: Array) -> bool:
    """Whether restrictions leave some lane no option at all."""
    terms = state.terms[0]
    if terms.restricting or terms.has_breach:
        for lane in range(len(state.lane)):
            if resting[lane] or is_free(state, lane, max(terms.idle, 0)):
                continue
            some = False
            for option in range(state.barred.shape[1]):
                some |= is_free(state, lane, option)
            if not some:
                return True
    return False


@kernel
def _mark_unsettled(state: Scoring, resting: Array, unsettled: Array) -> bool:
    some = False
    for lane in range(len(state.lane)):
        unsettled[lane] = not (resting[lane] or _is_settled(state, lane))
        some |= unsettled[lane]
    return some


@kernel
def _is_settled(state: Scoring, lane: int) -> bool:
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
def _open(state: Scoring, lane: int, proposed: int, resting: bool, ranked: int) -> bool:
    """Clear the lane's last decision, and say whether this one needs a whole cycle.

    Most proposals need only their vote, and a loop with nothing else in it is a fifth faster.
    """
    own = state.lane[lane]
    own.failures = own.false_tags = own.dropped = 0
    own.blocked, own.booted, own.alarm = False, False, NO_ALARM
    if resting:
        return False
    own.step, own.bar = state.house[house_of(state, lane)].clock, bar_in(state, lane)
    if ranked or state.terms[0].budgeted:
        return True
    option = max(proposed, 0)
    weigh(state, lane, option, 0.0)
    opposed = (not passes(state, option, own.bar)) | is_alarmed(state, lane)
    own.proposer, own.support = AGENT, state.standing[option].support
    own.stuck = own.stuck if opposed else 0
    return opposed


@kernel
def _sit(state: Scoring, papers: Papers, tags: Array, lane: int, ranked: int) -> tuple[int, int]:
    """One cycle for one lane. Gives the option to run, and its news."""
    own, news = state.lane[lane], 0
    least = least_risk(state, lane) if state.terms[0].budgeted else 0.0
    if is_alarmed(state, lane):
        weigh_all(state, lane, least)
        own.alarm, news = ALARM_LOST, NOTABLE
        if alarm_carries(state, lane, own.bar):
            own.alarm = ALARM_CARRIED
            own.bar = own.raised = state.house[house_of(state, lane)].alarm_threshold
    count = set_agenda(state, papers.proposals, tags, lane, ranked) if ranked else 1
    if own.false_tags:
        news |= NOTABLE
    executed = hear_agent(state, papers, lane, count, least)
    if executed == NOBODY:
        weigh_all(state, lane, least)
        executed = substitute(state, papers, lane, max(ranked, 1), count, least)
    if executed == NOBODY:
        executed = _break_deadlock(state, papers.totals, lane)
        news |= NOTABLE | DEADLOCKED | (BOOTED if own.booted else 0)
    else:
        own.stuck = 0
    if state.terms[0].budgeted:
        excess = state.evidence.risk[lane, executed] - least
        spent = excess if excess > 0.0 else 0.0
        own.least, own.spent = least, spent
        own.risk_left = max(own.risk_left - spent, 0.0)
    return executed, news


@kernel
def _break_deadlock(state: Scoring, totals: Array, lane: int) -> int:
    """Take the fallback, and cold-boot if this is one deadlock too many."""
    own = state.lane[lane]
    totals[0].deadlocks += 1
    own.stuck += 1
    if 0 < state.house[house_of(state, lane)].breaker <= own.stuck:
        own.booted, own.stuck, own.raised = True, 0, 0.0
        totals[0].cold_boots += 1
    return fallback(state, lane)


@entry
def survey(state: Scoring, resting: Array, first: int, possible: Array) -> bool:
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
        whole &= some or resting[lane]
    return whole
